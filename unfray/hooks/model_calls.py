"""`wrap_model_call`. What its hooks pass on is fitted, repaired and retried as any other call is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import ensure_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command

from unfray.cache import LRUCache
from unfray.errors import ConfigError, ModelError
from unfray.hooks.errors import for_hooks
from unfray.hooks.hook import Hook
from unfray.hooks.messages import changes_in, copies, copy_of, placed
from unfray.hooks.strategies import as_strategy, format_for
from unfray.hooks.toolbox import Toolbox
from unfray.memory.transcript import Transcript
from unfray.memory.viewing import question_of
from unfray.models.endpoint import Models
from unfray.nodes.calling import ModelCall
from unfray.nodes.formats import Response
from unfray.nodes.model import Send
from unfray.nodes.spec import AgentSpec, spec_for_run
from unfray.nodes.state import AgentState
from unfray.nodes.viewing import in_blocks, prompt_of, system_text
from unfray.runtime.intake import entered
from unfray.runtime.step import Step
from unfray.sync_bridge import call_user_code, offload
from unfray.upstream import CONFIG_KEY_RUNTIME

Request = ModelRequest[Any]


class ModelWrapper:
    def __init__(self, spec: AgentSpec, hooks: Sequence[Hook], toolbox: Toolbox, response_format: Any) -> None:
        self._spec, self._hooks, self._toolbox = spec, hooks, toolbox
        self._strategy = as_strategy(response_format)
        self._others: LRUCache[Models] = LRUCache(32)  # each holds its model, so that the id stays that model's

    async def __call__(self, call: ModelCall, send: Send, state: AgentState, step: Step) -> Response:
        prompt: str | BaseMessage | None = await call_user_code(prompt_of, self._spec.system_prompt, state, step.config)
        first: Any = (await call.models.endpoints())[0].given
        request: Request = ModelRequest(
            model=first,
            messages=copies(list(call.view.messages.values())),
            system_message=_as_message(prompt),
            tools=list(self._toolbox.offered),
            response_format=self._strategy,
            state=copy_of(state),
            runtime=step.config["configurable"][CONFIG_KEY_RUNTIME],
        )

        spec, made = spec_for_run(self._spec, step.config), set[str | None]()

        async def innermost(request: Request) -> Response:
            models = call.models if request.model is first else self._models_for(request.model)
            try:
                response = await send(self._as_call(spec, request, replace(call, models=models), question_of(state)))
            except ModelError as error:
                raise for_hooks(error) from None
            made.update(message.id for message in response.messages)
            return response

        step.caller.leaves_unknown_errors = True
        given, known = request.messages, {message.id for message in request.messages}
        response = await _through(self._hooks, innermost, request)
        commands = [replace(command, update=changes_in(command.update, state)) for command in response.commands]
        added = [message for message in given if message.id not in known]  # LangChain keeps these too
        said = await _as_new(response.messages, made, step.transcript)
        return Response([entered(message) for message in (*added, *said)], response.structured, commands)

    def _models_for(self, model: Any) -> Models:
        if not (models := self._others.get(id(model))):
            self._others.put(id(model), models := Models(model))
        return models

    def _as_call(self, spec: AgentSpec, request: Request, call: ModelCall, question: str) -> ModelCall:
        format = call.format if request.response_format is self._strategy else format_for(request.response_format)
        options = ({"tool_choice": request.tool_choice} if request.tool_choice else {}) | request.model_settings
        tools, settings = self._toolbox.for_request(request.tools, options)
        tools, settings = spec.run_options.tools_with(tools), spec.run_options.settings_with(settings)
        view = replace(
            call.view,
            prompt=system_text(spec, request.system_message, format.rule(question) if format else ""),
            prompt_blocks=in_blocks(request.system_message),
            messages=placed(request.messages, call.view.messages),
            tools=[*tools, *(format.tools if format else ())],
        )
        return ModelCall(call.models, view, format, settings, shown=call.shown and not _is_hidden())


async def _through(hooks: Sequence[Hook], innermost: Any, request: Request) -> Response:
    """A hook sees no command of those within it. Only the commands of its last inner call count."""
    if not hooks:
        response: Response = await innermost(request)
        return response
    inner: list[Command[Any]] = []

    async def handler(request: Request) -> ModelResponse[Any]:
        inner.clear()
        response = await _through(hooks[1:], innermost, request)
        inner.extend(response.commands)
        return ModelResponse(list(response.messages), response.structured)

    result = await hooks[0].wrap(request, handler)
    if isinstance(result, ExtendedModelResponse):
        for field in ("goto", "resume", "graph"):
            if getattr(result.command, field, None):
                raise NotImplementedError(f"Command {field} is not yet supported in {hooks[0].node}; only update is.")
        inner += filter(None, [result.command])
        result = result.model_response
    if isinstance(result, AIMessage):
        return Response([result], commands=inner)
    if not isinstance(result, ModelResponse):
        raise ConfigError(f"{hooks[0].node} must return a ModelResponse or an AIMessage, not {type(result).__name__}.")
    return Response(result.result, result.structured_response, inner)


async def _as_new(messages: Sequence[BaseMessage], made: set[str | None], transcript: Transcript) -> list[BaseMessage]:
    """A cache gives an earlier reply again. Under its old id it would replace that, and leave this question open."""
    others = [message.id for message in messages if message.id and message.id not in made]
    taken = {message.id for message in (await offload(transcript.locate, others)).values()} if others else set()
    anew: dict[str, Any] = {"id": None, "usage_metadata": None, "response_metadata": {}}
    return [message.model_copy(update=anew) if message.id in taken else message for message in messages]


def _as_message(prompt: str | BaseMessage | None) -> SystemMessage | None:
    if prompt is None or isinstance(prompt, SystemMessage):
        return prompt
    return SystemMessage(prompt if isinstance(prompt, str) else prompt.content)


def _is_hidden() -> bool:
    """Middleware that is going to redact a reply hides its stream by a tag. Nothing of it may be kept on a cancel."""
    config = ensure_config()
    return TAG_NOSTREAM in (*config.get("tags", ()), *getattr(config.get("callbacks"), "inheritable_tags", ()))
