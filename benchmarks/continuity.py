"""Does a detail of an early chapter reach the prompt of the later chapter whose outline calls for it?

Run: python benchmarks/continuity.py [DATA]
The real graph writes 100 chapters through a window of 8,000 tokens. The model is scripted: it gives prose in which
details are planted, and notes that leave them out. With DATA, half of the sentences around them are real ones.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from continuity_data import CHINESE, ENGLISH, Novel, novel, real_sentences

from unfray import create_writer
from unfray.testing import FakeProvider
from unfray.text import length
from unfray.writer.index import Index, prose

_QUOTATION = re.compile(r"(?m)^\[(?:chapter \d+|第\d+章)\] .*$")
_WRITING = re.compile(r"(?:chapter to write now is|现在要写的一章是) (\d+)")


class Result(NamedTuple):
    reached: int
    without_quotations: int
    by_one_search: int
    refused: int


def one_search(book: Novel, chapter: int, room: int) -> str:
    """The baseline: the passages that best match the chapter's whole entry, in as many characters as were quoted."""
    index = Index([prose(text) for text in book.chapters[:chapter]])
    entry = " ".join(book.outline["chapters"][chapter].values())
    return "".join(index.texts[number] for number in index.matching(entry, 100))[:room]


def measure(book: Novel, language: str) -> Result:
    prompts: dict[int, str] = {}

    def model(body: dict[str, Any]) -> str:
        prompt = body["messages"][1]["content"]
        if not (writing := _WRITING.search(prompt)):
            return json.dumps(book.notes[max(prompts)], ensure_ascii=False)
        prompts.setdefault(number := int(writing[1]) - 1, prompt)
        return book.chapters[number]

    order = {"topic": book.outline["title"], "kind": "novel", "language": language, "outline": book.outline}
    with FakeProvider(model, context_window=8000) as provider:
        state = create_writer(provider.model()).invoke(order | {"length": sum(map(length, book.chapters))})
    assert all(each.text in state["document"] and each.text not in str(book.notes) for each in book.details)
    asked = [(each.text, prompts[each.wanted]) for each in book.details]
    room = {number: sum(map(len, _QUOTATION.findall(prompt))) for number, prompt in prompts.items()}
    return Result(
        sum(text in prompt for text, prompt in asked),
        sum(text in _QUOTATION.sub("", prompt) for text, prompt in asked),
        sum(each.text in one_search(book, each.wanted, room[each.wanted]) for each in book.details),
        len(provider.refused),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102])
    parser.add_argument("--mentions", nargs="+", type=int, default=[8], help="of each planted thing, elsewhere")
    parser.add_argument("--wording", type=int, choices=[0, 1], default=1, help="0 was used in development")
    given = parser.parse_args()
    for code, language in {"en": ENGLISH, "zh": CHINESE}.items():
        real = real_sentences(given.data, language) if given.data else []
        for mentions in given.mentions:
            books = [novel(language, given.wording, seed, mentions, real) for seed in given.seeds]
            reached, bare, simple, refused = map(sum, zip(*(measure(book, code) for book in books), strict=True))
            count = sum(len(book.details) for book in books)
            print(
                f"{code}, {mentions} other mentions: {reached} of {count} ({reached / count:.1%}); "
                f"without quotations {bare}; by one search {simple}; {refused} requests refused",
                flush=True,
            )
