"""What memory does before each model call: it notes entities, folds and recalls."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage

from unfray.errors import ConfigError, ModelError
from unfray.memory.entities import ENTITIES_ID, Ledger, read_piece
from unfray.memory.memo import Memo
from unfray.memory.options import Memory, Shares
from unfray.memory.pieces import MOST_PIECES, Place
from unfray.memory.profile import read_for_profile
from unfray.memory.query import query_for
from unfray.memory.recall import Reach, recall
from unfray.memory.state import MemoryState
from unfray.memory.summary import SUMMARY_ID, Progress, summarise
from unfray.memory.transcript import Transcript, count_through
from unfray.memory.view import View
from unfray.memory.viewing import clock_of, question_of
from unfray.memory.window import fold_point, fold_point_ahead, latest_question, weights
from unfray.memory.withheld import Refusals, ban, by_position, screened
from unfray.messages.convert import type_of
from unfray.messages.marks import marks_of, text_of
from unfray.models.call import Caller
from unfray.models.endings import is_good
from unfray.models.endpoint import Endpoint, Models
from unfray.models.remedies import Findings
from unfray.runs import announce
from unfray.sync_bridge import offload

if TYPE_CHECKING:
    from unfray.memory.semantic import SemanticSearch

_MOST_PINNED = 64

log = logging.getLogger("unfray")


class MemoryStep:
    """One agent's memory, with the work that it has done before.

    `catch_up` and then `make_room` change the state that they are given. Between them the caller builds the view.
    """

    def __init__(self, memory: Memory, models: Models) -> None:
        self.memory, self.models = memory, models
        self.summary_models = models if memory.model is None else Models(memory.model)
        self.summaries: Memo[Progress] = Memo()
        self.ledgers: Memo[Ledger] = Memo()
        self.refusals: Memo[Refusals] = Memo()

    async def catch_up(self, state: MemoryState, transcript: Transcript, caller: Caller, *, opens_turn: bool) -> None:
        """Take up what is known of the messages, and at the start of a turn read the new ones for entities."""
        endpoint = (await self.models.endpoints())[0]
        if not endpoint.estimator.corrected:
            _learn_from_answers(endpoint, state["messages"])
        self._take_up(state)
        if opens_turn:
            state["recalled"] = []
            state["fold"].pop("out_of_calls", None)
            if self.memory.entities:
                await self._note_entities(state, transcript, caller)

    async def make_room(
        self, state: MemoryState, view: View, transcript: Transcript, caller: Caller, *, opens_turn: bool
    ) -> None:
        """Fold what does not fit, and at the start of a turn choose what to recall."""
        endpoint = (await self.models.endpoints())[0]
        shares = self._shares(view, endpoint)
        fold = state["fold"] = state["fold"].copy()
        unseen, staying = await self._fold(state, view, shares, endpoint, caller)
        reach = Reach(unseen, view.across_threads, shortened=view.long_documents(endpoint.estimator, shares))
        if opens_turn and (unseen or reach.shortened or view.across_threads) and self.memory.recall:
            room = shares.free - staying - min(endpoint.estimator.text(state.get("summary", "")), shares.summary)
            state["recalled"] = await self._recall(state, transcript, reach, min(room, shares.recalled), caller)
        if refused := caller.findings.refused:
            fold["withheld"] = ban(fold.get("withheld", {}), state["messages"], refused)

    async def is_fold_near(self, view: View, answer: Sequence[BaseMessage]) -> bool:
        """Whether `fold_ahead` may have work, once this answer follows the view."""
        endpoint, messages = (await self.models.endpoints())[0], [*view.messages.values(), *answer]
        shares = self._shares(view, endpoint)
        costs = weights(messages, endpoint.estimator, shares)
        return fold_point_ahead(messages, costs, shares, self.memory, running=True) > 0

    async def fold_ahead(self, state: MemoryState, view: View, caller: Caller) -> dict[str, Any]:
        """After an answer: the update that spares the next answer the wait for a summary. Empty if none is due."""
        if state["fold"].keys() & {"declined", "out_of_calls", "summarising"}:
            return {}
        endpoint, state = (await self.models.endpoints())[0], state.copy()
        fold = state["fold"] = state["fold"].copy()
        await self._fold(state, view, self._shares(view, endpoint), endpoint, caller, ahead=True)
        if not caller.usage["calls"]:
            return {}
        if refused := caller.findings.refused:
            fold["withheld"] = ban(fold.get("withheld", {}), state["messages"], refused)
        return {"summary": state.get("summary", ""), "fold": fold | {"unbilled": caller.usage}}

    def without_refused(self, state: MemoryState, view: View, findings: Findings) -> dict[str, Any]:
        """After a model call: the update that keeps what the provider refuses out of later requests."""
        fold = state.get("fold", {})
        if not (findings.left_out or fold.get("suspects")):
            return {}
        shown = (*view.messages.values(), *(source.message for source in view.recalled.values()))
        withheld = ban(fold.get("withheld", {}), shown, findings.refused)
        update: dict[str, Any] = {"fold": fold | {"withheld": withheld, "suspects": sorted(findings.suspects)}}
        if not state.get("messages_offset"):
            self.refusals.save(state["messages"], by_position(state["messages"], withheld, findings.suspects))
        if SUMMARY_ID in findings.refused:
            update["summary"] = ""
        if ENTITIES_ID in findings.refused:
            update["entities"] = {}
            if view.across_threads:
                update["fold"]["profile_refused"] = True
        return update

    def _shares(self, view: View, endpoint: Endpoint) -> Shares:
        budget = endpoint.budget_within(self.memory.max_tokens)
        return view.shares(endpoint, budget, view.offered(endpoint, budget, cut=False))

    def _take_up(self, state: MemoryState) -> None:
        """Start from what is known of these messages, and from nothing that was known of others."""
        messages, fold = state["messages"], state.get("fold", {}).copy()
        state["fold"] = fold
        if state["messages_offset"]:
            return
        if not count_through(messages, fold.get("to")) and not any(_bookmark(messages, fold.get("summarising"))):
            _, known = self.summaries.find(messages[:-1], Progress("", declined=fold.get("declined", 0)))
            _note_progress(state, messages, known)
            fold["to"] = messages[count - 1].id if (count := known.covered(messages)) else None
            fold["pinned"] = _pinned(dict(enumerate(messages)), count)
        if "withheld" not in fold and any(refusals := self.refusals.find(messages, Refusals())[1]):
            fold["withheld"] = {str(messages[at].id): checksum for at, checksum in refusals.withheld.items()}
            fold["suspects"] = [str(messages[at].id) for at in refusals.suspects]
        if not count_through(messages, fold.get("read")) and not _bookmark(messages, fold.get("reading")).skip:
            count, state["entities"] = self.ledgers.find(messages, {})
            fold["read"] = messages[count - 1].id if count else None

    async def _note_entities(self, state: MemoryState, transcript: Transcript, caller: Caller) -> None:
        """In the user's profile, or else in the thread's own ledger."""
        branch, fold = transcript.branch if self.memory.scope == "user" else None, state["fold"]
        if not branch or (unread := await offload(branch.unread)) is None:
            await self._note_in_state(state, caller)
        elif unread.messages:
            withheld, show_known = fold.get("withheld", {}), not fold.get("profile_refused")
            held = {message.id: message for message in state["messages"]}  # a parent graph has yet to save a redaction
            unread = unread._replace(messages={row: held.get(each.id, each) for row, each in unread.messages.items()})
            try:
                await read_for_profile(caller, self.summary_models, branch, unread, withheld, show_known=show_known)
            except (ConfigError, ModelError) as error:
                log.warning("The profile was not updated this time. %s", error)
            if ENTITIES_ID in caller.findings.refused:
                fold["profile_refused"] = True

    async def _note_in_state(self, state: MemoryState, caller: Caller) -> None:
        fold, messages = state["fold"], _screened(state, state["messages"])
        place = max(Place(count_through(messages, fold.get("read"))), _bookmark(messages, fold.pop("reading", None)))
        try:
            for _ in range(MOST_PIECES):
                if place.at < len(messages):
                    ledger = state.get("entities", {})
                    state["entities"], place = await read_piece(caller, self.summary_models, ledger, messages, place)
        except (ConfigError, ModelError) as error:
            log.warning("The entities were not updated this time. %s", error)
        if place.at:
            fold["read"] = messages[place.at - 1].id
        if place.skip:
            fold["reading"] = [messages[place.at].id, place.skip]
        elif not state["messages_offset"]:  # the key must be all that was read, or another thread might match it
            self.ledgers.save(messages[: place.at], state.get("entities", {}))

    async def _fold(
        self, state: MemoryState, view: View, shares: Shares, endpoint: Endpoint, caller: Caller, *, ahead: bool = False
    ) -> tuple[int, int]:
        """Fold what has to go. Gives where the messages that stay in view begin, and their tokens."""
        memory, start = self.memory, view.folded - state["messages_offset"]
        stays = [m for at, m in view.messages.items() if at < view.folded and type_of(m) != "system"]
        recent = state["messages"][start:]
        stays = stays if latest_question(recent) is None else []
        costs = weights([*stays, *recent], endpoint.estimator, shares)
        running = view.folded > 0 or view.across_threads
        point = (fold_point_ahead if ahead else fold_point)([*stays, *recent], costs, shares, memory, running)
        wanted = max(point - len(stays), count_through(recent, state["fold"].get("refused")))
        if all(type_of(message) == "system" for message in recent[:wanted]):
            wanted = 0
        done = await self._summarise(state, start, start + wanted, shares, caller) if wanted else 0
        if done:
            state["fold"]["to"] = recent[done - 1].id
        state["fold"]["pinned"] = _pinned(view.messages, view.folded + done)
        return view.folded + wanted, sum(costs[len(stays) + wanted :])

    async def _summarise(self, state: MemoryState, start: int, end: int, shares: Shares, caller: Caller) -> int:
        """Take these of the state's messages into the summary, as far as possible. Gives how many it covers."""
        memory, fold, messages = self.memory, state["fold"], state["messages"]
        leaving = _screened(state, messages[start:end])
        now = Progress(state.get("summary", ""), Place(len(leaving)))
        if memory.summary:
            now = Progress(now.summary, _bookmark(messages[start:], fold.get("summarising")), fold.get("declined", 0))
            if not fold.get("out_of_calls"):
                announce(caller.config, {"type": "summarising", "done": False})
                now = await summarise(
                    caller, self.summary_models, now, leaving, tokens=shares.summary, budget=memory.max_tokens
                )
                announce(caller.config, {"type": "summarising", "done": True})
                _note_progress(state, messages[start:], now)
        if not state["messages_offset"] and any(now.read):
            read = Place(start + now.read.at, now.read.skip)
            self.summaries.save(messages[: read.at + bool(read.skip)], Progress(now.summary, read))
        return now.covered(leaving)

    async def _recall(
        self, state: MemoryState, transcript: Transcript, reach: Reach, tokens: int, caller: Caller
    ) -> list[int | list[int]]:
        question, asked = question_of(state), latest_question(state["messages"]) or 0
        earlier = state["messages"][max(0, asked - 12) : asked]
        if tokens <= 0 or not (query := query_for(question, clock_of(state, caller.config), earlier)):
            return []
        meaning = await self._semantic.meaning(transcript, question, reach) if self._semantic else None
        passages = await offload(recall, transcript, query, reach, tokens, meaning)
        return [passage.for_state() for passage in passages]

    @cached_property
    def _semantic(self) -> "SemanticSearch | None":
        if self.memory.embeddings is None:
            return None
        from unfray.memory.semantic import SemanticSearch

        return SemanticSearch(self.memory.embeddings)


