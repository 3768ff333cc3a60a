"""The tool node: one call in, one result out, whatever the tool does."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.checkpoint.base import PendingWrite
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import ValidationError

from unfray.errors import ToolError
from unfray.messages.convert import to_messages
from unfray.messages.marks import as_json, calls_of, marked, stamped
from unfray.models.redaction import redact
from unfray.nodes.spec import AgentSpec, spec_for_run
from unfray.runs import Cancelled, Usage, run_of
from unfray.runtime import attempts
from unfray.runtime.asking import Decision, decide, result_from_client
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


WrapTool = Callable[["ToolTask"], Awaitable[Any]]


def tool_node(spec: AgentSpec) -> Node:
    """Add it under the name `tools`, where `route_calls` sends each call."""
    return wrapped_tool_node(spec, None)


def wrapped_tool_node(spec: AgentSpec, wrap: WrapTool | None) -> Node:
    async def tools(sent: dict[str, Any], config: RunnableConfig) -> Any:
        state = config["configurable"][CONFIG_KEY_READ_STATE]()
        latest: list[dict[str, Any]] = next(filter(None, map(calls_of, reversed(state["messages"]))), [])
        call = next((each for each in latest if each["id"] == sent["id"]), None)
        if call is None:
            return {}  # the call was edited away while it waited
        if not isinstance(call["args"], dict):
            flaw = call.get("error") or "they are not valid JSON"
            text = f"Error: the tool did not run. Its arguments were unusable, as {flaw}. Call it again."
            return {"messages": [stamped(_failure(call, text))]}
        own = spec_for_run(spec, config)
        if call["name"] in own.run_options.client_tool_names:
            result = ToolMessage(result_from_client(call), tool_call_id=call["id"], name=call["name"])
            return {"messages": [stamped(result)]}
        task = ToolTask(own, state, config, call, await attempts.so_far(config))
        try:
            output = await (wrap(task) if wrap else task.run(own.toolbox.get(call["name"]), call, state))
        except GraphBubbleUp:
            if task.has_begun:
                await attempts.note_paused(config, call["id"], task.usage)
            raise
        except Exception as error:
            output = task.result_of(error)
        return _as_updates(output, call, task.edited, task.usage)

    return task_node(tools, "tools")


class ToolTask:
    """One of the model's calls. Middleware may run it several times, and with another tool or other arguments."""

    def __init__(
        self, spec: AgentSpec, state: Any, config: RunnableConfig, call: dict[str, Any], earlier: Sequence[PendingWrite]
    ) -> None:
        self.spec, self.state, self.config, self.call, self._earlier = spec, state, config, call, earlier
        self.usage = attempts.used(earlier, call["id"])
        self.edited: dict[str, Any] | None = None  # the arguments, if a person changed them
        self.has_begun = False
        self.errors: list[Exception] = []  # those that the tool itself raised, which the model is told of
        self._decisions: dict[str, Decision] = {}

    async def run(self, tool: BaseTool | None, call: dict[str, Any], state: Any) -> Any:
        """What the tool returns, or a result that says why it did not run. Its own errors are raised."""
        if tool is None:
            known = ", ".join(name for name in self.spec.toolbox if name not in self.spec.own_schemas) or "none"
            return _failure(call, f"Error: there is no tool named {call['name']!r}. The tools are: {known}.")
        if not is_repeatable(tool) and self.call["id"] in attempts.begun(self._earlier):
            return marked(_failure(call, attempts.UNKNOWN), outcome="unknown")
        inputs = self.spec.inputs[tool.name] if tool is self.spec.toolbox.get(tool.name) else inputs_of(tool)
        try:
            arguments = checked(call["args"], inputs.schema, inputs.injections)
            decision = self._decision(tool.name, arguments)
            if decision.verdict == "reject":
                notice = f"The user rejected this call, so it did not run. {decision.reason}".strip()
                return marked(_failure(call, notice), outcome="rejected")
            if decision.verdict == "edit":
                self.edited = decision.edited
                arguments = checked(decision.edited, inputs.schema, inputs.injections)
        except ToolError as refusal:
            return _failure(call, f"Error: {refusal}")

        if not self.has_begun:
            await attempts.note_begun(self.config, self.call["id"])
            self.has_begun = True
        watch = ToolWatch(run_of(self.config), self.spec.tool_timeout, self.usage)
        try:
            watched = watch.config_for_tool(self.config)
            arguments |= self._injected(inputs.injections, state, watched)
            return await _run(tool, call | {"type": "tool_call", "args": arguments}, watched, watch)
        except (GraphBubbleUp, Cancelled):
            raise
        except TimedOut:
            watch.run.cancelled.set()
            log.warning("The tool %s timed out after %g s.", tool.name, self.spec.tool_timeout)
            notice = f"Error: the tool timed out after {self.spec.tool_timeout:g} s, so its outcome is unknown."
            return marked(_failure(call, notice), outcome="unknown")
        except ToolError as refusal:
            return _failure(call, _reported(refusal, tool.name))
        except Exception as error:
            self.errors.append(error)
            raise
        finally:
            self.usage = watch.usage

    def result_of(self, error: Exception) -> ToolMessage:
        """The result that tells the model of the tool's own error. Any other is raised."""
        if not any(error is raised for raised in self.errors):
            raise error
        return _failure(self.call, _reported(error, self.call["name"]))

    def runtime(self, state: Any, config: RunnableConfig) -> ToolRuntime[Any, Any]:
        shared = {name: getattr(config["configurable"][CONFIG_KEY_RUNTIME], name) for name in _SHARED_WITH_TOOLS}
        tools = [*self.spec.toolbox.values()]
        return ToolRuntime(state=state, config=config, tool_call_id=self.call["id"], tools=tools, **shared)

    def _decision(self, name: str, arguments: dict[str, Any]) -> Decision:
        """A person is asked about what will really run, and only once about the same."""
        if name not in self.spec.approve and self.call["id"] not in attempts.asked_about(self._earlier):
            return Decision("approve")
        question = {"type": "approval", "tool": name, "args": arguments, "id": self.call["id"]}
        if (key := as_json(question)) not in self._decisions:
            self._decisions[key] = decide(question, "args")
        return self._decisions[key]

    def _injected(self, injections: dict[str, Injection], state: Any, config: RunnableConfig) -> dict[str, Any]:
        """The arguments that come from the graph."""
        if not injections:
            return {}
        runtime = self.runtime(state, config)
        if runtime.store is None and Injection("store") in injections.values():
            raise ValueError("The tool needs a store. Give one to create_agent as store=.")
        sources: dict[Source, Any] = {"runtime": runtime, "state": state, "store": runtime.store}
        return injected_values(injections, sources | {"tool_call_id": self.call["id"]})


