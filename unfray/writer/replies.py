"""What the writer says to its author: what it has understood, and what it must ask."""

from collections.abc import Iterable, Mapping, Sequence

from unfray.text import Phrase, counted, one_line
from unfray.writer.book import Book
from unfray.writer.house_style import chapter_numbers
from unfray.writer.intent import Intent
from unfray.writer.sizes import Sizes

WHAT_BOOK = Phrase(
    'What shall I write? For example: "a detective story in 8 chapters, 17,000 words".',
    "想写什么？例如：“一部侦探小说，共8章，17000字”。",
)
WHICH_KIND = Phrase("Is that to be a novel or a tutorial?", "是写小说，还是写教程？")
WHAT_NOW = Phrase(
    'I am not sure what you mean, and have changed nothing. You can say "go on", "rewrite chapter 2: …", '
    '"add a chapter: …", "delete chapter 2", "change the outline: …" or "undo".',
    "我不确定你的意思，所以没有改动。可以说：“继续”“重写第2章：……”“加一章：……”“删掉第2章”“修改大纲：……”或“撤销”。",
)
ONE_AT_A_TIME = Phrase(
    "That asks for several changes, and I have made none. Please give one at a time.",
    "这里有好几项修改，我还没有动。请一次说一项。",
)
UNCHANGED = Phrase("Nothing was changed.", "没有改动。")
ONE_BOOK = Phrase(
    "This thread holds one book, which stays as it is. Begin a new thread for another.",
    "一个会话只写一本书，这本没有改动。要写另一本，请新建会话。",
)
WHOLE_CHAPTERS = Phrase(
    "Only whole chapters can be added or deleted. Nothing was changed.", "只能整章增加或删除，没有改动。"
)
WRITTEN_SINCE = Phrase(
    "That cannot be undone, since {chapters} came of the changed outline. Change the outline again, or rewrite.",
    "{chapters}已经按改后的大纲写好，所以不能撤销。可以再修改大纲，或者重写。",
)
WOULD_DISCARD = Phrase(
    "That discards the present text of {chapters} for good. ", "这会丢弃{chapters}现在的文字，不能恢复。"
)
NO_OUTLINE = Phrase('The book has no outline yet. Say "go on" first.', "这本书还没有大纲，请先说“继续”。")
NOTHING_TO_UNDO = Phrase("There is nothing to undo.", "没有可以撤销的修改。")
LAST_CHAPTER = Phrase("A book needs at least one chapter. Nothing was changed.", "一本书至少要有一章，没有改动。")
HOW_OUTLINE = Phrase('How shall it change? Say "change the outline: …".', "要怎么改？请说“修改大纲：……”。")
ALL_WRITTEN = Phrase(
    'Those chapters are written, so nothing was changed. You can say "rewrite chapter 2: …" or "delete chapter 2".',
    "这些章节已经写好，所以没有改动。可以说“重写第2章：……”或“删掉第2章”。",
)
COMPLETE = Phrase("The book is complete. ", "这本书已经写完。")
UNDONE = Phrase("Undone: {what}", "已撤销：{what}")
EDITED = Phrase("Use your own edits.", "采用你的修改。")
AFRESH = Phrase("Write a new and better version, with the same events.", "情节不变，换一种写法，写得更好。")

_NO_SUCH_CHAPTER = Phrase("The book has no {chapters}. Nothing was changed.", "这本书没有{chapters}，没有改动。")
_WHICH_VOLUME = Phrase(
    'I cannot tell which is {chapters}, and have changed nothing. Name its volume too, or give its "title".',
    "无法确定{chapters}是哪一章，没有改动。请连同卷号一起说，或者给出《标题》。",
)
_CHAPTER, _SECTION = Phrase("chapter {number}", "第{number}章"), Phrase("section {key}", "第{key}节")
_WITHIN = Phrase("{chapter} ({where})", "{chapter}（{where}）")
_KINDS = {"novel": Phrase("A novel", "小说"), "tutorial": Phrase("A tutorial", "教程")}
_IN_ALL = Phrase("{length:,} words", "共{length}字")
_EACH = Phrase("{length:,} words a chapter", "每章{length}字")
_OWN_BOOK = Phrase("Read your {chapters}, and go on in their style.", "通读你写的{chapters}，再按原来的文风续写。")
_VERBS = {
    "go_on": Phrase("Go on with the book", "继续写"),
    "change_outline": Phrase("Change the outline of what is not written yet", "修改未写部分的大纲"),
    "rewrite": Phrase("Rewrite {chapters}", "重写{chapters}"),
    "steer": Phrase("Write {chapters} as you say", "按你的意见写{chapters}"),
    "delete": Phrase("Delete {chapters}", "删除{chapters}"),
    "undo": Phrase("Undo the last change", "撤销上一次修改"),
    "add": Phrase("Add {count} at the end", "在最后加{count}"),
    "before": Phrase("Add {count} before {chapters}", "在{chapters}之前加{count}"),
    "after": Phrase("Add {count} after {chapters}", "在{chapters}之后加{count}"),
}
_PROPOSAL = Phrase('{what}? Say "yes", or tell me what you meant.', "要{what}吗？回复“是”，或者告诉我你的意思。")
_OUTLINE_NOW = Phrase("The outline has changed:", "大纲已修改：")
_AFFECTED = Phrase("These later chapters rest on what has changed:", "后面这些章节用到了已经改变的情节：")
_REVISE = Phrase('Shall I revise them? Say "yes".', "要一并修改吗？回复“是”即可。")
_ADAPT = Phrase(
    "An earlier chapter has changed. Change only what rests on this, and keep the rest:\n{facts}",
    "前面的章节改过了。只修改与下列内容有关的地方，其余保持原样：\n{facts}",
)
_DISAGREE = Phrase(
    "{chapters} chapters of {each:,} words make {product:,}, not {length:,}. Which length is right?",
    "{chapters}章、每章{each}字，合计是{product}字，不是{length}字。以哪个字数为准？",
)


