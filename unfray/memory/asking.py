"""A single question to a model, outside any conversation, made to fit its window."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from pydantic import BaseModel

from unfray.errors import ConfigError, Fault, ModelError
from unfray.memory.shorten import level, within
from unfray.messages.marks import text_of
from unfray.models.call import Caller
from unfray.models.endings import ending_of, finish_reason
from unfray.models.endpoint import Endpoint, Models, Request
from unfray.models.preview import OnText, following
from unfray.models.structured import call_for, format_rule, parse
from unfray.runs import StopReason
from unfray.text import Phrase

T = TypeVar("T", bound=BaseModel)

_GO_ON = Phrase(
    "You were cut off. Go on from your very last word, repeating nothing.",
    "你的回答被截断了。请从最后一个字接着写，不要重复。",
)
_MOST_PIECES, _MOST_BREAKS, _TAIL, _SHORTEST_OVERLAP = 12, 2, 1500, 6


def fitted(
    endpoint: Endpoint, budget: int, system: str, parts: Sequence[str], ending: Sequence[BaseMessage] = ()
) -> Request:
    """A request of one user message. Where all is too much, the longest parts lose their middles."""
    texts, estimator = [system, *parts, *map(text_of, ending)], endpoint.estimator
    room = budget
    while room > 0:
        cap = level([estimator.text(text) for text in texts], room)
        head, *cut = (within(text, cap, estimator) for text in texts)
        question = "\n\n".join(filter(None, cut[: len(parts)]))
        last = [type(message)(text) for message, text in zip(ending, cut[len(parts) :], strict=True)]
        request = endpoint.request([SystemMessage(head), HumanMessage(question), *last])
        if request.estimate <= budget:
            return request
        room = min(room, sum(map(estimator.text, [head, *cut]))) - (request.estimate - budget)
    raise ConfigError(f"{endpoint.name} has too small a window for this request.")


async def ask(
    caller: Caller,
    models: Models,
    system: str,
    *parts: str,
    enough: Callable[[str], bool] | None = None,
    on_text: OnText | None = None,
) -> str:
    """The whole answer, or a ModelError. One that is cut off is continued, unless there is `enough` of it."""
    text, broken = "", 0

    def compose(endpoint: Endpoint, budget: int) -> Request:
        so_far = [AIMessage(text[-_TAIL:]), HumanMessage(_GO_ON.like(text))] if text else []
        return fitted(endpoint, budget, system, parts, so_far)

    for _ in range(_MOST_PIECES):
        reply = await caller.call(models, compose, on_text=on_text and following(text, on_text))
        before, text = text, joined(text, text_of(reply))
        ending = ending_of(reply)
        if ending is StopReason.CONTENT_FILTER:
            raise ModelError("The provider's moderation cut the answer off.", Fault.MODERATION)
        if ending is StopReason.DONE or (ending is StopReason.LENGTH and enough and enough(text)):
            return text.strip()
        broken += ending is StopReason.INCOMPLETE or text == before
        if broken > _MOST_BREAKS:
            reason = finish_reason(reply.response_metadata)
            raise ModelError(f"The answer broke off {broken} times, the last time with {reason!r}. Try again later.")
    raise ModelError(f"The answer was cut off {_MOST_PIECES} times. Raise max_tokens.", Fault.OVERFLOW)


async def ask_for(shape: type[T], caller: Caller, models: Models, system: str, *parts: str) -> T:
    """An answer that validates, or a ModelError that says why the last one did not."""
    rule = format_rule(shape, " ".join([system, *parts]))

    def compose(endpoint: Endpoint, budget: int, correction: Sequence[BaseMessage]) -> Request:
        return fitted(endpoint, budget, system, [*parts, rule], correction)

    reply, found = await call_for(shape, caller, models, compose)
    try:
        return parse(reply, shape) if found is None else found
    except ValueError as error:
        raise ModelError(f"The model gave no answer in the form that was asked for: {error}.", Fault.FORMAT) from None


def joined(text: str, more: str) -> str:
    """A text and its continuation, without whatever the continuation says again."""
    if not text:
        return more
    start = text.rfind(more[:40]) if len(more) >= 40 else -1
    if start >= 0 and more.startswith(text[start : start + len(more)][:400]):  # it began again, further back
        return text if len(more) <= len(text) - start else text[:start] + more
    overlap = next((n for n in range(min(len(text), len(more), 40), 1, -1) if text.endswith(more[:n])), 0)
    if overlap >= _SHORTEST_OVERLAP or (overlap and not more[:overlap].isascii()):
        return text + more[overlap:]
    if text.count("```") % 2 and more.startswith("```") and more[3:4].isalpha():  # it opened its code block anew
        return text + more.partition("\n")[2]
    spaced = text[-1].isascii() and not text[-1].isspace() and more[:1].isascii() and more[:1].isalnum()
    return f"{text} {more}" if spaced else text + more
