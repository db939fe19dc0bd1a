// How one message is shown.

import { button, copyButton, element } from "./dom.js";
import { call } from "./server.js";

/** @typedef {import("./chat.js").Message} Message */

const MILLISECONDS_BETWEEN_RENDERS = 120;
/** @type {Record<string, string>} */
const ENDINGS = {
  length: "Cut off at the token limit",
  content_filter: "Cut off by the service's content filter",
  stopped: "Stopped",
};

/** @param {Message} message */
function tinted({ content, drafts = [] }) {
  let shown = 0;
  const parts = drafts.flatMap(([first, end]) => {
    const before = content.slice(shown, first);
    shown = end;
    return [before, element("mark", "", content.slice(first, end))];
  });
  return [...parts, content.slice(shown)];
}

/** @param {string} text */
async function rendered(text) {
  const template = element("template");
  template.innerHTML = (await call("POST", "/app/markdown", { text })).html; // The server has made it safe.
  for (const link of template.content.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  for (const code of template.content.querySelectorAll("pre")) {
    const language = element("span", "hint", code.querySelector("code")?.className.replace("language-", "") ?? "");
    const frame = element("div", "code", element("div", "", language, copyButton(() => code.textContent ?? "")));
    code.replaceWith(frame);
    frame.append(code);
  }
  return template.content;
}

export class MessageView {
  #thought = element("div", "plain");
  #summary = element("summary");
  #details = element("details", "", this.#summary, this.#thought);
  #body = element("div", "body");
  #note = element("span", "hint");
  #actions = element("div", "actions");
  #stale = false;
  #rendering = false;

  /**
   * @param {Message} message
   * @param {{tint: () => boolean, redo: (edited?: string) => unknown, change: (update: () => void) => void}} page
   */
  constructor(message, page) {
    this.message = message;
    this.page = page;
    this.node = element("article", message.role, this.#details, this.#body, this.#actions);
    const again =
      message.role === "user" ? button("Edit", "quiet", () => this.#edit()) : button("Regenerate", "quiet", page.redo);
    this.#actions.append(copyButton(() => message.content), again, this.#note);
    this.#showAsText();
  }

  /** @param {boolean} streaming */
  update(streaming = false) {
    const { content, reasoning_content: thought = "", ending = "" } = this.message;
    this.page.change(() => {
      this.#details.hidden = !thought;
      this.#summary.textContent = streaming && !content ? "Thinking…" : "Thought";
      this.#thought.textContent = thought;
      this.#actions.hidden = streaming;
      this.#note.textContent = ENDINGS[ending] ?? "";
    });
    this.#stale = true;
    if (!this.#rendering) this.#render();
  }

  #showAsText() {
    this.#body.classList.add("plain");
    this.#body.replaceChildren(...(this.page.tint() ? tinted(this.message) : [this.message.content]));
  }

  async #render() {
    this.#rendering = true;
    while (this.#stale) {
      this.#stale = false;
      const isText = this.message.role === "user" || this.page.tint();
      const html = isText ? null : await rendered(this.message.content).catch(() => null);
      this.page.change(() => {
        if (!html) return this.#showAsText();
        this.#body.classList.remove("plain");
        this.#body.replaceChildren(html);
      });
      await new Promise((resolve) => setTimeout(resolve, MILLISECONDS_BETWEEN_RENDERS));
    }
    this.#rendering = false;
  }

  #edit() {
    const editor = element("textarea");
    Object.assign(editor, { value: this.message.content, rows: 4, ariaLabel: "Edited message" });
    const cancel = () => this.node.replaceChildren(this.#body, this.#actions);
    const send = button("Send", "primary", () => editor.value.trim() && this.page.redo(editor.value));
    editor.onkeydown = (event) => {
      if (event.key === "Escape") cancel();
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      send.click();
    };
    this.node.replaceChildren(editor, element("div", "", button("Cancel", "quiet", cancel), send));
    editor.focus();
  }
}
