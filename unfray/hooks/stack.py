"""An agent's middleware, and the graph that runs it in LangChain's order.

begin_turn -> before_agent -> before_model -> memory -> model -> after_model --(no calls)--> end_turn -> after_agent
                                   ^                                  |
                                   +------ end_round <---- tools <----+
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.channels import EphemeralValue
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from typing_extensions import TypedDict

from unfray import nodes
from unfray.errors import ConfigError
from unfray.hooks.hook import Hook, hooks_named
from unfray.hooks.model_calls import ModelWrapper
from unfray.hooks.steps import begin_turn, end_round, end_turn, hook_node
from unfray.hooks.strategies import format_for
from unfray.hooks.tool_calls import ToolWrapper
from unfray.hooks.toolbox import Toolbox
from unfray.memory import Memory
from unfray.nodes.routes import sends
from unfray.runs import StopReason

Builder = StateGraph[Any, Any, Any, Any]

_LIMITS = (StopReason.MAX_STEPS, StopReason.MAX_TOKENS, StopReason.LOOP)


class _HookState(TypedDict, total=False):
    jump_to: Annotated[str | None, EphemeralValue, PrivateStateAttr]
    model_has_spoken: Annotated[bool, PrivateStateAttr]


class Stack:
    def __init__(self, middleware: Sequence[Any], response_format: Any) -> None:
        if odd := [each for each in middleware if not isinstance(each, AgentMiddleware)]:
            raise ConfigError(f"middleware takes instances of AgentMiddleware, not {odd[0]!r}.")
        if twice := [name for name, count in Counter(each.name for each in middleware).items() if count > 1]:
            raise ConfigError(f"Two of the middleware are named {twice[0]}. Remove one, or give it another name.")
        self._memories = [each.memory for each in middleware if isinstance(getattr(each, "memory", None), Memory)]
        self._middleware = [each for each in middleware if not isinstance(getattr(each, "memory", None), Memory)]
        self._response_format = response_format
        self.format = format_for(response_format)
        self.tools = [tool for each in self._middleware for tool in getattr(each, "tools", ())]
        self.state_schemas = [*(each.state_schema for each in self._middleware), _HookState]
        self.transformers = [one for each in self._middleware for one in each.transformers]

    def memory_beside(self, given: Memory | None) -> Memory | None:
        """A `MemoryMiddleware` sets the memory that this agent has anyway."""
        if len(memories := [*filter(None, [given]), *self._memories]) > 1:
            raise ConfigError("The agent has two memories. Give memory=, or one MemoryMiddleware.")
        return next(iter(memories), None)

    def wire(self, graph: Builder, spec: nodes.AgentSpec) -> None:
        before_agent, before_model, after_model, after_agent, around_model, around_tool = (
            hooks_named(name, self._middleware)
            for name in (
                "before_agent",
                "before_model",
                "after_model",
                "after_agent",
                "wrap_model_call",
                "wrap_tool_call",
            )
        )
        toolbox = Toolbox(spec, may_grow=bool(around_tool))
        wrap_model = ModelWrapper(spec, around_model, toolbox, self._response_format) if around_model else None
        graph.add_node("begin_turn", begin_turn())
        graph.add_node("memory", nodes.memory_node(spec))
        graph.add_node("model", nodes.model_node(spec, wrap_model))
        graph.add_node("tools", nodes.tool_node(spec, ToolWrapper(around_tool, toolbox) if around_tool else None))
        graph.add_node("end_round", end_round(spec))
        graph.add_node("end_turn", end_turn())
        after_model, after_agent = after_model[::-1], after_agent[::-1]
        last = after_agent[-1].node if after_agent else "end_turn"
        for hook in (*before_agent, *before_model, *after_model, *after_agent):
            graph.add_node(hook.node, hook_node(hook, last), trace_policy=hook.middleware.trace_policy)

        routes = _Routes(graph, before_model[0].node if before_model else "memory")
        first, replied = routes.chain(before_agent, routes.loop), "model"
        routes.chain(before_model, "memory")
        graph.add_edge(START, "begin_turn")
        graph.add_edge("memory", "model")
        graph.add_edge("tools", "end_round")
        graph.add_conditional_edges("end_round", routes.after_round, [routes.loop, "end_turn"])
        graph.add_edge("end_turn", routes.chain(after_agent, END, ending=END))
        if spec.review is None:
            graph.add_edge("begin_turn", first)
        else:
            graph.add_node("review_message", nodes.review_message_node(spec))
            graph.add_node(replied := "review_answer", nodes.review_answer_node(spec))
            graph.add_edge("begin_turn", "review_message")
            graph.add_conditional_edges("review_message", nodes.route_message, {"memory": first, END: END})
            graph.add_edge("model", replied)
        if after_model:
            graph.add_edge(replied, routes.chain(after_model[:-1], after_model[-1].node))
            replied = after_model[-1].node
        graph.add_conditional_edges(replied, routes.after_reply, ["tools", routes.loop, "end_turn"])


class _Routes:
    def __init__(self, graph: Builder, loop: str) -> None:
        self._graph, self.loop = graph, loop  # the node at which each model call's preparation begins

    def chain(self, hooks: Sequence[Hook], after: str, ending: str = "end_turn") -> str:
        """Join the hooks in a row. Gives the node at which it is entered."""
        names = [*(hook.node for hook in hooks), after]
        for hook, (name, onward) in zip(hooks, pairwise(names), strict=True):
            if not hook.jumps:
                self._graph.add_edge(name, onward)
                continue

            def route(state: Any, onward: str = onward) -> str | list[Send]:
                return self._jump(state, ending) or onward

            targets = {"end": ending, "model": self.loop, "tools": "tools"}
            self._graph.add_conditional_edges(name, route, [onward, *(targets[jump] for jump in hook.jumps)])
        return names[0]

    def after_reply(self, state: Any) -> str | list[Send]:
        if state.get("stop_reason") in (*_LIMITS, StopReason.REJECTED, StopReason.EMPTY_REPLY):
            return self._jump(state, "end_turn") or "end_turn"
        is_answered = state["messages"] and state["messages"][-1].type == "tool" and not state.get("stop_reason")
        return self._jump(state, "end_turn") or _tool_calls(state) or (self.loop if is_answered else "end_turn")

    def after_round(self, state: Any) -> str:
        return "end_turn" if state.get("stop_reason") else self.loop

    def _jump(self, state: Any, ending: str) -> str | list[Send]:
        """No jump leads back into a turn that has reached one of its limits."""
        jump = state.get("jump_to")
        if not jump or jump == "end" or state.get("stop_reason") in _LIMITS:
            return ending if jump else ""
        return _tool_calls(state) if jump == "tools" else self.loop


def _tool_calls(state: Any) -> list[Send]:
    """A hook may have put a message of its own after the reply."""
    return sends([message for message in state["messages"] if message.type in ("ai", "tool")], "tools")
