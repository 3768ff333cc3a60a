"""Four public sets of long histories with questions, read into one shape. See docs/benchmarks.md for their sources."""

import json
import lzma
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from unfray.messages import assistant, user


class Case(NamedTuple):
    asked: list[BaseMessage]
    evidence: list[str]
    kind: str
    answer: str = ""


class History(NamedTuple):
    """All that one user has said, oldest first."""

    sessions: list[list[BaseMessage]]
    cases: list[Case]


def at(time: datetime | str) -> dict[str, Any]:
    return {"metadata": {"timestamp": time if isinstance(time, str) else time.isoformat()}}


def longmemeval(folder: Path) -> Iterator[History]:
    def time_of(text: str) -> datetime:
        return datetime.strptime(text, "%Y/%m/%d (%a) %H:%M")

    with lzma.open(folder / "longmemeval/longmemeval_s.json.xz") as file:
        rows = json.load(file)
    for row in rows:
        dated = zip(map(time_of, row["haystack_dates"]), row["haystack_sessions"], strict=True)
        dated = sorted(dated, key=lambda pair: pair[0])
        sessions = [
            [
                (user if turn["role"] == "user" else assistant)(turn["content"], **at(time))
                for turn in turns
                if turn["content"].strip()
            ]
            for time, turns in dated
        ]
        if evidence := [turn["content"] for _, turns in dated for turn in turns if turn.get("has_answer")]:
            asked = user(row["question"], **at(max(time_of(row["question_date"]), dated[-1][0])))
            yield History(
                list(filter(None, sessions)), [Case([asked], evidence, row["question_type"], str(row["answer"]))]
            )


def locomo(folder: Path) -> Iterator[History]:
    kinds = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
    for sample in json.loads((folder / "locomo/conversations.json").read_bytes()):
        talk, sessions, said = sample["conversation"], [], {}
        for session in (name for name in talk if re.fullmatch(r"session_\d+", name)):
            time = datetime.strptime(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in talk[session]:
                build = user if turn["speaker"] == talk["speaker_a"] else assistant
                said[turn["dia_id"]] = build(turn["text"], name=turn["speaker"], **at(time))
            sessions.append([said[turn["dia_id"]] for turn in talk[session]])
        cases = []
        for qa in sample["qa"]:
            ids = {f"D{int(a)}:{int(b)}" for a, b in re.findall(r"D:?(\d+):(\d+)", " ".join(qa["evidence"]))}
            if qa["category"] in kinds and (evidence := [said[each].text for each in ids & said.keys()]):
                cases.append(
                    Case([user(qa["question"], **at(time))], evidence, kinds[qa["category"]], str(qa["answer"]))
                )
        yield History(sessions, cases)


def lifebench(folder: Path) -> Iterator[History]:
    fields = {
        "note": ("title", "content"),
        "push": ("title", "content"),
        "sms": ("contactName", "message_content"),
        "calendar": ("title", "description"),
        "photo": ("caption",),
    }
    with tarfile.open(folder / "lifebench/users.tar.xz") as archive:
        files = {Path(each.name): json.load(file) for each in archive if (file := archive.extractfile(each))}
    for person in sorted({path.parts[0] for path in files}):
        texts, dated = {}, []
        for kind, names in fields.items():
            for record in files[Path(person, "phone_data", f"{kind}.json")]:
                text = "：".join(str(record[name]) for name in names if record.get(name))
                if text.strip() and re.match(r"\d{4}-\d\d-\d\d", record.get("datetime") or ""):
                    texts[kind, str(record["phone_id"])] = text
                    dated.append((record["datetime"], text))
        days = defaultdict(list)
        for time, text in sorted(dated):
            days[time[:10]].append(user(text, **at(time)))
        cases = []
        for qa in files[Path(person, "QA", "QA_clean.json")]:
            named = dict.fromkeys((each.get("type"), str(each.get("id"))) for each in qa.get("evidence") or [])
            if evidence := [texts[key] for key in named if key in texts]:
                options = {
                    each["option"]: each["content"] for each in qa.get("options") or [] if isinstance(each, dict)
                }
                answer = options.get(str(qa["answer"]), str(qa["answer"]))
                cases.append(
                    Case([user(qa["question"], **at("2025-12-31T23:59"))], evidence, qa["question_type"], answer)
                )
        yield History(list(days.values()), cases)


def madial(folder: Path) -> Iterator[History]:
    def rows(name: str) -> list[Any]:
        return [json.loads(line) for line in (folder / "madial" / name).read_text("utf-8").splitlines()]

    memories = {int(key): memory for row in rows("memories.jsonl") for key, memory in row.items()}
    sessions = [
        [user(memory["event"], **at(memory["time"])), assistant("好的，我记住了。")] for memory in memories.values()
    ]
    cases = []
    for row in rows("dialogues.jsonl"):
        turns = [line.strip().partition(":") for line in row["dialogue"][1 : row["test-turn"][0]]]
        asked = [(assistant if who == "<Assistant>" else user)(text.strip('"')) for who, _, text in turns]
        evidence = [memories[each]["event"] for each in row["relevant-id"] if each in memories]
        cases.append(Case(asked, evidence, "follow-up"))
    yield History(sessions, cases)


SETS = {each.__name__: each for each in (longmemeval, locomo, lifebench, madial)}
