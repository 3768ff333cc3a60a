"""The writer's graph.

START -> begin -> outline -> review -> write <-> ledger -> finish -> END
"""

from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer

from unfray.graphs.compiling import declared
from unfray.kinds import WRITER
from unfray.models.endpoint import ModelLike, Models
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.step import node
from unfray.writer.state import WriterInput, WriterOutput, WriterState
from unfray.writer.steps import Writer, next_step


def create_writer(
    model: ModelLike = None,
    *,
    system_prompt: str | None = None,
    max_length: int | None = None,
    checkpointer: Checkpointer = None,
    context_schema: type | None = None,
) -> ThreadGraph:
    """A compiled graph from a `topic`, or a chat message, to a `document`. See docs/writer.md for its input."""
    writer = Writer(Models(model), system_prompt, max_length)
    graph = StateGraph(WriterState, context_schema, input_schema=WriterInput, output_schema=WriterOutput)
    graph.add_node("begin", node(writer.begin))
    for step in (writer.outline, writer.review, writer.write, writer.ledger, writer.finish):
        graph.add_node(step.__name__, node(step, retry_after="begin"))
    graph.add_edge(START, "begin")
    graph.add_conditional_edges("begin", next_step, ["outline", "review", "write", "ledger", "finish"])
    graph.add_conditional_edges("outline", next_step, ["review", "write", "ledger"])
    graph.add_edge("review", "write")
    for name in ("write", "ledger"):
        graph.add_conditional_edges(name, next_step, ["write", "ledger", "finish"])
    graph.add_edge("finish", END)
    return declared(graph.compile(checkpointer, name="writer"), WRITER)
