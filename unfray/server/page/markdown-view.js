// One text in its element: how much of it is rendered, and what the server is to be sent next.

import { h } from "./dom.js";
import { build, patch } from "./markdown-nodes.js";

export const MOST_CHARACTERS = 200_000; // in a request

const STEP = 50_000; // a longer text is rendered in parts
const SHORT = 2000; // an unfinished block up to this length is rendered again whenever it grows
const GROWTH = 1 / 16; // a longer one when it has grown by this share, which keeps the total linear
const ENDS_CODE = /(?:^|\n)[ \t>]*(?:`{3,}|~{3,})\s*\n/;

export class View {
  text = "";
  changedAt = 0;

  constructor(element) {
    this.element = element;
    this.#startOver();
  }

  #startOver() {
    this.rendered = ""; // the start of `text` that the server has answered for
    this.rest = ""; // the source of what may still change in that
    this.lastBlock = null; // the last element that is final
    this.lastItem = null; // and the last final item or row, in the block after it
    this.codeIndent = null;
    this.raw = null; // the element with the text after `rendered`, as it was written
    this.isRefused = false;
    this.patience = 300; // after so many milliseconds without more text, a long block is rendered anyway
    this.sentEarly = 0;
  }

  /** The text that is not yet rendered. */
  get fresh() {
    if (!this.text.startsWith(this.rendered)) this.#startOver();
    return this.text.slice(this.rendered.length);
  }

  /** What to ask the server for now, if anything. */
  request() {
    const fresh = this.fresh.slice(0, STEP);
    const source = this.rest + fresh;
    this.isRefused ||= source.length > MOST_CHARACTERS;
    if (this.isRefused || !fresh || !this.#isDue(fresh)) return null;
    return { view: this, source, upTo: this.text.slice(0, this.rendered.length + fresh.length) };
  }

  #isDue(fresh) {
    if (this.rest.length <= SHORT || fresh.length >= this.rest.length * GROWTH) return true;
    const recent = this.rest.slice(-8) + fresh;
    const mayHaveEnded = this.codeIndent === null ? recent.includes("\n\n") : ENDS_CODE.test(recent);
    if (mayHaveEnded && this.sentEarly < 4 * this.text.length) this.sentEarly += this.rest.length;
    else if (performance.now() - this.changedAt > this.patience) this.patience *= 2;
    else return false;
    return true;
  }

  /** Draw the server's answer. Null means that it could not render the text. */
  draw(upTo, answer) {
    if (!this.text.startsWith(upTo)) return;
    if (!answer) return void (this.isRefused = true);
    this.raw?.remove();
    const nodes = answer.nodes.map(build);
    const continued = this.lastItem && (this.lastBlock?.nextSibling ?? this.element.firstChild);
    const items = continued && patch(this.lastItem.parentNode, itemsOf(nodes.shift()), this.lastItem);
    const blocks = patch(this.element, nodes, continued ?? this.lastBlock);
    if (continued) blocks.unshift(continued);
    if (answer.blocks) Object.assign(this, { lastBlock: blocks[answer.blocks - 1], lastItem: null, patience: 300 });
    if (answer.items) this.lastItem = (this.lastItem ? items : itemsOf(blocks[answer.blocks]))[answer.items - 1];
    Object.assign(this, { rendered: upTo, rest: answer.rest, codeIndent: answer.code_indent, raw: null });
    this.element.classList.remove("pending");
  }

  /** Show the text that is not yet rendered as it was written, where it will most likely belong. */
  drawRaw() {
    let { fresh } = this;
    if (this.codeIndent) fresh = fresh.replace(new RegExp(`\n {1,${this.codeIndent}}`, "g"), "\n");
    if (this.rendered.endsWith("\n")) fresh = `\n${fresh}`;
    else if (this.codeIndent === null) fresh = /\s*$/.exec(this.rendered.slice(-8))[0] + fresh;
    if (!this.raw) {
      this.raw = h("span.raw");
      if (this.rendered) this.#end().append(this.raw);
      else this.element.replaceChildren(this.raw);
    }
    patch(this.raw, [new Text(fresh)]);
  }

  #end() {
    let last = this.element;
    while (last.lastElementChild?.matches("ul, ol, li, blockquote, p, .code, pre, pre > code")) {
      if (last.lastElementChild.matches(".code") && this.codeIndent === null) break;
      last = last.lastElementChild;
    }
    return last;
  }
}

const itemsOf = (block) => [...(block.matches(".table") ? block.firstChild.tBodies[0] : block).children];
