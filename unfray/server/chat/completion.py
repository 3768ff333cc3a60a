"""A run's events and outcome as a chat completion, streamed or whole."""

import json
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk

from unfray.errors import Fault, ModelError
from unfray.messages.convert import to_openai
from unfray.messages.marks import as_json, reasoning_of, text_of
from unfray.models.endings import ending_of
from unfray.runs import StopReason
from unfray.runtime.events import Event, Finished, MessageDelta, StateChanged
from unfray.runtime.outcome import Outcome
from unfray.server.chat.pauses import client_call_in, in_words
from unfray.server.wire import plain
from unfray.store.usage import TokenCounts
from unfray.text import well_formed

Delta = dict[str, Any]

_FINISH_REASONS: dict[StopReason | None, str] = {
    StopReason.LENGTH: "length",
    StopReason.INCOMPLETE: "length",
    StopReason.CONTENT_FILTER: "content_filter",
    StopReason.REJECTED: "content_filter",
}


class Completion:
    """The client sees the answer and the calls of its own tools. The agent's own tool rounds stay on our side."""

    def __init__(self, model: str, question: str, *, wants_json: bool) -> None:
        self.head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self.finish_reason = "stop"
        self.usage = TokenCounts()
        self.is_whole = False  # whether its run came to an end
        self._question, self._wants_json = question, wants_json
        self._texts: dict[str | None, list[str]] = defaultdict(list)  # by the id of their message
        self._thoughts: dict[str | None, list[str]] = defaultdict(list)
        self._content: list[str] = []
        self._calls: list[Any] = []
        self._earlier: set[str | None] | None = None  # the ids of the messages that were there before the run
        self._last_id: str | None = None

    def deltas(self, event: Event) -> Iterator[Delta]:
        match event:
            case StateChanged(state) if self._earlier is None:
                self._earlier = {message.id for message in state.get("messages", ())}
            case MessageDelta(AIMessageChunk() as chunk, "model"):
                yield from self._say(chunk.id, text_of(chunk), reasoning_of(chunk))
            case Finished(outcome):
                yield from self._finish(outcome)
                self.is_whole = True

    def message(self) -> AIMessage:
        """All that the client was given, under the id of the thread's last message."""
        return AIMessage("".join(self._content), tool_calls=self._calls, id=self._last_id)

    def whole(self) -> dict[str, Any]:
        message = to_openai(self.message())
        message["content"] = message["content"] or (None if self._calls else "")
        if thought := "".join(piece for pieces in self._thoughts.values() for piece in pieces):
            message["reasoning_content"] = thought
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason, "logprobs": None}
        return dict(well_formed(self.head | {"object": "chat.completion", "choices": [choice], **self._usage()}))

    def chunk(self, delta: Delta, *, is_last: bool = False) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": self.finish_reason if is_last else None}
        return self.head | {"object": "chat.completion.chunk", "choices": [choice]}

    def usage_chunk(self) -> dict[str, Any]:
        return self.head | {"object": "chat.completion.chunk", "choices": [], **self._usage()}

    def _say(self, message_id: str | None, text: str, thought: str = "") -> Iterator[Delta]:
        if thought:
            self._thoughts[message_id].append(thought)
            yield {"reasoning_content": thought}
        if text:
            self._last_id = message_id or self._last_id
            gap = "\n\n" if self._content and not self._texts[message_id] else ""
            self._texts[message_id].append(text)
            self._content.append(gap + text)
            yield {"content": gap + text}

    def _finish(self, outcome: Outcome) -> Iterator[Delta]:
        messages, reason = outcome.state.get("messages", []), outcome.stop_reason
        if outcome.pauses:  # the results of our own tools may follow the reply
            messages = list(dropwhile(lambda message: message.type == "tool", reversed(messages)))[::-1]
        self._last_id = messages[-1].id if messages else None
        self.finish_reason = _FINISH_REASONS.get(reason, "stop")
        if reason == StopReason.EMPTY_REPLY:
            raise ModelError("The model gave an empty reply. Send the message again.", Fault.EMPTY)
        if reason == StopReason.INVALID_FORMAT:
            self._require_excuse(messages[-1])
        if messages and messages[-1].type != "human" and messages[-1].id not in (self._earlier or ()):
            yield from self._rest_of(messages[-1], outcome)
        waiting = {call["id"]: call for pause in outcome.pauses if (call := client_call_in(pause))}
        if waiting:
            order = [call["id"] for message in messages[-1:] for call in getattr(message, "tool_calls", ())]
            calls = [waiting[call_id] for call_id in dict.fromkeys([*order, *waiting]) if call_id in waiting]
            self._calls = [{"id": call["id"], "name": call["tool"], "args": call["args"]} for call in calls]
            self.finish_reason = "tool_calls"
            for index, call in enumerate(to_openai(self.message())["tool_calls"]):
                yield {"tool_calls": [call | {"index": index}]}
        elif outcome.pauses:
            yield from self._say(None, in_words(outcome.pauses, self._question))

    def _rest_of(self, last: Any, outcome: Outcome) -> Iterator[Delta]:
        """What was not streamed of the last message. It is a tool's result if that tool ends the turn."""
        text, thought = text_of(last), "" if self._thoughts.get(last.id) else reasoning_of(last)
        structured = outcome.state.get("structured_response")
        if self._wants_json and structured is not None and not _is_json(text):
            text = as_json(plain(structured))
        shown = "".join(self._texts.get(last.id, ()))
        yield from self._say(last.id, text.removeprefix(shown) if text.startswith(shown) else "", thought)

    def _require_excuse(self, last: Any) -> None:
        """JSON that was cut off or filtered is told by its finish reason, as OpenAI does."""
        self.finish_reason = _FINISH_REASONS.get(ending_of(last), "")
        if not self.finish_reason:
            raise ModelError("The model's answer does not match response_format, after three tries.", Fault.FORMAT)

    def _usage(self) -> dict[str, Any]:
        used = self.usage
        usage = {
            "prompt_tokens": used.input_tokens,
            "completion_tokens": used.output_tokens,
            "total_tokens": used.input_tokens + used.output_tokens,
            "prompt_tokens_details": {"cached_tokens": used.cache_read_tokens},
            "completion_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
        }
        return {"usage": usage}


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False
