"""The fields that memory adds to LangChain's state. They have our agent's names, by which the store knows them."""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr

from unfray.runtime.nesting import MEMORY_FIELDS

_SHOWN = ("summary", "entities")
_INNER = "inner"  # in `fold`


class State(AgentState[Any]):
    summary: NotRequired[Annotated[str, OmitFromInput]]
    entities: NotRequired[Annotated[dict[str, Any], OmitFromInput]]
    fold: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    recalled: NotRequired[Annotated[list[Any], PrivateStateAttr]]


def memory_in(state: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: state[name] for name in (*MEMORY_FIELDS, "recalled") if name in state}
    if _INNER in fields.get("fold", {}):
        fields["fold"] = dict(fields["fold"])
        fields |= fields["fold"].pop(_INNER)
    return fields


def update_for(before: Mapping[str, Any], after: Mapping[str, Any], *, is_nested: bool) -> dict[str, Any]:
    """A sub-agent's result is merged into its parent's state, so there the summary and the entities are private."""
    fields = {name: after[name] for name in (*MEMORY_FIELDS, "recalled") if name in after}
    if is_nested:
        fields["fold"] = fields["fold"] | {_INNER: {name: fields.pop(name) for name in _SHOWN if name in fields}}
    return {name: value for name, value in fields.items() if value != before.get(name)}
