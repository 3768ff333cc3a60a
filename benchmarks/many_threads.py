"""A user with 5,000 threads and 100,000 messages, against one with 100 messages: CPU of a turn and a search, and disk.

Run: python benchmarks/many_threads.py DATA [--chinese] [--threads N] [--keep FOLDER]
The model is scripted, and so are the embeddings. The users take turns, so that a busy machine slows all alike.
"""

import argparse
import random
import sqlite3
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from recall_data import at, lifebench, longmemeval

from unfray import Memory, ThreadStore, create_agent
from unfray.memory import embed_backlog
from unfray.messages import assistant, user
from unfray.testing import FakeProvider

TURNS, OTHER_USERS = 100, 1000

Writer = Callable[[int], str]


class RandomEmbeddings(Embeddings):
    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))

    def embed_query(self, text: str) -> list[float]:
        return np.random.default_rng(zlib.crc32(text.encode())).standard_normal(384).tolist()


def writer(folder: Path, chinese: bool) -> Writer:
    """Makes new text of about so many bytes, from short stretches of real text."""
    histories = (lifebench if chinese else longmemeval)(folder)
    text = " ".join(message.text for history in histories for session in history.sessions for message in session)
    chance, stretch = random.Random(0), 33 if chinese else 100

    def write(size: int) -> str:
        return " ".join(text[(at := chance.randrange(len(text))) : at + stretch] for _ in range(size // 100))

    return write


def fill(store: ThreadStore, user_id: str, threads: int, write: Writer) -> None:
    """Each thread has ten questions of 200 bytes, and answers of 1,000."""
    for first in range(0, threads, 250):
        new = {}
        for number in range(first, min(first + 250, threads)):
            time = at(datetime(2024, 1, 1) + timedelta(hours=3 * number))
            turns = [(user(write(200), **time), assistant(write(1000), **time)) for _ in range(10)]
            new[f"{user_id}-{number}"] = [message for turn in turns for message in turn]
        store.create(new, user_id=user_id)


def built(file: Path, threads: int, others: int, write: Writer) -> ThreadStore:
    is_new, store = not file.exists(), ThreadStore(file)
    if is_new:
        fill(store, "u", threads, write)
        for number in range(others):
            fill(store, f"other{number}", 1, write)
    return store


def disk(file: Path) -> int:
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return file.stat().st_size


def compare(stores: dict[str, ThreadStore], write: Writer, embeddings: Embeddings | None) -> None:
    costs: dict[tuple[str, str], list[float]] = defaultdict(list)

    @contextmanager
    def timed(*key: Any) -> Iterator[None]:
        began = time.process_time()
        yield
        costs[key].append(1000 * (time.process_time() - began))

    with FakeProvider(lambda _: write(1000)) as provider:
        memory = Memory(scope="user", embeddings=embeddings)
        graphs = {
            name: create_agent(provider.model(), memory=memory, checkpointer=store) for name, store in stores.items()
        }
        run = time.time_ns()
        for turn in range(TURNS):
            question, words = write(200), write(100)
            config: Any = {"configurable": {"thread_id": f"new-{run}-{turn // 5}", "user_id": "u"}}
            for name, graph in graphs.items():
                with timed(name, "turn"):
                    graph.invoke(question, config)
                with timed(name, "search"):
                    stores[name].search(words, user_id="u")
                if turn % 5 == 4:
                    stores[name].rewind(config["configurable"]["thread_id"], 5)  # the small user stays small
            provider.requests.clear()
    unit = mean(costs[next(iter(stores)), "turn"][5:])
    for name in stores:
        (first, *turns), searches = costs[name, "turn"], costs[name, "search"][5:]
        print(
            f"  {name}: a turn {mean(turns[4:]):.1f} ms, {mean(turns[4:]) / unit:.2f} times; "
            f"a search {mean(searches) / unit:.2f} turns; the process's first turn {first:.0f} ms"
        )


def after_import(store: ThreadStore, write: Writer) -> None:
    """The wait for a turn while no message has a vector yet."""
    with FakeProvider(lambda _: write(1000)) as provider:
        for name, embeddings in (("without", None), ("with", RandomEmbeddings())):
            graph = create_agent(
                provider.model(), memory=Memory(scope="user", embeddings=embeddings), checkpointer=store
            )
            began = time.monotonic()
            graph.invoke(write(200), {"configurable": {"thread_id": f"first-{name}-{time.time_ns()}", "user_id": "u"}})
            print(f"  after the import, a first turn {name} them: {1000 * (time.monotonic() - began):.0f} ms")


def main(folder: Path, threads: int, write: Writer) -> None:
    sizes = {"100 messages": (5, 0), "among 1,000 users": (5, OTHER_USERS), f"{20 * threads:,} messages": (threads, 0)}
    files = {name: folder / f"{own}-{others}.db" for name, (own, others) in sizes.items()}
    stores = {name: built(files[name], *sizes[name], write) for name in sizes}
    print(f"Disk: {disk([*files.values()][-1]) / (threads * 10 * 1200):.2f} times the text")
    print("Keywords")
    compare(stores, write, None)
    print("With embeddings")
    after_import(stores[[*stores][-1]], write)
    for store in stores.values():
        embed_backlog(store, RandomEmbeddings(), "u-0")
    compare(stores, write, RandomEmbeddings())
    for store in stores.values():
        store.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chinese", action="store_true")
    parser.add_argument("--threads", type=int, default=5000)
    parser.add_argument("--keep", type=Path, help="A folder in which the databases stay for the next run.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(given.keep or Path(temporary), given.threads, writer(given.data, given.chinese))
