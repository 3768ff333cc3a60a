"""An embedding model that runs in this process, through fastembed."""

import logging
import os
from contextlib import suppress
from functools import cache

from langchain_core.embeddings import Embeddings

from unfray.errors import Fault, ModelError, missing_extra

MULTILINGUAL, ENGLISH = "Qdrant/paraphrase-multilingual-MiniLM-L12-v2-onnx-Q", "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = {MULTILINGUAL: "model_optimized.onnx", ENGLISH: "onnx/model.onnx"}
_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")

log = logging.getLogger("unfray")


class _Local(Embeddings):
    def __init__(self, name: str, folder: str) -> None:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        self.model = f"unfray/{name}"
        TextEmbedding.add_custom_model(self.model, PoolingType.MEAN, True, ModelSource(hf=name), 384, _WEIGHTS[name])
        self._engine = TextEmbedding(self.model, cache_dir=folder, specific_model_path=folder)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [vector.tolist() for vector in self._engine.embed(texts, batch_size=8)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


@cache
def local_embeddings() -> Embeddings:
    """A multilingual model (0.2 GB), fetched once; or an English one, where that cannot be had."""
    for switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):  # each is read when its package is imported
        os.environ.setdefault(switch, "1")
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("Recall by meaning", "semantic") from None
    onnxruntime.disable_telemetry_events()
    name, folder = _fetch()
    if name == ENGLISH:
        log.warning("Using all-MiniLM-L6-v2 for meaning, which knows only English. Keywords work in any language.")
    return _Local(name, folder)


def _fetch() -> tuple[str, str]:
    from huggingface_hub import hf_hub_download

    for offline in (True, False):
        for name, weights in _WEIGHTS.items():
            with suppress(Exception):  # the Hub's client and its HTTP library share no narrower base
                paths = [hf_hub_download(name, file, local_files_only=offline) for file in (*_SETTINGS, weights)]
                return name, paths[0].removesuffix(_SETTINGS[0])
    raise ModelError(
        "Could not fetch an embedding model. Check the network, or set HF_ENDPOINT to a mirror.", Fault.CONNECTION
    )
