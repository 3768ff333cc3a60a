"""What the fields of a later run's input do to a book. A mistake in them is an `InputError`."""

from collections.abc import Mapping
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from unfray.errors import InputError
from unfray.runtime.channels import Update
from unfray.writer import replies
from unfray.writer.book import Book, Slot
from unfray.writer.intent import Intent
from unfray.writer.ledger import LISTS, edited_notes
from unfray.writer.order import count_in, digests_of, text_in
from unfray.writer.outline import Character, Outline, UnclearOutline
from unfray.writer.revision import Revision, realigned
from unfray.writer.state import WriterState
from unfray.writer.steering import carry_out

_REVISIONS = ("insert", "delete", "undo", "cast", "ledger")  # after these, the book does not go on by itself
_TEXTS, _CAST = TypeAdapter(dict[str, str]), TypeAdapter(list[Character])
_ENTRIES = TypeAdapter(dict[str, dict[str, str | list[Any]]])


def revised(state: WriterState) -> Update:
    moved = {each.id: each for each in realigned(Book.of(state))}
    state = state.copy()
    state["messages"] = cast(Any, [moved.get(each.id, each) for each in state["messages"]])
    update = _revised(state)
    return update | {"messages": list((moved | {each.id: each for each in update["messages"]}).values())}


def _revised(state: WriterState) -> Update:
    revision = Revision(state)
    book, given = revision.before, _without_repeats(state, revision.before)
    moves = [name for name in ("undo", "delete", "insert", "add_chapters", "outline") if given.get(name)]
    if moves[1:] and moves != ["add_chapters", "outline"]:
        raise InputError(f"Give {moves[0]} and {moves[1]} in runs of their own.")
    stops = any(given.get(name) for name in _REVISIONS) or bool("outline" in given and book.written)
    update: Update = {"scope": "book" if given.get("go_on", not stops or "topic" in given) else "revision"}
    if given.get("undo"):
        if others := [name for name in ("rewrite", "edits", "cast", "ledger") if given.get(name)]:
            raise InputError(f"Give undo and {others[0]} in runs of their own.")
        what = book.say(replies.UNDONE, what=revision.undo())
        return revision.update() | update | {"understood": what}

    revision.order["brief"] = text_in(state, "brief", book.brief)
    _edit_ledger(revision, _checked(_ENTRIES, given, "ledger"))
    for key, text in _checked(_TEXTS, given, "edits").items():
        revision.edit(_slot(book, key), text)
    if intents := _intents(book, given):
        revision.record(book.say(replies.EDITED))  # so that undoing a rewrite gives the author's own text back
    for intent in (each for each in intents if each.verb == "rewrite"):
        carry_out(revision, intent)
    if "outline" in given:
        update |= _take_outline(revision, given)
    if given.get("cast") is not None and (outline := revision.book.outline):
        people = _checked(_CAST, given, "cast")
        revision.order["outline"] = outline.model_copy(update={"characters": people}).model_dump()
    for intent in (each for each in intents if each.verb != "rewrite"):
        carry_out(revision, intent)
    told = [replies.intended(book, intent) for intent in intents]
    what = " ".join(told or [book.say(replies.EDITED)] * revision.is_change)
    return revision.recorded(what) | update | {"understood": what}


def _without_repeats(state: Mapping[str, Any], book: Book) -> dict[str, Any]:
    """The input, without the outline unless that is new. A program may send its first order again, to go on."""
    given, digests = {name: value for name, value in state.items() if value is not None}, digests_of(state)
    if text_in(given, "topic", book.topic).strip() != book.topic:
        raise InputError(f"This thread holds a book on {book.topic[:60]!r}. Use another thread for another topic.")
    if digests.get("manuscript") not in (None, book.digests.get("manuscript")):
        raise InputError("This thread holds a book already. Use another thread for a manuscript.")
    outline = given.pop("outline", None)
    if outline is None or outline == state["order"]["outline"]:
        return given
    if "topic" in given and digests["outline"] == book.digests.get("outline"):
        return given
    return given | {"outline": outline}


def _take_outline(revision: Revision, given: Mapping[str, Any]) -> Update:
    book = revision.before
    try:
        outline = Outline.read(given["outline"], book.kind)
    except UnclearOutline as error:
        if book.written or not error.lines:
            raise
        return {"unclear": given["outline"]}
    if "topic" in given and book.outline and book.follows(outline):  # the book has grown since its first order
        outline = book.outline.model_copy(
            update={name: value for name, value in outline if value and name != "chapters"}
        )
    if outline != book.outline:
        revision.lift_refusal()
        revision.replace_outline(outline)
        revision.order["digests"] = book.digests | digests_of(given)
    return {"unclear": None}


def _edit_ledger(revision: Revision, entries: Mapping[str, Mapping[str, Any]]) -> None:
    for key, fields in entries.items():
        slot = _slot(revision.before, key)
        if not (notes := revision.before.notes(slot)):
            raise InputError(f"Chapter {key} has no entry in the ledger yet.")
        changes = {name: value for name, value in fields.items() if value != notes.get(name)}
        for name, value in changes.items():
            if not (isinstance(value, str) if name == "summary" else name in LISTS and isinstance(value, list)):
                raise InputError(f"ledger {key} {name}: give summary as a text, and {', '.join(LISTS)} as lists.")
        if changes:
            revision.set_notes(slot, edited_notes(notes, changes))


def _intents(book: Book, given: Mapping[str, Any]) -> list[Intent]:
    intents = []
    if rewrite := given.get("rewrite"):
        if not isinstance(rewrite, Mapping) or not book.slots_of(str(rewrite.get("chapter"))):
            raise InputError("To rewrite, give the number of a chapter and a note.")
        intents.append(Intent(verb="rewrite", chapters=[str(rewrite["chapter"])], note=_note(rewrite)))
    if (delete := given.get("delete", False)) is not False:
        labels = delete if isinstance(delete, list) else [delete]
        intents += [Intent(verb="delete", chapters=[_label(book, each) for each in labels])] * bool(labels)
    if insert := given.get("insert"):
        sides = [side for side in ("before", "after") if side in insert] if isinstance(insert, Mapping) else []
        if len(sides) != 1:
            raise InputError('To insert, give one chapter, as in {"after": 2, "note": "..."} or {"before": 1}.')
        fields = {"side": sides[0], "chapters": [_label(book, insert[sides[0]])], "count": count_in(insert, "count")}
        intents.append(Intent.model_validate(fields | {"verb": "add", "note": _note(insert)}))
    if (count := count_in(given, "add_chapters")) and book.outline:
        intents.append(Intent(verb="add", count=count))
    return intents


def _note(fields: Mapping[str, Any]) -> str:
    return str(fields.get("note") or "").strip()


def _label(book: Book, chapter: object) -> str:
    if str(chapter) not in book.labels:
        raise InputError(
            f"The book has no chapter {chapter!r:.40}. Name one by its number, or its title if it has none."
        )
    return str(chapter)


def _slot(book: Book, key: str) -> Slot:
    if not (slot := next((slot for slot in book.slots if slot.key == key), None)):
        raise InputError(f"The book has no section {key:.40} to edit. Name one as '2' or '2.1'.")
    return slot


def _checked(shape: TypeAdapter[Any], given: Mapping[str, Any], name: str) -> Any:
    try:
        return shape.validate_python(given.get(name) or ([] if shape is _CAST else {}))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{' '.join([name, *map(str, first['loc'][:3])])}: {first['msg']}.") from None
