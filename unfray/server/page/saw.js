// What the model saw: an answer's request as a bar of tokens, which opens to the summary and the recalled turns.

import { get } from "./api.js";
import { callsOf, filesOf, textOf, timeOf } from "./content.js";
import { h } from "./dom.js";
import { errorCard } from "./errors.js";
import { threadAddress } from "./route.js";
import { t, timeNode } from "./words.js";

const PARTS = ["system", "tools", "summary", "entities", "recalled", "recent"];
const ALWAYS = ["system", "summary", "recalled", "recent"];

export function saw(id, position, { parts, estimate, recalled = [], elsewhere = [] }) {
  const count = recalled.length + elsewhere.length;
  const present = PARTS.filter((name) => parts[name]);
  const label = present.map((name) => `${t(`part.${name}`)} ${parts[name]}`).join(", ");
  const bar = h("span.bar", { role: "img", "aria-label": label, title: label });
  for (const name of present) bar.appendChild(h(`span.${name}`)).style.flexGrow = parts[name];
  const figures = [t("tokens", estimate), count && t("recalledCount", count)].filter(Boolean);
  const legend = PARTS.filter((name) => parts[name] || ALWAYS.includes(name)).map((name) =>
    h("li", {}, h(`span.swatch.${name}`), t(`part.${name}`), h("b", {}, (parts[name] ?? 0).toLocaleString())),
  );
  const account = h("div.account");
  const ontoggle = async ({ target }) => {
    if (!target.open) return;
    const told = await get(["threads", id, "explain"], { at: position }).then(
      (explained) => details(id, explained),
      errorCard,
    );
    account.replaceChildren(told);
    target.scrollIntoView({ block: "nearest" });
  };
  const head = h("summary", {}, h("span", {}, t("saw")), bar, h("span.figures", {}, figures.join(" · ")));
  return h("details.saw", { ontoggle }, head, h("ul.legend", {}, legend), account);
}

function details(id, explained) {
  const { parts, estimate, budget, reported, recent: [first, end], recalled, shortened, summary } = explained;
  const turns = (name, found) =>
    found.length > 0 && [h("h3", {}, t(name)), h(`ul.turns.${name}`, {}, found.map((each) => turn(id, each)))];
  const counts = [t("estimate", estimate, budget), reported && t("reported", reported), t("window", end - first, first)];
  return h(
    "div",
    {},
    turns("recalled", recalled),
    turns("elsewhere", explained.recalled_elsewhere),
    parts.summary && summary && [h("h3", {}, t("part.summary")), h("p.told.summary", { tabindex: 0 }, summary)],
    turns("shortened", shortened),
    h("p.counts", {}, counts),
  );
}

/** One from another thread has that thread's id and title. */
function turn(id, { position, message, thread_id: other, title }) {
  const files = filesOf(message).map(({ name, kind, text }) => `[${name ?? t(kind)}] ${text ?? ""}`);
  const calls = callsOf(message).map(({ name, args }) => `${name}(${JSON.stringify(args)})`);
  const text = [textOf(message), ...files, ...calls].filter(Boolean).join("\n");
  const speaker = message.name ?? t(message.type);
  const label = other ? `${title || other} · ${speaker}` : `#${position} ${speaker}`;
  const source = h("a.source", { href: threadAddress(other ?? id, position) }, label);
  const time = other && timeOf(message);
  return h("li", {}, h("span.origin", {}, source, time && timeNode(time)), h("p", { tabindex: 0 }, text));
}
