"""What a graph declares about itself. Its checkpoints carry the name, so a store needs no graph to look it up."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

KIND = "unfray_kind"  # in a run's `configurable`, from where LangGraph copies it into each checkpoint's metadata
OFFSET = "messages_offset"  # the state field that says how much of the transcript has left `messages`


@dataclass(frozen=True)
class GraphKind:
    name: str
    title: tuple[str, ...] = ()  # the path in the state of a thread's title. Without one, it is the first question
    hidden: tuple[str, ...] = ()  # the state fields that no stream shows
    may_branch: bool = False  # whether a history that is sent again, and differs, takes the thread back
    shows_folded: bool = False  # whether `messages` in its results includes those that have left the state


UNDECLARED = GraphKind("", may_branch=True)
AGENT = GraphKind("agent", hidden=("draft",), may_branch=True)
ROLEPLAY = GraphKind("roleplay", shows_folded=True)
TEAM = GraphKind("team", shows_folded=True)
WRITER = GraphKind("writer", title=("order", "topic"))

_BY_NAME = {kind.name: kind for kind in (UNDECLARED, AGENT, ROLEPLAY, TEAM, WRITER)}

# Release 0.1 declared no kind. Its graphs are known by what they alone wrote. An agent may have any further fields.
_WRITTEN_BY = {
    AGENT: ("fold", "turn", "recalled", "usage"),
    ROLEPLAY: ("speaker", "allowed_from", "ending", "usage", "branch:to:begin"),
    TEAM: ("capped", "rounds", "work", "usage", "branch:to:begin"),
    WRITER: ("order", "notes", "outline", "usage", "branch:to:begin"),
}


def kind_named(name: str) -> GraphKind:
    return _BY_NAME.get(name, UNDECLARED)


def kind_of(metadata: Mapping[str, Any], channels: Container[str]) -> GraphKind:
    """The kind of graph that wrote a checkpoint with this metadata and these `channel_versions`."""
    if KIND in metadata:
        return kind_named(metadata[KIND])
    return next((kind for kind, names in _WRITTEN_BY.items() if all(name in channels for name in names)), UNDECLARED)
