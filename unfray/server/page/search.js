// A hit of a search, with its thread and its date.

import { h } from "./dom.js";
import { threadAddress } from "./route.js";
import { t, when } from "./words.js";

const SPEAKERS = { User: "human", Assistant: "ai", System: "system" };
const WORD = /[\p{L}\p{N}]+/gu;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]+/gu;

/** The query's words; and where a script has no spaces, its pairs of characters too, as the server searches. */
function piecesOf(query, exact) {
  const runs = (query.match(UNSPACED) ?? []).map((run) => [...run]);
  const parts = runs.flatMap((run) => (exact ? run.slice(1).map((next, at) => run[at] + next) : run));
  return [...runs.map((run) => run.join("")), ...parts, ...(query.replace(UNSPACED, " ").match(WORD) ?? [])];
}

function marked(text, query, exact) {
  const pieces = piecesOf(query, exact).sort((one, other) => other.length - one.length);
  if (!pieces.length) return text;
  return text.split(new RegExp(`(${pieces.join("|")})`, "iu")).map((piece, at) => (at % 2 ? h("mark", {}, piece) : piece));
}

export function hitItem({ thread_id: id, title, position, speaker, time, text, exact }, query) {
  const who = Object.hasOwn(SPEAKERS, speaker) ? t(SPEAKERS[speaker]) : speaker;
  const make = () => {
    const where = h("span.where", {}, h("b", {}, title || id), time && h("time", { datetime: time }, when(time)));
    const words = h("span.words", {}, h("span.who", {}, t("said", who)), marked(text, query, exact));
    return h("li", {}, h("a.hit", { href: threadAddress(id, position) }, where, words));
  };
  return { key: `hit ${id} ${position}`, from: [query, title, text], make };
}
