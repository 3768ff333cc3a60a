"""The tool node: one call in, one result out, whatever the tool does."""

import logging
import traceback
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import ValidationError

from unfray.errors import ToolError
from unfray.messages.convert import to_messages
from unfray.messages.marks import as_json, calls_of, marked, stamped
from unfray.models.redaction import redact
from unfray.nodes.spec import AgentSpec
from unfray.runs import Cancelled, Usage, run_of
from unfray.runtime import attempts
from unfray.runtime.asking import decide
from unfray.runtime.execution import TimedOut, execute
from unfray.runtime.step import Node, task_node
from unfray.runtime.tool_watch import ToolWatch
from unfray.tools.arguments import checked
from unfray.tools.convert import inputs_of
from unfray.tools.injection import Injection, Source, injected_values
from unfray.tools.repeatable import is_repeatable
from unfray.tools.validation import complaints
from unfray.upstream import CONFIG_KEY_READ_STATE, CONFIG_KEY_RUNTIME

_SHARED_WITH_TOOLS = ("context", "store", "stream_writer", "execution_info", "server_info")

log = logging.getLogger("unfray")


def tool_node(spec: AgentSpec) -> Node:
    """Add it under the name `tools`, where `route_calls` sends each call."""
    inputs = {name: inputs_of(tool) for name, tool in spec.toolbox.items()}

    async def tools(sent: dict[str, Any], config: RunnableConfig) -> Any:
        state = config["configurable"][CONFIG_KEY_READ_STATE]()
        latest: list[dict[str, Any]] = next(filter(None, map(calls_of, reversed(state["messages"]))), [])
        call = next((each for each in latest if each["id"] == sent["id"]), None)
        if call is None:
            return {}  # the call was edited away while it waited
        tool, preface = spec.toolbox.get(call["name"]), ""

        def error_result(text: str) -> ToolMessage:
            return ToolMessage(text, tool_call_id=sent["id"], name=call["name"], status="error")

        def failed(text: str) -> dict[str, Any]:
            return {"messages": [stamped(error_result(preface + text))]}

        if not isinstance(call["args"], dict):
            flaw = call.get("error") or "they are not valid JSON"
            return failed(f"Error: the tool did not run. Its arguments were unusable, as {flaw}. Call it again.")
        if tool is None:
            known = ", ".join(name for name in spec.toolbox if name not in spec.own_schemas) or "none"
            return failed(f"Error: there is no tool named {call['name']!r}. The tools are: {known}.")
        earlier = await attempts.so_far(config)
        if not is_repeatable(tool) and call["id"] in attempts.begun(earlier):
            return failed(attempts.UNKNOWN)
        schema, injections = inputs[tool.name].schema, inputs[tool.name].injections
        try:
            arguments = checked(call["args"], schema, injections)
            if tool.name in spec.approve or call["id"] in attempts.asked_about(earlier):
                decision = decide({"type": "approval", "tool": tool.name, "args": arguments, "id": call["id"]}, "args")
                if decision.verdict == "reject":
                    return failed(f"The user rejected this call, so it did not run. {decision.reason}".strip())
                if decision.verdict == "edit":
                    preface = f"[The user changed the arguments to {as_json(decision.edited)}]\n"
                    arguments = checked(decision.edited, schema, injections)
        except ToolError as refusal:
            return failed(f"Error: {refusal}")

        await attempts.note_begun(config, call["id"])
        watch = ToolWatch(run_of(config), spec.tool_timeout, attempts.used(earlier, call["id"]))
        try:
            watched = watch.config_for_tool(config)
            arguments |= _injected(injections, spec, state, watched, call["id"])
            output = await _run(tool, call | {"type": "tool_call", "args": arguments}, watched, watch)
        except GraphBubbleUp:
            await attempts.note_paused(config, call["id"], watch.usage)
            raise
        except Cancelled:
            raise
        except TimedOut:
            watch.run.cancelled.set()
            log.warning("The tool %s timed out after %g s.", tool.name, spec.tool_timeout)
            notice = f"Error: the tool timed out after {spec.tool_timeout:g} s, so its outcome is unknown."
            output = error_result(notice)
        except Exception as error:
            output = error_result(_reported(error, tool))
        return _as_updates(output, call, preface, watch.usage)

    return task_node(tools, "tools")


