// Links, wherever their address comes from.

import { h } from "./dom.js";

/** A link if the address is http(s), and else only its label. */
export function link(href, label, title = href) {
  if (!/^https?:\/\//i.test(href)) return h("span", {}, label);
  return h("a", { href, title, target: "_blank", rel: "noopener noreferrer" }, label);
}