def _failure(call: dict[str, Any], text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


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


def _reported(error: Exception, name: str) -> str:
    """Log the error, and give the text for the model. The traceback goes as text, so that keys can be taken out."""
    is_refusal = isinstance(error, ToolError)
    kind = "" if is_refusal else f"{type(error).__name__}: "
    text = f"Error: {kind}{complaints(error) if isinstance(error, ValidationError) else error}"
    report = ToolError(text, "".join(traceback.format_exception(error)).rstrip())
    report.__cause__ = error  # whose failed request may tell of further keys
    redact(report)
    text, trace = map(str, report.args)
    log.log(logging.INFO if is_refusal else logging.ERROR, "The tool %s raised an error.\n%s", name, trace)
    return text


def _as_updates(output: Any, call: dict[str, Any], edited: dict[str, Any] | None, usage: Usage) -> Any:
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
    result.name = result.name or call["name"]
    if isinstance(result.content, list) and any(isinstance(part, str) for part in result.content):
        result.content = as_json(result.content)  # LangChain takes a list of strings for the parts of a message
    if edited is not None:
        preface, content = f"[The user changed the arguments to {as_json(edited)}]\n", result.content
        result = marked(result, edited_args=edited)
        result.content = (
            preface + content if isinstance(content, str) else [{"type": "text", "text": preface.strip()}, *content]
        )
    if usage["calls"]:
        result = marked(result, usage=usage)
    update = {"messages": [*(m for m in messages if m is not own), result]}
    return [*commands, Command(update=update)] if commands else update
