"""The inside of a paragraph, written again so that nothing in it is HTML, an image or the start of a block.

Emphasis can do no harm, so it is not parsed, and stays as it was typed.
"""

import re
from collections.abc import Iterator
from itertools import count, groupby

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, image
from markdown_it.token import Token

from unfray.transcripts.markdown_math import read_formula

_MARKUP = re.compile(r"(\[[\d, xX]{1,12}\](?![(:]))|[\\`\[\]${<]|(?<=--)>|&(?=#?\w{1,32};)")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_ORDINAL = r"\(?(?:\d++|[A-Za-z]|[ivxlcdm]++|[IVXLCDM]++|#|@[\w-]*+)"  # as pandoc numbers its lists
_BLOCK_START = re.compile(rf"{_ORDINAL}(?=[.)](?:\s|$))|(?=[-+=:|#>]|[*~]\s|~~~|[*_\s]++$)")
_LONGEST_PENDING = 1000


def paragraph(source: str) -> str:
    """Its line breaks and indentation are kept."""
    return "  \n".join(_line(line) for line in _lines(source) if line.strip())


def table_cell(source: str) -> str:
    if "\\|" in source:  # readers disagree on whether a pipe after two backslashes ends the cell
        return escaped(source).replace("|", "&#124;")
    return " ".join(_lines(source)).replace("|", "\\|")


def literal(text: str) -> str:
    """One line, with no markup at all."""
    return re.sub(r"[*~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", escaped(text))


def escaped(text: str) -> str:
    """Brackets around a citation's number or a task's box lead nowhere, and so are left alone."""
    return _MARKUP.sub(lambda found: found[1] or _ENTITIES.get(found[0], f"\\{found[0]}"), text)


def _line(line: str) -> str:
    words = line.lstrip()
    indent = "&nbsp;" * len(line[: len(line) - len(words)].expandtabs(4))
    if start := _BLOCK_START.match(words):
        words = f"{start[0]}\\{words[start.end() :]}"
    return indent + words.rstrip()


def _lines(source: str) -> list[str]:
    lines: list[list[str]] = [[]]
    for token in _tokens(source):
        if token.type == "link_open" and lines[-1] and lines[-1][-1].endswith("!"):
            lines[-1].append(" ")
        written = _written(token)
        first, *others = [written] if token.type == "formula" else written.split("\n")
        lines[-1].append(first)
        lines += ([other] for other in others)
    return list(map("".join, lines))


def _tokens(source: str) -> Iterator[Token]:
    """With neighbouring texts joined, and with each link's address on its closing token too."""
    opened = []
    for is_text, run in groupby(_PARSER.parseInline(source)[0].children or [], lambda token: token.type == "text"):
        for token in [Token("text", "", 0, content="".join(each.content for each in run))] if is_text else run:
            if token.type == "link_open":
                opened.append(token)
            elif token.type == "link_close":
                token.attrs = opened.pop().attrs
            yield token


def _written(token: Token) -> str:
    match token.type:
        case "formula":
            return token.content
        case "code_inline":
            return _code_span(token.content)
        case "hardbreak":
            return "\n"
        case "link_open":
            return "["
        case "link_close":
            return f"]({_target(token)})"
        case "image":
            return literal(token.content)
        case "text_special" if len(token.content) == 1 and token.content not in _ENTITIES:
            return token.markup
    return escaped(token.content)


def _target(link: Token) -> str:
    address = re.sub(r"[()$]", lambda sign: f"%{ord(sign[0]):X}", str(link.attrs["href"]))
    title = " ".join(escaped(str(link.attrs.get("title", ""))).replace('"', "&quot;").split())
    return f'{address} "{title}"' if title else address


def _code_span(code: str) -> str:
    taken = set(map(len, re.findall("`+", code)))
    ticks = "`" * next(length for length in count(1) if length not in taken)
    padding = " " if taken or (code.strip(" ") and code[0] == code[-1] == " ") else ""
    return f"{ticks}{padding}{code}{padding}{ticks}"


def _read_image(state: StateInline, silent: bool) -> bool:
    """As the parser's own rule, but the token holds the image as it was typed."""
    start = state.pos
    found = image(state, silent)
    if found and not silent:
        state.tokens[-1].content = state.src[start : state.pos]
    return found


def _flush_text(state: StateInline, silent: bool) -> bool:
    """The parser copies its pending text for each character that it adds, so that text is kept short."""
    if not silent and len(state.pending) > _LONGEST_PENDING:
        state.pushPending()
    return False


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        scheme = re.match(r"\s*+([\w+.-]++):", url)
        return bool(url) and (not scheme or scheme[1].lower() in ("http", "https", "mailto"))


_PARSER = _Parser("zero").enable(["escape", "backticks", "link", "image", "autolink"])
_PARSER.disable(["text_join", "fragments_join"])
_PARSER.inline.ruler.before("text", "flush_text", _flush_text)
_PARSER.inline.ruler.before("escape", "formula", read_formula)
_PARSER.inline.ruler.at("image", _read_image)
