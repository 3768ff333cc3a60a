"""The later chapters that rest on a fact which a rewrite has changed."""

import asyncio
import json
import re

import pytest

from unfray.errors import ModelError
from unfray.testing import Failure, ScriptedModel
from unfray.writer.impact import FindAffected

CAST = ["Ines Roca", "Pell", "阿岚", "老魏"]
CHANGES = {  # the notes before and after, a passage that rests on the old ones, and the fact that is named
    "replaced": (
        {"facts": ["Ines hid the deed in the chimney."]},
        {"facts": ["Ines hid the deed in the well."]},
        "Ines reached up the chimney and drew out the deed.",
        "Ines hid the deed in the chimney.",
    ),
    "number": (
        {"facts": ["Pell owes the bank forty pounds."]},
        {"facts": ["Pell owes the bank nine pounds."]},
        "Pell took the forty pounds to the bank.",
        "Pell owes the bank forty pounds.",
    ),
    "denied": (
        {"facts": ["Pell can read Latin."]},
        {"facts": ["Pell cannot read Latin."]},
        "Pell read the Latin aloud.",
        "Pell can read Latin.",
    ),
    "deleted": ({"facts": ["Pell broke his arm."]}, None, "Pell's arm still ached.", "Pell broke his arm."),
    "dies": ({}, {"dead": ["Ines Roca"]}, "Ines poured the tea.", "Ines Roca is alive."),
    "lives": ({"dead": ["Pell"]}, {}, "They stood at Pell's grave.", "Pell is dead."),
    "thread": (
        {"opened": ["Who poisoned the horses?"]},
        {},
        "The groom had poisoned the horses.",
        "Left open: Who poisoned the horses?",
    ),
    "换了地方": (
        {"facts": ["阿岚把地契藏在烟囱里。"]},
        {"facts": ["阿岚把地契藏在井底。"]},
        "阿岚伸手从烟囱里掏出地契。",
        "阿岚把地契藏在烟囱里。",
    ),
    "换了人": (
        {"facts": ["阿岚偷走了玉佩。"]},
        {"facts": ["老魏偷走了玉佩。"]},
        "阿岚把偷来的玉佩卖了。",
        "阿岚偷走了玉佩。",
    ),
    "死了": ({}, {"dead": ["老魏"]}, "老魏倒了一杯茶。", "老魏还活着。"),
    "没死": ({"dead": ["老魏"]}, {}, "众人来到老魏的坟前。", "老魏已死。"),
}


@pytest.fixture
def find(novel):
    def run(model, before, after, *later, text="Rain."):
        language = "en" if "".join(later).isascii() else "zh"
        before, after = {"summary": "-"} | before, after if after is None else {"summary": "-"} | after
        book = novel({"text": text, "notes": after or {}}, *later, cast=CAST, language=language)
        return asyncio.run(FindAffected(book=book, before=before, after=after, later=book.slots[1:], model=model).run())

    return run


def picking(words):
    """A model that names the passages which hold these words."""

    def answer(request):
        prompt = request["messages"][-1]["content"] if isinstance(request, dict) else request[-1].text
        listed = re.findall(r"(?m)^(\d+)\. (.*)", prompt)
        return json.dumps({"affected": [int(number) for number, text in listed if words in text]})

    return answer


@pytest.mark.parametrize("usable", [True, False], ids=["checked by the model", "by words alone"])
@pytest.mark.parametrize("case", CHANGES)
def test_the_chapter_that_rests_on_the_old_fact_is_named(find, case, usable):
    before, after, passage, fact = CHANGES[case]
    model = ScriptedModel(picking(passage) if usable else lambda _: "Hm.")
    other = "A fog lay on the marsh." if passage.isascii() else "沼泽上起了雾。"
    assert find(model, before, after, other, passage, other) == [{"chapter": "3", "fact": fact}]


@pytest.mark.parametrize(
    ("after", "text"),
    [
        ({"facts": ["Ines hid the deed in the chimney."], "summary": "Other words."}, "Rain."),
        ({"facts": ["The deed was hid in the old chimney by Ines."]}, "Rain."),
        ({}, "At dusk Ines hid the deed in the chimney."),
    ],
    ids=["same", "reworded", "left out of the notes but still in the text"],
)
def test_a_fact_that_stands_affects_nothing_and_costs_no_call(find, after, text):
    before, _, passage, _ = CHANGES["replaced"]
    assert find(model := ScriptedModel([]), before, after, passage, text=text) == []
    assert model.requests == []


def test_the_model_overrules_the_words_both_ways(find):
    before, after, passage, fact = CHANGES["replaced"]
    model = ScriptedModel(picking("soot"))
    assert find(model, before, after, passage, "The deed was black with soot.") == [{"chapter": "3", "fact": fact}]


def test_numbers_of_no_passage_are_ignored(find):
    before, after, passage, _ = CHANGES["replaced"]
    assert find(ScriptedModel(['{"affected": [0, -1, 99]}']), before, after, passage) == []


def test_a_long_book_takes_two_calls_that_fit_the_window_and_loses_no_chapter(find, serve):
    provider = serve(picking("Ines"), context_window=4000)
    later = [f"On day {day} Ines poured the tea. " + "The fog lay on the marsh. " * 50 for day in range(99)]
    found = find(provider.model(), {}, {"dead": ["Ines"]}, *later)
    assert [each["chapter"] for each in found] == [str(number) for number in range(2, 101)]
    assert len(provider.requests) == 2


def test_a_failure_of_the_provider_is_raised_and_not_taken_for_no_effect(find, serve):
    before, after, passage, _ = CHANGES["replaced"]
    with pytest.raises(ModelError):
        find(serve(lambda _: Failure(500)).model(), before, after, passage)
