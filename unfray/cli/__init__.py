"""The `unfray` command. Its modules import LangGraph only within functions, so that `--help` is quick."""

import io
import logging
import sys
from typing import Annotated, NoReturn

import typer

import unfray
from unfray.cli import profile, threads
from unfray.cli.ask import ask
from unfray.cli.chat import chat
from unfray.cli.copying import copy_from
from unfray.cli.doctor import doctor
from unfray.cli.flags import PLAIN
from unfray.cli.forgetting import delete_user, forget
from unfray.cli.importing import import_
from unfray.cli.roleplay import roleplay
from unfray.cli.serve import serve
from unfray.cli.usage import usage
from unfray.cli.write import write
from unfray.errors import UnfrayError

app = typer.Typer(help="Agents for conversations that run long.", **PLAIN)
for command in (ask, chat, roleplay, write, serve, usage, doctor):
    app.command()(command)
for command in (copy_from, forget, delete_user):
    threads.app.command()(command)
threads.app.command("import")(import_)
app.add_typer(threads.app, name="threads")
app.add_typer(profile.app, name="profile")


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        print(f"unfray {unfray.__version__}")
        raise typer.Exit


def main() -> NoReturn:
    """Run the command. A user's mistake ends in one line, not a traceback."""
    logging.getLogger("unfray").addHandler(_Notices())
    _set_encodings()
    try:
        sys.exit(app(prog_name="unfray", standalone_mode=False))
    except UnfrayError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        if error.message.startswith("Usage:"):
            print(error.message, file=sys.stderr)
            sys.exit(error.exit_code)
        _fail(f"{error.format_message().rstrip('.')} (see --help)", error.exit_code)
    except typer.Abort:
        sys.exit(130)


def _set_encodings() -> None:
    """Files and pipes are in UTF-8, where Windows would use a code page. A terminal keeps its own encoding."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def _fail(text: str, status: int) -> NoReturn:
    print(f"unfray: {' '.join(text.split())}", file=sys.stderr)
    sys.exit(status)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, since a live display replaces it
