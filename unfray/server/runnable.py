"""A graph as LangServe needs it. This is the only module that knows LangServe."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from typing import Any, get_type_hints

from fastapi import APIRouter, Request
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import get_config_list
from langchain_core.runnables.utils import ConfigurableFieldSpec
from langserve import add_routes
from langserve.serialization import WellKnownLCSerializer
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import SkipJsonSchema
from starlette.concurrency import run_in_threadpool

from unfray.errors import InputError
from unfray.graphs import ThreadGraph
from unfray.kinds import AGENT
from unfray.messages.marks import full_text
from unfray.models.redaction import with_redaction
from unfray.runs import new_thread_id
from unfray.runtime.events import Event, Finished, MessageDelta, Retrying, Started, StateChanged
from unfray.runtime.graph import kind_of_graph
from unfray.runtime.outcome import Outcome
from unfray.runtime.runner import Resume, Runner
from unfray.server.body import is_batch
from unfray.server.limits import Limits
from unfray.server.route_class import current_request, http_error
from unfray.server.wire import Output, input_model, optional, plain, validated
from unfray.sync_bridge import call_user_code
from unfray.upstream import DEFAULT_RECURSION_LIMIT

_OPERATORS_OWN = re.compile("(?i)key|token|secret|password|url|host|endpoint|path|file|dir|folder|tool|model|max|limit")
_ENDPOINTS: Any = ["invoke", "batch", "stream", "stream_log", "stream_events", "playground"]
_ENDPOINTS += ["input_schema", "output_schema", "config_schema"]


@dataclass(eq=False)
class GraphRunnable(Runnable[dict[str, Any], dict[str, Any]]):
    name: str
    graph: ThreadGraph
    limits: Limits
    context: Callable[[Request], Any] | None = None
    context_fields: Collection[str] | None = None

    def __post_init__(self) -> None:
        self._input, schema = input_model(self.name, self.graph), self.graph.context_schema
        hints = get_type_hints(schema) if schema and not self.context else {}
        allowed = self.context_fields
        if allowed is None:
            allowed = [name for name in hints if not _OPERATORS_OWN.search(name)]
        self._settable = {name: hint for name, hint in hints.items() if name in allowed}
        self._contexts: TypeAdapter[Any] | None = TypeAdapter(schema) if schema and self._settable else None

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
        hints = {"thread_id": str | SkipJsonSchema[int], **self._settable}
        return [ConfigurableFieldSpec(name, optional(hint), name, default=None) for name, hint in hints.items()]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> dict[str, Any]:
        raise NotImplementedError("LangServe calls the async methods.")

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> dict[str, Any]:
        async with self._admitted(_for_run(config or {})) as (runner, thread_id):
            outcome = await runner.run(_input_for(input))
        return dict(await run_in_threadpool(plain, _output(outcome, thread_id)))

    async def abatch(self, inputs: list[Any], config: Any = None, **_: Any) -> list[dict[str, Any]]:
        """One that fails does not cut the others short."""
        runs = map(self.ainvoke, inputs, get_config_list(config, len(inputs)))
        outputs: list[Any] = await asyncio.gather(*runs, return_exceptions=True)
        if failure := next((output for output in outputs if isinstance(output, BaseException)), None):
            raise failure
        return outputs

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **_: Any
    ) -> AsyncIterator[dict[str, Any]]:
        async def only() -> AsyncIterator[Any]:
            yield input

        chunks: Any = self._chunks
        async for chunk in self._atransform_stream_with_config(only(), chunks, _for_run(config or {})):
            yield chunk

    async def _chunks(self, inputs: AsyncIterator[Any], config: RunnableConfig) -> AsyncIterator[dict[str, Any]]:
        """The run is a task of its own, so that a slow reader does not hold its thread."""
        (given,) = [each async for each in inputs]
        chunks: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()

        async def produce() -> None:
            async with self._admitted(config) as (runner, thread_id):
                async for event in runner.events(_input_for(given)):
                    if chunk := _chunk(event, thread_id):
                        chunks.put_nowait(chunk)

        run = asyncio.create_task(produce())
        run.add_done_callback(lambda _: chunks.put_nowait(None))
        current_request.get().runs.append(run)
        while chunk := await chunks.get():
            yield chunk
        try:
            run.result()
        except Exception as error:
            current_request.get().failure = http_error(error)
            raise

    @asynccontextmanager
    async def _admitted(self, config: RunnableConfig) -> AsyncIterator[tuple[Runner, str]]:
        """A runner that counts against the limits, and its thread's id as the client knows it."""
        asked = {name: value for name, value in config.get("configurable", {}).items() if value is not None}
        thread_id = checked_thread_id(str(asked.pop("thread_id", "")) or new_thread_id())
        own: RunnableConfig = {
            "callbacks": config.get("callbacks"),
            # Within a stream, the graph would otherwise inherit LangChain's limit of 25 steps.
            "recursion_limit": (self.graph.config or {}).get("recursion_limit", DEFAULT_RECURSION_LIMIT),
        }
        stored_id = current_request.get().owner + thread_id
        runner = Runner(self.graph, stored_id, own, context=await self._context_for(asked))
        with self.limits._admit(runner):
            yield runner, thread_id

    async def _context_for(self, asked: dict[str, Any]) -> Any:
        if self.context:
            return await call_user_code(self.context, current_request.get().request)
        return self._contexts.validate_python(asked) if self._contexts else None


def _input_for(given: dict[str, Any]) -> dict[str, Any] | Resume:
    """An empty input goes on with a run that was cut off."""
    fields = {name: value for name, value in given.items() if value is not None and value != []}
    if fields.keys() <= {"resume"}:
        return Resume(fields.get("resume"))
    if "resume" in fields:
        raise InputError("resume comes without other fields.")
    said = fields.get("messages")
    if said is not None and not any(m.content or full_text(m) or m.type == "remove" for m in said):
        raise InputError("messages holds nothing but empty ones.")
    return fields


def _chunk(event: Event, thread_id: str) -> dict[str, Any] | None:
    """An event as a client gets it, if it does."""
    match event:
        case Started():
            return {"thread_id": thread_id}
        case MessageDelta(message, node):
            return {"delta": [message], "node": node}
        case StateChanged(changes=changes) if changes:
            return {"state": changes}
        case Retrying():
            return {"retry": {"type": "retry", **asdict(event)}}
        case Finished(outcome):
            return _output(outcome, thread_id)
    return None


def _output(outcome: Outcome, thread_id: str) -> dict[str, Any]:
    output = outcome.state | {"thread_id": thread_id, "interrupts": outcome.pauses}
    return output | {"stop_reason": "paused"} if outcome.pauses else output


def checked_thread_id(thread: str) -> str:
    if len(thread) > 200 or "/" in thread or not thread.isprintable():
        raise InputError("thread_id must be at most 200 printable characters, with no slash.")
    return thread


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
        said = plain(obj)
        if self._private and isinstance(said, dict) and said.keys() >= {"event", "data"}:
            said["data"] = _without(said["data"], self._private)
        elif self._private and isinstance(said, dict) and said.keys() == {"ops"}:
            said["ops"] = [each | {"value": _without(each.get("value"), self._private)} for each in said["ops"]]
        return json.dumps(said, ensure_ascii=False).encode()
