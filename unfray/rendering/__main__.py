"""A worker process: for each line of JSON that it reads, it writes one. It exits if a text takes too long."""

import faulthandler
import json
import os
import signal
import sys
from pathlib import Path

from unfray.rendering.render import render


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then closes our input
    with Path(os.devnull).open("w") as nowhere:
        for line in sys.stdin.buffer:
            text, simple, seconds = json.loads(line)
            # This timer also ends a regular expression, which holds Python's global lock.
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            answer = json.dumps(render(text, simple=simple), separators=(",", ":"))
            faulthandler.cancel_dump_traceback_later()
            print(answer, flush=True)


if __name__ == "__main__":
    main()
