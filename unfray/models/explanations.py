"""The error for a model call that failed: what happened, and what to do."""

from collections.abc import Sequence

from unfray.errors import Fault, ModelError
from unfray.models.endpoint import Endpoint
from unfray.models.faults import Diagnosis
from unfray.models.redaction import redact
from unfray.text import one_line

_MOST_NAMES_SHOWN = 10
_PARSER_REMEDY = (
    "Start the server with a tool parser (vLLM: --enable-auto-tool-choice --tool-call-parser; llama.cpp: --jinja), "
    'or use --tool-calling prompt, in Python chat_model(..., tool_calling="prompt").'
)
_EXPLANATIONS = {
    Fault.AUTH: ("refused the API key", "Check OPENAI_API_KEY, or the provider's own key."),
    Fault.CONNECTION: ("cannot be reached", "Check the base URL, and that the server is running."),
    Fault.EMPTY: ("gave no answer", "If it spends its tokens on reasoning, raise max_tokens."),
    Fault.FORMAT: ("wrote, again and again, a reply that its server cannot parse", "Try again, or use another model."),
    Fault.INTERNAL: ("could not be called, because of an error in the program or a library", ""),
    Fault.MEDIA: ("cannot take this attachment", "Send it to a model that can; the thread goes on without it."),
    Fault.MODERATION: ("refused the content under its moderation rules", ""),
    Fault.NOT_FOUND: ("was not found", "Check the model's name, and the base URL, which mostly ends in /v1."),
    Fault.NO_TOOL_PARSER: ("wrote a tool call as text, so its server does not parse tool calls", _PARSER_REMEDY),
    Fault.OVERFLOW: ("refuses even a shortened request as too long", "Set the context window that it really has."),
    Fault.QUOTA: ("has no quota or credit left", "Top it up or wait; the run can then be resumed."),
    Fault.RATE_LIMIT: ("is rate-limited", "Try again later."),
    Fault.REQUEST: ("refused the request", ""),
    Fault.SERVER: ("failed", "Try again later."),
    Fault.TIMEOUT: ("did not answer in time", "Try again, or raise the timeout."),
}


def error_for(
    endpoint: Endpoint, found: Diagnosis, offered: Sequence[str] = (), unreadable: Sequence[str] = ()
) -> ModelError:
    happened, remedy = _EXPLANATIONS[found.fault]
    if found.fault is Fault.MEDIA:
        remedy = " ".join([*unreadable, remedy])
    where = f" at {endpoint.address}" if endpoint.address else ""
    detail = " ".join(filter(None, [str(found.status or ""), one_line(endpoint.scrub(found.said), 300)])).rstrip(".")
    wait = f" It asks to wait {found.wait:.0f} s." if found.wait and found.fault is Fault.RATE_LIMIT else ""
    text = f"{endpoint.name}{where} {happened}{f' ({detail})' if detail else ''}.{wait} {remedy}"
    error = ModelError(endpoint.scrub(text.strip() + _offer(offered)), found.fault)
    if found.cause:
        redact(found.cause)
        error.__cause__ = found.cause
    return error


def _offer(names: Sequence[str]) -> str:
    if not names:
        return ""
    rest = ", and more" if len(names) > _MOST_NAMES_SHOWN else ""
    return f" The server offers these models, the closest name first: {', '.join(names[:_MOST_NAMES_SHOWN])}{rest}."