def _screened(state: MemoryState, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    withheld = state["fold"].get("withheld")
    return [screened(message, withheld) for message in messages] if withheld else messages


def _bookmark(messages: Sequence[BaseMessage], noted: Sequence[Any] | None) -> Place:
    """The place among these messages that `[id, characters]` names, or their start."""
    count = count_through(messages, noted[0]) if noted else 0
    return Place(count - 1, noted[1]) if noted and count else Place()


def _note_progress(state: MemoryState, messages: Sequence[BaseMessage], now: Progress) -> None:
    state["summary"], fold = now.summary, state["fold"]
    midway = now.read > Place(now.covered(messages)) and now.read.at < len(messages)
    fold.pop("summarising", None)
    fold.pop("declined", None)
    fold.pop("out_of_calls", None)
    if midway:
        fold["summarising"] = [messages[now.read.at].id, now.read.skip]
    if now.declined:
        fold["declined"] = now.declined
    if now.out_of_calls:
        fold["out_of_calls"] = True


def _learn_from_answers(endpoint: Endpoint, messages: Sequence[BaseMessage]) -> None:
    """A new process learns from the last answers: the token weights, and that the server gives finish reasons."""
    for message in messages[-12:]:
        marks, usage = marks_of(message), getattr(message, "usage_metadata", None)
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
