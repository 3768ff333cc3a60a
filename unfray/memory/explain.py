"""An account of what the model was given for an answer, and why."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.errors import InputError
from unfray.memory.transcript import StateTranscript, StoredTranscript, Transcript, size_of
from unfray.messages.marks import RequestAccount, full_text, marks_of, speaker_of
from unfray.store import ThreadStore
from unfray.store.branch import Branch
from unfray.store.elsewhere import Elsewhere
from unfray.text import one_line

_SIGNS = {"system": "█", "tools": "▚", "summary": "▓", "entities": "▞", "recalled": "▒", "recent": "░"}
_WIDTH = 50


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Messages are given by their position in the transcript. `str()` draws it all."""

    position: int
    answer: BaseMessage
    parts: dict[str, int]
    budget: int
    estimate: int
    reported: int | None
    folded: int  # this many messages were behind the summary, or left out if there was none
    recent: range
    recalled: dict[int, BaseMessage]
    shortened: dict[int, BaseMessage]
    summary: str
    recalled_elsewhere: Sequence[Elsewhere] = ()  # from the user's other threads, as far as they still show them

    def __str__(self) -> str:
        parts = {name: self.parts[name] for name in _SIGNS if self.parts.get(name)}
        bar = "".join(_SIGNS[name] * max(1, tokens * _WIDTH // sum(parts.values())) for name, tokens in parts.items())
        reported = "no usage" if self.reported is None else f"{self.reported:,}"
        lines = [
            f"Answer {self.position}: {one_line(full_text(self.answer), 70)}",
            "",
            bar,
            *(f"{_SIGNS[name]} {name:<9}{tokens:>7,}" for name, tokens in parts.items()),
            f"Estimated {self.estimate:,} tokens of a budget of {self.budget:,}; the provider reported {reported}.",
            "",
            f"Recent: messages {self.recent.start} to {self.recent.stop - 1}.",
        ]
        if self.folded:
            fate = f"this summary replaced them:\n  {self.summary}" if "summary" in parts else "there was no summary."
            lines.append(f"Folded: messages 0 to {self.folded - 1} had left the window, and {fate}")
        if self.recent.start > self.folded:
            lines.append(
                f"Trimmed: messages {self.folded} to {self.recent.start - 1} did not fit, and were not yet summarised."
            )
        if self.recalled:
            lines += ["Recalled, because they relate to the latest message:", *_listed(self.recalled)]
        for thread_id, group in groupby(self.recalled_elsewhere, lambda each: each.thread_id):
            lines += [f"Recalled from thread {thread_id}:", *_listed({each.position: each.message for each in group})]
        if self.shortened:
            lines += ["Shortened, because they are too long for the budget:", *_listed(self.shortened)]
        return "\n".join(lines)


def explain(
    source: ThreadStore | Mapping[str, Any], thread_id: str | None = None, *, at: int | None = None
) -> Explanation:
    """Explain the answer at a position, or the last one: of a thread in a store, or of a graph's state."""
    transcript: Transcript
    if isinstance(source, ThreadStore):
        branch = Branch(source, str(thread_id))
        position, answer = _answer(StoredTranscript([], source.info(str(thread_id)).messages, branch), at)
        branch, position, summary = branch.when_said(position)
        transcript = StoredTranscript([], position, branch)
    elif source.get("messages_offset"):
        raise InputError("Part of this thread has left the state. Use explain(store, thread_id).")
    else:
        transcript = StateTranscript(source["messages"])
        position, answer = _answer(transcript, at)
        summary = source.get("summary", "") if position == len(transcript.messages) - 1 else ""
    answer = deepcopy(answer)
    account, marks = marks_of(answer)["request"], marks_of(answer)
    usage = None if marks.get("usage_estimated") else getattr(answer, "usage_metadata", None)
    return Explanation(
        position=position,
        answer=answer,
        parts=account["parts"],
        budget=account["budget"],
        estimate=account["estimate"],
        reported=usage["input_tokens"] if usage else None,
        folded=account["folded"],
        recent=range(account["first"], position),
        recalled=deepcopy(transcript.read(account["recalled"])),
        shortened=deepcopy(transcript.read(account["shortened"])),
        summary=summary or "",
        recalled_elsewhere=deepcopy(_elsewhere(transcript.branch, account)),
    )


def _elsewhere(branch: Branch | None, account: RequestAccount) -> list[Elsewhere]:
    wanted = [(thread, row) for thread, row in account.get("elsewhere", [])]
    found = branch.read_elsewhere(wanted) if branch and wanted else {}
    return [found[key] for key in wanted if key in found]


def _listed(messages: Mapping[int, BaseMessage]) -> list[str]:
    return [f"{at:>6}  {speaker_of(m)}: {one_line(full_text(m), 70)}" for at, m in messages.items()]


def _answer(transcript: Transcript, at: int | None) -> tuple[int, BaseMessage]:
    for position in reversed(range(size_of(transcript))) if at is None else [at]:
        if (message := transcript.read([position]).get(position)) and "request" in marks_of(message):
            return position, message
    raise InputError(
        "There is no answer to explain." if at is None else f"Message {at} is not an answer that unfray made."
    )
