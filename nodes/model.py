"""The model node: one call, with the request that memory allows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig

from unfray.errors import Fault, ModelError
from unfray.memory.entities import ENTITIES_ID
from unfray.memory.summary import SUMMARY_ID
from unfray.memory.view import View
from unfray.memory.window import latest_question
from unfray.memory.withheld import ban, by_position
from unfray.messages.convert import to_dict
from unfray.messages.marks import calls_of, marked, stamped, text_of
from unfray.models.call import Caller
from unfray.models.endings import ending_of
from unfray.models.endpoint import Endpoint, Request
from unfray.models.markup import without_calls
from unfray.models.remedies import Findings
from unfray.models.structured import call_for, parse
from unfray.nodes import limits
from unfray.nodes.spec import AgentSpec
from unfray.nodes.state import AgentState, Update, opens_turn
from unfray.nodes.viewing import question_of, view_of
from unfray.runs import StopReason, run_of, total
from unfray.runtime.step import Node, node

CANDIDATES = "__unfray_candidates"


def model_node(spec: AgentSpec) -> Node:
    """Adds the model's reply to `messages`. When that ends the turn, `stop_reason` says why."""

    async def model(state: AgentState, config: RunnableConfig) -> Update:
        return await answer(spec, state, config)

    return node(model)


async def answer(spec: AgentSpec, state: AgentState, config: RunnableConfig) -> Update:
    fresh = opens_turn(state)
    answered = [] if fresh else limits.last_round(state["messages"])
    stale = fresh and state.get("turn") != {}  # a graph with no memory node, which would have reset these
    turn = limits.advanced({} if fresh else state.get("turn", {}), answered)
    inner = (result.response_metadata.get("usage") for _, result in answered)
    caller = Caller(config, total(None if stale else state.get("usage"), *inner))
    limit = limits.limit_reached(spec, turn, caller.usage)
    if answered and all(
        result.status == "success" and getattr(spec.toolbox.get(call["name"]), "return_direct", False)
        for call, result in answered
    ):
        return {"stop_reason": StopReason.DONE.value, "usage": caller.usage}

    view, question = await view_of(spec, state, config), question_of(state)
    if limit:
        view = replace(view, tools=(), own_tools={}, ending=[HumanMessage(limits.CONCLUDE.like(question))])
    elif limits.is_repeating(turn):
        view = replace(view, ending=[HumanMessage(limits.REPEATING.like(question))])
    caller.earlier_suspects = state.get("fold", {}).get("suspects", ())
    caller.after_filter = _follows_filtered_answer(view)
    try:
        reply = await _reply(spec, view, caller)
    except BaseException as error:
        silences = (Fault.EMPTY, Fault.NO_TOOL_PARSER) if limit else (Fault.EMPTY,)
        if not (isinstance(error, ModelError) and error.fault in silences):
            _salvage(state, caller)
            raise
        reply = None
    if limit:
        reply = _concluded(reply, limit, question)

    goes_on = reply and calls_of(reply)
    update = _without_refused(spec, state, view, caller.findings) if reply else {}
    update |= {"usage": caller.usage, "turn": turn if goes_on else {"steps": turn["steps"]}}
    if state.get("recalled") and not goes_on:
        update["recalled"] = []
    if reply is None:
        return update | {"stop_reason": StopReason.EMPTY_REPLY.value}
    texts = [text_of(reply), *reply.response_metadata.get("alternatives", [])]
    if spec.review and any(text and spec.review(text) for text in texts):
        return update | {"draft": to_dict(reply), "stop_reason": None}
    return update | recorded(spec, reply)


def recorded(spec: AgentSpec, reply: AIMessage) -> Update:
    """The update that puts a reply into the thread."""
    if calls_of(reply):
        return {"messages": [reply], "stop_reason": None}
    update: Update = {"messages": [reply]}
    marks = reply.response_metadata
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
    return bool(last and "withheld" not in last.response_metadata and ending_of(last) is StopReason.CONTENT_FILTER)


def _without_refused(spec: AgentSpec, state: AgentState, view: View, findings: Findings) -> Update:
    """The update that keeps what the provider refuses out of later requests."""
    fold = state.get("fold", {})
    if not (findings.left_out or fold.get("suspects")):
        return {}
    shown = (*view.messages.values(), *view.recalled.values())
    withheld = ban(fold.get("withheld", {}), shown, findings.refused)
    update: Update = {"fold": fold | {"withheld": withheld, "suspects": sorted(findings.suspects)}}
    if not state.get("messages_offset"):
        spec.refusals.save(state["messages"], by_position(state["messages"], withheld, findings.suspects))
    if SUMMARY_ID in findings.refused:
        update["summary"] = ""
    if ENTITIES_ID in findings.refused:
        update["entities"] = {}
    return update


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
                reply.response_metadata.setdefault("alternatives", []).append(text_of(other))
    return reply


def _salvage(state: AgentState, caller: Caller) -> None:
    """Leave the run's wrapper what must be saved though this step failed."""
    kept: list[BaseMessage] = []
    asked = latest_question(state["messages"])
    if (reason := caller.findings.question_refused) and asked is not None:
        kept.append(marked(state["messages"][asked], withheld=reason.value))
    if interrupted := caller.interrupted():
        kept.append(interrupted)
    if kept:
        step = caller.config["metadata"]["langgraph_node"]
        run_of(caller.config).salvage = step, {"messages": kept, "usage": caller.usage}
