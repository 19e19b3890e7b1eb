"""How far a floating-point function is from the truth."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import mpmath
import numpy as np

from symbayes.errors import DomainError, ImproperPosteriorError, PrecisionError, SymbayesError, UnsupportedError
from symbayes.oracle import Oracle
from symbayes.oracle.inputs import as_array
from symbayes.oracle.options import require_kind
from symbayes.testing.parallel import Workers

TRUE_DIGITS = 22
# Far below the least float64, so that a zero which cannot be proved still counts as one.
NEGLIGIBLE = "1e-330"
DEFAULT_ULPS = 4
WORST_SHOWN = 5
UNDEFINED = (DomainError, ImproperPosteriorError)
Point = tuple[Any, ...]

_wide = mpmath.MPContext()
_wide.prec = 128


@dataclass(frozen=True)
class Measurement:
    """One call. Where it has several outputs, `got`, `true` and the errors are those of the worst in ulps."""

    inputs: dict[str, Any]
    got: Any
    """What the function returned, or the exception that it raised."""
    true: Any
    """A `Value`, or the oracle's error where there is no true value."""
    ulps: float
    relative: float
    absolute: float

    def __str__(self) -> str:
        call = ", ".join(f"{name}={value!r}" for name, value in self.inputs.items())
        got = f"raised {self.got!r}" if isinstance(self.got, Exception) else repr(self.got)
        if isinstance(self.true, SymbayesError):
            return f"{call}\n    got   {got}\n    true  undefined: {self.true}"
        true = f"{self.true} ({'proved' if getattr(self.true, 'proved', True) else 'estimated'})"
        error = f"{self.ulps:.3g} ulps (relative {self.relative:.2g}, absolute {self.absolute:.2g})"
        return f"{call}\n    got   {got}\n    true  {true}\n    error {error}"


def truth(oracle: Oracle, point: Point, digits: int = TRUE_DIGITS) -> Any:
    """The true value, or the reason why there is none."""
    try:
        return oracle.evaluate(*point, digits=digits, atol=NEGLIGIBLE)
    except (*UNDEFINED, PrecisionError, UnsupportedError) as error:
        return error


