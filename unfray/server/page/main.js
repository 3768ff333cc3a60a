// Starts the page, and shows the thread that its address names.

import { get } from "./api.js";
import { drawComposer, startComposer } from "./composer.js";
import { textOf } from "./content.js";
import { $, composing, icon } from "./dom.js";
import { startDrafts } from "./drafts.js";
import { errorCard } from "./errors.js";
import { drawHeader } from "./header.js";
import { startImporting } from "./importing.js";
import { drawLog, jumpToEnd, onScroll } from "./log.js";
import { deleteThread, endTemporary, isOwnTemporary, noteTemporary } from "./managing.js";
import { listen } from "./news.js";
import { openProfile } from "./profile.js";
import { go, newAddress, noteInHistory, readAddress, startRouting, threadAddress } from "./route.js";
import { currentPlace, restore, reveal, startScrolling } from "./scroll.js";
import { anyIsRunning, drawer, listThreads, markCurrent, startSidebar } from "./sidebar.js";
import { Thread } from "./thread.js";
import { language, t } from "./words.js";

const CHECK_MS = 5000; // for a run that another browser or program has started

const leftRunning = new Map(); // they go on from their last event when they are shown again
let graphs = [];
let thread = null;
let arriving = null; // the address that is being opened, until the log is at its place
let wasRunning = false;
let frame = 0;
let placeTimer = 0;

function draw() {
  cancelAnimationFrame(frame);
  frame = 0;
  drawHeader(thread);
  drawComposer(thread);
  drawLog(thread);
  if (thread.running !== wasRunning) $("spoken").textContent = thread.running ? t("working") : outcome();
  wasRunning = thread.running;
}

function outcome() {
  const last = thread.messages.at(-1);
  return thread.interrupts.length ? t("question") : last?.type === "ai" ? textOf(last).slice(0, 500) : "";
}

function changed(which) {
  if (which !== thread) return;
  if (thread.stored && !readAddress().id) history.replaceState(history.state, "", threadAddress(thread.id));
  if (thread.running) $("log").setAttribute("aria-busy", true);
  frame ||= requestAnimationFrame(draw);
}

function notePlace() {
  clearTimeout(placeTimer);
  if (thread?.stored && !arriving) noteInHistory({ place: currentPlace() ?? "end" });
}

function open({ id, graph, temporary }) {
  if (thread?.running) leftRunning.set(thread.id, thread);
  thread?.watch(false);
  const place = id ? { id } : { graph: graphs.includes(graph) ? graph : graphs[0], temporary };
  thread = leftRunning.get(id) ?? new Thread(graphs, changed, place);
  wasRunning = thread.running;
  leftRunning.delete(id);
  thread.watch(!document.hidden);
  if (isOwnTemporary(history.state?.forkOf)) noteTemporary(id);
  if (!isOwnTemporary(id)) endTemporary();
  if (temporary) noteTemporary(thread.id);
}

/** A place that was noted in the history, as for Back or a reload, counts for more than the address's position. */
async function arrive() {
  const address = (arriving = readAddress());
  const { place } = history.state ?? {};
  clearTimeout(placeTimer);
  if (!address.id || address.id !== thread?.id) open(address);
  markCurrent(thread.id);
  draw();
  if (address.position == null && matchMedia("(pointer: fine)").matches) $("text").focus();
  const position = place ? place.position : address.position;
  if (address.id) await thread.load();
  if (position != null && arriving === address) await thread.move("around", position);
  if (arriving !== address) return;
  draw();
  if (place?.position != null) restore(place);
  else if (position != null) reveal(position);
  else if (thread.view !== "writer") jumpToEnd(thread);
  arriving = null;
  onScroll();
}

function onMove() {
  if (arriving) return;
  onScroll();
  clearTimeout(placeTimer);
  placeTimer = setTimeout(notePlace, 400);
}

function onKey(event) {
  if (composing(event) || document.querySelector("dialog[open]")) return;
  if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    if ($("menu").offsetParent) drawer(true);
    $("search").select();
  }
  const busy = event.target === $("search") && $("search").value; // there Escape clears the field
  if (event.key === "Escape" && !busy && !$("formats").matches(":popover-open") && !drawer(false)) thread.stop();
}

function onNews(id, isKnown) {
  if (document.hidden) return;
  listThreads();
  if (!isKnown && !thread.fresh && (id === null || id === thread.id)) thread.load();
}

function keepUpToDate() {
  listen(onNews);
  document.addEventListener("visibilitychange", () => {
    thread.watch(!document.hidden);
    onNews(null, false);
  });
  setInterval(() => thread.running && changed(thread), 1000); // a wait counts its seconds
  setInterval(() => {
    if (document.hidden) return;
    thread.check();
    if (anyIsRunning()) listThreads();
  }, CHECK_MS);
}

function bindButtons() {
  $("skip").onclick = () => $("text").focus();
  $("delete").onclick = () => deleteThread(thread);
  $("temporary").onclick = () => go(newAddress(thread.graph, !thread.temporary), {}, { replace: true });
  $("formats").onclick = () => $("formats").hidePopover();
  $("memory").onclick = openProfile;
  $("back").onclick = () => history.back();
  $("latest").onclick = () => {
    noteInHistory({ canGoBack: false });
    jumpToEnd(thread);
  };
  addEventListener("keydown", onKey);
}

document.documentElement.lang = language;
for (const node of document.querySelectorAll("[data-text]")) node.textContent = t(node.dataset.text);
for (const node of document.querySelectorAll("[data-label]")) node.setAttribute("aria-label", t(node.dataset.label));
for (const node of document.querySelectorAll("[data-icon]")) {
  if (node.dataset.label) node.title = t(node.dataset.label);
  node.prepend(icon(node.dataset.icon));
}

try {
  const [served, user, limits] = await Promise.all(["graphs", "user", "limits"].map((route) => get([route])));
  graphs = served;
  startDrafts(user.id);
  startSidebar(graphs, user);
  startComposer(limits);
  startImporting(limits);
  startRouting(notePlace, arrive);
  bindButtons();
  arrive();
  listThreads();
  startScrolling(onMove);
  keepUpToDate();
} catch (error) {
  $("log").append(errorCard(error));
}
