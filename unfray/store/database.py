"""A database of either kind, opened: a thread's lock, its rows, and making and erasing whole threads."""

import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

from unfray.errors import ConfigError, StoreError, missing_extra
from unfray.settings import settings
from unfray.store import forgetting, hidden, index, keys, locks, records, reindexing, users
from unfray.store.batches import Batches
from unfray.store.buffer import Buffer, Saved, running
from unfray.store.cache import Cache
from unfray.store.codec import Codec
from unfray.store.rows import COLUMNS, Rows
from unfray.store.schema import Founder, Sql
from unfray.store.sqlite import Sqlite
from unfray.sync_bridge import run_sync

if TYPE_CHECKING:
    from unfray.store.postgres import Postgres


class NoSuchThread(StoreError, LookupError):
    pass


class Database:
    def __init__(
        self, db: str | os.PathLike[str] | None = None, key: str | bytes | None = None, *, types: Iterable[type] = ()
    ) -> None:
        super().__init__()
        if key is not None and not key:
            raise ConfigError("The key is empty. Give a passphrase, or None for no encryption.")
        if key is None and db != ":memory:" and (secret := settings().key):
            key = secret.get_secret_value()
        self._db = _connect(db or settings().db, partial(keys.found, passphrase=key))
        self._identity = object() if self._db.where == ":memory:" else self._db.where
        self._cache = Cache()
        try:
            with self._db.transaction() as sql:
                self._codec = Codec(keys.unlock(sql, key, self._db.where))
        except BaseException:
            self.close()
            raise
        self._codec.allow(types)
        with suppress(StoreError):  # a database that cannot be written can still be read
            self._finish_killed_work()

    def close(self) -> None:
        try:
            self._flush(*(thread_id for _, thread_id in list(running) if self._buffer(thread_id)))
        finally:
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @asynccontextmanager
    async def _hold(self, thread_id: str) -> AsyncIterator[locks.Waiter]:
        """Be the thread's only writer, among all processes."""
        async with locks.hold(self._identity, thread_id, partial(self._try_lock, thread_id)) as place:
            buffer = Buffer(partial(self._transaction, thread_id, write=True, create=True), self._cache)
            with self._cache.running(thread_id):
                async with buffer.in_use((self._identity, thread_id)):
                    yield place

    @contextmanager
    def _holding(self, thread_id: str) -> Iterator[None]:
        held = self._hold(str(thread_id))
        run_sync(held.__aenter__())
        try:
            yield
        finally:
            run_sync(held.__aexit__(None, None, None))

    def _try_lock(self, thread_id: str) -> Callable[[], None] | None:
        return self._db.try_lock(_key(thread_id))

    def _buffer(self, thread_id: str, ns: str = "") -> Buffer | None:
        """The buffer of the run that holds the thread through this store."""
        buffer = None if ns else running.get((self._identity, thread_id))
        return buffer if buffer and buffer.cache is self._cache else None

    def _flush(self, *thread_ids: str) -> None:
        """Write what runs in this process hold back. Call it before a transaction."""
        for thread_id in thread_ids:
            if buffer := running.get((self._identity, str(thread_id))):
                buffer.flush()

    def _flush_all(self) -> None:
        self._flush(*(thread_id for _, thread_id in list(running)))

    def _bypassing(self, thread_id: str) -> AbstractContextManager[None]:
        buffer = running.get((self._identity, str(thread_id)))
        return buffer.bypassed() if buffer else nullcontext()

    @contextmanager
    def _open(self, thread_id: str, *, write: bool = False, **options: Any) -> Iterator[Rows]:
        self._flush(thread_id)
        bypassing = self._bypassing(thread_id) if write else nullcontext()
        with bypassing, self._transaction(thread_id, write=write, **options) as rows:
            yield rows

    @contextmanager
    def _transaction(
        self, thread_id: str, *, ns: str = "", write: bool = False, durable: bool = False, **options: Any
    ) -> Iterator[Rows]:
        """As `_open`, but what is held back stays so."""
        with self._db.transaction(write=write, durable=durable, of=_key(thread_id)) as sql:
            rows = self._rows(sql, thread_id, write=write, **options)
            self._cache.fill(rows, ns)
            yield rows

    @contextmanager
    def _from_cache(self, thread_id: str, saved: Saved) -> Iterator[Rows]:
        """For reading a held thread's messages and values. A transaction begins only if the cache lacks some."""
        with ExitStack() as stack:
            begun = cache(lambda: stack.enter_context(self._transaction(thread_id)))
            rows = Rows(lambda *query: begun().sql(*query), self._codec, saved.thread, thread_id)
            self._cache.fill(rows, "")
            yield rows

    @contextmanager
    def _read_long(self, thread_id: str, *, ns: str = "") -> Iterator[Rows]:
        """For reading any number of messages or checkpoints."""
        self._flush(thread_id)
        with Batches(self._db.transaction) as sql:
            rows = self._source(sql, thread_id)
            self._cache.fill(rows, ns)
            yield rows

    def _write_long(self, of: str | None = None) -> Batches:
        return Batches(partial(self._db.transaction, write=True, durable=True, of=None if of is None else _key(of)))

    def _source(self, sql: Batches, thread_id: str) -> Rows:
        """A thread to be read in batches. If it is deleted between two of them, NoSuchThread is raised."""
        rows = self._rows(sql, thread_id)

        def check() -> None:
            if self._rows(sql, thread_id).id != rows.id:
                raise NoSuchThread(f"Thread {thread_id!r} was erased while it was being read.")

        sql.checks.append(check)
        rows.give_way = sql.give_way
        return rows

    @contextmanager
    def _building(
        self, thread_ids: Collection[str], user_id: object = None, *, temporary: bool = False
    ) -> Iterator[tuple[Batches, dict[str, Rows]]]:
        """New threads, to be filled. Nobody sees them until the block is over, and then they appear together."""
        with self._hidden_names() as prefix, self._write_long() as sql:
            built = {}
            for thread_id in thread_ids:
                owner, is_temporary = user_id, temporary
                with suppress(NoSuchThread):
                    records.require_new(vacant := self._rows(sql, thread_id))
                    if vacant.owner and user_id in (None, users.owner_of(vacant)):
                        owner, is_temporary = users.owner_of(vacant), temporary or vacant.is_temporary
                built[thread_id] = rows = self._rows(sql, thread_id, write=True, create=True, prefix=prefix)
                rows.give_way, rows.is_hidden = sql.give_way, True
                if owner is not None:
                    users.give(rows, owner, temporary=is_temporary)
                sql.give_way()
            yield sql, built
            for rows in {index.scope_of(rows).id: rows for rows in built.values()}.values():
                index.follow(rows, batch=index.BATCH)
            sql.check()
            for thread_id, rows in built.items():
                hidden.show(rows, _key(thread_id))

    @contextmanager
    def _building_like(self, source_id: str, thread_id: str) -> Iterator[tuple[Batches, Rows]]:
        """One new thread, with the owner of another."""
        with self._transaction(source_id) as source:
            user_id, temporary = users.owner_of(source), bool(source.is_temporary)
        with self._building([thread_id], user_id, temporary=temporary) as (sql, built):
            sql.checks.append(partial(forgetting.require_unchanged, sql, source))
            yield sql, built[thread_id]

    def _claim(self, thread_id: str, user_id: object, *, temporary: bool | None = None) -> None:
        """Give a thread its owner, or make sure that it has this one. The caller holds its lock.

        It is made if it is new. With `temporary` as None, it may be either.
        """
        users.name_of(user_id)
        with suppress(NoSuchThread), self._transaction(thread_id) as rows:
            users.require_owner(rows, user_id)
            if temporary and rows.is_shared:
                raise ConfigError(
                    f"Thread {thread_id!r} is part of its user's memory, so it cannot be temporary. Start a new one."
                )
            if rows.owner:
                return
        with self._bypassing(thread_id), self._write_long(thread_id) as sql:
            rows = self._rows(sql, thread_id, write=True, create=True)
            users.require_owner(rows, user_id)
            if rows.owner:
                return
            users.give(rows, user_id, temporary=bool(temporary))
            if buffer := self._buffer(thread_id):
                buffer.is_owned = True
            if rows.is_shared:
                index.drop(rows)
                transcript, rows.give_way = records.latest(rows).transcript, sql.give_way
                index.follow(rows, transcript)

    def _erase(self, thread_id: str, *, leave_empty: bool = False) -> None:
        erased = []
        with self._bypassing(thread_id), self._hidden_names() as prefix, self._write_long(thread_id) as sql:
            with suppress(NoSuchThread):
                rows = self._rows(sql, thread_id, write=True)
                hidden.hide(rows, prefix)
                erased += [rows.id, -rows.owner]
                if buffer := self._buffer(thread_id):
                    buffer.is_owned = False
                if leave_empty:
                    empty = self._rows(sql, thread_id, write=True, create=True)
                    if rows.owner:
                        users.give(empty, users.owner_of(rows), temporary=rows.is_temporary)
            hidden.erase(sql, self._codec, prefix)
        self._scrub(erased)

    def _scrub(self, erased: Iterable[int]) -> None:
        """Leave nothing in memory or in the journal. It takes the keys of threads, and of users' indexes."""
        for thread in erased:
            self._cache.forget(thread)
        self._codec.term.cache_clear()
        self._db.scrub()

    @contextmanager
    def _hidden_names(self) -> Iterator[bytes]:
        """A prefix for hidden threads. They are erased if the block fails, or on opening if its process has died."""
        release = self._db.try_lock(prefix := hidden.new_prefix())
        try:
            yield prefix
        except BaseException:
            with suppress(StoreError), self._write_long() as sql:
                hidden.erase(sql, self._codec, prefix)
            raise
        finally:
            if release:
                release()

    def _finish_killed_work(self) -> None:
        self._erase_leftovers()
        self._finish_upgrade()

    def _erase_leftovers(self) -> None:
        with self._db.transaction() as reading:
            prefixes = hidden.prefixes(reading)
        for prefix in prefixes:
            if release := self._db.try_lock(prefix):
                try:
                    with self._write_long() as sql:
                        hidden.erase(sql, self._codec, prefix)
                finally:
                    release()
                self._db.vacuum()
                self._db.scrub()

    def _finish_upgrade(self) -> None:
        with self._db.transaction() as reading:
            if not reindexing.is_due(reading):
                return

        def locked(thread: int) -> Rows | None:
            found = sql(f"UPDATE unfray_threads SET size = size WHERE id = ? RETURNING {COLUMNS}", thread)
            return Rows(sql, self._codec, thread, "", *found[0][1:]) if found else None

        if release := self._db.try_lock(hidden.MARK):  # else another process is at it
            try:
                with self._write_long() as sql:
                    reindexing.finish(sql, locked)
            finally:
                release()

    def _rows(
        self,
        sql: Sql,
        thread_id: str,
        *,
        write: bool = False,
        create: bool = False,
        prefix: bytes = b"",
        expected: int = 0,
    ) -> Rows:
        """A writer that is going to `save` about `expected` new messages spares a statement by saying so."""
        name, now = prefix + _key(thread_id), time.time()
        if write:
            update = "UPDATE unfray_threads SET updated = ?, size = size + ? WHERE name = ?"
            found = sql(f"{update} RETURNING {COLUMNS}", now, expected, name)
        else:
            found = sql(f"SELECT {COLUMNS} FROM unfray_threads WHERE name = ?", name)
        buffer = None if prefix else self._buffer(thread_id)
        if write and not found and buffer and buffer.is_owned:
            raise StoreError(f"Thread {thread_id!r} was deleted with its user while it was being written.")
        if create and not found:
            found = sql(
                "INSERT INTO unfray_threads (name, created, updated, size) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (name) DO UPDATE SET size = unfray_threads.size + excluded.size"
                f" RETURNING {COLUMNS}",
                *(name, now, now, expected),
            )
        if not found:
            raise NoSuchThread(f"There is no thread {thread_id!r} in {self._db.where}.")
        key, size, *rest = found[0]
        rows = Rows(sql, self._codec, key, str(thread_id), size - expected, *rest)
        rows.expected = expected
        if buffer and rows.owner:
            buffer.is_owned = True
        if write and rows.is_shared:
            users.lock(rows, rows.owner)  # before any blob, so that all writers lock in one order
        return rows

    def _names(
        self, prefix: str = "", limit: int | None = None, offset: int = 0, before: float = 1e18, user_id: object = None
    ) -> Sequence[str]:
        owned = "" if user_id is None else "owner = (SELECT id FROM unfray_users WHERE name = ?) AND"
        with self._db.transaction() as sql:
            found = sql(
                f"SELECT name FROM unfray_threads WHERE {owned} name >= ? AND name < ? AND updated < ?"
                " ORDER BY updated DESC LIMIT ? OFFSET ?",
                *([] if user_id is None else [users.name_of(user_id)]),
                *(*bounds_of(prefix), before, 2**62 if limit is None else limit, offset),
            )
        return [name.decode(errors="surrogatepass") for (name,) in found]


def _connect(db: str | os.PathLike[str], found: Founder) -> "Sqlite | Postgres":
    scheme, is_url, rest = str(db).partition("://")
    if not is_url:
        return Sqlite(db, found)
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise ConfigError(f"The database is a file's path or a postgresql:// URL, not a {scheme[:20]}:// URL.")
    try:
        from unfray.store.postgres import Postgres
    except ImportError:
        raise missing_extra("PostgreSQL", "postgres") from None
    return Postgres(f"postgresql://{rest}", found)


def bounds_of(prefix: str) -> tuple[bytes, bytes]:
    """Between these lie the stored names of the threads whose ids begin so."""
    return _key(prefix), _key(prefix) + hidden.MARK


def _key(thread_id: str) -> bytes:
    return str(thread_id).encode(errors="surrogatepass")
