"""What `doctor` says about the settings: where each came from, and what was probably meant as one."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from unfray.env_file import Assignment, has_lookalikes
from unfray.models.endpoint import without_keys
from unfray.server.studio_flags import Flags
from unfray.settings import Settings, Sources, describe, names_of

_SECRETS = ("api_key", "key", "api_keys")
_PLAIN_ASCII = ("model", "base_url", "api_key", "context_window", "tool_calling")
_PREFIXES = ("UNFRAY_", "OPENAI_")
_SETTING_OF = {name: setting for setting in Flags.model_fields for name in names_of(setting)}
_ENV_FILE_NAME = re.compile(r"(?i)\s*[.。．_]?env(\.env|\.txt|\.text|\.rtf|\.local)*\s*")


def origins(found: Sources, flags: Mapping[str, Any]) -> Iterator[str]:
    """A line for each setting."""
    secrets = [each.value for setting in _SECRETS for each in found.offers(setting)]
    secrets += [flags[setting] for setting in _SECRETS if flags.get(setting)]
    for setting, field in Settings.model_fields.items():
        name = names_of(setting)[0]
        if flags.get(setting) is not None:
            value, origin = flags[setting], f"from the flag {_flag(setting)}"
        elif offers := found.offers(setting):
            name, value, origin = offers[0].name, offers[0].value, f"from {offers[0].origin}"
        else:
            value, origin = field.get_default(call_default_factory=True), "default"
        shown = "not set" if value is None else "set" if setting in _SECRETS else _masked(str(value), secrets)
        yield f"{name}: {shown} ({origin})"


def near_misses(found: Sources) -> Iterator[str]:
    yield from _unread_files()
    yield from map(describe, found.file.problems)
    for each in (*found.environment, *found.file.assignments):
        if remark := _remark_on_name(each, found):
            yield f"{each.name} ({each.origin}) {remark}"
    for setting in Settings.model_fields:
        yield from _remarks_on_values(setting, found.offers(setting))


def _unread_files() -> Iterator[str]:
    here = Path.cwd()
    for path in sorted(here.glob("*")):
        if path.name != ".env" and _ENV_FILE_NAME.fullmatch(path.name) and path.is_file():
            yield f"{path.name} is not read. Put its settings in a file named exactly .env."
    if (here / ".env").is_dir():
        yield ".env is a folder, so no settings are read from it."
    if not (here / ".env").is_file():
        above = (folder / ".env" for folder in here.parents)
        if nearest := next(filter(Path.is_file, above), None):
            yield f"{nearest} is not read, since it is in a parent folder. Run unfray there, or copy the file here."


def _remark_on_name(given: Assignment, found: Sources) -> str | None:
    name = given.name.upper()
    if setting := _SETTING_OF.get(name):
        is_studios = setting not in Settings.model_fields
        return f"is read only by Studio. The commands take {_flag(setting)}." if is_studios else None
    if name == "HF_ENDPOINT" and given.line:
        return "has no effect there. Set it in the environment."
    meant = _meant_by(name, in_file=bool(given.line))
    guess = f" Did you mean {meant}?" if meant else ""
    if name.startswith(_PREFIXES) or (meant and not found.offers(_SETTING_OF[meant])):
        return f"is not one of unfray's settings.{guess}"
    return None


def _meant_by(name: str, in_file: bool) -> str | None:
    """The setting whose name is nearly this one, or differs from it only in the prefix."""
    if close := get_close_matches(name, _SETTING_OF, n=1, cutoff=0.87):
        return close[0]
    if not in_file and not name.startswith(_PREFIXES):
        return None
    by_ending = {known.partition("_")[2]: known for setting in Settings.model_fields for known in names_of(setting)}
    ending = name.partition("_")[2] if name.startswith(_PREFIXES) else name
    close = get_close_matches(ending, by_ending, n=1, cutoff=0.66 if name.startswith(_PREFIXES) else 0.9)
    return by_ending[close[0]] if close else None


def _remarks_on_values(setting: str, offers: list[Assignment]) -> Iterator[str]:
    if not offers:
        return
    used, *others = offers
    if setting in _PLAIN_ASCII and has_lookalikes(used.value):
        yield f"{used.name} ({used.origin}) has full-width characters or curly quotes. Type it again."
    for other in others:
        if other.value != used.value:
            yield f"{other.name} ({other.origin}) is overridden by {used.name} ({used.origin})."


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def _masked(value: str, secrets: list[str]) -> str:
    """Without a URL's login and query, and without a second assignment that ran into the value."""
    login, at, rest = value.rpartition("@")
    scheme, slashes, _ = login.partition("//")
    if slashes or (":" in login and "/" not in login):
        value = f"{scheme if slashes else ''}{slashes}***{at}{rest}"
    return without_keys(re.sub(r"(?s)(?<=[=?#＝？]).+", "***", value), *secrets)
