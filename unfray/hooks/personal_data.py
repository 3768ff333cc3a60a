"""What `PIIMiddleware` would miss here. Its hook may never run in a turn, while other threads recall every message."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import PIIDetectionError, PIIMiddleware
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from unfray.hooks.messages import changes_in
from unfray.memory.window import latest_question

BLOCKED = "[BLOCKED]"


class Scrubber:
    def __init__(self, middleware: Sequence[Any]) -> None:
        self._rules: list[Any] = [each for each in middleware if isinstance(each, PIIMiddleware)]

    def changes(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """What is to be redacted or removed, of those that it reads: the user's, the last reply and its results."""
        if not self._rules:
            return []
        last = max((at for at, message in enumerate(messages) if message.type == "ai"), default=0)
        read = [message for at, message in enumerate(messages) if message.type == "human" or at >= last]
        update = changes_in({"messages": list(map(self._scrubbed, read))}, {"messages": messages})
        return list(update["messages"])

    def unblocked(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """A parent graph keeps a message that was blocked, and takes no removal. So its text is replaced."""
        if not any(rule.strategy == "block" for rule in self._rules):
            return []
        earlier = [message for message in messages[: latest_question(messages) or 0] if message.type == "human"]
        blocked = [message for message in earlier if isinstance(self._scrubbed(message), RemoveMessage)]
        return [message.model_copy(update={"content": BLOCKED}) for message in blocked]

    def _scrubbed(self, message: BaseMessage) -> BaseMessage:
        for rule in self._rules:
            check = rule.after_model if message.type == "ai" else rule.before_model
            try:
                update = check({"messages": [AIMessage(""), message]}, None) or {}
            except PIIDetectionError:
                return RemoveMessage(id=str(message.id))
            message = update.get("messages", [message])[-1]
        return message
