"""The memory that `unfray threads import` takes for a large export, in ChatGPT's format and zipped as it comes.

Run: python benchmarks/large_import.py [--megabytes 500] [--conversations 5000]
The export is made up here: half Chinese and half English, with words as unevenly frequent as a language's.
"""

import argparse
import itertools
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

MESSAGES = 40  # in a conversation

chance = random.Random(0)
ENGLISH = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) + " " for _ in range(30_000)]
CHINESE = ["".join(chr(chance.randrange(0x4E00, 0x5B00)) for _ in range(2)) for _ in range(30_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, 30_001)))


def conversation(number: int, size: int) -> dict[str, Any]:
    words, stop, width = (CHINESE, "。", 12.5) if number % 2 else (ENGLISH, ". ", 6.7)  # bytes a word, as escaped
    began, mapping = 1_700_000_000 + 3600 * number, {}
    for at in range(MESSAGES):
        count = round((size / MESSAGES - 290) * (1.8 if at % 2 else 0.2) / width / 12)
        text = "".join("".join(chance.choices(words, cum_weights=WEIGHTS, k=12)) + stop for _ in range(count))
        message = {
            "id": f"n{at}",
            "author": {"role": "assistant" if at % 2 else "user"},
            "create_time": began + at,
            "content": {"content_type": "text", "parts": [text]},
        }
        mapping[f"n{at}"] = {"id": f"n{at}", "parent": f"n{at - 1}" if at else None, "message": message}
    return {"id": f"c{number}", "title": f"Chat {number}", "mapping": mapping, "current_node": f"n{MESSAGES - 1}"}


def main(megabytes: int, conversations: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export, db = Path(folder, "export.zip"), Path(folder, "threads.db")
        with zipfile.ZipFile(export, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("conversations.json", "w") as file:
                for number in range(conversations):
                    text = json.dumps(conversation(number, megabytes * 10**6 // conversations))
                    file.write(f"{',' if number else '['}{text}".encode())
                file.write(b"]")
            print(f"The export unpacks to {archive.infolist()[0].file_size / 10**6:.0f} MB")
        command = [sys.executable, "-m", "unfray", "threads", "import", export, "--db", db, "--user-id", "mei"]
        for name in ("First import", "The same again"):
            began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
            took = f"{time.perf_counter() - began:.0f} s, {used.ru_utime - before.ru_utime:.0f} s of CPU"
            print(f"{name}: {took}; peak memory so far {used.ru_maxrss * 1024 / 10**6:.0f} MB", flush=True)
        print(f"The database has {db.stat().st_size / 10**6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--conversations", type=int, default=5000)
    given = parser.parse_args()
    main(given.megabytes, given.conversations)
