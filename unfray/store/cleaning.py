"""Rewriting a thread's checkpoints without its forgotten messages, and without what was derived from them.

They are surveyed oldest first, since a summary passes on what it has read. They are rewritten newest first, so that
a second survey, after a kill, still finds the cause of all that is left to do.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import ormsgpack

from unfray.kinds import OFFSET, UNDECLARED, GraphKind
from unfray.messages.marks import RequestAccount
from unfray.store import records, time_travel
from unfray.store.blanking import Blanker, Traces
from unfray.store.checkpoint import REPLAYED, Record, is_trigger
from unfray.store.codec import Blobs
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows

_EMPTY = [ormsgpack.packb(value) for value in (None, "", dict[str, Any](), list[Any]())]
_FOREIGN = GraphKind("")  # a graph without our nodes, whose fields are all its own


class Clean(NamedTuple):
    """A checkpoint whose derived fields have read nothing that is forgotten."""

    id: str
    ns: str
    read: Ranges


class Finding(NamedTuple):
    id: str = ""
    ns: str = ""
    is_tainted: bool = False  # whether its derived fields may have read a forgotten message
    clean: Clean | None = None  # the latest in its line
    fresh: Ranges = Ranges()  # the rows that no older checkpoint holds


@dataclass
class Cleaner:
    rows: Rows
    traces: Traces
    job: int  # it marks the answers that were corrected, so that none is corrected twice

    def survey(self) -> list[Finding]:
        """One for each checkpoint, the newest first."""
        rows, found, seen = self.rows, dict[str, Finding](), Ranges()
        statement = "SELECT ns, id FROM unfray_checkpoints WHERE thread = ? ORDER BY epoch, id"
        for ns, checkpoint_id in rows.sql(statement, rows.id):
            if record := records.find(rows, ns, checkpoint_id):
                callers = sorted(record.metadata.get("parents", {}).items(), reverse=True)
                before = record.parent or next((each for space, each in callers if len(space) < len(ns)), "")
                finding = self._judged(record, found.get(before))
                found[record.id] = finding._replace(id=record.id, ns=ns, fresh=record.transcript.without(seen))
                seen = Ranges.covering(seen.runs + record.transcript.runs)
            rows.give_way()
        return list(reversed(found.values()))

    def correct_later_messages(self, finding: Finding) -> None:
        """Those that first stood beside a forgotten one. It must come before their checkpoint is rewritten."""
        rows, record = self.rows, records.find(self.rows, finding.ns, finding.id)
        if not record or not (gaps := self._gaps(record.transcript)):
            return
        fresh = list(finding.fresh.without(self.traces.gone))
        for start in range(0, len(fresh), 200):
            statement = "SELECT seq, body FROM unfray_messages WHERE thread = ? AND seq"
            for seq, body in rows.among(statement, fresh[start : start + 200]):
                fields = ormsgpack.unpackb(data := rows.codec.unseal(body), ext_hook=ormsgpack.Ext)
                if marks := fields.get("response_metadata"):
                    fields["response_metadata"] = self._corrected(marks, record.kind, gaps, seq)
                if (new := ormsgpack.packb(fields)) != data:
                    rows.overwrite(seq, new)
            rows.give_way()

    def rewrite(self, finding: Finding) -> None:
        """With its writes and its blobs. It does not commit."""
        rows = replace(self.rows, give_way=lambda: False)
        if not (old := records.find(rows, finding.ns, finding.id)):
            return
        kind, blanker = _kind_of(old), Blanker(rows, self.traces, drops_memory=finding.is_tainted)
        is_touched = finding.is_tainted or self._holds_trace(old.transcript)
        is_given_up = is_touched and self._must_give_up(old, kind)
        record = self._with_clean_memory(old, finding.clean) if finding.is_tainted else old
        if is_given_up:
            record = time_travel.without(record, [*filter(is_trigger, record.values), *kind.progress])
        if is_touched:
            record = self._without_messages(record, kind)
        record = _blanked(blanker, record, kind)

        blobs: Blobs = {}
        body = records.body_of(rows, record, blobs)
        if record != old:
            update = "UPDATE unfray_checkpoints SET body = ? WHERE thread = ? AND ns = ? AND id = ?"
            rows.sql(update, body, rows.id, record.ns, record.id)
        rows.keep(blobs, owner=record.id)
        drop_all = is_given_up and not record.needs_ancestors  # later checkpoints are made of a DeltaChannel's writes
        in_writes = _rewrite_writes(blanker, record, is_touched=is_touched, drop_all=drop_all)
        rows.keep_only({*blobs, *in_writes, *records.digests_in(rows, record)}, owner=record.id)

    def _judged(self, record: Record, before: Finding | None) -> Finding:
        if not _has_memory(record):
            return before if before and not record.transcript else Finding()  # a subgraph's input is on its way
        if before and before.is_tainted:
            return before
        read = _read_by_memory(self.rows, record, self.traces.ids)
        if read is None or self._holds_trace(read) or (not before and self._may_have_held(record)):
            return Finding(is_tainted=True, clean=before.clean if before else None)
        return Finding(clean=Clean(record.id, record.ns, read))

    def _may_have_held(self, record: Record) -> bool:
        """Whether its ancestors, which were pruned, may have shown a message that it does not."""
        first = self.traces.tainted.number(0)
        is_later = first is not None and any(stop > first for _, stop in record.transcript.runs)
        held = len(record.transcript) - len(record.transcript.without(self.traces.tainted))
        return is_later and held < len(self.traces.ids) + len(self.traces.blanked)

    def _holds_trace(self, transcript: Ranges) -> bool:
        return transcript.without(self.traces.tainted) != transcript

    def _gaps(self, transcript: Ranges) -> list[int]:
        """The positions of the messages that leave it."""
        leaving = transcript.without(Ranges.covering(transcript.without(self.traces.gone).runs))
        return sorted(at for seq in leaving if (at := transcript.position(seq)) is not None)

    def _must_give_up(self, record: Record, kind: GraphKind) -> bool:
        """Whether an unfinished turn was acting on a forgotten message, or holds a draft that may repeat one."""
        if records.is_finished(self.rows, record) or "__start__" in record.values:
            return False
        if any(_is_filled(record.values.get(name)) for name in kind.answers):
            return True
        for at in reversed(range(len(record.transcript))):
            (seq,) = record.transcript[at : at + 1]
            if seq in self.traces.removed or self.rows.peek([seq])[0].type != "tool":
                return seq in self.traces.removed
        return False

    def _with_clean_memory(self, record: Record, clean: Clean | None) -> Record:
        fields = _memory_fields(record.kind)
        bare = time_travel.without(record, [*fields, OFFSET])
        if not clean or record.transcript[: len(clean.read)] != clean.read:
            return bare
        source = records.find(self.rows, clean.ns, clean.id) or Record()
        values = {name: value for name, value in source.values.items() if name in (*fields, OFFSET)}
        return replace(bare, values=bare.values | values, offset=source.offset)

    def _without_messages(self, record: Record, kind: GraphKind) -> Record:
        gaps = self._gaps(record.transcript)
        record = time_travel.without(record, [*kind.answers, *kind.per_turn, REPLAYED])
        if len(record.transcript) - 1 in gaps and records.is_finished(self.rows, record):
            record = time_travel.without(record, kind.progress)
        values = dict(record.values)
        for name in kind.positions:
            if places := records.value_of(self.rows, record, name):
                values[name] = ormsgpack.packb({key: _shifted(at, gaps) for key, at in places.items()})
        return replace(record, values=values, offset=_shifted(record.offset, gaps))

    def _corrected(self, marks: dict[str, Any], kind: GraphKind, gaps: list[int], seq: int) -> dict[str, Any]:
        blanker = Blanker(self.rows, self.traces)
        marks = marks | {name: blanker.plain(marks[name]) for name in kind.copies if name in marks}
        if seq > min(self.traces.removed):
            marks = {name: mark for name, mark in marks.items() if name not in kind.derived_marks}
        account = marks.get("request")
        if isinstance(account, dict) and "folded" in account and account.get("corrected_by") != self.job:
            marks["request"] = account | _shifted_account(marks["request"], gaps) | {"corrected_by": self.job}
        return marks


def _kind_of(record: Record, written: Sequence[str] = ()) -> GraphKind:
    """An undeclared graph has our state if it holds our bookkeeping, or if that is among the channels being written."""
    is_ours = record.kind is not UNDECLARED or {"fold", OFFSET} & {*record.values, *written}
    return record.kind if is_ours else _FOREIGN


def _memory_fields(kind: GraphKind) -> set[str]:
    """The derived fields, and those that hold their bookmarks."""
    return {name for each in kind.derived for name in (each.field, *(str(path[0]) for path in each.read_to))}


def _has_memory(record: Record) -> bool:
    return any(_is_filled(record.values.get(name)) for name in _memory_fields(_kind_of(record)))


def _is_filled(packed: object) -> bool:
    return packed is not None and packed not in _EMPTY


def _read_by_memory(rows: Rows, record: Record, forgotten: Sequence[str]) -> Ranges | None:
    """The first messages, which the derived fields have read in whole or in part. None if a bookmark is forgotten."""
    paths = [path for derived in record.kind.derived for path in (*derived.read_to, *derived.reading)]
    if not any(path[0] in record.values for path in paths):  # an agent hands its parent no bookmarks
        return record.transcript
    count = record.offset
    for path in paths:
        if isinstance(last_id := time_travel.value_at(rows, record, path), str):
            if last_id in forgotten:
                return None
            if (last := rows.position(last_id, record.transcript)) is not None:
                count = max(count, last + 1)
    return record.transcript[:count]


def _blanked(blanker: Blanker, record: Record, kind: GraphKind) -> Record:
    """The user's own fields lose a message only if they are lists of messages."""
    rows, values = blanker.rows, dict(record.values)
    for name, value in record.values.items():
        if is_trigger(name) or name in ("messages", *kind.copies, *kind.answers):
            data = rows.blob(value[0]) if isinstance(value, list) else value
            values[name] = value if (new := blanker.packed(data)) is data else new
    lists = {name: which.without(blanker.traces.gone) for name, which in record.lists.items()}
    return replace(record, values=values, lists=lists, metadata=blanker.plain(record.metadata))


