"""Any type or JSON schema as a pydantic class, which is the one form in which replies are asked for and read."""

import operator
import re
import typing
from functools import reduce
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter, model_validator
from typing_extensions import TypedDict

from unfray.errors import ConfigError
from unfray.messages.marks import as_json
from unfray.models.request import Schema

Shape = type[BaseModel]

_KINDS = "a pydantic class, a TypedDict, a dataclass, a union of these, or a JSON schema of an object"


class _Standing(RootModel[Any]):
    """It stands for a type that is no pydantic class."""


def variants_of(given: Any) -> list[Any]:
    if get_origin(given) in (typing.Union, UnionType):
        return list(get_args(given))
    return [given]


def shape_of(given: Any) -> Shape:
    if isinstance(given, type) and issubclass(given, BaseModel):
        return given
    try:
        schema, check = _from_schema(given) if isinstance(given, dict) else _from_type(given)
    except (NameError, PydanticUserError, RecursionError, TypeError) as error:
        raise ConfigError(f"response_format must be {_KINDS}. {str(error).splitlines()[0]}") from error

    class Made(_Standing):
        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> Schema:
            return schema

        @model_validator(mode="before")
        @classmethod
        def _checked(cls, data: Any) -> Any:
            return check(data)

    Made.__name__ = str(schema.get("title") or getattr(given, "__name__", "Answer"))
    return Made


def value_of(read: BaseModel) -> Any:
    """An instance of a shape, as the type that the shape was made of."""
    return read.root if isinstance(read, _Standing) else read


def _from_type(given: Any) -> tuple[Schema, Any]:
    if not all(hasattr(variant, "__annotations__") and isinstance(variant, type) for variant in variants_of(given)):
        raise TypeError(f"It cannot be {given!r}.")
    try:
        adapter = TypeAdapter(given)
    except PydanticUserError:
        adapter = TypeAdapter(_with_newer_typed_dicts(given))
    return adapter.json_schema(), adapter.validate_python


def _with_newer_typed_dicts(hint: Any) -> Any:
    """Before Python 3.12, pydantic takes only the TypedDict of typing_extensions."""
    if typing.is_typeddict(hint):
        hints = get_type_hints(hint, include_extras=True)
        fields = {name: _with_newer_typed_dicts(each) for name, each in hints.items()}
        return TypedDict(hint.__name__, fields, total=hint.__total__)  # type: ignore[operator]
    if (parts := tuple(map(_with_newer_typed_dicts, get_args(hint)))) == get_args(hint):
        return hint
    origin = get_origin(hint)
    return reduce(operator.or_, parts) if origin is UnionType else origin[parts if len(parts) > 1 else parts[0]]


def _from_schema(schema: Schema) -> tuple[Schema, Any]:
    from jsonschema import SchemaError, validators
    from jsonschema.exceptions import best_match

    kind = validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise TypeError(f"In this schema, {error.message}.") from error
    if re.search(r'"\$(ref|dynamicRef)": "[^#]', as_json(schema)):
        raise TypeError("A $ref may point only to a part of the schema.")
    validator = kind(schema)

    def check(data: Any) -> Any:
        if flaw := best_match(validator.iter_errors(data)):
            raise ValueError(f"{flaw.json_path}: {flaw.message}")
        return data

    return schema, check
