"""The review nodes: a person sees sensitive text before it is sent on."""

from itertools import takewhile
from typing import cast

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig

from unfray.messages.build import with_content
from unfray.messages.convert import from_dict, type_of
from unfray.messages.marks import M, marked, text_of
from unfray.nodes.model import recorded
from unfray.nodes.spec import AgentSpec
from unfray.nodes.state import AgentState, Update
from unfray.runs import StopReason, run_of, total
from unfray.runtime.decisions import decide
from unfray.runtime.step import Node, node


def review_message_node(spec: AgentSpec) -> Node:
    """Pauses on each new user message that `spec.review` picks out. Put it before the memory node."""

    async def review_message(state: AgentState, config: RunnableConfig) -> Update:
        unsent = takewhile(lambda message: "request" not in message.response_metadata, reversed(state["messages"]))
        changes: list[BaseMessage] = []
        rejected = False
        run_of(config).unwritten = {"usage": total()}
        for message in reversed(list(unsent)):
            is_new = type_of(message) == "human" and not message.response_metadata.get("reviewed")
            if is_new and spec.review and spec.review(text_of(message)):
                changes.append(_reviewed(message, "user") or RemoveMessage(id=str(message.id)))
                rejected = message is state["messages"][-1] and isinstance(changes[-1], RemoveMessage)
        run_of(config).unwritten = {}
        stop = StopReason.REJECTED.value if rejected else None
        return {"messages": changes, "stop_reason": stop, "draft": None, "usage": total()}

    return node(review_message)


def review_answer_node(spec: AgentSpec) -> Node:
    """Pauses on a reply that the model node held back. It enters `messages` only once it is let through."""

    async def review_answer(state: AgentState, config: RunnableConfig) -> Update:
        draft = cast(AIMessage, from_dict(state["draft"] or {}))
        draft.response_metadata = {
            name: mark for name, mark in draft.response_metadata.items() if name != "alternatives"
        }
        reply = _reviewed(draft, "assistant")
        return {"draft": None} | (recorded(spec, reply) if reply else {"stop_reason": StopReason.REJECTED.value})

    return node(review_answer)


def _reviewed(message: M, role: str) -> M | None:
    decision = decide({"type": "review", "role": role, "text": text_of(message)}, "text")
    if decision.verdict == "edit":  # its reasoning would give away what the edit took out
        message = with_content(message, decision.edited).model_copy(update={"id": message.id, "additional_kwargs": {}})
    return None if decision.verdict == "reject" else marked(message, reviewed=decision.verdict)
