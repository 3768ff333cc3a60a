"""A message's Markdown, parsed and written again so that it cannot reach beyond the message.

Whatever is not known here as a list, a table, a quote, code or a rule is a paragraph. That is how raw HTML and
link definitions stay text.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.tree import SyntaxTreeNode

from unfray.transcripts.markdown_inline import paragraph, table_cell
from unfray.transcripts.markdown_math import read_display

_LISTS = ("bullet_list", "ordered_list")
_ALIGNMENTS = {"text-align:left": ":--", "text-align:center": ":-:", "text-align:right": "--:"}
_MOST_LEVELS = 24  # a list takes two
_STEPS_PER_CHARACTER = 4


class _TooTangled(Exception):
    pass


def contained(source: str) -> str:
    """A text that is nested too deeply, or too costly to parse, is given as code."""
    try:
        tokens = _PARSER.parse(source, {"steps": 0})
    except _TooTangled:
        return fenced(source)
    return _blocks(SyntaxTreeNode(tokens))


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def quoted(markdown: str) -> str:
    return "\n".join(f"> {line}" if line else ">" for line in markdown.split("\n"))


def _blocks(parent: SyntaxTreeNode, gap: str = "\n\n") -> str:
    return gap.join(filter(None, map(_block, parent.children)))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "fence" | "code_block":
            language = re.match(r"[\w+#.-]*", node.info.strip())
            return fenced(node.content.removesuffix("\n"), language[0] if language else "")
        case "blockquote":
            return quoted(_blocks(node))
        case "bullet_list" | "ordered_list":
            return _list(node)
        case "table":
            return _table(node)
        case "hr":
            return "___"  # a line of dashes could underline a heading, or open a block of metadata
        case "heading":  # only speakers get headings
            title = node.children[0].content
            return paragraph(f"**{title}**" if title and "**" not in title else title)
    return paragraph(node.children[0].content)


def _list(node: SyntaxTreeNode) -> str:
    gap = "\n" if all(map(_is_tight, node.children)) else "\n\n"
    items = []
    for item in node.children:
        marker = f"{item.info}{item.markup} "
        first, *others = _blocks(item, gap).split("\n")
        items.append("\n".join([marker + first, *(line and " " * len(marker) + line for line in others)]))
    return gap.join(items)


def _is_tight(item: SyntaxTreeNode) -> bool:
    """Whether it had no blank lines, and every reader can do without them."""
    if not item.children:
        return True
    first, *others = item.children
    return first.type == "paragraph" and first.hidden and all(other.type in _LISTS for other in others)


def _table(node: SyntaxTreeNode) -> str:
    rows = [row.children for part in node.children for row in part.children]
    lines = [[table_cell(cell.children[0].content) for cell in row] for row in rows]
    lines.insert(1, [_ALIGNMENTS.get(str(cell.attrs.get("style")), "---") for cell in rows[0]])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _count_step(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keeps the work linear: the parser reads some quotes again and again, and fills a table's short rows with cells.

    It would also drop what is nested too deeply.
    """
    state.env["steps"] += 1
    work = state.env["steps"] + len(state.tokens)
    if work > _STEPS_PER_CHARACTER * len(state.src) + 100 or state.level > _MOST_LEVELS:
        raise _TooTangled
    return False


_PARSER = MarkdownIt("zero", {"maxNesting": 2 * _MOST_LEVELS}).disable(["inline", "text_join"])
_PARSER.enable(["table", "code", "fence", "blockquote", "hr", "list", "heading"])
_PARSER.block.ruler.before("table", "count_step", _count_step, {"alt": ["paragraph", "blockquote", "list"]})
_PARSER.block.ruler.after("fence", "display", read_display, {"alt": ["paragraph"]})
