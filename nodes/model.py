"""The model node: one call, with the request that memory allows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from unfray.errors import Fault, ModelError
from unfray.memory.view import View
from unfray.memory.viewing import question_of, with_recalled
from unfray.memory.window import latest_question
from unfray.messages.convert import to_dict
from unfray.messages.marks import calls_of, marked, marks_of, stamped, text_of
from unfray.models.call import Caller
from unfray.models.endings import ending_of
from unfray.models.endpoint import Endpoint, Request
from unfray.models.markup import without_calls
from unfray.models.structured import call_for, parse
from unfray.nodes import limits
from unfray.nodes.spec import AgentSpec
from unfray.nodes.state import AgentState, opens_turn
from unfray.nodes.viewing import view_of
from unfray.runs import StopReason
from unfray.runtime.channels import Update
from unfray.runtime.nesting import keep_memory
from unfray.runtime.step import Node, Step, node

CANDIDATES = "__unfray_candidates"


def model_node(spec: AgentSpec) -> Node:
    """Adds the model's reply to `messages`. When that ends the turn, `stop_reason` says why."""

    async def model(state: AgentState, step: Step) -> Update:
        return await answer(spec, state, step)

    return node(model)


async def answer(spec: AgentSpec, state: AgentState, step: Step) -> Update:
    fresh, caller = opens_turn(state), step.caller
    if fresh and state.get("turn") != {}:  # a graph with no memory node, which would have done this
        step.restart_usage()
    answered = [] if fresh else limits.last_round(state["messages"])
    step.add_usage(*(marks_of(result).get("usage") for _, result in answered))
    if answered and all(
        result.status == "success" and getattr(spec.toolbox.get(call["name"]), "return_direct", False)
        for call, result in answered
    ):
        return {"stop_reason": StopReason.DONE.value}

    turn = limits.advanced({} if fresh else state.get("turn", {}), answered)
    limit, question = limits.limit_reached(spec.caps, turn, step.usage), question_of(state)
    view = await with_recalled(await view_of(spec, state, step), state, step.transcript, step.config)
    if limit:
        view = replace(view, tools=(), own_tools={}, ending=[HumanMessage(limits.CONCLUDE.like(question))])
    elif limits.is_repeating(turn):
        view = replace(view, ending=[HumanMessage(limits.REPEATING.like(question))])
    caller.earlier_suspects = state.get("fold", {}).get("suspects", ())
    caller.after_filter = _follows_filtered_answer(view)
    step.if_stopped = lambda: _left_by_failure(state, caller)
    try:
        reply = await _reply(spec, view, caller)
    except ModelError as error:
        if error.fault not in ((Fault.EMPTY, Fault.NO_TOOL_PARSER) if limit else (Fault.EMPTY,)):
            raise
        reply = None
    if limit:
        reply = _concluded(reply, limit, question)

    goes_on = reply and calls_of(reply)
    update = spec.memory_step.without_refused(state, view, caller.findings) if reply else {}
    if update:
        await keep_memory({**state, **update}, step.transcript, step.config)
    update["turn"] = turn if goes_on else {"steps": turn["steps"]}
    if state.get("recalled") and not goes_on:
        update["recalled"] = []
    if reply is None:
        return update | {"stop_reason": StopReason.EMPTY_REPLY.value}
    for text in (text_of(reply), *marks_of(reply).get("alternatives", [])):
        if text and await spec.is_for_review(text):
            return update | {"draft": to_dict(reply)}
    return update | recorded(spec, reply)


def recorded(spec: AgentSpec, reply: AIMessage) -> Update:
    """The update that puts a reply into the thread."""
    if calls_of(reply):
        return {"messages": [reply]}
    update: Update = {"messages": [reply]}
    marks = marks_of(reply)
    reason = marks.get("limit") or ending_of(reply)
    if spec.response_format:
        try:
            update["structured_response"] = parse(reply, spec.response_format)
        except ValueError:
            update["structured_response"], reason = None, marks.get("limit") or StopReason.INVALID_FORMAT
    return update | {"stop_reason": str(reason)}


def _concluded(reply: AIMessage | None, limit: StopReason, question: str) -> AIMessage:
    """The last word of a turn that reached a limit: what the model said without its calls, or else our own."""
    said = without_calls(text_of(reply)) if reply else ""
    content = said or limits.UNFINISHED.like(question).format(limit)
    closing = {"content": content, "tool_calls": [], "invalid_tool_calls": []}
    return marked((reply or stamped(AIMessage(""))).model_copy(update=closing), limit=limit.value)


def _follows_filtered_answer(view: View) -> bool:
    last = next((message for message in reversed(view.messages.values()) if message.type == "ai"), None)
    return bool(last and "withheld" not in marks_of(last) and ending_of(last) is StopReason.CONTENT_FILTER)


async def _reply(spec: AgentSpec, view: View, caller: Caller) -> AIMessage:
    def compose(endpoint: Endpoint, budget: int, correction: Sequence[BaseMessage] = ()) -> Request:
        seen = view.without(caller.findings.left_out)
        return (seen.corrected(correction, endpoint, budget) if correction else seen).request(endpoint, budget)

    async def once(show: bool) -> AIMessage:
        if shape := spec.response_format:
            reply, _ = await call_for(shape, caller, spec.models, compose, may_call_tools=bool(view.tools))
            return reply
        return await caller.call(spec.models, compose, show=show)

    others = caller.config["configurable"].get(CANDIDATES, 1) - 1
    reply = await once(show=not (spec.review or others))  # what may be held back or passed over is not shown yet
    for _ in range(0 if calls_of(reply) else others):
        with suppress(ModelError):
            other = await once(show=False)
            if not calls_of(other) and ending_of(other) is StopReason.DONE:
                marks_of(reply).setdefault("alternatives", []).append(text_of(other))
    return reply


def _left_by_failure(state: AgentState, caller: Caller) -> Update:
    """The question, marked if the provider refuses it, and what was shown of the reply."""
    kept: list[BaseMessage] = []
    asked = latest_question(state["messages"])
    if (reason := caller.findings.question_refused) and asked is not None:
        kept.append(marked(state["messages"][asked], withheld=reason.value))
    if interrupted := caller.interrupted():
        kept.append(interrupted)
    return {"messages": kept} if kept else {}
