"""Tool calls that a model wrote into its text, in its family's own markup or as bare JSON."""

import re
from collections.abc import Collection, Sequence

from unfray.messages.thinking import Splitter, split
from unfray.models import prompted
from unfray.models.call_chunks import Draft
from unfray.text import mask_code

_BARE_CALL = re.compile(r'(?:\[\s{0,20})?\{\s{0,20}"(?:name|type|function|tool\w{0,8}|arguments|parameters)"')
_BARE_CALL_LINE = re.compile(rf"(?m)^(?:functools)?{_BARE_CALL.pattern}")
_NAMED = re.compile(r'"(?:name|tool|tool_name|function)":\s{0,8}"([\w-]{1,64})"')
_ARGUMENTS = re.compile(r'"(?:arguments|parameters|args)"')
_ENOUGH_TO_TELL = 40
_WRONG_FORM = f"the call was not written as {prompted.OPENING} with a JSON object"


def may_be_bare_call(pieces: Sequence[str]) -> bool:
    """Whether a text that opens like this may be a call with no tag, and so must not be shown yet."""
    opening = "".join(piece[:_ENOUGH_TO_TELL] for piece in pieces[:_ENOUGH_TO_TELL])
    return opening[:1] in "[{" and (len(opening) < _ENOUGH_TO_TELL or bool(_BARE_CALL.match(opening)))


def called_tool(text: Splitter, names: Collection[str]) -> str | None:
    """The offered tool that the text calls, if it does."""
    if not text.markup:
        bare = _bare_call(text.answer, names)
        return bare and bare[1]
    mentions = ((name, re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text.markup, re.ASCII)) for name in names)
    return min(((found.start(), name) for name, found in mentions if found), default=(0, None))[1]


def prompted_calls(whole: str, names: Collection[str]) -> tuple[str, list[Draft]]:
    """The words before the calls, and the calls. What follows them is dropped: it is a guess at their results."""
    text = split(whole, calls=True)
    before, markup = text.answer, text.markup
    if not markup:
        written = whole.lstrip() if _BARE_CALL.match(whole.lstrip()) else before  # its arguments may hold tags
        if bare := _bare_call(written, names):
            before, markup = written[: bare[0]], prompted.OPENING + written[bare[0] :]
    if markup.startswith(prompted.OPENING):
        calls, rest = prompted.leading_calls(markup)
        return (before if calls else before + rest).strip(), [Draft(name=name, pieces=[args]) for name, args in calls]
    if tool := called_tool(text, names):
        return before.strip(), [Draft(name=tool, pieces=[markup], error=_WRONG_FORM)]
    return before + markup, []


def _bare_call(answer: str, names: Collection[str]) -> tuple[int, str] | None:
    """Where a line opens with JSON that names an offered tool and has arguments, and that tool."""
    if "{" not in answer or not (line := _BARE_CALL_LINE.search(mask_code(answer))):
        return None
    named = _NAMED.search(answer, line.start())
    return (line.start(), named[1]) if named and named[1] in names and _ARGUMENTS.search(answer, line.start()) else None


def without_calls(text: str) -> str:
    return split(text, calls=True).answer.strip()
