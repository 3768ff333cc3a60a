// A tool call, with the arguments that really ran and its result.

import { filesOf, marksOf, textOf } from "./content.js";
import { h } from "./dom.js";
import { fileNode } from "./files.js";
import { objectIn } from "./json.js";
import { openPauses } from "./pauses.js";
import { t } from "./words.js";

const EDIT_NOTE = /^\[The user changed the arguments to .*\]\n?/; // it is for the model

/** `isLast` says that nothing but results follows the call, in the messages that are shown. */
export function statusOf(thread, call, result, isLast) {
  if (result) return marksOf(result).outcome ?? (result.status === "error" ? "error" : "success");
  if (!isLast) return "unknown";
  if (!thread.transcript.atEnd) return "waiting";
  if (thread.running) return "running";
  if (openPauses(thread).some(({ value }) => value?.id === call.id)) return "paused";
  if (thread.begunCalls.includes(call.id)) return "unknown";
  return thread.unfinished ? "waiting" : "unknown";
}

function written(args, indent) {
  const read = typeof args === "string" ? (objectIn(args) ?? args) : (args ?? {});
  return typeof read === "string" ? read : JSON.stringify(read, null, indent);
}

/** `result` is `{message, position}`, if there is one. */
export function callItem(call, at, result, status) {
  const edited = result && marksOf(result.message).edited_args;
  const ran = edited ?? call.args;
  const block = (label, text) => [h("p", {}, t(label)), h("pre", { tabindex: 0 }, text)];
  return {
    key: `call ${at}`,
    from: [written(ran), status, result?.message, result?.position],
    make: () => h("details.call", {}, h("summary"), h("div")),
    update(node) {
      if (result) node.dataset.position = result.position;
      node.firstChild.replaceChildren(
        h("b", {}, call.name),
        h("code", {}, written(ran).slice(0, 200)),
        edited ? h("span.status", {}, t("call.edited")) : "",
        h(`span.status.${status}`, {}, t(`call.${status}`)),
      );
      const text = result && textOf(result.message);
      const body = [
        status === "unknown" && h("p.warning", {}, t("unknownNote")),
        block(edited ? "editedArguments" : "arguments", written(ran, 2)),
        edited && block("askedArguments", written(call.args, 2)),
        result && block("result", edited ? text.replace(EDIT_NOTE, "") : text),
        result && h("div.files", {}, filesOf(result.message).map(fileNode)),
        result && marksOf(result.message).withheld && h("p.warning", {}, t("withheld.result")),
      ];
      node.lastChild.replaceWith(h("div", {}, body));
    },
  };
}
