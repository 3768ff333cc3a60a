"""A novel's continuity. Each chapter has its own notes, so a rewritten chapter's replace the old ones."""

import logging
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any

from langchain_core.messages import AIMessage
from pydantic import BaseModel, ConfigDict, Field, model_validator

from unfray.actions import Action
from unfray.errors import Fault, ModelError
from unfray.memory.pieces import next_piece
from unfray.messages.marks import as_json, marks_of
from unfray.models.tokens import TokenEstimator
from unfray.text import Phrase, one_line, terms
from unfray.writer.book import Book, Slot

_TASK = Phrase(
    "Take notes on this chapter, for whoever writes the next. summary: what happened, in two sentences. "
    "dead: the names of those who died in it, if any. facts: what later chapters must not contradict. "
    "opened: new questions left open. closed: those of the open threads that it settled.",
    "请为这一章做笔记，供写下一章的人参考，用中文。summary：两句话概括发生了什么。dead：本章死去的人物姓名，没有就留空。"
    "facts：后文不能违背的事实。opened：新留下的悬念。closed：未解的线索中本章已经了结的。",
)
_STORY = Phrase("The story so far:", "前情提要：")
_FACTS = Phrase("Established facts:", "已确定的事实：")
_OPEN = Phrase("Open threads:", "未解的线索：")
_DEAD = Phrase("{name} is dead (chapter {number}).", "{name}已死（第{number}章）。")
_LONGEST_LINE = 200
_NOTHING = ("none", "no one", "nobody", "n/a", "无")
_DEATH = re.compile(r"(?i)\b(die[sd]|dead|death|killed|murdered)\b|死|去世|身亡|牺牲|遇害")

log = logging.getLogger("unfray")

# A small model would go on without end. The limits are for a server that enforces the schema, and refuse no reply.
_Line = Annotated[str, Field(json_schema_extra={"maxLength": _LONGEST_LINE})]
_Lines = Annotated[list[_Line], Field(json_schema_extra={"maxItems": 8})]


class Notes(BaseModel):
    model_config = ConfigDict(json_schema_extra={"required": ["summary", "dead", "facts", "opened", "closed"]})

    summary: str = Field(json_schema_extra={"maxLength": 3 * _LONGEST_LINE})
    dead: _Lines = []
    facts: _Lines = []
    opened: _Lines = []
    closed: _Lines = []

    @model_validator(mode="before")
    @classmethod
    def _liberally(cls, data: Any) -> Any:
        def texts(value: Any) -> list[str]:
            items = value if isinstance(value, list) else [value]
            said = (one_line(item if isinstance(item, str) else as_json(item), _LONGEST_LINE) for item in items if item)
            return [text for text in said if text.lower().strip(".。") not in _NOTHING][:12]

        if not isinstance(data, dict):
            return data
        return {name: value if name == "summary" else texts(value) for name, value in data.items()}


class UpdateLedger(Action):
    """Take notes on a chapter, in pieces if it is longer than the window."""

    book: Book
    slot: Slot

    async def run(self, _: object = None) -> Notes:
        endpoint, book = (await self._models.endpoints())[0], self.book
        threads = _listed(book.say(_OPEN), _open_threads(book, self.slot), endpoint.budget // 8, endpoint.estimator)
        text = [AIMessage(book.text(self.slot), name=self.slot.entry.title)]
        found: list[Notes] = []
        at = skip = 0
        try:
            while at < len(text):
                piece, at, skip = next_piece(text, at, skip, endpoint.budget * 3 // 5, endpoint.estimator)
                found.append(await self.aask(piece, threads, book.say(_TASK), result=Notes))
        except ModelError as error:
            if error.fault not in (Fault.FORMAT, Fault.EMPTY, Fault.MODERATION):
                raise
            log.warning("No notes on chapter %s, so its outline stands in for them. %s", self.slot.key, error)
        lists: dict[str, Any] = {
            name: [each for notes in found for each in getattr(notes, name)] for name in Notes.model_fields
        }
        lists["summary"] = " ".join(notes.summary for notes in found) or self.slot.entry.summary
        return Notes.model_construct(**lists)


def continuity(book: Book, slot: Slot, tokens: int, estimator: TokenEstimator) -> list[str]:
    """The story, the facts and the open threads before a chapter, each within `tokens`."""
    past, wanted = _before(book, slot), terms(slot.entry.line()).keys()
    newest_first = past[::-1]
    spread = sorted(newest_first[4:], key=lambda each: -(each[0] & -each[0]))  # of the older ones, an even sample first
    summaries = (f"{number}. {one_line(notes.summary, 400)}" for number, notes in [*newest_first[:4], *spread])
    story = sorted(_fitting(summaries, tokens, estimator), key=lambda line: int(line.partition(".")[0]))
    facts = [book.say(_DEAD, name=name, number=number) for number, notes in past for name in notes.dead]
    facts += sorted(
        (fact for _, notes in newest_first for fact in notes.facts),
        key=lambda fact: (not _DEATH.search(fact), not wanted & terms(fact).keys()),
    )
    return [
        _listed(book.say(_STORY), story, 2 * tokens, estimator),
        _listed(book.say(_FACTS), dict.fromkeys(facts), tokens, estimator),
        _listed(book.say(_OPEN), _open_threads(book, slot), tokens // 2, estimator),
    ]


def _before(book: Book, slot: Slot) -> list[tuple[int, Notes]]:
    earlier = (each for each in book.slots if each.at < slot.at and each.key in book.written)
    stored = ((each.at[0], marks_of(book.written[each.key])["notes"]) for each in earlier)
    return [(number, Notes.model_construct(**notes)) for number, notes in stored]


def _open_threads(book: Book, slot: Slot) -> list[str]:
    threads: list[str] = []
    for _, notes in _before(book, slot):
        settled = {thread for said in notes.closed for thread in get_close_matches(said, threads, 1)}
        threads = [*notes.opened, *(thread for thread in threads if thread not in settled)][:100]
    return list(dict.fromkeys(threads))


def _fitting(lines: Iterable[str], tokens: int, estimator: TokenEstimator) -> list[str]:
    kept = []
    for line in lines:
        tokens -= estimator.text(line) + 2
        if tokens < 0:
            break
        kept.append(line)
    return kept


def _listed(heading: str, lines: Iterable[str], tokens: int, estimator: TokenEstimator) -> str:
    kept = _fitting(lines, tokens, estimator)
    return "\n".join([heading, *(f"- {line}" for line in kept)]) if kept else ""
