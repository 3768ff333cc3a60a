"""Where a formula begins and ends, as rules for markdown-it. A dollar sign may also be a price or a variable."""

import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

CODE_SPAN = r"(?<!`)(?P<ticks>`++).{1,2000}?(?<!`)(?P=ticks)(?!`)"

_FORMULA = re.compile(
    r"(?<!\$)\$\$(?P<display>(?:\\.|[^\\$`]|\$(?!\$))++)\$\$(?!\$(?!\$))"
    r"|(?<![A-Za-z0-9])\$(?P<inline>(?:\\[^\n]|[^\\$`\n])++)\$"
    r"|\\\[(?P<bracketed>(?:\\[^\[\]]|[^\\`])++)\\\]"
    r"|\\\((?P<parenthesized>(?:\\[^()]|[^\\`])++)\\\)"
    r"|(?P<environment>\\begin\{(?P<name>[A-Za-z]++\*?)\}.{1,5000}?\\end\{(?P=name)\})",
    re.DOTALL,
)
_DELIMITER = re.compile(rf"{CODE_SPAN}|(?<!\$)\$\$(?!\$)|\\(?:begin|end)\{{[A-Za-z]++\*?\}}|\\.")
_UNCLOSED = re.compile(r"(?m)^(?:\$\$|\\\[|\\begin\{\S++)[ \t]*\n(?s:.*)")
_TEX = re.compile(r"\\[A-Za-z{|]|[\^=]|_[{\d]")
_PROSE = re.compile(
    r"^\s*(?:[).,;:/）]|\|[^|]*$)|[(/:|,（]\s+$|[(/:（]$|[，。；：、！？]|\*\*|\s\|\s*$"  # cut out of a sentence
    r"|[A-Za-z]{3}\s+[A-Za-z]{2}|^\s*[\d.,]+\s*\(?(?:[A-Za-z]{2,}\s|[\u4e00-\u9fff])"
    r"|^\s+(?:or|to|and|vs|[或和到至])\s"
)
_MOST_LINES = 200


def formula_at(text: str, start: int, end: int) -> re.Match[str] | None:
    found = _FORMULA.match(text, start, end)
    if not found or not (tex := found[str(found.lastgroup)]).strip():
        return None
    is_alone = text[start - 1 : start] in ("", "\n") and text[found.end() : found.end() + 1] in ("", "\n")
    match found.lastgroup:
        case "inline":
            return found if _is_between_dollars(tex, text[found.end() : found.end() + 1]) else None
        case "display":
            return found if is_alone or not _is_prose(tex) else None
        case "bracketed":  # \[1\] within a line is a pair of escaped brackets
            return found if is_alone or not re.fullmatch(r"[^\W_][\w ,-]*", tex) else None
    return found


def _is_prose(tex: str) -> bool:
    return not _TEX.search(tex) and bool(_PROSE.search(tex))


def _is_between_dollars(tex: str, following: str) -> bool:
    """Not so in `$5 and $10`, `$5-$10` or `$HOME/$USER`."""
    if tex[0].isspace() != tex[-1].isspace() or following.isdigit() or following == "{":
        return False
    if following.isascii() and following.isalpha() and not re.search(r"[\\^]|^[A-Za-z]$", tex):
        return False
    return not _is_prose(tex)


def read_formula(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    found = formula_at(state.src, state.pos, state.posMax) or _UNCLOSED.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("formula", "", 0)
        token.markup = found[0]
        token.content = found[found.lastgroup] if found.lastgroup else ""
        token.meta["is_block"] = found.lastgroup not in ("inline", "parenthesized")
    state.pos = found.end()
    return True


def read_formula_lines(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The lines of a formula are one paragraph, even if some look like the items of a list."""
    first = _line(state, start)
    closer = _awaited_closer(first)
    if not closer:
        return False
    if silent:
        return True
    may_have_gaps = first.strip() in ("$$", "\\[")
    last = start
    for line in range(start + 1, min(end, start + _MOST_LINES)):
        text = _line(state, line)
        has_left = state.sCount[line] < state.blkIndent or text.startswith(("```", "~~~"))
        if has_left if text else not may_have_gaps:
            if not may_have_gaps:
                return False
            break
        last = line if text else last
        if closer in text and not (closer := _awaited_closer(text, closer)):
            break
    state.line = last + 1
    state.push("paragraph_open", "p", 1).map = [start, state.line]
    state.push("inline", "", 0).content = "\n".join(_line(state, line).rstrip() for line in range(start, state.line))
    state.push("paragraph_close", "p", -1)
    return True


def _awaited_closer(line: str, closer: str = "") -> str:
    """What would close the formula that is open at the end of this line."""
    for found in _DELIMITER.finditer(line):
        if closer:
            closer = "" if found[0] == closer else closer
        elif found[0].startswith("\\begin"):
            closer = found[0].replace("begin", "end", 1)
        else:
            closer = {"$$": "$$", "\\[": "\\]", "\\(": "\\)"}.get(found[0], "")
    return closer


def _line(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
