"""One thread's messages and blobs, within a transaction. Each is written once, and changed only by forgetting."""

import copy
import marshal
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.errors import StoreError
from unfray.messages.convert import to_dict, unchecked
from unfray.store.checkpoint import Record
from unfray.store.codec import Blobs, Codec, build_message
from unfray.store.ranges import Ranges
from unfray.store.schema import Sql
from unfray.sync_bridge import before_blocking

Known = dict[int, BaseMessage]  # by row number. They are never changed, so callers who might are given copies

COLUMNS = "id, size, indexed, epoch, owner, is_temporary"  # of a thread, as `Rows` takes them

_COPIED = {
    "checkpoints": "ns, id, parent, kind, body, epoch",
    "writes": "ns, checkpoint, task, idx, path, body",
    "uses": "owner, digest",
    "vectors": "model, seq, body",
    "memos": "key, body",
}
_FEW = 8  # so many messages are cheaper to repeat than to look up
_MANY = 200  # copying more messages would hold up an event loop


@dataclass
class Scoped:
    """The rows that bear one key, within a transaction."""

    sql: Sql
    codec: Codec
    id: int
    # See `Batches`. It is set where the work may be cut into them.
    give_way: Callable[[], bool] = field(default=lambda: False, kw_only=True)

    def among(
        self, statement: str, values: Sequence[Any], tail: str = "", given: Sequence[Any] = (), may_commit: bool = True
    ) -> list[Any]:
        """Run `statement IN (values)`, however many the values. It takes this key, and then `given`."""
        found = []
        for start in range(0, len(values), 500):
            batch = values[start : start + 500]
            if start and may_commit:
                self.give_way()
            found += self.sql(f"{statement} IN ({','.join('?' * len(batch))}) {tail}", self.id, *given, *batch)
        return found

    def insert(self, table: str, new: Sequence[Sequence[Any]], tail: str = "") -> None:
        for start in range(0, len(new), 128):
            batch = new[start : start + 128]
            marks = ",".join(f"({','.join('?' * len(row))})" for row in batch)
            self.sql(f"INSERT INTO {table} VALUES {marks} {tail}", *chain(*batch))


