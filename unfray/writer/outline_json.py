"""An author's outline, from JSON or a dict. What stands under a key that we do not know becomes a note."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from unfray.writer.headings import read_heading
from unfray.writer.outline_cast import read_cast
from unfray.writer.outline_lines import line_of, title_and_summary
from unfray.writer.outline_text import entry
from unfray.writer.outline_words import KEYS, topic_of

Fields = dict[str, Any]


def read_json(data: Any, kind: str | None) -> Fields:
    """The fields of an `Outline`."""
    while isinstance(data, dict) and len(data) == 1:
        (inner,) = data.values()
        if not isinstance(inner, dict) or not (_key(inner, "chapters") or _key(inner, "volumes")):
            break
        data = inner  # as in {"outline": {...}}
    rest = {"chapters": data} if isinstance(data, list) else dict(data)
    title, people = _words(_take(rest, "title")), _take(rest, "characters")
    listed = []
    for key in list(rest):  # in the author's order, for a prologue may have a key of its own
        heading = read_heading(str(key).strip())
        if heading and not heading.runs_on:
            listed.append({key: rest.pop(key)})
        elif isinstance(rest[key], list | dict) and (_key({key: 0}, "chapters") or _key({key: 0}, "volumes")):
            listed += _items(rest.pop(key))
    is_novel = kind == "novel" if kind else bool(people) or any(topic_of(str(key)) == "story" for key in rest)
    background = [_words(_take(rest, "background")), *_notes(rest)]
    cast = [_character(person) for person in _items(people)]
    chapters = list(_chapters(listed, "", background, is_novel=is_novel))
    return {
        "title": title,
        "background": "\n\n".join(filter(None, background)),
        "characters": cast,
        "chapters": chapters,
    }


def _chapters(items: list[Any], volume: str, background: list[str], *, is_novel: bool) -> Iterator[Fields]:
    for item in items:
        rest = _named(item, "title", "sections")
        line = line_of(0, _words(rest.get(_key(rest, "title"), "")))
        inner = next(
            (key for key in rest if isinstance(rest[key], list | dict) and _holds_chapters(key, line.rank)), None
        )
        if inner is None:
            chapter = _section(rest, is_novel=is_novel, is_chapter=True)
            yield chapter | {"volume": chapter["volume"] or volume}
            continue
        below = _items(rest.pop(inner))
        name = " ".join(filter(None, (_words(_take(rest, field)) for field in ("volume", "number", "title"))))
        if notes := _notes(rest):
            background.append("\n".join([name, *notes]))
        yield from _chapters(below, name, background, is_novel=is_novel)


def _holds_chapters(key: object, rank: str | None) -> bool:
    return bool(re.fullmatch("chapters|章节|章节列表", str(key).lower())) or (rank == "volume" and key == "sections")


def _section(rest: Fields, *, is_novel: bool, is_chapter: bool = False) -> Fields:
    title, number = _words(_take(rest, "title")), _words(_take(rest, "number"))
    if not number.isdecimal():  # as in {"chapter": "The storm"}
        title, number = f"{number} {title}".strip(), ""
    line = line_of(0, "# " + " ".join(title.lstrip("# ").split()))
    name, said = title_and_summary(line) if title and not line.has_bare_number else (title, "")
    numbered = _take(rest, "numbered")
    if numbered is None:
        numbered = not (is_chapter and line.rank == "unnumbered")
    summary, volume = _words(_take(rest, "summary")), _words(_take(rest, "volume"))
    sections = [] if is_novel else _items(_take(rest, "sections"))
    below = _items(_take(rest, "sections"))
    return entry(
        name or (number and f"Chapter {number}"),
        "\n".join(filter(None, [said, summary, *map(_words, below), *_notes(rest)])),
        number=int(number[:9]) if number else line.ordinal if numbered and line.rank == "chapter" else None,
        volume=volume,
        numbered=numbered,
        sections=[_section(_named(each, "title", "sections"), is_novel=False) for each in sections],
    )


def _character(person: Any) -> Fields:
    if isinstance(person, str) and (found := read_cast(None, [line_of(0, f"- {person}")])[0]):
        return found[0]
    rest = _named(person, "name", "description")
    name, relations = _words(_take(rest, "name")), _words(_take(rest, "relations"))
    description = "; ".join(filter(None, [_words(_take(rest, "description")), *_notes(rest)]))
    return {"name": name, "description": description, "relations": relations}


def _named(item: Any, name: str, children: str) -> Fields:
    """A copy of a dict, or one made from a bare name or from `{name: contents}`."""
    if isinstance(item, BaseModel):
        return item.model_dump()
    if not isinstance(item, dict):
        return {name: item}
    if len(item) != 1 or any(_key(item, field) for field in (name, "number", "summary")):
        return dict(item)
    ((key, value),) = item.items()
    if isinstance(value, dict) and any(_key(value, field) for field in (name, "summary", "description", "chapters")):
        rest = dict(value)
        return {name: f"{key} {_words(_take(rest, name))}".strip()} | rest
    return {name: key, children if isinstance(value, list | dict) else "description": value}


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [{key: item} for key, item in value.items()]
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _key(data: Fields, field: str) -> Any:
    return next((key for key in data if re.fullmatch(KEYS[field], str(key).strip().lower())), None)


def _take(data: Fields, field: str) -> Any:
    return data.pop(_key(data, field), None)


def _notes(data: Fields) -> list[str]:
    return [f"{key}: {words}" for key, value in data.items() if (words := _words(value))]


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(_notes(value))
    if isinstance(value, list):
        return "; ".join(filter(None, map(_words, value)))
    return "" if value is None else str(value).strip()
