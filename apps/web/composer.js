// The box in which a message is written, and the files attached to it.

import { readAttachment } from "./attachments.js";
import { attempt, byId, describedButton, element, isSendKey, onFiles, showProblem } from "./dom.js";

/** @typedef {import("./attachments.js").Draft} Draft */

const MOST_ATTACHMENTS = 10;

export class Composer {
  #box = byId("prompt", HTMLTextAreaElement);
  /** @type {Draft["attachments"]} */
  #attachments = [];

  /** @param {(draft: Draft) => boolean} send Returns whether it has taken the message. */
  constructor(send) {
    const form = byId("composer", HTMLFormElement);
    form.onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      const draft = { text: this.#box.value, attachments: this.#attachments };
      if (!draft.text.trim() && draft.attachments.length === 0) return;
      attempt(() => send(draft) && this.#set("", []));
    };
    this.#box.oninput = () => this.#fit();
    this.#box.onkeydown = (event) => {
      if (!isSendKey(event)) return;
      event.preventDefault();
      form.requestSubmit();
    };
    onFiles("attach", (files) => this.#attach(files));
    document.ondragover = (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault();
    document.ondrop = (event) => {
      const files = [...(event.dataTransfer?.files ?? [])];
      if (files.length === 0) return;
      event.preventDefault();
      this.#attach(files);
    };
  }

  focus() {
    this.#box.blur(); // A dialog that closes gives the box its focus back in Chromium, but not its caret.
    this.#box.focus();
  }

  /** @param {Draft} draft Goes before whatever has been written since it was sent. */
  putBack({ text, attachments }) {
    this.#set([text, this.#box.value].filter(Boolean).join("\n\n"), [...attachments, ...this.#attachments]);
  }

  /** @param {File[]} files */
  async #attach(files) {
    const problems = [];
    for (const file of files) {
      try {
        if (this.#attachments.length >= MOST_ATTACHMENTS) {
          throw new Error(`${file.name} was not attached: a message takes ${MOST_ATTACHMENTS} files.`);
        }
        const attachment = await readAttachment(file);
        this.#set(this.#box.value, [...this.#attachments, attachment]);
      } catch (/** @type {any} */ error) {
        problems.push(error.message);
      }
    }
    showProblem(problems.join(" "));
    this.focus();
  }

  /**
   * @param {string} text
   * @param {Draft["attachments"]} attachments
   */
  #set(text, attachments) {
    this.#box.value = text;
    this.#attachments = attachments;
    const chips = attachments.map((file) => {
      const remove = () => this.#set(this.#box.value, attachments.filter((other) => other !== file));
      return element("li", "", file.name, describedButton("✕", `Remove ${file.name}`, remove));
    });
    byId("attachments", HTMLElement).replaceChildren(...chips);
    this.#fit();
  }

  #fit() {
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight + 2}px`;
  }
}
