// The chat on the screen, and its replies as they stream.

import { attempt, byId, showProblem } from "./dom.js";
import { Figures } from "./figures.js";
import { MessageView } from "./message_view.js";
import { events } from "./server.js";

/**
 * @typedef {import("./chat.js").Chat} Chat
 * @typedef {import("./chat.js").Message} Message
 */

const MILLISECONDS_BETWEEN_SAVES = 2000;

/**
 * @param {Message} reply
 * @param {{content?: string, reasoning_content?: string}} delta
 * @param {boolean} drafted
 */
function extend(reply, { content, reasoning_content }, drafted) {
  if (reasoning_content) reply.reasoning_content = (reply.reasoning_content ?? "") + reasoning_content;
  if (!content) return;
  const first = reply.content.length;
  reply.content += content;
  if (!drafted) return;
  reply.drafts ??= [];
  const last = reply.drafts.at(-1);
  if (last?.[1] === first) last[1] = reply.content.length;
  else reply.drafts.push([first, reply.content.length]);
}

export class Conversation {
  #log = byId("log", HTMLElement);
  #tint = byId("tint", HTMLInputElement);
  /** @type {MessageView[]} */
  #views = [];
  /** @type {AbortController | null} */
  #streaming = null;
  /** @type {Promise<void>} */
  #answered = Promise.resolve();

  /**
   * @param {Chat} chat
   * @param {() => unknown} onSaved
   */
  constructor(chat, onSaved) {
    this.chat = chat;
    this.onSaved = onSaved;
    this.#tint.onchange = () => this.#views.forEach((view) => view.update(this.busy && view === this.#views.at(-1)));
  }

  get busy() {
    return this.#streaming !== null;
  }

  stop() {
    this.#streaming?.abort();
    return this.#answered;
  }

  /** @param {Chat} chat */
  async show(chat) {
    await this.stop();
    this.chat = chat;
    showProblem("");
    this.#redraw();
  }

  async save() {
    if (this.chat.messages.length === 0) return;
    await this.chat.save();
    attempt(this.onSaved);
  }

  /** @param {string} text */
  send(text) {
    this.chat.title ||= [...text.trim().split("\n")[0]].slice(0, 60).join("");
    return this.#answer([...this.chat.messages, { role: "user", content: text }]);
  }

  #redraw() {
    this.#views = [];
    this.#log.replaceChildren();
    for (const message of this.chat.messages) this.#add(message).update();
    this.#log.scrollTop = this.#log.scrollHeight;
  }

  /** @param {Message} message */
  #add(message) {
    const index = this.#views.length;
    const log = this.#log;
    const view = new MessageView(message, {
      tint: () => this.#tint.checked,
      redo: async (edited) => {
        await this.stop();
        const kept = this.chat.messages.slice(0, index);
        const dropped = this.chat.messages.length - index - (edited === undefined ? 1 : 2);
        if (dropped > 0 && !confirm("This replaces all the later messages. Go on?")) return;
        await this.#answer(edited === undefined ? kept : [...kept, { role: "user", content: edited }]);
      },
      change: (update) => {
        const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
        update();
        if (follows) log.scrollTop = log.scrollHeight;
      },
    });
    this.#views.push(view);
    log.append(view.node);
    return view;
  }

  /** @param {AbortController | null} streaming */
  #setStreaming(streaming) {
    this.#streaming = streaming;
    this.#log.setAttribute("aria-busy", String(this.busy));
    byId("send", HTMLElement).hidden = this.busy;
    byId("stop", HTMLElement).hidden = !this.busy;
    byId("prompt", HTMLElement).focus();
  }

  /** @param {Message[]} messages */
  #answer(messages) {
    return (this.#answered = attempt(() => this.#stream(messages)));
  }

  /** @param {Message[]} messages */
  async #stream(messages) {
    const chat = this.chat;
    const earlier = chat.messages;
    const isRegenerating = messages.every((message, index) => message === earlier[index]);
    chat.messages = messages;
    const request = { ...chat.request(), stream: true, trace_drafts: true };
    const streaming = new AbortController();
    showProblem("");
    this.#setStreaming(streaming);
    this.#redraw();
    /** @type {Message} */
    const reply = { role: "assistant", content: "", ending: "stopped" };
    const view = this.#add(reply);
    view.update(true);
    const figures = new Figures(chat.model);
    const hasText = () => Boolean(reply.content || reply.reasoning_content);
    const saver = setInterval(() => hasText() && attempt(() => chat.save()), MILLISECONDS_BETWEEN_SAVES);
    try {
      if (!isRegenerating) await this.save();
      messages.push(reply);
      for await (const chunk of events("/v1/chat/completions", request, streaming.signal)) {
        const { delta, finish_reason } = chunk.choices[0];
        extend(reply, { ...delta, content: delta.content ?? delta.refusal }, chunk.drafted.at(-1));
        const isCut = finish_reason === "length" || finish_reason === "content_filter";
        if (finish_reason) reply.ending = isCut ? finish_reason : undefined;
        figures.add(chunk);
        view.update(true);
      }
    } catch (error) {
      if (!streaming.signal.aborted) showProblem(error);
    }
    clearInterval(saver);
    view.update();
    if (!hasText() && isRegenerating) {
      chat.messages = earlier;
      this.#redraw();
    }
    await attempt(() => Promise.all([figures.finish(), this.save()]));
    this.#setStreaming(null);
  }
}
