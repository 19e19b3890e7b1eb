"""Priors given by a kernel, or left for the likelihood to decide. The calculus normalises them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import sympy
from sympy import Basic, Expr, Integral, S, Sum, Symbol, Tuple, oo
from sympy.core.symbol import Str

from symbayes.algebra import Facts
from symbayes.errors import ModelError
from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import when
from symbayes.families.parameters import BOUND, Domain, Parameter
from symbayes.families.support import Support
from symbayes.special import Convergent, Element, Requirement, Where, ceiling, floor, free, over, replace

UNSET = Str("None")
LOWER = Parameter("lower", BOUND, -oo, named=True)
UPPER = Parameter("upper", BOUND, oo, named=True)


@dataclass(frozen=True)
class Variable(Domain):
    def read(self, value: Any) -> Basic:
        if value is not None and not isinstance(value, (Symbol, Element, Tuple, Str, sympy.MatrixSymbol)):
            raise ModelError(f"expected a symbol, not {value!r}")
        return UNSET if value is None else value


KERNEL = Parameter("kernel", Domain("an expression in the variable"))
VARIABLE = Parameter("variable", Variable("a symbol; in model text, the variable being defined"), UNSET)


class Unnormalised(Family):
    """A law known up to a constant. Standing alone, it divides by its integral, which must converge."""

    kind = "Built"
    normalised = False

    @property
    def support(self) -> Support:
        lower, upper = self.parameters["lower"], self.parameters["upper"]
        return Support(ceiling(lower), floor(upper)) if self.discrete else Support(lower, upper)

    def _joint_requirements(self) -> list[Requirement]:
        lower, upper = self.support.lower, self.support.upper
        if (lower == -oo or upper == oo) and lower != upper:
            return []
        return [Requirement(lower, "<=" if self.discrete else "<", upper, f"{self.family}'s range must not be empty")]

    def _kernel_total(self, weight: Callable[[Expr], Expr], lower: Expr, upper: Expr) -> Expr:
        t = self._dummy()
        return over(Sum if self.discrete else Integral, weight(t) * self.density(t), (t, lower, upper))

    @property
    def _constant(self) -> Expr:
        return Convergent(self._kernel_total(lambda _: S.One, self.support.lower, self.support.upper))

    def _proper_density(self, x: Expr) -> Expr:
        return self.density(x) / self._constant

    def _total(self, weight: Callable[[Expr], Expr], lower: Expr, upper: Expr) -> Expr:
        return self._kernel_total(weight, lower, upper) / self._constant


class Kernel(Unnormalised):
    """A kernel written in a variable."""

    @property
    def kernel(self) -> Expr:
        return self.parameters["kernel"]

    @property
    def variable(self) -> Basic | None:
        """A symbol or an element; a `Tuple` of them under a joint prior; None until it is known."""
        return None if self.parameters["variable"] == UNSET else self.parameters["variable"]

    def about(self, node: Basic | tuple[Basic, ...]) -> Self:
        """The same law as that of `node`. A variable that it already has is renamed."""
        node = Tuple(*node) if isinstance(node, tuple) else node
        kernel = self.kernel if self.variable is None else self.density(node)
        return self.of(**{**self.parameters, "kernel": kernel, "variable": node}).under(self.conditions)

    def never_negative(self) -> Requirement:
        """That the kernel is negative on no part of the range, for the oracle to decide."""
        t, ends = self._dummy(), self.support
        is_negative = sympy.Lt(self.density(t), 0, evaluate=False)
        extent = over(Sum if self.discrete else Integral, when(is_negative, S.One), (t, ends.lower, ends.upper))
        return Requirement(extent, "<=", 0, f"the kernel of {self.family} must not be negative")

    @property
    def _signs(self) -> frozenset[int]:
        """The signs that the kernel may take inside its range."""
        t, ends, after = self._dummy(), self.support, sympy.Ge if self.discrete else sympy.Gt
        inside = Facts([after(t, ends.lower, evaluate=False), after(ends.upper, t, evaluate=False)])
        return inside.signs(self.density(t))

    @property
    def _constant(self) -> Expr:
        return Where(super()._constant, *([self.never_negative()] if -1 in self._signs else []))

    def _extremes(self) -> tuple[Expr, Expr]:
        return self._searched_extremes() if 0 in self._signs else super()._extremes()

    def density(self, x: Expr) -> Expr:
        variable = self.variable
        if variable is None:
            if len(symbols := free(self.kernel)) > 1:
                raise ModelError(f"say which symbol of {self.kernel} is the variable: {self.family}(..., variable=)")
            return replace(self.kernel, dict.fromkeys(symbols, x))
        return replace(
            self.kernel, dict(zip(variable, x, strict=True)) if isinstance(variable, Tuple) else {variable: x}
        )


class Density(Kernel):
    """A density proportional to the kernel."""

    declared = (KERNEL, VARIABLE, LOWER, UPPER)


class Derived(Density):
    """A density derived from a likelihood. Where it is improper, its constant is arbitrary."""


class Mass(Kernel):
    """A mass on the integers, proportional to the kernel."""

    declared = (KERNEL, VARIABLE, Parameter("lower", BOUND, 0, named=True), UPPER)
    discrete = True


class Flat(Unnormalised):
    """The kernel 1."""

    declared = (LOWER, UPPER)

    def density(self, x: Expr) -> Expr:
        return S.One


class Potential(Distribution):
    """The law of a nameless datum that stands for a bare factor: its density, whatever its value, is the weight."""

    family = "Potential"

    def __init__(self, weight: Expr) -> None:
        self.parameters = {"weight": weight}

    @property
    def weight(self) -> Expr:
        return self.parameters["weight"]

    def density(self, x: Expr) -> Expr:
        return self.weight


class Objective(Unnormalised):
    """A prior that only a model can turn into a kernel."""

    kind = "Derived from the likelihood"

    def density(self, x: Expr) -> Expr:
        raise ModelError(f"{self.family}() has no density of its own: it needs a model with a likelihood")


class Jeffreys(Objective):
    """The root of the determinant of the Fisher information."""

    declared = (LOWER, UPPER)


class Reference(Objective):
    """The reference prior, with the parameter of most interest first."""

    declared = (LOWER, UPPER)
