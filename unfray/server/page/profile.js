// What is known of the user: each fact with its source, to correct or delete.

import { get, put, remove } from "./api.js";
import { confirmed, formDialog, openDialog } from "./dialogs.js";
import { h, iconButton } from "./dom.js";
import { errorCard } from "./errors.js";
import { threadAddress } from "./route.js";
import { t, timeNode } from "./words.js";

const isUser = (name) => ["user", "用户"].includes(name.toLowerCase());

export function openProfile() {
  const list = h("div.profile", { "aria-busy": "true" });
  const add = h("button", { onclick: () => addFact().then(draw) }, t("addFact"));
  const dialog = openDialog(t("memory"), h("p.remark", {}, t("memoryNote")), list, h("div.buttons", {}, add));
  dialog.classList.add("wide");
  dialog.addEventListener("click", ({ target }) => target.closest("a") && dialog.close());

  async function draw() {
    list.replaceChildren(...(await get(["profile"]).then(entities, (error) => [errorCard(error)])));
    list.setAttribute("aria-busy", "false");
    if (!dialog.contains(document.activeElement)) add.focus(); // the pressed button is gone
  }

  function entities(facts) {
    if (!facts.length) return [h("p", {}, t("noFacts"))];
    const userFirst = facts.toSorted((one, other) => isUser(other.name) - isUser(one.name));
    return [...Map.groupBy(userFirst, ({ name }) => name)].flatMap(([name, own]) => [
      h("h3", {}, isUser(name) ? t("human") : name),
      h("ul", {}, own.map((fact) => factRow(fact, draw))),
    ]);
  }

  draw();
}

/** An entity that was only named has no attribute. */
function factRow(fact, draw) {
  const { attribute, value, thread_id: id, position, title, time } = fact;
  const source = id ? h("a.source", { href: threadAddress(id, position) }, title || id) : h("span", {}, t("corrected"));
  const label = (action) => `${t(action)}: ${attribute || fact.name}`;
  return h(
    "li.fact",
    {},
    h("span.attribute", {}, attribute || t("onlyNamed")),
    h("div", {}, h("p", {}, value), h("p.origin", {}, source, timeNode(time))),
    attribute ? iconButton("pen", label("correct"), () => correctFact(fact).then(draw)) : h("span"),
    iconButton("bin", label("delete"), () => deleteFact(fact).then(draw)),
  );
}

const input = (attributes) => h("input", { required: true, maxlength: 200, pattern: String.raw`.*\S.*`, ...attributes });

function correctFact({ name, attribute, value }) {
  const field = input({ value, autofocus: true });
  const act = () => put(["profile"], { name, attribute, value: field.value });
  const done = formDialog(t("correct"), h("label", {}, attribute, field), t("save"), act);
  field.select();
  return done;
}

function addFact() {
  const [attribute, value] = [input({ autofocus: true }), input()];
  const body = [h("label", {}, t("attribute"), attribute), h("label", {}, t("value"), value)];
  const act = () => put(["profile"], { name: "User", attribute: attribute.value, value: value.value });
  return formDialog(t("addFact"), body, t("save"), act);
}

function deleteFact({ name, attribute, value }) {
  const body = [h("blockquote", {}, attribute ? `${attribute}: ${value}` : name), h("p", {}, t("deleteFactNote"))];
  const act = () => remove(["profile"], { name, attribute: attribute || null });
  return confirmed(t("reallyDeleteFact"), body, t("delete"), act);
}
