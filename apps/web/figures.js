// The live figures of a reply, and the meter of the context.

import { byId, formatSize } from "./dom.js";
import { call } from "./server.js";

/** @param {import("./chat.js").WindowUse} use */
export function showWindow({ tokens, size, dropped } = { tokens: 0, size: 0, dropped: 0 }) {
  byId("context", HTMLElement).hidden = !size;
  Object.assign(byId("context-meter", HTMLMeterElement), { max: size, high: 0.75 * size, value: tokens });
  byId("context-text", HTMLElement).textContent = `${tokens.toLocaleString("en")} of ${size.toLocaleString("en")} tokens`;
  const notice = byId("notice", HTMLElement);
  notice.hidden = !dropped;
  notice.textContent = `The window is full: the model no longer sees the oldest ${dropped} messages. The chat keeps them.`;
}

export class Figures {
  #tokens = 0;
  #passes = 0;
  #start = 0;
  #speed = 0;
  /** @type {{memory_bytes: number, hit_rate: number | null} | undefined} */
  #status;
  #timer = setInterval(() => this.#poll(), 1000);

  /**
   * @param {string} model
   * @param {() => void} onPolled
   */
  constructor(model, onPolled) {
    this.model = model;
    this.onPolled = onPolled;
  }

  /** @param {{drafted?: boolean[], timings?: {predicted_per_second: number}}} chunk */
  add({ drafted = [], timings }) {
    for (const isDraft of drafted) {
      if (this.#tokens++ === 0) this.#start = performance.now();
      else if (!isDraft) this.#passes++; // Each pass ends with the one token that was not drafted.
    }
    const seconds = (performance.now() - this.#start) / 1000;
    if (this.#passes > 0) this.#speed = (this.#tokens - 1) / seconds;
    if (timings) this.#speed = timings.predicted_per_second;
  }

  async finish() {
    clearInterval(this.#timer);
    this.#timer = 0;
    await this.#poll();
  }

  async #poll() {
    this.#status = (await call("GET", "/app/status").catch(() => ({})))[this.model];
    this.onPolled();
  }

  get text() {
    const parts = [];
    if (this.#speed > 0) parts.push(`${this.#speed.toFixed(1)} tokens a second`);
    else if (this.#timer) parts.push("Reading…");
    if (this.#passes > 0) parts.push(`${((this.#tokens - 1) / this.#passes).toFixed(2)} tokens per pass`);
    if (this.#status) parts.push(`${formatSize(this.#status.memory_bytes)} of memory`);
    if (this.#status?.hit_rate != null) parts.push(`${Math.round(100 * this.#status.hit_rate)}% of experts in memory`);
    return parts.join(" · ");
  }
}
