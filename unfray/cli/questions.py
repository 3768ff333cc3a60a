"""Asking the person at the terminal whatever a run has paused for."""

import json
import sys
from contextlib import suppress
from typing import Any

from langgraph.types import Interrupt

from unfray.cli.screen import note
from unfray.messages.marks import as_json
from unfray.runtime.asking import ApprovalQuestion, question_of


def ask_person(pause: Interrupt) -> Any:
    if question := question_of(pause):
        if error := question.get("error"):
            note(error, "red")
        if question["type"] == "approval":
            return _approval(question)
        if question["type"] == "instruction":
            label = "Your instruction, or Enter to go on" if question["optional"] else "Instruction, or <TASK_DONE>"
            return _input(label)
        if question["type"] == "choice":
            for number, option in enumerate(question["options"], 1):
                note(f"[{number}] {option}\n", "")
            return _input(f"Which one? 1 to {len(question['options'])}")
    return _input(pause.value if isinstance(pause.value, str) else as_json(pause.value))


def _approval(question: ApprovalQuestion) -> Any:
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
