"""The order for a new book, checked before any model is called."""

import hashlib
import re
from collections.abc import Mapping
from statistics import median_high
from typing import Any

from unfray.errors import InputError
from unfray.messages.marks import as_json
from unfray.text import is_chinese, length
from unfray.writer.book import USUAL_CHAPTER, Genre
from unfray.writer.language import language_asked
from unfray.writer.manuscript import Chapter, read_manuscript
from unfray.writer.outline import Outline, Section
from unfray.writer.sizes import Sizes, sizes_in
from unfray.writer.state import Order

_USUAL_LENGTH = {"tutorial": 3000, "novel": 6000}
_FEWEST_BY_DEFAULT = 3  # chapters, where only their length is given
_LONGEST_BY_DEFAULT = 10_000  # of a new chapter, where a manuscript is one long text
_MOST = {"length": 5_000_000, "chapter_length": 100_000, "chapters": 2000, "add_chapters": 2000, "count": 2000}
_KINDS = re.compile(
    r"(?i)(?P<novel>\b(?:novel|novella|story|tale|fiction|thriller|whodunit|fable|saga|protagonist)\b"
    r"|小说|故事|童话|寓言|网文|主角|主人公|[男女]主|武侠|仙侠|玄幻|言情|悬疑)"
    # These are everyday words too, as in "a tour guide falls in love". So they count only as the main noun.
    r"|(?P<tutorial>\b(?:guide|handbook|manual|textbook|primer|lessons?)(?=\s*(?:$|[,.:]|(?:to|on|for|about) ))"
    r"|\b(?:tutorial|for beginners)\b|(?:^|(?<=[:,] ))(?:an? )?(?:how to|introduction to)\b"
    r"|教程|(?:指南|手册|教材|讲义|课程|攻略|入门|详解|讲解|实战)(?!\w))"
)


def kinds_named(topic: str) -> list[Genre]:
    """Those that the words name, the likelier first: the main noun comes last in Chinese, and first in English."""
    named: list[Genre] = ["novel" if found["novel"] else "tutorial" for found in _KINDS.finditer(topic)]
    return list(dict.fromkeys(named[::-1] if is_chinese(topic) else named))


def new_order(given: Mapping[str, Any], said: str, *, sizes: Sizes | None = None) -> Order:
    """From the input's fields. Those that are left out are read from the topic's words, or are the usual."""
    if not (topic := str(given.get("topic") or said).strip()):
        raise InputError("The topic is empty. Give it as `topic`, or as a message.")
    kind: Any = given.get("kind") or next(iter(kinds_named(topic)), "tutorial")
    if kind not in list(_USUAL_LENGTH):
        raise InputError(f"The kind is tutorial or novel, not {kind!r}.")
    outline = None if given.get("outline") is None else Outline.read(given["outline"], kind)
    named = (sizes or sizes_in(topic))._asdict()
    chapters, total, each = (count_in(given, name) or count_in(named, name) for name in Sizes._fields)
    if outline:
        outline.title, chapters = outline.title or topic, max(given.get("chapters") or 0, len(outline.chapters))
    if each:
        chapters = chapters or max(1 if total else _FEWEST_BY_DEFAULT, round((total or _USUAL_LENGTH[kind]) / each))
        total, each = (total, None) if total and not given.get("chapter_length") else (chapters * each, each)
    elif chapters and not total and not given.get("chapters") and not outline:
        total = chapters * USUAL_CHAPTER[kind][is_chinese(topic)]
    return {
        "topic": topic,
        "kind": kind,
        "length": count_in({"length": total}, "length") or _USUAL_LENGTH[kind],
        "chapters": chapters,
        "chapter_length": each,
        "outline": outline.model_dump() if outline else None,
        "language": text_in(given, "language") or language_asked(topic),
        "brief": text_in(given, "brief"),
        "digests": digests_of(given),
    }


def order_to_continue(given: Mapping[str, Any]) -> tuple[Order, list[Chapter]]:
    """The order for an author's own manuscript, and the chapters that it has. `outline` is of those to come."""
    if not isinstance(text := given["manuscript"], str) or not length(text):
        raise InputError("The manuscript is empty. Give its text.")
    found = read_manuscript(text)
    own, titles = [each.entry for each in found.chapters], {each.entry.title for each in found.chapters}
    title = found.title or str(given.get("topic") or own[0].title)
    order = new_order({**given, "topic": given.get("topic") or title, "kind": given.get("kind") or "novel"}, "")
    plan = Outline.model_validate(order["outline"]) if order["outline"] else Outline(chapters=own)
    entries = [*own, *(flat(chapter) for chapter in plan.chapters if chapter.title not in titles)]
    chapters = max(count_in(given, "chapters") or 0, len(entries) + (count_in(given, "add_chapters") or 0))
    lengths = [length(each.text) for each in found.chapters]
    each = order["chapter_length"] or min(max(median_high(lengths), 100), _LONGEST_BY_DEFAULT)
    if (total := count_in(given, "length")) and not order["chapter_length"]:
        if total <= sum(lengths):
            raise InputError(f"length is that of the whole book, and the manuscript has {sum(lengths):,} already.")
        chapters = chapters if chapters > len(own) else len(own) + max(1, round((total - sum(lengths)) / each))
        each = max(20, (total - sum(lengths)) // (chapters - len(own)))
    count_in({"chapters": chapters}, "chapters")
    order |= {
        "outline": plan.model_copy(update={"title": title, "chapters": entries}).model_dump(),
        "chapters": chapters,
        "chapter_length": each,
        "length": sum(lengths) + each * (chapters - len(own)),
        "language": order["language"] or ("zh" if is_chinese(text) and not is_chinese(order["topic"]) else None),
        "opening": found.front,
    }
    return order, found.chapters


def flat(chapter: Section) -> Section:
    """A chapter that is written whole, from the notes of all its sections."""
    summary = " ".join(filter(None, [chapter.summary, "; ".join(map(Section.line, chapter.sections))]))
    return chapter.model_copy(update={"summary": summary, "sections": []})


def digests_of(given: Mapping[str, Any]) -> dict[str, str]:
    """By these, an order that is merely sent again is told from a change."""
    texts = {name: as_json(given[name]) for name in ("outline", "manuscript") if given.get(name) is not None}
    return {name: hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] for name, text in texts.items()}


def capped(order: Order, most: int | None) -> Order:
    """Each section costs a call however short it is, so their number is capped with the length."""
    entries = list(Outline.model_validate(order["outline"]).walk()) if order["outline"] else []
    sections = max(order["chapters"] or 0, len(entries))
    if most and max(order["length"], 100 * sections) > most:
        raise InputError(f"length may be at most {most:,} here, in at most {most // 100:,} chapters and sections.")
    return order


def text_in(given: Mapping[str, Any], name: str, default: str = "") -> str:
    if not isinstance(text := given.get(name, default) or "", str):
        raise InputError(f"{name} must be a text, not {text!r:.40}.")
    return text


def count_in(given: Mapping[str, Any], name: str) -> int | None:
    value = given.get(name)
    if value is not None and not (isinstance(value, int) and 0 < value <= _MOST[name]):
        raise InputError(f"{name} must be a whole number from 1 to {_MOST[name]:,}, not {value!r}.")
    return value
