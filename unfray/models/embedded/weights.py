"""The GGUF files of the models that unfray fetches, in the user's cache folder."""

import logging
import os
import shutil
from pathlib import Path

import platformdirs

from unfray.errors import Fault, ModelError, UnfrayError
from unfray.models.embedded.sources import SOURCES

log = logging.getLogger("unfray")


def location(name: str) -> Path:
    """Where the model's file goes. It is there whole or not at all."""
    stem = name.partition("/")[2].removesuffix("-GGUF")
    return platformdirs.user_cache_path("unfray") / "models" / f"{stem}.gguf"


def fetch(name: str) -> Path:
    """The model's file, downloaded and converted first if it is not here yet."""
    path = location(name)
    try:
        if not path.exists():
            _build_once(name, path)
    except UnfrayError:
        raise
    except Exception as error:  # The Hub client, its HTTP library and numpy share no narrower base.
        raise ModelError(f"Could not fetch {name}{_explain(error, path.parent)}", Fault.CONNECTION) from error
    return path


def _build_once(name: str, path: Path) -> None:
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.warning("Waiting for another process to finish fetching %s.", name)
        held = lock.acquire()
    with held:
        if not path.exists():
            _build(name, path)


def _build(name: str, path: Path) -> None:
    """Work in a folder of its own, which the next run takes over if this one is cut off."""
    from unfray.models.embedded.convert import convert
    from unfray.models.embedded.download import download

    work = path.with_suffix(".partial")
    work.mkdir(exist_ok=True)
    files = download(name, SOURCES[name].files, work)
    ready = work / "model.gguf"
    if len(files) > 1:
        log.warning("Converting %s to GGUF, which is done once.", name)
        convert(files, ready)
    else:
        (file,) = files.values()
        if file.parent == work:
            shutil.move(file, ready)
        else:  # it belongs to the user's Hub cache
            shutil.copyfile(file, ready)
    with ready.open("r+b") as written:
        os.fsync(written.fileno())
    ready.replace(path)
    shutil.rmtree(work, ignore_errors=True)


def _explain(error: Exception, folder: Path) -> str:
    if isinstance(error, OSError) and error.errno:
        return f" into {folder} ({error.strerror}). Make sure that the folder is writable and has 8 GB free."
    status = getattr(getattr(error, "response", None), "status_code", None)
    reason = f"HTTP {status}" if status else str(error).strip().partition("\n")[0] or type(error).__name__
    return f" ({reason}). Check the network, set HF_ENDPOINT to a mirror, or set UNFRAY_MODEL to a GGUF file."
