"""One try of a model call: send the request, read the reply, and say what is wrong with it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp

from unfray.errors import Fault
from unfray.messages.marks import calls_of, reasoning_of, text_of
from unfray.models.compatible import CompatibleChat
from unfray.models.endings import NO_ENDING, broke_off, ending_of, filled_the_window
from unfray.models.endpoint import Endpoint, Request, Schema
from unfray.models.faults import Diagnosis, diagnose
from unfray.models.lessons import Quirk
from unfray.models.preview import OnText, Preview
from unfray.models.redaction import is_observed, redact
from unfray.models.relay import Relay
from unfray.models.reply import ReplyBuilder
from unfray.runs import Cancelled, StopReason, run_of
from unfray.sync_bridge import call_sync_or_async, stream_sync_or_async


@dataclass(frozen=True)
class Options:
    """How a call is made, whichever messages it holds."""

    config: RunnableConfig  # for the provider's call, without those who stream the run
    readers: RunnableConfig | None  # for those who stream it, if they are to see this reply
    max_tokens: int | None
    schema: Schema | None
    after_filter: bool = False  # the last answer was filtered, and what caused that may still be in the request
    on_text: OnText | None = None

    def streams(self, endpoint: Endpoint) -> bool:
        lessons = endpoint.lessons
        always = Quirk.ONLY_STREAMS in lessons or getattr(endpoint.model, "streaming", False)
        return bool(self.readers or self.on_text or always) and Quirk.NO_STREAMS not in lessons


async def attempt(reply: ReplyBuilder, options: Options, *, show: bool) -> AIMessage | Diagnosis:
    """The reply's message, or the diagnosis of the error that came in its place."""
    endpoint, request, config = reply.endpoint, reply.request, options.config
    model, arguments = endpoint.bound(request, options.max_tokens, options.schema)
    preview = Preview(options.on_text, endpoint) if show and options.on_text else None
    relay = Relay(endpoint.name, options.readers) if show and options.readers else None
    run = run_of(config)

    def to_show(text: str, thought: str) -> AIMessageChunk | None:
        if preview:
            preview.add(text, thought)
        return reply.chunk(text, thought) if relay and not options.after_filter else None

    def on_token(field: str, token: str) -> None:
        """The short way, past LangChain's callbacks. It is taken only if no handler would miss the token."""
        run.check()
        if (clean := to_show(*reply.add_token(field, token))) and relay:
            relay.push(clean)

    async def received() -> AsyncGenerator[AIMessage, None]:
        is_unobserved = isinstance(model, CompatibleChat) and not is_observed(config)
        if not options.streams(endpoint):
            whole = arguments | {"stream": False} if getattr(model, "streaming", False) else arguments
            direct = await model.direct_reply(request.messages, whole) if is_unobserved else None
            yield direct or await call_sync_or_async(model.invoke, model.ainvoke, request.messages, config, **whole)
            return
        is_direct = is_unobserved and model.takes_on_token(arguments)
        given = arguments | {"on_token": on_token} if is_direct and (not relay or relay.can_push) else arguments
        try:
            async with aclosing(
                stream_sync_or_async(model.stream, model.astream, request.messages, config, **given)
            ) as stream:
                async for raw in stream:
                    run.check()
                    yield raw
        except Exception as error:  # a stream that breaks within a call is that call's fault: the model is told
            if isinstance(error, Cancelled) or not (reply.drafts or "No generation chunks" in str(error)):
                raise

    async def chunks() -> AsyncGenerator[AIMessageChunk, None]:
        async with aclosing(received()) as raws:
            async for raw in raws:
                reply.add(raw)
                if isinstance(raw, AIMessageChunk):
                    if clean := to_show(text_of(raw), reasoning_of(raw)):
                        yield clean
                elif preview:
                    preview.add(text_of(raw), reasoning_of(raw))
        message = reply.finish()
        if relay and not (reply.calls_in_text or _is_cut_short(reply, message) or _is_blocked(message, options)):
            yield reply.last_chunk(message)

    try:
        run.check()
        if relay:
            async with aclosing(chunks()) as shown:
                await relay.show(shown)
        else:
            await anext(chunks(), None)
    except (AssertionError, Cancelled, GraphBubbleUp):
        raise
    except Exception as error:
        redact(error)  # while it still has its request, whose headers tell of the keys
        return reply.message or diagnose(error)
    assert reply.message
    return reply.message


def flaw_of(reply: ReplyBuilder, message: AIMessage, options: Options) -> Diagnosis | None:
    """Why a reply that came with no error is of no use, if it is not."""
    endpoint, request = reply.endpoint, reply.request
    read = reply.usage["input_tokens"] if reply.usage else 0
    ended = f"the reply ended with {message.response_metadata['finish_reason']}"
    if read and not endpoint.has_read(request, read) and not reply.shown:
        return Diagnosis(Fault.OVERFLOW, "the prompt was cut", window=read)
    if _is_cut_short(reply, message):
        fault = Fault.OVERFLOW if filled_the_window(message) else Fault.SERVER
        return Diagnosis(fault, ended, needs_trial=True, likely_outage=fault is Fault.SERVER)
    if _is_blocked(message, options):
        return Diagnosis(Fault.MODERATION, ended, exact=True, needs_trial=True)
    if is_blank(message):
        return Diagnosis(Fault.EMPTY, "", needs_trial=_is_silence(message) and bool(unanswered_in(request)))
    if reply.calls_in_text:
        return Diagnosis(Fault.NO_TOOL_PARSER, "")
    return None


def is_blank(message: AIMessage) -> bool:
    return not text_of(message).strip() and not calls_of(message)


def is_refusal(message: AIMessage) -> bool:
    """Whether a reply under status 200 stands for a refusal of the request."""
    is_filtered = ending_of(message) is StopReason.CONTENT_FILTER
    is_silent = is_blank(message) and _is_silence(message)
    return is_filtered or is_silent or filled_the_window(message) or broke_off(message)


def unanswered_in(request: Request) -> list[str]:
    """The ids of the earlier messages that stand between the last answer and the question."""
    found: list[str] = []
    for source in request.sources():
        if source.id and source.id == request.question_id:
            return found
        if source.type == "ai" and ending_of(source) is not StopReason.CONTENT_FILTER:
            found = []
        elif source.type != "system" and source.id:
            found.append(source.id)
    return []


def _is_blocked(message: AIMessage, options: Options) -> bool:
    """Some servers answer a request that they refuse with a stock sentence, as if they had filtered the reply."""
    return ending_of(message) is StopReason.CONTENT_FILTER and (is_blank(message) or options.after_filter)


def _is_silence(blank: AIMessage) -> bool:
    """Whether the model wrote nothing at all, as opposed to spending its tokens on reasoning."""
    return ending_of(blank) is not StopReason.LENGTH and not blank.additional_kwargs


def _is_cut_short(reply: ReplyBuilder, message: AIMessage) -> bool:
    """Whether the reply counts as a failure. If not, one with a bad ending is kept, and its stop reason says so."""
    if message.response_metadata["finish_reason"] == NO_ENDING:
        return not (reply.shown or calls_of(message))
    return broke_off(message) or (filled_the_window(message) and not reply.shown)
