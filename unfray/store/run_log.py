"""A thread's latest background run, and its recent events. Replicas share them through the database alone.

A run's process holds a lock for as long as the run lasts. If another can take that lock, the process has died.
"""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import ormsgpack

from unfray.store import hidden
from unfray.store.database import Database
from unfray.store.schema import Sql

KEPT_BYTES, KEPT_SECONDS = 4_000_000, 3600  # of one thread's events

Status = Literal["running", "done", "paused", "cancelled", "failed", "unfinished"]

_COLUMNS = "thread, r.id, graph, status, started, first_event, last_event, is_cancelled, error"
_OF_THREAD = "thread = (SELECT id FROM unfray_threads WHERE name = ?)"
_PAGE = 20  # rows of events that are read at a time

# The locks that this process holds. PostgreSQL would give it one of its own again.
_held: dict[str, Callable[[], None]] = {}
_probing = threading.Lock()


class RunEvent(NamedTuple):
    name: str
    data: str  # JSON


class Failure(NamedTuple):
    code: str
    message: str


class Ending(NamedTuple):
    status: Status
    event: RunEvent  # the run's last
    error: Failure | None = None


@dataclass(frozen=True)
class RunInfo:
    id: str
    graph: str
    status: Status
    started: datetime
    first_event: int  # events are numbered from 1, through all the runs of a thread
    last_event: int
    is_cancelled: bool  # whether it was asked to stop
    error: Failure | None
    new_events: Sequence[tuple[int, RunEvent]] = ()  # those that `append` has just kept, with their numbers


