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

/** @param {object} options Gets the names that the library knows. */
function toJson(options) {
  const snake = (/** @type {string} */ name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const renamed = Object.fromEntries(Object.entries(options).map(([name, value]) => [snake(name), value]));
  return JSON.stringify(renamed, (name, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`${name} is ${value}`);
    return value;
  });
}

if (isMainThread) process.on("exit", () => addon.shutdown());

module.exports = { CoppiceError, native, toJson };
