"""The statements from which a user's profile is derived. Each cites a message's row, or is a correction."""

from collections.abc import Sequence

from unfray.store import users
from unfray.store.rows import Rows, Scoped


def erase(rows: Rows, seqs: Sequence[int]) -> None:
    """Drop the statements that cite these rows of a thread. The caller holds its owner's lock."""
    if rows.among("DELETE FROM unfray_facts WHERE thread = ? AND seq", seqs, "RETURNING 1", may_commit=False):
        users.note_erasure(rows, rows.owner)


def erase_user(within: Scoped, user: int) -> None:
    """Drop all of a user's statements and corrections. Deleting the user's row does so too."""
    users.note_erasure(within, user)
    within.sql("DELETE FROM unfray_facts WHERE owner = ?", user)
