"""From a name and the settings to a chat model."""

import importlib
import logging
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr, ValidationError

from unfray.errors import ConfigError
from unfray.models import embedded
from unfray.models.compatible import TIMEOUT, CompatibleChat
from unfray.models.connections import clients
from unfray.models.profiles import client_profile
from unfray.settings import Settings, refuse_unread_address, settings

_PROVIDERS = {
    "anthropic": ("langchain_anthropic", "ChatAnthropic"),
    "azure_openai": ("langchain_openai", "AzureChatOpenAI"),
    "bedrock_converse": ("langchain_aws", "ChatBedrockConverse"),
    "cohere": ("langchain_cohere", "ChatCohere"),
    "deepseek": ("langchain_deepseek", "ChatDeepSeek"),
    "fireworks": ("langchain_fireworks", "ChatFireworks"),
    "google_genai": ("langchain_google_genai", "ChatGoogleGenerativeAI"),
    "google_vertexai": ("langchain_google_vertexai", "ChatVertexAI"),
    "groq": ("langchain_groq", "ChatGroq"),
    "mistralai": ("langchain_mistralai", "ChatMistralAI"),
    "ollama": ("langchain_ollama", "ChatOllama"),
    "together": ("langchain_together", "ChatTogether"),
    "xai": ("langchain_xai", "ChatXAI"),
}

log = logging.getLogger("unfray")


def chat_model(
    model: str | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    context_window: int | None = None,
    tool_calling: Literal["native", "prompt"] | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    extra_body: dict[str, Any] | None = None,
    **options: Any,
) -> BaseChatModel:
    """A chat model by name. What is not given comes from the settings; with no name at all, the embedded one runs.

    The name is a model of an OpenAI-compatible server, a GGUF file, or `provider:model`. With
    `tool_calling="prompt"`, tools are described in the prompt and calls are read from the text.
    Further options, such as `timeout` or `top_p`, go to the model's class.
    """
    if context_window is not None and context_window < 128:
        raise ConfigError(f"A context window of {context_window} tokens is too small to use.")
    if tool_calling not in (None, "native", "prompt"):
        raise ConfigError(f"tool_calling must be 'native' or 'prompt', not {tool_calling!r}.")
    if stray := options.keys() & {"url", "api_base", "api_url", "host", "openai_api_base"}:  # the key would go astray
        raise ConfigError(f"The server's address is base_url=, not {min(stray)}=.")
    key = SecretStr(api_key) if api_key else None
    given = settings(
        model=model, base_url=base_url, api_key=key, context_window=context_window, tool_calling=tool_calling
    )
    sampling = {"temperature": temperature, "max_tokens": max_tokens, "extra_body": extra_body}
    options |= {name: value for name, value in sampling.items() if value is not None}
    made: BaseChatModel
    try:
        if not given.model or embedded.is_embedded(given.model):
            made = _embedded(given, options)
        elif given.model.partition(":")[0] in _PROVIDERS and ":" in given.model:
            own = {"base_url": base_url, "api_key": api_key}  # OpenAI's settings are not this provider's
            made = _from_package(given, options | {name: value for name, value in own.items() if value})
        else:
            made = _compatible(given, options)
    except ValidationError as error:  # its own text would quote the key
        first = error.errors()[0]
        raise ConfigError(f"Cannot set up the model: {' '.join([*map(str, first['loc']), first['msg']])}.") from None
    made.profile = made.profile or {}
    if given.context_window:
        made.profile = made.profile | {"max_input_tokens": given.context_window}
    if given.tool_calling:
        made.profile = made.profile | {"tool_calling": given.tool_calling == "native"}
    return made


def _compatible(given: Settings, options: dict[str, Any]) -> CompatibleChat:
    key = given.api_key.get_secret_value().strip() if given.api_key else ""
    if not key.isascii() or not key.isprintable():
        raise ConfigError("The API key holds characters that no key has. Copy it again.")
    if not given.base_url:
        refuse_unread_address()
    if not key and not given.base_url:
        raise ConfigError(f"{given.model} needs a server: set OPENAI_BASE_URL, or OPENAI_API_KEY for OpenAI's own.")
    defaults: dict[str, Any] = {"timeout": TIMEOUT, "max_retries": 0, "stream_usage": True}
    name = str(given.model).removeprefix("openai:")
    if given.base_url:
        defaults |= {"base_url": _checked(given.base_url), "use_responses_api": False}
    defaults["either_api"] = not options.keys() & {"use_responses_api", "output_version"}
    if not options.get("openai_proxy"):
        defaults |= clients(defaults.get("base_url", "https://"))
    return CompatibleChat(model=name, api_key=SecretStr(key or "none"), **defaults | options)


def _checked(url: str) -> str:
    url = url.strip()
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url.rstrip("/").removesuffix("/chat/completions")
    raise ConfigError("The base URL must look like https://host/v1 or http://localhost:8000/v1.")


def _embedded(given: Settings, options: dict[str, Any]) -> CompatibleChat:
    if not given.model and given.base_url:
        raise ConfigError("A base URL is set but no model is named. Set UNFRAY_MODEL or --model to one that it serves.")
    if not given.model and given.api_key and not embedded.downloaded():
        log.warning(
            "OPENAI_API_KEY is set but no model is named, so the embedded model will run. To use the key instead, "
            "press Ctrl-C and set UNFRAY_MODEL (and OPENAI_BASE_URL, if the key is not OpenAI's)."
        )
    engine = embedded.serve(given.model, given.context_window)
    local = given.model_copy(
        update={"model": engine.name, "base_url": engine.base_url, "api_key": SecretStr(engine.api_key)}
    )
    profile = {"max_input_tokens": engine.window, "tool_calling": engine.native_tools}
    source = embedded.source_of(engine.name)
    sampling = dict(source.sampling)
    defaults = {
        "temperature": sampling.pop("temperature"),
        "max_tokens": engine.window // 4,
        "timeout": 1800,
        "profile": profile,
        "metadata": {"embedded": True, "call_token": source.call_token},
    }
    extra = {name: value for name, value in sampling.items() if name not in options} | options.get("extra_body", {})
    return _compatible(local, defaults | options | {"extra_body": extra or None})


def _from_package(given: Settings, options: dict[str, Any]) -> BaseChatModel:
    name = str(given.model)
    provider, _, model = name.partition(":")
    package, class_name = _PROVIDERS[provider]
    try:
        module = importlib.import_module(package)
    except ImportError:
        raise ConfigError(f"{name} needs its provider's package: pip install {package.replace('_', '-')}") from None
    profile = client_profile(provider)
    if profile.window_field and given.context_window:
        options = {profile.window_field: given.context_window} | options
    if profile.max_tokens_field and "max_tokens" in options:
        options[profile.max_tokens_field] = options.pop("max_tokens")
    made: BaseChatModel = getattr(module, class_name)(model=model, **options)
    return made
