"""`wrap_tool_call`, around the checks, the approval and the run of a tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain.agents.middleware import PIIMiddleware, ToolErrorMiddleware, ToolRetryMiddleware
from langchain_core.messages import ToolCall
from langgraph.prebuilt.tool_node import ToolCallRequest

from unfray.hooks.hook import Hook, through
from unfray.hooks.messages import copy_of
from unfray.hooks.toolbox import Toolbox
from unfray.models.redaction import redact
from unfray.nodes.tools import ToolTask


@dataclass
class ToolWrapper:
    hooks: Sequence[Hook]
    toolbox: Toolbox

    async def __call__(self, task: ToolTask) -> Any:
        async def run(request: ToolCallRequest) -> Any:
            try:
                return await task.run(self.toolbox.runnable(request.tool), dict(request.tool_call), request.state)
            except Exception as error:
                redact(error)  # middleware may put its text into a result
                if any(isinstance(hook.middleware, ToolErrorMiddleware | ToolRetryMiddleware) for hook in self.hooks):
                    task.errors.clear()  # the user has said which errors are to end the run
                raise

        call, state = cast(ToolCall, {**task.call, "args": dict(task.call["args"])}), copy_of(task.state)
        tool = self.toolbox.by_name.get(call["name"])
        request = ToolCallRequest(call, tool, state, task.runtime(state, task.config))
        try:
            return await through(self.hooks, run, request)
        except Exception as error:
            failure = task.result_of(error)

        async def fail(_: ToolCallRequest) -> Any:
            return failure

        return await through([hook for hook in self.hooks if isinstance(hook.middleware, PIIMiddleware)], fail, request)
