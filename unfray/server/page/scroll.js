// Where the reader is in the log. It follows new text while they are at the end, and else stays where they read.

import { $ } from "./dom.js";

const AT_END = 40; // pixels
const NEAR = 800;

let follows = true;
let mayFollow = true;
let lastTop = 0;

const below = ({ scrollHeight, scrollTop, clientHeight }) => scrollHeight - scrollTop - clientHeight;
const nodeAt = (position) => $("log").querySelector(`[data-position="${position}"]`);
const offsetOf = (node) => node.getBoundingClientRect().top - $("scroller").getBoundingClientRect().top;

export const nearTop = () => $("scroller").scrollTop < NEAR;
export const nearBottom = () => below($("scroller")) < NEAR;
export const awayFromBottom = () => below($("scroller")) > $("scroller").clientHeight / 2;

/** `moved()` is called when the reader scrolls, or the log changes its size. */
export function startScrolling(moved) {
  $("scroller").addEventListener("scroll", () => {
    noticeScroll();
    moved();
  });
  $("log").addEventListener("click", ({ target }) => {
    if (target.closest("summary")) follows = false; // what it opens is to be read from its top
  });
  const resized = new ResizeObserver(() => {
    keepingPlace(() => {});
    moved();
  });
  for (const id of ["log", "scroller"]) resized.observe($(id));
}

function noticeScroll() {
  const scroller = $("scroller");
  if (scroller.scrollTop < lastTop && below(scroller) > 1) follows = false;
  if (scroller.scrollTop > lastTop && below(scroller) < AT_END) follows = mayFollow;
  lastTop = scroller.scrollTop;
}

function scrollTo(top) {
  $("scroller").scrollTop = top;
  lastTop = $("scroller").scrollTop;
}

/** It may not follow where later messages are yet to be read, nor in a book. */
export function allowFollowing(allowed) {
  mayFollow = allowed;
  follows &&= allowed;
}

export function keepingPlace(draw) {
  noticeScroll();
  const place = currentPlace();
  draw();
  if (follows) toEnd();
  else if (place) restore(place);
}

export function toEnd() {
  follows = mayFollow;
  scrollTo($("scroller").scrollHeight);
}

export function toTop() {
  follows = false;
  scrollTo(0);
}

/** The first message in view and how far down it is; or null while the log follows new text. */
export function currentPlace() {
  if (follows) return null;
  const nodes = [...$("log").querySelectorAll(":scope > [data-position]")];
  const node = nodes.find((each) => offsetOf(each) + each.offsetHeight > 0) ?? nodes.at(-1);
  return node ? { position: Number(node.dataset.position), offset: offsetOf(node) } : null;
}

export function restore({ position, offset }) {
  const node = nodeAt(position);
  if (!node) return;
  follows = false;
  const shift = offsetOf(node) - offset;
  if (Math.abs(shift) >= 1) scrollTo($("scroller").scrollTop + shift);
  lastTop = $("scroller").scrollTop; // the browser may have kept the place by itself
}

/** Bring the message at a position into view, and mark it. */
export function reveal(position) {
  $("log").querySelector(".found")?.classList.remove("found");
  const node = nodeAt(position);
  if (!node) return;
  if (node.matches("details")) node.open = true;
  node.classList.add("found");
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
  restore({ position, offset: 60 });
}
