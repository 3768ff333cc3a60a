"""A thread on any checkpointer. Its state holds every message."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointMetadata, CheckpointTuple, copy_checkpoint
from langgraph.checkpoint.base.id import uuid6

from unfray.kinds import AGENT, KIND, kind_of
from unfray.memory.state import fold_within
from unfray.memory.transcript import Placed, StateTranscript, Transcript
from unfray.runs import config_for
from unfray.runtime.preloaded import PreloadedSaver
from unfray.runtime.thread import Rewrite
from unfray.store import locks
from unfray.store.checkpoint import is_trigger
from unfray.sync_bridge import call_sync_or_async


@dataclass(frozen=True)
class StateThread:
    saver: BaseCheckpointSaver[Any]
    id: str
    namespace: str = ""

    def lock(self) -> AbstractAsyncContextManager[locks.Waiter]:
        """Within this process only."""
        return locks.hold(id(self.saver), self.id, None)

    async def checkpoint(self, checkpoint_id: str | None = None) -> CheckpointTuple | None:
        at = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
        config = config_for(self.id, checkpoint_ns=self.namespace, **at)
        return await call_sync_or_async(self.saver.get_tuple, self.saver.aget_tuple, config)

    def preloaded(self, latest: CheckpointTuple) -> BaseCheckpointSaver[Any]:
        return PreloadedSaver(self.saver, latest)

    async def messages(self, last: int | None = None) -> list[BaseMessage]:
        messages = _messages_of(await self.checkpoint())
        return messages if last is None else messages[max(0, len(messages) - last) :]

    async def read(self, positions: Iterable[int]) -> Placed:
        return StateTranscript(await self.messages()).read(positions)

    async def position_of(self, message_id: str) -> int | None:
        return min(StateTranscript(await self.messages()).locate([message_id]), default=None)

    def transcript(self, state: Mapping[str, Any], checkpoint_id: str | None = None) -> Transcript:
        return StateTranscript(state.get("messages", []))

    async def change_folded(self, changes: Sequence[BaseMessage], checkpoint_id: str | None) -> None:
        """No message leaves the state."""

    async def rewrite(self, saved: CheckpointTuple, rewrite: Rewrite) -> str:
        old, messages = _messages_of(saved), list[BaseMessage]()
        for piece in rewrite.pieces:
            messages += old[piece.start : piece.stop] if isinstance(piece, range) else piece
        kind = kind_of(saved.metadata, saved.checkpoint["channel_versions"])
        base = await self._before(saved, rewrite.undone)

        before = base.checkpoint["channel_values"]
        values = {name: value for name, value in before.items() if not is_trigger(name)}
        values["messages"] = messages
        if kind is AGENT and "fold" in values:
            values["fold"] = fold_within(values["fold"], _common_start(before["messages"], messages))
        checkpoint = copy_checkpoint(base.checkpoint)
        version = self.saver.get_next_version(max(checkpoint["channel_versions"].values()), None)
        changed = {name: version for name in before.keys() | values.keys() if before.get(name) is not values.get(name)}
        checkpoint["channel_versions"] |= changed
        checkpoint |= {"id": str(uuid6()), "ts": datetime.now(UTC).isoformat(), "channel_values": values}
        metadata = {"source": "update", "step": base.metadata.get("step", -1) + 1, "parents": {}, KIND: kind.name}
        await call_sync_or_async(
            self.saver.put, self.saver.aput, base.config, checkpoint, cast(CheckpointMetadata, metadata), changed
        )
        return checkpoint["id"]

    async def end_turn(self, *, abandoned: bool = False) -> None:
        """Such a checkpointer keeps every step."""

    async def _before(self, saved: CheckpointTuple, ids: Sequence[str]) -> CheckpointTuple:
        """The latest ancestor that has none of these messages, or else the oldest."""
        while saved.parent_config and StateTranscript(_messages_of(saved)).locate(ids):
            if not (parent := await self.checkpoint(saved.parent_config["configurable"]["checkpoint_id"])):
                break
            saved = parent
        return saved


def _messages_of(saved: CheckpointTuple | None) -> list[BaseMessage]:
    return list(saved.checkpoint["channel_values"].get("messages", [])) if saved else []


def _common_start(old: list[BaseMessage], new: list[BaseMessage]) -> list[BaseMessage]:
    return [same for same, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))]
