"""An outline as Markdown for its author to edit. Reading it gives the same outline, whatever its words are.

Chapters carry no numbers, so that one can be added, moved or deleted. A heading that would be taken for something else
gets a mark such as `{chapter}`, and notes that would be taken for structure are quoted.
"""

import re
from collections.abc import Iterator
from typing import Any

from unfray.text import Phrase
from unfray.writer.headings import unwrapped
from unfray.writer.outline_cast import read_cast
from unfray.writer.outline_lines import Line, line_of, lines_of, title_and_summary

_CAST = Phrase("Characters", "人物")
_RELATIONS = Phrase("Relations: ", "关系：")
_UNSAFE = re.compile(r"&(?=#)|[\x00-\x08\x0a-\x1f\x85\u2028\u2029\ufeff\u200b]|^\s|\s\Z")


def as_markdown(outline: dict[str, Any]) -> str:
    parts = [
        _heading(1, outline["title"], "title") if outline["title"] else "",
        _notes(outline["background"], quoted=True),
    ]
    if people := outline["characters"]:
        like = "".join(person["name"] for person in people)
        parts += [f"## {_CAST.like(like)}", "\n".join(_character(person, like) for person in people)]
    has_volumes = any(chapter["volume"] for chapter in outline["chapters"])
    volume = ""
    for chapter in outline["chapters"]:
        if chapter["volume"] and chapter["volume"] != volume:
            parts.append(_heading(2, chapter["volume"], "volume"))
        volume = chapter["volume"]
        level, role = 3 if volume else 2, "chapter" if chapter["numbered"] else "unnumbered"
        is_outside = has_volumes and not volume and chapter["numbered"]
        parts += [_heading(level, chapter["title"], role, marked=is_outside), *_below(chapter, level)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _below(entry: dict[str, Any], level: int) -> Iterator[str]:
    yield _notes(entry["summary"])
    for section in entry["sections"]:
        yield f"{'#' * (level + 1)} § {_title(section['title'])}"
        yield from _below(section, level + 1)


def _heading(level: int, title: str, role: str, *, marked: bool = False) -> str:
    words = _title(title)
    plain = f"{'#' * level} {words}"
    line = line_of(0, plain)
    is_clear = not line.role and not line.topic and title_and_summary(line) == (words, "") and words == unwrapped(words)
    if role in ("title", "chapter"):
        is_clear = is_clear and not line.heading and "《" not in words[:1]
    else:
        is_clear = is_clear and line.rank == role
    return plain if is_clear and not marked else f"{plain} {{{role}}}"


def _title(title: str) -> str:
    return re.sub(r"[#}]\Z", _entity, _escaped(title))


def _notes(text: str, *, quoted: bool = False) -> str:
    if not text:
        return ""
    inner = text.strip("\n")
    before = len(text) - len(text.lstrip("\n"))
    rows = [_escaped(row, is_indented=at > 0) for at, row in enumerate(inner.split("\n"))]
    rows = ("&#10;" * before + "\n".join(rows) + "&#10;" * (len(text) - before - len(inner))).split("\n")
    lines = lines_of("\n".join(rows))
    if not quoted and [line.raw for line in lines] == rows and all(map(_is_note, lines)):
        return "\n".join(rows)
    return "\n".join(f"> {row}".rstrip() for row in rows)


def _is_note(line: Line) -> bool:
    is_plain = line.form == "plain" and not (line.role or line.heading or line.topic)
    return not line.raw or (is_plain and "|" not in line.raw and "\t" not in line.raw)


def _character(person: dict[str, str], like: str) -> str:
    """In the plainest form that reads back."""
    fields = {key: _escaped(words) for key, words in person.items()}
    for name in (fields["name"], f"`{fields['name']}`"):
        text = _item(fields | {"name": name}, like)
        lines = lines_of(f"- Another\n{text}")
        is_structure = any(line.role or line.heading for line in lines) or any(line.topic for line in lines[1:2])
        if not is_structure and "|" not in text and "\t" not in text and read_cast(None, lines)[0][1:] == [fields]:
            return text
    fields = {key: re.sub(r"[\W_]", _entity, words) for key, words in person.items()}
    return _item(fields | {"name": f"`{fields['name']}`"}, like)


def _item(person: dict[str, str], like: str) -> str:
    relations = f"\n  - {_RELATIONS.like(like)}{person['relations']}" if person["relations"] else ""
    colon = ":" if person["description"] or len(person["name"]) > 12 else ""
    return f"- {person['name']}{colon} {person['description']}".rstrip() + relations


def _escaped(words: str, *, is_indented: bool = False) -> str:
    """With what a line cannot hold as Markdown's `&#10;`."""
    body = words.lstrip(" ") if is_indented and words.strip(" ") else words
    return words[: len(words) - len(body)] + _UNSAFE.sub(_entity, body)


def _entity(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"
