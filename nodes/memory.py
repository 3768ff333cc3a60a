"""The memory node: before each model call it folds, notes entities and recalls.

Its bookkeeping is the state's `fold`, which names messages by id:

to            the last message that is folded
pinned        the folded messages that stay in view
summarising   [id, characters]: how far the summary has read beyond `to`
declined      how often the piece after that got no usable summary
out_of_calls  this turn has made all the summary calls that it may
read          the last message that was read for entities
reading       [id, characters]: how far they were read beyond that
withheld      the earlier messages that the provider refuses, each with a checksum
suspects      messages among which another refused one is yet to be found
refused       the last message to fold at once; only stored threads have it
"""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig

from unfray.errors import ConfigError, ModelError
from unfray.memory import recall
from unfray.memory.archive import Archive
from unfray.memory.entities import Ledger, read_piece
from unfray.memory.memo import Memo
from unfray.memory.options import Shares
from unfray.memory.pieces import MOST_PIECES, Place
from unfray.memory.summary import Progress, summarise
from unfray.memory.view import View
from unfray.memory.window import fold_point, latest_question, weights
from unfray.memory.withheld import Refusals, ban, screened
from unfray.messages.convert import type_of
from unfray.messages.marks import text_of
from unfray.models.call import Caller
from unfray.models.endings import is_good
from unfray.models.endpoint import Endpoint
from unfray.nodes.spec import AgentSpec
from unfray.nodes.state import AgentState, Update, opens_turn
from unfray.nodes.viewing import count_through, question_of, view_of
from unfray.runs import total
from unfray.runtime.step import Node, node
from unfray.sync_bridge import offload

if TYPE_CHECKING:
    from unfray.memory.semantic import SemanticSearch

_MOST_PINNED = 64

log = logging.getLogger("unfray")


def memory_node(spec: AgentSpec) -> Node:
    """Put it before the model node, which builds its request from what this one leaves in the state."""
    return node(MemoryStep(spec).memory)


class MemoryStep:
    """One agent's memory, with the work that it has done before."""

    def __init__(self, spec: AgentSpec) -> None:
        self.spec = spec
        self.summaries: Memo[Progress] = Memo()
        self.ledgers: Memo[Ledger] = Memo()

    async def memory(self, before: AgentState, config: RunnableConfig) -> Update:
        caller, fresh = Caller(config), opens_turn(before)
        endpoint = (await self.spec.models.endpoints())[0]
        state = cast(AgentState, {"messages_offset": 0} | dict(before))
        self._take_up(state)
        if not endpoint.estimator.corrected:
            _learn_from_answers(endpoint, state["messages"])
        if fresh:
            state.update({"turn": {}, "stop_reason": None, "usage": total(), "recalled": []})
            state["fold"].pop("out_of_calls", None)
            for stale in ("draft", "structured_response"):
                if before.get(stale):
                    state[stale] = None
            if self.spec.memory.entities:
                await self._note_entities(state, caller)
        view = await view_of(self.spec, cast(AgentState, {**state, "recalled": []}), config)
        budget = endpoint.budget_within(self.spec.memory.max_tokens)
        shares = view.shares(endpoint, budget, view.offered(endpoint, budget, cut=False))
        archive = Archive.of(state, config)
        unseen = await self._fold(state, view, shares, endpoint, caller)
        if fresh and unseen and self.spec.memory.recall:
            state["recalled"] = await self._recall(state, archive, unseen, shares, endpoint)
        state["usage"] = total(state.get("usage"), caller.usage)
        if refused := caller.findings.refused:
            state["fold"]["withheld"] = ban(state["fold"].get("withheld", {}), state["messages"], refused)

        update: Update = {
            name: value for name, value in state.items() if name != "messages" and value != before.get(name)
        }
        if archive.holds_all and (leaving := count_through(state["messages"], state["fold"].get("to"))):
            update["messages"] = [RemoveMessage(id=str(message.id)) for message in state["messages"][:leaving]]
            update["messages_offset"] = archive.offset + leaving
        return update

    def _take_up(self, state: AgentState) -> None:
        """Start from what is known of these messages, and from nothing that was known of others."""
        messages, fold = state["messages"], dict(state.get("fold", {}))
        state["fold"] = fold
        if state["messages_offset"]:
            return
        if not count_through(messages, fold.get("to")) and not any(_bookmark(messages, fold.get("summarising"))):
            _, known = self.summaries.find(messages[:-1], Progress("", declined=fold.get("declined", 0)))
            _note_progress(state, messages, known)
            fold["to"] = messages[count - 1].id if (count := known.covered(messages)) else None
            fold["pinned"] = _pinned(dict(enumerate(messages)), count)
        if "withheld" not in fold and any(refusals := self.spec.refusals.find(messages, Refusals())[1]):
            fold["withheld"] = {messages[at].id: checksum for at, checksum in refusals.withheld.items()}
            fold["suspects"] = [messages[at].id for at in refusals.suspects]
        if not count_through(messages, fold.get("read")) and not _bookmark(messages, fold.get("reading")).skip:
            count, state["entities"] = self.ledgers.find(messages, {})
            fold["read"] = messages[count - 1].id if count else None

    async def _note_entities(self, state: AgentState, caller: Caller) -> None:
        fold, messages = state["fold"], _screened(state, state["messages"])
        place = max(Place(count_through(messages, fold.get("read"))), _bookmark(messages, fold.pop("reading", None)))
        try:
            for _ in range(MOST_PIECES):
                if place.at < len(messages):
                    ledger = state.get("entities", {})
                    state["entities"], place = await read_piece(
                        caller, self.spec.summary_models, ledger, messages, place
                    )
        except (ConfigError, ModelError) as error:
            log.warning("The entities were not updated this time. %s", error)
        if place.at:
            fold["read"] = messages[place.at - 1].id
        if place.skip:
            fold["reading"] = [messages[place.at].id, place.skip]
        elif not state["messages_offset"]:  # the key must be all that was read, or another thread might match it
            self.ledgers.save(messages[: place.at], state.get("entities", {}))

    async def _fold(self, state: AgentState, view: View, shares: Shares, endpoint: Endpoint, caller: Caller) -> int:
        """Fold what has to go. Gives the position of the first message that the model will still be shown."""
        memory, start = self.spec.memory, view.folded - state["messages_offset"]
        stays = [m for at, m in view.messages.items() if at < view.folded and type_of(m) != "system"]
        recent = state["messages"][start:]
        stays = stays if latest_question(recent) is None else []
        costs = weights([*stays, *recent], endpoint.estimator, shares)
        point = fold_point([*stays, *recent], costs, shares, memory, running=view.folded > 0)
        wanted = max(point - len(stays), count_through(recent, state["fold"].get("refused")))
        if all(type_of(message) == "system" for message in recent[:wanted]):
            wanted = 0
        done = await self._summarise(state, start, start + wanted, shares, caller) if wanted else 0
        if done:
            state["fold"]["to"] = recent[done - 1].id
        state["fold"]["pinned"] = _pinned(view.messages, view.folded + done)
        return view.folded + wanted

    async def _summarise(self, state: AgentState, start: int, end: int, shares: Shares, caller: Caller) -> int:
        """Take these of the state's messages into the summary, as far as possible. Gives how many it covers."""
        memory, fold, messages = self.spec.memory, state["fold"], state["messages"]
        leaving = _screened(state, messages[start:end])
        now = Progress(state.get("summary", ""), Place(len(leaving)))
        if memory.summary:
            now = Progress(now.summary, _bookmark(messages[start:], fold.get("summarising")), fold.get("declined", 0))
            if not fold.get("out_of_calls"):
                now = await summarise(
                    caller, self.spec.summary_models, now, leaving, tokens=shares.summary, budget=memory.max_tokens
                )
                _note_progress(state, messages[start:], now)
        if not state["messages_offset"] and any(now.read):
            read = Place(start + now.read.at, now.read.skip)
            self.summaries.save(messages[: read.at + bool(read.skip)], Progress(now.summary, read))
        return now.covered(leaving)

    async def _recall(
        self, state: AgentState, archive: Archive, before: int, shares: Shares, endpoint: Endpoint
    ) -> list[int]:
        question, asked = question_of(state), latest_question(state["messages"]) or 0
        if not (query := recall.query_for(question, state["messages"][max(0, asked - 12) : asked])):
            return []
        meaning = await self._semantic.scores(archive, question, before) if self._semantic else {}
        tokens = min(shares.recalled, shares.free)

        def choose() -> list[int]:
            ranked = recall.ranked(archive, query, before, meaning)
            return recall.choose(archive, ranked, question, tokens, endpoint.estimator)

        return await offload(choose)

    @cached_property
    def _semantic(self) -> "SemanticSearch | None":
        if self.spec.memory.embeddings is None:
            return None
        from unfray.memory.semantic import SemanticSearch  # and with it numpy

        return SemanticSearch(self.spec.memory.embeddings)


