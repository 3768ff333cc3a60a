"""The changes that one call makes to a refused request, and those that the refusal's own words ask for."""

from collections.abc import Callable
from dataclasses import dataclass, field

from unfray.errors import ConfigError, Fault
from unfray.models.attempt import Options
from unfray.models.endpoint import Endpoint, Request, omit_schema
from unfray.models.faults import Diagnosis
from unfray.models.lessons import DOCUMENT, AnswerLimit, Lesson, OmitMedia, SizeLimit, Window
from unfray.models.request import media_keys

Compose = Callable[[Endpoint, int], Request]  # builds a request within a number of tokens

_SHRINKING = (0.6, 0.6, 0.6, 0.4)  # ever larger steps, so that even a window far too large is soon corrected
_SMALLEST_LIMIT = 64
_SMALLEST_REMEMBERED = 600  # no model's window is smaller, so such a limit has some other cause


@dataclass
class Findings:
    """What trials have found out about a request's sources, by their ids. The caller leaves those out."""

    refused: frozenset[str] = frozenset()
    suspects: frozenset[str] = frozenset()  # not yet tried one by one; left out of this step alone
    question_refused: Fault | None = None  # MEDIA if for its attachments, else MODERATION

    @property
    def left_out(self) -> frozenset[str]:
        return self.refused | self.suspects


@dataclass
class Remedies:
    """Nothing here is remembered unless a request passes with it."""

    original: Endpoint
    compose: Compose
    findings: Findings
    lessons: list[Lesson] = field(default_factory=list)
    precautions: list[Lesson] = field(default_factory=list)  # guesses, for this call alone
    _overflows: int = 0
    _shrinking_helps: bool = True

    @property
    def endpoint(self) -> Endpoint:
        return self.original.assuming([*self.lessons, *self.precautions])

    def request(self) -> Request:
        endpoint = self.endpoint
        return self.compose(endpoint, endpoint.budget)

    def confirm(self, accepted: Request) -> None:
        observed = self.original.observed
        observed.largest_accepted = max(observed.largest_accepted, accepted.estimate)
        for lesson in self.lessons:
            self.original.learn(lesson)

    def limit_size(self, tokens: int, *, is_guess: bool = False) -> bool:
        """False, and no limit is set, if the request cannot be made that small."""
        self.drop_size_limits()
        (self.precautions if is_guess or tokens < _SMALLEST_REMEMBERED else self.lessons).append(SizeLimit(tokens))
        if tokens >= _SMALLEST_LIMIT and self._can_compose():
            return True
        self.drop_size_limits()
        return False

    def take_short_cut(self, request: Request, options: Options, found: Diagnosis) -> bool:
        """Do as a refusal says. True if the next request will differ."""
        endpoint, asked_for = self.endpoint, list(found.lessons)
        if found.refuses_schema and options.schema:
            asked_for.insert(0, omit_schema(options.schema))
        if found.longest_answer and found.longest_answer < (endpoint.max_tokens or endpoint.window):
            asked_for.append(AnswerLimit(found.longest_answer))
        if found.fault is Fault.MEDIA and (media := media_keys(request.sources())).keys() == {DOCUMENT}:
            asked_for.append(OmitMedia(DOCUMENT, media[DOCUMENT]))
        if lesson := next((lesson for lesson in asked_for if lesson not in endpoint.lessons), None):
            self.lessons.append(lesson)
            return True
        says_overflow = found.fault is Fault.OVERFLOW and (found.status != 413 or found.window or found.exact)
        return bool(says_overflow) and self._shrinking_helps and self._shrink(request, found)

    def _shrink(self, request: Request, found: Diagnosis) -> bool:
        endpoint, estimator = self.endpoint, self.original.estimator
        factor = _SHRINKING[min(self._overflows, len(_SHRINKING) - 1)]
        self._overflows += 1
        if found.window:
            if found.window < endpoint.window:
                self.lessons.append(Window(found.window))
            if found.prompt_tokens:
                estimator.correct(request.tally, found.prompt_tokens)
            elif request.estimate <= self.endpoint.budget:  # the estimate was low, by how much is not said
                estimator.correct(request.tally, int(found.window * 1.25))
            self.precautions.append(SizeLimit(int(0.8**self._overflows * estimator.estimate(request.tally))))
            shrunk = self._can_compose()
        else:
            size = smaller_size(endpoint, request.estimate, factor)
            shrunk = self.limit_size(size)
        if not shrunk:  # size may not be the cause after all, so trials start from the whole request
            self.drop_size_limits()
            self.lessons = [lesson for lesson in self.lessons if not isinstance(lesson, Window)]
            self._shrinking_helps = False
        return shrunk

    def _can_compose(self) -> bool:
        try:
            self.request()
        except ConfigError:
            return False
        return True

    def drop_size_limits(self) -> None:
        self.lessons = [lesson for lesson in self.lessons if not isinstance(lesson, SizeLimit)]
        self.precautions = [lesson for lesson in self.precautions if not isinstance(lesson, SizeLimit)]


def smaller_size(endpoint: Endpoint, refused: int, factor: float) -> int:
    """The next size to try. In a thread that has just outgrown the window, the last request's is the best guess."""
    accepted, smaller = endpoint.observed.largest_accepted, int(refused * factor)
    return accepted if smaller < accepted < refused else smaller
