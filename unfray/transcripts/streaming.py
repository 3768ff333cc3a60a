"""JSON that is too large to be held at once: one list of many values, or many lines."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from unfray.errors import InputError
from unfray.transcripts.source import MAX_BYTES, Document, Item

_PIECE = 2_000_000  # characters that are read at a time
_NEXT = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()


def items_in(file: TextIO) -> Iterator[Item]:
    """A list that does not end within the first piece is taken for the whole file, and its values are given."""
    text = _Buffer(file)
    if text.next_sign() != "[" or text.holds_value():
        while text.next_sign():
            yield text.take_value()
        return
    sign = "["
    while sign != "]":
        text.skip_sign()
        text.next_sign()
        yield text.take_value()
        if (sign := text.next_sign()) not in (",", "]"):
            cause = "A comma is missing" if sign else "It ends too early, as if the file was cut off"
            raise InputError(f"Line {text.line}: The JSON is broken. {cause}.")
    text.skip_sign()
    if text.next_sign():
        raise InputError(f"Line {text.line}: More follows the long list that this file begins with. Split the file.")


class _Buffer:
    def __init__(self, file: TextIO) -> None:
        self.line = 1
        self._file, self._text, self._at = file, "", 0

    def next_sign(self) -> str:
        """Pass over white space. Empty at the end of the file."""
        while not (found := _NEXT.search(self._text, self._at)):
            self._move_to(len(self._text))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found[0]

    def skip_sign(self) -> None:
        self._at += 1

    def holds_value(self) -> bool:
        return self._end_of_value() is not None

    def take_value(self) -> Item:
        while (end := self._end_of_value()) is None:
            if len(self._text) - self._at > MAX_BYTES:
                raise InputError(f"Line {self.line}: One value is larger than the limit of {MAX_BYTES // 10**6} MB.")
            if not self._read_more():
                end = len(self._text)
                break
        items = Document(self._text[self._at : end], self.line).items  # which names any fault
        if not items:
            raise InputError(f"Line {self.line}: The JSON is broken. It ends too early, as if the file was cut off.")
        self._move_to(end)
        return items[0]

    def _end_of_value(self) -> int | None:
        """None if it may only have been cut by the end of what was read. After any other fault, that end."""
        try:
            return _DECODER.raw_decode(self._text, self._at)[1]
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16:
                return None
        except (RecursionError, ValueError):
            pass
        return len(self._text)

    def _read_more(self) -> bool:
        """As much again as is held, so that a long value is parsed only a few times."""
        more = self._file.read(max(_PIECE, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _move_to(self, at: int) -> None:
        self.line += self._text.count("\n", self._at, at)
        self._at = at
