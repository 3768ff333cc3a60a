"""Cutting the middle out of what is too long, with a mark that says how to read the rest."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from unfray.messages.documents import with_files_as_text
from unfray.messages.marks import REASONING_FIELDS, text_of
from unfray.messages.media import media_kind
from unfray.models.tokens import TokenEstimator


def clip(text: str, keep: int, position: int | None = None) -> str:
    """The text's opening and end, `keep` characters in all. With a `position`, the mark names the paging tool."""
    if len(text) <= keep + 1:
        return text
    head = keep - keep // 4
    more = f"; read_message(message={position}, start={head}) shows them" if position is not None else ""
    mark = f"\n[… {len(text) - keep} characters cut{more} …]\n" if keep >= 64 else "…"
    return min(text, text[:head] + mark + text[len(text) - keep + head :], key=len)


def within(text: str, tokens: int, estimator: TokenEstimator) -> str:
    keep, cut = len(text), text
    while keep and (cost := estimator.text(cut)) > tokens:
        keep = _fewer(keep, tokens / cost)
        cut = clip(text, keep)
    return cut if keep else ""


def shortened(message: BaseMessage, tokens: int, estimator: TokenEstimator, position: int | None = None) -> BaseMessage:
    """The message within a number of tokens, or as near as it can come. Media stays while it fits."""
    if estimator.message(message) <= tokens:
        return message
    if (as_text := with_files_as_text(message)) is not message:
        return shortened(as_text, tokens, estimator, position)
    text = text_of(message)
    media = [] if isinstance(message.content, str) else [block for block in message.content if media_kind(block)]
    while media and estimator.message(message.model_copy(update={"content": media})) > tokens * 0.9:
        text += f"\n[{media_kind(media.pop())} left out: too large]"
    keep = 8 * tokens if isinstance(message, AIMessage) else len(text)  # its calls may be longer than its text
    while True:
        said = clip(text, keep, position)
        update: dict[str, Any] = {"content": [{"type": "text", "text": said}, *media] if media else said}
        if isinstance(message, AIMessage):
            extra = message.additional_kwargs
            update["additional_kwargs"] = extra | {k: _clipped(extra[k], keep) for k in REASONING_FIELDS if k in extra}
            for name in ("tool_calls", "invalid_tool_calls"):
                update[name] = [call | {"args": _clipped(call["args"], keep)} for call in getattr(message, name)]
        cut = message.model_copy(update=update)
        if (cost := estimator.message(cut)) <= tokens or not keep:
            return cut
        keep = _fewer(keep, tokens / cost)


def level(costs: Sequence[int], room: int) -> int:
    """The highest cap on each cost that brings their sum within the room."""
    for done, cost in enumerate(sorted(costs)):
        if cost > (fair := room // (len(costs) - done)):
            return max(fair, 0)
        room -= cost
    return max(costs, default=0)


def _fewer(keep: int, ratio: float) -> int:
    """Rounded, so that a small change in the estimate does not move the cut and spoil the provider's cache."""
    fewer = max(0, int(keep * min(ratio, 0.97)))
    return fewer - fewer % (1 << max(0, fewer.bit_length() - 5))


def _clipped(value: Any, keep: int) -> Any:
    if isinstance(value, dict):
        return {name: _clipped(item, keep) for name, item in list(value.items())[: keep // 4]}
    if isinstance(value, list):
        return [_clipped(item, keep) for item in value[: keep // 4]]
    return clip(value, keep) if isinstance(value, str) else value
