"""The parser's tokens as nodes. The page makes its own elements of `codeblock` and `image`."""

import re
from collections.abc import Iterator, Sequence

from markdown_it.token import Token

from unfray.rendering.highlighting import highlighted
from unfray.rendering.mathml import mathml
from unfray.rendering.nodes import Element, Node, append, element

_DEEPEST = 40
_LINE_BREAK = re.compile(r"(?i)<br ?/?>")
_ALIGNMENTS = {"text-align:center": "center", "text-align:right": "end"}
_SIGNS = {"+": "plus", "-": "minus"}


def tree(tokens: Sequence[Token], *, simple: bool = False) -> list[Node]:
    """A node for each outermost block. If `simple`, code has no colours, and formulas are shown as their source."""
    path = [element("")]
    too_deep = 0
    for token in _flattened(tokens):
        if token.nesting and (too_deep or (token.nesting > 0 and len(path) > _DEEPEST)):
            too_deep += token.nesting
            append(path[-1], token.markup)
        elif token.nesting > 0:
            path[-1].append(opened := _opened(token))
            path.append(opened)
        elif token.nesting < 0:
            path.pop()
        else:
            for node in _leaves(token, {each[0] for each in path}, simple):
                append(path[-1], node)
    return path[0][2:]


def _flattened(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type != "inline":
            yield token
            continue
        children = token.children or []
        for at, child in enumerate(children):
            neighbours = children[max(0, at - 1) : at + 2]
            if child.tag != "br" or not any(each.meta.get("is_block") for each in neighbours):  # it has its own lines
                yield child


def _opened(token: Token) -> Element:
    match token.type:
        case "heading_open":  # the page's title is its h1
            return element(f"h{min(int(token.tag[1]) + 1, 6)}")
        case "link_open":
            return element("a", {name: str(value) for name, value in token.attrs.items()})
        case "bullet_list_open" if token.markup in _SIGNS:  # it may be the sign of a term, or of a changed line
            return element("ul", {"class": _SIGNS[token.markup]})
        case "ordered_list_open":
            return element("ol", {"start": str(token.attrs.get("start", 1))})
        case "list_item_open" if token.info:  # each number as it was written
            return element("li", {"value": token.info} | ({"class": "wide"} if len(token.info) > 3 else {}))
        case "th_open" | "td_open" if side := _ALIGNMENTS.get(str(token.attrs.get("style"))):
            return element(token.tag, {"class": side})
        case "s_open":
            return element("del")
    return element(token.tag)


def _leaves(token: Token, within: set[str], simple: bool) -> list[Node]:
    match token.type:
        case "fence" | "code_block":
            code, language = token.content.removesuffix("\n"), next(iter(token.info.split()), "")
            parts = [code] if simple else highlighted(code, language)
            return [element("codeblock", {"label": token.info.strip()}, *parts)]
        case "code_inline":  # in a table, a bar is escaped even in code
            return [element("code", {}, token.content.replace("\\|", "|") if "table" in within else token.content)]
        case "formula":
            return [_formula(token, simple)]
        case "image":
            return [element("image", {} if "a" in within else {"href": str(token.attrs["src"])}, token.content)]
        case "softbreak" | "hardbreak" | "hr":
            return [element(token.tag)]
        case "text" if "table" in within:  # a cell has no other way to break a line
            return [node for line in _LINE_BREAK.split(token.content) for node in (element("br"), line)][1:]
    return [token.content]


def _formula(token: Token, simple: bool) -> Element:
    look = "formula block" if token.meta["is_block"] else "formula"
    if not simple and (converted := mathml(token.content, token.meta["is_block"])):
        return element("span", {"class": look, "title": token.markup}, converted)
    return element("span", {"class": f"{look} source"}, token.markup)