def flattened(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return [leaf for entry in value for leaf in flattened(entry)] if isinstance(value, (list, tuple)) else [value]


def measurements(function: Callable[..., Any], oracle: Oracle, point: Point, true: Any) -> list[Measurement]:
    """One for each output."""
    inputs = dict(zip(oracle.names, point, strict=True))
    try:
        with np.errstate(all="ignore"):
            got = function(*point)
    except (ArithmeticError, ValueError, SymbayesError) as refusal:
        error = 0 if isinstance(true, UNDEFINED) else math.inf
        return [Measurement(inputs, refusal, flattened(true)[0], error, error, error)]
    outputs = [entry.item() if isinstance(entry, np.generic) else entry for entry in flattened(got)]
    truths = [true] * len(outputs) if isinstance(true, UNDEFINED) else flattened(true)
    if len(outputs) != len(truths) or not all(hasattr(entry, "__float__") for entry in outputs):
        raise DomainError(f"at {inputs} the function returns {got!r}, but the true value is {true}")
    return [
        Measurement(inputs, one, other, *_errors(float(one), other, oracle.dtype))
        for one, other in zip(outputs, truths, strict=True)
    ]


def called_once(function: Callable[..., Any], oracle: Oracle, points: list[Point]) -> list[Callable[..., Any]]:
    """For each point, a function that gives its row of one call on whole columns."""
    columns = dict(zip(oracle.names, zip(*points, strict=True), strict=True))
    if any(
        not np.array_equal(x, columns[name][0]) for name in oracle.sequences & columns.keys() for x in columns[name]
    ):
        raise DomainError("a vectorised function takes one sequence of data, so it must be the same at every point")
    with np.errstate(all="ignore"):
        got = function(*(own[0] if name in oracle.sequences else np.array(own) for name, own in columns.items()))
    rows = np.stack(got, axis=1) if isinstance(got, tuple) else np.asarray(got)
    if rows.shape[:1] != (len(points),):
        raise DomainError(f"for {len(points)} points the function returns an array of shape {rows.shape}")
    return [lambda *_, row=row: row for row in rows]


def measured(
    function: Callable[..., Any], oracle: Oracle, points: list[Point], truths: list[Any], vectorised: bool
) -> list[list[Measurement]]:
    functions = called_once(function, oracle, points) if vectorised and points else [function] * len(points)
    return [measurements(one, oracle, point, true) for one, point, true in zip(functions, points, truths, strict=True)]


def _errors(got: float, true: Any, dtype: np.dtype) -> tuple[float, float, float]:
    """In ulps, relative and absolute."""
    if isinstance(true, UNDEFINED):
        return (0.0 if math.isnan(got) else math.inf,) * 3
    limits = np.finfo(dtype)
    exact = _wide.mpf(getattr(true, "_mpf_", true))
    scale = min(max(_wide.frexp(exact)[1] - 1, limits.minexp), limits.maxexp - 1) if _wide.isnormal(exact) else None
    ulp = _wide.ldexp(1, int((limits.minexp if scale is None else scale) - limits.nmant))
    overflows = abs(exact) >= float(limits.max) + ulp / 2
    if overflows and got == math.copysign(math.inf, _wide.sign(exact)):
        return 0.0, 0.0, 0.0
    if not math.isfinite(got) or _wide.isinf(exact):
        return math.inf, math.inf, math.inf
    gap = abs(got - exact)
    return float(gap / ulp), float(gap / max(abs(exact), float(limits.smallest_normal))), float(gap)


def require_subjects(function: Any, oracle: Any) -> None:
    require_kind(function, Callable, "what is tested must be a function")
    if not isinstance(oracle, Oracle):
        raise DomainError(f"expected sb.Oracle(answer, names), not a {type(oracle).__name__}")


def points_of(inputs: Any, oracle: Oracle) -> list[Point]:
    """Rows of arguments, from rows, from dictionaries, or from a mapping of columns that broadcast."""
    names = oracle.names
    if hasattr(inputs, "keys"):
        columns = dict(zip(names, _in_order(inputs, names), strict=True))
        spread = [name for name in names if name not in oracle.sequences]
        try:
            arrays = np.broadcast_arrays(*(as_array(columns[name], name) for name in spread))
        except ValueError as mismatch:
            raise DomainError(f"the inputs do not broadcast: {mismatch}") from None
        rows = zip(*(array.flat for array in arrays), strict=True) if spread else [()]
        inputs = [columns | dict(zip(spread, row, strict=True)) for row in rows]
    if not isinstance(inputs, Iterable):
        raise DomainError(f"the inputs must be a list of points, not {inputs!r}")
    points = [tuple(map(_plain, _row(row, oracle))) for row in inputs]
    if not points:
        raise DomainError("there are no inputs")
    return points


def _plain(value: Any) -> Any:
    """NumPy's own scalars print in a way that cannot be pasted; a float32 keeps its type."""
    return value.item() if isinstance(value, (np.float64, np.integer)) else value


def _in_order(named: Mapping[Any, Any], names: Sequence[str]) -> list[Any]:
    by_name = {str(key): named[key] for key in named.keys()}  # noqa: SIM118  (a DataFrame is no Mapping)
    if by_name.keys() != set(names):
        raise DomainError(f"the inputs name {sorted(by_name)}, but the oracle takes {list(names)}")
    return [by_name[name] for name in names]


def _row(row: Any, oracle: Oracle) -> Sequence[Any]:
    names = oracle.names
    if isinstance(row, Mapping):
        return _in_order(row, names)
    is_listed = isinstance(row, (list, tuple, np.ndarray))
    if len(names) == 1 and (not is_listed or (names[0] in oracle.sequences and not isinstance(row, tuple))):
        return [row]
    if not is_listed or len(row) != len(names):
        raise DomainError(f"each input must give {', '.join(names)}, but one is {row!r}")
    return list(row)


def assert_accurate(
    function: Callable[..., Any],
    oracle: Oracle,
    inputs: Any,
    ulps: float | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    vectorised: bool = False,
    executor: Executor | None = None,
) -> Measurement:
    """Raise `AssertionError` unless `function(*point)` meets one of the bounds at every point; return the worst.

    With no bound given it is 4 ulps of the oracle's dtype. NaN, or an exception, is right only where the quantity is
    undefined. An infinity is right where the true value is that infinity or overflows to it. Zero has no sign.
    A `vectorised` function is called once, with an array for each argument.

    >>> import math
    >>> oracle = sb.Oracle(sb.Model("y ~ Exponential(rate=1)").query("cdf(y, x)"), ["x"])
    >>> assert_accurate(lambda x: -math.expm1(-x), oracle, {"x": [1e-12, 0.5]}, ulps=2).ulps < 2
    True
    """
    __tracebackhide__ = True  # for pytest
    require_subjects(function, oracle)
    given = {"ulps": ulps, "relative": rtol, "absolute": atol}
    bounds = {kind: bound for kind, bound in given.items() if bound is not None} or {"ulps": DEFAULT_ULPS}
    if not all(isinstance(bound, Real) and 0 <= float(bound) < math.inf for bound in bounds.values()):
        raise DomainError(f"a bound must be a finite number that is not negative: {bounds}")
    points = points_of(inputs, oracle)
    with Workers(executor) as workers:
        truths = workers.map(partial(truth, oracle), points)
    for point, true in zip(points, truths, strict=True):
        if isinstance(true, (PrecisionError, UnsupportedError)):
            raise type(true)(f"the oracle has no value at {dict(zip(oracle.names, point, strict=True))}: {true}")
    if all(isinstance(true, UNDEFINED) for true in truths):
        raise DomainError(f"the quantity is undefined at every input, so nothing is tested: {truths[0]}")
    calls = measured(function, oracle, points, truths, vectorised)
    failing = [[one for one in call if all(getattr(one, k) > bound for k, bound in bounds.items())] for call in calls]
    failures = sorted((max(call, key=in_ulps) for call in failing if call), key=in_ulps, reverse=True)
    if failures:
        wanted = " or ".join(f"{bound:g} {kind}" for kind, bound in bounds.items())
        head = f"{len(failures)} of {len(points)} inputs are not within {wanted} ({oracle.dtype}). The worst:"
        raise AssertionError("\n".join([head, *(f"  {failure}" for failure in failures[:WORST_SHOWN])]))
    return max((one for call in calls for one in call), key=in_ulps)


def in_ulps(measurement: Measurement) -> float:
    return measurement.ulps
