"""A graph as every route runs it: on the caller's thread, within the limits, and with its usage counted."""

import logging
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, get_type_hints

from fastapi import Request
from langchain_core.callbacks import Callbacks
from langchain_core.runnables import RunnableConfig
from pydantic import TypeAdapter

from unfray.errors import StoreError
from unfray.graphs import ThreadGraph
from unfray.runs import ON_USAGE
from unfray.runtime.ownership import USER_SCOPE
from unfray.runtime.runner import Runner
from unfray.server.limits import Limits
from unfray.server.route_class import caller, current_request
from unfray.server.wire import input_model
from unfray.store.usage import TokenCounts, counts_of
from unfray.sync_bridge import call_user_code, offload, shielded
from unfray.upstream import DEFAULT_RECURSION_LIMIT

SaveUsage = Callable[[str, str | None, Mapping[str, TokenCounts]], None]  # for a user, a thread, and by model

_OPERATORS_OWN = re.compile("(?i)key|token|secret|password|url|host|endpoint|path|file|dir|folder|tool|model|max|limit")

log = logging.getLogger("unfray")


class UsageMeter:
    """What one run has used. Its model calls report here, from any thread."""

    def __init__(self, save: SaveUsage | None, user_id: str, thread_id: str | None) -> None:
        self.total = TokenCounts()  # up to the last `save`
        self._save, self._user_id, self._thread_id = save, user_id, thread_id
        self._unsaved: deque[tuple[str, TokenCounts]] = deque()

    def __call__(self, model: str, usage: Mapping[str, Any]) -> None:
        self._unsaved.append((model, counts_of(usage)))

    async def save(self) -> None:
        by_model: dict[str, TokenCounts] = {}
        while self._unsaved:
            model, counts = self._unsaved.popleft()
            by_model[model] = by_model.get(model, TokenCounts()) + counts
            self.total += counts
        try:
            if by_model and self._save:
                await shielded(offload(self._save, self._user_id, self._thread_id, by_model))
        except StoreError as error:  # the answer is paid for, and is not to be lost over this
            log.error("The usage of a run was not saved: %s", error)


@dataclass(eq=False)
class ServedGraph:
    name: str
    graph: ThreadGraph
    limits: Limits
    context: Callable[[Request], Any] | None = None
    context_fields: Collection[str] | None = None
    save_usage: SaveUsage | None = None

    def __post_init__(self) -> None:
        self.input_model = input_model(re.sub(r"\W", "", self.name) or "graph", self.graph)
        schema = self.graph.context_schema
        self._hints = get_type_hints(schema) if schema and not self.context else {}
        allowed = self.context_fields
        if allowed is None:
            allowed = [name for name in self._hints if not _OPERATORS_OWN.search(name)]
        self.settable = {name: hint for name, hint in self._hints.items() if name in allowed}  # by a request
        self._contexts: TypeAdapter[Any] | None = TypeAdapter(schema) if schema and self.settable else None

    @asynccontextmanager
    async def admitted(
        self,
        thread_id: str,
        asked: Mapping[str, Any] | None = None,
        *,
        callbacks: Callbacks = None,
        in_place: ThreadGraph | None = None,
        **configurable: Any,
    ) -> AsyncIterator[tuple[Runner, UsageMeter]]:
        """A runner that counts against the limits. `asked` holds the context fields that the request gave.

        A graph `in_place` of this one keeps its threads elsewhere, so its usage is that of no thread.
        """
        identity, given = caller(), self.graph.config or {}
        stored_id = identity.stored(thread_id)
        meter = UsageMeter(self.save_usage, identity.user_id, None if in_place else stored_id)
        if identity.prefix or USER_SCOPE in given.get("configurable", {}):
            configurable["user_id"] = identity.user_id
        config: RunnableConfig = {
            "callbacks": callbacks,
            # Within a stream, the graph would otherwise inherit LangChain's limit of 25 steps.
            "recursion_limit": given.get("recursion_limit", DEFAULT_RECURSION_LIMIT),
            "configurable": configurable | {ON_USAGE: meter},
        }
        runner = Runner(in_place or self.graph, stored_id, config, context=await self._context_for(asked or {}))
        with self.limits._admit(runner):
            try:
                yield runner, meter
            finally:
                await meter.save()

    async def _context_for(self, asked: Mapping[str, Any]) -> Any:
        if self.context:
            return await call_user_code(self.context, current_request.get().request)
        fields = {name: value for name, value in asked.items() if name in self.settable and value is not None}
        if caller().name is not None and "user_id" in self._hints:
            fields["user_id"] = caller().name
        return self._contexts.validate_python(fields) if self._contexts else None
