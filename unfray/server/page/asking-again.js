// Regenerating an answer, and editing a question. Neither drops what was said or done later: that takes a fork.

import { callsOf, filesOf, textOf } from "./content.js";
import { composing, h } from "./dom.js";
import { keeping, readDraft, writeDraft } from "./drafts.js";
import { go, threadAddress } from "./route.js";
import { t } from "./words.js";

const forking = new WeakSet();

/** The stored question at or before a position, as `{message, position}`. */
export function questionAt({ transcript }, position) {
  const at = transcript.messages.findLastIndex(({ type }, at) => type === "human" && transcript.start + at <= position);
  return at < 0 ? null : { message: transcript.messages[at], position: transcript.start + at };
}

export const lastQuestion = (thread) => questionAt(thread, Infinity);

const after = ({ transcript }, position) => transcript.messages.slice(position + 1 - transcript.start);

/** Whether only its answer follows a question. A tool call must stay on record, since it may have done something. */
export function isReplaceable(thread, position) {
  const mustStay = (message) => message.type === "human" || callsOf(message).length;
  return thread.transcript.atEnd && !after(thread, position).some(mustStay);
}

/** With `text`, in other words. `taken()` is called once the server has the question. */
export async function askAgain(thread, { message, position }, text, taken = () => {}) {
  const question = { position, message_id: message.id, text };
  if (isReplaceable(thread, position)) {
    if (await thread.retry(question, after(thread, position).map(textOf).join("\n\n"))) taken();
  } else if (!forking.has(thread)) {
    forking.add(thread);
    const id = await thread.retryInFork(question);
    forking.delete(thread);
    if (!id) return thread.load();
    taken();
    go(threadAddress(id), { forkOf: thread.id });
  }
  thread.changed(thread);
}

const keyOf = (thread, message) => `${thread.id}/edit/${message.id}`;

/** The editor is open for as long as it has a draft, and so also after a reload. */
export const isBeingEdited = (thread, message) => readDraft(keyOf(thread, message)) !== null;

let toFocus = null;

export function beginEdit(thread, message) {
  writeDraft((toFocus = keyOf(thread, message)), {});
  thread.changed(thread);
}

export function editorItem(thread, message, position) {
  const note = t(isReplaceable(thread, position) ? "editReplaces" : "editForks");
  return {
    key: "editor",
    from: [note, thread.running, position],
    make: () => editor(thread, message),
    update(form) {
      form.dataset.at = position;
      form.querySelector(".remark").textContent = note;
      form.querySelector(".primary").disabled = thread.running;
    },
  };
}

function editor(thread, message) {
  const key = keyOf(thread, message);
  const field = h("textarea", { "aria-label": t("edit"), required: !filesOf(message).length }, textOf(message));
  const original = field.value;
  const close = () => {
    writeDraft(key, null);
    thread.changed(thread);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const text = field.value === original ? undefined : field.value; // a field changes the line ends of what it shows
    if (!thread.running) askAgain(thread, { message, position: Number(form.dataset.at) }, text, close);
  };
  const onkeydown = (event) => {
    if (composing(event)) return;
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    if (event.key !== "Escape") return;
    event.stopPropagation();
    close();
  };
  const buttons = [h("button", { type: "button", onclick: close }, t("cancel")), h("button.primary", {}, t("send"))];
  const form = h("form.editor", { onsubmit, onkeydown }, keeping(key, field), h("div.buttons", {}, h("p.remark"), buttons));
  if (toFocus === key) {
    toFocus = null;
    field.setSelectionRange(field.value.length, field.value.length);
    queueMicrotask(() => field.focus()); // once it is in the document
  }
  return form;
}
