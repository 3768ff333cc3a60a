"""Writing one section to length. Code measures; only the model lengthens or shortens."""

import logging
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from unfray.actions import Action
from unfray.errors import Fault, ModelError
from unfray.memory.asking import ask
from unfray.messages.declining import declines
from unfray.messages.marks import marks_of
from unfray.runs import announce
from unfray.text import Phrase, length, mask_code, one_line
from unfray.writer.book import Book, Slot
from unfray.writer.drafting import LiveDraft
from unfray.writer.markdown import tidied
from unfray.writer.section_prompt import SectionPrompt, Shown

_TOLERANCE, _TRIES, _LONGEST_PART, _SHORTEST_PART = 0.1, 3, 3000, 100
_WINDOW, _STRIDE = 100, 25  # a run of 125 signs, spaces aside, that was said before is a repeat
_SHORTEST_JUDGED = 30  # at a shorter text than this, a few words are a fair try

_STAGES = {  # by whether the part is the first, and whether it is the last
    (True, True): Phrase("Write it", "请写出它的全文"),
    (True, False): Phrase("Write only its opening, without bringing it to an end", "请只写它的开头部分，先不要收尾"),
    (False, False): Phrase("Write its next part, without bringing it to an end", "请接着上文往下写，先不要收尾"),
    (False, True): Phrase("Write its last part, and bring it to its end", "请接着上文写完它的最后一部分"),
}
_ORDER = {
    "tutorial": Phrase(
        "{stage}, in Markdown with examples, in about {size} words. Give only the text, with no title.",
        "{stage}，用 Markdown，配上例子，约{size}字。只写正文，不要写标题。",
    ),
    "novel": Phrase(
        "{stage}, as prose with scenes and dialogue, in about {size} words. Give only the text, with no title.",
        "{stage}，要有场景和对话，约{size}字。只写正文，不要写标题。",
    ),
}
_SHORT = Phrase(
    "Your draft is too short. Write it again, with more detail:\n{text}", "你的草稿太短，请重写并充实细节：\n{text}"
)
_LONG = Phrase(
    "Your draft is too long. Write it again, more tightly:\n{text}", "你的草稿太长，请重写得更紧凑：\n{text}"
)
_ANEW = Phrase("Your draft was too long. Write another, shorter one.", "你的草稿太长，请另写一份短的。")
_SENTENCES = Phrase(
    " Write only {count} sentences in all, as running text with no numbers before them.",
    "总共只写{count}句话，连成一段，不要编号。",
)
_REPEATS = Phrase("Your draft repeated earlier text. Write only what is new.", "你的草稿重复了前文，请只写新的内容。")

log = logging.getLogger("unfray")


@dataclass
class Pace:
    """What has been learnt of a model's sense of length."""

    ratio: float = 1.0  # written ÷ asked
    reach: int = _LONGEST_PART  # the most to ask of it at once


class Draft(NamedTuple):
    text: str
    repeats: bool


