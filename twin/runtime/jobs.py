"""Long work that is started at one twin time and takes effect at a later one."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import UTC
from typing import Self

from apscheduler.schedulers.background import BackgroundScheduler


@dataclass(frozen=True)
class Job[Result]:
    future: Future[Result]
    due_s: int | None
    """The twin time at which the loop waits for it, which makes a replay repeatable. Live, nothing waits."""

    def is_ready(self, now_s: int, keep_waiting: Callable[[], bool]) -> bool:
        """`keep_waiting` is called ten times a second during a wait, and may do work that cannot be delayed."""
        if self.due_s is None:
            return self.future.done()
        while now_s >= self.due_s and keep_waiting():
            if wait([self.future], 0.1).done:
                return True
        return False


class JobScheduler:
    def __init__(self, *, is_repeatable: bool) -> None:
        self._is_repeatable, self._scheduler = is_repeatable, BackgroundScheduler(timezone=UTC)
        self._scheduler.start()

    def start_job[Result](self, work: Callable[[], Result], due_s: int) -> Job[Result]:
        future: Future[Result] = Future()

        def run_work() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        self._scheduler.add_job(run_work, misfire_grace_time=None)
        return Job(future, due_s if self._is_repeatable else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.remove_all_jobs()  # Unlike `shutdown`, this waits for a job that is being submitted.
        self._scheduler.shutdown(wait=False)
