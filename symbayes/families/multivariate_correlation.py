"""The law of a correlation matrix."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Dummy, Expr, MatrixExpr, Product, S, Sum

from symbayes.algebra.matrices import normalised
from symbayes.errors import UnsupportedError
from symbayes.families.bounded import Beta
from symbayes.families.distribution import Distribution
from symbayes.families.finite import Point
from symbayes.families.formulas import digamma
from symbayes.families.multivariate_base import DEFINITE, Multivariate, entries
from symbayes.families.parameters import POSITIVE, Parameter, Range
from symbayes.families.support import Support
from symbayes.families.transformed import Transformed
from symbayes.special import Generic, Requirement, Where, beta, log, over, power, undefined
from symbayes.special.matrices import ENTRY, chain, det, difference, element, filled, identity


class LKJ(Multivariate):
    """Proportional to det(X)^(eta − 1), on the correlation matrices with `size` rows.

    The density is that of the entries above the diagonal. Its normaliser is ∏ B(eta + (k − 1)/2, ½)ᵏ over k < size,
    and each correlation is a Beta(eta − 1 + size/2, eta − 1 + size/2) variable stretched to (−1, 1).

    >>> import symbayes as sb
    >>> sb.LKJ(2, 3).element(1, 2).variance()
    1/6
    """

    declared = (Parameter("eta", POSITIVE), Parameter("size", Range("a whole number from 2", S(2), integer=True)))
    axes = 2

    @property
    def shape(self) -> tuple[Expr, Expr]:
        return self.args[1], self.args[1]

    def _over_lags(self, kind: type, term: Callable[[Expr, Expr], Expr]) -> Expr:
        """There are k partial correlations of the shape eta + (k − 1)/2, for each k below the size."""
        (eta, size), k = self.args, Dummy("k", integer=True, positive=True)
        return over(kind, term(k, eta + (k - 1) / 2), (k, S.One, size - 1))

    def normaliser(self) -> Expr:
        return self._over_lags(Product, lambda k, shape: power(beta(shape, S.Half), k))

    def density(self, x: MatrixExpr) -> Expr:
        return power(det(x), self.args[0] - 1) / self.normaliser()

    def outcome_requirements(self, x: MatrixExpr) -> list[Requirement]:
        message = "an LKJ value must be symmetric and positive definite, with 1 on its diagonal"
        return [
            *DEFINITE.requirements(x, message),
            Requirement(element(x, ENTRY, ENTRY), "==", 1, message, [entries(x)]),
        ]

    def _pdf(self, x: MatrixExpr) -> Expr:
        return Where(normalised(self.density(x)), *self.outcome_requirements(x))

    def _element(self, *position: Expr) -> Distribution:
        if (is_diagonal := (position[0] - position[1]).is_zero) is None:
            raise UnsupportedError(f"the law of entry {list(position)} depends on whether it is on the diagonal")
        if is_diagonal:
            return Point.of(value=1)
        shape, x = self.args[0] - 1 + self.args[1] / 2, Dummy("x", real=True)
        return Transformed(Beta.of(a=shape, b=shape), x, 2 * x - 1, (x + 1) / 2, True, Support(S.NegativeOne, S.One))

    def _mean(self) -> MatrixExpr:
        return identity(self.args[1])

    def _variance(self) -> MatrixExpr:
        """The variance of each entry."""
        eta, size = self.args
        return chain(1 / (2 * eta + size - 1), difference(filled(size, size), identity(size)))

    def _mode(self) -> MatrixExpr:
        return Generic(self._mean(), self.args[0] > 1, undefined("an LKJ law has a mode only for eta > 1"))

    def _entropy(self) -> Expr:
        mean_log_det = self._over_lags(Sum, lambda k, shape: k * (digamma(shape) - digamma(shape + S.Half)))
        return log(self.normaliser()) - (self.args[0] - 1) * mean_log_det
