"""An outline in a model's reply, which is read leniently: JSON under any usual keys, or Markdown."""

import re
from collections.abc import Collection
from typing import Any

from unfray.text import one_line
from unfray.writer.outline_words import KEYS

_LISTS = ("chapters", "sections", "characters")
_NUMBERING = re.compile(
    r"^(?:(?i:chapter)\s+(\d+)|第\s*([\d一二三四五六七八九十百零]+)\s*[章节回]"
    r"|(\d+)(?:(?:\.[1-9]\d?)+(?! [a-z])|[.、)](?!\d)))[\s:：.、-]*"
)
_ENTRY = re.compile(r"^(?:(#{1,6})\s+|(\s*)(?:[-*+]\s+|(?=\d+[.、)]|(?i:chapter \d)|第.{1,5}章)))(.+)")
_CAST = re.compile(f"(?i)^(main )?({KEYS['characters']})$")


def _as_heading(line: str) -> str:
    """A line that stands for a heading without being one: `Title: ...`, `Characters:`, `**Chapter 1**`, `一、`."""
    words = line.replace("**", "").strip()
    if titled := re.match(r"(?i)(?:title|书名|标题)\s*[:：]\s*(.+)", words):
        return f"# {titled[1]}"
    chapter = re.match(r"(?i)chapter \d|第.{1,5}章|[一二三四五六七八九十]+、", words) and not line[0].isspace()
    is_heading = chapter or _CAST.match(words.rstrip(":：")) or re.fullmatch(r"\*\*[^*]+\*\*[:：]?\s*", line)
    return f"## {re.sub('^[一二三四五六七八九十]+、', '', words)}" if is_heading else line


def fields_of(data: Any, names: Collection[str], children: str | None = None) -> Any:
    """A dict under our own keys, from one under others, from `{title: children}`, or from a bare title."""
    first, *_ = (name for name in names if name != "number")
    if not isinstance(data, dict):
        return {first: data} if isinstance(data, str) else data
    found = {
        name: next((value for key, value in data.items() if re.fullmatch(KEYS[name], str(key).strip().lower())), None)
        for name in names
    }
    if found[first] is None and len(data) == 1 and not any(found.values()):
        ((found[first], value),) = data.items()
        if children:
            found[children if isinstance(value, list | dict) else "summary"] = value
        else:
            found["description"] = value
    return {name: _shaped(name, value) for name, value in found.items() if value is not None}


def _shaped(name: str, value: Any) -> Any:
    """A list where the field holds one, and otherwise a text in place of a list or a dict."""
    if name in _LISTS:
        return [{key: item} for key, item in value.items()] if isinstance(value, dict) else value
    if isinstance(value, dict):
        return "; ".join(f"{key}: {item}" for key, item in value.items())
    if isinstance(value, list):
        return "; ".join(map(str, value))
    return value.strip() if isinstance(value, str) else value


def _tree(text: str) -> dict[str, Any]:
    """Headings and list items, nested under a root without a title."""
    root: dict[str, Any] = {"sections": []}
    path: list[tuple[int, dict[str, Any]]] = [(0, root)]
    summaries: list[tuple[dict[str, Any], list[str]]] = []  # each entry, with the lines of its summary
    for line in text.splitlines():
        if found := _ENTRY.match(line):
            hashes, indent, words = found[1], found[2], found[3].replace("**", "").strip()
            depth = len(hashes) if hashes else 7 + len(indent) + bool(re.match(r"\d+\.\d", words))
            numbering = _NUMBERING.match(words)
            start = numbering.end() if numbering else 0
            title, *rest = [words[start:]] if hashes else re.split(r": |：| [-–—] ", words[start:], maxsplit=1)
            path = [step for step in path if step[0] < depth]
            entry: dict[str, Any] = {"title": words[:start] + title, "sections": []}
            path[-1][1]["sections"].append(entry)
            path.append((depth, entry))
            summaries.append((entry, rest))
        elif len(path) > 1 and not line.startswith("```"):
            summaries[-1][1].append(line.strip())
    for entry, lines in summaries:
        entry["summary"] = " ".join(filter(None, lines)).strip()
    return root


def _is_cast(entry: dict[str, Any]) -> bool:
    return bool(_CAST.match(entry["title"].strip(":： ")) and entry["sections"])


def section_fields(data: Any, names: Collection[str]) -> Any:
    """With the number taken out of the title."""
    fields = fields_of(data, names, "sections")
    if not isinstance(fields, dict):
        return fields
    number = fields.pop("number", "")
    if not str(number).isdecimal():
        fields.setdefault("title", number)  # as in {"chapter": "The storm"}
    if "volume" in fields:
        fields["volume"] = str(fields["volume"])
    title = one_line(str(fields.get("title", "")), 200).strip("#* ")
    found = _NUMBERING.match(title)
    digits = [each for each in (str(number), *(found.groups() if found else ())) if each and each.isdecimal()]
    return fields | {"title": _NUMBERING.sub("", title) or title, "number": int(digits[0]) if digits else None}


def outline_fields(data: Any, names: Collection[str]) -> Any:
    while isinstance(data, dict) and len(data) == 1:
        (inner,) = data.values()
        if not isinstance(inner, dict) or "chapters" not in fields_of(inner, names):
            break
        data = inner  # as in {"outline": {...}}
    return {"chapters": data} if isinstance(data, list) else fields_of(data, names)


def read_reply(text: str) -> dict[str, Any] | None:
    """From headings and lists. An entry is `title: summary`, and plain lines below it add to the summary."""
    text = "\n".join(map(_as_heading, text.expandtabs(4).splitlines()))
    root = _tree(text)
    titled = len(root["sections"]) == 1 and re.search(r"(?m)^# ", text)
    top = root["sections"][0] if titled else root
    cast = list(filter(_is_cast, top["sections"]))
    chapters = [entry for entry in top["sections"] if not _is_cast(entry)]
    if len(chapters) == 1 and re.fullmatch(KEYS["chapters"], chapters[0]["title"].lower()):
        chapters = chapters[0]["sections"]
    people = [{"name": one["title"], "description": one["summary"]} for entry in cast for one in entry["sections"]]
    return {"title": top.get("title", ""), "characters": people, "chapters": chapters} if chapters else None
