"""Tools that read, list, search and write the files of one folder, and nothing outside it."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from unfray.decoding import decode
from unfray.documents import Document, format_of, read_document
from unfray.documents.document import MAX_BYTES
from unfray.errors import ConfigError, InputError, ToolError
from unfray.tools.repeatable import repeatable
from unfray.user_files import read_bytes, refuse_database

_MAX_OUTPUT = 6_000
_MAX_FILE = 20_000_000  # of text. A document has limits of its own
_EXCERPT = 200


class _TooLarge(ToolError):
    pass


class _NoText(ToolError):
    """A document cannot be read."""


def file_tools(folder: str | os.PathLike[str]) -> list[Callable[..., str]]:
    """`read_file`, `list_files`, `search_files` and `write_file`, confined to `folder`."""
    root = Path(os.path.realpath(Path(folder).expanduser()))
    if not root.is_dir():
        raise ConfigError(f"{folder} is not a folder. Create it, or name another for the file tools.")

    @repeatable
    def read_file(path: str, line: int = 1, column: int = 1) -> str:
        """Read a text, PDF or Word file, from the given line and column on."""
        with _inside(root, path) as file:
            return _page_of_text(_read(file).annotated, max(line, 1), max(column, 1))

    @repeatable
    def list_files(path: str = ".", skip: int = 0) -> str:
        """List the files and folders in a folder."""
        with _inside(root, path) as place:
            return _page_of_rows(map(_entry, _children(root, place)), skip) or "No entries."

    @repeatable
    def search_files(text: str, path: str = ".", skip: int = 0) -> str:
        """Find the lines that contain a text, ignoring case. Hidden folders are not searched."""
        if not text:
            raise ToolError("Give some text to search for.")
        with _inside(root, path) as place:
            rows = (row for file in _walk(root, place) for row in _matches(root, file, text.lower()))
            return _page_of_rows(rows, skip) or "No matches."

    def write_file(path: str, content: str) -> str:
        """Create or replace a text file."""
        with _inside(root, path) as file:
            _write(file, content.encode(errors="replace"))
            return _printable(f"Wrote {len(content)} characters to {file.relative_to(root).as_posix()}.")

    return [read_file, list_files, search_files, write_file]


@contextmanager
def _inside(root: Path, path: str) -> Iterator[Path]:
    """Where `path` really leads, if that is within `root`. Failures in the block become refusals."""
    shown = repr(path[:200])
    try:
        real = _resolve(root / path)
        if not real.is_relative_to(root):
            raise ToolError(f"{shown} is outside the folder. Use a path within it.")
        yield real
    except OSError as error:
        raise ToolError(f"Cannot use {shown}: {error.strerror}.") from error
    except ValueError as error:
        raise ToolError(f"{shown} is not a valid path.") from error


def _resolve(path: Path) -> Path:
    """Follow every link. Lenient resolving gives up at a loop, so the result is checked again."""
    real = Path(os.path.realpath(path))
    if any(part.is_symlink() for part in [real, *real.parents]):
        raise ValueError("a loop of symbolic links")
    return real


def _children(root: Path, folder: Path) -> Iterator[Path]:
    for child in sorted(folder.iterdir()):
        with suppress(OSError, ValueError):
            if not child.is_symlink() or (_resolve(child).is_relative_to(root) and child.exists()):
                yield child


def _entry(path: Path) -> str:
    return f"{path.name}/" if path.is_dir() else f"{path.name} ({path.stat().st_size} bytes)"


def _walk(root: Path, place: Path) -> Iterator[Path]:
    """The files at or below `place`. A link to a folder is not followed, since it may lead in a circle."""
    if place.is_file():
        yield place
        return
    for child in _children(root, place):
        if child.is_file():
            yield child
        elif not child.is_symlink() and not child.name.startswith("."):
            with suppress(OSError):
                yield from _walk(root, child)


def _matches(root: Path, file: Path, wanted: str) -> Iterator[str]:
    name = file.relative_to(root).as_posix()
    try:
        document = _read(file)
    except _TooLarge:
        yield f"{name}: too large, not searched"
    except _NoText as error:
        yield f"{name}: not searched. {error}"
    except (OSError, ToolError):
        return
    else:
        if document.omissions:
            yield f"{name}: searched in part. {document.note}"
        for number, line in enumerate(document.annotated.split("\n"), 1):
            if (found := line.lower().find(wanted)) >= 0:
                yield f"{name}:{number}: {_excerpt(line, found)}"


def _excerpt(line: str, around: int) -> str:
    start = max(around - _EXCERPT // 2, 0) if len(line) > _EXCERPT else 0
    end = start + _EXCERPT
    return "…" * (start > 0) + line[start:end].strip() + "…" * (end < len(line))


def _read(file: Path) -> Document:
    size = file.stat().st_size
    if not file.is_file():
        raise ToolError("That is not a file. Use list_files to see what a folder holds.")
    if size <= MAX_BYTES and format_of(data := read_bytes(file)):
        try:
            return read_document(data, "The file")
        except InputError as error:
            raise _NoText(str(error)) from None
    if size > _MAX_FILE:
        raise _TooLarge(f"The file has {size} bytes, and at most {_MAX_FILE} can be read ({MAX_BYTES} of PDF or Word).")
    if (text := decode(data)) is None:
        raise ToolError("That is not a text file, or its encoding cannot be recognised.")
    return Document(text.replace("\r\n", "\n"))


def _write(file: Path, data: bytes) -> None:
    """Replace the file in one step, so that a crash leaves the old text or the new."""
    refuse_database(file)
    if file.exists() and not file.is_file():
        raise ToolError("That is not a file. Give the path of a file to write.")
    if file.exists() and format_of(read_bytes(file, MAX_BYTES)):
        raise ToolError("That is a PDF or Word file, which text would destroy. Write to another path.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, draft)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _page_of_text(text: str, line: int, column: int) -> str:
    if not text:
        return "[The file is empty.]"
    rest = "".join(text.split("\n", min(line - 1, len(text)))[line - 1 :])[column - 1 :]
    if not rest:
        raise ToolError(f"That is past the end. The file has {len(text.splitlines())} lines.")
    if len(rest) <= _MAX_OUTPUT:
        return _printable(rest)
    page = rest[: rest.rfind("\n", 0, _MAX_OUTPUT) + 1 or _MAX_OUTPUT]
    ended = page.count("\n")
    onward = f"line={line + ended}" if ended else f"line={line}, column={column + len(page)}"
    shown = _printable(page).removesuffix("\n")
    return f"{shown}\n[Cut: {len(rest) - len(page)} more characters. Call again with {onward} to go on.]"


def _page_of_rows(rows: Iterable[str], skip: int) -> str:
    skip = min(max(skip, 0), 2**31)
    page: list[str] = []
    size = 0
    for row in islice(rows, skip, None):
        size += len(row) + 1
        if size > _MAX_OUTPUT:
            page.append(f"[Cut: there are more. Call again with skip={skip + len(page)} to go on.]")
            break
        page.append(row)
    return _printable("\n".join(page))


def _printable(text: str) -> str:
    """The text without NUL and lone surrogates, which providers and databases refuse."""
    return text.replace("\0", "␀").encode(errors="replace").decode()
