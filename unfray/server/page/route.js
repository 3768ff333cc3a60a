// The page's own addresses: #new/GRAPH, #temporary/GRAPH, #thread/ID and #thread/ID/POSITION.

export const newAddress = (graph, temporary) => `#${temporary ? "temporary" : "new"}/${encodeURIComponent(graph)}`;

export const threadAddress = (id, position) =>
  `#thread/${encodeURIComponent(id)}${position == null ? "" : `/${position}`}`;

export function readAddress() {
  const [, kind, name, position] = /^#(new|temporary|thread)\/([^/]+)(?:\/(\d+))?$/.exec(location.hash) ?? [];
  try {
    const given = kind && decodeURIComponent(name);
    if (kind === "thread") return { id: given, position: position && Number(position) };
    return { graph: given, temporary: kind === "temporary" };
  } catch {
    return {};
  }
}

let hooks = null;

/**
 * `leave()` is called before a link is followed, and `arrive()` after any move.
 * A link takes effect at once, and not at the later `hashchange`, so that nothing can come between.
 */
export function startRouting(leave, arrive) {
  hooks = { leave, arrive };
  addEventListener("popstate", arrive);
  addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.hash, { canGoBack: link.classList.contains("source") });
  });
}

/** `state` stays with this entry of the browser's history. */
export function go(hash, state = {}, { replace = hash === location.hash } = {}) {
  hooks.leave();
  history[replace ? "replaceState" : "pushState"](state, "", hash);
  hooks.arrive();
}

export function noteInHistory(more) {
  history.replaceState({ ...history.state, ...more }, "");
}
