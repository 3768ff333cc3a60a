"""What a caller asks of an agent for one run. None of it is recorded, so the next run may ask for something else."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from unfray.models.options import Settings
from unfray.models.request import Schema
from unfray.nodes.formats import ResponseFormat


@dataclass(eq=False, kw_only=True)
class RunOptions:
    system_prompt: str = ""  # it follows the agent's own
    client_tools: Sequence[Schema] = ()  # offered to the model
    client_tool_names: Collection[str] = ()  # the caller runs these, in the place of any that the agent has
    offers_own_tools: bool = True
    runs_own_tools: bool = True
    format: ResponseFormat | None = None
    model_options: Mapping[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None  # it can only lower the model's own
    specs: dict[int, Any] = field(default_factory=dict, init=False)  # the results of `AgentSpec.for_run`

    def may_run(self, name: str) -> bool:
        """Whether the agent's own tool of this name may run."""
        return self.runs_own_tools and name not in self.client_tool_names

    def offers(self, name: str) -> bool:
        return self.offers_own_tools and self.may_run(name)

    def tools_with(self, own: Sequence[Schema]) -> list[Schema]:
        return [*(tool for tool in own if self.offers(tool["function"]["name"])), *self.client_tools]

    def settings_with(self, own: Settings) -> Settings:
        """An option that the agent's middleware has set stays as it is."""
        provider_tools = own.provider_tools if self.offers_own_tools else ()
        return replace(own, options={**self.model_options, **own.options}, provider_tools=provider_tools)
