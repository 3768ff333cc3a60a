"""The options of one call, in the form that the model's client library and its provider take."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableBinding
from langchain_openai.chat_models.base import BaseChatOpenAI

from unfray.messages.repair import wire_name
from unfray.models.compatible import CompatibleChat
from unfray.models.lessons import Lesson, OmitField, Quirk
from unfray.models.profiles import Profile
from unfray.models.request import Request, Schema
from unfray.upstream import uses_responses_api

SAMPLING_FIELDS = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty")
TOOL_FIELDS = ("tool_choice", "parallel_tool_calls")

Options = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """What a call gives the model's `bind_tools` beside the agent's own schemas."""

    options: Mapping[str, Any] = field(default_factory=dict)
    provider_tools: Sequence[Any] = ()  # which the provider runs itself
    in_place_of: Mapping[str, Any] = field(default_factory=dict)  # tools that say more than their schemas, by name


NO_SETTINGS = Settings()


def with_lessons(model: Any, options: Options, lessons: Collection[Lesson]) -> tuple[Any, Options]:
    """The model and its options without the fields that its provider refuses."""
    if isinstance(model, CompatibleChat):  # it leaves out fields itself
        if Quirk.NO_RESPONSES_API in lessons:
            model = model.model_copy(update={"use_responses_api": False})
        return model, options | {"quirks": tuple(lessons)}
    refused = {lesson.name for lesson in lessons if isinstance(lesson, OmitField)}
    unset = {name: None for name in SAMPLING_FIELDS if name in refused and getattr(model, name, None) is not None}
    kept = {name: value for name, value in options.items() if name not in refused}
    return model.model_copy(update=unset) if unset else model, kept


def with_profile(model: Any, options: Options, profile: Profile) -> tuple[Any, Options]:
    """The model and its options within the provider's limits, each where the client library looks for it."""
    options = dict(options)
    temperature = options.get("temperature", getattr(model, "temperature", None))
    if profile.max_temperature and (temperature or 0) > profile.max_temperature:
        options["temperature"] = profile.max_temperature
    if profile.max_tokens_field and "max_tokens" in options:
        options[profile.max_tokens_field] = options.pop("max_tokens")
    if profile.options_are_fields:
        fields = {name: options.pop(name) for name in options.keys() & type(model).model_fields.keys()}
        model = model.model_copy(update=fields)
    return model, options


def with_schema(model: BaseChatOpenAI, options: Options, schema: Schema, *, strict: bool) -> Options:
    """The options that hold the answer to a JSON schema. The two APIs of OpenAI each have their own."""
    named = {"name": wire_name(schema.get("title", "")), "schema": schema} | ({"strict": True} if strict else {})
    if uses_responses_api(model, options):
        text = options.get("text") or model.model_kwargs.get("text") or {}
        return options | {"text": text | {"format": {"type": "json_schema", "strict": False, **named}}}
    body = options.get("extra_body") or model.extra_body or {}
    return options | {"extra_body": {**body, "response_format": {"type": "json_schema", "json_schema": named}}}


def with_tools(model: Any, options: Options, request: Request, settings: Settings) -> tuple[Any, Options]:
    """The model and its options with the agent's tools, followed by those that the model came with."""
    tools = [settings.in_place_of.get(tool["function"]["name"], tool) for tool in request.tools]
    tools += settings.provider_tools
    unused = ("tools",) if tools or request.bound_tools else ("tools", *TOOL_FIELDS)
    options = {name: value for name, value in options.items() if name not in unused}
    takes_schemas = isinstance(model, CompatibleChat) and settings == NO_SETTINGS
    if (tools and not takes_schemas) or "response_format" in options.keys() & settings.options.keys():
        binding = {name: options.pop(name) for name in options.keys() & settings.options.keys()}
        model, tools = model.bind_tools(tools, **binding), []
        if isinstance(model, RunnableBinding):
            model, options = model.bound, {**model.kwargs, **options}
            tools = options.pop("tools", [])
    return model, options | ({"tools": [*tools, *request.bound_tools]} if tools or request.bound_tools else {})


def tool_name(tool: Any) -> str | None:
    """The name of a tool that was bound to a model, in any provider's format."""
    return tool.get("function", tool).get("name") if isinstance(tool, dict) else None
