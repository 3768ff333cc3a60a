"""The steps that make a book."""

from dataclasses import asdict, dataclass
from typing import Any

from langchain_core.messages import AIMessage

from unfray.actions import Action, BaseRole
from unfray.actions.context import ActionContext
from unfray.errors import Fault, ModelError
from unfray.messages.marks import marked, marks_of, stamped
from unfray.models.endpoint import Models
from unfray.runs import StopReason
from unfray.runtime.asking import ask
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.sync_bridge import offload
from unfray.text import Phrase, language_rule
from unfray.writer import Outline, UpdateLedger, WriteOutline, WriteSection, replies
from unfray.writer.book import Book, Slot
from unfray.writer.document import document_of
from unfray.writer.impact import FindAffected
from unfray.writer.intent import Intent
from unfray.writer.ledger import merged_cast
from unfray.writer.order import capped, digests_of
from unfray.writer.phrases import recurring_phrases
from unfray.writer.planning import ReviseOutline, places
from unfray.writer.requests import awaits_understanding
from unfray.writer.revision import Revision, section
from unfray.writer.sections import Pace
from unfray.writer.state import WriterState
from unfray.writer.steering import is_under_review

_AUTHORS = {
    "tutorial": Phrase("You write clear, accurate tutorials.", "你是一位教程作者，文字清楚、准确。"),
    "novel": Phrase("You are a novelist.", "你是一位小说家。"),
}


def first_step(state: WriterState) -> str:
    return "understand" if awaits_understanding(state) else next_step(state)


def next_step(state: WriterState) -> str:
    if "order" not in state:
        return "finish"
    book = Book.of(state)
    if state.get("scope") == "none":
        return "review" if is_under_review(state, book) else "finish"
    due = _due(book, state)
    if due and due[0] == "ledger":  # first, so that an outline knows what was written
        return "ledger"
    if not book.is_outlined or "outline" in state["notes"]:
        return "outline"
    if is_under_review(state, book):
        return "review"
    return "write" if due else "compare" if state.get("shifts") else "finish"


def _due(book: Book, state: WriterState) -> tuple[str, Slot] | None:
    """A revision writes only the sections that have a note, and no new one after a gap."""
    has_gap = False
    for slot in book.slots:
        is_new, is_asked = slot.key not in book.written, slot.key in state["notes"]
        has_gap |= is_new and not is_asked and state.get("scope") == "revision"
        if not has_gap if is_new else is_asked:
            return "write", slot
        if book.kind == "novel" and not is_new and not book.notes(slot):
            return "ledger", slot
    return None


