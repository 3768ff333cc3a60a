"""The models that unfray can fetch: their files, and the sampling that their makers advise."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from unfray.errors import ModelError

QWEN = "Qwen/Qwen3-1.7B-GGUF"
GRANITE = "ibm-granite/granite-3.3-2b-instruct"
SMOLLM = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_CONFIGS = ("config.json", "tokenizer.json", "tokenizer_config.json")


class CutOffError(ModelError):
    """A download began well and then stopped, so the next run should resume it."""


class Source(NamedTuple):
    files: tuple[str, ...] = ()  # one GGUF file, or a checkpoint to convert
    sampling: Mapping[str, Any] = {"temperature": 0}
    call_token: str | None = None  # what opens a call, if the model needs examples of when to make one


# llama.cpp has a min_p by default, which none of the makers use.
_SMOLLM = Source((*_CONFIGS, "model.safetensors"), {"temperature": 0.2, "top_p": 0.9, "min_p": 0})
SOURCES = {
    QWEN: Source(
        ("Qwen3-1.7B-Q8_0.gguf",),
        {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "min_p": 0, "presence_penalty": 1.5},
    ),
    GRANITE: Source(
        (*_CONFIGS, "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
        call_token="<|tool_call|>",
    ),
    SMOLLM: _SMOLLM,
    "HuggingFaceTB/SmolLM2-360M-Instruct": _SMOLLM,
    "HuggingFaceTB/SmolLM2-135M-Instruct": _SMOLLM,
}


def source_of(name: str) -> Source:
    """The defaults, for a file of the user's own."""
    return SOURCES.get(name, Source())
