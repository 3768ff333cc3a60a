// The order for a new book. Its fields stay until the writer has taken it, so a refused order can be mended.

import { upload } from "./api.js";
import { labelled } from "./book-editing.js";
import { $, h, icon, iconButton, sync } from "./dom.js";
import { readDraft, writeDraft } from "./drafts.js";
import { t } from "./words.js";

const NEW = "/order"; // the key of its draft. When it is sent, the draft moves to its thread
const NUMBERS = ["chapters", "length", "chapter_length"];

const ownKey = ({ id }) => `${id}/order`;
const keyOf = (thread) => (thread.fresh ? NEW : ownKey(thread));
const fieldsOf = (thread) => readDraft(keyOf(thread)) ?? {};
const manuscriptOf = (thread) => readDraft(`${keyOf(thread)}/manuscript`);

const isRefused = (thread) => thread.run?.code === "bad_input" || thread.transcript.size === 0;
const isOrdering = (thread) => !thread.book.data && (thread.fresh || (thread.stored && isRefused(thread)));

/** It is kept apart, so that it is not written again with every keystroke. */
const keepManuscript = (key, file) => writeDraft(`${key}/manuscript`, file, file && { name: file.name });

/** The order's fields, as input that goes with a message. `said` is that message, which a refusal gives back. */
export function orderInput(thread, said) {
  if (thread.view !== "writer") return {};
  writeDraft(`${ownKey(thread)}/sent`, { said, wasNew: thread.fresh });
  if (!isOrdering(thread)) return {};
  const [fields, manuscript] = [fieldsOf(thread), manuscriptOf(thread)];
  writeDraft(ownKey(thread), fields);
  keepManuscript(ownKey(thread), manuscript);
  return {
    ...Object.fromEntries(NUMBERS.map((name) => [name, fields[name] ? Number(fields[name]) : null])),
    kind: fields.kind || null,
    brief: fields.brief ?? "",
    outline: fields.outline?.trim() ? fields.outline : null,
    review_outline: Boolean(fields.review_outline),
    manuscript: manuscript && (manuscript.text ?? ""), // one that was lost in a reload is refused as empty
  };
}

function drop(key) {
  for (const name of [key, `${key}/manuscript`]) if (readDraft(name)) writeDraft(name, null);
}

/** Drop the drafts that are spent. A message that the writer refuses leaves the thread, and goes into the box. */
export function settleOrder(thread) {
  const key = `${ownKey(thread)}/sent`;
  const sent = readDraft(key);
  if (thread.book.data) drop(ownKey(thread));
  if (!sent || thread.fresh) return;
  if (sent.wasNew) {
    drop(NEW);
    writeDraft(key, { said: sent.said });
  }
  if (!thread.stored || thread.running) return;
  writeDraft(key, null);
  if (thread.run?.code !== "bad_input" || $("text").value) return;
  $("text").value = sent.said;
  $("text").dispatchEvent(new Event("input", { bubbles: true }));
}

export function orderItems(thread) {
  return isOrdering(thread) && !thread.running ? [{ key: "order", make: () => form(thread) }] : [];
}

function form(thread) {
  const fields = fieldsOf(thread);
  const field = (tag, name, attributes, ...children) => {
    const node = h(tag, { name, ...attributes }, children);
    const property = node.type === "checkbox" ? "checked" : "value";
    if (name in fields) node[property] = fields[name];
    node.oninput = () => writeDraft(keyOf(thread), { ...fieldsOf(thread), [name]: node[property] });
    return node;
  };
  const kinds = ["", "novel", "tutorial"].map((value) => h("option", { value }, t(`book.${value || "auto"}`)));
  const number = (name) =>
    labelled(t(`book.${name}`), field("input", name, { type: "number", min: 1, placeholder: t("book.auto") }));
  const long = (name, label, placeholder) => {
    const area = field("textarea", name, { rows: 2, placeholder });
    const fill = ({ text }) => {
      area.value = text;
      area.oninput();
    };
    const pick = filePicker(thread, "button.link", t("book.fromFile"), fill, t("book.about", t("book.fromFile"), label));
    return h("div.with-file", {}, labelled(label, area), pick);
  };
  return h(
    "div.card.order",
    {},
    h("div.sizes", {}, labelled(t("book.kind"), field("select", "kind", {}, kinds)), NUMBERS.map(number)),
    long("brief", t("book.brief"), t("book.briefHint")),
    long("outline", t("book.ownOutline"), t("book.outlineHint")),
    h("label.check", {}, field("input", "review_outline", { type: "checkbox" }), t("book.review_outline")),
    drawManuscript(thread, h("div.manuscript")),
  );
}

function drawManuscript(thread, node) {
  const file = manuscriptOf(thread);
  const set = (chosen) => {
    keepManuscript(keyOf(thread), chosen);
    drawManuscript(thread, node).querySelector(".primary, button").focus();
  };
  const start = () => ($("text").value.trim() ? $("composer").requestSubmit() : thread.send(orderInput(thread, "")));
  const none = () => [
    filePicker(thread, "button", [icon("upload"), t("book.manuscript")], set),
    h("p.remark", {}, t("book.manuscriptHint")),
  ];
  const chosen = ({ name, text, left_out: leftOut = [] }) => {
    const lost = text == null && h("span.warning", {}, t("attachAgain"));
    const remove = iconButton("close", t("remove", name), () => set(null));
    return [
      h("span.chip", {}, icon("writer"), h("span.name", {}, name), lost, remove),
      !lost && h("button.primary", { onclick: start }, t("book.readAndGoOn")),
      leftOut.length && h("p.remark.warning", {}, t("book.leftOut", leftOut.join("; "))),
      h("p.remark", {}, t("book.manuscriptNext")),
    ];
  };
  sync(node, [{ key: "file", from: [file], make: () => h("div", {}, file ? chosen(file) : none()) }]);
  return node;
}

/** A button that has the server read a file. `take({name, text, left_out})` is given the result. */
function filePicker(thread, look, label, take, name) {
  async function onchange() {
    const [file] = picker.files;
    if (!file) return;
    const shown = [...button.childNodes];
    button.disabled = true;
    button.replaceChildren(t("book.reading", file.name));
    try {
      take({ name: file.name, ...(await upload(["documents", "text"], file)) });
      thread.fail(null);
    } catch (error) {
      if (error.code === "bad_input") error.message = t("book.unreadable", file.name);
      thread.fail(error);
    }
    picker.value = "";
    button.disabled = false;
    button.replaceChildren(...shown);
  }
  const picker = h("input", { type: "file", hidden: true, onchange });
  const button = h(look, { "aria-label": name, onclick: () => picker.click() }, label);
  return [button, picker];
}
