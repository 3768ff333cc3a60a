"""What an author's message asks of a book, and how code reads it where it is plain."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel

from unfray.writer.book import Book
from unfray.writer.counts import AMOUNT, COUNT, value
from unfray.writer.mentions import MENTION, mentioned
from unfray.writer.sizes import Sizes, sizes_in

Verb = Literal["new_book", "go_on", "change_outline", "rewrite", "add", "delete", "undo", "yes", "no", "unsure"]


class Intent(BaseModel):
    verb: Verb
    chapters: list[str] = []  # the labels of those that it is about, or the keys of sections
    side: Literal["before", "after"] | None = None  # of that chapter, for one that is added. By default it is the last
    count: int | None = None  # of the chapters to add, or to go on for
    note: str = ""  # the author's words on how
    sizes: Sizes = Sizes()
    goes_on: bool = False  # with the book, after the change
    is_sure: bool = True  # if not, it is only proposed
    is_confirmed: bool = False  # the author has said yes to it


class _Clause(NamedTuple):
    words: str  # without those that are only polite, and with a MENTION for the chapters
    chapters: list[str]
    is_question: bool  # a request such as "could you …?" is none


_REQUEST = r"请|麻烦|帮我|能不能|可不可以|^(?:可以|能)(?=.{3})|\b(?:please|(?:can|could|would) you)\b"
_POLITE = re.compile(
    rf"(?i)(?:{_REQUEST})你?|给我|我想要?|一下|一遍|一次|[吧了啊呀吗呢哦]|谢谢"
    r"|^\s*(?:那就|那|然后|还是|(?:and )?then\b|and\b)"
    r"|\b(?:now|just|thanks|thank you|i(?:'d| would) like(?: you)? to|let's|for me)\b"
)
_QUOTED = r"“[^“”]{0,500}”|「[^「」]{0,500}」|\"[^\"]{0,500}\""  # what people say in the story is no command
_CLAUSE = re.compile(rf"((?:{_QUOTED}|[.,](?=\d)|(?! - )[^，。！？；：;:!?\n…—.,])+)(?: - |([?？]))?")
_NEGATION = re.compile(
    r"(?i)(?:先|暂时|千万)?(?:不要|不用|不必|不想|别|不)再?|\b(?:don['’]?t|do not|never|no need to) "
)

_SOME = "§(?:(?:和|与|、| and )§)*"
_CHAPTERS = (
    rf"(?:(?P<count>{COUNT})个?新?的?章节?|(?:(?P<many>{COUNT}) |an? |another )?(?:more |new |extra )?chapters?)"
)
_WRITE, _NEAR = "(?:再|先|继续|接着)?(?:写|来|续写)", "[之以]?(?P<side>[前后])[面边]?"
_ADD = f"(?:{_WRITE}|再?(?:加上?|增加|添加|新增|插入?|补充?))"
_REWRITE, _DELETE = "(?:重写|改写|重新写|重新生成|重来|修改|润色|扩写|改)", "(?:删[除掉去]?|去掉|拿掉|移除)"
_TOLD = "(?P<told>(?: (?:where|in which|about) |写|讲|关于).+)?"
_HOW = "(?P<told>(?: (?:with|without|so|to|from|in|as) |[的得成为])[^§]+)?"
_FORMS: list[tuple[Verb, str]] = [  # each must match a whole clause, in which § stands for the chapters that it names
    ("yes", r"好的?|是的?|对|行|嗯+|要|可以|确定|确认|同意|批准|没问题|y(?:es|eah|ep)?|ok(?:ay)?|sure|approved?|do it"),
    ("no", r"不[要用是对行]?|别|算|否|取消|等等|no(?:pe)?|cancel|never ?mind|leave it|wait"),
    (
        "go_on",
        r"(?:继续|接着|开始|往下){1,3}写?(?:下去|完)?|写下去|写完|(?:go|carry) on|go ahead|keep (?:going|writing)",
    ),
    ("go_on", r"(?:continue|resume|start|proceed)(?: writing| the (?:book|story|novel))?"),
    ("go_on", r"(?P<next>(?:继续|接着)?写?下一章|(?:write )?(?:the )?next chapter)"),
    ("go_on", rf"(?P<next>{_WRITE}|write |(?=another |\d+ more )){_CHAPTERS}"),
    ("go_on", rf"(?:{_WRITE}到?|write (?:up to )?|(?:go on|continue) (?:to|with) )§"),
    ("undo", r"(?:撤[销消回]|回退)(?:刚才|上一步|上次?)?的?(?:修改|操作|改动)?|改回[去来]|恢复原样"),
    ("undo", r"(?:undo|revert)(?: that| it| this| (?:the|my) last (?:change|step|edit))?"),
    ("rewrite", rf"(?:{_REWRITE}|(?:re-?write|redo|revise|regenerate|rework) ){_SOME}{_HOW}"),
    ("rewrite", rf"[把将]{_SOME}[都再]?{_REWRITE}{_HOW}"),
    ("rewrite", rf"{_SOME}[都再]?{_REWRITE}|write § again"),
    ("delete", rf"{_DELETE}{_SOME}|[把将]?{_SOME}都?(?:{_DELETE}|不要)|(?:delete|remove|drop|scrap) {_SOME}"),
    ("add", rf"(?:{_ADD}|add ){_CHAPTERS}{_TOLD}"),
    ("add", rf"在?§{_NEAR}{_ADD}{_CHAPTERS}{_TOLD}"),
    ("add", rf"在?§(?:和§)?之间{_ADD}{_CHAPTERS}{_TOLD}"),
    ("add", rf"(?:add|insert|write) {_CHAPTERS} (?:(?P<side>before|after) §|between §){_TOLD}"),
    ("change_outline", r"(?:修改|调整|改|重写|重新[写列])大纲|[把将]?大纲再?(?:修改|调整|改|重写)(?P<told>.*)"),
    ("change_outline", r"(?:change|revise|update|edit|redo) the outline(?P<told> .*)?"),
]
_TO = "[改缩扩减增加控制写短充少]{1,4}[到成为至在]"
_RESIZING = re.compile(  # a clause that does nothing but set a size
    rf"(?i)[把将]?(?:全书|大纲|总|后面的?|以后|剩下的)?(?:每一?章|(?:字数)?一?共|(?:每一?章|§)?(?:字数)?{_TO})"
    rf"[写约大概]*{AMOUNT}[章字](?:左右)?"
    r"|(?:make|cut|shorten|expand|extend|rewrite) (?:it|the book|each chapter|§) (?:to |in )?(?:about )?"
    r"[\d,.k]+ (?:chapters|words)(?: long)?"
    r"|(?:about )?[\d,.k]+ words (?:each|a chapter|per chapter)"
)
_A_LENGTH = re.compile(rf"(?i)(?:写|约|大约|大概|字数|about )?{AMOUNT}(?:字(?:左右)?| words)")
_TALK = re.compile(  # about the book, and not from within its story
    r"(?i)[?？]\s*$|(?<![文印勋徽公图])章|大纲|提纲|结局|开头|重写|改|删|撤|字数|文风|文笔|节奏|情节|剧情|写得|太.{1,4}了"
    r"|不错|谢谢|你好"
    r"|\b(?:chapters?|outline|ending|re-?write|revise|change|delete|remove|undo|style|pacing|plot|too \w+|thanks?)\b"
)
_TITLE = re.compile(r"(?i)标题|章名|改名|\b(?:(?:re)?title|rename)\b")  # which a rewrite does not change
_WHAT_COMES = re.compile(rf"(?i){_QUOTED}|(?<![第这那上前后哪每])一章|\b(?:next|new|another|further|more|a) chapter\b")


def plain_intent(said: str, book: Book) -> Intent | None:
    """The one command among the clauses of a message, of which the others are its note. None if there is none."""
    clauses = list(_clauses(said, book))
    if clauses and all(_RESIZING.fullmatch(each.words) for each in clauses) and (resizing := _resizing(said, book)):
        return resizing.model_copy(update={"is_sure": not any(each.is_question for each in clauses)})
    read = [_command(each, book) or _refusal(each, book) for each in clauses]
    commands, has_rest = [each for each in read if each], not all(read)
    weighty = [each for each in commands if each.verb not in ("yes", "no", "go_on") or each.count]
    if weighty[1:]:
        return Intent(verb="unsure", count=len(weighty))
    going = [each for each in commands if each.verb == "go_on" and not each.count]
    intent = next(iter(weighty or going or commands[::-1]), None)
    if not intent or (has_rest and not weighty and (not going or is_talk(said))):
        return None
    later = [each.verb for each in commands[commands.index(intent) + 1 :]]
    if has_rest or intent.note:
        intent.note = said
    may_be_taken_back = "no" in later or (has_rest and intent.verb in ("delete", "undo"))
    intent.is_sure &= not (may_be_taken_back or (intent.verb == "rewrite" and _TITLE.search(said)))
    intent.goes_on, intent.sizes = bool(weighty and going) and intent.verb != "go_on", sizes_for(intent, said, book)
    return intent


def sizes_for(intent: Intent, said: str, book: Book) -> Sizes:
    """Those that it sets, in clauses that do nothing else. Other numbers, as in "后面两章", set none."""
    words = [each.words.replace(MENTION, "") for each in _clauses(said, book) if _RESIZING.fullmatch(each.words)]
    if intent.verb == "change_outline":
        return sizes_in("; ".join(words)) if not intent.chapters else Sizes()
    words += [each.words for each in _clauses(said, book) if _A_LENGTH.fullmatch(each.words)]
    _, length, each = sizes_in("; ".join(words))
    if intent.verb == "rewrite" and all(map(book.is_begun, intent.chapters)):
        return Sizes(chapter_length=each or (length and length // max(1, len(intent.chapters))))
    if intent.verb == "add" and book.is_complete:
        return Sizes(chapter_length=each or (length and length // (intent.count or 1)))
    return Sizes(chapter_length=each) if intent.verb in ("add", "go_on") else Sizes()


def is_talk(said: str) -> bool:
    """Whether the words seem to be about the book as it is. The model judges that, and this only checks it."""
    return bool(_TALK.search(_WHAT_COMES.sub("", said)))


def is_doubtful(said: str, book: Book) -> bool:
    """Whether it ends in a question, forbids a command, or is about a title. A small model takes these for orders."""
    clauses = list(_clauses(said, book))
    asks = any(each.is_question for each in clauses[-1:])
    retitles = any(each.chapters for each in clauses) and bool(_TITLE.search(said))
    return asks or retitles or any(_refusal(each, book) for each in clauses)


def _clauses(said: str, book: Book) -> Iterator[_Clause]:
    is_quoted_whole = re.fullmatch(_QUOTED, said.strip())
    text, mentions = mentioned(said.strip()[1:-1] if is_quoted_whole else said, book)
    for clause, question_mark in _CLAUSE.findall(text):
        named, mentions = mentions[: clause.count(MENTION)], mentions[clause.count(MENTION) :]
        words = " ".join(_POLITE.sub("", clause).split()).strip(" ~～'-")
        asks = (question_mark or clause.rstrip().endswith("吗")) and not re.search(_REQUEST, clause, re.IGNORECASE)
        if words:
            words = (
                words if words.replace(MENTION, "").isascii() or re.match("[A-Za-z]", words) else words.replace(" ", "")
            )
            yield _Clause(words, list(dict.fromkeys(label for labels in named for label in labels)), bool(asks))


def _resizing(said: str, book: Book) -> Intent | None:
    chapters = [label for labels in mentioned(said, book)[1] for label in labels]
    intent = Intent(verb="rewrite", chapters=chapters, note=said) if chapters else Intent(verb="change_outline")
    intent.sizes = sizes_for(intent, said, book)
    return intent if any(intent.sizes) else None


def _refusal(clause: _Clause, book: Book) -> Intent | None:
    """A command with a negation in it says no."""
    words = _NEGATION.sub("", clause.words, count=1)
    command = words != clause.words and _command(clause._replace(words=words), book)
    return Intent(verb="no") if command else None


def _command(clause: _Clause, book: Book) -> Intent | None:
    matches = ((verb, re.fullmatch(form, clause.words, re.IGNORECASE)) for verb, form in _FORMS)
    verb, found = next(((verb, found) for verb, found in matches if found), ("unsure", None))
    if not found:
        return None
    parts = found.groupdict()
    is_next = parts.get("next") is not None
    intent = Intent.model_validate({"verb": "add" if is_next and book.is_complete else verb})
    intent.note, intent.is_sure = parts.get("told") or "", not clause.is_question
    if is_next or verb == "add":
        intent.count = value(parts.get("count") or parts.get("many") or "1")
    if verb == "add" and found[0].removesuffix(intent.note).count(MENTION):
        intent.chapters = clause.chapters[:1]
        intent.side = "before" if str(parts.get("side")).lower() in ("前", "before") else "after"
    elif verb == "go_on" and clause.chapters:
        due = [label for label in book.labels if not book.is_begun(label)]
        intent.count = due.index(clause.chapters[-1]) + 1 if clause.chapters[-1] in due else 0
    elif verb in ("rewrite", "delete"):
        intent.chapters = clause.chapters
    return None if intent.count == 0 else intent
