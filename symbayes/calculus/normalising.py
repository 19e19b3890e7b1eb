"""Divides a kernel that the user wrote by its integral, where that is finite."""

from __future__ import annotations

from sympy import And, Basic, Expr, S, oo

from symbayes.calculus.conditions import positive, simplified
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.nodes import dimensions, negation, relation
from symbayes.calculus.parts import Unsolvable
from symbayes.calculus.plan import eliminate
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Solver
from symbayes.calculus.standard import without_parameters
from symbayes.calculus.trace import Trace
from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.special import Generic
from symbayes.special.matrices import is_matrix


def normalised(kernel: Kernel, nodes: tuple[Basic, ...], scope: Scope, otherwise: Expr = S.One) -> tuple[Kernel, Basic]:
    """The kernel over its integral, or times `otherwise` where that diverges; and when it is finite."""
    stand_ins = {node: node if node.is_symbol else Unknown(node.args[0], node).variable for node in nodes}
    unknowns = [Unknown(symbol, symbol) for symbol in stand_ins.values()]
    own = kernel.renamed(stand_ins)
    try:
        trace, safe = _integrated(own, unknowns, scope.including(*stand_ins.values()))
    except ImproperPosteriorError:
        return kernel, S.false
    except Unsolvable:
        if not any(map(is_matrix, nodes)):
            raise
        raise UnsupportedError(f"no rule tells whether the kernel of {nodes[0]} has a finite integral") from None
    total = trace.remainder.unconstrained()
    value = total.expression(scope)
    if (standard := without_parameters(value, scope.unknowns, scope)) != value:
        value, total = standard, Kernel.of(standard, scope)
    gaps = [positive(gap) for conditional in trace.conditionals for gap in conditional.convergence]
    gaps += [
        rule
        for conditional in trace.conditionals
        if isinstance(conditional, MatrixConditional)
        for rule in conditional.definite
    ]
    finite = And(safe, *gaps, *([relation(value, "<", oo)] if dimensions(value) else []))
    if finite is S.true:
        return kernel / total, finite
    return kernel * Kernel({(Generic(1 / value, finite, otherwise), ()): S.One}), finite


def _integrated(kernel: Kernel, unknowns: list[Unknown], scope: Scope) -> tuple[Trace, Basic]:
    """The trace, and the condition that keeps a pole out of the range, as c ≥ 0 does for 1/x² above c."""
    try:
        return eliminate(FactorGraph(kernel, tuple(unknowns), scope), [unknowns]), S.true
    except ImproperPosteriorError:
        if len(unknowns) > 1 or is_matrix(x := unknowns[0].variable):
            raise
        poles = (piece.part.kernel for piece in Solver(x).pieces(kernel, scope) if piece.diverges)
        if (safe := simplified(And(*(negation(And(*pole.conditions)) for pole in poles)), scope.facts)) is S.false:
            raise
    return eliminate(FactorGraph(kernel, tuple(unknowns), scope.assuming(safe)), [unknowns]), safe
