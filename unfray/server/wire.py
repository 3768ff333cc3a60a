"""What a request may say to a graph, and how answers are written."""

import asyncio
import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, is_dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

from fastapi import HTTPException
from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.types import Interrupt
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationInfo, create_model, model_validator
from starlette.concurrency import run_in_threadpool

from unfray.errors import InputError
from unfray.graphs import ThreadGraph
from unfray.messages.convert import to_messages
from unfray.messages.marks import calls_of, marks_of
from unfray.messages.media import MAX_ATTACHMENTS, attachments, media_kind
from unfray.server.codes import CodedInputError
from unfray.text import well_formed

MAX_PARTS = 30_000  # the content parts and tool calls of all the messages of a request

_decoders = ThreadPoolExecutor(2, "unfray-attachments")  # few, since an image may take hundreds of megabytes


class _File(NamedTuple):
    message: BaseMessage
    name: str
    data: bytes


class Attachment(BaseModel):
    name: str = Field(max_length=200)
    data: str = Field(description="The file's bytes in base64.")


class Said(BaseModel):
    """LangChain's own message dicts, `[role, text]` pairs and plain strings are read too."""

    role: Literal["user", "assistant", "system", "tool"] = "user"
    content: str
    attachments: list[Attachment] = []


class _Input(BaseModel):
    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, given: Any) -> Any:
        return {"messages": given} if isinstance(given, str | list) else given


def _without_null(schema: dict[str, Any]) -> None:
    """LangServe's playground draws nothing if it meets a null, as a type or as a default."""
    schema.pop("default", None)
    kinds = [kind for kind in schema.pop("anyOf", ()) if kind != {"type": "null"}]
    schema |= {"anyOf": kinds} if len(kinds) > 1 else next(iter(kinds), {})


_NO_NULL = Field(json_schema_extra=_without_null)


def optional(hint: Any) -> Any:
    """A field that may be left out. A null is taken for that too."""
    return Annotated[hint | None, _NO_NULL]


def input_model(name: str, graph: ThreadGraph) -> type[BaseModel]:
    """The graph's input fields, each optional, and `resume`."""
    schema: Any = graph.builder.input_schema
    if issubclass(schema, BaseModel):
        hints = {field: info.annotation for field, info in schema.model_fields.items()}
    else:
        hints = get_type_hints(schema)
    fields: dict[str, Any] = {field: (optional(hint), None) for field, hint in hints.items()}
    if "messages" in fields:
        read = PlainValidator(_messages, json_schema_input_type=list[Said])
        fields["messages"] = (Annotated[Any, read, _NO_NULL], None)
    resume = Field(None, description="The answer to a pause; or several, by the pauses' ids.")
    fields["resume"] = (Annotated[Any, _NO_NULL], resume)
    return create_model(f"{name.title()}Input", __base__=_Input, **fields)


class Output(BaseModel):
    """With the other fields of the graph's output."""

    model_config = ConfigDict(extra="allow")

    thread_id: str
    interrupts: list[dict[str, Any]]
    messages: list[dict[str, Any]] = []
    stop_reason: str | None = None


async def validated(model: type[BaseModel], inputs: list[Any]) -> list[BaseModel]:
    """A request's inputs, read off the event loop. Their attachments share the limits of one message."""
    files: list[_File] = []
    read = await run_in_threadpool(_validate, model, inputs, files)
    if files:
        await asyncio.get_running_loop().run_in_executor(_decoders, _attach, files)
    return read


def _validate(model: type[BaseModel], inputs: list[Any], files: list[_File]) -> list[BaseModel]:
    read = [model.model_validate(each, context=files) for each in inputs]
    messages = [message for each in read for message in getattr(each, "messages", None) or ()]
    parts = sum(len(_parts_of(message)) + len(calls_of(message)) for message in messages)
    if parts > MAX_PARTS:
        raise HTTPException(413, f"The messages hold {parts:,} parts and tool calls, and the limit is {MAX_PARTS:,}.")
    if len(files) > MAX_ATTACHMENTS:
        raise HTTPException(413, f"The request holds {len(files):,} attachments, and the limit is {MAX_ATTACHMENTS}.")
    return read


def _attach(files: list[_File]) -> None:
    try:
        blocks = attachments([((file.name, file.data), None, None) for file in files])
    except InputError as error:
        raise CodedInputError("bad_attachment", error) from None
    for file, block in zip(files, blocks, strict=True):
        file.message.content = [*_parts_of(file.message), block]
        marks_of(file.message).setdefault("attached", []).append(file.name)


def _parts_of(message: BaseMessage) -> list[Any]:
    if isinstance(message.content, list):
        return message.content
    return [{"type": "text", "text": message.content}] if message.content else []


def _messages(given: Any, info: ValidationInfo) -> list[BaseMessage] | None:
    """Their files are left in the validation's context, to be attached once all else has passed."""
    if given is None:
        return None
    assert isinstance(info.context, list)
    return [_message(item, info.context) for item in (given if isinstance(given, list) else [given])]


def _message(given: Any, to_attach: list[_File]) -> BaseMessage:
    """Without our own marks, which a request must not forge, and with no address that names a local file."""
    files: object = []
    if isinstance(given, dict):
        given = dict(given)
        files = given.pop("attachments", None) or []
    (message,) = to_messages([given])
    if isinstance(message, RemoveMessage):
        return message
    if not isinstance(files, list):
        raise InputError("attachments must be a list.")
    if any(isinstance(part, dict) and not isinstance(part.get("text", ""), str) for part in _parts_of(message)):
        raise InputError("The text of a part must be a string.")
    for part in filter(media_kind, _parts_of(message)):
        if not all(re.match("(?i)https?://|data:", str(address)) for address in _addresses(part)):
            raise InputError("An attachment's address must begin with http://, https:// or data:.")
    clean: dict[str, Any] = {"response_metadata": {}}
    if message.type == "ai":
        clean["usage_metadata"] = None
    message = message.model_copy(update=clean)
    for file in map(Attachment.model_validate, files):
        to_attach.append(_File(message, file.name, base64.b64decode(file.data)))
    return message


def _addresses(part: Any) -> list[Any]:
    flat = {key: value for key, value in part.items() if not isinstance(value, dict)}
    found = [value for key, value in flat.items() if key.endswith(("url", "path", "file_data"))]
    found += [value for key, value in part.items() if key == "data" and "://" in str(value)[:20]]
    return found + [each for value in part.values() if isinstance(value, dict) for each in _addresses(value)]


def plain(value: Any) -> Any:
    """Any value as JSON's types."""
    return well_formed(json.loads(json.dumps(value, default=_simpler, skipkeys=True), parse_constant=lambda _: None))


def json_text(value: Any) -> str:
    """The JSON of `plain(value)`, in one pass."""
    try:
        return str(well_formed(_ENCODER.encode(value)))
    except ValueError:  # JSON has no NaN
        return _ENCODER.encode(plain(value))


def _simpler(value: Any) -> Any:
    if isinstance(value, Interrupt):
        return {"id": value.id, "value": value.value}
    if isinstance(value, BaseModel):
        return vars(value) | (value.model_extra or {}) if isinstance(value, BaseMessage) else dict(value)
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.isoformat() if hasattr(value, "isoformat") else f"<{type(value).__name__}>"


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, skipkeys=True, default=_simpler)
