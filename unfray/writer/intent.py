"""What an author's message asks of a book, and how code reads it where it is plain."""

import re
from typing import Literal

from pydantic import BaseModel

from unfray.writer.book import Book
from unfray.writer.sizes import COUNT, MENTION, Sizes, sizes_in, value, without_mentions

Verb = Literal["new_book", "go_on", "change_outline", "rewrite", "add", "delete", "undo", "yes", "no", "unsure"]


class Intent(BaseModel):
    verb: Verb
    chapters: list[str] = []  # the labels of those that it is about
    side: Literal["before", "after"] | None = None  # of that chapter, for one that is added. By default it is the last
    count: int | None = None  # of the chapters to add, or to go on for
    note: str = ""  # the author's words on how
    sizes: Sizes = Sizes()
    is_sure: bool = True  # if not, it is only proposed


_POLITE = re.compile(
    r"(?i)请你?|麻烦你?|帮我|给我|我想要?|能不能|可不可以|可以(?=.{3})|一下|一遍|一次|[吧了啊呀吗呢]|谢谢"
    r"|\b(?:please|now|just|thanks|thank you|(?:can|could|would) you|i(?:'d| would) like(?: you)? to|let's|for me)\b"
)
_CLAUSE = re.compile(r"[，。！？；：;:!?\n…—]+|[.,](?!\d)| - ")
_HOW_MANY = rf"(?P<count>{COUNT}|\ban?\b|another)"
_CHAPTERS = rf"(?:{_HOW_MANY}个?新?的?章节?|{_HOW_MANY.replace('count', 'many')}? ?(?:more |new |extra )?chapters?)"
_WRITE, _NEAR = "(?:再|先|继续|接着)?(?:写|来|续写)", "[之以]?(?P<side>[前后])[面边]?"
_ADD = f"(?:{_WRITE}|再?(?:加上?|增加|添加|新增|插入?|补充?))"
_REWRITE, _DELETE = "(?:重写|改写|重新写|重新生成|重来|修改|润色|改)", "(?:删[除掉去]?|去掉|拿掉|移除)"
_TOLD = "(?P<told> (?:where|in which|about) .*)?"
_FORMS: list[tuple[Verb, str]] = [  # each must match a whole clause, in which § stands for the chapters that it names
    ("yes", r"好的?|是的?|对|行|嗯|可以|确定|确认|同意|批准|没问题|y(?:es|eah|ep)?|ok(?:ay)?|sure|approved?|do it"),
    ("no", r"不[要用是对行]?|别|算|否|取消|no(?:pe)?|cancel|never mind|leave it"),
    ("go_on", r"(?:继续|接着|开始|往下)+写?(?:下去|完)?|写下去|写完|(?:go|carry) on|go ahead|keep (?:going|writing)"),
    ("go_on", r"(?:continue|resume|start|proceed)(?: writing| the (?:book|story|novel))?"),
    ("go_on", r"(?P<next>(?:继续|接着)?写?下一章|(?:write )?(?:the )?next chapter)"),
    ("go_on", rf"(?P<next>{_WRITE}|write |){_CHAPTERS}"),
    ("undo", r"(?:撤[销消回]|回退)(?:刚才|上一步|上次?)?的?(?:修改|操作|改动)?|改回[去来]|恢复原样"),
    ("undo", r"(?:undo|revert)(?: that| it| this| (?:the|my) last (?:change|step|edit))?"),
    ("rewrite", rf"{_REWRITE}§|[把将]?§再?{_REWRITE}|(?:re-?write|redo|revise|regenerate|rework) §|write § again"),
    ("delete", rf"{_DELETE}§|[把将]?§都?(?:{_DELETE}|不要)|(?:delete|remove|drop|scrap) §"),
    ("add", rf"(?:{_ADD}|add ){_CHAPTERS}{_TOLD}"),
    ("add", rf"在?§{_NEAR}{_ADD}{_CHAPTERS}"),
    ("add", rf"在?§(?:和§)?之间{_ADD}{_CHAPTERS}"),
    ("add", rf"(?:add|insert|write) {_CHAPTERS} (?:(?P<side>before|after) §|between §){_TOLD}"),
    ("change_outline", r"(?:修改|调整|改|重写|重新[写列])大纲|[把将]?大纲再?(?:修改|调整|改|重写)(?P<told>.*)"),
    ("change_outline", r"(?:change|revise|update|edit|redo) the outline(?P<told> .*)?"),
]
_RESIZING = re.compile(
    r"(?i)[把将]?(?:全书|大纲|总|后面的?|以后|剩下的)?(?:每一?章|(?:字数)?一?共|(?:每一?章)?(?:字数)?[改缩扩减增加控制]+[到成为至在])"
    rf"[写约大概]*(?:{COUNT}|[\d.,万千kw]){{1,9}}[章字](?:左右)?"
    r"|make (?:it|the book|each chapter) (?:about )?[\w,]+ (?:chapters|words)(?: long)?"
)
_TALK = re.compile(  # about the book, and not from within its story
    r"(?i)[?？]\s*$|章|大纲|提纲|结局|开头|重写|改|删|撤|字数|文风|文笔|节奏|情节|剧情|写得|太.{1,4}了|不错|谢谢|你好"
    r"|\b(?:chapters?|outline|ending|re-?write|revise|change|delete|remove|undo|style|pacing|plot|too \w+|thanks?)\b"
)


