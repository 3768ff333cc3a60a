"""Does recall make a real model's answers right? Each question is asked in a new thread, with and without it.

Run: python benchmarks/answers.py DATA SET [--kind KIND] [--first N] [--budget TOKENS]
The model is the one that the command would use: set UNFRAY_MODEL, and OPENAI_BASE_URL for a server.
An answer counts as right if it has at least half of the terms that the reference adds to the question.
"""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from recall_data import SETS, Case

from unfray import Memory, ThreadStore, create_agent
from unfray.text import Phrase, one_line, terms

BRIEF = Phrase("Answer in one short sentence.", "请用一句简短的话回答。")


def is_right(case: Case, reply: str) -> bool:
    wanted = terms(case.answer).keys() - terms(case.asked[-1].text).keys() or terms(case.answer).keys()
    return 2 * len(wanted & terms(reply).keys()) >= len(wanted) > 0


def ask(store: ThreadStore, case: Case, memory: Memory) -> str:
    graph = create_agent(system_prompt=BRIEF.like(case.asked[-1].text), memory=memory, checkpointer=store)
    config: Any = {"configurable": {"thread_id": "asking", "user_id": "u"}}
    reply: str = graph.invoke(case.asked, config)["messages"][-1].text
    store.delete("asking")
    return reply


def main(given: argparse.Namespace) -> None:
    cases = ((history, case) for history in SETS[given.set](given.data) for case in history.cases)
    chosen = list(islice((each for each in cases if given.kind in (None, each[1].kind)), given.first))
    right, stored = Counter[str](), None
    with ThreadStore(":memory:") as store:
        for history, case in chosen:
            if history is not stored:
                store.delete_user("u")
                store.create({f"s{number}": said for number, said in enumerate(history.sessions)}, user_id="u")
                stored = history
            print(f"{case.asked[-1].text}\n  reference: {one_line(case.answer, 200)}")
            for way, recall in (("with recall", True), ("without", False)):
                reply = ask(store, case, Memory(max_tokens=given.budget, recall=recall, scope="user"))
                right[way] += (verdict := is_right(case, reply))
                print(f"  {way}, {'right' if verdict else 'wrong'}: {one_line(reply, 200)}", flush=True)
    print("; ".join(f"{way}: {count} of {len(chosen)} right" for way, count in right.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=["longmemeval", "locomo", "lifebench"])
    parser.add_argument("--kind", help="Only this type of question, as recall.py prints it.")
    parser.add_argument("--first", type=int, default=10)
    parser.add_argument("--budget", type=int, default=4000)
    main(parser.parse_args())
