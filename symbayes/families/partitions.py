"""Laws of partitions, written as a vector with a label for each item."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sympy import Basic, Eq, Expr, Gt, MatrixExpr, Max, Product, S, Sum

from symbayes.errors import UnsupportedError
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import when
from symbayes.families.multivariate_base import Multivariate, Vector, entry
from symbayes.families.multivariate_simplex import across
from symbayes.families.parameters import POSITIVE, Parameter, Range
from symbayes.special import Largest, Plate, Requirement, Smallest, cases, factorial, floor, gamma, over, power
from symbayes.special.matrices import index_over

_LABEL = Range("a whole number from 1", S.One, integer=True)


class CRP(Multivariate):
    """The Chinese restaurant process: αᴷ Γ(α)/Γ(α + n) ∏ (nₖ − 1)!, on n labels numbered in order of first appearance.

    K is the number of distinct labels, and nₖ counts label k. Item i joins a cluster in proportion to its size, or
    opens a new one in proportion to α (Aldous, 1985, "Exchangeability and related topics").

    >>> import symbayes as sb
    >>> float(sb.evaluate(sb.CRP(2, 3).pdf([1, 2, 1])))  # 2/3 × 1/4
    0.16666666666666666
    """

    declared = (Parameter("alpha", POSITIVE), Parameter("n", _LABEL))

    @property
    def shape(self) -> tuple[Expr, Expr]:
        return self.args[1], S.One

    @property
    def discrete(self) -> bool:
        return True

    def density(self, x: MatrixExpr) -> Expr:
        return when(_is_zero(self._disorder(partial(entry, x))), self._of_partition(x))

    def _of_partition(self, x: MatrixExpr) -> Expr:
        alpha, size = self.args
        group = index_over(size, "k")
        arrangements = over(Product, gamma(Max(1, self._count(x, group.variable), evaluate=False)), group)
        return power(alpha, self._clusters(x)) * gamma(alpha) / gamma(alpha + size) * arrangements

    def outcome_requirements(self, x: MatrixExpr) -> list[Requirement]:
        message = f"a CRP value such as {x} must be labels from 1, numbered in order of first appearance"
        order = Requirement(self._disorder(partial(entry, x)), "==", 0, message)
        return [*Vector("", _LABEL).requirements(x, message), order]

    def weight(self, label: Expr, item: Basic, count: Callable[[Expr], Expr]) -> Expr:
        """Up to a constant, the chance that the entry `item` is this label, where the others have these counts."""
        (place,) = item.indices
        disorder = self._disorder(lambda i: cases((label, Eq(i, place, evaluate=False)), (entry(item.base, i), True)))
        return when(Eq(disorder, 0, evaluate=False), count(label) + when(_is_zero(count(label)), self.args[0]))

    def _count(self, x: MatrixExpr, label: Expr) -> Expr:
        item = index_over(self.args[1], "i")
        return over(Sum, when(Eq(entry(x, item.variable), label, evaluate=False), S.One), item)

    def _clusters(self, x: MatrixExpr) -> Expr:
        item = index_over(self.args[1], "i")
        return Largest(entry(x, item.variable), item)

    def _disorder(self, label: Callable[[Expr], Expr]) -> Expr:
        """How many labels are more than one above the highest before them."""
        item, earlier = index_over(self.args[1], "i"), index_over(S.One)
        highest = Largest(label(earlier.variable), Plate(earlier.variable, S.One, item.variable - 1))
        is_early = Gt(label(item.variable), 1 + Max(0, highest, evaluate=False), evaluate=False)
        return over(Sum, when(is_early, S.One), item)

    def _pdf(self, x: MatrixExpr) -> Expr:
        are_labels = (across(Smallest, S, x) >= 1) & _is_zero(across(Sum, lambda label: label - floor(label), x))
        return when(are_labels, self.density(x))

    def _element(self, *position: Expr) -> Distribution:
        raise UnsupportedError("one label of a CRP has no closed law; `conditional` gives it given the other labels")

    def _mean(self) -> MatrixExpr:
        raise UnsupportedError("a CRP's labels only name its clusters, so it has a pdf and no other summary")

    _variance = _mode = _entropy = _mean


class ShuffledCRP(CRP):
    """The same partition, whose clusters take distinct labels from 1 to n at random, so that any may change.

    Its Gibbs step is algorithm 3 of Neal (2000), "Markov chain sampling methods for Dirichlet process mixture models".
    """

    def density(self, x: MatrixExpr) -> Expr:
        size = self.args[1]
        return self._of_partition(x) * factorial(size - self._clusters(x)) / factorial(size)

    def outcome_requirements(self, x: MatrixExpr) -> list[Requirement]:
        return super().outcome_requirements(x)[:-1]

    def weight(self, label: Expr, item: Basic, count: Callable[[Expr], Expr]) -> Expr:
        group = index_over(self.args[1], "l")
        unused = over(Sum, when(_is_zero(count(group.variable)), S.One), group)
        return count(label) + when(_is_zero(count(label)), S.One) * self.args[0] / unused

    def _clusters(self, x: MatrixExpr) -> Expr:
        group = index_over(self.args[1], "k")
        return over(Sum, cases((0, _is_zero(self._count(x, group.variable))), (1, True)), group)


def _is_zero(value: Expr) -> Basic:
    return Eq(value, 0, evaluate=value.is_Number)
