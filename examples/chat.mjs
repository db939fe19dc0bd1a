// node chat.mjs [MODEL] streams an answer, and gives up after ten minutes.

import { ChatSession } from "coppice";

const session = new ChatSession(process.argv[2] ?? "smollm2:1.7b", {
  onProgress: ({ model, doneBytes }) => console.error(`Fetching ${model}: ${Math.round(doneBytes / 2 ** 20)} MiB`),
});
const limit = new AbortController();
const timer = setTimeout(() => limit.abort(), 600_000);

const stream = session.stream("What is the capital of France?", { temperature: 0, maxTokens: 48, signal: limit.signal });
for await (const piece of stream) process.stdout.write(piece);
console.log(`\n${stream.reply?.tokensPerSecond.toFixed(0)} tokens a second`);

clearTimeout(timer);
await session.close();
