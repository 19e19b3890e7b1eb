"""Laws of positive-definite matrices."""

from __future__ import annotations

from typing import Any

from sympy import Basic, Expr, HadamardProduct, MatrixExpr, S, Sum, exp

from symbayes.algebra.matrices import normalised
from symbayes.algebra.matrices.normal import EVERYTHING
from symbayes.budget import budgeted_methods
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families.arguments import as_scalar
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import digamma
from symbayes.families.multivariate_base import DEFINITE, VECTOR, Multivariate, entries, outer
from symbayes.families.parameters import POSITIVE, Parameter
from symbayes.families.positive.gamma_like import Gamma, InverseGamma
from symbayes.special import Generic, MultiGamma, Requirement, Where, log, over, power, undefined
from symbayes.special.matrices import (
    ENTRY,
    chain,
    described,
    det,
    element,
    inverse,
    quadratic,
    sized,
    stack,
    total,
    trace,
)
from symbayes.special.matrix_nodes import Unit


@budgeted_methods
class OfDefinite(Multivariate):
    """A family of p×p matrices W with degrees of freedom above p − 1 and a scale matrix."""

    axes = 2
    df = property(lambda self: self.args[0])
    scale = property(lambda self: self.args[1])
    size = property(lambda self: S(self.scale.shape[0]))
    direction: int
    """1 where W itself is a Wishart matrix, and −1 where its inverse is."""

    @property
    def shape(self) -> tuple[Expr, Expr]:
        return self.size, self.size

    def density(self, x: MatrixExpr) -> Expr:
        exponent = (self.direction * self.df - self.size - 1) / 2
        return power(det(x), exponent) * exp(-self.trace_at(x) / 2) / self.normaliser()

    def trace_at(self, x: MatrixExpr) -> Expr:
        """The trace in the density's exponent."""
        return trace(chain(inverse(self.scale), x) if self.direction == 1 else chain(self.scale, inverse(x)))

    def normaliser(self) -> Expr:
        half = self.df / 2
        return power(2, half * self.size) * power(det(self.scale), self.direction * half) * MultiGamma(self.size, half)

    def outcome_requirements(self, x: MatrixExpr) -> list[Requirement]:
        return DEFINITE.requirements(x, f"a {self.family} value must be {DEFINITE.text}")

    def inverse(self) -> OfDefinite:
        """The law of W⁻¹.

        >>> sb.Wishart(4, [[2, 1], [1, 3]]).inverse().family
        'InverseWishart'
        """
        family = InverseWishart if self.direction == 1 else Wishart
        return family.of(df=self.df, scale=normalised(inverse(self.scale))).under(self.conditions)

    def quadratic(self, vector: Any) -> Distribution:
        """The law of aᵀWa, for a vector a that is not 0.

        >>> sb.Wishart(4, [[2, 1], [1, 3]]).quadratic([1, 1]).mean()
        28
        """
        a = VECTOR.read(vector)
        if (gap := S(a.shape[0] - self.size)).is_Integer and gap:
            raise DomainError(f"this {self.family} matrix has {self.size} rows, unlike {described(a)}")
        if (form := normalised(quadratic(sized(a, self.size, 1), self.scale))) == 0:
            raise DomainError("aᵀWa has a density only for a vector a that is not 0")
        return self._quadratic(form).under(self.conditions)

    def _quadratic(self, form: Expr) -> Distribution:
        """From aᵀVa, for the scale V."""
        raise NotImplementedError

    def covariance(self, first: MatrixExpr, second: MatrixExpr) -> Expr:
        """Cov(tr AW, tr BW) for symmetric A and B."""
        left, right = (normalised(chain(matrix, self.scale)) for matrix in (first, second))
        straight, crossed, exists = self.second_order()
        both = normalised(trace(chain(left, right)), EVERYTHING)
        value = straight * normalised(trace(left) * trace(right), EVERYTHING) + 2 * crossed * both
        return self._answer(Generic(value, exists, self._no_covariance()))

    def second_order(self) -> tuple[Expr, Expr, Any]:
        """(s, c, condition): under the condition, Cov(Wᵢⱼ, Wₖₗ) = s VᵢⱼVₖₗ + c (VᵢₖVⱼₗ + VᵢₗVⱼₖ) for the scale V."""
        raise NotImplementedError

    def determinant_moment(self, order: Any) -> Expr:
        """E(det(W)^order), for any real order.

        >>> float(sb.Wishart(4, [[2, 1], [1, 3]]).determinant_moment(1))  # df (df − 1) det(scale)
        60.0
        """
        order = as_scalar(order)
        shifted = self.df / 2 + self.direction * order
        growth = MultiGamma(self.size, shifted) / MultiGamma(self.size, self.df / 2)
        value = power(2, self.direction * order * self.size) * power(det(self.scale), order) * growth
        return self._answer(
            Generic(value, (self.direction * order).is_positive or 2 * shifted > self.size - 1, S.Infinity)
        )

    def mean_log_determinant(self) -> Expr:
        """E(log det W).

        >>> sb.evaluate(sb.Wishart(4, [[2, 1], [1, 3]]).mean_log_determinant(), digits=4)
        3.455
        """
        each = over(Sum, digamma((self.df + 1 - ENTRY) / 2), entries(self.scale))
        return self._answer(log(det(self.scale)) + self.direction * (each + self.size * log(2)))

    def _no_covariance(self) -> Expr:
        return undefined(f"the entries of this {self.family} law have no covariances: df is too small")

    def _joint_requirements(self) -> list[Requirement]:
        return [Requirement(self.df, ">", self.size - 1, f"{self.family}'s df must be above its size less 1")]

    def _pdf(self, x: MatrixExpr) -> Expr:
        return Where(normalised(self.density(x)), *self.outcome_requirements(x))

    def _element(self, *position: Expr) -> Distribution:
        if position[0] != position[1]:
            raise UnsupportedError(f"only the diagonal entries of a {self.family} matrix have a named law")
        return self.quadratic(Unit(position[0], self.size))

    def _variance(self) -> MatrixExpr:
        """The variance of each entry."""
        straight, crossed, exists = self.second_order()
        diagonal = stack(element(self.scale, ENTRY, ENTRY), entries(self.scale))
        value = total(
            chain(straight + crossed, HadamardProduct(self.scale, self.scale)), chain(crossed, outer(diagonal))
        )
        return Generic(value, exists, self._no_covariance())

    def _statistic_means(self, x: MatrixExpr) -> dict[Basic, Basic]:
        wishart, value = (self, x) if self.direction == 1 else (self.inverse(), inverse(x))
        return {value: wishart._mean(), log(det(x)): self.under(()).mean_log_determinant()}


