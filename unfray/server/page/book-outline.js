// A book's outline, as its table of contents and to edit or approve, and its brief.

import { Edit, textField } from "./book-editing.js";
import { nameOf, sectionLink } from "./book-tabs.js";
import { nodesOf, standingOf } from "./book-text.js";
import { h } from "./dom.js";
import { t } from "./words.js";

/** The heading of a piece, with its Edit button unless the editor is open. */
export function headItem(title, edit, mayEdit = true) {
  const hasButton = mayEdit && !edit.draft;
  return {
    key: `head ${edit.name}`,
    from: [title, hasButton, JSON.stringify(edit.stored)],
    make: () => h("div.book-head", {}, h("h2", {}, title), hasButton && edit.button(title)),
  };
}

export const remarkItem = (name) => ({ key: name, make: () => h("p.remark", {}, t(name)) });

export const reviewOf = (thread) =>
  thread.book.data.is_under_review && thread.interrupts.find(({ value }) => value?.type === "outline");

/** With the author's edits, if there are any. */
export function approve(thread) {
  const edit = new Edit(thread, "outline", thread.book.data.outline);
  return edit.send(() => thread.send({ resume: { [reviewOf(thread).id]: edit.isChanged ? edit.value : "approve" } }));
}

export function outlineItems(thread) {
  const { outline, brief, sections } = thread.book.data;
  const [edit, briefEdit] = [new Edit(thread, "outline", outline), new Edit(thread, "brief", brief)];
  const editor = (options) =>
    edit.item({
      fields: (value, set) => textField(t("book.outline"), value, set, { class: "long", spellcheck: "false" }),
      input: (text) => ({ outline: text }),
      ...options,
    });
  const shown = () => {
    if (edit.draft) return [editor({ note: t("book.outlineNote") })];
    return outline ? sections.map((section) => entryItem(thread, section)) : [remarkItem("book.noOutline")];
  };
  const main = { label: t("approve"), act: () => approve(thread) };
  const briefEditor = () =>
    briefEdit.item({
      fields: (value, set) => textField(t("book.brief"), value, set, { placeholder: t("book.briefHint") }),
      input: (text) => ({ brief: text }),
    });
  const briefText = brief ? { key: "brief", from: [brief], make: () => h("p.plain", {}, brief) } : null;
  return [
    ...(reviewOf(thread)
      ? [headItem(t("book.review"), edit, false), editor({ note: t("book.reviewHint"), main })]
      : [headItem(t("book.outline"), edit, Boolean(outline)), ...shown()]),
    headItem(t("book.brief"), briefEdit),
    briefEdit.draft ? briefEditor() : (briefText ?? remarkItem("book.noBrief")),
  ];
}

function entryItem(thread, section) {
  const { key, above, heading, summary, digest } = section;
  const standing = standingOf(section, thread.book.draftOf(section) !== null);
  const wordsOf = (html) => nodesOf(html).flatMap((node) => (node.matches("p") ? [] : node.textContent));
  const make = () => {
    const groups = [...wordsOf(above), ...wordsOf(heading)];
    const link = sectionLink(thread, key, groups.pop() ?? nameOf(thread, key));
    const row = [link, h("span.standing", {}, standing), summary && h("p.gist", {}, summary)];
    const entry = h(digest ? "div.entry.written" : "div.entry", {}, row);
    return h("div.book-entry", {}, groups.map((words) => h("h3", {}, words)), entry);
  };
  return { key: `entry ${key}`, from: [above, heading, summary, standing], make };
}
