// Reading a LangChain message, and putting one together from its chunks.

const FILE = /^\[([^\n]{1,255})\]\n/; // how the text of a document begins
const MEDIA = /^(image|audio|video|file|image_url|input_audio|video_url)$/;

export const marksOf = (message) => message.response_metadata ?? {};

export function timeOf(message) {
  const given = (message.metadata ?? message.additional_kwargs?.metadata)?.timestamp;
  return [given, marksOf(message).timestamp].find((time) => typeof time === "string" && !isNaN(new Date(time)));
}

/**
 * Each as `{part, isFile, name}`. The server notes which parts it has attached.
 * Without that note, a text file is known by its form, unless it stands first, where typed words do.
 */
function partsOf(message) {
  const given = Array.isArray(message.content) ? message.content : [message.content ?? ""];
  const names = marksOf(message).attached;
  return given.map((each, at) => {
    const part = typeof each === "string" ? { type: "text", text: each } : each;
    const name = names?.[at - (given.length - names.length)];
    const mayBeDocument = names ? name !== undefined : message.type === "human" && at > 0;
    const isFile = MEDIA.test(part.type) || (mayBeDocument && FILE.test(part.text ?? ""));
    return { part, isFile, name };
  });
}

export function textOf(message) {
  const said = partsOf(message).filter(({ part, isFile }) => typeof part.text === "string" && !isFile);
  return said.map(({ part }) => part.text).join(/^ai/i.test(message.type) ? "" : "\n");
}

export function reasoningOf(message) {
  const { reasoning_content, reasoning } = message.additional_kwargs ?? {};
  const inParts = partsOf(message).map(({ part }) => part.reasoning ?? part.thinking);
  return [reasoning_content || reasoning, ...inParts].filter((thought) => typeof thought === "string").join("");
}

/** Each is `{kind, name}`, with its `text` or `url` if it has one, and whether it is `unreadable`. */
export function filesOf(message) {
  return partsOf(message).flatMap(({ part, isFile, name }) => {
    if (!isFile) return [];
    const [heading, named] = FILE.exec(part.text ?? "") ?? [];
    if (heading) return { kind: "file", name: name ?? named, text: part.text.slice(heading.length) };
    const own = part[part.type];
    const url = part.base64 ? `data:${part.mime_type};base64,${part.base64}` : (part.url ?? own?.url ?? own);
    return {
      kind: part.type.replace(/_url|input_/, ""),
      name: name ?? part.extras?.filename ?? own?.filename,
      url: typeof url === "string" ? url : "",
      unreadable: "unreadable" in part,
    };
  });
}

export const callsOf = (message) => [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])];

/** A new message: the one so far, if any, and a chunk more. */
export function grown(message, chunk, marks) {
  const calls = (message?.tool_calls ?? []).map((call) => ({ ...call }));
  for (const { index, id, name, args } of chunk.tool_call_chunks ?? []) {
    const begun = calls.find((call) => index != null && call.index === index);
    if (begun) begun.args += args ?? "";
    else calls.push({ index, id, name, args: args ?? "" });
  }
  return {
    type: "ai",
    id: chunk.id,
    content: (message ? textOf(message) : "") + textOf(chunk),
    additional_kwargs: { reasoning_content: (message ? reasoningOf(message) : "") + reasoningOf(chunk) },
    tool_calls: calls,
    response_metadata: marks,
  };
}
