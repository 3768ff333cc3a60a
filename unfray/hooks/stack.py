"""An agent's middleware, and the graph that runs it in LangChain's order.

begin_turn -> before_agent -> before_model -> memory -> model -> after_model --(no calls)--> after_agent -> end_turn
                                   ^                                  |
                                   +------ end_round <---- tools <----+
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
from unfray.hooks.personal_data import Scrubber
from unfray.hooks.steps import BEGIN_TURN, END_TURN, begin_turn, end_round, end_turn, hook_node
from unfray.hooks.strategies import format_for
from unfray.hooks.tool_calls import ToolWrapper
from unfray.hooks.toolbox import Toolbox
from unfray.memory import Memory
from unfray.nodes.model import wrapped_model_node
from unfray.nodes.routes import sends
from unfray.nodes.tools import wrapped_tool_node
from unfray.runs import StopReason

Builder = StateGraph[Any, Any, Any, Any]
Target = str | list[Send]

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
        around_model, around_tool = self._hooks("wrap_model_call"), self._hooks("wrap_tool_call")
        toolbox = Toolbox(spec, may_grow=bool(around_tool))
        wrap_model = ModelWrapper(spec, around_model, toolbox, self._response_format) if around_model else None
        scrubber = Scrubber(self._middleware)
        graph.add_node(BEGIN_TURN, begin_turn(scrubber))
        graph.add_node("memory", nodes.memory_node(spec))
        graph.add_node("model", wrapped_model_node(spec, wrap_model))
        graph.add_node("tools", wrapped_tool_node(spec, ToolWrapper(around_tool, toolbox) if around_tool else None))
        graph.add_node("end_round", end_round(spec))
        graph.add_node(END_TURN, end_turn(scrubber))

        before_model, after_agent = self._hooks("before_model"), self._hooks("after_agent")[::-1]
        routes = _Routes(graph, scrubber, _first(before_model, "memory"), _first(after_agent, END_TURN))
        routes.chain(before_model, "memory")
        routes.chain(after_agent, END_TURN)
        first, replied = routes.chain(self._hooks("before_agent"), routes.loop), "model"
        graph.add_edge(START, BEGIN_TURN)
        graph.add_edge("memory", "model")
        graph.add_edge("tools", "end_round")
        graph.add_conditional_edges("end_round", routes.after_round, [routes.loop, routes.exit])
        graph.add_edge(END_TURN, END)
        if spec.review is None:
            graph.add_edge(BEGIN_TURN, first)
        else:
            graph.add_node("review_message", nodes.review_message_node(spec))
            graph.add_node(replied := "review_answer", nodes.review_answer_node(spec))
            graph.add_edge(BEGIN_TURN, "review_message")
            graph.add_conditional_edges("review_message", nodes.route_message, {"memory": first, END: END})
            graph.add_edge("model", replied)
        if after_model := self._hooks("after_model")[::-1]:
            *others, last = after_model
            routes.add(last)
            graph.add_edge(replied, routes.chain(others, last.node))
            replied = last.node
        may_jump = bool(spec.tools or (after_model and last.jumps))  # LangChain asks for no declaration beside tools
        route = routes.after_hooks if may_jump else routes.after_reply
        graph.add_conditional_edges(replied, route, ["tools", routes.loop, routes.exit])

    def _hooks(self, name: str) -> list[Hook]:
        return hooks_named(name, self._middleware)


@dataclass
class _Routes:
    graph: Builder
    scrubber: Scrubber
    loop: str  # the node at which the way to each model call begins
    exit: str  # and the way out

    def add(self, hook: Hook) -> None:
        self.graph.add_node(hook.node, hook_node(hook, self.scrubber), trace_policy=hook.middleware.trace_policy)

    def chain(self, hooks: Sequence[Hook], after: str) -> str:
        """Add the hooks in a row. Gives the node at which it is entered."""
        ending = END_TURN if after == END_TURN else self.exit
        for at, hook in enumerate(hooks):
            self.add(hook)
            onward = _first(hooks[at + 1 :], after)
            if not hook.jumps:
                self.graph.add_edge(hook.node, onward)
                continue

            def route(state: Any, onward: str = onward) -> Target:
                return self._jump(state, ending) or onward

            targets = {"end": ending, "model": self.loop, "tools": "tools"}
            self.graph.add_conditional_edges(hook.node, route, [onward, *(targets[jump] for jump in hook.jumps)])
        return _first(hooks, after)

    def after_hooks(self, state: Any) -> Target:
        return self._jump(state, self.exit) or self.after_reply(state)

    def after_reply(self, state: Any) -> Target:
        if state.get("stop_reason") in (*_LIMITS, StopReason.REJECTED, StopReason.EMPTY_REPLY):
            return self.exit
        is_answered = state["messages"] and state["messages"][-1].type == "tool"
        goes_on = is_answered and state.get("structured_response") is None
        return _tool_calls(state) or (self.loop if goes_on else self.exit)

    def after_round(self, state: Any) -> str:
        return self.exit if state.get("stop_reason") else self.loop

    def _jump(self, state: Any, ending: str) -> Target:
        """No jump leads back into a turn that has reached one of its limits."""
        if not (jump := state.get("jump_to")):
            return []
        if jump == "end":
            return ending
        if state.get("stop_reason") in _LIMITS:
            return []
        return _tool_calls(state) if jump == "tools" else self.loop


def _first(hooks: Sequence[Hook], otherwise: str) -> str:
    return hooks[0].node if hooks else otherwise


def _tool_calls(state: Any) -> list[Send]:
    """A hook may have put a message of its own after the reply."""
    return sends([message for message in state["messages"] if message.type in ("ai", "tool")], "tools")
