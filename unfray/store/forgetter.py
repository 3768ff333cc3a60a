"""`forget` and `delete_user`: their locks, transactions and caches. `forgetting.py` changes the rows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack

from langchain_core.messages import BaseMessage

from unfray.errors import ConfigError
from unfray.gil import sharing_gil
from unfray.store import forgetting, hidden, users
from unfray.store.batches import Batches
from unfray.store.cleaning import Finding
from unfray.store.database import Database
from unfray.store.rows import Scoped

_MOST_HELD = 100  # threads that are locked together. Each may take an open file


class Forgetter(Database):
    @sharing_gil()
    def forget(self, thread_id: str, message_ids: str | Iterable[str]) -> None:
        """Erase messages for good: from every checkpoint, summary, index and vector, and from the thread's forks."""
        thread_id, ids = str(thread_id), _ids_in(message_ids)
        with self._db.transaction() as sql:
            begun = forgetting.unfinished(sql, self._codec)
        for name, job in begun:
            with self._holding(name):
                self._finish_job(name, job, self._survey(job))
        held = {thread_id}
        while True:  # which threads must be locked is known only once they are
            with ExitStack() as locks:
                for name in sorted(held):
                    locks.enter_context(self._holding(name))
                with self._read_long(thread_id) as rows:
                    jobs = dict(list(forgetting.plan(rows, ids).items())[:_MOST_HELD])
                if jobs.keys() <= held:
                    self._run_jobs(jobs)
                    if not jobs or thread_id in jobs:
                        return
            held = {thread_id, *jobs}

    @sharing_gil()
    def delete_user(self, user_id: str) -> list[str]:
        """Delete a user with all their threads, their index and their profile. Gives the threads' ids."""
        with self._hidden_names() as prefix:
            with self._write_long() as sql:
                if not (user := users.find(sql, user_id)):
                    return []
                names = hidden.hide_user(Scoped(sql, self._codec, 0), user, prefix)
            with self._write_long() as sql:
                hidden.erase(sql, self._codec, prefix)
        self._cache.forget_wholly()
        self._db.vacuum()
        self._scrub([*names, -user])
        return [name.decode(errors="surrogatepass") for name in names.values() if name < hidden.MARK]

    def _run_jobs(self, jobs: Mapping[str, forgetting.Job]) -> None:
        surveyed = [(job, self._survey(job)) for job in jobs.values()]
        with self._write_long() as sql:
            forgetting.begin(sql, self._codec, surveyed)
        for name, (job, findings) in zip(jobs, surveyed, strict=True):
            self._finish_job(name, job, findings)

    def _finish_killed_work(self) -> None:
        super()._finish_killed_work()
        with self._db.transaction() as reading:
            jobs = forgetting.unfinished(reading, self._codec)
        for thread_id, job in jobs:
            if release := self._try_lock(thread_id):  # else another process is at it
                try:
                    self._finish_job(thread_id, job, self._survey(job))
                finally:
                    release()

    def _survey(self, job: forgetting.Job) -> list[Finding]:
        with Batches(self._db.transaction) as sql:
            return forgetting.survey(sql, self._codec, job)

    def _finish_job(self, thread_id: str, job: forgetting.Job, findings: Sequence[Finding]) -> None:
        with self._write_long(thread_id) as sql:
            forgetting.finish(sql, self._codec, job, findings)
            owner = self._rows(sql, thread_id).owner
            is_last = not forgetting.unfinished(sql, self._codec)
        self._cache.forget_wholly()
        if is_last:
            self._db.vacuum()
        self._scrub([job.thread, -owner])


def _ids_in(given: object) -> set[str]:
    ids = list(given) if isinstance(given, Iterable) and not isinstance(given, str | BaseMessage) else [given]
    if wrong := [type(each).__name__ for each in ids if not isinstance(each, str)]:
        raise ConfigError(f"Messages are forgotten by their ids, which are strings. One is of type {wrong[0]}.")
    return set(map(str, ids))
