"""`unfray threads import`."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Annotated

from typer import Argument, Option

import unfray
from unfray.cli.build import open_store
from unfray.cli.flags import Encoding, StoreFlags, with_groups
from unfray.cli.output import say
from unfray.errors import InputError


@with_groups
def import_(
    store: StoreFlags,
    file: Annotated[Path, Argument(metavar="FILE", help="Its format is recognised by content; - is standard input.")],
    thread: Annotated[str | None, Option(metavar="ID", help="The new id; several get ID-1, ID-2 and so on.")] = None,
    user_id: Annotated[str | None, Option(metavar="NAME", help="Make them part of this user's memory.")] = None,
    encoding: Encoding = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be read, and what left out.")] = False,
) -> None:
    """Make a thread of each conversation in a file or an export, and print the ids."""
    with ExitStack() as stack:
        source = stack.enter_context(_standard_input()) if str(file) == "-" else file
        threads, progress = stack.enter_context(open_store(store)), stack.enter_context(_progress_bar())
        try:
            result = unfray.import_file(
                threads,
                source,
                thread_id=thread,
                user_id=user_id,
                encoding=encoding,
                dry_run=dry_run,
                on_progress=progress,
            )
        except InputError as error:
            raise InputError(f"Cannot import {file}: {error}") from None
    if dry_run:
        say(str(result))
        return
    for name in (*result.new, *result.updated):
        say(name)
    print(result, file=sys.stderr)


@contextmanager
def _standard_input() -> Iterator[IO[bytes]]:
    """As a file, which can be read twice."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        yield copy


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Importing", total=1)
        yield lambda share: bar.update(task, completed=share)
