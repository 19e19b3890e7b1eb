"""Puts part of a trace in another order, so that the unknowns of a query, or a function of them, come last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as updated

from sympy import Add, Basic, Dummy, Expr, Inverse, MatrixSymbol, Tuple

from symbayes.algebra import collect, linear, size
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import kernel_of
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.inversion import outermost
from symbayes.calculus.joint import tie
from symbayes.calculus.nodes import is_count
from symbayes.calculus.order import by_preference
from symbayes.calculus.plan import eliminate
from symbayes.calculus.positions import distinct_members, position
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade
from symbayes.calculus.trace import Source, Trace
from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.families import Distribution, Laplace, Uniform
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special import DefiniteSymbol, free, nodes, replace
from symbayes.special.matrices import chain, inverse, name_of, split

_CORNERED = (Uniform, Laplace)
SMALLEST_ABBREVIATED = 4
LARGEST_ASKED_INTEGER = 100


@dataclass(frozen=True)
class Network:
    """The joint density of the unknowns in an expression and of those that their laws depend on, with no plates."""

    kernel: Kernel
    unknowns: list[Unknown]
    expression: Basic
    """Written in these unknowns."""
    scope: Scope
    abbreviations: dict[Basic, Expr]
    sources: tuple[Source, ...]
    definitions: tuple[tuple[Basic, Expr], ...] = ()

    @staticmethod
    def of(trace: Trace, expression: Basic) -> Network:
        requirements = trace.factors.requirements if trace.factors else ()
        scope, kernel, unknowns = trace.scope, Kernel(), []
        names: dict[Expr, Basic] = {}
        sources: list[Source] = []
        # A law with no name holds the earlier integrals, which cancel only against the kernels that they came from.
        ancestry = trace.ancestry(expression)
        by_name = all(each.is_plain or not each.solved or each.unknown.plates for each in ancestry[1:])
        is_scale_mixture = _is_scale_mixture(ancestry)
        for conditional in trace.conditionals:
            unknown = conditional.unknown
            if unknown.symbol not in free(expression) | kernel.symbols:
                continue
            density, prior, facts = (
                _density(conditional, names, is_scale_mixture)
                if by_name
                else (conditional.local / conditional.normaliser, None, [])
            )
            scope = scope.assuming(*facts)
            if not unknown.plates:
                kernel *= density
                sources.append((conditional, unknown.symbol, unknown.symbol))
                unknowns.append(
                    Unknown(unknown.symbol, unknown.symbol, (), prior or unknown.prior, density if prior else None)
                )
                continue
            whole = Basic(expression, *kernel.parts)
            for member in distinct_members(whole, conditional, trace.scope):
                symbol = (
                    name_of(member) if member.is_Matrix else Dummy(str(member), **conditional.variable.assumptions0)
                )
                swaps = {**position(conditional, member), conditional.variable: symbol}
                kernel = kernel.renamed({member: symbol}) * density.renamed(swaps)
                expression = replace(expression, {member: symbol})
                rules = [rule.condition for rule in requirements if rule.plates and rule.plates == unknown.plates]
                scope = scope.including(symbol).assuming(*(replace(rule, swaps) for rule in (*rules, *facts)))
                unknowns.append(Unknown(symbol, symbol, (), unknown.prior))
                sources.append((conditional, member, symbol))
        abbreviations = {symbol: value for value, symbol in names.items()}
        return Network(kernel, unknowns[::-1], expression, scope, abbreviations, tuple(sources))

    def mentioned(self, expression: Basic) -> list[Unknown]:
        return [unknown for unknown in by_preference(self.unknowns, self.kernel) if unknown.symbol in free(expression)]

    def defining(self, value: Expr, name: str) -> tuple[Network, Unknown]:
        """With one more unknown, equal to the value."""
        facts = self.scope.facts.assuming(*self.kernel.conditions)
        is_whole = value.is_integer and is_count(value, self.scope.unknowns)
        sign = {"positive": facts.positive(value), "nonnegative": facts.nonnegative(value)}
        symbol = Dummy(name, real=True, **{key: True for key, holds in {"integer": is_whole, **sign}.items() if holds})
        unknown, scope = Unknown(symbol, symbol), self.scope.including(symbol)
        kernel, definitions = self.kernel * tie(symbol, value, scope), (*self.definitions, (symbol, value))
        unknowns = [*self.unknowns, unknown]
        return updated(self, kernel=kernel, unknowns=unknowns, scope=scope, definitions=definitions), unknown

    def trace_to(self, quantity: Expr, name: str) -> Trace:
        """The trace whose last conditional is the quantity's."""
        if quantity.is_Symbol:
            return self.trace(self.mentioned(quantity))
        network, value, steps = self._staged(quantity)
        network, unknown = network.defining(value, name)
        # Solving for an unknown that the quantity is linear in needs no case distinctions.
        involved = sorted(self.mentioned(quantity), key=lambda u: u.symbol.is_Matrix or not linear(quantity, u.symbol))
        return network.trace(involved, *steps, [unknown])

    def _staged(self, quantity: Expr) -> tuple[Network, Expr, list[list[Unknown]]]:
        """Gives the inner parts of a quantity their own laws first: a sum of squares is then one of gammas."""
        unknowns = self.scope.unknowns
        layer = outermost(quantity, unknowns, self.scope.facts.assuming(*self.kernel.conditions))
        if layer and layer.inner.is_Add and len(free(layer.inner) & unknowns) > 1:
            network, inner, steps = self._staged(layer.inner)
            network, step = network.defining(inner, "y")
            outer = replace(quantity, {layer.inner: step.symbol})
            if not self.scope.varies(outer):
                return network, outer, [*steps, [step]]
        network, terms, summands = self, [], []
        for term in Add.make_args(quantity):
            own, others = (free(part) & unknowns for part in (term, quantity - term))
            if len(own) == 1 and others and own.isdisjoint(others) and not linear(term, *own):
                scale, function = term.as_independent(*own, as_Add=False)
                network, summand = network.defining(function, "y")
                summands.append(summand)
                term = scale * summand.symbol
            terms.append(term)
        stages = [summands]
        if self.kernel.symbols <= unknowns and any(isinstance(u.prior, _CORNERED) for u in self.mentioned(quantity)):
            # Two terms at a time, the corners of a density stay at known points.
            alone = [t for t in terms if t.as_coeff_Mul()[1] in unknowns and not t.as_coeff_Mul()[1].is_integer]
            terms = [term for term in terms if term not in alone]
            while len(alone) > 2:
                network, partial = network.defining(alone[0] + alone[1], "y")
                alone, stages = [partial.symbol, *alone[2:]], [*stages, [partial]]
            terms += alone
        return network, Add(*terms), stages

    def trace(self, *last: Sequence[Unknown]) -> Trace:
        """The trace that ends in these stages."""
        try:
            trace = eliminate(FactorGraph(self.kernel, tuple(self.unknowns), self.scope), last)
        except ImproperPosteriorError:
            # A density has no infinite part: this one lies in a case that is empty, though not provably.
            raise UnsupportedError("no rule tells which cases of this change of variable can occur") from None
        *conditionals, final = trace.conditionals
        if final.grade >= Grade.FINITE_SUM:
            # The network is a density, so its last integral is known without working it out.
            others = (trace.remainder / final.normaliser).unconstrained()
            trace = updated(
                trace,
                conditionals=(*conditionals, updated(final, known_normaliser=Kernel() / others)),
                remainder=Kernel(),
            )
        return updated(trace, abbreviations=self.abbreviations, definitions=self.definitions, sources=self.sources)


