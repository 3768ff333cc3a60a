"""What work costs late in a thread, against the same work early on: CPU time and new rows, on a ThreadStore.

Run: python benchmarks/constant_cost.py [WORD ...]     (only the cases whose names hold one of the words)
An old thread and a young one take turns, so that a busy machine slows both alike. The models are scripted.
"""

import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.graph import START, MessagesState, StateGraph

from unfray import Action, Memory, Role, RolePlaying, Team, ThreadStore, create_agent, create_roleplay, create_writer
from unfray.graphs import compile_graph
from unfray.nodes import AgentState, agent_node
from unfray.testing import ScriptedModel, author

MEASURED = 60  # pieces of work, on each side
THREAD: Any = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**9}
TABLES = ("messages", "checkpoints", "writes", "blobs", "postings", "memos")
WORDS = ["".join(random.Random(seed).choices("abcdefghijklmnop", k=6)) for seed in range(3000)]
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]  # as in real text, a few words are common
TASK = "Build a trading bot"
PLAY: dict[str, Any] = {"with_task_specify": False, "memory": Memory(max_tokens=2000)}  # full by round 10

Work = Generator[int, None, None]  # after each piece of work, it gives the thread's size


class Case(NamedTuple):
    work: Callable[[ThreadStore], Work]
    early: int
    late: int
    stays_young: int  # the pieces of work after which the young thread is replaced


def prose(words: int) -> str:
    return " ".join(random.choices(WORDS, WEIGHTS, k=words))


def scripted(answer: Callable[[list[BaseMessage]], str]) -> ScriptedModel:
    def reply(sent: list[BaseMessage]) -> str:
        model.requests.clear()
        return answer(sent)

    model = ScriptedModel(reply, context_window=128_000)
    return model


def speech(sent: list[BaseMessage]) -> str:
    if "You direct" in sent[0].text:
        return f"Instruction: Write {prose(10)}."
    if "Which one" in sent[-1].text:
        return "DONE" if sent[-1].text.rfind("[Draft]") > sent[-1].text.rfind("[user]") else "Draft"
    return f"It has {prose(100 if 'running summary' in sent[0].text else 60)}."


# A play. Its size is in rounds.


def streamed_play(store: ThreadStore, **options: Any) -> Work:
    graph = create_roleplay(scripted(speech), checkpointer=store, max_rounds=10**9, **PLAY | options)
    done = 0
    for state in graph.stream(TASK, THREAD, stream_mode="values"):
        if state.get("rounds", 0) > done:
            yield (done := state["rounds"])


def instructed_play(store: ThreadStore) -> Work:
    graph = create_roleplay(scripted(speech), checkpointer=store, max_rounds=1, **PLAY)
    graph.invoke(TASK, THREAD)
    for rounds in count(2):
        graph.invoke(f"Write {prose(10)}.", THREAD)
        yield rounds


def stepped_play(store: ThreadStore) -> Work:
    play = RolePlaying(
        "programmer", "trader", TASK, model=scripted(speech), checkpointer=store, max_rounds=10**9, **PLAY
    )
    heard = play.init_chat()
    for rounds in count(1):
        heard = play.step(heard)[0].msg
        yield rounds


# A team. Its size is in messages.


class Seldom(Role):
    """Woken by the thread's first message, and by no other."""

    def observe(self, news: list[BaseMessage]) -> Any:
        return [message for message in news if message.text == "Message 0"]


def drafter(**settings: Any) -> Role:
    return Role("Drafter", actions=[Action("Draft", prompt="Draft: {input}")], model=scripted(speech), **settings)


def critic() -> Role:
    return Role("Critic", actions=[Action("Review", prompt="Review: {input}")], watch="Draft", model=scripted(speech))


def four_roles() -> list[Role]:
    listener = Role("Listener", actions=[Action("Listen", run=lambda _: None)], watch="Review")
    return [drafter(), critic(), listener, Seldom("Seldom", actions=[Action(run=lambda _: "Hello.")])]


def team_runs(roles: Callable[[], list[Role]], store: ThreadStore) -> Work:
    team = Team(roles(), checkpointer=store, thread_id="t")
    for number in count():
        yield len(team.run(f"Message {number}").messages)


