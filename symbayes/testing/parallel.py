"""Spreads one job over many points: in this process, on every core, or on the caller's executor."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from time import perf_counter
from typing import Any, Self

from symbayes.errors import DomainError
from symbayes.oracle.options import require_kind

TRIAL_SECONDS = 0.1
WORTH_A_POOL_SECONDS = 1.0
CHUNK_SECONDS = 0.2
FEWEST_CHUNKS = 16
Progress = Callable[[int, int], None]


# In a worker of this module's own pool. Ctrl-C reaches it too, and a worker that died of it could hang the pool.
_busy = _interrupted = False


def _interrupt(*_: Any) -> None:
    global _interrupted
    _interrupted = True
    if _busy:
        raise KeyboardInterrupt


def _run(job: Callable[[Any], Any], points: Sequence[Any]) -> list[Any]:
    global _busy
    try:
        _busy = True
        if _interrupted:
            raise KeyboardInterrupt
        return [job(point) for point in points]
    finally:
        _busy = False


def reporter(progress: Progress | None) -> Progress:
    require_kind(progress or None, Callable | None, "progress is a function of the points done and their total")
    return progress or (lambda done, total: None)


class Workers:
    """A context in which `map` may be called many times. A pool of its own is started only once it would pay."""

    def __init__(self, executor: Executor | None = None, progress: Progress | None = None) -> None:
        if executor is not None and not hasattr(executor, "submit"):
            raise DomainError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
        self.executor, self.progress = executor, reporter(progress)
        self._own: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._own is not None:
            self._own.shutdown(cancel_futures=True)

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
            for future in futures:
                future.cancel()


def _pool() -> Executor | None:
    on_linux = sys.platform == "linux"
    cores = len(os.sched_getaffinity(0)) if on_linux else os.cpu_count() or 1
    if cores == 1 or multiprocessing.current_process().daemon:
        return None
    # A forked worker starts with the compiled program, and never runs the caller's script again.
    context = multiprocessing.get_context("fork" if on_linux else None)
    return ProcessPoolExecutor(cores, context, initializer=signal.signal, initargs=(signal.SIGINT, _interrupt))


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on standard error, where that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    columns = *Bar.get_default_columns(), MofNCompleteColumn()
    # Refreshed by hand: a process that has a drawing thread should not fork.
    with Bar(*columns, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal) as bar:
        task, drawn = bar.add_task(label, total=None), 0.0

        def advance(done: int, total: int) -> None:
            nonlocal drawn
            if (now := console.get_time()) > drawn + 0.1:
                drawn = now
                bar.update(task, completed=done, total=total, refresh=True)

        yield advance
