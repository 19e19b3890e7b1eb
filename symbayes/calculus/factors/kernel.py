"""A density as a product of powers: the form in which terms are gathered, divided and recognised."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import sympy
from sympy import Abs, Add, Basic, Expr, Mul, Product, S, exp, factorial, gamma, log, loggamma, pi

from symbayes.algebra import factors, mentions, size, tidy
from symbayes.algebra.textbook import is_negated
from symbayes.calculus.conditions import simplified
from symbayes.calculus.factors.matrix_forms import normal_form
from symbayes.calculus.nodes import indicator, negation, relation, restricted
from symbayes.calculus.products import LONGEST_RISING_PRODUCT
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, scaled, summed
from symbayes.families.formulas import Powers
from symbayes.special import (
    NormalDensity,
    Phi,
    Plate,
    add,
    all_of,
    any_of,
    arithmetic,
    cases,
    conjuncts,
    free,
    holds_kind,
    mul,
    over,
    power,
    replace,
    unhold,
)
from symbayes.special.matrices import has_matrix

EULER = S.Exp1
LARGEST_EVALUATED_EXPONENT = 20_000
Key = tuple[Expr, Plates]
Constraint = tuple[Basic, Plates]


@dataclass(frozen=True)
class Kernel:
    """sign × Π base^exponent where the constraints hold, and 0 elsewhere.

    Each factor and constraint is repeated over its plates. No base is negative, and exp(...) has the base EULER.
    """

    powers: dict[Key, Expr] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    sign: int = 1

    @staticmethod
    def of(density: Expr, scope: Scope) -> Kernel:
        """Takes apart an expression that is never negative."""
        return Kernel.of_powers([(density, 1)], scope)

    @staticmethod
    def of_powers(powers: Powers, scope: Scope) -> Kernel:
        builder = _Builder(scope)
        for base, exponent in powers:
            if has_matrix(base) or has_matrix(exponent := S(exponent)):
                base, exponent = normal_form(power(base, exponent), scope), S.One
            builder.absorb(base, exponent, ())
        return builder.finished()

    @staticmethod
    def signed(term: Expr, scope: Scope) -> Kernel:
        """Takes apart a term of a sum, whose sign is that of its numeric coefficient."""
        value, condition = restricted(term) or (term, S.true)
        sign = -1 if is_negated(value) else 1
        return (Kernel.of(sign * value, scope.assuming(condition)) * Kernel(sign=sign)).where(condition, scope=scope)

    @staticmethod
    def product(kernels: Iterable[Kernel]) -> Kernel:
        exponents: dict[Key, list[Expr]] = defaultdict(list)
        constraints: dict[Constraint, None] = {}
        sign = 1
        for kernel in kernels:
            for key, exponent in kernel.powers.items():
                exponents[key].append(exponent)
            constraints.update(dict.fromkeys(kernel.constraints))
            sign *= kernel.sign
        powers = {key: total for key, parts in exponents.items() if (total := _total(parts)) is not S.Zero}
        return Kernel(powers, tuple(constraints), sign) if sign else ZERO

    @staticmethod
    def factored(kernels: Sequence[Kernel]) -> tuple[Kernel, list[Kernel]]:
        """What the kernels have in common, and what is left of each."""
        first = kernels[0]
        powers = {key: e for key, e in first.powers.items() if all(other.powers.get(key) == e for other in kernels)}
        constraints = tuple(c for c in first.constraints if all(c in other.constraints for other in kernels))
        rests = [
            Kernel((k / Kernel(powers)).powers, tuple(c for c in k.constraints if c not in constraints), k.sign)
            for k in kernels
        ]
        return Kernel(powers, constraints), rests

    def __mul__(self, other: Kernel) -> Kernel:
        return Kernel.product((self, other))

    def __truediv__(self, other: Kernel) -> Kernel:
        return self * Kernel({key: mul(-1, exponent) for key, exponent in other.powers.items()}, (), other.sign)

    def __bool__(self) -> bool:
        """Whether it is not known to be zero."""
        return self.sign != 0

    @property
    def conditions(self) -> list[Basic]:
        return [condition for condition, _ in self.constraints]

    @property
    def parts(self) -> list[Basic]:
        """Every condition, exponent and base."""
        return [*self.conditions, *self.powers.values(), *(base for base, _ in self.powers)]

    @cached_property
    def symbols(self) -> frozenset[Basic]:
        return frozenset().union(*map(free, self.parts))

    def where(self, *conditions: Basic, scope: Scope, plates: Plates = ()) -> Kernel:
        """The same, but 0 off the conditions."""
        if not conditions:
            return self
        builder = _Builder(scope)
        for condition in conditions:
            builder.constrain(condition, plates)
        return self * builder.finished()

    def unconstrained(self) -> Kernel:
        return Kernel(self.powers, (), self.sign)

    def without(self, key: Key) -> Kernel:
        return Kernel({other: e for other, e in self.powers.items() if other != key}, self.constraints, self.sign)

    def when(self, condition: Basic) -> Kernel:
        """The same on the condition, and 1 off it."""
        if not self:
            return Kernel(constraints=((negation(condition), ()),))
        powers = {key: scaled(indicator(condition), exponent) for key, exponent in self.powers.items()}
        return Kernel(powers, tuple((any_of(negation(condition), c), plates) for c, plates in self.constraints))

    def replated(self, change: Callable[[Plates], Plates]) -> Kernel:
        parts = [Kernel({(base, change(plates)): exponent}) for (base, plates), exponent in self.powers.items()]
        constraints = tuple((condition, change(plates)) for condition, plates in self.constraints)
        return Kernel.product([*parts, Kernel({}, constraints, self.sign)])

    def within(self, plates: Plates) -> Kernel:
        """Repeated over further, outer plates."""
        return self.replated(lambda inner: (*plates, *inner)) if plates else self

    def split(self, *symbols: Basic) -> tuple[Kernel, Kernel]:
        """The factors and constraints that mention the symbols, and the others."""
        names = frozenset(symbols)
        inside: dict[Key, Expr] = {}
        outside: dict[Key, Expr] = {}
        for key, exponent in self.powers.items():
            # p^(1 − z) stays whole: taken apart, it would be 0/0 at p = 0.
            if mentions(key[0], names) or (key[0] is not EULER and mentions(exponent, names)):
                inside[key] = exponent
            elif not mentions(exponent, names):
                outside[key] = exponent
            else:
                terms = Add.make_args(exponent)
                inside[key] = add(*(term for term in terms if mentions(term, names)))
                if rest := [term for term in terms if not mentions(term, names)]:
                    outside[key] = add(*rest)
        local = tuple(constraint for constraint in self.constraints if mentions(constraint[0], names))
        others = tuple(constraint for constraint in self.constraints if not mentions(constraint[0], names))
        return Kernel(inside, local), Kernel(outside, others, self.sign)

    def map(self, change: Callable[[Basic], Basic]) -> Kernel:
        """With `change` applied to every expression, and nothing taken apart again."""

        def moved(plates: Plates) -> Plates:
            return tuple(Plate(plate.variable, change(plate.lower), change(plate.upper)) for plate in plates)

        parts = [Kernel({(change(base), moved(plates)): change(e)}) for (base, plates), e in self.powers.items()]
        constraints = tuple((change(condition), moved(plates)) for condition, plates in self.constraints)
        return Kernel.product([*parts, Kernel({}, constraints, self.sign)])

    def renamed(self, replacements: Mapping[Basic, Basic]) -> Kernel:
        return self.map(lambda part: replace(part, replacements))

    def substitute(self, replacements: Mapping[Basic, Basic], scope: Scope) -> Kernel:
        """With the replacements made, and every factor that they touch taken apart again."""
        touched, rest = self.split(*frozenset().union(*map(free, replacements)))
        builder = _Builder(scope)
        for condition, plates in touched.constraints:
            builder.constrain(replace(condition, replacements), plates)
        builder.scope = scope.assuming(*(condition for condition, _ in builder.constraints))
        for (base, plates), exponent in touched.powers.items():
            exponent = add(*(tidy(replace(term, replacements)) for term in Add.make_args(exponent)))
            builder.absorb(replace(base, replacements), exponent, plates)
        return builder.finished() * rest

    def collapsed(self, scope: Scope) -> Kernel:
        """With no factor under a plate: sums move into exponents, and what cannot becomes a `Product`."""
        parts = [Kernel({}, self.constraints, self.sign)]
        stuck: dict[tuple[Plates, bool], list[Expr]] = defaultdict(list)
        for (base, plates), exponent in self.powers.items():
            while plates and plates[-1].variable not in free(base):
                exponent, plates = summed(exponent, plates[-1:], scope), plates[:-1]
            if not plates:
                parts.append(Kernel({(base, ()): exponent}))
            elif not exponent.is_Number and not mentions(exponent, {plate.variable for plate in plates}):
                parts.append(Kernel({(over(Product, base, *reversed(plates)), ()): exponent}))
            else:
                stuck[plates, bool(exponent.is_negative)].append(
                    power(base, abs(exponent) if exponent.is_negative else exponent)
                )
        for (plates, below), bodies in stuck.items():
            parts.append(Kernel({(over(Product, mul(*bodies), *reversed(plates)), ()): S(-1 if below else 1)}))
        return Kernel.product(parts)

    def expression(self, scope: Scope) -> Expr:
        shared: dict[Expr, list[Expr]] = defaultdict(list)
        parts = [S(self.sign)]
        for (base, _), exponent in self.collapsed(scope).powers.items():
            if base is EULER:
                is_evaluated = size(exponent) < LARGEST_EVALUATED_EXPONENT
                parts.append(arithmetic.exp(exponent) if is_evaluated else exp(exponent, evaluate=False))
            else:
                is_shared = not free(base) and base.is_number and not exponent.is_Number
                shared[exponent if is_shared else S.Zero].append((base, exponent))
        for exponent, group in shared.items():
            # (2π)^(−n/2), not 2^(−n/2) π^(−n/2).
            parts += [power(mul(*(b for b, _ in group)), exponent)] if exponent != 0 else [power(*p) for p in group]
        parts += [over(Product, indicator(c), *reversed(plates)) for c, plates in self.constraints if plates]
        # In any product, SymPy searches an exponent for logarithms again, along every path through it.
        is_small = all(size(part) < LARGEST_EVALUATED_EXPONENT for part in parts if isinstance(part, exp))
        value = mul(*parts) if is_small else Mul(*parts, evaluate=False)
        return cases((value, all_of(*(c for c, plates in self.constraints if not plates))), (0, True))


ZERO = Kernel(sign=0)


def logarithm(base: Expr) -> Expr:
    """Of one of a kernel's bases."""
    if isinstance(base, (gamma, factorial)):
        return loggamma(base.args[0] + int(isinstance(base, factorial)), evaluate=False)
    return log(base)


