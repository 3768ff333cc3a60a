"""`unfray write`: a whole tutorial or novel, into a file."""

import hashlib
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

import unfray
from unfray.cli import build
from unfray.cli.flags import PAUSED, Encoding, Force, ModelFlags, StoreFlags, ThreadId, with_groups
from unfray.cli.output import check_target, say_table, write_file
from unfray.errors import InputError
from unfray.user_files import read_bytes

if TYPE_CHECKING:
    from unfray.writer.book import Book


@with_groups
def write(
    model: ModelFlags,
    store: StoreFlags,
    kind: Annotated[Literal["tutorial", "novel"], Argument()],
    topic: Annotated[str, Argument(metavar="TOPIC")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Markdown, .docx or .epub.")],
    length: Annotated[int | None, Option(min=1, help="In Han characters, or in words of other scripts.")] = None,
    chapters: Annotated[int | None, Option(min=1, help="By default, what suits the length.")] = None,
    chapter_length: Annotated[int | None, Option(min=1, help="The length of each chapter.")] = None,
    language: Annotated[str | None, Option(help="By default the topic's.")] = None,
    brief: Annotated[Path | None, Option(metavar="FILE", help="Premise, characters, style, viewpoint.")] = None,
    outline: Annotated[
        Path | None, Option(metavar="FILE", help="Your outline. If there is none, one is written there to edit.")
    ] = None,
    manuscript: Annotated[Path | None, Option(metavar="FILE", help="Your own book, to go on with.")] = None,
    say: Annotated[str | None, Option(metavar="TEXT", help='A message, such as "delete chapter 3" or "undo".')] = None,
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

    own = _read(outline, encoding) if outline and outline.exists() else None
    given: dict[str, Any] = {"topic": topic, "kind": kind, "length": length, "chapters": chapters, "outline": own}
    given |= {"language": language, "brief": brief and _read(brief, encoding), "chapter_length": chapter_length}
    given |= {"manuscript": manuscript and _read(manuscript, encoding, verbatim=True)}
    if manuscript and manuscript.resolve() == output.resolve():
        raise InputError("The manuscript is never written to. Name another file with --output.")
    _check(given)  # a mistake is told before any download
    check_target(outline if own is None else None, force=False)
    file, threads = Manuscript(output, encoding), build.open_store(store)
    thread = thread or "book-" + hashlib.sha256(ascii([kind, topic, output.resolve()]).encode()).hexdigest()[:8]
    saved = build.state_of(threads, thread)
    book = Book.of(saved) if "order" in saved else None
    if restart:
        edited = any("edited" in marks_of(section) for section in saved.get("messages", ()))
        force, saved, book = force or bool(book and not edited and file.holds(book)), {}, None
    is_revision = rewrite is not None or ((add_chapters or say) and not manuscript)
    if not book and (is_revision or (saved.get("messages") and "topic" not in saved)):
        raise InputError(f"Thread {thread} holds no book. Give the kind, topic and file with which it was begun.")
    if book and (length or book.length) > book.length and not saved.get("history"):
        screen.note("The book keeps the length with which it was begun. --add-chapters and --restart change that.")
    is_cut_off = not build.has_ended(threads, thread)
    edits = file.claim(book, force, cut_off=is_cut_off)
    if restart:
        threads.delete(thread)
    graph = unfray.create_writer(build.open_model(model), system_prompt=system, checkpointer=threads)
    terminal = Terminal(graph, threads, thread, asks=False)
    if book and book.outline and not book.written and saved.get("review_outline") and not say:
        given = Command(resume=own or "approve") if terminal.status().is_unfinished else given  # type: ignore[assignment]
    else:
        given |= _steering(saved, rewrite, note, add_chapters) | _saying(saved, say, is_cut_off=is_cut_off)
        given |= {"edits": edits or None, "review_outline": None if book else bool(outline and own is None)}
        given = {name: value for name, value in given.items() if value is not None}
    try:
        outcome = terminal.run(given, BookScreen(file, saved))
    except KeyboardInterrupt:
        screen.note("Stopped. The same command goes on from here.")
        raise
    if outcome.pauses and not outline:
        screen.note("The outline waits for your approval. Run the command again, without --say, to write from it.")
        raise Exit(PAUSED)
    if outcome.pauses and outline:
        _offer_outline(outcome.pauses[0].value["markdown"], outline, own, book)
        raise Exit(PAUSED)
    _report(outcome.state, output, thread)


def _check(given: dict[str, Any]) -> None:
    from unfray.writer.order import new_order, order_to_continue
    from unfray.writer.outline import UnclearOutline

    try:
        order_to_continue(given) if given["manuscript"] is not None else new_order(given, "")
    except UnclearOutline as error:
        if not error.lines or given["manuscript"] is not None:  # otherwise the model may yet place them
            raise


def _offer_outline(markdown: str, path: Path, own: str | None, before: "Book | None") -> None:
    """A file that holds words of the author's is left as it is."""
    from unfray.cli.screen import note

    if own is None or (before and before.outline and own == before.outline.as_markdown()):
        write_file(path, markdown)
        note(f"The outline is in {path}. Edit it as you like, and run the same command again.")
        return
    names = (path.with_name(f"{path.stem}.{number}.md") for number in itertools.count(2))
    write_file(beside := next(name for name in names if not name.exists()), markdown)
    note(f"The outline as it was understood is in {beside}. Check it, and run the command with --outline {beside}.")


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
    label = _label_of(rewrite, Book.of(saved)) if rewrite is not None else None
    if "order" in saved and next_step({**saved, "scope": "book"}) != "finish":  # type: ignore[typeddict-item]
        if add_chapters:
            screen.note("The chapters in hand are finished first. Add more after that.")
        sections = (section for key, section in Book.of(saved).written.items() if key.split(".")[0] == label)
        is_begun = note and any(marks_of(section).get("note") == note for section in sections)
        add_chapters, label = None, None if is_begun else label
    return {"add_chapters": add_chapters, "rewrite": label and {"chapter": label, "note": note}}


def _label_of(number: int, book: "Book") -> str:
    """Of the chapter that has this number in its heading."""
    from unfray.writer.house_style import chapter_numbers

    labels = [label for label, shown in chapter_numbers(book).items() if shown == number]
    if labels[1:]:
        raise InputError(f'Several chapters have that number. Use --say "rewrite chapter {number} of volume ...".')
    if not labels:
        raise InputError(f"The book has no chapter {number}.")
    return labels[0]


def _saying(saved: Any, say: str | None, *, is_cut_off: bool) -> dict[str, Any]:
    """A message whose run was cut off is not sent twice."""
    from unfray.messages.marks import marks_of, text_of

    last = [each for each in saved.get("messages", ()) if each.type == "human"][-1:]
    if is_cut_off and last and text_of(last[0]) == say and saved.get("by_message"):
        return {"go_on": saved.get("scope") == "book"} if marks_of(last[0]).get("read") else {}
    return {"messages": [say]} if say else {}


def _report(state: dict[str, Any], output: Path, thread: str) -> None:
    from unfray.cli.screen import note
    from unfray.writer import replies
    from unfray.writer.book import Book
    from unfray.writer.house_style import chapter_numbers

    if state["scope"] == "none" and not state["understood"]:  # the writer has only answered
        return
    book = Book.of(state)
    numbers = chapter_numbers(book)
    report = [row | {"chapter": numbers.get(str(row["chapter"]), row["chapter"])} for row in state["report"]]
    rows = [[row[name] for name in ("chapter", "asked", "written", "calls", "title")] for row in report]
    say_table(["CHAPTER", "ASKED", "WRITTEN", "CALLS", "TITLE"], rows, "")
    for row in report:
        if row["repeats"]:
            note(f"Chapter {row['chapter']} still repeats earlier text. Try --rewrite {row['chapter']}.")
    for each in state["phrases"][:5]:
        note(f'"{each["phrase"]}" recurs in {len(each["chapters"])} chapters.')
    if state["affected"] and not state["by_message"]:
        note(replies.affected(book, state["affected"]), "")
    if state.get("offer"):
        note("Answer with --say.")
    standing = "is complete" if book.is_complete else f"has {len(book.written)} of {len(book.slots)} sections"
    note(f"{output} {standing}. This run used {state['usage']['total_tokens']:,} tokens; the thread is {thread}.")


def _read(path: Path, encoding: str | None, *, verbatim: bool = False) -> str:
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
    return text if verbatim else text.replace("\r\n", "\n")
