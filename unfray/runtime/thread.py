"""The contract between a run and the place where its conversation is kept."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from unfray.memory.transcript import Placed, Transcript
from unfray.store.locks import Waiter
from unfray.store.records import has_tasks


class Rewrite(NamedTuple):
    """A new branch's transcript, as ranges of the old one and new messages."""

    pieces: list[range | Sequence[BaseMessage]]
    undone: list[str]  # ids from the first turns that are taken back. Several, since an edit may have replaced one


class Thread(Protocol):
    """`StoredThread` lives in a ThreadStore, and `StateThread` in the state that any other checkpointer saves.

    A `checkpoint_id` of None means the latest.
    """

    @property
    def id(self) -> str: ...

    @property
    def saver(self) -> BaseCheckpointSaver[Any]: ...

    def lock(self) -> AbstractAsyncContextManager[Waiter]:
        """Wait to be the thread's only writer."""

    async def checkpoint(self, checkpoint_id: str | None = None) -> CheckpointTuple | None:
        """To be read, and not changed."""

    def preloaded(self, latest: CheckpointTuple) -> BaseCheckpointSaver[Any] | None:
        """A checkpointer whose first read gives this checkpoint. None if reading it again costs little."""

    async def messages(self, last: int | None = None) -> list[BaseMessage]:
        """The whole transcript, or its `last` few."""

    async def read(self, positions: Iterable[int]) -> Placed:
        """The messages at these positions, where there are any. They must not be changed."""

    async def position_of(self, message_id: str) -> int | None: ...

    def transcript(self, state: Mapping[str, Any], checkpoint_id: str | None = None) -> Transcript:
        """The means to read and search all the messages of a checkpoint that has this state."""

    async def change_folded(self, changes: Sequence[BaseMessage], checkpoint_id: str | None) -> str | None:
        """Replace or remove messages that have left the state, on a new branch. Gives its checkpoint's id."""

    async def rewrite(self, saved: CheckpointTuple, rewrite: Rewrite) -> str:
        """Start a branch with another transcript. Gives its checkpoint's id."""

    async def end_turn(self, *, abandoned: bool = False) -> None:
        """Drop what only the turn's inner steps needed, if the checkpointer can."""


def is_unfinished(saved: CheckpointTuple | None) -> bool:
    """Whether the run that wrote this checkpoint has a step left to take."""
    return bool(saved and has_tasks(saved.checkpoint["channel_values"]))
