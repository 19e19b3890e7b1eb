"""A model's joint density, factor by factor."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import cast

from sympy import Add, And, Basic, Dummy, Expr, Integral, Max, Min, S, Sum, floor

from symbayes.algebra import Facts, mentions
from symbayes.calculus.factors.densities import expressions_of, kernel_of, support_of
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.inflation import gathered
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.factors.table import mass_of, networked
from symbayes.calculus.nodes import Alternatives, Dirac, branches, dimensions, is_count, negation, plateaus, relation
from symbayes.calculus.normalising import normalised
from symbayes.calculus.scope import Scope
from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.families import Density, Mass, Mixture
from symbayes.model.domains import on_constants
from symbayes.model.parents import Parents, owner
from symbayes.model.structure import Definition, Draw, Graph
from symbayes.special import Requirement, conjuncts, free, over, replace, undefined
from symbayes.special.matrices import is_matrix

LONGEST_UNROLLED_PLATE = 16


@dataclass(frozen=True)
class Factor:
    """What one statement puts into the joint density."""

    kernel: Kernel
    """Without the statement's plates."""
    plates: tuple
    draw: Draw | None = None
    proper: Basic = S.true
    """When it integrates to 1 over the variables that it defines."""

    @cached_property
    def whole(self) -> Kernel:
        return self.kernel.within(self.plates)