def plain_intent(said: str, book: Book) -> Intent | None:
    """The one command among the clauses of a message, of which the others are its note. None if there is none."""
    text, mentions = mentioned(said, book)
    clauses = [clause for each in _CLAUSE.split(text) if (clause := _bare(each))]
    commands, rest = list[Intent](), list[str]()
    for clause in clauses:
        named, mentions = mentions[: clause.count(MENTION)], mentions[clause.count(MENTION) :]
        if command := _command(clause, [label for labels in named for label in labels], book):
            commands.append(command)
        else:
            rest.append(clause)
    if clauses and all(map(_RESIZING.fullmatch, clauses)) and any(sizes := resizing_in(said)):
        return Intent(verb="change_outline", sizes=sizes)
    weighty = [each for each in commands if each.verb not in ("yes", "no", "go_on") or each.count]
    if weighty[1:]:
        return Intent(verb="unsure", count=len(weighty))
    intent = next(iter(weighty or [each for each in commands if each.verb == "go_on"] or commands), None)
    if not intent or (rest and intent.verb in ("yes", "no")) or (rest and not weighty and is_talk(said)):
        return None
    if rest or intent.note:
        intent.note, intent.is_sure = said, intent.verb not in ("delete", "undo")  # the rest may take it back
    if intent.verb == "change_outline":
        intent.sizes = resizing_in(said)
    return intent


def resizing_in(said: str) -> Sizes:
    """The sizes in those clauses that do nothing but set one. Other numbers, as in "后面两章", set none."""
    return sizes_in("; ".join(filter(_RESIZING.fullmatch, map(_bare, _CLAUSE.split(said)))))


def mentioned(said: str, book: Book) -> tuple[str, list[list[str]]]:
    """As `without_mentions`. The last chapter is the last with a number, and of those that are written if any is."""
    numbered = [label for label in book.labels if label.isdecimal()] or book.labels
    written = [label for label in numbered if book.is_begun(label)]
    names = [label for label in book.labels if not label.isdecimal()]
    return without_mentions(said, last=(written or numbered or ["1"])[-1], names=names)


def is_talk(said: str) -> bool:
    """Whether the words seem to be about the book. The model judges that, and this only checks it."""
    return bool(_TALK.search(said))


def _bare(clause: str) -> str:
    words = " ".join(_POLITE.sub("", clause).split()).strip(" ~～\"'“”")
    return words if words.replace(MENTION, "").isascii() else words.replace(" ", "")


def _command(clause: str, chapters: list[str], book: Book) -> Intent | None:
    for verb, form in _FORMS:
        if found := re.fullmatch(form, clause, re.IGNORECASE):
            parts = found.groupdict()
            is_next = parts.get("next") is not None
            intent = Intent(verb="add" if is_next and book.is_complete else verb, chapters=chapters)
            intent.note = parts.get("told") or ""
            if is_next or verb == "add":
                intent.count = value(parts.get("count") or parts.get("many") or "1")
            if verb == "add" and chapters:
                intent.chapters = chapters[:1]
                intent.side = "before" if str(parts.get("side")).lower() in ("前", "before") else "after"
            return intent
    return None
