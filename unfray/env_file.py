"""Reads a `.env` file, and keeps the line of each value and of each thing that it did not understand."""

import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import Binding, parse_stream
from dotenv.variables import Variable, parse_variables

from unfray.decoding import decode
from unfray.errors import ConfigError
from unfray.user_files import read_bytes

_FLAGS = re.IGNORECASE | re.MULTILINE
_BATCH_NOISE = re.compile(r"^[ \t]*(?:@?rem(?![ \t]*=)(?:[ \t].*)?|::.*|@echo off[ \t]*)$", _FLAGS)
# In these forms a backslash is part of a Windows path, and escapes nothing.
_WINDOWS_FORMS = [
    re.compile(rf"^[ \t]*+{form}(?:[ \t]++(?:#.*+)?)?$", _FLAGS)
    for form in (
        r'set[ \t]+"(?P<name>\w+)=(?P<value>.*)"',
        r"(?:set[ \t]+|\$env:)(?P<name>\w+)[ \t]*=(?:[ \t]++(?!#))?"
        r"""(?P<quote>["']?)(?P<value>(?!["' \t])(?:[^ \t\n]|[ \t]++)*?|)(?P=quote);?""",
        r'setx[ \t]+(?P<name>\w+)[ \t]++(?P<quote>"?)(?P<value>(?:[^" \t\n]|[ \t]++)*?)(?P=quote)',
        r'(?:export[ \t]+)?(?P<name>\w+)[ \t]*=[ \t]*"(?P<value>(?:[a-z]:|\.\.?)\\(?!\\)[^"\n]*)"',
    )
]
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_LOOKALIKES = re.compile("[\uff01-\uff5e“”‘’「」]")


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str = field(repr=False)
    line: int | None = None  # None in the environment

    @property
    def origin(self) -> str:
        return f".env, line {self.line}" if self.line else "the environment"


@dataclass(frozen=True)
class Problem:
    line: int
    message: str  # goes on from "line 3", and quotes no value
    text: str = field(repr=False)
    skipped: bool = False


@dataclass
class EnvFile:
    assignments: list[Assignment] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def values(self) -> dict[str, str]:
        return {each.name: each.value for each in self.assignments}


def read_text(path: Path, title: str) -> str:
    """A file of settings. `title` names it in an error."""
    try:
        text = decode(read_bytes(path))
    except OSError as error:
        raise ConfigError(f"Cannot read {title}: {error.strerror}.") from None
    if text is None or "\0" in text:
        raise ConfigError(f"Cannot read {title}: it is not text. Save it as UTF-8 text.")
    return re.sub(r"\r+\n?", "\n", text)


def read_env_file(path: Path, title: str) -> EnvFile:
    found = EnvFile()
    for binding in parse_stream(io.StringIO(_in_dotenv_syntax(read_text(path, title)))):
        if binding.key or binding.error:
            _add(binding, found)
    return found


def has_lookalikes(text: str) -> bool:
    """Whether an input method or a word processor has left full-width characters or curly quotes in it."""
    return bool(_LOOKALIKES.search(text))


def _in_dotenv_syntax(text: str) -> str:
    text = _BATCH_NOISE.sub("", text)
    for form in _WINDOWS_FORMS:
        text = form.sub(_single_quoted, text)
    return text


def _single_quoted(match: re.Match[str]) -> str:
    escaped = match["value"].replace("\\", "\\\\").replace("'", "\\'")
    return f"{match['name']}='{escaped}'"


def _add(binding: Binding, found: EnvFile) -> None:
    text = binding.original.string.lstrip()
    line = binding.original.line + binding.original.string.removesuffix(text).count("\n")
    if binding.key is None or binding.value is None or not _NAME.fullmatch(binding.key):
        found.problems.append(Problem(line, f"was not understood. {_remedy(text)}", text, skipped=True))
        return
    known = {**os.environ, **found.values}
    parts = list(parse_variables(binding.value))
    for part in parts:
        if isinstance(part, Variable) and part.default is None and part.name not in known:
            named = f"${{{part.name}}}" if part.name.isidentifier() else "a variable"
            found.problems.append(Problem(line, f"uses {named}, which is not set.", text))
    if binding.value.startswith(tuple("“”‘’「＂＇")):
        found.problems.append(Problem(line, 'has curly quotes, which became part of the value. Use " or none.', text))
    found.assignments.append(Assignment(binding.key, "".join(part.resolve(known) for part in parts), line))


def _remedy(text: str) -> str:
    if has_lookalikes(text):
        return "It has full-width characters or curly quotes: type it again as NAME=value, with an English keyboard."
    if "=" in text and ('"' in text or "'" in text):
        return "Write it as NAME=value, and check that its quotes are closed."
    return "Write it as NAME=value."
