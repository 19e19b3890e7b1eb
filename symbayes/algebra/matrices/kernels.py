"""Shows from its formula that a kernel matrix is positive semidefinite, whatever its size and its inputs.

Sums and products of such kernels are such kernels. So is any completely monotone function of a squared Euclidean
distance (Schoenberg, 1938), which makes the matrix definite too where the distances between its inputs are not 0.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sympy import Abs, Add, Basic, Eq, Expr, Min, Mul, S, Sum, binomial, cos, exp, factor_terms, ff, log, signsimp, sin

from symbayes.algebra.matrices.forms import Mismatch
from symbayes.algebra.matrices.normal import normalised
from symbayes.algebra.matrices.words import transposed
from symbayes.algebra.polynomials import collect, mentions
from symbayes.special import Plate, Scalar, over, rebuild, rewrite
from symbayes.special import replace as substituted
from symbayes.special.matrices import chain, split

HIGHEST_MATERN_DEGREE = 4


@dataclass(frozen=True)
class Proof:
    """The matrix is semidefinite where no sign is negative.

    It is definite where every sign is positive and, for each two different indices, one of the distances is.
    """

    signs: tuple[tuple[Expr, tuple[Plate, ...]], ...] = ()
    distances: tuple[Expr, ...] = ()

    @staticmethod
    def of(*signs: Expr, distance: Expr | None = None) -> Proof:
        return Proof(tuple((sign, ()) for sign in signs if sign != 1), () if distance is None else (distance,))

    @staticmethod
    def joined(parts: Iterable[Proof]) -> Proof:
        listed = list(parts)
        return Proof(sum((part.signs for part in listed), ()), sum((part.distances for part in listed), ()))

    def __add__(self, other: Proof) -> Proof:
        return Proof.joined((self, other))

    def within(self, plates: Iterable[Basic]) -> Proof:
        outer = tuple(Plate(*plate) for plate in plates)
        signs = tuple((sign, (*outer[::-1], *inner)) for sign, inner in self.signs)
        return Proof(signs, tuple(over(Sum, distance, *outer) for distance in self.distances))


@dataclass(frozen=True)
class Kernels:
    """Reads formulas in a row's index and a column's. Each method raises `Mismatch` where it finds no proof."""

    rows: Plate
    columns: Plate

    def swapped(self, body: Basic) -> Basic:
        i, j = self.rows.variable, self.columns.variable
        return substituted(body, {i: j, j: i})

    def is_symmetric(self, body: Expr) -> bool:
        def ordered(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            node = rebuild(node, parts)
            return node.canonical if node.is_Relational else node

        mine, other = (rewrite(signsimp(normalised(side)), ordered) for side in (body, self.swapped(body)))
        return self.rows[1:] == self.columns[1:] and mine == other

    def _count(self, part: Basic) -> int:
        """How many of the two indices it mentions."""
        return sum(mentions(part, {plate.variable}) for plate in (self.rows, self.columns))

    def _is_pair(self, parts: Sequence[Basic]) -> bool:
        """Whether they are f(i) and f(j)."""
        return len(parts) == 2 and self._count(parts[0]) == 1 and self.swapped(parts[0]) == parts[1]

    def _apart(self, term: Expr) -> tuple[Expr, Expr]:
        """The factors free of the indices, and the others."""
        factors = Mul.make_args(term)
        return Mul(*(f for f in factors if not self._count(f))), Mul(*filter(self._count, factors))

    def semidefinite(self, body: Expr) -> Proof:
        if not self._count(body):
            return Proof.of(body)
        if body.is_Add:
            parts = list(map(self.semidefinite, body.args))
            definite = max((part.distances for part in parts), key=lambda found: (S.One in found, len(found)))
            return replace(Proof.joined(parts), distances=definite)
        scale, rest = self._apart(body)
        sides = Mul(*(factor for factor in Mul.make_args(rest) if self._count(factor) == 1))
        if self.swapped(sides) != sides or (sides != 1 and self._count(sides) < 2):
            raise Mismatch
        factors = [factor for factor in Mul.make_args(rest) if self._count(factor) == 2]
        parts = []
        for decay in [factor for factor in factors if isinstance(factor, exp)]:
            if polynomial := next((factor for factor in factors if _is_matern(factor, -decay.args[0])), None):
                rate, root = self._apart(factor_terms(-decay.args[0]))
                parts.append(Proof.of(rate) + self._distance(root) + self._distance(root**2))
                factors = [factor for factor in factors if factor not in (decay, polynomial)]
        parts += map(self._factor, factors)
        whole = Proof.of(scale) + Proof.joined(parts)
        # A factor that may be 0 on the diagonal leaves the product only semidefinite.
        is_firm = sides == 1 and all(part.distances for part in parts)
        return whole if is_firm else replace(whole, distances=())

    def _factor(self, body: Expr) -> Proof:
        if body.is_Add:
            return self.semidefinite(body)
        if isinstance(body, Sum):
            return replace(self.semidefinite(body.function), distances=()).within(body.limits)
        if isinstance(body, exp):
            return self._distance(-body.args[0])
        if body.is_Piecewise:
            return self._tied(body)
        if body.is_Pow:
            return self._power(*body.args)
        if isinstance(body, cos):
            self._difference(body.args[0])
            return Proof.of(distance=S.Zero)
        if isinstance(body, Min) and self._is_pair(body.args):  # Brownian motion
            return Proof(((body.args[0], (self.rows, self.columns)),), (Abs(body.args[0] - body.args[1]),))
        word = split(body.matrix)[1] if isinstance(body, Scalar) else ()
        if self._is_pair((*transposed(word[:1]), *word[1:])):
            return Proof()
        raise Mismatch

    def _power(self, base: Expr, order: Expr) -> Proof:
        if not self._count(base):
            base, order = (1 / base, -order) if order.could_extract_minus_sign() else (base, order)
            # A correlation may be negative where the lags are whole numbers.
            is_lag = order == Abs(self.rows.variable - self.columns.variable)
            return Proof.of(*([1 + base] if is_lag else [base]), 1 - base) + self._distance(order)
        if order.is_Integer and order > 0:
            return self.semidefinite(base)
        constant = Add(*(term for term in Add.make_args(base) if not self._count(term)))
        if self._count(order) or not constant.is_positive:
            raise Mismatch
        return Proof.of(-order) + self._distance(base - constant)

    def _tied(self, body: Expr) -> Proof:
        """One value where two labels are equal, and a kernel elsewhere."""
        (value, test), (other, _) = body.args if len(body.args) == 2 else ((0, 0), (0, 0))
        if not isinstance(test, Eq) or not self._is_pair(test.args):
            raise Mismatch
        if test.lhs in (self.rows.variable, self.columns.variable):
            excess = substituted(value - other, {self.columns.variable: self.rows.variable})
            return Proof((*self.semidefinite(other).signs * (other != 0), (excess, (self.rows,))), (S.One,))
        if self._count(value) or self._count(other):
            raise Mismatch
        return Proof.of(value - other, other)

    def _difference(self, gap: Expr) -> tuple[Expr, Expr]:
        """(c, d) with gap = ±c·d, where d is f(i) − f(j)."""
        scale, rest = self._apart(factor_terms(gap))
        if isinstance(rest, Abs):
            inner, rest = self._difference(rest.args[0])
            return scale * inner, rest
        parts = collect(rest, frozenset((self.rows.variable, self.columns.variable)))
        if any(self._count(part) != 1 for part in parts) or (rest + self.swapped(rest)).expand() != 0:
            raise Mismatch
        return scale, rest

    def _distance(self, body: Expr) -> Proof:
        """For a squared distance between points of some Hilbert space."""
        scale, rest = self._apart(body)
        if rest.is_Add:
            return Proof.joined(self._distance(scale * term) for term in rest.args)
        if isinstance(rest, Sum):
            return self._distance(scale * rest.function).within(rest.limits)
        if isinstance(rest, log):
            return Proof.of(scale) + self._distance(rest.args[0] - 1)
        word = split(rest.matrix)[1] if isinstance(rest, Scalar) else ()
        ends = word[1].args if len(word) == 2 and word == transposed(word) and word[1].is_MatAdd else ()
        if ends and self._is_pair((chain(-1, ends[0]), *ends[1:])):
            return Proof.of(scale, distance=rest)
        base, order = rest.as_base_exp()
        if self._count(order) or not self._count(base):
            raise Mismatch
        if isinstance(base, sin) and order == 2:
            self._difference(base.args[0])
            return Proof.of(scale, distance=rest)
        if isinstance(base, Abs) or order == 2:
            inner, gap = self._difference(base)
            return Proof.of(scale, inner**2, order, *[2 - order] * (order != 2), distance=gap**2)
        if order.is_Rational and 0 < order < 1:
            return Proof.of(scale) + self._distance(base)
        raise Mismatch


def _is_matern(factor: Expr, r: Expr) -> bool:
    """Whether factor × exp(−r) is the Matérn correlation of some order k + ½."""
    degrees = range(1, HIGHEST_MATERN_DEGREE + 1) if factor.is_Add else ()
    polynomials = (Add(*(binomial(k, m) / ff(2 * k, m) * (2 * r) ** m for m in range(k + 1))) for k in degrees)
    return any((factor - polynomial).expand() == 0 for polynomial in polynomials)
