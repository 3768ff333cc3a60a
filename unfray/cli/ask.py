"""`unfray ask`: one turn, with only the answer on standard output."""

import os
import stat
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unfray.cli.flags import (
    PAUSED,
    AgentFlags,
    Attach,
    Encoding,
    Json,
    MemoryFlags,
    ModelFlags,
    StoreFlags,
    ThreadId,
    UserFlags,
    with_groups,
)
from unfray.cli.output import say_json
from unfray.errors import InputError

if TYPE_CHECKING:
    from unfray.runtime.outcome import Outcome
    from unfray.runtime.thread import Thread


@with_groups
def ask(
    agent: AgentFlags,
    memory: MemoryFlags,
    model: ModelFlags,
    store: StoreFlags,
    who: UserFlags,
    question: Annotated[list[str] | None, Argument(help="Piped input is put before it.")] = None,
    thread: ThreadId = None,
    attach: Attach = None,
    encoding: Encoding = None,
    as_json: Json = False,
    resume: Annotated[bool, Option("--resume", help="Go on with the thread's unfinished turn.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Approve every tool call.")] = False,
) -> None:
    """Ask one question, and print the answer."""
    from unfray.cli.screen import Screen, note
    from unfray.cli.terminal import ENDINGS, Terminal
    from unfray.messages import user

    piped = "" if resume else _piped(bool(question or attach), encoding)
    text = "\n\n".join(filter(None, [piped, " ".join(question or ())]))
    if resume and (question or attach or not thread):
        raise InputError("--resume takes --thread and no question.")
    if not (resume or text.strip() or attach):
        raise InputError("There is no question. Give one as an argument, or pipe it in.")
    message = None if resume else user(text, files=attach, encoding=encoding)
    with redirect_stdout(sys.stderr):  # whatever tools print is no part of the answer
        terminal = Terminal.for_agent(thread, agent, memory, model, store, who)
        if resume and not terminal.status().is_unfinished:
            raise InputError(f"Thread {thread} has no unfinished turn.")
        outcome = terminal.run(message, Screen(answers=False) if sys.stderr.isatty() else None, yes=yes)
    _print(outcome, terminal.runner.thread, as_json)
    if outcome.pauses:
        note(
            f"A tool call awaits approval. Decide in a terminal: --thread {terminal.thread_id} --resume, or add --yes."
        )
        raise Exit(PAUSED)
    if ending := ENDINGS.get(outcome.stop_reason):
        note(ending)
    if outcome.stop_reason == "empty_reply":
        raise Exit(1)


def _piped(has_question: bool, encoding: str | None) -> str:
    """Standard input, unless it is a terminal or something that a parent process merely left open."""
    from unfray.decoding import decode

    if sys.stdin is None or sys.stdin.isatty():
        return ""
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if has_question and not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return ""
    if (text := decode(sys.stdin.buffer.read(), encoding)) is None:
        raise InputError("The piped input is not text. Attach such a file with --attach, or name its --encoding.")
    return text.replace("\r\n", "\n").strip("\n")


def _print(outcome: "Outcome", thread: "Thread", as_json: bool) -> None:
    from unfray.messages import marks
    from unfray.runtime.outcome import answer_of, calls_made, last_turn
    from unfray.sync_bridge import run_sync
    from unfray.text import harmless

    turn = run_sync(last_turn(outcome.state, thread))
    answer = answer_of(turn, outcome.stop_reason)
    text = marks.text_of(answer) if answer else None
    if as_json:
        report = {
            "answer": text,
            "thread_id": thread.id,
            "tool_calls": calls_made(turn),
            "stop_reason": outcome.stop_reason,
            "usage": outcome.usage,
            "waiting": [pause.value for pause in outcome.pauses],
        }
        say_json(report)
    elif text is not None:
        print(harmless(text) if sys.stdout.isatty() else text)
