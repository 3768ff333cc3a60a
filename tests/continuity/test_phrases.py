"""Phrases that recur across chapters are reported, and the model is asked to avoid them."""

import pytest

from unfray.writer.phrases import recurring_phrases

SCENES = {
    "en": ["Rain hit the roof", "Nobody came for supper", "A cart rolled past", "Bells rang twice"],
    "zh": ["雨点打在屋顶", "晚饭没有人来吃", "一辆马车驶过", "钟敲了两下"],
}


def chapters(said, language="en"):
    return [f"{scene}. {said}." if language == "en" else f"{scene}。{said}。" for scene in SCENES[language]]


@pytest.mark.parametrize(
    ("language", "name", "said", "phrase"),
    [
        ("en", "Ines", "Ines let out a long shaky breath", "let out a long shaky breath"),
        ("zh", "阿岚", "阿岚嘴角勾起一抹冷笑", "嘴角勾起一抹冷笑"),
    ],
)
def test_a_phrase_is_reported_whole_and_named_in_the_next_prompt(novel, prompt_for, language, name, said, phrase):
    texts = chapters(said, language)
    book = novel(texts[0], SCENES[language][1], *texts[2:], {"summary": "-"}, cast=[name], language=language)
    assert recurring_phrases(book) == [{"phrase": phrase, "chapters": ["1", "3", "4"], "count": 3}]
    assert {"en": "Avoid them: ", "zh": "请避免："}[language] + f"“{phrase}”" in prompt_for(book)


@pytest.mark.parametrize(
    ("language", "said", "entry"),
    [
        ("en", "So did Captain Ines Roca", "-"),
        ("en", "It was in the", "-"),
        ("en", "The silver pocket watch", "A silver pocket watch is lost."),
        ("zh", "欧阳青岚", "-"),
        ("zh", "九转还魂丹", "九转还魂丹被盗。"),
    ],
)
def test_names_small_words_and_the_storys_own_things_are_not_reported(novel, language, said, entry):
    book = novel(*chapters(said, language), {"summary": entry}, cast=["欧阳青岚"], language=language)
    assert recurring_phrases(book) == []


def test_a_refrain_within_one_chapter_is_not_reported(novel, prompt_for):
    book = novel("Cold wind howled outside. " * 5, "Rain.", {"summary": "-"})
    assert recurring_phrases(book) == [] and "Avoid" not in prompt_for(book)


def test_a_phrase_that_the_author_uses_is_left_alone(novel):
    own, *others = chapters("Cold wind howled outside")
    assert len(recurring_phrases(novel(own, *others))) == 1
    assert recurring_phrases(novel({"text": own, "edited": True}, *others)) == []


@pytest.mark.parametrize("said", ["欧阳青岚倒吸一口凉气", "青岚倒吸一口凉气", "倒吸一口凉气欧阳青岚"])
def test_a_phrase_holds_no_part_of_a_chinese_name(novel, said):
    book = novel(*chapters(said, "zh"), cast=["欧阳青岚"], language="zh")
    assert [each["phrase"] for each in recurring_phrases(book)] == ["倒吸一口凉气"]
