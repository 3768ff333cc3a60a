"""The language that an order asks for in words."""

import pytest

from unfray.writer.order import new_order


@pytest.mark.parametrize(
    ("said", "language"),
    [
        ("用英文写一篇MySQL教程", "en"),
        ("写一部关于邮差的小说，共3章，请用英语写。", "en"),
        ("帮我用日语写个童话", "ja"),
        ("一本Rust入门（用繁体中文）", "zh-hant"),
        ("A tutorial on MySQL. Write it in Chinese.", "zh"),
        ("A story about a lighthouse, in French please", "fr"),
        ("Write a novel in French about a lighthouse", "fr"),
        ("Please write it in Simplified Chinese.", "zh"),
        ("A story of a boy who dreams, in Spanish, of home. Write it in English.", "en"),
        ("用英文写MySQL教程", "en"),
        ("写一部英文小说", "en"),
        ("写一篇MySQL教程 用英文写", "en"),
        ("請用繁體中文寫一篇教程", "zh-hant"),
        ("In Japanese, verbs come last. Write a beginner's guide to its grammar.", None),
        ("A novel about a spy who gets a letter, written in Russian, that she cannot read", None),
        ("A guide to saying sorry: in Japanese, in Korean, and in Chinese", None),
        ("写一部小说：女主角在东京留学，用日语写一本日记", None),
        ("用英文写一份简历：给应届生的指南", None),
        ("写一本英语教程", None),
        ("写一篇教你如何用英文写邮件的教程", None),
        ("用英文写邮件的教程", None),
        ("用C语言写一个编译器的教程", None),
        ("A guide to ordering food in Chinese", None),
        ("A novel: in English class, a boy falls in love", None),
    ],
)
def test_only_a_language_that_is_asked_for_counts(said, language):
    assert new_order({}, said)["language"] == language


def test_the_field_outranks_the_words():
    assert new_order({"language": "de"}, "用英文写一篇MySQL教程")["language"] == "de"
