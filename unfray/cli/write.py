"""`unfray write`: a whole tutorial or novel, into a file."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import unfray
from unfray.cli import build
from unfray.cli.flags import PAUSED, Encoding, Force, ModelFlags, StoreFlags, ThreadId, with_groups
from unfray.cli.output import check_target, say_table, write_file
from unfray.errors import InputError
from unfray.user_files import read_bytes


@with_groups
def write(
    model: ModelFlags,
    store: StoreFlags,
    kind: Annotated[Literal["tutorial", "novel"], Argument()],
    topic: Annotated[str, Argument(metavar="TOPIC")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Markdown; or .docx or .epub, with pandoc.")],
    length: Annotated[int | None, Option(min=1, help="In Han characters, or in words of other scripts.")] = None,
    chapters: Annotated[int | None, Option(min=1, help="By default, what suits the length.")] = None,
    language: Annotated[str | None, Option(help="By default the topic's.")] = None,
    brief: Annotated[Path | None, Option(metavar="FILE", help="Premise, characters, style, viewpoint.")] = None,
    outline: Annotated[
        Path | None, Option(metavar="FILE", help="Your outline. If there is none, one is written there to edit.")
    ] = None,
    rewrite: Annotated[int | None, Option(metavar="CHAPTER", help="Write a chapter again, by --note.")] = None,
    note: Annotated[str | None, Option(help="What to change; or alone, how to write what was refused.")] = None,
    add_chapters: Annotated[int | None, Option(min=1, metavar="N", help="Add to a finished book.")] = None,
    system: Annotated[str | None, Option(help="The writer's system prompt.")] = None,
    restart: Annotated[bool, Option("--restart", help="Forget this book's thread, and begin anew.")] = False,
    encoding: Encoding = None,
    thread: ThreadId = None,
    force: Force = False,
) -> None:
    """Write a book, chapter by chapter. After a Ctrl-C or a crash, the same command goes on."""
    from langgraph.types import Command

    from unfray.cli import screen
    from unfray.cli.book_screen import BookScreen
    from unfray.cli.manuscript import Manuscript
    from unfray.cli.terminal import Terminal
    from unfray.messages.marks import marks_of
    from unfray.writer.book import Book
    from unfray.writer.order import new_order

    own = _read(outline, encoding) if outline and outline.exists() else None
    given: dict[str, Any] = {"topic": topic, "kind": kind, "length": length, "chapters": chapters, "outline": own}
    given |= {"language": language, "brief": brief and _read(brief, encoding)}
    new_order(given, "")  # a mistake is told before any download
    check_target(outline if own is None else None, force=False)
    manuscript, threads = Manuscript(output, encoding), build.open_store(store)
    thread = thread or "book-" + hashlib.sha256(ascii([kind, topic, output.resolve()]).encode()).hexdigest()[:8]
    saved = build.state_of(threads, thread)
    book = Book.of(saved) if "order" in saved else None
    if restart:
        edited = any("edited" in marks_of(section) for section in saved.get("messages", ()))
        force, saved, book = force or bool(book and not edited and manuscript.holds(book)), {}, None
    if not book and (rewrite is not None or add_chapters or (saved.get("messages") and "topic" not in saved)):
        raise InputError(f"Thread {thread} holds no book. Give the kind, topic and file with which it was begun.")
    if book and book.written and own and not book.follows(own):
        screen.note("The book keeps the outline with which it was begun. --restart changes that.")
    if book and (length or book.length) > book.length:
        screen.note("The book keeps the length with which it was begun. --add-chapters and --restart change that.")
    edits = manuscript.claim(book, force, cut_off=not build.has_ended(threads, thread))
    if restart:
        threads.delete(thread)
    graph = unfray.create_writer(build.open_model(model), system_prompt=system, checkpointer=threads)
    terminal = Terminal(graph, threads, thread, asks=False)
    if book and book.outline and not book.written and saved.get("review_outline"):
        given = Command(resume=own or "approve") if terminal.status().is_unfinished else given  # type: ignore[assignment]
    else:
        given |= _steering(saved, rewrite, note, add_chapters)
        given |= {"edits": edits or None, "review_outline": bool(outline and own is None and not book)}
        given = {name: value for name, value in given.items() if value is not None}
    try:
        outcome = terminal.run(given, BookScreen(manuscript, book))
    except KeyboardInterrupt:
        screen.note("Stopped. The same command goes on from here.")
        raise
    if outcome.pauses and outline:
        write_file(outline, outcome.pauses[0].value["markdown"])
        screen.note(f"The outline is in {outline}. Edit it as you like, and run the same command again.")
        raise Exit(PAUSED)
    _report(outcome.state, output, thread)


def _steering(saved: Any, rewrite: int | None, note: str | None, add_chapters: int | None) -> dict[str, Any]:
    """What is asked of a book that was begun. Work in hand may be this very request, cut off, and is not done twice."""
    from unfray.cli import screen
    from unfray.messages.marks import marks_of
    from unfray.writer.book import Book
    from unfray.writer.steps import next_step

    if note and rewrite is None:
        if saved.get("refused"):
            return {"messages": [note]}
        screen.note("--note is left out: it goes with --rewrite, or with a chapter that was refused.")
    if "order" in saved and next_step(saved) != "finish":
        if add_chapters:
            screen.note("The chapters in hand are finished first. Add more after that.")
        sections = (section for key, section in Book.of(saved).written.items() if key.split(".")[0] == str(rewrite))
        is_begun = note and any(marks_of(section).get("note") == note for section in sections)
        add_chapters, rewrite = None, None if is_begun else rewrite
    return {"add_chapters": add_chapters, "rewrite": None if rewrite is None else {"chapter": rewrite, "note": note}}


def _report(state: dict[str, Any], output: Path, thread: str) -> None:
    from unfray.cli.screen import note

    rows = [[row[name] for name in ("chapter", "asked", "written", "calls", "title")] for row in state["report"]]
    say_table(["CHAPTER", "ASKED", "WRITTEN", "CALLS", "TITLE"], rows, "")
    for row in state["report"]:
        if row["repeats"]:
            note(f"Chapter {row['chapter']} still repeats earlier text. Try --rewrite {row['chapter']}.")
    note(f"{output} is complete. This run used {state['usage']['total_tokens']:,} tokens; the thread is {thread}.")


def _read(path: Path, encoding: str | None) -> str:
    from unfray.cli.screen import note
    from unfray.decoding import decode
    from unfray.documents import format_of, read_document

    try:
        data = read_bytes(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if format_of(data):
        document = read_document(data, str(path))
        if document.omissions:
            note(f"{path}: {document.note}")
        return document.text
    if (text := decode(data, encoding)) is None or "\0" in text:
        raise InputError(f"{path} is not a text file, a PDF or a Word file. If it is text, name its --encoding.")
    return text.replace("\r\n", "\n")
