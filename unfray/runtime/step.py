"""A coroutine as a LangGraph node that serves sync and async runs."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt

from unfray.errors import InputError
from unfray.models.redaction import redact, with_redaction
from unfray.runs import run_of
from unfray.sync_bridge import insistent, run_sync
from unfray.upstream import CONFIG_KEY_TASK_ID, RunnableCallable

Node: TypeAlias = Runnable[Any, Any]

LAST_STEP = "__unfray_last_step"


@dataclass
class LastStep:
    """What the node that returned last gave, for the run's wrapper."""

    task_id: str = ""
    update: Any = None


def node(step: Callable[[Any, RunnableConfig], Awaitable[Any]]) -> Node:
    async def run(state: Any, config: RunnableConfig) -> Any:
        run_of(config).check()
        try:
            update = await step(state, with_redaction(config))
        except GraphInterrupt:
            run_of(config).paused = True
            raise
        except Exception as error:
            redact(error)  # LangGraph saves it, and shows it to whoever streams the run
            raise
        if last := config.get("configurable", {}).get(LAST_STEP):
            last.task_id, last.update = config["configurable"][CONFIG_KEY_TASK_ID], update
        return update

    def blocking(state: Any, config: RunnableConfig) -> Any:
        return run_sync(run(state, config))

    async def waiting(state: Any, config: RunnableConfig) -> Any:
        return await insistent(run(state, config))

    return RunnableCallable(blocking, waiting, name=step.__name__, trace=False)


@contextmanager
def undone_if_refused(
    config: RunnableConfig, last: str, new: Sequence[BaseMessage], before: dict[str, Any]
) -> Iterator[None]:
    """Input is saved before a node can refuse it, and would be refused in every later run. So it is taken back."""
    try:
        yield
    except InputError:
        run_of(config).salvage = last, before | {"messages": [RemoveMessage(id=str(message.id)) for message in new]}
        raise
