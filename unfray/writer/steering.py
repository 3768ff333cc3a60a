"""What an `Intent` does to a book."""

import re

from langchain_core.messages import AIMessage

from unfray.messages.marks import marks_of, stamped
from unfray.runtime.channels import Update
from unfray.text import Phrase
from unfray.writer import replies
from unfray.writer.book import Book
from unfray.writer.intent import Intent, plain_intent
from unfray.writer.mentions import MENTION, mentioned
from unfray.writer.order import count_in
from unfray.writer.revision import Revision
from unfray.writer.sizes import Sizes
from unfray.writer.state import Offer, Scope, WriterState

_ONLY_CHAPTERS = re.compile(rf"(?i)(?:[^\w{MENTION}]|[不是对我说的]|no\b|i meant?\b)*+{MENTION}[^\w{MENTION}]*")
_NEW_END = Phrase("The story must now end in chapter {number}.", "故事现在要在第{number}章结束。")


def answered(state: WriterState, said: str) -> Intent | None:
    """What a message means, given what the writer has asked and where the book stands. None if code cannot tell."""
    book, offer = Book.of(state), state.get("offer") or {}
    intent, (rest, mentions) = plain_intent(said, book), mentioned(said, book)
    proposal = Intent.model_validate(offer["intent"]) if "intent" in offer else None
    if intent and intent.is_sure and proposal:
        goes_on = (intent.verb, intent.note) == ("go_on", "") and proposal.verb == "add" and book.is_complete
        if intent.verb == "yes" or goes_on or (intent.verb, proposal.verb, intent.note) == ("undo", "undo", ""):
            return proposal.model_copy(update={"is_sure": True, "is_confirmed": True})
    if "said" in offer and mentions and _ONLY_CHAPTERS.fullmatch(rest):  # it says which chapter was meant
        if proposal and proposal.verb == "delete":
            return Intent(verb="delete", chapters=mentions[0], is_sure=False)
        if proposal and proposal.side:
            return proposal.model_copy(update={"chapters": mentions[0][:1]})
        return Intent(verb="rewrite", chapters=mentions[0], note=offer["said"])
    if intent and "said" in offer and intent.verb in ("rewrite", "add", "change_outline"):
        intent.note = intent.note or offer["said"]
    if intent and intent.verb == "yes" and is_under_review(state, book):
        return Intent(verb="go_on", is_sure=intent.is_sure)
    if not intent and (state.get("refused") or not book.outline):
        return Intent(verb="go_on", note=said)
    return intent


def is_under_review(state: WriterState, book: Book) -> bool:
    return bool(state.get("review_outline")) and book.is_outlined and not book.written


def steered(state: WriterState, intent: Intent) -> Update:
    """Carry it out, or else answer the author and change nothing."""
    revision = Revision(state)
    book = revision.before
    if intent.verb == "go_on" and book.is_complete and not revision.notes:
        is_sure = intent.is_sure and (bool(intent.note) or book.opening is not None)
        intent = intent.model_copy(update={"verb": "add", "is_sure": is_sure})
        if not is_sure:
            return reply(book.say(replies.COMPLETE) + replies.proposed(book, intent), {"intent": intent.model_dump()})
    if obstacle := _obstacle(state, book, intent):
        return reply(obstacle, {"said": intent.note} if intent.verb == "unsure" and intent.note else None)
    if intent.verb == "undo":
        return _undone(revision, intent)
    if not intent.is_sure:
        return reply(replies.proposed(book, intent), {"intent": intent.model_dump(), "said": intent.note})
    what, scope = replies.intended(book, intent), carry_out(revision, intent)
    is_change = intent.verb != "go_on" or any(intent.sizes)
    update = revision.recorded(what) if is_change else revision.update()
    approval = {"review_outline": False} if intent.verb == "go_on" and is_under_review(state, book) else {}
    return update | approval | {"understood": what, "scope": "book" if intent.goes_on else scope}


def _undone(revision: Revision, intent: Intent) -> Update:
    """An undo cannot be undone. So it asks before it discards the author's own text, or several chapters."""
    book = revision.before
    if since := revision.written_since():
        return reply(book.say(replies.WRITTEN_SINCE, chapters=replies.named(book, since)))
    what, after = book.say(replies.UNDONE, what=revision.undo()), revision.book
    kept = {after.text(slot) for slot in after.slots}
    lost = [slot.key for slot in book.slots if slot.key in book.written and book.text(slot) not in kept]
    is_costly = len(book.report()) - len(after.report()) > 1 or any("edited" in marks_of(book.written[k]) for k in lost)
    if intent.is_confirmed or (intent.is_sure and not is_costly):
        return revision.update() | {"understood": what, "scope": "book" if intent.goes_on else "none"}
    warning = book.say(replies.WOULD_DISCARD, chapters=replies.named(book, lost)) if is_costly else ""
    return reply(warning + replies.proposed(book, intent), {"intent": intent.model_dump(), "said": intent.note})


