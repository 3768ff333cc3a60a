"""CPU and disk by turn, for unfray and its peers, interleaved in one run.

Run: python benchmarks/peers/compare.py DATA [--turns 1000] [--long 10000] [--forms sync async]
     [--plot docs/cost.svg]
A turn is a 200-character message, one tool call with a 1 kB result, and a 400-character answer, from a scripted
server in this process. Each contender is a process of its own, and its CPU time is what counts.
Each runtime runs twice, in its sync form and in its async form. The plot shows the first form.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean, median

from plot import draw

HERE, BLOCK, PATIENCE = Path(__file__).parent, 20, 90  # a contender is stopped after this many seconds of CPU
PEERS = ["bare-http", "openai-agents", "agno", "langchain", "deepagents"]
FORMS = {"sync": "", "async": "-async"}  # the ending of a contender's name
TEXT_OF_A_TURN = 200 + 40 + 1000 + 400


def words(size: int) -> str:
    return "".join(PROSE[(at := random.randrange(len(PROSE) - 40)) : at + 40] for _ in range(size // 40))


class Provider(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self) -> None:
        request = json.loads(body := self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": words(400)}
        if request["messages"][-1]["role"] == "user" and ("tools" in request or self.path.startswith("/bare")):
            function = {"name": "lookup", "arguments": json.dumps({"query": words(40)})}
            message |= {
                "content": None,
                "tool_calls": [{"id": uuid.uuid4().hex, "type": "function", "function": function}],
            }
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 100, "total_tokens": len(body) // 4 + 100}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        data = json.dumps({"id": uuid.uuid4().hex, "model": "fake", "choices": [choice], "usage": usage}).encode()
        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(data) + data
        )

    def log_message(self, *_: object) -> None:
        pass


def start_provider(data: Path) -> None:
    global PROSE, URL
    talks = [sample["conversation"] for sample in json.loads((data / "locomo/conversations.json").read_bytes())]
    PROSE = " ".join(t["text"] for talk in talks for turns in talk.values() if isinstance(turns, list) for t in turns)
    URL = serve(Provider)


def serve(provider: type[BaseHTTPRequestHandler]) -> str:
    server = ThreadingHTTPServer(("127.0.0.1", 0), provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


class Contender:
    def __init__(self, name: str, python: object, db: Path, script: str = "contender.py") -> None:
        self.name, self.db = name, db
        self.times: list[float] = []
        self.disk: dict[int, float] = {}
        self.memory: dict[int, float] = {}
        command = [str(python), HERE / script, name, f"{URL}/{name}/v1", db]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def take(self, turns: int) -> "Contender":
        print(json.dumps([[words(200), words(1000)] for _ in range(turns)]), file=self.process.stdin, flush=True)
        times, memory = json.loads(self.process.stdout.readline())
        self.times += times
        self.memory[len(self.times)] = memory
        self.disk[len(self.times)] = self.db.stat().st_size if self.db.exists() else 0
        return self

    def cpu(self, turn: int) -> float:
        """Milliseconds, as the mean of the 60 turns up to this one, so that summaries and indexing are in it."""
        return 1000 * mean(self.times[max(1, turn - 60) : turn])

    def end(self) -> "Contender":
        self.process.communicate()
        return self


def peers_python() -> Path:
    python = (folder := HERE / ".venv") / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = (
            ["uv", "pip", "install", "--compile-bytecode", "--python", python]
            if shutil.which("uv")
            else [python, "-m", "pip", "install"]
        )
        subprocess.run([*install, "--quiet", "-r", HERE / "requirements.txt"], check=True)
    return python


def race(folder: Path, turns: int, peers: list[str], forms: list[str]) -> list[Contender]:
    field = [
        Contender(name + FORMS[form], peers_python() if name in PEERS else sys.executable, folder / f"{name}-{form}")
        for form in forms
        for name in ("unfray", *peers)
    ]
    for _ in range(turns // BLOCK):
        for each in field:
            if sum(each.times) < PATIENCE:
                each.take(BLOCK)
    print(f"| Runtime | ms at turn 100 | ms at turn {turns:,} | unfray ÷ it | Disk ÷ text |\n|---|---|---|---|---|")
    for each in field:
        last = len(each.end().times)
        if each.name.startswith("unfray"):
            ours = each
        late = f"{each.cpu(last):.1f}" + f" at turn {last}" * (last < turns)
        disk = each.db.stat().st_size / last / TEXT_OF_A_TURN if each.db.exists() else 0
        both = min(last, len(ours.times))
        print(f"| {each.name} | {each.cpu(100):.1f} | {late} | {ours.cpu(both) / each.cpu(both):.2f} | {disk:.1f} |")
    return field[: 1 + len(peers)]


def endure(folder: Path, turns: int) -> None:
    """The long thread against new ones at their turn 100, side by side, since a machine's speed drifts."""
    long = Contender("unfray", sys.executable, folder / "long")
    for _ in range((turns - 200) // 100):
        long.take(100)
    young = Contender("unfray", sys.executable, folder / "young").take(40)
    for _ in range(10):
        long.take(BLOCK)
        young.take(BLOCK)
    late, early = (1000 * mean(each.end().times[-200:]) for each in (long, young))
    print(f"Turns to {turns:,}: {late:.1f} ms, {late / early:.2f} times turns 40 to 240")
    marks = (turns // 10 // 100 * 100, turns // 2 // 100 * 100, turns)
    print("Peak memory:", ", ".join(f"{long.memory[turn]:.0f} MB at turn {turn:,}" for turn in marks if turn))
    print(f"Disk: {long.db.stat().st_size / turns / TEXT_OF_A_TURN:.1f} times the text")
    first = median(1000 * Contender("unfray", sys.executable, long.db).take(1).end().times[0] for _ in range(5))
    print(f"First turn in a new process on that thread: {first:.0f} ms, {first / late:.1f} times a warm one")


def start_up(folder: Path) -> None:
    times: dict[str, list[float]] = {"unfray": [], "langchain": []}
    for trial in range(5):
        for name, found in times.items():
            began = time.perf_counter()
            Contender(name, sys.executable, folder / f"{name}-{trial}").take(1).end()
            found.append(time.perf_counter() - began)
    print(
        "Import and one turn, as a whole process:",
        ", ".join(f"{name} {median(found):.2f} s" for name, found in times.items()),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--long", type=int, default=10_000, help="0 leaves out the long thread and start-up")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--forms", nargs="+", default=list(FORMS), choices=FORMS)
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    start_provider(given.data)
    with tempfile.TemporaryDirectory() as scratch:
        field = race(Path(scratch), given.turns, given.peers, given.forms)
        if given.plot:
            cpu = {each.name: {turn: each.cpu(turn) for turn in each.disk} for each in field}
            disk = {each.name: {turn: size / 1e6 for turn, size in each.disk.items() if size > 5000} for each in field}
            given.plot.write_text(draw({"CPU per turn, ms": cpu, "Disk, MB": disk}))
        if given.long:
            start_up(Path(scratch))
            endure(Path(scratch), given.long)
