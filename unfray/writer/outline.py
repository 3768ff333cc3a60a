"""An outline: the book's title, background and characters, and its chapters with their sections."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from unfray.errors import InputError
from unfray.text import one_line
from unfray.writer.headings import read_heading
from unfray.writer.outline_json import read_json
from unfray.writer.outline_markdown import as_markdown
from unfray.writer.outline_replies import fields_of, outline_fields, read_reply, section_fields
from unfray.writer.outline_text import UnclearOutline, entry, read_text, without_fence

__all__ = ["Character", "Outline", "Section", "UnclearOutline"]


class Character(BaseModel):
    name: str
    description: str = ""
    relations: str = ""

    @model_validator(mode="before")
    @classmethod
    def _liberally(cls, data: Any) -> Any:
        return data if _has_all_fields(data, cls) else fields_of(data, cls.model_fields)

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
        return data if _has_all_fields(data, cls) else section_fields(data, cls.model_fields)

    @property
    def is_untitled(self) -> bool:
        """Whether its title is only the author's number for it, such as "第三章"."""
        heading = read_heading(self.title)
        if not heading or heading.rest or not self.numbered:
            return False
        return heading.rank in ("chapter", "section") or (heading.rank == "number" and heading.number == self.number)

    def line(self, limit: int | None = 600) -> str:
        """The title and the summary, which is whole if there is no limit."""
        summary = self.summary if limit is None else one_line(self.summary, limit)
        return f"{self.title}: {summary}" if summary else self.title


class Outline(BaseModel):
    title: str = ""
    background: str = ""  # premise, world and themes: for the prompts, and no part of the text
    characters: list[Character] = []
    chapters: list[Section] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _liberally(cls, data: Any) -> Any:
        return _stored(data) or outline_fields(data, cls.model_fields)

    @classmethod
    def from_text(cls, text: str) -> Self | None:
        """From a model's reply in Markdown, leniently."""
        fields = read_reply(text)
        return cls.model_validate(fields) if fields else None

    @classmethod
    def read(cls, given: Any, kind: str | None = None) -> Self:
        """An author's outline: an object, a dict, or a text. Raises `UnclearOutline` if a line cannot be placed."""
        try:
            if isinstance(given, str):
                text = without_fence(given.removeprefix("\ufeff"))
                if not re.match(r'\s*+(?:\{|\[\s*+["{\[\]])', text):
                    return cls.model_validate(read_text(text, kind))
                given = json.loads(text)
            is_data = isinstance(given, dict | list)
            return cls.model_validate((_stored(given) or read_json(given, kind)) if is_data else given)
        except json.JSONDecodeError as error:
            cause = f"its JSON is broken in line {error.lineno}: {error.msg}"
        except RecursionError:
            cause = "it is nested too deeply"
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
        return as_markdown(self.model_dump())


def _has_all_fields(data: Any, model: type[BaseModel]) -> bool:
    """As what was stored has, which is taken as it is."""
    if not isinstance(data, dict) or data.keys() != model.model_fields.keys():
        return False
    return all(isinstance(data[name], str) for name, field in model.model_fields.items() if field.annotation is str)


def _stored(data: Any) -> dict[str, Any] | None:
    """An outline that was stored, perhaps before there were volumes. None for any other data."""
    if not isinstance(data, dict) or data.keys() | {"background"} != Outline.model_fields.keys():
        return None
    chapters = _stored_sections(data["chapters"])
    return data | {"chapters": chapters} if chapters else None


def _stored_sections(sections: Any) -> list[dict[str, Any]] | None:
    if not isinstance(sections, list):
        return None
    found = []
    for section in sections:
        if not isinstance(section, dict) or section.keys() | {"volume", "numbered"} != Section.model_fields.keys():
            return None
        if (below := _stored_sections(section["sections"])) is None:
            return None
        found.append(entry(**section) | {"sections": below})
    return found
