"""Reading a document in a process of its own, so that no file can crash this one, hang it or fill its memory."""

import hashlib
import json
import subprocess
import sys

from unfray.cache import LRUCache
from unfray.documents.document import MAX_BYTES, Document, format_of
from unfray.errors import InputError

MAX_SECONDS = 30

_results: LRUCache[Document | str] = LRUCache(1024, max_bytes=50_000_000)  # a string says why there is no text


def read_document(data: bytes, name: str) -> Document:
    """The text of data that `format_of` knows, or an InputError that says why there is none. It blocks."""
    key = hashlib.sha256(data).digest()
    if (result := _results.get(key)) is None:
        result = _extract(data)
        _results.put(key, result, sys.getsizeof(result if isinstance(result, str) else result.text))
    if isinstance(result, str):
        raise InputError(f"{name} {result}")
    return result


def forget() -> None:
    """Empty the cache, which holds the texts themselves."""
    _results.clear()


def _extract(data: bytes) -> Document | str:
    if (kind := format_of(data)) == "doc":
        return "is in Word's old .doc format. Save it as .docx or PDF."
    if kind == "encrypted":
        return "is encrypted. Save a copy without the password."
    if len(data) > MAX_BYTES:
        return f"is larger than {MAX_BYTES // 10**6} MB. Split it."
    command = [sys.executable, "-P", "-m", "unfray.documents.worker"]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        return f"takes more than {MAX_SECONDS} seconds to read. Split it, or save it as text."
    if done.returncode:
        return "is damaged, or takes more than 1 GB of memory to read. Save it again, or split it."
    result = json.loads(done.stdout.splitlines()[-1])
    return result if isinstance(result, str) else Document(*result)
