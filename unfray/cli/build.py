"""From flags to a store, a model and an agent."""

import json
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

import unfray
from unfray.cli.flags import AgentFlags, MemoryFlags, ModelFlags, StoreFlags
from unfray.errors import ConfigError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from unfray.graphs import ThreadGraph


def new_thread() -> str:
    """Short enough to type."""
    return os.urandom(4).hex()


def open_store(flags: StoreFlags) -> "unfray.ThreadStore":
    return unfray.ThreadStore(flags.db, flags.key)


def open_for(flags: StoreFlags, user_id: str | None, thread: str) -> "unfray.ThreadStore":
    """The store, unless a user is named and the thread is another's."""
    from unfray.store import users
    from unfray.store.branch import Branch

    store = open_store(flags)
    if user_id is not None:
        users.name_of(user_id)  # a blank one is an error, whoever owns the thread
        Branch(store, thread).require_owner(user_id)
    return store


def state_of(store: "unfray.ThreadStore", thread: str) -> dict[str, Any]:
    try:
        return store.state(thread)
    except LookupError:
        return {}


def has_ended(store: "unfray.ThreadStore", thread: str) -> bool:
    """Whether there is such a thread, and its last run came to its end."""
    from unfray.runtime.checkpointers import thread_of
    from unfray.runtime.thread import is_unfinished
    from unfray.sync_bridge import run_sync

    saved = run_sync(thread_of(store, thread).checkpoint())
    return saved is not None and not is_unfinished(saved)


def open_model(flags: ModelFlags) -> "BaseChatModel":
    try:
        extra = json.loads(flags.extra_body or "{}")
    except ValueError:
        extra = None
    if not isinstance(extra, dict):
        raise ConfigError("""--extra-body takes a JSON object, such as '{"enable_thinking": false}'.""")
    return unfray.chat_model(**{**asdict(flags), "extra_body": extra or None})


def memory_of(flags: MemoryFlags, scope: Literal["thread", "user"] = "thread") -> "unfray.Memory":
    from unfray.memory import local_embeddings

    embeddings = local_embeddings() if flags.semantic else None
    return unfray.Memory(
        flags.budget, flags.window, flags.summary, flags.entities, flags.recall, embeddings, scope=scope
    )


def tools_of(flags: AgentFlags) -> dict[str, Any]:
    from unfray.tools.loading import gather_tools

    return gather_tools(
        flags.tools or (), builtin=flags.builtin_tools, files=flags.files, mcp=flags.mcp, skip_failed=True
    )


def open_agent(
    flags: AgentFlags,
    tools: dict[str, Any],
    memory: MemoryFlags,
    model: ModelFlags,
    store: "unfray.ThreadStore",
    scope: Literal["thread", "user"] = "thread",
) -> "ThreadGraph":
    from unfray.runtime.tool_watch import DEFAULT_TIMEOUT
    from unfray.tools.loading import to_approve

    options: dict[str, Any] = {
        "system_prompt": flags.system,
        "language": flags.language,
        "memory": memory_of(memory, scope),
        "checkpointer": store,
        "approve": to_approve(flags.approve or (), tools),
        "max_steps": flags.max_steps,
        "tool_timeout": DEFAULT_TIMEOUT if flags.tool_timeout is None else flags.tool_timeout,
    }
    unfray.create_agent(None, list(tools.values()), **options)  # a wrong flag is told before any download
    return unfray.create_agent(open_model(model), list(tools.values()), **options)
