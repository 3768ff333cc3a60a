"""The steps of a role-play."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from unfray.errors import Fault, InputError, ModelError
from unfray.memory.transcript import StateTranscript
from unfray.messages.convert import from_dict, to_dict
from unfray.messages.marks import calls_of, marked, stamped, text_of
from unfray.models.endings import ending_of
from unfray.nodes.memory import remember
from unfray.nodes.model import CANDIDATES, answer
from unfray.roleplay import ends_play, prompts
from unfray.roleplay.code import with_sound_fences
from unfray.roleplay.helpers import Helper
from unfray.roleplay.rulings import CUT_OFF, as_heard, correct, fault_of
from unfray.roleplay.script import Side, is_accepted, is_interrupted, seen_by, side_of, turns_of
from unfray.roleplay.spec import PlaySpec, PlayState
from unfray.runs import StopReason, Usage, total
from unfray.runtime.asking import ask
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.text import Phrase, is_chinese
from unfray.upstream import patch_configurable

_ROLES = {"assistant_role_name": Phrase("specialist", "专家"), "user_role_name": Phrase("client", "委托人")}
# A new run may go on from these endings.
_PASSING = (StopReason.MAX_ROUNDS, StopReason.MAX_TOKENS, StopReason.EMPTY_REPLY, *CUT_OFF, None)
_MEMORY = ("fold", "summary", "entities", "recalled", "turn")  # what each side keeps of the agent's state


@dataclass
class Play:
    """Each public method is a node."""

    spec: PlaySpec

    async def begin(self, state: PlayState, step: Step) -> Update:
        """A first message is the task. A later one is a person's instruction, with which the caps count anew."""
        new = step.new_input(read_mark="side")
        step.restart_usage()
        if "speaker" not in state:
            with step.undone_if_refused(new, dict.fromkeys(("task", *_ROLES)), last_node="deliver"):
                return self._cast(state, new)
        if new:
            said = [marked(message, side="user", person=True) for message in new]
            update: Update = {"messages": said, "speaker": "assistant", "draft": None, "deliverable": None}
            ending = StopReason.TASK_DONE if ends_play(text_of(new[-1])) else None
            return update | {"allowed_from": [state["rounds"], _tokens(state)]} | _ended(ending)
        ending = self._cap(state) if state["ending"] in _PASSING else StopReason(str(state["ending"]))
        return _ended(ending) if ending else _ended(None) | {"deliverable": None}

    async def specifier(self, state: PlayState, step: Step) -> Update:
        helper = self._helper(state, step)
        task = await helper.specify(self.spec.word_limit or (100 if is_chinese(helper.script.like) else 50))
        return {"specified_task": task} | _spent(state, "other", step.caller.usage)

    async def planner(self, state: PlayState, step: Step) -> Update:
        helper = self._helper(state, step)
        plan = await helper.plan(min(self.spec.max_rounds, 8))
        return {"plan": plan} | _spent(state, "other", step.caller.usage)

    async def user(self, state: PlayState, step: Step) -> Update:
        last = state["messages"][-1]
        asks_person = self.spec.human == "user" or (self.spec.human and side_of(last) == "assistant")
        if asks_person and (text := _ask_instruction(text_of(last), optional=self.spec.human == "cut_in")):
            return {"draft": to_dict(marked(stamped(AIMessage(text)), person=True))}
        return await self._speak("user", state, step)

    async def assistant(self, state: PlayState, step: Step) -> Update:
        return await self._speak("assistant", state, step)

    async def critic(self, state: PlayState, step: Step) -> Update:
        draft = from_dict(state["draft"] or {})
        others = draft.response_metadata.pop("alternatives")
        if ending_of(draft) is not StopReason.DONE:  # half a reply is no candidate
            draft = stamped(AIMessage(others[0], id=draft.id))
        options = list(dict.fromkeys([text_of(draft), *others]))
        instruction, chosen = turns_of("user", state["messages"])[-1], 0
        helper = self._helper(state, step)
        if len(options) > 1 and self.spec.critic == "human":
            chosen = _ask_choice(instruction, options)
        elif len(options) > 1:
            helper.models = self.spec.critics
            chosen = await helper.choose(instruction, options)
        if chosen:
            draft = draft.model_copy(update={"content": options[chosen], "additional_kwargs": {}})
        draft = marked(draft, passed_over=options[:chosen] + options[chosen + 1 :])
        return {"draft": to_dict(draft)} | _spent(state, "other", step.caller.usage)

    async def referee(self, state: PlayState, step: Step) -> Update:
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

    async def deliver(self, state: PlayState, step: Step) -> Update:
        helper = self._helper(state, step)
        text = await helper.deliver(turns_of("assistant", state["messages"]))
        return {"deliverable": text, "stop_reason": state["ending"]} | _spent(state, "other", step.caller.usage)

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
        return update | _ended(None)

    async def _speak(self, side: Side, state: PlayState, step: Step) -> Update:
        """The agent's memory and model steps, on the side's view of the play. An interrupted turn is taken again."""
        script, sides = self.spec.script(state), state.get("sides", {})
        opening = state.get("opening") or script.say(prompts.OPENING)
        seen = seen_by(side, state["messages"], opening, script.say(prompts.NEXT))
        own: Any = sides.get(side, {}) | {"messages": seen, "prompt": self.spec.prompt(side, state)}
        several = {CANDIDATES: self.spec.candidates} if self.spec.critic and side == "assistant" else {}
        remembering, answering = Step(own, step.config), Step(own, patch_configurable(step.config, several))
        remembering.transcript = answering.transcript = StateTranscript(seen)

        def in_the_play(said: Update) -> Update:
            """The model step's update, as one of the play's state."""
            now, used = own | said, total(remembering.usage, answering.usage)
            memory = {name: now[name] for name in _MEMORY if name in now}
            recorded = _recorded(side, state, said.get("messages", []))
            update = {"sides": sides | {side: memory}, "messages": recorded, "usage": total(step.usage, used)}
            return update | _spent(state, side, used)

        def so_far() -> Update:
            said = answering.if_stopped()
            return in_the_play(said) if said or remembering.usage["calls"] or answering.usage["calls"] else {}

        step.if_stopped = so_far
        own = await remember(self.spec.sides[side], own, remembering)
        try:
            said = await answer(self.spec.sides[side], own, answering)
        except ModelError as error:
            if error.fault is not Fault.MODERATION:
                raise
            return self._past_refusal(state, so_far(), error)
        update = in_the_play(said)
        if said.get("stop_reason") == StopReason.EMPTY_REPLY:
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
            return update
        other: Side = "user" if state["speaker"] == "assistant" else "assistant"
        corrected, ending = correct(other, turn, StopReason.CONTENT_FILTER, messages[:at], script)
        if turn.response_metadata.get("person"):  # they are to know of it
            ending = StopReason.CONTENT_FILTER
        recorded = [message for message in changed if message is not turn] + corrected
        rounds = state["rounds"] - (other == "assistant")
        return update | {"messages": recorded, "speaker": other, "rounds": rounds} | _ended(ending)

    def _cap(self, state: PlayState) -> StopReason | None:
        rounds, tokens = state["allowed_from"]
        return self.spec.caps.reached(rounds=state["rounds"] - rounds, tokens=_tokens(state) - tokens)

    def _helper(self, state: PlayState, step: Step) -> Helper:
        step.if_stopped = lambda: _spent(state, "other", step.caller.usage) if step.caller.usage["calls"] else {}
        return Helper(step.caller, self.spec.helpers, self.spec.script(state))


