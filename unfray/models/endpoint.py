"""One model, with all that has been learnt of it, and requests shaped to suit."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import SecretStr

from unfray.cache import LRUCache
from unfray.errors import ConfigError
from unfray.forks import ForkSafeLock
from unfray.messages.documents import for_sending, with_files_as_text
from unfray.messages.marks import as_json
from unfray.messages.media import openai_block
from unfray.messages.repair import any_id, named_id, repair_history, short_id, wire_name, with_reply_after_results
from unfray.models import prompted
from unfray.models.caching import CACHE_CONTROL, CacheHints, with_blocks, with_marks, with_users_marks, without_marks
from unfray.models.compatible import CompatibleChat
from unfray.models.examples import encouragement, with_examples
from unfray.models.lessons import (
    LIFETIME,
    AnswerLimit,
    Lesson,
    Lessons,
    OmitField,
    OmitMedia,
    OmitSchema,
    Quirk,
    SizeLimit,
    Window,
    holds_for_all_agents,
)
from unfray.models.options import (
    NO_SETTINGS,
    SAMPLING_FIELDS,
    Settings,
    tool_name,
    with_lessons,
    with_profile,
    with_schema,
    with_tools,
)
from unfray.models.profiles import address_of, clients_of, name_of, profile_of, window_of
from unfray.models.reasoning import without_foreign_blocks, without_reasoning, without_stale_reasoning
from unfray.models.request import Request, Schema, fixed, without_media
from unfray.models.resolve import chat_model
from unfray.models.schemas import with_array_items
from unfray.models.tokens import Tally, TokenEstimator, tally
from unfray.sync_bridge import offload

__all__ = ["Endpoint", "ModelLike", "Models", "Request", "Schema", "omit_schema", "without_keys", "without_models_keys"]

OneModel: TypeAlias = BaseChatModel | Runnable[Any, Any] | str | None
ModelLike: TypeAlias = OneModel | Sequence[OneModel]

_ID_RULES = {Quirk.SHORT_IDS: short_id, Quirk.NAMED_IDS: named_id}
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_NO_HINTS = CacheHints()

log = logging.getLogger("unfray")


@dataclass
class Observations:
    """What a model's replies have shown of it. All agents that use the model share this."""

    omits_opening_tag: bool = False
    streams_give_reasons: bool | None = None  # None until a reply tells
    largest_accepted: int = 0
    cuts_prompts_at: int | None = None
    cut_just_now: bool = False
    counts_soundly: bool = True


