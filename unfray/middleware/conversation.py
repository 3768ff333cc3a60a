"""The conversation as an earlier middleware hands it on, which may have changed, dropped or added messages."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage, SystemMessage

from unfray.memory.view import View


class Conversation:
    """Memory works on `record`, in which each message has its position in the thread and its wording in the request."""

    def __init__(self, state: Sequence[BaseMessage], request: Sequence[BaseMessage]) -> None:
        if [message.type for message in state] == [message.type for message in request]:
            request = list(map(_with_id, request, state))
        places = {message.id: at for at, message in enumerate(state) if message.id}
        self._asked = {places.pop(message.id or "", -1 - order): message for order, message in enumerate(request)}
        self.record = [self._asked.get(at) or SystemMessage("", id=message.id) for at, message in enumerate(state)]

    def shown(self, view: View) -> View:
        """With the added messages, whose positions are below 0, and all in the request's order."""
        messages = {at: view.messages.get(at, m) for at, m in self._asked.items() if at in view.messages or at < 0}
        return replace(view, messages=messages)


def _with_id(message: BaseMessage, original: BaseMessage) -> BaseMessage:
    return message if message.id else message.model_copy(update={"id": original.id})
