"""Dropping the checkpoints that are needed no more: a turn's inner steps, or all but the latest."""

from collections import defaultdict
from collections.abc import Iterator

from unfray.kinds import KIND
from unfray.store import records
from unfray.store.checkpoint import Origin, Record
from unfray.store.rows import Rows


def end_turn(rows: Rows, last: Record, *, abandoned: bool = False) -> None:
    """Drop the turn's inner checkpoints and count its usage, unless it has more to run."""
    if not last.id or last.needs_ancestors or not (abandoned or records.is_finished(rows, last)):
        return
    usage = records.uncounted_usage(rows, last) if abandoned else usage_of(rows, last)
    had_steps = _drop_steps(rows, last.ns)
    is_callers = any(map(_counts_usage, records.callers(rows, last)))
    if (had_steps or abandoned) and not is_callers:
        rows.spend(usage)


def usage_of(rows: Rows, record: Record) -> dict[str, int]:
    usage = records.value_of(rows, record, "usage")
    return usage if isinstance(usage, dict) else {}


def keep_latest(rows: Rows) -> None:
    for (ns,) in rows.sql("SELECT DISTINCT ns FROM unfray_checkpoints WHERE thread = ?", rows.id):
        if (last := records.find(rows, ns)) and not last.needs_ancestors:
            older = "SELECT id FROM unfray_checkpoints WHERE thread = ? AND ns = ? AND id != ?"
            records.drop(rows, ns, [checkpoint_id for (checkpoint_id,) in rows.sql(older, rows.id, ns, last.id)])
            rows.sql("UPDATE unfray_checkpoints SET parent = NULL WHERE thread = ? AND ns = ?", rows.id, ns)


def _counts_usage(caller: Record) -> bool:
    """Whether its own turn counts what its subgraphs use. Only a graph with the run wrapper ends its turns."""
    is_declared = bool(caller.metadata.get(KIND))  # in its first turn, its state may have no usage yet
    return is_declared or (KIND in caller.metadata and "usage" in caller.values)


def _drop_steps(rows: Rows, ns: str) -> bool:
    """Keep the latest checkpoint, and drop the steps that led to it since the turn's input. False if none did."""
    links = _links(rows, ns)
    last, parent, _ = next(links)
    steps: list[str] = []
    for step, its_parent, origin in links:
        if step != parent or origin == Origin.KEPT:  # another branch may grow from what is older
            break
        steps.append(step)
        parent = its_parent
        if origin == Origin.INPUT:
            break
    doomed = defaultdict(list, {ns: steps})
    for inner, checkpoint_id in records.nested_after(rows, steps[-1], within=ns) if steps else ():
        if ":" in inner.removeprefix(ns):  # a subgraph's single run, unlike one that keeps state between turns
            doomed[inner].append(checkpoint_id)
    for each, which in doomed.items():
        records.drop(rows, each, which)
    update = "UPDATE unfray_checkpoints SET parent = ?, kind = ? WHERE thread = ? AND ns = ? AND id = ?"
    rows.sql(update, parent, int(Origin.KEPT), rows.id, ns, last)
    return bool(steps)


def _links(rows: Rows, ns: str) -> Iterator[tuple[str, str | None, int]]:
    """Each checkpoint's id, parent and origin, the newest first."""
    statement = f"SELECT id, parent, kind FROM unfray_checkpoints WHERE thread = ? AND ns = ? {records.NEWEST_FIRST}"
    read = 0
    while page := rows.sql(f"{statement} LIMIT ? OFFSET ?", rows.id, ns, read + 16, read):
        yield from page
        read += len(page)
