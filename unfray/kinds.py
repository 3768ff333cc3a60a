"""What a graph declares about itself. Its checkpoints carry the name, so a store needs no graph to look it up."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

KIND = "unfray_kind"  # in a run's `configurable`, from where LangGraph copies it into each checkpoint's metadata
OFFSET = "messages_offset"  # the state field that says how much of the transcript has left `messages`

Path = tuple[str | int, ...]  # a state field, and the keys that lead to a value within it


@dataclass(frozen=True)
class Derived:
    """A state field that was made of a transcript's first messages, and may quote them."""

    field: str
    read_to: tuple[Path, ...]  # where the state holds the id of the last message that was read for it
    empty: object = None  # its value before any was read
    covers_folded: bool = False  # whether it has read each message that has left the state
    reading: tuple[Path, ...] = ()  # as `read_to`, for a message that it has read in part


@dataclass(frozen=True, eq=False)
class GraphKind:
    name: str
    titles: tuple[Path, ...] = ()  # of a thread, the best first. Without one, it is the first question
    hidden: tuple[str, ...] = ()  # the state fields that no stream shows
    may_branch: bool = False  # whether a history that is sent again, and differs, takes the thread back
    shows_folded: bool = False  # whether `messages` in its results includes those that have left the state
    # For the user's messages as they enter a thread. A step that marked them would have each stored twice.
    input_marks: Mapping[str, Any] = field(default_factory=dict)

    # What must follow the transcript when a thread is rewound or forked. The graph makes a dropped field anew.
    derived: tuple[Derived, ...] = ()  # dropped together, if one knows a message that is gone
    bookkeeping: tuple[str, ...] = ()  # dropped with them, and whenever no checkpoint is older than the cut
    has_exact_marks: bool = False  # whether both may stay even then, as `read_to` tells all that they know
    progress: tuple[str, ...] = ()  # dropped unless the thread is cut just where their checkpoint ended
    revises: bool = False  # whether later turns change or remove earlier messages, which a cut must bring back
    answers: tuple[str, ...] = ()  # they may quote the latest messages

    # What else must follow when a message is forgotten.
    per_turn: tuple[str, ...] = ()  # fields that each turn makes anew, and so are dropped
    positions: tuple[str, ...] = ()  # fields that map names to positions in the transcript
    copies: tuple[str, ...] = ()  # fields and marks that may hold a message's very words, which are blanked
    derived_marks: tuple[str, ...] = ()  # dropped from later messages. The graph makes them anew


AGENT = GraphKind(
    "agent",
    hidden=("draft",),
    may_branch=True,
    derived=(
        Derived("summary", (("fold", "to"),), empty="", covers_folded=True, reading=(("fold", "summarising", 0),)),
        Derived("entities", (("fold", "read"),), empty={}, reading=(("fold", "reading", 0),)),
    ),
    bookkeeping=("fold", "recalled"),
    answers=("draft", "structured_response"),
    per_turn=("recalled",),
)
UNDECLARED = replace(AGENT, name="", hidden=())  # any graph may hold the agent's nodes
_READ_BY_SIDES: tuple[Path, ...] = tuple(
    ("sides", side, "fold", *mark)
    for side in ("user", "assistant")
    for mark in (("to",), ("summarising", 0), ("read",), ("reading", 0))
)
ROLEPLAY = GraphKind(
    "roleplay",
    shows_folded=True,
    input_marks={"side": "user", "person": True, "as_input": True},
    derived=(Derived("sides", _READ_BY_SIDES),),
    has_exact_marks=True,
    progress=("speaker", "rounds", "ending", "stop_reason", "draft", "deliverable", OFFSET),
    answers=("draft", "deliverable"),
    copies=("task", "specified_task", "plan", "opening"),
)
TEAM = GraphKind(
    "team", shows_folded=True, bookkeeping=("seen", "memories", "work"), answers=("work",), positions=("seen",)
)
WRITER = GraphKind(
    "writer",
    titles=(("order", "outline", "title"), ("order", "topic")),
    hidden=("history", "manuscript"),
    progress=("history", "shifts", "offer"),
    revises=True,
    per_turn=(
        *("document", "report", "understood", "cast", "ledger", "affected", "phrases"),
        *("history", "shifts", "offer", "manuscript"),
    ),
    copies=("order", "outline", "notes", "note", "topic", "brief", "edits", "document", "unclear", "undecided"),
    derived_marks=("notes",),
)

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
