"""Long work as a series of short transactions, so that it holds up no other thread's turn."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from time import monotonic, sleep
from typing import Any, Self

from unfray.store.schema import Sql

WORK_SECONDS, REST_SECONDS = 0.03, 0.01


class Batches(ExitStack):
    """Runs statements in one transaction, until `give_way` finds that it has lasted long enough."""

    def __init__(self, transaction: Callable[[], AbstractContextManager[Sql]]) -> None:
        super().__init__()
        self._transaction = transaction
        self.checks: list[Callable[[], object]] = []  # run after each rest, in which others may have changed things

    def __enter__(self) -> Self:
        self._begin()
        return self

    def __call__(self, statement: str, /, *values: Any) -> list[Any]:
        return self._sql(statement, *values)

    def give_way(self) -> bool:
        """Call it wherever a commit, and a crash after it, would do no harm. True if it did commit."""
        if monotonic() - self._began < WORK_SECONDS:
            return False
        self.close()
        sleep(REST_SECONDS)
        self._begin()
        self.check()
        return True

    def check(self) -> None:
        for check in self.checks:
            check()

    def _begin(self) -> None:
        self._sql = self.enter_context(self._transaction())
        self._began = monotonic()
