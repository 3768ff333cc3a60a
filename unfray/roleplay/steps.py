"""The steps of a role-play."""

from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage

from unfray.errors import InputError
from unfray.memory.transcript import Transcript, count_through, size_of
from unfray.messages.convert import from_dict, to_dict
from unfray.messages.marks import marked, marks_of, side_of, stamped, text_of
from unfray.models.endings import ending_of
from unfray.models.endpoint import Models
from unfray.roleplay.beginning import begin_run
from unfray.roleplay.code import with_sound_fences
from unfray.roleplay.helpers import Helper
from unfray.roleplay.referee import ends_play
from unfray.roleplay.rulings import as_heard, correct, fault_of
from unfray.roleplay.script import SIDES, last_turn, recent_turns, turns_of
from unfray.roleplay.speaking import speak, spoken
from unfray.roleplay.spec import PlaySpec
from unfray.roleplay.state import PlayState, ended, fold_of, spent
from unfray.runs import StopReason
from unfray.runtime.asking import ask
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.sync_bridge import offload
from unfray.text import is_chinese

_BATCH = 200  # messages that are read at once


@dataclass
class PlaySteps:
    """Each public method is a node."""

    spec: PlaySpec

    async def begin(self, state: PlayState, step: Step) -> Update:
        step.restart_usage()
        return begin_run(self.spec, state, step)

    async def specifier(self, state: PlayState, step: Step) -> Update:
        helper = self._helper(state, step)
        task = await helper.specify(self.spec.word_limit or (100 if is_chinese(helper.script.like) else 50))
        return {"specified_task": task} | _spent_beside(state, step)

    async def planner(self, state: PlayState, step: Step) -> Update:
        plan = await self._helper(state, step).plan(min(self.spec.max_rounds, 8))
        return {"plan": plan} | _spent_beside(state, step)

    async def user(self, state: PlayState, step: Step) -> Update:
        last = state["messages"][-1]
        asks_person = self.spec.human == "user" or (self.spec.human and side_of(last) == "assistant")
        if asks_person and (text := _ask_instruction(text_of(last), optional=self.spec.human == "cut_in")):
            return {"draft": to_dict(marked(stamped(AIMessage(text)), person=True))}
        return await speak(self.spec, "user", state, step)

    async def assistant(self, state: PlayState, step: Step) -> Update:
        return await speak(self.spec, "assistant", state, step)

    async def critic(self, state: PlayState, step: Step) -> Update:
        draft = from_dict(state["draft"] or {})
        others = marks_of(draft).pop("alternatives")
        if ending_of(draft) is not StopReason.DONE:  # half a reply is no candidate
            draft = stamped(AIMessage(others[0], id=draft.id))
        options = list(dict.fromkeys([text_of(draft), *others]))
        instruction, chosen = turns_of("user", state["messages"])[-1], 0
        if len(options) > 1 and self.spec.critic == "human":
            chosen = _ask_choice(instruction, options)
        elif len(options) > 1:
            chosen = await self._helper(state, step, self.spec.critic_models).choose(instruction, options)
        if chosen:
            draft = draft.model_copy(update={"content": options[chosen], "additional_kwargs": {}})
        draft = marked(draft, passed_over=options[:chosen] + options[chosen + 1 :])
        return {"draft": to_dict(draft)} | _spent_beside(state, step)

    async def referee(self, state: PlayState, step: Step) -> Update:
        """Record the turn. A fault gets a correction, and the same fault after its correction ends the play."""
        side, recent = state["speaker"], recent_turns(state["messages"])
        turn = as_heard(side, spoken(side, state, from_dict(state["draft"] or {})))
        if isinstance(turn.content, str):
            turn.content = with_sound_fences(turn.content)
        if not last_turn(recent) and state["specified_task"] != state["task"]:
            turn = marked(turn, specified_task=state["specified_task"])
        said, ending, onward = [turn], None, Update()
        if fault := fault_of(side, turn, recent):
            said, ending = correct(side, turn, fault, recent, self.spec.script(state))
        elif side == "assistant":
            onward = {"speaker": "user", "rounds": state["rounds"] + 1}
        elif ends_play(text_of(turn)):
            ending = StopReason.TASK_DONE
        else:
            onward = {"speaker": "assistant"}
        ending = ending or self.spec.cap_reached(cast(PlayState, {**state, **onward}))
        if ending:
            said[-1] = marked(said[-1], ending=ending.value)
        folded = step.fold_away(_count_unneeded(state))
        return folded | onward | ended(ending) | {"draft": None, "messages": [*folded.get("messages", []), *said]}

    async def deliver(self, state: PlayState, step: Step) -> Update:
        text = await self._helper(state, step).deliver(await offload(_all_solutions, step.transcript))
        return {"deliverable": text, "stop_reason": state["ending"]} | _spent_beside(state, step)

    def _helper(self, state: PlayState, step: Step, models: Models | None = None) -> Helper:
        step.if_stopped = lambda: _spent_beside(state, step) if step.caller.usage["calls"] else {}
        return Helper(step.caller, models or self.spec.support_models, self.spec.script(state))


def _count_unneeded(state: PlayState) -> int:
    """How many of the state's first messages are old to the referee, and folded by each side that still speaks.

    A side whose turns a person has taken folds nothing. It reads from the store if it speaks again.
    """
    messages = state["messages"]
    recent = recent_turns(messages)
    speaking = {side_of(message) for message in recent if not marks_of(message).get("person")}
    # The last message that a side has folded stays, since by it the side finds its place.
    folded = [count_through(messages, fold_of(side, state).get("to")) - 1 for side in SIDES if side in speaking]
    return max(0, min([len(messages) - len(recent), *folded]))


def _all_solutions(transcript: Transcript) -> list[str]:
    batches = (transcript.read(range(start, start + _BATCH)) for start in range(0, size_of(transcript), _BATCH))
    return [solution for batch in batches for solution in turns_of("assistant", list(batch.values()))]


def _spent_beside(state: PlayState, step: Step) -> Update:
    """Count the calls of a step that is neither side's."""
    return spent(state, "other", step.caller.usage)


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
