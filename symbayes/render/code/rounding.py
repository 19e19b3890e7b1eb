"""The rounding error of arithmetic and of library functions, itself written as operations.

Errors are in units of the roundoff, so one bound serves float64, long double and mpmath at any precision. What is known
in advance stays a Python number: a product of sums of positive terms costs nothing at run time.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from symbayes.render.code.accuracy import IN_LONG_DOUBLE, REGROUPED, own_error, steepest, tail_error
from symbayes.render.code.operations import (
    INFINITY,
    ONE,
    TRUE,
    ZERO,
    Op,
    add,
    both,
    choose,
    multiply,
    number,
    op,
    plus,
    subtract,
)
from symbayes.render.code.signs import Signs

# Float64 code takes inputs from 1e-30 to 1e30, so a product of this many of them stays in range.
SAFE_DEGREE = 10
_EXACT = {
    *("name", "data", "length", "rows", "columns", "undefined", "true", "false", "halvings", "identity", "zeros"),
    *(
        "unit",
        "selector",
        "window",
        "And",
        "Or",
        "Not",
        "close",
        "symmetric",
        "sign of gamma",
        "sign of det",
        "sign of power",
        "middle",
    ),
}
COARSE = op("coarseness")
_LIKE_LOGS = {"loggamma", "digamma", "polygamma", "asinh", "acosh", "beta", "binomial"}
_COPIES = {"negative", "Abs", "entry", "member", "transpose", "sized", "diagonal", "matrix"}


class Bounded(NamedTuple):
    """The error is at most relative × |value| + absolute, unless `doubt` is infinite: a test could go either way."""

    value: Op
    relative: float = 0
    absolute: Op = ZERO
    doubt: Op = ZERO
    degree: float = 1
    exact: Op | None = None
    """A test, where there is one, that nothing was rounded after all."""

    @property
    def is_exact(self) -> bool:
        return not self.relative and self.absolute is ZERO

    @property
    def exactness(self) -> Op | None:
        return TRUE if self.is_exact else self.exact


class Rounding:
    """A method named after an operation takes its arguments' bounds, and gives its own."""

    def __init__(self, language: str, holds_matrices: bool, facts: Iterable[Op]) -> None:
        self.language, self.holds_matrices, self.signs = language, holds_matrices, Signs(facts)

    def size(self, value: Op) -> Op:
        """The magnitude; of a matrix, the norm. Only NumPy overflows unnoticed, so elsewhere an infinity is exact."""
        value = value.args[0] if value.kind == "negative" else value
        if value.kind == "number":
            return number(abs(value.detail)) if value.detail.is_finite else ZERO
        if self.language == "numpy" and self.signs.of(value) > 0:
            return value
        return op("norm" if self.holds_matrices else "size", value)

    def error(self, x: Bounded) -> Op:
        return plus(self._scaled(x.relative, x.value), x.absolute)

    def sharp_error(self, x: Bounded) -> Op:
        """It is 0 where the arithmetic happens to be exact, as it is with small whole numbers."""
        return self.error(x) if x.exact is None or x.is_exact else choose(x.exact, ZERO, self.error(x))

    def _share(self, x: Bounded) -> Op:
        """The relative error."""
        return plus(number(x.relative), self._spread(x.absolute, x.value))

    def _sharp_share(self, x: Bounded) -> Op:
        return self._share(x) if x.exact is None or x.is_exact else choose(x.exact, ZERO, self._share(x))

    def _scaled(self, factor: float, value: Op) -> Op:
        return multiply(number(factor), self.size(value)) if factor else ZERO

    def _carried(self, error: Op, factor: Op) -> Op:
        return error if error is ZERO or _is_sign(factor) else multiply(error, self.size(factor))

    def _spread(self, error: Op, divisor: Op) -> Op:
        if error is not ZERO and divisor.kind == "number" and divisor.detail.is_Rational and divisor.detail:
            return op("share", error, self.size(divisor))
        return ZERO if error is ZERO else op("spread", error, divisor)

    def _ranged(self, x: Bounded, *arguments: Op) -> Bounded:
        """Allows for underflow, and lets an overflow show in the bound."""
        if self.language == "mpmath" or x.degree <= SAFE_DEGREE or (self.language == "c" and not arguments):
            return x
        spill = op("spill", x.value, arguments[-1]) if self.language == "c" else op("spill")
        return Bounded(x.value, 0, plus(self.error(x), spill), x.doubt, SAFE_DEGREE, x.exact)

    def _number(self, node: Op) -> Bounded:
        value = node.detail
        if not value.is_Rational or not value:
            return Bounded(node, degree=0)
        is_float = value.q.bit_count() == 1 and (value.p // (value.p & -value.p)).bit_length() <= 53
        return Bounded(node, 0 if is_float else 1, degree=abs(value.p.bit_length() - value.q.bit_length()) / 100)

    def _data(self, node: Op) -> Bounded:
        array = node.detail.array
        return Bounded(
            node, int(array.dtype == object or (array.dtype.kind == "i" and abs(array).max(initial=0) > 2**53))
        )

    def _pivot(self, node: Op, x: Bounded) -> Bounded:
        """A number that is subtracted and added again: any nearby one would do."""
        return Bounded(x.value, degree=x.degree)

    def _add(self, node: Op, *terms: Bounded) -> Bounded:
        return _pairwise(self._plus, terms)

    def _plus(self, x: Bounded, y: Bounded) -> Bounded:
        value = add(x.value, y.value)
        exact = both(
            x.exactness, y.exactness, *(op("==", subtract(value, a.value), b.value) for a, b in ((x, y), (y, x)))
        )
        if self.signs.of(value):
            relative, absolute = max(x.relative, y.relative), plus(x.absolute, y.absolute)
        else:
            # C has nothing to fall back on, so it pays for the sharper bound.
            relative, absolute = 0, plus(*map(self.sharp_error if self.language == "c" else self.error, (x, y)))
        return Bounded(
            value, relative + 1, absolute, ZERO, max(x.degree, y.degree), None if self.holds_matrices else exact
        )

    def _multiply(self, node: Op, *factors: Bounded) -> Bounded:
        return _pairwise(self._times, factors)

    def _times(self, x: Bounded, y: Bounded) -> Bounded:
        is_shift = _is_power_of_two(x.value) or _is_power_of_two(y.value)
        absolute = plus(self._carried(x.absolute, y.value), self._carried(y.absolute, x.value))
        if ZERO not in (x.absolute, y.absolute):  # both factors may be nothing but noise
            absolute = plus(absolute, multiply(op("roundoff"), x.absolute, y.absolute))
        exact = both(x.exactness, y.exactness, *([] if is_shift else [_short(x.value), _short(y.value)]))
        relative, degree = x.relative + y.relative + (not is_shift), x.degree + y.degree
        product = Bounded(
            multiply(x.value, y.value), relative, absolute, ZERO, degree, None if self.holds_matrices else exact
        )
        return product if is_shift else self._ranged(product)

    def _square(self, node: Op, x: Bounded) -> Bounded:
        value, noise = op("square", x.value), x.absolute
        absolute = (
            ZERO if noise is ZERO else multiply(noise, plus(self._scaled(2, x.value), multiply(op("roundoff"), noise)))
        )
        return self._ranged(
            Bounded(value, 2 * x.relative + 1, absolute, ZERO, 2 * x.degree, both(x.exactness, _short(x.value)))
        )

    def _divide(self, node: Op, x: Bounded, y: Bounded) -> Bounded:
        """1/0 is infinite where the divisor is never negative. Elsewhere it can only have a limit."""
        kind = "divide" if y.value.variables else "share"
        if kind == "divide" and self.signs.of(y.value) > 0 and (self.language == "c" or _has_power(y.value)):
            kind = "divide by positive"
        value, is_shift = op(kind, x.value, y.value), _is_power_of_two(y.value)
        checks = [] if is_shift else [_short(value), _short(y.value), op("==", multiply(value, y.value), x.value)]
        absolute = self._spread(plus(x.absolute, self._carried(y.absolute, value)), y.value)
        exact = None if self.holds_matrices else both(x.exactness, y.exactness, *checks)
        quotient = Bounded(value, x.relative + y.relative + (not is_shift), absolute, ZERO, x.degree + y.degree, exact)
        return quotient if is_shift else self._ranged(quotient)

    def _sqrt(self, node: Op, x: Bounded) -> Bounded:
        value = op("sqrt", x.value)
        exact = both(x.exactness, _short(value), op("==", op("square", value), x.value))
        return Bounded(value, x.relative / 2 + 1, self._spread(x.absolute, value), ZERO, x.degree / 2, exact)

    def _log(self, node: Op, x: Bounded) -> Bounded:
        return Bounded(
            op("log", x.value),
            0 if _is_sign(x.value) else 1.5,
            plus(number(x.relative), self._spread(x.absolute, x.value)),
        )

    def _Log1p(self, node: Op, x: Bounded) -> Bounded:
        if self.signs.of(x.value) > 0:
            return Bounded(op("Log1p", x.value), x.relative + 1.5, x.absolute, degree=x.degree)
        return Bounded(op("Log1p", x.value), 1.5, self._spread(self.error(x), add(ONE, x.value)), degree=x.degree)

    def _Pow(self, node: Op, x: Bounded, power: Bounded) -> Bounded:
        if power.value.kind != "number" or not power.is_exact or x.absolute is not ZERO:
            return self._function(node, x, power)
        times, value = float(abs(power.value.detail)), op("Pow", x.value, power.value)
        return self._ranged(Bounded(value, times * x.relative + 2, degree=times * x.degree), x.value)

    def _Max(self, node: Op, x: Bounded, y: Bounded) -> Bounded:
        value, exact = op(node.kind, x.value, y.value), both(x.exactness, y.exactness)
        return Bounded(
            value, max(x.relative, y.relative), plus(x.absolute, y.absolute), ZERO, max(x.degree, y.degree), exact
        )

    _Min = _Max

    def _function(self, node: Op, *parts: Bounded) -> Bounded:
        """NumPy code may run in long double, but most special functions then still work in float64."""
        if self.language == "mpmath" and node.kind not in (*_EXACT, *_COPIES, *_MATRICES, *_LIKE_LOGS):
            parts = tuple(
                x
                if x.degree < SAFE_DEGREE or (node.kind == "Pow" and not place)
                else x._replace(value=op("bounded", x.value))
                for place, x in enumerate(parts)
            )
        if node.kind in (*_EXACT, *_COPIES, *IN_LONG_DOUBLE) or self.language != "numpy" or self.holds_matrices:
            return self._library(node, *parts)
        result = self._library(node, *map(self._narrowed, parts))
        return Bounded(result.value, 0, multiply(COARSE, self.error(result)), degree=result.degree)

    def _narrowed(self, x: Bounded) -> Bounded:
        if x.is_exact:
            return x if x.value.kind == "number" else x._replace(value=op("float64", x.value))
        is_close = x.relative <= 1 and x.absolute is ZERO
        rest = ZERO if is_close else plus(op("share", self.error(x), COARSE), op("spill"))
        value = op("float64", x.value)
        return Bounded(value, 1, rest, ZERO, x.degree, both(x.exact, op("==", value, x.value)))

    def _library(self, node: Op, *parts: Bounded) -> Bounded:
        """The function's own error, and the change when each argument moves by a multiple of its error."""
        arguments = [part.value for part in parts]
        value = op(node.kind, *arguments, detail=node.detail)
        if node.kind in _EXACT:
            return Bounded(value, degree=0 if _is_sign(value) else 1)
        if node.kind in _COPIES:
            return parts[0]._replace(value=value, exact=None if node.kind == "entry" else parts[0].exact)
        copied = [part for part in parts if not _is_selection(part.value)]
        if node.kind == "matrix product" and len(copied) == 1:
            return Bounded(value, 0, self.error(copied[0]))
        if (rule := _MATRICES.get(node.kind)) is not None:
            errors = [plus(self.error(part), self.size(part.value)) for part in parts]
            return Bounded(value, 0, rule(self, value, *zip(arguments, errors, strict=True)))
        if (absolute := tail_error(value, map(self._sharp_share, parts), self.language)) is not None:
            return self._ranged(Bounded(value, 6 if "Beta" in node.kind else 12, absolute, degree=math.inf), ZERO)
        if node.kind in REGROUPED:
            own, slopes = REGROUPED[node.kind](self.size(value), *arguments)
            carried = (
                multiply(slope, error)
                for slope, part in zip(slopes, parts, strict=False)
                if (error := self.sharp_error(part)) is not ZERO
            )
            return Bounded(value, 0, plus(own, *carried))
        relative, absolute, is_ranged = own_error(value, self.size(value), self.language)
        for place, part in enumerate(parts):
            if part.is_exact:
                continue
            if self.language == "numpy" and (slope := steepest(node.kind, part.value, self.error(part))):
                absolute = plus(absolute, multiply(slope, self.error(part)))
            else:
                moved = (*arguments[:place], op("nudged", part.value, self.error(part)), *arguments[place + 1 :])
                absolute = plus(absolute, op("change", op(node.kind, *moved), value))
                if self.language == "c" and (node.kind in _LIKE_LOGS or (node.kind == "Pow" and not place)):
                    absolute = plus(absolute, choose(op("<", op("Abs", part.value), INFINITY), ZERO, self._share(part)))
        bounded = Bounded(
            value, relative, absolute, degree=math.inf if is_ranged else max([1, *(p.degree for p in parts)])
        )
        return self._ranged(bounded, *arguments)


def _inverse(bounds: Rounding, x: Op) -> Op:
    return op("norm of inverse", x) if bounds.language == "numpy" else bounds.size(op("inverse", x))


def _solution(bounds: Rounding, value: Op, matrix: tuple[Op, Op], side: tuple[Op, Op]) -> Op:
    return op("share", plus(multiply(matrix[1], bounds.size(value)), side[1]), op("least singular value", matrix[0]))


def _is_selection(x: Op) -> bool:
    """Whether a product with the matrix only copies entries."""
    return (x.args[0] if x.kind == "transpose" else x).kind in ("window", "unit", "selector")


def _determinant(bounds: Rounding, value: Op, x: tuple[Op, Op]) -> Op:
    """Hadamard's bound is loose, which costs mpmath only digits, but it holds for a singular matrix."""
    if bounds.language == "mpmath":
        return multiply(op("Pow", bounds.size(x[0]), subtract(op("rows", x[0]), ONE)), op("rows", x[0]), x[1])
    return multiply(bounds.size(value), _inverse(bounds, x[0]), x[1])


# Each takes the result, then each argument with its error. That error includes the rounding in this operation.
_MATRICES: dict[str, Callable[..., Op]] = {
    "matrix product": lambda b, _, x, y: plus(multiply(x[1], b.size(y[0])), multiply(y[1], b.size(x[0]))),
    "matrix power": lambda b, _, x, n: multiply(n[0], op("Pow", b.size(x[0]), op("Abs", subtract(n[0], ONE))), x[1]),
    "inverse": lambda b, value, x: multiply(op("square", b.size(value)), x[1]),
    "solve": _solution,
    "solve from the right": _solution,
    "det": _determinant,
    "log det": lambda b, value, x: plus(b.size(value), multiply(_inverse(b, x[0]), x[1])),
    "trace": lambda b, _, x: multiply(op("rows", x[0]), x[1]),
    "filled": lambda b, _, x, rows, columns: multiply(x[1], rows[0], columns[0]),
}


def _pairwise(combine: Callable[[Bounded, Bounded], Bounded], parts: Any) -> Bounded:
    """From the left, but by halves where that would nest too deeply."""
    if len(parts) == 1:
        return parts[0]
    split = len(parts) // 2 if len(parts) > 8 else -1
    return combine(_pairwise(combine, parts[:split]), _pairwise(combine, parts[split:]))


def _is_sign(x: Op) -> bool:
    return x.kind.startswith("sign") or (
        x.kind in ("multiply", "divide", "share") and all(part is ONE or _is_sign(part) for part in x.args)
    )


def _is_power_of_two(x: Op) -> bool:
    return _is_sign(x) or (
        x.kind == "number"
        and x.detail.is_Rational
        and (abs(x.detail.p) * x.detail.q).bit_count() == 1
        and 1e-3 < abs(x.detail) < 1e3
    )


def _short(x: Op) -> Op | None:
    """Whether it has so few digits that its product with another such number is exact."""
    if x.kind == "number":
        return TRUE if x.detail.is_Rational and abs(x.detail.p) < 1 << 24 else None
    return op("short", x)


def _has_power(x: Op) -> bool:
    return x.kind in ("sqrt", "square", "Pow") or (x.kind == "multiply" and any(map(_has_power, x.args)))
