"""A script that plays any part in the making of a book, with nonsense of a chosen length."""

import json
import random
import re
from collections.abc import Callable
from typing import Any

from unfray.text import is_chinese


def author(share: float = 1.0, *, most: int | None = None) -> Callable[[Any], str]:
    """For either fake. It writes `share` of the length that it is asked for, and never more than `most`."""
    chance = random.Random(0)

    def words(count: int, chinese: bool) -> str:
        made = [
            chr(chance.randrange(0x4E00, 0x5E00)) if chinese else "".join(chance.choices("aeioklmnrst", k=4)) + " "
            for _ in range(count)
        ]
        stop = "。" if chinese else ". "
        return "".join("".join(made[at : at + 12]).strip() + stop for at in range(0, count, 12)).strip()

    def answer(request: Any) -> str:
        sent = request["messages"] if isinstance(request, dict) else [{"content": m.text} for m in request]
        prompt, chinese = sent[1]["content"], is_chinese(sent[0]["content"])
        if size := re.search(r"in about (\d+) words|约(\d+)字", prompt.rpartition("\n")[2]):
            return words(min(round(share * int(size[1] or size[2])), most or 10**9), chinese)

        def entry() -> dict[str, str]:
            return {"title": words(3, chinese).strip(".。"), "summary": words(24, chinese)}

        def person() -> dict[str, str]:
            return {"name": "Ash", "description": words(8, chinese), "relations": words(4, chinese)}

        if "\nunclear" in prompt:  # which kind of book
            return json.dumps({"kind": "tutorial"})
        if "\nnew_book" in prompt:  # what a message wants
            return json.dumps({"wish": "next", "chapter": 0})
        if lines := re.search(
            r"(?:these lines is: |各是什么：)((?:line_\d+(?:, )?)+)", prompt
        ):  # of an unclear outline
            return json.dumps(dict.fromkeys(lines[1].split(", "), "chapter"))
        if re.search(r"affected(?:: the numbers|：依赖)", prompt):  # every later passage that code has found
            return json.dumps({"affected": [int(number) for number in re.findall(r"(?m)^(\d+)\. ", prompt)]})
        if changed := re.search(r"(?:leave the others out:|不用改的不要列出。内容用中文写。)\n(\d+)\.", prompt):
            return json.dumps({"title": "", "chapters": [entry() | {"number": int(changed[1])}]}, ensure_ascii=False)
        if not (span := re.search(r"Give chapters (\d+) to (\d+)|给出第(\d+)章到第(\d+)章", prompt)):
            notes = entry() | {"facts": [words(12, chinese)], "opened": [words(8, chinese)]}
            people = {"people": [person()]} if re.search(r"people(?:: its main|：本章)", prompt) else {}
            return json.dumps(notes | people, ensure_ascii=False)
        first, last = map(int, filter(None, span.groups()))
        nested = re.search(r"(\d{1,4})(?: sections|个小节)", prompt)
        chapters = [
            entry() | {"number": number, "sections": [entry() for _ in range(int(nested[1]) if nested else 0)]}
            for number in range(first, last + 1)
        ]
        cast = [] if nested else [person()]
        return json.dumps({"title": entry()["title"], "characters": cast, "chapters": chapters}, ensure_ascii=False)

    return answer
