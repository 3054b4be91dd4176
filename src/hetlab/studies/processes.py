"""A process for each job, so that a crash or a kill for memory is that job's alone."""

import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol

from filelock import Timeout

from hetlab.errors import HetlabError, NoSuchCombination
from hetlab.studies.job import Job, OverTheLimit
from hetlab.studies.record import Status
from hetlab.training.processes import Work, context, leave_with_parent, starting

_SECONDS_TO_STOP = 3


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str | None = None
    value: Any = None

    @classmethod
    def of(cls, error: Exception) -> "Outcome":
        if isinstance(error, NoSuchCombination):
            return cls("skipped", str(error))
        if isinstance(error, OverTheLimit):
            return cls("not_run", str(error))
        if isinstance(error, HetlabError | OSError):
            return cls("failed", str(error))
        return cls("failed", f"{type(error).__name__}: {error}")


class Watcher(Protocol):
    def started(self, job: Job) -> None: ...

    def ended(self, job: Job, outcome: Outcome) -> None: ...

    def tick(self) -> None:
        """Called about once a second."""


class Child:
    """Calls `work` in a new process, which does not outlive this one."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.answer, sender = context().Pipe(duplex=False)
        self.process = context().Process(target=_serve, args=(Work(work), sender))
        with starting():
            self.process.start()
        sender.close()

    def outcome(self) -> Outcome:
        """Waits for it. The pipe alone cannot tell a death: the child's own workers hold it too."""
        while not self.ended():
            wait([self.answer], timeout=1)
        sent = None
        with self.answer, suppress(EOFError):
            sent = self.answer.recv() if self.answer.poll() else None
        self.process.join()
        return sent or Outcome("failed", _cause_of_death(self.process.exitcode))

    def ended(self) -> bool:
        return self.answer.poll() or not self.process.is_alive()


def run_here(jobs: Sequence[Job], workers: int, watcher: Watcher) -> None:
    waiting, running = list(jobs), dict[Child, Job]()
    try:
        while waiting or running:
            while len(running) < workers and (job := next(filter(_is_free, waiting), None)):
                waiting.remove(job)
                job.worker = min(set(range(workers)) - {each.worker for each in running.values()})
                watcher.started(job)
                running[Child(job.train)] = job
            wait([child.answer for child in running], timeout=1)
            for child in [child for child in running if child.ended()]:
                watcher.ended(running.pop(child), child.outcome())
            watcher.tick()
    finally:
        for child in running:
            # Ctrl-C has reached it too, and it is writing its best checkpoint.
            child.process.join(_SECONDS_TO_STOP)
            child.process.kill()


def _is_free(job: Job) -> bool:
    """What another command is training is left for last."""
    try:
        with job.lock.acquire(blocking=False):
            return True
    except Timeout:
        return False


def _serve(work: Work, sender: Connection) -> None:
    leave_with_parent()
    with suppress(OSError):
        # Short of memory, Linux then kills a job, and not the sweep or another program.
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        sender.send(Outcome("done", value=work.call()))
    except KeyboardInterrupt:
        sender.send(Outcome("failed", "It was interrupted."))
    except Exception as error:
        if not isinstance(error, HetlabError | OSError):
            traceback.print_exc()
        sender.send(Outcome.of(error))


def _cause_of_death(exit_code: int) -> str:
    if exit_code >= 0:
        return f"Its process ended early, with status {exit_code}."
    name = signal.Signals(-exit_code).name
    return f"Its process was killed by {name}{', likely for memory' * (name == 'SIGKILL')}."
