// Editing a piece of a book. What is typed stays until the writer has taken it, or the author discards it.

import { $, h, sync } from "./dom.js";
import { readDraft, writeDraft } from "./drafts.js";
import { drawLog } from "./log.js";
import { t } from "./words.js";

let discarded = 0; // how many edits were, so that an editor which stays open is filled anew

/** `set(text)` is called with each change. */
export function textField(label, value, set, attributes = {}) {
  return h("textarea", { "aria-label": label, oninput: ({ target }) => set(target.value), ...attributes }, value);
}

export const labelled = (label, field) => h("label.field", {}, h("span", {}, label), field);

/** A piece, such as the cast or one chapter's text. Its `stored` value is any JSON. */
export class Edit {
  constructor(thread, name, stored) {
    Object.assign(this, { thread, name, stored, key: `${thread.id}/book/edit/${name}` });
    this.#settle();
  }

  /** `{original, value, sentIn}`, while it is being edited. The last is the run that was given it. */
  get draft() {
    return readDraft(this.key);
  }

  get value() {
    return this.draft?.value ?? this.stored;
  }

  get isChanged() {
    return !same(this.value, this.stored);
  }

  get isStale() {
    return Boolean(this.draft) && !same(this.draft.original, this.stored);
  }

  set(value) {
    const { draft } = this;
    writeDraft(this.key, { original: draft?.original ?? this.stored, value });
    if (!draft) this.thread.changed(this.thread);
  }

  /** `start()` starts a run with the value, and gives whether the server took it. */
  async send(start) {
    const { stored, thread, value } = this;
    if (!(await start()) || !this.draft || this.value !== value) return; // more may have been typed meanwhile
    writeDraft(this.key, { original: stored, value, sentIn: thread.run.run_id });
    thread.changed(thread);
  }

  discard() {
    writeDraft(this.key, null);
    discarded += 1;
    drawLog(this.thread);
  }

  button(label) {
    const onclick = () => {
      this.set(this.value);
      drawLog(this.thread);
      const editor = $("log").querySelector(`[data-edit="${CSS.escape(this.name)}"]`);
      editor.querySelector("input, textarea, button").focus({ preventScroll: true });
      editor.scrollIntoView({ block: "nearest" });
    };
    return h("button.quiet", { "aria-label": t("book.about", t("edit"), label), onclick }, t("edit"));
  }

  /**
   * The editor, for `sync`. `fields(value, set)` makes its fields, and `input(value)` the graph's input.
   * `main` is `{label, act}`, for a button that does something else than save.
   */
  item({ fields, input, note, main }) {
    const { thread, name, draft, isStale } = this;
    const isSent = Boolean(draft?.sentIn);
    const save = () => (this.isChanged ? this.send(() => thread.book.revise(input(this.value))) : this.discard());
    const { label, act } = main ?? { label: t("save"), act: save };
    const remark = isSent ? "" : isStale ? t("book.stale") : thread.running && !main ? t("book.interrupts") : note;
    const set = (value) => this.set(value);
    return {
      key: `edit ${name}`,
      from: [{}],
      make: () => h("form.book-editor", { "data-edit": name }, h("fieldset")),
      update: (form) => {
        form.onsubmit = (event) => {
          event.preventDefault();
          act();
        };
        form.onreset = (event) => {
          event.preventDefault();
          this.discard();
        };
        form.firstChild.disabled = isSent || Boolean(main && thread.running);
        const buttons = () => [
          draft && h("button", { type: "reset" }, t(main ? "book.discard" : "cancel")),
          h("button.primary", {}, label),
        ];
        // The fields stay as they are for as long as they start from the same value.
        const original = JSON.stringify(draft?.original ?? this.stored);
        sync(form.firstChild, [
          { key: "fields", from: [original, discarded], make: () => h("div.fields", {}, fields(this.value, set)) },
          remark && { key: remark, make: () => h(isStale ? "p.remark.warning" : "p.remark", {}, remark) },
          { key: label, from: [Boolean(draft)], make: () => h("div.buttons", {}, buttons()) },
        ]);
      },
    };
  }

  /** A draft is spent once its run has changed the piece, or has ended well. After a refusal it is edited on. */
  #settle() {
    const { draft, thread } = this;
    if (!draft?.sentIn) return;
    const isRefused = thread.interrupts.some(({ value }) => value?.error);
    const wentWell = thread.run?.run_id === draft.sentIn && ["done", "paused"].includes(thread.run.status);
    if (this.isStale || (wentWell && !isRefused)) writeDraft(this.key, null);
    else if (!thread.running) this.set(draft.value);
  }
}

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
