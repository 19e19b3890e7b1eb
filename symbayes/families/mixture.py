"""A weighted sum of laws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

from sympy import Add, Basic, Expr, Gt, Integral, Lt, Ne, Piecewise, S, Sum, oo

from symbayes.budget import budgeted_methods
from symbayes.errors import DomainError, ModelError, UnsupportedError
from symbayes.families.arguments import as_float
from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.finite import from_atoms
from symbayes.families.formulas import larger, smaller, surprise, when
from symbayes.families.moments import generic_value, may_diverge, weighted, where_defined, where_finite
from symbayes.families.multivariate_base import Multivariate
from symbayes.families.parameters import PROBABILITIES, Domain, Parameter, length
from symbayes.families.support import Support
from symbayes.families.truncated import Truncated
from symbayes.special import Element, Generic, Requirement, Undefined, cases, over, power
from symbayes.special.matrices import chain, is_matrix, total


@dataclass(frozen=True)
class Laws(Domain):
    def read(self, value: Any) -> tuple[Distribution, ...]:
        if not (isinstance(value, (list, tuple)) and value and all(isinstance(law, Distribution) for law in value)):
            raise ModelError(f"expected a list of laws, not {value!r}")
        return tuple(value)

    def hold(self, value: Any) -> tuple[Distribution, ...]:
        return tuple(law.under(()) for law in value)

    def requirements(self, value: tuple[Distribution, ...], message: str) -> list[Requirement]:
        return [rule for law in value for rule in (*law.conditions, *law.requirements())]


@budgeted_methods
class Mixture(Family):
    """The law components[k] with probability weights[k]. Atoms and densities may be mixed."""

    kind = "Built"
    declared = (Parameter("weights", PROBABILITIES), Parameter("components", Laws("a list of laws")))

    @property
    def weights(self) -> tuple[Expr, ...]:
        return tuple(Element(self.args[0], index + 1) for index in range(len(self.components)))

    @property
    def components(self) -> tuple[Distribution, ...]:
        return self.args[1]

    @property
    def discrete(self) -> bool:
        return all(law.discrete for _, law in self._parts)

    @property
    def continuous(self) -> bool:
        return all(law.continuous for _, law in self._parts)

    @property
    def on_integers(self) -> bool:
        return all(law.on_integers for _, law in self._parts)

    @property
    def normalised(self) -> bool:
        return all(law.normalised for law in self.components)

    @property
    def support(self) -> Support:
        ranges = [_range_if_present(weight, law.support) for weight, law in self._parts]
        lower, upper = reduce(smaller, (r.lower for r in ranges)), reduce(larger, (r.upper for r in ranges))
        lower_open = all(r.lower_open or (r.lower - lower).is_extended_positive for r in ranges)
        upper_open = all(r.upper_open or (upper - r.upper).is_extended_positive for r in ranges)
        return Support(lower, upper, lower_open, upper_open)

    def density(self, x: Expr) -> Expr:
        """A component whose support is narrower than the mixture's comes as a `Piecewise`."""
        self._require_one_kind()
        ends = self.support.lower, self.support.upper
        return self._sum(
            lambda law: law._proper_density(x) if (law.support.lower, law.support.upper) == ends else law._pdf(x)
        )

    def sd(self) -> Expr:
        self._require_scalars()
        return super().sd()

    def atoms(self) -> list[tuple[Expr, Expr]] | None:
        lists = [(weight, law.atoms()) for weight, law in self._parts]
        if any(atoms is None for _, atoms in lists):
            return None
        return from_atoms([(value, weight * mass) for weight, atoms in lists for value, mass in atoms or ()]).atoms()

    @property
    def _parts(self) -> list[tuple[Expr, Distribution]]:
        return [(weight, law) for weight, law in zip(self.weights, self.components, strict=True) if weight != 0]

    def _sum(self, value: Callable[[Distribution], Expr]) -> Expr:
        self._require_scalars()
        return Add(*(weighted(weight, value(law)) for weight, law in self._parts))

    def _average(self, moment: Callable[[Distribution], Expr]) -> Expr:
        self._require_scalars()
        return Add(*(_weighted_moment(weight, moment(law)) for weight, law in self._parts))

    def _require_scalars(self) -> None:
        if any(isinstance(law, Family) and not law.univariate for law in self.components):
            raise UnsupportedError("a Mixture of vectors or matrices has only a mean and a variance")

    def _require_one_kind(self) -> None:
        if not (self.discrete or self.continuous):
            raise DomainError("a law that mixes atoms with a density has no pdf")

    def _joint_requirements(self) -> list[Requirement]:
        message = "Mixture needs one weight for each component"
        return [Requirement(length(self.args[0]), "==", len(self.components), message)]

    def _pdf(self, x: Expr) -> Expr:
        self._require_one_kind()
        starts = {law.support.lower for _, law in self._parts} if self.continuous else set()
        # Where one density ends and the next begins, only the next counts.
        return self._sum(
            lambda law: when(x < law.support.upper if law.support.upper in starts else S.true, law._pdf(x))
        )

    def _cdf(self, x: Expr) -> Expr:
        return self._sum(lambda law: law.cdf(x))

    def _sf(self, x: Expr) -> Expr:
        return self._sum(lambda law: law.sf(x))

    def _mass(self, lower: Expr, upper: Expr) -> Expr:
        return self._sum(lambda law: law._mass(lower, upper))

    def _between(self, lower: Expr, upper: Expr) -> Expr:
        return self._sum(lambda law: law._between(lower, upper))

    def _extremes(self) -> tuple[Expr, Expr]:
        return _outermost([(Ne(weight, 0), *law._extremes()) for weight, law in self._parts])

    def _extremes_within(self, part: Truncated) -> tuple[Expr, Expr]:
        """A bound may fall in a gap between components."""
        ends = []
        for weight, law in self._parts:
            mass = law._between(part.lower, part.upper)
            if mass != 0:
                is_present = Ne(weight, 0) & Gt(mass, 0, evaluate=bool(mass.is_Number))
                ends.append((is_present, *Truncated.of(law, part.lower, part.upper)._extremes()))
        return _outermost(ends)

    def _spans(self) -> list[tuple[Support, Basic]]:
        return [
            (span, present & Ne(weight, 0, evaluate=bool(weight.is_Number)))
            for weight, law in self._parts
            for span, present in law._spans()
        ]

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return from_atoms(atoms)._quantile(p, q) if (atoms := self.atoms()) else super()._quantile(p, q)

    def _expect(self, weight: Callable[[Expr], Expr]) -> Expr:
        return self._average(lambda law: law._expect(weight))

    def _moment(self, order: int) -> Expr:
        return self._average(lambda law: law._moment(order))

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        def contribution(law: Distribution) -> Expr:
            piece = Truncated.of(law, part.lower, part.upper)
            mass = law._between(part.lower, part.upper)
            return S.Zero if mass == 0 else Generic(mass * piece._moment(order), Gt(mass, 0, evaluate=False), 0)

        return self._average(contribution) / part.normaliser

    def _mean(self) -> Expr:
        if isinstance(self.components[0], Multivariate):
            return total(*(chain(weight, _matrix_moment(law._mean())) for weight, law in self._parts))
        return self._average(lambda law: law._mean())

    def _variance(self) -> Expr:
        if isinstance(first := self.components[0], Multivariate) and first.axes == 1:
            centre = generic_value(self._mean())
            errors = ((weight, cast(Multivariate, law).error_matrix(centre)) for weight, law in self._parts)
            return total(*(chain(weight, _matrix_moment(error)) for weight, error in errors))
        self._require_scalars()
        weights, laws = zip(*self._parts, strict=True)
        variances = [law._variance() for law in laws]
        means = [where_finite(spread, generic_value(law._mean())) for law, spread in zip(laws, variances, strict=True)]
        within = Add(*map(_weighted_moment, weights, variances))
        if sum(law._mean().has(Integral, oo, -oo) for law in laws) > 1 and self.support == Support():
            # Two means may be infinite in opposite directions.
            within = where_defined(self._mean(), Generic(within, Lt(within, oo, evaluate=False), oo))
        if len(laws) == 2:
            return within + weighted(weights[0], weighted(weights[1], power(means[0] - means[1], 2)))
        centre = Add(*map(weighted, weights, means))
        return within + Add(*map(weighted, weights, (power(mean - centre, 2) for mean in means)))

    def _mode(self) -> Expr:
        return from_atoms(atoms)._mode() if (atoms := self.atoms()) else super()._mode()

    def _hpd(self, level: Expr) -> Basic:
        return from_atoms(atoms)._hpd(level) if (atoms := self.atoms()) else super()._hpd(level)

    def _entropy(self) -> Expr:
        if atoms := self.atoms():
            return from_atoms(atoms)._entropy()
        t = self._scanned("entropy")
        limits = (t, self.support.lower, self.support.upper)
        return over(Sum if self.discrete else Integral, surprise(self.density(t)), limits)

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        images = [law.affine(scale, shift) for law in self.components]
        return None if None in images else Mixture.of(weights=self.args[0], components=images)

    def _specific(self) -> Distribution | None:
        if len({law for _, law in self._parts}) == 1:
            return self._parts[0][1]
        if atoms := self.atoms():
            return from_atoms(atoms)
        named = tuple(law.specific() for law in self.components)
        return None if named == self.components else Mixture.of(weights=self.args[0], components=named)

    def _within(self, part: Truncated) -> Distribution | None:
        return from_atoms(atoms) if (atoms := part.atoms()) else None

    def _scipy(self, stats: Any) -> Any:
        from symbayes.families.scipy_laws import curves, frozen, mixed

        if atoms := self.atoms():
            return from_atoms(atoms)._scipy(stats)
        if not (self.continuous or self.on_integers):
            return super()._scipy(stats)
        return frozen(self, mixed([(as_float(weight), curves(law._scipy(stats))) for weight, law in self._parts]))


