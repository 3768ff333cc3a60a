"""The agent's steps, for wiring into graphs of your own."""

from unfray.nodes.agent import agent_node
from unfray.nodes.memory import memory_node
from unfray.nodes.model import model_node
from unfray.nodes.review import review_answer_node, review_message_node
from unfray.nodes.routes import route_calls, route_message, route_reply
from unfray.nodes.spec import AgentSpec
from unfray.nodes.state import AgentState
from unfray.nodes.tools import tool_node

__all__ = [
    "AgentSpec",
    "AgentState",
    "agent_node",
    "memory_node",
    "model_node",
    "review_answer_node",
    "review_message_node",
    "route_calls",
    "route_message",
    "route_reply",
    "tool_node",
]
