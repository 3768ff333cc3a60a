"""`ChatOpenAI`, made to get along with the servers that only resemble OpenAI's."""

import uuid
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import aclosing
from typing import Any, cast

import openai
import orjson
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import Field

from unfray.messages.convert import sort_calls, to_openai
from unfray.messages.marks import REASONING_FIELDS, marks_of, text_in, text_of
from unfray.messages.media import media_kind, openai_block
from unfray.models import responses
from unfray.models.completions import OnToken, choices_of, completion_in, tidied, token_in
from unfray.models.connections import AnyLoopClient
from unfray.models.endings import finish_reason, is_good
from unfray.models.faults import BadReply
from unfray.models.lessons import Lesson, OmitField, Quirk
from unfray.models.profiles import profile_of
from unfray.models.reasoning import THINK_TAGS
from unfray.models.sse import EventReader
from unfray.sync_bridge import call_sync_or_async

TIMEOUT = openai.Timeout(300, connect=10)
UNTERMINATED = "unterminated"  # marks a stream that ended without its [DONE]

_PATH = "/chat/completions"
_ECHOED = (*REASONING_FIELDS, "reasoning_details")
_NEEDED = {"model", "messages", "input", "stream", "tools", "extra_body", "extra_headers", "extra_query", "timeout"}
_ADOPTED = {("langchain_openai", "ChatOpenAI"), ("langchain_deepseek", "ChatDeepSeek")}  # both lose reasoning
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class CompatibleChat(ChatOpenAI):
    """Keeps reasoning and signatures both ways, and reads replies that bend the protocol."""

    stream_chunk_timeout: float | None = Field(default=None, exclude=True)  # its timer swallows cancels on Python 3.11
    either_api: bool = Field(default=False, exclude=True)  # its user has not chosen one, so a graph may

    @classmethod
    def adopting(cls, plain: Any) -> Any:
        """The twin of a plain ChatOpenAI or ChatDeepSeek, on the same connections. Any other model is left as it is.

        Retries are left to the caller.
        """
        if (type(plain).__module__.partition(".")[0], type(plain).__name__) not in _ADOPTED:
            return plain
        twin = plain.model_copy()
        object.__setattr__(twin, "__class__", cls)
        for root, part in (("root_client", "client"), ("root_async_client", "async_client")):
            if isinstance(client := getattr(plain, root), openai.OpenAI | openai.AsyncOpenAI):
                options: dict[str, Any] = {"max_retries": 0, "timeout": plain.request_timeout or TIMEOUT}
                if isinstance(client, openai.AsyncOpenAI) and not (plain.http_async_client or plain.openai_proxy):
                    options["http_client"] = AnyLoopClient()
                client = client.with_options(**options)
                setattr(twin, root, client)
                setattr(twin, part, client.chat.completions)
        twin.stream_chunk_timeout, twin.either_api = None, False
        twin.stream_usage = plain.stream_usage is not False
        return twin

    def on_responses_api(self, options: Collection[str]) -> "CompatibleChat | None":
        """A twin that uses the Responses API, if that suits the model's name or its options better."""
        options = {*self._default_params, *options}
        if self.either_api and responses.suits(profile_of(self), options, at_relay=self.use_responses_api is False):
            return self.model_copy(update={"use_responses_api": True})
        return None

    def _get_request_payload(
        self,
        input_: LanguageModelInput,
        *,
        stop: list[str] | None = None,
        quirks: Collection[Lesson] | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        messages = [
            m.model_copy(update={"content": list(map(openai_block, m.content))}) if isinstance(m.content, list) else m
            for m in self._convert_input(input_).to_messages()
        ]
        if self._use_responses_api(kwargs):
            messages = list(map(responses.with_items, messages))
        plain = quirks is not None and self.use_responses_api is False and all(map(_is_plain, messages[1:]))
        payload = super()._get_request_payload(messages[:1] if plain else messages, stop=stop, **kwargs)
        if plain:
            payload["messages"] += map(_on_wire, messages[1:])
        quirks = profile_of(self).quirks if quirks is None else quirks
        if "messages" not in payload:  # OpenAI's Responses API
            return _without_refused(payload, quirks)
        if "max_completion_tokens" in payload and Quirk.COMPLETION_TOKENS not in quirks:
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        payload = _without_refused(payload, quirks)
        if Quirk.NO_EFFORT in quirks:
            payload["reasoning_effort"] = "none"
        for message, wire in zip(messages, payload["messages"], strict=True):
            if isinstance(wire["content"], list):
                wire["content"] = _known_parts(wire["content"], isinstance(message, AIMessage), quirks)
            if isinstance(message, AIMessage):
                _echo(message, wire, quirks)
        if "response_format" not in payload:  # the client walks its arguments at length, but not its extra body
            bulk = {name: payload.pop(name) for name in ("messages", "tools") if name in payload}
            payload |= {"messages": [], "extra_body": bulk | dict(payload.get("extra_body") or {})}
        return payload

    def optional_fields(self, options: dict[str, Any], *, streamed: bool) -> list[str]:
        """The fields that a request with these options could go without."""
        payload = self._get_request_payload(".", **(self._for_stream(options) if streamed else options))
        return sorted({*payload, *(payload.get("extra_body") or ())} - _NEEDED)

    def takes_on_token(self, options: dict[str, Any]) -> bool:
        """Whether `stream` may be given `on_token`: its chunks would be plain, and the model has no observer."""
        streamed: dict[str, Any] = options | {"stream": True}
        return self._is_left_alone(self.stream, self.astream) and self._should_stream(async_api=False, **streamed)

    async def direct_reply(self, messages: list[BaseMessage], options: dict[str, Any]) -> AIMessage | None:
        """As `invoke`, past LangChain's callbacks. None, with nothing sent, if LangChain would have more to do."""
        if self.cache or get_llm_cache() or self.rate_limiter or not all(map(_is_plain, messages)):
            return None
        if options.get("stream") or any(name.startswith(("ls_", "structured_output")) for name in options):
            return None
        if not self._is_left_alone(self.invoke, self.ainvoke, self.generate, self.agenerate):
            return None
        result = await call_sync_or_async(self._generate, self._agenerate, messages, **options)
        first = result.generations[0]
        common = result.llm_output if len(result.generations) == 1 else None
        first.message.response_metadata = (common or {}) | (first.generation_info or {}) | marks_of(first.message)
        return cast(AIMessage, first.message)

    def _is_left_alone(self, *methods: Any) -> bool:
        """Whether it has no observer of its own, and no tracer or mock has replaced these methods."""
        patched = (hasattr(each, "__wrapped__") or not each.__module__.startswith("langchain") for each in methods)
        return not (any(patched) or self.callbacks or self.verbose or self.output_version == "v1")

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        if post := self._as_posted(messages, stop, options):
            return self._result_of(self.root_client.post(_PATH, **post))
        return super()._generate(messages, stop, run_manager, **options)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        if post := self._as_posted(messages, stop, options):
            return self._result_of(await self.root_async_client.post(_PATH, **post))
        return await super()._agenerate(messages, stop, run_manager, **options)

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        on_token: OnToken | None = None,
        **options: Any,
    ) -> Iterator[ChatGenerationChunk]:
        """Plain tokens may go to `on_token`, and are then not yielded. That spares most of their cost."""
        if not (post := self._as_posted(messages, stop, self._for_stream(options))):
            yield from super()._stream(messages, stop, run_manager, **options)
            return
        reader = EventReader(self._patience)
        with self.root_client.post(_PATH, stream=True, stream_cls=openai.Stream[object], **post) as stream:
            for data in stream.response.iter_bytes():
                yield from self._chunks_in(data, reader, on_token)
                if reader.done:
                    break
        yield from self._last_chunks(reader)

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        on_token: OnToken | None = None,
        **options: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        if not (post := self._as_posted(messages, stop, self._for_stream(options))):
            async for chunk in super()._astream(messages, stop, run_manager, **options):
                yield chunk
            return
        reader = EventReader(self._patience)
        stream = await self.root_async_client.post(_PATH, stream=True, stream_cls=openai.AsyncStream[object], **post)
        async with stream, aclosing(stream.response.aiter_bytes()) as received:
            async for data in received:
                for chunk in self._chunks_in(data, reader, on_token):
                    yield chunk
                if reader.done:
                    break
        for chunk in self._last_chunks(reader):
            yield chunk

    @property
    def _patience(self) -> float | None:
        timeout = self.root_client.timeout
        return cast(float | None, getattr(timeout, "read", timeout))

    def _for_stream(self, options: dict[str, Any]) -> dict[str, Any]:
        options = options | {"stream": True}
        wants_usage = self._should_stream_usage(options.pop("stream_usage", None), **options)
        return options | {"stream_options": {"include_usage": True}} if wants_usage else options

    def _chunks_in(self, data: bytes, reader: EventReader, on_token: OnToken | None) -> Iterator[ChatGenerationChunk]:
        for event in reader.feed(data):
            if on_token and reader.count > 1 and (token := token_in(event)):  # LangChain needs at least one chunk
                on_token(*token)
            elif chunk := self._convert_chunk_to_generation_chunk(event, AIMessageChunk, {}):
                yield chunk

    def _last_chunks(self, reader: EventReader) -> Iterator[ChatGenerationChunk]:
        was_terminated = reader.done
        for event in reader.finish():
            if chunk := self._convert_chunk_to_generation_chunk(event, AIMessageChunk, {}):
                yield chunk
        if not was_terminated:
            yield ChatGenerationChunk(message=AIMessageChunk(content="", response_metadata={UNTERMINATED: True}))

    def _result_of(self, body: str) -> ChatResult:
        return self._create_chat_result(completion_in(body))

    def _as_posted(self, messages: list[BaseMessage], stop: Any, options: dict[str, Any]) -> dict[str, Any] | None:
        """One of our own plain requests as bytes, which spares the client half of its work."""
        if "quirks" not in options or not self.root_client or self.include_response_headers or self._uses_gateway:
            return None
        payload = self._get_request_payload(messages, stop=stop, **options)
        if payload.get("messages") != [] or payload.keys() & {"extra_headers", "extra_query", "timeout"}:
            return None
        extra = payload.pop("extra_body")
        try:
            body = orjson.dumps(payload | extra, default=str)
        except TypeError:  # an option that only the client knows how to write
            return None
        return {"content": body, "cast_to": str, "options": {"security": {"bearer_auth": True}}}

    def _create_chat_result(self, response: Any, generation_info: dict[str, Any] | None = None) -> ChatResult:
        body = response.model_dump(warnings=False) if isinstance(response, openai.BaseModel) else response
        choices = choices_of(body)
        if not choices or not all(isinstance(choice.get("message"), dict) for choice in choices):
            raise BadReply(body)
        said = [tidied(choice["message"]) for choice in choices]
        plain = [
            c | {"message": {"role": "assistant", "content": s["content"]}} for c, s in zip(choices, said, strict=True)
        ]
        result = super()._create_chat_result(body | {"choices": plain}, generation_info)
        for at, (generation, message) in enumerate(zip(result.generations, said, strict=True)):
            calls = [call | {"id": call["id"] or new_call_id()} for call in message["calls"]]
            if (
                calls
                and not calls[-1]["args"]
                and not is_good(finish_reason({"finish_reason": choices[at].get("finish_reason")}) or "stop")
            ):
                calls[-1]["error"] = "the reply was cut off before them"
            extra = _extra(message, calls)
            typed: Any = getattr(response.choices[at], "message", None) if hasattr(response, "choices") else None
            if hasattr(typed, "parsed"):  # the client's own structured output
                extra["parsed"] = typed.parsed
            generation.message = generation.message.model_copy(update=sort_calls(calls) | {"additional_kwargs": extra})
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        choices = choices_of(chunk)
        if "chunk" in chunk or ("type" in chunk and not choices):  # from the client's structured-output stream
            return super()._convert_chunk_to_generation_chunk(chunk, default_chunk_class, base_generation_info)
        choice = next(iter(choices), {})
        delta = tidied(choice.get("delta") or choice.get("message") or {})
        plain = chunk | {"choices": [choice | {"delta": {"role": "assistant", "content": delta["content"]}}]}
        made = super()._convert_chunk_to_generation_chunk(plain, AIMessageChunk, base_generation_info)
        if made and (extra := _extra(delta, delta["calls"])):
            made.message.additional_kwargs |= extra
        if made and delta["calls"]:
            pieces: Any = [{key: call[key] for key in ("id", "index", "name", "args")} for call in delta["calls"]]
            made.message = AIMessageChunk(**{**dict(made.message), "tool_call_chunks": pieces})
        return made


