"""Messages of a user's other threads. Whoever names one is given it only if it is their user's, and is still shown."""

from collections.abc import Collection
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from unfray.store import users
from unfray.store.cache import Cache
from unfray.store.rows import Rows, Scoped


class Elsewhere(NamedTuple):
    thread_id: str
    position: int
    message: BaseMessage  # shared, and not to be changed


def read(rows: Rows, cache: Cache, wanted: Collection[tuple[int, int]]) -> dict[tuple[int, int], Elsewhere]:
    if not rows.is_shared:
        return {}
    statement = "SELECT thread, name, shown FROM unfray_members AS m JOIN unfray_threads ON id = thread"
    owned = Scoped(rows.sql, rows.codec, rows.owner)
    found = owned.among(f"{statement} WHERE m.owner + 0 = ? AND thread", list({thread for thread, _ in wanted}))
    threads = {thread: (name, users.shown_in(shown)) for thread, name, shown in found}
    places = {}
    for thread, seq in wanted:
        if thread in threads and (position := threads[thread][1].position(seq)) is not None:
            places[thread, seq] = threads[thread][0].decode(errors="surrogatepass"), position
    return {key: Elsewhere(*places[key], message) for key, message in cache.peek_elsewhere(rows, places).items()}
