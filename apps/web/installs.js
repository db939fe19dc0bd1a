// Installs a model: from the hub, or from files that the browser reads and uploads.

import { button, element, formatSize } from "./dom.js";
import { call, events } from "./server.js";

/**
 * @typedef {{name?: string, done?: number, total?: number, waiting?: string, installed?: string}} InstallEvent
 * @typedef {(signal: AbortSignal) => AsyncIterable<InstallEvent>} Install
 */

const PIECE_BYTES = 2 ** 22;
// Of a checkpoint's folder, what an import may read.
const CHECKPOINT_FILE = /^[^/]+\/(speculator\/|weaver\/)?[^./][^/]*\.(json|jinja|safetensors|gguf|pth)$/;

/**
 * @param {string} model
 * @returns {Install}
 */
export function download(model) {
  return (signal) => events("/app/install", { model }, signal);
}

/** @param {string} path Gets only characters that every system allows. */
function plainPath(path) {
  return path.replace(/[^\w.+ /-]|[. ](?=\/|$)/g, "_");
}

/**
 * @param {File[]} chosen A folder's files, or a GGUF file's parts.
 * @returns {Install}
 */
export function upload(chosen) {
  const isFolder = Boolean(chosen[0].webkitRelativePath);
  const files = isFolder ? chosen.filter((file) => CHECKPOINT_FILE.test(file.webkitRelativePath)) : chosen;
  const name = isFolder ? chosen[0].webkitRelativePath.split("/")[0] : chosen[0].name;
  const paths = files.map((file) => plainPath(file.webkitRelativePath || `${name}/${file.name}`));
  const discard = () => call("DELETE", `/app/uploads/${encodeURIComponent(plainPath(name))}`);
  const total = files.reduce((sum, file) => sum + file.size, 0);
  return async function* (signal) {
    if (total === 0) throw new Error(`${name} holds no model: give a GGUF file, or a folder with config.json and its weights`);
    await discard();
    try {
      let done = 0;
      for (const [index, file] of files.entries()) {
        for (let offset = 0; offset < file.size; offset += PIECE_BYTES) {
          const piece = file.slice(offset, offset + PIECE_BYTES);
          await call("PUT", `/app/uploads/${offset}/${encodeURIComponent(paths[index])}`, piece, signal);
          yield { name: "Copying", done: (done += piece.size), total };
        }
      }
      yield* events("/app/install", { upload: isFolder ? plainPath(name) : [...paths].sort()[0] }, signal);
    } finally {
      await discard().catch(() => {}); // The server removes it in a day at the latest.
    }
  };
}

// A line of the dialog, with the button that starts and pauses its install.
export class InstallRow {
  #bar = element("progress");
  /** @type {AbortController | null} */
  #stopper = null;
  hasStarted = false;

  /**
   * @param {string} label
   * @param {string} hint
   * @param {Install} install
   * @param {(name: string) => unknown} onInstalled
   */
  constructor(label, hint, install, onInstalled) {
    this.install = install;
    this.onInstalled = onInstalled;
    this.note = element("p", "hint", hint);
    this.button = button("Install", "", () => this.toggle());
    this.node = element("li", "", element("div", "", label, this.note, this.#bar), this.button);
    this.#bar.hidden = true;
  }

  async toggle() {
    if (this.#stopper) return this.#stopper.abort();
    const { signal } = (this.#stopper = new AbortController());
    const { note } = this;
    this.hasStarted = true;
    this.button.textContent = "Pause";
    this.#bar.hidden = false;
    note.className = "hint";
    let installed;
    try {
      for await (const { name, done = 0, total, waiting, ...event } of this.install(signal)) {
        installed ??= event.installed;
        if (waiting) note.textContent = `${name}: ${waiting}`;
        if (waiting || !total) continue;
        this.#bar.value = done / total;
        note.textContent = `${name}: ${formatSize(done)} of ${formatSize(total)}`;
      }
    } catch (/** @type {any} */ error) {
      if (!signal.aborted) Object.assign(note, { className: "failed", textContent: error.message });
    }
    this.button.textContent = signal.aborted ? "Resume" : "Retry";
    this.#bar.hidden = !signal.aborted;
    this.#stopper = null;
    if (installed) await this.onInstalled(installed);
  }
}
