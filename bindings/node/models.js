// Lists, pulls and removes installed models, as types.d.ts documents.
"use strict";

const { readEvents } = require("./events.js");
const { native, toJson } = require("./native.js");

/** @type {typeof import("./types").listModels} */
function listModels(options = {}) {
  return native.listModels(toJson(options));
}

/** @type {typeof import("./types").pullModel} */
async function pullModel(source, { signal, onProgress, onLog, ...options } = {}) {
  let installed = "";
  const start = () => native.pullModel(source, toJson(options));
  await readEvents(start, { signal, onProgress, onLog, onInstalled: (name) => (installed = name) }).next();
  return installed;
}

/** @type {typeof import("./types").removeModel} */
function removeModel(name, options = {}) {
  native.removeModel(name, toJson(options));
}

module.exports = { listModels, pullModel, removeModel };
