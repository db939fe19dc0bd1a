// The addon, with its errors as CoppiceError.
"use strict";

const { isMainThread } = require("node:worker_threads");
const addon = require("./coppice.node");

class CoppiceError extends Error {
  /** @param {string} message @param {string} code */
  constructor(message, code) {
    super(message);
    this.name = "CoppiceError";
    this.code = code;
  }
}

/** @type {typeof addon} */
const native = Object.create(null);
for (const [name, call] of Object.entries(addon)) {
  Reflect.set(native, name, (/** @type {unknown[]} */ ...values) => {
    try {
      return Reflect.apply(call, undefined, values);
    } catch (/** @type {any} */ error) {
      throw error.code ? new CoppiceError(error.message, error.code) : error;
    }
  });
}

if (isMainThread) process.on("exit", () => addon.shutdown());

module.exports = { CoppiceError, native };
