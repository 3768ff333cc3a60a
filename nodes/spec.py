"""What one agent is made of. Its nodes share this."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from unfray.errors import ConfigError
from unfray.memory import Memory
from unfray.memory.options import page_of
from unfray.memory.step import MemoryStep
from unfray.memory.transcript import Transcript
from unfray.models.endpoint import ModelLike, Models
from unfray.models.options import Settings
from unfray.models.tokens import TokenEstimator
from unfray.nodes.formats import ResponseFormat
from unfray.nodes.run_options import RunOptions
from unfray.runs import RUN_OPTIONS, StopReason
from unfray.runtime.caps import Caps
from unfray.runtime.checkpointers import transcript_in
from unfray.runtime.tool_watch import DEFAULT_TIMEOUT
from unfray.sync_bridge import call_user_code, run_sync
from unfray.tools.convert import ToolLike, as_tool, inputs_of, schema_of, sort_dicts
from unfray.tools.history import history_tools

Prompt = str | SystemMessage | Callable[..., str | BaseMessage | Awaitable[str | BaseMessage]] | None


@dataclass
class AgentSpec:
    """The arguments are those of `create_agent`. A `temperature` takes the place of the model's own."""

    model: ModelLike = None
    tools: Sequence[ToolLike | dict[str, Any]] = ()
    _: KW_ONLY
    system_prompt: Prompt = None
    language: str | None = None
    temperature: float | None = None
    memory: Memory = Memory()  # noqa: RUF009 (it is frozen)
    approve: Collection[str] = ()
    review: Callable[[str], object] | None = None
    response_format: Any = None
    tool_timeout: float | None = DEFAULT_TIMEOUT
    max_steps: int = 25
    max_total_tokens: int | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        self.models = Models(self.model, self.temperature)
        self.memory_step = MemoryStep(self.memory, self.models)
        self.caps = Caps(self.max_steps, self.max_total_tokens, StopReason.MAX_STEPS)
        given = [as_tool(tool) for tool in self.tools if not isinstance(tool, dict)]
        functions, provider_tools = sort_dicts(tool for tool in self.tools if isinstance(tool, dict))
        names = Counter(tool.name for tool in given)
        history = map(as_tool, history_tools(self._transcript_for_tools, self._page, self.memory.scope == "user"))
        own = [tool for tool in history if tool.name not in names]
        self.toolbox = {tool.name: tool for tool in (*given, *own)}
        self.schemas = [*map(schema_of, given), *functions]
        self.settings = Settings(provider_tools=provider_tools)
        self.inputs = {name: inputs_of(tool) for name, tool in self.toolbox.items()}
        self.own_schemas = {tool.name: schema_of(tool) for tool in own}
        approve = [self.approve] if isinstance(self.approve, str) else self.approve
        self.approve = {getattr(each, "name", getattr(each, "__name__", each)) for each in approve}
        if twice := [name for name, count in names.items() if count > 1]:
            raise ConfigError(f"Two tools are named {twice[0]}. Rename one.")
        if unknown := sorted(self.approve - self.toolbox.keys()):
            raise ConfigError(f"Approval is asked for {unknown[0]}, but the tools are: {', '.join(names) or 'none'}.")
        for name in ("tool_timeout", "max_steps", "max_total_tokens"):
            if (limit := getattr(self, name)) is not None and limit <= 0:
                raise ConfigError(f"{name} must be more than 0, not {limit}.")
        shape = self.response_format
        self.format = shape if shape is None or isinstance(shape, ResponseFormat) else ResponseFormat(shape)
        self.run_options = RunOptions()

    def _transcript_for_tools(self, state: Mapping[str, Any], config: RunnableConfig) -> Transcript:
        return transcript_in(state, config)

    def _page(self) -> tuple[int, TokenEstimator]:
        return page_of(self.memory, run_sync(self.models.endpoints())[0])


def spec_for_run(agent: AgentSpec, config: RunnableConfig) -> AgentSpec:
    """The agent with what the run's caller has asked for. All the steps of a run get the same object."""
    options: RunOptions | None = config["configurable"].get(RUN_OPTIONS)
    if options is None:
        return agent
    if id(agent) not in options.specs:
        spec = options.specs[id(agent)] = copy(agent)
        spec.run_options, spec.format = options, options.format or agent.format
        spec.schemas = options.tools_with(agent.schemas)
        spec.own_schemas = {name: schema for name, schema in agent.own_schemas.items() if options.offers(name)}
        spec.toolbox = {name: tool for name, tool in agent.toolbox.items() if options.may_run(name)}
        spec.settings = options.settings_with(agent.settings)
    return cast(AgentSpec, options.specs[id(agent)])


async def is_for_review(agent: AgentSpec, text: str) -> bool:
    return bool(agent.review and await call_user_code(agent.review, text))