def ordered(book: Book) -> str:
    """Such as "A novel, 8 chapters, 17,000 words."."""
    if book.opening is not None:
        return book.say(_OWN_BOOK, chapters=_count(book, len(book.written)))
    sizes = Sizes(book.chapters, book.length, book.chapter_length)
    return _sentence(book, [book.say(_KINDS[book.kind]), *_sizes(book, sizes)])


def intended(book: Book, intent: Intent) -> str:
    return _sentence(book, _parts(book, intent))


def proposed(book: Book, intent: Intent) -> str:
    return book.say(_PROPOSAL, what=intended(book, intent)[:-1])


def disagreeing(said: str, sizes: Sizes) -> str:
    chapters, length, each = (size or 0 for size in sizes)
    return _DISAGREE.like(said).format(chapters=chapters, length=length, each=each, product=chapters * each)


def new_entries(before: Book, after: Book) -> str:
    old = {(entry.title, entry.summary) for _, entry in before.entries}
    new = (f"- {after.key(at)}. {e.line()}" for at, e in after.entries if (e.title, e.summary) not in old)
    lines = "\n".join(new)
    return f"{after.say(_OUTLINE_NOW)}\n\n{lines}" if lines else after.say(UNCHANGED)


def affected(book: Book, found: Sequence[Mapping[str, str]]) -> str:
    lines = "\n".join(f"- {named(book, [each['chapter']])}: {one_line(each['fact'], 200)}" for each in found)
    return f"{book.say(_AFFECTED)}\n\n{lines}\n\n{book.say(_REVISE)}"


def adapting(book: Book, found: Iterable[Mapping[str, str]]) -> str:
    """The note for revising the chapters that were found."""
    return book.say(_ADAPT, facts="\n".join(dict.fromkeys(f"- {each['fact']}" for each in found)))


def named(book: Book, names: Sequence[str]) -> str:
    """Chapters as the author sees them, with their volume where the numbers restart."""
    numbers = chapter_numbers(book)
    restarts = len(set(numbers.values())) < len(numbers)

    def words(name: str) -> str:
        if name not in numbers:
            return book.say(_SECTION, key=name) if name.replace(".", "").isdecimal() else name
        chapter = book.say(_CHAPTER, number=numbers[name])
        where = book.volume_of(name) or book.by_chapter[name][0].entry.title
        return book.say(_WITHIN, chapter=chapter, where=where) if restarts else chapter

    shown = [*names[:8], "…", names[-1]] if names[10:] else names
    return ("、" if book.is_chinese else ", ").join(map(words, shown))


def not_found(book: Book, names: Sequence[str]) -> str:
    numbers = list(chapter_numbers(book).values())
    return book.say(
        _WHICH_VOLUME if len(set(numbers)) < len(numbers) else _NO_SUCH_CHAPTER, chapters=named(book, names)
    )


def _parts(book: Book, intent: Intent) -> list[str]:
    is_going = intent.verb == "go_on"
    is_steering = intent.verb == "rewrite" and not any(map(book.is_begun, intent.chapters))
    words = _VERBS["steer" if is_steering else intent.side or intent.verb]
    what = book.say(words, chapters=named(book, intent.chapters), count=_count(book, intent.count or 1))
    return [what, *_sizes(book, intent.sizes._replace(chapters=intent.count) if is_going else intent.sizes)]


def _sizes(book: Book, sizes: Sizes) -> list[str]:
    lengths = [(_EACH, sizes.chapter_length), (_IN_ALL, sizes.length)]
    parts = [(words.zh if book.is_chinese else words.en).format(length=size) for words, size in lengths if size]
    return [_count(book, sizes.chapters), *parts] if sizes.chapters else parts


def _count(book: Book, chapters: int) -> str:
    return f"{chapters}章" if book.is_chinese else counted(chapters, "chapter")


def _sentence(book: Book, parts: Sequence[str]) -> str:
    return "，".join(parts) + "。" if book.is_chinese else ", ".join(parts) + "."
