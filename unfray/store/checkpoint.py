"""A checkpoint in memory. It names its messages by range and its large values by digest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base.id import uuid6
from langgraph.constants import END

from unfray.kinds import KIND, OFFSET, GraphKind, kind_of
from unfray.store.codec import Blobs, Codec, is_message
from unfray.store.ranges import Ranges
from unfray.upstream import PREVIOUS

DELTA_COUNTERS = "counters_since_delta_snapshot"  # in the metadata, by DeltaChannel
REPLAYED = "__unfray_replayed"  # among the values, as an empty list: the graph makes its own messages of their writes

_LARGE = 200


class Origin(IntEnum):
    STEP = 0
    INPUT = 1
    KEPT = 2  # the end of a turn, an update or a fork


@dataclass(frozen=True)
class Record:
    """A checkpoint whose values are still packed."""

    id: str = ""
    ns: str = ""
    parent: str | None = None
    head: dict[str, Any] = field(default_factory=lambda: {"v": 4, "channel_versions": {}, "versions_seen": {}})
    metadata: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # packed bytes, or [the digest of those]
    lists: dict[str, Ranges] = field(default_factory=dict)
    offset: int = 0

    @property
    def transcript(self) -> Ranges:
        return self.lists.get("messages", Ranges())

    @property
    def kind(self) -> GraphKind:
        return kind_of(self.metadata, self.head["channel_versions"])

    @property
    def origin(self) -> Origin:
        return {"loop": Origin.STEP, "input": Origin.INPUT}.get(self.metadata.get("source", ""), Origin.KEPT)

    @property
    def needs_ancestors(self) -> bool:
        """Whether it has a DeltaChannel, whose value is made of earlier checkpoints' writes."""
        return bool(self.metadata.get(DELTA_COUNTERS))

    @property
    def delta_channels(self) -> list[str]:
        """Those that were ever written, and have no snapshot here."""
        return [name for name in self.metadata.get(DELTA_COUNTERS) or () if name in self.head["channel_versions"]]

    def child(self, **changes: Any) -> "Record":
        """A new checkpoint with this one's state and nothing left to run."""
        head: dict[str, Any] = self.head | {"ts": datetime.now(UTC).isoformat(), "updated_channels": None}
        versions = head["channel_versions"]
        head["channel_versions"] = versions | {"messages": max(versions.values(), default=0) + 1}
        values = {name: value for name, value in self.values.items() if not is_trigger(name)}
        metadata = {"source": "update", "step": self.metadata.get("step", -1) + 1, "parents": {}, KIND: self.kind.name}
        if self.needs_ancestors:
            metadata[DELTA_COUNTERS] = self.metadata[DELTA_COUNTERS]
        return replace(
            self, id=str(uuid6()), parent=self.id or None, head=head, metadata=metadata, values=values, **changes
        )


@dataclass(frozen=True)
class Draft:
    """A checkpoint that is packed as far as it can be without the database."""

    record: Record
    blobs: Blobs
    lists: dict[str, list[BaseMessage]]
    inputs: dict[str, Any]  # what the next tasks will be given, which may hold messages that have rows

    @classmethod
    def of(cls, codec: Codec, record: Record, state: Mapping[str, Any]) -> Self:
        draft = cls(replace(record, values={}, offset=state.get(OFFSET) or 0), {}, {}, {})
        for name in sorted(state, key=lambda name: name != "messages"):
            value = state[name]
            if type(value) is list and (value or name == "messages") and all(map(is_message, value)):
                draft.lists[name] = list(value)
            elif name.startswith("__"):
                draft.inputs[name] = value
            elif len(data := codec.pack(value, draft.blobs)) < _LARGE:
                draft.record.values[name] = data
            else:
                digest = codec.digest(data)
                draft.blobs[digest] = data
                draft.record.values[name] = [digest]
        return draft


def is_trigger(name: str) -> bool:
    """The two exceptions hold the results of an `@entrypoint`."""
    return name.startswith(("__", "branch:")) and name not in (END, PREVIOUS)
