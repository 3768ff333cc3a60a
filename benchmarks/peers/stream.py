"""CPU for a streamed turn: unfray against its peers, and unfray's server against its library, interleaved in one run.

Run: python benchmarks/peers/stream.py DATA [--turns 10] [--gaps 0 1]
A turn is a 200-character message, one tool call with a 1 kB result, and an answer of 500 chunks, from a scripted
server in this process. Each gap is a race of its own: the chunks come so many milliseconds apart. With none, many
are read at once. With one, each wakes its reader, as a real model's do. The clients of our server are not counted.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean
from typing import Any

import httpx
from compare import peers_python

CHUNKS = 500
WARM_UP = 12  # turns that are not counted. They fill the window, so that all that loads late has loaded
SETTLING = 0.03  # seconds after a turn in which its work still counts
OURS, PEERS = ["unfray", "unfray-async"], ["openai-agents", "agno", "langchain"]
ROUTES = ["langserve", "background-run", "chat-completions"]


class Provider(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    prose, gap = "", 0.0
    answer = ""  # the last that was streamed

    @classmethod
    def words(cls, size: int) -> str:
        return cls.prose[(at := random.randrange(len(cls.prose) - size)) : at + size].strip().ljust(size, ".")

    def do_POST(self) -> None:
        request = json.loads(body := self.rfile.read(int(self.headers["Content-Length"])))
        head = {"id": uuid.uuid4().hex, "created": int(time.time()), "model": "fake"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": CHUNKS, "total_tokens": len(body) // 4 + CHUNKS}
        kind = b"text/event-stream" if request.get("stream") else b"application/json"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n" % kind)
        if request.get("stream"):
            head["object"] = "chat.completion.chunk"
            events = [head | {"choices": [{"index": 0, **choice}]} for choice in self.choices(request)]
            lines = [*map(json.dumps, events), json.dumps(head | {"choices": [], "usage": usage}), "[DONE]"]
            self.send([f"data: {line}\n\n" for line in lines])
        else:  # a summary
            choice = {"index": 0, "message": {"role": "assistant", "content": self.words(400)}, "finish_reason": "stop"}
            self.send([json.dumps(head | {"choices": [choice], "usage": usage})])

    def choices(self, request: dict[str, Any]) -> list[dict[str, Any]]:
        deltas: list[dict[str, Any]] = [{"role": "assistant", "content": ""}]
        reason = "stop"
        if "tools" not in request:  # a summary
            deltas.append({"content": self.words(400)})
        elif request["messages"][-1]["role"] == "user":
            function = {"name": "lookup", "arguments": json.dumps({"query": self.words(40)})}
            call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
            deltas, reason = [*deltas, {"tool_calls": [call]}], "tool_calls"
        else:
            Provider.answer = answer = self.words(4 * CHUNKS)
            deltas += [{"content": answer[at : at + 4]} for at in range(0, len(answer), 4)]
        return [{"delta": delta, "finish_reason": None} for delta in deltas] + [{"delta": {}, "finish_reason": reason}]

    def send(self, parts: list[str]) -> None:
        *first, last = (b"%x\r\n%s\r\n" % (len(part), part.encode()) for part in parts)
        if self.gap:
            for frame in first:
                self.wfile.write(frame)
                time.sleep(self.gap / 1000)
        self.wfile.write(b"".join([*([] if self.gap else first), last, b"0\r\n\r\n"]))

    def log_message(self, *_: object) -> None:
        pass


class Process:
    def __init__(self, name: str, url: str, folder: Path) -> None:
        python = peers_python() if name in PEERS else sys.executable
        command = [python, Path(__file__).with_name("stream_contender.py"), name, url, folder / name]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, text: str | None) -> Any:
        """The tokens of the answer to a text. Without one, the CPU time so far."""
        print(json.dumps(text), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


class Routes:
    """A turn on each route that streams. Each has a thread of its own."""

    def __init__(self, url: str) -> None:
        self.client = httpx.Client(base_url=url, timeout=60, trust_env=False)

    def langserve(self, text: str) -> list[str]:
        body = {"input": {"messages": [text]}, "config": {"configurable": {"thread_id": "langserve"}}}
        return self.tokens(self.events("POST", "/agent/stream", json=body))

    def background_run(self, text: str) -> list[str]:
        self.client.post("/threads/background/runs", json={"input": {"messages": [text]}}).raise_for_status()
        return self.tokens(self.events("GET", "/threads/background/events"))

    def chat_completions(self, text: str) -> list[str]:
        body = {"model": "agent", "stream": True, "messages": [{"role": "user", "content": text}]}
        events = self.events("POST", "/v1/chat/completions", json=body, headers={"X-Thread-Id": "chat"})
        return [event["choices"][0]["delta"].get("content", "") for event in events]

    def events(self, method: str, path: str, **options: Any) -> Iterator[Any]:
        with self.client.stream(method, path, **options) as response:
            lines = response.raise_for_status().iter_lines()
            yield from (json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data: {"))

    def tokens(self, events: Iterator[Any]) -> list[str]:
        return [event["delta"][0]["content"] for event in events if event.get("node") == "model"]


def race(field: dict[str, Process], routes: Routes | None, turns: int) -> dict[str, float]:
    """Milliseconds, as the mean of the turns, so that summaries and indexing are in it."""
    times: dict[str, list[float]] = {name: [] for name in field}
    for _ in range(turns):
        for name, process in field.items():
            take = getattr(routes, name.replace("-", "_")) if name in ROUTES else process.ask
            began, tokens = process.ask(None), take(Provider.words(200))
            time.sleep(SETTLING)
            times[name].append(process.ask(None) - began)
            assert "".join(tokens) == Provider.answer, f"{name} gave another answer"
            assert len(tokens) > 0.95 * CHUNKS, f"{name} joined the tokens"
    return {name: 1000 * mean(each) for name, each in times.items()}


def report(cpu: dict[str, float]) -> None:
    fastest = min(cpu.keys() & PEERS, key=cpu.__getitem__, default=None)
    print(f"\n| Chunks {Provider.gap:g} ms apart | ms of CPU | Ratio |\n|---|---|---|")
    for name, used in cpu.items():
        against = [each for each in (OURS if name in ROUTES else [fastest]) if each in cpu]
        print(f"| {name} | {used:.1f} | {', '.join(f'{used / cpu[each]:.2f} × {each}' for each in against)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--gaps", type=float, nargs="+", default=[0, 1])
    parser.add_argument("--only", nargs="+", default=OURS + PEERS + ROUTES, choices=OURS + PEERS + ROUTES)
    given = parser.parse_args()
    talks = [sample["conversation"] for sample in json.loads((given.data / "locomo/conversations.json").read_bytes())]
    sessions = [turns for talk in talks for turns in talk.values() if isinstance(turns, list)]
    Provider.prose = " ".join(turn["text"] for turns in sessions for turn in turns)
    provider = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        hosts = {name: "server" if name in ROUTES else name for name in given.only}
        url = f"http://127.0.0.1:{provider.server_port}/v1"
        processes = {host: Process(host, url, Path(scratch)) for host in set(hosts.values())}
        field = {name: processes[host] for name, host in hosts.items()}
        routes = Routes(processes["server"].ask("address")) if "server" in processes else None
        race(field, routes, WARM_UP)
        for Provider.gap in given.gaps:
            report(race(field, routes, given.turns))
        for each in processes.values():
            each.process.communicate()
