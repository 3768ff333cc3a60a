"""Which threads gave an answer. A chat client names no thread, but sends our answers back. Only hashes are kept."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from unfray.store import hidden, records
from unfray.store.database import Database, NoSuchThread


@dataclass(frozen=True)
class AnswerIndex:
    """Of the threads whose ids begin with `prefix`. A question is given by its checksum."""

    store: Database
    prefix: str

    def add(self, thread_id: str, answers: Iterable[str], question: int, message_id: str) -> None:
        """They are dropped if that message is forgotten."""
        with suppress(NoSuchThread), self.store._db.transaction(write=True) as sql:
            rows = self.store._rows(sql, thread_id)
            new = [(self._key(answer), rows.id, question, rows.codec.number(message_id)) for answer in set(answers)]
            again = "ON CONFLICT (key, thread, question) DO UPDATE SET message = excluded.message"
            rows.insert("unfray_answers", new, again)

    def threads(self, answer: str, question: int, limit: int) -> dict[str, bool]:
        """Each with whether it gave the answer to this very question. Those come first."""
        with self.store._db.transaction() as sql:
            found = sql(
                "SELECT name, MAX(CASE WHEN question = ? THEN 1 ELSE 0 END) FROM unfray_answers"
                " JOIN unfray_threads ON id = thread WHERE key = ? AND name < ? GROUP BY name ORDER BY 2 DESC LIMIT ?",
                *(question, self._key(answer), hidden.MARK, limit),
            )
        return {name.decode(errors="surrogatepass"): bool(is_same) for name, is_same in found}

    def position(self, thread_id: str, answer: str) -> int | None:
        """Where the message that gave an answer stands in its thread, if that still shows it."""
        keys = "SELECT message FROM unfray_answers WHERE key = ? AND thread = ?"
        with self.store._open(thread_id) as rows:
            statement = f"SELECT seq FROM unfray_messages WHERE thread = ? AND key IN ({keys})"
            found, shown = rows.sql(statement, rows.id, self._key(answer), rows.id), records.latest(rows).transcript
        return next((at for (seq,) in found if (at := shown.position(seq)) is not None), None)

    def _key(self, answer: str) -> int:
        return self.store._codec.number(f"{len(self.prefix)} {self.prefix}{answer}")
