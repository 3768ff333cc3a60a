"""`Action`: a small unit of work."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from unfray.actions.scene import Scene, current
from unfray.errors import ConfigError
from unfray.memory.asking import ask, ask_for
from unfray.memory.pieces import lines
from unfray.messages.marks import text_of
from unfray.models.call import Caller
from unfray.models.endpoint import ModelLike, Models
from unfray.sync_bridge import run_sync
from unfray.text import filled

if TYPE_CHECKING:
    from unfray.actions.actor import Actor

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

    _kinds: ClassVar[dict[str, type["Action"]]] = {}

    def __init__(self, name: str | None = None, **attributes: Any) -> None:
        vars(self).update(attributes | ({"name": name} if name else {}))

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        cls.description = vars(cls).get("description") or (cls.__doc__ or "").strip()
        Action._kinds[f"{cls.__module__}.{cls.__qualname__}"] = cls

    def run(self, message: BaseMessage | str) -> Any:
        """What it returns enters the role's memory: a text, a message, a pydantic object or other data."""
        if not self.prompt:
            raise ConfigError(f"The action {self.name} needs a prompt, or a run method of its own.")
        said = message if isinstance(message, str) else text_of(message)
        values = {name: getattr(self, name) for name in dir(self) if f"{{{name}}}" in self.prompt}
        values |= {"input": said, "memory": "\n".join(lines(self._scene.memory))}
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
        scene, data = self._scene, list(map(self.role._packed, actions))
        scene.queue[scene.queued : scene.queued] = data
        scene.queued += len(data)

    @property
    def role(self) -> "Actor":
        if (role := self._scene.role) is None:
            raise ConfigError(f"The action {self.name} is not being run by a role.")
        return role

    @property
    def _scene(self) -> Scene:
        return current() or Scene(Caller({}), self._own_models)

    @property
    def _models(self) -> Models:
        return self._scene.models if self.model is None else self._own_models

    @cached_property
    def _own_models(self) -> Models:
        return Models(self.model)

    async def _ask(self, parts: list[str], result: type[T] | None) -> T | str:
        scene = self._scene
        system = scene.role.system_prompt if scene.role else ""
        if not result:
            return await ask(scene.caller, self._models, system, *parts)
        if not (isinstance(result, type) and issubclass(result, BaseModel)):
            raise ConfigError("result must be a pydantic model class.")
        return await ask_for(result, scene.caller, self._models, system, *parts)


Action._kinds[f"{__name__}.Action"] = Action