def _rewrite_writes(blanker: Blanker, record: Record, *, is_touched: bool, drop_all: bool) -> set[bytes]:
    """A task that wrote a derived field from a trace is to run again. Gives the blobs that the others need."""
    rows, where = blanker.rows, "thread = ? AND ns = ? AND checkpoint = ?"
    address = (rows.id, record.ns, record.id)
    found = rows.sql(f"SELECT task, idx, body FROM unfray_writes WHERE {where}", *address)
    writes = [(task, idx, rows.codec.unseal(body)) for task, idx, body in found]
    updates = [(task, *ormsgpack.unpackb(data, ext_hook=ormsgpack.Ext)) for task, _, data in writes if is_touched]
    kind = _kind_of(record, [channel for _, channel, _ in updates])
    derived = (
        () if kind is _FOREIGN else (*_memory_fields(kind), *kind.per_turn, *kind.positions, *kind.answers, OFFSET)
    )
    dropped, needed = {task for task, channel, value in updates if channel in derived and value}, set[bytes]()
    for task, idx, data in writes:
        if drop_all or task in dropped:
            rows.sql(f"DELETE FROM unfray_writes WHERE {where} AND task = ? AND idx = ?", *address, task, idx)
            continue
        if (new := blanker.write(data)) is not data:
            update = f"UPDATE unfray_writes SET body = ? WHERE {where} AND task = ? AND idx = ?"
            rows.sql(update, rows.codec.seal(new), *address, task, idx)
        needed |= rows.codec.digests(new)
    return needed


def _shifted(position: int, gaps: Sequence[int]) -> int:
    return position - bisect_left(gaps, position)


def _shifted_account(account: RequestAccount, gaps: Sequence[int]) -> dict[str, Any]:
    return {
        "folded": _shifted(account["folded"], gaps),
        "first": _shifted(account["first"], gaps),
        "recalled": [_shifted(at, gaps) for at in account["recalled"] if at not in gaps],
        "shortened": [_shifted(at, gaps) for at in account["shortened"] if at not in gaps],
    }
