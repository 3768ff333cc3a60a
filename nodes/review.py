"""The review nodes: a person sees sensitive text before it is sent on."""

from typing import cast

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from unfray.messages.build import with_content
from unfray.messages.convert import from_dict
from unfray.messages.marks import M, marked, marks_of, text_of
from unfray.nodes.model import recorded, response_to
from unfray.nodes.spec import AgentSpec, is_for_review, spec_for_run
from unfray.nodes.state import AgentState
from unfray.runs import StopReason
from unfray.runtime.asking import decide
from unfray.runtime.channels import Update
from unfray.runtime.step import Node, Step, node


def review_message_node(spec: AgentSpec) -> Node:
    """Pauses on each new user message that `spec.review` picks out. Put it before the memory node."""

    async def review_message(state: AgentState, step: Step) -> Update:
        messages, changes, rejected = state["messages"], list[BaseMessage](), False
        answers = (at for at in reversed(range(len(messages))) if "request" in marks_of(messages[at]))
        step.restart_usage()
        step.run.unwritten = {"usage": step.usage}
        for message in step.new_input(read_mark="reviewed", start=next(answers, 0)):
            if await is_for_review(spec, text_of(message)):
                changes.append(_reviewed(message, "user") or RemoveMessage(id=str(message.id)))
                rejected = message is messages[-1] and isinstance(changes[-1], RemoveMessage)
        step.run.unwritten = {}
        return {"messages": changes, "draft": None} | ({"stop_reason": StopReason.REJECTED.value} if rejected else {})

    return node(review_message)


def review_answer_node(spec: AgentSpec) -> Node:
    """Pauses on a reply that the model node held back. It enters `messages` only once it is let through."""

    async def review_answer(state: AgentState, step: Step) -> Update:
        if not (held := state.get("draft")):
            return {"stop_reason": state.get("stop_reason")}
        draft = cast(AIMessage, from_dict(held))
        draft.response_metadata = {
            name: mark for name, mark in draft.response_metadata.items() if name != "alternatives"
        }
        reply = _reviewed(draft, "assistant")
        if not reply:
            return {"draft": None, "stop_reason": StopReason.REJECTED.value}
        own = spec_for_run(spec, step.config)
        return {"draft": None} | recorded(own, response_to(own, own.format, reply))

    return node(review_answer)


def _reviewed(message: M, role: str) -> M | None:
    decision = decide({"type": "review", "role": role, "text": text_of(message)}, "text")
    if decision.verdict == "edit":  # its reasoning would give away what the edit took out
        message = with_content(message, decision.edited).model_copy(update={"id": message.id, "additional_kwargs": {}})
    return None if decision.verdict == "reject" else marked(message, reviewed=decision.verdict)
