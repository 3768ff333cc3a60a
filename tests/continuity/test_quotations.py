"""A chapter's prompt quotes the earlier prose that bears on it."""

import json

import pytest

from unfray import create_writer
from unfray.testing import author
from unfray.writer.index import by_sentence
from unfray.writer.section_prompt import Shown

FILLER = {
    "en": " ".join(f"The ferry crossed {count} times while gulls circled." for count in range(30)),
    "zh": "".join(f"渡船来回了{count}趟，海鸥还在盘旋。" for count in range(30)),
}


def amid(text, language="en"):
    return f"{FILLER[language]}\n\n{text}\n\n{FILLER[language]}"


@pytest.mark.parametrize(
    ("language", "detail", "entry", "label"),
    [
        ("en", "Ines lifted the sextant. A swallow was engraved on it.", "Ines sells the sextant.", "[chapter 2]"),
        ("zh", "阿岚举起了那只六分仪。上面刻着一只小小的燕子。", "阿岚卖掉六分仪。", "[第2章]"),
    ],
)
def test_a_detail_that_the_ledger_lacks_reaches_the_chapter_that_calls_for_it(serve, language, detail, entry, label):
    usual, prompts = author(), []

    def model(body):
        text, prompt = usual(body), body["messages"][1]["content"]
        if text.startswith("{"):
            return json.dumps({"summary": "-"})
        prompts.append(prompt)
        return f"{text[:100]}\n\n{detail}\n\n{text[100:]}" if len(prompts) == 2 else text

    chapters = [{"title": "A", "summary": entry if number == 5 else "-"} for number in range(1, 6)]
    order = {"topic": "T", "kind": "novel", "length": 3000, "language": language}
    writer = create_writer(serve(model, context_window=8000).model())
    writer.invoke(order | {"outline": {"title": "T", "chapters": chapters}})
    assert [detail in prompt for prompt in prompts] == [False, False, False, False, True]
    assert next(line for line in prompts[4].splitlines() if detail in line).startswith(label)


def test_a_thing_is_told_from_others_that_share_its_words(novel, prompt_for):
    others = [amid(f"A crown lay by iron gate {count}. Its gold was dull.") for count in range(80)]
    detail = "The iron crown, which had belonged to a drowned bishop of the northern isles, weighed nine pounds."
    assert detail in prompt_for(novel(amid(detail), *others, {"summary": "The iron crown is sold."}))


def test_a_matter_with_many_passages_leaves_room_for_the_others(novel, prompt_for):
    many = [amid(f"The harvest festival parade had {count} drummers.") for count in range(80)]
    book = novel(amid("The goat is lame."), *many, {"summary": "The harvest festival parade begins. A goat escapes."})
    assert "The goat is lame." in prompt_for(book)


def test_open_threads_people_and_the_authors_note_are_searched_for(novel, prompt_for):
    details = ["The letter smelt of cloves.", "Ines limped on her left leg.", "The well was forty feet deep."]
    first = {"text": amid(details[0]), "notes": {"summary": "-", "opened": ["Who sent the letter?"]}}
    book = novel(
        first,
        *map(amid, details[:0:-1]),
        FILLER["en"] * 2,
        {"summary": "Ines waits for the ferry."},
        cast=["Ines Roca"],
    )
    assert [each in prompt_for(book) for each in details] == [True, True, False]
    assert details[2] in prompt_for(book, note="Someone falls into the well")


def test_a_rewrite_is_quoted_nothing_of_later_chapters(novel, prompt_for):
    book = novel(amid("The kite was red."), {"summary": "The kite flies."}, amid("The kite burned."))
    prompt = prompt_for(book, 1)
    assert "The kite was red." in prompt and "burned" not in prompt


def test_quotations_follow_an_edit_of_the_text(novel, prompt_for):
    for colour, other in (("red", "green"), ("green", "red")):
        prompt = prompt_for(novel(amid(f"The kite was {colour}."), {"summary": "The kite flies."}))
        assert f"was {colour}" in prompt and f"was {other}" not in prompt


def test_nothing_is_quoted_after_moderation_has_objected(novel, prompt_for):
    book = novel(amid("The kite was red."), {"summary": "The kite flies."})
    assert "was red" not in prompt_for(book, shown=Shown.NO_PROSE)


@pytest.mark.parametrize(
    "text", ["", " \n", "…", "kite " * 5000, "风筝" * 5000, '"Kite?" "No."\n\n“好。”', "kite \ud800"]
)
def test_any_text_is_cut_without_loss_and_searched(novel, prompt_for, text):
    assert "".join(by_sentence(text).texts) == text
    assert "A kite, 风筝." in prompt_for(novel(text, FILLER["en"], {"summary": "A kite, 风筝."}))
