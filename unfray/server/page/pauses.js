// What a run waits for, each kind as a card with its buttons. What is typed into one stays until the pause is over.

import { h } from "./dom.js";
import { dropDrafts, keeping } from "./drafts.js";
import { errorCard, Failure } from "./errors.js";
import { objectIn } from "./json.js";
import { markdown } from "./markdown.js";
import { t } from "./words.js";

const button = (label, onclick, look = "") => h(`button${look}`, { onclick }, label);
const buttons = (...each) => h("div.buttons", {}, each);

/** `isEdited` compares with what the field showed, since a field changes line ends. */
function editor(key, label, text = "") {
  const rows = Math.min(12, Math.max(2, text.split("\n").length));
  const field = h("textarea", { "aria-label": label, rows, spellcheck: "false" }, text);
  const shown = field.value;
  return [keeping(key, field), () => field.value !== shown];
}

/** Each takes the pause's value, a function that answers it, and a key for its drafts. */
const CARDS = {
  approval({ tool, args }, decide, key) {
    const [field, isEdited] = editor(key, t("arguments"), JSON.stringify(args, null, 2));
    const reason = keeping(`${key}/reason`, h("input", { "aria-label": t("reason"), placeholder: t("reason") }));
    const complaint = h("p.error", { role: "alert" });
    const approve = () => {
      const edited = objectIn(field.value);
      if (!edited) complaint.textContent = t("notJson");
      else decide(isEdited() ? { type: "edit", args: edited } : "approve");
    };
    const reject = () => decide(reason.value ? { type: "reject", reason: reason.value } : "reject");
    const row = buttons(button(t("approve"), approve, ".primary"), button(t("reject"), reject), reason);
    return [t("approval", tool), field, complaint, row];
  },

  review({ text }, decide, key) {
    const [field, isEdited] = editor(key, t("message"), text);
    const approve = () => decide(isEdited() ? { type: "edit", text: field.value } : "approve");
    const row = buttons(button(t("approve"), approve, ".primary"), button(t("reject"), () => decide("reject")));
    return [t("review"), field, row];
  },

  instruction({ optional }, decide, key) {
    const [field] = editor(key, t("instruction"));
    const send = button(t("send"), () => decide(field.value), ".primary");
    return [t("instruction"), field, buttons(send, optional && button(t("pass"), () => decide("")))];
  },

  choice({ options }, decide) {
    const offer = (text, at) => [markdown(text), buttons(button(t("choose", at + 1), () => decide(at + 1)))];
    return [t("choice"), options.map(offer)];
  },
};

/** A pause of a user's own graph. */
function question(value, decide, key) {
  const [field] = editor(key, t("question"));
  const asked = h("pre", { tabindex: 0 }, typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const send = button(t("send"), () => decide(objectIn(field.value) ?? field.value), ".primary");
  return [t("question"), asked, field, buttons(send)];
}

/** A call that was approved and then stopped keeps its pause, but there is nothing left to decide. */
export const openPauses = ({ interrupts, begunCalls }) =>
  interrupts.filter(({ value }) => !(value?.type === "approval" && begunCalls.includes(value.id)));

export function pauseItems(thread) {
  const pauses = openPauses(thread);
  if (thread.stored && !pauses.length) dropDrafts(`${thread.id}/pause/`);
  return pauses.map(({ id, value }) => ({
    key: `pause ${id}`,
    from: [JSON.stringify(value)],
    make() {
      const card = Object.hasOwn(CARDS, value?.type) ? CARDS[value.type] : question;
      const decide = (decision) => thread.send({ resume: { [id]: decision } });
      const asked = card === question ? JSON.stringify(value) : ""; // a node's pauses all have one id
      const [title, ...body] = card(value, decide, `${thread.id}/pause/${id}/${asked}`);
      const complaint = value?.error && errorCard(new Failure("bad_answer", String(value.error)));
      return h("div.card.pause", { role: "group", "aria-label": title }, h("h2", {}, title), complaint, body);
    },
  }));
}
