// The saved chats in the sidebar, and their search.

import { Chat } from "./chat.js";
import { attempt, button, byId, describedButton, element } from "./dom.js";
import { ServerError, call } from "./server.js";

/**
 * @typedef {object} Listed
 * @property {string} id
 * @property {string} title
 * @property {[string, string, string]} [excerpt] A match, between what comes before and after it.
 *
 * @typedef {object} ChatActions
 * @property {(id: string) => unknown} open
 * @property {(id: string, title: string) => unknown} rename
 * @property {(id: string) => unknown} remove
 * @property {(id: string) => {current: boolean, busy: boolean}} stateOf
 */

export class ChatList {
  #list = byId("chats", HTMLElement);
  #search = byId("search", HTMLInputElement);
  /** @type {Map<string, HTMLElement>} By their JSON, so that only those that change are made again. */
  #rows = new Map();
  #stale = false;
  #fetching = false;

  /** @param {ChatActions} actions */
  constructor(actions) {
    this.actions = actions;
    this.#search.oninput = () => this.refresh();
  }

  // Calls that come during a request share the next.
  async refresh() {
    this.#stale = true;
    if (this.#fetching) return;
    this.#fetching = true;
    while (this.#stale && Chat.maySave) {
      this.#stale = false;
      await attempt(() => this.#fetch());
    }
    this.#fetching = false;
  }

  mark() {
    for (const row of this.#rows.values()) {
      const { current, busy } = this.actions.stateOf(row.dataset.id ?? "");
      row.classList.toggle("busy", busy);
      if (row.classList.contains("current") === current) continue;
      row.classList.toggle("current", current);
      row.firstElementChild?.setAttribute("aria-current", String(current));
    }
  }

  async #fetch() {
    const text = this.#search.value.trim();
    try {
      this.#show(await (text ? call("POST", "/app/search", { text }) : call("GET", "/app/chats")));
    } catch (error) {
      if (!(error instanceof ServerError) || error.status !== 403) throw error;
      Chat.maySave = false;
      this.#search.hidden = true;
      this.#list.replaceChildren(element("li", "hint", `Chats here are not saved: ${error.message}.`));
    }
    byId("no-match", HTMLElement).hidden = !text || this.#rows.size > 0;
  }

  /** @param {Listed[]} chats */
  #show(chats) {
    const earlier = this.#rows;
    this.#rows = new Map();
    for (const chat of chats) {
      const key = JSON.stringify(chat);
      this.#rows.set(key, earlier.get(key) ?? this.#rowOf(chat));
    }
    for (const [key, row] of earlier) if (!this.#rows.has(key)) row.remove();
    let next = this.#list.firstElementChild;
    for (const row of this.#rows.values()) {
      if (row === next) next = row.nextElementSibling;
      else this.#list.insertBefore(row, next);
    }
    this.mark();
  }

  /** @param {Listed} chat */
  #rowOf({ id, title, excerpt }) {
    const { open, rename, remove } = this.actions;
    const askForName = () => {
      const name = prompt("Rename this chat", title)?.trim();
      return name && rename(id, name);
    };
    const row = element(
      "li",
      "",
      button(title, "title", () => open(id)),
      describedButton("✎", `Rename ${title}`, askForName),
      describedButton("✕", `Delete ${title}`, () => confirm(`Delete "${title}"?`) && remove(id)),
    );
    row.dataset.id = id;
    if (!excerpt) return row;
    const found = element("p", "hint", excerpt[0], element("mark", "", excerpt[1]), excerpt[2]);
    found.onclick = () => attempt(() => open(id));
    row.append(found);
    return row;
  }
}
