"""Identities that need brackets multiplied out, such as A(A + S)⁻¹ + S(A + S)⁻¹ = I, and Woodbury's."""

from __future__ import annotations

from functools import lru_cache

from sympy import Basic, Expr, Inverse, MatAdd, MatMul, MatrixExpr, S, Transpose

from symbayes.algebra.matrices.normal import EVERYTHING, Terms, normalised, terms
from symbayes.algebra.matrices.words import Word, bare, inverted, is_square, order, undone_by, written
from symbayes.algebra.rational import Intractable
from symbayes.algebra.textbook import cost, tidy
from symbayes.special import Generic, MatrixSum, Requirement, Scalar, Stack, Where, rebuild, rewrite, size
from symbayes.special.array_nodes import Tabulated
from symbayes.special.definiteness import definiteness
from symbayes.special.matrices import chain, difference, has_matrix, inverse, is_matrix, total

LARGEST_MULTIPLIED_OUT = 400
HEAVIEST_OF_KERNELS = 40
MOST_REDUCTIONS = 300
SQUARES_ALLOWANCE = 2.5


@lru_cache(maxsize=1 << 12)
def _rules(atom: MatrixExpr) -> dict[Word, Terms]:
    """For T = (… + bB + aA)⁻¹ with A the longest word: what TA and AT are, and TBA⁻¹ and A⁻¹BT where A⁻¹ is in use."""
    inner = undone_by(atom)
    if inner is None:
        return {}
    whole = terms(chain(*inner), EVERYTHING)
    if not isinstance(bare(inner[0]), MatAdd) and len(whole.words) == 1:
        return {}
    own, one = Terms(atom.shape, {(atom,): S.One}), Terms(atom.shape, {(): -S.One})
    zeros = [own.times(whole) + one, whole.times(own) + one]
    longest = max(whole.words, key=order)
    if longest and all(isinstance(bare(part), Inverse) or is_square(part) for part in longest):
        undo = Terms(atom.shape, {inverted(longest): S.One})
        zeros += [zeros[0].times(undo), undo.times(zeros[1])]
    rules = {}
    for place, zero in enumerate(zeros):
        if zero.words:
            lead = max(zero.words, key=order)
            # A⁻¹ may be brought in only by a rule that already meets it.
            if atom in lead and (place < 2 or (len(lead) > 1 and set(inverted(longest)) <= set(lead))):
                rest = Terms(atom.shape, {word: value for word, value in zero.words.items() if word != lead})
                if not zero.words[lead].free_symbols or zero.words[lead].is_positive:
                    rules[lead] = rest.scaled(-1 / zero.words[lead])
    return rules


def _reduced_once(word: Word, shape: tuple[Expr, Expr]) -> Terms | None:
    for atom in word:
        for lead, value in _rules(atom).items():
            for start in range(len(word) - len(lead) + 1):
                if word[start : start + len(lead)] == lead:
                    before = Terms((shape[0], value.shape[0]), {word[:start]: S.One})
                    return before.times(value).times(
                        Terms((value.shape[1], shape[1]), {word[start + len(lead) :]: S.One})
                    )
    return None


def _reduced(matrix: MatrixExpr) -> Terms:
    """Everything multiplied out, with each inverse of a sum cancelled against that sum's longest word."""
    found = terms(matrix, EVERYTHING)
    for _ in range(MOST_REDUCTIONS):
        for word in sorted(found.words, key=order, reverse=True):
            if (value := _reduced_once(word, found.shape)) is not None:
                rest = Terms(found.shape, {other: c for other, c in found.words.items() if other != word})
                found = rest + value.scaled(found.words[word])
                break
        else:
            return found
    raise Intractable


