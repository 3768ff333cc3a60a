"""How much of the evidence for a question is in the request that the provider receives, for unfray and its peers?

Run: python benchmarks/peers/recall.py DATA [SET ...] [--histories 20] [--questions 40]
The data, the budget and the measure are those of benchmarks/recall.py, with each history in one thread. The sample is
evenly spaced. Each runtime has the model, prompt and tool of contender.py, and is given the history by its own API.

A peer keeps as many of the latest messages as fill the whole budget, by the provider's count. Its prompt, its tools
and its summary come on top, while ours must fit within the budget. Only unfray reads the messages' times.

The provider is scripted: it calls no tool, and its summaries hold no evidence. So this measures what a runtime puts
before the model by itself, and not whether a model answers well. A real summary would keep some facts in other words.
These optional features were not used. They need a real model, embeddings or a hosted service:
    unfray          embeddings, entities, and the tools that search the history
    openai-agents   compaction and conversations on OpenAI's servers, and file search
    agno            user memories, session summaries, compaction, learning, knowledge, and the tools that read history
    langchain       LangGraph's store with semantic search, and LangMem
    deepagents      memory files, and its file tools, by which a model can search the messages that were summarised
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler
from itertools import accumulate, chain
from pathlib import Path
from statistics import mean
from typing import Any, TypeVar

from compare import HERE, peers_python, serve
from langchain_core.messages import BaseMessage

from unfray.messages import metadata_of
from unfray.testing.rules import prompt_tokens

sys.path.insert(0, str(HERE.parent))  # for the recall.py that lies there

from recall import answer
from recall_data import SETS, History

T = TypeVar("T")
Said = dict[str, Any]

PEERS = ["openai-agents", "agno", "langchain", "deepagents"]
REQUESTS: list[Said] = []  # those that offer tools, as no request for a summary does


class Provider(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "tools" in request:
            REQUESTS.append(request)
        tokens = prompt_tokens(request)
        usage = {"prompt_tokens": tokens, "completion_tokens": 2, "total_tokens": tokens + 2}
        message = {"role": "assistant", "content": "OK." if "tools" in request else answer(request)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        data = json.dumps({"id": "reply", "model": "fake", "choices": [choice], "usage": usage}).encode()
        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(data) + data
        )

    def log_message(self, *_: object) -> None:
        pass


class Runtime:
    def __init__(self, name: str, url: str, db: Path) -> None:
        self.name = name
        command = [peers_python() if name in PEERS else sys.executable, HERE / "recall_contender.py", name, url, db]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def tell(self, **order: Any) -> None:
        print(json.dumps(order), file=self.process.stdin, flush=True)
        if not self.process.stdout.readline():
            sys.exit(f"{self.name} has stopped.")

    def request_for(self, asked: list[Said], keep: int) -> Said:
        REQUESTS.clear()
        self.tell(asked=asked, keep=keep)
        (request,) = REQUESTS
        return request


def spaced(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def sample(histories: list[History], most_histories: int, most_questions: int) -> list[History]:
    chosen = spaced(histories, most_histories)
    return [History(each.sessions, spaced(each.cases, max(1, most_questions // len(chosen)))) for each in chosen]


def plain(messages: list[BaseMessage]) -> list[Said]:
    roles = {"human": "user", "ai": "assistant"}
    return [{"role": roles[m.type], "content": m.text, "name": m.name, "metadata": metadata_of(m)} for m in messages]


def fitting(said: list[Said], tokens: int) -> int:
    """How many of the latest messages fit."""
    totals = accumulate(prompt_tokens({"messages": [message]}) for message in reversed(said))
    return next((count for count, total in enumerate(totals) if total > tokens), len(said))


def text_in(request: Said) -> str:
    contents = [message.get("content") or "" for message in request["messages"]]
    return "\n".join(each if isinstance(each, str) else "".join(part["text"] for part in each) for each in contents)


def measure(field: list[Runtime], histories: list[History], budget: int) -> dict[str, str]:
    """For each runtime: the mean share of the evidence, and the mean tokens of a request."""
    shares, tokens = defaultdict(list), defaultdict(list)
    for history in histories:
        sessions = list(map(plain, history.sessions))
        for runtime in field:
            runtime.tell(sessions=sessions, budget=budget)
        for case in history.cases:
            asked = plain(case.asked)
            keep = fitting(list(chain(*sessions)), budget - prompt_tokens({"messages": asked}))
            for runtime in field:
                sent = text_in(request := runtime.request_for(asked, keep))
                shares[runtime.name].append(mean(text.strip() in sent for text in case.evidence))
                tokens[runtime.name].append(prompt_tokens(request))
    return {name: f"{mean(shares[name]):.1%} ({mean(tokens[name]):,.0f})" for name in shares}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"Any of {', '.join(SETS)}. All by default.")
    parser.add_argument("--histories", type=int, default=20, help="At most, of each set.")
    parser.add_argument("--questions", type=int, default=40, help="At most, of each set; but one for each history.")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    given = parser.parse_args()
    url, names = f"{serve(Provider)}/v1", ["unfray", *given.peers]
    with tempfile.TemporaryDirectory() as scratch:
        field = [Runtime(name, url, Path(scratch, name)) for name in names]
        print("The share of the evidence that is in the request, and in brackets the request's mean tokens\n")
        print(f"| Set | Questions | Budget | {' | '.join(names)} |\n{'|---' * (3 + len(names))}|")
        for name in given.sets or SETS:
            histories = sample(list(SETS[name](given.data)), given.histories, given.questions)
            budget, count = 3000 if name == "madial" else 4000, sum(len(each.cases) for each in histories)
            cells = " | ".join(measure(field, histories, budget).values())
            print(f"| {name} | {count} | {budget:,} | {cells} |", flush=True)
        for runtime in field:
            runtime.process.communicate()
