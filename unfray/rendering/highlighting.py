"""Code in a few kinds of tokens, each of which the page gives a colour."""

from functools import lru_cache
from itertools import groupby
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

from unfray.rendering.nodes import Node, element

LONGEST_CODE = 50_000
LONGEST_LINE = 2000

_KINDS = {
    Comment.Preproc: "keyword",
    Comment.PreprocFile: "string",
    Comment: "comment",
    Generic.Prompt: "comment",
    Keyword.Constant: "constant",
    Keyword: "keyword",
    Operator.Word: "keyword",
    String: "string",
    Number: "constant",
    Name.Builtin: "constant",
    Name.Constant: "constant",
    Name.Attribute: "constant",
    Name.Function: "name",
    Name.Class: "name",
    Name.Decorator: "name",
    Name.Tag: "name",
    Generic.Heading: "name",
    Generic.Subheading: "name",
    Generic.Inserted: "inserted",
    Generic.Deleted: "deleted",
}


def highlighted(code: str, language: str) -> list[Node]:
    lexer = _lexer(language.lower())
    if not lexer or len(code) > LONGEST_CODE or max(map(len, code.split("\n"))) > LONGEST_LINE:
        return [code]
    tokens = groupby(lexer.get_tokens(code), lambda token: _kind(token[0]))
    runs = [(kind, "".join(text for _, text in group)) for kind, group in tokens]
    if not code.endswith("\n") and runs:  # the lexer has added one
        runs[-1] = (runs[-1][0], runs[-1][1].removesuffix("\n"))
    if "".join(text for _, text in runs) != code:  # some lexers drop or change what they do not expect
        return [code]
    return [element("span", {"class": f"token-{kind}"}, text) if kind else text for kind, text in runs if text]


@lru_cache(maxsize=256)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, startinline=True)  # PHP without its opening tag
    except ClassNotFound:
        return None


@lru_cache(maxsize=256)
def _kind(token_type: Any) -> str:
    return next((kind for parent, kind in _KINDS.items() if token_type in parent), "")
