// The dialogs that rewrite, insert and delete a chapter, and that undo a change.

import { labelled } from "./book-editing.js";
import { nameOf } from "./book-tabs.js";
import { confirmed, formDialog, openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { keeping, writeDraft } from "./drafts.js";
import { Failure } from "./errors.js";
import { language, t } from "./words.js";

/** If the server does not take it, the dialog says why and stays open. */
async function revise(thread, input) {
  if (!thread.running && (await thread.book.revise(input))) return;
  const error = thread.error ?? new Failure("busy");
  thread.fail(null);
  throw error;
}

/** A note that is not sent is there again when the dialog is next opened. */
async function withNote(thread, name, { title, above, label, action, input }) {
  const key = `${thread.id}/book/note/${name}`;
  const note = keeping(key, h("textarea", { rows: 3, autofocus: true }));
  const act = () => revise(thread, input(note.value));
  if (await formDialog(title, [above, labelled(label, note)], action, act)) writeDraft(key, null);
}

export const askToRewrite = (thread, chapter) =>
  withNote(thread, `rewrite/${chapter}`, {
    title: t("book.about", t("book.rewrite"), nameOf(thread, chapter)),
    label: t("book.rewriteNote"),
    action: t("book.rewrite"),
    input: (note) => ({ rewrite: { chapter, note } }),
  });

export function askToInsert(thread, chapter) {
  const sides = ["after", "before"].map((value) => h("option", { value }, t(`book.${value}`, nameOf(thread, chapter))));
  const side = h("select", {}, sides);
  return withNote(thread, `insert/${chapter}`, {
    title: t("book.insertTitle"),
    above: labelled(t("book.where"), side),
    label: t("book.insertNote"),
    action: t("book.write"),
    input: (note) => ({ insert: { [side.value]: chapter, note } }),
  });
}

export function askToDelete(thread, chapter) {
  const [title, act] = [t("book.about", t("delete"), nameOf(thread, chapter)), () => revise(thread, { delete: chapter })];
  return confirmed(title, h("p", {}, t("book.deleteNote")), t("delete"), act);
}

export function askToUndo(thread) {
  const { undo, undo_blocked_by: written } = thread.book.data;
  const change = h("blockquote", {}, undo[0]);
  if (written.length) {
    const names = written.map((key) => nameOf(thread, key));
    const shown = names.length > 5 ? `${names[0]} … ${names.at(-1)}` : new Intl.ListFormat(language).format(names);
    return openDialog(t("book.cannotUndo"), change, h("p", {}, t("book.writtenSince", shown)));
  }
  const body = [change, h("p", {}, t("book.undoNote"))];
  return confirmed(t("book.reallyUndo"), body, t("book.undo"), () => revise(thread, { undo: true }));
}
