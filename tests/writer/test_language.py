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
