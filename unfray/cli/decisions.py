"""Asking the person at the terminal whatever a run has paused for."""

import json
import sys
from contextlib import suppress
from typing import Any

from unfray.cli.screen import note
from unfray.messages.marks import as_json


def question_type(question: Any) -> str | None:
    return question.get("type") if isinstance(question, dict) else None


def decide(question: Any) -> Any:
    if question_type(question) and (error := question.get("error")):  # of the answer before
        note(str(error), "red")
    match question_type(question):
        case "approval":
            return _approval(question)
        case "instruction":
            label = "Your instruction, or Enter to go on" if question["optional"] else "Instruction, or <TASK_DONE>"
            return _input(label)
        case "choice":
            for number, option in enumerate(question["options"], 1):
                note(f"[{number}] {option}\n", "")
            return _input(f"Which one? 1 to {len(question['options'])}")
    return _input(question if isinstance(question, str) else as_json(question))  # a tool's own interrupt


def _approval(question: dict[str, Any]) -> Any:
    note(f"{question['tool']} {json.dumps(question['args'], ensure_ascii=False, indent=2)}", "yellow")
    while True:
        word, _, reason = _input("Run it? [y]es, [n]o (a reason may follow) or [e]dit").partition(" ")
        if word.lower() in ("y", "yes", "是"):
            return "approve"
        if word.lower() in ("n", "no", "否"):
            return {"type": "reject", "reason": reason}
        if word.lower() in ("e", "edit"):
            with suppress(ValueError):
                args = json.loads(_input("Arguments", as_json(question["args"])))
                if isinstance(args, dict):
                    return {"type": "edit", "args": args}
            note("That is not a JSON object.", "red")


def _input(label: str, default: str = "") -> str:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    try:
        return PromptSession[str](output=create_output(sys.stderr)).prompt(f"{label}: ", default=default).strip()
    except EOFError:
        raise KeyboardInterrupt from None
