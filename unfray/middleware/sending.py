"""A view, sent through the agent's own handler. Errors stay the agent's, but a request that is too long is shrunk."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig

from unfray.errors import Fault
from unfray.messages.marks import Marks, marked, marks_of, stamped
from unfray.models.attempt import Options
from unfray.models.endpoint import Endpoint, Request
from unfray.models.faults import diagnose
from unfray.models.remedies import Compose, Findings, Remedies

Send = Callable[[Request], Awaitable[ModelResponse[Any]]]


async def send_fitted(send: Send, compose: Compose, endpoint: Endpoint, config: RunnableConfig) -> ModelResponse[Any]:
    remedies = Remedies(endpoint, compose, Findings())
    while True:
        request = remedies.request()
        try:
            response = await send(request)
        except Exception as error:
            found = replace(diagnose(error), lessons=(), longest_answer=None)  # the model's options are not ours
            if found.fault is Fault.OVERFLOW and remedies.take_short_cut(
                request, Options(config, None, None, None), found
            ):
                continue
            raise
        remedies.confirm(request)
        result = [_noted(each, request, endpoint) if isinstance(each, AIMessage) else each for each in response.result]
        return replace(response, result=result)


def _noted(reply: AIMessage, request: Request, endpoint: Endpoint) -> AIMessage:
    """With its time and the account that `explain` reads. Its usage corrects later estimates."""
    assert request.account is not None
    if reply.usage_metadata and (read := reply.usage_metadata["input_tokens"]):
        endpoint.has_read(request, read)
    marks = Marks(
        model_name=marks_of(reply).get("model_name") or endpoint.name,
        request=request.account | {"estimate": request.estimate, "tally": request.tally},
    )
    if request.digest:
        marks["prefix_digest"] = request.digest
    return stamped(marked(reply, **marks))
