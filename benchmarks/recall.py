"""How much of the evidence for a question is in the request that the provider receives?

Run: python benchmarks/recall.py DATA [SET ...] [--way thread|user] [--first N]
     [--semantic [--model NAME] [--vectors FILE]]
"""

import argparse
import re
from collections import defaultdict
from itertools import chain, islice
from pathlib import Path
from statistics import mean
from typing import Any

from langchain_core.embeddings import Embeddings
from recall_data import SETS, History
from vector_cache import VectorCache

from unfray import Memory, ThreadStore, create_agent
from unfray.memory import embed_backlog, local_embeddings
from unfray.messages import metadata_of, user
from unfray.testing import FakeProvider
from unfray.testing.rules import prompt_tokens

WAYS = {"thread": "in one thread", "user": "each session a thread"}


class SentenceModel(Embeddings):
    def __init__(self, name: str) -> None:
        from sentence_transformers import SentenceTransformer

        self._engine = SentenceTransformer(name, device="cpu")

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._engine.encode(texts).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def answer(request: dict[str, Any]) -> str:
    """A summary is as long as it was asked to be, and holds no evidence."""
    size = re.search(r"at most (\d+) words|不超过(\d+)字", request["messages"][-1]["content"][-400:])
    return "OK." if not size else "word " * int(size[1]) if size[1] else "字" * int(size[2])


def requests_for(history: History, memory: Memory) -> list[dict[str, Any]]:
    """The request for each case. No case sees another's question."""
    sent = []
    with FakeProvider(answer) as provider, ThreadStore(":memory:") as store:
        graph = create_agent(provider.model(), memory=memory, checkpointer=store)
        config: Any = {"configurable": {"thread_id": "asking", "user_id": "u"}}
        if memory.scope == "user":
            store.create({f"s{number}": said for number, said in enumerate(history.sessions)}, user_id="u")
        else:
            state = graph.invoke(list(chain(*history.sessions)), config)
            while len(history.cases) > 1 and len(state["messages"]) > 1000:  # or else each case would summarise them
                state = graph.invoke(user("Thanks.", metadata=metadata_of(history.sessions[-1][-1])), config)
            config = graph.get_state(config).config
        if memory.embeddings:
            embed_backlog(store, memory.embeddings, "s0" if memory.scope == "user" else "asking")
        for case in history.cases:
            graph.invoke(case.asked, config)
            sent.append(provider.requests.pop())
            if memory.scope == "user":
                store.rewind("asking", store.info("asking").turns)
    return sent


def measure(name: str, histories: list[History], way: Any, embeddings: Embeddings | None) -> None:
    memory = Memory(max_tokens=3000 if name == "madial" else 4000, embeddings=embeddings, scope=way)
    shares, largest = defaultdict(list), 0
    for history in histories:
        for case, request in zip(history.cases, requests_for(history, memory), strict=True):
            sent = "\n".join(message["content"] for message in request["messages"])
            shares[case.kind].append(mean(text.strip() in sent for text in case.evidence))
            largest = max(largest, prompt_tokens(request))
    every = list(chain(*shares.values()))
    print(f"{name}, {WAYS[way]}: {mean(every):.1%} for {len(every)} questions; largest request {largest} tokens")
    print(
        "   ", "; ".join(f"{kind} {mean(each):.1%} ({len(each)})" for kind, each in sorted(shares.items())), flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"Any of {', '.join(SETS)}. All by default.")
    parser.add_argument("--way", choices=WAYS, help="Both by default.")
    parser.add_argument("--first", type=int, metavar="N", help="Only the first N histories of each set.")
    parser.add_argument("--semantic", action="store_true")
    parser.add_argument("--model", help="A model to run with sentence-transformers, in place of unfray's own.")
    parser.add_argument("--vectors", type=Path, metavar="FILE", help="Keep the model's vectors here, for later runs.")
    given = parser.parse_args()
    embeddings = SentenceModel(given.model) if given.model else local_embeddings() if given.semantic else None
    if embeddings and given.vectors:
        embeddings = VectorCache(embeddings, given.vectors)
    for name in given.sets or SETS:
        histories = list(islice(SETS[name](given.data), given.first))
        for way in [given.way] if given.way else WAYS:
            measure(name, histories, way, embeddings)
