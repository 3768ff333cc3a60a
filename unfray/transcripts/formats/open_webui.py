"""Open WebUI's export. Reasoning and tool calls are `<details>` in an answer, or in newer ones items of `output`."""

import html
import json
import re
from contextlib import suppress
from typing import Any

from unfray.messages.marks import as_json
from unfray.transcripts.account import Account, is_within
from unfray.transcripts.conversation import Draft, Record, calling, marker, said
from unfray.transcripts.formats import responses
from unfray.transcripts.formats.trees import live_branch

NAME = "Open WebUI"

_OPENING = re.compile(r'<details type="(reasoning|tool_calls)"((?: \w+="[^"]*+")*+)>')
_ATTRIBUTE = re.compile(r'(\w++)="([^"]*+)"')


def recognises(record: Record) -> bool:
    chat = record["chat"] if isinstance(record.get("chat"), dict) else record
    has_history = isinstance(chat.get("history"), dict) and isinstance(chat["history"].get("messages"), dict)
    return has_history or (chat is not record and isinstance(chat.get("messages"), list))


def read(record: Record, account: Account) -> Draft:
    chat = record.get("chat") or record  # older exports have no wrapper
    history, messages = chat.pop("history", None) or {}, chat.pop("messages", None) or []  # the list repeats a branch
    if nodes := history.pop("messages", None):
        texts = {str(node.get("content")) for node in nodes.values()}
        strays = sum(bool(each.get("content")) and str(each["content"]) not in texts for each in messages)
        account.leave("a text in 'messages' that 'history' lacks", strays)
        messages = live_branch(nodes, history.get("currentId"), "parentId", lambda m: m.get("timestamp"), account)
    account.leave_rest(history, "history")
    prompt = (chat.get("params") or {}).pop("system", None) or chat.get("system")
    if chat.get("system") == prompt:
        chat.pop("system", None)
    records = [said("system", prompt, time=messages and messages[0].get("timestamp"))]
    for message in messages:
        records += _records(message, account)
        account.leave_rest(message, "messages")
    titles = [record.pop("title", None), chat.pop("title", None)]
    first_id = messages and f"{messages[0].get('id')} {messages[0].get('timestamp')}"
    return Draft(records, titles[0] or titles[1], record.get("id") or chat.get("id") or first_id)


def _records(message: Record, account: Account) -> list[Record]:
    role, content, time = message.pop("role"), message.pop("content", None) or "", message.get("timestamp")
    files = [_file(file, account) for file in message.pop("files", None) or ()]
    if role != "assistant" or not isinstance(content, str):
        return [said(role, [*(content if isinstance(content, list) else [content]), *files], time=time)]
    records = [each for item in message.pop("output", None) or () for each in responses.read(item, account, time)]
    if not any(record["content"] and record["role"] == "assistant" for record in records):
        records = _with_details(content, time) if content else records
    elif not is_within(_words(_with_details(content, time)), _words(records)):
        account.leave("an answer's 'content' that differs from its 'output'")
    return [*records, said(role, files, time=time)]


def _words(records: list[Record]) -> str:
    return "".join(record["content"] for record in records if record["role"] == "assistant")


def _file(file: Record, account: Account) -> Any:
    if str(file.get("url")).startswith("data:image/"):
        return {"type": "image_url", "image_url": {"url": file["url"]}}
    with suppress(KeyError, TypeError):
        if text := file["file"]["data"]["content"]:
            return f"[{file.get('name')}]\n{text}"
    account.leave("an attached file, of which only the name is kept")
    return marker("image" if file.get("type") == "image" else "file", file.get("name"))


def _with_details(text: str, time: Any) -> list[Record]:
    records, start = [], 0
    for opening in _OPENING.finditer(text):
        if opening.start() < start or _is_quoted(text[start : opening.start()]):
            continue
        records.append(said("assistant", text[start : opening.start()].strip(), time=time))
        end = end if (end := text.find("</details>", opening.end())) >= 0 else len(text)
        inner, start = text[opening.end() : end], end + len("</details>")
        if opening[1] == "reasoning":
            thought = re.sub(r"(?m)^> ?", "", html.unescape(inner.split("</summary>", 1)[-1]))
            records.append(said("assistant", time=time, thought=thought))
        else:
            call = {name: _decoded(value) for name, value in _ATTRIBUTE.findall(opening[2])}
            records.append(calling(call.get("name", ""), call.get("arguments"), call.get("id"), time=time))
            if "result" in call:
                records.append(said("tool", call["result"], time=time, tool_call_id=call.get("id")))
    return [*records, said("assistant", text[start:].strip() if start else text, time=time)]


def _is_quoted(before: str) -> bool:
    """Whether code is open after this text."""
    return before.endswith("`") or before.count("```") % 2 == 1


def _decoded(attribute: str) -> str:
    text = html.unescape(attribute)
    with suppress(ValueError):
        return value if isinstance(value := json.loads(text), str) else as_json(value)
    return text
