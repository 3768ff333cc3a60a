// Building and updating elements. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

/** `h("a.link", {href, onclick}, ...children)`. Attributes and children that are false or null are left out. */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** A text that stays the same keeps its node, and so a click or a selection that has begun on it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawn = new WeakMap();

/**
 * Make a parent's children match `items`, keeping the nodes that can stay, and so their focus, selection and folds.
 * An item is `{key, from, make, update}`. When a value in `from` changes, its node is updated, or else made anew.
 */
export function sync(parent, items) {
  const before = drawn.get(parent) ?? new Map();
  const now = new Map();
  for (const { key, from = [], make, update } of items.filter(Boolean)) {
    const old = before.get(key);
    const same = old?.from.length === from.length && from.every((value, at) => value === old.from[at]);
    const node = old && (same || update) ? old.node : make();
    if (!same) update?.(node);
    now.set(key, { node, from });
  }
  const nodes = new Set([...now.values()].map(({ node }) => node));
  for (const child of [...parent.children]) if (!nodes.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, now);
}

const ICONS = {
  menu: "M4 7h16M4 12h16M4 17h16",
  download: "M12 4v11m-4-4 4 4 4-4M5 19h14",
  bin: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
  clip: "m19 11-7 7a4.5 4.5 0 0 1-6.5-6.5l7-7a3 3 0 0 1 4.5 4.3l-7 7a1.5 1.5 0 0 1-2.2-2.2L14 7.5",
  up: "M12 19V5m-6 6 6-6 6 6",
  stop: "M8 8h8v8H8zM10 10h4v4h-4zM12 10v4",
  close: "m7 7 10 10M17 7 7 17",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  done: "m5 13 4 4L19 7",
  down: "M12 5v14m-6-6 6 6 6-6",
  back: "M19 12H5m6-6-6 6 6 6",
  pen: "m4 20 1-4L16 5a2.1 2.1 0 0 1 3 3L8 19zM14 7l3 3",
  again: "M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 4v4.5h-4.5",
  eraser: "M9 19h11M9 19l-5-5 9.5-9.5 6.5 6.5-8 8M8.5 9.5l6.5 6.5",
  upload: "M12 15V4M8 8l4-4 4 4M5 19h14",
  memory: "M7 4h10v16l-5-4-5 4z",
  person: "M12 12a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7M5 20c0-6 14-6 14 0",
  temporary: "M7 4h10M7 20h10M8 4c0 6 8 10 8 16M16 4c0 6-8 10-8 16",
  agent: "M4 5h16v11h-9l-4 4v-4H4z",
  roleplay: "M3 4h12v8H8l-3 3v-3H3zM18 9h3v9h-2v3l-3-3h-6v-3",
  writer: "M12 7C10 5 6 5 3 5v13c3 0 7 0 9 2 2-2 6-2 9-2V5c-3 0-7 0-9 2v13",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", Object.hasOwn(ICONS, name) ? ICONS[name] : ICONS.agent);
  svg.append(path);
  return svg;
}

export const iconButton = (name, label, onclick) =>
  h("button.quiet.icon", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

/** Safari ends a composition before its Enter arrives, and marks that key only by the code 229. */
export const composing = (event) => event.isComposing || event.keyCode === 229;
