"""`/v1/models` and `/v1/chat/completions`."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import JSONResponse
from sse_starlette import EventSourceResponse

from unfray.kinds import AGENT, UNDECLARED
from unfray.runtime.channels import takes_messages
from unfray.runtime.graph import kind_of_graph
from unfray.server.chat.completion import Delta
from unfray.server.chat.errors import BadRequest, openai_error, openai_error_response
from unfray.server.chat.request import ChatRequest
from unfray.server.chat.turn import THREAD_HEADER, ChatTurn
from unfray.server.limits import Limits
from unfray.server.route_class import current_request, path_in_app, route_class
from unfray.server.served import ServedGraph
from unfray.server.wire import json_text, validated
from unfray.store import ThreadStore
from unfray.sync_bridge import offload

_STATUS_SECONDS = 10  # that a stream's status waits for the first words, so that it can still tell of a failure


def add_chat_routes(
    app: FastAPI, graphs: Mapping[str, ServedGraph], limits: Limits, personal: Sequence[Any], impersonal: Sequence[Any]
) -> None:
    """The last two are the dependencies of a route that reaches a user's data, and of one that does not."""
    agents, created = {name: each for name, each in graphs.items() if _can_chat(each)}, int(time.time())
    router = APIRouter(prefix="/v1", route_class=route_class(limits, openai_error_response), tags=["chat clients"])

    def agent_named(name: str) -> ServedGraph:
        if name not in agents:
            known = f"There is no model {name[:80]!r}. The models are: {', '.join(agents) or 'none'}."
            raise BadRequest("model", known, 404, "model_not_found")
        return agents[name]

    def described(agent: ServedGraph) -> dict[str, Any]:
        return {"id": agent.name, "object": "model", "created": created, "owned_by": "unfray"}

    @router.get("/models", dependencies=impersonal)
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": list(map(described, agents.values()))}

    @router.get("/models/{model}", dependencies=impersonal)
    async def read_model(model: str) -> dict[str, Any]:
        return described(agent_named(model))

    @router.post("/chat/completions", dependencies=personal)
    async def create_chat_completion(body: ChatRequest, request: Request) -> Response:
        """With the header `X-Thread-Id`, on that thread. Otherwise on the one that the history matches."""
        agent = agent_named(body.model)
        (read,) = await validated(agent.input_model, [{"messages": await offload(body.role_dicts)}])
        turn = ChatTurn(agent, body, dict(read)["messages"], request.headers)
        if body.stream:
            return await _streamed(turn)
        await turn.run(lambda _: None)
        return JSONResponse(turn.completion.whole(), headers=_headers(turn))

    app.include_router(router)
    for status in (404, 405):
        app.add_exception_handler(status, _unknown_route)


async def _unknown_route(request: Request, error: Any) -> Response:
    if not path_in_app(request.scope).startswith("/v1/"):
        return await http_exception_handler(request, error)
    offered = "This server offers GET /v1/models and POST /v1/chat/completions."
    return openai_error_response(HTTPException(error.status_code, offered, error.headers))


def _can_chat(served: ServedGraph) -> bool:
    graph = served.graph
    is_chat = kind_of_graph(graph) in (AGENT, UNDECLARED) and takes_messages(graph)
    return is_chat and "messages" in served.input_model.model_fields and isinstance(graph.checkpointer, ThreadStore)


async def _streamed(turn: ChatTurn) -> Response:
    """The run is a task of its own, so that a slow reader does not hold its thread."""
    deltas: asyncio.Queue[Delta | None] = asyncio.Queue()
    run, first = asyncio.create_task(turn.run(deltas.put_nowait)), asyncio.create_task(deltas.get())
    run.add_done_callback(lambda _: deltas.put_nowait(None))
    current_request.get().runs += [run, first]
    await asyncio.wait([first], timeout=_STATUS_SECONDS)
    if first.done() and first.result() is None:
        run.result()

    async def lines() -> AsyncIterator[bytes]:
        completion, options = turn.completion, turn.request.stream_options
        yield _line(completion.chunk({"role": "assistant", "content": ""}))
        delta, ready = await first, []
        while delta is not None:
            ready.append(_line(completion.chunk(delta)))
            if deltas.empty():  # those that came together are sent together
                yield b"".join(ready)
                ready.clear()
            delta = await deltas.get()
        if ready:
            yield b"".join(ready)
        if isinstance(error := run.exception(), Exception):
            yield _line(openai_error(error)[1])
            return
        yield _line(completion.chunk({}, is_last=True))
        if options and options.include_usage:
            yield _line(completion.usage_chunk())
        yield b"data: [DONE]\n\n"

    return EventSourceResponse(lines(), headers=_headers(turn), sep="\n")


def _line(data: dict[str, Any]) -> bytes:
    return f"data: {json_text(data)}\n\n".encode()


def _headers(turn: ChatTurn) -> dict[str, str]:
    """As `header_text` reads it."""
    return {THREAD_HEADER: turn.thread_id.encode().decode("latin-1")} if turn.thread_id else {}
