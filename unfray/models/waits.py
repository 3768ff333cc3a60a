"""Waiting before a retry, and telling whoever streams the run about it."""

from typing import Literal, TypedDict

from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.runnables import RunnableConfig

from unfray.errors import Fault
from unfray.runs import announce, run_of
from unfray.sync_bridge import call_sync_or_async


class RetryNotice(TypedDict):
    """On the `custom` stream, and as the custom event `retry`."""

    type: Literal["retry"]
    model: str
    fault: str
    seconds: float


async def wait_to_retry(config: RunnableConfig, model: str, fault: Fault, seconds: float) -> None:
    event = RetryNotice(type="retry", model=model, fault=fault.value, seconds=round(seconds, 1))
    announce(config, event)
    if getattr(config.get("callbacks"), "parent_run_id", None):
        await call_sync_or_async(dispatch_custom_event, adispatch_custom_event, "retry", event, config=config)
    await run_of(config).pause(seconds)
