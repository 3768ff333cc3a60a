"""The view that an agent's state gives. The memory node builds it, and the model node takes it over."""

import inspect
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.kinds import OFFSET
from unfray.memory.view import View
from unfray.memory.viewing import Preamble, build_view, question_of
from unfray.messages.marks import text_of
from unfray.nodes.spec import AgentSpec, Prompt
from unfray.nodes.state import AgentState
from unfray.runs import Run
from unfray.runtime.step import Step
from unfray.sync_bridge import call_user_code
from unfray.text import language_rule
from unfray.upstream import CONFIG_KEY_RUNTIME


class _Built(NamedTuple):
    spec: AgentSpec
    state: dict[str, Any]
    view: View


_latest: WeakKeyDictionary[Run, _Built] = WeakKeyDictionary()


async def view_of(spec: AgentSpec, state: AgentState, step: Step) -> View:
    """Without the recalled messages. It is built again only if a fold, or a node of the user's, changed the state."""
    fields = {name: value for name, value in state.items() if name not in ("recalled", OFFSET) and value is not None}
    if (built := _latest.pop(step.run, None)) and built.spec is spec and _is_unchanged(built.state, fields):
        return built.view
    view = await build_view(spec.memory, await _preamble(spec, state, step.config), state, step.transcript)
    _latest[step.run] = _Built(spec, fields, view)
    return view


def prompt_of(prompt: Prompt, state: AgentState, config: RunnableConfig) -> Any:
    """A text or a message; or what a function gives, which may have to be awaited."""
    return _called(prompt, state, config) if callable(prompt) else prompt


def system_text(spec: AgentSpec, prompt: str | BaseMessage | None, rule: str) -> str:
    said = text_of(prompt) if isinstance(prompt, BaseMessage) else prompt
    parts = [said, spec.run_options.system_prompt, spec.language and language_rule(spec.language), rule]
    return "\n\n".join(filter(None, parts))


def in_blocks(prompt: str | BaseMessage | None) -> BaseMessage | None:
    return prompt if isinstance(prompt, BaseMessage) and isinstance(prompt.content, list) else None


async def _preamble(spec: AgentSpec, state: AgentState, config: RunnableConfig) -> Preamble:
    prompt: str | BaseMessage | None = await call_user_code(prompt_of, spec.system_prompt, state, config)
    rule, tools = (spec.format.rule(question_of(state)), spec.format.tools) if spec.format else ("", [])
    return Preamble(system_text(spec, prompt, rule), in_blocks(prompt), [*spec.schemas, *tools], spec.own_schemas)


def _is_unchanged(then: dict[str, Any], now: dict[str, Any]) -> bool:
    """A user's own fields are compared by identity, since they may be arrays."""
    ours = AgentState.__annotations__
    return then.keys() == now.keys() and all(
        value is now[name] or (name in ours and value == now[name]) for name, value in then.items()
    )


def _called(prompt: Any, state: AgentState, config: RunnableConfig) -> Any:
    """A parameter is filled by its name; or else the first with the state, and a later one with the context."""
    runtime = config["configurable"][CONFIG_KEY_RUNTIME]
    known = {"state": state, "context": runtime.context, "runtime": runtime, "config": config}
    needed = [p.name for p in inspect.signature(prompt).parameters.values() if p.name in known or p.default is p.empty]
    return prompt(*(known.get(name, runtime.context if at else state) for at, name in enumerate(needed)))
