// A writer's thread as a book: what the server holds of it, and the text that is being written.

import { get, post } from "./api.js";
import { tell } from "./news.js";
import { t } from "./words.js";

const MOST_DIGESTS = 200; // in a request
const SAVED_MS = 700; // an event may arrive before its step is stored

export class BookState {
  data = null; // the route's `book`. It is null until an order is understood
  said = { understood: "", reply: "", answers: [] };
  names = new Map(); // what the author calls each chapter and section, by its key
  #thread;
  #texts = new Map(); // by digest, so that each is read once
  #drafts = new Map(); // by section, as code points
  #draftsOf = null; // the run that they are from
  #reading = Promise.resolve();
  #next = null;
  #timer = 0;

  constructor(thread) {
    this.#thread = thread;
  }

  /** Those who ask while a read is under way share the next. */
  read() {
    this.#next ??= this.#reading.then(() => {
      this.#next = null;
      return this.#fetch();
    });
    this.#reading = this.#next.catch(() => {});
    return this.#next;
  }

  /** Take in an event of the run. */
  take({ draft, state, delta }) {
    const { live } = this.#thread;
    if (this.#draftsOf !== live) [this.#draftsOf, this.#drafts] = [live, new Map()];
    const isNew = draft && !this.#drafts.has(draft.section);
    if (isNew) this.#drafts.set(draft.section, []);
    if (draft) {
      const held = this.#drafts.get(draft.section);
      held.length = draft.at; // a start whose events are no longer kept stays empty
      for (const character of draft.text) held.push(character);
    }
    if (!(isNew || state || delta)) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#refresh(), SAVED_MS);
    this.#refresh();
  }

  /** The section's text so far, while it is being written. Else null. */
  draftOf({ key, is_due: isDue }) {
    const { running, live } = this.#thread;
    const isLive = running && isDue && this.#draftsOf === live && this.#drafts.has(key);
    return isLive ? this.#drafts.get(key).join("") : null;
  }

  /** Revise the book. It goes on afterwards only if it was being written. Gives whether the server took the input. */
  async revise(input) {
    const thread = this.#thread;
    const goesOn = thread.running && this.data.goes_on;
    if (thread.running) {
      await post(["threads", thread.id, "cancel"]).catch((error) => thread.fail(error));
      await thread.load();
    }
    return thread.send({ ...input, go_on: goesOn });
  }

  /** A failure is left to the run's own connection, which reports it and reads again. */
  async #refresh() {
    const [thread, title] = [this.#thread, this.data?.title];
    await this.read().catch(() => {});
    if (title !== this.data?.title && (await thread.load())) tell(thread.id);
    thread.changed(thread);
  }

  async #fetch(digests = this.data ? "" : null) {
    const { book, ...said } = await get(["threads", this.#thread.id, "book"], { digests });
    const written = book?.sections.filter(({ digest }) => digest) ?? [];
    for (const { digest, text, html } of written) if (text != null) this.#texts.set(digest, { text, html });
    const missing = written.map(({ digest }) => digest).filter((digest) => !this.#texts.has(digest));
    if (missing.length) return this.#fetch(missing.length > MOST_DIGESTS ? null : missing.join());
    for (const section of written) Object.assign(section, this.#texts.get(section.digest));
    this.#texts = new Map(written.map(({ digest }) => [digest, this.#texts.get(digest)]));
    Object.assign(this, { data: book, said, names: namesOf(book?.sections ?? []) });
  }
}

/** Where a manuscript's numbers restart, a chapter's name has its volume, or else its title. */
function namesOf(sections) {
  const chapters = new Map(sections.filter(({ number }) => number !== null).map((each) => [each.chapter, each]));
  const restarts = new Set([...chapters.values()].map(({ number }) => number)).size < chapters.size;
  const names = new Map();
  for (const { key } of sections) if (/^\d+\./.test(key)) names.set(key, t("book.section", key));
  for (const [key, { number, volume, title }] of chapters) {
    const name = t("book.chapter", String(number));
    names.set(key, restarts ? t("book.within", name, volume || title) : name);
  }
  return names;
}