def reply(text: str, offer: Offer | None = None) -> Update:
    return {"messages": [stamped(AIMessage(text))], "offer": offer, "scope": "none"}


def carry_out(revision: Revision, intent: Intent) -> Scope:
    book = revision.book
    match intent.verb:
        case "go_on":
            _resize(revision, intent.sizes)
            return _go_on(revision, intent)
        case "rewrite":
            length = count_in(intent.sizes._asdict(), "chapter_length")
            for name in intent.chapters:
                revision.rewrite(book.slots_of(name), intent.note or book.say(replies.AFRESH), length)
        case "delete":
            revision.delete(intent.chapters)
        case "add":
            at = book.labels.index(intent.chapters[0]) + (intent.side == "after") if intent.side else _end_of(book)
            revision.notes.pop("outline", None)  # of a change that was cut off, and that this one replaces
            revision.add(count_in({"count": intent.count}, "count") or 1, at, intent.note)
            _resize(revision, intent.sizes)
            return "revision" if intent.side else "book"
        case "change_outline":
            revision.notes |= {"outline": intent.note} if intent.note else {}
            _resize(revision, intent.sizes)
    return "revision"


def _go_on(revision: Revision, intent: Intent) -> Scope:
    book = revision.book
    due = [slot for slot in book.slots if slot.key not in book.written]
    if intent.note:
        revision.notes[revision.refused or (due[0].key if due and book.is_outlined else "outline")] = intent.note
    if not (intent.count and due):
        return "book"
    last = due[0].at[0] + intent.count
    revision.notes = {slot.key: "" for slot in due if slot.at[0] < last} | revision.notes
    return "revision"


def _resize(revision: Revision, sizes: Sizes) -> None:
    book = revision.book
    chapters, length, each = (count_in(sizes._asdict(), name) for name in Sizes._fields)
    if (more := (chapters or 0) - len(_numbered(book))) > 0:
        revision.add(more, _end_of(book), "")
    elif chapters and more:
        note = " ".join(filter(None, [revision.notes.get("outline"), book.say(_NEW_END, number=chapters)]))
        revision.delete(_numbered(book)[chapters:])
        revision.notes["outline"] = note
    book = revision.book
    if each:
        unwritten = (book.chapters or len(book.labels)) - sum(map(book.is_begun, book.labels))
        revision.order |= {"chapter_length": each, "length": book.written_length + each * unwritten}
    elif length:
        revision.order |= {"chapter_length": None, "length": length}


def _obstacle(state: WriterState, book: Book, intent: Intent) -> str | None:
    """Why an intent cannot be carried out, in words for the author."""
    if book.outline and (missing := [name for name in intent.chapters if not book.slots_of(name)]):
        return replies.not_found(book, missing)
    cut = _numbered(book)[intent.sizes.chapters :] if intent.sizes.chapters else []
    grows = (intent.sizes.chapters or 0) > len(_numbered(book))
    match intent.verb:
        case "unsure" | "yes":
            words = replies.ONE_AT_A_TIME if intent.count else replies.WHAT_NOW
        case "no":
            words = replies.UNCHANGED
        case "new_book":
            words = replies.ONE_BOOK
        case "undo" if not state.get("history"):
            words = replies.NOTHING_TO_UNDO
        case "rewrite" | "delete" | "add" | "change_outline" if not book.outline:
            words = replies.NO_OUTLINE
        case "delete" | "add" if set(intent.chapters) - set(book.labels):
            words = replies.WHOLE_CHAPTERS
        case "delete" if set(intent.chapters) >= set(book.labels):
            words = replies.LAST_CHAPTER
        case "change_outline" if (all(map(book.is_begun, book.labels)) and not grows) or any(map(book.is_begun, cut)):
            words = replies.ALL_WRITTEN
        case "change_outline" if not (intent.note or any(intent.sizes)):
            words = replies.HOW_OUTLINE
        case _:
            return None
    return book.say(words)


def _numbered(book: Book) -> list[str]:
    return [label for label in book.labels if label.isdecimal()]


def _end_of(book: Book) -> int:
    """Where a further chapter goes: before an epilogue, unless that is in the author's manuscript."""
    own = [
        slot.at[0] for slot in book.slots if slot.key in book.written and "heading" in marks_of(book.written[slot.key])
    ]
    return max([*own, *(book.labels.index(label) + 1 for label in _numbered(book)[-1:])], default=len(book.labels))
