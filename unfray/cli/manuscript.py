"""The file that a book is written to. Only what unfray itself put there is ever replaced."""

import hashlib
from pathlib import Path

from unfray.cli.output import check_target, write_file
from unfray.decoding import decode, encoding_of
from unfray.errors import InputError
from unfray.settings import data_folder
from unfray.text import well_formed
from unfray.user_files import read_bytes
from unfray.writer.book import Book
from unfray.writer.document import document_of, download, edits_in
from unfray.writer.downloads import Format

_CONVERTED: dict[str, Format] = {".docx": "docx", ".epub": "epub"}


class Manuscript:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        check_target(path, force=True)
        self._encoding = encoding
        self._path, self._kind = path, path.suffix.lower()
        self._log = data_folder() / "manuscripts" / _digest(bytes(path.resolve()))  # digests of what was last written
        self._shown = ""

    def claim(self, book: Book | None, force: bool, *, cut_off: bool) -> dict[str, str]:
        """Make sure that the file may be replaced. Gives the author's edits to it, which must be taken in first."""
        edits: dict[str, str] | None = {}
        if self._path.exists() and not force and not (book and self.holds(book)):
            text = self._kind not in _CONVERTED and self._text()
            edits = edits_in(book, text, unsaved=cut_off) if book and book.outline and text else None
        if edits is None and book and book.written:
            raise InputError(
                f"{self._path} was changed in a way that cannot be taken in: only the text below the headings of a "
                "Markdown file can. Move it away to have it written anew, or add --force to replace it."
            )
        if edits is None:
            raise InputError(f"{self._path} exists. Choose another name, or add --force.")
        self._found = self._read() if self._path.exists() else None
        return {key: text for key, text in edits.items() if not self._wrote(_keyed(key, text))}

    def save(self, book: Book) -> None:
        if not book.written or (document := document_of(book)) == self._shown:
            return
        data = download(book, _CONVERTED[self._kind]) if self._kind in _CONVERTED else well_formed(document).encode()
        if self._path.exists() and self._read() != self._found:
            raise InputError(f"{self._path} was edited meanwhile, and is left as it is. The same command goes on.")
        self._log.parent.mkdir(parents=True, exist_ok=True)
        ours = [self._found] if self._found and self._is_ours() else []  # in case of a crash before the next line
        sections = (_keyed(slot.key, book.text(slot)) for slot in book.slots if book.text(slot))
        write_file(self._log, " ".join(map(_digest, [*ours, data, *sections])))
        write_file(self._path, data)
        self._found, self._shown = data, document

    def holds(self, book: Book) -> bool:
        """Whether the file is as unfray wrote it, and for this book."""
        return self._is_ours() and any(self._wrote(_keyed(slot.key, book.text(slot))) for slot in book.slots)

    def _read(self) -> bytes:
        try:
            return read_bytes(self._path)
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.") from None

    def _text(self) -> str | None:
        """We write UTF-8, and editors mostly keep it. So --encoding, given for a brief, must not garble the book."""
        data = self._read()
        return decode(data, None if encoding_of(data) in ("utf-8", "utf-8-sig") else self._encoding)

    def _is_ours(self) -> bool:
        return self._path.exists() and self._wrote(self._read())

    def _wrote(self, data: bytes) -> bool:
        return self._log.exists() and _digest(data) in self._log.read_text("utf-8")


def _keyed(key: str, text: str) -> bytes:
    return f"{key} {text}".encode(errors="replace")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
