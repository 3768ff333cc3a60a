// A writer's thread: the order for a book, and then the book in the part that is chosen.

import "./book-words.js";
import { address } from "./api.js";
import { castItems } from "./book-cast.js";
import { ledgerItems } from "./book-ledger.js";
import { orderItems, settleOrder } from "./book-order.js";
import { outlineItems } from "./book-outline.js";
import { drawStatus } from "./book-status.js";
import { drawTabs, tabOf } from "./book-tabs.js";
import { textItems } from "./book-text.js";
import { marksOf } from "./content.js";
import { h } from "./dom.js";
import { inChat, messageItems } from "./message.js";
import { t } from "./words.js";

const FORMATS = ["md", "txt", "docx", "epub"];
const PARTS = { text: textItems, outline: outlineItems, cast: castItems, ledger: ledgerItems, messages: talkItems };

export const bookItems = (thread) =>
  thread.book.data ? PARTS[tabOf(thread)](thread) : [...orderItems(thread), ...talkItems(thread)];

/** What stays in view above and below the log. For any other kind of thread, nothing. */
export function drawBookFrame(thread) {
  settleOrder(thread);
  drawTabs(thread);
  drawStatus(thread);
}

/** The author's messages, each with what was understood of it, and the writer's replies. */
function talkItems(thread) {
  const { messages } = thread;
  return messageItems(thread, (message) => !marksOf(message).section && inChat(message)).flatMap((item, at) => {
    const { understood } = marksOf(messages[at]);
    const make = () => h("p.remark.understood", {}, t("book.understood", understood));
    return [item, item && understood && { key: `understood ${item.key}`, from: [understood], make }];
  });
}

export function downloadItems({ id, book }) {
  if (!book.data?.sections.some(({ digest }) => digest)) return [];
  return FORMATS.map((format) => {
    const href = address(["threads", id, "book", "download"], { format });
    return { key: href, make: () => h("a.book-file", { href, download: true }, t("book.file", format)) };
  });
}
