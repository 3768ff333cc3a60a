"""The role-play graph.

START -> begin -> specifier -> planner -> user ------------------> referee -> deliver -> END
                                           ^ +-> user_tools         |  ^
                                           +------------------------+  |
                            assistant_tools <-> assistant -> critic ---+
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer, Send

from unfray.graphs.compiling import declared
from unfray.kinds import ROLEPLAY
from unfray.models.endpoint import ModelLike
from unfray.nodes import tool_node
from unfray.nodes.routes import sends
from unfray.roleplay.spec import PlaySpec
from unfray.roleplay.state import PlayInput, PlayOutput, PlayState
from unfray.roleplay.steps import PlaySteps
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.step import node

UNTIL_ROUND = "__unfray_until_round"  # in `configurable`: end the run, not the play, once this many rounds are done


def create_roleplay(
    model: ModelLike = None, *, checkpointer: Checkpointer = None, context_schema: type | None = None, **options: Any
) -> ThreadGraph:
    """A compiled graph that takes a `task`, or a chat message. See docs/roleplay.md for the options."""
    return play_graph(PlaySpec(model, **options), checkpointer, context_schema)


def play_graph(spec: PlaySpec, checkpointer: Checkpointer, context_schema: type | None = None) -> ThreadGraph:
    def onward(state: PlayState, config: RunnableConfig) -> str:
        if state.get("ending"):
            wanted = spec.with_deliverable and state["rounds"] and state.get("deliverable") is None
            return "deliver" if wanted else END
        if draft := state.get("draft"):
            return "critic" if "alternatives" in draft["response_metadata"] else "referee"
        if "specified_task" not in state:
            return "specifier"
        if spec.with_task_planner and "plan" not in state:
            return "planner"
        until = config["configurable"].get(UNTIL_ROUND, float("inf"))
        return END if state["rounds"] >= until else state["speaker"]

    def after_side(state: PlayState, config: RunnableConfig) -> list[Send] | str:
        has_spoken = state.get("draft") or state.get("ending")  # calls that a fork parted from their results stay so
        calls = [] if has_spoken else sends(state["messages"], f"{state['speaker']}_tools")
        return calls or onward(state, config)

    play = PlaySteps(spec)
    graph = StateGraph(PlayState, context_schema, input_schema=PlayInput, output_schema=PlayOutput)
    graph.add_node("begin", node(play.begin))
    for step in (play.specifier, play.planner, play.user, play.assistant, play.critic, play.referee, play.deliver):
        graph.add_node(step.__name__, node(step, retry_after="begin"))
    graph.add_edge(START, "begin")
    graph.add_conditional_edges(
        "begin", onward, ["specifier", "planner", "user", "assistant", "critic", "referee", "deliver", END]
    )
    graph.add_conditional_edges("specifier", onward, ["planner", "user", "assistant", END])
    graph.add_conditional_edges("planner", onward, ["user", "assistant", END])
    for side, own in spec.sides.items():
        graph.add_node(f"{side}_tools", tool_node(own))
        graph.add_edge(f"{side}_tools", side)
        critic = ["critic"] if side == "assistant" else []
        graph.add_conditional_edges(
            side, after_side, [f"{side}_tools", *critic, "referee", *spec.sides, "deliver", END]
        )
    graph.add_edge("critic", "referee")
    graph.add_conditional_edges("referee", onward, ["user", "assistant", "deliver", END])
    graph.add_edge("deliver", END)
    return declared(graph.compile(checkpointer, name="roleplay"), ROLEPLAY)
