// The dialog in which models are chosen and installed.

import { button, byId, element, formatSize } from "./dom.js";
import { call, events } from "./server.js";

/**
 * @typedef {object} CatalogueEntry
 * @property {string} model
 * @property {number} download_bytes
 * @property {number} memory_bytes
 * @property {boolean} installed
 * @property {boolean} streams
 * @property {boolean} tested
 * @property {string} [lacks]
 */

export class ModelPicker {
  dialog = byId("models", HTMLDialogElement);
  preferred = "";
  /** @type {string[]} */
  installed = [];
  /** @type {Map<string, HTMLElement>} */
  #downloads = new Map();

  /** @param {(name: string) => void} choose */
  constructor(choose) {
    this.choose = choose;
  }

  async refresh() {
    /** @type {{preferred: string, installed: {name: string, random_weights: boolean}[], catalogue: CatalogueEntry[]}} */
    const { preferred, installed, catalogue } = await call("GET", "/app/models");
    this.preferred = preferred;
    this.installed = installed.map(({ name }) => name);
    const rows = installed.map(({ name, random_weights }) => {
      const use = button("Use", "", () => {
        this.choose(name);
        this.dialog.close();
      });
      use.setAttribute("aria-label", `Use ${name}`);
      return element("li", "", element("div", "", random_weights ? `${name} (random weights)` : name), use);
    });
    byId("installed", HTMLElement).replaceChildren(...rows);
    const offers = catalogue.filter((entry) => !entry.installed);
    byId("catalogue-title", HTMLElement).hidden = offers.length === 0;
    byId("catalogue", HTMLElement).replaceChildren(...offers.map((entry) => this.#downloads.get(entry.model) ?? this.#offer(entry)));
  }

  /** @param {CatalogueEntry} entry */
  #offer(entry) {
    const fit = entry.lacks ? `too little ${entry.lacks} here` : entry.streams ? "streams from disk here" : "fits here";
    const caveat = entry.tested ? "" : "; not yet tested on its real weights";
    const note = element("p", "hint", `${formatSize(entry.download_bytes)} to download; ${fit}${caveat}`);
    const bar = element("progress");
    bar.hidden = true;
    /** @type {AbortController | null} */
    let download = null;
    const action = button("Install", "", async () => {
      if (download) return download.abort();
      download = new AbortController();
      this.#downloads.set(entry.model, row);
      action.textContent = "Pause";
      bar.hidden = false;
      note.className = "hint";
      try {
        for await (const event of events("/app/install", { model: entry.model }, download.signal)) {
          if (event.installed) this.choose(event.installed);
          if (event.waiting) note.textContent = `${event.name}: ${event.waiting}`;
          if (event.waiting || !event.total) continue;
          bar.value = event.done / event.total;
          note.textContent = `${event.name}: ${formatSize(event.done)} of ${formatSize(event.total)}`;
        }
        this.#downloads.delete(entry.model);
        await this.refresh();
      } catch (error) {
        if (!download.signal.aborted) Object.assign(note, { className: "failed", textContent: String(error) });
      }
      action.textContent = "Resume";
      download = null;
    });
    action.disabled = Boolean(entry.lacks);
    action.dataset.model = entry.model;
    const row = element("li", "", element("div", "", entry.model, note, bar), action);
    return row;
  }
}
