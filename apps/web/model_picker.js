// The dialog in which models are chosen, installed and removed.

import { attempt, button, byId, describedButton, element, formatSize, onFiles } from "./dom.js";
import { InstallRow, download, upload } from "./installs.js";
import { call } from "./server.js";

/**
 * @typedef {object} CatalogueEntry
 * @property {string} model
 * @property {number} download_bytes
 * @property {boolean} installed
 * @property {boolean} streams
 * @property {boolean} tested
 * @property {string} [lacks]
 *
 * @typedef {object} Models The last three are missing if the server was started for one model.
 * @property {string} preferred
 * @property {{name: string, random_weights: boolean, context: number}[]} installed Those that can chat.
 * @property {CatalogueEntry[]} [catalogue]
 * @property {{model: string, reason: string}[]} [recommended]
 * @property {Record<string, {bytes: number, note: string}>} [stored] All that can be removed.
 */

export class ModelPicker {
  dialog = byId("models", HTMLDialogElement);
  hasLoaded = false;
  preferred = "";
  /** @type {Map<string, number>} Those that can chat, with their windows. */
  installed = new Map();
  /** @type {Map<string, InstallRow>} The catalogue's. */
  #offers = new Map();

  /** @param {(name?: string) => void} choose Is given no name when the models have only changed. */
  constructor(choose) {
    this.choose = choose;
    const source = byId("source", HTMLInputElement);
    byId("source-form", HTMLFormElement).onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      const name = source.value.trim();
      source.value = "";
      if (name) attempt(() => this.#start(name, download(name)));
    };
    onFiles("choose-file", (files) => this.#start(files[0].name, upload(files)));
    onFiles("choose-folder", (files) => this.#start(files[0].webkitRelativePath.split("/")[0], upload(files)));
  }

  async refresh() {
    /** @type {Models} */
    const models = await call("GET", "/app/models");
    this.hasLoaded = true;
    this.preferred = models.preferred;
    this.installed = new Map(models.installed.map(({ name, context }) => [name, context]));
    this.#showInstalled(models);
    this.#showOffers(models);
  }

  /** @param {Models} models */
  #showInstalled({ installed, stored = {} }) {
    const files = new Map(Object.entries(stored));
    const rows = [...new Set([...this.installed.keys(), ...files.keys()])].map((name) => {
      const file = files.get(name);
      const isRandom = installed.some((model) => model.name === name && model.random_weights);
      const row = element("li", "", element("div", "", isRandom ? `${name} (random weights)` : name));
      if (file) {
        const note = element("span", "hint", [formatSize(file.bytes), file.note].filter(Boolean).join(", "));
        row.append(note, describedButton("Remove", `Remove ${name}`, () => this.#remove(name, note)));
      }
      if (!this.installed.has(name)) return row;
      const use = button("Use", "", () => {
        this.choose(name);
        this.dialog.close();
      });
      use.setAttribute("aria-label", `Use ${name}`);
      row.append(use);
      return row;
    });
    byId("installed", HTMLElement).replaceChildren(...rows);
  }

  /** @param {Models} models */
  #showOffers({ installed, catalogue = [], recommended = [] }) {
    const reasons = new Map(installed.length > 0 ? [] : recommended.map(({ model, reason }) => [model, reason]));
    const offers = catalogue.filter((entry) => !entry.installed);
    const rows = new Map(offers.map((entry) => [entry.model, this.#offer(entry, reasons.get(entry.model))]));
    const nodesOf = (/** @type {string[]} */ names) => names.flatMap((name) => rows.get(name)?.node ?? []);
    this.#offers = rows;
    byId("recommended", HTMLElement).replaceChildren(...nodesOf([...reasons.keys()]));
    byId("catalogue", HTMLElement).replaceChildren(...nodesOf([...rows.keys()].filter((name) => !reasons.has(name))));
    byId("first-visit", HTMLElement).hidden = reasons.size === 0;
    byId("installing", HTMLElement).hidden = catalogue.length === 0;
  }

  /**
   * @param {CatalogueEntry} entry
   * @param {string} [reason]
   */
  #offer(entry, reason) {
    const earlier = this.#offers.get(entry.model);
    if (earlier?.hasStarted) return earlier;
    const fit = entry.lacks ? `too little ${entry.lacks} here` : entry.streams ? "streams from disk here" : "fits here";
    const caveat = entry.tested ? "" : "; not yet tested on its real weights";
    const size = `${formatSize(entry.download_bytes)} to download`;
    const hint = reason ? `${reason} ${size}${caveat}.` : `${size}; ${fit}${caveat}`;
    const row = new InstallRow(entry.model, hint, download(entry.model), (name) => {
      this.#offers.delete(entry.model);
      return this.#adopt(name);
    });
    row.button.disabled = Boolean(entry.lacks);
    row.button.classList.toggle("primary", Boolean(reason));
    row.button.dataset.model = entry.model;
    return row;
  }

  /**
   * @param {string} label
   * @param {import("./installs.js").Install} install
   */
  #start(label, install) {
    const row = new InstallRow(label, "", install, (name) => {
      row.node.remove();
      return this.#adopt(name);
    });
    byId("installs", HTMLElement).prepend(row.node);
    return row.toggle();
  }

  /** @param {string} name */
  async #adopt(name) {
    await this.refresh();
    if (this.installed.has(name)) this.choose(name);
  }

  /**
   * @param {string} name
   * @param {HTMLElement} note Shows a failure, since the dialog covers the page's own line for that.
   */
  async #remove(name, note) {
    if (!confirm(`Remove ${name} from this computer?`)) return;
    try {
      await call("DELETE", `/app/models/${encodeURIComponent(name)}`);
    } catch (/** @type {any} */ error) {
      return Object.assign(note, { className: "failed", textContent: error.message });
    }
    await this.refresh();
    this.choose();
  }
}
