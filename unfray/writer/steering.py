"""What an `Intent` does to a book."""

from langchain_core.messages import AIMessage

from unfray.messages.marks import marks_of, stamped
from unfray.runtime.channels import Update
from unfray.text import Phrase
from unfray.writer import replies
from unfray.writer.book import Book
from unfray.writer.intent import Intent, mentioned, plain_intent
from unfray.writer.order import count_in
from unfray.writer.revision import Revision
from unfray.writer.sizes import MENTION, Sizes
from unfray.writer.state import Offer, Scope, WriterState

_NEW_END = Phrase("The story must now end in chapter {number}.", "故事现在要在第{number}章结束。")


def answered(state: WriterState, said: str) -> Intent | None:
    """What a message means, given what the writer has asked and where the book stands. None if code cannot tell."""
    book, offer = Book.of(state), state.get("offer") or {}
    intent, (rest, mentions) = plain_intent(said, book), mentioned(said, book)
    if intent and "intent" in offer:
        proposal = Intent.model_validate(offer["intent"] | {"is_sure": True})
        if intent.verb == "yes" or (intent.verb, proposal.verb, intent.note) == ("go_on", "add", ""):
            return proposal
    if "said" in offer and mentions and not any(map(str.isalnum, rest.replace(MENTION, ""))):  # "which chapter?"
        return Intent(verb="rewrite", chapters=mentions[0], note=offer["said"])
    if intent and "said" in offer and intent.verb in ("rewrite", "add", "change_outline"):
        intent.note = intent.note or offer["said"]
    if intent and intent.verb == "yes" and is_under_review(state, book):
        return Intent(verb="go_on")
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
        intent = Intent(verb="add", note=intent.note, is_sure=bool(intent.note) or book.opening is not None)
        if not intent.is_sure:
            return reply(book.say(replies.COMPLETE) + replies.proposed(book, intent), {"intent": intent.model_dump()})
    if obstacle := _obstacle(state, book, intent):
        return reply(obstacle, {"said": intent.note} if intent.verb == "unsure" and intent.note else None)
    if not intent.is_sure:
        return reply(replies.proposed(book, intent), {"intent": intent.model_dump(), "said": intent.note})
    if intent.verb == "undo":
        what = book.say(replies.UNDONE, what=revision.undo())
        return revision.update() | {"understood": what, "scope": "none"}
    what, scope = replies.intended(book, intent), carry_out(revision, intent)
    update = revision.update() if intent.verb == "go_on" else revision.recorded(what)
    approval = {"review_outline": False} if intent.verb == "go_on" and is_under_review(state, book) else {}
    return update | approval | {"understood": what, "scope": scope}


def reply(text: str, offer: Offer | None = None) -> Update:
    return {"messages": [stamped(AIMessage(text))], "offer": offer, "scope": "none"}


def carry_out(revision: Revision, intent: Intent) -> Scope:
    book = revision.book
    match intent.verb:
        case "go_on":
            return _go_on(revision, intent)
        case "rewrite":
            slots = [slot for label in intent.chapters for slot in book.by_chapter[label]]
            revision.rewrite(slots, intent.note or book.say(replies.AFRESH))
        case "delete":
            revision.delete(intent.chapters)
        case "add":
            at = book.labels.index(intent.chapters[0]) + (intent.side == "after") if intent.side else _end_of(book)
            revision.add(count_in({"count": intent.count}, "count") or 1, at, intent.note)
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
    if missing := [label for label in intent.chapters if label not in book.labels] if book.outline else None:
        return book.say(replies.NO_SUCH_CHAPTER, chapters=replies.named(book, missing))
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
    """Where a further chapter goes: before an epilogue, unless the author wrote that."""
    own = [slot.at[0] for slot in book.slots if book.text(slot) and marks_of(book.written[slot.key]).get("edited")]
    return max([*own, *(book.labels.index(label) + 1 for label in _numbered(book)[-1:])], default=len(book.labels))
