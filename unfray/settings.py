"""Settings from the environment and from a `.env` file in the working folder."""

import logging
import os
import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from platformdirs import user_data_path
from pydantic import BaseModel, Field, PositiveInt, SecretStr, ValidationError

from unfray.env_file import Assignment, EnvFile, Problem, read_env_file
from unfray.errors import ConfigError

log = logging.getLogger("unfray.settings")

_OPENAI_NAMES = {"base_url": ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "api_key": ("OPENAI_API_KEY",)}


class Settings(BaseModel):
    model: str | None = None
    base_url: str | None = None
    api_key: SecretStr | None = None
    context_window: PositiveInt | None = None
    tool_calling: Literal["native", "prompt"] | None = None
    db: str = Field(default_factory=lambda: str(data_folder() / "threads.db"))
    key: SecretStr | None = None
    api_keys: SecretStr | None = None


S = TypeVar("S", bound=Settings)


@dataclass
class Sources:
    environment: list[Assignment]
    file: EnvFile

    def offers(self, setting: str) -> list[Assignment]:
        """Every value that is given for a setting, with the one that wins first. An empty value is none."""
        found = []
        for source in (self.environment, self.file.assignments):
            for name in names_of(setting):
                same = [each for each in reversed(source) if each.name.upper() == name]
                if same and same[0].value:
                    found += [each for each in same if each.value]
        return found


def sources() -> Sources:
    return Sources([Assignment(name, value) for name, value in os.environ.items()], local_env_file())


def local_env_file() -> EnvFile:
    path = Path(".env")
    return read_env_file(path, ".env") if path.is_file() or path.is_fifo() else EnvFile()


def names_of(setting: str) -> tuple[str, ...]:
    """The variables that give a setting, with the one that wins first."""
    return _OPENAI_NAMES.get(setting, (f"UNFRAY_{setting.upper()}",))


def data_folder() -> Path:
    return user_data_path("unfray", appauthor=False)


def settings(**given: Any) -> Settings:
    """The settings as they are now, with any `given` value that is not None in their place."""
    return read(Settings).model_copy(update={name: value for name, value in given.items() if value is not None})


def read(kind: type[S]) -> S:
    found = sources()
    for problem in found.file.problems:
        if _mentions(problem, "UNFRAY_", "OPENAI_"):  # other lines are other programs'
            _warn_once(Path.cwd(), describe(problem))
    chosen = {setting: offers[0] for setting in kind.model_fields if (offers := found.offers(setting))}
    try:
        return kind.model_validate({setting: each.value for setting, each in chosen.items()})
    except ValidationError as error:
        first = error.errors()[0]
        wrong = chosen[str(first["loc"][0])]
        raise ConfigError(f"{wrong.name.upper()} is wrong: {first['msg']}. It is set in {wrong.origin}.") from None


def refuse_unread_address() -> None:
    """Call this before a key goes to OpenAI. A line that could not be read may have named another server."""
    for problem in local_env_file().problems:
        if problem.skipped and _mentions(problem, *names_of("base_url")):
            raise ConfigError(f"The key was not sent, since the server's address is unclear: {describe(problem)}")


def describe(problem: Problem) -> str:
    return f".env, line {problem.line} {problem.message}"


def _mentions(problem: Problem, *names: str) -> bool:
    plain = re.sub(r"(?m)^[^\S\n]*(#|//|;).*", "", unicodedata.normalize("NFKC", problem.text)).upper()
    return any(name in plain for name in names)


@cache
def _warn_once(folder: Path, text: str) -> None:
    log.warning(text)
