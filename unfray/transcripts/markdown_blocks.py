"""A message's Markdown, parsed and written again so that it cannot reach beyond the message.

Whatever is not known here as a list, a table, a quote, code or a rule is a paragraph. That is how raw HTML and
link definitions stay text.
"""

import re
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.tree import SyntaxTreeNode

from unfray.transcripts.markdown_inline import paragraph, table_cell
from unfray.transcripts.markdown_math import line_text, read_display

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
            return _code(node.content.removesuffix("\n"), node.info.strip())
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


def _code(code: str, label: str) -> str:
    """A label that is more than a language may mean something to a reader, so it goes above the code."""
    if re.fullmatch(r"[\w+#.-]*", label):
        return fenced(code, label)
    language = re.match(r"[\w+#.-]++(?=[\s:])", label)
    return f"{paragraph(label)}\n\n{fenced(code, language[0] if language else '')}"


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


def _read_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """As the parser's own rule, but cells beyond the last column join that column, and are not dropped."""
    first = len(state.tokens)
    found = table(state, start, end, silent)
    cells = [token for token in state.tokens[first:] if token.type == "inline"]
    for lines, tokens in groupby(cells, lambda token: token.map or [start]):
        row = list(tokens)
        typed = re.split(r"(?<!\\)\|", line_text(state, lines[0]).strip().removeprefix("|"))
        if any(cell.strip() for cell in typed[len(row) :]):
            row[-1].content = "|".join(typed[len(row) - 1 :]).removesuffix("|").strip().replace("\\|", "|")
    return found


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
_PARSER.block.ruler.at("table", _read_table, {"alt": ["paragraph"]})
_PARSER.block.ruler.before("table", "count_step", _count_step, {"alt": ["paragraph", "blockquote", "list"]})
_PARSER.block.ruler.after("fence", "display", read_display, {"alt": ["paragraph"]})
