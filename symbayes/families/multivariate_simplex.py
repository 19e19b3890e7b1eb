"""Laws of vectors with a fixed total: probabilities, and counts of categories."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Add, Basic, Eq, Expr, MatrixExpr, Mul, Product, S, Sum

from symbayes.algebra.matrices import entry_sum, normalised
from symbayes.errors import UnsupportedError
from symbayes.families.arguments import as_probabilities
from symbayes.families.bounded import Beta
from symbayes.families.counts.trials import Binomial
from symbayes.families.counts.urns import BetaBinomial
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import digamma, surprise
from symbayes.families.multivariate_base import POSITIVE_VECTOR, SIMPLEX, Multivariate, Vector, entries, entry, outer
from symbayes.families.parameters import COUNT, Parameter
from symbayes.special import Generic, Requirement, Smallest, cases, factorial, floor, gamma, log, over, power, undefined
from symbayes.special.matrices import ENTRY, chain, diag, difference, index_over, ones

LONGEST_WRITTEN_OUT = 12


def across(kind: type[Expr], body: Callable[..., Expr], *vectors: MatrixExpr) -> Expr:
    """The `Sum`, `Product` or `Smallest` of a function of matching entries."""
    size = vectors[0].shape[0]
    if kind is not Smallest and any(isinstance(v, sympy.MatrixBase) for v in vectors) and size <= LONGEST_WRITTEN_OUT:
        parts = (body(*(entry(vector, S(k + 1)) for vector in vectors)) for k in range(size))
        return (Add if kind is Sum else Mul)(*parts)
    value, plate = body(*map(entry, vectors)), entries(vectors[0])
    return Smallest(value, plate) if kind is Smallest else over(kind, value, plate)


def _spread(shares: MatrixExpr, scale: Expr) -> MatrixExpr:
    return chain(scale, difference(diag(shares), outer(shares)))


class Composition(Multivariate):
    """A family whose last parameter has an entry for each category."""

    weights = property(lambda self: self.args[-1])

    @property
    def shape(self) -> tuple[Expr, Expr]:
        return S(self.weights.shape[0]), S.One

    def aggregate(self, weight: Expr) -> Distribution:
        """The law of the total of some categories, from the total of their weights."""
        raise NotImplementedError

    def _element(self, *position: Expr) -> Distribution:
        return self.aggregate(entry(self.weights, *position))

    def _shares(self) -> MatrixExpr:
        return chain(1 / entry_sum(self.weights), self.weights)

    def _where_legal(self, x: MatrixExpr, whole: Expr, *others: Basic) -> Expr:
        legal = sympy.And(across(Smallest, S, x) >= 0, Eq(entry_sum(x), whole), *others)
        return cases((self.density(x), legal), (0, True))


class Dirichlet(Composition):
    """Γ(Σ αⱼ) ∏ xⱼ^(αⱼ − 1)/Γ(αⱼ), on vectors of probabilities."""

    declared = (Parameter("alpha", POSITIVE_VECTOR),)

    def density(self, x: MatrixExpr) -> Expr:
        return across(Product, lambda share, a: power(share, a - 1), x, self.weights) / self.normaliser()

    def normaliser(self) -> Expr:
        """The multivariate beta function of α."""
        return across(Product, gamma, self.weights) / gamma(entry_sum(self.weights))

    def outcome_requirements(self, x: MatrixExpr) -> list[Requirement]:
        message = f"a Dirichlet value such as {x} must be positive and sum to 1"
        return [*POSITIVE_VECTOR.requirements(x, message), Requirement(entry_sum(x), "==", 1, message)]

    def aggregate(self, weight: Expr) -> Distribution:
        return Beta.of(a=weight, b=entry_sum(self.weights) - weight)

    def _outcome(self, x: Any) -> MatrixExpr:
        return super()._outcome(x if isinstance(x, Basic) else as_probabilities(x))

    def _pdf(self, x: MatrixExpr) -> Expr:
        return self._where_legal(x, S.One)

    def _mean(self) -> MatrixExpr:
        return self._shares()

    def _variance(self) -> MatrixExpr:
        return _spread(self._shares(), 1 / (entry_sum(self.weights) + 1))

    def _mode(self) -> MatrixExpr:
        size = self.shape[0]
        excess = entry_sum(self.weights) - size
        otherwise = undefined("a Dirichlet law has one mode only where every α is at least 1, and one is more")
        if excess == 0:
            return otherwise
        mode = chain(1 / excess, normalised(difference(self.weights, ones(size))))
        return Generic(mode, (across(Smallest, S, self.weights) >= 1) & (excess > 0), otherwise)

    def _entropy(self) -> Expr:
        whole = entry_sum(self.weights)
        each = across(Sum, lambda a: (a - 1) * digamma(a), self.weights)
        return log(self.normaliser()) + (whole - self.shape[0]) * digamma(whole) - each

    def _scipy(self, stats: Any) -> Any:
        return stats.dirichlet(*self._arrays())


class Counts(Composition):
    """How n trials fall among the categories."""

    @property
    def discrete(self) -> bool:
        return True

    def outcome_requirements(self, x: MatrixExpr) -> list[Requirement]:
        message = f"a {self.family} value such as {x} must be whole numbers that sum to {self.args[0]}"
        return [*Vector("", COUNT).requirements(x, message), Requirement(entry_sum(x), "==", self.args[0], message)]

    def _pdf(self, x: MatrixExpr) -> Expr:
        return self._where_legal(x, self.args[0], Eq(across(Sum, lambda count: count - floor(count), x), 0))

    def _mode(self) -> MatrixExpr:
        raise UnsupportedError(f"the mode of a {self.family} law has no closed form")

    def _mean_over_counts(self, function: Callable[[Expr, Expr], Expr]) -> Expr:
        """Σⱼ E(function(xⱼ, weightⱼ)), from each count's own law."""
        count, weight = index_over(self.args[0], "k").variable, entry(self.weights)
        # The index of a sum that starts at 0 must not be a positive symbol.
        term = self.aggregate(weight).density(count - 1) * function(count - 1, weight)
        return over(Sum, over(Sum, term, (count, 1, self.args[0] + 1)), (ENTRY, 1, self.shape[0]))


