"""`Action`, and the role that chooses one: its character, its memory and its queue."""

from unfray.actions.action import Action
from unfray.actions.memory import cause_of
from unfray.actions.role import BaseRole

__all__ = ["Action", "BaseRole", "cause_of"]
