"""What the server's runs have used, by user, thread, model and day. It outlives a thread, and goes with its user."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from datetime import UTC, date, datetime
from typing import Any

from unfray.store import hidden, users
from unfray.store.database import Database, NoSuchThread


@dataclass(frozen=True)
class TokenCounts:
    """The two counts of the cache are part of `input_tokens`, and `reasoning_tokens` is part of `output_tokens`."""

    calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: "TokenCounts") -> "TokenCounts":
        return TokenCounts(*(getattr(self, name) + getattr(other, name) for name in COUNTS))


COUNTS = [field.name for field in fields(TokenCounts)]


@dataclass(frozen=True, kw_only=True)
class UsageRecord(TokenCounts):
    user_id: str
    thread_id: str | None  # None for deleted threads, and for requests that were not recorded
    model: str


class UsageLog(Database):
    def usage(
        self,
        *,
        user_id: str | None = None,
        thread_id: str | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> list[UsageRecord]:
        """What served runs have used, by user, thread and model. Days are those of UTC, and both ends count."""
        tests = {
            "u.name < ?": hidden.MARK,
            "u.name = ?": None if user_id is None else users.name_of(user_id),
            "t.name = ?": None if thread_id is None else thread_id.encode(errors="surrogatepass"),
            "day >= ?": since and since.toordinal(),
            "day <= ?": until and until.toordinal(),
        }
        tests = {test: value for test, value in tests.items() if value is not None}
        with self._db.transaction() as sql:
            found = sql(
                f"SELECT u.name, t.name, model, {', '.join(f'SUM(x.{name})' for name in COUNTS)}"
                " FROM unfray_usage AS x JOIN unfray_users AS u ON u.id = x.owner"
                " LEFT JOIN unfray_threads AS t ON t.id = x.thread AND t.name < ?"
                f" WHERE {' AND '.join(tests)} GROUP BY 1, 2, 3 ORDER BY 1, 2 NULLS LAST, 3",
                *(hidden.MARK, *tests.values()),
            )
        return [
            UsageRecord(*map(int, counts), user_id=_text(user), thread_id=thread and _text(thread), model=model)
            for user, thread, model, *counts in found
        ]


def counts_of(usage: Mapping[str, Any]) -> TokenCounts:
    """From the `usage_metadata` of one call."""

    def detail(side: str, kind: str) -> int:
        details = usage.get(f"{side}_token_details") or {}
        return sum(count or 0 for name, count in details.items() if name.endswith(kind))  # or "flex_cache_read"

    written = detail("input", "cache_creation") or detail("input", "_input_tokens")  # Claude's, by their lifetime
    read = (usage["input_tokens"], detail("input", "cache_read"), written)
    return TokenCounts(1, *read, usage["output_tokens"], detail("output", "reasoning"))


def add_usage(store: Database, user_id: str, thread_id: str | None, by_model: Mapping[str, TokenCounts]) -> None:
    added = ", ".join(f"{name} = unfray_usage.{name} + excluded.{name}" for name in COUNTS)
    with store._db.transaction(write=True) as sql:
        user, thread = users.find(sql, user_id) or users.find_or_add(sql, user_id), 0
        with suppress(NoSuchThread):
            thread = store._rows(sql, thread_id).id if thread_id else 0
        for model, counts in sorted(by_model.items()):
            sql(
                f"INSERT INTO unfray_usage VALUES (?, ?, ?, ?{', ?' * len(COUNTS)})"
                f" ON CONFLICT (owner, thread, model, day) DO UPDATE SET {added}",
                *(user, thread, model, datetime.now(UTC).toordinal(), *astuple(counts)),
            )


def _text(name: bytes) -> str:
    return name.decode(errors="surrogatepass")
