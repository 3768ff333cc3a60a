"""The route that asks a question again, as it was or in other words. It never drops a later turn."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter
from langchain_core.messages import BaseMessage
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from unfray.errors import InputError
from unfray.messages.marks import calls_of, marks_of
from unfray.messages.media import is_document, media_kind
from unfray.runtime.checkpointers import thread_of
from unfray.server.background import BackgroundRuns, RunRequest
from unfray.server.codes import CodedError
from unfray.server.identity import checked_thread_id
from unfray.server.route_class import caller
from unfray.server.runs import described_run, graph_for
from unfray.server.served import ServedGraph
from unfray.store import ThreadStore
from unfray.sync_bridge import offload, run_sync
from unfray.text import well_formed

_LONGEST_ANSWER = 20  # messages that may be replaced


class Retry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    position: Annotated[StrictInt, Field(ge=0, le=10**9, description="Of the question.")]
    message_id: str = Field(description="Of the question, so that a thread that has changed is noticed.")
    text: str | None = Field(None, description="In place of its words. Its attachments stay.")
    fork_id: str | None = Field(None, description="Ask in this new thread, which holds all before the question.")
    graph: str | None = Field(None, description="By default that of the thread.")


def add_retry_route(
    router: APIRouter, store: ThreadStore, graphs: Mapping[str, ServedGraph], runs: BackgroundRuns
) -> None:
    @router.post("/threads/{thread_id}/retry", status_code=202)
    async def retry_question(thread_id: str, body: Retry) -> dict[str, Any]:
        """Start a background run on a question of the thread.

        Without `fork_id`, the new turn replaces the old one, which must be the last and must have called no tool.
        """
        stored_id, target = caller().stored(thread_id), checked_thread_id(body.fork_id or thread_id)
        question = _asked_again(await offload(_question_in, store, stored_id, body), well_formed(body.text))
        served = await graph_for(stored_id, body.graph, store, graphs, runs)
        if (await offload(store.info, stored_id)).kind not in (
            "",
            "agent",
        ) or "messages" not in served.input_model.model_fields:
            raise InputError("Only a chat's question can be asked again.")
        prepare = partial(offload, _make_way, store, stored_id, body.fork_id and caller().stored(target), body)
        run = await runs.start(RunRequest(served, target, {"messages": [question]}, prepare=prepare))
        return {"thread_id": target, **described_run(run)}


def _make_way(store: ThreadStore, stored_id: str, fork_id: str | None, body: Retry) -> None:
    """The question is looked for again, now that no other background run can start."""
    _question_in(store, stored_id, body)
    if fork_id:
        store.fork(stored_id, fork_id, body.position)
    else:
        store.rewind(stored_id)


def _question_in(store: ThreadStore, stored_id: str, body: Retry) -> BaseMessage:
    size = store.info(stored_id).messages
    wanted = range(body.position, min(size, body.position + 1 + _LONGEST_ANSWER))
    found = list(run_sync(thread_of(store, stored_id).read(wanted)).values())
    if not found or found[0].id != body.message_id or found[0].type != "human":
        raise CodedError(409, "thread_changed", "The thread has no such question at that position. Read it again.")
    is_only_answer = wanted.stop == size and not any(each.type == "human" or calls_of(each) for each in found[1:])
    if not (body.fork_id or is_only_answer):
        raise CodedError(409, "thread_changed", "Later turns or tool calls would be lost. Give a fork_id.")
    return found[0]


def _asked_again(question: BaseMessage, text: str | None) -> BaseMessage:
    """It keeps its id, so that forgetting it erases its earlier wording too. What a provider refused is tried anew."""
    kept = ("attached", "timestamp") if text is None else ("attached",)
    marks = {name: value for name, value in question.response_metadata.items() if name in kept}
    content: Any = question.content if text is None else text
    if text is not None and (files := _files_of(question)):
        content = [*([{"type": "text", "text": text}] if text.strip() else []), *files]
    elif text is not None and not text.strip():
        raise InputError("text is empty.")
    return question.model_copy(update={"content": content, "response_metadata": marks})


def _files_of(question: BaseMessage) -> list[Any]:
    """A text file that the server did not attach is known by its form, unless it stands first, where typed words do."""
    parts = [] if isinstance(question.content, str) else question.content
    if names := marks_of(question).get("attached"):
        return [part for at, part in enumerate(parts) if media_kind(part) or at >= len(parts) - len(names)]
    return [p for at, p in enumerate(parts) if media_kind(p) or (at and isinstance(p, dict) and is_document(p))]
