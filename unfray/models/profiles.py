"""What is known of a model before its first request: by its name, by its server, and by its client library.

A profile is only the starting point. What refusals teach is laid on top of it.
"""

import re
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from unfray.models.lessons import Lesson, OmitField, Quirk

UNKNOWN_WINDOW = 32_768


@dataclass(frozen=True)
class Profile:
    window: int | None = None  # where the model's LangChain package states none
    max_temperature: float | None = None
    quirks: tuple[Lesson, ...] = ()
    reads_cache_marks: bool = False  # it understands `cache_control`
    needs_cache_marks: bool = False  # and caches nothing without it
    responses_api: bool = False  # chat completions offer it no tools, or none with reasoning
    effort_needs_responses_api: bool = False  # they offer it no tools once `reasoning_effort` is set
    max_tokens_field: str | None = None  # if not `max_tokens`
    window_field: str | None = None  # the client's field that sets the server's window
    options_are_fields: bool = False  # the client reads sampling options from the model object, not from a call

    def __or__(self, other: "Profile") -> "Profile":
        stated = {each.name: value for each in fields(self) if (value := getattr(other, each.name))}
        return replace(replace(self, **stated), quirks=(*self.quirks, *other.quirks))


_FIXED_SAMPLING = (OmitField("temperature"), OmitField("top_p"), OmitField("top_k"))
_FIXED_PENALTIES = (OmitField("presence_penalty"), OmitField("frequency_penalty"))
_VERSION_POINT = re.compile(r"(?<=\d)[-_p](?=\dv?(?![\da-z]))")  # hosts write 2.5 as 2-5, 2_5 or 2p5

# Every row that matches the start of a word in the name applies. A later row overrides an earlier one.
_FAMILIES = {
    r"claude": Profile(
        window=200_000,
        max_temperature=1,
        quirks=(Quirk.BOUND_REASONING,),
        reads_cache_marks=True,
        needs_cache_marks=True,
    ),
    r"claude-([a-z]{1,12}-)?(4\.[7-9]|[5-9])\b": Profile(quirks=_FIXED_SAMPLING),
    r"deepseek-r1": Profile(window=64_000),
    r"deepseek-(chat|reasoner|flash|v[3-9])": Profile(window=128_000),
    r"deepseek-(reasoner|flash|v[4-9])": Profile(quirks=(Quirk.NEEDS_REASONING,)),
    r"gemini-": Profile(window=1_000_000, quirks=(Quirk.TYPED_ITEMS,)),
    r"glm-(4\.[5-9]|[5-9]|4-(plus|air(?!x)|flash|long))": Profile(window=128_000),
    r"glm-(4\.[6-9]|[5-9](\.\d)?)(?![\d.v])": Profile(window=200_000),
    r"glm-4\.5v": Profile(window=64_000),
    r"(chat)?gpt-(4o|4\.1|4-turbo|5)": Profile(window=128_000),
    r"gpt-[5-9](?!.{0,4}-chat)": Profile(window=272_000),
    r"gpt-5\.[45]": Profile(effort_needs_responses_api=True),
    r"gpt-(5\.[6-9]|[6-9]|5.{0,4}-(pro|codex))": Profile(responses_api=True),
    r"(?<!-)(o[134](?!-mini|-preview)\b|o[34]-mini|codex-mini)": Profile(window=200_000),
    r"(?<!-)(o[134](-mini)?-(pro|deep-research)|codex-mini)": Profile(responses_api=True),
    r"grok-([3-9]|code)": Profile(window=131_072),
    r"kimi-(k|latest|for-coding)": Profile(window=131_072),
    r"kimi-k2": Profile(quirks=(Quirk.NAMED_IDS,)),
    r"kimi-k(2\.[5-9]|[3-9]|2-thinking)": Profile(window=262_144, quirks=(Quirk.NEEDS_REASONING,)),
    # Moonshot's own API limits sampling. Other hosts of the weights do not, and put the maker before the name.
    r"^kimi-": Profile(max_temperature=1),
    r"^kimi-k(2\.[5-9]|[3-9])": Profile(quirks=(*_FIXED_SAMPLING, *_FIXED_PENALTIES)),
    r"minimax-m[2-9]": Profile(window=196_608, quirks=(Quirk.INLINE_REASONING,)),
    r"(mis|mix|minis|magis|codes|devs|pix|vox)tral": Profile(
        max_temperature=1.5,
        quirks=(Quirk.SHORT_IDS, Quirk.NO_USER_AFTER_TOOL, Quirk.NO_REASONING_FIELDS),
    ),
    r"mistral-(large|medium|small)-(latest|25(0[3-9]|1)|2[6-9]|3\.\d)|(minis|devs|pix)tral-": Profile(window=128_000),
    r"qwen[\d.]{0,4}-(plus|turbo|flash|long)|qwen[3-9][\d.]{0,3}-(max|(coder|vl)-(plus|flash))": Profile(
        window=128_000,
        reads_cache_marks=True,
    ),
}
_OLLAMA = Profile(window=4096)  # it cuts longer prompts silently, unless it is set up for more
_SERVERS = {  # by the end of the host's name, or by the port
    "api.openai.com": Profile(quirks=(Quirk.COMPLETION_TOKENS,)),
    "aliyuncs.com": Profile(quirks=(Quirk.AUDIO_AS_URL,)),
    ":11434": _OLLAMA,
}
_CLIENTS = {
    "anthropic": Profile(reads_cache_marks=True),
    "mistralai": Profile(max_temperature=1.5, quirks=(Quirk.SHORT_IDS, Quirk.NO_USER_AFTER_TOOL)),
    "ollama": _OLLAMA | Profile(max_tokens_field="num_predict", window_field="num_ctx", options_are_fields=True),
}


