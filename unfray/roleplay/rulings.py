"""The referee's ruling on a turn of the transcript: its fault, and what is recorded of that."""

from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from unfray.errors import Fault
from unfray.messages.marks import marked, marks_of, stamped, text_of
from unfray.models.endings import ending_of
from unfray.roleplay import prompts
from unfray.roleplay.referee import ends_play, ends_too_soon, first_instruction, judge_instruction, judge_solution
from unfray.roleplay.script import Script, Side, faults_in_turn, turns_of
from unfray.runs import StopReason

CUT_OFF = (StopReason.LENGTH, StopReason.CONTENT_FILTER, StopReason.INCOMPLETE)


class Correction(NamedTuple):
    messages: list[BaseMessage]  # the turn with its fault marked, and the referee's note
    ending: StopReason | None  # the fault, if it was corrected before


def as_heard(side: Side, turn: BaseMessage) -> BaseMessage:
    """The turn without the work that the user side did after its instruction. That part is marked as `unheard`."""
    text, ending = text_of(turn), ending_of(turn)
    if side != "user" or marks_of(turn).get("person") or ending not in (StopReason.DONE, StopReason.LENGTH):
        return turn
    instruction = first_instruction(text, cut_off=ending is StopReason.LENGTH)
    if instruction is None:
        return turn
    rest = text.partition(instruction)[2].strip()
    return marked(turn, unheard=rest).model_copy(update={"content": instruction})


def fault_of(side: Side, turn: BaseMessage, before: Sequence[BaseMessage]) -> StopReason | None:
    if marks_of(turn).get("person"):
        return None
    if (ending := ending_of(turn)) is not StopReason.DONE and "unheard" not in marks_of(turn):
        return ending
    text, instructions, solutions = text_of(turn), turns_of("user", before), turns_of("assistant", before)
    if side == "assistant":
        return judge_solution(text, instructions, solutions)
    if not ends_play(text):
        return judge_instruction(text, instructions, solutions)
    corrected = StopReason.ROLE_FLIP in faults_in_turn(before)
    return StopReason.ROLE_FLIP if ends_too_soon(text, solutions, corrected=corrected) else None


def correct(
    side: Side, turn: BaseMessage, fault: StopReason, before: Sequence[BaseMessage], script: Script
) -> Correction:
    ending = fault if fault in faults_in_turn(before) else None
    turn = marked(turn, fault=fault.value)
    if fault is StopReason.CONTENT_FILTER:  # sent again, it would be refused again
        turn = marked(turn, withheld=Fault.MODERATION.value)
    if ending and ending not in CUT_OFF:  # no later run takes this turn again
        return Correction([turn], ending)
    too_soon = fault is StopReason.ROLE_FLIP and side == "user" and ends_play(text_of(turn))
    words = script.say(prompts.TOO_SOON) if too_soon else prompts.correction(side, fault, script.like)
    note = stamped(HumanMessage(words, name=script.say(prompts.REFEREE)))
    return Correction([turn, marked(note, side=side, fault=fault.value, referee=True)], ending)
