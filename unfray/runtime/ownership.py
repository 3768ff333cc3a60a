"""Whose run this is, and whether the thread is theirs."""

from langchain_core.runnables import RunnableConfig

from unfray.errors import ConfigError
from unfray.memory.clock import zone_in
from unfray.memory.transcript import Transcript
from unfray.runs import Run
from unfray.sync_bridge import offload

USER_SCOPE = "__unfray_user_scope"  # in the `configurable` of a graph whose memory covers a user's threads


async def refuse_other_user(transcript: Transcript, config: RunnableConfig) -> None:
    """For any graph. By itself, a `user_id` gives a thread no owner: programs pass one for their own ends."""
    if transcript.branch and (user_id := config["configurable"].get("user_id")) is not None:
        await offload(transcript.branch.require_owner, user_id)


async def claim_thread(transcript: Transcript, config: RunnableConfig, run: Run) -> None:
    """For a graph with user scope: the thread becomes the run's user's, unless it is already."""
    if run.has_claimed_thread:
        return
    user_id, temporary = config["configurable"].get("user_id"), config["configurable"].get("temporary") or False
    if not transcript.branch:
        raise ConfigError('Memory(scope="user") needs a ThreadStore as the checkpointer, and the default durability.')
    if user_id is None:
        raise ConfigError('Memory(scope="user") needs a user. Pass a "user_id" beside the "thread_id" in configurable.')
    if not isinstance(temporary, bool):
        raise ConfigError(f"temporary is True or False, not {repr(temporary)[:40]}.")
    zone_in(config)  # an unknown one is refused before the input is saved
    await offload(transcript.branch.claim, user_id, temporary=temporary)
    run.has_claimed_thread = True
