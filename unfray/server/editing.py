"""The routes that change a thread: rename, fork, rewind, forget and delete."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from unfray.runs import new_thread_id
from unfray.server.background import BackgroundRuns
from unfray.server.identity import checked_thread_id
from unfray.server.route_class import caller
from unfray.server.threads import described, json_response
from unfray.store import ThreadStore
from unfray.store.threads import LONGEST_TITLE
from unfray.sync_bridge import offload


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Renaming(_Body):
    title: str = Field(max_length=LONGEST_TITLE, description="With an empty one, the first question is the title.")


class Fork(_Body):
    id: str | None = Field(default=None, description="Of the new thread. By default a random one.")
    at: StrictInt | str | None = Field(default=None, description="How many messages to copy, or the id of the last.")


class Rewind(_Body):
    turns: Annotated[StrictInt, Field(ge=1)] = 1


def add_editing_routes(router: APIRouter, store: ThreadStore, runs: BackgroundRuns) -> None:
    async def require_idle(thread_id: str) -> None:
        """The change would otherwise wait for the run, which may be a whole book."""
        await runs.require_idle(caller().stored(thread_id))

    @router.patch("/threads/{thread_id}")
    def rename_thread(thread_id: str, body: Renaming) -> Response:
        store.rename(caller().stored(thread_id), body.title)
        return json_response(described(store.info(caller().stored(thread_id))))

    @router.post("/threads/{thread_id}/fork", status_code=201)
    def fork_thread(thread_id: str, body: Fork = Fork()) -> Response:  # noqa: B008 (FastAPI copies it)
        new_id = caller().stored(checked_thread_id(body.id or new_thread_id()))
        store.fork(caller().stored(thread_id), new_id, body.at)
        return json_response(described(store.info(new_id)), 201)

    @router.post("/threads/{thread_id}/rewind", dependencies=[Depends(require_idle)])
    def rewind_thread(thread_id: str, body: Rewind = Rewind()) -> Response:  # noqa: B008
        """Take back the last turns, and give their messages as `removed`."""
        removed = store.rewind(caller().stored(thread_id), body.turns)
        return json_response(described(store.info(caller().stored(thread_id))) | {"removed": removed})

    @router.delete(
        "/threads/{thread_id}/messages/{message_id:path}", status_code=204, dependencies=[Depends(require_idle)]
    )
    def forget_message(thread_id: str, message_id: str) -> None:
        """Erase a message for good, also from summaries, forks and the user's memory."""
        store.forget(caller().stored(thread_id), message_id)

    @router.delete("/threads/{thread_id}", status_code=204)
    async def delete_thread(thread_id: str) -> None:
        """Its background run is cancelled first."""
        stored_id = (await offload(store.info, caller().stored(thread_id))).id
        await runs.cancel(stored_id)
        await offload(store.delete, stored_id)