@dataclass
class Rows(Scoped):
    name: str
    size: int = 0
    indexed: int = 0
    epoch: int = 0
    owner: int = 0  # the key of its user, if it has one
    is_temporary: bool = False
    expected: int = 0  # how many new messages the thread's row counts already, until `save` has put that right
    known: Known = field(default_factory=dict)
    state_blobs: ChainMap[bytes, bytes] = field(default_factory=ChainMap)  # those used here, then those in the cache
    last: Record | None = None  # the checkpoint that this process last read or wrote, whose transcript never changes
    is_hidden: bool = False  # it is being built
    _bodies: dict[int, bytes] = field(default_factory=dict, init=False)  # of messages that were read ahead
    _kept: dict[str, set[bytes]] = field(default_factory=dict, init=False)  # the blobs that were kept here, by owner

    @property
    def is_shared(self) -> bool:
        """Whether the thread is part of a user's memory."""
        return bool(self.owner) and not self.is_temporary

    def save(self, messages: Sequence[BaseMessage], *, count_usage: bool = False) -> Ranges:
        """The rows that hold these messages, written if none does yet."""
        numbers, counted, self.expected = [], self.size + self.expected, 0
        for message, seq in zip(messages, self._known_rows(messages) if len(messages) > 1 else [None], strict=False):
            if seq is None:
                seq = self._row_for(message, count_usage)
                self.known[seq] = _copy(message)
            numbers.append(seq)
        if self.size != counted:
            self.sql("UPDATE unfray_threads SET size = ? WHERE id = ?", self.size, self.id)
        return Ranges.of(numbers)

    def find(self, messages: Sequence[BaseMessage]) -> list[int | None]:
        """The rows that hold these messages, where any does. Nothing is written."""
        numbers = self._known_rows(messages)
        unknown = [at for at, seq in enumerate(numbers) if seq is None and messages[at].type != "remove"]
        if len(unknown) <= _FEW:
            return numbers
        packed = {at: self._packed(messages[at], {}) for at in unknown}
        stored = self._stored([key for key, _ in packed.values()])
        return [stored.get(packed[at][1]) if at in packed else seq for at, seq in enumerate(numbers)]

    def load(self, which: Iterable[int]) -> list[BaseMessage]:
        copies: list[BaseMessage] = []
        for message in self.peek(which):
            if copies:
                self.give_way()
            if len(copies) == _MANY:
                before_blocking()
            copies.append(_copy(message))
        return copies

    def peek(self, which: Iterable[int]) -> list[BaseMessage]:
        """The messages, to be read and not changed."""
        numbers = list(which)
        missing = [seq for seq in numbers if seq not in self.known]
        self.read_ahead(missing)
        for seq in missing:
            if len(missing) > 1:
                self.give_way()
            if seq in self._bodies:
                self.known[seq] = build_message(self.unpack(self._bodies.pop(seq)))
            elif seq not in self.known:
                raise StoreError(f"The database is damaged: messages of thread {self.name!r} are missing.")
        return [self.known[seq] for seq in numbers]

    def read_ahead(self, which: Iterable[int]) -> None:
        """Fetch messages in one statement. Each is unpacked only if it is asked for."""
        missing = [seq for seq in which if seq not in self.known and seq not in self._bodies]
        self._bodies.update(self.among("SELECT seq, body FROM unfray_messages WHERE thread = ? AND seq", missing))

    def bodies_of(self, wanted: Sequence[tuple[int, int]]) -> list[tuple[tuple[int, int], bytes]]:
        """The messages of any threads, still packed, by thread's key and row's number."""
        found = []
        for start in range(0, len(wanted), 250):
            batch = wanted[start : start + 250]
            pairs = ",".join(["(CAST(? AS BIGINT), CAST(? AS BIGINT))"] * len(batch))
            tables = f"(VALUES {pairs}) AS w CROSS JOIN unfray_messages"
            found += self.sql(
                f"SELECT thread, seq, body FROM {tables} WHERE thread = column1 AND seq = column2", *chain(*batch)
            )
        return [((thread, seq), body) for thread, seq, body in found]

    def position(self, message_id: str, within: Ranges) -> int | None:
        """Where the message with this id stands in a transcript, if it does."""
        statement = "SELECT seq FROM unfray_messages WHERE thread = ? AND key = ?"
        found = (within.position(seq) for (seq,) in self.sql(statement, self.id, self.codec.number(message_id)))
        return next((at for at in found if at is not None), None)

    def spend(self, usage: Any) -> None:
        """Add to the tokens that the thread has used."""
        self.sql(
            "UPDATE unfray_threads SET input_tokens = input_tokens + ?, output_tokens = output_tokens + ? WHERE id = ?",
            usage.get("input_tokens", 0),
            usage.get("output_tokens", 0),
            self.id,
        )

    def unpack(self, body: bytes) -> Any:
        return self.codec.unpack(self.codec.unseal(body), self.blob, self.load)

    def blob(self, digest: bytes) -> bytes:
        for (body,) in self.sql("SELECT body FROM unfray_blobs WHERE digest = ?", digest):
            return self.codec.unseal(body)
        raise StoreError(f"The database is damaged: a long text of thread {self.name!r} is missing.")

    def keep(self, blobs: Blobs, owner: str) -> None:
        """Store blobs for as long as their owner lasts: a checkpoint, or the thread itself ("")."""
        if not blobs:
            return
        used = "EXISTS (SELECT 1 FROM unfray_uses AS u WHERE u.digest = b.digest AND u.thread = t.id)"
        keeper = "(SELECT CAST(? AS BIGINT) AS id, CAST(? AS TEXT) AS owner) AS t"
        share = f"INSERT INTO unfray_uses SELECT id, owner, digest FROM unfray_blobs AS b, {keeper} WHERE {used}"
        shared = self.among(f"{share} AND digest", list(blobs), "ON CONFLICT DO NOTHING RETURNING digest", [owner])
        new = sorted(blobs.keys() - {digest for (digest,) in shared})
        again = "ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest"  # locks it against another's release
        self.insert("unfray_blobs", [(digest, self.codec.seal(blobs[digest])) for digest in new], again)
        self.insert("unfray_uses", [(self.id, owner, digest) for digest in new], "ON CONFLICT DO NOTHING")
        self._kept.setdefault(owner, set()).update(blobs)

    def release(self, owners: Sequence[str] | None = None) -> None:
        """Drop the blobs that only these owners, or only this thread, used."""
        statement = "DELETE FROM unfray_uses WHERE thread = ?"
        if owners is None:
            freed = self.sql(f"{statement} RETURNING digest", self.id)
        else:
            freed = self.among(f"{statement} AND owner", owners, "RETURNING digest")
        for owner in list(self._kept) if owners is None else owners:
            self._kept.pop(owner, None)
        for digest in sorted({digest for (digest,) in freed}.difference(*self._kept.values())):
            if not self._uses(digest):
                free_blob(self.sql, digest)

    def keep_only(self, digests: set[bytes], owner: str) -> None:
        """Have an owner use just these blobs, which are stored already."""
        where = "unfray_uses WHERE thread = ? AND owner = ?"
        used = {digest for (digest,) in self.sql(f"SELECT digest FROM {where}", self.id, owner)}
        self.insert("unfray_uses", [(self.id, owner, digest) for digest in digests - used])
        for digest in sorted(used - digests):
            self.sql(f"DELETE FROM {where} AND digest = ?", self.id, owner, digest)
            free_blob(self.sql, digest)

    def overwrite(self, seq: int, data: bytes) -> None:
        """Other processes go on using the old message until the thread's epoch is raised."""
        statement = "UPDATE unfray_messages SET body = ? WHERE thread = ? AND seq = ?"
        self.sql(statement, self.codec.seal(data), self.id, seq)
        self.known.pop(seq, None)

    def erase(self) -> None:
        self.release()
        self.sql("DELETE FROM unfray_threads WHERE id = ?", self.id)

    def copy_from(self, source: "Rows") -> None:
        """Take a copy of every row of another thread, apart from its index."""
        for table, columns in _COPIED.items():
            statement = f"INSERT INTO unfray_{table} SELECT {self.id}, {columns} FROM unfray_{table} WHERE thread = ?"
            self.sql(statement, source.id)
        self.size, self.epoch = source.size, source.epoch
        self.sql("UPDATE unfray_threads SET size = ?, epoch = ? WHERE id = ?", self.size, self.epoch, self.id)
        copy = f"INSERT INTO unfray_messages SELECT {self.id}, seq, key, asks, body FROM unfray_messages"
        for start in range(0, source.size, 500):  # they never change, so these need not be copied at one moment
            self.give_way()
            self.sql(
                f"{copy} WHERE thread = ? AND seq >= ? AND seq < ?", source.id, start, min(start + 500, source.size)
            )

    def _uses(self, digest: bytes) -> bool:
        return bool(self.sql("SELECT 1 FROM unfray_uses WHERE digest = ? AND thread = ? LIMIT 1", digest, self.id))

    def _known_rows(self, messages: Sequence[BaseMessage]) -> list[int | None]:
        by_id = {held.id: seq for seq, held in self.known.items()}
        found = ((message, by_id.get(message.id)) for message in messages)
        return [seq if seq is not None and _equal(self.known[seq], message) else None for message, seq in found]

    def _packed(self, message: BaseMessage, blobs: Blobs) -> tuple[int, bytes]:
        """The key and the content of a message's row."""
        data = self.codec.pack(to_dict(message), blobs, lenient=True)
        return self.codec.number(message.id or data.hex()), data

    def _stored(self, keys: Sequence[int]) -> dict[bytes, int]:
        """The numbers of the rows with these keys, by their content."""
        found = self.among("SELECT seq, body FROM unfray_messages WHERE thread = ? AND key", keys)
        return {self.codec.unseal(body): seq for seq, body in found}

    def _row_for(self, message: BaseMessage, count_usage: bool) -> int:
        blobs: Blobs = {}
        key, data = self._packed(message, blobs)
        row = (self.id, self.size, key, int(message.type == "human"), self.codec.seal(data))
        is_first = "NOT EXISTS (SELECT 1 FROM unfray_messages WHERE thread = ? AND key = ?)"
        statement = f"INSERT INTO unfray_messages SELECT ?, ?, ?, ?, ? WHERE {is_first} RETURNING 1"
        if not self.sql(statement, *row, self.id, key):
            if (seq := self._stored([key]).get(data)) is not None:
                return seq
            self.insert("unfray_messages", [row])
        self.keep(blobs, owner="")
        if count_usage and (usage := getattr(message, "usage_metadata", None)):
            self.spend(usage)
        self.size += 1
        return self.size - 1


def free_blob(sql: Sql, digest: bytes) -> None:
    """Drop a blob, unless it is used."""
    sql("UPDATE unfray_blobs SET digest = digest WHERE digest = ?", digest)  # waits for any keeper
    unused = "NOT EXISTS (SELECT 1 FROM unfray_uses WHERE digest = ?)"
    sql(f"DELETE FROM unfray_blobs WHERE digest = ? AND {unused}", digest, digest)


def _copy(message: BaseMessage) -> BaseMessage:
    fields = vars(message) | (message.__pydantic_extra__ or {})
    with suppress(ValueError):
        if fields.get("artifact") is None:  # marshal is far quicker than deepcopy, but would make bytes of an array
            mutable = {name: value for name, value in fields.items() if value is not None and type(value) is not str}
            return unchecked(type(message), **fields | marshal.loads(marshal.dumps(mutable)))
    return unchecked(type(message), **{name: _copied(value) for name, value in fields.items()})


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except TypeError:
        return value


def _equal(one: BaseMessage, other: BaseMessage) -> bool:
    try:
        return vars(one) == vars(other) and (one.__pydantic_extra__ or {}) == (other.__pydantic_extra__ or {})
    except ValueError:  # an array among a tool's artifacts has no single truth value
        return False
