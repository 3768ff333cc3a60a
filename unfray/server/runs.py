"""The routes that start, follow and cancel a background run."""

from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool
from sse_starlette import EventSourceResponse

from unfray.errors import ConfigError, InputError
from unfray.kinds import ROLEPLAY
from unfray.roleplay.beginning import RENEW_CAPS, RENEWED_ENDINGS
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.runner import Resume
from unfray.server.background import BackgroundRuns, RunRequest
from unfray.server.chunks import input_for
from unfray.server.codes import CodedInputError
from unfray.server.identity import checked_thread_id
from unfray.server.route_class import caller
from unfray.server.served import ServedGraph
from unfray.server.wire import validated
from unfray.store import ThreadStore
from unfray.store.run_log import RunInfo
from unfray.sync_bridge import offload, run_sync

_LAST_EVENT = 2**62


class RunConfig(BaseModel):
    configurable: dict[str, Any] = Field(default={}, description="The context fields that a request may set.")


class NewRun(BaseModel):
    model_config = ConfigDict(extra="forbid")

    graph: str | None = Field(None, description="By default that of the thread, or else the first.")
    input: Any = Field(None, description="As for the graph's `invoke`. Without one, an unfinished run goes on.")
    config: RunConfig = RunConfig()
    temporary: StrictBool = Field(False, description="Keep a new thread out of the caller's memory, for good.")


def add_run_routes(
    router: APIRouter, store: ThreadStore, graphs: Mapping[str, ServedGraph], runs: BackgroundRuns
) -> None:
    async def existing(thread_id: str) -> str:
        stored_id = caller().stored(thread_id)
        if not await offload(runs.log.latest, [stored_id], probe=False):
            await offload(store.info, stored_id)
        return stored_id

    @router.post("/threads/{thread_id}/runs", status_code=202)
    async def start_run(thread_id: str, body: NewRun) -> dict[str, Any]:
        """Start a graph on the thread, or resume it. The run goes on when this client leaves."""
        stored_id = caller().stored(checked_thread_id(thread_id))
        served = await graph_for(stored_id, body.graph, store, graphs, runs)
        (fields,) = await validated(served.input_model, [{} if body.input is None else body.input])
        given, configurable = input_for(dict(fields)), {}
        if given == Resume() and await offload(_is_capped_play, store, stored_id):
            given, configurable = Resume(otherwise={"messages": []}), {RENEW_CAPS: True}
        prepare = partial(offload, _make_temporary, store, stored_id, caller().user_id) if body.temporary else None
        try:
            run = await runs.start(
                RunRequest(served, thread_id, given, body.config.configurable, configurable, prepare)
            )
        except InputError as error:
            raise (CodedInputError("not_waiting", error) if isinstance(given, Resume) else error) from None
        return {"thread_id": thread_id, **described_run(run)}

    @router.get("/threads/{thread_id}/run")
    async def read_run(thread_id: str) -> dict[str, Any] | None:
        """The latest background run, if there was one. It costs little, so a client may ask often."""
        run = await runs.latest(await existing(thread_id))
        return described_run(run) if run else None

    @router.get("/threads/{thread_id}/events", response_class=Response)
    async def follow_events(
        thread_id: str,
        last_event_id: Annotated[int | None, Header(ge=0, le=_LAST_EVENT)] = None,
        after: Annotated[int | None, Query(ge=0, le=_LAST_EVENT)] = None,
    ) -> Response:
        """Server-sent events, until no run is in progress: those after an id, or else those of the latest run."""
        stored_id = await existing(thread_id)

        async def lines() -> AsyncIterator[bytes]:
            yield b": following\n\n"
            async for batch in runs.follow(stored_id, after if last_event_id is None else last_event_id):
                yield "".join(
                    f"id: {number}\nevent: {name}\ndata: {data}\n\n" for number, (name, data) in batch
                ).encode()

        return EventSourceResponse(lines(), sep="\n")

    @router.post("/threads/{thread_id}/cancel")
    async def cancel_run(thread_id: str) -> dict[str, Any]:
        """Stop the thread's run, on any replica, and wait for its end. One that has ended stays as it is."""
        if not (run := await runs.cancel(await existing(thread_id))):
            raise HTTPException(409, "This thread has had no background run.")
        return {"thread_id": thread_id, **described_run(run)}


async def graph_for(
    stored_id: str, name: str | None, store: ThreadStore, graphs: Mapping[str, ServedGraph], runs: BackgroundRuns
) -> ServedGraph:
    """The one of this name, or else the thread's own, or else the first."""
    if not name and (run := await runs.latest(stored_id)):
        name = run.graph
    elif not name:
        kind = await offload(_kind_of, store, stored_id)
        name = kind if kind in graphs else next(iter(graphs), "")
    if name not in graphs:
        raise InputError(f"There is no graph {name[:80]!r}. The graphs are: {', '.join(graphs)}.")
    return graphs[name]


def described_run(run: RunInfo) -> dict[str, Any]:
    shown = ("graph", "status", "started", "first_event", "last_event")
    code, error = run.error or (None, None)
    return {"run_id": run.id} | {name: getattr(run, name) for name in shown} | {"error": error, "code": code}


def _kind_of(store: ThreadStore, stored_id: str) -> str:
    try:
        return store.info(stored_id).kind
    except LookupError:
        return ""


def _is_capped_play(store: ThreadStore, stored_id: str) -> bool:
    if _kind_of(store, stored_id) != ROLEPLAY.name:
        return False
    saved = run_sync(thread_of(store, stored_id).checkpoint())
    return saved is not None and saved.checkpoint["channel_values"].get("ending") in RENEWED_ENDINGS


def _make_temporary(store: ThreadStore, stored_id: str, user_id: str) -> None:
    try:
        with store._holding(stored_id):
            store._claim(stored_id, user_id, temporary=True)
    except ConfigError as error:
        raise InputError(*error.args) from None
