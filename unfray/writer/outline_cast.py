"""The characters in an author's outline, from a list, from headings, from a table or from plain lines."""

import re
from collections import Counter

from unfray.writer.outline_lines import Line
from unfray.writer.outline_words import KEYS, ROLES

Person = dict[str, str]

_AFTER_NAME = re.compile(r"[:：，,]| [-–—] |——|(?=[(（])|(?<=[一-鿿])\s")
_TRAIT = re.compile(
    "(?i)年龄|性别|身份|性格|外貌|职业|背景|经历|目标|动机|弱点|特点|能力|简介"
    f"|age|role|goal|motivation|flaw|appearance|personality|arc|background|occupation|{KEYS['relations']}"
)


def read_cast(heading: Line | None, lines: list[Line]) -> tuple[list[Person], list[str]]:
    """The characters below a heading, and the lines that name none."""
    people: list[Person] = []
    others: list[str] = []
    group = heading.labelled[0] if heading and _is_role(heading.labelled[0]) else ""
    if heading and (inline := heading.labelled[1]):
        is_list = not group and (re.search("[、；;]", inline) or (inline.isascii() and inline.istitle()))
        parts = (
            re.split("[；;]" if re.search("[；;]", inline) else r"[、,](?![^()（）]{0,40}[)）])", inline)
            if is_list
            else [inline]
        )
        named = [_person(part.strip(), group, is_entry=False) for part in parts if part.strip()]
        people, others = ([one for one in named if one], []) if all(named) else ([], [heading.words])
    labels = Counter(line.labelled[0] for line in lines)
    has_rows = any(line.cells for line in lines)
    depth = None  # of the line that named the last character
    for line in (line for line in lines if line.raw.strip()):
        label, said = line.labelled
        is_trait = bool(said and _TRAIT.fullmatch(label)) or (
            labels[label] > 1 and line.form == "plain" and not _is_role(label)
        )
        is_name = bool(said and re.fullmatch(KEYS["name"], label.lower()))
        if line.cells is not None:
            people += [_from_row(line.cells)] if any(line.cells.values()) else []
            others += [line.raw] if not has_rows else []
        elif line.topic == "cast" and not said:
            group, depth = label if _is_role(label) else "", None
        elif people and (
            (depth is not None and line.depth > depth) or (is_trait and not is_name) or line.form == "text"
        ):
            is_relation = said and re.fullmatch(KEYS["relations"], label.lower())
            _add(people[-1], *(("relations", said) if is_relation else ("description", line.words or line.raw.strip())))
        elif line.form != "text" and (
            person := _person(said if is_name else _unnumbered(line), group, is_entry=line.form != "plain")
        ):
            people.append(person)
            depth = line.depth
        elif people:
            _add(people[-1], "description", line.words)
        else:
            others.append(line.raw)
    return people, others


def _is_role(label: str) -> bool:
    return bool(re.fullmatch(ROLES, label.lower()))


def _unnumbered(line: Line) -> str:
    return line.heading.rest if line.heading and line.rank == "number" and not line.has_bare_number else line.words


def _person(words: str, role: str, *, is_entry: bool) -> Person | None:
    name, *rest = (part.strip() for part in _AFTER_NAME.split(words, maxsplit=1))
    if _is_role(name) and rest and (named := _person(rest[0][:400], "", is_entry=False)):  # as in "主角：沈舟，守灯人"
        return named | {"description": _joined(name, named["description"] + rest[0][400:])}
    is_name = len(name.split()) <= 4 if name.isascii() else len(name) <= 12
    if not (is_entry and rest) and (not name or not is_name or name.endswith(("。", "."))):
        return None
    name = name[1:-1] if re.fullmatch("`.*`", name) else name  # which shields a name such as "主角"
    return {"name": name, "description": _joined(role, "".join(rest)), "relations": ""}


def _from_row(cells: dict[str, str]) -> Person:
    keys = (key for field in ("name", "characters") for key in cells if re.fullmatch(KEYS[field], key.lower()))
    column = next(keys, next(iter(cells)))
    person = {"name": cells[column], "description": "", "relations": ""}
    for key, cell in cells.items():
        if key != column and cell:
            is_relation = re.fullmatch(KEYS["relations"], key.lower())
            _add(person, *(("relations", cell) if is_relation else ("description", f"{key}: {cell}")))
    return person


def _add(person: Person, field: str, words: str) -> None:
    person[field] = _joined(person[field], words)


def _joined(first: str, second: str) -> str:
    gap = " " if first.endswith(tuple("。.；;")) else "; " if first.isascii() else "；"
    return f"{first}{gap}{second}" if first and second else first or second
