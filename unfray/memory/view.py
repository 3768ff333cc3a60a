"""The request: a view of the conversation that fits its budget. Deriving it never alters the record.

one system message | recent turns | recalled turns + latest user message | this turn's tool rounds
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from unfray.errors import ConfigError
from unfray.memory.clock import Clock
from unfray.memory.entities import ENTITIES_ID, Ledger, describe
from unfray.memory.options import Memory, Shares
from unfray.memory.passage import Passage, Source
from unfray.memory.pieces import lines
from unfray.memory.quoting import NOTHING, Quotation, quote
from unfray.memory.shorten import level, shortened, within
from unfray.memory.summary import SUMMARY, SUMMARY_ID
from unfray.memory.transcript import Placed
from unfray.memory.window import fitting, fold_point, latest_question, weights
from unfray.memory.withheld import withhold
from unfray.messages.convert import type_of, unchecked
from unfray.messages.documents import has_documents, own_words
from unfray.messages.marks import RequestAccount, as_seen, text_of
from unfray.models.caching import CacheHints, marks_in
from unfray.models.endpoint import Endpoint, Request, Schema
from unfray.models.request import fixed
from unfray.models.tokens import TokenEstimator

_ROOM_FOR_OWN_TOOLS = 500


class _Recent(NamedTuple):
    shown: Placed
    shortened: list[int]
    first: int
    tokens: int
    cap: int  # the most tokens that any one message was left


@dataclass
class View:
    memory: Memory
    prompt: str
    messages: Placed  # the recent ones, after the folded ones that always stay; one not in the record is below 0
    tools: Sequence[Schema] = ()
    own_tools: Mapping[str, Schema] = field(default_factory=dict)
    folded: int = 0
    summary: str = ""
    entities: Ledger = field(default_factory=dict)
    recalled: Mapping[Passage, Source] = field(default_factory=dict)  # the best first
    clock: Clock | None = None  # that dates them
    ending: Sequence[BaseMessage] = ()  # a warning or a correction, for this request alone
    prompt_blocks: BaseMessage | None = None  # the prompt as it was given, if that was in blocks

    @property
    def across_threads(self) -> bool:
        return self.memory.scope == "user"

    def shares(self, endpoint: Endpoint, budget: int, own: Sequence[str] = ()) -> Shares:
        free = budget - endpoint.overhead(self.prompt, self._tools_with(own))
        rules = min(endpoint.estimator.text(self._rules()), max(free, 0) // 2)
        return Shares.of(free - rules, self.memory, endpoint)

    def request(self, endpoint: Endpoint, budget: int) -> Request:
        budget = min(budget, endpoint.budget_within(self.memory.max_tokens))
        own, room = self.offered(endpoint, budget, cut=False), budget
        for tried in range(10):
            request = self._within(endpoint, room, own)
            assert request.account is not None
            needed = self.offered(endpoint, budget, cut=True) if request.account["shortened"] else own
            if needed != own:
                own = needed
                continue
            excess = request.estimate - budget  # what repair and the tool prompt add
            if request.account["shortened"]:
                excess = max(excess, endpoint.possible_excess(request))
            if excess <= 0:
                request.account["budget"] = budget
                return request
            room -= excess + 2 * 2**tried  # ever more, since the parts may have had room to spare
        return self._as_one_text(endpoint, budget)

    def without(self, ids: Collection[str]) -> "View":
        """The view with these of its sources left out."""
        if not ids:
            return self
        return replace(
            self,
            messages={at: withhold(message) if message.id in ids else message for at, message in self.messages.items()},
            recalled={passage: source for passage, source in self.recalled.items() if source.message.id not in ids},
            summary="" if SUMMARY_ID in ids else self.summary,
            entities={} if ENTITIES_ID in ids else self.entities,
        )

    def corrected(self, correction: Sequence[BaseMessage], endpoint: Endpoint, budget: int) -> "View":
        """The view with a failed reply and its correction at the end, in at most half of the room."""
        most = self.shares(endpoint, min(budget, endpoint.budget_within(self.memory.max_tokens))).free // 4
        added = [shortened(message, most, endpoint.estimator) for message in correction]
        return replace(self, ending=[*self.ending, *added])

    def long_documents(self, estimator: TokenEstimator, shares: Shares) -> list[int]:
        """The positions of the messages whose attached documents may be shown only in part."""
        attached = ((at, message) for at, message in self.messages.items() if at >= 0 and has_documents(message))
        return [at for at, message in attached if estimator.message(message) > shares.recent]

    def offered(self, endpoint: Endpoint, budget: int, *, cut: bool) -> list[str]:
        """The history tools that have something to find. The embedded model only stumbles over them."""
        cuts_document = cut and any(map(has_documents, self.messages.values()))
        searches = bool(self.folded or self.across_threads or cuts_document) and self.memory.recall
        wanted = {"search_history": searches, "read_message": searches or cut}
        names = [name for name in self.own_tools if wanted[name] and not endpoint.embedded]
        return names if names and self.shares(endpoint, budget).free >= _ROOM_FOR_OWN_TOOLS else []

    def _within(self, endpoint: Endpoint, budget: int, own: Sequence[str]) -> Request:
        estimator, shares = endpoint.estimator, self.shares(endpoint, budget, own)
        question, rules = self._question(), self._rules()
        summary = within(self.summary, shares.summary, estimator) if self.memory.summary else ""
        notes = {
            SUMMARY_ID: summary and SUMMARY.like(summary).format(summary),
            ENTITIES_ID: describe(self.entities, question, shares.entities, estimator),
        }
        room = shares.free + min(estimator.text(rules), shares.free)
        room -= sum(map(estimator.text, notes.values())) + sum(map(estimator.message, self.ending))
        recent = self._recent(estimator, shares, room, estimator.text(rules), pages="read_message" in own)
        rules = within(rules, recent.cap, estimator)

        spare = room - recent.tokens - estimator.text(rules)
        quoted, chosen, _ = self._quotation(recent, question, shares.recalled, spare, estimator)

        messages = list(recent.shown.values())
        asked = latest_question(messages)
        question_id = None if asked is None else messages[asked].id
        if quoted:
            messages.insert(asked or 0, unchecked(HumanMessage, content=quoted))
        head = unchecked(SystemMessage, content="\n\n".join(filter(None, [self.prompt, rules, *notes.values()])))
        tools = self._tools_with(own)
        request = endpoint.request([head, *messages, *self.ending], tools, self._cache_hints(rules))
        request.question_id = question_id
        request.sources = lambda: self._sources(notes, chosen, recent, estimator)

        texts = {"system": self.prompt + rules, **notes, "recalled": quoted}
        parts = {name: estimator.text(text) for name, text in texts.items() if text} | {"recent": recent.tokens}
        if tools:
            parts["tools"] = max(0, request.estimate - sum(parts.values()))
        request.account = self._account(parts, recent.first, list(chosen), recent.shortened)
        return request

    def _quotation(self, recent: _Recent, question: str, cap: int, room: int, estimator: TokenEstimator) -> Quotation:
        whole = recent.shown.keys() - {at for at in recent.shortened if has_documents(self.messages[at])}
        unseen = {key: source for key, source in self.recalled.items() if key.thread or key.at not in whole}
        return quote(unseen, question, self.clock, cap, room, estimator) if unseen and self.clock else NOTHING

    def _cache_hints(self, rules: str) -> CacheHints:
        marks = marks_in(message for message in self.messages.values() if type_of(message) == "system")
        stable = "\n\n".join(filter(None, [self.prompt, rules]))
        return CacheHints(marks, stable, bool(self.memory.max_messages), self.prompt_blocks)

    def _sources(
        self, notes: Mapping[str, str], quoted: Mapping[Passage, str], recent: _Recent, estimator: TokenEstimator
    ) -> list[BaseMessage]:
        """Each part of a request as a message of its own, under the id by which it can be left out."""
        rules = (as_seen(message) for message in self.messages.values() if type_of(message) == "system")
        return [
            SystemMessage(self.prompt, id=None),
            *(SystemMessage(within(text_of(rule), recent.cap, estimator), id=rule.id) for rule in rules),
            *(SystemMessage(text, id=name) for name, text in notes.items()),
            *(HumanMessage(line, id=self.recalled[passage].message.id) for passage, line in quoted.items()),
            *recent.shown.values(),
            *fixed(self.ending),
        ]

    def _recent(self, estimator: TokenEstimator, shares: Shares, room: int, rules: int, *, pages: bool) -> _Recent:
        """The latest messages that fit beside `rules` tokens of system messages. The longest are cut to one size."""
        talk = {at: as_seen(message) for at, message in self.messages.items() if type_of(message) != "system"}
        places, messages = list(talk), list(talk.values())
        costs, asked = list(map(estimator.message, messages)), latest_question(messages)
        counted = weights(messages, estimator, shares) if sum(costs) + rules > room else costs
        caps = counted[:asked] + costs[len(counted[:asked]) :]  # the turn in hand may take more than its weight
        cut = fitting(messages, counted, room - min(rules, room // 2), self.memory.max_messages)
        if self.recalled and sum(costs) > shares.recent:  # a summary that lags must not leave recall without room
            cut = max(
                cut, fold_point(messages, weights(messages, estimator, shares), shares, self.memory, running=True)
            )
        kept = [order for order in range(len(places)) if order >= cut or order == asked]
        sizes = [rules, *(caps[order] for order in kept)]
        cap = level(sizes, room)
        if self.recalled and any(caps[order] > cap and has_documents(messages[order]) for order in kept):
            cap = level(sizes, room - min(shares.recalled, room // 2))  # its best passages are worth more than its ends
        shown, tokens = {}, 0
        for order in kept:
            at, message, cost = places[order], messages[order], costs[order]
            if cost > (most := min(caps[order], cap)):
                message = shortened(message, most, estimator, at if pages and at >= 0 else None)
                cost = estimator.message(message)
            shown[at], tokens = message, tokens + cost
        first = next((at for at in places[cut:] if at >= self.folded), self.folded) if cut else self.folded
        return _Recent(shown, [at for at in shown if at >= 0 and shown[at] is not talk[at]], first, tokens, cap)

    def _account(self, parts: dict[str, int], first: int, quoted: list[Passage], cut: list[int]) -> RequestAccount:
        own = list(dict.fromkeys(passage.at for passage in quoted if not passage.thread))
        account = RequestAccount(parts=parts, folded=self.folded, first=first, recalled=own, shortened=cut)
        if elsewhere := dict.fromkeys((passage.thread, passage.at) for passage in quoted if passage.thread):
            account["elsewhere"] = list(map(list, elsewhere))
        return account

    def _as_one_text(self, endpoint: Endpoint, budget: int) -> Request:
        """The last resort, where even the bare bones of the last tool round are too much."""
        talk = [as_seen(message) for message in self.messages.values()]
        text = "\n".join(lines([*talk[latest_question(talk) or 0 :], *self.ending]))
        room = self.shares(endpoint, budget).free
        while room > 0:
            said = HumanMessage(within(text, room, endpoint.estimator) or "…")
            request = endpoint.request([SystemMessage(self.prompt), said], self.tools)
            if request.estimate <= budget:
                last, tokens = max(self.messages, default=0), endpoint.estimator.message(said)
                parts = {"system": request.estimate - tokens, "recent": tokens}
                request.account = self._account(parts, last, [], [last]) | {"budget": budget}
                return request
            room -= request.estimate - budget
        raise ConfigError(
            f"The system prompt and the tools leave no room for a message within {budget} tokens. "
            "Shorten them, or raise the budget or the context window."
        )

    def _tools_with(self, own: Sequence[str]) -> list[Schema]:
        return [*self.tools, *(self.own_tools[name] for name in own)]

    def _rules(self) -> str:
        """The caller's own system messages, each once."""
        texts = (text_of(as_seen(message)) for message in self.messages.values() if type_of(message) == "system")
        return "\n\n".join(text for text in dict.fromkeys(texts) if text.strip() and text != self.prompt)

    def _question(self) -> str:
        messages = list(self.messages.values())
        at = latest_question(messages)
        return "" if at is None else own_words(as_seen(messages[at]))
