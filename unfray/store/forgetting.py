"""Forgetting messages. One commit ends their use, in all threads; the rest is a job that outlives a kill.

A forgotten message's row stays as a blank, so that its id is still known. A thread's epoch is raised before and after,
by which every process knows to drop what it has cached.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import ormsgpack
from langchain_core.messages import BaseMessage, SystemMessage

from unfray.errors import StoreConflict, StoreError
from unfray.messages.convert import to_dict
from unfray.messages.marks import full_text, marked, marks_of
from unfray.store import copies, facts, hidden, index, memos, records, users
from unfray.store.batches import Batches
from unfray.store.blanking import Traces, blank_result, pieces_of
from unfray.store.cleaning import Cleaner, Finding
from unfray.store.codec import Blobs, Codec
from unfray.store.rows import COLUMNS, Rows
from unfray.store.schema import Sql


class NoSuchMessage(StoreError, LookupError):
    pass


class Job(NamedTuple):
    thread: int
    number: int
    traces: Traces

    @property
    def name(self) -> str:
        return f"{hidden.jobs_of(self.thread)}{self.number}"


def plan(rows: Rows, ids: Collection[str]) -> dict[str, Job]:
    """What each thread is to lose, by its id. This thread comes last, since the others are found by its rows."""
    held = copies.versions(rows, ids)
    if unknown := set(ids) - {message.id for message in held.values()}:
        raise NoSuchMessage(f"Thread {rows.name!r} has no message {min(unknown)[:80]!r}. Nothing was forgotten.")
    own = {seq: message for seq, message in held.items() if "forgotten" not in marks_of(message)}
    if not (originals := list(own.values())):
        return {}
    removed = defaultdict[int, dict[int, BaseMessage]](dict, {rows.id: own})
    for (thread, seq), message in copies.exact(rows, originals):
        removed[thread][seq] = message

    texts, blanked = list(set(map(full_text, originals))), defaultdict[int, list[int]](list)
    holders = filter(None, (_rows_of(rows.sql, rows.codec, thread) for thread in removed))
    for holder in {index.scope_of(each).id: each for each in holders}.values():
        holder.give_way = rows.give_way
        for thread, seq in copies.quotations(holder, texts):
            if seq not in removed.get(thread, ()):
                blanked[thread].append(seq)
        for thread in copies.pending_quotations(holder, texts):
            blanked.setdefault(thread, [])

    jobs = {}
    for thread in sorted({*removed, *blanked}, key=lambda thread: (thread == rows.id, thread)):
        if found := _rows_of(rows.sql, rows.codec, thread):
            found.give_way = rows.give_way
            jobs[found.name] = Job(
                thread, secrets.randbits(31), _traces(found, removed[thread], texts, blanked[thread])
            )
    return jobs


def survey(sql: Batches, codec: Codec, job: Job) -> list[Finding]:
    rows = _rows_of(sql, codec, job.thread)
    return Cleaner(replace(rows, give_way=sql.give_way), job.traces, job.number).survey() if rows else []


def begin(sql: Sql, codec: Codec, surveyed: Sequence[tuple[Job, Sequence[Finding]]]) -> None:
    """Blank the rows, clean each thread's latest checkpoint, and note the jobs. It does not commit."""
    threads = [_rows_of(sql, codec, job.thread, lock=True) for job, _ in surveyed]  # all before any owner
    for rows, (job, findings) in zip(threads, surveyed, strict=True):
        if rows:
            _outdate_caches(rows)
            _blank_rows(rows, job.traces)
            _drop_what_cites(rows, job.traces)
            cleaner, latest = Cleaner(rows, job.traces, job.number), records.latest(rows)
            for finding in (each for each in findings if each.id == latest.id):
                cleaner.correct_later_messages(finding)
                cleaner.rewrite(finding)
            if rows.is_shared:
                users.note(rows, records.latest(rows).transcript)
            sql("INSERT INTO unfray_meta VALUES (?, ?)", job.name, _sealed(codec, job.traces))
    losing = zip(threads, surveyed, strict=True)
    for rows, job in {rows.owner: (rows, job) for rows, (job, _) in losing if rows and rows.is_shared}.values():
        facts.erase_names(rows, job.traces.quoted)


def unfinished(sql: Sql, codec: Codec) -> list[tuple[str, Job]]:
    """Each job that was begun, after its thread's id."""
    found = []
    for name, value in sql("SELECT name, value FROM unfray_meta WHERE name LIKE ?", f"{hidden.JOBS}%"):
        thread, number = map(int, name.split()[1:])
        if rows := _rows_of(sql, codec, thread):
            found.append((rows.name, Job(thread, number, _unsealed(rows, value))))
    return found


def finish(sql: Batches, codec: Codec, job: Job, findings: Sequence[Finding]) -> None:
    """The caller holds the thread's lock."""

    def lock() -> Rows:
        if not (locked := _rows_of(sql, codec, job.thread, lock=True)):
            raise StoreError("The thread was deleted while its messages were being forgotten.")
        if locked.is_shared:
            users.lock(locked, locked.owner)
        return locked

    rows = replace(lock(), give_way=sql.give_way)
    sql.checks.append(lock)
    cleaner = Cleaner(rows, job.traces, job.number)
    for finding in findings:
        cleaner.correct_later_messages(finding)
        cleaner.rewrite(finding)
        sql.give_way()
    _drop_orphans(rows)
    _free_blobs_of_messages(rows)
    index.erase(index.scope_of(rows), [rows.id], list(job.traces.tainted))
    _drop_what_cites(rows, job.traces)
    _outdate_caches(rows)
    sql("DELETE FROM unfray_meta WHERE name = ?", job.name)


