// The files of a message. Only an image whose bytes are in the message is shown; one at an address is a link.

import { openDialog } from "./dialogs.js";
import { h, icon } from "./dom.js";
import { t } from "./words.js";

export const isPicture = (url) => /^data:image\/(png|jpeg|gif|webp);/.test(url);

export function fileNode({ kind, name = t(kind), text, url = "", unreadable }) {
  if (text != null) return h("details.document", {}, h("summary", {}, name), h("pre", { tabindex: 0 }, text));
  if (isPicture(url)) {
    const picture = () => h("img", { src: url, alt: name });
    return h("button.picture", { onclick: () => openDialog(name, picture()).classList.add("wide") }, picture());
  }
  const link = { href: url, title: url, target: "_blank", rel: "noopener noreferrer" };
  const label = /^https?:\/\//i.test(url) ? h("a", link, name) : h("span", {}, name);
  return h("span.chip", {}, icon("clip"), label, unreadable && h("span.warning", {}, t("noText")));
}
