"""The tables, as numbered migrations. A released migration never changes: add the next one."""

from collections.abc import Callable
from typing import Any, Protocol

from unfray.errors import StoreError


class Sql(Protocol):
    """Runs one statement, written with `?` for its values, and gives all of its rows."""

    def __call__(self, statement: str, /, *values: Any) -> list[Any]: ...


Founder = Callable[[Sql], None]  # finishes a new database, within the transaction that makes its tables

MIGRATIONS = [
    """
    CREATE TABLE unfray_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE unfray_threads (
        id {serial}, name {blob} NOT NULL UNIQUE, created DOUBLE PRECISION NOT NULL,
        updated DOUBLE PRECISION NOT NULL, size BIGINT NOT NULL DEFAULT 0, indexed BIGINT NOT NULL DEFAULT 0,
        input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0);
    CREATE TABLE unfray_messages (
        thread {thread}, seq BIGINT NOT NULL, key BIGINT NOT NULL, asks SMALLINT NOT NULL,
        body {blob} NOT NULL, PRIMARY KEY (thread, seq));
    CREATE INDEX unfray_messages_by_key ON unfray_messages (thread, key);
    CREATE TABLE unfray_checkpoints (
        thread {thread}, ns {name}, id {name}, parent TEXT, kind SMALLINT NOT NULL,
        body {blob} NOT NULL, PRIMARY KEY (thread, ns, id)) {clustered};
    CREATE TABLE unfray_writes (
        thread {thread}, ns {name}, checkpoint {name}, task {name}, idx INTEGER NOT NULL, path {name},
        body {blob} NOT NULL, PRIMARY KEY (thread, ns, checkpoint, task, idx));
    CREATE TABLE unfray_blobs (digest {blob} PRIMARY KEY, body {blob} NOT NULL);
    CREATE TABLE unfray_uses (
        thread {thread}, owner {name}, digest {blob} NOT NULL REFERENCES unfray_blobs,
        PRIMARY KEY (thread, owner, digest)) {clustered};
    CREATE INDEX unfray_uses_by_digest ON unfray_uses (digest, thread);
    CREATE TABLE unfray_postings (
        thread {thread}, node BIGINT NOT NULL, body {blob} NOT NULL, PRIMARY KEY (thread, node));
    CREATE TABLE unfray_vectors (
        thread {thread}, model BIGINT NOT NULL, seq BIGINT NOT NULL, body {blob} NOT NULL,
        PRIMARY KEY (thread, model, seq))
    """,
    """
    ALTER TABLE unfray_threads ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE unfray_checkpoints ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0;
    CREATE INDEX unfray_checkpoints_in_order ON unfray_checkpoints (thread, ns, epoch, id);
    CREATE TABLE unfray_memos (thread {thread}, key BIGINT NOT NULL, body {blob} NOT NULL, PRIMARY KEY (thread, key));

    CREATE TABLE unfray_users (
        id {serial}, name {blob} NOT NULL UNIQUE, version BIGINT NOT NULL DEFAULT 0,
        erased BIGINT NOT NULL DEFAULT 0);
    ALTER TABLE unfray_threads ADD COLUMN owner BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE unfray_threads ADD COLUMN is_temporary SMALLINT NOT NULL DEFAULT 0;
    CREATE INDEX unfray_threads_by_owner ON unfray_threads (owner);
    CREATE TABLE unfray_members (
        thread {thread} PRIMARY KEY, owner BIGINT NOT NULL, version BIGINT NOT NULL, size BIGINT NOT NULL,
        indexed BIGINT NOT NULL, shown {blob} NOT NULL);
    CREATE INDEX unfray_members_by_version ON unfray_members (owner, version);
    CREATE INDEX unfray_members_waiting ON unfray_members (owner) WHERE size > indexed;
    ALTER TABLE unfray_threads ADD COLUMN facts_row BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE unfray_threads ADD COLUMN facts_skip BIGINT NOT NULL DEFAULT 0;
    CREATE TABLE unfray_facts (
        id {serial}, owner BIGINT NOT NULL REFERENCES unfray_users ON DELETE CASCADE, version BIGINT NOT NULL,
        thread BIGINT REFERENCES unfray_threads ON DELETE CASCADE, seq BIGINT, key BIGINT NOT NULL,
        body {blob} NOT NULL, UNIQUE (thread, seq, key));
    CREATE INDEX unfray_facts_by_version ON unfray_facts (owner, version);

    DROP TABLE unfray_postings;
    CREATE TABLE unfray_postings (
        scope BIGINT NOT NULL, node BIGINT NOT NULL, pages INTEGER NOT NULL, body {blob} NOT NULL,
        PRIMARY KEY (scope, node));
    CREATE TABLE unfray_entries (
        scope BIGINT NOT NULL, stop BIGINT NOT NULL, body {blob} NOT NULL, PRIMARY KEY (scope, stop));
    INSERT INTO unfray_meta SELECT 'unindexed', '' WHERE EXISTS (SELECT 1 FROM unfray_threads WHERE indexed > 0);
    UPDATE unfray_threads SET indexed = 0
    """,
    """
    ALTER TABLE unfray_threads ADD COLUMN title {blob};
    ALTER TABLE unfray_threads ADD COLUMN origin BIGINT;
    CREATE INDEX unfray_threads_by_origin ON unfray_threads (origin) WHERE origin IS NOT NULL;
    CREATE TABLE unfray_answers (
        key BIGINT NOT NULL, thread {thread}, question INTEGER NOT NULL, message BIGINT NOT NULL,
        PRIMARY KEY (key, thread, question)) {clustered};
    CREATE INDEX unfray_answers_by_thread ON unfray_answers (thread);
    CREATE TABLE unfray_runs (
        thread {thread} PRIMARY KEY, id TEXT NOT NULL, graph TEXT NOT NULL, status TEXT NOT NULL,
        started DOUBLE PRECISION NOT NULL, first_event BIGINT NOT NULL DEFAULT 1, last_event BIGINT NOT NULL DEFAULT 0,
        size BIGINT NOT NULL DEFAULT 0, is_cancelled SMALLINT NOT NULL DEFAULT 0,
        is_blanked SMALLINT NOT NULL DEFAULT 0, error {blob});
    CREATE TABLE unfray_events (
        thread {thread}, last_event BIGINT NOT NULL, size BIGINT NOT NULL, written DOUBLE PRECISION NOT NULL,
        body {blob} NOT NULL, PRIMARY KEY (thread, last_event));
    CREATE INDEX unfray_events_by_age ON unfray_events (written);
    CREATE TABLE unfray_usage (
        owner BIGINT NOT NULL REFERENCES unfray_users ON DELETE CASCADE, thread BIGINT NOT NULL, model {name},
        day INTEGER NOT NULL, calls BIGINT NOT NULL, input_tokens BIGINT NOT NULL, cache_read_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, reasoning_tokens BIGINT NOT NULL,
        PRIMARY KEY (owner, thread, model, day)) {clustered}
    """,
]

_THREAD = "BIGINT NOT NULL REFERENCES unfray_threads ON DELETE CASCADE"


def version_of(sql: Sql, where: str) -> int:
    """The format version of a database that holds our tables, if this release can read it."""
    found = sql("SELECT value FROM unfray_meta WHERE name = 'format'")
    if not found or not found[0][0].isdigit():
        raise StoreError(f"{where} is damaged: it names no format version. Restore it from a backup.")
    if (version := int(found[0][0])) > len(MIGRATIONS):
        raise StoreError(
            f"{where} has format {version}, and this unfray reads up to {len(MIGRATIONS)}. Upgrade unfray."
        )
    return version


def migrate(sql: Sql, version: int, spell: Callable[..., str], found: Founder) -> None:
    """Bring a database from `version` to the newest, within the caller's transaction."""
    for script in MIGRATIONS[version:]:
        for statement in spell(script, thread=_THREAD).split(";"):
            sql(statement)
    if not version:
        found(sql)
    sql(
        "INSERT INTO unfray_meta VALUES ('format', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        str(len(MIGRATIONS)),
    )
