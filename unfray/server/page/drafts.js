// What is typed and not yet sent. It survives a reload, and goes when its tab is closed.

const held = new Map();
let prefix = "";

/** Another user of this tab, or another server behind this host, has other drafts. */
export function startDrafts(userId) {
  prefix = `unfray ${location.pathname} ${userId} `;
}

export function readDraft(key) {
  try {
    if (!held.has(key)) held.set(key, JSON.parse(sessionStorage.getItem(prefix + key)));
  } catch {
    held.set(key, null); // the browser allows no storage
  }
  return held.get(key);
}

/** With null, the draft is dropped. If the browser has no room for it, `smaller` is kept for a reload instead. */
export function writeDraft(key, value, smaller = null) {
  held.set(key, value);
  for (const kept of [value, smaller, null]) {
    try {
      if (kept === null) sessionStorage.removeItem(prefix + key);
      else sessionStorage.setItem(prefix + key, JSON.stringify(kept));
      return;
    } catch {
      continue;
    }
  }
}

/** A thread's drafts have keys that begin with its id and a slash, which no id holds. */
export function dropDrafts(start) {
  for (const key of [...held.keys(), ...storedKeys()]) if (key.startsWith(start)) writeDraft(key, null);
}

function storedKeys() {
  try {
    return Object.keys(sessionStorage).flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []));
  } catch {
    return [];
  }
}

/** Have a field keep what is typed into it, for as long as it starts from the same text. */
export function keeping(key, field) {
  const original = field.value;
  const draft = readDraft(key);
  if (draft?.original === original) field.value = draft.value;
  field.addEventListener("input", () => writeDraft(key, { original, value: field.value }));
  return field;
}