@dataclass
class Writer:
    """Each public method is a node."""

    models: Models
    system_prompt: str | None = None
    max_length: int | None = None

    async def outline(self, state: WriterState, step: Step) -> Update:
        revision = Revision(state)
        book, note = revision.before, revision.notes.pop("outline", "")
        action = ReviseOutline(book=book, note=note) if book.is_outlined else WriteOutline(book=book, note=note)
        outline = await self._act(action, book, state, step, "outline")
        revision.rearrange(outline, kept := places(book))
        after = revision.book
        if book.insert_at is not None:  # the author asked for these chapters
            added = [slot.key for slot in after.slots if slot.at[0] not in kept.values()]
            revision.notes |= dict.fromkeys(added, note if len(added) == 1 else "")
        update = revision.continued()
        if book.is_outlined and state.get("by_message"):
            update["messages"].append(stamped(AIMessage(replies.new_entries(book, after))))
        return update

    async def review(self, state: WriterState, step: Step) -> Update:
        book = Book.of(state)
        assert book.outline is not None
        question = {"type": "outline", "outline": book.outline.model_dump(), "markdown": book.outline.as_markdown()}

        def read(answer: Any) -> Update:
            revision = Revision(state)
            if answer is not True and answer != "approve":
                revision.replace_outline(Outline.read(answer, book.kind))
                revision.order["digests"] = digests_of({"outline": answer})
                capped(revision.order, self.max_length)
            return revision.recorded(book.say(replies.EDITED))

        return ask(question, read) | {"review_outline": False, "scope": "book", "offer": None}

    async def write(self, state: WriterState, step: Step) -> Update:
        book, notes, pace = Book.of(state), dict(state["notes"]), Pace(**state.get("pace", {}))
        _, slot = _due(book, state) or ("", book.slots[-1])
        size, note = book.planned(slot), notes.pop(slot.key, "")
        action = WriteSection(book=book, slot=slot, size=size, pace=pace, note=note)
        draft = await self._act(action, book, state, step, slot.key)
        calls = step.caller.usage["calls"]
        written = section(book, slot, draft.text, asked=size, calls=calls, repeats=draft.repeats, note=note)
        return {"messages": [written], "notes": notes, "pace": asdict(pace), "refused": None}

    async def ledger(self, state: WriterState, step: Step) -> Update:
        book = Book.of(state)
        _, slot = _due(book, state) or ("", book.slots[-1])
        written = book.written[slot.key]
        is_own = book.opening is not None and bool(marks_of(written).get("edited"))
        notes = await self._act(UpdateLedger(book=book, slot=slot, with_cast=is_own), book, state, step, slot.key)
        calls = marks_of(written)["calls"] + step.caller.usage["calls"]
        update: Update = {"messages": [marked(written, notes=notes.model_dump(exclude={"people"}), calls=calls)]}
        if book.outline and (cast := merged_cast(book.outline.characters, notes.people)) != book.outline.characters:
            outline = book.outline.model_copy(update={"characters": cast}).model_dump()
            update |= {"order": state["order"] | {"outline": outline}, "outline": outline}
        return update

    async def compare(self, state: WriterState, step: Step) -> Update:
        """Name the later chapters that rest on what a change has altered, and offer to revise them."""
        book, found = Book.of(state), list[dict[str, str]]()
        slots = {book.written[slot.key].id: slot for slot in book.slots if slot.key in book.written}
        changed = {shift["section"] for shift in state["shifts"]}
        for shift in state["shifts"]:
            after = book.notes(slots[shift["section"]]) if shift["section"] in slots else None
            later = [slots[name] for name in shift["later"] if name in slots and name not in changed]
            action = FindAffected(book=book, before=shift["before"], after=after, later=later)
            found += [each for each in await self._act(action, book, state, step, "") if each not in found]
        update: Update = {"shifts": [], "affected": found}
        if found:
            chapters = [label for label in book.labels if any(each["chapter"] == label for each in found)]
            offer = Intent(verb="rewrite", chapters=chapters, note=replies.adapting(book, found))
            said = [stamped(AIMessage(replies.affected(book, found)))] if state.get("by_message") else []
            update |= {"offer": {"intent": offer.model_dump()}, "messages": said}
        return update

    async def finish(self, state: WriterState, step: Step) -> Update:
        update: Update = {"stop_reason": StopReason.DONE.value}
        if "order" not in state:
            return update
        book = Book.of(state)
        update |= {"document": document_of(book), "report": book.report(), "cast": book.cast(), "ledger": book.ledger()}
        return update | {"phrases": await offload(recurring_phrases, book)}

    async def _act(self, action: Action, book: Book, state: WriterState, step: Step, key: str) -> Any:
        """What an action gives. `key` names its place in the book: a section, or the outline."""
        character = self.system_prompt or book.say(_AUTHORS[book.kind])
        rule = language_rule(book.language) if book.language else ""
        author = BaseRole(system_prompt=f"{character} {rule}".strip())
        try:
            with ActionContext(step.caller, self.models, author).entered():
                return await action.run(AIMessage(book.topic))
        except ModelError as error:
            if error.fault not in (Fault.MODERATION, Fault.EMPTY):
                raise
            # A change that is refused is given up, so that the book stands as it was.
            is_rewrite = key in book.written or (key == "outline" and book.is_outlined)
            step.if_stopped = lambda: {"notes": _without(state["notes"], key)} if is_rewrite else {"refused": key}
            raise ModelError(_stopped_at(book, key, error), error.fault) from None


def _stopped_at(book: Book, key: str, error: ModelError) -> str:
    if key == "outline" and book.is_outlined:
        return f"The outline was not changed. {error} Try another note."
    if key == "outline":
        remedy = "Go on with a note on it (a message on the thread, or --note), or with an outline of your own."
        return f"The outline was not written. {error} {remedy}"
    chapter = key.partition(".")[0]
    place = f"Chapter {key}" if key == chapter else f"Section {key}"
    if key in book.written:
        return f"{place} was not rewritten, and stays as it was. {error} Try another note."
    return (
        f"{place} was not written, and the book stops there. {error} What is written is kept. Go on with a note on how "
        f'to write it: a message on the thread, or the same command with --note "...".'
    )


def _without(notes: dict[str, str], key: str | None) -> dict[str, str]:
    return {place: note for place, note in notes.items() if place != key}
