"""Asking the model what the unclear lines of an outline are. It only sorts them, so the author's words stay."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, create_model

from unfray.actions import Action
from unfray.errors import ModelError
from unfray.text import Phrase, filled, one_line
from unfray.writer.ledger import UNUSABLE
from unfray.writer.outline import Outline
from unfray.writer.outline_lines import Role, rows_of
from unfray.writer.outline_text import UnclearOutline, read_text, without_fence

_BATCH, _MOST_LINES, _ROUNDS, _CONTEXT = 8, 200, 3, 3
_ROLES: dict[str, Role] = {
    "chapter": "chapter",
    "note": "note",
    "background": "background",
    "volume": "volume",
    "prologue_or_epilogue": "unnumbered",
    "book_title": "title",
}
_Answer = Literal["chapter", "note", "background", "volume", "prologue_or_epilogue", "book_title"]

_ASK = Phrase(
    "Here are lines from an author's outline of a book, each with its number:\n{lines}\n\n"
    "Say what each of these lines is: {asked}. The choices:\n"
    "chapter: it begins a new chapter\n"
    "note: it says more about the line above it\n"
    "background: premise, world, people, themes or other remarks on the whole book\n"
    "volume: the heading of a group of chapters\n"
    "prologue_or_epilogue: it begins a chapter that has no number\n"
    "book_title: the title of the book",
    "下面是作者写的大纲中的若干行，每行前面是行号：\n{lines}\n\n"
    "请判断这几行各是什么：{asked}。可选：\n"
    "chapter：新的一章从这一行开始\n"
    "note：对上一行的补充说明\n"
    "background：故事前提、世界观、人物、主题，或关于全书的其他说明\n"
    "volume：一卷的标题，下面有若干章\n"
    "prologue_or_epilogue：楔子、尾声、番外等不编号的一章\n"
    "book_title：书名",
)


class ArrangeOutline(Action):
    """Read an author's outline, with the model's word on the lines that code cannot place."""

    text: str
    kind: str | None = None

    async def run(self, _: object = None) -> Outline:
        try:
            return Outline.read(self.text, self.kind)
        except UnclearOutline as error:
            refusal = error
        text, unclear = without_fence(self.text), refusal.lines
        roles: dict[int, Role] = {}
        for _round in range(_ROUNDS):  # a line that is settled may put others in doubt
            if not unclear or len(roles) + len(unclear) > _MOST_LINES:
                break
            try:
                for start in range(0, len(unclear), _BATCH):
                    roles |= await self._classify(rows_of(text), unclear[start : start + _BATCH])
                return Outline.model_validate(read_text(text, self.kind, roles))
            except UnclearOutline as error:
                unclear = [number for number in error.lines if number not in roles]
            except ModelError as error:
                if error.fault not in UNUSABLE:
                    raise
                break
        raise refusal

    async def _classify(self, rows: list[str], numbers: list[int]) -> dict[int, Role]:
        written = [number for number, row in enumerate(rows, 1) if row.strip()]
        places = [written.index(number) for number in numbers]
        shown = sorted({number for at in places for number in written[max(0, at - _CONTEXT) : at + _CONTEXT + 1]})
        lines = "\n".join(f"line_{number}: {one_line(rows[number - 1], 100)}" for number in shown)
        fields: dict[str, Any] = {f"line_{number}": (_Answer, ...) for number in numbers}
        shape: type[BaseModel] = create_model("Lines", __config__=ConfigDict(extra="forbid"), **fields)
        prompt = filled(_ASK.like(self.text), {"lines": lines, "asked": ", ".join(fields)})
        answer = await self.aask(prompt, result=shape)
        return {number: _ROLES[getattr(answer, f"line_{number}")] for number in numbers}
