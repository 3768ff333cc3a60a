"""The steps of the writer."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Unpack

from langchain_core.messages import AIMessage, BaseMessage

from unfray.actions import Action, BaseRole
from unfray.actions.context import ActionContext
from unfray.errors import Fault, ModelError
from unfray.messages.marks import Marks, marked, marks_of, stamped, text_of
from unfray.models.endpoint import Models
from unfray.runs import StopReason
from unfray.runtime.asking import ask
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.text import Phrase, language_rule
from unfray.writer import Outline, UpdateLedger, WriteOutline, WriteSection
from unfray.writer.book import Book, Slot
from unfray.writer.order import capped, new_order, steered
from unfray.writer.sections import Pace
from unfray.writer.state import Order, WriterState

_AUTHORS = {
    "tutorial": Phrase("You write clear, accurate tutorials.", "你是一位教程作者，文字清楚、准确。"),
    "novel": Phrase("You are a novelist.", "你是一位小说家。"),
}


def next_step(state: WriterState) -> str:
    book = Book.of(state)
    if not book.outline or len(book.outline.chapters) < (book.chapters or 0):
        return "outline"
    if state.get("review_outline") and not book.written:
        return "review"
    return _due(book, state)[0]


def _due(book: Book, state: WriterState) -> tuple[str, Slot]:
    for slot in book.slots:
        if slot.key not in book.written or slot.key in state["notes"]:
            return "write", slot
        if book.kind == "novel" and not marks_of(book.written[slot.key]).get("notes"):
            return "ledger", slot
    return "finish", book.slots[-1]


@dataclass
class Writer:
    """Each public method is a node."""

    models: Models
    system_prompt: str | None = None
    max_length: int | None = None

    async def begin(self, state: WriterState, step: Step) -> Update:
        new = step.new_input(read_mark="read")
        step.restart_usage()
        before: Update = dict.fromkeys(("kind", "length", "chapters", "language"))
        before["outline"] = state["order"]["outline"] if "order" in state else None
        with step.undone_if_refused(new, before, last_node="finish"):
            return self._take_order(state, new)

    def _take_order(self, state: WriterState, new: Sequence[BaseMessage]) -> Update:
        said, notes = "\n\n".join(map(text_of, new)), state.get("notes", {})
        update: Update = {"messages": [marked(m, read=True) for m in new]}
        if "order" not in state:
            order = capped(new_order(state, said), self.max_length)
            return update | {"order": order, "outline": order["outline"], "notes": {}}
        book, edits = Book.of(state), state.get("edits", {})
        order, more = steered(book, state, said)
        is_new_outline = order["outline"] != state["order"]["outline"]
        if (refused := state.get("refused")) in edits or is_new_outline:  # the author has written it instead
            update["refused"], notes = None, _without(notes, refused)
        for slot in book.slots:
            if (text := edits.get(slot.key)) is not None:
                update["messages"].append(_section(book, slot, text, asked=book.planned(slot), calls=0, edited=True))
        order = capped(order, self.max_length)
        return update | {"order": order, "outline": order["outline"], "notes": notes | more}

    async def outline(self, state: WriterState, step: Step) -> Update:
        book, notes = Book.of(state), dict(state["notes"])
        action = WriteOutline(book=book, note=notes.pop("outline", ""))
        outline = await self._act(action, book, state, step, "outline")
        return _outlined(state, outline) | {"notes": notes}

    async def review(self, state: WriterState, step: Step) -> Update:
        outline = Outline.model_validate(state["order"]["outline"])
        question = {"type": "outline", "outline": outline.model_dump(), "markdown": outline.as_markdown()}

        def read(answer: Any) -> Update:
            update = _outlined(state, outline if answer is True or answer == "approve" else Outline.read(answer))
            capped(update["order"], self.max_length)
            return update

        return ask(question, read) | {"review_outline": False}

    async def write(self, state: WriterState, step: Step) -> Update:
        book, notes, pace = Book.of(state), dict(state["notes"]), Pace(**state.get("pace", {}))
        _, slot = _due(book, state)
        size, note = book.planned(slot), notes.pop(slot.key, "")
        action = WriteSection(book=book, slot=slot, size=size, pace=pace, note=note)
        draft = await self._act(action, book, state, step, slot.key)
        section = _section(
            book, slot, draft.text, asked=size, calls=step.caller.usage["calls"], repeats=draft.repeats, note=note
        )
        return {"messages": [section], "notes": notes, "pace": asdict(pace), "refused": None}

    async def ledger(self, state: WriterState, step: Step) -> Update:
        book = Book.of(state)
        _, slot = _due(book, state)
        notes = await self._act(UpdateLedger(book=book, slot=slot), book, state, step, slot.key)
        section = book.written[slot.key]
        section = marked(
            section, notes=notes.model_dump(), calls=marks_of(section)["calls"] + step.caller.usage["calls"]
        )
        return {"messages": [section]}

    async def finish(self, state: WriterState, step: Step) -> Update:
        book = Book.of(state)
        return {"document": book.document(), "report": book.report(), "stop_reason": StopReason.DONE.value}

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
            is_rewrite = key in book.written  # which is given up, so that the book stands as it was
            step.if_stopped = lambda: {"notes": _without(state["notes"], key)} if is_rewrite else {"refused": key}
            raise ModelError(_stopped_at(book, key, error), error.fault) from None


def _stopped_at(book: Book, key: str, error: ModelError) -> str:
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


def _outlined(state: WriterState, outline: Outline) -> Update:
    data = outline.model_dump()
    order: Order = state["order"] | {"outline": data, "chapters": len(outline.chapters)}
    return {"order": order, "outline": data, "refused": None}


def _section(book: Book, slot: Slot, text: str, **marks: Unpack[Marks]) -> AIMessage:
    named = {"id": f"section-{slot.key}", "name": book.heading(slot.at, slot.entry).partition(" ")[2]}
    return marked(marked(stamped(AIMessage(text.strip(), **named)), section=slot.key), **marks)
