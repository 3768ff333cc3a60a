"""From an agent's state to what its model is to see. The memory node and the model node agree through this."""

import inspect
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.memory.archive import Archive
from unfray.memory.view import View
from unfray.memory.window import latest_question
from unfray.memory.withheld import screened
from unfray.messages.marks import text_of
from unfray.models.caching import marks_in
from unfray.models.structured import format_rule
from unfray.nodes.spec import AgentSpec, Prompt
from unfray.nodes.state import AgentState
from unfray.sync_bridge import offload
from unfray.text import language_rule
from unfray.upstream import CONFIG_KEY_RUNTIME


async def view_of(spec: AgentSpec, state: AgentState, config: RunnableConfig) -> View:
    archive, fold = Archive.of(state, config), state.get("fold", {})
    folded = count_through(state["messages"], fold.get("to"))
    pinned, recalled = fold.get("pinned", []), state.get("recalled", [])
    stays = await offload(archive.locate, pinned) if pinned else {}
    messages = stays | dict(enumerate(state["messages"][folded:], archive.offset + folded))
    quotable = await offload(archive.read, recalled) if recalled else {}
    if withheld := fold.get("withheld"):
        messages = {at: screened(message, withheld) for at, message in messages.items()}
        quotable = {at: message for at, message in quotable.items() if screened(message, withheld) is message}
    prompt = prompt_of(spec.system_prompt, state, config)
    return View(
        spec.memory,
        _whole_prompt(spec, state, _text(prompt)),
        messages,
        tools=spec.schemas,
        own_tools=spec.own_schemas,
        folded=archive.offset + folded,
        summary=state.get("summary", ""),
        entities=state.get("entities", {}),
        recalled=quotable,
        prompt_marks=marks_in([prompt]) if isinstance(prompt, BaseMessage) else {},
    )


def count_through(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """How many messages there are up to and including this one, or 0 if it is not among them."""
    return next((at + 1 for at, message in enumerate(messages) if message.id == message_id), 0) if message_id else 0


def question_of(state: AgentState) -> str:
    return "" if (at := latest_question(state["messages"])) is None else text_of(state["messages"][at])


def prompt_of(prompt: Prompt, state: AgentState, config: RunnableConfig) -> str | BaseMessage:
    return (_called(prompt, state, config) if callable(prompt) else prompt) or ""


def _text(prompt: str | BaseMessage) -> str:
    return text_of(prompt) if isinstance(prompt, BaseMessage) else prompt


def _whole_prompt(spec: AgentSpec, state: AgentState, given: str) -> str:
    parts = [
        given,
        spec.language and language_rule(spec.language),
        format_rule(spec.response_format, question_of(state)) if spec.response_format else "",
    ]
    return "\n\n".join(filter(None, parts))


def _called(prompt: Any, state: AgentState, config: RunnableConfig) -> Any:
    """A parameter is filled by its name; or else the first with the state, and a later one with the context."""
    runtime = config["configurable"][CONFIG_KEY_RUNTIME]
    known = {"state": state, "context": runtime.context, "runtime": runtime, "config": config}
    needed = [p.name for p in inspect.signature(prompt).parameters.values() if p.name in known or p.default is p.empty]
    return prompt(*(known.get(name, runtime.context if at else state) for at, name in enumerate(needed)))
