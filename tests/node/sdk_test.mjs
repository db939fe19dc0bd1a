// tests/python/test_sdks.py runs this beside the installed package, and says where the models are.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { Worker } from "node:worker_threads";
import { ChatSession, CoppiceError, Embedder, listModels, pullModel, removeModel } from "coppice";

const { home, folder, tokens, encoders } = JSON.parse(process.argv[2]);
const QUESTION = "What is the capital of France?";
const ENDLESS = { ignoreEos: true };
const talk = () => new ChatSession("small", { temperature: 0 });
const recite = (options, model = "reciter") => new ChatSession(model, { home, threads: 1, temperature: 0, ...options });
const weather = (run) => ({ name: "weather", parameters: { type: "object", properties: { city: {} } }, run });
const fail = () => assert.fail("mine");

const keeper = talk();
after(() => keeper.close());

test("gives the command line's tokens, and lets the event loop run", async () => {
  const session = talk();
  let turned = false;
  setImmediate(() => (turned = true));
  const reply = await session.reply(QUESTION, { maxTokens: 48 });
  assert.deepEqual([reply.tokens, reply.finishReason, turned], [tokens, "stop", true]);
  assert.deepEqual(session.messages.at(-1), { role: "assistant", content: reply.text });
  session.reset();
  const stream = session.stream(QUESTION);
  let text = "";
  for await (const piece of stream) text += piece;
  assert.deepEqual([text, stream.reply.cachedTokens > 0], [reply.text, true]);
  const schema = { enum: ["Paris"] };
  assert.equal(JSON.parse((await session.reply("Again", { schema })).text), "Paris");
});

test("takes pictures, embeds and reranks", async () => {
  const { home, picture, texts } = encoders;
  for (const image of [picture, readFileSync(picture)]) {
    const session = new ChatSession("seer", { home, seed: 1, maxTokens: 9 });
    assert.deepEqual((await session.reply("Hi", { images: [image] })).tokens, encoders.tokens);
  }
  const embedder = new Embedder("minilm", { home });
  assert.deepEqual(await embedder.embed(texts), encoders.vectors.map((vector) => vector.map(Math.fround)));
  assert.deepEqual(await embedder.embed([]), []);
  await assert.rejects(embedder.rerank("Where is Paris?", texts), { code: "invalid_argument" });
  await embedder.close();
  const [bread, paris] = await new Embedder("marco", { home }).rerank("Where is Paris?", texts, { rawScores: true });
  assert.ok(bread < 0 && paris > 0);
});

test("stops on break, abort, cancel and close", async () => {
  const session = talk();
  for await (const _ of session.stream(QUESTION, ENDLESS)) break;
  await assert.rejects(session.reply("Hi", { signal: AbortSignal.abort() }), { name: "AbortError" });
  await assert.rejects(session.reply("Hi", { ...ENDLESS, signal: AbortSignal.timeout(30) }), { name: "TimeoutError" });
  for (const stop of ["cancel", "close"]) {
    const reply = session.reply("Hi", ENDLESS);
    await assert.rejects(session.reply("Me too"), { code: "busy" });
    await session[stop]();
    assert.equal((await reply).finishReason, "cancelled");
  }
  await assert.rejects(session.reply("Hi"), (error) => error instanceof CoppiceError && error.code === "closed");
});

test("calls tools, and gives up on one when aborted", async () => {
  const session = recite({ tools: [weather(async ({ city }) => ({ city, degrees: 17 }))] });
  let thought = "";
  const reply = await session.reply("Weather?", { onThought: (piece) => (thought += piece) });
  assert.deepEqual([reply.text, thought], ["Four.", "Two and two."]);
  assert.equal(session.messages[2].content, '{"city":"Oslo","degrees":17}');

  const controller = new AbortController();
  const stuck = recite({ tools: [weather(() => new Promise(() => controller.abort()))] });
  await assert.rejects(stuck.reply("Weather?", { signal: controller.signal }), { name: "AbortError" });
  assert.match(stuck.messages[2].content, /cancelled/);
});

test("tells of progress and passes on what callbacks throw", async () => {
  const seen = [];
  await recite({ home: "fetched", onProgress: (progress) => seen.push(progress) }, folder).load();
  assert.ok(seen.at(-1).totalBytes > 0);
  await assert.rejects(recite({ home: "unfetched", onProgress: fail }, folder).load(), /mine/);
  const session = recite({ tools: [weather(fail)] });
  await assert.rejects(session.reply("Weather?"), /mine/);
  await assert.rejects(session.reply("Hi", { toolChoice: "none", onThought: fail }), /mine/);
  assert.equal((await session.reply("Hi", { toolChoice: "none" })).text, "Four.");
});

test("takes a list of messages", async () => {
  const session = recite();
  const messages = [{ role: "system", content: "Be brief." }, { role: "user", content: "Hi" }];
  assert.equal((await session.reply(messages)).text, "Four.");
  assert.deepEqual(session.messages.slice(0, -1), messages);
  await assert.rejects(session.reply([]), { code: "invalid_argument" });
});

test("pulls, lists and removes models", async () => {
  const store = { home: "managed" };
  const seen = [];
  assert.equal(await pullModel(folder, { ...store, name: "copy", quant: "q8", onProgress: (p) => seen.push(p) }), "copy");
  assert.ok(seen.at(-1).totalBytes > 0);
  assert.deepEqual(listModels(store).map(({ name, source, quant }) => [name, source, quant]), [["copy", folder, "q8"]]);
  removeModel("copy", store);
  await assert.rejects(pullModel(folder, { ...store, signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.deepEqual(listModels(store), []);
  assert.throws(() => removeModel("copy", store), { code: "not_found" });
});

test("refuses bad input", async () => {
  assert.throws(() => new ChatSession(null), TypeError);
  assert.throws(() => recite({ maxToken: 1 }), { code: "invalid_argument", message: /max_token/ });
  assert.throws(() => recite({ temperature: NaN }), RangeError);
  await assert.rejects(recite({}, "./absent").load(), { code: "not_found" });
  const session = recite();
  await assert.rejects(session.reply(undefined), TypeError);
  await session.reply("a\ud800");
  assert.equal(session.messages[0].content, "a\ufffd");
});

test("survives a session that is dropped, or whose thread or process ends, in mid-stream", async () => {
  await talk().stream(QUESTION, ENDLESS).next();
  await new Promise(setImmediate);
  globalThis.gc();
  assert.deepEqual((await talk().reply(QUESTION)).tokens, tokens);

  const start = `new (require("coppice").ChatSession)("small", { temperature: 0, ignoreEos: true }).stream("Hi").next()`;
  const worker = new Worker(`${start}.then(() => require("worker_threads").parentPort.postMessage(0))`, { eval: true });
  await once(worker, "message");
  await worker.terminate();
  assert.deepEqual((await talk().reply(QUESTION)).tokens, tokens);
  assert.equal(spawnSync(process.execPath, ["-e", `${start}.then(() => process.exit(7))`]).status, 7);
});
