"""The law that a kernel's pieces add up to."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, Self

from sympy import And, Basic, Dummy, Expr, Max, Min, Or, Piecewise, S

from symbayes.algebra import tidy
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.inversion import roots
from symbayes.calculus.measure import Measure
from symbayes.calculus.modes import stationary_mode
from symbayes.calculus.nodes import Alternatives, dimensions, indicator, relation
from symbayes.calculus.parts import Part, parts
from symbayes.calculus.products import polished
from symbayes.calculus.shape import Shape
from symbayes.calculus.solve import Grade, Piece, Solver, within_range
from symbayes.families import Bernoulli, Categorical, Distribution, Finite, Mixture, Support
from symbayes.families.support import Change
from symbayes.families.truncated import Truncated, TruncatedByCase
from symbayes.special import Either, Generic, Stack, cases, replace
from symbayes.special.matrices import index_over


class LazyLaw(Distribution):
    """Its summaries are derived on demand. It stays in symbols for that, and a change is applied to each summary."""

    changes: tuple[Change, ...] = ()

    def map(self, change: Change) -> Self:
        law = copy.copy(self)
        law.changes, law.conditions = (*self.changes, change), tuple(map(change, self.conditions))
        return law

    def _finished(self, value: Basic) -> Basic:
        for change in self.changes:
            value = change(value)
        return value


class KernelLaw(LazyLaw):
    """A law with no name: a kernel over its integral."""

    latex_name = r"\pi"

    def __init__(self, measure: Measure, pieces: list[Piece]) -> None:
        self.measure, self.pieces = measure, pieces
        self.family = "Mass" if measure.variable.is_integer else "Density"

    @cached_property
    def _parts(self) -> list[Part]:
        return parts(self.measure.kernel, self.measure.variable, self.measure.scope)

    @cached_property
    def _range(self) -> Support:
        facts = self.measure.scope.facts
        return Support(facts.smallest(*(p.lower for p in self._parts)), facts.largest(*(p.upper for p in self._parts)))

    @property
    def support(self) -> Support:
        return self._range.map(self._finished)

    def _spans(self) -> list[tuple[Support, Basic]]:
        def present(kernel: Kernel) -> Basic:
            rules = kernel.split(self.measure.variable)[1].constraints
            return self._finished(And(*(condition for condition, plates in rules if not plates)))

        found = (piece.part for piece in self.pieces)
        return [(Support(part.lower, part.upper).map(self._finished), present(part.kernel)) for part in found]

    @property
    def discrete(self) -> bool:
        return bool(self.measure.variable.is_integer)

    @property
    def parameters(self) -> dict[str, Any]:  # type: ignore[override]
        return {
            "density": self.density(self.measure.variable),
            "lower": self.support.lower,
            "upper": self.support.upper,
        }

    def _finished(self, value: Basic) -> Basic:
        return super()._finished(polished(value))

    @cached_property
    def _point(self) -> Dummy:
        return self._dummy()

    @cached_property
    def _inside(self) -> Measure:
        """The measure, knowing that `_point` lies in the support."""
        ends = self._range
        bounds = (">=", "<=") if self.discrete else (">", "<")
        scope = self.measure.scope.assuming(*map(relation, [self._point] * 2, bounds, (ends.lower, ends.upper)))
        return Measure(self.measure.solver, self.measure.kernel, self.measure.normaliser, scope, self.measure.numeric)

    def _at(self, value: Expr, x: Expr) -> Expr:
        return replace(self._finished(value), {self._point: x})

    @cached_property
    def _formulas(self) -> dict[str, Expr]:
        return {}

    def _chance(self, side: str) -> Expr:
        if side not in self._formulas:
            self._formulas[side] = self._inside.average(indicator(relation(self.measure.variable, side, self._point)))
        return self._formulas[side]

    def density(self, x: Expr) -> Expr:
        variable = self.measure.variable
        kernel = self._parts[0].kernel if len(self._parts) == 1 else self.measure.kernel
        return self._at(replace(self.measure.share(kernel), {variable: self._point}), x)

    def _extremes(self) -> tuple[Expr, Expr]:
        may_vanish = self.density(self._point).has(Max, Min, Piecewise)
        return self._searched_extremes() if may_vanish else super()._extremes()

    def _cdf(self, x: Expr) -> Expr:
        return self._at(self._chance("<="), x)

    def _sf(self, x: Expr) -> Expr:
        tail = self._chance(">")
        if dimensions(tail) > dimensions(self._chance("<=")):
            tail = Either(1 - self._chance("<="), tail)
        return self._at(tail, x)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        cdf, level = self._chance("<="), Dummy("p", positive=True)
        if not (self.discrete or dimensions(cdf) or cdf.has(Piecewise, Alternatives)):
            found = roots(cdf - level, self._point, self._inside.scope.facts)
            if found and len(found) == 1:
                return replace(self._finished(found[0][0]), {level: p})
        return super()._quantile(p, q)

    def _moment(self, order: int) -> Expr:
        return self._finished(self.measure.average(self.measure.variable**order))

    def _mode(self) -> Expr:
        search, closed = Dummy("search"), None
        if len(self._parts) == 1 and not self._parts[0].kernel.split(self.measure.variable)[0].constraints:
            part = self._parts[0]
            shape = Shape.of(part.kernel, self.measure.variable, part.lower, part.upper, part.scope)
            closed = stationary_mode(shape, search)
            if closed is None and not Basic(*shape.kernel.powers.values(), *shape.curves).has(Piecewise):
                closed = _mode_across_kink(self.pieces, search)
        return super()._mode() if closed is None else replace(self._finished(closed), {search: super()._mode()})


def _mode_across_kink(pieces: list[Piece], search: Expr) -> Expr | None:
    """A continuous density of two unimodal pieces has one mode, unless both peak away from where they meet."""
    if len(pieces) != 2 or any(piece.normaliser.constraints for piece in pieces):
        return None
    for left, right in (pieces, pieces[::-1]):
        if left.part.upper == right.part.lower and left.law is not None and right.law is not None:
            kink, first, second = left.part.upper, left.law.mode(), right.law.mode()
            return Generic(first + second - kink, Or(relation(first, ">=", kink), relation(second, "<=", kink)), search)
    return None


def law_of_pieces(measure: Measure, pieces: list[Piece], prior: Distribution | None) -> Distribution:
    if len(pieces) == 1 and pieces[0].law is not None:
        return pieces[0].law
    points = [piece.part.is_point for piece in pieces]
    is_mixture = any(isinstance(base, Alternatives) and not plates for base, plates in measure.kernel.powers)
    if len(pieces) == 1 and isinstance(prior, Categorical) and not points[0]:
        label = index_over(prior.size, "k")
        if (pieces[0].part.lower, pieces[0].part.upper) == label[1:] and not pieces[0].part.kernel.constraints:
            share = replace(measure.share(pieces[0].part.kernel), {measure.variable: label.variable})
            return Categorical.of(probs=Stack(share, label))
    if (law := truncated_by_case(pieces)) is not None:
        return law
    if len(pieces) == 1 or not (any(points) or is_mixture):
        return KernelLaw(measure, pieces)
    weights = [measure.share(piece.normaliser) for piece in pieces]
    if not all(points):
        return Mixture.of(weights=weights, components=[piece.law or _own_law(piece, measure) for piece in pieces])
    masses: dict[Expr, Expr] = {}
    for piece, weight in zip(pieces, weights, strict=True):
        masses[piece.part.lower] = masses.get(piece.part.lower, S.Zero) + weight
    masses = {value: tidy(mass) for value, mass in masses.items()}
    if isinstance(prior, Categorical) and (atoms := prior.atoms()):
        return Categorical.of(probs=[masses.get(value, S.Zero) for value, _ in atoms])
    if masses.keys() == {0, 1} and not isinstance(prior, Finite):
        return Bernoulli.of(p=masses[S.One])
    return Finite.of(values=list(masses), probs=list(masses.values()))


def truncated_by_case(pieces: Sequence[Piece]) -> Truncated | None:
    """Where the pieces are ranges of one law, and what is given leaves just one of them."""
    laws = [piece.law for piece in pieces if isinstance(piece.law, Truncated)]
    if not 1 < len(laws) == len(pieces) or len({law.base for law in laws}) > 1:
        return None
    tests = [And(*(c for c, plates in piece.normaliser.constraints if not plates)) for piece in pieces]
    facts = pieces[0].part.outer.facts
    if any(facts.assuming(first).holds(second) is not False for first, second in combinations(tests, 2)):
        return None
    tests[-1] = S.true
    ends = (cases(*zip([getattr(law, end) for law in laws], tests, strict=True)) for end in ("lower", "upper"))
    return TruncatedByCase.of(laws[0].base, *ends)


def _own_law(piece: Piece, whole: Measure) -> KernelLaw:
    kernel = within_range(piece.part.kernel, piece.part, whole.variable)
    scope = whole.scope.assuming(*piece.normaliser.conditions)
    measure = Measure(Solver(whole.variable), kernel, piece.normaliser, scope, piece.grade is Grade.NUMERIC)
    return KernelLaw(measure, [piece])
