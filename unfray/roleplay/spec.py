"""What one role-play is made of."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig

from unfray.errors import ConfigError
from unfray.memory import Memory
from unfray.memory.transcript import Transcript
from unfray.models.endpoint import ModelLike, Models
from unfray.nodes.spec import AgentSpec
from unfray.roleplay.perspective import SideTranscript
from unfray.roleplay.script import SIDES, Script, Side
from unfray.roleplay.state import PlayState, tokens_used
from unfray.runs import StopReason
from unfray.runtime.caps import Caps
from unfray.runtime.tool_watch import DEFAULT_TIMEOUT
from unfray.text import language_rule
from unfray.tools.convert import ToolLike, as_tool


@dataclass(kw_only=True)
class SideSpec(AgentSpec):
    """An agent whose history tools find only what its side may see."""

    as_seen: Callable[[Any, Transcript], Transcript]

    def _transcript_for_tools(self, state: Mapping[str, Any], config: RunnableConfig) -> Transcript:
        return self.as_seen(state, super()._transcript_for_tools(state, config))


@dataclass
class PlaySpec:
    """See docs/roleplay.md for each field. A side's own setting wins over the shared one."""

    model: ModelLike = None
    _: KW_ONLY
    assistant_role_name: str | None = None
    user_role_name: str | None = None
    with_task_specify: bool = True
    word_limit: int | None = None
    with_task_planner: bool = False
    with_deliverable: bool = False
    output_language: str | None = None
    max_rounds: int = 10
    max_total_tokens: int | None = None
    memory: Memory | None = None
    assistant_model: ModelLike = None
    user_model: ModelLike = None
    assistant_prompt: str | None = None
    user_prompt: str | None = None
    assistant_temperature: float | None = None
    user_temperature: float | None = None
    assistant_tools: Sequence[ToolLike] = ()
    user_tools: Sequence[ToolLike] = ()
    assistant_memory: Memory | None = None
    user_memory: Memory | None = None
    approve: Collection[str] = ()
    tool_timeout: float | None = DEFAULT_TIMEOUT
    max_steps: int = 25
    critic: ModelLike | Literal["human"] | bool = False
    candidates: int = 3
    human: Literal["user", "cut_in"] | None = None

    def __post_init__(self) -> None:
        for name in ("word_limit", "max_rounds", "max_total_tokens", "candidates"):
            if (limit := getattr(self, name)) is not None and limit < 1:
                raise ConfigError(f"{name} must be at least 1, not {limit}.")
        for name in ("assistant_role_name", "user_role_name"):
            if (role := getattr(self, name)) is not None and not role.strip():
                raise ConfigError(f"{name} is empty. Name a role, such as 'Python programmer'.")
        if self.human not in (None, "user", "cut_in"):
            raise ConfigError(f"human must be 'user', 'cut_in' or None, not {self.human!r}.")
        self.sides = {side: self._side(side) for side in SIDES}
        if any(side.memory.scope == "user" for side in self.sides.values()):
            raise ConfigError('A role-play has no user_id. Memory(scope="user") is for create_agent.')
        if unknown := set(self.approve).difference(*(side.toolbox for side in self.sides.values())):
            raise ConfigError(f"Approval is asked for {min(unknown)}, but neither side has such a tool.")
        self._caps = Caps(self.max_rounds, self.max_total_tokens)
        self.support_models = Models(self.model or self.assistant_model)
        critic = None if isinstance(self.critic, bool) or self.critic == "human" else self.critic
        self.critic_models = Models(critic) if critic else self.support_models

    def script(self, state: Mapping[str, Any]) -> Script:
        like = language_rule(self.output_language) if self.output_language else state["task"]
        roles = state["assistant_role_name"], state["user_role_name"]
        task = state.get("specified_task") or state["task"]
        return Script(task, *roles, like, self.output_language, state.get("plan", ()))

    def prompt(self, side: Side, state: Mapping[str, Any]) -> str:
        return self.script(state).prompt(side, getattr(self, f"{side}_prompt"))

    def seen_by(self, side: Side, state: PlayState, whole: Transcript) -> SideTranscript:
        return SideTranscript(side, whole, state, self.script(state))

    def cap_reached(self, state: PlayState) -> StopReason | None:
        rounds, tokens = state["allowed_from"]
        return self._caps.reached(rounds=state["rounds"] - rounds, tokens=tokens_used(state) - tokens)

    def _side(self, side: Side) -> SideSpec:
        tools = [as_tool(tool) for tool in getattr(self, f"{side}_tools")]
        return SideSpec(
            getattr(self, f"{side}_model") or self.model,
            tools,
            system_prompt=lambda state: state["prompt"],
            temperature=getattr(self, f"{side}_temperature"),
            memory=getattr(self, f"{side}_memory") or self.memory or Memory(),
            approve={tool.name for tool in tools} & set(self.approve),
            tool_timeout=self.tool_timeout,
            max_steps=self.max_steps,
            as_seen=partial(self.seen_by, side),
        )