def _screened(state: AgentState, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    withheld = state["fold"].get("withheld")
    return [screened(message, withheld) for message in messages] if withheld else messages


def _bookmark(messages: Sequence[BaseMessage], noted: Sequence[Any] | None) -> Place:
    """The place among these messages that `[id, characters]` names, or their start."""
    count = count_through(messages, noted[0]) if noted else 0
    return Place(count - 1, noted[1]) if noted and count else Place()


def _note_progress(state: AgentState, messages: Sequence[BaseMessage], now: Progress) -> None:
    state["summary"], fold = now.summary, state["fold"]
    midway = now.read > Place(now.covered(messages)) and now.read.at < len(messages)
    notes = {
        "summarising": midway and [messages[now.read.at].id, now.read.skip],
        "declined": now.declined,
        "out_of_calls": now.out_of_calls,
    }
    for name, value in notes.items():
        if value:
            fold[name] = value
        else:
            fold.pop(name, None)


def _learn_from_answers(endpoint: Endpoint, messages: Sequence[BaseMessage]) -> None:
    """A new process learns from the thread's last answers: its prices, and that its server gives finish reasons."""
    for message in messages[-12:]:
        marks, usage = message.response_metadata, getattr(message, "usage_metadata", None)
        if "request" not in marks or marks["model_name"] != endpoint.name:
            continue
        if endpoint.observed.streams_give_reasons is None and is_good(marks.get("finish_reason") or ""):
            endpoint.observed.streams_give_reasons = True
        if usage and "usage_estimated" not in marks:
            endpoint.estimator.correct(marks["request"]["tally"], usage["input_tokens"])


def _pinned(messages: dict[int, Any], cut: int) -> list[str]:
    """What stays in view though it is folded: the caller's system messages, and the question in hand."""
    rules = list({text_of(m): m.id for at, m in messages.items() if at < cut and type_of(m) == "system"}.values())
    question = next((at for at in reversed(messages) if type_of(messages[at]) == "human"), cut)
    return [*rules[:1], *rules[1:][-_MOST_PINNED:], *([messages[question].id] if question < cut else [])]
