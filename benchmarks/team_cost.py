"""What a team's run costs on a long thread, against the same on a short one. The thread is in SQLite.

Run: python benchmarks/team_cost.py [MESSAGES]
The two threads take turns, so that a busy machine slows both alike. The model is scripted.
"""

import itertools
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from unfray import Action, Role, Team, ThreadStore
from unfray.testing import ScriptedModel

SHORT, ROUNDS = 20, 8
THREAD: Any = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**6}
TABLES = ("messages", "checkpoints", "writes", "blobs", "postings")


class Cost(NamedTuple):
    seconds: float  # of CPU
    size: int  # of the new rows' contents, in bytes


class Seldom(Role):
    """Woken by the thread's first message, and by no other."""

    def observe(self, news: list[BaseMessage]) -> Any:
        return [message for message in news if message.text == "Message 0"]


def model() -> ScriptedModel:
    def reply(sent: list[BaseMessage]) -> str:
        scripted.requests.clear()
        if "Which one" in sent[-1].text:
            return "DONE" if sent[-1].text.rfind("[Draft]") > sent[-1].text.rfind("[user]") else "Draft"
        return "A reply of a few words."

    scripted = ScriptedModel(reply)
    return scripted


def drafter(**settings: Any) -> Role:
    return Role("Drafter", actions=[Action("Draft", prompt="Draft: {input}")], model=model(), **settings)


def listener(watch: str) -> Role:
    return Role("Listener", actions=[Action("Listen", run=lambda _: None)], watch=watch)


def four_roles() -> list[Role]:
    critic = Role("Critic", actions=[Action("Review", prompt="Review: {input}")], watch="Draft", model=model())
    return [drafter(), critic, listener("Review"), Seldom("Seldom", actions=[Action(run=lambda _: "Hello.")])]


def stored(file: Path) -> int:
    with closing(sqlite3.connect(file)) as database:
        sums = (f"SELECT TOTAL(LENGTH(body)) FROM unfray_{table}" for table in TABLES)
        return int(sum(database.execute(each).fetchone()[0] for each in sums))


def cost_of(work: Callable[[], object], file: Path) -> Cost:
    size, start = stored(file), time.process_time()
    work()
    return Cost(time.process_time() - start, stored(file) - size)


def report(name: str, early: list[Cost], late: list[Cost]) -> None:
    seconds = [statistics.median(cost.seconds for cost in costs) for costs in (early, late)]
    sizes = [statistics.mean(cost.size for cost in costs) for costs in (early, late)]
    cpu = f"CPU {seconds[1] / seconds[0]:.2f} ({seconds[0] * 1000:.1f} to {seconds[1] * 1000:.1f} ms)"
    print(f"{name:<34}{cpu:<34}disk {sizes[1] / sizes[0]:.2f} ({sizes[0]:,.0f} to {sizes[1]:,.0f} bytes)", flush=True)


class Subject:
    """A team on a thread that it has grown to some size."""

    def __init__(self, roles: list[Role], file: Path, size: int) -> None:
        self.file, self.team = file, Team(roles, checkpointer=ThreadStore(file), thread_id="t")
        self._texts = (f"Message {number}" for number in itertools.count())
        while len(self.team.run(next(self._texts)).messages) < size:
            pass

    def run(self, way: Callable[[Team, str], object]) -> Cost:
        return cost_of(lambda: way(self.team, next(self._texts)), self.file)


WAYS: dict[str, Callable[[Team, str], object]] = {
    "Team.run": lambda team, text: team.run(text),
    "Role.run": lambda team, text: team.roles[0].run(text),
    "graph.invoke": lambda team, text: team.graph.invoke({"messages": [text]}, THREAD),
}


def compare_runs(name: str, roles: Callable[[], list[Role]], size: int, files: Iterator[Path]) -> None:
    long = Subject(roles(), next(files), size)
    for way_name, way in WAYS.items():
        early, late = [], []
        for _ in range(ROUNDS):
            short = Subject(roles(), next(files), SHORT)
            for _ in range(4):
                early.append(short.run(way))
                late.append(long.run(way))
        report(f"{name}, {way_name}", early, late)


def compare_steps(size: int, files: Iterator[Path]) -> None:
    """Two roles that answer each other without end. One run is young, and the other far on."""

    def steps(skipped: int) -> Iterator[Cost]:
        critic = Role("Critic", actions=[Action("Review", prompt="Review: {input}")], watch="Draft", model=model())
        roles, file = [drafter(watch=["user", "Review"]), critic], next(files)
        team = Team(roles, max_rounds=10**6, checkpointer=ThreadStore(file))
        stream: Any = team.graph.stream({"messages": ["Go"]}, THREAD, stream_mode="values")
        with closing(stream):
            while len(next(stream)["messages"]) < skipped:
                pass
            for _ in range(ROUNDS):
                yield cost_of(lambda: list(itertools.islice(stream, 32)), file)

    early, late = zip(*zip(steps(SHORT), steps(size), strict=True), strict=True)
    report("32 steps within one run", list(early), list(late))


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 2000
    teams: dict[str, Callable[[], list[Role]]] = {
        "Four roles": four_roles,
        "A lone role": lambda: [drafter()],
        "In react mode": lambda: [drafter(mode="react")],
        "A silent role": lambda: [listener("user")],
    }
    print(f"At {size:,} messages, against {SHORT}")
    with tempfile.TemporaryDirectory() as folder:
        files = (Path(folder, f"{number}.db") for number in itertools.count())
        for name, roles in teams.items():
            compare_runs(name, roles, size, files)
        compare_steps(size, files)