def require_unchanged(sql: Sql, source: Rows) -> None:
    """For one who copies a thread without its lock, and might have copied what is forgotten by now."""
    has_job = sql("SELECT 1 FROM unfray_meta WHERE name LIKE ?", f"{hidden.jobs_of(source.id)}%")
    if has_job or sql("SELECT 1 FROM unfray_threads WHERE id = ? AND epoch != ?", source.id, source.epoch):
        raise StoreConflict(f"Thread {source.name!r} was rewritten while it was being copied. Try again.")


def _traces(rows: Rows, removed: Mapping[int, BaseMessage], texts: list[str], blanked: list[int]) -> Traces:
    """A thread that holds the messages also loses what may repeat them, and is out of its user's sight."""
    echoes = copies.echoes(rows, texts) if removed else {}
    leftovers = copies.leftovers(rows, after=min(removed)) if removed else []
    shown = records.latest(rows).transcript
    ids = {str(message.id) for message in removed.values()}
    ids |= {str(echo.id) for echo in echoes.values() if rows.position(str(echo.id), shown) is None}
    gone = sorted({*removed, *echoes, *leftovers})
    return Traces(sorted(ids), gone, pieces_of([*removed.values(), *echoes.values()]), texts, blanked)


def _rows_of(sql: Sql, codec: Codec, thread: int, *, lock: bool = False) -> Rows | None:
    """None if the thread is deleted or hidden. Locking it leaves the time of its last update as it is."""
    if lock:
        sql("UPDATE unfray_threads SET size = size WHERE id = ?", thread)
    statement = f"SELECT name, {COLUMNS} FROM unfray_threads WHERE id = ? AND name < ?"
    for name, _, *rest in sql(statement, thread, hidden.MARK):
        return Rows(sql, codec, thread, name.decode(errors="surrogatepass"), *rest)
    return None


def _outdate_caches(rows: Rows) -> None:
    rows.sql("UPDATE unfray_threads SET epoch = epoch + 1 WHERE id = ?", rows.id)
    if rows.is_shared:
        users.note_erasure(rows, rows.owner)


def _blank_rows(rows: Rows, traces: Traces) -> None:
    for seq, message in zip(traces.tainted, rows.peek(traces.tainted), strict=True):
        is_removed = seq in traces.removed
        blank = marked(SystemMessage("", id=message.id), forgotten=True) if is_removed else blank_result(message)
        rows.overwrite(seq, rows.codec.pack(to_dict(blank), {}))
    rows.among("UPDATE unfray_messages SET asks = 0 WHERE thread = ? AND seq", traces.removed)


def _drop_what_cites(rows: Rows, traces: Traces) -> None:
    rows.among("DELETE FROM unfray_vectors WHERE thread = ? AND seq", list(traces.tainted))
    facts.erase(rows, traces.removed)
    memos.drop_all(rows)
    rows.among("DELETE FROM unfray_answers WHERE thread = ? AND message", list(map(rows.codec.number, traces.ids)))
    # A run that has just ended may have its last events still to write. Once it is blanked, it drops them.
    rows.sql("UPDATE unfray_runs SET is_blanked = 1, error = NULL WHERE thread = ?", rows.id)
    rows.sql("DELETE FROM unfray_events WHERE thread = ?", rows.id)


def _drop_orphans(rows: Rows) -> None:
    """A run that was killed may have left the writes of a checkpoint that never came."""
    checkpoints = "SELECT id FROM unfray_checkpoints WHERE thread = ?"
    rows.sql(f"DELETE FROM unfray_writes WHERE thread = ? AND checkpoint NOT IN ({checkpoints})", rows.id, rows.id)
    owners = f"SELECT DISTINCT owner FROM unfray_uses WHERE thread = ? AND owner != '' AND owner NOT IN ({checkpoints})"
    for (owner,) in rows.sql(owners, rows.id, rows.id):
        rows.keep_only(set(), owner)


def _free_blobs_of_messages(rows: Rows) -> None:
    if not rows.sql("SELECT 1 FROM unfray_uses WHERE thread = ? AND owner = '' LIMIT 1", rows.id):
        return
    needed, last = set[bytes](), -1
    statement = "SELECT seq, body FROM unfray_messages WHERE thread = ? AND seq > ? ORDER BY seq LIMIT 200"
    while page := rows.sql(statement, rows.id, last):
        needed.update(*(rows.codec.digests(rows.codec.unseal(body)) for _, body in page))
        last = page[-1][0]
        rows.give_way()
    rows.keep_only(needed, owner="")


def _sealed(codec: Codec, traces: Traces) -> str:
    long_texts: Blobs = {}
    data = codec.pack(asdict(traces), long_texts)
    return codec.seal(ormsgpack.packb([data, list(long_texts.items())])).hex()


def _unsealed(rows: Rows, value: str) -> Traces:
    data, long_texts = ormsgpack.unpackb(rows.codec.unseal(bytes.fromhex(value)))
    return Traces(**rows.codec.unpack(data, dict(long_texts).__getitem__, rows.load))