class Multinomial(Counts):
    """n! ∏ pⱼ^xⱼ/xⱼ!, on counts that sum to n."""

    declared = (Parameter("n", COUNT), Parameter("probs", SIMPLEX))

    def density(self, x: MatrixExpr) -> Expr:
        return factorial(self.args[0]) * across(Product, lambda k, p: power(p, k) / factorial(k), x, self.weights)

    def aggregate(self, weight: Expr) -> Distribution:
        return Binomial.of(n=self.args[0], p=weight)

    def _mean(self) -> MatrixExpr:
        return chain(*self.args)

    def _variance(self) -> MatrixExpr:
        return _spread(self.weights, self.args[0])

    def _entropy(self) -> Expr:
        trials = self.args[0]
        arrangements = self._mean_over_counts(lambda count, _: log(factorial(count))) - log(factorial(trials))
        return trials * across(Sum, surprise, self.weights) + arrangements

    def _scipy(self, stats: Any) -> Any:
        trials, probs = self._arrays()
        return stats.multinomial(int(trials), probs)


class DirichletMultinomial(Counts):
    """n! Γ(A)/Γ(A + n) ∏ Γ(αⱼ + xⱼ)/(Γ(αⱼ) xⱼ!) with A = Σ αⱼ, on counts that sum to n."""

    declared = (Parameter("n", COUNT), Parameter("alpha", POSITIVE_VECTOR))

    def density(self, x: MatrixExpr) -> Expr:
        return self.common_factor() * across(Product, self._each, x, self.weights)

    def aggregate(self, weight: Expr) -> Distribution:
        return BetaBinomial.of(n=self.args[0], a=weight, b=entry_sum(self.weights) - weight)

    def common_factor(self) -> Expr:
        """The part of the mass that is the same for all counts."""
        trials, whole = self.args[0], entry_sum(self.weights)
        return factorial(trials) * gamma(whole) / gamma(whole + trials)

    @staticmethod
    def _each(count: Expr, alpha: Expr) -> Expr:
        return gamma(alpha + count) / (gamma(alpha) * factorial(count))

    def _mean(self) -> MatrixExpr:
        return chain(self.args[0], self._shares())

    def _variance(self) -> MatrixExpr:
        trials, whole = self.args[0], entry_sum(self.weights)
        return _spread(self._shares(), trials * (trials + whole) / (1 + whole))

    def _entropy(self) -> Expr:
        return -log(self.common_factor()) - self._mean_over_counts(lambda count, alpha: log(self._each(count, alpha)))

    def _scipy(self, stats: Any) -> Any:
        trials, alpha = self._arrays()
        return stats.dirichlet_multinomial(alpha, int(trials))
