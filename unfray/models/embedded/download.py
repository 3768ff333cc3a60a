"""Downloads files from the Hugging Face Hub, or the mirror in HF_ENDPOINT, resuming where it stopped."""

import hashlib
import logging
import os
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import constants, get_session, hf_hub_url, try_to_load_from_cache
from huggingface_hub.file_download import http_get

from unfray.errors import Fault
from unfray.models.embedded.sources import CutOffError

log = logging.getLogger("unfray")


class _Remote(NamedTuple):
    etag: str
    size: int | None


def download(repo: str, names: tuple[str, ...], folder: Path) -> dict[str, Path]:
    """The files by name: from the user's Hub cache if it has them all, else fetched into `folder`."""
    found = {name: try_to_load_from_cache(repo, name) for name in names}
    cached = {name: Path(path) for name, path in found.items() if isinstance(path, str)}
    if len(cached) == len(names):
        return cached
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    urls = {name: hf_hub_url(repo, name, endpoint=endpoint) for name in names}
    facts = {name: _describe(url) for name, url in urls.items()}
    size = sum(fact.size or 0 for fact in facts.values())
    log.warning("Downloading %s (%s) to %s. Later runs need no network.", repo, _human(size), folder.parent)
    # Named by content, so that one version of a file is never resumed with another.
    paths = {name: folder / _digest(f"{name} {fact.etag}") for name, fact in facts.items()}
    for stale in set(folder.iterdir()) - set(paths.values()):
        stale.unlink()
    for name, path in paths.items():
        _resume(urls[name], path, facts[name].size)
        _verify(path, facts[name].etag)
    return paths


def _describe(url: str) -> _Remote:
    """The Hub client's own call for this would also send its telemetry."""
    as_it_is = {"Accept-Encoding": "identity"}
    response = get_session().head(url, headers=as_it_is, follow_redirects=True, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    response.raise_for_status()
    linked = (each.headers.get("X-Linked-Etag") for each in response.history)  # of a large file, which lies elsewhere
    etag, size = next(filter(None, linked), response.headers.get("ETag", "")), response.headers.get("Content-Length")
    return _Remote(etag.removeprefix("W/").strip('"'), int(size) if size else None)


def _resume(url: str, path: Path, size: int | None) -> None:
    name = url.rpartition("/")[2]
    with path.open("ab") as file:
        if size is None or file.tell() > size:
            file.seek(file.truncate(0))
        start = file.tell()
        try:
            http_get(url, file, resume_size=start, expected_size=size, displayed_filename=name)
        except Exception as error:
            if file.tell() <= start:
                raise
            reason = error.strerror if isinstance(error, OSError) and error.strerror else "connection lost"
            message = f"The download of {name} stopped after {_human(file.tell())} ({reason})."
            raise CutOffError(f"{message} Run again to resume it.", Fault.CONNECTION) from error


def _verify(path: Path, etag: str) -> None:
    """Check a large file against its tag, which on the Hub is its SHA-256."""
    if len(etag) != 64:
        return
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest != etag:
        path.unlink()
        raise ValueError("the download arrived damaged")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _human(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
