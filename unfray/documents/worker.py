"""The process that reads one document from standard input. It prints the `Document`, or a reason, as JSON."""

import json
import sys
from contextlib import suppress

from unfray.documents.document import MAX_CHARACTERS, Document, Unreadable, format_of

MAX_MEMORY = 2**30


def main() -> None:
    _limit_memory()
    try:
        print(json.dumps(_read(sys.stdin.buffer.read())))
    except Unreadable as reason:
        print(json.dumps(str(reason)))


def _read(data: bytes) -> Document:
    if format_of(data) == "pdf":
        from unfray.documents.pdf import read
    else:
        from unfray.documents.word import read
    document = read(data)
    if len(document.text) > MAX_CHARACTERS:
        raise Unreadable(f"has more than {MAX_CHARACTERS:,} characters. Split it.")
    return document


def _limit_memory() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # macOS refuses this limit, and a lower one may be set already
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    main()
