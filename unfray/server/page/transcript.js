// The stretch of a thread's stored messages that the page holds. A long thread is never read or drawn whole.

import { get } from "./api.js";

export const PAGE = 50;
export const MOST = 200;

export class Transcript {
  messages = [];
  start = 0; // the position of the first of `messages`
  size = 0; // of the whole thread
  latest = []; // its last messages, wherever the stretch is
  #id;

  constructor(id) {
    this.#id = id;
  }

  get stop() {
    return this.start + this.messages.length;
  }

  get atEnd() {
    return this.stop >= this.size;
  }

  endsWith(id) {
    return this.latest.some((message) => message.id === id);
  }

  /** Take in the last messages. Earlier ones stay if they still lead up to these, and are else read again. */
  async update({ start, transcript, messages: size }) {
    if (!this.atEnd && this.start < start) {
      const stretch = await this.#read(Math.min(this.stop, size), Math.min(MOST, this.messages.length));
      Object.assign(this, stretch, { size, latest: transcript });
      return;
    }
    const joins = start > this.start && this.messages[start - this.start]?.id === transcript[0]?.id;
    const earlier = joins ? this.messages.slice(0, start - this.start) : [];
    Object.assign(this, { messages: [...earlier, ...transcript], start: start - earlier.length });
    Object.assign(this, { size, latest: transcript });
  }

  toEnd() {
    if (!this.atEnd) Object.assign(this, { messages: this.latest, start: this.size - this.latest.length });
  }

  async around(position) {
    if (position >= this.size || (this.start <= position && position < this.stop)) return;
    Object.assign(this, await this.#read(Math.min(this.size, position + PAGE), 2 * PAGE));
  }

  async earlier() {
    if (!this.start) return;
    const held = this.messages;
    const { start, messages } = await this.#read(this.start, PAGE);
    if (held !== this.messages) return; // the reader has jumped to the end meanwhile
    Object.assign(this, { start, messages: [...messages, ...this.messages].slice(0, MOST) });
  }

  async later() {
    if (this.atEnd) return;
    const [held, count] = [this.messages, Math.min(PAGE, this.size - this.stop)];
    const { start, messages } = await this.#read(this.stop + count, count);
    if (held !== this.messages) return;
    if (start !== this.stop) {
      // The thread has lost messages meanwhile, and these are its last.
      Object.assign(this, { start, messages, latest: messages, size: start + messages.length });
      return;
    }
    const kept = [...this.messages, ...messages].slice(-MOST);
    Object.assign(this, { messages: kept, start: start + messages.length - kept.length });
  }

  /** For a book, which is shown whole. */
  async all() {
    while (this.start) {
      const { start, messages } = await this.#read(this.start, MOST);
      Object.assign(this, { start, messages: [...messages, ...this.messages] });
    }
  }

  async #read(before, limit) {
    const { start, transcript } = await get(["threads", this.#id], { before, limit });
    return { start, messages: transcript };
  }
}