class Endpoint:
    def __init__(self, given: BaseChatModel | Runnable[Any, Any]) -> None:
        self.given = given
        self.options: dict[str, Any] = {}
        self.settings = NO_SETTINGS
        model: Any = given
        while isinstance(model, RunnableBindingBase):  # bind(), with_config() or with_retry(); the retries are ours
            self.options, model = {**model.kwargs, **self.options}, model.bound
        switched = model.on_responses_api(self.options) if isinstance(model, CompatibleChat) else None
        self.model: Any = switched or CompatibleChat.adopting(model)
        self.switched_api = switched is not None  # so its user expects replies as chat completions give them
        self.name, self.address = name_of(model), address_of(model)
        self.profile, self._clients = profile_of(model), clients_of(model)
        metadata = getattr(model, "metadata", None) or {}
        self.embedded = bool(metadata.get("embedded"))
        self._call_token: str | None = metadata.get("call_token")  # of an embedded model that needs examples
        self.estimator, self.observed = TokenEstimator(), Observations()
        self._window = window_of(model)
        self._max_tokens_field = self.profile.max_tokens_field or "max_tokens"
        longest = self.options.get("max_tokens") or self._setting(self._max_tokens_field)
        self._max_tokens: int | None = longest if longest and longest > 0 else None
        self._agents_tools: set[str] = set()  # the names of all that it has offered
        # Each holds its tools, so that their ids stay theirs.
        self._overheads: LRUCache[tuple[Tally, object]] = LRUCache(64)
        self._shared_lessons, self._own_lessons = Lessons(), Lessons()
        self._original: Endpoint | None = None
        cannot_bind = getattr(type(model), "bind_tools", None) is BaseChatModel.bind_tools
        takes_no_tools = cannot_bind or (getattr(model, "profile", None) or {}).get("tool_calling") is False
        self._takes_pdfs = not self.embedded and (getattr(model, "profile", None) or {}).get("pdf_inputs") is not False
        self._assumed: tuple[Lesson, ...] = self.profile.quirks + ((Quirk.NO_TOOLS,) if takes_no_tools else ())
        for name in SAMPLING_FIELDS:
            if OmitField(name) in self._assumed and self.options.get(name, self._setting(name)) is not None:
                log.warning("%s takes no %s, so that setting is left out.", self.name, name)

    def for_one_agent(self) -> "Endpoint":
        """A twin that shares all but the lessons which may hold for one agent alone."""
        twin = copy(self)
        twin._own_lessons, twin._original = Lessons(), self  # the original lives as long as any twin
        twin._agents_tools = set()
        return twin

    def assuming(self, lessons: Sequence[Lesson]) -> "Endpoint":
        """A twin that acts on lessons which are not yet confirmed."""
        if not lessons:
            return self
        twin = copy(self)
        twin._assumed = (*self._assumed, *lessons)
        return twin

    def with_settings(self, settings: Settings) -> "Endpoint":
        """A twin for one call."""
        twin = copy(self)
        twin.settings, twin.options = settings, {**self.options, **settings.options}
        twin._max_tokens = settings.options.get("max_tokens") or self._max_tokens
        return twin

    def learn(self, lesson: Lesson) -> None:
        log.warning("%s %s. This is remembered for %.0f minutes.", self.name, lesson, LIFETIME / 60)
        (self._shared_lessons if holds_for_all_agents(lesson) else self._own_lessons).add(lesson)

    @property
    def lessons(self) -> tuple[Lesson, ...]:
        return self._shared_lessons.current() + self._own_lessons.current() + self._assumed

    @property
    def window(self) -> int:
        return min(self.observed.cuts_prompts_at or self._window, self._window, *self._limits(Window))

    @property
    def max_tokens(self) -> int | None:
        return min(filter(None, [self._max_tokens, *self._limits(AnswerLimit)]), default=None)

    @property
    def budget(self) -> int:
        """The tokens that a request may take: the window, less room to answer."""
        window = self.window
        return min([window - min(self.max_tokens or window // 8, window // 2), *self._limits(SizeLimit)])

    def budget_within(self, most: int | None) -> int:
        return min(most, self.budget) if most else self.budget

    def possible_excess(self, request: Request) -> int:
        """By how many tokens to shorten a request, so that it fits the window even if its estimate is too low."""
        most = request.estimate + self.estimator.doubt(request.tally)
        room = self.window - min(self.max_tokens or self.window // 32, self.window // 2)
        return (most - room) * request.estimate // most

    def request(
        self, messages: Sequence[BaseMessage], tools: Sequence[Schema] = (), cache: CacheHints = _NO_HINTS
    ) -> Request:
        lessons = self.lessons
        names = {wire_name(tool["function"]["name"]): tool["function"]["name"] for tool in tools}
        schemas = [self._on_wire(tool, name) for tool, name in zip(tools, names, strict=True)]
        bound_tools = self._bound_tools(names)
        shaped = self._legal(messages)
        if Quirk.NO_TOOLS in lessons:
            shaped, schemas, bound_tools = prompted.describe(shaped, schemas, small=self.embedded), [], []
        elif schemas and self._call_token:
            shaped = with_examples(shaped, schemas, self._call_token)
        if Quirk.NO_SYSTEM in lessons and shaped[0].type == "system":
            shaped[:2] = repair_history([HumanMessage(shaped[0].content), shaped[1]])
        if Quirk.NO_USER_AFTER_TOOL in lessons:
            shaped = with_reply_after_results(shaped)
        shaped, digest = self._with_cache_marks(shaped, cache, bound_tools), None
        if Quirk.BOUND_REASONING in lessons:
            shaped, digest = without_stale_reasoning(shaped, [*schemas, *bound_tools])
        counts = tally(shaped, [*schemas, *bound_tools])
        if isinstance(self.model, BaseChatOpenAI):
            for message in shaped:
                if isinstance(message.content, list):
                    message.content = list(map(openai_block, message.content))
        estimate = self.estimator.estimate(counts)
        return Request(shaped, schemas, names, counts, estimate, partial(fixed, messages), tools, bound_tools, digest)

    def overhead(self, prompt: str, tools: Sequence[Schema]) -> int:
        """The tokens of a request with this prompt and these tools, before anything is said."""
        key = (prompt, *map(id, tools), *self.lessons)
        if not (known := self._overheads.get(key)):
            known = self.request([SystemMessage(prompt), HumanMessage(".")], tools).tally, tools
            self._overheads.put(key, known)
        return self.estimator.estimate(known[0])

    def bound(self, request: Request, max_tokens: int | None, schema: Schema | None) -> tuple[Any, dict[str, Any]]:
        """The model, and its options for this request. A binding would call back those whom we keep it from."""
        options, lessons = dict(self.options), self.lessons
        limits = [limit for limit in (max_tokens, self.max_tokens) if limit]
        if max_tokens:  # the user may have set a limit in a field of the request's body
            body = {**(self._setting("model_kwargs") or {}), **(self._setting("extra_body") or {})}
            limits += [body[name] for name in _LIMIT_FIELDS if isinstance(body.get(name), int) and body[name] > 0]
        if limits and hasattr(self.model, self._max_tokens_field):
            options["max_tokens"] = max(1, min(*limits, max(self.window - request.estimate, self.window - self.budget)))
        if self.embedded and request.names:
            given = options.get("extra_body") or getattr(self.model, "extra_body", None) or {}
            options["extra_body"] = self._steering(request) | given
        model, options = with_lessons(*with_profile(self.model, options, self.profile), lessons)
        if schema and isinstance(model, BaseChatOpenAI):
            asked = options.pop("response_format", {}) if "response_format" in self.settings.options else {}
            if omit_schema(schema) not in lessons:
                schema = with_array_items(schema, typed=Quirk.TYPED_ITEMS in lessons)
                options = with_schema(model, options, schema, strict="strict" in asked.get("json_schema", ()))
        return with_tools(model, options, request, self.settings)

    def optional_fields(self, request: Request, max_tokens: int | None, *, streamed: bool) -> list[str]:
        """The fields of a request that it can go without, its tools and response schema aside."""
        model, options = self.bound(request, max_tokens, None)
        caching = [CACHE_CONTROL] if self.profile.needs_cache_marks else []
        if isinstance(model, CompatibleChat):
            return [*caching, *model.optional_fields(options, streamed=streamed)]
        sampling = [name for name in SAMPLING_FIELDS if getattr(model, name, None) is not None]
        return sorted({*caching, *sampling, *self.options.keys() & options.keys()} - {"tools"})

    def has_read(self, request: Request, tokens: int) -> bool:
        """Learn from the prompt tokens that the server reports. False if it cut the prompt without saying so."""
        seen = self.observed
        too_few = tokens < min(self.estimator.least(request.tally), 0.7 * request.estimate) and seen.counts_soundly
        again, seen.cut_just_now = seen.cut_just_now, False
        if too_few and again:  # even a prompt that must have fitted: the count is at fault, not the window
            seen.cuts_prompts_at, seen.counts_soundly = None, False
        elif too_few and tokens >= 256:
            log.warning(
                "%s read only %d of about %d tokens, so its server cuts long prompts silently. Requests will be "
                "kept that short. For more, raise the server's context length (Ollama: OLLAMA_CONTEXT_LENGTH).",
                *(self.name, tokens, request.estimate),
            )
            seen.cuts_prompts_at, seen.cut_just_now = min(self.window, tokens), True
            return False
        self.estimator.correct(request.tally, tokens)
        return True

    def scrub(self, text: str) -> str:
        """The text with nothing left of a key."""
        held = (value.get_secret_value() for value in vars(self.model).values() if isinstance(value, SecretStr))
        return without_keys(text, *held)

    def refused_media(self) -> set[int]:
        return {key for lesson in self.lessons if isinstance(lesson, OmitMedia) for key in lesson.keys}

    def _steering(self, request: Request) -> dict[str, Any]:
        """Options that help an embedded model to call a tool when it should, and only then."""
        if not request.tools:
            return prompted.restraint(request.messages)
        return encouragement(request.messages, self._call_token) if self._call_token else {}

    def _limits(self, kind: type[Window | SizeLimit | AnswerLimit]) -> list[int]:
        return [lesson.tokens for lesson in self.lessons if isinstance(lesson, kind)]

    def _setting(self, name: str) -> Any:
        return getattr(self.model, name, None)

    def _legal(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        lessons = self.lessons
        ids = next((rule for quirk, rule in _ID_RULES.items() if quirk in lessons), any_id)
        own = [without_foreign_blocks(message, self._clients) for message in messages]
        taken = self._without_refused(own) if lessons else own
        return repair_history(list(map(for_sending if self._takes_pdfs else with_files_as_text, taken)), ids)

    def _on_wire(self, tool: Schema, name: str) -> Schema:
        function = tool["function"] | {"name": name}
        if Quirk.TYPED_ITEMS in self.profile.quirks and "parameters" in function:
            function["parameters"] = with_array_items(function["parameters"], typed=True)
        return tool | {"function": function}

    def _bound_tools(self, offered: Collection[str]) -> list[Any]:
        """The tools that the model came with. The agent alone says when one of its own is offered."""
        self._agents_tools.update(offered)
        return [tool for tool in self.options.get("tools") or () if tool_name(tool) not in self._agents_tools]

    def _with_cache_marks(self, messages: list[BaseMessage], hints: CacheHints, tools: list[Any]) -> list[BaseMessage]:
        if not self.profile.reads_cache_marks:
            return with_blocks(messages, hints, only_text=bool(self._clients))  # a user's own model may read more
        if OmitField(CACHE_CONTROL) in self.lessons:
            return list(map(without_marks, messages))
        left_to_server = CACHE_CONTROL in self.options or CACHE_CONTROL in (self._setting("model_kwargs") or ())
        if self.profile.needs_cache_marks and not left_to_server:
            return with_marks(messages, hints, tools, on_results="anthropic" in self._clients)
        return with_users_marks(messages, hints)

    def _without_refused(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        """A new message keeps its attachments, so that its sender is told if they are refused and have no text."""
        if Quirk.NO_REASONING in self.lessons:
            messages = list(map(without_reasoning, messages))
        if keys := self.refused_media():
            new = messages[-1] if isinstance(messages[-1], HumanMessage) else None
            messages = [without_media(message, keys, only_documents=message is new) for message in messages]
        return messages


def omit_schema(schema: Schema) -> OmitSchema:
    return OmitSchema(hash(as_json(schema)))


def without_keys(text: str, *known: str) -> str:
    for secret in (*known, os.environ.get("OPENAI_API_KEY", "")):
        text = text.replace(secret, "***") if len(secret) > 5 else text
    return re.sub(r"\b(sk|ms)-[\w*-]{12,}|(?<=Bearer )\S{12,}|(?<=://)[^/\s@]+(?=@)", "***", text)


_endpoints: WeakValueDictionary[int, Endpoint] = WeakValueDictionary()


def without_models_keys(text: str) -> str:
    """The text with nothing left of the key of any model in use."""
    for reference in _endpoints.valuerefs():  # a copy, since another thread may add a model meanwhile
        if endpoint := reference():
            text = endpoint.scrub(text)
    return text


class Models:
    """A model, or several to try in order. Names are resolved at the first call, so no model starts before it."""

    def __init__(self, given: ModelLike, temperature: float | None = None) -> None:
        if isinstance(given, RunnableWithFallbacks):
            given = list(given.runnables)
        self._given = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
        self._temperature = temperature
        self._ready: list[Endpoint] = []
        self._lock = ForkSafeLock()
        if not self._given or not all(isinstance(model, Runnable | str | None) for model in self._given):
            raise ConfigError("A model is a LangChain chat model, a name, None for the default, or a list of them.")

    async def endpoints(self) -> list[Endpoint]:
        return self._ready or await offload(self._resolve)

    async def with_settings(self, settings: Settings) -> "Models":
        if settings == NO_SETTINGS:
            return self
        twin = copy(self)
        twin._ready = [endpoint.with_settings(settings) for endpoint in await self.endpoints()]
        return twin

    def _resolve(self) -> list[Endpoint]:
        with self._lock:
            if not self._ready:
                models = [model if isinstance(model, Runnable) else chat_model(model) for model in self._given]
                if self._temperature is not None:
                    models = [model.bind(temperature=self._temperature) for model in models]
                shared = [_endpoints.setdefault(id(model), Endpoint(model)) for model in models]
                self._ready = [endpoint.for_one_agent() for endpoint in shared]
            return self._ready
