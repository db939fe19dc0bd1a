// types.d.ts documents what this exports.
"use strict";

const { Socket } = require("node:net");
const { CoppiceError, native } = require("./native.js");

/** @typedef {import("./types").Reply} Reply */
/** @typedef {import("./types").ReplyOptions} ReplyOptions */
/** @typedef {import("./types").ChatSession} Declared */

const [END, TEXT, THOUGHT, TOOL_CALL, PROGRESS, LOG] = [0, 1, 2, 3, 4, 5];

/** @param {object} options Gets the names that the library knows. */
function toJson(options) {
  const snake = (/** @type {string} */ name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const renamed = Object.fromEntries(Object.entries(options).map(([name, value]) => [snake(name), value]));
  return JSON.stringify(renamed, (name, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`${name} is ${value}`);
    return value;
  });
}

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

/** @implements {Declared} */
class ChatSession {
  #handle;
  #tools;
  #onProgress;
  #onLog;

  /** @param {string} model @param {import("./types").SessionOptions} options */
  constructor(model, { tools = [], onProgress, onLog, ...options } = {}) {
    const offered = tools.map(({ name, description, parameters, run }) => {
      if (typeof run !== "function") throw new TypeError(`the tool ${name} has no run function`);
      return { name, description, parameters };
    });
    this.#handle = native.open(model, toJson({ ...options, tools: offered }));
    this.#tools = new Map(tools.map((tool) => [tool.name, tool]));
    this.#onProgress = onProgress;
    this.#onLog = onLog;
  }

  /** @param {string} message @param {ReplyOptions} [options] */
  async reply(message, options) {
    const stream = this.stream(message, options);
    for await (const _ of stream);
    return /** @type {Reply} */ (stream.reply);
  }

  /** @param {string} message @param {ReplyOptions} options */
  stream(message, { signal, onThought, ...options } = {}) {
    if ("tools" in options) throw new TypeError("tools are given to the ChatSession, not to one reply");
    const json = toJson(options);
    const start = () => native.send(this.#handle, message, json);
    /** @type {import("./types").ReplyStream} */
    const pieces = this.#read(start, { signal, onThought }, (reply) => (pieces.reply = reply));
    return pieces;
  }

  /** @param {{signal?: AbortSignal}} options */
  async load({ signal } = {}) {
    await this.#read(() => native.load(this.#handle), { signal }).next();
  }

  cancel() {
    native.cancel(this.#handle);
  }

  reset() {
    native.reset(this.#handle);
  }

  close() {
    this.cancel();
    return native.close(this.#handle);
  }

  get messages() {
    return JSON.parse(native.messages(this.#handle));
  }

  /** @param {() => object} start @param {ReplyOptions} options @param {(reply?: Reply) => void} [onEnd] */
  async *#read(start, { signal, onThought }, onEnd) {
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
        else if (event.kind === LOG) this.#onLog?.(event.text);
        else if (event.kind === PROGRESS) {
          this.#onProgress?.({ model: event.name, doneBytes: event.doneBytes, totalBytes: event.totalBytes });
        } else if (event.kind === TOOL_CALL) {
          const running = this.#tools.get(event.name)?.run(JSON.parse(event.text), { signal });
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
}

const version = native.version();

module.exports = { ChatSession, CoppiceError, version };
