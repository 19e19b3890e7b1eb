"""What an expression's form tells of where it may be rough: subexpressions whose zeros matter, phases, mixtures."""

from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import sympy
from sympy import Basic, Expr, Integral, Product, Sum
from sympy.core.relational import Relational
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symbayes.oracle.numerical.formulas import Formula, formula, peel
from symbayes.special import Largest, Log1p, Requirement, free, over, replace
from symbayes.special.sequences import Loop

MOST_COMPONENTS = 64
NOT_POLYNOMIAL = 1 << 30


class Roughness(IntEnum):
    """What may happen at a zero: a narrow but smooth feature, a kink or jump, or a singularity."""

    FEATURE = 0
    KINK = 1
    SINGULARITY = 2


class Guard(NamedTuple):
    """A function whose zeros matter, for each index of its plates (outermost first)."""

    function: Formula
    degree: int
    roughness: Roughness
    plates: tuple[Any, ...]


def degree(node: Basic, variable: Basic) -> int:
    """A bound on the degree as a polynomial; `NOT_POLYNOMIAL` or more for anything else."""
    if variable not in free(node):
        return 0
    if node == variable:
        return 1
    if node.is_Add or node.is_Mul:
        degrees = [degree(argument, variable) for argument in node.args]
        return max(degrees) if node.is_Add else sum(degrees)
    if node.is_Pow and node.exp.is_Integer and node.exp.p > 0:
        return node.exp.p * degree(node.base, variable)
    return NOT_POLYNOMIAL


def _never_negative(node: Basic) -> bool:
    if node.is_Add or node.is_Mul:
        return all(map(_never_negative, node.args))
    if node.is_Pow:
        return bool(node.exp.is_even) or _never_negative(node.base)
    return isinstance(node, (sympy.exp, sympy.Abs)) or (not node.args and bool(node.is_nonnegative))


def _vanishing(node: Basic, variable: Basic) -> Iterator[Basic]:
    """Simpler expressions among whose zeros are those of the node."""
    if variable not in free(node) or isinstance(node, (sympy.exp, sympy.gamma, sympy.beta, Integral, Product)):
        return
    if node.is_Mul:
        for factor in node.args:
            yield from _vanishing(factor, variable)
    elif node.is_Pow or isinstance(node, sympy.Abs):
        yield from _vanishing(node.args[0], variable)
    elif isinstance(node, sympy.log):
        yield from _vanishing(node.args[0] - 1, variable)
    elif node.is_Add and degree(node, variable) > 2 and _never_negative(node):
        yield from min((list(_vanishing(term, variable)) for term in node.args), key=len)
    else:
        yield node


def _critical(node: Basic, variable: Basic) -> Iterator[tuple[Basic, Roughness]]:
    """The expressions at whose zeros this node is rough."""
    if isinstance(node, (sympy.Abs, sympy.sign, sympy.Heaviside)):
        yield node.args[0], Roughness.KINK
    elif isinstance(node, (Relational, sympy.KroneckerDelta, sympy.Max, sympy.Min)):
        for one, other in combinations(node.args, 2):
            if isinstance(one, Expr) and not (one.is_infinite or other.is_infinite):
                yield one - other, Roughness.KINK
    elif node.is_Pow:
        smooth = node.exp.is_Integer and node.exp.p > 0
        yield node.base, Roughness.FEATURE if smooth else Roughness.SINGULARITY
    elif isinstance(node, (sympy.log, Log1p)):
        yield node.args[0] + int(isinstance(node, Log1p)), Roughness.SINGULARITY
    elif isinstance(node, (sympy.binomial, sympy.FallingFactorial)):
        yield node.args[0] - node.args[1], Roughness.FEATURE
    elif node == variable or (node.is_Add and degree(node, variable) <= 2):
        yield node, Roughness.FEATURE


def _candidates(expression: Basic, variable: Basic) -> dict[tuple[Basic, tuple[Any, ...]], Roughness]:
    found: dict[tuple[Basic, tuple[Any, ...]], Roughness] = {}

    def note(critical: Basic, roughness: Roughness, plates: tuple[Any, ...]) -> None:
        for part in _vanishing(critical, variable):
            found[part, plates] = max(roughness, found.get((part, plates), roughness))

    seen, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if node in seen or variable not in free(node) or isinstance(node, Requirement):
            continue
        seen.add(node)
        if isinstance(node, (Sum, Product, Loop, Integral)):
            body, limit = peel(node)
            index, *ends = limit
            pending += ends
            if isinstance(node, Integral):
                for critical, plates in _meetings(body, index, ends):
                    note(critical, Roughness.KINK, plates)
            for (part, plates), roughness in _candidates(body, variable).items():
                if index not in free(sympy.Tuple(part, *plates)):
                    note(part, roughness, plates)
                elif not isinstance(node, Integral) and not any(end.is_infinite for end in ends):
                    note(part, roughness, (limit, *plates))
            continue
        for critical, roughness in _critical(node, variable):
            note(critical, roughness, ())
        pending += node.args
    return found