def _weighted_moment(weight: Expr, moment: Expr) -> Expr:
    term = weighted(weight, moment)
    is_doubtful = may_diverge(moment) and not isinstance(term, (Generic, Piecewise)) and not weight.has(Integral)
    return Generic(term, Ne(weight, 0), 0) if is_doubtful else term


def _matrix_moment(moment: Basic) -> Basic:
    if isinstance(moment, Undefined):
        raise DomainError(moment.args[0].name)
    if not is_matrix(moment):
        raise UnsupportedError("the components of a Mixture must have one shape, and each must have this moment")
    return moment


def _range_if_present(weight: Expr, span: Support) -> Support:
    """An end such as √c may have a meaning only where the component has weight."""
    if not isinstance(weight, Piecewise) or (span.lower.is_extended_real and span.upper.is_extended_real):
        return span
    is_present = Ne(weight, 0, evaluate=False)
    return Support(*(cases((end, is_present), (none, True)) for end, none in ((span.lower, oo), (span.upper, -oo))))


def _outermost(ends: list[tuple[Basic, Expr, Expr]]) -> tuple[Expr, Expr]:
    """The least and greatest value, from each component's and the condition that it has some probability."""
    least = reduce(smaller, (cases((low, present), (oo, True)) for present, low, _ in ends), oo)
    return least, reduce(larger, (cases((high, present), (-oo, True)) for present, _, high in ends), -oo)
