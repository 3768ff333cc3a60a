"""The one path of every model call: send a legal request, and retry it or mend it until a clean reply comes."""

import logging
import random
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig

from unfray.errors import Fault, ModelError
from unfray.messages.documents import reasons_for_no_text
from unfray.models.attempt import Options, attempt, flaw_of, is_refusal
from unfray.models.catalog import offered_instead
from unfray.models.endpoint import Endpoint, Models, Request, Schema
from unfray.models.explanations import error_for
from unfray.models.faults import Diagnosis
from unfray.models.preview import OnText
from unfray.models.relay import part_listeners
from unfray.models.remedies import Compose, Findings, Remedies
from unfray.models.reply import ReplyBuilder
from unfray.models.trials import Inconclusive, Trials
from unfray.models.waits import wait_to_retry
from unfray.runs import ON_USAGE, Usage, total

FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0

# The wait before each retry, in multiples of the first. Rate limits are by the minute, so theirs add up to 90 s.
_WAITS = {
    Fault.RATE_LIMIT: (4, 8, 16, 32, 60, 60),
    Fault.SERVER: (1, 2, 4, 8),
    Fault.CONNECTION: (1, 2),
    Fault.TIMEOUT: (1,),
    Fault.EMPTY: (0, 0),
    Fault.FORMAT: (0, 0),
}
_LONGEST_IMPATIENT_WAIT = 5.0

log = logging.getLogger("unfray")


@dataclass
class Caller:
    """Makes the model calls of one step, and keeps count of what they used."""

    config: RunnableConfig
    usage: Usage = field(default_factory=total)
    unfinished: ReplyBuilder | None = None  # a reply that is being streamed, or that broke off
    findings: Findings = field(default_factory=Findings)
    earlier_suspects: Collection[str] = ()  # those of an earlier step, where trials begin
    after_filter: bool = False  # see Options
    max_tokens: int | None = None  # of each reply, unless the call or the model has a lower limit
    runs_trials: bool = True
    leaves_unknown_errors: bool = False  # to middleware, unless the request has parts that could be their cause

    async def call(
        self,
        models: Models,
        compose: Compose,
        *,
        show: bool = False,
        max_tokens: int | None = None,
        schema: Schema | None = None,
        patient: bool = True,
        on_text: OnText | None = None,
    ) -> AIMessage:
        """A clean reply from the first model that gives one. Whoever streams the run sees it only if `show`."""
        quiet, listeners = part_listeners(self.config)
        max_tokens = min(filter(None, [max_tokens, self.max_tokens]), default=None)
        options = Options(quiet, listeners if show else None, max_tokens, schema, self.after_filter, on_text)
        *first, last = await models.endpoints()
        for endpoint in first:
            try:
                return await self._call_with_retries(endpoint, compose, options, patient=False, is_last=False)
            except ModelError as error:
                if self.unfinished and self.unfinished.shown:
                    raise
                log.warning("%s The next model is tried.", error)
        return await self._call_with_retries(last, compose, options, patient=patient, is_last=True)

    def interrupted(self) -> AIMessage | None:
        """What was shown of the reply that was cut off, if anything was."""
        return self.unfinished.interrupted() if self.unfinished else None

    async def _call_with_retries(
        self, endpoint: Endpoint, compose: Compose, options: Options, *, patient: bool, is_last: bool
    ) -> AIMessage:
        self.findings.question_refused = None
        before, failures = replace(self.findings), Counter[Fault]()
        remedies = Remedies(endpoint, compose, self.findings)
        trials: Trials | None = None
        runs_trials = self.runs_trials
        while True:
            request = remedies.request()
            self.unfinished = reply = ReplyBuilder(remedies.endpoint, request)
            outcome = await self._send(reply, options, show=True)
            if isinstance(outcome, AIMessage):
                if not (flaw := flaw_of(reply, outcome, options)):
                    self.unfinished = None
                    remedies.confirm(request)
                    for source in self.findings.refused - before.refused:
                        log.warning(
                            "%s refuses the message %s, which later requests go without.", endpoint.name, source
                        )
                    return outcome
                outcome = flaw
            if reply.shown:  # another try would be read as going on from this one
                break
            if remedies.take_short_cut(request, options, outcome):
                continue
            if self.leaves_unknown_errors and outcome.fault is Fault.INTERNAL and _is_bare(request):
                break
            failures[outcome.fault] += 1
            wait = _wait(outcome, failures[outcome.fault], patient)
            if runs_trials and _is_time_for_trials(outcome, failures[outcome.fault], wait, is_last):
                is_refused = partial(self._is_refused, options, patient)
                trials = trials or Trials(remedies, options, is_refused, self.earlier_suspects)
                if await trials.find_remedy(remedies.request(), outcome):
                    continue
                runs_trials = False
            if wait is None or self.findings.question_refused:
                break
            if wait:
                await wait_to_retry(self.config, endpoint.name, outcome.fault, wait)
        self.findings = replace(before, question_refused=self.findings.question_refused)
        offered = [] if self.findings.question_refused else await offered_instead(endpoint, outcome)
        raise error_for(endpoint, _named(outcome, self.findings.question_refused), offered, _unreadable_files(request))

    async def _send(self, reply: ReplyBuilder, options: Options, *, show: bool) -> AIMessage | Diagnosis:
        """One try, with its usage counted however it ends."""
        refused = False
        try:
            outcome = await attempt(reply, options, show=show)
            refused = isinstance(outcome, Diagnosis) and not reply.shown
            return outcome
        finally:
            if not refused:
                used = reply.message.usage_metadata if reply.message else reply.estimated_usage()
                self.usage = total(self.usage, used)
                if used and (on_usage := self.config.get("configurable", {}).get(ON_USAGE)):
                    on_usage(reply.endpoint.name, used)

    async def _is_refused(self, options: Options, patient: bool, endpoint: Endpoint, request: Request) -> bool:
        """Send a trial. A passing fault is waited out, since it says nothing of the request."""
        failures = Counter[Fault]()
        while True:
            outcome = await self._send(ReplyBuilder(endpoint, request), options, show=False)
            if isinstance(outcome, AIMessage):
                return is_refusal(outcome)
            if outcome.needs_trial:
                return outcome.fault is not Fault.FORMAT
            failures[outcome.fault] += 1
            if (wait := _wait(outcome, failures[outcome.fault], patient)) is None:
                raise Inconclusive
            await wait_to_retry(self.config, endpoint.name, outcome.fault, wait)


