// The server's nodes as DOM nodes. A node is a string, or `[tag, attributes, ...children]`. No HTML is ever parsed.

import { h, icon } from "./dom.js";
import { link } from "./inline.js";
import { t } from "./words.js";

const MATHML = "http://www.w3.org/1998/Math/MathML";

export function build(node) {
  if (typeof node === "string") return new Text(node);
  const [tag, { style, ...attributes }, ...inner] = node;
  const children = inner.map(build);
  if (tag === "a") return link(attributes.href, children, [attributes.title, attributes.href].join("\n").trim());
  if (tag === "image") return link(attributes.href ?? "", `[${[t("image"), ...inner].join(": ")}]`);
  if (tag === "codeblock") return codeBlock(attributes.label, children);
  if (tag === "table") return h("div.table", { tabindex: 0 }, h("table", {}, children));
  const element = tag.startsWith("m") ? document.createElementNS(MATHML, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (style) element.style.cssText = style; // the content policy forbids the attribute
  if (element.matches(".formula.block")) element.tabIndex = 0; // it may scroll
  for (const child of children) element.append(child);
  return element;
}

function codeBlock(label, children) {
  const head = h("div.code-head", {}, h("span", {}, label), copyButton());
  return h("div.code", {}, head, h("pre", { tabindex: 0, dir: "ltr" }, h("code", {}, children)));
}

function copyButton() {
  const onclick = async ({ currentTarget: button }) => {
    if (!(await copy(button.closest(".code").querySelector("code")))) return;
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  };
  return h("button.quiet", { type: "button", "aria-label": t("copy"), title: t("copy"), onclick }, icon("copy"));
}

/** Browsers offer the clipboard only on localhost and over HTTPS. Elsewhere a selection can still be copied. */
async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    getSelection().selectAllChildren(element);
    return document.execCommand("copy");
  }
}

/**
 * Make the children that follow `after`, or all children, the same as `nodes`. Gives them as they are in the page.
 * What can stay does, and with it the reader's selection, focus and scrolling.
 */
export function patch(parent, nodes, after = null) {
  let old = after ? after.nextSibling : parent.firstChild;
  const placed = nodes.map((node) => {
    const kept = old ? updated(old, node) : parent.appendChild(node);
    old = kept.nextSibling;
    return kept;
  });
  while (old) {
    const next = old.nextSibling;
    old.remove();
    old = next;
  }
  return placed;
}

function updated(old, node) {
  if (old instanceof Text && node instanceof Text) {
    if (!node.data.startsWith(old.data)) old.data = node.data;
    else if (node.length > old.length) old.appendData(node.data.slice(old.length));
  } else if (!isSameElement(old, node)) {
    old.replaceWith(node);
    return node;
  } else if (!old.matches("button")) patch(old, [...node.childNodes]);
  return old;
}

const isSameElement = (old, node) =>
  old.nodeName === node.nodeName &&
  old.attributes.length === node.attributes.length &&
  [...node.attributes].every(({ name, value }) => old.getAttribute(name) === value);
