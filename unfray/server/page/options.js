// The options of a new play, above the message box.

import { $, h } from "./dom.js";
import { t } from "./words.js";

const field = (name, attributes) => h("label", {}, t(name), h("input", { name, ...attributes }));

const OPTIONS = {
  agent: () => [],
  roleplay: () => [
    field("user_role_name", { placeholder: t("client") }),
    field("assistant_role_name", { placeholder: t("specialist") }),
  ],
  writer: () => [], // see book-order.js
};

const inputs = () => [...$("options").querySelectorAll("[name]")];
const propertyOf = (input) => (input.type === "checkbox" ? "checked" : "value");

/** `typed` is what `typedOptions` gave. */
export function drawOptions(thread, typed = {}) {
  $("options").replaceChildren(...(thread.fresh ? OPTIONS[thread.view]() : []));
  for (const input of inputs()) if (input.name in typed) input[propertyOf(input)] = typed[input.name];
}

export const typedOptions = () => Object.fromEntries(inputs().map((input) => [input.name, input[propertyOf(input)]]));

/** As fields of the graph's input. */
export function chosenOptions() {
  const read = { checkbox: (input) => input.checked, number: (input) => input.valueAsNumber };
  const values = inputs().map((input) => [input.name, read[input.type] ? read[input.type](input) : input.value.trim()]);
  return Object.fromEntries(values.filter(([, value]) => value));
}
