"""One loopback server that speaks each provider's API, and refuses what that provider's documentation forbids."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

import pytest

from unfray import chat_model
from unfray.testing import rules

MODELS = {
    "anthropic": "anthropic:claude-sonnet-5-5",
    "deepseek": "deepseek:deepseek-v4-pro",
    "responses": "gpt-6-astra",
    "kimi": "kimi-k2.5",
    "minimax": "MiniMax-M2.1",
    "mistral": "mistralai:mistral-large-latest",
    "mistral relayed": "mistralai/Devstral-Small-2507",
    "ollama": "ollama:qwen3:8b",
}
THOUGHT = "Let me see."
numbers = count(1)


class Refusal(Exception):
    pass


def demand(condition, complaint, status=400):
    if not condition:
        raise Refusal(complaint, status)


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def decide(body, messages):
    """What every model does, as a text and a call's arguments: it looks up the weather once, or for ever."""
    said = [json.dumps(message) for message in messages]
    asked = max((at for at, text in enumerate(said) if "Q:" in text and '"user"' in text), default=0)
    question = said[asked].rpartition("Q:")[2]
    if body.get("tools") and ("for ever" in question or ("weather" in question and asked == len(said) - 1)):
        return "", {"city": f"City {next(numbers)}"}
    return '{"sky": "clear"}' if "schema" in str(body) and not body.get("tools") else "Noted.", None


