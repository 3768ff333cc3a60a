"""An outline, read from whatever a model or an author writes: JSON under any usual keys, or Markdown."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from unfray.errors import InputError
from unfray.text import one_line

_KEYS = {
    "title": "title|heading|chapter_title|name|标题|题目|书名|名称|章节标题|章节名称?|小节标题",
    "summary": "summary|description|content|plot|synopsis|摘要|简介|概要|梗概|内容|情节|描述|要点",
    "number": "number|no|index|chapter|序号|编号",
    "chapters": "chapters|sections|directory|outline|contents|toc|章节|目录|大纲|章节列表",
    "sections": "sections|subsections|children|topics|小节|子章节|子目录|知识点",
    "characters": "characters|cast|人物|角色|主要人物|主要角色",
    "name": "name|姓名|名字|名称",
    "description": "description|role|profile|描述|简介|介绍|身份|性格",
    "relations": "relations?|relationships?|关系|人物关系",
    "volume": "volume|卷|卷名",
    "numbered": "numbered",
    "background": "background|背景",
}
_LISTS = ("chapters", "sections", "characters")
_NUMBERING = re.compile(
    r"^(?:(?i:chapter)\s+(\d+)|第\s*([\d一二三四五六七八九十百零]+)\s*[章节回]"
    r"|(\d+)(?:(?:\.[1-9]\d?)+(?! [a-z])|[.、)](?!\d)))[\s:：.、-]*"
)
_ENTRY = re.compile(r"^(?:(#{1,6})\s+|(\s*)(?:[-*+]\s+|(?=\d+[.、)]|(?i:chapter \d)|第.{1,5}章)))(.+)")
_CAST = re.compile(f"(?i)^(main )?({_KEYS['characters']})$")


def _as_heading(line: str) -> str:
    """A line that stands for a heading without being one: `Title: ...`, `Characters:`, `**Chapter 1**`, `一、`."""
    words = line.replace("**", "").strip()
    if titled := re.match(r"(?i)(?:title|书名|标题)\s*[:：]\s*(.+)", words):
        return f"# {titled[1]}"
    chapter = re.match(r"(?i)chapter \d|第.{1,5}章|[一二三四五六七八九十]+、", words) and not line[0].isspace()
    is_heading = chapter or _CAST.match(words.rstrip(":：")) or re.fullmatch(r"\*\*[^*]+\*\*[:：]?\s*", line)
    return f"## {re.sub('^[一二三四五六七八九十]+、', '', words)}" if is_heading else line


def _fields(data: Any, model: type[BaseModel], children: str | None = None) -> Any:
    """A dict under our own keys, from one under others, from `{title: children}`, or from a bare title."""
    first, *_ = (name for name in model.model_fields if name != "number")
    if not isinstance(data, dict):
        return {first: data} if isinstance(data, str) else data
    found = {
        name: next((value for key, value in data.items() if re.fullmatch(_KEYS[name], str(key).strip().lower())), None)
        for name in model.model_fields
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
    return "; ".join(map(str, value)) if isinstance(value, list) else value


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


class Character(BaseModel):
    name: str
    description: str = ""
    relations: str = ""

    @model_validator(mode="before")
    @classmethod
    def _liberally(cls, data: Any) -> Any:
        return _fields(data, cls)

    def line(self) -> str:
        return f"- {self.name}: {' '.join(filter(None, [self.description, self.relations]))}".rstrip(": ")


class Section(BaseModel):
    number: int | None = None
    title: str = Field(min_length=1)
    summary: str = ""
    volume: str = ""  # the whole heading of the volume, part or act that a chapter is in
    numbered: bool = True  # a prologue or an epilogue is not
    sections: list["Section"] = []

    @model_validator(mode="before")
    @classmethod
    def _liberally(cls, data: Any) -> Any:
        fields = _fields(data, cls, "sections")
        if not isinstance(fields, dict):
            return fields
        number = fields.pop("number", "")
        if not str(number).isdecimal():
            fields.setdefault("title", number)  # as in {"chapter": "The storm"}
        title = one_line(str(fields.get("title", "")), 200).strip("#* ")
        found = _NUMBERING.match(title)
        digits = [each for each in (str(number), *(found.groups() if found else ())) if each and each.isdecimal()]
        return fields | {"title": _NUMBERING.sub("", title) or title, "number": int(digits[0]) if digits else None}

    def line(self) -> str:
        return f"{self.title}: {one_line(self.summary, 600)}" if self.summary else self.title


class Outline(BaseModel):
    title: str = ""
    background: str = ""  # premise, world and themes: for the prompts, and no part of the text
    characters: list[Character] = []
    chapters: list[Section] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _liberally(cls, data: Any) -> Any:
        while isinstance(data, dict) and len(data) == 1:
            (inner,) = data.values()
            if not isinstance(inner, dict) or "chapters" not in _fields(inner, cls):
                break
            data = inner  # as in {"outline": {...}}
        return {"chapters": data} if isinstance(data, list) else _fields(data, cls)

    @classmethod
    def from_text(cls, text: str) -> Self | None:
        """From headings and lists. An entry is `title: summary`, and plain lines below it add to the summary."""
        text = "\n".join(map(_as_heading, text.expandtabs(4).splitlines()))
        root = _tree(text)
        titled = len(root["sections"]) == 1 and re.search(r"(?m)^# ", text)
        top = root["sections"][0] if titled else root
        cast = list(filter(_is_cast, top["sections"]))
        chapters = [entry for entry in top["sections"] if not _is_cast(entry)]
        if len(chapters) == 1 and re.fullmatch(_KEYS["chapters"], chapters[0]["title"].lower()):
            chapters = chapters[0]["sections"]
        if not chapters:
            return None
        people = [{"name": one["title"], "description": one["summary"]} for entry in cast for one in entry["sections"]]
        return cls.model_validate({"title": top.get("title", ""), "characters": people, "chapters": chapters})

    @classmethod
    def read(cls, given: Any) -> Self:
        """An author's outline: an object, a dict, or a text of JSON or Markdown."""
        try:
            if not isinstance(given, str):
                return cls.model_validate(given)
            is_json = given.lstrip().startswith(("{", "["))
            found = cls.model_validate_json(given) if is_json else cls.from_text(given)
            if found:
                return found
            cause = "it names no chapter. Give each a heading, such as '## The storm'"
        except ValidationError as error:
            first = error.errors()[0]
            cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"The outline cannot be read: {cause}.")

    def walk(self) -> Iterator[tuple[tuple[int, ...], Section]]:
        """Every entry in reading order, with its number, such as (2, 1)."""

        def below(sections: list[Section], above: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Section]]:
            for number, section in enumerate(sections, 1):
                yield (*above, number), section
                yield from below(section.sections, (*above, number))

        return below(self.chapters, ())

    def labels(self) -> list[str]:
        """What each chapter is called: its number, or its title if it has none. No two are alike."""
        labels: dict[str, None] = {}
        numbers = count(1)
        for chapter in self.chapters:
            label = str(next(numbers)) if chapter.numbered else chapter.title
            while not chapter.numbered and (label in labels or label[0].isdecimal()):
                label = f"+{label}"
            labels[label] = None
        return list(labels)

    def as_markdown(self) -> str:
        """For an author to edit; `read` takes it back."""
        parts = [f"# {self.title}"]
        if self.characters:
            parts += ["## Characters", "\n".join(each.line() for each in self.characters)]
        for at, entry in self.walk():
            parts += [f"{'#' * (len(at) + 1)} {entry.title}", entry.summary]
        return "\n\n".join(filter(None, parts)) + "\n"
