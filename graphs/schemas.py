"""The agent's state joined with a user's own fields."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from langgraph.channels import LastValue
from langgraph.graph import StateGraph
from typing_extensions import TypedDict, is_typeddict

from unfray.errors import ConfigError
from unfray.nodes.state import AgentOutput, AgentState
from unfray.runtime.channels import LastWins

_OUR_TYPES: dict[str, Any] = {
    "usage": Mapping,
    "fold": Mapping,
    "turn": Mapping,
    "entities": Mapping | None,
    "draft": Mapping | None,
    "summary": str | None,
    "recalled": list,
    "messages_offset": int,
}


class _OurField(LastWins):
    """A hook or a tool that writes another type under its name did not mean this field, and is ignored."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update([value for value in values if isinstance(value, _OUR_TYPES[self.key])])


def agent_builder(schemas: Sequence[type], context_schema: type | None) -> StateGraph[Any, Any, Any, Any]:
    """A builder whose input is `messages` and the user's fields, but neither our bookkeeping nor their private ones."""
    ours, own = _fields(AgentState), {}
    private: dict[str, set[str]] = {"input": set(), "output": set()}
    for schema in schemas:
        for name, hint in _own_fields(schema).items():
            own[name] = hint
            for side, names in private.items():
                if _is_left_out(hint, side):
                    names.add(name)
    taken, given = ({name: own[name] for name in own if name not in private[side]} for side in ("input", "output"))
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(
        _schema("AgentState", ours | own),
        context_schema,
        input_schema=_schema("AgentInput", {"messages": ours["messages"]} | taken),
        output_schema=_schema("AgentOutput", _fields(AgentOutput) | given),
    )
    for name in (*own, "structured_response"):
        if type(channel := builder.channels.get(name)) is LastValue:
            builder.channels[name] = LastWins(channel.typ, name)
    builder.channels |= {name: _OurField(ours[name], name) for name in _OUR_TYPES}
    return builder


def _own_fields(schema: type) -> dict[str, Any]:
    if not is_typeddict(schema):
        raise ConfigError("state_schema must be a TypedDict.")
    ours, theirs = _fields(AgentState), _fields(schema)
    for name in (theirs.keys() & ours.keys()) - {"messages", "structured_response"}:
        if theirs[name] != ours[name] or not theirs.keys() >= _fields(AgentOutput).keys():
            raise ConfigError(f"The state field {name!r} is the agent's own. Give yours another name.")
    return {name: hint for name, hint in theirs.items() if name not in ours}


def _is_left_out(hint: Any, side: str) -> bool:
    """Whether it has LangChain's `OmitFromSchema` for that side, of which `PrivateStateAttr` is one."""
    if type(hint).__name__ == "OmitFromSchema":
        return bool(getattr(hint, side))
    return get_origin(hint) in (Annotated, Required, NotRequired) and any(_is_left_out(x, side) for x in get_args(hint))


def _fields(schema: type) -> dict[str, Any]:
    return get_type_hints(schema, include_extras=True)


def _schema(name: str, fields: dict[str, Any]) -> Any:
    return TypedDict(name, fields, total=False)  # type: ignore[operator]