def _injected(
    injections: dict[str, Injection], spec: AgentSpec, state: Any, config: RunnableConfig, call_id: str
) -> dict[str, Any]:
    """The arguments that come from the graph."""
    if not injections:
        return {}
    graph = config["configurable"][CONFIG_KEY_RUNTIME]
    if graph.store is None and Injection("store") in injections.values():
        raise ValueError("The tool needs a store. Give one to create_agent as store=.")
    shared = {name: getattr(graph, name) for name in _SHARED_WITH_TOOLS}
    runtime = ToolRuntime(state=state, config=config, tool_call_id=call_id, tools=[*spec.toolbox.values()], **shared)
    sources: dict[Source, Any] = {"runtime": runtime, "state": state, "store": graph.store, "tool_call_id": call_id}
    return injected_values(injections, sources)


async def _run(tool: BaseTool, call: dict[str, Any], config: RunnableConfig, watch: ToolWatch) -> Any:
    if isinstance(tool, StructuredTool | Tool):
        blocks, waits = bool(tool.func), bool(tool.coroutine)
    else:
        blocks, waits = True, type(tool)._arun is not BaseTool._arun
    blocking, waiting = partial(tool.invoke, call, config), partial(tool.ainvoke, call, config)
    with watch.watching():
        output = await execute(blocking if blocks else None, waiting if waits else None, watch.seconds_left, watch.run)
    if not all(isinstance(item, ToolMessage | Command) for item in (output if isinstance(output, list) else [output])):
        raise TypeError(f"the tool returned a {type(output).__name__}, which cannot be a result")
    return output


def _reported(error: Exception, tool: BaseTool) -> str:
    """Log the error, and give the text for the model. The traceback goes as text, so that keys can be taken out."""
    is_refusal = isinstance(error, ToolError)
    kind = "" if is_refusal else f"{type(error).__name__}: "
    text = f"Error: {kind}{complaints(error) if isinstance(error, ValidationError) else error}"
    report = ToolError(text, "".join(traceback.format_exception(error)).rstrip())
    report.__cause__ = error  # whose failed request may tell of further keys
    redact(report)
    text, trace = map(str, report.args)
    log.log(logging.INFO if is_refusal else logging.ERROR, "The tool %s raised an error.\n%s", tool.name, trace)
    return text


def _as_updates(output: Any, call: dict[str, Any], preface: str, usage: Usage) -> Any:
    """What a tool returned, as state updates whose last message is the call's result."""
    commands: list[Command[Any]] = []
    messages: list[BaseMessage] = []
    for item in output if isinstance(output, list) else [output]:
        if isinstance(item, Command) and item.graph is None:
            update = dict(item.update or {})
            messages += to_messages(update.pop("messages", []))
            commands.append(replace(item, update=update))
        elif isinstance(item, Command):
            return item
        else:
            messages.append(item)
    own = next((m for m in messages if isinstance(m, ToolMessage) and m.tool_call_id == call["id"]), None)
    result = stamped(own or ToolMessage("Done.", tool_call_id=call["id"]))
    result.name = call["name"]
    if isinstance(result.content, list) and any(isinstance(part, str) for part in result.content):
        result.content = as_json(result.content)  # LangChain takes a list of strings for the parts of a message
    if preface:
        content = result.content
        result.content = (
            preface + content if isinstance(content, str) else [{"type": "text", "text": preface.strip()}, *content]
        )
    if usage["calls"]:
        result = marked(result, usage=usage)
    update = {"messages": [*(m for m in messages if m is not own), result]}
    return [*commands, Command(update=update)] if commands else update
