// Sets formulas and highlights code, through typeset_worker.js. What it cannot do stays as it was written.

import { element } from "./dom.js";

const MOST_MILLISECONDS = 5000; // For one formula or block.
const MOST_MARKUP = 2 ** 20; // In characters, as is the next.
const MOST_REMEMBERED = 2 ** 23;

/** @type {Map<string, Promise<string>>} A reply that streams asks for the same again and again. */
const remembered = new Map();
let rememberedLength = 0;
/** @type {Worker | null} */
let running = null;
/** @type {Promise<unknown>} */
let lastJob = Promise.resolve();

/**
 * @param {Worker} worker
 * @returns {Promise<string>}
 */
function nextMessage(worker) {
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = reject;
  });
}

/** @param {object} job */
async function runJob(job) {
  let timer;
  try {
    if (!running) await nextMessage((running = new Worker("/app/files/typeset_worker.js")));
    running.postMessage(job);
    const tooLate = new Promise((_, reject) => (timer = setTimeout(reject, MOST_MILLISECONDS)));
    const markup = await Promise.race([nextMessage(running), tooLate]);
    return markup.length > MOST_MARKUP ? "" : markup;
  } catch {
    running?.terminate();
    running = null;
    return "";
  } finally {
    clearTimeout(timer);
  }
}

/** @param {object} job */
function markupFor(job) {
  const key = JSON.stringify(job);
  const known = remembered.get(key);
  if (known) return known;
  if (rememberedLength > MOST_REMEMBERED) {
    remembered.clear();
    rememberedLength = 0;
  }
  const markup = lastJob.then(() => runJob(job));
  lastJob = markup.then(({ length }) => (rememberedLength += key.length + length));
  remembered.set(key, markup);
  return markup;
}

/**
 * Fills the target with the text's markup, if it has any.
 * @param {Element} target
 * @param {"inline" | "display" | "code"} kind
 * @param {string} text
 */
export async function typeset(target, kind, text, language = "") {
  const markup = await markupFor({ kind, text, language });
  if (!markup) return;
  const template = element("template");
  template.innerHTML = markup;
  for (const styled of template.content.querySelectorAll("[data-style]")) {
    /** @type {HTMLElement} */ (styled).style.cssText = styled.getAttribute("data-style") ?? "";
  }
  target.replaceChildren(template.content);
}
