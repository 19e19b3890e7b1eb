"""From an expression and its values to a `Term`."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import sympy
from flint import arb, fmpq
from sympy import Basic, Dummy, Integral, Product, Sum
from sympy.core.relational import Relational

from symbayes.errors import DomainError
from symbayes.lowering.definitions import definition, peel
from symbayes.oracle import sums
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.elementary import atan
from symbayes.oracle.functions.tails import incomplete_beta, incomplete_gamma
from symbayes.oracle.loops import element, integer
from symbayes.oracle.numbers import HALF, ONE, OO, ZERO, Infinite, Number, is_zero
from symbayes.oracle.numerical.cache import CACHE
from symbayes.oracle.numerical.elementary import by_moments
from symbayes.oracle.numerical.formulas import Values, formula
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.proofs import terms, transforms
from symbayes.oracle.numerical.proofs.matrices import Matrices
from symbayes.oracle.numerical.proofs.terms import (
    VARIABLE,
    Operand,
    Term,
    Unproved,
    add,
    cases,
    combination,
    exp,
    gamma,
    log,
    multiply,
    power,
    subtract,
    term,
)
from symbayes.oracle.thresholds import HOLDS
from symbayes.special import (
    BesselI,
    BesselK,
    BetaI,
    Element,
    Fold,
    GammaP,
    GammaQ,
    Hyp1F1,
    Hyp2F1,
    Mean,
    ParabolicD,
    Phi,
    Shortcut,
    TricomiU,
    Undefined,
    Where,
    free,
    kind_of,
    nodes,
)

# A loop is written out up to this many terms; at few digits, where floats do for an estimate, up to the second.
MOST_TERMS, MOST_TERMS_FEW_DIGITS, FEW_DIGITS = 20_000, 500, 7
# Bounds on a Bessel or hypergeometric function take many of its values, so a proof allows only a few.
MOST_TRANSFORMS = 24
LONG_POLYNOMIAL_LOOP = 16
MOST_STEPS = 100
NO_INDEX = Dummy()


class Primitive(NamedTuple):
    """A monotone function by its real values, its derivative as a term, and its domain.

    Each of `limits` describes an end of the domain, at distance w: which argument w is, the value there, and c, a
    and g such that the function differs from that value by c × ∫ wᵃ⁻¹ g(w) dw.
    """

    value: Callable[[Engine, Number], Number]
    derivative: Term
    lower: Number
    upper: Number
    limits: tuple[tuple[int, Number, Number, Number, Term], ...] = ()


def translated(integrand: Integrand, integers: bool = False) -> Term:
    """The integrand as a term. With `integers`, it need only be right at whole numbers."""
    engine, whole = integrand.engine, integrand.plan.whole

    def factor(node: Basic) -> Operand:
        def make() -> Operand:
            found = Translator(engine, whole.variable, integrand.values, integers).of(node)
            CACHE.charge(min(found.size, MOST_TERMS) if type(found) is Term else 1)
            return found

        return CACHE.get(("term", integrand.key(formula(node, whole.variable)), engine.bits, integers), make)

    return terms.boxed(multiply(*map(factor, sympy.Mul.make_args(whole.expression))))


def _primitive(arguments: list[Operand], name: Any, *parts: Any) -> Term:
    return term("primitive", *map(terms.boxed, arguments), data=Primitive(*parts), key=(name, parts[1]))


def _fixed(name: str, *parameters: Operand) -> None:
    if any(type(parameter) is Term for parameter in parameters):
        raise Unproved(f"{name} has no bounds in its parameters")


def _incomplete_gamma(a: Operand, x: Term, upper: bool) -> Term:
    _fixed("an incomplete gamma function", a)
    scale, decay = arb(a).rgamma() * (-1 if upper else 1), exp(multiply(-ONE, VARIABLE))
    density, limits = multiply(scale, power(VARIABLE, a - 1), decay), ((0, fmpq(int(upper)), scale, a, decay),)
    return _primitive([x], GammaP, lambda engine, t: incomplete_gamma(engine, a, t, upper), density, ZERO, OO, limits)


def _incomplete_beta(a: Operand, b: Operand, x: Term, y: Term) -> Term:
    _fixed("an incomplete beta function", a, b)
    scale = (arb(a + b).lgamma() - arb(a).lgamma() - arb(b).lgamma()).exp()
    above, below = (terms.boxed(power(subtract(ONE, VARIABLE), shape - 1)) for shape in (b, a))
    density = terms.boxed(multiply(scale, power(VARIABLE, a - 1), above))
    limits = (0, ZERO, scale, a, above), (1, ONE, -scale, b, below)
    return _primitive(
        [x, y], BetaI, lambda engine, t: incomplete_beta(engine, a, b, t, 1 - t), density, ZERO, ONE, limits
    )


def _polygamma(order: Operand, x: Term) -> Operand:
    if not (terms.is_whole(order) and order >= 0):
        raise Unproved("polygamma has no bounds in its order")
    return terms.polygamma(int(order), x)


FUNCTIONS: dict[type, Callable[..., Operand]] = {
    sympy.Add: add,
    sympy.Mul: multiply,
    sympy.exp: exp,
    sympy.log: log,
    sympy.sin: partial(term, "sin"),
    sympy.cos: partial(term, "cos"),
    sympy.Abs: partial(term, "abs"),
    sympy.floor: partial(term, "floor"),
    sympy.sign: lambda x: cases(x, -ONE, ZERO, ONE),
    sympy.Heaviside: lambda x, at_zero=HALF: cases(x, ZERO, at_zero, ONE),
    sympy.gamma: gamma,
    sympy.RisingFactorial: lambda x, n: multiply(gamma(add(x, n)), power(gamma(x), -ONE)),
    sympy.polygamma: _polygamma,
    Phi: lambda x: exp(term("log_phi", x)),
    sympy.atan: lambda x: _primitive([x], sympy.atan, atan, power(add(ONE, power(VARIABLE, 2 * ONE)), -ONE), -OO, OO),
    GammaP: partial(_incomplete_gamma, upper=False),
    GammaQ: partial(_incomplete_gamma, upper=True),
    BetaI: _incomplete_beta,
}
TRANSFORMS: dict[type, Callable[..., Operand]] = {
    **dict.fromkeys((BesselI, sympy.besseli), transforms.bessel_i),
    **dict.fromkeys((BesselK, sympy.besselk), transforms.bessel_k),
    Hyp1F1: transforms.kummer,
    Hyp2F1: transforms.gauss,
    ParabolicD: transforms.parabolic_cylinder,
    TricomiU: transforms.tricomi,
}


class Translator:
    """The terms of subexpressions, under one set of values. In a loop, `at` is the value of its `index`."""

    def __init__(self, engine: Engine, variable: Basic, values: Values, integers: bool, outer: Any = None) -> None:
        self.engine, self.variable, self.values, self.integers = engine, variable, values, integers
        self.outer: Translator | None = outer
        self.index, self.at = NO_INDEX, ZERO
        # The symbols that its loop binds, and those whose values may be terms.
        self.own: frozenset[Basic] = frozenset()
        self.moving: frozenset[Basic] = outer.moving if outer else frozenset([variable])
        self.known: dict[Basic, Any] = {}
        self._functions: dict[Basic, Callable[[Number], Any]] = {}
        self._allowance: dict[str, int] = outer._allowance if outer else {}
        self._allowance.setdefault("terms", MOST_TERMS_FEW_DIGITS if engine.digits <= FEW_DIGITS else MOST_TERMS)
        self._allowance.setdefault("transforms", MOST_TRANSFORMS)

    def is_fixed(self, node: Basic) -> bool:
        return self.moving.isdisjoint(free(node))

    def _inner(self, index: Basic, state: Any = ()) -> "Translator":
        inner = Translator(self.engine, self.variable, {**self.values, self.index: self.at}, self.integers, self)
        inner.index, inner.own, inner.moving = index, frozenset([index, *state]), self.moving.union(state)
        return inner

    def _indices(self, *ends: Basic) -> range:
        if any(end.is_infinite or not self.is_fixed(end) for end in ends):
            raise Unproved("it has more than one dimension")
        first, last = (integer(self.engine, self.constant(end)) for end in ends)
        return range(first, last + 1)

    def _spend(self, count: int, kind: str = "terms") -> None:
        self._allowance[kind] -= count
        if self._allowance[kind] < 0:
            raise Unproved("its loops over data are too long")

    def constant(self, node: Basic) -> Any:
        """The value of a node that is free of the variable, whatever its type."""
        if node.is_Rational:
            return fmpq(node.p, node.q)
        if node in self.values and not node.is_Matrix:
            return self.values[node]
        if self.outer and self.own.isdisjoint(free(node)):
            return self.outer.constant(node)
        if type(node) is Element and node.args[1:] == (self.index,) and not node.args[0].is_Matrix:
            return element(self.engine, "a sequence", self.constant(node.args[0]), int(self.at))
        if node not in self._functions:
            self._functions[node] = formula(node, self.index).bind(self.engine, self.values)
        return self._functions[node](self.at)

    def of(self, node: Basic) -> Any:
        """A term or a number; for a matrix, a grid of them."""
        if self.outer and self.own.isdisjoint(free(node)):
            return self.outer.of(node)
        if (found := self.known.get(node)) is None:
            found = self.known[node] = self._new(node)
        return found

    def _new(self, node: Basic) -> Any:
        if node.is_Matrix:
            return Matrices(self).applied(node, None)
        if self.is_fixed(node):
            value = self.constant(node)
            return terms.unknown("it is infinite in places") if type(value) is Infinite else value
        if node == self.variable:
            return VARIABLE
        kind = kind_of(node)
        if kind in FUNCTIONS and not (kind is sympy.log and node.args[1:]):
            return self._applied(node, FUNCTIONS[kind], list(map(self.of, node.args)))
        if kind in TRANSFORMS:
            operands = list(map(self.of, node.args))
            _fixed(kind.__name__, *operands[:-1])
            self._spend(1, "transforms")
            return self._applied(node, TRANSFORMS[kind], operands)
        if node.is_Pow:
            base, exponent = map(self.of, node.args)
            if self.integers and type(base) is not Term and base < 0 and node.exp.is_integer:
                return multiply(power(-base, exponent), term("cos", multiply(arb.pi(), exponent)))
            return power(base, exponent)
        if kind in (Sum, Product, Mean):
            return self._loop(node, kind)
        if isinstance(node, Fold) and not any(entry.is_Matrix for entry in node.args[1]):
            return self._fold(*node.args)
        if isinstance(node, Where):
            return reduce(self.required, node.args[1:], self.of(node.args[0]))
        if isinstance(node, sympy.Piecewise):
            return self._piecewise([pair.args for pair in node.args])
        if (found := Matrices(self).scalar(node)) is not None:
            return found
        if (plainer := node.args[1] if kind is Shortcut else definition(node)) is not None:
            return self.of(plainer)
        if isinstance(node, Integral):
            raise Unproved("it has more than one dimension")
        raise Unproved(f"{kind.__name__} has no bounds")

    def _applied(self, node: Basic, function: Callable[..., Operand], operands: list[Operand]) -> Operand:
        if node.is_Add or node.is_Mul or any(type(x) is Term for x in operands):
            return function(*operands)
        # The variable has dropped out, as where a datum that multiplies it is 0.
        names = _names(len(operands))
        return formula(node.func(*names), NO_INDEX).bind(self.engine, dict(zip(names, operands, strict=True)))(ZERO)

    def members(self, node: Basic) -> Iterator[tuple[int, Any]]:
        """The translated bodies of a loop, each with the number of times that it occurs."""
        body, (index, *ends) = peel(node)
        indices = self._indices(*ends)
        sequence = sums.only_sequence(body, index) if kind_of(node) in (Sum, Product, Mean) else None
        groups = sequence is not None and not sequence.args and sums.distinct(self.constant(sequence), indices)
        self._spend(len(groups) if groups else max(0, indices.stop - indices.start))
        inner = self._inner(index)
        for place, count in groups or [(place, 1) for place in indices]:
            self.engine.check()
            inner.at, inner.known = fmpq(place), {}
            yield count, inner.of(body)

    def _loop(self, node: Basic, kind: type) -> Operand:
        indices = self._indices(*node.args[-1][1:])
        is_long = kind is Sum and indices.stop - indices.start > LONG_POLYNOMIAL_LOOP
        if is_long and (short := _by_moments(node, self.moving)) is not None:
            return self.of(short)
        members = list(self.members(node))
        if kind is Product:
            return multiply(*(power(x, fmpq(count)) for count, x in members))
        total = sum(count for count, _ in members) if kind is Mean else 1
        return combination((fmpq(count, total), x) for count, x in members)

    def _fold(self, result: Basic, state: Any, start: Any, step: Any, plate: Any) -> Operand:
        inner, times, values = self._inner(plate[0], state), self._indices(*plate[1:]), list(map(self.of, start))
        if times.stop - times.start > MOST_STEPS:
            raise Unproved("its recurrence is too long")
        self._spend(len(times))
        earlier: dict[Term, None] = {}
        for time in times:
            self.engine.check()
            inner.at, inner.known = fmpq(time), dict(zip(state, values, strict=True))
            values = list(map(inner.of, step))
            parts = (part for x in values if type(x) is Term for part in (x.args if x.op == "sum" else [x]))
            earlier.update(dict.fromkeys(parts))
        inner.known = dict(zip(state, values, strict=True))
        return term("after", *earlier, terms.boxed(inner.of(result)))

    def _piecewise(self, pairs: list[Any]) -> Operand:
        if not pairs:
            return terms.unknown("it is undefined in places")
        (value, condition), *rest = pairs
        if self.is_fixed(condition):
            return self._branch(value) if self.constant(condition) else self._piecewise(rest)
        return self._choice(condition, self._branch(value), self._piecewise(rest))

    def required(self, value: Operand, requirement: Any) -> Operand:
        """The value where a requirement holds. One that moves with the variable must be shown on every cell."""
        if self.is_fixed(requirement):
            self.constant(requirement)
            return value
        if requirement.plates or requirement.relation not in HOLDS or value is None:
            raise Unproved("a requirement in it has no bounds")
        condition = Relational(requirement.left, requirement.right, requirement.relation, evaluate=False)
        return self._choice(condition, value, terms.unknown("a requirement in it cannot be shown"))

    def _branch(self, node: Basic) -> Operand:
        """A branch that is never taken need have neither a value nor bounds."""
        try:
            return terms.unknown("it is undefined in places") if isinstance(node, Undefined) else self.of(node)
        except (DomainError, Unproved) as failure:
            return terms.unknown(str(failure))

    def _choice(self, condition: Basic, yes: Operand, no: Operand) -> Operand:
        if self.is_fixed(condition):
            return yes if self.constant(condition) else no
        if isinstance(condition, sympy.Not):
            return self._choice(condition.args[0], no, yes)
        if isinstance(condition, sympy.And):
            for part in condition.args:
                yes = self._choice(part, yes, no)
            return yes
        if isinstance(condition, sympy.Or):
            for part in condition.args:
                no = self._choice(part, yes, no)
            return no
        if not isinstance(condition, Relational):
            raise Unproved(f"{type(condition).__name__} has no bounds")
        branches = [yes if holds else no for holds in HOLDS[condition.rel_op]]
        guard = subtract(*map(self.of, condition.args))
        if type(guard) is Term:
            return cases(guard, *branches)
        if not (guard < 0 or guard > 0 or is_zero(guard)):
            raise Unproved("a condition cannot be decided")
        return branches[1 + (guard > 0) - (guard < 0)]


@lru_cache(maxsize=16)
def _names(count: int) -> list[Dummy]:
    return [Dummy(real=True) for _ in range(count)]


@lru_cache(maxsize=256)
def _by_moments(node: Basic, moving: frozenset[Basic]) -> Basic | None:
    """A sum of a polynomial in data from the data's power sums, which are exact and free of the variable."""
    short = by_moments(node)
    return None if short is None or any(isinstance(x, Sum) and moving & free(x) for x in nodes(short)) else short
