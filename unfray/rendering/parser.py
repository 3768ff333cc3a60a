"""markdown-it, set up for what models write."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph

from unfray.rendering.formulas import read_formula, read_formula_lines
from unfray.rendering.inline import read_address, read_backslash, read_emphasis
from unfray.rendering.tables import end_table, hide_bars, restore_bars

_DEEPEST = 20  # a list and its item are a level each
_NOT_A_BLOCK = re.compile(r">{1,2}+\S|\*(?: [*\d/,-]++){4}(?!\S)")  # `>= 5`, `>>> x`, or a schedule for cron


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"(?i)https?://", url))

    def normalizeLinkText(self, link: str) -> str:
        return link


def _read_as_paragraph(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line that only looks like a quote or a list, and one so deep that the parser would drop it."""
    is_plain = _NOT_A_BLOCK.match(state.src, state.bMarks[start] + state.tShift[start], state.eMarks[start])
    return bool(is_plain or state.level >= _DEEPEST) and paragraph(state, start, end, silent)


def _parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False, "maxNesting": _DEEPEST + 4}).enable(["table", "strikethrough"])
    # These would hide `[1]: a source`, a line of `=`, and what `&lt;` is written as.
    parser.disable(["reference", "lheading", "entity"])
    parser.core.ruler.before("block", "hide_bars", hide_bars)
    parser.core.ruler.after("block", "restore_bars", restore_bars)
    parser.block.ruler.before("blockquote", "as_paragraph", _read_as_paragraph)
    parser.block.ruler.before("paragraph", "formula_lines", read_formula_lines, {"alt": ["paragraph"]})
    parser.block.ruler.before("paragraph", "end_table", end_table, {"alt": ["blockquote"]})  # tables use that chain
    parser.inline.ruler.before("escape", "formula", read_formula)
    parser.inline.ruler.before("escape", "address", read_address)
    parser.inline.ruler.at("escape", read_backslash)
    parser.inline.ruler.at("emphasis", read_emphasis)
    return parser


PARSER = _parser()
BLOCK_PARSER = _parser().disable(["inline", "text_join"])
