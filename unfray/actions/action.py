"""`Action`: a small unit of work."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, overload

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from unfray.actions.context import ActionContext, current_context
from unfray.actions.queue import register
from unfray.errors import ConfigError
from unfray.memory.asking import ask, ask_for
from unfray.memory.pieces import lines
from unfray.messages.marks import text_of
from unfray.models.call import Caller
from unfray.models.endpoint import ModelLike, Models
from unfray.sync_bridge import run_sync
from unfray.text import filled

T = TypeVar("T", bound=BaseModel)


class Action:
    """Give it a `prompt`, or override `run` with any code, sync or async. Keyword arguments become attributes.

    The prompt may hold `{input}`, the role's latest memory; `{memory}`, all of it; and any attribute's name.
    """

    name: str = "Action"
    description: str = ""
    prompt: str = ""
    result: type[BaseModel] | None = None
    model: ModelLike = None
    """By default the role's."""

    def __init__(self, name: str | None = None, **attributes: Any) -> None:
        vars(self).update(attributes | ({"name": name} if name else {}))

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        cls.description = vars(cls).get("description") or (cls.__doc__ or "").strip()
        register(cls)

    def run(self, message: BaseMessage | str) -> Any:
        """What it returns enters the role's memory: a text, a message, a pydantic object or other data."""
        if not self.prompt:
            raise ConfigError(f"The action {self.name} needs a prompt, or a run method of its own.")
        said = message if isinstance(message, str) else text_of(message)
        values = {name: getattr(self, name) for name in dir(self) if f"{{{name}}}" in self.prompt}
        values["input"] = said
        if "{memory}" in self.prompt:  # which reads the whole thread
            values["memory"] = "\n".join(lines(context_of(self).memory.latest()))
        placed = "{input}" in self.prompt or "{memory}" in self.prompt
        return run_sync(self._ask([filled(self.prompt, values), "" if placed else said], self.result))

    @overload
    def ask(self, *prompt: str, result: type[T]) -> T: ...
    @overload
    def ask(self, *prompt: str) -> str: ...
    def ask(self, *prompt: str, result: type[T] | None = None) -> T | str:
        """The model's answer, under the role's system prompt; with `result`, as a validated object."""
        return run_sync(self._ask(list(prompt), result))

    @overload
    async def aask(self, *prompt: str, result: type[T]) -> T: ...
    @overload
    async def aask(self, *prompt: str) -> str: ...
    async def aask(self, *prompt: str, result: type[T] | None = None) -> T | str:
        return await self._ask(list(prompt), result)

    def queue(self, *actions: "Action | type[Action]") -> None:
        """Have the role take these next, in this order, before whatever else it had in mind."""
        _required_context(self).queue.add_next(map(as_action, actions))

    @property
    def role(self) -> Any:
        """The `Role` that is running it."""
        return _required_context(self).role

    @property
    def _scene(self) -> ActionContext:
        return context_of(self)

    @property
    def _models(self) -> Models:
        return context_of(self).models

    @cached_property
    def _own_models(self) -> Models:
        return Models(self.model)

    async def _ask(self, parts: list[str], result: type[T] | None) -> T | str:
        context = context_of(self)
        system = context.role.system_prompt if context.role else ""
        if not result:
            return await ask(context.caller, context.models, system, *parts)
        if not (isinstance(result, type) and issubclass(result, BaseModel)):
            raise ConfigError("result must be a pydantic model class.")
        return await ask_for(result, context.caller, context.models, system, *parts)


register(Action)  # stored threads name it by this module, so it cannot move


def as_action(given: Action | type[Action]) -> Action:
    action = given() if isinstance(given, type) else given
    if not isinstance(action, Action):
        raise ConfigError(f"A role's action is an Action or a subclass of it, not a {type(action).__name__}.")
    return action


def context_of(action: Action) -> ActionContext:
    """That of the step in hand, with the action's own model if it has one. An action may also run by itself."""
    if not (context := current_context()):
        return ActionContext(Caller({}), action._own_models)
    return context if action.model is None else replace(context, models=action._own_models)


def _required_context(action: Action) -> ActionContext:
    if not (context := current_context()):
        raise ConfigError(f"The action {action.name} is not being run by a role.")
    return context
