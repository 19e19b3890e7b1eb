"""A running bound on the error of a whole formula: through its tests, cases, loops and roots."""

from collections.abc import Iterable

from sympy import Dummy

from symbayes.render.code.operations import (
    INFINITY,
    MINUS_ONE,
    ONE,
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
)
from symbayes.render.code.rounding import COARSE, SAFE_DEGREE, Bounded, Rounding

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class Bounds(Rounding):
    """`bounds(operation)` is the operation to compute, with its error."""

    def __init__(self, language: str, holds_matrices: bool, facts: Iterable[Op]) -> None:
        super().__init__(language, holds_matrices, facts)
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
            error = plus(error, multiply(COARSE, size))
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

    _cell = _row = _list

    def _placed(self, node: Op, vector: Bounded, index: Bounded, entry: Bounded) -> Bounded:
        return self._list(node, vector, Bounded(index.value), entry)

    def _positive_definite(self, node: Op, x: Bounded) -> Bounded:
        error = plus(self.error(x), multiply(number(4), op("rows", x.value), self.size(x.value)))
        return self._comparison(op(">"), Bounded(op("least eigenvalue", x.value), 0, error), Bounded(ZERO))


def _has_infinite_case(x: Op) -> bool:
    return any(map(_has_infinite_case, x.args[1:])) if x.kind == "if" else x.kind == "number" and not x.detail.is_finite


def _is_polynomial(x: Op) -> bool:
    """Then it is not NaN."""
    if x.kind in ("add", "multiply", "negative", "square", "share", "Abs", "floor", "ceiling", "Max", "Min"):
        return all(map(_is_polynomial, x.args))
    return x.kind in ("name", "number", "length", "entry", "cell", "rows", "columns") or not x.variables
