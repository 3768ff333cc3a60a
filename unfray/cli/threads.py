"""`unfray threads`: read and manage what is stored."""

import sys
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer, confirm

import unfray
from unfray.cli.build import new_thread, open_for, open_store
from unfray.cli.flags import PLAIN, Force, Json, StoreFlags, UserId, with_groups
from unfray.cli.output import check_target, say, say_json, say_table, write_file

app = Typer(help="List, read, search and manage threads.", **PLAIN)

Id = Annotated[str, Argument(metavar="ID")]
Limit = Annotated[int, Option(min=1, help="The most to show.")]
Page = Annotated[int, Option(min=1)]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
Format = Literal["json", "markdown", "csv", "openai", "sharegpt", "text"]  # importing it would slow --help


@app.command("list")
@with_groups
def list_(store: StoreFlags, limit: Limit = 20, page: Page = 1, as_json: Json = False, user_id: UserId = None) -> None:
    """List threads, the last updated first."""
    found = open_store(store).threads(limit=limit + 1, offset=(page - 1) * limit, user_id=user_id)
    if as_json:
        say_json([asdict(info) for info in found[:limit]])
        return
    headings, shown = ["ID", "MESSAGES", "TURNS", "TOKENS", "CREATED", "UPDATED", "TITLE"], found[:limit]
    rows = [[t.id, t.messages, t.turns, t.usage["total_tokens"], t.created, t.updated, t.title] for t in shown]
    if any(info.user_id for info in shown):
        headings.insert(1, "USER")
        for row, info in zip(rows, shown, strict=True):
            row.insert(1, (info.user_id or "") + " (temporary)" * info.temporary)
    say_table(headings, rows, "There are no threads.")
    if len(found) > limit:
        print(f"There are more: --page {page + 1}", file=sys.stderr)


@app.command()
@with_groups
def show(
    store: StoreFlags,
    thread: Id,
    last: Annotated[int | None, Option(min=1, metavar="N")] = None,
    user_id: UserId = None,
) -> None:
    """Print a thread's messages, folded ones too."""
    from unfray.transcripts import dumps

    threads = open_for(store, user_id, thread)
    size = threads.info(thread).messages
    messages = threads.messages(thread, last=last)
    say(dumps(messages, "text", start=size - len(messages)).rstrip("\n"))


@app.command()
@with_groups
def search(
    store: StoreFlags,
    query: list[str],
    thread: Annotated[str | None, Option(metavar="ID", help="Search only this thread.")] = None,
    limit: Limit = 20,
    page: Page = 1,
    as_json: Json = False,
    user_id: UserId = None,
) -> None:
    """Find messages by their words."""
    from unfray.memory.quoting import excerpt
    from unfray.messages.marks import full_text, speaker_of
    from unfray.models.tokens import TokenEstimator

    threads, words = open_store(store), " ".join(query)
    thread = thread and threads.info(thread).id
    hits = threads.search(words, thread, limit=limit + 1, offset=(page - 1) * limit, user_id=user_id)
    rows = [[hit.thread_id, hit.position, speaker_of(hit.message), full_text(hit.message)] for hit in hits[:limit]]
    if as_json:
        say_json([dict(zip(("thread_id", "position", "speaker", "text"), row, strict=True)) for row in rows])
    else:
        rows = [[*row[:3], excerpt(str(row[3]), words, 30, TokenEstimator())[1]] for row in rows]
        say_table(["THREAD", "AT", "SPEAKER", "TEXT"], rows, "No message holds these words.")
        if len(hits) > limit:
            print(f"There are more: --page {page + 1}", file=sys.stderr)


@app.command()
@with_groups
def explain(
    store: StoreFlags,
    thread: Id,
    at: Annotated[int | None, Option(help="The answer's number, as `show` prints it. The last by default.")] = None,
    user_id: UserId = None,
) -> None:
    """Show what the model was given for an answer, and why."""
    say(str(unfray.explain(open_for(store, user_id, thread), thread, at=at)))


