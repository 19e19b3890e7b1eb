"""Expectations and covariances, taken link by link along a chain."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf

import sympy
from sympy import Add, And, Basic, Expr, Integral, Mul, Or, S, Sum, oo

from symbayes.algebra import coefficients, collect, square_root, tidy
from symbayes.calculus.elimination import Chain
from symbayes.calculus.link import Link
from symbayes.calculus.matrices.links import MatrixLink
from symbayes.calculus.network import distinct_members, position
from symbayes.calculus.nodes import NO_EXPECTATION, Alternatives, dimensions, is_unbounded, relation
from symbayes.calculus.scope import Scope
from symbayes.errors import UnsupportedError
from symbayes.families import Uniform
from symbayes.families.moments import generic_value
from symbayes.special import Generic, free, nodes, rebuild, replace, undefined
from symbayes.special.matrices import has_matrix


def is_exceptional(node: Basic) -> bool:
    """Whether the node is a formula whose exception is an infinite or undefined moment."""
    return isinstance(node, Generic) and is_unbounded(node.args[2])


def lifted(expression: Expr, wanted: Callable[[Basic], bool]) -> tuple[Expr, list[Basic]]:
    """The expression without the wanted guards on moments, outside any case distinction; and their conditions."""
    found: list[Basic] = []

    def visit(node: Expr) -> Expr:
        if is_exceptional(node) and wanted(node):
            found.append(node.args[1])
            return visit(node.args[0])
        is_arithmetic = node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer)
        return rebuild(node, tuple(map(visit, node.args))) if is_arithmetic and has_guard(node) else node

    return visit(expression), found


@lru_cache(maxsize=1 << 14)
def has_guard(expression: Basic) -> bool:
    return is_exceptional(expression) or any(map(has_guard, expression.args))


def over_link(link: Link, weight: Expr, scope: Scope) -> Expr:
    """E(weight) over the link's unknown, or over each member of its plate that the weight mentions."""
    if not link.unknown.plates:
        return link.average(weight)
    for member in distinct_members(weight, link, scope):
        at = position(link, member)
        # The plate's own indices may be in use in the weight, for another member.
        aside = {index: sympy.Dummy("i", integer=True) for index in at if index in free(weight) and at[index] != index}
        general = replace(replace(weight, {member: link.variable}), aside)
        weight = replace(link.average(general), {**at, **{new: old for old, new in aside.items()}})
    return weight


def is_polynomial(expression: Expr, scope: Scope) -> bool:
    return all(
        factor is S.One
        or (
            factor.as_base_exp()[1].is_Integer
            and factor.as_base_exp()[1] > 0
            and _is_unknown(factor.as_base_exp()[0], scope)
        )
        for function in collect(expression, scope.unknowns)
        for factor in sympy.Mul.make_args(function)
    )


def _is_unknown(node: Basic, scope: Scope) -> bool:
    return node in scope.unknowns or getattr(node, "base", None) in scope.unknowns


