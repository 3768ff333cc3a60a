"""Two replicas on one PostgreSQL database, many streaming threads, and one replica killed midway.

Run: python benchmarks/replicas.py postgresql://127.0.0.1/an_empty_database [--threads 200] [--turns 6] [--runs]
With --runs, each turn is a background run, whose events are followed at the other replica.
Everything is on loopback. The scripted provider takes 200 ms for each answer, in ten chunks.
"""

import argparse
import asyncio
import itertools
import json
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import quantiles
from urllib.parse import urlsplit

from unfray import ThreadStore
from unfray.testing import FakeProvider, Reply

ANSWER, DELAY = "A short answer, in small pieces here.", 0.2


def start(db: str, provider: FakeProvider) -> tuple[subprocess.Popen[str], int]:
    flags = ["--port", "0", "--db", db, "--model", "fake", "--base-url", provider.base_url, "--no-access-log"]
    process = subprocess.Popen([sys.executable, "-m", "unfray", "serve", *flags], stderr=subprocess.PIPE, text=True)
    return process, urlsplit(process.stderr.readline().split()[-1]).port


def peak_memory(process: subprocess.Popen[str]) -> float:
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


async def request(port: int, line: str, body: object = None, header: str = "") -> bytes:
    """All that came of the response. A bare socket, so that the client takes little of the machine."""
    data, answer = json.dumps(body) if body else "", bytearray()
    head = f"{line} HTTP/1.0\r\nHost: localhost\r\n{header}Content-Length: {len(data)}\r\n\r\n"
    with suppress(OSError):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write((head + data).encode())
        while piece := await reader.read(65536):
            answer += piece
        writer.close()
    return bytes(answer)


class Client:
    """Talks on one thread. The second replica is the one that survives."""

    def __init__(self, thread: str, ports: list[int], replica: int, counts: Counter[str]) -> None:
        self.thread, self.ports, self.replica, self.counts = thread, ports, replica, counts
        self.last_event = 0

    async def stream(self, text: str) -> str:
        """Gives the text of the turn that was acknowledged."""
        body = {"input": text, "config": {"configurable": {"thread_id": self.thread}}}
        if b"event: end" in await request(self.ports[self.replica], "POST /agent/stream", body):
            return text
        return await self.stream(self._moved(text))

    async def run(self, text: str) -> str:
        if not await self._start(text):
            await self._follow()  # it may have begun all the same
            return await self.run(self._moved(text))
        if await self._follow() != "end":
            self.replica = 1
            self.counts["runs were shown as unfinished, and went on"] += 1
            assert await self._start(None) and await self._follow() == "end", "a thread is stuck"
        return text

    def _moved(self, text: str) -> str:
        assert self.replica == 0, "a thread is stuck"
        self.replica = 1
        self.counts["turns were sent again to the other replica"] += 1
        return f"{text}, again"

    async def _start(self, text: str | None) -> bool:
        body = {"graph": "agent", "input": text}
        return b" 202 " in (await request(self.ports[self.replica], f"POST /threads/{self.thread}/runs", body))[:20]

    async def _follow(self) -> str:
        """Gives the last event's name. If the other replica has died, the run's own is asked."""
        name = ""
        for port in (self.ports[1 - self.replica], self.ports[1]):
            since = f"Last-Event-ID: {self.last_event}\r\n"
            answer = await request(port, f"GET /threads/{self.thread}/events", header=since)
            self.counts["streams were taken up again"] += bool(name)
            for number, name in re.findall(r"id: (\d+)\nevent: (\w+)\ndata: .*\n\n", answer.decode()):
                self.counts["gaps or repeats"] += name == "gap" or int(number) != self.last_event + 1
                self.last_event = int(number)
            if name in ("end", "error"):
                break
        return name


async def main(db: str, threads: int, turns: int, runs: bool) -> None:
    with FakeProvider(lambda _: Reply(ANSWER, delay=DELAY / 11)) as provider:
        replicas = [start(db, provider) for _ in range(2)]
        acknowledged: dict[str, list[str]] = {f"t{number}": [] for number in range(threads)}
        ports, counts = [port for _, port in replicas], Counter[str]()
        waits, memory, done = list[float](), list[float](), itertools.count(1)

        async def talk(number: int, thread: str) -> None:
            client = Client(thread, ports, number % 2, counts)
            for count in range(turns):
                began = time.perf_counter()
                acknowledged[thread].append(await (client.run if runs else client.stream)(f"Question {count}"))
                waits.append(time.perf_counter() - began - DELAY)
                if next(done) == threads * turns // 2:
                    memory.append(peak_memory(replicas[0][0]))
                    replicas[0][0].kill()

        try:
            await asyncio.gather(*(Client(f"warm{at}", ports, at, counts).stream("Hi") for at in (0, 1)))
            began = time.perf_counter()
            await asyncio.gather(*(talk(number, thread) for number, thread in enumerate(acknowledged)))
            took = time.perf_counter() - began
            memory.append(peak_memory(replicas[1][0]))
        finally:
            for process, _ in replicas:
                process.kill()
    with ThreadStore(db) as store:
        pairs = {thread: set(itertools.pairwise(m.text for m in store.messages(thread))) for thread in acknowledged}
    missing = sum((text, ANSWER) not in pairs[thread] for thread, texts in acknowledged.items() for text in texts)
    cuts = quantiles(waits, n=100)
    print(f"{len(waits)} turns acknowledged, {missing} of them missing")
    print("; ".join(f"{count} {what}" for what, count in counts.items()))
    print(f"{len(waits) / took:.1f} turns a second; added latency p50 {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s")
    print(f"Peak memory of the replicas: {memory[0]:.0f} MB and {memory[1]:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db")
    parser.add_argument("--threads", type=int, default=200)
    parser.add_argument("--turns", type=int, default=6)
    parser.add_argument("--runs", action="store_true")
    given = parser.parse_args()
    asyncio.run(main(given.db, given.threads, given.turns, given.runs))
