"""A side speaks: the agent's memory and model steps, on the play as that side sees it."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from unfray.errors import Fault, ModelError
from unfray.kinds import OFFSET
from unfray.messages.convert import to_dict
from unfray.messages.marks import calls_of, marked, marks_of, side_of, stamped, text_of
from unfray.nodes.calling import CANDIDATES
from unfray.nodes.memory import remember
from unfray.nodes.model import answer
from unfray.roleplay.rulings import correct
from unfray.roleplay.script import Side, is_interrupted, other_than, turn_start
from unfray.roleplay.spec import PlaySpec
from unfray.roleplay.state import PlayState, SideMemory, ended, spent
from unfray.runs import StopReason, total
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.sync_bridge import offload
from unfray.upstream import patch_configurable


async def speak(spec: PlaySpec, side: Side, state: PlayState, step: Step) -> Update:
    """One model call. Tool calls go into the transcript, and a turn becomes the draft that the referee judges."""
    agent = spec.sides[side]
    transcript = await offload(spec.seen_by, side, state, step.transcript)
    own: Any = {**state.get("sides", {}).get(side, {}), "prompt": spec.prompt(side, state)}  # the agent's state
    own |= {"messages": transcript.messages, OFFSET: transcript.offset}
    candidates = {CANDIDATES: spec.candidates} if spec.critic and side == "assistant" else {}
    remembering, answering = Step(own, step.config), Step(own, patch_configurable(step.config, candidates))
    remembering.transcript = answering.transcript = transcript

    def in_the_play(said: Update) -> Update:
        """The model step's update, as one of the play's state."""
        memory = {name: value for name, value in (own | said).items() if name in SideMemory.__annotations__}
        used = total(remembering.usage, answering.usage)
        return spent(state, side, used) | {
            "sides": {**state.get("sides", {}), side: memory},
            "messages": _recorded(side, state, said.get("messages", [])),
            "usage": total(step.usage, used),
        }

    def so_far() -> Update:
        said = answering.if_stopped()
        return in_the_play(said) if said or remembering.usage["calls"] or answering.usage["calls"] else {}

    step.if_stopped = so_far
    own = await remember(agent, own, remembering)
    try:
        said = await answer(agent, own, answering)
    except ModelError as error:
        if error.fault is not Fault.MODERATION:
            raise
        return _after_refusal(spec, state, so_far(), error)

    update = in_the_play(said)
    if said.get("stop_reason") == StopReason.EMPTY_REPLY:
        return update | ended(StopReason.EMPTY_REPLY)
    if "messages" not in said:  # a tool's result is the turn
        return update | {"draft": to_dict(stamped(AIMessage(own["messages"][-1].content)))}
    if calls_of(reply := said["messages"][-1]):
        return update
    return update | {"messages": update["messages"][:-1], "draft": to_dict(reply)}


def spoken(side: Side, state: PlayState, reply: BaseMessage) -> BaseMessage:
    """As the transcript holds it: under the role's name, and the user side's instructions as a user's."""
    if side == "user" and not calls_of(reply):
        kept = {name: getattr(reply, name) for name in ("id", "additional_kwargs", "response_metadata")}
        reply = HumanMessage(text_of(reply), **kept)
    name = state["user_role_name" if side == "user" else "assistant_role_name"]
    return marked(reply, side=side).model_copy(update={"name": name})


def _recorded(side: Side, state: PlayState, said: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The model step's messages for the transcript: the marks on those that it withheld, and then its reply."""
    held = {message.id: message for message in state["messages"]}
    recorded = []
    for message in said:
        original, reason = held.get(message.id), marks_of(message).get("withheld")
        if not original:
            recorded.append(spoken(side, state, message))
        elif reason and side_of(original) != "task" and "withheld" not in marks_of(original):
            recorded.append(marked(original, withheld=reason))
    return recorded


def _after_refusal(spec: PlaySpec, state: PlayState, update: Update, error: ModelError) -> Update:
    """Go on without what moderation refused. If that is the other side's turn, it is taken again."""
    messages, changed = state["messages"], update.get("messages", [])
    speaker, script = state["speaker"], spec.script(state)
    if changed and is_interrupted(changed[-1]):  # the request passed, and the reply did not
        corrected, ending = correct(speaker, changed[-1], StopReason.CONTENT_FILTER, messages, script)
        return update | {"messages": corrected} | ended(ending)

    refused = [message for message in changed if "withheld" in marks_of(message)]
    if not refused:
        remedy = "Run the play again. If the task itself is refused, reword it and use another thread."
        raise ModelError(f"{error} {remedy}", error.fault) from None
    last = max(turn_start(messages) - 1, 0)
    turn = next((message for message in refused if message.id == messages[last].id), None)
    if not turn or side_of(turn) == speaker:
        return update

    other = other_than(speaker)
    corrected, ending = correct(other, turn, StopReason.CONTENT_FILTER, messages[:last], script)
    if marks_of(turn).get("person"):  # they are to know of it
        ending = StopReason.CONTENT_FILTER
    recorded = [message for message in changed if message is not turn] + corrected
    rounds = state["rounds"] - (other == "assistant")
    return update | {"messages": recorded, "speaker": other, "rounds": rounds} | ended(ending)
