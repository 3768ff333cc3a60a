// The middle of the page: a thread in its view, and below it how its run stands.

import { bookItems, drawBookFrame } from "./book.js";
import { $, h, icon, sync } from "./dom.js";
import { isOwnTemporary } from "./managing.js";
import { inChat, messageItems } from "./message.js";
import { playItems } from "./play.js";
import { threadAddress } from "./route.js";
import { allowFollowing, awayFromBottom, keepingPlace, nearBottom, nearTop, toEnd, toTop } from "./scroll.js";
import { standingItems } from "./standing.js";
import { waitingItem } from "./waiting.js";
import { t } from "./words.js";

const VIEWS = { agent: (thread) => messageItems(thread, inChat), roleplay: playItems, writer: bookItems };

let shown = null;
let paging = false;
let wantedReader = false;
let wasRunning = false;

export function drawLog(thread) {
  const { transcript, view } = thread;
  const [log, isNew] = [$("log"), shown !== thread];
  const hadFocus = log.contains(document.activeElement);
  if (isNew) sync(log, []);
  shown = thread;
  log.className = view;
  log.setAttribute("aria-busy", thread.running || !(thread.fresh || thread.stored || thread.error));
  allowFollowing(view !== "writer" && transcript.atEnd);
  if (isNew) (view === "writer" ? toTop : toEnd)();
  const pager = (way) => ({ key: way, make: () => h("button.pager", { onclick: () => page(way) }, t(way)) });
  const last = () => (thread.book.data ? [] : thread.running ? [waitingItem(thread)] : standingItems(thread));
  drawBookFrame(thread);
  keepingPlace(() =>
    sync(log, [
      thread.fresh && !thread.running && { key: "welcome", make: () => welcome(thread) },
      thread.start && pager("earlier"),
      ...VIEWS[view](thread),
      ...(transcript.atEnd ? last() : [pager("later")]),
    ]),
  );
  const wantsReader = !thread.running && !thread.book.data && Boolean(thread.interrupts.length || thread.failure);
  const hasBegun = thread.running && !wasRunning && !isNew && hadFocus;
  if (view === "writer" ? wantsReader && (isNew || !wantedReader) : hasBegun) toEnd();
  [wantedReader, wasRunning] = [wantsReader, thread.running];
  if (hadFocus && document.activeElement === document.body) $("scroller").focus(); // the pressed button is gone
  drawJumps(thread);
}

function drawJumps(thread) {
  const { canGoBack, forkOf } = history.state ?? {};
  $("back").hidden = !canGoBack;
  $("latest").hidden = thread.transcript.atEnd && !awayFromBottom();
  const original = () => h("a", { href: threadAddress(forkOf) }, t("openOriginal"));
  const note = t(isOwnTemporary(thread.id) ? "temporaryNote" : "leftTemporaryNote");
  sync($("banner"), [
    forkOf && { key: `fork ${forkOf}`, make: () => h("span", {}, t("forked"), " ", original()) },
    thread.temporary && !thread.fresh && { key: note, make: () => h("span", {}, note) },
  ]);
}

/** Read more messages when the reader comes near either end of those that are here. After a failure, a button does. */
export function onScroll() {
  drawJumps(shown);
  if (shown.error) return;
  if (shown.start && nearTop()) page("earlier");
  else if (!shown.transcript.atEnd && nearBottom()) page("later");
}

async function page(way) {
  if (paging) return;
  paging = true;
  const thread = shown;
  thread.error = null;
  await thread.move(way);
  paging = false;
  if (thread === shown) drawLog(thread);
  onScroll();
}

export function jumpToEnd(thread) {
  thread.transcript.toEnd();
  drawLog(thread);
  toEnd();
}

function welcome({ view, temporary }) {
  const name = temporary ? "temporary" : view;
  return h("section.welcome", {}, icon(name), h("h2", {}, t(`hello.${name}`)), h("p", {}, t(`about.${name}`)));
}
