"""Laws of rectangular matrices, with one spread for the rows and one for the columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from sympy import Basic, Expr, ImmutableMatrix, MatrixExpr, MatrixSymbol, S, Sum, exp, pi

from symbayes.algebra.matrices import factored, normalised, simplified
from symbayes.budget import budgeted_methods
from symbayes.errors import ModelError
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import digamma
from symbayes.families.multivariate_base import DEFINITE, MatrixDomain, Multivariate, conformed, entries, read_matrix
from symbayes.families.multivariate_elliptical import Elliptical, MvNormal, MvStudentT
from symbayes.families.parameters import POSITIVE, Parameter
from symbayes.special import Generic, MultiGamma, Requirement, log, over, power, undefined
from symbayes.special.arrays import kron, unvec, vec
from symbayes.special.matrices import (
    ENTRY,
    as_scalar,
    chain,
    described,
    det,
    difference,
    element,
    identity,
    inverse,
    same_size,
    stack,
    total,
    trace,
    transpose,
    zeros,
)
from symbayes.special.matrix_nodes import Unit


@dataclass(frozen=True)
class Rectangular(MatrixDomain):
    def symbol(self, name: str, size: Expr) -> Basic:
        return MatrixSymbol(name, size, size)

    def requirements(self, value: MatrixExpr, message: str) -> list[Requirement]:
        return []


_SHAPE = (
    Parameter("mean", Rectangular("a p×q matrix")),
    Parameter("rows", DEFINITE, named=True),
    Parameter("columns", DEFINITE, named=True),
)


@budgeted_methods
class OfRectangular(Multivariate):
    """A family whose last three parameters are a p×q centre M, a p×p spread U and a q×q spread V."""

    axes = 2
    centre = property(lambda self: self.args[-3])
    rows = property(lambda self: self.args[-2])
    columns = property(lambda self: self.args[-1])

    @classmethod
    def of(cls, **parameters: Any) -> Self:
        law = super().of(**parameters)
        if law.centre == ImmutableMatrix([0]):
            law.parameters["mean"] = zeros(*law.shape)
        elif not all(map(same_size, law.centre.shape, law.shape)):
            sides = f"rows={described(law.rows)} and columns={described(law.columns)}"
            raise ModelError(f"{cls.family}'s mean {described(law.centre)} does not match {sides}")
        return law

    @property
    def shape(self) -> tuple[Expr, Expr]:
        return S(self.rows.shape[0]), S(self.columns.shape[0])

    def scatter(self, x: MatrixExpr) -> MatrixExpr:
        """(X − M)ᵀU⁻¹(X − M)."""
        gap = difference(x, self.centre)
        return chain(transpose(gap), inverse(self.rows), gap)

    def linear(self, left: Any = None, right: Any = None, shift: Any = None) -> Distribution:
        """The law of AXB + C, for A of full row rank and B of full column rank: a vector's or a scalar's if it is one.

        >>> MatrixNormal([[1, 2], [3, 4]], rows=[[2, 0], [0, 1]], columns=[[1, 0], [0, 3]]).linear([[1, 1]], [0, 1])
        Normal(mean=6, var=9)
        """
        a, b = (identity(n) if m is None else read_matrix(m) for m, n in zip((left, right), self.shape, strict=True))
        offset = zeros(a.shape[0], b.shape[1]) if shift is None else read_matrix(shift)
        centre = simplified(total(chain(a, self.centre, b), offset))
        u, v = simplified(chain(a, self.rows, transpose(a))), simplified(chain(transpose(b), self.columns, b))
        message = "the linear map of a random matrix must have full rank"
        rules = [*self.carried(), *(rule for side in (u, v) for rule in _full_rank(side, message))]
        if 1 not in centre.shape:
            return self.of(**dict(zip(self.parameters, (*self.args[:-3], centre, u, v), strict=True))).under(rules)
        law = self._vector(vec(centre), normalised(kron(v, u)))
        scalar = law._scalar(*(normalised(as_scalar(m)) for m in law.args[-2:])) if centre.shape == (1, 1) else None
        return (law if scalar is None else scalar).under(rules)

    def vec_covariance(self) -> MatrixExpr:
        """The covariance matrix of vec X, which stacks the columns: a multiple of V ⊗ U.

        >>> MatrixT(4, 0, rows=[[2, 0], [0, 1]], columns=[[3]]).vec_covariance()
        Matrix([
        [3,   0],
        [0, 3/2]])
        """
        return self._answer(self._scaled(normalised(kron(self.columns, self.rows))))

    def _vector(self, centre: MatrixExpr, spread: MatrixExpr) -> Elliptical:
        """The law of one row or column."""
        raise NotImplementedError

    def _scaled(self, spread: MatrixExpr) -> MatrixExpr:
        """The covariance that goes with a spread."""
        return spread

    def _element(self, *position: Expr) -> Distribution:
        return self.linear(transpose(Unit(position[0], self.shape[0])), Unit(position[1], self.shape[1]))

    def _pdf(self, x: MatrixExpr) -> Expr:
        return normalised(self.density(x))

    def _mode(self) -> MatrixExpr:
        return self.centre

    def _variance(self) -> MatrixExpr:
        """The variance of each entry."""
        u, v = (stack(element(side, ENTRY, ENTRY), entries(side)) for side in (self.rows, self.columns))
        return self._scaled(chain(u, transpose(v)))


def _full_rank(spread: MatrixExpr, message: str) -> list[Requirement]:
    is_scalar = spread.shape == (1, 1)
    side = (normalised(as_scalar(spread)), ">") if is_scalar else (spread, "positive definite")
    return [Requirement(*side, 0, message)]


class MatrixNormal(OfRectangular):
    """Proportional to exp(−tr(columns⁻¹ (X − mean)ᵀ rows⁻¹ (X − mean))/2): vec X has covariance columns ⊗ rows.

    >>> MatrixNormal([[1, 2], [3, 4]], rows=[[2, 0], [0, 1]], columns=[[1, 0], [0, 3]]).element(1, 2)
    Normal(mean=2, var=6)
    """

    latex_name = r"\mathcal{MN}"
    declared = _SHAPE

    def density(self, x: MatrixExpr) -> Expr:
        (p, q), distance = self.shape, trace(chain(inverse(self.columns), self.scatter(x)))
        volume = power(det(self.rows), -q / 2) * power(det(self.columns), -p / 2)
        return exp(-distance / 2) * power(2 * pi, -p * q / 2) * volume

    def _vector(self, centre: MatrixExpr, spread: MatrixExpr) -> Elliptical:
        return MvNormal.of(mean=centre, cov=spread)

    def _mean(self) -> MatrixExpr:
        return self.centre

    def _entropy(self) -> Expr:
        p, q = self.shape
        return (p * q * (1 + log(2 * pi)) + q * log(det(self.rows)) + p * log(det(self.columns))) / 2

    def _scipy(self, stats: Any) -> Any:
        return stats.matrix_normal(*self._arrays())


class MatrixT(OfRectangular):
    """Proportional to det(columns + (X − mean)ᵀ rows⁻¹ (X − mean))^(−(df + p + q − 1)/2).

    It is `MatrixNormal` with the spread of its q columns drawn from `InverseWishart(df + q - 1, columns)`.

    >>> MatrixT(4, [[1, 2], [3, 4]], rows=[[2, 0], [0, 1]], columns=[[1, 0], [0, 2]]).element(1, 2)
    StudentT(df=4, loc=2, scale=1)
    """

    declared = (Parameter("df", POSITIVE), *_SHAPE)
    df = property(lambda self: self.args[0])

    def density(self, x: MatrixExpr) -> Expr:
        return power(det(total(self.columns, self.scatter(x))), -self._order) * self._height()

    @property
    def _order(self) -> Expr:
        return (self.df + sum(self.shape) - 1) / 2

    def _height(self) -> Expr:
        (p, q), half = self.shape, self._order - self.shape[0] / 2
        volume = power(pi, -p * q / 2) * power(det(self.rows), -q / 2) * power(det(self.columns), half)
        return MultiGamma(q, self._order) / MultiGamma(q, half) * volume

    def _vector(self, centre: MatrixExpr, spread: MatrixExpr) -> Elliptical:
        return MvStudentT.of(df=self.df, loc=centre, shape=factored(chain(1 / self.df, spread)))

    def _scaled(self, spread: MatrixExpr) -> MatrixExpr:
        otherwise = undefined("MatrixT has a covariance only for df > 2")
        return (
            otherwise if self.df == 2 else Generic(factored(chain(1 / (self.df - 2), spread)), self.df > 2, otherwise)
        )

    def _mean(self) -> MatrixExpr:
        return Generic(self.centre, self.df > 1, undefined("MatrixT has a mean only for df > 1"))

    def _entropy(self) -> Expr:
        top = self._order + (1 - ENTRY) / 2
        growth = over(Sum, digamma(top) - digamma(top - self.shape[0] / 2), entries(self.columns))
        return self._order * (growth + log(det(self.columns))) - log(self._height())

    def _scipy(self, stats: Any) -> Any:
        df, mean, rows, columns = self._arrays()
        return stats.matrix_t(mean, rows, columns, df)


class VecNormal(Multivariate):
    """A p×q matrix whose stacked columns are `MvNormal(vec(mean), cov)`, with any pq×pq covariance.

    >>> VecNormal([[1, 2], [3, 4]], cov=[[1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 4]]).element(1, 2)
    Normal(mean=2, var=3)
    """

    declared = (_SHAPE[0], Parameter("cov", DEFINITE, named=True))
    axes = 2
    shape = property(lambda self: tuple(map(S, self.args[0].shape)))

    @classmethod
    def of(cls, **parameters: Any) -> Self:
        law = super().of(**parameters)
        conformed(vec(law.args[0]), law.args[1], "VecNormal's stacked mean and cov")
        return law

    @property
    def stacked(self) -> MvNormal:
        """The law of vec X."""
        return MvNormal.of(mean=normalised(vec(self.args[0])), cov=self.args[1])

    def density(self, x: MatrixExpr) -> Expr:
        return self.stacked.density(vec(x))

    def vec_covariance(self) -> MatrixExpr:
        """The covariance matrix of vec X.

        >>> VecNormal([[1, 2]], cov=[[2, 1], [1, 3]]).vec_covariance().tolist()
        [[2, 1], [1, 3]]
        """
        return self._answer(self.args[1])

    def _element(self, *position: Expr) -> Distribution:
        return self.stacked._element(position[0] + (position[1] - 1) * self.shape[0])

    def _pdf(self, x: MatrixExpr) -> Expr:
        return normalised(self.density(x))

    def _mean(self) -> MatrixExpr:
        return self.args[0]

    _mode = _mean

    def _variance(self) -> MatrixExpr:
        """The variance of each entry."""
        return unvec(stack(element(self.args[1], ENTRY, ENTRY), entries(self.args[1])), *self.shape)

    def _entropy(self) -> Expr:
        return self.stacked._entropy()
