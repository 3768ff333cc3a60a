// The message box. Each thread has its own draft, which is kept until the server has the message.

import { asPart, attachmentChip, forRequest, readAttachment } from "./attachments.js";
import { orderInput } from "./book-order.js";
import { $, composing, iconButton, sync } from "./dom.js";
import { readDraft, writeDraft } from "./drafts.js";
import { errorCard } from "./errors.js";
import { jumpToEnd } from "./log.js";
import { chosenOptions, drawOptions, typedOptions } from "./options.js";
import { randomId } from "./thread.js";
import { t } from "./words.js";

let thread = null;
let key = ""; // of the draft in the box
let files = [];
let reading = Promise.resolve(); // the files that are being attached
let bodyBytes = Infinity;

const keyOf = ({ fresh, graph, id, temporary }) => (fresh ? `/${graph}/${temporary ? "temporary" : "new"}` : `${id}/box`);

export function startComposer(limits) {
  const [form, text, picker] = [$("composer"), $("text"), $("picker")];
  bodyBytes = limits.body_bytes;
  form.onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || event.target !== text || event.shiftKey || composing(event)) return;
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return; // no Shift on a phone
    event.preventDefault();
    form.requestSubmit();
  };
  form.oninput = () => {
    fit();
    writeDraft(key, { text: text.value, options: typedOptions() });
  };
  text.onpaste = ({ clipboardData }) => clipboardData.getData("text") || attach(clipboardData.files);
  $("stop").onclick = () => thread.stop();
  $("attach").onclick = () => picker.click();
  picker.onchange = () => {
    attach(picker.files);
    picker.value = "";
  };
}

export function drawComposer(current) {
  if (current !== thread) {
    [thread, key] = [current, keyOf(current)];
    drawOptions(thread, readDraft(key)?.options);
    show(read(key));
  } else if (key !== keyOf(thread)) {
    // A new thread has begun, and takes along what was typed meanwhile.
    write(key, EMPTY);
    write((key = keyOf(thread)), inBox());
    drawOptions(thread);
  }
  const onButton = [$("send"), $("stop")].includes(document.activeElement);
  $("options").hidden = !thread.fresh || thread.running;
  $("text").placeholder = t(`${thread.fresh ? "first" : "later"}.${thread.view}`);
  $("send").hidden = thread.running;
  $("stop").hidden = !thread.running;
  if (onButton) $(thread.running ? "stop" : "send").focus();
  const { error } = thread;
  const notice = () => errorCard(error, iconButton("close", t("close"), () => thread.fail(null)));
  sync($("notice"), [error && { key: "error", from: [error], make: notice }]);
}

const EMPTY = { text: "", files: [] };

const inBox = () => ({ text: $("text").value, files });

const read = (key) => ({ text: readDraft(key)?.text ?? "", files: readDraft(`${key}/files`) ?? [] });

/** The files are kept apart, so that they are not written again with every keystroke. */
function write(key, { text, files, options }) {
  writeDraft(key, text || options ? { text, options } : null);
  writeDraft(`${key}/files`, files.length ? files : null, files.map(({ name }) => ({ name })));
}

function show(draft) {
  $("text").value = draft.text;
  files = draft.files;
  drawFiles();
  fit();
}

function fit() {
  const { style } = $("text");
  style.height = "auto";
  style.height = `${$("text").scrollHeight}px`;
}

function setFiles(now) {
  files = now;
  write(key, { ...inBox(), options: typedOptions() });
  drawFiles();
}

function drawFiles() {
  const remove = (file) => {
    setFiles(files.filter((each) => each !== file));
    $("text").focus();
  };
  $("files").replaceChildren(...files.map((file) => attachmentChip(file, () => remove(file))));
}

export function attach(given) {
  const to = thread;
  for (const file of [...given]) {
    reading = reading
      .then(() => readAttachment(file, files, bodyBytes))
      .then((read) => setFiles([...files.filter(({ name, url }) => url || name !== read.name), read]))
      .catch((error) => to.fail(error));
  }
}

/** A message that does not reach the thread comes back into the box. */
async function send() {
  const to = thread;
  await reading;
  const [from, draft, options] = [key, inBox(), typedOptions()];
  if (to !== thread || to.running || !(draft.text.trim() || files.length)) return;
  const lost = files.find(({ url }) => !url);
  if (lost) return to.fail(new Error(t("lostFile", lost.name)));

  const id = randomId();
  const message = { id, role: "user", content: draft.text, attachments: files.map(forRequest) };
  const said = { id, type: "human", content: [draft.text, ...files.map(asPart)] };
  const kept = [readDraft(from), readDraft(`${from}/files`)];
  const taken = to.send({ ...chosenOptions(), ...orderInput(to, draft.text), messages: [message] }, said);
  show(EMPTY);
  if (to.view !== "writer") jumpToEnd(to);
  const isTaken = await taken;

  const isShown = thread === to;
  const isUntouched = readDraft(from) === kept[0] && readDraft(`${from}/files`) === kept[1];
  const since = isShown ? inBox() : isUntouched ? EMPTY : read(from);
  const text = [draft.text, since.text].filter(Boolean).join("\n");
  const now = isTaken ? since : { text, files: [...draft.files, ...since.files], options };
  write(from, EMPTY);
  write(keyOf(to), now);
  if (isShown && !isTaken) show(now);
  else if (!isShown && (key === from || key === keyOf(to))) show(read(key));
}
