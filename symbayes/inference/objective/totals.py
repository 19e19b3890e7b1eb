"""Expectations, before any data are seen, of functions of a whole plate such as its mean or its maximum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from dataclasses import replace as updated
from functools import cache, cached_property
from math import factorial
from typing import Any

from sympy import Add, And, Basic, Dummy, Expr, Mul, S, Sum, Symbol, oo
from sympy.utilities.iterables import multiset_partitions

from symbayes import families
from symbayes.algebra import collect, linear, mentions, tidy
from symbayes.calculus.existence import NO_EXPECTATION, unguarded
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import relation
from symbayes.calculus.plates import members
from symbayes.calculus.sums import summed
from symbayes.errors import UnsupportedError
from symbayes.families import Density, Distribution, Normal
from symbayes.inference.objective.sampling import is_chained, with_fixed
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import may_be_flat
from symbayes.model.structure import Draw, Graph
from symbayes.special import Generic, Largest, Mean, Smallest, free, nodes, over, rebuild, replace, rewrite

HIGHEST_DEGREE = 6
_LOOPS = (Sum, Mean, Largest, Smallest)

_SUMS: dict[str, Callable[..., Distribution]] = {
    "Poisson": lambda n, rate: families.Poisson.of(rate=n * rate),
    "Bernoulli": lambda n, p: families.Binomial.of(n=n, p=p),
    "Binomial": lambda n, trials, p: families.Binomial.of(n=n * trials, p=p),
    "Geometric": lambda n, p: families.NegativeBinomial.of(r=n, p=p),
    "NegativeBinomial": lambda n, r, p: families.NegativeBinomial.of(r=n * r, p=p),
    "Exponential": lambda n, rate: families.Gamma.of(shape=n, rate=rate),
    "Gamma": lambda n, shape, rate: families.Gamma.of(shape=n * shape, rate=rate),
    "ChiSquared": lambda n, df: families.ChiSquared.of(df=n * df),
    "Cauchy": lambda n, loc, scale: families.Cauchy.of(loc=n * loc, scale=n * scale),
}
"""The law of a sum of n independent copies."""


def expected(sampling: Posterior, weight: Expr) -> Expr:
    """E(weight) in a model with nothing observed. It holds where no plate that the weight runs over is empty."""
    for draw in reversed(sampling.graph.draws):
        if len(draw.plates) == 1 and any(isinstance(n, _LOOPS) and draw.symbols[0] in free(n) for n in nodes(weight)):
            weight = Sample(sampling.graph, draw).expected(weight)
    return sampling.simplified(sampling.expectation(weight))


@dataclass
class Sample:
    """A plate whose members are independent, given their parents."""

    graph: Graph
    draw: Draw
    statistics: dict[tuple[type, Expr], Basic] = field(default_factory=dict)
    """A symbol for each kind of loop and its body."""

    def __post_init__(self) -> None:
        (self.plate,), (self.symbol,) = self.draw.plates, self.draw.symbols

    @cached_property
    def alone(self) -> Posterior:
        return Posterior(with_fixed(self.graph, [self.draw], [relation(self.plate.size, ">=", 1)]))

    def expected(self, weight: Expr) -> Expr:
        written = self._written(weight)
        terms = collect(written, frozenset(self.statistics.values()) & free(written))
        if all(kind is Sum for kind, _ in self.statistics) and all(map(_is_monomial, terms)):
            return self._by_cumulants(terms)
        draws, written = self.reduced(weight, {})
        return Posterior(updated(self.alone.graph, draws=tuple(draws))).expectation(written)

    def reduced(self, question: Basic, meanings: dict[Basic, Basic]) -> tuple[list[Draw], Basic]:
        """The laws of the plate's statistics, and the question in them. What each one is goes into `meanings`."""
        written = self._written(question)
        used = {key: symbol for key, symbol in self.statistics.items() if symbol in free(written)}
        law, node, size = self.draw.law, self.draw.nodes[0], self.plate.size
        is_normal = isinstance(law, Normal) and self.plate.variable not in free(expressions_of(law))
        if is_normal and used.keys() == {(Sum, node), (Sum, node**2)}:
            # The sum of a normal sample is independent of its sum of squares about the mean.
            total, scatter = self._symbol("T", real=True), self._symbol("S", positive=True)
            spread = families.Gamma.of(shape=(size - 1) / 2, rate=1 / (2 * law.parameters["var"]))
            laws = {total: self._law(Sum, node, total), scatter: spread}
            meanings[total] = over(Sum, node, self.plate)
            meanings[scatter] = over(Sum, (node - total / size) ** 2, self.plate)
            written = replace(written, {used[Sum, node]: total, used[Sum, node**2]: scatter + total**2 / size})
            written = rewrite(written, lambda n, parts: tidy(rebuild(n, parts)) if n.is_Add else rebuild(n, parts))
        elif len(used) == 1:
            ((key, dummy),) = used.items()
            total = self._symbol("T", **dummy.assumptions0)
            laws, written = {total: self._law(*key, total)}, replace(written, {dummy: total})
            meanings[total] = over(Sum, key[1], self.plate) if key[0] is Sum else key[0](key[1], self.plate)
        else:
            raise self._refusal()
        return [Draw((symbol,), (symbol,), own) for symbol, own in laws.items()], written

    def _symbol(self, letter: str, **traits: Any) -> Symbol:
        name = f"{letter}_{self.symbol}"
        while name in self.graph.symbols:
            name += "1"
        return Symbol(name, **traits)

    def _written(self, expression: Basic) -> Basic:
        """With a symbol for each statistic, and no other trace of the plate."""
        written = rewrite(expression, self._named)
        if self.symbol in free(written) or is_chained(self.graph, self.symbol):
            raise self._refusal()
        return written

    def _refusal(self) -> UnsupportedError:
        return UnsupportedError(
            f"no rule averages this function of the whole plate {self.symbol}; give its statistic a law of its own"
        )

    def _statistic(self, kind: type, body: Expr) -> Basic:
        is_signed = not self.alone.scope.facts.nonnegative(body)
        may_vanish = not self.draw.law.continuous or may_be_flat(body, frozenset((self.symbol,)))
        sign = {} if is_signed else {"nonnegative" if may_vanish else "positive": True}
        traits: dict[str, Any] = {"real": True, "integer": body.is_integer or None, **sign}
        return self.statistics.setdefault((kind, body), Dummy("T", **traits))

    def _named(self, node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, _LOOPS) or self.symbol not in free(node):
            return rebuild(node, parts)
        if len(parts) != 2 or tuple(parts[1][1:]) != self.plate[1:]:
            raise self._refusal()
        index, inner = self.plate.variable, frozenset(self.statistics.values())
        body = replace(parts[0], {parts[1][0]: index})
        # The terms are independent only if each uses its own member, and no index of a loop outside.
        if set(members(body, self.symbol)) - set(self.draw.nodes) or index in free(parts[0]) - {parts[1][0]}:
            raise self._refusal()
        if isinstance(node, (Largest, Smallest)):
            return self._statistic(type(node), body)
        terms = []
        for function, coefficient in collect(body, inner | {self.symbol, index}).items():
            outside, inside = function.as_independent(self.symbol, index, as_Add=False)
            if mentions(inside, inner):
                raise self._refusal()
            terms.append(
                coefficient * outside * (self._statistic(Sum, inside) if self._varies(inside) else self._sum(inside))
            )
        return Add(*terms) / (self.plate.size if isinstance(node, Mean) else 1)

    def _varies(self, body: Expr) -> bool:
        return self.symbol in free(body)

    def _sum(self, body: Expr) -> Expr:
        return summed(body, (self.plate,), self.alone.scope)

    def _by_cumulants(self, terms: dict[Expr, Expr]) -> Expr:
        """The joint cumulants of sums of independent terms are the sums of the terms' own."""
        bodies, needed = {symbol: body for (_, body), symbol in self.statistics.items()}, []

        @cache
        def moment(product: Expr) -> Expr:
            value, existence = unguarded(self.alone.expectation(replace(product, bodies)))
            needed.append(existence.finite)
            return value

        @cache
        def cumulant(product: Expr) -> Expr:
            signed = ((-1) ** (len(p) - 1) * factorial(len(p) - 1) * Mul(*map(moment, p)) for p in _partitions(product))
            return self._sum(tidy(Add(*signed)))

        total = Add(*(c * Mul(*map(cumulant, blocks)) for f, c in terms.items() for blocks in _partitions(f)))
        is_square = self.alone.scope.facts.nonnegative(Add(*(c * f for f, c in terms.items())))
        return Generic(tidy(total), And(*needed), oo if is_square else NO_EXPECTATION)

    def _law(self, kind: type, body: Expr, symbol: Basic) -> Distribution:
        law, node, size = self.draw.law, self.draw.nodes[0], self.plate.size
        if kind is Sum and isinstance(law, Normal) and (line := linear(replace(body, {node: symbol}), symbol)):
            mean, variance = law.args
            return Normal.of(mean=self._sum(line[0] + line[1] * mean), var=self._sum(line[1] ** 2 * variance))
        if body != node or self.plate.variable in free(expressions_of(law)):
            raise self._refusal()
        if kind is Sum and law.family in _SUMS:
            return _SUMS[law.family](size, *law.parameters.values())
        if kind is Sum or not law.continuous:
            raise self._refusal()
        others = law._cdf(symbol) if kind is Largest else law._sf(symbol)
        kernel = size * others ** (size - 1) * law.density(symbol)
        return Density.of(kernel=kernel, variable=symbol, lower=law.support.lower, upper=law.support.upper)


def _is_monomial(function: Expr) -> bool:
    powers = function.as_powers_dict() if function != 1 else {}
    is_plain = all(base.is_Symbol and S(order).is_Integer and order > 0 for base, order in powers.items())
    return is_plain and sum(powers.values()) <= HIGHEST_DEGREE


def _partitions(product: Expr) -> list[list[Expr]]:
    """Every way to put the product's factors, told apart, into groups."""
    if product == 1:
        return [[]]
    factors = [base for base, order in product.as_powers_dict().items() for _ in range(order)]
    return [[Mul(*(factors[k] for k in block)) for block in blocks] for blocks in multiset_partitions(len(factors))]
