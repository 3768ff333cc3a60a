"""TeX formulas, as rules for markdown-it. Each is written between dollar signs, which most readers know.

A reader that knows no mathematics takes a formula for Markdown. So spaces, which TeX ignores, are put into whatever
it would take for HTML, a link or a new block.
"""

import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_FORMULA = re.compile(
    r"\$\$(?P<display>(?:\\[^`]|[^\\$`])++)\$\$"
    r"|\$(?!\s)(?P<inline>(?:\\[^`$]|\\\$(?!\S)|[^\\$`\n])++)(?<!\s)\$(?!\d)"
    r"|\\\[(?![\w ,]*+\\\])(?P<display_tex>(?:\\[^`\[\]]|[^\\$`])++)\\\]"
    r"|\\\((?P<inline_tex>(?:\\[^`()]|[^\\$`])++)\\\)"
)
_LIKE_MARKUP = re.compile(r"<(?=[A-Za-z/!?])|\](?=[(:])|!(?=\[)|--(?=>)")
_GROUPING = re.compile(r"\\begin\b|\\end\b|\\.|[{}]")
_DEPTH_CHANGE = {"{": 1, "}": -1, "\\begin": 1, "\\end": -1}
_CLOSERS = {"$$": "$$", "\\[": "\\]"}
_MOST_LINES = 100


def read_formula(state: StateInline, silent: bool) -> bool:
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found or not found.lastgroup or not _is_whole(tex := found[found.lastgroup]):
        return False
    state.pos = found.end()
    if not silent:
        tex = _LIKE_MARKUP.sub(r"\g<0> ", tex)
        written = f"$${_safe_lines(tex)}$$" if "display" in found.lastgroup else f"${' '.join(tex.split())}$"
        is_crowded = re.match(r"[\d$]|\\[(\[]", state.src[state.pos : state.pos + 2])
        state.push("formula", "", 0).content = written + (" " if is_crowded else "")
    return True


def read_display(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own is one paragraph, even if a line of it looks like an item of a list."""
    first = line_text(state, start)
    closer = _CLOSERS.get(first[:2])
    if not closer or closer in first[2:]:
        return False
    for line in range(start + 1, min(end, start + _MOST_LINES)):
        if state.isEmpty(line) or state.sCount[line] < state.blkIndent:
            return False
        if closer in line_text(state, line):
            break
    else:
        return False
    if not silent:
        state.line = line + 1
        state.push("paragraph_open", "p", 1)
        state.push("inline", "", 0).content = state.getLines(start, state.line, state.blkIndent, False).strip()
        state.push("paragraph_close", "p", -1)
    return True


def line_text(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _is_whole(tex: str) -> bool:
    """An open group would take in the text that follows the formula."""
    depth = 0
    for sign in _GROUPING.findall(tex):
        depth += _DEPTH_CHANGE.get(sign, 0)
        if depth < 0:
            return False
    bare = tex.strip()
    return depth == 0 and bool(bare) and (len(bare) - len(bare.rstrip("\\"))) % 2 == 0


def _safe_lines(tex: str) -> str:
    """A line that could open a block is joined to the one before it."""
    first, *others = (line.strip() for line in tex.split("\n"))
    parts = [first, *(("\n" if re.match(r"[A-Za-z]++(?![.)])|[\\&]|$", line) else " ") + line for line in others)]
    return "".join(parts)
