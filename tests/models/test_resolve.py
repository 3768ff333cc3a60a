import asyncio
import os
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from genai_prices.data import providers
from langchain_openai import ChatOpenAI

from unfray import UnfrayError, chat_model, create_agent
from unfray.models.profiles import profile_of, window_of

RELAY = {"base_url": "http://localhost:8000/v1"}


def test_sampling_options_reach_the_server_in_the_form_that_all_read(serve, run):
    provider = serve(["ok"])
    model = provider.model(temperature=0.3, max_tokens=77, extra_body={"enable_thinking": False})
    run(create_agent(model), "Hi")
    assert isinstance(model, ChatOpenAI)
    assert provider.requests[0].items() >= {"temperature": 0.3, "max_tokens": 77, "enable_thinking": False}.items()


def test_settings_come_from_a_dotenv_file_and_the_environment_wins(serve, monkeypatch):
    provider = serve(["ok"], api_key="right")
    lines = ["UNFRAY_MODEL=qwen", f"OPENAI_BASE_URL={provider.base_url}/chat/completions", "OPENAI_API_KEY=wrong"]
    Path(".env").write_text("\r\n".join(lines), "utf-8-sig")
    monkeypatch.setenv("OPENAI_API_KEY", "right")
    create_agent().invoke("Hi")
    assert provider.requests[0]["model"] == "qwen"


def test_one_model_serves_one_event_loop_after_another(serve):
    provider = serve(["a", "b", "c"])
    graph = create_agent(provider.model())
    assert [asyncio.run(graph.ainvoke("Hi"))["messages"][-1].text for _ in "abc"] == ["a", "b", "c"]


def test_a_providers_name_resolves_through_its_package():
    assert type(chat_model("anthropic:claude-sonnet-4", api_key="k")).__name__ == "ChatAnthropic"


@pytest.mark.parametrize(
    ("name", "options", "window"),
    [
        ("unheard-of", {"base_url": "http://localhost:8000/v1"}, 32_768),
        ("qwen3:8b", {"base_url": "http://localhost:11434/v1"}, 4096),
        ("qwen-plus", {"base_url": "http://localhost:8000/v1"}, 128_000),
        ("qwen-plus", {"base_url": "http://localhost:8000/v1", "context_window": 5000}, 5000),
        ("qwen3.5-plus", RELAY, 128_000),
        ("Qwen/Qwen3-8B", RELAY, 32_768),
        ("Pro/moonshotai/Kimi-K2.5", RELAY, 262_144),
        ("kimi-k2.5:cloud", {"base_url": "http://localhost:11434/v1"}, 4096),
        ("glm-4.6", RELAY, 200_000),
        ("glm-4.6v", RELAY, 128_000),
        ("glm-4-6-251001", RELAY, 200_000),
        ("glm-4-9b-chat", RELAY, 32_768),
        ("kimi-k2-5", RELAY, 262_144),
        ("accounts/fireworks/models/qwen3p6-plus", RELAY, 128_000),
        ("someone/Qwen3.5-27B-Claude-4.6-Opus-Distilled", RELAY, 32_768),
        ("AIDC-AI/Marco-o1", RELAY, 32_768),
        ("gpt-5", RELAY, 272_000),
        ("gpt-4.1", RELAY, 1_047_576),
        ("us.anthropic.claude-opus-4-1", RELAY, 200_000),
        ("anthropic:claude-sonnet-4", {"api_key": "k"}, 200_000),
        ("ollama:mistral-small-2506", {}, 4096),
        ("ollama:qwen3", {"num_ctx": 9000}, 9000),
    ],
)
def test_the_window_that_is_assumed(name, options, window):
    assert window_of(chat_model(name, **options)) == window


def test_no_declared_window_is_larger_than_a_maintained_catalogue_has_it():
    makers = {"anthropic", "google", "minimax", "mistral", "moonshotai", "openai", "x-ai", "zai", "zhipuai"}
    models = [model for maker in providers if maker.id in makers for model in maker.models if model.context_window]
    # Models that are not for chat, retired ones, and the catalogue's short name for gpt-5.3-chat.
    odd = re.compile(r"tts|live|realtime|transcribe|embedding|decision|gemini-(1\.0|pro$)|gpt-5\.3$")
    models = [model for model in models if not odd.search(model.id)]
    windows = [profile_of(SimpleNamespace(model_name=model.id)).window for model in models]
    declared = [(model, window) for model, window in zip(models, windows, strict=True) if window]
    assert len(declared) > 100
    assert [(model.id, model.context_window) for model, window in declared if window > model.context_window] == []


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        (None, {"base_url": "http://localhost:8000/v1"}, "no model is named"),
        ("qwen", {}, "needs a server"),
        ("qwen", {"base_url": "localhost:8000"}, "must look like"),
        ("qwen", {"api_key": "sk-密钥"}, "Copy it again"),
        ("groq:llama", {}, "pip install langchain-groq"),
        ("missing.gguf", {}, "no model file"),
    ],
)
def test_a_model_that_cannot_work_is_refused_with_the_remedy(name, options, complaint):
    with pytest.raises(UnfrayError, match=complaint):
        chat_model(name, **options)


def test_with_only_a_key_the_user_is_told_how_to_use_it_before_any_download(monkeypatch, caplog):
    def download(*_):
        assert "set UNFRAY_MODEL" in caplog.text
        raise KeyboardInterrupt

    monkeypatch.setattr("unfray.models.embedded.serve", download)
    with pytest.raises(KeyboardInterrupt):
        chat_model(api_key="sk-something")


def test_an_address_under_another_name_is_refused_before_the_key_can_go_to_openai():
    with pytest.raises(UnfrayError, match="base_url=, not url="):
        chat_model("qwen-plus", url="http://localhost:1/v1", api_key="secret")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_opens_connections_of_its_own(serve):
    model = serve(lambda _: threading.current_thread().name).model()  # the server has a thread for each connection
    parents = model.invoke("Hi").text
    if not (child := os.fork()):
        os._exit(model.invoke("Hi").text == parents)
    assert os.waitpid(child, 0)[1] == 0
    assert model.invoke("Hi").text == parents
