"""Runs llama.cpp's server inside this process, on a loopback port with a random key."""

import atexit
import ctypes
import gc
import json
import os
import secrets
import socket
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from types import ModuleType
from typing import Any, cast
from urllib.parse import urlsplit

from unfray.errors import ConfigError, ModelError

DEFAULT_WINDOW = 8192

_HOST = "127.0.0.1"
_EXIT_WAIT = 15


@dataclass(frozen=True)
class Engine:
    """An OpenAI-compatible server that runs until the process ends."""

    base_url: str
    api_key: str = field(repr=False)
    name: str
    window: int
    native_tools: bool


def load_library() -> ModuleType:
    try:
        import xllamacpp
    except (ImportError, OSError) as error:
        raise ConfigError(
            f"The embedded engine does not load here ({error}). Set OPENAI_BASE_URL and UNFRAY_MODEL to use a model "
            "server, or install xllamacpp. It has wheels for Linux, x64 Windows and macOS 13 or later; "
            "elsewhere pip compiles it."
        ) from error
    return cast(ModuleType, xllamacpp)


def start(path: Path, name: str, window: int | None) -> Engine:
    """Load a GGUF file. The window is at most the one that the model was trained with."""
    xllamacpp = load_library()
    key = secrets.token_urlsafe()
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.port, params.api_keys, params.ui = [_HOST], 0, [key], False
    params.n_ctx = window or DEFAULT_WINDOW
    params.n_batch = params.n_ubatch = 64  # A cancelled request is noticed only between batches.
    params.cache_ram_mib = 1024
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.warmup = False
    params.verbosity = -1
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise ModelError(
            f"Could not load {path}: it is damaged, is not a GGUF model, or needs more memory than is free. "
            "Delete or replace the file, or set a smaller UNFRAY_CONTEXT_WINDOW."
        ) from error

    url = f"{server.listening_address}/v1"
    atexit.register(_stop, [server], url, key, os.getpid())
    facts = _get(url, key, "/props", timeout=60)
    window = facts["default_generation_settings"]["n_ctx"]
    return Engine(url, key, name, min(window, params.n_ctx), facts["chat_template_caps"]["supports_tools"])


def _stop(holder: list[object], url: str, key: str, owner: int) -> None:
    """Free the server by dropping the last reference to it, unless that would hang."""
    server = holder.pop()
    idle = False
    try:
        idle = os.getpid() == owner and _drain(url, key)
    finally:
        if not idle:  # Its destructor never returns in mid-request or in a forked child.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(server))


def _drain(url: str, key: str) -> bool:
    """End the requests that were left running, since exiting in the middle of one can crash."""
    deadline = time.monotonic() + _EXIT_WAIT
    with suppress(OSError, HTTPException):
        while any(slot["is_processing"] for slot in _get(url, key, "/slots", _EXIT_WAIT)):
            if time.monotonic() > deadline:
                return False
            _hang_up(urlsplit(url).port)
            time.sleep(0.05)
        return True
    return False


def _hang_up(port: int | None) -> None:
    """Close this process's connections to the server, which has no other way to cancel a request."""
    threading.excepthook = lambda _: None  # Only daemon threads are left to notice, and they end with us.
    for item in gc.get_objects():
        with suppress(OSError):
            if issubclass(type(item), socket.socket) and item.getpeername() == (_HOST, port):
                item.shutdown(socket.SHUT_RDWR)


def _get(url: str, key: str, route: str, timeout: float) -> Any:
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=timeout)) as connection:
        connection.request("GET", route, headers={"Authorization": f"Bearer {key}"})
        return json.load(connection.getresponse())
