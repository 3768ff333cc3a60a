"""What counts as a document, and what is read from one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

MAX_BYTES = 50_000_000
MAX_CHARACTERS = 5_000_000

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # the container of old Office files, and of encrypted new ones


class Document(NamedTuple):
    text: str  # in Markdown
    omissions: Sequence[str] = ()  # what the text lacks, such as "2 pictures"

    @property
    def note(self) -> str:
        return f"Not read: {'; '.join(self.omissions)}." if self.omissions else ""

    @property
    def annotated(self) -> str:
        """For a model, which is told first what it does not get."""
        return f"[{self.note}]\n\n{self.text}" if self.omissions else self.text


class Unreadable(Exception):
    """Its text gives the reason and the remedy, and follows the file's name."""


def format_of(data: bytes) -> Literal["pdf", "docx", "doc", "encrypted"] | None:
    """Office files are known by the names of their parts, so a damaged one is known too."""
    if data[:1024].lstrip(b"\xef\xbb\xbf\0\t\r\n ").startswith(b"%PDF-"):
        return "pdf"
    if data.startswith(b"PK\3\4") and b"word/document" in data:
        return "docx"
    if data.startswith(_COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") in data:
        return "encrypted"
    if data.startswith(_COMPOUND_FILE) and "WordDocument".encode("utf-16-le") in data:
        return "doc"
    return None
