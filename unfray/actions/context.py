"""What an action finds around it while it runs. Actions and roles hold no state of a run, so runs can share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from unfray.actions.memory import RoleMemory
from unfray.actions.queue import ActionQueue
from unfray.models.call import Caller
from unfray.models.endpoint import Models

_current: ContextVar["ActionContext | None"] = ContextVar("unfray_action_context", default=None)


@dataclass(frozen=True)
class ActionContext:
    caller: Caller
    models: Models
    role: Any = None  # of the user's own class, if a role is at work
    memory: RoleMemory = field(default_factory=RoleMemory)
    queue: ActionQueue[Any] = field(default_factory=ActionQueue)

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def current_context() -> ActionContext | None:
    return _current.get()
