import pytest

from unfray.memory.asking import joined
from unfray.writer.markdown import tidied


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("# 第一章\n\n正文。\n## 小标题\n```sh\n# comment\n```", "正文。\n### 小标题\n```sh\n# comment\n```"),
        ("**Chapter 2: Storm**\n\n## The Storm\nText.\n\n# Late\n#### Deep", "Text.\n\n### Late\n###### Deep"),
        ("The Storm\n=========\nText.\n\nMore\n====", "Text.\n\n### More"),
        ("It ended.\n---\nIt began.", "It ended.\n\n---\nIt began."),
        ("```markdown\n# The Storm\nText.\n```", "Text."),
        ("Text.\n```py\n# open", "Text.\n```py\n# open\n```"),
        ("```py\npage\x0cbreak\u2028here\n```", "```py\npage\x0cbreak\u2028here\n```"),
        ("第二回合，他倒下了……\n\n后来。", "第二回合，他倒下了……\n\n后来。"),
        ("Part 1 of the query is:\nx", "Part 1 of the query is:\nx"),
        ("# Linux\na\n# Mac\nb", "### Linux\na\n### Mac\nb"),
        ("Chapter two was his favourite.", "Chapter two was his favourite."),
    ],
)
def test_code_writes_the_titles_and_leaves_fences_alone(given, kept):
    assert tidied(given, "The Storm", level=2) == kept


@pytest.mark.parametrize(
    ("text", "more", "whole"),
    [
        ("She ran to the", "door.", "She ran to the door."),
        ("She ran to the", "to the door.", "She ran to the door."),
        ("她跑到门", "跑到门口。", "她跑到门口。"),
        (
            "Rain. She ran down the long stair and across the hall to",
            "She ran down the long stair and across the hall to the door.",
            "Rain. She ran down the long stair and across the hall to the door.",
        ),
        ("```py\nx = 1\n", "```py\ny = 2\n```", "```py\nx = 1\ny = 2\n```"),
    ],
)
def test_a_continuation_is_joined_without_overlap(text, more, whole):
    assert joined(text, more) == whole
