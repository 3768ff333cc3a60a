"""The title of a thread that nobody has named."""

import pytest


@pytest.mark.parametrize(
    ("questions", "title"),
    [
        (["Hi"], "Hi"),
        (["hello", "Why is the sky blue?"], "Why is the sky blue?"),
        (["你好", "红烧肉怎么做？"], "红烧肉怎么做？"),
        (["```py\nprint(1 / 0)\n```\nWhy does this crash?"], "Why does this crash?"),
        (["# Plan\n- buy tea\n- boil water"], "Plan buy tea boil water"),
        (
            ["Hi! My printer jams on every second page. It began last week, after I moved it."],
            "My printer jams on every second page.",
        ),
        (
            ["你好，我想在五月带父母去云南旅游，请帮我安排七天的行程。" + "他们走不了太多路" * 9],
            "我想在五月带父母去云南旅游，请帮我安排七天的行程。",
        ),
        (["seventeen " * 20], "seventeen " * 5 + "seventeen…"),
    ],
)
def test_a_title_tells_what_the_thread_is_about(store, questions, title):
    store.create({"t": [each for question in questions for each in (question, ("assistant", "Well."))]})
    assert store.info("t").title == title
