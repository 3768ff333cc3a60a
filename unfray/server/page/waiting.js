// Why a run takes its time: a retry, a summary, a tool, a silent provider, or a lost connection.

import { callsOf } from "./content.js";
import { h } from "./dom.js";
import { known, t } from "./words.js";

const PATIENCE = 8; // seconds of silence that need no explanation

export function waitingItem(thread) {
  const text = reasonToWait(thread);
  const dots = () => h("span.dots", { role: "img", "aria-label": t("working") }, h("i"), h("i"), h("i"));
  return {
    key: "waiting",
    from: [text],
    make: () => h("p.working", {}, dots(), h("span")),
    update: (node) => (node.lastChild.textContent = text),
  };
}

function reasonToWait({ live, offline, messages, view }) {
  const { retry, summarising, heard } = live;
  if (offline) return t("wait.offline");
  const left = retry ? Math.ceil((retry.until - Date.now()) / 1000) : 0;
  if (left > 0) {
    const cause = t(known(`retry.${retry.fault}`) ? `retry.${retry.fault}` : "retry.server", retry.model);
    return t(retry.isOld ? "retryWithin" : "retry", cause, left); // an old event does not say when it was sent
  }
  if (summarising) return t("wait.summary");
  const silence = Math.floor((Date.now() - (retry?.until ?? heard)) / 1000);
  if (silence < PATIENCE) return retry ? t("wait.retrying") : "";
  const tools = toolsAtWork(messages);
  if (tools.length) return t("wait.tool", tools.join(", "), silence);
  return t(view === "writer" ? "wait.book" : "wait.model", silence); // a section comes whole
}

function toolsAtWork(messages) {
  const at = messages.findLastIndex(({ type }) => type !== "tool");
  const answered = new Set(messages.slice(at + 1).map((result) => result.tool_call_id));
  return [...new Set(callsOf(messages[at] ?? {}).flatMap(({ id, name }) => (answered.has(id) ? [] : name)))];
}