class WriteSection(Action):
    """Write a section or a chapter: whole if the model can, and otherwise in parts, of which only the last ends it."""

    book: Book
    slot: Slot
    size: int
    pace: Pace
    note: str = ""
    _shown = Shown.ALL

    async def run(self, _: object = None) -> Draft:
        endpoint = (await self._models.endpoints())[0]
        self._prompt = SectionPrompt(self.book, self.slot, self.note, endpoint)
        self._live = LiveDraft(self._scene.caller.config, self.slot.key)
        self._others = _signs("\n".join(self.book.text(each) for each in self.book.slots if each != self.slot))
        cost = endpoint.estimator.text(self.book.say(Phrase("word, " * 100, "字" * 100))) / 100
        room = endpoint.max_tokens or endpoint.window * 2 // 5
        try:
            draft = await self._in_parts(longest=int(room / cost))
        except ModelError:
            self._live.show("")
            raise
        self._live.show(draft.text)
        return draft

    async def _in_parts(self, longest: int) -> Draft:
        text, repeats, spare = "", False, math.ceil(self.size / _SHORTEST_PART)
        whole: Draft | None = None
        while True:
            reach = max(_SHORTEST_PART, min(self.pace.reach, longest))
            left = max(self.size - length(text), min(self.size, _SHORTEST_PART) // 2)
            spare -= 1
            parts = math.ceil(left / (1.15 * reach)) if spare > 0 else 1
            draft = await self._part(text, round(left / parts), last=parts == 1)
            got = length(draft.text)
            joined = Draft(f"{text}\n\n{draft.text}".strip(), repeats or draft.repeats)
            if got < 0.75 * left / parts and self.pace.ratio < 0.5:  # asking for more brings no more
                self.pace.reach = max(_SHORTEST_PART, got)
                if parts == 1 and left > 1.15 * self.pace.reach and spare > 0:
                    whole = whole or joined
                    continue  # nothing follows an ending, so this one is set aside
            if draft.repeats and whole and not whole.repeats:
                return whole  # the model has no more to say, and too short is better than said twice
            if parts == 1:
                return joined
            text, repeats = joined

    async def _part(self, before: str, size: int, *, last: bool) -> Draft:
        """The best of a few tries. A part that is not the last may miss its length, since the next makes up for it."""
        book, critique, text, copies = self.book, "", "", False
        drafts: list[Draft] = []
        tolerance = _TOLERANCE * self.size if last else size
        for number in range(1, _TRIES + 1):
            if number > 1:  # on a slow model, a section's tries take many minutes
                event = {"type": "redraft", "section": self.slot.key, "try": number, "written": length(text)}
                announce(self._scene.caller.config, event | {"wanted": size})
            if anew := _shortening_failed(drafts, size):
                self.pace.ratio = max(self.pace.ratio, 1)  # a rewrite that fell short is no reason to ask for more
            asked = max(10, round(size / self.pace.ratio, -1))
            order = book.say(_ORDER[book.kind], stage=book.say(_STAGES[not before, last]), size=int(asked))
            if anew:  # a small model copies or guts a draft that it is shown, and counts sentences better than words
                critique = book.say(_ANEW)
                order += book.say(_SENTENCES, count=_sentences_for(size, like=drafts[0].text))
            try:
                text = await self._written(before, critique, order, size, copies=copies)
            except ModelError as error:
                if error.fault is not Fault.MODERATION or not drafts:
                    raise
                break
            if length(text) < 0.75 * size and declines(text):
                continue
            draft = Draft(text, _repeats(text, self._others + _signs(before)))
            if not self._is_no_work(draft, size):
                drafts.append(draft)
            self.pace.ratio = min(max(length(text) / asked, 1 / 3), 2)
            if draft.repeats:
                critique, copies = book.say(_REPEATS), True
            elif draft in drafts and abs(length(text) - size) <= tolerance:
                break
            else:
                critique = book.say(_SHORT if length(text) < size else _LONG, text=self._prompt.within(text, 3))
        if not drafts:
            said = f"{length(text):,} of {size:,}, and said {one_line(text, 120)!r}"
            raise ModelError(f"The model was asked {_TRIES} times. The last time it wrote only {said}.", Fault.EMPTY)
        return min(drafts, key=lambda draft: (draft.repeats, abs(length(draft.text) - size)))

    async def _written(self, before: str, critique: str, order: str, size: int, *, copies: bool) -> str:
        """One try. While moderation refuses it or cuts it off, it is asked for again with less of the book."""

        def runs_on(text: str) -> bool:
            return length(text) > 2.5 * size + 100

        while True:
            parts = [self.role.system_prompt, *self._prompt.parts(before, self._shown, copies=copies), critique, order]
            on_text = self._live.go_on_from(before and f"{before}\n\n")
            try:
                said = await ask(self._scene.caller, self._models, *parts, enough=runs_on, on_text=on_text)
            except ModelError as error:
                if error.fault is not Fault.MODERATION or self._shown is Shown.THIS_ENTRY:
                    raise
                log.warning("%s Section %s is asked for again, with less of the book.", error, self.slot.key)
                self._shown, critique = Shown(self._shown + 1), ""
            else:
                return tidied(said, self.slot.entry.title, len(self.slot.at) + 1)

    def _is_no_work(self, draft: Draft, size: int) -> bool:
        """Whether it has the shape of a refusal: far too short, or short and what another section was answered with."""
        earlier = [each for each in self.book.slots if each.at < self.slot.at and each.key in self.book.written][-1:]
        own = (each for each in earlier if not marks_of(self.book.written[each.key]).get("edited"))
        proven = sum(length(self.book.text(each)) for each in own)  # a model that wrote much can write more than little
        least = min(max(proven / 4, _SHORTEST_PART), 2 * _SHORTEST_PART)
        if length(draft.text) < (min(size / 3, least) if size >= _SHORTEST_JUDGED else 1):
            return True
        return draft.repeats and length(draft.text) < self.size / 2 and _signs(draft.text) in self._others


def _shortening_failed(drafts: list[Draft], size: int) -> bool:
    """Whether the first draft was too long, and its rewrite did not even halve the miss."""
    if len(drafts) < 2 or any(draft.repeats for draft in drafts):
        return False
    first, second = (length(draft.text) - size for draft in drafts[:2])
    return first > 0 and abs(second) > first / 2


def _sentences_for(size: int, *, like: str) -> int:
    """How many sentences make up this length, if they are as long as those of a text."""
    sentences = [each for each in re.split(r"[。！？\n]|[.!?]\s", like) if length(each)]
    return max(2, round(len(sentences) * size / length(like)))


def _signs(text: str) -> str:
    return re.sub(r"\s+", "", mask_code(text))


def _repeats(text: str, earlier: str) -> bool:
    """Whether the prose says again, word for word, a long stretch of what came before it or of itself."""
    signs = _signs(text)
    said = {earlier[start : start + _WINDOW] for start in range(0, len(earlier), _STRIDE)}
    for start in range(len(signs) - _WINDOW + 1):
        if start >= _WINDOW and start % _STRIDE == 0:
            said.add(signs[start - _WINDOW : start])
        window = signs[start : start + _WINDOW]
        if window in said and len(set(window)) > 10:
            return True
    return False
