"""A request for a chat completion, and what it asks of the agent."""

from typing import Annotated, Any, Literal

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, ConfigDict, Field

from unfray.errors import ConfigError
from unfray.messages.marks import text_of
from unfray.messages.thinking import split
from unfray.models.request import Schema
from unfray.models.shapes import Shape, shape_of
from unfray.nodes.formats import ResponseFormat
from unfray.nodes.run_options import RunOptions
from unfray.server.chat.errors import BadRequest
from unfray.text import well_formed

MAX_TOOLS = 512

Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1, max_length=200)]


class _Function(BaseModel):
    name: Name
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"] = "function"
    function: _Function


class _Called(BaseModel):
    name: str
    arguments: str | dict[str, Any] = ""


class _Call(BaseModel):
    id: str
    function: _Called


class _Message(BaseModel):
    """Its other fields are left out, so that a client can name none of the thread's messages."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None


class _JsonSchema(BaseModel):
    name: str | None = None
    description: str | None = None
    given: dict[str, Any] = Field(default={"type": "object"}, alias="schema")


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema = _JsonSchema()


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Other fields, such as `user`, `seed` and `metadata`, are ignored."""

    model_config = ConfigDict(allow_inf_nan=False)

    model: str = Field(description="The name of a served agent.")
    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    tools: Annotated[list[_Tool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: Literal["none", "auto", "required"] | _Tool | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    max_tokens: int | None = Field(None, description="Some clients send 0 or -1 for no limit.")
    max_completion_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    stop: str | Annotated[list[str], Field(max_length=16)] | None = None
    n: Literal[1] | None = None

    @property
    def wants_json(self) -> bool:
        return self.response_format is not None and self.response_format.type != "text"

    def role_dicts(self) -> list[dict[str, Any]]:
        return [_role_dict(message) for message in self.messages]

    def run_options(self, system_messages: list[BaseMessage]) -> RunOptions:
        tools = self._offered_tools()
        sampling = {
            "temperature": self.temperature,
            "top_p": self.top_p,
            "stop": [self.stop] if self.stop and isinstance(self.stop, str) else self.stop or None,
            "parallel_tool_calls": False if tools and self.parallel_tool_calls is False else None,
            "tool_choice": "required" if self._forces_call else None,
        }
        limits = [limit for limit in (self.max_tokens, self.max_completion_tokens) if limit and limit > 0]
        return RunOptions(
            system_prompt="\n\n".join(filter(str.strip, map(text_of, system_messages))),
            client_tools=tools,
            client_tool_names={tool["function"]["name"] for tool in tools},
            offers_own_tools=not self._forces_call,  # a call of ours is not the one that the client waits for
            format=ResponseFormat(_shape(self.response_format)) if self.response_format and self.wants_json else None,
            model_options={name: value for name, value in well_formed(sampling).items() if value is not None},
            max_tokens=min(limits, default=None),
        )

    @property
    def _forces_call(self) -> bool:
        return self.tool_choice not in (None, "none", "auto")

    def _offered_tools(self) -> list[Schema]:
        functions = {tool.function.name: tool.function for tool in self.tools or ()}
        if len(functions) < len(self.tools or ()):
            raise BadRequest("tools", "Two tools have the same name.")
        if isinstance(chosen := self.tool_choice, _Tool):
            functions = {name: each for name, each in functions.items() if name == chosen.function.name}
        if self._forces_call and not functions:
            raise BadRequest("tool_choice", "tool_choice asks for a tool that is not in tools.")
        return [] if chosen == "none" else [well_formed(_schema_of(each)) for each in functions.values()]


def _schema_of(function: _Function) -> Schema:
    parameters = function.parameters or {"type": "object", "properties": {}}
    described = {"name": function.name, "description": function.description or "", "parameters": parameters}
    return {"type": "function", "function": described}


def _role_dict(message: _Message) -> dict[str, Any]:
    fields = {"content": ""} | message.model_dump(exclude_none=True)
    if message.role != "assistant":
        return {name: fields[name] for name in ("role", "content", "name", "tool_call_id") if name in fields}
    if isinstance(message.content, str) and (parted := split(message.content)).reasoning:
        fields["content"] = parted.answer  # the client has put our reasoning back into the text
    return fields


def _shape(asked: _Format) -> Shape:
    """The model is shown a schema's patterns, but we run none: one could take the server's whole time."""
    about = {"title": asked.json_schema.name, "description": asked.json_schema.description}
    schema: Schema = well_formed({name: text for name, text in about.items() if text} | asked.json_schema.given)
    try:
        checked: Any = shape_of(_without_patterns(schema))
    except ConfigError as error:
        raise BadRequest("response_format", str(error)) from None
    checked.model_json_schema = lambda *_, **__: schema
    shape: Shape = checked
    return shape


def _without_patterns(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_patterns, value))
    if not isinstance(value, dict):
        return value
    if "patternProperties" in value:
        raise BadRequest("response_format", "patternProperties is not supported.")
    kept = (name for name, part in value.items() if not (name == "pattern" and isinstance(part, str)))
    return {name: _without_patterns(value[name]) for name in kept}
