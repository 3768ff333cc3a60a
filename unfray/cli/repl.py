"""The loop of `unfray chat`: read a line, then obey it or send it."""

import re
import shlex
import sys
from collections.abc import Callable

from langchain_core.messages import HumanMessage
from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings

from unfray.cli.build import new_thread
from unfray.cli.screen import Screen, note
from unfray.cli.terminal import ENDINGS, Terminal
from unfray.errors import InputError, UnfrayError
from unfray.memory import explain
from unfray.messages import user
from unfray.messages.marks import text_of

_HELP = """\
/attach FILE  send a file or a URL with the next message
/explain      show what the model was given for its last answer
/resume       go on with a turn that failed or was stopped
/new          start another thread
/exit         leave, as Ctrl-D does
Alt-Enter starts a new line. Ctrl-C stops the turn."""


class Repl:
    def __init__(self, terminal: Terminal, attachments: list[str], encoding: str | None = None) -> None:
        self._terminal, self._attachments, self._encoding = terminal, attachments, encoding
        self._failed = False

    def run(self) -> None:
        read = self._reader()
        self._greet()
        while True:
            try:
                self._take(read())
            except EOFError:
                break
            except KeyboardInterrupt:
                if not sys.stdin.isatty():
                    raise
            except UnfrayError as error:
                self._failed = True
                note(str(error), "red")
        if self._terminal.store.messages(self._terminal.thread_id, last=1):
            user_id = self._terminal.who.user_id
            as_user = "" if user_id is None else f" --user-id {shlex.quote(user_id)}"
            note(f"To go on later, add --thread {self._terminal.thread_id}{as_user}")
        if self._failed and not sys.stdin.isatty():
            raise SystemExit(1)

    def _take(self, line: str) -> None:
        match line.split(maxsplit=1):
            case []:
                pass
            case ["/exit" | "/quit"]:
                raise EOFError
            case ["/help" | "/attach"]:
                note(_HELP)
            case ["/attach", source]:
                source = _unquoted(source)
                user(files=source, encoding=self._encoding)  # a missing file is told at once
                self._attachments.append(source)
                note(f"{source} goes with the next message.")
            case ["/explain"]:
                note(str(explain(self._terminal.store, self._terminal.thread_id)), "")
            case ["/new"]:
                self._terminal.thread_id = new_thread()
                self._greet()
            case ["/resume"]:
                if not self._terminal.status().is_unfinished:
                    raise InputError("The last turn was finished.")
                self._turn(None)
            case [word] if word[0] == "/" and word[1:].isascii() and word[1:].isalpha():
                note(f"There is no command {word}. /help lists them.")
            case _:
                files, self._attachments = self._attachments, []
                self._turn(user(line, files=files, encoding=self._encoding))

    def _turn(self, message: HumanMessage | None) -> None:
        try:
            outcome = self._terminal.run(message, Screen())
        except KeyboardInterrupt:
            note("Stopped. The thread is kept.")
            raise
        if outcome.pauses:
            note("A tool call awaits approval, which only a terminal can give.")
        elif ending := ENDINGS.get(outcome.stop_reason):
            note(ending, "yellow")
        print()

    def _greet(self) -> None:
        note(f"Thread {self._terminal.thread_id}. /help lists the commands.")
        if not sys.stdin.isatty():
            return
        with Screen() as screen:
            for message in self._terminal.store.messages(self._terminal.thread_id, last=4):
                if message.type == "human":
                    screen.line(f"> {text_of(message)[:2000]}", "bold")
                else:
                    screen.show(message)
        if self._terminal.status().is_unfinished:
            note("The last turn is unfinished. /resume goes on with it; a new message drops it.", "yellow")

    def _reader(self) -> Callable[[], str]:
        """History comes from the store, so that no second, unencrypted copy of what was said is kept."""
        if not sys.stdin.isatty():
            return input
        store, keys = self._terminal.store, KeyBindings()
        user_id = self._terminal.who.user_id
        own = [info for info in store.threads(limit=10, user_id=user_id) if info.user_id == user_id]
        threads = [info.id for info in reversed(own) if info.id != self._terminal.thread_id and not info.temporary]
        said = [m for name in (*threads, self._terminal.thread_id) for m in store.messages(name, last=100)]
        history = InMemoryHistory([m.content for m in said if m.type == "human" and isinstance(m.content, str)])
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        return PromptSession[str]("> ", history=history, key_bindings=keys).prompt


def _unquoted(path: str) -> str:
    """A terminal pastes a dragged file's name in quotes, or with a backslash before each space or bracket."""
    return re.sub(r"\\([ ()\[\]&'])", r"\1", path.strip().strip("'\""))
