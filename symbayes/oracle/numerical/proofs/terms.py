"""A function of one variable in a few operations, with its constants worked out and its loops written out.

Equal terms are one object, so a bound on a term serves every function that holds it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from math import factorial
from typing import Any
from weakref import WeakValueDictionary

from flint import arb, fmpq

from symbayes.oracle.numbers import HALF, ONE, ZERO, Number, is_zero
from symbayes.oracle.numerical.cache import identity

FEWEST_TABULATED = 8
MOST_KEPT, SMALLEST_KEPT = 96, 32
# A longer product stays one factor, so that integrands share its bounds and its values.
LONGEST_MERGED = 4


class Unproved(Exception):
    """There is no proof, for the reason given. The result is then estimated."""


class Term:
    """One operation on other terms, which may hold constants in `data`.

    variable
    sum:       data[0] + Σ data[1][k] × args[k]
    product:   Π args
    power:     args[0] to the power data
    exp, log, sin, cos, abs, floor, log_phi, log_gamma, x_log_x
    rise:      f(z + a) − f(z), where data is f, which is log_gamma or x_log_x, and a
    binet:     log Γ(z) less Stirling's formula up to its term 1/(12z), differentiated data times
    cases:     args[1], args[2] or args[3], as args[0] is negative, zero or positive
    primitive: a monotone function of args[0]; data is a `Primitive`
    log_transform: the logarithm of a Laplace transform at args[0]; data is a `Transform`
    distances: data is a `Distances`
    after:     the last of args. The others are taken first, so that a long recurrence needs no deep recursion
    unknown:   a function that has no bounds; data says why
    """

    __slots__ = ("__weakref__", "args", "data", "is_linear", "op", "quick", "size", "written_out")

    def __init__(self, op: str, args: tuple["Term", ...], data: Any) -> None:
        self.op, self.args, self.data = op, args, data
        self.size: int = min(1 + sum(arg.size for arg in args), 1 << 30)
        self.is_linear: bool = op == "variable" or (op == "sum" and len(args) == 1 and args[0].op == "variable")
        self.quick: Any = None
        self.written_out: Term | None = None


Operand = Any  # a Term or a finite number
VARIABLE = Term("variable", (), None)
_TERMS: WeakValueDictionary[Any, Term] = WeakValueDictionary()


def term(op: str, *args: Term, data: Any = None, key: Any = None) -> Term:
    """`key` stands for data that cannot be hashed."""
    label = op, args, data if key is None else key
    if (found := _TERMS.get(label)) is None:
        found = _TERMS[label] = Term(op, args, data)
    return found


def pruned(known: dict[Term, Any]) -> dict[Term, Any]:
    """What is worth keeping for other integrands: all of a few results, and else the last few of large terms."""
    if len(known) <= MOST_KEPT:
        return known
    return dict([pair for pair in known.items() if pair[0].size >= SMALLEST_KEPT][-MOST_KEPT // 2 :])


def holds(root: Term, *ops: str) -> bool:
    seen, pending = {root}, [root]
    while pending:
        if (x := pending.pop()).op in ops:
            return True
        pending += (new := [arg for arg in x.args if arg not in seen])
        seen.update(new)
    return False


def quick(x: Term) -> tuple[Number, list[Any]]:
    """A sum's constant and weights: as balls where that loses nothing, since those are quicker, and None for 1."""
    if x.quick is None:
        constant, *weights = (ball if (ball := arb(c)).is_exact() else c for c in (x.data[0], *x.data[1]))
        x.quick = constant, [None if weight == 1 else weight for weight in weights]
    return x.quick


def line(x: Term) -> tuple[Number, Number]:
    """The intercept and the slope of a linear term."""
    return (ZERO, ONE) if x is VARIABLE else (x.data[0], x.data[1][0])


def combination(pairs: Iterable[tuple[Number, Operand]]) -> Operand:
    """Σ weight × operand, with like terms gathered."""
    constant, weights = _gathered(pairs)
    if restated := [*_rises(weights), *_tabulated(weights)]:
        constant, weights = _gathered([(constant, ONE), *zip(weights.values(), weights, strict=True), *restated])
    if not weights:
        return constant
    factors = tuple(weights.values())
    if len(factors) == 1 and is_zero(constant) and factors[0] == ONE:
        return next(iter(weights))
    return term("sum", *weights, data=(constant, factors), key=(identity(constant), *map(identity, factors)))


def _gathered(pairs: Iterable[tuple[Number, Operand]]) -> tuple[Number, dict[Term, Number]]:
    constant, weights = ZERO, dict[Term, Number]()
    for weight, x in pairs:
        if type(x) is not Term:
            constant += weight * x
        elif x.op != "sum":
            weights[x] = weights.get(x, ZERO) + weight
        else:
            constant += weight * x.data[0]
            for inner, part in zip(x.data[1], x.args, strict=True):
                weights[part] = weights.get(part, ZERO) + weight * inner
    return constant, {x: weight for x, weight in weights.items() if not is_zero(weight)}


def add(*operands: Operand) -> Operand:
    return combination((ONE, x) for x in operands)


