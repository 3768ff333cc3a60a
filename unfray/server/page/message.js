// Messages as items for `sync`: their reasoning, text, files and tool calls.

import { editorItem, isBeingEdited } from "./asking-again.js";
import { callItem, statusOf } from "./calls.js";
import { callsOf, filesOf, marksOf, reasoningOf, textOf } from "./content.js";
import { h, sync } from "./dom.js";
import { fileNode } from "./files.js";
import { actionsFor, footerItem } from "./footer.js";
import { drawMarkdown } from "./markdown.js";
import { saw } from "./saw.js";
import { t } from "./words.js";

/**
 * A thread's messages, each tool result within its call.
 * `dress(message, next)` gives a message's `look`, which is its classes, its `speaker`, and whether it is `plain` text.
 */
export function messageItems(thread, dress) {
  const { messages } = thread;
  const results = new Map(); // by the message that called; some providers use the same ids in every turn
  const answered = new Set();
  let caller;
  messages.forEach((message, at) => {
    if (message.type !== "tool") results.set((caller = message), new Map());
    else if (caller && callsOf(caller).some(({ id }) => id === message.tool_call_id)) {
      results.get(caller).set(message.tool_call_id, { message, position: thread.start + at });
      answered.add(message);
    }
  });
  return messages.map((message, at) => {
    const dressed = !answered.has(message) && dress(message, messages[at + 1]);
    if (!dressed) return null;
    const position = thread.start + at;
    const calls = callsOf(message).map((call) => {
      const result = results.get(message).get(call.id);
      return { call, result, status: statusOf(thread, call, result?.message, message === caller) };
    });
    const actions = actionsFor(thread, message, position);
    const editing = isBeingEdited(thread, message);
    const ofCalls = calls.flatMap(({ result, status }) => [result?.message, status]);
    return {
      key: message.id ?? position,
      from: [message, position, dressed.look, dressed.speaker, String(actions), editing && {}, ...ofCalls],
      make: () => h("article"),
      update(node) {
        const others = [node.classList.contains("found") && "found", editing && "editing"];
        node.className = ["message", dressed.look, ...others].filter(Boolean).join(" ");
        node.dataset.position = position;
        sync(node, partsOf(thread, message, { position, calls, actions, editing, ...dressed }));
      },
    };
  });
}

export function inChat({ type }) {
  const look = ["ai", "human"].includes(type) ? type : "aside";
  return { look, speaker: t(type), plain: type !== "ai" };
}

function partsOf(thread, message, { position, calls, actions, editing, speaker, plain }) {
  const [text, thought, files, marks] = [textOf(message), reasoningOf(message), filesOf(message), marksOf(message)];
  const remark = (name, look = "") => ({ key: name, make: () => h(`p.remark${look}`, {}, t(name)) });
  const hasFooter = !editing && (text || !calls.length);
  const account = { key: "saw", from: [position], make: () => saw(thread.id, position, marks.request) };
  const isStored = position < thread.transcript.stop;
  return [
    { key: "speaker", from: [speaker], make: () => h("p.speaker", {}, speaker) },
    marks.lacksStart && remark("lacksStart"),
    thought && {
      key: "reasoning",
      from: [thought],
      make: () => h("details.reasoning", {}, h("summary", {}, t("reasoning")), h("p")),
      update: (node) => (node.lastChild.textContent = thought.trim()),
    },
    files.length && {
      key: "files",
      from: files.flatMap(({ name, url, text }) => [name, url, text]),
      make: () => h("div.files", {}, files.map(fileNode)),
    },
    editing ? editorItem(thread, message, position) : text && textItem(text, plain),
    ...calls.map(({ call, result, status }, at) => callItem(call, at, result, status)),
    marks.withheld && remark(marks.withheld === "media" ? "withheld.media" : "withheld.message", ".warning"),
    marks.interrupted && remark("interrupted"),
    marks.unsaved && remark("unsaved", ".warning"),
    hasFooter && {
      key: "footer",
      from: [{}],
      make: () => h("div.footer"),
      update: (node) =>
        sync(node, [footerItem(thread, message, position, actions), isStored && marks.request?.parts && account]),
    },
  ];
}

const textItem = (text, plain) => ({
  key: plain ? "plain" : "prose",
  from: [text],
  make: () => h(plain ? "div.text.plain" : "div.text.prose", { dir: "auto" }),
  update: (node) => (plain ? (node.textContent = text) : drawMarkdown(node, text)),
});
