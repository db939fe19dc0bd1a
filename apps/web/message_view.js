// How one message is shown.

import { draftOf, isEmpty } from "./attachments.js";
import { button, copyButton, element, isSendKey, pause } from "./dom.js";
import { renderMarkdown } from "./markdown.js";
import { pictureView } from "./pictures.js";

/**
 * @typedef {import("./chat.js").Message} Message
 *
 * @typedef {object} Page What a message's view asks of the conversation.
 * @property {() => boolean} tint
 * @property {(edited?: import("./attachments.js").Draft) => unknown} redo
 * @property {() => unknown} goOn
 * @property {() => unknown} remove
 */

const MILLISECONDS_BETWEEN_RENDERS = 120;
const MILLISECONDS_FOR_TYPESETTING = 300; // After that a reply is shown without it, for the time being.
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

/** @param {Message} message */
function withAttachments(message) {
  const { text, attachments, images } = draftOf(message);
  const files = attachments.map((file) => {
    return element("details", "", element("summary", "", file.name), element("div", "", file.text.trim()));
  });
  return [...(images.length > 0 ? [element("div", "", ...images.map(pictureView))] : []), ...files, text];
}

export class MessageView {
  #thought = element("div", "plain");
  #summary = element("summary");
  #details = element("details", "", this.#summary, this.#thought);
  #body = element("div", "body");
  #note = element("span", "hint");
  #continue = button("Continue", "quiet continue", () => this.page.goOn());
  #actions = element("div", "actions");
  #stale = false;
  #rendering = false;

  /**
   * It shows plain text until it is rendered.
   * @param {Message} message
   * @param {Page} page
   */
  constructor(message, page) {
    this.message = message;
    this.page = page;
    const isUsers = message.role === "user";
    this.node = element("article", isUsers ? "user" : "assistant", this.#details, this.#body, this.#actions);
    const again = isUsers ? button("Edit", "quiet", () => this.#edit()) : button("Regenerate", "quiet", page.redo);
    const remove = button("Delete", "quiet", page.remove);
    this.#actions.append(copyButton(() => message.content), again, this.#continue, remove, this.#note);
    this.#showAsText();
    this.#showState(false);
  }

  /** @param {boolean} streaming */
  async update(streaming) {
    this.#showState(streaming);
    this.#stale = true;
    if (this.#rendering) return;
    this.#rendering = true;
    while (this.#stale && this.node.isConnected) {
      this.#stale = false;
      await this.#render();
      if (streaming) await pause(MILLISECONDS_BETWEEN_RENDERS);
    }
    this.#rendering = false;
  }

  /** @param {boolean} streaming */
  #showState(streaming) {
    const { content, reasoning_content: thought = "", ending = "" } = this.message;
    this.#details.hidden = !thought;
    this.#summary.textContent = streaming && !content ? "Thinking…" : "Thought";
    this.#thought.textContent = thought;
    this.#actions.hidden = streaming;
    this.#continue.hidden = !ending;
    this.#note.textContent = ENDINGS[ending] ?? "";
  }

  #showAsText() {
    const { message } = this;
    const parts = message.role === "user" ? withAttachments(message) : this.page.tint() ? tinted(message) : [message.content];
    this.#body.classList.add("plain");
    this.#body.replaceChildren(...parts);
  }

  async #render() {
    if (this.message.role === "user") return;
    const rendered = this.page.tint() ? null : await renderMarkdown(this.message.content).catch(() => null);
    if (!rendered) return this.#showAsText();
    await Promise.race([rendered.typesetting, pause(MILLISECONDS_FOR_TYPESETTING)]);
    this.#body.classList.remove("plain");
    this.#body.replaceChildren(rendered.nodes);
    await rendered.typesetting;
  }

  #edit() {
    const draft = draftOf(this.message);
    const editor = element("textarea");
    Object.assign(editor, { value: draft.text, rows: 4, ariaLabel: "Edited message" });
    const cancel = () => this.node.replaceChildren(this.#body, this.#actions);
    const send = button("Send", "primary", () => {
      const edited = { ...draft, text: editor.value };
      if (!isEmpty(edited)) return this.page.redo(edited);
    });
    editor.onkeydown = (event) => {
      if (event.key === "Escape") cancel();
      if (!isSendKey(event)) return;
      event.preventDefault();
      send.click();
    };
    this.node.replaceChildren(editor, element("div", "", button("Cancel", "quiet", cancel), send));
    editor.focus();
  }
}
