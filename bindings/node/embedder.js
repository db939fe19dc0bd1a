// types.d.ts documents Embedder.
"use strict";

const { readEvents } = require("./events.js");
const { native, toJson } = require("./native.js");

/** @typedef {import("./types").Embedder} Declared */

/** @implements {Declared} */
class Embedder {
  #handle;
  #listeners;

  /** @param {string} model @param {import("./types").ModelOptions} options */
  constructor(model, { onProgress, onLog, ...options } = {}) {
    this.#handle = native.open(model, toJson(options));
    this.#listeners = { onProgress, onLog };
  }

  /** @param {readonly string[]} texts @param {import("./types").EmbedOptions} options */
  embed(texts, { signal, ...options } = {}) {
    return this.#rows(() => native.embed(this.#handle, JSON.stringify(texts), toJson(options)), signal);
  }

  /** @param {string} query @param {readonly string[]} documents @param {import("./types").RerankOptions} options */
  async rerank(query, documents, { signal, ...options } = {}) {
    const rows = await this.#rows(() => native.rerank(this.#handle, query, JSON.stringify(documents), toJson(options)), signal);
    return rows.flat();
  }

  close() {
    native.cancel(this.#handle);
    return native.close(this.#handle);
  }

  /** @param {() => object} start @param {AbortSignal} [signal] */
  async #rows(start, signal) {
    /** @type {number[][]} */
    const rows = [];
    const onVectors = (/** @type {Float32Array} */ values, /** @type {number} */ columns) => {
      for (let first = 0; first < values.length; first += columns) rows.push([...values.subarray(first, first + columns)]);
    };
    await readEvents(start, { ...this.#listeners, signal, onVectors }).next();
    return rows;
  }
}

module.exports = { Embedder };
