"""`unfray threads copy-from`."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from unfray.cli.build import open_store
from unfray.cli.flags import Json, StoreFlags, with_groups
from unfray.cli.output import say_json, say_table
from unfray.errors import InputError, missing_extra

if TYPE_CHECKING:
    from unfray.store.sources import Source


@with_groups
def copy_from(
    store: StoreFlags,
    source: Annotated[str, Argument(metavar="SOURCE", help="A SqliteSaver's file, or a PostgresSaver's URL.")],
    threads: Annotated[list[str] | None, Argument(metavar="[ID...]", help="By default, all.")] = None,
    user_id: Annotated[str | None, Option(metavar="NAME", help="Make them part of this user's memory.")] = None,
    as_json: Json = False,
) -> None:
    """Copy threads from one of LangGraph's own checkpointers, which is left as it is."""
    from langgraph.checkpoint.serde.event_hooks import register_serde_event_listener
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    unbuilt: set[str] = set()
    opened = _postgres if source.startswith(("postgresql://", "postgres://")) else _sqlite
    stop_listening = register_serde_event_listener(lambda event: unbuilt.add(f"{event['module']}.{event['name']}"))
    try:
        with opened(source, JsonPlusSerializer(allowed_msgpack_modules=None)) as saver:
            copies = open_store(store).copy_from(saver, threads or None, user_id=user_id)
    finally:
        stop_listening()
    if as_json:
        say_json(list(map(asdict, copies)))
    else:
        rows = [[c.id, "skipped" if c.skipped else c.messages, c.skipped or "; ".join(c.left_behind)] for c in copies]
        say_table(["ID", "MESSAGES", "NOT COPIED"], rows, "The source has no threads.")
    if unbuilt:
        print(f"Objects of these classes were copied as plain data: {', '.join(sorted(unbuilt))}", file=sys.stderr)
    if any(each.skipped for each in copies):
        raise Exit(1)


@contextmanager
def _sqlite(path: str, serde: Any) -> Iterator["Source"]:
    try:
        from langgraph.checkpoint.sqlite import SqliteSaver
    except ImportError:
        raise missing_extra("Copying from SQLite", "savers") from None
    if "://" in path:
        raise InputError("The source is a file's path or a postgresql:// URL.")
    try:
        with closing(sqlite3.connect(f"{Path(path).expanduser().resolve().as_uri()}?mode=ro", uri=True)) as connection:
            if not connection.execute("PRAGMA table_info(checkpoints)").fetchall():
                raise InputError(f"{path} is not a SqliteSaver's file.")
            yield SqliteSaver(connection, serde=serde)
    except sqlite3.Error as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


@contextmanager
def _postgres(url: str, serde: Any) -> Iterator["Source"]:
    try:
        import psycopg
        from langgraph.checkpoint.postgres import PostgresSaver
    except ImportError:
        raise missing_extra("Copying from PostgreSQL", "savers") from None
    try:
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
            connection.execute("SET default_transaction_read_only = on")
            yield PostgresSaver(connection, serde=serde)  # type: ignore[arg-type]
    except psycopg.errors.UndefinedTable:
        raise InputError("The source has no tables of a PostgresSaver.") from None
    except psycopg.Error as error:  # its text may quote the password
        remedy = "Check its URL, and that the server is running."
        raise InputError(f"Cannot read the source: {type(error).__name__}. {remedy}") from None
