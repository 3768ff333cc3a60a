"""The routes that start, follow and cancel a background run."""

from collections.abc import AsyncIterator, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field
from sse_starlette import EventSourceResponse

from unfray.errors import InputError
from unfray.server.background import BackgroundRuns
from unfray.server.chunks import input_for
from unfray.server.identity import checked_thread_id
from unfray.server.route_class import caller
from unfray.server.served import ServedGraph
from unfray.server.wire import validated
from unfray.store import ThreadStore
from unfray.store.run_log import RunInfo
from unfray.sync_bridge import offload

_LAST_EVENT = 2**62


class RunConfig(BaseModel):
    configurable: dict[str, Any] = Field(default={}, description="The context fields that a request may set.")


class NewRun(BaseModel):
    model_config = ConfigDict(extra="forbid")

    graph: str | None = Field(None, description="By default that of the thread, or else the first.")
    input: Any = Field(None, description="As for the graph's `invoke`. Without one, an unfinished run goes on.")
    config: RunConfig = RunConfig()


def add_run_routes(
    router: APIRouter, store: ThreadStore, graphs: Mapping[str, ServedGraph], runs: BackgroundRuns
) -> None:
    async def existing(thread_id: str) -> str:
        stored_id = caller().stored(thread_id)
        if not await offload(runs.log.latest, [stored_id], probe=False):
            await offload(store.info, stored_id)
        return stored_id

    async def usual_graph(stored_id: str) -> str:
        if run := await runs.latest(stored_id):
            return run.graph
        try:
            kind = (await offload(store.info, stored_id)).kind
        except LookupError:
            kind = ""
        return kind if kind in graphs else next(iter(graphs), "")

    @router.post("/threads/{thread_id}/runs", status_code=202)
    async def start_run(thread_id: str, body: NewRun) -> dict[str, Any]:
        """Start a graph on the thread, or resume it. The run goes on when this client leaves."""
        name = body.graph or await usual_graph(caller().stored(checked_thread_id(thread_id)))
        if not (served := graphs.get(name)):
            raise InputError(f"There is no graph {name[:80]!r}. The graphs are: {', '.join(graphs)}.")
        (given,) = await validated(served.input_model, [{} if body.input is None else body.input])
        run = await runs.start(served, checked_thread_id(thread_id), input_for(dict(given)), body.config.configurable)
        return {"thread_id": thread_id, **described_run(run)}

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
            async for number, event in runs.follow(stored_id, after if last_event_id is None else last_event_id):
                yield f"id: {number}\nevent: {event.name}\ndata: {event.data}\n\n".encode()

        return EventSourceResponse(lines(), sep="\n")

    @router.post("/threads/{thread_id}/cancel")
    async def cancel_run(thread_id: str) -> dict[str, Any]:
        """Stop the thread's run, on any replica, and wait for its end. One that has ended stays as it is."""
        if not (run := await runs.cancel(await existing(thread_id))):
            raise HTTPException(409, "This thread has had no background run.")
        return {"thread_id": thread_id, **described_run(run)}


def described_run(run: RunInfo) -> dict[str, Any]:
    shown = ("graph", "status", "started", "first_event", "last_event", "error")
    return {"run_id": run.id} | {name: getattr(run, name) for name in shown}
