"""The routes about the caller: who they are, their profile, their usage, and deleting them."""

import asyncio
from dataclasses import asdict
from datetime import date

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict

from unfray.server.background import BackgroundRuns
from unfray.server.identity import Identity
from unfray.server.route_class import caller
from unfray.server.threads import json_response, sources_of
from unfray.store import ThreadStore
from unfray.store.usage import COUNTS, TokenCounts
from unfray.sync_bridge import offload


class Correction(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    attribute: str
    value: str


def add_user_routes(router: APIRouter, store: ThreadStore, runs: BackgroundRuns) -> None:
    @router.get("/user")
    def read_user() -> Response:
        return json_response({"id": caller().user_id, "name": caller().name})

    @router.delete("/user", status_code=204)
    async def delete_user() -> None:
        """Delete the caller's threads, memory, profile and usage."""
        identity = caller()
        own = await offload(_threads_of, store, identity)
        running = await offload(runs.log.latest, own)
        await asyncio.gather(*(runs.cancel(name) for name, run in running.items() if run.status == "running"))
        deleted = set(await offload(store.delete_user, identity.user_id))
        for name in (name for name in own if name not in deleted):  # plays, books, and threads of thread scope
            await offload(store.delete, name)

    @router.get("/profile")
    def read_profile() -> Response:
        """What is known of the caller, each fact with its source."""
        facts = store.profile(caller().user_id)
        sources = sources_of(store, (fact.thread_id for fact in facts if fact.thread_id))
        return json_response([asdict(fact) | sources.get(fact.thread_id or "", {"title": None}) for fact in facts])

    @router.put("/profile", status_code=204)
    def correct_fact(body: Correction) -> None:
        store.correct_fact(caller().user_id, body.name, body.attribute, body.value)

    @router.delete("/profile", status_code=204)
    def delete_fact(name: str, attribute: str | None = None) -> None:
        """Without an attribute, all that is known of this name."""
        store.delete_fact(caller().user_id, name, attribute)

    @router.get("/usage")
    def read_usage(thread_id: str | None = None, since: date | None = None, until: date | None = None) -> Response:
        """The caller's tokens by thread and model. Days are those of UTC, and both ends count."""
        stored_id = None if thread_id is None else caller().stored(thread_id)
        records = store.usage(user_id=caller().user_id, thread_id=stored_id, since=since, until=until)
        rows = [
            {"thread_id": _shown(each.thread_id), "model": each.model} | {name: getattr(each, name) for name in COUNTS}
            for each in records
        ]
        return json_response({"total": sum(records, TokenCounts()), "rows": rows})


def _threads_of(store: ThreadStore, identity: Identity) -> set[str]:
    """The local user has no prefix, and the store may hold others' threads. Theirs are those that they have used."""
    if identity.prefix:
        return set(store._names(identity.prefix))
    used = {each.thread_id for each in store.usage(user_id=identity.user_id) if each.thread_id}
    unowned = {name for name in used if store.info(name).user_id is None}
    return unowned | set(store._names(user_id=identity.user_id))


def _shown(stored_id: str | None) -> str | None:
    return stored_id and caller().shown(stored_id)
