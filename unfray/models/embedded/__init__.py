"""A real model that runs in this process, for use with no key and no server."""

import logging
import threading
from pathlib import Path

from unfray.errors import ConfigError, ModelError
from unfray.models.embedded.engine import Engine, load_library, start
from unfray.models.embedded.sources import GRANITE, QWEN, SMOLLM, SOURCES, CutOffError, source_of
from unfray.models.embedded.weights import fetch, location

__all__ = ["Engine", "downloaded", "is_embedded", "serve", "source_of"]

log = logging.getLogger("unfray")

_engines: dict[tuple[str | None, int | None], Engine] = {}
_lock = threading.RLock()


def is_embedded(name: str) -> bool:
    """Whether `name` is a GGUF file or a model that unfray can fetch."""
    return name in SOURCES or name.lower().endswith(".gguf")


def downloaded() -> Path | None:
    """The default model's file, if it is already here."""
    return next((path for path in map(location, [QWEN, GRANITE, SMOLLM]) if path.exists()), None)


def serve(name: str | None = None, window: int | None = None) -> Engine:
    """The running engine for a model, which the first call fetches and loads."""
    if window is not None and window < 1:
        raise ConfigError(f"The context window must be a positive number of tokens, not {window}.")
    with _lock:
        if (name, window) not in _engines:
            _engines[name, window] = start(_find(name), name, window) if name else _serve_default(window)
        return _engines[name, window]


def _serve_default(window: int | None) -> Engine:
    if downloaded() in (None, location(QWEN)):
        try:
            return serve(QWEN, window)
        except CutOffError:
            raise  # A moment's bad network should not settle the user on the weaker model.
        except ModelError as error:
            log.info("%s", error)
    if location(GRANITE).exists():
        return serve(GRANITE, window)
    engine = serve(SMOLLM, window)
    log.warning(
        "Using SmolLM2-1.7B, which is small and mainly English. For Chinese (要用中文), set UNFRAY_MODEL=%s (5 GB).",
        GRANITE,
    )
    return engine


def _find(name: str) -> Path:
    if name in SOURCES:
        load_library()  # before gigabytes are fetched for it
        return fetch(name)
    if not is_embedded(name):
        raise ConfigError(f"{name} cannot run embedded. Name a .gguf file or one of {', '.join(SOURCES)}.")
    path = Path(name).expanduser()
    if not path.is_file():
        raise ConfigError(f"There is no model file at {path}. Check the path, or unset UNFRAY_MODEL.")
    return path
