// The box in which a message is written, and the files attached to it.

import { isEmpty, readAttachment } from "./attachments.js";
import { attempt, byId, describedButton, element, isSendKey, onFiles, showProblem } from "./dom.js";
import { isPicture, pictureView, readPicture } from "./pictures.js";

/** @typedef {import("./attachments.js").Draft} Draft */

const MOST_ATTACHMENTS = 10;

export class Composer {
  #box = byId("prompt", HTMLTextAreaElement);
  /** @type {Draft["attachments"]} */
  #attachments = [];
  /** @type {string[]} */
  #images = [];

  /** @param {(draft: Draft) => boolean} send Returns whether it has taken the message. */
  constructor(send) {
    const form = byId("composer", HTMLFormElement);
    form.onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      const draft = this.#draft;
      if (!isEmpty(draft)) attempt(() => send(draft) && this.#set({ text: "", attachments: [], images: [] }));
    };
    this.#box.oninput = () => this.#fit();
    this.#box.onkeydown = (event) => {
      if (!isSendKey(event)) return;
      event.preventDefault();
      form.requestSubmit();
    };
    onFiles("attach", (files) => this.#attach(files));
    // Text that is copied from a document or a spreadsheet comes with a picture of itself.
    this.#box.onpaste = (event) => {
      const files = [...(event.clipboardData?.files ?? [])];
      const types = event.clipboardData?.types ?? [];
      if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.#attach(files);
    };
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
  putBack({ text, attachments, images }) {
    this.#set({
      text: [text, this.#box.value].filter(Boolean).join("\n\n"),
      attachments: [...attachments, ...this.#attachments],
      images: [...images, ...this.#images],
    });
  }

  get #draft() {
    return { text: this.#box.value, attachments: this.#attachments, images: this.#images };
  }

  /** @param {File[]} files */
  async #attach(files) {
    const problems = [];
    for (const file of files) {
      try {
        if (this.#attachments.length + this.#images.length >= MOST_ATTACHMENTS) {
          throw new Error(`${file.name} was not attached: a message takes ${MOST_ATTACHMENTS} files.`);
        }
        const read = await (isPicture(file) ? readPicture(file) : readAttachment(file));
        this.#set(typeof read === "string" ? { images: [...this.#images, read] } : { attachments: [...this.#attachments, read] });
      } catch (/** @type {any} */ error) {
        problems.push(error.message);
      }
    }
    showProblem(problems.join(" "));
    this.focus();
  }

  /** @param {Partial<Draft>} changes */
  #set(changes) {
    const { text, attachments, images } = { ...this.#draft, ...changes };
    this.#box.value = text;
    this.#attachments = attachments;
    this.#images = images;
    const pictures = images.map((address, index) => {
      const remove = () => this.#set({ images: images.filter((_, other) => other !== index) });
      return element("li", "", pictureView(address), describedButton("✕", `Remove picture ${index + 1}`, remove));
    });
    const chips = attachments.map((file) => {
      const remove = () => this.#set({ attachments: attachments.filter((other) => other !== file) });
      return element("li", "", file.name, describedButton("✕", `Remove ${file.name}`, remove));
    });
    byId("attachments", HTMLElement).replaceChildren(...pictures, ...chips);
    this.#fit();
  }

  #fit() {
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight + 2}px`;
  }
}