def _meetings(body: Basic, variable: Basic, ends: list[Expr]) -> Iterator[tuple[Basic, tuple[Any, ...]]]:
    """Expressions that vanish where the kinks and ends of an inner integral meet, which is a kink of its value."""
    places = [end for end in ends if not end.is_infinite]
    kinks = [kink for kink, rough in _candidates(body, variable).items() if rough]
    for part, plates in sorted(kinks, key=lambda kink: (len(kink[1]), degree(kink[0], variable))):
        for meeting in (replace(part, {variable: place}) for place in places):
            if not meeting.has(sympy.zoo, sympy.nan, sympy.oo, -sympy.oo):
                yield meeting, plates
        if degree(part, variable) == 1 and not plates:
            at_zero, at_one = (replace(part, {variable: sympy.Integer(place)}) for place in (0, 1))
            if (slope := at_one - at_zero).is_Number and slope:
                places.append(-at_zero / slope)


def guards(expression: Basic, variable: Basic) -> list[Guard]:
    known = free(expression)
    return [
        Guard(formula(part, variable), degree(part, variable), roughness, plates)
        for (part, plates), roughness in _candidates(expression, variable).items()
        if free(part) <= known.union(plate[0] for plate in plates)
        and not any(variable in free(plate) for plate in plates)
    ]


@lru_cache(maxsize=1 << 12)
def phases(expression: Basic, variable: Basic) -> frozenset[Expr]:
    """The sizes of the arguments of periodic functions of the variable; in a loop, the largest."""
    if variable not in free(expression):
        return frozenset()
    if isinstance(expression, (Sum, Product, Loop, Integral)):
        body, limit = peel(expression)
        inner = phases(body, variable)
        is_finite_loop = not (isinstance(expression, Integral) or any(end.is_infinite for end in limit[1:]))
        indexed = {phase for phase in inner if limit[0] in free(phase)}
        return (inner - indexed).union(Largest(phase, limit) for phase in indexed if is_finite_loop)
    own = [sympy.Abs(expression.args[0], evaluate=False)] if isinstance(expression, TrigonometricFunction) else []
    return frozenset(own).union(*(phases(argument, variable) for argument in expression.args))


def components(expression: Expr, variable: Basic) -> list[Expr]:
    """The expression with one sum cut down to one of its terms, in each way that may uncover a peak.

    On the log scale the peak of a product shows from afar. A term of a sum hides under the other terms.
    """
    found: list[Expr] = []
    seen, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if node in seen or variable not in free(node):
            continue
        seen.add(node)
        if node.is_Add:
            found += [_swap(expression, node, term) for term in node.args if _may_peak(term, variable)]
        if node.is_Add or node.is_Mul:
            pending += node.args
        elif isinstance(node, Integral) or (node.is_Pow and not node.exp.is_negative):
            pending.append(node.args[0])
    return found[:MOST_COMPONENTS]


def _swap(expression: Basic, old: Basic, new: Basic) -> Basic:
    if isinstance(expression, Integral):
        return over(Integral, _swap(expression.args[0], old, new), *expression.args[1:])
    if expression != old and (expression.is_Mul or expression.is_Add):
        return expression.func(*(_swap(part, old, new) for part in expression.args), evaluate=False)
    if expression.is_Pow and not expression.exp.is_integer and expression.base.has(old):
        # One term of a positive sum may be negative.
        return sympy.Abs(_swap(expression.base, old, new), evaluate=False) ** expression.exp
    return replace(expression, {old: new})


def _may_peak(term: Basic, variable: Basic) -> bool:
    """Whether a term can have a narrow peak that no zero of a subexpression points to."""
    moving = [factor for factor in sympy.Mul.make_args(term) if variable in free(factor)]
    if len(moving) == 1 and isinstance(moving[0], (sympy.exp, sympy.log)):
        return degree(moving[0].args[0], variable) > 1
    return any(not _is_mild(factor, variable) for factor in moving)


def _is_mild(factor: Basic, variable: Basic) -> bool:
    base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
    return bool(exponent.is_Rational and abs(exponent) <= 4 and degree(base, variable) <= 2)
