"""A PostgreSQL database: a pool of connections for transactions, and one more that holds this process's locks."""

import hashlib
import os
import secrets
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from unfray.errors import StoreError
from unfray.forks import ForkSafeLock, at_fork
from unfray.store.schema import MIGRATIONS, Founder, Sql, migrate, version_of
from unfray.sync_bridge import before_blocking

_spell = partial(
    str.format, serial="BIGSERIAL PRIMARY KEY", blob="BYTEA", name='TEXT COLLATE "C" NOT NULL', clustered=""
)
# Keepalives both ways, so that a machine that vanishes frees its locks within about half a minute.
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
_HOLDER = """
    SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"""
_MOST_CONNECTIONS = 8


class Postgres:
    def __init__(self, url: str, found: Founder) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # its text would quote the password
            raise StoreError("The database URL must look like postgresql://user:password@host:5432/name.") from None
        host = str(given.get("host", "")).rpartition("@")[2]
        self.where = f"postgresql://{host}:{given.get('port', 5432)}/{given.get('dbname', '')}"
        self._options: dict[str, Any] = _DEFAULTS | given | {"autocommit": True}
        self._guard = ForkSafeLock()
        self._connections: weakref.WeakSet[psycopg.Connection[Any]] = weakref.WeakSet()
        self._pool: ConnectionPool | None = None  # none in a child process, until it is used
        _databases.add(self)
        with self._explained():
            self._started()
        try:
            self._prepare(found)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool = False, durable: bool = False, of: bytes | None = None) -> Iterator[Sql]:
        """Every commit is durable. A write `of` a thread fails if this process took its lock and has lost it."""
        before_blocking()
        with self._explained(), ExitStack() as stack:
            begin = "BEGIN ISOLATION LEVEL " + ("READ COMMITTED" if write else "REPEATABLE READ")
            sql = partial(_run, self._begun(stack, begin))
            token = self._held.get(of) if write else None
            if token and sql("SELECT pg_try_advisory_xact_lock_shared(?)", token)[0][0]:
                raise StoreError(
                    f"The connection to {self.where} was lost during this turn. Resume it, or send it again."
                )
            yield sql

    def try_lock(self, name: bytes) -> Callable[[], None] | None:
        """Take a lock that the server frees if this process dies, and give the way to release it."""
        number = _number(b"thread " + name)
        with self._guard, self._explained():
            self._started()
            try:
                taken = _run(self._holder, "SELECT pg_try_advisory_lock(?)", number)
            except psycopg.OperationalError:
                self._connect_holder()
                taken = _run(self._holder, "SELECT pg_try_advisory_lock(?)", number)
            if not taken[0][0]:
                return None
            holder, owner = self._holder, os.getpid()
            self._held[name] = self._token

        def release() -> None:
            if os.getpid() != owner:
                return
            del self._held[name]
            with suppress(psycopg.Error):  # a connection that is gone holds nothing
                _run(holder, "SELECT pg_advisory_unlock(?)", number)

        return release

    def vacuum(self) -> None:
        """Deleted rows go with the server's own vacuum."""

    def scrub(self) -> None:
        """The write-ahead log is the server's own."""

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._holder.close()

    def _started(self) -> ConnectionPool:
        if self._pool:
            return self._pool
        with self._guard:
            if not self._pool:
                self._connect_holder()  # first, since it says why it cannot connect, where a pool only waits
                self._held: dict[bytes | None, int] = {}
                self._pool = ConnectionPool(
                    kwargs=self._options,
                    configure=self._connections.add,
                    min_size=1,
                    max_size=_MOST_CONNECTIONS,
                    timeout=10,
                    reconnect_timeout=2,
                    open=True,
                )
            return self._pool

    def _disown(self) -> None:
        """In a child, let go of the parent's sockets in silence. They would keep its locks alive after its death."""
        for connection in self._connections:
            with suppress(psycopg.Error, OSError):
                os.close(connection.fileno())
        _inherited.append((self._pool, list(self._connections)))
        self._pool, self._connections = None, weakref.WeakSet()

    def _connect_holder(self) -> None:
        """The connection also locks a token of its own, so that any transaction can see whether it still lives."""
        self._holder, self._token = psycopg.connect(**self._options), secrets.randbits(63)
        self._connections.add(self._holder)
        _run(self._holder, f"{_HOLDER}; SELECT pg_advisory_lock({self._token})")

    def _begun(self, stack: ExitStack, begin: str) -> psycopg.Connection[Any]:
        """A connection in a transaction, which the stack commits or rolls back."""
        try:
            return stack.enter_context(self._connection(begin))
        except PoolTimeout:
            raise
        except psycopg.OperationalError:  # the server was restarted, so all the idle connections are dead
            self._started().drain()
            return stack.enter_context(self._connection(begin))

    @contextmanager
    def _connection(self, begin: str) -> Iterator[psycopg.Connection[Any]]:
        with self._started().connection() as connection:
            _run(connection, begin)
            yield connection

    def _prepare(self, found: Founder) -> None:
        with self.transaction(write=True) as sql:
            if self._version(sql) < len(MIGRATIONS):
                sql("SELECT pg_advisory_xact_lock(?)", _number(b"migration"))
                migrate(sql, self._version(sql), _spell, found)

    def _version(self, sql: Sql) -> int:
        ours = "SELECT 1 FROM pg_tables WHERE tablename = 'unfray_meta' AND schemaname = ANY (current_schemas(false))"
        return version_of(sql, self.where) if sql(ours) else 0

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = str(error).strip().partition("\n")[0].rpartition("failed: ")[2].rstrip(".")
            cause = cause.replace(self._options.get("password") or "***", "***")
            remedy = "Check UNFRAY_DB, and that the server is running; what was stored before is intact."
            raise StoreError(f"Cannot use the database {self.where}: {cause}. {remedy}") from None


def _run(connection: psycopg.Connection[Any], statement: str, *values: Any) -> list[Any]:
    cursor = connection.execute(statement.replace("?", "%s"), values or None)
    return cursor.fetchall() if cursor.description else []


def _number(name: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(b"unfray " + name, digest_size=8).digest()) >> 1


def _disown_all() -> None:
    for database in _databases:
        database._disown()


_databases: weakref.WeakSet[Postgres] = weakref.WeakSet()
_inherited: list[object] = []  # never freed, since a pool would then wait for threads that the child does not have
at_fork(after_in_child=_disown_all)
