// One reply as it streams into its chat, whether or not that is on the screen.

import { attempt } from "./dom.js";
import { Figures } from "./figures.js";
import { call, events } from "./server.js";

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

export class Reply {
  #stopper = new AbortController();
  #hasText = false;
  /** @type {unknown} */
  problem = null;
  wasUndone = false; // Nothing came of it, so the chat is as it was before.

  /**
   * Starts to answer. The chat has the messages and the reply at once.
   * @param {Chat} chat
   * @param {Message[]} messages
   * @param {{continued?: Message, title?: string}} start A reply to go on with, and a title if the chat has none.
   * @param {{onChange: () => void, onSaved: () => void}} listeners
   */
  constructor(chat, messages, { continued, title = "" }, listeners) {
    this.chat = chat;
    this.listeners = listeners;
    this.figures = new Figures(chat.model, listeners.onChange);
    /** @type {Message} */
    this.message = { role: "assistant", content: "", ...structuredClone(continued), ending: "stopped" };
    this.ended = this.#run(messages, Boolean(continued), title);
  }

  stop() {
    this.#stopper.abort();
  }

  /**
   * @param {Message[]} messages
   * @param {boolean} continues
   * @param {string} title
   */
  async #run(messages, continues, title) {
    const { chat } = this;
    const earlier = chat.messages;
    const hasNewMessage = messages.some((message, index) => message !== earlier[index]);
    chat.messages = [...messages, this.message];
    chat.title ||= title;
    const saver = setInterval(() => this.#hasText && attempt(() => chat.save()), MILLISECONDS_BETWEEN_SAVES);
    try {
      if (hasNewMessage) await this.#save();
      await this.#stream(continues ? chat.messages : messages, continues);
    } catch (error) {
      if (!this.#stopper.signal.aborted) this.problem = error;
    }
    clearInterval(saver);
    this.wasUndone = !this.#hasText && (Boolean(this.problem) || (!hasNewMessage && this.#stopper.signal.aborted));
    if (this.wasUndone) chat.messages = earlier;
    if (chat.messages.length === 0) chat.title = "";
    await Promise.all([this.figures.finish(), this.#save().catch((error) => (this.problem ??= error))]);
  }

  async #save() {
    await this.chat.save();
    this.listeners.onSaved();
  }

  /**
   * @param {Message[]} messages
   * @param {boolean} continues
   */
  async #stream(messages, continues) {
    const { chat, message } = this;
    const { signal } = this.#stopper;
    const options = { continue_final_message: continues, stream: true, trace_drafts: true };
    /** @type {import("./chat.js").WindowUse} */
    const use = await call("POST", "/app/window", { ...chat.request(messages), ...options }, signal);
    const names = { model: this.figures.model, saved_chat: chat.id };
    const request = { ...chat.request(messages.slice(use.dropped)), ...options, ...names };
    for await (const chunk of events("/v1/chat/completions", request, signal)) {
      const { delta, finish_reason } = chunk.choices[0];
      const content = delta.content ?? delta.refusal;
      extend(message, { ...delta, content }, chunk.drafted.at(-1));
      this.#hasText ||= Boolean(content || delta.reasoning_content);
      const isCut = finish_reason === "length" || finish_reason === "content_filter";
      if (finish_reason) message.ending = isCut ? finish_reason : undefined;
      use.tokens += chunk.drafted.length;
      message.window = use.size > 0 ? use : undefined;
      this.figures.add(chunk);
      this.listeners.onChange();
    }
  }
}
