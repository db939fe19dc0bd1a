// types.d.ts documents what this exports.
"use strict";

const { Embedder } = require("./embedder.js");
const { listModels, pullModel, removeModel } = require("./models.js");
const { CoppiceError, native } = require("./native.js");
const { ChatSession } = require("./session.js");

const version = native.version();

module.exports = { ChatSession, CoppiceError, Embedder, listModels, pullModel, removeModel, version };
