"""What code cannot read of an author's message, the model does. Its reading is checked against the message."""

import logging
from typing import Literal, TypeVar

from pydantic import BaseModel

from unfray.actions import BaseRole
from unfray.actions.context import ActionContext
from unfray.errors import ModelError
from unfray.memory.asking import ask_for
from unfray.models.call import Caller
from unfray.models.endpoint import Models
from unfray.text import Phrase, one_line
from unfray.writer.arranging import ArrangeOutline
from unfray.writer.book import Book, Genre
from unfray.writer.intent import Intent, Verb, is_doubtful, is_talk, sizes_for
from unfray.writer.ledger import UNUSABLE
from unfray.writer.mentions import mentioned
from unfray.writer.outline import Outline

T = TypeVar("T", bound=BaseModel)

_EDITOR = Phrase("You are an editor, and sort the messages of authors.", "你是一位编辑，负责给作者的留言分类。")
_WHICH_KIND = Phrase(
    "The author's message:\n{said}\n\nWhich kind of book does it order?\n"
    "novel: fiction, with people and a plot\n"
    "tutorial: a text that teaches or explains a subject\n"
    "unclear: it names a subject, which could be either\n"
    "none: it names no subject, as a greeting does",
    "作者的留言：\n{said}\n\n作者要写哪一种书？\n"
    "novel：虚构作品，有人物和情节\n"
    "tutorial：讲解知识或技能的文章\n"
    "unclear：有题目，但两种都有可能\n"
    "none：没有题目，比如只是打招呼",
)
_WHICH_WISH = Phrase(
    "The book's chapters:\n{chapters}\n\nThe author's message:\n{said}\n\nWhat does the message want? wish is one of:\n"
    "next: it tells what happens next, or what a further chapter is about\n"
    "rewrite: it finds fault with a chapter that is written, or wants something in it changed\n"
    "outline: it changes the plan for chapters that are not written yet\n"
    "delete: it wants a whole chapter removed\n"
    "undo: it takes back the last change\n"
    "go_on: it only says to go on\n"
    "new_book: it orders another book\n"
    "other: a question, praise, or anything else\n"
    "chapter is the number of the chapter that it is about, or 0.",
    "这本书的章节：\n{chapters}\n\n作者的留言：\n{said}\n\n这条留言想做什么？wish 取下列之一：\n"
    "next：讲述接下来发生的事，或新一章的内容\n"
    "rewrite：对已写的某一章不满意，或要改动其中的内容\n"
    "outline：调整还没写的章节的大纲\n"
    "delete：删除一整章\n"
    "undo：撤销上一次修改\n"
    "go_on：只是让你继续写\n"
    "new_book：要另写一本书\n"
    "other：提问、称赞或其他\n"
    "chapter 是留言所指的那一章的序号，没有就填 0。",
)
_WRITTEN, _UNWRITTEN = Phrase("written", "已写"), Phrase("not written yet", "未写")
_VERBS: dict[str, Verb] = {"next": "add", "outline": "change_outline", "other": "unsure"}

log = logging.getLogger("unfray")


class _Kind(BaseModel):
    kind: Literal["novel", "tutorial", "unclear", "none"]


class _Wish(BaseModel):
    wish: Literal["next", "rewrite", "outline", "delete", "undo", "go_on", "new_book", "other"]
    chapter: int


async def kind_ordered(said: str, caller: Caller, models: Models) -> Genre | Literal["unclear", "none"] | None:
    """None if the model gave no answer."""
    found = await _answer(_Kind, caller, models, _EDITOR.like(said), _WHICH_KIND.like(said).format(said=said))
    return found.kind if found else None


async def intent_of(said: str, book: Book, caller: Caller, models: Models) -> Intent:
    """It is sure only where the message bears the model out. Nothing is removed on the model's word alone."""
    question = book.say(_WHICH_WISH, chapters=_chapters(book), said=said)
    found = await _answer(_Wish, caller, models, book.say(_EDITOR), question)
    _, mentions = mentioned(said, book)
    named = list(dict.fromkeys(label for labels in mentions for label in labels))
    if not found:
        return Intent(verb="unsure" if named or is_talk(said) else "add", note=said)
    intent = Intent.model_validate({"verb": _VERBS.get(found.wish, found.wish), "note": said})
    guessed = [str(found.chapter)] if str(found.chapter) in book.labels else []
    meant = [each for each in mentions if set(guessed) & set(each) or set(each) == set(named)]
    chapters = meant[0] if meant else named  # others may only be referred to
    match intent.verb:
        case "add" if named and all(map(book.is_begun, named)):  # a small model takes a complaint for what comes next
            intent.verb, intent.chapters, intent.is_sure = "rewrite", chapters, False
        case "add":
            intent.is_sure = not named and not is_talk(said)
        case "rewrite" | "change_outline" if chapters and all(map(book.is_begun, chapters)):
            intent.verb, intent.chapters, intent.is_sure = "rewrite", chapters, found.wish == "rewrite" and bool(meant)
        case "rewrite" if not chapters:
            intent.verb, intent.chapters, intent.is_sure = "rewrite" if guessed else "unsure", guessed, False
        case "rewrite" | "change_outline":
            intent.verb, intent.chapters = "change_outline", chapters
        case "delete":
            intent.verb, intent.chapters = "delete" if chapters or guessed else "unsure", chapters or guessed
            intent.is_sure = False
        case "undo":
            intent.is_sure = False
        case "go_on":
            intent.is_sure = not book.is_complete
    intent.is_sure &= not is_doubtful(said, book)
    intent.sizes = sizes_for(intent, said, book)
    return intent


async def outline_meant(text: str, kind: Genre, caller: Caller, models: Models) -> Outline:
    with ActionContext(caller, models, BaseRole(system_prompt=_EDITOR.like(text))).entered():
        return await ArrangeOutline(text=text, kind=kind).run()


def _chapters(book: Book) -> str:
    assert book.outline is not None
    room = max(20, 2000 // len(book.labels))
    return "\n".join(
        f"{label}. ({book.say(_WRITTEN if book.is_begun(label) else _UNWRITTEN)}) {one_line(chapter.line(), room)}"
        for label, chapter in zip(book.labels, book.outline.chapters, strict=True)
    )


async def _answer(shape: type[T], caller: Caller, models: Models, system: str, question: str) -> T | None:
    try:
        return await ask_for(shape, caller, models, system, question)
    except ModelError as error:
        if error.fault not in UNUSABLE:
            raise
        log.warning("The model could not say what the author's message means. %s", error)
        return None