def _is_scale_mixture(ancestry: Sequence[Conditional]) -> bool:
    """Whether the data have updated one vector and its scale, whose matrices then cancel against nothing else.

    They would against those of a second vector, or the K⁻¹ of a prediction kᵀK⁻¹f.
    """
    solved = [each for each in ancestry if each.solved]
    vectors = [each for each in solved if each.variable.is_Matrix and not isinstance(each.named, OfDefinite)]
    inverses = (
        node
        for each in ancestry
        for node in (() if each.solved else nodes(Tuple(*each.local.parts)))
        if isinstance(node, Inverse) and not each.scope.varies(node)
    )
    return len(vectors) == 1 < len(solved) and next(inverses, None) is None


def _density(
    conditional: Conditional, names: dict[Expr, Basic], with_matrices: bool
) -> tuple[Kernel, Distribution | None, list[Basic]]:
    """Its density, its law if that is a family, and the facts that the family's parameters meet."""
    if not (conditional.is_plain and conditional.solved and conditional.named is not None):
        return conditional.local / conditional.normaliser, None, []
    own = {plate.variable for plate in conditional.unknown.plates}

    def abbreviated(constant: Expr) -> Expr:
        if size(constant) < SMALLEST_ABBREVIATED or own & free(constant):
            return constant
        if constant not in names:
            facts = conditional.scope.facts
            traits = {
                "positive": facts.positive(constant),
                "nonnegative": facts.nonnegative(constant),
                "integer": size(constant) < LARGEST_ASKED_INTEGER and constant.is_integer,
            }
            names[constant] = Dummy("c", real=True, **{trait: True for trait, holds in traits.items() if holds})
        return names[constant]

    def named(matrix: Expr, kind: type[MatrixSymbol]) -> Expr:
        if matrix.is_symbol or not free(matrix) or conditional.outer.varies(matrix):
            return matrix
        return names.setdefault(matrix, kind(str(Dummy(f"c{len(names)}")), *matrix.shape))

    def shortened_matrix(matrix: Expr) -> Expr:
        if isinstance(conditional.named, OfDefinite):
            return named(matrix, DefiniteSymbol)
        if matrix == getattr(conditional.named, "centre", None):
            return named(matrix, MatrixSymbol)
        # XᵀX would be read as a design X, whose square is no proper density on its own.
        scale, (core, *others) = split(matrix)
        is_gram = not others and isinstance(core, Inverse) and core.arg.is_MatMul
        return chain(scale, inverse(named(core.arg, DefiniteSymbol))) if is_gram else matrix

    def shortened(parameter: Basic) -> Basic:
        if not isinstance(parameter, Expr):
            return parameter
        if parameter.is_Matrix:
            return shortened_matrix(parameter) if with_matrices and not own else parameter
        terms = collect(parameter, conditional.outer.unknowns)
        return Add(*(abbreviated(c) * f for f, c in terms.items())) if len(terms) <= 2 else parameter

    law = conditional.named.map(shortened)
    rules = [rule.condition for rule in law.requirements() if rule.relation != "integer"]
    return kernel_of(law, conditional.variable, conditional.scope.assuming(*rules)), law, rules
