"""The routes that list, read, search, export and explain threads."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import JSONResponse
from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.checkpoint.base import PendingWrite
from starlette.concurrency import run_in_threadpool

from unfray.graphs import ThreadGraph
from unfray.memory import explain
from unfray.memory.quoting import excerpt
from unfray.memory.withheld import screened
from unfray.messages.marks import full_text, speaker_of, time_of
from unfray.models.tokens import TokenEstimator
from unfray.runtime import attempts
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.outcome import Outcome
from unfray.runtime.runner import Runner
from unfray.runtime.thread import is_unfinished
from unfray.server.background import BackgroundRuns
from unfray.server.route_class import caller
from unfray.server.runs import described_run
from unfray.server.wire import plain
from unfray.store import Hit, ThreadInfo, ThreadStore
from unfray.store.database import NoSuchThread
from unfray.store.records import tools_writes
from unfray.sync_bridge import run_sync
from unfray.transcripts import dumps
from unfray.transcripts.writing import FILES, Format

Count = Annotated[int, Query(ge=1, le=200)]
Place = Annotated[int | None, Query(ge=0, le=10**9)]

_LONGEST_WAIT = 30  # seconds


def add_thread_routes(
    router: APIRouter, store: ThreadStore, graphs: Mapping[str, ThreadGraph], runs: BackgroundRuns
) -> None:
    def stored(thread_id: str) -> str:
        return store.info(caller().stored(thread_id)).id

    @router.get("/threads")
    def list_threads(limit: Count = 50, offset: Place = None) -> Response:
        """The last updated first."""
        found = store.threads(limit=limit, offset=offset or 0, prefix=caller().prefix)
        latest = runs.log.latest([info.id for info in found])
        running = {name for name, run in latest.items() if run.status == "running"}
        return json_response([described(info) | {"running": info.id in running} for info in found])

    @router.get("/search")
    def search(
        q: Annotated[str, Query(max_length=500)],
        thread_id: str | None = None,
        limit: Count = 20,
        offset: Annotated[int, Query(ge=0, le=10_000)] = 0,
    ) -> Response:
        """The best first. A hit that is not `exact` shares only single characters with the query."""
        within = stored(thread_id) if thread_id else None
        hits = store.search(q, within, limit=limit, offset=offset, prefix=caller().prefix)
        sources = sources_of(store, (hit.thread_id for hit in hits))
        return json_response([_found(hit, q) | sources[hit.thread_id] for hit in hits])

    async def until_idle(thread_id: str, wait: bool = False) -> None:
        """With `wait`, let the thread's run end first, in whichever process it is. A stopped run saves as it ends."""
        if wait:
            name = await run_in_threadpool(stored, thread_id)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_WAIT), thread_of(store, name).lock():
                    pass

    @router.get("/threads/{thread_id}", dependencies=[Depends(until_idle)])
    def read_thread(thread_id: str, limit: Count = 100, before: Place = None) -> Response:
        """The last messages, or those `before` a position, with the state and whatever the thread waits for."""
        run = runs.log.latest([caller().stored(thread_id)]).get(caller().stored(thread_id))  # first: it ends last
        info = store.info(caller().stored(thread_id))
        stop = info.messages if before is None else min(before, info.messages)
        start, thread = max(0, stop - limit), thread_of(store, info.id)
        messages = run_sync(thread.read(range(start, stop)))
        saved = run_sync(thread.checkpoint())
        values = saved.checkpoint["channel_values"] if saved else {}
        likely = [graphs[info.kind]] if info.kind in graphs else list(graphs.values())  # a user's own leaves no kind
        graph, status = _graph_to_resume(likely, info.id) if is_unfinished(saved) else (likely[0], None)
        fold, pending = values.get("fold"), (saved.pending_writes or []) if saved and status else []
        withheld = fold.get("withheld", {}) if isinstance(fold, dict) else {}
        more = {
            "start": start,
            "transcript": [screened(message, withheld) for message in messages.values()],
            "state": {name: values[name] for name in graph.output_channels if name in values and name != "messages"},
            "unfinished": status is not None,
            "interrupts": status.pauses if status else [],
            "begun_calls": sorted(attempts.begun(pending)),
            "pending_results": _results_in(pending),
            "run": run and described_run(run),
        }
        return json_response(described(info) | more)

    @router.get("/threads/{thread_id}/export")
    def export_thread(thread_id: str, format: Format = "json") -> Response:
        ending, kind = FILES[format]
        name = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(thread_id, safe='')}{ending}"}
        info = store.info(caller().stored(thread_id))
        state = store.state(info.id) if info.kind == "roleplay" else None
        return Response(dumps(store.messages(info.id), format, state=state), media_type=kind, headers=name)

    @router.get("/threads/{thread_id}/explain")
    def explain_answer(thread_id: str, at: Place = None) -> Response:
        """What the model was given for the answer at a position, or for the last."""
        account = explain(store, stored(thread_id), at=at)
        data = {field.name: getattr(account, field.name) for field in fields(account)}
        for name in ("recalled", "shortened"):
            data[name] = [{"position": place, "message": message} for place, message in data[name].items()]
        sources = sources_of(store, (each.thread_id for each in account.recalled_elsewhere))
        data["recalled_elsewhere"] = [each._asdict() | sources[each.thread_id] for each in account.recalled_elsewhere]
        return json_response(data | {"recent": [account.recent.start, account.recent.stop]})


def described(info: ThreadInfo) -> dict[str, Any]:
    return asdict(info) | {"id": caller().shown(info.id)}


def sources_of(store: ThreadStore, stored_ids: Iterable[str]) -> dict[str, dict[str, str]]:
    """How the caller is told of each thread that is quoted."""
    sources = {name: {"thread_id": caller().shown(name), "title": ""} for name in stored_ids}
    for name, source in sources.items():
        with suppress(NoSuchThread):  # it was deleted meanwhile
            source["title"] = store.info(name).title
    return sources


def _results_in(pending: Sequence[PendingWrite]) -> list[BaseMessage]:
    """Those of finished tools. They join the transcript when the rest of their round has finished too."""
    lists = (value for name, value in tools_writes(pending) if name == "messages" and isinstance(value, list))
    return [message for messages in lists for message in messages if isinstance(message, ToolMessage)]


def _graph_to_resume(graphs: list[ThreadGraph], thread_id: str) -> tuple[ThreadGraph, Outcome | None]:
    """The first that has steps left on the thread, and what it waits for."""
    for graph in graphs:
        if (status := run_sync(Runner(graph, thread_id).status())).is_unfinished:
            return graph, status
    return graphs[0], None


def json_response(value: Any, status: int = 200) -> Response:
    """Encoded in the route's own thread. FastAPI would do it on the event loop."""
    return JSONResponse(plain(value), status)


def _found(hit: Hit, query: str) -> dict[str, Any]:
    _, text = excerpt(full_text(hit.message), query, 50, TokenEstimator())
    said = {"speaker": speaker_of(hit.message), "time": time_of(hit.message), "text": text}
    return {"position": hit.position, **said, "exact": hit.is_exact}
