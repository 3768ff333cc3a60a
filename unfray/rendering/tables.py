"""Rules for markdown-it, whose tables split a cell at any bar, and drop the cells that a row has too many."""

import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore

from unfray.rendering.formulas import CODE_SPAN, formula_at

_HIDDEN_BAR = "\0"  # the parser has already replaced any in the text
_DELIMITER_ROW = re.compile(r"[\s>]*+\|?+(?: *+:?-++:? *+(?:\||$))++\s*+")
_SPAN = re.compile(rf"{CODE_SPAN}|(?P<formula>\$|\\[(\[])|\\.")


def hide_bars(state: StateCore) -> None:
    """Before blocks are read, hide each bar that does not end a cell."""
    lines = state.src.replace("\\|", "\\" + _HIDDEN_BAR).split("\n")
    columns = 0
    for at, line in enumerate(lines):
        if "|" not in line:
            columns = 0
        elif columns:
            lines[at] = _without_surplus(_without_spans(line, columns), columns)
        elif at and _DELIMITER_ROW.fullmatch(line):
            columns = len(_inner_bars(line)) + 1
            lines[at - 1] = _without_spans(lines[at - 1], columns)
    state.src = "\n".join(lines)


def restore_bars(state: StateCore) -> None:
    for token in state.tokens:
        token.content = token.content.replace(_HIDDEN_BAR, "|")
        token.info = token.info.replace(_HIDDEN_BAR, "|")


def end_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line without a bar is not a row."""
    return silent and state.parentType == "table" and "|" not in state.src[state.bMarks[start] : state.eMarks[start]]


def _inner_bars(row: str) -> list[int]:
    first, last = len(row) - len(row.lstrip(" \t>")), len(row.rstrip()) - 1
    return [found.start() for found in re.finditer(r"\|", row) if first < found.start() < last]


def _without_spans(row: str, columns: int) -> str:
    """Only while the row has too many cells, so that a price in each of two cells is not read as a formula."""
    surplus = len(_inner_bars(row)) + 1 - columns
    at = 0
    while surplus > 0 and (found := _SPAN.search(row, at)):
        span = found if found["ticks"] else found["formula"] and formula_at(row, found.start(), len(row))
        at = (span or found).end()
        if span and 0 < (bars := span[0].count("|")) <= surplus:
            row = row[: span.start()] + span[0].replace("|", _HIDDEN_BAR) + row[at:]
            surplus -= bars
    return row


def _without_surplus(row: str, columns: int) -> str:
    """The last cell takes what is left."""
    surplus = _inner_bars(row)[columns - 1 :]
    if not surplus:
        return row
    start, end = surplus[0], surplus[-1] + 1
    return row[:start] + row[start:end].replace("|", _HIDDEN_BAR) + row[end:]
