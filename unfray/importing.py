"""A file's conversations, into a store."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from unfray.cache import footprint
from unfray.errors import InputError, StoreConflict
from unfray.gil import sharing_gil
from unfray.store import ThreadStore, users
from unfray.store.imports import Imported, Imports
from unfray.text import counted
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Conversation
from unfray.transcripts.reading import STREAMED_FROM, Reader
from unfray.user_files import refuse_database

Progress = Callable[[float], object]  # it is told which share of the work is done

_BATCH_BYTES = 10_000_000  # of messages in memory, for a large file
_CHECKING_SHARE = 0.2  # of the work


@dataclass
class ImportResult:
    """Its text is the account of the import. After a dry run, it tells what an import would do."""

    new: list[str] = field(default_factory=list)  # the threads that were made
    updated: list[str] = field(default_factory=list)  # those of an earlier import that have gained messages
    unchanged: int = 0
    left_out: dict[str, int] = field(default_factory=dict)  # what was not read, and how often
    _account: Account = field(default_factory=Account, repr=False)

    def __str__(self) -> str:
        known = f"{counted(len(self.new), 'conversation')} new, {len(self.updated):,} with new messages"
        return (
            f"{self._account}\n{known}, {self.unchanged:,} unchanged."
            if self.updated or self.unchanged
            else str(self._account)
        )


def import_file(
    store: ThreadStore,
    file: str | os.PathLike[str] | IO[bytes],
    *,
    thread_id: str | None = None,
    user_id: str | None = None,
    prefix: str = "",
    encoding: str | None = None,
    dry_run: bool = False,
    on_progress: Progress | None = None,
) -> ImportResult:
    """Make a thread of each conversation in a file, or add what is new to the thread that it already has.

    Several threads get the ids `thread_id-1`, `thread_id-2` and so on, after any `prefix`. See docs/transcripts.md.
    """
    if user_id is not None:
        users.name_of(user_id)
    job = _Import(Imports(store, user_id, prefix), encoding, on_progress or (lambda _: None), bool(thread_id))
    stem = prefix + (thread_id or os.urandom(4).hex())
    try:
        if not isinstance(file, str | os.PathLike):
            return job.run(file, stem, dry_run)
        refuse_database(Path(file))
        with Path(file).open("rb") as opened:
            return job.run(opened, stem, dry_run)
    except OSError as error:
        raise InputError(f"{error.strerror or error}.") from None


@dataclass
class _Import:
    imports: Imports
    encoding: str | None
    on_progress: Progress
    is_named: bool  # whether the caller chose the threads' id

    @sharing_gil()
    def run(self, file: IO[bytes], stem: str, dry_run: bool) -> ImportResult:
        """The file is read twice, so that a fault anywhere in it is found before anything is written."""
        reader = Reader(self.encoding, lambda share: self.on_progress(share * _CHECKING_SHARE))
        origins = [self._origin(conversation, stem) for conversation in reader.read(file)]
        if not origins and reader.account.left_out:
            raise InputError(f"No conversation can be read. Left out: {'; '.join(list(reader.account.left_out)[:3])}")
        named = list(filter(None, origins))
        reader.account.leave("another version of a conversation with the same id", len(named) - len(set(named)))
        result = ImportResult(left_out=dict(reader.account.left_out), _account=reader.account)
        names = self._names(stem, origins)

        batch, weight = dict[str, Imported](), 0
        is_large = file.seek(0, os.SEEK_END) > STREAMED_FROM or reader.account.messages > 100_000
        reader = Reader(self.encoding, lambda share: self.on_progress(_CHECKING_SHARE + share * (1 - _CHECKING_SHARE)))
        for (name, is_new), origin, conversation in zip(names, origins, reader.read(file), strict=True):
            given = Imported(conversation.messages, conversation.title, origin, conversation.is_log)
            if batch and (name in batch or (weight > _BATCH_BYTES and (is_large or given.origin))):
                self.imports.create(batch)
                batch, weight = {}, 0
            if is_new:
                result.new.append(name)
                if not dry_run:
                    batch[name], weight = given, weight + sum(map(footprint, given.messages))
            elif not (dry_run and name in result.new) and self.imports.update(name, given, dry_run=dry_run):
                result.updated.append(name)
            else:
                result.unchanged += 1
        if batch:
            self.imports.create(batch)
        return result

    def _origin(self, conversation: Conversation, stem: str) -> str | None:
        """A log that is imported again under another id makes new threads."""
        origin = conversation.origin
        known = self.imports.thread_of(origin) if origin and conversation.is_log and self.is_named else None
        return f"{origin} as {stem}" if known and stem not in (known, known.rpartition("-")[0]) else origin

    def _names(self, stem: str, origins: list[str | None]) -> list[tuple[str, bool]]:
        """Each conversation's thread, and whether that is a new one."""
        known = {origin: name for origin in origins if origin and (name := self.imports.thread_of(origin))}
        numbered: Iterator[str] = (f"{stem}-{number}" for number in itertools.count(1))
        fresh = numbered if origins[1:] else iter([stem])
        if known:  # the earlier import may have had the same stem
            fresh = itertools.filterfalse(self.imports.is_taken, numbered)
        names = []
        for origin in origins:
            if origin in known:
                names.append((known[origin], False))
                continue
            if self.imports.is_taken(name := next(fresh)):
                raise StoreConflict(f"There is a thread {name!r} already. Choose another id.")
            names.append((name, True))
            known |= {origin: name} if origin else {}
        return names
