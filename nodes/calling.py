"""One call of the model node. Middleware may change any part of it before it is sent."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage

from unfray.errors import ModelError
from unfray.memory.view import View
from unfray.messages.marks import calls_of, marks_of, text_of
from unfray.models.call import Caller
from unfray.models.endings import ending_of
from unfray.models.endpoint import Endpoint, Models, Request
from unfray.models.options import Settings
from unfray.models.structured import call_for
from unfray.nodes.formats import ResponseFormat
from unfray.runs import StopReason

CANDIDATES = "__unfray_candidates"


@dataclass(frozen=True)
class ModelCall:
    models: Models
    view: View
    format: ResponseFormat | None
    settings: Settings
    shown: bool  # whether those who stream the run see the reply as it comes

    def without_tools(self) -> "ModelCall":
        view = replace(self.view, tools=(), own_tools={})
        return replace(self, view=view, settings=replace(self.settings, provider_tools=()))

    async def reply(self, caller: Caller) -> AIMessage:
        others = caller.config["configurable"].get(CANDIDATES, 1) - 1
        reply = await self._once(caller, show=self.shown and not others)
        for _ in range(0 if calls_of(reply) else others):
            with suppress(ModelError):
                other = await self._once(caller, show=False)
                if not calls_of(other) and ending_of(other) is StopReason.DONE:
                    marks_of(reply).setdefault("alternatives", []).append(text_of(other))
        return reply

    async def _once(self, caller: Caller, *, show: bool) -> AIMessage:
        def compose(endpoint: Endpoint, budget: int, correction: Sequence[BaseMessage] = ()) -> Request:
            seen = self.view.without(caller.findings.left_out)
            return (seen.corrected(correction, endpoint, budget) if correction else seen).request(endpoint, budget)

        options = {**self.settings.options, **(self.format.options if self.format else {})}
        models = await self.models.with_settings(replace(self.settings, options=options))
        if not (self.format and self.format.is_corrected):
            return await caller.call(models, compose, show=show, schema=self.format.enforced if self.format else None)
        reply, _ = await call_for(self.format.shape, caller, models, compose, may_call_tools=bool(self.view.tools))
        return reply
