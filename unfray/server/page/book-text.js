// A book's text, to read from its start to its end, with the buttons that revise each chapter.

import { askToDelete, askToInsert, askToRewrite } from "./book-dialogs.js";
import { Edit, textField } from "./book-editing.js";
import { nameOf } from "./book-tabs.js";
import { h, sync } from "./dom.js";
import { patch } from "./markdown-nodes.js";
import { drawMarkdown } from "./markdown.js";
import { t } from "./words.js";

const LONG = 20_000; // words. In a longer book, only the sections near the screen are laid out
const TAGS = /^(p|blockquote|hr|em|strong|code|s)$/;

/** The server's HTML is read in a document of its own. Only its text and a few bare tags reach the page. */
export function nodesOf(html) {
  const rebuilt = (node) => {
    if (node instanceof Text) return node.data;
    const [, level] = /^h(\d)$/.exec(node.localName) ?? [];
    const tag = level ? `h${Math.min(6, Math.max(3, Number(level) + 1))}` : node.localName; // the title is an h2
    return h(level || TAGS.test(tag) ? tag : "span", {}, [...node.childNodes].map(rebuilt));
  };
  return html ? [...new DOMParser().parseFromString(html, "text/html").body.children].map(rebuilt) : [];
}

export function textItems(thread) {
  const { title, front, sections, kind, language } = thread.book.data;
  const look = { class: kind, lang: language || null };
  const cover = () => h("section.cover", { lang: look.lang }, h("h2", {}, title), nodesOf(front));
  const begun = new Set(sections.filter(({ digest }) => digest).map(({ chapter }) => chapter));
  const rows = sections.map((section, at) => {
    const opens = section.chapter !== sections[at - 1]?.chapter;
    return sectionItem(thread, section, { opens, isBegun: begun.has(section.chapter), look });
  });
  return [{ key: "cover", from: [title, front], make: cover }, ...rows];
}

function sectionItem(thread, section, { opens, isBegun, look }) {
  const { key, chapter, id, digest, above, heading, position } = section;
  const draft = thread.book.draftOf(section);
  const edit = new Edit(thread, `text/${id ?? key}`, section.text ?? "");
  const isWhole = key === chapter; // a tutorial's chapter has sections, and its buttons stand under its own heading
  const headings = (name, html) =>
    html && { key: name, from: [html], make: () => h("div.headings", { lang: look.lang }, nodesOf(html)) };
  const chapterTools = () => chapterButtons(thread, chapter, isBegun);
  const tools = (name, make) => ({
    key: name,
    from: [key, nameOf(thread, chapter), digest, isBegun, thread.running, draft === null, section.is_refused],
    make: () => h("div.tools", {}, make()),
  });
  const ownTools = () => [
    h("span.standing", {}, standingOf(section, draft !== null)),
    (digest || section.is_refused) && draft === null && edit.button(nameOf(thread, key)),
    isWhole && chapterTools(),
  ];
  const editor = () =>
    edit.item({
      fields: (value, set) => textField(nameOf(thread, key), value, set, { class: "long", required: true }),
      input: (text) => ({ edits: { [key]: withLineEndsOf(section.text, text) } }),
    });
  return {
    key: `section ${key}`,
    from: [section, draft, edit.draft, thread.running],
    make: () => h("article", { "data-section": key, tabindex: -1 }),
    update(node) {
      node.classList.add("book-section", look.class);
      node.classList.toggle("written", Boolean(digest));
      node.classList.toggle("due", draft !== null);
      node.classList.toggle("lazy", Boolean(digest) && thread.book.data.length > LONG && !edit.draft);
      node.style.setProperty("--words", section.length);
      if (digest) node.dataset.position = position;
      else delete node.dataset.position;
      sync(node, [
        headings("above", above),
        opens && !isWhole && tools("chapter", chapterTools),
        headings("heading", heading),
        tools("tools", ownTools),
        edit.draft ? editor() : bodyItem(section, draft, look),
      ]);
    },
  };
}

export function standingOf({ digest, length, is_refused: isRefused }, isBeingWritten) {
  if (isBeingWritten) return t("book.writing");
  return digest ? t("book.words", length) : t(isRefused ? "book.refused" : "book.unwritten");
}

function chapterButtons(thread, chapter, isBegun) {
  const button = (label, ask) => {
    const name = t("book.about", label, nameOf(thread, chapter));
    const onclick = () => ask(thread, chapter);
    return h("button.quiet", { "aria-label": name, disabled: thread.running, onclick }, label);
  };
  const rewrite = isBegun && button(t("book.rewrite"), askToRewrite);
  return [rewrite, button(t("book.insert"), askToInsert), button(t("delete"), askToDelete)];
}

/** In a novel each line is a paragraph. A tutorial is Markdown. */
function bodyItem({ text, html, summary }, draft, look) {
  if (!draft && text == null) return { key: "gist", from: [summary], make: () => h("p.gist", {}, summary) };
  const lines = () => draft.split("\n").flatMap((line) => (line.trim() ? h("p", {}, line.trim()) : []));
  return {
    key: "body",
    from: [draft || text, Boolean(draft)],
    make: () => h("div.prose", { dir: "auto", lang: look.lang }),
    update(node) {
      if (look.class === "novel") patch(node, draft ? lines() : nodesOf(html));
      else drawMarkdown(node, draft || text);
    },
  };
}

/** A field gives its text with "\n", whatever the author's manuscript has. */
const withLineEndsOf = (original, text) => (original?.includes("\r\n") ? text.replace(/\r?\n/g, "\r\n") : text);
