"""Whatever the changes, and wherever the model fails: no text is lost unasked, or stands under another title."""

import random
from contextlib import suppress

import pytest

from unfray import UnfrayError
from unfray.testing import Failure
from unfray.writer.book import Book

OWN = "".join(f"第{n}章 题{n}\n\n　　第{n}天，雨还在下。\n\n" for n in range(21, 25))
ORDERS = {
    "volumes": {
        "topic": "雨夜",
        "kind": "novel",
        "length": 300,
        "outline": "楔子 潮\n第一卷 风\n第一章 来客\n第二章 旧信\n第二卷 云\n第三章 火\n尾声 晴",
    },
    "sections": {"topic": "MySQL", "length": 300, "outline": "## A\n### a\n### b\n## B\n### c\n### d\n## C"},
    "manuscript": {"manuscript": OWN, "chapter_length": 60},
}


def book_of(desk):
    return Book.of(desk.graph.checkpointer.state("book"))


def titles_by_text(book):
    return {book.text(slot): slot.entry.title for slot in book.slots if slot.key in book.written}


def change_of(book, chance):
    """An input, and the sections whose text it may take away."""
    label, slot = chance.choice(book.labels), chance.choice(book.slots)
    outline = book.outline.model_dump()
    outline["chapters"].insert(chance.randrange(len(book.labels)), {"title": f"新{chance.random()}"})
    return chance.choice(
        [
            ({"delete": label}, book.by_chapter[label]),
            ({"rewrite": {"chapter": label, "note": "短一些"}}, book.by_chapter[label]),
            ({"edits": {slot.key: f"我写的{chance.random()}"}}, [slot]),
            ({"insert": {chance.choice(["before", "after"]): label}}, []),
            ({"outline": outline}, []),
            *(({"messages": [said]}, []) for said in ("加一章", "继续", "修改大纲：多些波折", "不")),
            *[({"undo": True}, None)] * 3,
        ]
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.slow
def test_random_changes_failures_and_undos(desk, order, seed):
    chance, failure_rate = random.Random(f"{order}{seed}"), 0.1
    desk.answers[""] = lambda request: Failure(402) if chance.random() < failure_rate else desk._usual(request)
    titles, given_up, given, aimed_at = {}, set(), ORDERS[order], []
    before = {}
    for _ in range(15):
        with suppress(UnfrayError):
            desk(**given)
        book = book_of(desk)
        now = titles_by_text(book)
        assert len(now) == len(book.written), given
        assert all(titles.setdefault(text, title) == title for text, title in now.items()), given
        if aimed_at is None:  # an undo takes away only what was written since its change
            assert {text for text in before if text.startswith("　　第2")} <= now.keys()
        else:
            assert before.keys() - now.keys() <= given_up, given
        before, (given, aimed_at) = now, change_of(book, chance)
        given_up |= {book.text(slot) for slot in aimed_at or ()}

    failure_rate = 0
    desk(go_on=True)
    assert book_of(desk).is_complete
    if order == "manuscript":
        with suppress(UnfrayError):
            while True:
                desk(undo=True)
        assert desk.graph.checkpointer.state("book").get("history") or desk.state["document"].startswith(OWN)