def woodbury(matrix: MatrixExpr) -> MatrixExpr | None:
    """(C⁻¹ + UWV)⁻¹ as C − CU(W⁻¹ + VCU)⁻¹VC, where the matrix has that form."""
    scale, word = terms(matrix).bracketed()
    inner = undone_by(word[0]) if len(word) == 1 else None
    if inner is None or len(parts := terms(chain(*inner)).words) != 2:
        return None
    dimension = matrix.shape[0]
    for first, second in (ordered := sorted(parts, key=order), ordered[::-1]):
        half = len(second) // 2
        left, middle, right = second[:half], second[half : len(second) - half], second[len(second) - half :]
        if len(first) == 1 and undone_by(first[0]) and second and (not middle or undone_by(middle[0])):
            prior = chain(1 / parts[first], written(inverted(first), dimension))
            noise = chain(1 / parts[second], written(inverted(middle), left[-1].shape[1] if left else dimension))
            gap = inverse(total(noise, chain(*right, prior, *left)))
            return normalised(chain(scale, difference(prior, chain(prior, *left, gap, *right, prior))))
    return None


def is_zero_matrix(matrix: MatrixExpr) -> bool:
    """Whether the matrix is shown to be zero. False means only that no proof was found."""
    if not terms(matrix).words:
        return True

    def by_woodbury(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = rebuild(node, parts)
        return (isinstance(node, Inverse) and woodbury(node)) or node

    try:
        return not _reduced(matrix).words or not _reduced(rewrite(matrix, by_woodbury)).words
    except Intractable:
        return False


@lru_cache(maxsize=1 << 14)
def weight(expression: Basic) -> float:
    """About the number of symbols and operations that a reader sees."""
    if not has_matrix(expression):
        return cost(expression) + (expression not in (1, -1))
    if isinstance(expression, (MatAdd, MatMul, Inverse, Transpose, Scalar)) or not is_matrix(expression):
        return sum(map(weight, expression.args)) + 0.5 * (not isinstance(expression, (MatMul, Scalar)))
    is_named = expression.is_symbol or isinstance(expression, (Stack, Tabulated))
    return 1 if is_named else 1 + weight(expression.body) if isinstance(expression, MatrixSum) else 2


def _shortest(expression: Basic) -> Basic:
    matrix = expression.matrix if isinstance(expression, Scalar) else expression
    if not isinstance(matrix, (MatAdd, MatMul)):
        return expression
    # The formula inside a kernel matrix adds nothing to the work.
    if size(matrix) > LARGEST_MULTIPLIED_OUT and not (matrix.has(Tabulated) and weight(matrix) < HEAVIEST_OF_KERNELS):
        return expression
    try:
        found = _reduced(matrix)
    except Intractable:
        return expression
    other = found.expression() if is_matrix(expression) else tidy(found.words.get((), S.Zero))
    # A sum of squares shows its sign, and is worth a few more symbols.
    allowance = SQUARES_ALLOWANCE if definiteness(matrix) else 1
    return other if allowance * weight(other) < weight(expression) else expression


@lru_cache(maxsize=1 << 14)
def _shortened(expression: Basic) -> Basic:
    if not has_matrix(expression) or isinstance(expression, Requirement) or getattr(expression, "is_symbol", False):
        return expression
    whole = rebuild(expression, tuple(map(_shortened, expression.args)))
    if isinstance(whole, (Where, Generic)) or not (is_matrix(whole) or isinstance(whole, Scalar)):
        return whole
    return _shortest(whole if whole is expression else normalised(whole))


def simplified(expression: Basic) -> Basic:
    """The normal form, with brackets multiplied out wherever that makes it shorter."""
    if isinstance(expression, (Where, Generic)):
        return rebuild(expression, (simplified(expression.args[0]), *expression.args[1:]))
    shortest = normalised(_shortened(normalised(expression)))
    return factored(shortest) if is_matrix(shortest) else shortest


def factored(matrix: MatrixExpr) -> MatrixExpr:
    """The normal form, with a common scalar outside one bracket where that is shorter: (κm + nx̄)/(κ + n)."""
    found = terms(matrix)
    scale, word = found.bracketed()
    return min(found.expression(), chain(tidy(scale), written(word, matrix.shape[0])), key=weight)
