"""A sync method, such as `step`, runs its async twin, which a user's subclass may have replaced."""

from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

from unfray.sync_bridge import call_user_code

P = ParamSpec("P")
T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

_ours: set[object] = set()


def overridable(method: Method) -> Method:
    """Mark our own method, which waits only through the bridge and so needs no event loop."""
    _ours.add(method)
    return method


async def call_overridable(method: Callable[P, Awaitable[T]], *args: P.args, **kw: P.kwargs) -> T:
    """Call a bound method. If a user has replaced ours, theirs gets an event loop."""
    if getattr(method, "__func__", None) in _ours:
        return await method(*args, **kw)
    return await call_user_code(lambda: method(*args, **kw))
