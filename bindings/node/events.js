// Reads the events of a load, a turn, an embedding or a pull.
"use strict";

const { Socket } = require("node:net");
const { native } = require("./native.js");

const [END, TEXT, THOUGHT, TOOL_CALL, PROGRESS, LOG, INSTALLED, VECTORS] = [0, 1, 2, 3, 4, 5, 6, 7];

/**
 * @typedef {object} Listeners
 * @property {AbortSignal} [signal]
 * @property {Map<string, import("./types").Tool>} [tools]
 * @property {(piece: string) => void} [onThought]
 * @property {(progress: import("./types").Progress) => void} [onProgress]
 * @property {(line: string) => void} [onLog]
 * @property {(name: string) => void} [onInstalled]
 * @property {(values: Float32Array, columns: number) => void} [onVectors]
 * @property {(reply?: import("./types").Reply) => void} [onEnd]
 */

/** Waits for a stream's events, and keeps the process alive only while it does. */
class Bell {
  #socket;
  /** @type {(value?: unknown) => void} */
  #wake = () => {};

  /** @param {object} stream */
  constructor(stream) {
    this.#socket = new Socket({ fd: native.watch(stream), readable: true, writable: false }).unref();
    for (const name of ["data", "error", "close"]) this.#socket.on(name, () => this.ring());
  }

  async wait() {
    this.#socket.ref();
    await new Promise((resolve) => (this.#wake = resolve));
    this.#socket.unref();
  }

  ring() {
    this.#wake();
  }

  close() {
    this.#socket.destroy();
  }
}

/**
 * Starts a stream when its first piece of text is asked for, and yields the pieces.
 * @param {() => object} start
 * @param {Listeners} listeners
 */
async function* readEvents(start, { signal, tools, onThought, onProgress, onLog, onInstalled, onVectors, onEnd }) {
  signal?.throwIfAborted();
  const stream = start();
  /** @type {Bell | undefined} */
  let bell;
  let abort = () => {};
  const aborted = new Promise((resolve) => {
    abort = () => {
      native.cancelStream(stream);
      bell?.ring();
      resolve(undefined);
    };
  });
  try {
    bell = new Bell(stream);
    signal?.addEventListener("abort", abort);
    while (true) {
      signal?.throwIfAborted();
      const event = native.next(stream);
      if (!event) await bell.wait();
      else if (event.kind === TEXT) yield event.text;
      else if (event.kind === END) return void onEnd?.(event.reply);
      else if (event.kind === THOUGHT) onThought?.(event.text);
      else if (event.kind === LOG) onLog?.(event.text);
      else if (event.kind === INSTALLED) onInstalled?.(event.name);
      else if (event.kind === VECTORS) onVectors?.(new Float32Array(event.values), event.columns);
      else if (event.kind === PROGRESS) {
        onProgress?.({ model: event.name, doneBytes: event.doneBytes, totalBytes: event.totalBytes });
      } else if (event.kind === TOOL_CALL) {
        const running = tools?.get(event.name)?.run(JSON.parse(event.text), { signal });
        const result = await Promise.race([running, aborted]);
        native.answer(stream, typeof result === "string" ? result : JSON.stringify(result) ?? "null");
      }
    }
  } finally {
    native.cancelStream(stream);
    signal?.removeEventListener("abort", abort);
    bell?.close();
  }
}

module.exports = { readEvents };
