// The chat on the screen, and the replies that are streaming into it or into any other.

import { messageOf } from "./attachments.js";
import { Chat } from "./chat.js";
import { byId, showProblem } from "./dom.js";
import { showWindow } from "./figures.js";
import { MessageView } from "./message_view.js";
import { Reply } from "./reply.js";

/**
 * @typedef {import("./attachments.js").Draft} Draft
 * @typedef {import("./chat.js").Message} Message
 *
 * @typedef {object} Surroundings
 * @property {() => void} onChatsChanged
 * @property {(draft: Draft) => void} onRefused
 * @property {(model: string) => number} windowOf
 */

const MOST_REPLIES = 4; // A browser opens six connections to a server, and saving needs one.
const TITLE_CHARACTERS = 60;

/**
 * Keeps the log at its end while what is in it grows, unless the reader has scrolled up.
 * @param {HTMLElement} log
 */
function follower(log) {
  let follows = true;
  let lastTop = 0;
  log.onscroll = () => {
    follows = log.scrollHeight - log.scrollTop - log.clientHeight < 40 || (follows && log.scrollTop >= lastTop);
    lastTop = log.scrollTop;
  };
  const sizes = new ResizeObserver(() => follows && (log.scrollTop = log.scrollHeight));
  return (/** @type {boolean} */ toEnd) => {
    follows ||= toEnd;
    lastTop = 0;
    sizes.disconnect();
    for (const node of [log, ...log.children]) sizes.observe(node);
  };
}

export class Conversation {
  chat = new Chat("", {});
  #log = byId("log", HTMLElement);
  #follow = follower(this.#log);
  #tint = byId("tint", HTMLInputElement);
  /** @type {MessageView[]} */
  #views = [];
  /** @type {Map<Chat, {reply: Reply, settled: Promise<void>}>} */
  #running = new Map();

  /** @param {Surroundings} surroundings */
  constructor(surroundings) {
    this.surroundings = surroundings;
    this.#tint.onchange = () => this.#render(this.#views);
  }

  get busy() {
    return this.#running.has(this.chat);
  }

  /** @param {string} id */
  answering(id) {
    return [...this.#running.keys()].find((chat) => chat.id === id);
  }

  async stop(chat = this.chat) {
    const running = this.#running.get(chat);
    running?.reply.stop();
    await running?.settled;
  }

  /** @param {Chat} chat */
  show(chat) {
    if (!Chat.maySave) this.stop(); // There would be no way back to it.
    this.chat = chat;
    showProblem("");
    byId("figures", HTMLElement).textContent = "";
    this.#redraw(true);
  }

  async save() {
    if (this.chat.messages.length === 0 && this.chat.revision === 0) return;
    await this.chat.save();
    this.surroundings.onChatsChanged();
  }

  /** @param {Draft} draft */
  send(draft) {
    this.#answer(this.chat.messages, { draft });
  }

  // All but the messages themselves.
  showState() {
    const { messages, model } = this.chat;
    const reply = this.#running.get(this.chat)?.reply;
    this.#log.setAttribute("aria-busy", String(this.busy));
    byId("send", HTMLElement).hidden = this.busy;
    byId("stop", HTMLElement).hidden = !this.busy;
    if (reply) byId("figures", HTMLElement).textContent = reply.figures.text;
    const unused = { tokens: 0, size: this.surroundings.windowOf(model), dropped: 0 };
    const use = messages.length === 0 ? unused : [...messages].reverse().find((message) => message.window)?.window;
    showWindow(use);
    this.#views.forEach(({ node }, index) => node.classList.toggle("dropped", index < (use?.dropped ?? 0)));
  }

  /** @param {boolean} toEnd */
  #redraw(toEnd) {
    const kept = new Map(this.#views.map((view) => [view.message, view]));
    this.#views = this.chat.messages.map((message) => kept.get(message) ?? this.#viewOf(message));
    const nodes = this.#views.map(({ node }) => node);
    const wanted = new Set(nodes);
    for (const { node } of kept.values()) if (!wanted.has(node)) node.remove();
    nodes.forEach((node, index) => node.isConnected || (index > 0 ? nodes[index - 1].after(node) : this.#log.prepend(node)));
    this.#follow(toEnd);
    this.showState();
    this.#render(this.#views.filter((view) => !kept.has(view.message)));
  }

  /** @param {MessageView[]} views The last goes first, since it is the one in sight. */
  async #render(views) {
    for (const view of [...views].reverse()) await view.update(view.message === this.#running.get(this.chat)?.reply.message);
  }

  /** @param {Message} message */
  #viewOf(message) {
    const chat = this.chat;
    // Stops any reply, and then acts on the message if it is still in sight.
    const withIndex = async (/** @type {(index: number) => unknown} */ action) => {
      await this.stop(chat);
      const index = chat.messages.indexOf(message);
      if (chat === this.chat && !this.busy && index >= 0) await action(index);
    };
    return new MessageView(message, {
      tint: () => this.#tint.checked,
      redo: (draft) =>
        withIndex((index) => {
          const later = chat.messages.length - index - (draft ? 2 : 1);
          if (later > 0 && !confirm("This replaces all the later messages. Go on?")) return;
          this.#answer(chat.messages.slice(0, index), { draft });
        }),
      goOn: () => withIndex((index) => this.#answer(chat.messages.slice(0, index), { continued: message })),
      remove: () => confirm("Delete this message?") && withIndex((index) => this.#remove(index)),
    });
  }

  /** @param {number} index */
  #remove(index) {
    const { chat } = this;
    chat.messages = chat.messages.filter((_, other) => other !== index);
    for (const later of chat.messages.slice(index)) delete later.window; // Their prompts had it.
    if (chat.messages.length === 0) chat.title = "";
    this.#redraw(false);
    return this.save();
  }

  /**
   * @param {Message[]} kept
   * @param {{draft?: Draft, continued?: Message}} start
   */
  #answer(kept, { draft, continued }) {
    const { chat } = this;
    if (this.#running.size >= MOST_REPLIES) throw new Error(`${MOST_REPLIES} chats are being answered. Stop one, or wait.`);
    const firstLine = draft?.text.trim().split("\n")[0] || draft?.attachments[0]?.name || (draft ? "A picture" : "");
    const title = [...firstLine].slice(0, TITLE_CHARACTERS).join("");
    const onChange = () => {
      if (chat !== this.chat || !this.busy) return;
      this.showState();
      this.#views.at(-1)?.update(true);
    };
    const messages = draft ? [...kept, messageOf(draft)] : kept;
    const reply = new Reply(chat, messages, { continued, title }, { onChange, onSaved: this.surroundings.onChatsChanged });
    this.#running.set(chat, { reply, settled: this.#settle(reply, draft) });
    showProblem("");
    this.#redraw(true);
    byId("prompt", HTMLElement).focus();
  }

  /**
   * @param {Reply} reply
   * @param {Draft} [draft]
   */
  async #settle(reply, draft) {
    const { chat } = reply;
    const { title } = chat;
    await reply.ended;
    if (chat === this.chat) this.showState();
    this.#running.delete(chat);
    if (reply.wasUndone && draft) this.surroundings.onRefused(draft);
    if (chat === this.chat) {
      this.#redraw(false);
      this.#render(this.#views.slice(-1));
    }
    const { problem } = reply;
    if (problem) showProblem(chat === this.chat ? problem : `In "${title}": ${problem instanceof Error ? problem.message : problem}`);
    this.surroundings.onChatsChanged();
  }
}
