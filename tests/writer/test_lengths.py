"""A model that cannot shorten a draft that it is shown."""

import pytest

from unfray import create_writer
from unfray.testing import ScriptedModel, author

# Granite 3.3 2B's draft, and what it gave when it was shown that and asked for a shorter one.
DRAFT = (
    "Git 是一个分布式版本控制系统，它主要用于跟踪文件和目录的变化。与集中式版本控制系统（如Subversion）不同，"
    "Git允许每个开发者的工作副本（称为“仓库”或“分支”）都是一个完整的项目副本，这使得它非常适合团队协作。"
    "例如，在一个团队项目中，每个开发者都可以独立地进行代码修改，然后通过 Git 进行合并，确保所有更改都能被记录和管理。"
    "这种灵活性和强大的协作能力使 Git 成为现代软件开发中不可或缺的工具。"
)
LONGER = (
    "Git 是一个分布式版本控制系统，专门用于跟踪文件和目录的变化。与集中式版本控制系统（如Subversion）相比，"
    "Git 允许每个开发者的工作副本（称为“仓库”或“分支”）都是一个完整的项目副本。"
    "这意味着每个开发者都可以独立地进行代码修改，然后通过 Git 进行合并，确保所有更改都能被记录和管理。"
    "例如，在一个团队项目中，每个开发者可以独立地进行代码修改，如添加新功能或修复错误，"
    "然后通过 `git commit` 和 `git push` 将更改推送到共享仓库。"
    "这种灵活性和强大的协作能力使 Git 成为现代软件开发中不可或缺的工具。"
)


def write(*drafts):
    """The requests for the text of a book of one chapter, and its report."""
    usual, left, asked = author(), list(drafts), []

    def answer(sent):
        if "只写正文" not in sent[1].text:
            return usual(sent)
        asked.append(sent[1].text)
        return left.pop(0) if left else usual(sent)

    state = create_writer(ScriptedModel(answer)).invoke({"topic": "写一部小说", "length": 130, "chapters": 1})
    return asked, state["report"][0]


@pytest.mark.parametrize("rewrite", [LONGER, DRAFT, DRAFT[:65]], ids=["longer", "copied", "gutted"])
def test_after_a_rewrite_that_fails_the_model_is_shown_no_draft_and_told_a_number_of_sentences(rewrite):
    asked, report = write(DRAFT, rewrite)
    assert DRAFT in asked[1]
    assert "分布式" not in asked[2] and asked[2].endswith("总共只写3句话，连成一段，不要编号。")
    assert int(asked[2].rpartition("约")[2].partition("字")[0]) <= report["asked"] + 5


def test_a_rewrite_that_comes_much_closer_is_worked_on():
    asked, _ = write(DRAFT + LONGER[::-1], DRAFT)
    assert DRAFT in asked[2] and "句话" not in asked[2].rpartition("\n")[2]
