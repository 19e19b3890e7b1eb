"""Stops a call that runs out of time or memory.

Most of a derivation's time passes inside SymPy, where no check can be put. So a watchdog thread raises an exception in
the working thread, as Ctrl-C would. It lands between two Python instructions: one call into FLINT runs to its end, and
its size must be bounded beforehand. The outermost budgeted call on a thread sets the limits for all that it calls.
"""

import copy
import ctypes
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, wraps
from numbers import Real
from threading import Lock, Thread, get_ident
from time import monotonic, sleep
from types import FunctionType
from typing import Any, TypeVar, cast

from symbayes.errors import BudgetError, DomainError

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class _Unset(float):
    """The default timeout. Unlike one that the user sets, it starts again whenever a part of a long job is done."""


DEFAULT: float = _Unset(60)
MOST_BYTES = 1 << 30
TICK = 0.1
# A call is left alone for this long past its deadline, so that the oracle, which can say more, is the first to stop.
SLACK = 0.2
# Past the deadline of a job in parts, those that remain get a second each, for this long.
GRACE = 3.0
OUT_OF_TIME = "time ran out before the answer was found; raise `timeout`, or ask a smaller question"
OUT_OF_MEMORY = "the work needs too much memory; ask a smaller question, or lift the limit of 1 GB with `timeout=None`"
TOO_DEEP = "the formulas are nested too deeply; write a long chain of statements as a plate"


class _Stop(BaseException):
    """No handler that would try another route catches this."""


@dataclass(slots=True)
class _Job:
    timeout: float
    deadline: float
    least_memory: float = math.inf
    stopped_at: float = -math.inf
    cause: str = OUT_OF_TIME


@dataclass
class _Quiet:
    """Keeps Python from printing, as a fault, a stop that lands in a destructor."""

    hook: Callable[[Any], Any]

    def __call__(self, lost: Any) -> None:
        if lost.exc_type is not _Stop:
            self.hook(lost)


_jobs: dict[int, _Job] = {}
listeners: list[Callable[[str], None]] = []
_lock = Lock()
_is_watching = False


def seconds(timeout: Any) -> float:
    if timeout is None:
        return math.inf
    if not (isinstance(timeout, (float, int, Real)) and float(timeout) >= 0):
        raise DomainError(f"timeout must be a number of seconds, or None for no limit, not {timeout!r}")
    return timeout if timeout is DEFAULT else float(timeout)


def within(timeout: Any, work: Callable[[], T]) -> T:
    """The result of `work`, or a `BudgetError`. With no limit on time there is none on memory."""
    thread, limit = get_ident(), seconds(timeout)
    return work() if thread in _jobs else _watched(thread, _Job(limit, monotonic() + limit), work)


def _watched(thread: int, job: _Job, work: Callable[[], T]) -> T:
    try:
        try:
            with _lock:
                _jobs[thread] = job
                if not _is_watching:
                    _start_watching()
            return work()
        finally:
            with _lock:
                _jobs.pop(thread, None)
    except _Stop:
        _jobs.pop(thread, None)  # in case it landed in the `finally`
    except MemoryError:
        job.cause = "memory ran out; ask a smaller question"
    except RecursionError:
        job.cause = TOO_DEEP
    # Raised outside the handlers, so that it keeps none of the abandoned work alive.
    raise BudgetError(job.cause)


def allowed() -> float:
    """The timeout of the call in progress."""
    return _jobs[get_ident()].timeout


def renew() -> None:
    """Report that a part of a long job is done."""
    if (job := _jobs.get(get_ident())) and job.timeout is DEFAULT:
        job.deadline = monotonic() + DEFAULT


def progress(text: str) -> None:
    """Tells whoever listens how far a long computation has come. Empty text says that it is over."""
    for listener in listeners:
        listener(text)


def shares(timeout: Any) -> Iterator[float]:
    """The seconds for each part in turn, of a job that goes on when a part fails."""
    limit = seconds(timeout)
    deadline = monotonic() + limit
    while True:
        if limit is DEFAULT and monotonic() < deadline:
            deadline = monotonic() + limit
        left = deadline - monotonic()
        yield max(left, min(left + GRACE, limit, 1), 0)


def budgeted(function: F) -> F:
    """Gives a function a budget, and the keyword `timeout` if it has none."""
    take = dict.get if "timeout" in (function.__kwdefaults__ or ()) else dict.pop

    @wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        return within(take(options, "timeout", DEFAULT), partial(function, *arguments, **options))

    return cast(F, run)


def budgeted_methods(cls: type[T]) -> type[T]:
    """The same for printing, and for each public method and property that does not state a `timeout` of its own.

    The default is the object's `timeout`, which such objects as it returns inherit.
    """
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and not name.startswith(("_repr_", "__repr__", "__getitem__")):
            continue
        if isinstance(member, FunctionType) and "timeout" not in (member.__kwdefaults__ or ()):
            setattr(cls, name, _method(member))
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, property(_method(member.fget)))
    cast(Any, cls).timeout = DEFAULT
    return cls


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def run(self: Any, /, *arguments: Any, **options: Any) -> Any:
        if get_ident() in _jobs and "timeout" not in options:
            return function(self, *arguments, **options)
        # The keywords of `given` are the model's own names, and one of those may be "timeout".
        timeout = self.timeout if function.__name__ == "given" else options.pop("timeout", self.timeout)
        result = within(timeout, partial(function, self, *arguments, **options))
        if self.timeout is not DEFAULT and getattr(type(result), "timeout", None) is DEFAULT:
            result = copy.copy(result)
            vars(result)["timeout"] = self.timeout
        return result

    return run


def _start_watching() -> None:
    global _is_watching
    import psutil  # `symbayes --help` need not wait for it

    Thread(target=_watch, args=(psutil.Process,), name="symbayes budget", daemon=True).start()
    _is_watching = True


def _watch(this_process: Callable[[], Any]) -> None:
    global _is_watching
    while True:
        sleep(TICK)
        used = this_process().memory_info().rss
        with _lock:
            if not _jobs:
                if isinstance(sys.unraisablehook, _Quiet):
                    sys.unraisablehook = sys.unraisablehook.hook
                _is_watching = False
                return
            for thread, job in list(_jobs.items()):
                job.least_memory = min(job.least_memory, used)
                if used > job.least_memory + MOST_BYTES and job.timeout < math.inf:
                    job.cause, job.deadline = OUT_OF_MEMORY, -math.inf
                # An exception that lands in a destructor is lost, so it is raised again a second later.
                if monotonic() > max(job.deadline + SLACK, job.stopped_at + 1) and not _is_importing(thread):
                    if not isinstance(sys.unraisablehook, _Quiet):
                        sys.unraisablehook = _Quiet(sys.unraisablehook)
                    job.stopped_at = monotonic()
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Stop))


def _is_importing(thread: int) -> bool:
    """Whether the job is loading a module. NumPy, for one, cannot be loaded again once it has been stopped halfway."""
    for frame, _ in traceback.walk_stack(sys._current_frames()[thread]):
        if frame.f_code is _watched.__code__:
            return False
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return True
    return False


def _forget() -> None:
    """A forked process has neither the watchdog nor the callers that it watched."""
    global _is_watching
    _jobs.clear()
    _is_watching = False
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget)
