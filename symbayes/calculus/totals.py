"""Sums over a plate of unknowns: how they are taken apart, and the laws that are closed under them."""

from __future__ import annotations

from collections.abc import Iterator

from sympy import Basic, Expr, S, Sum, Tuple

from symbayes.algebra import coefficients, is_zero, mentions, tidy
from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, summed
from symbayes.families import (
    Bernoulli,
    Binomial,
    ChiSquared,
    Distribution,
    Exponential,
    Family,
    Gamma,
    Geometric,
    NegativeBinomial,
    Normal,
    Poisson,
    Support,
)
from symbayes.special import Element, Expm1, Mean, Plate, free, nodes, over, power, replace


def totals(expression: Basic, symbols: frozenset[Basic], kinds: tuple[type, ...] = (Sum, Mean)) -> Iterator[Basic]:
    """The outermost loops of these kinds that run over members of these sequences."""
    seen, pending = set(), [expression]
    for node in pending:
        if node in seen or not mentions(node, symbols):
            continue
        seen.add(node)
        if isinstance(node, kinds):
            found = [member for symbol in symbols & free(node) for member in members(node, symbol)]
            if any(not free(member) <= free(node) for member in found):
                yield node
        elif not getattr(node, "bound_symbols", ()):
            pending.extend(node.args)


def opened(total: Basic) -> tuple[Expr, Expr, Plates]:
    """(scale, body, plates), where the sum or mean, with any directly inside it, is scale × Σ body."""
    if not isinstance(total, (Sum, Mean)):
        return S.One, total, ()
    plates = tuple(Plate(*limit) for limit in reversed(total.args[1:]))
    scale, body, inner = opened(total.args[0])
    if mentions(scale, {plate.variable for plate in plates}):
        scale, body = S.One, scale * body
    return scale / plates[0].size if isinstance(total, Mean) else scale, body, (*plates, *inner)


def as_sum(total: Basic) -> tuple[Expr, Expr]:
    """(scale, Sum)."""
    scale, body, plates = opened(total)
    return scale, over(Sum, body, *reversed(plates))


def runs_once_over(member: Basic, plates: Plates) -> bool:
    """Whether each repeat of the plates has a member of its own."""
    return all(any((index - plate.variable).is_Integer for index in indices_of(member)) for plate in plates)


def law_of_total(law: Distribution, body: Expr, variable: Basic, plates: Plates, scope: Scope) -> Distribution:
    """The law of Σ body, where each term holds an independent variable with this law. Else `Mismatch`."""
    law = _law_of_term(law, body, variable, scope)
    adding = {Normal: (0, 1), Poisson: (0,), Gamma: (0,), Binomial: (0,), NegativeBinomial: (0,)}.get(type(law))
    indices = {plate.variable for plate in plates}
    if adding is None or not isinstance(law, Family):
        raise Mismatch
    if mentions(Tuple(*(p for k, p in enumerate(law.args) if k not in adding)), indices):
        raise Mismatch
    pairs = enumerate(law.parameters.items())
    return type(law).of(
        **{name: _as_means(summed(p, plates, scope), law, scope) if k in adding else p for k, (name, p) in pairs}
    )


class Extreme(Distribution):
    """The largest or the smallest of several independent draws from one continuous law."""

    family, latex_name = "Density", r"\pi"

    def __init__(self, law: Distribution, count: Expr, is_largest: bool) -> None:
        self.parameters = {"largest_of" if is_largest else "smallest_of": law, "count": count}
        self.law, self.count, self.is_largest = law, count, is_largest

    @property
    def support(self) -> Support:
        return self.law.support

    def _within(self, x: Expr) -> Expr:
        """The chance that one draw does not pass x."""
        return self.law._cdf(x) if self.is_largest else self.law._sf(x)

    def density(self, x: Expr) -> Expr:
        return self.count * self.law.density(x) * power(self._within(x), self.count - 1)

    def _passed(self, x: Expr) -> Expr:
        return -Expm1(self.count * (self.law.logcdf(x) if self.is_largest else self.law.logsf(x)))

    def _cdf(self, x: Expr) -> Expr:
        return power(self._within(x), self.count) if self.is_largest else self._passed(x)

    def _sf(self, x: Expr) -> Expr:
        return self._passed(x) if self.is_largest else power(self._within(x), self.count)


def _as_means(total: Expr, law: Distribution, scope: Scope) -> Expr:
    """A normal law's other terms speak of the sample mean, so this one does too, and they can be gathered."""
    sums = [node for node in nodes(total) if isinstance(node, Sum) and isinstance(node.function, (Element, Mean))]
    plain = [(node, Plate(*node.limits[0])) for node in sums if len(node.limits) == 1 and not scope.varies(node)]
    swaps = {node: plate.size * Mean(node.function, plate) for node, plate in plain}
    return replace(total, swaps) if isinstance(law, Normal) else total


def _law_of_term(law: Distribution, body: Expr, variable: Basic, scope: Scope) -> Distribution:
    """In the family that sums stay in."""
    if isinstance(law, Bernoulli):
        law = Binomial.of(n=S.One, p=law.args[0])
    elif isinstance(law, Geometric):
        law = NegativeBinomial.of(r=S.One, p=law.args[0])
    elif isinstance(law, Exponential):
        law = Gamma.of(shape=S.One, rate=law.args[0])
    elif isinstance(law, ChiSquared):
        law = Gamma.of(shape=law.args[0] / 2, rate=S.Half)
    if body == variable:
        return law
    found = coefficients(body, variable, 2) or []
    if isinstance(law, Normal) and len(found) == 2:
        return Normal.of(mean=found[0] + found[1] * law.args[0], var=found[1] ** 2 * law.args[1])
    if isinstance(law, Gamma) and len(found) == 2 and found[0] == 0 and scope.facts.positive(found[1]):
        return Gamma.of(shape=law.args[0], rate=law.args[1] / found[1])
    if isinstance(law, Normal) and len(found) == 3 and scope.facts.positive(found[2]):
        mean, variance = law.args
        if is_zero(found[1] + 2 * found[2] * mean) and is_zero(found[0] - found[2] * mean**2):
            return Gamma.of(shape=S.Half, rate=tidy(1 / (2 * found[2] * variance)))
    raise Mismatch
