// Importing an export of conversations, and what becomes of files that are dropped on the page.

import { upload } from "./api.js";
import { attach } from "./composer.js";
import { openDialog } from "./dialogs.js";
import { $, h } from "./dom.js";
import { errorCard } from "./errors.js";
import { tell } from "./news.js";
import { threadAddress } from "./route.js";
import { drawer } from "./sidebar.js";
import { megabytes, t } from "./words.js";

const MAY_BE_EXPORT = /\.(zip|json|jsonl|ndjson|gz)$/i;

let mostBytes = Infinity;

export function startImporting(limits) {
  mostBytes = limits.import_bytes;
  $("import").onclick = offerPicker;
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = (event) => event.relatedTarget || document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    const files = [...event.dataTransfer.files];
    const picking = document.querySelector("dialog.picking");
    picking?.close();
    if (picking) importFiles(files);
    else if ($("sidebar").contains(event.target) || files.some(({ name }) => MAY_BE_EXPORT.test(name))) offerBoth(files);
    else attach(files);
  };
}

function offerPicker() {
  const onchange = () => {
    dialog.close();
    importFiles([...picker.files]);
  };
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const choose = h("button.primary", { autofocus: true, onclick: () => picker.click() }, t("chooseFile"));
  const dialog = openDialog(t("import"), h("p", {}, t("importNote")), picker, h("div.buttons", {}, choose));
  dialog.classList.add("picking");
}

/** A JSON file may as well be something to ask about. */
function offerBoth(files) {
  const closing = (act) => () => {
    dialog.close();
    act(files);
  };
  const buttons = [
    h("button", { onclick: closing(attach) }, t("attachInstead")),
    h("button.primary", { autofocus: true, onclick: closing(importFiles) }, t("importShort")),
  ];
  const names = h("blockquote", {}, files.map(({ name }) => name).join("\n"));
  const dialog = openDialog(t("importOrAttach"), names, h("div.buttons", {}, buttons));
}

async function importFiles(files) {
  const reports = files.map(({ name }) => h("div.report", {}, h("h3", {}, name), h("p.remark", {}, t("importing"))));
  const dialog = openDialog(t("import"), h("div.reports", { "aria-live": "polite" }, reports));
  dialog.addEventListener("click", ({ target }) => {
    if (!target.closest("a")) return;
    dialog.close();
    drawer(false);
  });
  for (const [at, file] of files.entries()) {
    reports[at].lastChild.replaceWith(await importFile(file).then(account, errorCard));
    tell(null, { isKnown: false });
  }
  if (dialog.open) return;
  document.body.append(dialog); // it was closed meanwhile, and the result is still to be told
  dialog.showModal();
}

async function importFile(file) {
  if (file.size > mostBytes) throw new Error(t("exportTooLarge", megabytes(mostBytes)));
  return upload(["import"], file);
}

function account({ new: made, updated, unchanged, left_out: leftOut }) {
  const [first] = [...made, ...updated];
  const lines = Object.entries(leftOut).map(([what, count]) => h("li", {}, `${count} × ${what}`));
  return h(
    "div",
    {},
    h("p", {}, t("imported", made.length, updated.length, unchanged)),
    lines.length && h("details", {}, h("summary", {}, t("leftOut")), h("ul", { lang: "en" }, lines)),
    first && h("p", {}, h("a", { href: threadAddress(first) }, t("openImported"))),
  );
}
