"""Reading an index. A process loads its entries once, and then takes in each message that is written after that."""

from collections.abc import Sequence
from functools import partial

from unfray.search.bm25 import Corpus
from unfray.search.catalog import Catalog, Runs
from unfray.search.passages import passages_of
from unfray.store import index, users
from unfray.store.postings import Lexicon
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows
from unfray.store.users import Member

_MOST_TAKEN_IN = 1000  # messages, after which the entries are loaded again


class IndexReader:
    def __init__(self) -> None:
        self._catalog, self._lexicon = Catalog(), Lexicon(0)
        self._version = -1  # of the user, once the entries are loaded
        self._known: dict[int, int] = {}  # how many of each thread's rows the catalog has
        self._taken_in = 0
        self._latest: dict[int, Runs] = {}  # what each thread shows
        self._searcher = 0  # the thread that searched last. It may have been on another branch than its latest

    @property
    def nbytes(self) -> int:
        return self._catalog.nbytes + self._lexicon.nbytes + 400 * len(self._known)

    def corpus(self, rows: Rows, transcript: Ranges) -> Corpus:
        """The index that holds this thread, which shows this transcript."""
        changed = self._follow(rows)
        threads = {self._searcher, *(member.thread for member in changed)}
        self._catalog.show({each: self._latest.get(each, ()) for each in threads} | {rows.id: transcript.runs})
        self._searcher = rows.id
        return Corpus(self._catalog, rows.codec.term, rows.id, partial(self._lexicon.look_up, index.scope_of(rows)))

    def _follow(self, rows: Rows) -> Sequence[Member]:
        """Take in what was written since the last search. Gives the threads that changed."""
        members, version = _changed(rows, self._version)
        self._taken_in += sum(max(0, member.size - self._known.get(member.thread, 0)) for member in members)
        erased = users.last_erasure(rows, rows.owner) if rows.is_shared else 0
        if self._version < erased or self._taken_in > _MOST_TAKEN_IN:
            members = members if self._version < 0 else _changed(rows, -1)[0]
            self._load(rows, members)
        self._version = max(version, erased)
        new: list[index.Placed] = []
        for member in members:
            if member.size > (known := self._known.get(member.thread, 0)):
                new += index.messages_between(rows, member.thread, known, member.size)
                self._known[member.thread] = member.size
            self._latest[member.thread] = member.shown.runs
        if new:
            self._catalog.add(passages_of(new, rows.codec.term))
        return members

    def _load(self, rows: Rows, members: Sequence[Member]) -> None:
        self._known = {member.thread: member.indexed for member in members}
        self._catalog = Catalog(index.read_entries(index.scope_of(rows)) if any(self._known.values()) else None)
        self._lexicon = Lexicon(len(self._catalog))
        self._latest, self._taken_in = {}, 0


def _changed(rows: Rows, version: int) -> tuple[list[Member], int]:
    return users.changed_since(rows, rows.owner, version) if rows.is_shared else ([index.own_member(rows)], 0)
