"""One hook of one middleware, in its sync and async forms."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware

from unfray.sync_bridge import call_sync_or_async, run_sync

R = TypeVar("R")
T = TypeVar("T")


@dataclass(frozen=True)
class Hook:
    middleware: AgentMiddleware[Any, Any, Any]
    name: str
    blocking: Callable[..., Any] | None
    waiting: Callable[..., Awaitable[Any]] | None

    @property
    def node(self) -> str:
        return f"{self.middleware.name}.{self.name}"

    @property
    def jumps(self) -> list[str]:
        """Where it has declared that it can jump to."""
        return getattr(self.blocking, "__can_jump_to__", None) or getattr(self.waiting, "__can_jump_to__", [])

    async def wrap(self, request: R, handler: Callable[[R], Awaitable[Any]]) -> Any:
        """LangChain's own error says so if the form that this run needs is missing."""
        blocking, waiting = getattr(self.middleware, self.name), getattr(self.middleware, f"a{self.name}")
        return await call_sync_or_async(
            lambda: blocking(request, lambda inner: run_sync(handler(inner))), lambda: waiting(request, handler)
        )


def hooks_named(name: str, middleware: Sequence[AgentMiddleware[Any, Any, Any]]) -> list[Hook]:
    hooks = (Hook(each, name, _own(each, name), _own(each, f"a{name}")) for each in middleware)
    return [hook for hook in hooks if hook.blocking or hook.waiting]


async def through(hooks: Sequence[Hook], innermost: Callable[[R], Awaitable[T]], request: R) -> T:
    """The first hook is the outermost."""
    if not hooks:
        return await innermost(request)
    result: T = await hooks[0].wrap(request, partial(through, hooks[1:], innermost))
    return result


def _own(middleware: AgentMiddleware[Any, Any, Any], method: str) -> Any:
    is_inherited = getattr(type(middleware), method) is getattr(AgentMiddleware, method)
    return None if is_inherited else getattr(middleware, method)
