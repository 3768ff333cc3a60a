// Markdown, which the server renders. All the texts that wait go in one request. See docs/page-text.md.

import { address } from "./api.js";
import { h } from "./dom.js";
import { MOST_CHARACTERS, View } from "./markdown-view.js";

const MOST_TEXTS = 200; // in a request
const PAUSE = 60; // milliseconds between requests
const REMEMBERED = 500;

const views = new WeakMap(); // by element
const waiting = new Set();
const answers = new Map(); // by text, so that an element which is made anew is drawn at once
let working = null;
let retry = { at: 0, delay: 0 };

/** Draw a text in an element, soon. Call it again as the text grows: only what is new or unfinished is sent. */
export function drawMarkdown(element, text) {
  const isNew = !views.has(element);
  if (isNew) views.set(element, new View(element));
  const view = views.get(element);
  if (text === view.text) return element;
  Object.assign(view, { text, changedAt: performance.now() });
  if (isNew && answers.has(text)) {
    view.draw(text, answers.get(text));
    return element;
  }
  if (isNew || !text) view.drawRaw();
  if (isNew) element.classList.add("pending");
  waiting.add(view);
  working ??= work();
  return element;
}

export const markdown = (text) => drawMarkdown(h("div.prose"), text);

/** Resolves when every text is rendered, or is known to stay plain. While the server cannot be reached, it waits. */
export const allRendered = async () => void (await working);

async function work() {
  await null; // for the other texts of this drawing
  try {
    while (waiting.size) {
      await round();
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
    }
  } finally {
    working = null;
  }
}

async function round() {
  const { requests, putOff } = plan();
  const asked = requests.length ? ask(requests.map(({ source }) => source)) : Promise.resolve([]);
  const drawRaw = (some) => keepingPlace(some, () => some.forEach((view) => view.drawRaw()));
  const ifSlow = setInterval(() => drawRaw([...waiting].filter((view) => view.fresh)), 1000);
  drawRaw(putOff);
  const results = await asked.finally(() => clearInterval(ifSlow));
  keepingPlace(
    requests.map(({ view }) => view),
    () =>
      results.forEach((answer, at) => {
        const { view, source, upTo } = requests[at];
        if (answer && source === upTo) remember(source, answer);
        const wasRaw = view.raw && view.rendered;
        view.draw(upTo, answer);
        if (view.fresh && (wasRaw || view.fresh.length > 2000)) view.drawRaw(); // or words that were shown would go
      }),
  );
  for (const view of waiting) if (!view.fresh) waiting.delete(view);
}

/** The requests to make now, the latest text first, and the views that are to show their new text plain. */
function plan() {
  const [requests, putOff] = [[], []];
  let room = MOST_CHARACTERS;
  for (const view of [...waiting].reverse()) {
    const request = performance.now() >= retry.at && view.request();
    if (!request && view.fresh) putOff.push(view);
    if (view.isRefused) waiting.delete(view);
    if (!request) continue;
    room -= request.source.length;
    if (room < 0 || requests.push(request) === MOST_TEXTS) break;
  }
  return { requests, putOff };
}

/** Gives no answers if the server is to be asked again later, and nulls if it refuses. */
async function ask(texts) {
  const options = { method: "POST", body: JSON.stringify({ texts }), signal: AbortSignal.timeout(30_000) };
  const response = await fetch(address(["markdown"]), options).catch(() => null);
  if ([413, 422].includes(response?.status)) return texts.map(() => null);
  const results = response?.ok && (await response.json().catch(() => null));
  const delay = results ? 0 : Math.min(2 * retry.delay || 1000, 30_000);
  retry = { at: performance.now() + delay, delay };
  return results || [];
}

function remember(text, answer) {
  answers.set(text, answer);
  if (answers.size > REMEMBERED) answers.delete(answers.keys().next().value);
}

/** Drawing changes heights. A reader at the end of the log stays there, and any other where they were reading. */
function keepingPlace(changing, change) {
  const elements = changing.map(({ element }) => element).filter((element) => element.checkVisibility());
  const scroller = elements[0]?.closest("#scroller");
  if (!scroller) return change();
  const { top } = scroller.getBoundingClientRect();
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 4;
  const edges = elements
    .flatMap((element) => ["top", "bottom"].map((side) => ({ element, side, y: element.getBoundingClientRect()[side] })))
    .sort((one, other) => one.y - other.y);
  const anchor = edges.find(({ side, y }) => side === "top" && y >= top) ?? edges.findLast(({ y }) => y < top);
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
  else if (anchor) {
    const moved = anchor.element.getBoundingClientRect()[anchor.side] - anchor.y;
    if (Math.abs(moved) >= 1) scroller.scrollTop += moved;
  }
}
