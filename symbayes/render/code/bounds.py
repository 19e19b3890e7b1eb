"""A running bound on the rounding error of each operation, itself written as operations.

Errors are in units of the roundoff, so one bound serves float64, long double and mpmath at any precision. What is known
in advance stays a Python number: a product of sums of positive terms costs nothing at run time.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sympy import Dummy

from symbayes.render.code.accuracy import IN_LONG_DOUBLE, REGROUPED, own_error, tail_error
from symbayes.render.code.operations import (
    INFINITY,
    MINUS_ONE,
    ONE,
    TRUE,
    ZERO,
    Op,
    add,
    both,
    choose,
    fold,
    fold_parts,
    multiply,
    negative,
    number,
    op,
    plus,
    subtract,
)
from symbayes.render.code.signs import Signs

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# Float64 code takes inputs from 1e-30 to 1e30, so a product of this many of them stays in range.
SAFE_DEGREE = 10
_EXACT = {
    *("name", "data", "length", "rows", "columns", "undefined", "true", "false", "halvings", "identity", "zeros"),
    *(
        "unit",
        "selector",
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
_COARSE = op("coarseness")
_LIKE_LOGS = {"loggamma", "digamma", "polygamma", "asinh", "acosh"}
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


class Bounds:
    """`bounds(operation)` is the operation to compute, with its error."""

    def __init__(self, language: str, holds_matrices: bool, facts: Iterable[Op]) -> None:
        self.language, self.holds_matrices, self.signs = language, holds_matrices, Signs(facts)
        self._done: dict[Op, Bounded] = {}

    def __call__(self, node: Op) -> Bounded:
        if node not in self._done:
            rule = getattr(self, "_" + node.kind.replace(" ", "_"), self._function)
            if node.kind in ("if", "either", "root", "fold", "product", "matrix sum"):
                self._done[node] = rule(node)
            else:
                parts = list(map(self, node.args))
                bounded = (self._comparison if node.kind in COMPARISONS else rule)(node, *parts)
                doubts = [part.doubt for part in parts]
                if node.loops and parts and node.kind in ("sum", "largest", "smallest", "every"):
                    doubts[-1] = self._over_loop(parts, doubts[-1])
                self._done[node] = bounded._replace(doubt=plus(*dict.fromkeys([bounded.doubt, *doubts])))
        return self._done[node]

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

    # Leaves and arithmetic.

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
        return Bounded(result.value, 0, multiply(_COARSE, self.error(result)), degree=result.degree)

    def _narrowed(self, x: Bounded) -> Bounded:
        if x.is_exact:
            return x if x.value.kind == "number" else x._replace(value=op("float64", x.value))
        is_close = x.relative <= 1 and x.absolute is ZERO
        rest = ZERO if is_close else plus(op("share", self.error(x), _COARSE), op("spill"))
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
        if (rule := _MATRICES.get(node.kind)) is not None:
            errors = [plus(self.error(part), self.size(part.value)) for part in parts]
            return Bounded(value, 0, rule(self, value, *zip(arguments, errors, strict=True)))
        if (absolute := tail_error(value, map(self._share, parts), self.language)) is not None:
            return self._ranged(Bounded(value, 12, absolute, degree=SAFE_DEGREE + 1), ZERO)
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
            if not part.is_exact:
                moved = (*arguments[:place], op("nudged", part.value, self.error(part)), *arguments[place + 1 :])
                absolute = plus(absolute, op("change", op(node.kind, *moved), value))
                if self.language == "c" and (node.kind in _LIKE_LOGS or (node.kind == "Pow" and not place)):
                    absolute = plus(absolute, choose(op("<", op("Abs", part.value), INFINITY), ZERO, self._share(part)))
        bounded = Bounded(
            value, relative, absolute, degree=SAFE_DEGREE + 1 if is_ranged else max([1, *(p.degree for p in parts)])
        )
        return self._ranged(bounded, *arguments)

    # Decisions.

    def _decided(self, x: Bounded, y: Bounded) -> tuple[Op, Op, Op]:
        """Two numbers in the same order as these two, and the doubt. mpmath code starts again where there is doubt."""
        if x.absolute is y.absolute is ZERO and (ZERO in (x.value, y.value) or (x.is_exact and y.is_exact)):
            may_be_nan = self.language != "mpmath" and not all(map(_is_polynomial, (x.value, y.value)))
            return x.value, y.value, op("doubt", x.value, y.value, ZERO) if may_be_nan else ZERO
        error = plus(self.sharp_error(x), self.sharp_error(y))
        if self.language == "mpmath":
            return op("gap", x.value, y.value, error), ZERO, ZERO
        return x.value, y.value, op("doubt", x.value, y.value, error)

    def _comparison(self, node: Op, x: Bounded, y: Bounded) -> Bounded:
        left, right, doubt = self._decided(x, y)
        return Bounded(op(node.kind, left, right), doubt=doubt)

    def _sign(self, node: Op, x: Bounded) -> Bounded:
        value, _, doubt = self._decided(x, Bounded(ZERO))
        return Bounded(op("sign", value), doubt=doubt, degree=0)

    def _floor(self, node: Op, x: Bounded) -> Bounded:
        if x.is_exact:
            return Bounded(op(node.kind, x.value), degree=x.degree)
        nearest = op("nearest", x.value)
        left, right, doubt = self._decided(x, Bounded(nearest))
        if node.kind == "integer":
            return Bounded(op("==", left, right), doubt=doubt)
        test, step = ("<", -1) if node.kind == "floor" else (">", 1)
        return Bounded(choose(op(test, left, right), add(nearest, number(step)), nearest), doubt=doubt, degree=x.degree)

    _ceiling = _integer = _floor

    def _if(self, node: Op) -> Bounded:
        return self._chosen(*map(self, node.args))

    def _chosen(self, test: Bounded, x: Bounded, y: Bounded) -> Bounded:
        value, doubt = choose(test.value, x.value, y.value), plus(test.doubt, choose(test.value, x.doubt, y.doubt))
        exact = both(x.exactness, y.exactness) and choose(test.value, x.exactness, y.exactness)  # type: ignore[arg-type]
        absolute = choose(test.value, x.absolute, y.absolute)
        if self.language == "numpy" and _has_infinite_case(value):
            return Bounded(value, 0, choose(test.value, self.error(x), self.error(y)), doubt, max(x.degree, y.degree))
        return Bounded(value, max(x.relative, y.relative), absolute, doubt, max(x.degree, y.degree), exact)

    def _either(self, node: Op) -> Bounded:
        """The more accurate of two forms: by their relative errors, or by the errors of the logs that follow them."""
        if self.language == "mpmath":
            return self(node.args[0])
        first, second, *judged = map(self, node.args)
        errors = [self.error(part) for part in judged] or [self._share(first), self._share(second)]
        one, other = (plus(error, part.doubt) for error, part in zip(errors, judged or (first, second), strict=True))
        return self._chosen(Bounded(op("Or", op("<", other, one), op("!=", one, one))), second, first)

    # Loops.

    def _over_loop(self, parts: Iterable[Bounded], term: Op, kind: str = "plain sum") -> Op:
        index, lower, upper, _ = (part.value for part in parts)
        return ZERO if term is ZERO else op(kind, index, lower, upper, term)

    def _sum(self, node: Op, *parts: Bounded) -> Bounded:
        """Float sums are compensated, so their own error is of the second order in the number of terms."""
        _, lower, upper, term = parts
        value, count = op("sum", *(part.value for part in parts)), plus(upper.value, negative(lower.value), ONE)
        is_small = op("<", op("Abs", term.value), number(1 << 26))
        is_whole = op("And", op("integer", term.value), is_small)
        exact = self._over_loop(parts, is_whole, "every") if term.is_exact else None
        own = op("Abs", count) if self.language == "mpmath" else multiply(op("roundoff"), op("square", count))
        if self.signs.of(term.value):
            # Those few roundoffs are covered by mpmath's guard digits.
            return Bounded(value, term.relative + 2, self._over_loop(parts, term.absolute), ZERO, term.degree, exact)
        weight = plus(number(term.relative), own)
        absolute = self._over_loop(parts, plus(self._carried(weight, term.value), term.absolute))
        return Bounded(value, 1, absolute, ZERO, term.degree, exact)

    def _largest(self, node: Op, *parts: Bounded) -> Bounded:
        term = parts[-1]
        exact = None if term.exact is None else self._over_loop(parts, term.exact, "every")
        value = op(node.kind, *(part.value for part in parts))
        return Bounded(value, term.relative, self._over_loop(parts, term.absolute), ZERO, term.degree, exact)

    _smallest = _every = _largest

    def _product(self, node: Op) -> Bounded:
        index, lower, upper, factor = node.args
        total = op("name", detail=Dummy())
        return self(fold(index, lower, upper, total, [(total, ONE, multiply(total, factor))]))

    def _fold(self, node: Op) -> Bounded:
        """Each variable of the state gains another, which holds its error; one more gathers the doubts."""
        (index, lower, upper), (result, state) = map(self, node.args[:3]), fold_parts(node)
        errors = {variable: op("name", detail=("error", variable)) for variable, _, _ in state}
        self._done |= {variable: Bounded(variable, 0, error, degree=SAFE_DEGREE) for variable, error in errors.items()}
        doubt, doubts = op("name", detail=Dummy()), [lower.doubt, upper.doubt]
        wider, step_doubts = [], []
        for variable, start, step in ((variable, self(start), self(step)) for variable, start, step in state):
            wider += [(variable, start.value, step.value), (errors[variable], self.error(start), self.error(step))]
            doubts.append(start.doubt)
            step_doubts.append(step.doubt)
        wider.append((doubt, plus(*doubts), plus(doubt, *step_doubts)))
        last = self(result)
        value, error = (
            fold(index.value, lower.value, upper.value, part, wider)
            for part in (last.value, plus(self.error(last), last.doubt, doubt))
        )
        return Bounded(value, 0, error)

    def _root(self, node: Op) -> Bounded:
        """By bisection. The error is that of the function over its slope, on the worse side of the root."""
        x = node.args[0]
        self._done[x] = Bounded(x, degree=SAFE_DEGREE)
        rise, lower, upper = map(self, node.args[1:])
        low, high, failed = op("name", detail=Dummy()), op("name", detail=Dummy()), op("not a number")
        up, down = op(">=", rise.value, ZERO), op("<", rise.value, ZERO)
        new_low, new_high = choose(up, low, x), choose(up, x, choose(down, high, failed))
        state = [
            (low, lower.value, new_low),
            (high, upper.value, new_high),
            (x, op("middle", lower.value, upper.value), op("middle", new_low, new_high)),
        ]
        root = fold(op("name", detail=Dummy()), ONE, op("halvings"), high, state)

        def at(point: Op, formula: Op) -> Op:
            return fold(op("name", detail=Dummy()), ONE, ZERO, formula, [(x, point, x)])

        def error_within(reach: Op, otherwise: Op) -> Op:
            step, errors = multiply(reach, number(2**-20)), []
            for side, test, end in (ONE, "<", upper), (MINUS_ONE, ">", lower):
                point = add(root, multiply(side, step))
                height, noise = at(point, multiply(side, rise.value)), at(point, plus(self.error(rise), rise.doubt))
                is_clear = op(">", height, multiply(number(32), op("roundoff"), noise))
                error = choose(is_clear, multiply(step, op("spread", noise, height)), INFINITY)
                errors.append(choose(op(test, point, end.value), error, ZERO))
            error = op("Max", *errors)
            return choose(op("<", error, INFINITY), error, otherwise)

        size = op("Abs", root)
        near_zero = choose(op("<", size, number(2**-30)), error_within(ONE, INFINITY), INFINITY)
        error = error_within(size, near_zero)
        if self.language == "numpy":  # its bisection is in float64
            error = plus(error, multiply(_COARSE, size))
        return Bounded(root, 2 + max(lower.relative, upper.relative), error, plus(lower.doubt, upper.doubt))

    # Matrices. The error of one is a single number, which bounds the norm of the errors of its entries.

    def _matrix_sum(self, node: Op) -> Bounded:
        x, y = map(self, node.args)
        value = op(node.kind, x.value, y.value)
        return Bounded(value, 1, plus(self.error(x), self.error(y)), plus(x.doubt, y.doubt))

    def _list(self, node: Op, *parts: Bounded) -> Bounded:
        value = op(node.kind, *(part.value for part in parts))
        return Bounded(
            value, max((part.relative for part in parts), default=0), plus(*(part.absolute for part in parts))
        )

    _placed = _cell = _row = _list

    def _positive_definite(self, node: Op, x: Bounded) -> Bounded:
        error = plus(self.error(x), multiply(number(4), op("rows", x.value), self.size(x.value)))
        return self._comparison(op(">"), Bounded(op("least eigenvalue", x.value), 0, error), Bounded(ZERO))


def _inverse(bounds: Bounds, x: Op) -> Op:
    return bounds.size(op("inverse", x))


def _determinant(bounds: Bounds, value: Op, x: tuple[Op, Op]) -> Op:
    """Hadamard's bound is loose, which costs mpmath only digits, but it holds for a singular matrix."""
    if bounds.language == "mpmath":
        return multiply(op("Pow", bounds.size(x[0]), subtract(op("rows", x[0]), ONE)), op("rows", x[0]), x[1])
    return multiply(bounds.size(value), _inverse(bounds, x[0]), x[1])


# Each takes the result, then each argument with its error. That error includes the rounding in this operation.
_MATRICES: dict[str, Callable[..., Op]] = {
    "matrix product": lambda b, _, x, y: plus(multiply(x[1], b.size(y[0])), multiply(y[1], b.size(x[0]))),
    "matrix power": lambda b, _, x, n: multiply(n[0], op("Pow", b.size(x[0]), op("Abs", subtract(n[0], ONE))), x[1]),
    "inverse": lambda b, value, x: multiply(op("square", b.size(value)), x[1]),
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


def _has_infinite_case(x: Op) -> bool:
    return any(map(_has_infinite_case, x.args[1:])) if x.kind == "if" else x.kind == "number" and not x.detail.is_finite


def _has_power(x: Op) -> bool:
    return x.kind in ("sqrt", "square", "Pow") or (x.kind == "multiply" and any(map(_has_power, x.args)))


def _is_polynomial(x: Op) -> bool:
    """Then it is not NaN."""
    if x.kind in ("add", "multiply", "negative", "square", "share", "Abs", "floor", "ceiling", "Max", "Min"):
        return all(map(_is_polynomial, x.args))
    return x.kind in ("name", "number", "length", "entry", "cell", "rows", "columns") or not x.variables
