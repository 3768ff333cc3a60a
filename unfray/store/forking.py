"""A fork of a thread. It holds what it shows, and nothing that was taken back, edited or removed."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from unfray.kinds import Derived
from unfray.store import deltas, facts, records, time_travel
from unfray.store.checkpoint import Record, is_trigger
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows


def copy_line(source: Rows, last: Record, target: Rows) -> Record:
    """Copy a checkpoint with its ancestors, so that the copy can be rewound too. Gives the copy of `last`.

    Messages keep their row numbers. An ancestor names them in the version that `last` shows, or not at all.
    """
    line, with_blobs = [], set()
    for record in records.lineage(source, last):
        line.append(record)
        if _share_blobs(source, target, record.id):  # at once, since a running turn may drop its steps
            with_blobs.add(record.id)
    shown, unshown = _sort_rows(source, line)
    keys = _copy_messages(source, shown, target)
    facts.copy(source, target)
    edits = _edits(source, unshown, keys)
    for record in _cleaned(target, line, unshown, edits):
        if record.id in with_blobs:
            target.keep_only(records.digests_in(target, record), record.id)
        if record.id:
            records.write(target, replace(record, metadata=record.metadata | {"source": "fork"}))
        target.give_way()
    deltas.copy_writes(source, line[1:], target)
    return record


def _sort_rows(source: Rows, line: list[Record]) -> tuple[Ranges, Ranges]:
    """The rows to copy; and those that only earlier transcripts held. Both are in ascending order."""
    said, other = set[tuple[int, int]](), set[tuple[int, int]]()
    for record in line:
        for name, which in record.lists.items():
            (said if name == "messages" else other).update(which.runs)
        source.give_way()
    current = Ranges.covering(run for which in line[0].lists.values() for run in which.runs)
    unshown = Ranges.covering(said).without(current)
    return Ranges.covering(said | other).without(unshown), unshown


def _copy_messages(source: Rows, which: Ranges, target: Rows) -> dict[int, int]:
    """Gives each message's row by its key, which stands for its id."""
    keys = {}
    copy = f"INSERT INTO unfray_messages SELECT {target.id}, seq, key, asks, body FROM unfray_messages"
    for batch in _batches(which):
        for seq, key, body in source.among(f"{copy} WHERE thread = ? AND seq", batch, "RETURNING seq, key, body"):
            keys[key] = seq
            for digest in source.codec.digests(source.codec.unseal(body)):
                target.sql("INSERT INTO unfray_uses VALUES (?, '', ?) ON CONFLICT DO NOTHING", target.id, digest)
        target.give_way()
    target.size = which.runs[-1][1] if which.runs else 0
    target.sql("UPDATE unfray_threads SET size = ? WHERE id = ?", target.size, target.id)
    return keys


def _edits(source: Rows, unshown: Ranges, keys: Mapping[int, int]) -> list[tuple[int, int]]:
    """Each row that is an earlier version of a shown message, with that message's row."""
    found = []
    for batch in _batches(unshown):
        older = source.among("SELECT seq, key FROM unfray_messages WHERE thread = ? AND seq", batch)
        found += [(seq, keys[key]) for seq, key in older if key in keys]
        source.give_way()
    return sorted(found)


def _cleaned(rows: Rows, line: list[Record], unshown: Ranges, edits: list[tuple[int, int]]) -> Iterator[Record]:
    """The checkpoints, oldest first, without what came of unshown messages. A summary passes that on to the next."""
    current, tainted = _derived_values(rows, line[0]), False
    for record in reversed(line):
        unread = {name for name in record.values if name.startswith("__") and is_trigger(name)}
        record = replace(record, values={name: value for name, value in record.values.items() if name not in unread})
        if unshown.runs and record.id != line[0].id:
            derived = _derived_values(rows, record)
            only_folded = all(each.covers_folded for each in record.kind.derived if each.field in derived)
            read = record.transcript[: record.offset] if record.offset and only_folded else record.transcript
            tainted = bool(derived) and (tainted or read.without(unshown) != read)
            if tainted and derived != current:
                record = time_travel.without_derived(record)
            record = _with_shown_messages(record, unshown, edits)
        yield record


def _derived_values(rows: Rows, record: Record) -> dict[str, object]:
    """The derived fields, still packed, unless they are empty."""

    def is_filled(derived: Derived) -> bool:
        empty = [None, rows.codec.pack(None, {}), rows.codec.pack(derived.empty, {})]
        return record.values.get(derived.field) not in empty

    return {each.field: record.values[each.field] for each in record.kind.derived if is_filled(each)}


def _with_shown_messages(record: Record, unshown: Ranges, edits: list[tuple[int, int]]) -> Record:
    def shown(which: Ranges) -> Ranges:
        runs = []
        for start, stop in which.runs:
            for old, new in edits[bisect_left(edits, (start,)) : bisect_left(edits, (stop,))]:
                runs += [(start, old), (new, new + 1)]
                start = old + 1
            runs.append((start, stop))
        return Ranges.joining(runs).without(unshown)

    lists = {name: shown(which) for name, which in record.lists.items()}
    if lists == record.lists:
        return record
    record = time_travel.without(record, record.kind.answers)
    return replace(record, lists=lists, offset=len(shown(record.transcript[: record.offset])))


def _share_blobs(source: Rows, target: Rows, owner: str) -> bool:
    copy = f"INSERT INTO unfray_uses SELECT {target.id}, owner, digest FROM unfray_uses WHERE thread = ? AND owner = ?"
    return bool(owner and target.sql(f"{copy} RETURNING 1", source.id, owner))


def _batches(numbers: Iterable[int]) -> Iterator[list[int]]:
    rest = iter(numbers)
    while batch := list(islice(rest, 200)):
        yield batch
