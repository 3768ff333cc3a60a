"""What an import has read, and what it has left out.

A reader takes out of its record all that it uses. Whatever text remains is then reported by its key, so that even a
key which no reader has heard of is not dropped in silence.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from unfray.text import counted, harmless, one_line
from unfray.transcripts.source import plain_name

_MOST_NAMES, _LONGEST_PATH = 200, 3

_BOOKKEEPING = re.compile(
    "ids?|uuid|type|role|model|models|status|object|parent|children|recipient|channel|version|format|language|signature"
    "|.*(?:(?:finish|stop|done|termination)reason|slug|modelname)"
)
_TIME_KEY = re.compile(r".*(?:time|date|timestamp|createdat|updatedat)")
_ID_KEY = re.compile(r"(?:_ids?|_uuid|Ids?|_type)\Z")
_CODE = re.compile(r"(?=.*[A-Za-z])(?=.*(?:[_/:]|-\w+-))[-\w.:/+=@%?&#~]+", re.ASCII)  # an id or an address


@dataclass
class Account:
    formats: Counter[str] = field(default_factory=Counter)  # the conversations of each
    messages: int = 0
    left_out: Counter[str] = field(default_factory=Counter)  # how often each thing was
    guessed_encoding: str | None = None  # one that is not Unicode, and so cannot be known for sure

    def leave(self, what: str, count: int = 1) -> None:
        what = harmless(one_line(what, 120))
        if count:
            self.left_out[what if what in self.left_out or len(self.left_out) < _MOST_NAMES else "others"] += count

    def leave_rest(self, record: Any, *path: str) -> None:
        """Report each key that still holds text."""
        if isinstance(record, dict) and len(path) < _LONGEST_PATH:
            for key, value in record.items():
                if not _is_bookkeeping(key, value):
                    self.leave_rest(value, *path, key)
        elif isinstance(record, list) and len(path) < _LONGEST_PATH and any(isinstance(x, dict) for x in record):
            for item in record:
                self.leave_rest(item, *path)
        elif holds_text(record):
            self.leave(f"the key {'.'.join(path)!r}")

    def __str__(self) -> str:
        kinds = ", ".join(self.formats)
        read = f"Read {counted(self.formats.total(), 'conversation')} with {counted(self.messages, 'message')}"
        lines = [f"  {count:,} × {what}" for what, count in self.left_out.most_common()]
        if self.guessed_encoding:
            lines.append(f"The text was read as {self.guessed_encoding}. If it looks wrong, name its --encoding.")
        return "\n".join(
            [
                f"{read} ({kinds})." if kinds else f"{read}.",
                "Left out:" if self.left_out else "Nothing was left out.",
                *lines,
            ]
        )


def is_within(copy: str, text: str) -> bool:
    """Some formats hold a text twice. The copy may be dropped in silence only if it says nothing more."""
    return "".join(copy.split()) in "".join(text.split())


def _is_bookkeeping(key: str, value: Any) -> bool:
    """An object or a long text is reported whatever its key, unless it is a code."""
    if any(isinstance(part, dict) or _is_long(part) for part in (value if isinstance(value, list) else [value])):
        return False
    name = plain_name(key[-100:])
    is_time = _TIME_KEY.fullmatch(name) and any(map(str.isdigit, str(value)))  # an "update" may be words
    return bool(is_time or _ID_KEY.search(key) or _BOOKKEEPING.fullmatch(name))


def _is_long(value: Any) -> bool:
    return isinstance(value, str) and (len(value) > 60 and " " in value if value.isascii() else len(value) > 24)


def holds_text(value: Any) -> bool:
    if isinstance(value, dict):
        return any(holds_text(part) for key, part in value.items() if not _is_bookkeeping(key, part))
    if isinstance(value, list):
        return any(map(holds_text, value))
    if not isinstance(value, str):
        return False
    return bool(value.strip()) and not (_CODE.fullmatch(value[:200]) and value.isascii() and " " not in value)
