"""Vector laws whose density is a function of one quadratic form."""

from __future__ import annotations

from typing import Any, Self

from sympy import Basic, Expr, MatrixExpr, S, exp, pi

from symbayes.algebra.matrices import factored, normalised, simplified
from symbayes.budget import budgeted_methods
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import digamma, root
from symbayes.families.multivariate_base import DEFINITE, VECTOR, Ellipsoid, Multivariate, conformed, outer, read_matrix
from symbayes.families.parameters import POSITIVE, Parameter
from symbayes.families.positive.gamma_like import ChiSquared
from symbayes.families.positive.power_tailed import F
from symbayes.families.real_line import Normal, StudentT
from symbayes.special import Generic, Requirement, gamma, log, power, undefined
from symbayes.special.matrices import as_scalar, chain, det, difference, inverse, quadratic, total, transpose, zeros
from symbayes.special.matrix_nodes import Unit


@budgeted_methods
class Elliptical(Multivariate):
    """A family whose last two parameters are a centre and a positive-definite spread."""

    @classmethod
    def of(cls, **parameters: Any) -> Self:
        law = super().of(**parameters)
        centre, spread = (parameter.name for parameter in cls.declared[-2:])
        law.parameters[centre] = conformed(law.centre, law.spread, f"{cls.family}'s {centre} and {spread}")
        return law

    centre = property(lambda self: self.args[-2])
    spread = property(lambda self: self.args[-1])

    @property
    def shape(self) -> tuple[Expr, Expr]:
        return S(self.spread.shape[0]), S.One

    def distance(self, x: Any) -> Expr:
        """(x − centre)ᵀ spread⁻¹ (x − centre), the squared Mahalanobis distance of a vector x.

        >>> float(sb.MvNormal([1, 2], cov=[[2, 1], [1, 3]]).distance([2, 2]))
        0.6
        """
        return self._answer(normalised(self._distance(self._outcome(x))))

    def _distance(self, x: MatrixExpr) -> Expr:
        return quadratic(difference(x, self.centre), inverse(self.spread))

    def distance_law(self) -> tuple[Distribution, Expr]:
        """A law and a scale: `distance` of a draw is that multiple of a draw from the law."""
        raise NotImplementedError

    def linear(self, matrix: Any, shift: Any = None) -> Distribution:
        """The law of BX + c, for B of full row rank. Where B has one row it is a scalar's.

        >>> sb.MvNormal([1, 2], cov=[[2, 1], [1, 3]]).linear([[1, -1]])
        Normal(mean=-1, var=3)
        """
        design = read_matrix(matrix)
        offset = zeros(design.shape[0]) if shift is None else read_matrix(shift)
        centre = simplified(total(chain(design, self.centre), offset))
        spread = simplified(chain(design, self.spread, transpose(design)))
        message = f"the linear map {design} must have full row rank"
        if design.shape[0] == 1:
            variance = normalised(as_scalar(spread))
            rule = Requirement(variance, ">", 0, message)
            law = self._scalar(normalised(as_scalar(centre)), variance)
        else:
            rule = Requirement(spread, "positive definite", 0, message)
            law = self.of(**dict(zip(self.parameters, (*self.args[:-2], centre, spread), strict=True)))
        return law.under([*self.carried(), rule])

    def hpd(self, level: Any) -> Ellipsoid:
        """The highest-density set: an ellipsoid about the centre.

        >>> sb.evaluate(sb.MvNormal([1, 2], cov=[[2, 1], [1, 3]]).hpd("0.9").bound, digits=4)  # −2 log 0.1
        4.605
        """
        law, scale = self.distance_law()
        bound = scale * law.quantile(level)
        return Ellipsoid(*map(self._answer, (self.centre, simplified(inverse(self.spread)), bound)))

    def _scalar(self, centre: Expr, spread: Expr) -> Distribution:
        raise NotImplementedError

    def _element(self, *position: Expr) -> Distribution:
        return self.linear(transpose(Unit(*position, self.shape[0])))

    def _pdf(self, x: MatrixExpr) -> Expr:
        return normalised(self.density(x))

    def _mode(self) -> MatrixExpr:
        return self.centre


class MvNormal(Elliptical):
    """exp(−(x − mean)ᵀ cov⁻¹ (x − mean)/2) / √((2π)ᵖ det cov)."""

    latex_name = r"\mathcal{N}"
    declared = (Parameter("mean", VECTOR), Parameter("cov", DEFINITE, named=True, alternatives={"prec": inverse}))

    def density(self, x: MatrixExpr) -> Expr:
        return exp(-self._distance(x) / 2) * power(2 * pi, -self.shape[0] / 2) * power(det(self.spread), -S.Half)

    def distance_law(self) -> tuple[Distribution, Expr]:
        return ChiSquared.of(df=self.shape[0]), S.One

    def _scalar(self, centre: Expr, spread: Expr) -> Distribution:
        return Normal.of(mean=centre, var=spread)

    def _mean(self) -> MatrixExpr:
        return self.centre

    def _variance(self) -> MatrixExpr:
        return self.spread

    def _statistic_means(self, x: MatrixExpr) -> dict[Basic, Basic]:
        return {x: self.centre, outer(x): total(self.spread, outer(self.centre))}

    def _entropy(self) -> Expr:
        return self.shape[0] * (1 + log(2 * pi)) / 2 + log(det(self.spread)) / 2

    def _scipy(self, stats: Any) -> Any:
        return stats.multivariate_normal(*self._arrays(), allow_singular=True)  # as after an exact observation


class MvStudentT(Elliptical):
    """Proportional to (1 + (x − loc)ᵀ shape⁻¹ (x − loc)/df)^(−(df + p)/2)."""

    declared = (Parameter("df", POSITIVE), Parameter("loc", VECTOR), Parameter("shape", DEFINITE))

    def density(self, x: MatrixExpr) -> Expr:
        df, size = self.args[0], self.shape[0]
        return power(1 + self._distance(x) / df, -(df + size) / 2) * self._height()

    def distance_law(self) -> tuple[Distribution, Expr]:
        return F.of(df1=self.shape[0], df2=self.args[0]), self.shape[0]

    def _height(self) -> Expr:
        df, size = self.args[0], self.shape[0]
        return gamma((df + size) / 2) / gamma(df / 2) * power(pi * df, -size / 2) * power(det(self.spread), -S.Half)

    def _scalar(self, centre: Expr, spread: Expr) -> Distribution:
        return StudentT.of(df=self.args[0], loc=centre, scale=root(spread))

    def _mean(self) -> MatrixExpr:
        return Generic(self.centre, self.args[0] > 1, undefined("MvStudentT has a mean only for df > 1"))

    def _variance(self) -> MatrixExpr:
        df, otherwise = self.args[0], undefined("MvStudentT has a covariance only for df > 2")
        return otherwise if df == 2 else Generic(factored(chain(df / (df - 2), self.spread)), df > 2, otherwise)

    def _entropy(self) -> Expr:
        df, size = self.args[0], self.shape[0]
        return (df + size) / 2 * (digamma((df + size) / 2) - digamma(df / 2)) - log(self._height())

    def _scipy(self, stats: Any) -> Any:
        df, loc, shape = self._arrays()
        return stats.multivariate_t(loc, shape, df)
