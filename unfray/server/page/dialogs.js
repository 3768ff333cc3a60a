// Modal dialogs. The browser keeps the focus in one, closes it on Escape, and then gives the focus back.

import { h, iconButton } from "./dom.js";
import { errorCard } from "./errors.js";
import { t } from "./words.js";

export function openDialog(title, ...body) {
  const head = h("div.dialog-head", {}, h("h2", {}, title), iconButton("close", t("close"), () => dialog.close()));
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, head, body);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A dialog whose main button does `act`. If that fails, it says why and stays open, with all that was typed.
 * Gives whether it was done.
 */
export function formDialog(title, body, label, act, { isDangerous = false } = {}) {
  const complaint = h("div");
  const main = h(isDangerous ? "button.danger" : "button.primary", {}, label);
  const cancel = h("button", { type: "button", autofocus: isDangerous, onclick: () => dialog.close() }, t("cancel"));
  async function onsubmit(event) {
    event.preventDefault();
    main.disabled = true;
    try {
      await act();
      dialog.close("done");
    } catch (error) {
      complaint.replaceChildren(errorCard(error));
      main.disabled = false;
    }
  }
  const dialog = openDialog(title, h("form", { onsubmit }, body, complaint, h("div.buttons", {}, cancel, main)));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "done")));
}

export const confirmed = (title, body, label, act = () => {}) =>
  formDialog(title, body, label, act, { isDangerous: true });
