// The list of threads, by date, or the hits of a search. On a phone it is a drawer.

import { get } from "./api.js";
import { $, h, icon, iconButton, setText, sync } from "./dom.js";
import { deleteThread, renameThread } from "./managing.js";
import { newAddress, threadAddress } from "./route.js";
import { hitItem } from "./search.js";
import { known, periodOf, t, when } from "./words.js";

const PAGES = { threads: 50, search: 20 };

let listed = { query: "", found: [], hasMore: false, error: null };
let asked = 0;
let current = "";

export const newName = (graph) => (known(`new.${graph}`) ? t(`new.${graph}`) : `${t("new.agent")} · ${graph}`);

export const anyIsRunning = () => listed.found.some(({ running }) => running);

export function startSidebar(graphs, user) {
  $("graphs").append(...graphs.map((graph) => h("a", { href: newAddress(graph) }, icon(graph), newName(graph))));
  let timer;
  const soon = (event) => {
    clearTimeout(timer);
    if (!event.isComposing) timer = setTimeout(listThreads, 200);
  };
  $("search").placeholder = t("search");
  for (const name of ["input", "compositionend"]) $("search").addEventListener(name, soon);
  $("menu").onclick = () => drawer(true);
  $("veil").onclick = () => drawer(false);
  $("sidebar").addEventListener("click", ({ target }) => target.closest("a") && drawer(false));
  matchMedia("(max-width: 760px)").onchange = () => drawer(false);
  $("user").append(icon("person"), h("span", {}, nameOf(user)));
}

function nameOf({ id, name }) {
  if (name) return t("signedIn", name);
  return id === "local" ? t("localUser") : t("keyUser", id.slice(-6));
}

/** Open or close the drawer. Gives whether that changed anything. */
export function drawer(open) {
  if (document.body.classList.contains("drawer") === open) return false;
  document.body.classList.toggle("drawer", open);
  document.querySelector("main").inert = open;
  $("menu").setAttribute("aria-expanded", open);
  (open ? $("graphs").firstChild : $("menu")).focus();
  return true;
}

export function markCurrent(id) {
  current = id;
  if (asked) draw();
}

/** Read again as many pages as are shown; or with `more`, only the next. */
export async function listThreads({ more = false } = {}) {
  const [turn, query] = [++asked, $("search").value.trim()];
  const route = query ? "search" : "threads";
  const [limit, held] = [PAGES[route], query === listed.query ? listed.found : []];
  const found = more ? [...held] : [];
  try {
    let page;
    do {
      page = await get([route], { q: query || null, limit: limit + 1, offset: found.length });
      found.push(...page.slice(0, limit));
    } while (page.length > limit && found.length < held.length && turn === asked);
    if (turn === asked) listed = { query, found, hasMore: page.length > limit, error: null };
  } catch (error) {
    if (turn === asked) listed = { query, found: held, hasMore: false, error };
  }
  if (turn === asked) draw();
}

const note = (text) => ({ key: `note ${text}`, make: () => h("li.note", {}, text) });

function draw() {
  const { query, found, hasMore, error } = listed;
  const more = () => h("li", {}, h("button.quiet.more", { onclick: () => listThreads({ more: true }) }, t("more")));
  sync($("threads"), [
    error ? note(error.message) : !found.length && note(t(query ? "noHits" : "noThreads")),
    query && found.length && !found[0].exact && note(t("looseHits")),
    ...(query ? found.map((hit) => hitItem(hit, query)) : grouped(found)),
    hasMore && { key: "more", make: more },
  ]);
}

function grouped(threads) {
  const groupOf = ({ temporary, updated }) => (temporary ? t("temporary") : periodOf(updated));
  const inOrder = threads.toSorted((one, other) => other.temporary - one.temporary);
  return [...Map.groupBy(inOrder, groupOf)].flatMap(([name, members]) => [
    { key: `group ${name}`, make: () => h("li.group", {}, h("h2", {}, name)) },
    ...members.map(threadItem),
  ]);
}

/** A row's nodes are changed and never replaced: a click that began on a replaced node would be lost. */
function threadItem(thread) {
  const { id, title, kind, temporary, updated, running } = thread;
  const now = () => listed.found.find((each) => each.id === id) ?? thread;
  const make = () =>
    h(
      "li.row",
      {},
      h("a.thread", { href: threadAddress(id) }, icon(temporary ? "temporary" : kind), h("span"), h("small")),
      iconButton("pen", t("rename"), () => renameThread(now())),
      iconButton("bin", t("delete"), () => deleteThread(now())),
    );
  function update({ children: [link, rename, remove] }) {
    const [, name, status] = link.children;
    const shown = title || id;
    link.title = `${shown}\n${when(updated)}`;
    link.setAttribute("aria-current", id === current ? "page" : "false");
    link.classList.toggle("running", running);
    setText(name, shown);
    setText(status, running ? t("working") : "");
    rename.setAttribute("aria-label", `${t("rename")}: ${shown}`);
    remove.setAttribute("aria-label", `${t("delete")}: ${shown}`);
  }
  return { key: `thread ${id} ${kind}`, from: [title, when(updated), running, id === current], make, update };
}
