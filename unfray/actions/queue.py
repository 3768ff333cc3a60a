"""The actions that a role has yet to take. They are kept as plain data, so that a checkpoint can hold them."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from typing_extensions import TypedDict

from unfray.errors import ConfigError, StoreError


class Named(Protocol):
    name: str


A = TypeVar("A", bound=Named)

_classes: dict[str, type] = {}


class QueuedAction(TypedDict, total=False):
    own: int  # its index among the role's actions. Any other action has the two fields below
    kind: str  # its class's module and name
    attributes: dict[str, Any]


def register(action_class: type) -> None:
    """Let queued actions of this class be loaded. A checkpoint can name no other class."""
    _classes[_stored_name(action_class)] = action_class


class ActionQueue(Generic[A]):
    """A role's queue during one step."""

    def __init__(self, own: Sequence[A] = (), items: Iterable[QueuedAction] = ()) -> None:
        self.items = list(items)
        self._own = own
        self._added = 0  # how many of the items this step has put in front

    def add_next(self, actions: Iterable[A]) -> None:
        """Before those of earlier steps, but after those that this step has added."""
        new = list(map(self.pack, actions))
        self.items[self._added : self._added] = new
        self._added += len(new)

    def add_first(self, action: A) -> None:
        self.items.insert(0, self.pack(action))

    def replace(self, actions: Iterable[A]) -> None:
        self.items, self._added = list(map(self.pack, actions)), 0

    def pop(self) -> A:
        return self.unpack(self.items.pop(0))

    def pack(self, action: A) -> QueuedAction:
        if action in self._own:
            return {"own": self._own.index(action)}
        attributes = {name: value for name, value in vars(action).items() if name != "_own_models"}
        if not isinstance(attributes.get("model"), str | None) or attributes.get("result"):
            raise ConfigError(f"To be queued, {action.name} must have its model and result as attributes of its class.")
        return {"kind": _stored_name(type(action)), "attributes": attributes}

    def unpack(self, item: QueuedAction) -> A:
        try:
            if "own" in item:
                return self._own[int(item["own"])]
            action: A = object.__new__(_classes[item["kind"]])
        except LookupError:
            wanted = item.get("kind") or f"one at index {item.get('own')} of the role's actions"
            raise StoreError(f"The thread has a queued action that this program does not define: {wanted}.") from None
        vars(action).update(item["attributes"])
        return action


def _stored_name(action_class: type) -> str:
    return f"{action_class.__module__}.{action_class.__qualname__}"
