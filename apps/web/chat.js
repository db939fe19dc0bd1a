// One conversation, as it is saved, answered and exported.

import { ServerError, call } from "./server.js";

/**
 * @typedef {object} Message
 * @property {string} role
 * @property {string} content
 * @property {string} [reasoning_content]
 * @property {[number, number][]} [drafts] Ranges of the content that came from drafts.
 * @property {string} [ending] Why it is incomplete: "length", "content_filter" or "stopped".
 * @property {{name: string, length: number}[]} [attachments] The files with which the content starts.
 * @property {string[]} [images] The pictures before it, as data: addresses.
 * @property {WindowUse} [window] Of a reply.
 *
 * @typedef {object} WindowUse
 * @property {number} tokens Of the prompt and the reply.
 * @property {number} size
 * @property {number} dropped The oldest messages, which were left out of the prompt.
 *
 * @typedef {Record<string, string>} Settings The settings form's fields.
 */

const NUMBERS = ["temperature", "top_p", "top_k", "min_p", "max_tokens", "seed"];

function newId() {
  return `${Date.now()}-${Math.random().toString(36).slice(2, 10)}`;
}

export class Chat {
  static maySave = true; // False if the server keeps its chats from this user.
  id = newId();
  revision = 0;
  title = "";
  /** @type {Message[]} */
  messages = [];
  /** @type {Promise<unknown>} */
  #saving = Promise.resolve();

  /**
   * @param {string} model
   * @param {Settings} settings
   */
  constructor(model, settings) {
    this.model = model;
    this.settings = settings;
  }

  /** @param {string} id */
  static async load(id) {
    return Object.assign(new Chat("", {}), await call("GET", `/app/chats/${encodeURIComponent(id)}`), { id });
  }

  /** @param {string} id */
  static remove(id) {
    return call("DELETE", `/app/chats/${encodeURIComponent(id)}`);
  }

  // If another window has changed the chat meanwhile, this one becomes a copy. One with nothing in it has no file.
  save() {
    if (!Chat.maySave) return Promise.resolve();
    const put = async () => {
      if (this.messages.length === 0 && !this.title) return this.#erase();
      this.revision = (await call("PUT", `/app/chats/${this.id}`, this)).revision;
    };
    const saved = this.#saving.then(put).catch((error) => {
      if (!(error instanceof ServerError) || error.status !== 409) throw error;
      Object.assign(this, { id: newId(), title: `${this.title} (copy)` });
      return put();
    });
    this.#saving = saved.catch(() => {});
    return saved;
  }

  async #erase() {
    if (this.revision > 0) await Chat.remove(this.id);
    this.revision = 0;
  }

  // As a Chat Completions request, which `coppice run --messages-file` takes too.
  request(turns = this.messages) {
    const { system, thinking } = this.settings;
    const messages = turns.map(({ role, content, reasoning_content, images }) => ({ role, content, reasoning_content, images }));
    const numbers = NUMBERS.filter((name) => this.settings[name]).map((name) => [name, Number(this.settings[name])]);
    return {
      model: this.model,
      messages: system ? [{ role: "system", content: system }, ...messages] : messages,
      chat_template_kwargs: thinking ? { enable_thinking: thinking === "on" } : undefined,
      ...Object.fromEntries(numbers),
    };
  }

  markdown() {
    const turns = this.messages.map(({ role, content, reasoning_content, images = [] }) => {
      const pictures = images.map((address) => `![](${address})\n\n`).join("");
      const thought = reasoning_content ? `${reasoning_content.replace(/^/gm, "> ")}\n\n` : "";
      return `## ${role === "user" ? "You" : this.model}\n\n${pictures}${thought}${content}\n`;
    });
    const system = this.settings.system ? [`## System\n\n${this.settings.system}\n`] : [];
    return [`# ${this.title}\n`, ...system, ...turns].join("\n");
  }
}