def _wait(found: Diagnosis, failures: int, patient: bool) -> float | None:
    """The seconds before the next try, or None if there is to be none."""
    waits = _WAITS.get(found.fault, ())[: None if patient else 1]
    if failures > len(waits) or (found.wait or 0) > (LONGEST_WAIT if patient else _LONGEST_IMPATIENT_WAIT):
        return None
    return FIRST_WAIT * waits[failures - 1] * random.uniform(0.9, 1.15) if found.wait is None else found.wait


def _is_time_for_trials(found: Diagnosis, failures: int, wait: float | None, is_last: bool) -> bool:
    """A fault that may pass is retried first. A bare 500 is retried only once, since relays refuse with it."""
    if not found.needs_trial or found.fault is Fault.FORMAT:
        return False
    if found.fault is Fault.SERVER:
        return is_last and found.wait is None and (wait is None or (failures > 1 and not found.likely_outage))
    return wait is None


def _is_bare(request: Request) -> bool:
    """Whether it holds no history and no attachment."""
    return [isinstance(message.content, str) for message in request.messages if message.type != "system"] == [True]


def _unreadable_files(request: Request) -> list[str]:
    """Why the question's files could not be sent as text."""
    question = (source for source in request.sources() if source.id and source.id == request.question_id)
    return [reason for source in question for reason in reasons_for_no_text(source)]


def _named(found: Diagnosis, question_refused: Fault | None) -> Diagnosis:
    """The diagnosis under the name of the cause that the trials found."""
    if question_refused and found.fault not in (Fault.MODERATION, Fault.EMPTY):
        return replace(found, fault=question_refused)
    return found
