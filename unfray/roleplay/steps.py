"""The steps of a role-play."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from unfray.errors import Fault, InputError, ModelError
from unfray.messages.convert import from_dict, to_dict
from unfray.messages.marks import calls_of, marked, stamped, text_of
from unfray.models.call import Caller
from unfray.models.endings import ending_of
from unfray.nodes.memory import MemoryStep
from unfray.nodes.model import CANDIDATES, answer
from unfray.nodes.state import AgentState, Update
from unfray.nodes.stopped import saved_if_stopped
from unfray.roleplay import ends_play, prompts
from unfray.roleplay.code import with_sound_fences
from unfray.roleplay.helpers import Helper
from unfray.roleplay.rulings import CUT_OFF, as_heard, correct, fault_of
from unfray.roleplay.script import Side, is_accepted, is_interrupted, seen_by, side_of, turns_of
from unfray.roleplay.spec import PlaySpec, PlayState, spent
from unfray.runs import RUN, Run, StopReason, run_of, total
from unfray.runtime.step import undone_if_refused
from unfray.text import Phrase, is_chinese
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, patch_configurable

_ROLES = {"assistant_role_name": Phrase("specialist", "专家"), "user_role_name": Phrase("client", "委托人")}
# A new run may go on from these endings.
_PASSING = (StopReason.MAX_ROUNDS, StopReason.MAX_TOKENS, StopReason.EMPTY_REPLY, *CUT_OFF, None)
_MEMORY = ("fold", "summary", "entities", "recalled", "turn")  # what each side keeps of the agent's state


@dataclass
class Play:
    """Each public method is a node."""

    spec: PlaySpec

    def __post_init__(self) -> None:
        self._keepers = {side: MemoryStep(spec) for side, spec in self.spec.sides.items()}

    async def begin(self, state: PlayState, config: RunnableConfig) -> Update:
        """A first message is the task. A later one is a person's instruction, with which the caps count anew."""
        new = [m for m in state.get("messages", []) if m.type == "human" and not side_of(m)]
        if "speaker" not in state:
            with undone_if_refused(config, "deliver", new, dict.fromkeys(("task", *_ROLES))):
                return self._cast(state, new)
        update: Update = {"usage": total()}
        if new:
            said = [marked(message, side="user", person=True) for message in new]
            update |= {"messages": said, "speaker": "assistant", "draft": None, "deliverable": None}
            ending = StopReason.TASK_DONE if ends_play(text_of(new[-1])) else None
            return update | {"allowed_from": [state["rounds"], _tokens(state)]} | _ended(ending)
        ending = self._cap(state) if state["ending"] in _PASSING else StopReason(str(state["ending"]))
        update |= _ended(ending)
        if not ending:
            update["deliverable"] = None
        return update

    async def specifier(self, state: PlayState, config: RunnableConfig) -> Update:
        with self._helper(state, config) as helper:
            task = await helper.specify(self.spec.word_limit or (100 if is_chinese(helper.script.like) else 50))
        return {"specified_task": task, "stop_reason": None} | spent(state, "other", helper.caller.usage)

    async def planner(self, state: PlayState, config: RunnableConfig) -> Update:
        with self._helper(state, config) as helper:
            plan = await helper.plan(min(self.spec.max_rounds, 8))
        return {"plan": plan, "stop_reason": None} | spent(state, "other", helper.caller.usage)

    async def user(self, state: PlayState, config: RunnableConfig) -> Update:
        last = state["messages"][-1]
        asks_person = self.spec.human == "user" or (self.spec.human and side_of(last) == "assistant")
        if asks_person and (text := _ask_instruction(text_of(last), optional=self.spec.human == "cut_in")):
            return {"draft": to_dict(marked(stamped(AIMessage(text)), person=True)), "stop_reason": None}
        return await self._speak("user", state, config)

    async def assistant(self, state: PlayState, config: RunnableConfig) -> Update:
        several = {CANDIDATES: self.spec.candidates} if self.spec.critic else {}
        return await self._speak("assistant", state, patch_configurable(config, several))

    async def critic(self, state: PlayState, config: RunnableConfig) -> Update:
        draft = from_dict(state["draft"] or {})
        others = draft.response_metadata.pop("alternatives")
        if ending_of(draft) is not StopReason.DONE:  # half a reply is no candidate
            draft = stamped(AIMessage(others[0], id=draft.id))
        options = list(dict.fromkeys([text_of(draft), *others]))
        instruction, chosen = turns_of("user", state["messages"])[-1], 0
        with self._helper(state, config) as helper:
            if len(options) > 1 and self.spec.critic == "human":
                chosen = _ask_choice(instruction, options)
            elif len(options) > 1:
                helper.models = self.spec.critics
                chosen = await helper.choose(instruction, options)
        if chosen:
            draft = draft.model_copy(update={"content": options[chosen], "additional_kwargs": {}})
        draft = marked(draft, passed_over=options[:chosen] + options[chosen + 1 :])
        return {"draft": to_dict(draft), "stop_reason": None} | spent(state, "other", helper.caller.usage)

    async def referee(self, state: PlayState, config: RunnableConfig) -> Update:
        """Record the turn. A fault gets a correction, and the same fault after its correction ends the play."""
        side, messages = state["speaker"], state["messages"]
        turn = as_heard(side, _spoken(side, state, from_dict(state["draft"] or {})))
        if isinstance(turn.content, str):
            turn.content = with_sound_fences(turn.content)
        update: Update = {"draft": None, "messages": [turn]}
        ending = None
        if fault := fault_of(side, turn, messages):
            update["messages"], ending = correct(side, turn, fault, messages, self.spec.script(state))
        elif side == "assistant":
            update |= {"speaker": "user", "rounds": state["rounds"] + 1}
        elif ends_play(text_of(turn)):
            ending = StopReason.TASK_DONE
        else:
            update["speaker"] = "assistant"
        return update | _ended(ending or self._cap(cast(PlayState, {**state, **update})))

    async def deliver(self, state: PlayState, config: RunnableConfig) -> Update:
        with self._helper(state, config) as helper:
            text = await helper.deliver(turns_of("assistant", state["messages"]))
        return {"deliverable": text, "stop_reason": state["ending"]} | spent(state, "other", helper.caller.usage)

    def _cast(self, state: PlayState, given: Sequence[BaseMessage]) -> Update:
        task = (state.get("task") or "\n\n".join(map(text_of, given))).strip()
        if not task:
            raise InputError("The task is empty. Give it as `task`, or as a message.")
        said = [marked(message, side="task") for message in given or [stamped(HumanMessage(task))]]
        update: Update = {"task": task, "messages": said, "speaker": "user", "rounds": 0, "allowed_from": [0, 0]}
        for name, usual in _ROLES.items():
            if (role := state.get(name)) is None:
                role = getattr(self.spec, name) or usual.like(task)
            update[name] = str(role).strip()
            if not update[name]:
                raise InputError(f"{name} is empty. Name a role, such as 'Python programmer'.")
        if not self.spec.with_task_specify:
            update["specified_task"] = task
        return update | {"usage": total()} | _ended(None)

    async def _speak(self, side: Side, state: PlayState, config: RunnableConfig) -> Update:
        """The agent's memory and model steps, on the side's view of the play. An interrupted turn is taken again."""
        script, sides = self.spec.script(state), state.get("sides", {})
        opening = state.get("opening") or script.say(prompts.OPENING)
        seen = seen_by(side, state["messages"], opening, script.say(prompts.NEXT))
        own: Any = sides.get(side, {}) | {"messages": seen, "prompt": self.spec.prompt(side, state), "usage": total()}
        run = Run(run_of(config).cancelled)
        apart = patch_configurable(config, {CONFIG_KEY_CHECKPOINTER: None, RUN: run})

        def in_the_play(said: Update) -> Update:
            """The model step's update, as one of the play's state."""
            now = own | said
            memory = {name: now[name] for name in _MEMORY if name in now}
            recorded = _recorded(side, state, said.get("messages", []))
            return {"sides": sides | {side: memory}, "messages": recorded} | spent(state, side, now["usage"])

        def so_far() -> Update:
            _, said = run.salvage or ("", {})
            return in_the_play(said) if said or own["usage"]["calls"] else {}

        with saved_if_stopped(config, so_far):
            own |= await self._keepers[side].memory(cast(AgentState, own), apart)
            try:
                said = await answer(self.spec.sides[side], cast(AgentState, own), apart)
            except ModelError as error:
                if error.fault is not Fault.MODERATION:
                    raise
                return self._past_refusal(state, so_far(), error)
        update: Update = in_the_play(said) | {"stop_reason": None}
        if said["stop_reason"] == StopReason.EMPTY_REPLY:
            return update | _ended(StopReason.EMPTY_REPLY)
        if "messages" not in said:  # a tool's result is the turn
            return update | {"draft": to_dict(stamped(AIMessage(seen[-1].content)))}
        if calls_of(reply := said["messages"][-1]):
            return update
        return update | {"messages": update["messages"][:-1], "draft": to_dict(reply)}

    def _past_refusal(self, state: PlayState, update: Update, error: ModelError) -> Update:
        """Go on without what moderation refused. If that is the other side's turn, it is taken again."""
        messages, changed, script = state["messages"], update.get("messages", []), self.spec.script(state)
        if changed and is_interrupted(changed[-1]):  # the request passed, and the reply did not
            corrected, ending = correct(state["speaker"], changed[-1], StopReason.CONTENT_FILTER, messages, script)
            return update | {"messages": corrected} | _ended(ending)
        refused = [message for message in changed if "withheld" in message.response_metadata]
        if not refused:
            remedy = "Run the play again. If the task itself is refused, reword it and use another thread."
            raise ModelError(f"{error} {remedy}", error.fault) from None
        at = max((at for at, message in enumerate(messages) if is_accepted(message)), default=0)
        turn = next((message for message in refused if message.id == messages[at].id), None)
        if not turn or side_of(turn) == state["speaker"]:
            return update | {"stop_reason": None}
        other: Side = "user" if state["speaker"] == "assistant" else "assistant"
        corrected, ending = correct(other, turn, StopReason.CONTENT_FILTER, messages[:at], script)
        if turn.response_metadata.get("person"):  # they are to know of it
            ending = StopReason.CONTENT_FILTER
        recorded = [message for message in changed if message is not turn] + corrected
        rounds = state["rounds"] - (other == "assistant")
        return update | {"messages": recorded, "speaker": other, "rounds": rounds} | _ended(ending)

    def _cap(self, state: PlayState) -> StopReason | None:
        rounds, tokens = state["allowed_from"]
        if state["rounds"] - rounds >= self.spec.max_rounds:
            return StopReason.MAX_ROUNDS
        spent_all = self.spec.max_total_tokens and _tokens(state) - tokens >= self.spec.max_total_tokens
        return StopReason.MAX_TOKENS if spent_all else None

    @contextmanager
    def _helper(self, state: PlayState, config: RunnableConfig) -> Iterator[Helper]:
        caller = Caller(config)
        with saved_if_stopped(config, lambda: spent(state, "other", caller.usage) if caller.usage["calls"] else {}):
            yield Helper(caller, self.spec.helpers, self.spec.script(state))


