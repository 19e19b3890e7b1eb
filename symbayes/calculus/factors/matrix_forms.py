"""Brings the scalar unknowns in a density outside its vectors and matrices, where a kernel can take them apart."""

from sympy import Add, Basic, Expr, Inverse, MatrixExpr, Mul, Product, S, Tuple, exp

from symbayes.algebra import mentions
from symbayes.algebra.matrices import normalised
from symbayes.calculus.scope import Scope
from symbayes.special import Det, Diagonal, Member, Scalar, Stack, free, nodes, over, rebuild, rewrite
from symbayes.special.matrices import chain, element, split, transpose


def normal_form(density: Expr, scope: Scope) -> Expr:
    """A scalar expression that holds matrices, with every scalar factor and scalar unknown brought outside them."""
    plates_of_vectors = {node.base for node in nodes(density) if isinstance(node, Member)}
    # A label that picks a vector cannot be brought outside it, so the brackets round that vector stay shut.
    labels = free(Tuple(*(node.args[1] for node in nodes(density) if isinstance(node, Member))))
    scalars = frozenset(name for name in scope.unknowns - plates_of_vectors - labels if name.is_Symbol)
    density = normalised(density, scalars)
    is_plated = any(_weights(node, scalars) is not None for node in nodes(density))
    return rewrite(density, lambda node, parts: _by_member(rebuild(node, parts), scalars)) if is_plated else density


def _weights(matrix: Basic, unknowns: frozenset[Basic]) -> Stack | None:
    """The diagonal of a matrix or of its inverse, where that is a plate of unknowns."""
    core = matrix.arg if isinstance(matrix, Inverse) else matrix
    is_diagonal = isinstance(core, Diagonal) and isinstance(core.args[0], Stack) and mentions(core, unknowns)
    return core.args[0] if is_diagonal else None


def _by_member(node: Basic, unknowns: frozenset[Basic]) -> Basic:
    """det(diag(u)) and exp(c·aᵀdiag(u)b) as products over the plate, so that each uⱼ has factors of its own."""
    if isinstance(node, Det) and (weights := _weights(node.matrix, unknowns)) is not None:
        return over(Product, weights.body, weights.plate)
    if not isinstance(node, exp):
        return node
    return Mul(*(_exp_by_member(term, unknowns) for term in Add.make_args(node.args[0])))


def _exp_by_member(term: Expr, unknowns: frozenset[Basic]) -> Expr:
    for form in (factor for factor in Mul.make_args(term) if isinstance(factor, Scalar)):
        word: tuple[MatrixExpr, ...] = split(form.matrix)[1]
        for place, atom in enumerate(word[1:-1], 1):
            if (weights := _weights(atom, unknowns)) is not None:
                sides = transpose(chain(*word[:place])), chain(*word[place + 1 :])
                entries = Mul(*(normalised(element(side, weights.plate.variable)) for side in sides))
                weight = weights.body ** (S.NegativeOne if isinstance(atom, Inverse) else S.One)
                return over(Product, exp(term / form * entries * weight), weights.plate)
    return exp(term)
