// types.d.ts documents ChatSession.
"use strict";

const { readEvents } = require("./events.js");
const { native, toJson } = require("./native.js");

/** @typedef {string | readonly import("./types").Message[]} Input */
/** @typedef {import("./types").Reply} Reply */
/** @typedef {import("./types").ReplyOptions} ReplyOptions */
/** @typedef {import("./types").ChatSession} Declared */

/** @param {string | Uint8Array} picture */
function pictureText(picture) {
  return picture instanceof Uint8Array ? `data:;base64,${Buffer.from(picture).toString("base64")}` : picture;
}

/** @implements {Declared} */
class ChatSession {
  #handle;
  #listeners;

  /** @param {string} model @param {import("./types").SessionOptions} options */
  constructor(model, { tools = [], onProgress, onLog, ...options } = {}) {
    const offered = tools.map(({ name, description, parameters, run }) => {
      if (typeof run !== "function") throw new TypeError(`the tool ${name} has no run function`);
      return { name, description, parameters };
    });
    this.#handle = native.open(model, toJson({ ...options, tools: offered }));
    this.#listeners = { tools: new Map(tools.map((tool) => [tool.name, tool])), onProgress, onLog };
  }

  /** @param {Input} message @param {ReplyOptions} [options] */
  async reply(message, options) {
    const stream = this.stream(message, options);
    for await (const _ of stream);
    return /** @type {Reply} */ (stream.reply);
  }

  /** @param {Input} message @param {ReplyOptions} options */
  stream(message, { signal, onThought, images, ...options } = {}) {
    if ("tools" in options) throw new TypeError("tools are given to the ChatSession, not to one reply");
    const json = toJson({ ...options, images: images?.map(pictureText) });
    const list = Array.isArray(message) ? JSON.stringify(message) : undefined;
    const start = () =>
      list ? native.sendMessages(this.#handle, list, json) : native.send(this.#handle, /** @type {string} */ (message), json);
    /** @type {import("./types").ReplyStream} */
    const pieces = readEvents(start, { ...this.#listeners, signal, onThought, onEnd: (reply) => (pieces.reply = reply) });
    return pieces;
  }

  /** @param {{signal?: AbortSignal}} options */
  async load({ signal } = {}) {
    await readEvents(() => native.load(this.#handle), { ...this.#listeners, signal }).next();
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
}

module.exports = { ChatSession };
