"""Where a conversation may be cut: before a user's message, or between the tool rounds of the last turn."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from langchain_core.messages import BaseMessage, HumanMessage

from unfray.memory.options import Memory, Shares
from unfray.messages.convert import type_of
from unfray.messages.marks import time_of
from unfray.models.tokens import TokenEstimator
from unfray.search.catalog import PAUSE_MINUTES

_TURNS_COMPARED = 3
_NEXT_QUESTION = HumanMessage("")


def latest_question(messages: Sequence[BaseMessage]) -> int | None:
    return next((at for at in reversed(range(len(messages))) if type_of(messages[at]) == "human"), None)


def weights(messages: Sequence[BaseMessage], estimator: TokenEstimator, shares: Shares) -> list[int]:
    """What each message counts for. One that is shown shortened anyway must not push all else out."""
    most = {"system": 0, "tool": shares.recent // 2}
    return [min(estimator.message(message), most.get(type_of(message), shares.recent)) for message in messages]


def fitting(messages: Sequence[BaseMessage], costs: Sequence[int], tokens: int, count: int | None) -> int:
    """The earliest cut after which the rest fits, or else the last one. The latest question always stays."""
    kinds = list(map(type_of, messages))
    question = latest_question(messages)
    cost_from = [*accumulate(reversed(costs), initial=0)][::-1]
    count_from = [*accumulate((kind != "system" for kind in reversed(kinds)), initial=0)][::-1]
    cut = 0
    for at, kind in enumerate(kinds):
        in_last_turn = question is None or at > question
        if at == 0 or kind == "human" or (kind == "ai" and in_last_turn):
            cut = at
            carried = [costs[question]] if question is not None and in_last_turn else []
            if cost_from[at] + sum(carried) <= tokens and count_from[at] + len(carried) <= (count or len(kinds)):
                break
    return cut


def fold_point(
    messages: Sequence[BaseMessage], costs: Sequence[int], shares: Shares, memory: Memory, running: bool
) -> int:
    """How many messages to fold now.

    The cut stays put until recent turns fill their share, and then jumps. So most requests begin as the
    one before did, which providers cache, and one summary call covers many turns.
    """
    count = memory.max_messages
    if running and memory.recall and sum(costs) > shares.free - shares.summary - shares.entities - shares.recalled:
        last_exchange = latest_question(messages[:-1]) if _opens_sitting(messages) else None
        if last_exchange and fitting(messages, costs, shares.recent * 3 // 4, count) <= last_exchange:
            return last_exchange  # no cache outlasts such a pause, and recall has more use for the room
    if not fitting(messages, costs, shares.recent if running else shares.free, count):
        return 0
    staying = max(1, count // 2) if count and memory.summary else count
    cut = fitting(messages, costs, shares.recent // 3, staying)
    if (question := latest_question(messages)) is None:
        return cut
    previous = latest_question(messages[:question])
    if previous and fitting(messages, costs, shares.recent * 3 // 4, count) <= previous:
        return min(cut, previous)  # a follow-up needs the exchange before it
    if fitting(messages, costs, shares.free - shares.summary - shares.entities, count) <= question:
        return min(cut, question)
    return cut


def fold_point_ahead(
    messages: Sequence[BaseMessage], costs: Sequence[int], shares: Shares, memory: Memory, running: bool
) -> int:
    """How many messages to fold after an answer, so that a turn like the last few will need no fold.

    The last exchange goes only if even the shortest question would push it out.
    """
    starts = [at for at, message in enumerate(messages) if type_of(message) == "human"][-_TURNS_COMPARED:]
    before_answer = (sum(costs[start : stop - 1]) for start, stop in pairwise([*starts, len(messages)]))
    expected = max(max(before_answer, default=0) * 3 // 2, shares.recent // 8)
    likely, certain = (
        fold_point([*messages, _NEXT_QUESTION], [*costs, cost], shares, memory, running) for cost in (expected, 1)
    )
    return max(min(likely, starts[-1] if starts else 0), certain)


def _opens_sitting(messages: Sequence[BaseMessage]) -> bool:
    if len(messages) < 2 or type_of(messages[-1]) != "human":
        return False
    before, now = map(time_of, messages[-2:])
    return bool(before and now and abs(now.timestamp() - before.timestamp()) > 60 * PAUSE_MINUTES)