def _ask_instruction(solution: str, *, optional: bool) -> str | None:
    """Pause for a person's instruction. None if they let the model speak."""
    question = {"type": "instruction", "solution": solution, "optional": optional}
    while True:
        text = interrupt(question)
        if isinstance(text, str) and text.strip():
            return text
        if optional:
            return None
        question = question | {"error": "Give an instruction as text, or <TASK_DONE>."}


def _ask_choice(instruction: str, options: list[str]) -> int:
    """Pause for a person to choose, and give the option's index."""
    question = {"type": "choice", "instruction": instruction, "options": options}
    numbers = [str(number) for number in range(1, len(options) + 1)]
    while (given := str(interrupt(question)).strip()) not in numbers:
        question = question | {"error": f"Give a number from 1 to {len(options)}."}
    return numbers.index(given)


def _recorded(side: Side, state: PlayState, said: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The model step's messages for the transcript: the marks on those that it withheld, and then its reply."""
    held = {message.id: message for message in state["messages"]}
    reasons = {message.id: message.response_metadata.get("withheld") for message in said}
    shown = (message for message in held.values() if side_of(message) != "task")
    newly = (message for message in shown if reasons.get(message.id) and "withheld" not in message.response_metadata)
    withheld = [marked(message, withheld=reasons[message.id]) for message in newly]
    return withheld + [_spoken(side, state, message) for message in said if message.id not in held]


def _spoken(side: Side, state: PlayState, reply: BaseMessage) -> BaseMessage:
    """As the transcript holds it: under the role's name, and the user side's instructions as a user's."""
    if side == "user" and not calls_of(reply):
        kept = {name: getattr(reply, name) for name in ("id", "additional_kwargs", "response_metadata")}
        reply = HumanMessage(text_of(reply), **kept)
    name = state["user_role_name" if side == "user" else "assistant_role_name"]
    return marked(reply, side=side).model_copy(update={"name": name})


def _ended(reason: StopReason | None) -> Update:
    return dict.fromkeys(("stop_reason", "ending"), reason and reason.value)


def _tokens(state: PlayState) -> int:
    return total(*state.get("usage_by_side", {}).values())["total_tokens"]
