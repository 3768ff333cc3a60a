"""Rules for markdown-it, where CommonMark would change what was said: stars, backslashes and bare links."""

import re
import unicodedata

from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Delimiter

_WORD_REACH = 120
_PATH_OR_PATTERN = re.compile(r"\\[^\W_]|\b[A-Za-z]:\\|^\.{1,2}\\|%\\")
_ADDRESS = re.compile(
    r"(?i)https?://(?:(?:[a-z0-9_.@:-]|%[0-9a-f]{2})++|\[[0-9a-f:]++\][:0-9]*+|[\w.-]++)"
    r"(?:[/?#](?:[\w\-.~:/?#@!$&+,;=%·]|'(?=\w)|\*(?=[a-z0-9/=&])|\([\w%.,+-]*+\)|\[\w*+\])*+)?"
)
_CHINESE = "\u3400-\u9fff"


def read_emphasis(state: StateInline, silent: bool) -> bool:
    """Finds the marks that may open or close emphasis. The parser pairs them."""
    mark, start = state.src[state.pos], state.pos
    if silent or mark not in "*_":
        return False
    while state.pos < state.posMax and state.src[state.pos] == mark:
        state.pos += 1
    length = state.pos - start
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    if length == 1:
        opens, closes = _single_mark(before, after)
    elif mark == "*" and length <= 3:
        opens, closes = _double_star(before, after)
    else:  # __init__, a blank to fill in, or 138****0000
        opens = closes = False
    if not (opens or closes):
        state.push("text", "", 0).content = mark * length
        return True
    for _ in range(length):
        state.push("text", "", 0).content = mark
        state.delimiters.append(Delimiter(ord(mark), length, len(state.tokens) - 1, -1, opens, closes))
    return True


def _single_mark(before: str, after: str) -> tuple[bool, bool]:
    """Only around whole words, so not in 长*宽*高, (2+3)*4, COUNT(*) or *.py."""
    begins_word = before.isspace() or _is_opening(before) or before in "\"'*_~—，。：；、！？"
    is_quoted = before == after and before in "\"'"
    opens = begins_word and not is_quoted and not (after.isspace() or _is_closing(after) or after in "./=_")
    closes = not (before.isspace() or _is_opening(before) or before == "/" or after.isalnum() or after in "(_")
    return opens, closes and not is_quoted


def _double_star(before: str, after: str) -> tuple[bool, bool]:
    """Also beside punctuation, since Chinese has no spaces. Not in x**2 or src/**/a."""
    if before == after == "/":
        return False, False
    follows_operand = before.isascii() and (before.isalnum() or before in ")]")
    opens = not (after.isspace() or _is_closing(after) or (follows_operand and after.isascii()))
    closes = not (before.isspace() or _is_opening(before) or (follows_operand and after.isdigit()))
    return opens, closes


def _is_opening(character: str) -> bool:
    return unicodedata.category(character) in ("Ps", "Pi")


def _is_closing(character: str) -> bool:
    return unicodedata.category(character) in ("Pe", "Pf") or character in ",;，。：；、！？"


def read_backslash(state: StateInline, silent: bool) -> bool:
    """A backslash stays, unless it keeps one of Markdown's own marks from being read as one."""
    text, at = state.src, state.pos
    if text[at] != "\\":
        return False
    following = text[at + 1 : min(at + 2, state.posMax)]
    if _is_escape(text, at, following):
        shown, length = following, 2
    elif following in ("\\", "$", "_") or (following == "*" and not text.startswith("**", at + 1)):
        shown, length = "\\" + following, 2
    else:
        shown, length = "\\", 1
    if not silent:
        state.push("text", "", 0).content = shown
    state.pos += length
    return True


def _is_escape(text: str, at: int, following: str) -> bool:
    before = text[max(0, at - _WORD_REACH) : at]
    if not following or following not in "*_`$~|#[]<>.-+":
        return False
    if following in ".-+" and not re.fullmatch(r"\d*", before.rpartition("\n")[2]):
        return False  # only at the start of a line would it make a list
    word = re.split(r"\s", before)[-1] + re.split(r"\s", text[at : at + _WORD_REACH])[0]
    return not _PATH_OR_PATTERN.search(word)


def read_address(state: StateInline, silent: bool) -> bool:
    """A bare link, which may hold Chinese characters. The parser stops at its colon, with the scheme pending."""
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = re.search(r"(?i)https?$", state.pending[-5:])
    start = state.pos - len(scheme[0]) if scheme else 0
    if not scheme or not (found := _ADDRESS.match(state.src, start, state.posMax)):
        return False
    address = found[0]
    if re.match(f"[{_CHINESE}]", state.src[start - 1 : start]):  # no space before it, so none will follow it
        address = re.split(f"(?<=[A-Za-z0-9])[{_CHINESE}]", address)[0]
    address = address.rstrip(".,;:!?~_")
    if address.endswith("://"):
        return False
    state.pending = state.pending[: -len(scheme[0])]
    state.push("link_open", "a", 1).attrs = {"href": state.md.normalizeLink(address)}
    state.push("text", "", 0).content = address
    state.push("link_close", "a", -1)
    state.pos = start + len(address)
    return True
