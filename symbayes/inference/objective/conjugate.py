"""The natural conjugate prior: the likelihood's own kernel, with a free constant wherever the data enter."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from sympy import Add, Basic, Expr, Symbol, Tuple, log

from symbayes.algebra import collect, mentions, tidy
from symbayes.calculus.conditions import positive
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.plan import eliminate
from symbayes.calculus.scope import Scope
from symbayes.calculus.trace import Trace
from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.families import Density, Distribution, Family, Support
from symbayes.inference.objective.priors import on_allowed_values
from symbayes.inference.objective.sampling import Likelihood
from symbayes.inference.ranges import between, ranges_where
from symbayes.special import Requirement, free
from symbayes.special.matrices import is_matrix


@dataclass
class Conjugate:
    likelihood: Likelihood
    updates: dict[Basic, Expr] = field(default_factory=dict)
    """For each free constant, the value that gives back the likelihood."""
    bounds: list[Basic] = field(default_factory=list)
    """Where the data bound the parameter."""

    @property
    def scope(self) -> Scope:
        return self.likelihood.scope

    def _symbol(self, stems: list[str], is_positive: bool) -> Symbol:
        taken = {*self.likelihood.model.symbols, *map(str, self.updates)}
        names = (name for k in count(1) for name in (*stems, f"{stems[-1]}_{k}"))
        return Symbol(next(name for name in names if name not in taken), real=True, positive=is_positive or None)

    def _constant(self, value: Expr) -> Expr:
        direction = self.scope.facts.direction(value := tidy(value))
        symbol = self._symbol([f"c_{len(self.updates) + 1}"], bool(direction))
        self.updates[symbol] = (direction or 1) * value
        return (direction or 1) * symbol

    @cached_property
    def kernel(self) -> Kernel:
        likelihood, symbols = self.likelihood, self.likelihood.symbols
        if likelihood.plates or any(map(is_matrix, likelihood.parameters)):
            raise UnsupportedError("a conjugate prior is derived for scalar parameters outside any plate")
        whole = likelihood.kernel.substitute({s: s for s in symbols}, self.scope).split(*symbols)[0]
        parts = []
        for (base, plates), exponent in whole.powers.items():
            terms = collect(exponent, symbols)
            if base is not EULER:
                parts.append(Kernel({(base, plates): terms.pop(1, 0)}))
            scale = 1 if base is EULER else log(base)
            parts.append(Kernel({(EULER, plates): Add(*(c * f * scale for f, c in terms.items()))}))
        powers = Kernel.product(parts).collapsed(self.scope).split(*symbols)[0].powers
        statistics = collect(powers.pop((EULER, ()), Add()), symbols)
        statistics.pop(1, None)
        if mentions(Tuple(*statistics, *(base for base, _ in powers)), likelihood.data):
            raise UnsupportedError(
                f"the likelihood has no sufficient statistic of fixed size for {likelihood.names}, "
                "so it has no natural conjugate prior"
            )
        found = {key: self._constant(exponent) for key, exponent in powers.items()}
        found[EULER, ()] = Add(*(self._constant(c) * f for f, c in statistics.items() if tidy(c) != 0))
        self._bound(whole)
        return Kernel.product([Kernel(found)])

    @property
    def support(self) -> Expr:
        """1 where the parameters make the data possible, and 0 elsewhere."""
        constraints = self.likelihood.kernel.split(*self.likelihood.symbols)[0].constraints
        return Kernel(constraints=constraints).expression(self.scope)

    def _bound(self, whole: Kernel) -> None:
        if not whole.constraints:
            return
        theta, *others = self.likelihood.parameters
        ranges = [] if others else ranges_where(whole.constraints, theta, self.scope)
        if len(ranges) != 1 or theta in free(Tuple(*ranges[0].kernel.conditions)):
            raise UnsupportedError(f"no rule turns the support of the data into one range of {self.likelihood.names}")
        ends = (ranges[0].lower, ranges[0].upper)
        self.bounds += between(theta, *(self._constant(e) if mentions(e, self.likelihood.data) else e for e in ends))

    @cached_property
    def density(self) -> Density:
        body = self.kernel.expression(self.scope)
        ends = {bound.rel_op: bound.rhs for bound in self.bounds}
        law = on_allowed_values(
            body, self.likelihood, Support(ends.get(">", Support.lower), ends.get("<", Support.upper))
        )
        return Density.of(**law.parameters)

    def _trace(self) -> Trace:
        own, law = self.likelihood.parameters, self.density
        bounds = [bound for node in own for bound in between(node, law.support.lower, law.support.upper)]
        scope = self.likelihood.outer_scope
        kernel = Kernel.of(law.kernel, scope.assuming(*bounds)).where(*bounds, scope=scope)
        return eliminate(FactorGraph(kernel, tuple(Unknown(node, node) for node in own), scope))

    def laws(self) -> dict[Basic, Distribution]:
        """A marginal law and then conditional ones, where all have names; else the density of all the parameters."""
        density = self.density
        with suppress(UnsupportedError, ImproperPosteriorError):
            conditionals = self._trace().conditionals[::-1]
            if all(conditional.named is not None for conditional in conditionals):
                laws = {conditional.variable: conditional.law.specific() for conditional in conditionals}
                gaps = [positive(gap) for conditional in conditionals for gap in conditional.convergence]
                rules = [Requirement(gap, "holds", 0, f"the prior is improper unless {gap}") for gap in gaps]
                return self._renamed(laws) or {node: law.under(rules) for node, law in laws.items()}
        return {density.variable: density}

    def _renamed(self, laws: dict[Basic, Distribution]) -> dict[Basic, Distribution] | None:
        """In the families' own parameters, where those are as many as the free constants."""
        swaps, constants, names = {}, frozenset(self.updates), []
        cores = [getattr(law, "base", law) for law in laws.values()]
        for core in (core for core in cores if isinstance(core, Family)):
            strict = {rule.left for rule in core.requirements() if rule.relation == ">" and rule.right == 0}
            for name, value in core.parameters.items():
                if mentions(value, constants) and value not in swaps:
                    fixed, random = tidy(value).as_independent(*self.likelihood.symbols, as_Add=False)
                    names.append(self._symbol([f"{name}_0", name + "_00"], value in strict))
                    swaps[value] = names[-1] * random if mentions(fixed, constants) else value
        found = {node: law.map(lambda part: swaps.get(part, part)) for node, law in laws.items()}
        if len(set(names)) != len(constants) or any(mentions(expressions_of(law), constants) for law in found.values()):
            return None
        rules = [r for law in found.values() for r in getattr(law, "base", law).requirements()]
        signs = [Requirement(name, ">", 0, f"{name} must be positive") for name in names if name.is_positive]
        return {
            node: law.under([*signs, *(r for r in rules if not self.scope.varies(r) and r not in signs)])
            for node, law in found.items()
        }
