"""Laws on a list of values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate, groupby
from typing import Any

import sympy
from sympy import Add, And, Basic, Dummy, Eq, Expr, Integer, S, Sum, Tuple, oo

from symbayes.algebra.matrices import normalised
from symbayes.families.arguments import as_float
from symbayes.families.counts.trials import Bernoulli
from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import not_unique, when
from symbayes.families.parameters import PROBABILITIES, SEQUENCE, Parameter, length
from symbayes.families.support import Support
from symbayes.families.truncated import Truncated
from symbayes.special import (
    Element,
    Generic,
    IntegerArgMax,
    Largest,
    Requirement,
    Smallest,
    cases,
    is_infinite,
    log,
    over,
    power,
)
from symbayes.special.held import extremum

MOST_ATOMS_COMPARED_IN_PAIRS = 8
Term = Callable[[Expr, Expr], Expr]


class Listed(Family):
    """Formulas as loops over (value, probability). They are written out where the list is."""

    kind = "Finite"

    @property
    def size(self) -> Expr:
        return length(self.parameters["probs"])

    def atoms(self) -> list[tuple[Expr, Expr]] | None:
        """Values that are written alike are merged.

        >>> sb.Point(3).atoms()
        [(3, 1)]
        """
        if not self.size.is_Integer:
            return None
        masses = defaultdict(list)
        for index in range(1, self.size + 1):
            value, probability = self._atom(Integer(index))
            masses[value].append(probability)
        return [(value, Add(*parts)) for value, parts in masses.items()]

    @property
    def support(self) -> Support:
        return Support(self._end(lambda value, _: value, least=True), self._end(lambda value, _: value, least=False))

    def density(self, x: Expr) -> Expr:
        return self._sum(lambda value, mass: when(Eq(value, x), mass))

    def _atom(self, index: Expr) -> tuple[Expr, Expr]:
        raise NotImplementedError

    def _sum(self, term: Term) -> Expr:
        if (atoms := self.atoms()) is not None:
            return Add(*(term(*atom) for atom in atoms))
        index = Dummy("k", integer=True, positive=True)
        return over(Sum, term(*self._atom(index)), (index, S.One, self.size))

    def _end(self, term: Term, least: bool) -> Expr:
        index = Dummy("k", integer=True, positive=True)
        loop = Smallest if least else Largest
        if (atoms := self.atoms()) is None:
            return loop(term(*self._atom(index)), (index, S.One, self.size))
        terms = [term(*atom) for atom in atoms]
        if all(entry.is_Number for entry in terms):
            return min(terms) if least else max(terms)
        if len(terms) <= MOST_ATOMS_COMPARED_IN_PAIRS:
            return extremum(sympy.Min if least else sympy.Max, *terms)
        return loop(Element(Tuple(*terms), index), (index, S.One, Integer(len(terms))))

    def _ordered(self) -> list[tuple[Expr, Expr]] | None:
        """The atoms in rising order, where that is known."""
        atoms = self.atoms()
        if atoms is None or not all(value.is_Rational for value, _ in atoms):
            return None
        return sorted(atoms, key=lambda atom: atom[0])

    def _chance(self, event: Callable[[Expr], Basic]) -> Expr:
        return self._sum(lambda value, mass: when(event(value), mass))

    def _pdf(self, x: Expr) -> Expr:
        return S.Zero if is_infinite(x) else self._chance(lambda value: Eq(value, x))

    def _cdf(self, x: Expr) -> Expr:
        return self._chance(lambda value: value <= x)

    def _sf(self, x: Expr) -> Expr:
        return self._chance(lambda value: value > x)

    def _mass(self, lower: Expr, upper: Expr) -> Expr:
        return self._chance(lambda value: (value > lower) & (value <= upper))

    def _between(self, lower: Expr, upper: Expr) -> Expr:
        return self._chance(lambda value: (value >= lower) & (value <= upper))

    def _extremes(self) -> tuple[Expr, Expr]:
        least = self._end(lambda value, mass: cases((value, mass > 0), (oo, True)), least=True)
        return least, self._end(lambda value, mass: cases((value, mass > 0), (-oo, True)), least=False)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        if (ordered := self._ordered()) is None:
            return self._end(lambda value, _: cases((value, self._cdf(value) >= p), (oo, True)), least=True)
        totals = accumulate(mass for _, mass in ordered)
        steps = [(value, total >= p) for (value, _), total in zip(ordered[:-1], totals, strict=False)]
        return cases(*steps, (ordered[-1][0], True))

    def _expect(self, weight: Callable[[Expr], Expr]) -> Expr:
        return self._sum(lambda value, mass: weight(value) * mass)

    def _moment(self, order: int) -> Expr:
        return self._expect(lambda value: power(value, order))

    def _merged(self, value: Expr, mass: Expr) -> Expr:
        """An atom's probability with that of any other that may turn out to have the same value."""
        return self._pdf(value) if self._may_coincide else mass

    @property
    def _may_coincide(self) -> bool:
        return False

    def _entropy(self) -> Expr:
        return self._sum(lambda value, mass: Generic(-mass * log(self._merged(value, mass)), mass > 0, 0))

    def _mode(self) -> Expr:
        tie, atoms = not_unique("mode", self.family), self.atoms()
        if atoms is not None:
            atoms = [(value, self._merged(value, mass)) for value, mass in atoms]
            if all(mass.is_Rational for _, mass in atoms):
                top = max(mass for _, mass in atoms)
                winners = [value for value, mass in atoms if mass == top]
                return Generic(winners[0], And(*(Eq(winners[0], other) for other in winners[1:])), tie)
            if len(atoms) <= MOST_ATOMS_COMPARED_IN_PAIRS:
                wins = [
                    (value, And(*(Eq(value, other) | (mass > rival) for other, rival in atoms)))
                    for value, mass in atoms
                ]
                return cases(*wins, (tie, True))
        index = Dummy("k", integer=True, positive=True)
        return self._atom(IntegerArgMax(index, self._merged(*self._atom(index)), 1, self.size))[0]

    def _hpd(self, level: Expr) -> Basic:
        ordered = self._ordered()
        if ordered is None or not all(number.is_Rational for number in (level, *(mass for _, mass in ordered))):
            return super()._hpd(level)
        masses = sorted((mass for _, mass in ordered), reverse=True)
        cut = next(mass for mass, total in zip(masses, accumulate(masses), strict=True) if total >= level)
        kept = [value for value, mass in ordered if mass >= cut]
        if sum(masses[: len(kept) - 1]) >= level:
            return Tuple((not_unique("HPD set", self.family),) * 2)
        if not self.on_integers:
            return Tuple(*((value, value) for value in kept))
        runs = [[value for _, value in run] for _, run in groupby(enumerate(kept), lambda pair: pair[1] - pair[0])]
        return Tuple(*((run[0], run[-1]) for run in runs))

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        atoms = self.atoms()
        return None if atoms is None else from_atoms([(scale * value + shift, mass) for value, mass in atoms])

    def _within(self, part: Truncated) -> Distribution | None:
        return from_atoms(atoms) if (atoms := part.atoms()) else None

    def _scipy(self, stats: Any) -> Any:
        if (atoms := self.atoms()) is None:
            return super()._scipy(stats)
        return stats.rv_discrete(
            values=[[as_float(entry) for entry in column] for column in zip(*atoms, strict=True)]
        )()


