"""The later chapters that rest on a fact which has changed. Recall finds them, and a model checks what it found."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from unfray.actions import Action
from unfray.errors import ModelError
from unfray.messages.marks import marks_of
from unfray.text import Phrase, one_line
from unfray.writer.book import Book, Slot
from unfray.writer.changes import Change, Comparison
from unfray.writer.index import Index, listing, prose
from unfray.writer.ledger import UNUSABLE, Notes, notes_of
from unfray.writer.wording import fitting

_TASK = Phrase(
    "A chapter of a story was changed. Above are passages of later chapters, each under a change. "
    "affected: the numbers of the passages that rely on how it was before, or contradict how it is now. "
    "Leave out a passage that still holds, and all those under a change that is only in the wording.",
    "小说的一章改动了。上面是后文的片段，分列在各项改动之下。affected：依赖改动前的情况，或与现在的情况矛盾的片段的编号。"
    "仍然成立的片段不要列出；如果一项改动只是换了说法，它下面的片段都不要列出。",
)
_CHANGE = Phrase("Before: {old}\nNow: {new}", "改动前：{old}\n现在：{new}")
_GONE = Phrase("This is no longer in the story.", "故事里已经没有这一点。")
_MOST_CALLS, _MOST_PASSAGES = 2, 12  # and the passages of each call
_MOST_CHANGES, _MOST_HITS = 40, 1000

log = logging.getLogger("unfray")


class _Verdict(BaseModel):
    affected: list[int] = Field(json_schema_extra={"maxItems": _MOST_PASSAGES})


class _Suspect(NamedTuple):
    """A later chapter's best passage on a change."""

    change: Change
    at: tuple[int, ...]
    passage: str
    rests: bool  # as code reads it


class FindAffected(Action):
    """Name the later chapters that rest on what a chapter no longer says, each with the old fact."""

    book: Book
    before: dict[str, Any]  # the chapter's notes before it was rewritten, edited or deleted
    after: dict[str, Any] | None  # None if it was deleted
    later: list[Slot]

    async def run(self, _: object = None) -> list[dict[str, str]]:
        before, after = Notes.from_stored(self.before or {}), Notes.from_stored(self.after or {})
        changes = Comparison(self.book, before, after).changes(self._still_said()) if self.later else []
        suspects = self._suspects(changes[:_MOST_CHANGES]) if changes else []
        verdicts = await self._verdicts(suspects)
        confirmed = {each.change for each, rests in verdicts.items() if rests}
        cleared = {each.change for each in verdicts if each.rests} - confirmed  # code was wrong in all that was checked
        found = [each for each in suspects if verdicts.get(each, each.rests and each.change not in cleared)]
        keys = {slot.at: slot.key for slot in self.later}
        return [{"chapter": keys[each.at], "fact": each.change.old} for each in sorted(found, key=attrgetter("at"))]

    def _still_said(self) -> list[str]:
        """The facts of the chapters before the later ones, and the changed chapter's present text."""
        book, first = self.book, min(slot.at for slot in self.later)
        earlier = [slot for slot in book.slots if slot.at < first and slot.key in book.written]
        stored = {slot.key: marks_of(book.written[slot.key]).get("notes") for slot in earlier}
        facts = [fact for slot in earlier if stored[slot.key] != self.before for fact in notes_of(book, slot).facts]
        return [*facts, *(book.text(slot) for slot in earlier[-1:] if self.after and stored[slot.key] == self.after)]

    def _suspects(self, changes: Sequence[Change]) -> list[_Suspect]:
        """The likeliest first, with each change in turn."""
        documents = [prose(self.book.text(slot)) for slot in self.later]
        ledger = [notes_of(self.book, slot) for slot in self.later]
        index = Index([*documents, *(listing([*notes.facts, *notes.opened, *notes.closed]) for notes in ledger)])

        def of(change: Change) -> list[_Suspect]:
            best: dict[str, _Suspect] = {}
            for number in index.matching(change.query, _MOST_HITS):
                slot, passage = self.later[index.document_of[number] % len(self.later)], index.texts[number]
                if (slot.key in best and best[slot.key].rests) or not change.bears_on(passage):
                    continue
                if (rests := change.rests_on(passage)) or slot.key not in best:
                    best[slot.key] = _Suspect(change, slot.at, passage, rests)
            return sorted(best.values(), key=lambda each: not each.rests)

        in_turn = [each for turn in zip_longest(*map(of, changes)) for each in turn if each]
        return sorted(in_turn, key=lambda each: not each.rests)

    async def _verdicts(self, suspects: Sequence[_Suspect]) -> dict[_Suspect, bool]:
        """The model's, on as many as its calls hold."""
        verdicts: dict[_Suspect, bool] = {}
        for _ in range(_MOST_CALLS):
            if not (batch := await self._batch(suspects[len(verdicts) :])):
                break
            try:
                verdict = await self.aask(*self._listed(batch), self.book.say(_TASK), result=_Verdict)
            except ModelError as error:
                if error.fault not in UNUSABLE:
                    raise
                log.warning("The later chapters were matched to the change by their words alone. %s", error)
                break
            verdicts |= {each: number in verdict.affected for number, each in enumerate(batch, 1)}
        return verdicts

    async def _batch(self, suspects: Sequence[_Suspect]) -> list[_Suspect]:
        """The first that fit in one call, with those of one change together."""
        if not suspects:
            return []
        endpoint = (await self._models.endpoints())[0]
        texts = [text for each in suspects[:_MOST_PASSAGES] for text in self._listed([each])]
        count = len(fitting(texts, endpoint.budget * 3 // 5, endpoint.estimator))
        return sorted(suspects[:count], key=lambda each: each.change.old)

    def _listed(self, batch: Sequence[_Suspect]) -> Iterator[str]:
        say = self.book.say
        for change, numbered in groupby(enumerate(batch, 1), lambda pair: pair[1].change):
            heading = say(_CHANGE, old=one_line(change.old, 400), new=one_line(change.new, 400) or say(_GONE))
            yield "\n".join([heading, *(f"{number}. {one_line(each.passage, 600)}" for number, each in numbered)])
