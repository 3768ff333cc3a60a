// Which part of a book is shown. Each part keeps its place, and the choice survives a reload.

import { $, h, sync } from "./dom.js";
import { readDraft, writeDraft } from "./drafts.js";
import { drawLog } from "./log.js";
import { readAddress, threadAddress } from "./route.js";
import { toEnd } from "./scroll.js";
import { t } from "./words.js";

const TABS = { novel: ["text", "outline", "cast", "ledger", "messages"], tutorial: ["text", "outline", "messages"] };

const tops = new Map(); // how far each was scrolled, by thread and tab
let arrivedAt = "";

const keyOf = ({ id }) => `${id}/book/tab`;

/** An outline that awaits approval is brought up, and so is a message that the page's address names. */
export function tabOf(thread) {
  const { sections, is_under_review: isUnderReview } = thread.book.data;
  const held = readDraft(keyOf(thread)) ?? { tab: "text", isUnderReview: false };
  const { position } = readAddress();
  let { tab } = held;
  if (position != null && arrivedAt !== location.hash) {
    tab = sections.some((section) => section.position === position) ? "text" : "messages";
  }
  if (isUnderReview !== held.isUnderReview) tab = isUnderReview ? "outline" : "text";
  arrivedAt = location.hash;
  if (tab !== held.tab || isUnderReview !== held.isUnderReview) writeDraft(keyOf(thread), { tab, isUnderReview });
  return tab;
}

export function showTab(thread, tab) {
  tops.set(`${thread.id}/${tabOf(thread)}`, $("scroller").scrollTop);
  history.replaceState(history.state, "", threadAddress(thread.id)); // no longer at a search hit
  writeDraft(keyOf(thread), { tab, isUnderReview: thread.book.data.is_under_review });
  drawLog(thread);
  if (tab === "messages") toEnd();
  else $("scroller").scrollTop = tops.get(`${thread.id}/${tab}`) ?? 0;
}

/** Go to a section of the text, or to a chapter's first. */
export function showSection(thread, name) {
  showTab(thread, "text");
  const section = thread.book.data.sections.find(({ key, chapter }) => key === name || chapter === name);
  const node = section && $("log").querySelector(`[data-section="${CSS.escape(section.key)}"]`);
  node?.scrollIntoView();
  node?.focus({ preventScroll: true });
}

/** Such as "Chapter 2", "Section 2.1" or "Prologue". A key counts from 1, but a manuscript's own numbers need not. */
export const nameOf = (thread, key) => thread.book.names.get(key) ?? key;

export const sectionLink = (thread, key, label = nameOf(thread, key)) =>
  h("button.link", { type: "button", onclick: () => showSection(thread, key) }, label);

export function drawTabs(thread) {
  const { data } = thread.book;
  const current = data && tabOf(thread);
  $("book-tabs").hidden = !data;
  const item = (tab) => ({
    key: tab,
    from: [thread, tab === current],
    make: () => h("button.quiet", {}, t(`book.${tab}`)),
    update(node) {
      node.onclick = () => showTab(thread, tab);
      node.setAttribute("aria-current", tab === current);
    },
  });
  sync($("book-tabs"), data ? TABS[data.kind].map(item) : []);
}