def _without_refused(payload: dict[str, Any], lessons: Collection[Lesson]) -> dict[str, Any]:
    if not (refused := {lesson.name for lesson in lessons if isinstance(lesson, OmitField)}):
        return payload
    extra = {name: value for name, value in (payload.get("extra_body") or {}).items() if name not in refused}
    return {name: value for name, value in payload.items() if name not in refused} | {"extra_body": extra}


def _is_plain(message: BaseMessage) -> bool:
    return isinstance(message.content, str) and "audio" not in message.additional_kwargs


def _on_wire(message: BaseMessage) -> dict[str, Any]:
    """As LangChain writes a plain message that has been made legal, in a fraction of its time."""
    wire = to_openai(message)
    if "tool_calls" in wire and not wire["content"]:
        wire["content"] = None
    return wire


def new_call_id() -> str:
    return uuid.uuid4().hex[:9]  # nine letters and digits is the one form that Mistral's models take too


def _extra(message: dict[str, Any], calls: list[dict[str, Any]]) -> dict[str, Any]:
    extra = {name: message[name] for name in (*_ECHOED, "refusal", "audio") if message.get(name)}
    if signatures := {call["id"] or "": call["extra_content"] for call in calls if call["extra_content"]}:
        extra["extra_content"] = signatures
    return extra


