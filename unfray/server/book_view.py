"""A writer's state as a client shows it: the book in its own order, and what the writer last said."""

import hashlib
from collections.abc import Container, Iterator
from typing import Any

from unfray.messages.marks import marks_of, text_of
from unfray.text import Phrase, length
from unfray.writer import replies
from unfray.writer.book import Book
from unfray.writer.document import markdown_front, markdown_headings
from unfray.writer.downloads import section_html
from unfray.writer.house_style import chapter_numbers
from unfray.writer.memo import memoized
from unfray.writer.revision import Revision
from unfray.writer.sizes import sizes_in
from unfray.writer.state import WriterState
from unfray.writer.steering import is_under_review
from unfray.writer.steps import first_step

_YES_OR_NO = (Phrase("Yes", "是"), Phrase("No", "否"))
_KINDS = (Phrase("A novel", "小说"), Phrase("A tutorial", "教程"))
_LENGTHS = (Phrase("{length} words in all", "共{length}字"), Phrase("{each} words a chapter", "每章{each}字"))
_USES = (Phrase("Add a chapter", "加一章"), Phrase("Change the outline", "修改大纲"))

_length = memoized(length)


def view_of(state: WriterState, with_text: Container[str] | None) -> dict[str, Any]:
    """`with_text` holds the digests of the sections whose text is wanted. None stands for all."""
    reply = _reply(state)
    said = {"understood": state.get("understood") or "", "reply": reply, "answers": _answers(state, reply)}
    if not state.get("order"):
        return said | {"book": None}
    book, is_offered = Book.of(state), "intent" in (state.get("offer") or {})
    front = markdown_front(book).partition("\n")[2] if book.opening else ""
    return said | {
        "book": {
            "title": book.title,
            "kind": book.kind,
            "language": "zh" if book.is_chinese else "",
            "is_manuscript": book.opening is not None,
            "front": section_html(front, prose=book.kind == "novel"),
            "sections": list(_sections(state, book, with_text)),
            "chapters": max(book.chapters or 0, len(book.labels)),
            "length": book.written_length,
            "target": book.length,
            "is_complete": book.is_complete and not state.get("notes"),
            "is_under_review": is_under_review(state, book),
            "next_step": first_step(state),
            "goes_on": state.get("scope", "book") == "book",
            "brief": book.brief,
            "outline": book.outline.as_markdown() if book.outline else "",
            "cast": book.cast(),
            "ledger": book.ledger(),
            "affected": state.get("affected") or [] if is_offered else [],
            "phrases": state.get("phrases") or [],
            "undo": [change["what"] for change in reversed(state.get("history") or ())],
            "undo_blocked_by": Revision(state).written_since() if state.get("history") else [],
        }
    }


def _sections(state: WriterState, book: Book, with_text: Container[str] | None) -> Iterator[dict[str, Any]]:
    positions = {message.id: at for at, message in enumerate(state["messages"])}
    is_prose, above = book.kind == "novel", list[str]()
    numbers = chapter_numbers(book)
    for heading, slot in markdown_headings(book):
        if not slot:
            above.append(heading)
            continue
        text, message = book.text(slot), book.written.get(slot.key)
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] if message else None
        is_wanted = message and (with_text is None or digest in with_text)
        chapter = book.labels[slot.at[0] - 1]
        yield {
            "key": slot.key,
            "chapter": chapter,
            "number": numbers.get(chapter),
            "volume": book.volume_of(chapter) or "",
            "title": slot.entry.title,
            "summary": slot.entry.summary,
            "above": section_html("\n\n".join(above), prose=is_prose),
            "heading": section_html(heading, prose=is_prose),
            "id": message and message.id,
            "position": message and positions[message.id],
            "length": _length(text),
            "is_due": not message or slot.key in state.get("notes", {}),
            "is_refused": slot.key == state.get("refused"),
            "digest": digest,
        } | ({"text": text, "html": section_html(text, prose=is_prose)} if is_wanted else {})
        above = []


def _reply(state: WriterState) -> str:
    """The writer's answer to the last run, if that began with a message."""
    said = (message for message in reversed(state.get("messages", [])) if not marks_of(message).get("section"))
    last = next(said, None)
    return text_of(last) if last and last.type == "ai" and state.get("by_message") else ""


def _answers(state: WriterState, reply: str) -> list[str]:
    """Messages that would answer the writer's open question."""
    offer = state.get("offer") or {}
    if state.get("order"):
        choices = _YES_OR_NO if "intent" in offer else _USES if offer else ()
        return [Book.of(state).say(each) for each in choices]
    if reply in replies.WHICH_KIND:
        return [each.like(reply) for each in _KINDS]
    if (sizes := sizes_in(offer.get("said", ""))).disagree:
        return [each.like(reply).format(length=sizes.length, each=sizes.chapter_length) for each in _LENGTHS]
    return []