def _total(terms: list[Expr]) -> Expr:
    return S(terms[0]) if len(terms) == 1 else add(*terms)


class _Builder:
    """Splits expressions into bases that are each non-negative."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.parts: list[Kernel] = []
        self.constraints: list[Constraint] = []

    def finished(self) -> Kernel:
        return Kernel.product([*self.parts, Kernel({}, tuple(self.constraints))])

    def constrain(self, condition: Basic, plates: Plates) -> None:
        condition = simplified(condition, self.scope.facts)
        if condition is S.false and not plates:
            self.parts.append(ZERO)
        elif condition is not S.true:
            self.constraints += [(part, plates) for part in conjuncts(condition)]

    def record(self, base: Expr, exponent: Expr, plates: Plates) -> None:
        if base is S.Zero and exponent.is_positive and not plates:
            self.parts.append(ZERO)
        elif base is S.Zero and self.scope.facts.nonnegative(exponent):
            self.constrain(relation(exponent, "=="), plates)
        elif base.is_Rational and base.q != 1:
            self.record(S(base.p), exponent, plates)
            self.record(S(base.q), -exponent, plates)
        elif base is not S.One:
            self.parts.append(Kernel({(base, plates): exponent}))

    def absorb(self, whole: Expr, exponent: Expr, plates: Plates) -> None:
        if exponent is S.Zero:
            return
        sign, unsigned = 1, []
        for factor in Mul.make_args(whole):
            base, order = (factor, S.One) if factor.is_Rational else factor.as_base_exp()
            base, order = unhold(base), unhold(order)
            if base is EULER:
                self._exponential(exponent if order is S.One else scaled(exponent, order), plates)
            elif not order.is_Integer:
                self.absorb(base, mul(order, exponent), plates)
            elif not self._opened(base, total := mul(order, exponent), plates):
                for part, multiplicity in self._factors(base, total):
                    multiplicity *= int(order)
                    if direction := self.scope.facts.direction(part):
                        sign *= direction ** (multiplicity % 2)
                        self._settle(mul(direction, part), mul(multiplicity, exponent), plates, part is base)
                    elif multiplicity % 2 == 0:
                        self.record(Abs(part, evaluate=False), multiplicity * exponent, plates)
                    else:
                        unsigned.append((part, multiplicity))
        if len(unsigned) == 1:
            self.record(sign * unsigned[0][0], unsigned[0][1] * exponent, plates)
        elif unsigned or sign < 0:
            # Only their product is known not to be negative.
            self.record(mul(sign, *(power(part, multiplicity) for part, multiplicity in unsigned)), exponent, plates)

    def _settle(self, base: Expr, exponent: Expr, plates: Plates, final: bool) -> None:
        """A factor of a sum may itself be a root or an exponential."""
        if not final and (base.is_Pow or isinstance(base, exp)):
            self.absorb(base, exponent, plates)
        else:
            self.record(base, exponent, plates)

    def _factors(self, base: Expr, exponent: Expr) -> list[tuple[Expr, int]]:
        # Bringing a constant such as b + S/2 over one denominator would only spoil it.
        if not base.is_Add or not (exponent.is_Number or self.scope.varies(base)):
            return [(base, 1)]
        constant, found = factors(base)
        # 1 + exp(10x) is plainly positive, but its factors have terms of both signs and look as if they could be 0.
        direction = self.scope.facts.direction
        if found[1:] and holds_kind(base, exp) and not all(direction(part) for part, _ in found) and direction(base):
            return [(base, 1)]
        return [(constant, 1), *found]

    def _opened(self, base: Expr, exponent: Expr, plates: Plates) -> bool:
        """Absorbs a node that is itself a product, and says whether it was one."""
        if isinstance(base, Product) and not {plate.variable for plate in plates} & set(base.variables):
            self.absorb(base.function, exponent, (*plates, *(Plate(*limit) for limit in reversed(base.limits))))
        elif isinstance(base, NormalDensity) and self.scope.varies(base):
            self.absorb(exp(-(base.args[0] ** 2) / 2) / sympy.sqrt(2 * pi), exponent, plates)
        elif isinstance(base, sympy.beta) and (
            whole := [n for n in base.args if n.is_Integer and 0 < n <= LONGEST_RISING_PRODUCT]
        ):
            start = sum(base.args) - whole[0]
            self.absorb(factorial(whole[0] - 1) / mul(*(start + k for k in range(whole[0]))), exponent, plates)
        elif base.is_Add and holds_kind(base, Phi) and isinstance(1 - base, Phi):
            self.absorb(Phi(-(1 - base).args[0]), exponent, plates)
        elif isinstance(base, Abs) and (direction := self.scope.facts.direction(base.args[0])):
            self.absorb(direction * base.args[0], exponent, plates)
        elif exponent.is_Number and (cut := restricted(base)) and exponent > 0:
            self.constrain(cut[1], plates)
            outer, self.scope = self.scope, self.scope.assuming(cut[1])
            self.absorb(cut[0], exponent, plates)
            self.scope = outer
        else:
            return False
        return True

    def _exponential(self, argument: Expr, plates: Plates) -> None:
        for term in Add.make_args(argument):
            logs = [factor for factor in Mul.make_args(term) if isinstance(factor, log)]
            if len(logs) == 1 and not (term / logs[0]).has(log):
                self.absorb(logs[0].args[0], term / logs[0], plates)
            else:
                self.parts.append(Kernel({(EULER, plates): term}))
