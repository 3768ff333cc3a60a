"""One play's task and roles, and its transcript as each side sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from langchain_core.messages import BaseMessage

from unfray.messages.marks import is_accepted, marks_of, side_of, text_of
from unfray.roleplay import prompts
from unfray.text import Phrase, filled, language_rule

Side = Literal["assistant", "user"]
SIDES: tuple[Side, ...] = ("assistant", "user")

_RECENT_TURNS = 24


@dataclass(frozen=True)
class Script:
    task: str
    assistant_role: str
    user_role: str
    like: str  # a text in the play's language
    language: str | None = None
    plan: Sequence[str] = ()

    @property
    def rule(self) -> str:
        return language_rule(self.language) if self.language else ""

    def say(self, words: Phrase | str, **values: object) -> str:
        known = {"task": self.task, "assistant_role": self.assistant_role, "user_role": self.user_role}
        return filled(words if isinstance(words, str) else words.like(self.like), known | values)

    def prompt(self, side: Side, own: str | None = None) -> str:
        """A side's system message. It holds the task even where a prompt of the user's own leaves that out."""
        parts = [self.say(own or (prompts.USER if side == "user" else prompts.ASSISTANT))]
        if self.task not in parts[0]:
            parts.append(self.say(prompts.TASK))
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(self.plan, 1))
        return "\n\n".join(filter(None, [*parts, steps and self.say(prompts.PLAN, plan=steps), self.rule]))


def other_than(side: Side) -> Side:
    return "user" if side == "assistant" else "assistant"


def is_interrupted(message: BaseMessage) -> bool:
    """Whether it is what was shown of a turn before the run stopped."""
    return "interrupted" in marks_of(message)


def turns_of(side: Side, messages: Sequence[BaseMessage]) -> list[str]:
    return [text_of(message) for message in messages if side_of(message) == side and is_accepted(message)]


def last_turn(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    return next(filter(is_accepted, reversed(messages)), None)


def turn_start(messages: Sequence[BaseMessage]) -> int:
    """Where the turn in hand begins: after the last accepted one."""
    return next(_accepted_from_end(messages), -1) + 1


def recent_turns(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """As far back as the referee looks. These messages never leave the state."""
    return messages[next(islice(_accepted_from_end(messages), _RECENT_TURNS - 1, None), 0) :]


def faults_in_turn(messages: Sequence[BaseMessage]) -> set[str]:
    """What the speaker has been corrected for since the last accepted turn."""
    return {marks["fault"] for marks in map(marks_of, messages[turn_start(messages) :]) if "fault" in marks}


def _accepted_from_end(messages: Sequence[BaseMessage]) -> Iterator[int]:
    return (at for at in reversed(range(len(messages))) if is_accepted(messages[at]))
