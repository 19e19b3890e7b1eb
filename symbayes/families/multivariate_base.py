"""What the laws of vectors and matrices share: their domains, and the methods that differ from a scalar law's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from sympy import Basic, Expr, ImmutableMatrix, MatrixBase, MatrixExpr, MatrixSymbol, S, Tuple, oo

from symbayes.algebra.matrices import entry_sum, normalised, simplified
from symbayes.budget import budgeted_methods
from symbayes.deferred import np
from symbayes.errors import DomainError, ModelError, UnsupportedError
from symbayes.families.arguments import as_expression, as_probabilities, as_scalar, require_numbers, undecided
from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import log_of, root
from symbayes.families.moments import generic_value, inside
from symbayes.families.parameters import POSITIVE, Domain, Range
from symbayes.oracle import evaluate
from symbayes.special import DefiniteSymbol, Length, Plate, Requirement, Scalar, Where, free
from symbayes.special.matrices import (
    ENTRY,
    as_matrix,
    chain,
    described,
    difference,
    element,
    is_matrix,
    quadratic,
    same_size,
    sequence_vector,
    sized,
    split,
    stack,
    total,
    transpose,
    zeros,
)


def read_matrix(value: Any) -> MatrixExpr:
    """A matrix expression, a nested list or an array, with every number exact."""

    def exact(part: Any) -> Any:
        if isinstance(part, MatrixBase):
            part = part.tolist()
        listed = isinstance(part, (list, tuple, Tuple)) or (isinstance(part, np.ndarray) and part.ndim)
        if listed:
            return [exact(entry) for entry in part]
        value = as_expression(part) if is_matrix(part) else as_scalar(part)
        if value in (oo, -oo):
            raise DomainError(f"the entries of a vector or matrix must be finite, unlike {value}")
        return value

    return as_matrix(exact(value))


def entries(vector: MatrixExpr) -> Plate:
    return Plate(ENTRY, S.One, S(vector.shape[0]))


def entry(vector: MatrixExpr, index: Expr = ENTRY) -> Expr:
    return normalised(element(vector, index))


def outer(vector: MatrixExpr) -> MatrixExpr:
    return chain(vector, transpose(vector))


@dataclass(frozen=True)
class MatrixDomain(Domain):
    def read(self, value: Any) -> MatrixExpr:
        return read_matrix(value)

    def hold(self, value: Any) -> MatrixExpr:
        return value if isinstance(value, MatrixExpr) else self.read(value)


@dataclass(frozen=True)
class Vector(MatrixDomain):
    """Vectors whose every entry is in one range."""

    each: Range | None = None

    def read(self, value: Any) -> MatrixExpr:
        if self.each and getattr(value, "is_Symbol", False):
            return sequence_vector(value, Length(value))
        vector = read_matrix(value)
        if vector.shape[1] != 1:
            raise ModelError(f"expected a vector, not {described(vector)}")
        return vector

    def symbol(self, name: str, size: Expr) -> Basic:
        return MatrixSymbol(name, size, 1)

    def requirements(self, value: MatrixExpr, message: str) -> list[Requirement]:
        if self.each is None:
            return []
        if isinstance(value, MatrixBase):
            return [rule for part in value for rule in self.each.requirements(part, message)]
        return [rule.within([entries(value)]) for rule in self.each.requirements(element(value, ENTRY), message)]


@dataclass(frozen=True)
class Simplex(Vector):
    """Vectors of probabilities."""

    def read(self, value: Any) -> MatrixExpr:
        return super().read(value if isinstance(value, Basic) else as_probabilities(value))

    def requirements(self, value: MatrixExpr, message: str) -> list[Requirement]:
        return [*super().requirements(value, message), Requirement(entry_sum(value), "==", 1, message)]


@dataclass(frozen=True)
class Definite(MatrixDomain):
    """Symmetric positive-definite matrices. In cA, both c and A must be positive."""

    def read(self, value: Any) -> MatrixExpr:
        matrix = read_matrix(value)
        if not same_size(*matrix.shape):
            raise ModelError(f"expected a square matrix, not {described(matrix)}")
        return matrix

    def symbol(self, name: str, size: Expr) -> Basic:
        return DefiniteSymbol(name, size, size)

    def requirements(self, value: MatrixExpr, message: str) -> list[Requirement]:
        scale, parts = split(value)
        if value.shape == (1, 1) and isinstance(value, MatrixBase) and not isinstance(value[0, 0], Scalar):
            return POSITIVE.requirements(value[0, 0], message)
        core = chain(*parts)
        named = message if isinstance(core, MatrixBase) else f"{message}, but {core} is not"
        return [*POSITIVE.requirements(scale, message), Requirement(core, "positive definite", 0, named)]


VECTOR = Vector("a vector")
POSITIVE_VECTOR = Vector("positive", POSITIVE)
SIMPLEX = Simplex("nonnegative and sum to 1", Range("at least 0", S.Zero))
DEFINITE = Definite("symmetric and positive definite")


class Ellipsoid(Tuple):
    """The set of x with (x − centre)ᵀ matrix (x − centre) ≤ bound."""

    centre = property(lambda self: self.args[0])
    matrix = property(lambda self: self.args[1])
    bound = property(lambda self: self.args[2])

    def distance(self, x: Any) -> Expr:
        """The quadratic form at x: at most `bound` just where x is in the set."""
        return quadratic(difference(read_matrix(x), self.centre), self.matrix)


@budgeted_methods
class Multivariate(Family):
    """The law of a vector or matrix. `density` takes a matrix expression of its `shape`."""

    kind = "Vectors, matrices"
    univariate = False
    axes = 1

    @property
    def shape(self) -> tuple[Expr, Expr]:
        raise NotImplementedError

    def outcome_requirements(self, x: MatrixExpr) -> list[Requirement]:
        """What a value must meet, beyond its shape."""
        return []

    def pdf(self, x: Any) -> Expr:
        return self._answer(self._pdf(self._outcome(x)))

    def logpdf(self, x: Any) -> Expr:
        return self._answer(log_of(self._pdf(self._outcome(x))))

    def sd(self) -> MatrixExpr:
        """For a vector, the standard deviation of each entry.

        >>> sb.evaluate(sb.MvNormal([0, 0], cov=[[4, 1], [1, 9]]).sd(), digits=2)
        [2.0, 3.0]
        """
        if self.shape[1] != 1:
            raise UnsupportedError("ask for the standard deviation of one entry of a random matrix")
        plate = Plate(ENTRY, S.One, self.shape[0])
        return self._answer(
            inside(self._variance(), lambda v: stack(root(normalised(element(v, ENTRY, ENTRY))), plate))
        )

    def element(self, *indices: Any) -> Distribution:
        """The marginal law of one entry, counting from 1.

        >>> sb.MvNormal([1, 2], cov=[[2, 1], [1, 3]]).element(2)
        Normal(mean=2, var=3)
        """
        positions = tuple(map(as_scalar, indices))
        if len(positions) != self.axes:
            raise ModelError(f"an entry of this {self.family} law takes {('one index', 'two indices')[self.axes - 1]}")
        message = f"this {self.family} law has no entry {list(positions)}"
        inside_range = [
            rule
            for position, size in zip(positions, self.shape, strict=False)
            for rule in Range("", S.One, size, integer=True).requirements(position, message)
        ]
        conditions = [*self.carried(), *undecided(inside_range)]
        return self._element(*positions).under(conditions)

    def error_matrix(self, estimate: Any) -> MatrixExpr:
        """E((X − δ)(X − δ)ᵀ) for an estimate δ of a vector: the covariance plus the squared bias.

        >>> sb.MvNormal([1, 2], cov=[[2, 1], [1, 3]]).error_matrix([0, 0]).tolist()
        [[3, 3], [3, 7]]
        """
        if self.shape[1] != 1:
            raise UnsupportedError("only a vector's estimate has an error matrix")
        delta, mean = self._outcome(estimate), self._mean()

        def with_bias(variance: MatrixExpr) -> MatrixExpr:
            return simplified(total(variance, outer(difference(generic_value(mean), delta))))

        return self._answer(inside(self._variance(), with_bias))

    def carried(self) -> list[Requirement]:
        """The conditions, and what gives each named dimension its value where they do not."""
        tied = {rule.right for rule in self.conditions if isinstance(rule.left, Length)}
        names = sorted((name for name in free(Tuple(*self.args)) if is_matrix(name)), key=str)
        sources = {size: Length(name, axis) for name in names for axis, size in enumerate(name.shape, 1)}
        open_sizes = [size for size in dict.fromkeys(self.shape) if size.is_Symbol and size in sources.keys() - tied]
        return [*self.conditions, *(Requirement(sources[size], "==", size) for size in open_sizes)]

    def _answer(self, value: Basic, *requirements: Requirement) -> Basic:
        is_sized = not free(Tuple(value, *self.conditions, *requirements)).isdisjoint(self.shape)
        return Where(value, *(self.carried() if is_sized and self.conditions else self.conditions), *requirements)

    def _outcome(self, x: Any) -> MatrixExpr:
        value = read_matrix(x)
        gaps = [S(a - b) for a, b in zip(value.shape, self.shape, strict=True)]
        # The last of them is not 0 where a p×p matrix is offered for a 2×1 vector.
        if any(gap.is_Integer and gap for gap in (*gaps, gaps[0] - gaps[1])):
            raise DomainError(
                "a value of this {} law is {}×{}, unlike {}".format(self.family, *self.shape, described(value))
            )
        return sized(value, *self.shape)

    def _element(self, *position: Expr) -> Distribution:
        raise NotImplementedError

    def _statistic_means(self, x: MatrixExpr) -> dict[Basic, Basic]:
        """Of the sufficient statistics that are not functions of one entry, whose own law would give their means."""
        return {}

    def _unordered(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedError(f"a {self.family} value is not one number: ask about an entry or a function of it")

    cdf = sf = logcdf = logsf = mass = between = quantile = isf = median = interval = hpd = moment = _unordered

    def _arrays(self) -> list[Any]:
        """The parameters as SciPy takes them."""
        require_numbers(free(Tuple(*self.args)))
        return [np.array(evaluate(value, digits=17, atol=1e-320), dtype=float)[()] for value in self.args]


def conformed(value: MatrixExpr, other: MatrixExpr, what: str) -> MatrixExpr:
    """A location of the size of a square matrix; a lone 0 stands for the zero vector."""
    if same_size(value.shape[0], other.shape[0]):
        return value
    if value == ImmutableMatrix([0]):
        return zeros(other.shape[0])
    raise ModelError(f"{what}: {described(value)} does not match {described(other)}")
