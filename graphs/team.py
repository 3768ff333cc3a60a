"""The graph of a team, or of a role on its own.

START -> begin -> observe --(all are idle)--> END
                   ^   |
          (rests)  +- think <-> act
"""

from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer

from unfray.runs import StopReason
from unfray.runtime.graph import ThreadGraph, compile_graph
from unfray.runtime.step import node
from unfray.team.steps import Crew, TeamInput, TeamState


def team_graph(crew: Crew, checkpointer: Checkpointer) -> ThreadGraph:
    graph = StateGraph(TeamState, input_schema=TeamInput)
    for step in (crew.begin, crew.observe, crew.think, crew.act):
        graph.add_node(step.__name__, node(step))
    graph.add_edge(START, "begin")
    graph.add_conditional_edges("begin", lambda state: "think" if state["work"] else "observe", ["think", "observe"])
    graph.add_conditional_edges("observe", lambda state: END if state["stop_reason"] else "think", ["think", END])
    graph.add_conditional_edges("think", _after_thinking, ["act", "observe", END])
    graph.add_edge("act", "think")
    return compile_graph(graph, checkpointer, name="team")


def _after_thinking(state: TeamState) -> str:
    if state["stop_reason"] == StopReason.MAX_TOKENS:
        return END
    return "act" if state["work"] else "observe"
