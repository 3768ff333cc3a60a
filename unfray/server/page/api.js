// The server's routes. A path is given as its parts.

import { Failure } from "./errors.js";
import { parse } from "./json.js";

// Not the document's own address, which may hold a key: fetch refuses such a URL.
const ROOT = location.origin + location.pathname;

const STATUS_CODES = { 401: "not_signed_in", 413: "too_large", 502: "offline", 503: "offline", 504: "offline" };

export function address(parts, query = {}) {
  const url = new URL(parts.map(encodeURIComponent).join("/"), ROOT);
  for (const [name, value] of Object.entries(query)) if (value != null) url.searchParams.set(name, value);
  return url.href;
}

function offline() {
  throw new Failure("offline");
}

/** An error with no code comes from a proxy. */
async function request(url, options) {
  const response = await fetch(url, options).catch(offline);
  if (response.ok) return response;
  const { detail, code } = await response.json().catch(() => ({}));
  const said = Array.isArray(detail) ? detail.map(({ loc, msg }) => `${loc.at(-1) ?? ""}: ${msg}`).join("\n") : detail;
  throw new Failure(code ?? STATUS_CODES[response.status], said || `HTTP ${response.status}`);
}

async function call(url, options) {
  const text = await (await request(url, options)).text().catch(offline);
  return text ? parse(text) : null;
}

const withJson = (method) => (parts, body) =>
  call(address(parts), { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body ?? {}) });

export const get = (parts, query) => call(address(parts, query));
export const remove = (parts, query) => call(address(parts, query), { method: "DELETE" });
export const upload = (parts, file) => call(address(parts), { method: "POST", body: file });
export const post = withJson("POST");
export const put = withJson("PUT");
export const patch = withJson("PATCH");

/** The events of a thread's runs after a number, each as `{id, event, data}`, until no run is in progress. */
export async function* events(id, after, signal, opened) {
  const response = await request(address(["threads", id, "events"], { after }), { signal });
  opened();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let fields = {};
  try {
    for (;;) {
      const { value, done } = await reader.read().catch(offline);
      if (done) return;
      const lines = value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const line of lines) {
        const [, name, text] = /^(id|event|data): (.*)$/s.exec(line) ?? [];
        if (name) fields[name] = text;
        if (name !== "data") continue;
        yield { id: Number(fields.id), event: fields.event, data: parse(fields.data) };
        fields = {};
      }
    }
  } finally {
    reader.cancel().catch(() => {}); // it has broken already
  }
}