@app.command()
@with_groups
def entities(store: StoreFlags, thread: Id, as_json: Json = False, user_id: UserId = None) -> None:
    """Show the ledger that --entities keeps: the user's, if the thread is part of their memory."""
    from unfray.store.branch import Branch

    threads = open_for(store, user_id, thread)
    ledger = Branch(threads, thread).ledger() or threads.state(thread).get("entities", {})
    if as_json:
        say_json(ledger)
    else:
        rows = [[name, e["type"], "; ".join(map(": ".join, e["facts"].items()))] for name, e in ledger.items()]
        say_table(["NAME", "TYPE", "FACTS"], rows, "The thread has no entities. They are kept with --entities.")


@app.command()
@with_groups
def fork(
    store: StoreFlags,
    thread: Id,
    new_id: Annotated[str | None, Argument(metavar="[NEW_ID]")] = None,
    at: Annotated[int | None, Option(metavar="N", help="Copy only the first N messages.")] = None,
    user_id: UserId = None,
) -> None:
    """Copy a thread, and print the copy's id."""
    new_id = new_id or new_thread()
    open_for(store, user_id, thread).fork(thread, new_id, at)
    say(new_id)


@app.command()
@with_groups
def rewind(store: StoreFlags, thread: Id, turns: Annotated[int, Option(min=1)] = 1, user_id: UserId = None) -> None:
    """Take back the last turn, and print it."""
    from unfray.transcripts import dumps

    threads = open_for(store, user_id, thread)
    gone = threads.rewind(thread, turns)
    say(dumps(gone, "text", start=threads.info(thread).messages).rstrip("\n"))


@app.command()
@with_groups
def clear(store: StoreFlags, thread: Id, yes: Yes = False, user_id: UserId = None) -> None:
    """Erase a thread's messages, and leave it empty."""
    threads = open_for(store, user_id, thread)
    make_sure(f"Erase {threads.info(thread).messages} messages?", yes)
    threads.clear(thread)


@app.command()
@with_groups
def delete(store: StoreFlags, thread: Id, yes: Yes = False, user_id: UserId = None) -> None:
    """Delete a thread, with its index entries and media."""
    threads = open_for(store, user_id, thread)
    make_sure(f"Delete the thread and its {threads.info(thread).messages} messages?", yes)
    threads.delete(thread)


@app.command()
@with_groups
def prune(
    store: StoreFlags,
    days: Annotated[float, Option(min=0, max=36500, help="The age that is too old.")],
    yes: Yes = False,
    user_id: UserId = None,
) -> None:
    """Delete the threads that were last updated long ago, and print their ids."""
    whose = "" if user_id is None else f" of {user_id}"
    make_sure(f"Delete every thread{whose} that was not updated in the last {days:g} days?", yes)
    for name in open_store(store).prune_older_than(timedelta(days=days), user_id=user_id):
        say(name)


@app.command("set-owner")
@with_groups
def set_owner(
    store: StoreFlags, thread: Id, user_id: Annotated[str, Option(metavar="NAME", help="The owner, for good.")]
) -> None:
    """Make a thread part of a user's memory."""
    open_store(store).set_owner(thread, user_id)


@app.command()
@with_groups
def export(
    store: StoreFlags,
    thread: Id,
    format: Annotated[Format | None, Option(help="By default json, or what the file's ending suggests.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE")] = None,
    force: Force = False,
    user_id: UserId = None,
) -> None:
    """Write a thread to standard output or a file."""
    from unfray.transcripts.writing import dumps, format_for

    threads = open_for(store, user_id, thread)
    info = threads.info(thread)  # an unknown thread is an error, not an empty export
    check_target(output, force)
    state = threads.state(thread) if info.kind == "roleplay" else None
    text = dumps(threads.messages(thread), format or format_for(output.suffix if output else ""), state=state)
    if output:
        write_file(output, text)
    elif sys.stdout.isatty():
        say(text)
    else:
        sys.stdout.buffer.write(text.encode())


def make_sure(question: str, yes: bool) -> None:
    """A person is asked; a script is taken at its word."""
    if not yes and sys.stdin.isatty():
        confirm(question, abort=True, err=True)
