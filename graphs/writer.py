"""The writer's graph.

START -> begin -> understand -> outline -> review -> write <-> ledger -> compare -> finish -> END
"""

from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer

from unfray.graphs.compiling import declared
from unfray.kinds import WRITER
from unfray.models.endpoint import ModelLike, Models
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.step import node
from unfray.writer.requests import Requests
from unfray.writer.state import WriterInput, WriterOutput, WriterState
from unfray.writer.steps import Writer, first_step, next_step


def create_writer(
    model: ModelLike = None,
    *,
    system_prompt: str | None = None,
    max_length: int | None = None,
    checkpointer: Checkpointer = None,
    context_schema: type | None = None,
) -> ThreadGraph:
    """A compiled graph from a `topic`, or a chat message, to a `document`. See docs/writer.md for its input."""
    models = Models(model)
    requests, writer = Requests(models, max_length), Writer(models, system_prompt, max_length)
    graph = StateGraph(WriterState, context_schema, input_schema=WriterInput, output_schema=WriterOutput)
    graph.add_node("begin", node(requests.begin))
    making = (writer.outline, writer.review, writer.write, writer.ledger, writer.compare, writer.finish)
    for step in (requests.understand, *making):
        graph.add_node(step.__name__, node(step, retry_after="begin"))
    names = [step.__name__ for step in making]
    graph.add_edge(START, "begin")
    graph.add_conditional_edges("begin", first_step, ["understand", *names])
    for name in ("understand", "outline", "review", "ledger"):
        graph.add_conditional_edges(name, next_step, [each for each in names if each != name or name == "ledger"])
    graph.add_conditional_edges("write", next_step, ["write", "ledger", "compare", "finish"])
    graph.add_edge("compare", "finish")
    graph.add_edge("finish", END)
    return declared(graph.compile(checkpointer, name="writer"), WRITER)
