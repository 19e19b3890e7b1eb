"""An expression as a function of numbers and arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from math import ulp
from numbers import Real
from typing import Any

from flint import arb, fmpq
from sympy import Eq, Indexed, KroneckerDelta, Ne

from symbayes.budget import within
from symbayes.deferred import np
from symbayes.errors import DomainError, ImproperPosteriorError
from symbayes.oracle.engines import Engine
from symbayes.oracle.evaluation import prepare, simplified, tolerant
from symbayes.oracle.inputs import NotRational, as_array, as_expression, exact
from symbayes.oracle.numbers import Infinite, Undecided, magnitude
from symbayes.oracle.options import names_of
from symbayes.oracle.program import Program, program_of
from symbayes.oracle.runs import SHALLOW, Finish, Shortfall, first_tries, solve
from symbayes.special import Element, Length, Requirement, nodes

_SCALARS = {int, float, str}
CHUNK = 1024


class Oracle:
    """`Oracle(expression, names)(*values)` is the correctly rounded float. Arrays broadcast.

    An argument that the expression indexes is one sequence of data, and does not broadcast. With `illegal="nan"`,
    a point outside the domain gives NaN and not an error.

    >>> sb.Oracle(sb.Model("p ~ Beta(a, b)").query("E(p)"), ["a", "b"])([1, 3], 1).tolist()
    [0.5, 0.75]
    """

    def __init__(
        self,
        expression: Any,
        names: Iterable[Any],
        *,
        dtype: Any = "float64",
        engine: str = "auto",
        timeout: float | None = 60,
        illegal: str = "raise",
    ) -> None:
        if illegal not in ("raise", "nan"):
            raise DomainError(f'illegal is "raise" or "nan", not {illegal!r}')
        self.illegal = illegal
        self.expression = as_expression(expression)
        self.names = names_of(names)
        self.dtype, self.engine, self.timeout = _float_type(dtype), engine, timeout
        program = self._program = within(timeout, lambda: program_of(self.expression))
        if missing := [name for name in program.names if name not in self.names and name not in program.sizes]:
            raise DomainError(f"the expression also needs {', '.join(missing)}")
        places = [(self.names.index(name), name) for name in program.names if name in self.names]
        self._places = places if len(places) == len(program.names) else None
        bases = [node.args[0] for node in nodes(self.expression) if isinstance(node, (Element, Indexed, Length))]
        bases += [symbols[0] for symbols in program.symbols.values() if symbols[0].is_Matrix]
        self.sequences = {base.name for base in bases if hasattr(base, "name")}
        self._takes_balls = not (
            program.iterates or self.sequences or any(map(_tests_equality, nodes(self.expression)))
        )
        self._round = _rounder(self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Oracle, dtype=self.dtype, engine=self.engine, timeout=self.timeout, illegal=self.illegal), (
            self.expression,
            self.names,
        )

    def __repr__(self) -> str:
        return f"Oracle({self.expression}, {self.names})"

    def __call__(self, *values: Any, dtype: Any = None) -> Any:
        kind = self.dtype if dtype is None else _float_type(dtype)
        finish = self._round if dtype is None else _rounder(kind)
        if not _SCALARS.issuperset(map(type, values)):
            self._count(values)
            spread = [
                place
                for place, name in enumerate(self.names)
                if name not in self.sequences and as_array(values[place], name).ndim
            ]
            if spread:
                return self._broadcast(list(values), spread, kind, finish)
        result = self._rounded(values, finish)
        if type(result) is list:
            return np.array(result, dtype=kind)
        return result if kind.itemsize == 8 else kind.type(result)

    def evaluate(
        self, *values: Any, digits: int = 30, engine: str | None = None, atol: Any = 0, timeout: float | None = None
    ) -> Any:
        """The `Value` at one point, as `evaluate` gives it.

        >>> sb.Oracle(sb.Model("p ~ Beta(a, b)").query("E(p)"), ["a", "b"]).evaluate(1, 2, digits=20)
        0.33333333333333333333
        """
        timeout = self.timeout if timeout is None else timeout
        return self._solve(values, digits, engine or self.engine, timeout, tolerant(atol))

    def _solve(self, values: Any, digits: int, engine: str, timeout: float | None, finish: Finish) -> Any:
        if self._places and self._takes_balls and engine == "auto" and len(values) == len(self.names):
            # A float is an exact ball, which is much quicker than its rational and nearly always enough.
            try:
                balls = [
                    arb(x) if type(x := values[place]) is float and x % 1 > 0 else exact(x, name)
                    for place, name in self._places
                ]
                return solve(self._program, balls, digits, engine, timeout, finish, simplified, False)
            except (Undecided, DomainError):
                pass  # the exact route decides it, or reports it
        return solve(*self._bind(values), digits, engine, timeout, finish, simplified)

    def _count(self, values: Any) -> None:
        if len(values) != len(self.names):
            raise DomainError(f"{len(values)} values are given for the {len(self.names)} names {self.names}")

    def _bind(self, values: Any) -> tuple[Program, list[Any]]:
        if self._places is not None and len(values) == len(self.names):
            try:
                return self._program, [exact(values[place], name) for place, name in self._places]
            except NotRational:
                pass  # `prepare` puts such a value into the expression
        self._count(values)
        return prepare(self.expression, dict(zip(self.names, values, strict=True)))

    def _broadcast(self, values: list[Any], spread: list[int], kind: np.dtype, finish: Any) -> np.ndarray:
        arrays = [as_array(values[place], self.names[place]) for place in spread]
        try:
            points = np.broadcast(*arrays)
        except ValueError as mismatch:
            raise DomainError(f"the arrays do not broadcast: {mismatch}") from mismatch
        for place, name in enumerate(self.names):
            if name in self.sequences:
                values[place] = exact(values[place], name)
        columns = {
            place: np.broadcast_to(array, points.shape).ravel() for place, array in zip(spread, arrays, strict=True)
        }
        results = self._first_tries(values, columns, finish) or [None] * points.size
        for row in [row for row, result in enumerate(results) if result is None]:
            for place, column in columns.items():
                values[place] = column[row : row + 1].tolist()[0]
            results[row] = self._rounded(values, finish)
        if self.illegal == "nan" and (legal := next((x for x in results if type(x) is list), None)):
            results = [x if type(x) is list else np.full(np.shape(legal), x) for x in results]
        table = np.array(results, dtype=kind)
        return table.reshape(points.shape + table.shape[1:])

    def _first_tries(self, values: list[Any], columns: dict[int, np.ndarray], finish: Finish) -> list[Any]:
        """Most points need one run. What is checked before a run is checked here for whole columns."""
        program, size = self._program, len(next(iter(columns.values())))
        if not (self._places and self._takes_balls and self.engine == "auto" and program.thunk_count <= SHALLOW):
            return []
        inputs = [np.broadcast_to(columns.get(place, values[place]), size) for place, _ in self._places]
        if any(column.dtype.kind not in "fi" or column.itemsize > 8 for column in inputs):
            return []
        is_plain = np.logical_and.reduce(
            [*map(np.isfinite, inputs), *(test(inputs[place], 0) for place, _, test in program.assumptions)]
        )
        results, rows = [None] * size, np.flatnonzero(is_plain)
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            balls = ([arb(x) if x % 1 else fmpq(int(x)) for x in column[chunk].tolist()] for column in inputs)
            found = first_tries(program, zip(*balls, strict=True), self.timeout, finish)
            for row, result in zip(chunk.tolist(), found, strict=True):
                results[row] = result
        return results

    def _rounded(self, values: Any, finish: Finish) -> Any:
        try:
            return self._solve(values, 17, self.engine, self.timeout, finish)
        except (DomainError, ImproperPosteriorError):
            is_numeric = all(
                isinstance(x, Real) or name in self.sequences for name, x in zip(self.names, values, strict=False)
            )
            if self.illegal == "nan" and is_numeric and len(values) == len(self.names):
                return np.nan
            raise


def _tests_equality(node: Any) -> bool:
    """Such a test tells a float from its decimal only if both are rationals. No whole number has a decimal apart."""
    if isinstance(node, Requirement) and node.relation in ("==", "!="):
        return not node.right.is_integer
    return isinstance(node, (Eq, Ne, KroneckerDelta)) and not any(side.is_integer for side in node.args[:2])


def _float_type(dtype: Any) -> np.dtype:
    with suppress(TypeError, ValueError):
        if (kind := np.dtype(dtype)).kind == "f" and kind.itemsize <= 8:
            return kind
    raise DomainError(f"dtype must be float64, float32 or float16, not {dtype}")


def _rounder(kind: np.dtype) -> Callable[[Engine, Any], Any]:
    limits = np.finfo(kind)
    precision, least, overflow = int(limits.nmant) + 1, int(limits.minexp - limits.nmant), int(limits.maxexp)

    def nearest(numerator: int, denominator: int) -> float:
        """Round to nearest, ties to even."""
        size = abs(numerator)
        top = size.bit_length() - denominator.bit_length()
        top += size >= denominator << top if top >= 0 else size << -top >= denominator
        unit = max(top - precision, least)
        divisor = denominator << max(unit, 0)
        units, rest = divmod(size << max(-unit, 0), divisor)
        units += 2 * rest + (units & 1) > divisor
        rounded = np.inf if units.bit_length() + unit > overflow else units * 2.0**unit
        return -rounded if numerator < 0 else rounded

    def nearest_to_point(point: Any) -> float:
        mantissa, exponent = map(int, point.man_exp())
        # Beyond the format's range only the sign matters.
        exponent = min(max(exponent, least - mantissa.bit_length() - 2), overflow)
        return nearest(mantissa << max(exponent, 0), 1 << max(-exponent, 0))

    def finish(engine: Engine, result: Any) -> Any:
        # Below a power of two the floats are twice as close, so the spacing is taken just below.
        near = float(result) if type(result) is arb and precision == 53 else 0.0
        if 1e-290 < abs(near) < 1e308 and abs(result - near) < 0.5 * ulp(near * (1 - 2**-53)):
            return near
        if type(result) is fmpq:
            return nearest(int(result.p), int(result.q))
        if type(result) in (Infinite, bool):
            return float(result)
        if type(result) is list or hasattr(result, "tolist"):
            return [finish(engine, entry) for entry in (result if type(result) is list else result.tolist())]
        if not result.is_finite():
            raise Shortfall(0)
        if result.contains(0) and magnitude(result) < least - 1:
            return 0.0
        low, high = nearest_to_point(result.lower()), nearest_to_point(result.upper())
        if low != high:
            raise Shortfall(min(result.rel_accuracy_bits(), engine.goal - 20))
        return high

    return finish