def subtract(x: Operand, y: Operand) -> Operand:
    return combination([(ONE, x), (-ONE, y)])


def _is_multiple(x: Term) -> bool:
    return x.op == "sum" and len(x.args) == 1 and is_zero(x.data[0])


def _is_mixture(x: Term) -> bool:
    return x.op == "sum" and is_zero(x.data[0]) and all(part.op == "exp" for part in x.args)


def multiply(*operands: Operand) -> Operand:
    """Exponentials are merged, so that their exponents can cancel."""
    constant, factors, exponents, pending = ONE, [], [], list(operands[::-1])
    while pending:
        x = pending.pop()
        if type(x) is not Term:
            constant *= x
        elif _is_multiple(x):
            constant *= x.data[1][0]
            pending.append(x.args[0])
        elif x.op == "product" and (len(x.args) <= LONGEST_MERGED or x.args[-1].op == "exp"):
            pending += x.args[::-1]
        elif x.op == "exp":
            exponents.append(x.args[0])
        else:
            factors.append(x)
    if exponents and len(factors) == 1 and _is_mixture(mixture := factors[0]):
        pairs = zip(mixture.data[1], mixture.args, strict=True)
        return combination((constant * weight, exp(add(*exponents, *x.args))) for weight, x in pairs)
    if exponents and len(factors) > LONGEST_MERGED:
        factors = [term("product", *factors)]
    if exponents:
        merged = exp(add(*exponents) if len(exponents) > 1 else exponents[0])
        constant, factors = (constant, [*factors, merged]) if type(merged) is Term else (constant * merged, factors)
    whole = term("product", *factors) if len(factors) > 1 else factors[0] if factors else ONE
    return whole if constant == ONE else combination([(constant, whole)])


def is_whole(x: Number) -> bool:
    return type(x) is fmpq and x.q == 1


def _factors(x: Operand) -> list[Operand]:
    return [f for part in x.args for f in _factors(part)] if type(x) is Term and x.op == "product" else [x]


def gates(x: Term) -> list[Term]:
    """The factors that may be indicators. Where one is 0, the others need have no value."""
    return [factor for factor in _factors(x) if factor.op == "cases"]


def _times_log(weight: Term, x: Operand) -> Operand:
    """A line times the logarithm of a product of lines is kept as values of z log z, which may cancel."""
    factors = _factors(x)
    powers = [(f.args[0], f.data) if type(f) is Term and f.op == "power" else (f, ONE) for f in factors]
    is_plain = all(type(z) is Term and z.is_linear and line(z)[0] >= 0 and line(z)[1] > 0 for z, _ in powers)
    if not (is_plain and weight.is_linear):
        return multiply(weight, log(x))
    (constant, slope), pairs = line(weight), []
    for z, count in powers:
        share = slope / line(z)[1]
        pairs += [(count * share, term("x_log_x", z)), (count * (constant - share * line(z)[0]), log(z))]
    return combination(pairs)


def power(x: Operand, exponent: Operand) -> Operand:
    if type(exponent) is Term:
        return exp(_times_log(exponent, x))
    if exponent == ONE or is_zero(exponent):
        return x if exponent == ONE else ONE
    if type(x) is not Term:
        is_exact = type(x) is fmpq and x and is_whole(exponent) and abs(exponent) * x.height_bits() < 1 << 12
        return x ** int(exponent) if is_exact else ZERO if is_zero(x) and exponent > 0 else arb(x) ** arb(exponent)
    if x.op == "exp":
        return exp(multiply(exponent, x.args[0]))
    if _is_multiple(x) and (x.data[1][0] > 0 or is_whole(exponent)):
        return multiply(power(x.data[1][0], exponent), power(x.args[0], exponent))
    if x.op == "power" and is_whole(exponent) and is_whole(x.data):
        return power(x.args[0], x.data * exponent)
    if x.op == "product" and is_whole(exponent) and len(x.args) <= LONGEST_MERGED:
        return multiply(*(power(factor, exponent) for factor in x.args))
    if x.op == "product" and x.args[-1].op == "exp":
        return multiply(power(multiply(*x.args[:-1]), exponent), power(x.args[-1], exponent))
    return term("power", x, data=exponent, key=identity(exponent))


def exp(x: Operand) -> Operand:
    return term("exp", x) if type(x) is Term else ONE if is_zero(x) else arb(x).exp()


def log(x: Operand) -> Operand:
    if type(x) is not Term:
        return ZERO if x == ONE else arb(x).log()
    if x.op == "exp":
        return x.args[0]
    if _is_multiple(x) and x.data[1][0] > 0:
        return add(log(x.data[1][0]), log(x.args[0]))
    if x.op == "product" and x.args[-1].op == "exp":
        return add(log(multiply(*x.args[:-1])), x.args[-1].args[0])
    return term("log", x)


def boxed(x: Operand) -> Term:
    """A term even for a constant."""
    return x if type(x) is Term else term("sum", data=(x, ()), key=(identity(x),))


def is_nothing(x: Term) -> bool:
    return x.op == "sum" and not x.args and is_zero(x.data[0])