def endless_team(store: ThreadStore) -> Work:
    """One run, in which two roles answer each other. A piece of work adds four messages."""
    team = Team([drafter(watch=["user", "Review"]), critic()], max_rounds=10**9, checkpointer=store)
    done = 0
    for state in team.graph.stream({"messages": ["Go"]}, THREAD, stream_mode="values"):
        if len(state["messages"]) >= done + 4:
            yield (done := len(state["messages"]))


# An agent within another graph, whose size is in turns; and a novel, whose size is in chapters.


def stock_parent(agent: Any, store: ThreadStore) -> Any:
    return StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile(store)


def flat_parent(agent: Any, store: ThreadStore) -> Any:
    return compile_graph(StateGraph(AgentState).add_node("agent", agent_node(agent)).add_edge(START, "agent"), store)


def nested_turns(parent: Callable[[Any, ThreadStore], Any], store: ThreadStore) -> Work:
    graph = parent(create_agent(scripted(speech), memory=Memory(max_tokens=4000)), store)
    for turns in count(1):
        graph.invoke({"messages": [prose(20)]}, THREAD)
        yield turns


def novel(store: ThreadStore) -> Work:
    order = {"topic": "A lighthouse", "kind": "novel", "chapters": 160, "length": 160 * 500}
    graph, chapters = create_writer(scripted(author()), checkpointer=store), count(1)
    for update in graph.stream(order, THREAD, stream_mode="updates"):
        if "ledger" in update:
            yield next(chapters)


CASES = {
    "play, a round of one long stream": Case(streamed_play, 10, 1000, 10),
    "play, a round once recall has enough to quote": Case(streamed_play, 200, 1000, MEASURED),
    "play, a run with a person's instruction": Case(instructed_play, 10, 1000, 10),
    "play, RolePlaying.step": Case(stepped_play, 10, 1000, 10),
    "no budget, a round while the window fills": Case(partial(streamed_play, memory=Memory()), 10, 200, 10),
    "team, a run of four roles": Case(partial(team_runs, four_roles), 20, 2000, 4),
    "team, a run of one role in react mode": Case(partial(team_runs, lambda: [drafter(mode="react")]), 20, 2000, 4),
    "team, four messages of one long stream": Case(endless_team, 20, 2000, 4),
    "nested, a turn under agent_node": Case(partial(nested_turns, flat_parent), 100, 1000, MEASURED),
    "nested, a turn under a stock parent": Case(partial(nested_turns, stock_parent), 100, 400, MEASURED),
    "writer, a chapter of a novel": Case(novel, 5, 95, 20),
}


class Cost(NamedTuple):
    seconds: float
    size: float  # of the new rows' contents, in bytes


def bytes_in_rows(file: Path) -> float:
    with closing(sqlite3.connect(file)) as database:
        sums = (f"SELECT TOTAL(LENGTH(body)) FROM unfray_{table}" for table in TABLES)
        return float(sum(database.execute(each).fetchone()[0] for each in sums))


@contextmanager
def thread_at(size: int, case: Case) -> Iterator[Callable[[], Cost]]:
    """Grow a thread. Yield a function that does its next piece of work, and gives the cost."""

    def go_on() -> Cost:
        before, start = bytes_in_rows(file), time.process_time()
        next(work)
        return Cost(time.process_time() - start, bytes_in_rows(file) - before)

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "threads.db")
        with ThreadStore(file) as store, closing(case.work(store)) as work:
            while next(work) < size:
                pass
            yield go_on


def compare(case: Case) -> str:
    pairs: list[tuple[Cost, Cost]] = []
    with thread_at(case.late, case) as old:
        while len(pairs) < MEASURED:
            with thread_at(case.early, case) as young:
                pairs += [(young(), old()) for _ in range(case.stays_young)]
    early_ms, late_ms = (sum(pair[side].seconds for pair in pairs) / len(pairs) * 1000 for side in (0, 1))
    early_size, late_size = (sum(pair[side].size for pair in pairs) / len(pairs) for side in (0, 1))
    return (
        f"CPU {late_ms / early_ms:.2f} times ({early_ms:.1f} to {late_ms:.1f} ms), "
        f"disk {late_size / early_size:.2f} times ({early_size:,.0f} to {late_size:,.0f} bytes)"
    )


if __name__ == "__main__":
    random.seed(0)
    for name, case in CASES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            print(f"{name}, at {case.late:,} against {case.early}: {compare(case)}", flush=True)