def _ask_instruction(solution: str, *, optional: bool) -> str | None:
    """Pause for a person's instruction. None if they let the model speak."""

    def read(text: Any) -> str | None:
        if isinstance(text, str) and text.strip():
            return text
        if optional:
            return None
        raise InputError("Give an instruction as text, or <TASK_DONE>.")

    return ask({"type": "instruction", "solution": solution, "optional": optional}, read)


def _ask_choice(instruction: str, options: list[str]) -> int:
    """Pause for a person to choose, and give the option's index."""
    numbers = [str(number) for number in range(1, len(options) + 1)]

    def read(given: Any) -> int:
        if (number := str(given).strip()) not in numbers:
            raise InputError(f"Give a number from 1 to {len(options)}.")
        return numbers.index(number)

    return ask({"type": "choice", "instruction": instruction, "options": options}, read)


def _spent(state: PlayState, who: str, usage: Usage) -> Update:
    by_side = state.get("usage_by_side", {})
    return {"usage_by_side": by_side | {who: total(by_side.get(who), usage)}}


def _recorded(side: Side, state: PlayState, said: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The model step's messages for the transcript: the marks on those that it withheld, and then its reply."""
    held = {message.id: message for message in state["messages"]}
    reasons = {message.id: message.response_metadata.get("withheld", "") for message in said}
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