def anthropic(body):
    marks = [mark.get("ttl") for mark in map(json.loads, re.findall('"cache_control": ({.*?})', json.dumps(body)))]
    demand(len(marks) <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    demand((None, "1h") not in pairwise(marks), "ttl='1h' must not come after ttl='5m'")
    demand(body.get("temperature", 1) <= 1, "temperature: range: 0..1")
    prefix, last_thought, waiting = [body.get("tools"), blocks(body.get("system"))], None, set()

    def digest():
        text = re.sub(', "cache_control": {.*?}', "", json.dumps(prefix))
        return hashlib.sha256(text.encode()).hexdigest()

    for message in body["messages"]:
        content = blocks(message["content"])
        demand(content and all(block.get("text", ".").strip() for block in content), "content must be non-empty")
        demand(waiting == {block["tool_use_id"] for block in content if "tool_use_id" in block}, "unpaired tool_use")
        waiting = {block["id"] for block in content if block["type"] == "tool_use"}
        demand(all(re.fullmatch(r"[\w-]+", each) for each in waiting), "tool_use.id should match pattern")
        for block in content:
            demand(block["type"] in ("text", "thinking", "tool_use", "tool_result"), f"unknown tag {block['type']}")
            if block["type"] == "thinking":
                own, bound_to, after = [*block.get("signature", "").split("/"), "", ""][:3]
                demand(bound_to == digest() and last_thought in (None, after), "Invalid `signature` in a block")
                last_thought = own
        prefix.append([block for block in content if block["type"] != "thinking"])

    text, args = decide(body, body["messages"])
    signature = f"{next(numbers)}/{digest()}/{last_thought}"
    call = {"type": "tool_use", "id": f"toolu_{next(numbers):024}", "name": "weather", "input": args}
    content = [{"type": "thinking", "thinking": THOUGHT, "signature": signature}, call if args else blocks(text)[0]]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    ending = {"stop_reason": "tool_use" if args else "end_turn"}
    usage = {"usage": {"input_tokens": 0, "output_tokens": 0}}
    if not body.get("stream"):
        return head | ending | usage | {"content": content}
    written = {"type": "text_delta", "text": text}
    deltas = [
        (0, {"type": "thinking_delta", "thinking": THOUGHT}),
        (0, {"type": "signature_delta", "signature": signature}),
        (1, {"type": "input_json_delta", "partial_json": json.dumps(args)} if args else written),
    ]
    events = [{"type": "message_start", "message": head | usage | {"content": []}}]
    for at, block in enumerate(content):
        empty = {name: type(block[name])() for name in block.keys() & {"thinking", "signature", "text", "input"}}
        events.append({"type": "content_block_start", "index": at, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": at, "delta": delta} for of, delta in deltas if of == at]
        events.append({"type": "content_block_stop", "index": at})
    return [*events, {"type": "message_delta", "delta": ending} | usage, {"type": "message_stop"}]


def responses(body):
    for name in body.keys() & {"response_format", "stream_options", "max_tokens", "top_p"}:
        demand(False, f"This cannot be had: {name[::-1]}.")
    items = body["input"]
    for item, following in pairwise([{}, *items, {}]):
        thought = item["id"].removeprefix("rs_") if item.get("type") == "reasoning" else None
        linked = following.get("id", "").partition("_")[2] if following.get("type") != "reasoning" else None
        demand(thought == (linked or None), "An item was provided without its required item.")
    calls, outputs = ([i["call_id"] for i in items if i["type"] == f"function_call{end}"] for end in ("", "_output"))
    demand(calls == outputs, "No tool output found for function call.")

    (text, args), number = decide(body, items), next(numbers)
    call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": "weather"}
    message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
    part = {"type": "output_text", "text": text, "annotations": []}
    output = [
        {"type": "reasoning", "id": f"rs_{number}", "summary": []},
        call | {"arguments": json.dumps(args)} if args else message | {"content": [part]},
    ]
    whole = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"], "output": output}
    whole |= {"status": "completed", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    if not body.get("stream"):
        return whole
    kind = "function_call_arguments" if args else "output_text"
    begun = call | {"arguments": ""} if args else message
    place = {"output_index": 1, "content_index": 0, "item_id": output[1]["id"]}
    return [
        {"type": "response.output_item.added", "output_index": 0, "item": output[0]},
        {"type": "response.output_item.added", "output_index": 1, "item": begun},
        {"type": f"response.{kind}.delta", "delta": text or json.dumps(args), **place},
        *([] if args else [{"type": "response.output_text.done", "text": text, **place}]),
        {"type": "response.completed", "response": whole},
    ]


def ollama(body):
    demand(body.keys() <= {"model", "messages", "tools", "stream", "options", "think", "format"}, "unknown field")
    text, args = decide(body, body["messages"])
    calls = [{"function": {"name": "weather", "arguments": args}}] if args else []
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    return {"model": body["model"], "message": message, "done": True, "done_reason": "stop"}


def chat(body):
    name, messages = body["model"].lower(), body["messages"]
    callers = [message for message in messages if message.get("tool_calls")]
    calls = [call for message in callers for call in message["tool_calls"]]
    demand(not rules.violation(body), rules.violation(body))
    text, args = decide(body, messages)
    reply, call_id = {"content": text}, f"call_{next(numbers):024}"
    if "gpt" in name and body.get("tools"):
        demand(body.get("reasoning_effort") == "none", "Function tools with reasoning_effort are not supported.")
    if "deepseek" in name or "kimi" in name:
        demand(all(message.get("reasoning_content") for message in callers), "`reasoning_content` must be passed back")
        reply["reasoning_content"] = THOUGHT
    if name.startswith("kimi"):
        demand(body.get("temperature", 1) == 1, "invalid temperature: only 1 is allowed for this model")
        demand(not body.get("presence_penalty"), "invalid presence_penalty: only 0 is allowed for this model")
    if "kimi" in name:
        demand([call["id"] for call in calls] == [f"functions.weather:{at}" for at in range(len(calls))], "odd ids")
        call_id = f"functions.weather:{len(calls)}"
    if "minimax" in name:
        thought = f"<think>{THOUGHT}\n</think>\n\n\n"
        own = [message for message in callers if message["tool_calls"][0]["id"].startswith("call_function")]
        demand(all(message["content"] == thought for message in own), "The <think> content must be preserved.")
        reply, call_id = {"content": thought + text}, f"call_function_{next(numbers)}"
    if "stral" in name:
        demand(all(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]) for call in calls), "An id must have a length of 9.")
        demand(("tool", "user") not in pairwise(m["role"] for m in messages), "Unexpected role 'user' after 'tool'")
        demand(not any("reasoning_content" in message for message in messages), "Extra inputs are not permitted", 422)
        demand(body.get("temperature", 1) <= 1.5, "temperature should be at most 1.5", 422)
        call_id = f"m{next(numbers):08}"
    if args:
        function = {"name": "weather", "arguments": json.dumps(args)}
        reply["tool_calls"] = [{"id": call_id, "index": 0, "type": "function", "function": function}]
    choice = {"index": 0, "finish_reason": "tool_calls" if args else "stop"}
    choice["delta" if body.get("stream") else "message"] = reply | {"role": "assistant"}
    whole = {"id": "1", "model": body["model"], "choices": [choice]}
    return [whole] if body.get("stream") else whole | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), 200
        try:
            demand(api := self.server.apis.get(self.path.partition("?")[0].removeprefix("/v1")), "No route.", 404)
            answer = api(body)
            self.server.requests.append(body)
        except Refusal as refusal:
            complaint, status = refusal.args
            answer = {"type": "error", "error": {"type": "invalid_request_error", "message": complaint}}
            self.server.refused.append(complaint)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if isinstance(answer, list) else "application/json")
        self.end_headers()
        if isinstance(answer, dict):
            self.wfile.write(json.dumps(answer).encode())
            return
        for event in answer:
            self.wfile.write(f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n" if api is chat else b"")


class Providers(ThreadingHTTPServer):
    families = tuple(MODELS)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.apis = {"/messages": anthropic, "/responses": responses, "/api/chat": ollama, "/chat/completions": chat}
        self.requests, self.refused = [], []

    def refuse(self, path, complaint, status):
        self.apis[path] = lambda _: demand(False, complaint, status)

    def model(self, name, **options):
        """A model by its family or by its own name, through the client library that its name leads to."""
        name = MODELS.get(name, name)
        path = "" if name.startswith(("anthropic:", "ollama:")) else "/v1"
        return chat_model(name, base_url=f"http://127.0.0.1:{self.server_port}{path}", api_key="key", **options)


@pytest.fixture
def providers():
    with Providers() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=MODELS)
def family(request):
    return request.param


@pytest.fixture
def weather():
    def weather(city: str) -> str:
        """The weather in a city."""
        return f"Clear in {city}."

    return weather
