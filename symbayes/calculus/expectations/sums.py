"""Pushes sums over plates inwards, and names the weighted counts, means and scatters that are left."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from sympy import Add, Basic, Dummy, Expr, MatAdd, MatrixSymbol, Mul, S, Sum, Tuple, ZeroMatrix

from symbayes.algebra import Facts, mentions
from symbayes.algebra.matrices import Mismatch, normalised
from symbayes.calculus.expectations.means import Names, by_moments, stand_in
from symbayes.calculus.expectations.terms import Term
from symbayes.calculus.nodes import indicator, is_loop, ranges, relation
from symbayes.calculus.plates import Meeting
from symbayes.calculus.sums import Plates, scaled
from symbayes.special import (
    DefiniteSymbol,
    Element,
    Generic,
    MatrixMean,
    MatrixSum,
    Mean,
    Member,
    Plate,
    Scalar,
    free,
    nodes,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import chain, difference, is_matrix, is_symmetric, split, sum_over, trace, transpose

_INDEX = Dummy("i", integer=True, positive=True)


class Total(NamedTuple):
    """`target = value` at every index of the plates."""

    target: Basic
    value: Basic
    plates: Plates
    is_customary: bool
    """Whether it is a count, a mean or a scatter, which a textbook would name too."""


def regrouped(term: Term, node: Basic, indices: tuple[Basic, ...], general: Basic, own: Plates) -> Term:
    """With the general member in the node's place, and its plates outermost: Σᵢ f(θ[gᵢ]) is Σⱼ Σᵢ 1{gᵢ = j} f(θ[j])."""
    if node == general and set(own) <= set(term.plates):
        return Term(term.value, (*own, *(plate for plate in term.plates if plate not in own)))
    targets = [plate.variable for plate in own]
    meeting = Meeting.of(indices, term.plates, targets, Facts(ranges(own)), only_covering=True)
    held = stand_in(node, "x'")
    value = replace(replace(replace(term.value, {node: held}), meeting.swaps), {held: general})
    return Term(indicator(meeting.condition) * value, (*own, *meeting.plates))


