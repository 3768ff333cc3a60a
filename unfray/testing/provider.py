"""An OpenAI-compatible server on loopback that follows a script, and refuses every illegal request."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from langchain_core.language_models import BaseChatModel

from unfray.messages.convert import raw_arguments
from unfray.models import chat_model
from unfray.testing import rules
from unfray.testing.script import Failure, Raw, Reply, ScriptedReplies

Body = dict[str, Any]


class FakeProvider:
    """A step is a text, a `Reply`, a `Failure`, a `Raw`, or a function of the request's body.

    `requests` holds the bodies that it accepted, and `refused` the reason for each that it did not.
    """

    def __init__(
        self,
        script: Iterable[Any] | Callable[[Body], Any] = (),
        *,
        context_window: int = 32_768,
        api_key: str | None = None,
        count_tokens: Callable[[str], int] = rules.count_tokens,
    ) -> None:
        self.context_window, self.api_key, self.count_tokens = context_window, api_key, count_tokens
        self.requests: list[Body] = []
        self.refused: list[str] = []
        self._script = ScriptedReplies(script)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"provider": self}))
        self._server.socket.listen(256)
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def model(self, **options: Any) -> BaseChatModel:
        """A `chat_model` for this server."""
        known: Body = {
            "base_url": self.base_url,
            "api_key": self.api_key or "none",
            "context_window": self.context_window,
        }
        return chat_model("fake", **known | options)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, request: Body, authorization: str) -> Failure | Raw | tuple[Reply, Body]:
        if self.api_key and authorization != f"Bearer {self.api_key}":
            return Failure(401, f"Incorrect API key provided: {authorization.removeprefix('Bearer ')}")
        if reason := rules.violation(request):
            self.refused.append(reason)
            return Failure(400, f"Illegal request: {reason}.")
        read = rules.prompt_tokens(request, self.count_tokens)
        room = request.get("max_tokens") or request.get("max_completion_tokens") or 0
        if read + room > self.context_window:
            text = (
                f"This model's maximum context length is {self.context_window} tokens. However, you requested "
                f"{read + room} tokens ({read} in the messages, {room} in the completion)."
            )
            self.refused.append(text)
            return Failure(400, {"error": {"message": text, "code": "context_length_exceeded"}})
        if not (again := self._script.is_unforeseen(request["messages"][-1])):
            self.requests.append(request)
        try:
            step = self._script.next(request, again=again)
        except AssertionError as error:
            return Failure(400, str(error))
        if isinstance(step, Failure | Raw):
            return step
        written = self.count_tokens(step.text + "".join(map(raw_arguments, step.calls)))
        return step, {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    provider: FakeProvider

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        data = self.rfile.read(size := int(self.headers["Content-Length"]))
        if len(data) < size:  # the client was killed while it sent this
            return
        request = json.loads(data)
        answer: Failure | Raw | tuple[Reply, Body] = Failure(404, "Not found.")
        if self.path == "/v1/chat/completions":
            answer = self.provider._answer(request, self.headers["Authorization"] or "")
        head = {"id": f"chatcmpl-{uuid.uuid4().hex[:12]}", "model": request.get("model")}
        if isinstance(answer, Failure):
            body = {"error": {"message": answer.body}} if isinstance(answer.body, str) else answer.body
            self._send(answer.status, body, answer.headers)
        elif isinstance(answer, Raw) and answer.body is None:
            self._stream(answer.events, answer.broken)
        elif isinstance(answer, Raw):
            self._send(200, answer.body, {})
        elif request.get("stream"):
            reply, usage = answer
            wants_usage = request.get("stream_options", {}).get("include_usage")
            self._stream(head | event for event in _events(reply, usage if wants_usage else None))
        else:
            reply, usage = answer
            time.sleep(reply.delay)
            message = {"role": "assistant", "content": reply.text or None, "tool_calls": _calls(reply) or None}
            choice = {"index": 0, "message": {**message, **reply.fields}, "finish_reason": reply.finish_reason}
            self._send(200, head | {"choices": [choice], "usage": usage}, {})

    def _send(self, status: int, body: Any, headers: Mapping[str, str]) -> None:
        data = json.dumps(body).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": str(len(data)), **headers})
        self.wfile.write(data)

    def _stream(self, events: Iterable[Any], broken: bool = False) -> None:
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events:
            self._chunk(f"data: {json.dumps(event)}\n\n")
        self.close_connection = broken
        if not broken:
            self._chunk("data: [DONE]\n\n")
            self._chunk("")

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _chunk(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())


def _calls(reply: Reply) -> list[Body]:
    calls = []
    for call in reply.calls:
        function = {"name": call["name"], "arguments": raw_arguments(call)}
        sent = {"id": call.get("id", f"call_{uuid.uuid4().hex[:12]}"), "type": "function", "function": function}
        if "extra_content" in call:
            sent["extra_content"] = call["extra_content"]
        calls.append(sent)
    return calls


def _events(reply: Reply, usage: Body | None) -> Iterator[Body]:
    def slices(text: str) -> list[str]:
        step = max(4, len(text) // 200)
        return [text[start : start + step] for start in range(0, len(text), step)]

    deltas: list[Body] = [{"role": "assistant", "content": ""}]
    for name, value in (*reply.fields.items(), ("content", reply.text)):
        deltas += [{name: piece} for piece in (slices(value) if isinstance(value, str) else [value])]
    for index, call in enumerate(_calls(reply)):
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in slices(call["function"]["arguments"])
        ]
    for delta in deltas:
        time.sleep(reply.delay)
        yield {"choices": [{"index": 0, "delta": delta}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish_reason}]}
    if usage:
        yield {"choices": [], "usage": usage}