def _echo(message: AIMessage, wire: dict[str, Any], quirks: Collection[Lesson]) -> None:
    """Send back what the server attached to its own message."""
    echoed = {name: message.additional_kwargs[name] for name in _ECHOED if name in message.additional_kwargs}
    tags = message.additional_kwargs.get(THINK_TAGS)
    if tags and Quirk.INLINE_REASONING in quirks and "reasoning_content" in echoed:
        wire["content"] = "".join([tags[0], echoed.pop("reasoning_content"), tags[1], text_of(message)])
    if Quirk.NEEDS_REASONING in quirks and Quirk.NO_REASONING not in quirks:
        echoed.setdefault("reasoning_content", " ")
    if Quirk.NO_REASONING_FIELDS not in quirks:
        wire |= echoed
    signatures, calls = message.additional_kwargs.get("extra_content", {}), wire.get("tool_calls", [])
    for call in calls:
        if call["id"] in signatures:
            call["extra_content"] = signatures[call["id"]]
    if Quirk.NEEDS_SIGNATURE in quirks and calls:
        calls[0].setdefault("extra_content", _NO_SIGNATURE)


def _known_parts(parts: list[Any], spoken_by_model: bool, quirks: Collection[Lesson]) -> list[Any] | str:
    """Media and text. A part that only another provider knows would be refused."""
    kept = []
    for part in parts:
        if media_kind(part) or (isinstance(part, dict) and part.get("type") == "text"):
            kept.append(_audio_as_url(part) if Quirk.AUDIO_AS_URL in quirks else part)
        elif text := text_in(part, spoken_by_model=spoken_by_model):
            kept.append({"type": "text", "text": text})
    return kept or ""


def _audio_as_url(block: Any) -> Any:
    audio = block.get("input_audio")
    if audio and not audio["data"].startswith(("http", "data:")):
        return block | {"input_audio": audio | {"data": f"data:;base64,{audio['data']}"}}
    return block
