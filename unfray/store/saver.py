"""LangGraph's checkpointer protocol, on our rows."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)

from unfray.errors import ConfigError
from unfray.store import deltas, facts, index, pruning, records, users
from unfray.store.buffer import MAY_HOLD, Saved
from unfray.store.checkpoint import REPLAYED, Draft, Record
from unfray.store.database import Database, NoSuchThread
from unfray.store.records import Writes
from unfray.store.rows import Rows
from unfray.sync_bridge import in_thread, offload_if_blocking, shielded
from unfray.upstream import CONFIG_KEY_DURABILITY


class Saver(Database, BaseCheckpointSaver[int]):
    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        self._codec.allow(extra_allowlist)
        return self

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._tuple(config, shared=False)

    def _tuple(self, config: RunnableConfig, *, shared: bool) -> CheckpointTuple | None:
        thread_id, ns = _address(config)
        checkpoint_id = get_checkpoint_id(config) or None
        buffer = self._buffer(thread_id, ns)
        with suppress(NoSuchThread), buffer.lock if buffer else nullcontext():
            saved = buffer.same_transcript(checkpoint_id) if buffer and buffer.is_empty else None
            if saved and not saved.has_writes:
                with self._from_cache(thread_id, saved) as rows:
                    return _as_tuple(rows, saved.record, [], shared=shared)
            with self._read_long(thread_id, ns=ns) as rows:
                _refuse_other_user(rows, config["configurable"])
                if not (record := records.find(rows, ns, checkpoint_id)):
                    return None
                writes = records.writes_of(rows, record)  # first, since a turn may go on while many messages are read
                found = _as_tuple(rows, record, writes, shared=shared)
            self._cache.remember(rows, record)
            if buffer and not checkpoint_id:
                buffer.saved = Saved(rows.id, record, has_writes=bool(writes))
            return found
        return None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        given = config["configurable"] if config else {}

        def of_thread(thread_id: str) -> Iterator[CheckpointTuple]:
            bound = get_checkpoint_id(before) if before else None
            while True:
                with self._open(thread_id) as rows:
                    _refuse_other_user(rows, given)
                    page = records.page(rows, given.get("checkpoint_ns"), given.get("checkpoint_id"), bound, 16)
                    wanted = [r for r in page if all(r.metadata.get(k) == v for k, v in (filter or {}).items())]
                    found = [_as_tuple(rows, each, records.writes_of(rows, each)) for each in wanted[:limit]]
                if not page:
                    return
                yield from found  # outside the transaction, which a slow reader would keep open
                bound = page[-1].id

        def every() -> Iterator[CheckpointTuple]:
            for thread_id in [str(given["thread_id"])] if "thread_id" in given else self._names():
                with suppress(NoSuchThread):
                    yield from of_thread(thread_id)

        return islice(every(), limit)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, ns = _address(config)
        head = {name: value for name, value in checkpoint.items() if name not in ("id", "channel_values")}
        noted = dict(get_serializable_checkpoint_metadata(config, metadata))
        noted = {name: value for name, value in noted.items() if name in metadata or not _is_secret(name)}
        record = Record(checkpoint["id"], ns, get_checkpoint_id(config), head, noted)
        state = deltas.with_plain_snapshot(checkpoint["channel_values"], thread_id)
        if deltas.lacks_messages(record, state):
            with suppress(NoSuchThread), self._open(thread_id, ns=ns) as rows:
                state = deltas.with_messages(rows, record, state)
        draft = Draft.of(self._codec, record, state)
        if buffer := self._buffer(thread_id, ns):
            buffer.put(draft, new_versions, may_hold=MAY_HOLD in config["configurable"])
        else:
            with self._open(thread_id, ns=ns, write=True, create=True) as rows:
                record = records.completed(rows, draft)
                records.write(rows, record)
            self._cache.remember(rows, record)
        return config_of(thread_id, ns, record.id)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread_id, ns = _address(config)
        new = Writes(ns, config["configurable"]["checkpoint_id"], task_id, task_path, writes)
        if not (buffer := self._buffer(thread_id, ns)):
            with self._open(thread_id, ns=ns, write=True, create=True) as rows:
                records.save_writes(rows, new)
        elif not (_saves_promptly(config) and buffer.wait_for_checkpoint(new)):
            buffer.put_writes(new)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread_id, ns = _address(config)
        with suppress(NoSuchThread), self._read_long(thread_id, ns=ns) as rows:
            _refuse_other_user(rows, config["configurable"])
            return deltas.histories(rows, records.find(rows, ns, get_checkpoint_id(config)) or Record(), channels)
        return {name: DeltaChannelHistory(writes=[]) for name in channels}

    def delete_thread(self, thread_id: str) -> None:
        self._erase(thread_id)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread with all its checkpoints. `fork` copies one branch."""
        self._flush(source_thread_id)
        with suppress(NoSuchThread), self._building_like(source_thread_id, target_thread_id) as (sql, target):
            self._rows(sql, source_thread_id, write=True)  # locks it, until all that can change is copied
            target.copy_from(source := self._source(sql, source_thread_id))
            facts.copy(source, target)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Drop all checkpoints but the latest, which still names every message; or, with "delete", the threads."""
        if strategy not in ("keep_latest", "delete"):
            raise ConfigError(f"The strategy is keep_latest or delete, not {strategy!r}.")
        for thread_id in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread_id)
                continue
            with suppress(NoSuchThread), self._open(thread_id, write=True) as rows:
                pruning.keep_latest(rows)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        for thread_id in self._names() if run_ids else ():
            with suppress(NoSuchThread):
                with self._open(thread_id) as rows:
                    found = [r for r in records.page(rows, None, limit=2**62) if r.metadata.get("run_id") in run_ids]
                for record in found:
                    with self._open(thread_id, write=True) as rows:
                        records.drop(rows, record.ns, [record.id])
                        index.follow(rows, records.latest(rows).transcript)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await offload_if_blocking(partial(self.get_tuple, config))

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, **options)
        while item := await asyncio.to_thread(next, found, None):
            yield item

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        put = partial(self.put, config, checkpoint, metadata, new_versions)
        may_hold = MAY_HOLD in config["configurable"]
        return await (offload_if_blocking(put, shield=True) if may_hold else shielded(in_thread(put)))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await offload_if_blocking(partial(self.put_writes, config, writes, task_id, task_path), shield=True)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)


def config_of(thread_id: str, ns: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}}


def _address(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns") or ""


def _saves_promptly(config: RunnableConfig) -> bool:
    """Whether LangGraph saves a checkpoint before the next step, and has a worker for it while writes wait."""
    return config["configurable"].get(CONFIG_KEY_DURABILITY) == "sync" and not config.get("max_concurrency")


def _refuse_other_user(rows: Rows, configurable: Mapping[str, Any]) -> None:
    """Every graph reads its thread before it writes, so this guards those that are not ours too."""
    if (user_id := configurable.get("user_id")) is not None:
        users.require_owner(rows, user_id)


def _is_secret(name: str) -> bool:
    """LangGraph copies a run's `configurable` values into its metadata, and callers put keys there."""
    return name.lower().endswith(("key", "token", "secret", "password", "authorization"))


def _as_tuple(rows: Rows, record: Record, writes: list[PendingWrite], *, shared: bool = False) -> CheckpointTuple:
    head = deepcopy(record.head)  # LangGraph changes it
    state = records.state_of(rows, record, shared=shared)
    if REPLAYED in state:
        del state[REPLAYED], state["messages"]
    checkpoint = head | {"id": record.id, "channel_values": state}
    return CheckpointTuple(
        config_of(rows.name, record.ns, record.id),
        cast(Checkpoint, checkpoint),
        cast(CheckpointMetadata, dict(record.metadata)),
        config_of(rows.name, record.ns, record.parent) if record.parent else None,
        writes,
    )