class Wishart(OfDefinite):
    """Proportional to det(X)^((df − p − 1)/2) exp(−tr(scale⁻¹ X)/2)."""

    declared = (Parameter("df", POSITIVE), Parameter("scale", DEFINITE))
    direction = 1

    def _quadratic(self, form: Expr) -> Distribution:
        return Gamma.of(shape=self.df / 2, rate=1 / (2 * form))

    def second_order(self) -> tuple[Expr, Expr, Any]:
        return S.Zero, self.df, True

    def _mean(self) -> MatrixExpr:
        return chain(self.df, self.scale)

    def _mode(self) -> MatrixExpr:
        excess = self.df - self.size - 1
        return Generic(chain(excess, self.scale), excess > 0, undefined("a Wishart law has a mode only for df > p + 1"))

    def _scipy(self, stats: Any) -> Any:
        return stats.wishart(*self._arrays())


class InverseWishart(OfDefinite):
    """Proportional to det(X)^(−(df + p + 1)/2) exp(−tr(scale X⁻¹)/2)."""

    declared = (Parameter("df", POSITIVE), Parameter("scale", DEFINITE))
    direction = -1

    def _quadratic(self, form: Expr) -> Distribution:
        return InverseGamma.of(shape=(self.df - self.size + 1) / 2, scale=form / 2)

    def second_order(self) -> tuple[Expr, Expr, Any]:
        spare = self.df - self.size
        if (spare <= 3) is S.true:
            return S.Zero, S.Zero, False
        shared = spare * (spare - 1) * (spare - 3)
        return 2 / (shared * (spare - 1)), 1 / shared, spare > 3

    def _mean(self) -> MatrixExpr:
        excess, otherwise = self.df - self.size - 1, undefined("an InverseWishart law has a mean only for df > p + 1")
        return otherwise if excess == 0 else Generic(chain(1 / excess, self.scale), excess > 0, otherwise)

    def _mode(self) -> MatrixExpr:
        return chain(1 / (self.df + self.size + 1), self.scale)

    def _scipy(self, stats: Any) -> Any:
        return stats.invwishart(*self._arrays())
