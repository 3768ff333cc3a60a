// Renaming and deleting a thread, and the end of a temporary one.

import { patch, remove } from "./api.js";
import { confirmed, formDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { dropDrafts, readDraft, writeDraft } from "./drafts.js";
import { tell } from "./news.js";
import { go, newAddress, readAddress } from "./route.js";
import { t } from "./words.js";

export async function renameThread({ id, title }) {
  const field = h("input", { value: title, maxlength: 200, autofocus: true, "aria-label": t("title") });
  const act = () => field.value === title || patch(["threads", id], { title: field.value });
  const done = formDialog(t("rename"), [field, h("p.remark", {}, t("renameNote"))], t("save"), act);
  field.select();
  if (await done) tell(id, { isKnown: false });
}

export async function deleteThread({ id, title, kind }) {
  const body = [h("blockquote", {}, title || id), h("p", {}, t("deleteNote"))];
  if (!(await confirmed(t("reallyDelete"), body, t("delete"), () => erase(id)))) return;
  if (readAddress().id === id) go(newAddress(kind || "agent"), {}, { replace: true });
}

async function erase(id) {
  await remove(["threads", id]).catch((error) => {
    if (error.code !== "no_thread") throw error;
  });
  dropDrafts(`${id}/`);
  tell(id);
}

/** The temporary threads that this tab has begun. A fork of one is temporary too. */
const ownTemporary = () => readDraft("temporary") ?? [];

export const isOwnTemporary = (id) => ownTemporary().includes(id);

export function noteTemporary(id) {
  if (!isOwnTemporary(id)) writeDraft("temporary", [...ownTemporary(), id]);
}

/** One that cannot be deleted now is tried again at the next move. */
export async function endTemporary() {
  for (const id of ownTemporary()) {
    const ended = () => writeDraft("temporary", ownTemporary().filter((each) => each !== id));
    await erase(id).then(ended, () => {});
  }
}
