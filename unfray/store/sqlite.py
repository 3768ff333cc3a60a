"""A SQLite file: opening it, transactions, and what must happen around a fork of the process."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from unfray.errors import StoreError
from unfray.forks import at_fork
from unfray.store import lock_files
from unfray.store.journal import Journal
from unfray.store.schema import MIGRATIONS, Founder, Sql, migrate, version_of
from unfray.sync_bridge import before_blocking
from unfray.user_files import open_databases

_spell = partial(
    str.format, serial="INTEGER PRIMARY KEY AUTOINCREMENT", blob="BLOB", name="TEXT NOT NULL", clustered="WITHOUT ROWID"
)
_OLDEST_VERSION = (3, 35)  # the first with RETURNING
_BUSY_SECONDS = 60
_MOST_REWRITTEN = 32 * 2**20  # bytes; all writers wait while a file is rewritten
_ELSEWHERE = "Choose a file that you can write, with --db or UNFRAY_DB."
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some space; what was stored before is intact.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space; what was stored before is intact.",
    sqlite3.SQLITE_CORRUPT: "It is damaged and was left as it is. Restore it from a backup.",
    sqlite3.SQLITE_NOTADB: "It was left as it is. Choose another file.",
    sqlite3.SQLITE_BUSY: "Another program keeps it locked.",
}


class Sqlite:
    _durable: bool | None  # how the connection is set to commit, once it is

    def __init__(self, path: str | os.PathLike[str], found: Founder) -> None:
        _require_version()
        self._file = None if str(path) == ":memory:" else Path(path).expanduser().resolve()
        self.where = str(self._file or path)
        self._lock = threading.RLock()
        self._journal: Journal | None = None
        self._suspended = False  # closed for a fork, and to be opened again
        self._unscrubbed = False
        self._disconnect: Callable[[], object] = lambda: None
        if self._file:
            open_databases[token := object()] = self._file
            self._unlist = weakref.finalize(self, open_databases.pop, token)
        with _forking:
            _stores.add(self)
        try:
            with self._lock, self._explained():
                if self._file and not self._file.exists():
                    self._file.parent.mkdir(parents=True, exist_ok=True)
                    self._file.touch(mode=0o600)
                self._connect()
                self._prepare(found)
                self._watch_journal()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool = False, durable: bool = False, of: bytes | None = None) -> Iterator[Sql]:
        """Any commit survives a killed process; a `durable` one survives a power cut too."""
        before_blocking()
        with self._lock, self._explained():
            self._resume()
            if write:
                self._require_journal()
            if write and durable != self._durable:
                self._sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            try:
                self._sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield self._sql
                self._sql("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._sql("ROLLBACK")
            if write:
                self._require_journal()
            if durable and self._unscrubbed:
                self._empty_journal()

    def try_lock(self, name: bytes) -> Callable[[], None] | None:
        """Take a lock that the system frees if this process dies, and give the way to release it."""
        with self._explained():
            return lock_files.try_lock(self._file, name) if self._file else lambda: None

    def vacuum(self) -> None:
        """Rewrite a small file. `secure_delete` misses the copies that stay behind when rows move between pages."""
        with self._lock, self._explained():
            self._resume()
            self._require_journal()
            [(size,)] = self._sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            if self._file and size <= _MOST_REWRITTEN:
                self._sql("VACUUM")

    def scrub(self) -> None:
        """Empty the journal, where deleted rows would linger. If another process is reading, a later turn does it."""
        for pause in (0, 0.01, 0.05):
            time.sleep(pause)
            with self._lock, self._explained():
                self._resume()
                self._empty_journal()
            if not self._unscrubbed:
                break
        if self._file:
            lock_files.remove_unheld(self._file)

    def close(self) -> None:
        with self._lock:
            self._suspended = False
            self._disconnect()
            self._journal = None
            if self._file:
                self._unlist()

    def _sql(self, statement: str, /, *values: Any) -> list[Any]:
        """SQLite's own waiting backs off so far that it would miss the short rests in another process's long work."""
        deadline = 0.0
        while True:
            try:
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                deadline = deadline or time.monotonic() + _BUSY_SECONDS
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)

    def _connect(self) -> None:
        address = f"{self._file.as_uri()}?mode=rw" if self._file else self.where
        self._connection = sqlite3.connect(
            address, timeout=0.003, isolation_level=None, check_same_thread=False, uri=True
        )
        self._disconnect = self._connection.close
        self._durable = None
        self._sql("PRAGMA foreign_keys = ON")
        self._sql("PRAGMA secure_delete = ON")
        self._sql("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves the data in the drive's cache

    def _watch_journal(self) -> None:
        if not self._file:
            weakref.finalize(self, self._connection.close)
        else:
            self._sql("SELECT 1 FROM unfray_meta")  # opens the journal
            self._journal = Journal(self._file)
            self._disconnect = weakref.finalize(self, _close, self._connection, self._journal)

    def _require_journal(self) -> None:
        if self._journal and not self._journal.is_intact():
            _rescue(self._connection, self._journal)
            raise StoreError(
                f"Nothing more can be saved in {self.where}: the file, or its -wal or -shm file, was deleted or "
                "replaced while it was open. Open the store again, and keep other code away from these files."
            )

    def _empty_journal(self) -> None:
        """Without waiting for readers, since all writers would wait as long."""
        self._unscrubbed = bool(self._sql("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])

    def _suspend(self) -> None:
        """A child would believe that it holds the locks of an inherited connection, and so would never take them."""
        if self._journal and self._journal.is_intact():
            self._disconnect()
            self._journal, self._suspended = None, True

    def _resume(self) -> None:
        if self._suspended:
            self._connect()
            self._watch_journal()
            self._suspended = False

    def _prepare(self, found: Founder) -> None:
        if self._version() < len(MIGRATIONS):
            with self.transaction(write=True, durable=True) as sql:
                migrate(sql, self._version(), _spell, found)
        self._sql("PRAGMA journal_mode = WAL")

    def _version(self) -> int:
        tables = {name for (name,) in self._sql("SELECT name FROM sqlite_master")}
        if tables and "unfray_meta" not in tables:
            raise StoreError(f"{self.where} is another program's database. It was left as it is; choose another file.")
        return version_of(self._sql, self.where) if tables else 0

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, _ELSEWHERE)
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            raise StoreError(f"Cannot use the database {self.where}: {cause}. {remedy}") from error


def _require_version() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        found, needed = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, _OLDEST_VERSION))
        raise StoreError(
            f"unfray needs SQLite {needed} or later, and this Python has {found}. "
            "Install a Python with a newer SQLite, as from uv or conda, or use a postgresql:// database."
        )


def _close(connection: sqlite3.Connection, journal: Journal) -> None:
    if journal.is_intact():
        journal.unlock()  # so that the last connection can move the journal into the database
    else:
        _rescue(connection, journal)
    connection.close()
    journal.close()


def _rescue(connection: sqlite3.Connection, journal: Journal) -> None:
    """A deleted journal can still be read by its connection. What it holds is moved into the database."""
    if journal.is_missing():
        with suppress(sqlite3.Error):
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _before_fork() -> None:
    """Wait for the transactions that are running, and let no connection to a file pass to the child."""
    _forking.acquire()
    for store in list(_stores):
        _held.enter_context(store._lock)
        store._suspend()


def _after_fork() -> None:
    _held.close()
    _forking.release()


_stores: weakref.WeakSet[Sqlite] = weakref.WeakSet()
_forking, _held = threading.RLock(), ExitStack()
at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
