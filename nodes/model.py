"""The model node: one call, with the request that memory allows."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from unfray.errors import Fault, ModelError
from unfray.memory.view import View
from unfray.memory.viewing import question_of, with_recalled
from unfray.memory.window import latest_question
from unfray.messages.convert import to_dict
from unfray.messages.marks import calls_of, marked, marks_of, open_calls, stamped, text_of
from unfray.models.call import Caller
from unfray.models.endings import ending_of
from unfray.models.markup import without_calls
from unfray.nodes import limits
from unfray.nodes.calling import ModelCall
from unfray.nodes.formats import Response, ResponseFormat
from unfray.nodes.spec import AgentSpec, is_for_review, spec_for_run
from unfray.nodes.state import HAS_SPOKEN, AgentState, opens_turn
from unfray.nodes.viewing import view_of
from unfray.runs import StopReason
from unfray.runtime.channels import Update
from unfray.runtime.nesting import keep_memory
from unfray.runtime.step import Node, Step, node

Send = Callable[[ModelCall], Awaitable[Response]]
WrapModel = Callable[[ModelCall, Send, AgentState, Step], Awaitable[Response]]


def model_node(spec: AgentSpec) -> Node:
    """Adds the model's reply to `messages`. When that ends the turn, `stop_reason` says why."""
    return wrapped_model_node(spec, None)


def wrapped_model_node(spec: AgentSpec, wrap: WrapModel | None) -> Node:
    async def model(state: AgentState, step: Step) -> Update:
        update = await answer(spec_for_run(spec, step.config), state, step, wrap)
        return update | ({HAS_SPOKEN: True} if HAS_SPOKEN in state else {})

    return node(model)


async def answer(spec: AgentSpec, state: AgentState, step: Step, wrap: WrapModel | None = None) -> Update:
    fresh, caller = opens_turn(state), step.caller
    if fresh and state.get("turn") != {}:  # a graph with no memory node, which would have done this
        step.restart_usage()
    if not fresh and HAS_SPOKEN not in state and ends_with_round(spec, state, step):  # with hooks, a node has asked
        return {"stop_reason": StopReason.DONE.value}

    answered = [] if fresh else limits.last_round(state["messages"])
    turn = limits.advanced({} if fresh else state.get("turn", {}), answered)
    limit, question = limits.limit_reached(spec.caps, turn, step.usage), question_of(state)
    view = await with_recalled(await view_of(spec, state, step), state, step.transcript, step.config)
    if limit or limits.is_repeating(turn):
        view = replace(view, ending=[HumanMessage((limits.CONCLUDE if limit else limits.REPEATING).like(question))])
    caller.earlier_suspects = state.get("fold", {}).get("suspects", ())
    caller.max_tokens = spec.run_options.max_tokens
    caller.after_filter = _follows_filtered_answer(view)
    step.if_stopped = lambda: _left_by_failure(state, caller)

    async def send(call: ModelCall) -> Response:
        reply = await (call.without_tools() if limit else call).reply(caller)
        return response_to(spec, call.format, _concluded(reply, limit, question) if limit else reply)

    call = ModelCall(spec.models, view, spec.format, spec.settings, shown=not spec.review)
    try:
        response = await (wrap(call, send, state, step) if wrap else send(call))
    except ModelError as error:
        if error.fault not in ((Fault.EMPTY, Fault.NO_TOOL_PARSER) if limit else (Fault.EMPTY,)):
            raise
        response = Response([])
    if limit and "limit" not in marks_of(response.reply or AIMessage("")):
        response = Response([_concluded(response.reply, limit, question)], commands=response.commands)
    step.commands, reply = response.commands, response.reply

    goes_on = reply and calls_of(reply)
    update = spec.memory_step.without_refused(state, view, caller.findings) if reply else {}
    if update:
        await keep_memory({**state, **update}, step.transcript, step.config)
    update["turn"] = turn if goes_on else {"steps": turn["steps"]}
    if spec.format and any(call["name"] in spec.format.variants for call, _ in answered):
        update["structured_response"] = None  # it was wrong, or a hook has asked for another
    if state.get("recalled") and not goes_on:
        update["recalled"] = []
    if reply is None:
        return update | {"stop_reason": StopReason.EMPTY_REPLY.value}
    for text in (text_of(reply), *marks_of(reply).get("alternatives", [])):
        if text and await is_for_review(spec, text):
            return update | {"draft": to_dict(reply)}
    return update | recorded(spec, response)


def ends_with_round(spec: AgentSpec, state: AgentState, step: Step) -> bool:
    """Count what the last tools used. Their results end the turn if they return directly, or came beside its answer."""
    answered = limits.last_round(state["messages"])
    step.add_usage(*(marks_of(result).get("usage") for _, result in answered))
    answers = spec.format.variants if spec.format and state.get("structured_response") is not None else ()
    if any(call["name"] in answers for call, _ in answered):
        return True
    tools = [result.status == "success" and spec.toolbox.get(result.name or call["name"]) for call, result in answered]
    return bool(tools) and all(tool and tool.return_direct for tool in tools)


def response_to(spec: AgentSpec, format: ResponseFormat | None, reply: AIMessage) -> Response:
    if spec.name:
        reply.name = spec.name
    return format.read(reply, spec.toolbox) if format else Response([reply])


def recorded(spec: AgentSpec, response: Response) -> Update:
    """The update that puts a response into the thread."""
    update: Update = {"messages": list(response.messages)}
    if response.structured is not None:
        update["structured_response"] = response.structured
    if not (reply := response.reply) or open_calls(response.messages):
        return update
    if calls_of(reply) and response.structured is None:  # the model is told what is wrong, and tries again
        return update
    reason: str = marks_of(reply).get("limit") or ending_of(reply)
    if spec.format and response.structured is None:
        update["structured_response"], reason = None, marks_of(reply).get("limit") or StopReason.INVALID_FORMAT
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


def _left_by_failure(state: AgentState, caller: Caller) -> Update:
    """The question, marked if the provider refuses it, and what was shown of the reply."""
    kept: list[BaseMessage] = []
    asked = latest_question(state["messages"])
    if (reason := caller.findings.question_refused) and asked is not None:
        kept.append(marked(state["messages"][asked], withheld=reason.value))
    if interrupted := caller.interrupted():
        kept.append(interrupted)
    return {"messages": kept} if kept else {}
