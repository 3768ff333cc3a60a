"""What the author asks for, checked before any model is called."""

import re
from collections.abc import Mapping
from typing import Any

from unfray.errors import InputError
from unfray.writer.book import Book, Genre
from unfray.writer.outline import Outline
from unfray.writer.state import Order

_USUAL_LENGTH = {"tutorial": 3000, "novel": 6000}
_MOST = {"length": 5_000_000, "chapters": 2000, "add_chapters": 2000}
_FICTION = re.compile(r"(?i)\b(novel|novella|story|tale|fiction)\b|小说|故事")
_ARABIC, _SIGN = r"(?<![\d.,])\d[\d,]{0,11}(?:\.\d{1,4})?", "[一二两三四五六七八九]"
_WITH_UNIT = rf"(?:{_ARABIC} ?|{_SIGN})(?:[百千]?万|[百千]|[kw](?![a-z]))|{_SIGN}?十万?|零"
_NUMERAL = rf"(?=\d|十|{_SIGN})((?:{_WITH_UNIT}){{0,6}}(?:{_ARABIC}|{_SIGN})?)"
_LENGTHS = (  # the surer form first
    re.compile(rf"(?i){_NUMERAL} ?(?:-?words?\b(?! (?:every|that|you|to)\b)|[多余]?字(?![符段节典母幕体]))"),
    re.compile(rf"(?i)字数(?:[:： 约为在是有]|大约|要求|不少于|控制){{0,4}}{_NUMERAL}"),
)
_OF_A_PART = re.compile("每[章节篇][^,，;；。]{0,8}$")
_DIGITS = {"两": 2} | {sign: value for value, sign in enumerate("零一二三四五六七八九")}
_UNITS = {"十": 10, "百": 100, "千": 1000, "k": 1000, "万": 10_000, "w": 10_000}


def new_order(given: Mapping[str, Any], said: str) -> Order:
    """From the input's fields. Those that a chat message leaves out are read from its words, or are the usual."""
    if not (topic := str(given.get("topic") or said).strip()):
        raise InputError("The topic is empty. Give it as `topic`, or as a message.")
    kind: Genre = given.get("kind") or ("novel" if _FICTION.search(topic) else "tutorial")
    if kind not in _USUAL_LENGTH:
        raise InputError(f"The kind is tutorial or novel, not {kind!r}.")
    outline = None if given.get("outline") is None else Outline.read(given["outline"])
    length = _count(given, "length") or _count({"length": _named_length(topic)}, "length") or _USUAL_LENGTH[kind]
    chapters = _count(given, "chapters")
    if outline:
        outline.title, chapters = outline.title or topic, max(chapters or 0, len(outline.chapters))
    return {
        "topic": topic,
        "kind": kind,
        "length": length,
        "chapters": chapters,
        "outline": outline.model_dump() if outline else None,
        "language": given.get("language") or None,
        "brief": given.get("brief") or "",
    }


def steered(book: Book, given: Mapping[str, Any], said: str) -> tuple[Order, dict[str, str]]:
    """The order, and the new notes, of a later run on a book.

    A chat message asks for one more chapter; or where the book stopped at a refusal, it is the note for that place.
    """
    if given.get("topic", book.topic).strip() != book.topic:
        raise InputError(f"This thread holds a book on {book.topic[:60]!r}. Use another thread for another topic.")
    if unknown := given.get("edits", {}).keys() - {slot.key for slot in book.slots}:
        raise InputError(f"The book has no section {min(map(str, unknown))} to edit. Name one as '2' or '2.1'.")
    order: Order = given["order"] | {"brief": given.get("brief", book.brief) or ""}
    refused = given.get("refused")
    notes = {refused or "outline": said} if said else {}
    if not book.written and given.get("outline") is not None and not book.follows(given["outline"]):
        outline = Outline.read(given["outline"])
        order |= {"outline": outline.model_dump(), "chapters": len(outline.chapters)}
    if book.outline and (more := _count(given, "add_chapters") or bool(said and not refused)):
        held = len(book.outline.chapters)
        order |= {"chapters": held + more, "length": round(book.length * (held + more) / held)}
    if rewrite := given.get("rewrite"):
        keys = [slot.key for slot in book.slots if slot.at[0] == rewrite.get("chapter")]
        if not keys or not str(rewrite.get("note") or "").strip():
            raise InputError("To rewrite, give the number of a chapter and a note.")
        notes |= dict.fromkeys(keys, str(rewrite["note"]))
    return order, notes


def capped(order: Order, most: int | None) -> Order:
    """Each section costs a call however short it is, so their number is capped with the length."""
    entries = list(Outline.read(order["outline"]).walk()) if order["outline"] else []
    sections = max(order["chapters"] or 0, len(entries))
    if most and max(order["length"], 100 * sections) > most:
        raise InputError(f"length may be at most {most:,} here, in at most {most // 100:,} chapters and sections.")
    return order


def _named_length(topic: str) -> int | None:
    found = (match for form in _LENGTHS for match in form.finditer(topic))
    sizes = (_value(each[1]) for each in found if not _OF_A_PART.search(topic[max(0, each.start() - 8) : each.start()]))
    return next((size for size in sizes if size >= 100), None)


def _value(numeral: str) -> int:
    """Of 17,000, 1.7万, 一万七千 or 1万7, where a last digit counts in the next unit down."""
    total, number, unit = 0.0, 0.0, 0
    for part in re.findall(r"\d+(?:\.\d+)?|[^\s.]", numeral.replace(",", "").lower()[:24]):
        if part not in _UNITS:
            number, unit = float(_DIGITS.get(part, part)), 0 if part == "零" else unit
        elif (unit := _UNITS[part]) == 10_000:
            total, number = ((total + number) or 1) * unit, 0
        else:
            total, number = total + (number or 1) * unit, 0
    return round(total + number * (unit / 10 if unit and number < 10 else 1))


def _count(given: Mapping[str, Any], name: str) -> int | None:
    value = given.get(name)
    if value is not None and not (isinstance(value, int) and 0 < value <= _MOST[name]):
        raise InputError(f"{name} must be a whole number from 1 to {_MOST[name]:,}, not {value!r}.")
    return value
