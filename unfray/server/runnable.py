"""A graph as LangServe needs it. This is the only module that knows LangServe."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import get_config_list
from langchain_core.runnables.utils import ConfigurableFieldSpec
from langserve import add_routes
from langserve.serialization import WellKnownLCSerializer
from pydantic import BaseModel
from pydantic.json_schema import SkipJsonSchema
from starlette.concurrency import run_in_threadpool

from unfray.graphs import ThreadGraph
from unfray.kinds import AGENT
from unfray.models.redaction import is_observed, with_redaction
from unfray.runs import new_thread_id
from unfray.runtime.graph import kind_of_graph
from unfray.runtime.runner import Runner
from unfray.server.body import is_batch
from unfray.server.chunks import chunk_of, input_for, output_of
from unfray.server.identity import checked_thread_id
from unfray.server.route_class import current_request, http_error
from unfray.server.served import ServedGraph
from unfray.server.wire import Output, json_text, optional, plain, validated

Chunk = dict[str, Any]
OnChunk = Callable[[Chunk], None]

_ENDPOINTS: Any = ["invoke", "batch", "stream", "stream_log", "stream_events", "playground"]
_ENDPOINTS += ["input_schema", "output_schema", "config_schema"]


class GraphRunnable(Runnable[dict[str, Any], dict[str, Any]]):
    def __init__(self, served: ServedGraph) -> None:
        self.served, self.graph, self._input = served, served.graph, served.input_model
        self.name = re.sub(r"\W", "", served.name) or "graph"

    def add_to(self, router: APIRouter, path: str) -> None:
        add_routes(
            router, self, path=path, enabled_endpoints=_ENDPOINTS, serializer=_Serializer(_private_fields(self.graph))
        )

    async def read_inputs(self, request: Request) -> None:
        """LangServe would validate them on the event loop. It passes over those that are validated already."""
        body = await request.json() if request.method == "POST" else {}
        if "inputs" in body and is_batch(request):
            body["inputs"] = await validated(self._input, body["inputs"])
        elif "input" in body:
            (body["input"],) = await validated(self._input, [body["input"]])

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return self._input

    def get_output_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return Output

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        hints = {"thread_id": str | SkipJsonSchema[int], **self.served.settable}
        return [ConfigurableFieldSpec(name, optional(hint), name, default=None) for name, hint in hints.items()]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> dict[str, Any]:
        raise NotImplementedError("LangServe calls the async methods.")

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> dict[str, Any]:
        async with self._admitted(_for_run(config or {})) as (runner, thread_id):
            outcome = await runner.run(input_for(input))
        return dict(await run_in_threadpool(plain, output_of(outcome, thread_id)))

    async def abatch(self, inputs: list[Any], config: Any = None, **_: Any) -> list[dict[str, Any]]:
        """One that fails does not cut the others short."""
        runs = map(self.ainvoke, inputs, get_config_list(config, len(inputs)))
        outputs: list[Any] = await asyncio.gather(*runs, return_exceptions=True)
        if failure := next((output for output in outputs if isinstance(output, BaseException)), None):
            raise failure
        return outputs

    def astream(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> AsyncIterator[Chunk]:
        config = _for_run(config or {})
        if is_observed(config):
            return self._observed_chunks(input, config)

        async def run(on_chunk: OnChunk) -> None:
            work: Any = partial(self._run, on_chunk)  # it gives no output, as no handler would read it
            await self._acall_with_config(work, input, config)

        return _in_own_task(run)

    def _observed_chunks(self, given: Any, config: RunnableConfig) -> AsyncIterator[Chunk]:
        """Handlers see each chunk as our output. For that, LangChain starts a task for each."""

        async def only() -> AsyncIterator[Any]:
            yield given

        def chunks(_: AsyncIterator[Any], config: RunnableConfig) -> AsyncIterator[Chunk]:
            return _in_own_task(lambda on_chunk: self._run(on_chunk, given, config))

        transformer: Any = chunks
        return self._atransform_stream_with_config(only(), transformer, config)

    async def _run(self, on_chunk: OnChunk, given: Any, config: RunnableConfig) -> None:
        async with self._admitted(config) as (runner, thread_id):
            async for event in runner.events(input_for(given)):
                if chunk := chunk_of(event, thread_id):
                    on_chunk(chunk)

    @asynccontextmanager
    async def _admitted(self, config: RunnableConfig) -> AsyncIterator[tuple[Runner, str]]:
        """A runner that counts against the limits, and its thread's id as the client knows it."""
        asked = {name: value for name, value in config.get("configurable", {}).items() if value is not None}
        thread_id = checked_thread_id(str(asked.pop("thread_id", "")) or new_thread_id())
        async with self.served.admitted(thread_id, asked, callbacks=config.get("callbacks")) as (runner, _):
            yield runner, thread_id


async def _in_own_task(work: Callable[[OnChunk], Coroutine[Any, Any, None]]) -> AsyncIterator[Chunk]:
    """A run's chunks. It is a task of its own, so that a slow reader does not hold its thread."""
    chunks: asyncio.Queue[Chunk | None] = asyncio.Queue()
    run = asyncio.create_task(work(chunks.put_nowait))
    run.add_done_callback(lambda _: chunks.put_nowait(None))
    current_request.get().runs.append(run)
    while chunk := await chunks.get():
        yield chunk
    try:
        run.result()
    except Exception as error:
        current_request.get().failure = http_error(error)
        raise


def _for_run(config: RunnableConfig) -> RunnableConfig:
    """Redacted, and without LangServe's recorder, which would copy every step's state for events that we never send."""
    if isinstance(given := config.get("callbacks"), list):
        config = {**config, "callbacks": [each for each in given if "Aggregator" not in type(each).__name__]}
    return with_redaction(config)


def _private_fields(graph: ThreadGraph) -> set[str]:
    """The fields that an agent, or one in a node, leaves out of its result."""
    graphs = [graph, *(each for _, each in graph.get_subgraphs(recurse=True))]
    agents = [each for each in graphs if isinstance(each, ThreadGraph) and kind_of_graph(each) is AGENT]
    fields = ((agent, name) for agent in agents for name in agent.builder.schemas[agent.builder.state_schema])
    return {name for agent, name in fields if name not in agent.output_channels}


def _without(value: Any, fields: Collection[str]) -> Any:
    """Messages stay whole, since a call may have an argument of the same name."""
    if isinstance(value, list):
        return [_without(each, fields) for each in value]
    if not isinstance(value, dict) or value.keys() >= {"type", "content"}:
        return value
    return {name: _without(each, fields) for name, each in value.items() if name not in fields}


class _Serializer(WellKnownLCSerializer):
    def __init__(self, private: Collection[str]) -> None:
        self._private = private

    def dumps(self, obj: Any) -> bytes:
        """Events and logs hold the whole state that each node was given."""
        if self._private and isinstance(obj, dict) and obj.keys() >= {"event", "data"}:
            obj = obj | {"data": _without(plain(obj["data"]), self._private)}
        elif self._private and isinstance(obj, dict) and obj.keys() == {"ops"}:
            obj = {"ops": [each | {"value": _without(each.get("value"), self._private)} for each in plain(obj["ops"])]}
        return json_text(obj).encode()
