"""The agent's state joined with a user's own fields."""

from typing import Any, get_type_hints

from langgraph.channels import LastValue
from langgraph.graph import StateGraph
from typing_extensions import TypedDict, is_typeddict

from unfray.errors import ConfigError
from unfray.nodes.state import AgentOutput, AgentState
from unfray.runtime.channels import LastWins


def agent_builder(state_schema: type | None, context_schema: type | None) -> StateGraph[Any, Any, Any, Any]:
    """A builder whose input is `messages` and the user's fields: our own bookkeeping cannot be passed in."""
    if state_schema is not None and not is_typeddict(state_schema):
        raise ConfigError("state_schema must be a TypedDict.")
    ours, theirs = _fields(AgentState), _fields(state_schema) if state_schema else {}
    own = {name: hint for name, hint in theirs.items() if name not in ours}
    for name in theirs.keys() - own.keys() - {"messages", "structured_response"}:
        if theirs[name] != ours[name] or not theirs.keys() >= _fields(AgentOutput).keys():
            raise ConfigError(f"The state field {name!r} is the agent's own. Give yours another name.")
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(
        _schema("AgentState", ours | own),
        context_schema,
        input_schema=_schema("AgentInput", {"messages": ours["messages"]} | own),
        output_schema=_schema("AgentOutput", _fields(AgentOutput) | own),
    )
    for name in own:
        if type(channel := builder.channels.get(name)) is LastValue:
            builder.channels[name] = LastWins(channel.typ, name)
    return builder


def _fields(schema: type) -> dict[str, Any]:
    return get_type_hints(schema, include_extras=True)


def _schema(name: str, fields: dict[str, Any]) -> Any:
    return TypedDict(name, fields, total=False)  # type: ignore[operator]
