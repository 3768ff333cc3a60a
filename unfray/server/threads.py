"""The routes that list, read, search, export, explain and delete threads."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from unfray.graphs import ThreadGraph
from unfray.memory import explain
from unfray.memory.recall import excerpt
from unfray.messages.marks import full_text, speaker_of
from unfray.models.tokens import TokenEstimator
from unfray.runs import config_for, open_pauses
from unfray.server.guarded import visit
from unfray.server.wire import plain
from unfray.store import Hit, ThreadInfo, ThreadStore
from unfray.store.branch import Branch
from unfray.store.records import has_tasks
from unfray.transcripts import dumps
from unfray.transcripts.writing import FILES, Format

Count = Annotated[int, Query(ge=1, le=200)]
Place = Annotated[int | None, Query(ge=0, le=10**9)]

_LONGEST_WAIT = 30  # seconds


def add_thread_routes(router: APIRouter, store: ThreadStore, graphs: Mapping[str, ThreadGraph]) -> None:
    def stored(thread_id: str) -> str:
        return store.info(visit.get().owner + thread_id).id

    def described(info: ThreadInfo) -> dict[str, Any]:
        return asdict(info) | {"id": info.id.removeprefix(visit.get().owner)}

    @router.get("/threads")
    def list_threads(limit: Count = 50, offset: Place = None) -> Response:
        """The last updated first."""
        return _json(list(map(described, store.threads(limit=limit, offset=offset or 0, prefix=visit.get().owner))))

    @router.get("/search")
    def search(q: Annotated[str, Query(max_length=500)], thread_id: str | None = None, limit: Count = 20) -> Response:
        owner = visit.get().owner
        hits = store.search(q, stored(thread_id) if thread_id else None, limit=limit, prefix=owner)
        return _json([_found(hit, q) | {"thread_id": hit.thread_id.removeprefix(owner)} for hit in hits])

    async def until_idle(thread_id: str, wait: bool = False) -> None:
        """With `wait`, let the thread's run end first, in whichever process it is. A stopped run saves as it ends."""
        if wait:
            name = await run_in_threadpool(stored, thread_id)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_WAIT), store._hold(name):
                    pass

    @router.get("/threads/{thread_id}", dependencies=[Depends(until_idle)])
    def read_thread(thread_id: str, limit: Count = 100, before: Place = None) -> Response:
        """The last messages, or those `before` a position, with the state and whatever the thread waits for."""
        info = store.info(visit.get().owner + thread_id)
        stop = info.messages if before is None else min(before, info.messages)
        start, config = max(0, stop - limit), config_for(info.id)
        messages = Branch(store, info.id).read(range(start, stop))
        saved = store.get_tuple(config)
        values = saved.checkpoint["channel_values"] if saved else {}
        likely = [graphs[info.kind]] if info.kind in graphs else list(graphs.values())  # a user's own leaves no kind
        found = ((each, each.get_state(config).tasks) for each in likely if has_tasks(values))
        graph, tasks = next((pair for pair in found if pair[1]), (likely[0], ()))
        more = {
            "start": start,
            "transcript": list(messages.values()),
            "state": {name: values[name] for name in graph.output_channels if name in values and name != "messages"},
            "unfinished": bool(tasks),
            "interrupts": open_pauses(tasks),
        }
        return _json(described(info) | more)

    @router.get("/threads/{thread_id}/export")
    def export_thread(thread_id: str, format: Format = "json") -> Response:
        ending, kind = FILES[format]
        name = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(thread_id, safe='')}{ending}"}
        return Response(dumps(store.messages(stored(thread_id)), format), media_type=kind, headers=name)

    @router.get("/threads/{thread_id}/explain")
    def explain_answer(thread_id: str, at: Place = None) -> Response:
        """What the model was given for the answer at a position, or for the last."""
        account = explain(store, stored(thread_id), at=at)
        data = {field.name: getattr(account, field.name) for field in fields(account)}
        for name in ("recalled", "shortened"):
            data[name] = [{"position": place, "message": message} for place, message in data[name].items()]
        return _json(data | {"recent": [account.recent.start, account.recent.stop]})

    @router.delete("/threads/{thread_id}", status_code=204)
    def delete_thread(thread_id: str) -> None:
        store.delete(stored(thread_id))


def _json(value: Any) -> Response:
    """Encoded in the route's own thread. FastAPI would do it on the event loop."""
    return JSONResponse(plain(value))


def _found(hit: Hit, query: str) -> dict[str, Any]:
    _, text = excerpt(full_text(hit.message), query, 50, TokenEstimator())
    return {"position": hit.position, "speaker": speaker_of(hit.message), "text": text}