@dataclass
class Passage:
    """Carries weights along a chain, and keeps what must hold for their expectations to be finite."""

    scope: Scope
    needed: list[Basic] = field(default_factory=list)
    most_cases: float = inf
    """Past this many case distinctions in a weight, the passage gives up."""
    signed: bool = True
    """The weight may change sign, so that the order of integration matters unless it is absolutely integrable."""

    def through(self, links: Sequence[Link], weight: Expr) -> Expr:
        for k, link in enumerate(links):
            if link.unknown.symbol in free(weight):
                if self.most_cases < inf and sum(node.is_Piecewise for node in nodes(weight)) > self.most_cases:
                    raise UnsupportedError("this order of integration has too many cases")
                if self.signed:
                    self.check_tails(link, weight, links[k + 1 :])
                    self._check_coefficients(link, weight, links[k + 1 :])
                weight, before = self.unguarded(over_link(link, weight, self.scope)), weight
                if self.signed and not link.parents <= free(weight):
                    self._check_spread(link, before, links[k + 1 :])
        return weight

    def unguarded(self, weight: Expr) -> Expr:
        """A guard round a function of the unknowns would hide it from the rules."""
        weight, conditions = lifted(
            weight, lambda node: self.scope.varies(node.args[0]) and not self.scope.varies(node.args[1])
        )
        self.needed += conditions
        if self.signed:
            # A later mean of 0 would wipe out a factor that is infinite or undefined.
            varying = [term for term in Add.make_args(weight) if self.scope.varies(term)]
            bare, conditions = lifted(Add(*varying), lambda node: not self.scope.varies(node.args[1]))
            self.needed += [*conditions, *([S.false] if is_unbounded(bare) else [])]
            weight = Add(bare, *(term for term in Add.make_args(weight) if term not in varying))
        return weight

    def check_tails(self, link: Link, weight: Expr, later: Sequence[Link]) -> None:
        """An odd moment can be finite for each value of a scale and still not exist once the scale is averaged out."""
        if not link.parents or link.variable.is_nonnegative or link.variable.is_integer:
            return
        if isinstance(link, MatrixLink):
            if (scale := link.tail_scale(weight)) is not None:
                self._need_finite(scale, later)
            return
        for member in distinct_members(weight, link, self.scope) if link.unknown.plates else [link.variable]:
            degree, coefficient = _odd_growth(replace(weight, {member: link.variable}), link.variable)
            for spread in self._spreads(link, member) if degree > 0 else ():
                sizes = (self._size(factor, link, later) for factor in Mul.make_args(coefficient))
                self._need_finite(Mul(*sizes) * spread ** (degree / 2), later)

    def _spreads(self, link: Link, member: Basic) -> Iterator[Expr]:
        """The squared scales of the member's law that other unknowns can make as large as they like."""
        for law in [link.named] if link.named else [piece.law for piece in link.pieces if piece.law]:
            width = tidy(law.support.upper - law.support.lower) if isinstance(law, Uniform) else S.One
            spread = law.parameters.get("var", law.parameters.get("scale", width) ** 2)
            if self.scope.varies(spread) and not self._is_bounded(spread, link):
                yield replace(spread, position(link, member)) if link.unknown.plates else spread

    def _size(self, factor: Expr, link: Link, later: Sequence[Link]) -> Expr:
        """What the factor's size grows with, among the scales that the link may share with it."""
        base, order = factor.as_base_exp()
        if base in link.parents and factor.is_positive:
            return factor
        for other in (link, *later) if order.is_positive else ():
            if other.unknown.symbol in (base, getattr(base, "base", None)) and not isinstance(other, MatrixLink):
                return next(self._spreads(other, base), S.One) ** (order / 2)
        return S.One

    def _check_spread(self, link: Link, weight: Expr, later: Sequence[Link]) -> None:
        """The means of two positive variables may cancel, while their spread about them has no mean."""
        if not (link.is_plain and link.named and link.variable.is_nonnegative):
            return
        for member in distinct_members(weight, link, self.scope) if link.unknown.plates else [link.variable]:
            at = position(link, member) if link.unknown.plates else {}
            mean, variance = (replace(generic_value(m), at) for m in (link.named.mean(), link.named.variance()))
            if _slope(weight, member, link) and not is_unbounded(variance) and self._doubts(mean, later):
                self._need_finite(square_root(variance), later)

    def _check_coefficients(self, link: Link, weight: Expr, later: Sequence[Link]) -> None:
        """a/b has no mean, although its mean given b is 0: a term that averages out must be finite in size."""
        for function, coefficient in collect(weight, frozenset((link.unknown.symbol,))).items():
            is_plain = not (coefficient.has(Alternatives, Integral, Sum) or has_matrix(coefficient))
            if (
                function is not S.One
                and is_plain
                and self.scope.varies(coefficient)
                and self._doubts(coefficient**2, later)
            ):
                self._need_finite(abs(coefficient), later)

    def _need_finite(self, size: Expr, later: Sequence[Link]) -> None:
        self.needed += self._doubts(size, later)

    def _doubts(self, size: Expr, later: Sequence[Link]) -> list[Basic]:
        """The conditions for a weight that is never negative to have a finite expectation."""
        passage = Passage(self.scope, signed=False)
        value, conditions = lifted(passage.through(later, size), lambda _: True)
        is_open = dimensions(value) or is_unbounded(value)
        return [*passage.needed, *conditions, *([relation(value, "<", oo)] if is_open else [])]

    def _is_bounded(self, spread: Expr, link: Link) -> bool:
        terms, facts = collect(tidy(1 / spread), self.scope.unknowns), link.scope.facts
        return facts.positive(terms.get(S.One, S.Zero)) and all(facts.nonnegative(c * f) for f, c in terms.items())

    def guarded(self, value: Expr, direction: int | None, dominated: bool) -> Expr:
        """The value with its guards gathered. `dominated` says that divergent terms cannot cancel each other."""
        formula, conditions = lifted(value, lambda _: True)
        everything = And(*self.needed, *conditions)
        if direction and (dominated or len(self.needed) + len(conditions) <= 1):
            return (
                Generic(formula, everything, direction * oo)
                if not (dominated and is_unbounded(formula)) or has_guard(formula)
                else direction * oo
            )
        if not conditions or is_exceptional(value):
            return Generic(value, And(*self.needed), undefined(NO_EXPECTATION))
        fallback = Generic(value, And(*self.needed, _one_sided(value)), undefined(NO_EXPECTATION))
        return Generic(formula, everything, fallback)


