"""The conversations in a file, whose format is told from its content."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

from langchain_core.messages import BaseMessage

from unfray.decoding import decode, encoding_of
from unfray.errors import InputError
from unfray.gil import sharing_gil
from unfray.transcripts import archives, streaming, table
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Conversation
from unfray.transcripts.source import MAX_BYTES, Document, on_line
from unfray.transcripts.walking import Walker

STREAMED_FROM = 8_000_000  # bytes. A smaller file is read whole

_JSON = re.compile(r"\s*+(?:(?:```|//|/\*|#).*\n\s*+)?[\[{]")  # after a comment too, so that the error can name it
_TOO_LARGE = f"The file is larger than the limit of {MAX_BYTES // 10**6} MB."

log = logging.getLogger("unfray")


def loads(text_or_bytes: str | bytes) -> list[BaseMessage]:
    """The one conversation in a file."""
    found = loads_all(text_or_bytes)
    if len(found) != 1:
        raise InputError(f"The file holds {len(found):,} conversations. Read them with loads_all.")
    return found[0]


@sharing_gil()
def loads_all(text_or_bytes: str | bytes) -> list[list[BaseMessage]]:
    """Every conversation in a file. An error names its line, and whatever is left out is logged as a warning."""
    if not isinstance(text_or_bytes, str | bytes | bytearray):
        raise InputError(f"Give the text or the bytes of a file, not a {type(text_or_bytes).__name__}.")
    if len(text_or_bytes) > MAX_BYTES:
        raise InputError(f"{_TOO_LARGE} Split it, or import it with import_file.")
    reader = Reader()
    found = reader.of_text(text_or_bytes) if isinstance(text_or_bytes, str) else reader.read(io.BytesIO(text_or_bytes))
    conversations = [conversation.messages for conversation in found]
    if reader.account.left_out or reader.account.guessed_encoding:
        log.warning("%s", reader.account)
    return conversations


@dataclass
class Reader:
    """Reads one file, and keeps the account of it."""

    encoding: str | None = None
    on_progress: Callable[[float], object] = lambda _: None  # it is told which share has been read
    account: Account = field(default_factory=Account)

    def read(self, file: IO[bytes]) -> Iterator[Conversation]:
        """One conversation is held at a time."""
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        if file.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            yield from self._with_progress(file, size, 0, size)
            return
        try:
            with zipfile.ZipFile(file) as archive:
                members, done = archives.members_to_read(archive, self.account), 0
                total = sum(member.file_size for member in members)
                for member in members:
                    with archive.open(member) as inner:
                        yield from _naming(member.filename, self._with_progress(inner, member.file_size, done, total))
                    done += member.file_size
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"The archive or workbook is damaged or cut off ({error}). Download it again.") from None

    def of_text(self, text: str) -> Iterator[Conversation]:
        text, walker = _tidied(text), Walker(self.account)
        if _JSON.match(text):
            return walker.conversations(Document(text).items)
        return (walker.counted(each, "CSV") for each in table.read(text, self.account))

    def _with_progress(self, file: IO[bytes], size: int, done: int, total: int) -> Iterator[Conversation]:
        for conversation in self._of_file(file, size):
            self.on_progress((done + file.tell()) / total)
            yield conversation

    def _of_file(self, file: IO[bytes], size: int) -> Iterator[Conversation]:
        file.seek(0)
        head = file.read(STREAMED_FROM)
        if head.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise InputError("The file is a workbook or an archive. Save it as CSV, or unpack it.")
        if size > archives.MAX_UNPACKED:
            raise InputError(f"The file is larger than the limit of {archives.MAX_UNPACKED // 10**9} GB. Split it.")
        if not (encoding := self.encoding or encoding_of(head) if head else "utf-8"):
            raise InputError("The file is not text in an encoding that can be recognised. Save it as UTF-8.")
        if not self.encoding and not encoding.startswith("utf"):
            self.account.guessed_encoding = encoding
        if size > len(head) and _JSON.match((decode(head[:1000], encoding) or "").lstrip("\ufeff")):
            file.seek(0)
            yield from self._streamed(file, encoding)
        elif size > MAX_BYTES:
            raise InputError(f"{_TOO_LARGE} Only JSON may be larger.")
        else:
            yield from self.of_text(_decoded(head + file.read(), encoding))

    def _streamed(self, file: IO[bytes], encoding: str) -> Iterator[Conversation]:
        text = io.TextIOWrapper(file, encoding)
        try:
            yield from Walker(self.account).conversations(streaming.items_in(text))
        except UnicodeError:
            raise InputError(f"The file is not all {encoding}. Name its encoding with --encoding.") from None
        finally:
            text.detach()


def _naming(name: str, conversations: Iterator[Conversation]) -> Iterator[Conversation]:
    try:
        yield from conversations
    except InputError as error:
        raise InputError(f"In {name!r:.80}: {error}") from None


def _tidied(text: str) -> str:
    text = text.lstrip("\ufeff").rstrip("\x1a")
    if not text or text.isspace():
        raise InputError("The file is empty.")
    # The first line shows whether the line ends were converted. If they were not, a CR was said by someone.
    ending = re.search(r"\r{0,2}\n|\r", text[:100_000])
    return text.replace(ending[0][-2:], "\n") if ending else text


def _decoded(data: bytes, encoding: str) -> str:
    text = decode(data, encoding) or ""
    encodings = ("utf-8", "utf-16-le", "utf-16-be", "gb18030")
    if (at := text.find("\ufffd")) >= 0 and not any("\ufffd".encode(name) in data for name in encodings):
        with on_line(text.count("\n", 0, at) + 1):
            raise InputError("A character is damaged, or in another encoding than the rest. Type it again.")
    return text
