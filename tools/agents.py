"""An agent as another's tool."""

from typing import Annotated, Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import TypeAdapter

from unfray.messages.marks import calls_of, text_of

_Task = Annotated[str, "What it is to do, with all that it must know. It does not see this conversation."]


def agent_tool(agent: Runnable[Any, Any], description: str, *, name: str | None = None) -> BaseTool:
    """Each call starts the agent afresh, and gives its structured response or else its last message.

    Its usage is added to the caller's, its pauses pause the caller, and it stops when the caller does.
    The tool has the agent's name by default.
    """

    def run(task: _Task, config: RunnableConfig) -> str:
        return _answer(agent.invoke({"messages": [("user", task)]}, config))

    async def arun(task: _Task, config: RunnableConfig) -> str:
        return _answer(await agent.ainvoke({"messages": [("user", task)]}, config))

    return StructuredTool.from_function(run, arun, name or agent.get_name(), description, handle_tool_error=True)


def _answer(state: dict[str, Any]) -> str:
    if (structured := state.get("structured_response")) is not None:
        return TypeAdapter(Any).dump_json(structured, fallback=str).decode()
    last, reason = state["messages"][-1], state.get("stop_reason") or "done"
    if last.type == "human" or calls_of(last):
        raise ToolException(f"The agent gave no answer ({reason}).")  # LangChain's agent ends its run on any other
    return text_of(last) + ("" if reason == "done" else f"\n[The agent stopped early: {reason}.]")
