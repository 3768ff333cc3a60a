"""A text as nodes, and how much of it no later text can change. The page sends only the rest again."""

import re
from typing import TypedDict

from markdown_it.token import Token

from unfray.rendering.nodes import Node
from unfray.rendering.parser import BLOCK_PARSER, PARSER
from unfray.rendering.tree import tree
from unfray.text import well_formed

_LINE = re.compile(r"(?<![^\r\n])[^\r\n]*+(?:\r\n?|\n)")


class Settled(TypedDict):
    blocks: int  # how many of the nodes are final
    items: int  # how many items or rows of the next node are final
    rest: str  # the source of all that is not final. With `items`, its first block goes on with that list or table


class Rendered(Settled):
    nodes: list[Node]
    code_indent: int | None  # of the fenced code that the text ends in


def render(text: str, *, simple: bool = False) -> Rendered:
    tokens = PARSER.parse(well_formed(text))
    return {**_settled(text), "nodes": tree(tokens, simple=simple), "code_indent": _code_indent(text, tokens)}


def _settled(text: str) -> Settled:
    """A block, an item or a row is final once the next has a whole line. Half a line may still become anything."""
    lines = _LINE.findall(text, 0, text.rfind("\n") + 1)
    tokens = BLOCK_PARSER.parse("".join(lines))
    blocks = [at for at, token in enumerate(tokens) if token.level == 0 and token.nesting >= 0]
    if not blocks:
        return {"blocks": 0, "items": 0, "rest": text}
    last, *inner = tokens[blocks[-1] :]
    start = _first_line(last)
    if last.type == "table_open":
        items = [token for token in inner if token.type == "tr_open"][1:]
    else:
        items = [token for token in inner if token.type == "list_item_open" and token.level == 1]
        items = items if last.tag in ("ul", "ol") else []
    head = "".join(lines[start : start + 2]) if last.type == "table_open" and items else ""
    cut = sum(map(len, lines[: _first_line(items[-1]) if items else start]))
    return {"blocks": len(blocks) - 1, "items": max(0, len(items) - 1), "rest": head + text[cut:]}


def _code_indent(text: str, tokens: list[Token]) -> int | None:
    last = next((token for token in reversed(tokens) if token.nesting >= 0), None)
    if not last or last.type != "fence" or not last.map:
        return None
    lines = _LINE.findall(text + "\n")
    is_closed = last.map[1] - last.map[0] > len(_LINE.findall(last.content.removesuffix("\n") + "\n")) + 1
    return None if is_closed else lines[last.map[0]].index(last.markup)


def _first_line(token: Token) -> int:
    assert token.map
    return token.map[0]