@dataclass(frozen=True)
class RunLog:
    """Every method blocks."""

    store: Database
    if_dead: Ending  # how a run ends whose process has died

    def begin(self, thread_id: str, graph: str) -> RunInfo | None:
        """None while another run is in progress on the thread. Otherwise `release` must follow."""
        run_id, run = secrets.token_hex(8), None
        _held[run_id] = self.store._db.try_lock(_lock_name(run_id)) or (lambda: None)
        try:
            with self.store._db.transaction(write=True) as sql:
                thread = self.store._rows(sql, thread_id, write=True, create=True).id
                if sql(
                    "INSERT INTO unfray_runs (thread, id, graph, status, started) VALUES (?, ?, ?, 'running', ?)"
                    " ON CONFLICT (thread) DO UPDATE SET id = excluded.id, graph = excluded.graph, status = 'running',"
                    " started = excluded.started, first_event = unfray_runs.last_event + 1, is_cancelled = 0,"
                    " is_blanked = 0, error = NULL WHERE unfray_runs.status != 'running' RETURNING 1",
                    *(thread, run_id, graph, time.time()),
                ):
                    run = self._find(sql, [thread_id])[thread_id][1]
        finally:
            if not run:
                self.release(run_id)
        return run

    def claim_start(self, thread_id: str) -> str | None:
        """Be the only one who is starting a run on the thread. Gives what `release` takes, or None if another is."""
        claim = f"start {id(self.store._db)} {thread_id}"
        with _probing:
            if claim in _held or not (release := self.store._db.try_lock(_lock_name(f"start {thread_id}"))):
                return None
            _held[claim] = release
        return claim

    def release(self, run_id: str) -> None:
        with _probing:
            _held.pop(run_id)()

    def append(
        self, thread_id: str, run_id: str, events: Sequence[RunEvent], ending: Ending | None = None
    ) -> RunInfo | None:
        """None if the run is no longer in progress: its thread was deleted, or it was taken for dead."""
        codec = self.store._codec
        events = [*events, ending.event] if ending else events
        data = ormsgpack.packb([tuple(event) for event in events])
        error = codec.seal("\0".join(ending.error).encode()) if ending and ending.error else None
        with self.store._db.transaction(write=True) as sql:
            for thread, last, size, is_blanked in sql(
                "UPDATE unfray_runs SET last_event = last_event + ?, size = size + ?, status = ?, error = ?"
                f" WHERE {_OF_THREAD} AND id = ? AND status = 'running' RETURNING thread, last_event, size, is_blanked",
                *(len(events), len(data), ending.status if ending else "running", error, _name(thread_id), run_id),
            ):
                if not is_blanked:
                    row = (thread, last, size, time.time(), codec.seal(data))
                    sql("INSERT INTO unfray_events VALUES (?, ?, ?, ?, ?)", *row)
                if size > KEPT_BYTES:
                    sql("DELETE FROM unfray_events WHERE thread = ? AND size <= ?", thread, size - KEPT_BYTES)
                kept = [] if is_blanked else list(enumerate(events, last + 1 - len(events)))
                return next((replace(run, new_events=kept) for _, run in self._find(sql, [thread_id]).values()), None)
        return None

    def latest(self, thread_ids: Collection[str], *, probe: bool = True) -> dict[str, RunInfo]:
        """Of those threads that have had one. With `probe`, a run whose process has died is ended first."""
        with self.store._db.transaction() as sql:
            runs = {thread_id: run for thread_id, (_, run) in self._find(sql, list(thread_ids)).items()}
        dead = [name for name, run in runs.items() if probe and run.status == "running" and self._is_dead(run.id)]
        for thread_id in dead:
            self.append(thread_id, runs.pop(thread_id).id, [], self.if_dead)
        return runs | self.latest(dead, probe=False) if dead else runs

    def events(self, thread_id: str, after: int) -> tuple[RunInfo | None, list[tuple[int, RunEvent]]]:
        """The latest run, and the next few events that are kept, with their numbers."""
        statement = "SELECT last_event, body FROM unfray_events WHERE thread = ? AND last_event > ? ORDER BY 1 LIMIT ?"
        with self.store._db.transaction() as sql:
            thread, run = self._find(sql, [thread_id]).get(thread_id, (0, None))
            rows = sql(statement, thread, after, _PAGE)
        found = []
        for last, body in rows:
            events = ormsgpack.unpackb(self.store._codec.unseal(body))
            found += [(at, RunEvent(*event)) for at, event in enumerate(events, last + 1 - len(events)) if at > after]
        return run, found

    def ask_to_stop(self, thread_id: str, run_id: str) -> None:
        with self.store._db.transaction(write=True) as sql:
            sql(f"UPDATE unfray_runs SET is_cancelled = 1 WHERE {_OF_THREAD} AND id = ?", _name(thread_id), run_id)

    def drop_old_events(self) -> None:
        """Of all threads. It takes only so many at a time, so that no writer waits long."""
        old = "SELECT thread, last_event FROM unfray_events WHERE written < ? LIMIT 5000"
        with self.store._db.transaction(write=True) as sql:
            sql(f"DELETE FROM unfray_events WHERE (thread, last_event) IN ({old})", time.time() - KEPT_SECONDS)

    def _is_dead(self, run_id: str) -> bool:
        with _probing:
            if run_id in _held or not (release := self.store._db.try_lock(_lock_name(run_id))):
                return False
            release()
        return True

    def _find(self, sql: Sql, thread_ids: Sequence[str]) -> dict[str, tuple[int, RunInfo]]:
        """Each run after its thread's key."""
        found = {}
        statement = f"SELECT name, {_COLUMNS} FROM unfray_runs AS r JOIN unfray_threads AS t ON t.id = thread"
        for start in range(0, len(thread_ids), 500):
            names = list(map(_name, thread_ids[start : start + 500]))
            rows = sql(f"{statement} WHERE name IN ({','.join('?' * len(names))})", *names)
            for name, thread, run_id, graph, status, started, first, last, is_cancelled, sealed in rows:
                error = _failure_in(self.store._codec.unseal(sealed).decode()) if sealed else None
                began = datetime.fromtimestamp(started, UTC)
                run = RunInfo(run_id, graph, status, began, first, last, bool(is_cancelled), error)
                found[name.decode(errors="surrogatepass")] = thread, run
        return found


def _name(thread_id: str) -> bytes:
    return thread_id.encode(errors="surrogatepass")


def _lock_name(run_id: str) -> bytes:
    return hidden.MARK + b"run " + _name(run_id)


def _failure_in(text: str) -> Failure:
    code, has_code, message = text.partition("\0")
    return Failure(code, message) if has_code else Failure("internal", text)