def cases(guard: Term, negative: Operand, zero: Operand, positive: Operand) -> Term:
    return term("cases", guard, *map(boxed, (negative, zero, positive)))


def unknown(reason: str) -> Term:
    return term("unknown", data=reason)


def gamma(x: Operand) -> Operand:
    """Γ(x + 1)/x, since Stirling's formula is poor near 0."""
    if type(x) is not Term:
        return arb(x).gamma()
    return multiply(exp(term("log_gamma", add(x, ONE))), power(x, -ONE))


def _stirling_rest(z: Term) -> Operand:
    return combination([(fmpq(1, 12), power(z, -ONE)), (ONE, term("binet", z, data=0))])


def polygamma(order: int, x: Term) -> Operand:
    """The derivative of Stirling's formula, one step up."""
    z, sign = add(x, ONE), fmpq((-1) ** (order + 1))
    powers = [(factorial(order) * HALF, z, 1), (fmpq(factorial(order + 1), 12), z, 2), (fmpq(factorial(order)), x, 1)]
    parts = [(sign * weight, power(base, fmpq(-order - more))) for weight, base, more in powers]
    leading = (sign * factorial(order - 1), power(z, fmpq(-order))) if order else (ONE, log(z))
    return combination([leading, *parts, (ONE, term("binet", z, data=order + 1))])


def written_out(x: Term) -> Term:
    """An operation in terms of plainer ones."""
    if x.written_out is None:
        (z,) = x.args
        if x.op == "abs":
            x.written_out = cases(z, multiply(-ONE, z), z, z)
        elif x.op == "x_log_x":
            x.written_out = multiply(z, log(z))
        elif x.op == "log_gamma":
            leading = multiply(add(z, -HALF), log(z)), (2 * arb.pi()).log() / 2
            x.written_out = subtract(add(*leading, _stirling_rest(z)), z)
        else:
            (op, a), gained = x.data, log(add(ONE, multiply(x.data[1], power(z, -ONE))))
            x.written_out = add(multiply(a, log(z)), multiply(add(z, a), gained))
            if op == "log_gamma":
                rests = subtract(_stirling_rest(add(z, a)), _stirling_rest(z))
                x.written_out = add(x.written_out, multiply(-HALF, gained), rests, -a)
    return x.written_out


def _rises(weights: dict[Term, Number]) -> list[tuple[Number, Operand]]:
    """What to add so that each f(z + a) becomes f(z) plus its rise, where values of log Γ or of x log x cancel."""
    groups: dict[Any, list[tuple[Number, Term]]] = defaultdict(list)
    for x in weights:
        if x.op in ("log_gamma", "x_log_x"):
            offset = x.args[0].data[0] if x.args[0].op == "sum" else ZERO
            if type(offset) is fmpq:
                groups[x.op, subtract(x.args[0], offset)].append((offset, x))
    changes = []
    for group in groups.values():
        if len({weights[x] > 0 for _, x in group}) > 1:
            (least, base), *others = sorted(group, key=lambda member: member[0])
            for offset, x in others:
                rise = term("rise", *base.args, data=(x.op, offset - least), key=(x.op, identity(offset - least)))
                changes += [(-weights[x], x), (weights[x], base), (weights[x], rise)]
    return changes


class Distances:
    """Σ weight × |t − knot| for positive weights, from running totals: a value takes a search, and not a loop."""

    def __init__(self, pairs: list[tuple[fmpq, Number]]) -> None:
        pairs.sort(key=lambda pair: pair[0])
        self.knots = [knot for knot, _ in pairs]
        self._weights = [ZERO, *accumulate(weight for _, weight in pairs)]
        self._moments = [ZERO, *accumulate(knot * weight for knot, weight in pairs)]

    def between(self, low: Number, high: Number) -> range:
        """The places of the knots that lie strictly between."""
        return range(bisect_right(self.knots, low), bisect_left(self.knots, high))

    def after(self, count: int) -> Term:
        """The straight line that the function follows after so many knots."""
        slope = 2 * self._weights[count] - self._weights[-1]
        return boxed(combination([(slope, VARIABLE), (self._moments[-1] - 2 * self._moments[count], ONE)]))

    def lowest(self) -> int:
        """The place of a knot at which the function is least."""
        return bisect_left(self._weights, self._weights[-1] / 2) - 1


def _tabulated(weights: dict[Term, Number]) -> list[tuple[Number, Operand]]:
    """What to add so that many absolute values of lines, with weights of one sign, become one term."""
    found = [(x, *line(x.args[0])) for x in weights if x.op == "abs" and x.args[0].is_linear]
    found = [(x, c, slope) for x, c, slope in found if type(c) is type(slope) is type(weights[x]) is fmpq]
    if len(found) < FEWEST_TABULATED or len({weights[x] > 0 for x, _, _ in found}) > 1:
        return []
    table = term("distances", data=Distances([(-c / slope, abs(weights[x] * slope)) for x, c, slope in found]))
    return [*((-weights[x], x) for x, _, _ in found), (ONE if weights[found[0][0]] > 0 else -ONE, table)]