class Totals:
    """The named sums, in an order in which each mentions only earlier ones."""

    def __init__(self, names: Names, unknowns: frozenset[Basic], facts: Facts) -> None:
        self.names, self.unknowns, self.facts = names, unknowns, facts
        self.named: list[Total] = []
        self.is_closed = False
        """Once it is, a sum that has no name yet stays as it is."""

    def summed(self, term: Term, kept: Plates = ()) -> Iterator[Term]:
        """With every plate but the kept ones summed, bar one whose sum holds an unknown that will not come out."""
        if not (pending := [plate for plate in term.plates if plate not in kept]):
            yield term
            return
        ends = free(Tuple(*(end for plate in term.plates for end in plate[1:])))
        ready = [plate for plate in reversed(pending) if plate.variable not in ends]
        if not ready:
            yield term
            return
        for part in Add.make_args(term.value):
            found = (
                (plate, self._pushed(part, plate, term.plates)) for plate in ready[: None if self.is_closed else 1]
            )
            plate, value = next(((p, v) for p, v in found if v is not None), (None, None))
            if value is None:
                yield Term(part, term.plates)
            else:
                yield from self.summed(Term(value, tuple(p for p in term.plates if p != plate)), kept)

    def within(self, expression: Basic, plates: Plates) -> Basic:
        """With a name for each sum in it that changes from sweep to sweep."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            node = rebuild(node, parts)
            is_whole = all(s in bound for s in free(node) if s.is_Dummy or s in indices)
            if isinstance(node, (Sum, MatrixSum)) and is_whole and not mentions(node, self.unknowns):
                return node if (name := self._name(node, plates)) is None else name
            return node

        bound = {plate.variable for plate in plates}
        indices = {index for node in nodes(expression) for index in getattr(node, "bound_symbols", ())}
        return rewrite(expression, rule)

    def _pushed(self, part: Expr, plate: Plate, plates: Plates) -> Expr | None:
        inside = [factor for factor in Mul.make_args(part) if plate.variable in free(factor)]
        outside = Mul(*(factor for factor in Mul.make_args(part) if factor not in inside))
        if not inside:
            return outside * plate.size
        mixed = [factor for factor in inside if self._is_mixed(factor, plate.variable)]
        weight = Mul(*(factor for factor in inside if factor not in mixed))
        if sums := [factor for factor in mixed if factor.is_Add]:
            rest = outside * Mul(*(factor for factor in inside if factor is not sums[0]))
            found = [self._pushed(rest * each, plate, plates) for each in sums[0].args]
            return None if any(each is None for each in found) else Add(*found)
        if len(mixed) == 1 and (centred := self._centred(weight, mixed[0], plate, plates)) is not None:
            return scaled(outside, centred)
        if len(mixed) == 1 and (traced := self._traced(weight, mixed[0], plate, plates)) is not None:
            return outside * traced
        if mentions(Mul(*inside), self.unknowns):
            return None
        is_count = not mixed and all(map(self._is_share, inside))
        name = self._name(sum_over(Mul(*inside), plate), plates, "N" if is_count else "")
        return None if name is None else outside * name

    def _is_mixed(self, node: Basic, index: Basic) -> bool:
        """Whether it holds an unknown or an expectation that the index does not reach."""
        if not mentions(node, self.unknowns | self.names.symbols):
            return False
        if index not in free(node):
            return True
        return not _is_member(node) and any(self._is_mixed(part, index) for part in node.args)

    def _is_share(self, factor: Expr) -> bool:
        """An indicator, or the expectation of one."""
        factor = 1 - factor if factor.is_Add else factor
        return factor.is_Piecewise or (isinstance(factor, Element) and factor.base in self.names.shares)

    def _traced(self, weight: Expr, core: Expr, plate: Plate, plates: Plates) -> Expr | None:
        """Σ wᵢ uᵢᵀAuᵢ = tr(A Σ wᵢuᵢuᵢᵀ)."""
        word = split(core.matrix)[1] if isinstance(core, Scalar) else ()
        if len(word) < 3 or not _is_member(word[-1]) or word[0] != transpose(word[-1]):
            return None
        if plate.variable in free(Tuple(*word[1:-1])) or mentions(Tuple(weight, word[0]), self.unknowns):
            return None
        gram = normalised(MatrixSum(chain(weight, word[-1], word[0]), plate))
        return normalised(trace(chain(*word[1:-1], gram if (name := self._name(gram, plates)) is None else name)))

    def _centred(self, weight: Expr, core: Expr, plate: Plate, plates: Plates) -> Expr | None:
        """Σ wᵢ f(uᵢ) = N f(ū) + tr(f″ S)/2 for a quadratic f, with N = Σ wᵢ and the weighted mean ū and scatter S."""
        points = _reached(core, plate.variable)
        if len(points) != 1 or not core.has(Add, MatAdd) or mentions(Tuple(weight, *points), self.unknowns):
            return None
        (point,) = points
        is_signed = not all(self._is_share(f) or self.facts.nonnegative(f) for f in Mul.make_args(weight))
        if (
            is_signed
            or (weight == 1 and mentions(point, self.names.symbols))
            or (is_matrix(point) and point.shape[1] != 1)
        ):
            return None
        size = point.shape[0] if is_matrix(point) else None
        centre = MatrixSymbol("u'", size, 1) if size else Dummy(real=True)
        spread = DefiniteSymbol("S'", size, size) if size else Dummy(real=True)
        try:
            whole = by_moments(core, point, centre, spread)
        except Mismatch:
            return None
        if spread not in free(whole) or (moments := self._moments(weight, point, plate, plates)) is None:
            return None
        count, mean, scatter = moments
        zero = ZeroMatrix(size, size) if size else S.Zero
        about = Add(*(part for part in Add.make_args(whole) if spread in free(part)))
        about -= normalised(replace(about, {spread: zero}))
        at_mean = normalised(replace(core, {point: mean}))
        return count * at_mean + normalised(replace(about, {spread: scatter, centre: mean}))

    def _moments(self, weight: Expr, point: Basic, plate: Plate, plates: Plates) -> tuple[Basic, ...] | None:
        stem = point.base.name.removeprefix("E_") if point.base.is_symbol else "u"
        if weight == 1:
            count, mean = plate.size, (MatrixMean if is_matrix(point) else Mean)(point, plate)
        else:
            if (count := self._name(sum_over(weight, plate), plates, "N")) is None:
                return None
            whole = sum_over(chain(weight, point) if is_matrix(point) else weight * point, plate)
            mean = Generic(chain(1 / count, whole) if is_matrix(point) else whole / count, relation(count, ">"), 0)
            if (mean := self._name(mean, plates, f"{stem}bar")) is None:
                return None
        gap = difference(point, mean) if is_matrix(point) else point - mean
        square = chain(weight, gap, transpose(gap)) if is_matrix(point) else weight * gap**2
        scatter = self._name(sum_over(square, plate), plates, "S")
        return None if scatter is None else (count, mean, scatter)

    def _name(self, value: Basic, plates: Plates, spelling: str = "") -> Basic | None:
        """A sum of data alone needs none, unless it is customary."""
        used = free(value).union(*(free(Tuple(*p[1:])) for p in plates if p.variable in free(value)))
        own = tuple(plate for plate in plates if plate.variable in used)
        if not mentions(value, self.names.symbols) and not (spelling and own):
            return value
        for total in (total for total in self.named if len(total.plates) == len(own)):
            for order in permutations(own):
                at = {old.variable: new.variable for old, new in zip(total.plates, order, strict=True)}
                is_alike = all(old[1:] == new[1:] for old, new in zip(total.plates, order, strict=True))
                if is_alike and replace(_canonical(total.value), at) == _canonical(value):
                    return replace(total.target, at)
        if self.is_closed:
            return None
        sources = sorted(s.name.removeprefix("E_").removeprefix("sum_") for s in free(value) & self.names.symbols)
        long = "_".join([spelling or "sum", *list(dict.fromkeys(sources))[:2]])
        if is_matrix(value):
            traits = {"definite": spelling == "S" or is_symmetric(value)}
        else:
            traits = {"nonnegative": spelling in ("N", "S") or self.facts.nonnegative(value)}
        target = self.names.new(*[spelling] * bool(spelling), long, like=value, plates=own, **traits)
        self.named.append(Total(target, value, own, bool(spelling)))
        return target


def _is_member(node: Basic) -> bool:
    return isinstance(node, (Element, Member)) and (node.base.is_symbol or _is_member(node.base))


def _reached(node: Basic, index: Basic) -> set[Basic]:
    """The members in which the index stands."""
    if index not in free(node):
        return set()
    if _is_member(node) or not node.args or is_loop(node):
        return {node} if _is_member(node) else {node, S.Zero}
    return set().union(*(_reached(part, index) for part in node.args))


def _canonical(value: Basic) -> Basic:
    """With one index for every outermost sum."""
    if isinstance(value, (Sum, MatrixSum)) and len(value.args) == 2:
        index, *ends = value.args[1]
        return Tuple(replace(value.args[0], {index: _INDEX}), *ends)
    return value