def _one_sided(value: Expr) -> Basic:
    """That its terms do not diverge in both directions. The oracle would take ∞ − ∞ for a limit to be found."""
    finite: dict[Expr, list[Basic]] = {oo: [], -oo: []}
    for term in Add.make_args(value):
        coefficient, rest = term.as_coeff_Mul()
        if is_exceptional(rest):
            finite.get(coefficient * rest.args[2], []).append(rest.args[1])
    return Or(And(*finite[oo]), And(*finite[-oo]))


def _odd_growth(weight: Expr, x: Basic) -> tuple[Expr, Expr]:
    """The highest power of x in a polynomial in x and |x|, with its coefficient. The power is 0 where it is even."""
    size = sympy.Dummy("r", positive=True)
    orders = {}
    for function, coefficient in collect(weight, frozenset((x,))).items():
        (right, order), (left, _) = (replace(function, {x: side}).as_coeff_exponent(size) for side in (size, -size))
        if right.is_Number and order.is_Number:
            orders[order, left == -right] = coefficient
    degree, is_odd = max(orders, default=(S.Zero, False))
    return (degree, orders[degree, is_odd]) if is_odd else (S.Zero, S.One)


def expectation(chain: Chain, weight: Expr, direction: int | None, most_cases: float = inf) -> Expr:
    """`direction` is the weight's sign, where it has one."""
    passage = Passage(chain.scope, most_cases=most_cases, signed=direction is None)
    value = passage.through(chain.links, weight)
    return chain.written_out(passage.guarded(value, direction, is_polynomial(weight, chain.scope)))


def _slope(side: Expr, member: Basic, link: Link) -> Expr | None:
    """The side's coefficient of the member, where it is linear in the link's unknown."""
    found = coefficients(replace(side, {member: link.variable}), link.variable, 1)
    slope = None if found is None else (*found, S.Zero)[1]
    return None if slope is None or link.unknown.symbol in free(slope) else slope


def split_covariance(chain: Chain, first: Expr, second: Expr) -> tuple[Expr, Expr, Expr, list[Basic]]:
    """Cov(first, second) as E(within) + Cov(first′, second′), by the law of total covariance, as far as that is plain.

    The conditions are those for the conditional variances to be finite.
    """
    passage, within = Passage(chain.scope), []
    for k, link in enumerate(chain.links):
        if link.unknown.symbol not in free(first) | free(second):
            continue
        found = distinct_members(Basic(first, second), link, chain.scope) if link.unknown.plates else [link.variable]
        law = link.named if link.is_plain or not link.parents else None
        if law is None or link.variable.is_Matrix:
            break
        slopes = [[_slope(side, member, link) for side in (first, second)] for member in found]
        if any(None in pair for pair in slopes):
            break
        mean, variance = (tidy(link.scope.facts.refine(moment)) for moment in (law.mean(), law.variance()))
        if dimensions(variance) or (not link.parents and variance is oo):
            break
        if first != second:
            passage.check_tails(link, first * second, chain.links[k + 1 :])
        for member, pair in zip(found, slopes, strict=True):
            at = position(link, member) if link.unknown.plates else {}
            if (product := Mul(*pair)) != 0:
                within.append(product * passage.unguarded(replace(variance, at)))
            centre = replace(generic_value(mean) if product != 0 else mean, at)
            first, second = (replace(side, {member: centre}) for side in (first, second))
    return Add(*within), first, second, passage.needed
