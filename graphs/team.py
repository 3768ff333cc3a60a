"""The graph of a team, or of a role on its own.

START -> begin -> observe --(all are idle)--> END
                   ^   |
          (rests)  +- think <-> act
"""

from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer

from unfray.graphs.compiling import declared
from unfray.kinds import TEAM
from unfray.runs import StopReason
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.step import node
from unfray.team.state import TeamInput, TeamState
from unfray.team.steps import TeamSteps


def team_graph(steps: TeamSteps, checkpointer: Checkpointer) -> ThreadGraph:
    graph = StateGraph(TeamState, input_schema=TeamInput)
    graph.add_node("begin", node(steps.begin))
    graph.add_node("observe", node(steps.observe, retry_after="begin"))
    graph.add_node("think", node(steps.think, retry_after="act"))
    graph.add_node("act", node(steps.act, retry_after="think"))
    graph.add_edge(START, "begin")
    graph.add_conditional_edges("begin", lambda state: "think" if state["work"] else "observe", ["think", "observe"])
    graph.add_conditional_edges("observe", _after_observing, ["think", END])
    graph.add_conditional_edges("think", _after_thinking, ["act", "observe", END])
    graph.add_edge("act", "think")
    return declared(graph.compile(checkpointer, name="team"), TEAM)


def _after_observing(state: TeamState) -> str:
    return "think" if state.get("work") and not state.get("stop_reason") else END


def _after_thinking(state: TeamState) -> str:
    if state["stop_reason"] == StopReason.MAX_TOKENS:
        return END
    return "act" if state["work"] else "observe"
