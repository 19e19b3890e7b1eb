"""A law restricted to a range."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Expr, oo

from symbayes.families.arguments import as_scalar, undecided
from symbayes.families.distribution import Distribution, Support
from symbayes.families.formulas import larger, smaller, when
from symbayes.special import Requirement


class Truncated(Distribution):
    """The base law given lower ≤ X ≤ upper."""

    base: Distribution
    lower: Expr
    upper: Expr

    def __init__(self, base: Distribution, lower: Any = -oo, upper: Any = oo) -> None:
        vars(self).update(vars(self.of(base, as_scalar(lower), as_scalar(upper))))
        self.conditions = undecided([*base.conditions, *self._bound_requirements()])

    @classmethod
    def of(cls, base: Distribution, lower: Expr = -oo, upper: Expr = oo) -> Truncated:
        """Unchecked, and with no conditions."""
        if isinstance(base, Truncated):
            return cls.of(base.base, larger(base.lower, lower), smaller(base.upper, upper))
        law = object.__new__(cls)
        law.base, law.lower, law.upper = base.under(()), sympy.S(lower), sympy.S(upper)
        law.family, law.latex_name = f"Truncated{base.family}", base.latex_name
        law.parameters = {**base.parameters, "lower": law.lower, "upper": law.upper}
        return law

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    @property
    def continuous(self) -> bool:
        return self.base.continuous

    @property
    def on_integers(self) -> bool:
        return self.base.on_integers

    @property
    def normalised(self) -> bool:
        return self.base.normalised

    @property
    def support(self) -> Support:
        whole, lower, upper = self.base.support, self.lower, self.upper
        if self.on_integers:
            lower, upper = sympy.ceiling(lower), sympy.floor(upper)
        lower, upper = larger(whole.lower, lower), smaller(whole.upper, upper)
        return Support(
            lower, upper, whole.lower_open and lower == whole.lower, whole.upper_open and upper == whole.upper
        )

    @property
    def normaliser(self) -> Expr:
        """The base law's probability of the range."""
        return self.base.between(self.lower, self.upper)

    def density(self, x: Expr) -> Expr:
        return self.base._height(x) / self.normaliser

    def atoms(self) -> list[tuple[Expr, Expr]] | None:
        if (atoms := self.base.atoms()) is None:
            return None
        kept = [(value, when((value >= self.lower) & (value <= self.upper), mass)) for value, mass in atoms]
        total = sympy.Add(*(mass for _, mass in kept))
        return [(value, mass / total) for value, mass in kept if mass != 0]

    def requirements(self) -> tuple[Requirement, ...]:
        return (*self.base.requirements(), *(rule for rule in self._bound_requirements() if not rule.decided()))

    def _bound_requirements(self) -> list[Requirement]:
        whole, lower, upper = self.base.support, self.lower, self.upper
        relation = "<" if self.continuous else "<="
        if self.on_integers:
            lower, upper = sympy.ceiling(lower), sympy.floor(upper)
        message = f"{self.base.family}'s lower and upper must leave it some probability"
        pairs = [(lower, upper), (lower, whole.upper), (whole.lower, upper)]
        return [
            Requirement(low, relation, high, message) for low, high in pairs if low != -oo and high != oo or low == high
        ]

    def _key(self) -> tuple[Any, ...]:
        return self.base, self.lower, self.upper

    def _cdf(self, x: Expr) -> Expr:
        return self.base.between(self.lower, x) / self.normaliser

    def _sf(self, x: Expr) -> Expr:
        return self.base.mass(x, self.upper) / self.normaliser
