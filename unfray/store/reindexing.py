"""The end of the upgrade from format 1: each thread's index is built again.

It goes in short transactions. If its process dies, the next opening goes on. Searches are right meanwhile, but slow.
"""

from collections.abc import Callable

from unfray.store import index
from unfray.store.batches import Batches
from unfray.store.rows import Rows
from unfray.store.schema import Sql

_BEHIND = f"FROM unfray_threads WHERE size - indexed >= {index.BATCH} AND (owner = 0 OR is_temporary = 1)"


def is_due(sql: Sql) -> bool:
    return bool(sql("SELECT 1 FROM unfray_meta WHERE name = 'unindexed'"))


def finish(sql: Batches, locked: Callable[[int], Rows | None]) -> None:
    """`locked` gives the rows of the thread with a key, for writing."""
    from rich.console import Console  # which is slow to import
    from rich.progress import Progress

    ((total,),) = sql(f"SELECT CAST(COALESCE(SUM(size - indexed), 0) AS BIGINT) {_BEHIND}")
    console, last = Console(stderr=True), 0
    console.print(
        f"Upgrading the database: {total:,} messages are indexed again. It is safe to stop this.", soft_wrap=True
    )
    with Progress(console=console, redirect_stdout=False, redirect_stderr=False) as progress:
        task = progress.add_task("Indexing", total=total)
        while behind := sql(f"SELECT id {_BEHIND} AND id >= ? ORDER BY id LIMIT 1", last):
            ((last,),) = behind
            if (rows := locked(last)) and not rows.is_shared:
                progress.advance(task, index.add_batch(rows, [index.own_member(rows)]))
            sql.give_way()
        progress.update(task, completed=total)
    sql("DELETE FROM unfray_meta WHERE name = 'unindexed'")
