"""A factor graph: a product of factors, and the unknowns to integrate it over."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from sympy import Basic, Dummy, Expr

from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates
from symbayes.families import Distribution
from symbayes.special import Member, Requirement
from symbayes.special.matrices import name_of


@dataclass(frozen=True)
class Unknown:
    symbol: Basic
    node: Basic
    """The symbol, or its general element under the plates."""
    plates: Plates = ()
    prior: Distribution | None = None
    density: Kernel | None = None
    """The prior's own kernel, without the plates."""

    @cached_property
    def variable(self) -> Basic:
        """A plain symbol that stands for the node."""
        if isinstance(self.node, Member):
            return name_of(self.node)
        return self.symbol if self.node == self.symbol else Dummy(str(self.node), **self.symbol.assumptions0)

    def prior_factors(self) -> tuple[Kernel, Kernel]:
        """The factors of the prior that mention `variable`, and their integral."""
        assert self.density is not None
        local, constant = self.density.renamed({self.node: self.variable}).split(self.variable)
        return local, Kernel() / constant

    def __str__(self) -> str:
        return str(self.node).lstrip("_")


@dataclass(frozen=True)
class FactorGraph:
    kernel: Kernel
    unknowns: tuple[Unknown, ...]
    scope: Scope
    proper: bool = True
    """The whole integral is known to be finite. Then so is each inner one, and no condition needs to be proved."""
    requirements: tuple[Requirement, ...] = ()
    """What is taken to hold of the constants."""
    states: Mapping[Basic, tuple[Expr, ...]] = field(default_factory=dict)
    """The values of each unknown that is part of a network of tables."""
    loose: tuple[Unknown, ...] = ()
    """Those of the network that nothing observed depends on. Their factors are not in the kernel."""
