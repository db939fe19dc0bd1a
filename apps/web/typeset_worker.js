// Runs KaTeX and Prism off the page's thread, where a text that takes them too long can be given up.

const worker = /** @type {any} */ (self);
worker.Prism = { manual: true, disableWorkerMessageHandler: true };
worker.importScripts("katex.js", "prism.js");

// What models write after a fence, where Prism has another name.
const ALIASES = new Map([
  ["c++", "cpp"],
  ["c#", "csharp"],
  ["golang", "go"],
  ["jsonc", "json"],
  ["ps1", "powershell"],
  ["python3", "python"],
  ["rs", "rust"],
  ["zsh", "bash"],
]);

/**
 * Both libraries escape the text. The page's policy forbids style attributes, so the page sets those itself.
 * @param {{kind: "inline" | "display" | "code", text: string, language: string}} job
 */
function markUp({ kind, text, language }) {
  if (kind !== "code") {
    const options = { displayMode: kind === "display", strict: "ignore", trust: false, maxSize: 20 };
    return worker.katex.renderToString(text, options).replace(/ style=(?=["'])/g, " data-style=");
  }
  const name = ALIASES.get(language) ?? language;
  const grammar = new Map(Object.entries(worker.Prism.languages)).get(name);
  return typeof grammar === "object" ? worker.Prism.highlight(text, grammar, name) : "";
}

worker.onmessage = (/** @type {MessageEvent} */ { data }) => {
  try {
    worker.postMessage(markUp(data));
  } catch {
    worker.postMessage("");
  }
};
worker.postMessage("");
