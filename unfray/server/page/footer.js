// The line under a message: its buttons, its model and its time.

import { askAgain, beginEdit, isReplaceable, questionAt } from "./asking-again.js";
import { marksOf, textOf, timeOf } from "./content.js";
import { confirmed } from "./dialogs.js";
import { h, icon, iconButton } from "./dom.js";
import { t, timeNode } from "./words.js";

/** What may be done with a message now, as the names of its buttons. */
export function actionsFor(thread, message, position) {
  const names = textOf(message) ? ["copy"] : [];
  if (position >= thread.transcript.stop || thread.running) return names;
  const question = thread.view === "agent" && ["human", "ai"].includes(message.type) && questionAt(thread, position);
  if (question && message.type === "human") names.push("edit");
  else if (question) names.push(isReplaceable(thread, question.position) ? "regenerate" : "regenerateInFork");
  return [...names, "forget"];
}

export function footerItem(thread, message, position, actions) {
  const [model, time] = [marksOf(message).model_name, timeOf(message)];
  const regenerate = () => askAgain(thread, questionAt(thread, position));
  const buttons = {
    copy: ["copy", ({ currentTarget }) => copy(textOf(latest.get(currentTarget.parentNode)), currentTarget, thread)],
    edit: ["pen", () => beginEdit(thread, message)],
    regenerate: ["again", regenerate],
    regenerateInFork: ["again", regenerate],
    forget: ["eraser", () => forget(thread, message)],
  };
  const about = h("span.about", {}, model && h("span.model", {}, model), time && timeNode(time));
  return {
    key: `footer ${actions} ${position} ${model} ${time}`,
    from: [message],
    make: () => h("div.actions", {}, actions.map((name) => iconButton(buttons[name][0], t(name), buttons[name][1])), about),
    update: (node) => latest.set(node, message),
  };
}

const latest = new WeakMap(); // each footer's message. One that streams is a new object with every word

async function copy(text, button, thread) {
  try {
    await writeClipboard(text);
  } catch {
    return thread.fail(new Error(t("notCopied")));
  }
  button.replaceChildren(icon("done"));
  document.getElementById("spoken").textContent = t("copied");
  setTimeout(() => button.replaceChildren(icon("copy")), 1500);
}

/** A page that is served without TLS, as on a home network, has no `navigator.clipboard`. */
async function writeClipboard(text) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", fill, { once: true });
  if (!document.execCommand("copy")) throw new Error("refused");
}

async function forget(thread, message) {
  const quoted = h("blockquote", {}, textOf(message).slice(0, 300));
  const body = [textOf(message) && quoted, h("p", {}, t("forgetNote"))];
  if (await confirmed(t("reallyForget"), body, t("forget"))) await thread.forget(message.id);
}
