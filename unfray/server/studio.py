"""The graph factories that langgraph.json names. The server calls one for each request, and adds its checkpointer."""

import asyncio
from functools import lru_cache
from typing import Any

from langgraph_sdk.runtime import ServerRuntime

from unfray.graphs import ThreadGraph, create_agent, create_roleplay, create_writer
from unfray.memory import Memory, local_embeddings
from unfray.runtime.tool_watch import DEFAULT_TIMEOUT
from unfray.server.studio_context import (
    APPROVE,
    FLAGS,
    TOOLS,
    AgentContext,
    Context,
    MemoryContext,
    RoleplayContext,
    WriterContext,
)

_KEPT = 32  # graphs, each with what it has learnt of its model


async def agent(runtime: ServerRuntime[Any]) -> ThreadGraph:
    return await _graph_for(AgentContext, runtime)


async def roleplay(runtime: ServerRuntime[Any]) -> ThreadGraph:
    return await _graph_for(RoleplayContext, runtime)


async def writer(runtime: ServerRuntime[Any]) -> ThreadGraph:
    return await _graph_for(WriterContext, runtime)


async def _graph_for(schema: type[Context], runtime: ServerRuntime[Any]) -> ThreadGraph:
    """Only a run has a context. A graph's nodes and state are the same for any, so the defaults serve for reading."""
    run = runtime.execution_runtime
    return await asyncio.to_thread(_build, schema.of(run and run.context), FLAGS.semantic and run is not None)


@lru_cache(_KEPT)
def _build(context: Context, semantic: bool) -> ThreadGraph:
    model = context.model or None
    if isinstance(context, AgentContext):
        return create_agent(
            model,
            list(TOOLS.values()),
            system_prompt=context.system or None,
            language=context.language or None,
            memory=_memory(context, semantic),
            approve=APPROVE,
            max_steps=FLAGS.max_steps,
            tool_timeout=FLAGS.tool_timeout or DEFAULT_TIMEOUT,
            context_schema=AgentContext,
        )
    if isinstance(context, RoleplayContext):
        return create_roleplay(
            model,
            assistant_prompt=context.assistant_prompt or None,
            user_prompt=context.user_prompt or None,
            output_language=context.language or None,
            max_rounds=context.max_rounds,
            memory=_memory(context, semantic),
            context_schema=RoleplayContext,
        )
    assert isinstance(context, WriterContext)
    return create_writer(
        model, system_prompt=context.system or None, max_length=FLAGS.max_length, context_schema=WriterContext
    )


def _memory(context: MemoryContext, semantic: bool) -> Memory:
    embeddings = local_embeddings() if semantic else None
    return Memory(context.budget, context.window, context.summary, context.entities, context.recall, embeddings)


_build(AgentContext(), False)  # so that an unknown tool in UNFRAY_APPROVE stops the server, and not each run