class Categorical(Listed):
    """The value k, from 1 to K, with probability probs[k]."""

    declared = (Parameter("probs", PROBABILITIES),)

    @property
    def support(self) -> Support:
        return Support(S.One, self.size)

    def density(self, x: Expr) -> Expr:
        return Element(self.args[0], x)

    def _atom(self, index: Expr) -> tuple[Expr, Expr]:
        return index, normalised(self.density(index))

    def _pdf(self, x: Expr) -> Expr:
        return super()._pdf(x) if self.size.is_Integer else normalised(Distribution._pdf(self, x))


class Finite(Listed):
    """The value values[k] with probability probs[k]."""

    declared = (Parameter("values", SEQUENCE), Parameter("probs", PROBABILITIES))

    @property
    def on_integers(self) -> bool:
        values = self.args[0]
        return all(value.is_integer for value in (values if isinstance(values, Tuple) else [values]))

    @property
    def size(self) -> Expr:
        sizes = [length(sequence) for sequence in self.args]
        return next((size for size in sizes if size.is_Integer), sizes[0])

    @property
    def _may_coincide(self) -> bool:
        values = self.args[0]
        return not (isinstance(values, Tuple) and all(value.is_Rational for value in values))

    def _atom(self, index: Expr) -> tuple[Expr, Expr]:
        values, probs = self.args
        return Element(values, index), Element(probs, index)

    def _joint_requirements(self) -> list[Requirement]:
        values, probs = map(length, self.args)
        return [Requirement(values, "==", probs, "Finite needs one probability for each value")]

    def _specific(self) -> Distribution | None:
        masses = dict(self.atoms() or ())
        if len(masses) == 1:
            return Point.of(value=next(iter(masses)))
        if masses.keys() == {S.Zero, S.One}:
            return Bernoulli.of(p=masses[S.One])
        labels = [Integer(label + 1) for label in range(len(masses))]
        return Categorical.of(probs=[masses[k] for k in labels]) if masses and masses.keys() == set(labels) else None


class Point(Listed):
    """The one value, for certain."""

    declared = (Parameter("value"),)
    size = S.One

    @property
    def on_integers(self) -> bool:
        return bool(self.args[0].is_integer)

    def _atom(self, index: Expr) -> tuple[Expr, Expr]:
        return self.args[0], S.One

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self.args[0]

    def _hpd(self, level: Expr) -> Basic:
        return Tuple(self.args * 2)


def from_atoms(atoms: list[tuple[Expr, Expr]]) -> Listed:
    values, probs = zip(*atoms, strict=True)
    return Point.of(value=values[0]) if len(atoms) == 1 else Finite.of(values=values, probs=probs)
