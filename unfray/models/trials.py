"""Finding the cause of an unexplained refusal by sending parts of the request. The replies are thrown away.

1. A tiny harmless request. If it is refused, the cause is an outage or one of the request's options.
2. Filler of the same size. If it is refused, the cause is size.
3. The current turn alone, and then the whole request once more, since the refusal may have passed.
4. The messages without attachments, reasoning and tool calls.
5. Half of the messages, again and again, down to the one that is refused.

A refusal counts only if it came after a request that passed, so an outage is never taken for a cause.
"""

from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isqrt
from typing import TypeVar

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from unfray.errors import ConfigError, Fault
from unfray.messages.marks import calls_of, full_text
from unfray.models.attempt import Options, unanswered_in
from unfray.models.endpoint import Endpoint, Request, omit_schema
from unfray.models.faults import Diagnosis
from unfray.models.filler import filler_for
from unfray.models.lessons import DOCUMENT, Lesson, OmitField, OmitMedia, Quirk
from unfray.models.options import TOOL_FIELDS
from unfray.models.reasoning import has_reasoning
from unfray.models.remedies import Remedies, smaller_size
from unfray.models.request import media_keys

T = TypeVar("T")

PROBE = "This is a test of the connection. Reply with the word OK and nothing else."
MOST_TRIALS = 7  # in one call; most causes take three to six


class Inconclusive(Exception):
    """A trial failed for another reason than a refusal."""


class _OutOfTrials(Exception):
    pass


