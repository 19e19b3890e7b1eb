"""Vector and matrix unknowns: `kernels` integrates them, `moments` averages over them, `images` transforms them."""

from sympy import Expr

from symbayes.algebra.matrices import normalised
from symbayes.calculus.scope import Scope
from symbayes.special import Member, nodes


def normal_form(density: Expr, scope: Scope) -> Expr:
    """A scalar expression that holds matrices, with every scalar factor and scalar unknown brought outside them."""
    plates_of_vectors = {node.base for node in nodes(density) if isinstance(node, Member)}
    return normalised(density, frozenset(name for name in scope.unknowns - plates_of_vectors if name.is_Symbol))
