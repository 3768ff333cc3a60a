// A novel's ledger, to read and to edit chapter by chapter, and the phrases that recur in it.

import { Edit, labelled, textField } from "./book-editing.js";
import { headItem, remarkItem } from "./book-outline.js";
import { nameOf, sectionLink } from "./book-tabs.js";
import { h } from "./dom.js";
import { t } from "./words.js";

const LISTS = ["facts", "opened", "closed", "dead"];

export function ledgerItems(thread) {
  const { ledger, sections, phrases } = thread.book.data;
  const noted = sections.filter(({ key }) => Object.hasOwn(ledger, key));
  const numbers = sections.map(({ number }) => number).join();
  return [
    phrases.length && { key: "phrases", from: [JSON.stringify(phrases), numbers], make: () => recurring(thread, phrases) },
    remarkItem(noted.length ? "book.ledgerNote" : "book.noLedger"),
    ...noted.flatMap((section) => entryItems(thread, section, ledger[section.key])),
  ];
}

function entryItems(thread, { id, key, title }, notes) {
  const stored = Object.fromEntries(["summary", ...LISTS].map((name) => [name, [notes[name] ?? []].flat().join("\n")]));
  const edit = new Edit(thread, `ledger/${id}`, stored);
  const input = (typed) => {
    const changed = Object.entries(typed).filter(([name, text]) => text !== stored[name]);
    const values = changed.map(([name, text]) => [name, LISTS.includes(name) ? linesOf(text) : text]);
    return { ledger: { [key]: Object.fromEntries(values) } };
  };
  const shown = { key: `notes ${id}`, from: [JSON.stringify(stored)], make: () => notesNode(stored) };
  return [
    headItem(title === key ? title : t("book.about", nameOf(thread, key), title), edit),
    edit.draft ? edit.item({ fields, input, note: t("book.oneALine") }) : shown,
  ];
}

const linesOf = (text) => text.split("\n").flatMap((line) => line.trim() || []);

function fields(value, set) {
  const setter = (name) => (text) => set((value = { ...value, [name]: text }));
  return Object.keys(value).map((name) => labelled(t(`book.${name}`), textField(null, value[name], setter(name))));
}

function notesNode(stored) {
  const list = (name) => [h("dt", {}, t(`book.${name}`)), linesOf(stored[name]).map((line) => h("dd", {}, line))];
  const lists = LISTS.filter((name) => stored[name]).map(list);
  return h("div.notes", {}, h("p", {}, stored.summary), lists.length && h("dl", {}, lists));
}

function recurring(thread, phrases) {
  const row = ({ phrase, count, chapters }) => {
    const links = chapters.slice(0, 12).map((key) => sectionLink(thread, key));
    return h("li", {}, h("q", {}, phrase), h("span.remark", {}, t("book.times", count), links, chapters[12] && "…"));
  };
  const summary = h("summary", {}, t("book.about", t("book.phrases"), phrases.length));
  return h("details.card.phrases", {}, summary, h("p.remark", {}, t("book.phrasesNote")), h("ul", {}, phrases.map(row)));
}