@dataclass
class Trials:
    remedies: Remedies
    options: Options
    is_refused: Callable[[Endpoint, Request], Awaitable[bool]]
    earlier_suspects: Collection[str] = ()
    _left: int = MOST_TRIALS
    _repeats_left: int = 1  # of a trial that may have failed by chance
    _reachable: bool = False  # a trial has passed
    _repeatable: bool = False  # and a request was refused after that
    _options_pass: bool = False
    _suspect_options: list[Lesson] = field(default_factory=list)
    _cleared: set[Hashable] = field(default_factory=set)
    _size_that_fits: int = 0
    _guesses: Iterator[None] | None = None

    async def find_remedy(self, request: Request, refusal: Diagnosis) -> bool:
        """True if the request is to be sent again, with the remedies as they now stand."""
        self._repeatable |= self._reachable
        self._request, self._refusal = request, refusal
        try:
            if self._left and not self._guesses and (verdict := await self._search()) is not None:
                return verdict
        except _OutOfTrials:
            pass
        except Inconclusive:
            return False
        if not self._repeatable:
            return self._reachable
        self._guesses = self._guesses or self._guess()
        return next(self._guesses, False) is None

    async def _search(self) -> bool | None:
        """Whether to send the request again, or None if the trials found no single cause."""
        if not self._options_pass:
            has_system = self._request.messages[0].type == "system"
            self._probe: list[BaseMessage] = [SystemMessage("Be brief.")] if has_system else []
            if await self._refused(self._probe) and (verdict := await self._search_options()) is not None:
                return verdict
            self._options_pass, self._suspect_options = True, []
        if self._may_be_chance and not self._repeatable:
            return self._resend()
        return await self._search_content()

    async def _search_options(self) -> bool | None:
        async def refused_with(kept: Sequence[Lesson]) -> bool:
            return await self._refused(self._probe, [lesson for lesson in lifted if lesson not in kept])

        if self._refusal.fault is Fault.EMPTY:
            return False
        lifted = self._lifting_options()
        if lifted and (self._reachable or not await refused_with([])):
            self._suspect_options = lifted
        else:
            for way in self._other_ways():
                self._suspect_options = [way]
                if not await self._refused(self._probe, [*lifted, way]):
                    break
            else:
                return False  # the server refuses everything
            lifted = [*lifted, way]
        self._suspect_options, certain = await self._narrow(self._suspect_options, refused_with, lambda each: each)
        if certain:
            self.remedies.lessons += self._suspect_options
            self._suspect_options = []
            return True
        if self._suspect_options:
            raise _OutOfTrials
        return None

    def _lifting_options(self) -> list[Lesson]:
        """For each option of the request, the lesson that would take it out."""
        endpoint, request, options = self.remedies.endpoint, self._request, self.options
        fields = endpoint.optional_fields(request, options.max_tokens, streamed=options.streams(endpoint))
        lessons: list[Lesson] = [omit_schema(options.schema)] if options.schema else []
        lessons += map(OmitField, fields)
        lessons += [Quirk.NO_TOOLS] if request.tools and not self._has_tool_fields else []
        lessons += [Quirk.NO_SYSTEM] if self._probe else []
        return [lesson for lesson in lessons if lesson not in endpoint.lessons]

    def _other_ways(self) -> Iterator[Lesson]:
        """The lessons that would send the same request in another way."""
        endpoint = self.remedies.endpoint
        if self._has_tool_fields:
            yield Quirk.NO_TOOLS
        if endpoint.switched_api and Quirk.NO_RESPONSES_API not in endpoint.lessons:
            yield Quirk.NO_RESPONSES_API
        yield Quirk.NO_STREAMS if self.options.streams(endpoint) else Quirk.ONLY_STREAMS

    @property
    def _has_tool_fields(self) -> bool:
        """They go when the tools do, so a trial without tools cannot tell which of the two is refused."""
        return bool(self._request.tools and self.remedies.endpoint.options.keys() & TOOL_FIELDS)

    async def _search_content(self) -> bool | None:
        sources, past = self._sources(), self._past()
        if self._question_media() & self.remedies.endpoint.refused_media():
            return self._blame_question(Fault.MEDIA)
        past_ids = {source.id for source in past}
        turn = [source for source in sources if source.id not in past_ids]
        suspected = [source for source in past if source.id in self.earlier_suspects]
        names_content = suspected or self._refusal.fault in (Fault.MODERATION, Fault.MEDIA)
        if not names_content and await self._too_large(sources):  # else a smaller filler may do, later
            return await self._search_size(sources)
        for failing in (suspected, turn) if past else ():
            if self._uncleared(failing) and await self._refused(failing):
                break
            self._cleared |= set(map(_key, failing))
        else:
            if not (self._repeatable or self._refusal.exact):
                return self._resend()
            failing = sources
        self._repeatable = True

        if failing is suspected:  # the rest passed in the earlier step
            self._cleared |= set(map(_key, past)) - set(map(_key, suspected))
        elif await self._too_large(failing):
            return await self._search_size(failing)
        suspects = self._uncleared(failing)
        verdict = await self._search_parts(suspects)
        return await self._search_messages(suspects) if verdict is None else verdict

    async def _too_large(self, messages: Sequence[BaseMessage]) -> bool:
        size = self._trial(messages).estimate
        if size > self._size_that_fits and await self._filler_refused(messages):
            return True
        self._size_that_fits = max(self._size_that_fits, size)
        return False

    async def _search_size(self, too_large: Sequence[BaseMessage]) -> bool | None:
        """Find a size that passes, and is at least half of one that does not."""
        endpoint, passed, refused = self.remedies.endpoint, 0, self._trial(too_large).estimate
        size = smaller_size(endpoint, refused, 0.55)
        while refused > 2 * passed and self._left:
            try:
                sources = self.remedies.compose(endpoint, size).sources()
            except ConfigError:
                break
            if await self._filler_refused(sources):
                refused = size
            else:
                passed = size
            size = isqrt(max(passed, refused // 10) * refused)
        self._size_that_fits = passed
        return self.remedies.limit_size(passed) or None

    async def _search_parts(self, suspects: list[BaseMessage]) -> bool | None:
        """Whether the messages are refused for their attachments, their reasoning or their tool calls."""

        async def refused_with(kept: Sequence[Lesson]) -> bool:
            return await self._refused(suspects, [lesson for lesson in lifted if lesson not in kept])

        lifted = self._lifting_parts(suspects)
        if not lifted or await refused_with([]):
            return None
        guilty, _ = await self._narrow(lifted, refused_with, lambda each: each, known=not self._may_be_chance)
        if not guilty:
            return None
        if any(isinstance(lesson, OmitMedia) and lesson.keys & self._question_media() for lesson in guilty):
            return self._blame_question(Fault.MEDIA)
        (self.remedies.lessons if len(guilty) == 1 else self.remedies.precautions).extend(guilty)
        return True

    def _lifting_parts(self, messages: Sequence[BaseMessage]) -> list[Lesson]:
        endpoint = self.remedies.endpoint
        media = ((kind, keys - endpoint.refused_media()) for kind, keys in media_keys(messages).items())
        lessons: list[Lesson] = [OmitMedia(kind, keys) for kind, keys in media if keys]
        lessons += [Quirk.NO_REASONING] if any(map(has_reasoning, messages)) else []
        lessons += [Quirk.NO_TOOLS] if any(map(calls_of, messages)) else []
        return [lesson for lesson in lessons if lesson not in endpoint.lessons]

    async def _search_messages(self, suspects: list[BaseMessage]) -> bool | None:
        findings, question_id = self.remedies.findings, self._request.question_id
        if suspects and not any(source.id for source in suspects):
            return self._blame_question(Fault.MODERATION)
        order = {_key(source): at for at, source in enumerate(suspects)}

        async def refused_with(kept: Sequence[BaseMessage]) -> bool:
            return await self._refused(sorted(kept, key=lambda source: order[_key(source)]))

        if has_question := bool(question_id and question_id in order):  # it comes last, so it is not sent again
            suspects = sorted(suspects, key=lambda source: source.id == question_id)
            first = len(suspects) - 1
        else:  # what no accepted request has held is the likeliest
            suspects, first = suspects[::-1], len(unanswered_in(self._request))
        known = has_question and (bool(self._past()) or not self._may_be_chance)
        guilty, certain = await self._narrow(suspects, refused_with, _key, first=first, known=known)
        if not certain:
            findings.suspects |= {source.id for source in guilty if source.id and source.id != question_id}
            return None if not guilty or has_question else True
        if guilty[0].id == question_id:
            return self._blame_question(Fault.MODERATION)
        findings.refused |= {guilty[0].id} if guilty[0].id else set()
        return bool(guilty[0].id)  # else it is the system prompt, which only its author can change

    async def _narrow(
        self,
        suspects: list[T],
        refused_with: Callable[[Sequence[T]], Awaitable[bool]],
        key: Callable[[T], Hashable],
        *,
        first: int = 0,
        known: bool = False,
    ) -> tuple[list[T], bool]:
        """Bisect, starting with the `first` few. Gives the suspects that are left, and whether that is the cause.

        Unless the cause is `known` to be among them, a suspect that is left by elimination is tried too.
        """
        while suspects and self._left and (len(suspects) > 1 or not known):
            tried = suspects[: first if 0 < first < len(suspects) else max(1, len(suspects) // 2)]
            if await refused_with(tried):
                suspects, known = tried, True
            else:
                self._cleared |= set(map(key, tried))
                suspects = suspects[len(tried) :]
            first = 0
        return suspects, known and len(suspects) == 1

    def _guess(self) -> Iterator[None]:
        """Where the trials found no single cause, go without ever more, for this call alone."""
        remedies, findings = self.remedies, self.remedies.findings
        if not self._options_pass:
            remedies.precautions += self._suspect_options + self._lifting_options()
            yield
        if unanswered := set(unanswered_in(self._request)) - findings.left_out:
            findings.suspects |= unanswered
            yield
        may_be_size = self._refusal.fault is not Fault.MODERATION and self._past()
        if unclear := self._uncleared(self._past()):
            findings.suspects |= {str(source.id) for source in unclear}
            yield
        elif may_be_size and remedies.limit_size(int(0.6 * self._request.estimate), is_guess=True):
            yield  # each part passes, but not all together
        if past := self._past():
            remedies.drop_size_limits()
            findings.suspects |= {str(source.id) for source in past}
            yield
        if rounds := {each.id for each in self._uncleared(self._sources()) if each.type == "tool" and each.id}:
            findings.suspects |= rounds
            yield
        if self._refusal.fault is Fault.MODERATION:  # the question passes, but the answer to it does not
            self._blame_question(Fault.MODERATION)

    @property
    def _may_be_chance(self) -> bool:
        """A server in trouble fails some requests at random."""
        return self._refusal.fault is Fault.SERVER

    def _resend(self) -> bool:
        self._left = max(0, self._left - 1)
        return True

    def _blame_question(self, fault: Fault) -> bool:
        self.remedies.findings.question_refused = fault
        return False

    def _sources(self) -> list[BaseMessage]:
        left_out = self.remedies.findings.left_out
        sources = (source for source in self._request.sources() if source.id not in left_out)
        return [source for source in sources if full_text(source).strip() or not isinstance(source.content, str)]

    def _past(self) -> list[BaseMessage]:
        """The sources that stand before the question and can be left out."""
        past = []
        for source in self._sources():
            if source.id and source.id == self._request.question_id:
                break
            past += [source] if source.id else []
        return past

    def _question_media(self) -> set[int]:
        question = [source for source in self._sources() if source.id and source.id == self._request.question_id]
        return {key for kind, keys in media_keys(question).items() if kind != DOCUMENT for key in keys}

    def _uncleared(self, sources: Sequence[BaseMessage]) -> list[BaseMessage]:
        return [source for source in sources if _key(source) not in self._cleared]

    def _trial(self, messages: Sequence[BaseMessage], lessons: Sequence[Lesson] = ()) -> Request:
        endpoint = self.remedies.endpoint.assuming(lessons)
        return endpoint.request([*messages, HumanMessage(PROBE)], self._request.offered)

    async def _filler_refused(self, messages: Sequence[BaseMessage]) -> bool:
        return await self._refused(filler_for(messages, self.remedies.original.estimator))

    async def _refused(self, messages: Sequence[BaseMessage], lessons: Sequence[Lesson] = ()) -> bool:
        if not self._left:
            raise _OutOfTrials
        self._left -= 1
        endpoint, request = self.remedies.endpoint.assuming(lessons), self._trial(messages, lessons)
        refused = await self.is_refused(endpoint, request)
        has_question = any(message.id and message.id == self._request.question_id for message in messages)
        is_doubtful = refused and self._may_be_chance and self._reachable
        if is_doubtful and self._repeats_left and not has_question:  # that has been sent often enough
            self._repeats_left -= 1
            refused = await self.is_refused(endpoint, request)
        self._repeatable |= refused and self._reachable
        self._reachable |= not refused
        return refused


def _key(source: BaseMessage) -> str:
    return source.id or full_text(source)
