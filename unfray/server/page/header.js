// A thread's title and model, and the buttons that export it, delete it or make it temporary.

import { address } from "./api.js";
import { downloadItems } from "./book.js";
import { marksOf, textOf } from "./content.js";
import { $, h, setText, sync } from "./dom.js";
import { newName } from "./sidebar.js";
import { t } from "./words.js";

const FORMATS = {
  markdown: "Markdown",
  json: "JSON",
  csv: "CSV",
  text: t("plainText"),
  openai: "OpenAI JSONL",
  sharegpt: "ShareGPT",
};

export function drawHeader(thread) {
  const opening = thread.messages[0] && textOf(thread.messages[0]).slice(0, 80);
  const title = thread.title || opening || (thread.fresh ? newName(thread.graph) : thread.id);
  const answers = [...thread.transcript.latest, ...thread.live.messages];
  setText($("title"), title);
  setText($("model"), answers.map((message) => marksOf(message).model_name).findLast(Boolean) ?? "");
  document.title = `${thread.temporary ? t("hello.temporary") : title} · unfray`; // the browser's history keeps it
  $("actions").hidden = !thread.stored;
  $("temporary").hidden = !thread.fresh || thread.running || thread.view !== "agent";
  $("temporary").setAttribute("aria-pressed", thread.temporary);
  const link = (format) => h("a", { href: address(["threads", thread.id, "export"], { format }), download: true });
  sync($("formats"), [
    ...downloadItems(thread),
    ...Object.entries(FORMATS).map(([format, name]) => ({
      key: format,
      from: [thread.id],
      make: () => Object.assign(link(format), { textContent: name }),
    })),
  ]);
}