class Joint:
    def __init__(self, graph: Graph, replaced: frozenset[Basic] = frozenset()) -> None:
        """A question may mention the `replaced` unknowns of the model that this one restates."""
        self.graph = graph
        random = [symbol for draw in graph.draws for symbol in draw.symbols]
        self.base = Scope(Facts(graph.assumptions), replaced.union(random) - graph.observed)
        self.requirements: list[Requirement] = list(graph.assumptions)
        self.sign_checks: list[Requirement] = []
        self.factors: list[Factor] = []
        self.network = networked(graph)
        scope, stated = self.base, len(self.requirements)
        for draw in graph.draws:
            self.factors += self._drawn(draw, scope)
            bounds = [
                b for node in draw.nodes for b in support_of(draw.law, node, draw.law.continuous and scope.varies(node))
            ]
            scope = scope.assuming(*bounds, *self.requirements[stated:])
        self.factors += [Factor(Kernel().where(event.condition, scope=scope), event.plates) for event in graph.events]
        self.factors += [self._observed(d, scope) for d in graph.definitions if d.symbol in graph.observed]
        exponents = [e for factor in self.factors for (base, _), e in factor.kernel.powers.items() if base is EULER]
        bounded = self.is_improper and all(
            scope.facts.nonnegative(-term) for e in exponents for term in Add.make_args(e)
        )
        self.base = Scope(Facts(), self.base.unknowns, bounded).assuming(*self.requirements)

    @property
    def is_improper(self) -> bool:
        return any(factor.proper is not S.true for factor in self.factors)

    @cached_property
    def supports(self) -> Scope:
        """Knows what holds wherever the density is not 0."""
        return self.base.assuming(*(c for factor in self.factors for c in factor.kernel.conditions))

    @cached_property
    def reads(self) -> list[tuple[Draw, frozenset[Basic]]]:
        """Each draw, with the symbols in its law and in the ends of its plates."""
        return [
            (draw, free(Basic(expressions_of(draw.law), *(end for plate in draw.plates for end in plate[1:]))))
            for draw in self.graph.draws
        ]

    def _drawn(self, draw: Draw, scope: Scope) -> list[Factor]:
        law, is_known = draw.law, not scope.varies(Basic(*draw.symbols))
        if self._is_table(draw):
            ends = tuple((bound, ()) for bound in support_of(law, draw.nodes[0], False) if not is_known)
            return [Factor(Kernel({(mass_of(law, draw.nodes[0]), ()): S.One}, ends), (), draw)]
        if len(draw.nodes) > 1:
            bounds = [bound for node in draw.nodes for bound in support_of(law, node, True)]
            kernel = Kernel.of(law.density(draw.nodes), scope.assuming(*bounds)).where(*bounds, scope=scope)
        else:
            # Data meet their support by assumption, but the integral that normalises a kernel needs it stated.
            kernel = kernel_of(law, draw.nodes[0], scope if law.normalised else self._unbound(draw, scope), normalised)
        proper = S.true
        if type(law) in (Density, Mass) and len(draw.nodes) == 1 and not is_matrix(draw.nodes[0]):
            self._check_sign(draw, self._unbound(draw, scope))
        if not law.normalised and not isinstance(law, Mixture):
            kernel, proper = self._normalised(kernel, draw, self._unbound(draw, scope), is_known)
        if is_known:
            kept = tuple(c for c in kernel.constraints if scope.varies(c[0]) or not scope.facts.holds(c[0]))
            kernel = Kernel(kernel.powers, kept, kernel.sign)
        sizes = [plate.size for plate in draw.plates]
        has_moving_atoms = is_known and scope.varies(Basic(*(value for value, _ in law.atoms() or ())))
        if has_moving_atoms and all(size.is_Integer and size <= LONGEST_UNROLLED_PLATE for size in sizes):
            # Each datum then pins the unknown down, which a product over the plate would hide.
            members = product(
                *([(plate.variable, S(k)) for k in range(plate.lower, plate.upper + 1)] for plate in draw.plates)
            )
            return [Factor(kernel.substitute(dict(member), scope), (), draw) for member in members]
        return [Factor(kernel, draw.plates, draw, proper)]

    def _is_table(self, draw: Draw) -> bool:
        """Whether it is part of a network, and depends on no unknown outside it."""
        parents = free(expressions_of(draw.law)) & self.base.unknowns if draw.symbols[0] in self.network else None
        return parents is not None and all(parent in self.network for parent in parents)

    def _check_sign(self, draw: Draw, scope: Scope) -> None:
        """A kernel whose sign the facts leave open is searched for negative values when an answer is evaluated."""
        inside = scope.facts.assuming(*support_of(draw.law, draw.nodes[0], draw.law.continuous))
        if not inside.nonnegative(draw.law.density(draw.nodes[0])):
            rule = cast(Density, draw.law).never_negative()
            extent = self._over_parents(rule.left, frozenset(draw.symbols))
            self.sign_checks.append(Requirement(extent, *rule.args[1:]).within(draw.plates))

    def _over_parents(self, extent: Expr, own: frozenset[Basic]) -> Expr:
        """The total of a measure, over every value that the unknowns in it may take."""
        parents, unknowns = Parents(self.graph.draws), self.base.unknowns - own
        while mentions(extent, unknowns):
            node = next((node for node in parents.nodes_in(extent) if owner(node) in unknowns), None)
            if node is None or not free(node) <= free(extent):
                raise UnsupportedError(f"no rule tells whether the kernel of {min(map(str, own))} may be negative")
            t = Dummy("s", real=True)
            body = replace(extent, {node: t})
            extent = Add(
                *(
                    replace(body, {t: span.lower})
                    if span.lower == span.upper
                    else over(Sum if span.integer else Integral, body, (t, span.lower, span.upper))
                    for span in parents.spans(node)
                )
            )
        return extent

    def _unbound(self, draw: Draw, scope: Scope) -> Scope:
        """The scope in which the draw's own variables may take any value, even if they are observed."""
        if scope.varies(Basic(*draw.symbols)):
            return scope
        own = frozenset(draw.symbols)
        rules = [rule for rule in self.requirements if free(rule).isdisjoint(own)]
        supports = [
            b
            for other in self.graph.draws[: self.graph.draws.index(draw)]
            for node in other.nodes
            for b in support_of(other.law, node, other.law.continuous)
        ]
        return Scope(Facts([*rules, *supports]), scope.unknowns | own)

    def _normalised(self, kernel: Kernel, draw: Draw, scope: Scope, is_likelihood: bool) -> tuple[Kernel, Basic]:
        divided, proper = normalised(kernel, draw.nodes, scope)
        if scope.varies(replace(proper, dict.fromkeys(draw.nodes, S.Zero))):
            return self._normalised_for_every_parent(kernel, draw, scope, proper)
        if is_likelihood and proper not in (S.true, S.false) and not scope.varies(proper) and not dimensions(proper):
            # A likelihood has to be a density, so what makes it one is a condition on the constants.
            message = f"the density of {draw.nodes[0]} has no finite integral unless {proper}"
            rules = [Requirement(c.lhs, c.rel_op, c.rhs, message).within(draw.plates) for c in conjuncts(proper)]
            self.requirements += rules
            return normalised(kernel, draw.nodes, scope.assuming(*rules))
        return divided, proper

    def _normalised_for_every_parent(
        self, kernel: Kernel, draw: Draw, scope: Scope, proper: Basic
    ) -> tuple[Kernel, Basic]:
        """Divided for some parents and left raw for the rest, a kernel would weigh them by its arbitrary constant."""
        seen = [event.condition for event in self.graph.events if free(event.condition).isdisjoint(draw.symbols)]
        scope, node = scope.assuming(*seen), draw.nodes[0]
        random = [c for c in conjuncts(proper) if scope.varies(c)]
        for condition in (c for c in random if not dimensions(c) and not scope.facts.holds(c)):
            parents = ", ".join(sorted(map(str, free(condition) & scope.unknowns)))
            message = (
                f"the kernel of {node} has a finite integral only where {condition}; truncate {parents} to that range"
            )
            if (rules := on_constants(condition, self.graph, scope.facts)) is None:
                raise ImproperPosteriorError(message)
            error = "ImproperPosteriorError"
            self.requirements += [
                Requirement(r.left, r.relation, r.right, message, r.plates, error).within(draw.plates) for r in rules
            ]
        otherwise = undefined(
            f"the kernel of {node} has no finite integral for some values of its parents; truncate them"
        )
        divided, proper = normalised(
            kernel, draw.nodes, scope.assuming(*(c for c in random if not dimensions(c))), otherwise
        )
        return divided, And(*(c for c in conjuncts(proper) if not scope.varies(c)))

    def _observed(self, definition: Definition, scope: Scope) -> Factor:
        node, value = definition.node, definition.value
        levels = plateaus(value, scope.unknowns)
        if definition.plates and isinstance(value, (Max, Min)) and len(free(value) & scope.unknowns) == 1:
            # A count can be censored too.
            levels = levels or [side for side in branches(value, scope.unknowns) if not scope.varies(side[1])]
        if not levels:
            return Factor(tie(node, value, scope), definition.plates)
        # As in a mixture, a value that lands on an atom came from it: max(x, 0) is censored at 0.
        slopes = [side for side in branches(value, scope.unknowns) if side not in levels]
        missed = [negation(lands_on(node, level, scope)) for _, level in levels if slopes]
        terms = [Kernel().where(when, relation(node, "==", level), scope=scope) for when, level in levels]
        terms += [tie(node, formula, scope).where(when, *missed, scope=scope) for when, formula in slopes]
        return Factor(Kernel.of(Alternatives(*(term.expression(scope) for term in terms)), scope), definition.plates)

    def _check_chains(self) -> None:
        counts = Counter(symbol for draw in self.graph.draws for symbol in draw.symbols)
        for draw in self.graph.draws:
            for symbol in draw.symbols:
                recursive = draw.law.normalised and symbol in free(expressions_of(draw.law))
                if symbol in self.base.unknowns and (counts[symbol] > 1 or recursive):
                    raise UnsupportedError(
                        f"the members of {symbol} are neither a linear Gaussian chain nor a finite one that the data "
                        "see one state at a time, so no rule integrates them out together"
                    )

    @cached_property
    def unknowns(self) -> list[Unknown]:
        """In the model's order."""
        return [
            Unknown(
                symbol, node, factor.plates, *((factor.draw.law, factor.kernel) if len(factor.draw.nodes) == 1 else ())
            )
            for factor in self.factors
            if factor.draw is not None
            for symbol, node in zip(factor.draw.symbols, factor.draw.nodes, strict=True)
            if symbol in self.base.unknowns
        ]

    @cached_property
    def _partition(self) -> tuple[list[Factor], list[Factor]]:
        """The factors that bear on what is observed, and those of future data and other loose ends, children first."""
        needed: set[Basic] = set()
        bearing, loose = [], []
        for factor in reversed(self.factors):
            symbols = factor.draw.symbols if factor.draw else ()
            is_loose = len(symbols) == 1 and symbols[0] in self.base.unknowns and symbols[0] not in needed
            is_loose = is_loose and (symbols[0] not in self.network or self._is_table(cast(Draw, factor.draw)))
            if is_loose and (factor.proper is S.true or factor.proper is S.false):
                loose.append(factor)
            else:
                bearing.append(factor)
                needed |= factor.whole.symbols.union(symbols)
        return bearing[::-1], loose

    @property
    def bearing(self) -> list[Factor]:
        return self._partition[0]

    @property
    def unanchored(self) -> list[Basic]:
        """Unknowns with an improper prior and no data."""
        return [f.draw.symbols[0] for f in self._partition[1] if f.draw is not None and f.proper is S.false]

    @cached_property
    def kernel(self) -> Kernel:
        """Prior times likelihood."""
        return gathered(Kernel.product(factor.whole for factor in self.bearing), self.base)

    @cached_property
    def loose(self) -> list[Unknown]:
        """Those that nothing observed depends on, children first. They keep their priors."""
        by_symbol = {unknown.symbol: unknown for unknown in self.unknowns}
        return [by_symbol[factor.draw.symbols[0]] for factor in self._partition[1] if factor.draw is not None]

    @property
    def given_data(self) -> FactorGraph:
        """The posterior's kernel, and the unknowns that the data bear on."""
        self._check_chains()
        loose = {unknown.symbol for unknown in self.loose}
        unknowns = {unknown.symbol: unknown for unknown in self.unknowns if unknown.symbol not in loose}
        proper = all(factor.proper is S.true for factor in self.bearing)
        states = {symbol: values for symbol, values in self.network.items() if symbol in self.base.unknowns}
        barren = tuple(unknown for unknown in self.loose if unknown.symbol in states)
        rules = tuple(self.requirements)
        return FactorGraph(self.kernel, tuple(unknowns.values()), self.base, proper, rules, states, barren)


def lands_on(node: Basic, level: Expr, scope: Scope) -> Basic:
    """That an observed value is among those of a constant or a count."""
    if scope.varies(level) and not level.is_integer:
        raise UnsupportedError(f"{node} mixes a density with the values of {level}, which are not whole numbers")
    return relation(node, "==", floor(node) if scope.varies(level) else level)


def tie(node: Basic, value: Basic, scope: Scope) -> Kernel:
    """The factor that makes the node equal to the value: an indicator among integers, and an atom otherwise."""
    if is_count(value, scope.unknowns) and (node.is_integer or not scope.varies(node)):
        return Kernel().where(relation(node, "==", value), scope=scope)
    return Kernel({(Dirac(node - value), ()): S.One})
