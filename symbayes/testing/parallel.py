"""Spreads one job over many points: in this process, on every core, or on the caller's executor."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from multiprocessing import resource_tracker
from time import perf_counter
from typing import Any, Self

from symbayes.errors import DomainError
from symbayes.oracle.options import require_kind

TRIAL_SECONDS = 0.1
WORTH_A_POOL_SECONDS = 3.0
CHUNK_SECONDS = 0.2
FEWEST_CHUNKS = 16
Progress = Callable[[int, int], None]


def _run(job: Callable[[Any], Any], points: Sequence[Any]) -> list[Any]:
    return [job(point) for point in points]


def reporter(progress: Progress | None) -> Progress:
    require_kind(progress or None, Callable | None, "progress is a function of the points done and their total")
    return progress or (lambda done, total: None)


class Workers:
    """A context in which `map` may be called many times. A pool of its own is started only once it would pay."""

    def __init__(self, executor: Executor | None = None, progress: Progress | None = None) -> None:
        if executor is not None and not hasattr(executor, "submit"):
            raise DomainError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
        self.executor, self.progress = executor, reporter(progress)
        self._own: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._own is not None:
            self._own.shutdown(kill_workers=True)

    def map(self, job: Callable[[Any], Any], points: Sequence[Any]) -> list[Any]:
        """The job's result at each point, in order. The job must pickle."""
        results: list[Any] = []
        started = perf_counter()
        while len(results) < len(points):
            results.append(job(points[len(results)]))
            self.progress(len(results), len(points))
            elapsed, left = perf_counter() - started, len(points) - len(results)
            pace = elapsed / len(results)
            if self.executor is None and elapsed > TRIAL_SECONDS and left > 1 and pace * left > WORTH_A_POOL_SECONDS:
                self.executor = self._own = _pool()
            if self.executor is not None and left:
                size = max(1, min(int(CHUNK_SECONDS / max(pace, 1e-6)), left // FEWEST_CHUNKS))
                self._spread(self.executor, job, points, size, results)
        return results

    def _spread(self, executor: Executor, job: Any, points: Sequence[Any], size: int, results: list[Any]) -> None:
        starts = range(len(results), len(points), size)
        futures = [executor.submit(_run, job, points[start : start + size]) for start in starts]
        try:
            for future in futures:
                results += future.result()
                self.progress(len(results), len(points))
        finally:
            for future in futures if executor is not self._own else ():
                future.cancel()


def _pool() -> Executor | None:
    """Its workers are new processes: none is forked beside a thread, and none runs the caller's script again."""
    import loky  # slow to load

    if loky.cpu_count() == 1 or multiprocessing.current_process().daemon:
        return None
    # Ctrl-C reaches the workers too, and it is for this process to stop them.
    pool = loky.ProcessPoolExecutor(
        loky.cpu_count(), initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )
    if sys.platform != "win32":
        # The first job starts the workers. They inherit the mask, which covers them until their initializer runs.
        resource_tracker.ensure_running()  # starting it would lift the mask
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            pool.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return pool


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on standard error, where that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    columns = *Bar.get_default_columns(), MofNCompleteColumn()
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
