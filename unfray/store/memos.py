"""Small values that a thread keeps by name, outside its checkpoints."""

from typing import Any

import ormsgpack

from unfray.store.codec import Blobs
from unfray.store.rows import Rows


def read(rows: Rows, key: str) -> Any:
    statement = "SELECT body FROM unfray_memos WHERE thread = ? AND key = ?"
    for (body,) in rows.sql(statement, rows.id, rows.codec.number(key)):
        data, long_texts = ormsgpack.unpackb(rows.codec.unseal(body))
        return rows.codec.unpack(data, dict(long_texts).__getitem__, rows.load)
    return None


def keep(rows: Rows, key: str, value: Any) -> None:
    """Long texts stay in the row, so that nothing is left of a value that was replaced."""
    long_texts: Blobs = {}
    data = rows.codec.pack(value, long_texts)
    row = (rows.id, rows.codec.number(key), rows.codec.seal(ormsgpack.packb([data, list(long_texts.items())])))
    rows.insert("unfray_memos", [row], "ON CONFLICT (thread, key) DO UPDATE SET body = excluded.body")


def drop_all(rows: Rows) -> None:
    rows.sql("DELETE FROM unfray_memos WHERE thread = ?", rows.id)