def profile_of(model: Any) -> Profile:
    return _profile(name_of(model).lower(), urlsplit(address_of(model)).netloc, clients_of(model))


def client_profile(client: str) -> Profile:
    return _CLIENTS.get(client, Profile())


def window_of(model: Any) -> int:
    """The model's context window, as far as it is known."""
    profile = profile_of(model)
    chosen = profile.window_field and getattr(model, profile.window_field, None)
    stated = (getattr(model, "profile", None) or {}).get("max_input_tokens")
    return int(chosen or stated or profile.window or UNKNOWN_WINDOW)


def name_of(model: Any) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", None) or type(model).__name__)


def address_of(model: Any) -> str:
    """The model's base URL, without the parts that may hold a secret."""
    url = getattr(getattr(model, "root_client", None), "base_url", None) or getattr(model, "base_url", None)
    parts = urlsplit(str(url or ""))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" if url else ""


def clients_of(model: Any) -> tuple[str, ...]:
    """The LangChain packages that the model's class comes from, such as `anthropic` for langchain-anthropic."""
    packages = dict.fromkeys(kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    names = (package.removeprefix("langchain_") for package in packages if package.startswith("langchain_"))
    return tuple(name for name in names if name != "core")


@lru_cache(maxsize=256)
def _profile(name: str, host: str, clients: tuple[str, ...]) -> Profile:
    rows = _family_rows(name)
    rows += [row for ending, row in _SERVERS.items() if host.endswith(ending)]
    rows += map(client_profile, clients)
    profile = Profile()
    for row in rows:
        profile |= row
    if not {"anthropic", "openai"} & set(clients):  # other libraries have no place for the marks
        return replace(profile, reads_cache_marks=False, needs_cache_marks=False)
    return profile


def _family_rows(name: str) -> list[Profile]:
    if "distill" in name:  # it is named after the model that taught it
        return []
    name = _VERSION_POINT.sub(".", name)
    return [row for pattern, row in _FAMILIES.items() if re.search(rf"\b(?:{pattern})", name)]
