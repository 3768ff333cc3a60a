"""A role's character, actions and memory, and its three steps: observe, think, act."""

import inspect
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from unfray.actions.action import Action, as_action
from unfray.actions.choosing import MEMORIES_SHOWN, choose
from unfray.actions.context import ActionContext, current_context
from unfray.actions.memory import USER, RoleMemory, cause_of
from unfray.actions.queue import ActionQueue, QueuedAction
from unfray.errors import ConfigError
from unfray.messages.convert import to_messages
from unfray.messages.marks import marks_of, text_of
from unfray.models.call import Caller
from unfray.models.endpoint import ModelLike, Models
from unfray.text import Phrase

Cause = str | Action | type[Action]

_CHARACTER = {
    "name": Phrase("Your name is {}.", "你的名字是{}。"),
    "profile": Phrase("You are: {}.", "你的身份：{}。"),
    "goal": Phrase("Your goal: {}.", "你的目标：{}。"),
    "constraints": Phrase("Your constraints: {}.", "你必须遵守：{}。"),
    "description": Phrase("{}.", "{}。"),
}


class BaseRole:
    """All of `Role` but running. Each setting may be an argument, or an attribute of a subclass."""

    name: str = ""
    profile: str = ""
    goal: str = ""
    constraints: str = ""
    description: str = ""
    actions: Sequence[Action | type[Action]] = ()
    watch: Cause | Sequence[Cause] = (USER,)
    mode: Literal["by_order", "react"] = "by_order"
    max_steps: int | None = None
    """The most actions for one message: by default 10 in `react` mode, and 1,000 otherwise."""
    model: ModelLike = None

    _system_prompt: str | None = None
    _todo: Action | None = None

    def __init_subclass__(cls) -> None:
        if stray := sorted(vars(cls).keys() & {"_observe", "_think", "_act"}):
            raise ConfigError(f"{cls.__name__}.{stray[0]} would never be called. Name it {stray[0][1:]}.")

    def __init__(self, name: str | None = None, **settings: Any) -> None:
        if unknown := [setting for setting in settings if setting[0] == "_" or not hasattr(type(self), setting)]:
            raise ConfigError(f"A role has no setting {unknown[0]!r}.")
        for setting, value in settings.items():
            setattr(self, setting, value)
        self.name = name or self.name or self.profile or type(self).__name__
        if self.mode not in ("by_order", "react"):
            raise ConfigError(f"mode must be 'by_order' or 'react', not {self.mode!r}.")
        if self.max_steps is not None and self.max_steps < 1:
            raise ConfigError(f"max_steps must be at least 1, not {self.max_steps}.")
        self.actions = list(map(as_action, self.actions))
        self._resolved = self.model, Models(self.model)

    @property
    def system_prompt(self) -> str:
        """What every action's model is told first. Until it is set, it follows the role's character."""
        given = {name: text.strip().rstrip(".。") for name in _CHARACTER if (text := getattr(self, name))}
        like = " ".join(given.values())
        sentences = (_CHARACTER[name].like(like).format(text) for name, text in given.items())
        return self._system_prompt or "\n".join(sentences)

    @system_prompt.setter
    def system_prompt(self, text: str) -> None:
        self._system_prompt = text

    def set_actions(self, actions: Iterable[Action | type[Action]]) -> None:
        """The role's actions; or during a run, those that are left for this run."""
        if context := _running(self):
            context.queue.replace(map(as_action, actions))
        else:
            self.actions = list(map(as_action, actions))

    def set_todo(self, action: Action | type[Action]) -> None:
        """Take this action next. Before a run in order, the actions that follow it in the list come after."""
        if context := _running(self):
            context.queue.add_first(as_action(action))
        else:
            self._todo = next((own for own in _actions_of(self) if type(own) is action), None) or as_action(action)

    def get_memories(self, k: int = 0, *, cause: Cause | None = None) -> list[BaseMessage]:
        """The last `k` messages, oldest first, or all for 0; with `cause`, only those that this action made."""
        memory = context.memory if (context := _running(self)) else self._stored()
        return memory.latest(k, None if cause is None else _name_of(cause))

    def add_memory(self, message: Any) -> None:
        """Remember a text or a message, which no other role hears."""
        if context := _running(self):
            context.memory.notes.extend(to_messages(message))
        else:
            self._store(to_messages(message))

    def observe(self, news: list[BaseMessage]) -> Any:
        """Which of the others' new messages to take in. If any, the role goes on to think."""
        watched = set(map(_name_of, [self.watch] if isinstance(self.watch, str | Action | type) else self.watch))

        def is_for_me(message: BaseMessage) -> bool:
            marks = marks_of(message)
            return marks["to"] == self.name if "to" in marks else cause_of(message) in watched

        return list(filter(is_for_me, news))

    def think(self) -> Any:
        """The next action, or None to rest: whichever is queued, or in `react` mode the model's choice."""
        if (context := _running(self)) and context.queue.items:
            return context.queue.pop()
        if self.mode != "react":
            return None
        memories = self.get_memories(MEMORIES_SHOWN)
        return choose(_actions_of(self), memories, role=self.name, character=self.system_prompt)

    def act(self, action: Action) -> Any:
        """Run the action on the latest memory, and give what is to be remembered and passed on."""
        latest, wanted = self.get_memories(1)[0], inspect.signature(action.run).parameters.values()
        wants_text = any(parameter.annotation in (str, "str") for parameter in islice(wanted, 1))
        return action.run(text_of(latest) if wants_text else latest)

    def _stored(self) -> RoleMemory:
        """Its memory outside a run."""
        return RoleMemory()

    def _store(self, messages: list[BaseMessage]) -> None:
        raise ConfigError("This role has no memory outside a run.")


def context_for(
    role: BaseRole, caller: Caller, memory: RoleMemory, queued: Iterable[QueuedAction] = ()
) -> ActionContext:
    """What a role and its actions work with in one step."""
    if role._resolved[0] is not role.model:
        role._resolved = role.model, Models(role.model)
    return ActionContext(caller, role._resolved[1], role, memory, ActionQueue(_actions_of(role), queued))


def opening_actions(role: BaseRole) -> list[Action]:
    """Those with which a role sets out when it wakes. This uses up what `set_todo` chose."""
    first, role._todo, actions = role._todo, None, _actions_of(role)
    if not (first or actions) and _overrides(role, "act") and not _overrides(role, "think"):
        first = Action(role.name)  # its own act is all that it does
    start = actions.index(first) + 1 if first in actions else 0
    rest = actions[start:] if role.mode == "by_order" else []
    return [first, *rest] if first else rest


def can_act(role: BaseRole) -> bool:
    return bool(role.actions or role._todo) or any(_overrides(role, step) for step in ("observe", "think", "act"))


def _running(role: BaseRole) -> ActionContext | None:
    context = current_context()
    return context if context and context.role is role else None


def _actions_of(role: BaseRole) -> list[Action]:
    """A user may assign classes to `actions` at any time."""
    role.actions = actions = list(map(as_action, role.actions))
    return actions


def _overrides(role: BaseRole, step: str) -> bool:
    return getattr(type(role), step) is not getattr(BaseRole, step) or step in vars(role)


def _name_of(cause: Cause) -> str:
    return cause if isinstance(cause, str) else cause.name
