"""When a turn has gone on long enough: its steps, its tokens, and calls that go round in circles."""

import zlib
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from unfray.messages.marks import as_json, calls_of, text_of
from unfray.nodes.state import TurnProgress
from unfray.runs import StopReason, Usage
from unfray.runtime.caps import Caps
from unfray.text import Phrase

_WARN_AT, _STOP_AT = 2, 4  # rounds in a row that brought nothing new

Round = list[tuple[dict[str, Any], ToolMessage]]  # calls, each with its result

REPEATING = Phrase(
    "Warning: you are repeating the same call and getting the same result. Do something else, or answer now.",
    "警告：你在重复同样的调用，得到的结果也一样。请换个办法，或者现在就回答。",
)
CONCLUDE = Phrase(
    "No more tools can be used. Give your final answer now from what you have, and say what is left undone.",
    "不能再使用工具了。请根据已有信息给出最终回答，并说明还有什么没有完成。",
)
UNFINISHED = Phrase("I had to stop before finishing ({}).", "任务尚未完成，我不得不停下（{}）。")


def last_round(messages: Sequence[BaseMessage]) -> Round:
    """The calls that were just answered."""
    results: dict[str, ToolMessage] = {}
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message
        elif message.type == "ai":
            return [(call, results[call["id"]]) for call in calls_of(message) if call["id"] in results]
    return []


def advanced(turn: TurnProgress, answered: Round) -> TurnProgress:
    """The turn's progress, one model call on."""
    seen = turn.get("seen", [])
    marks = [
        zlib.crc32(ascii([call["name"], as_json(call["args"]), text_of(result)]).encode()) for call, result in answered
    ]
    new = [mark for mark in marks if mark not in seen]
    stale = turn.get("stale", 0) + 1 if marks and not new else 0
    return {"steps": turn.get("steps", 0) + 1, "seen": [*seen, *new][-32:], "stale": stale}


def limit_reached(caps: Caps, turn: TurnProgress, usage: Usage) -> StopReason | None:
    if turn["stale"] >= _STOP_AT:
        return StopReason.LOOP
    rounds = turn["steps"] - 1
    return (caps.reached(tokens=usage["total_tokens"]) or caps.reached(rounds=rounds)) if rounds else None


def is_repeating(turn: TurnProgress) -> bool:
    return turn["stale"] >= _WARN_AT
