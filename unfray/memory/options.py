"""The settings of memory, and how they share out a budget."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from langchain_core.embeddings import Embeddings

from unfray.errors import ConfigError
from unfray.models.endpoint import Endpoint, ModelLike
from unfray.models.tokens import TokenEstimator

SMALLEST_BUDGET = 32


@dataclass(frozen=True)
class Memory:
    """How much of a conversation the model is given, and what becomes of the rest."""

    max_tokens: int | None = None
    """The whole request. By default the model's window, less room to answer."""
    max_messages: int | None = None
    """The last-N window. System messages do not count, and a call is never parted from its results."""
    summary: bool = True
    entities: bool = False
    recall: bool = True
    embeddings: Embeddings | None = None
    """Adds meaning to keyword recall."""
    model: ModelLike = None
    """Who writes the summary and the entities. By default the agent's model."""
    scope: Literal["thread", "user"] = "thread"
    """What recall covers: this thread, or all those of the run's `user_id`."""

    def __post_init__(self) -> None:
        if self.max_tokens is not None and self.max_tokens < SMALLEST_BUDGET:
            raise ConfigError(f"The token budget must be at least {SMALLEST_BUDGET}, not {self.max_tokens}.")
        if self.max_messages is not None and self.max_messages < 1:
            raise ConfigError(f"The message window must be at least 1, not {self.max_messages}.")
        if self.scope not in ("thread", "user"):
            raise ConfigError(f"The scope is 'thread' or 'user', not {self.scope!r}.")


def page_of(memory: Memory, endpoint: Endpoint) -> tuple[int, TokenEstimator]:
    """The tokens that a history tool's result may take, and the estimator that counts them."""
    return min(endpoint.budget_within(memory.max_tokens) // 5, 4000), endpoint.estimator


class Shares(NamedTuple):
    """The most tokens that each part of a request may take."""

    free: int  # all of the budget that the prompt and the tools leave
    summary: int
    entities: int
    recalled: int
    recent: int  # in a running conversation; what recalled turns leave unused is free for the turn in hand

    @classmethod
    def of(cls, free: int, memory: Memory, endpoint: Endpoint) -> "Shares":
        summary = min(free // 8, 200 if endpoint.embedded else 1000) if memory.summary else 0
        entities = min(free // 8, 800) if memory.entities else 0
        # No provider has recalled turns in its cache, and the embedded model reads slowly.
        recalled = (300 if endpoint.embedded else 3500) if memory.recall else 0
        return cls(free, summary, entities, recalled, free - summary - entities - min(recalled, free * 3 // 8))
