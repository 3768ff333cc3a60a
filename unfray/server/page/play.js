// A role-play: the task, two speakers, and the referee's notes between them.

import { marksOf, textOf } from "./content.js";
import { h } from "./dom.js";
import { markdown } from "./markdown.js";
import { inChat, messageItems } from "./message.js";
import { t } from "./words.js";

export function playItems(thread) {
  const { state, messages } = thread;
  const roles = { user: state.user_role_name, assistant: state.assistant_role_name };
  const task = state.task ?? (messages[0] && textOf(messages[0]));
  const { specified_task: specified, plan = [], deliverable } = state;

  function dress(message, next) {
    const { side, fault, referee, person } = marksOf(message);
    if (side === "task" || (!side && message === messages[0] && !thread.start)) return null;
    if (referee) return { look: "referee", speaker: `${t("referee")} · ${t(`fault.${fault}`)}`, plain: true };
    if (side !== "user" && side !== "assistant") return inChat(message);
    const faulty = fault || (next && marksOf(next).referee); // a turn that has just streamed has no marks yet
    const name = person ? t("human") : (roles[side] ?? message.name);
    return { look: `side-${side}${faulty ? " faulty" : ""}`, speaker: `${name} · ${t(`side.${side}`)}` };
  }

  const brief = () =>
    h(
      "section.card.brief",
      { "data-position": 0 },
      h("p.label", {}, t("task")),
      h("h2", {}, task),
      specified && specified !== task && markdown(specified),
      plan.length && h("ol", {}, plan.map((step) => h("li", {}, step))),
    );
  return [
    task && !thread.start && { key: "brief", from: [task, specified, plan.length], make: brief },
    ...messageItems(thread, dress),
    deliverable && thread.transcript.atEnd && {
      key: "deliverable",
      from: [deliverable],
      make: () => h("section.card", {}, h("p.label", {}, t("deliverable")), markdown(deliverable)),
    },
  ];
}
