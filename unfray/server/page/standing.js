// How a thread stands between runs: what it waits for, why it ended, and how to go on.

import { askAgain, lastQuestion } from "./asking-again.js";
import { marksOf } from "./content.js";
import { h } from "./dom.js";
import { errorCard } from "./errors.js";
import { markdown } from "./markdown.js";
import { openPauses, pauseItems } from "./pauses.js";
import { known, t } from "./words.js";

const PLAY_CAPS = ["max_rounds", "max_tokens"];

export function standingItems(thread) {
  const { failure, replaced } = thread;
  const [ending, onward] = [endingOf(thread), wayOn(thread)];
  const button = () => onward && h("button", { onclick: onward.act }, t(onward.name));
  const from = [ending, onward?.name, thread.run?.run_id];
  const earlierAnswer = () => h("details.replaced", {}, h("summary", {}, t("replaced")), markdown(replaced));
  return [
    replaced && { key: "replaced", from: [replaced], make: earlierAnswer },
    ...pauseItems(thread),
    failure && { key: "failure", from, make: () => errorCard(failure, button()) },
    !failure && (ending || onward) && { key: "ending", from, make: () => h("p.ending", {}, ending, button()) },
  ];
}

function wayOn(thread) {
  if (openPauses(thread).length) return null;
  const isCapped = thread.view === "roleplay" && PLAY_CAPS.includes(thread.state.stop_reason);
  if (thread.unfinished || isCapped) return { name: "goOn", act: () => thread.send({}) };
  const question = thread.failure && thread.view === "agent" && lastQuestion(thread);
  return question ? { name: "tryAgain", act: () => askAgain(thread, question) } : null;
}

function endingOf(thread) {
  const { stop_reason: reason, rounds } = thread.state;
  if (openPauses(thread).length) return "";
  const said = thread.stopped ? stopOf(thread) : thread.unfinished ? t("unfinished") : reasonOf(reason);
  return said && rounds ? said + t("rounds", rounds) : said;
}

/** A run that was stopped between answers, or before the first word of one, leaves no message that says so. */
function stopOf({ view, messages }) {
  if (view === "roleplay") return t("end.playStopped");
  return marksOf(messages.at(-1) ?? {}).interrupted ? "" : t("interrupted");
}

function reasonOf(reason) {
  if (known(`end.${reason}`)) return t(`end.${reason}`);
  return known(`fault.${reason}`) ? t("end.fault", t(`fault.${reason}`)) : "";
}
