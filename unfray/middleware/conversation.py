"""The conversation as an earlier middleware hands it on, which may have changed, dropped or added messages."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage, SystemMessage

from unfray.memory.view import View
from unfray.messages.marks import RequestAccount


class Conversation:
    """Memory works on `record`, in which each message has its position in the thread and its wording in the request."""

    def __init__(self, state: Sequence[BaseMessage], request: Sequence[BaseMessage]) -> None:
        if [message.type for message in state] == [message.type for message in request]:
            request = list(map(_with_id, request, state))
        places = {message.id: at for at, message in enumerate(state) if message.id}
        added = enumerate(request, len(state))  # they are numbered beyond the thread's end
        self._asked = {places.pop(message.id or "", beyond): message for beyond, message in added}
        self.record = [self._asked.get(at) or SystemMessage("", id=message.id) for at, message in enumerate(state)]

    def shown(self, view: View) -> View:
        """With the added messages, and all in the request's order."""
        size = len(self.record)
        messages = {at: view.messages.get(at, m) for at, m in self._asked.items() if at in view.messages or at >= size}
        return replace(view, messages=messages)

    def account(self, account: RequestAccount) -> RequestAccount:
        """Without the added messages' numbers."""
        size = len(self.record)
        first = account["first"] if account["first"] < size else account["folded"]
        return account | {"first": first, "shortened": [at for at in account["shortened"] if at < size]}


def _with_id(message: BaseMessage, original: BaseMessage) -> BaseMessage:
    return message if message.id else message.model_copy(update={"id": original.id})
