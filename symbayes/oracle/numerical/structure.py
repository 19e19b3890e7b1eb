"""What an expression's form tells of where it may be rough: subexpressions whose zeros matter, phases, mixtures."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import sympy
from sympy import Basic, Expr, Integral, Product, Sum
from sympy.core.relational import Relational
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symbayes.lowering.definitions import peel
from symbayes.oracle.numerical.formulas import Formula, formula
from symbayes.oracle.program import is_iterative, iterates
from symbayes.special import Largest, Log1p, Requirement, Root, Undefined, free, kind_of, nodes, over, replace
from symbayes.special.sequences import Loop

MOST_COMPONENTS = 64
NOT_POLYNOMIAL = 1 << 30
MOST_BRANCHES = 16
FAR = sympy.Integer(2) ** 64


_CHOICES: dict[type, Callable[..., Any]] = {
    sympy.Abs: lambda x: (x, -x),
    sympy.Max: sympy.Tuple,
    sympy.Min: sympy.Tuple,
    sympy.Piecewise: lambda *pairs: [pair.args[0] for pair in pairs],
}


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


class System(NamedTuple):
    """Equations in a variable and in one fewer hidden ones, each with its limits. `far` ones are for an inner tail."""

    equations: tuple[Expr, ...]
    hidden: tuple[Any, ...] = ()
    far: bool = False
    is_pole: bool = False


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
    elif node.is_Add and degree(node, variable) > 2 and degree(above := _numerator(node, variable), variable) <= 2:
        yield from _vanishing(above, variable)
    elif (branches := _branches(node, variable)) != [node]:
        for branch in branches:
            yield from _vanishing(branch, variable)
    else:
        yield node


def _numerator(node: Basic, variable: Basic) -> Basic:
    """Of a rational function; any other expression as it is."""
    moving = [part for part in nodes(node) if part.args and variable in free(part)]
    is_rational = all(part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer) for part in moving)
    return node.as_numer_denom()[0] if is_rational and len(moving) < MOST_BRANCHES else node


def _branches(node: Basic, variable: Basic) -> list[Basic]:
    """Smooth expressions, one of which equals the node at each point; the node itself if they would be many."""
    if any(isinstance(part, (Sum, Product, Loop, Integral)) and variable in free(part) for part in nodes(node)):
        return [node]
    done: list[Basic] = []
    pending = [node]
    while pending and len(done) + len(pending) <= MOST_BRANCHES:
        whole = pending.pop()
        kink = next((part for part in nodes(whole) if kind_of(part) in _CHOICES and variable in free(part)), None)
        if kink is None:
            done.append(whole)
        else:
            pending += [replace(whole, {kink: choice}) for choice in _CHOICES[kind_of(kink)](*kink.args)]
    return [node] if pending or any(part.has(sympy.zoo, sympy.nan, Undefined) for part in done) else done


def _critical(node: Basic, variable: Basic) -> Iterator[tuple[Basic, Roughness]]:
    """The expressions at whose zeros this node is rough."""
    if isinstance(node, (sympy.Abs, sympy.sign, sympy.Heaviside)):
        yield node.args[0], Roughness.KINK
    elif isinstance(node, (Relational, sympy.KroneckerDelta, sympy.Max, sympy.Min)):
        for one, other in combinations(node.args, 2):
            if isinstance(one, Expr) and not (one.is_infinite or other.is_infinite):
                yield one - other, Roughness.KINK
    elif isinstance(node, (sympy.floor, sympy.ceiling, sympy.frac, sympy.Mod)):
        ratio = node.args[0] / node.args[1] if isinstance(node, sympy.Mod) else node.args[0]
        if not ratio.as_numer_denom()[0].is_integer:
            yield sympy.sin(sympy.pi * ratio, evaluate=False), Roughness.KINK
    elif isinstance(node, (sympy.tan, sympy.sec, sympy.cot, sympy.csc)):
        wave = sympy.cos if isinstance(node, (sympy.tan, sympy.sec)) else sympy.sin
        yield wave(node.args[0]), Roughness.SINGULARITY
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
                elif not isinstance(node, Integral) and (roughness == Roughness.KINK or not iterates(node)):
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


@lru_cache(maxsize=1 << 12)
def derivative(expression: Expr, variable: Basic, order: int) -> Expr:
    """Between its kinks."""
    if not order:
        return expression
    real = {x: sympy.Dummy(real=True) for x in free(expression) if isinstance(x, sympy.Symbol) and not x.is_real}
    slope = replace(derivative(expression, variable, order - 1), real).diff(real.get(variable, variable))
    jumps = {node: sympy.S.Zero for node in nodes(slope) if isinstance(node, sympy.DiracDelta)}
    return replace(slope, {**{new: old for old, new in real.items()}, **jumps})


def systems(expression: Basic, variable: Basic) -> list[System]:
    """Equations that hold where kinks of an inner integral turn back, meet each other or meet its ends.

    Only there can a region of the inner variables begin or end. `_meetings` has the cases that need no search.
    """
    if variable not in free(expression) or isinstance(expression, (Requirement, Root)):
        return []
    if not isinstance(expression, Integral):
        return [system for argument in expression.args for system in systems(argument, variable)]
    body, (inner, *ends) = peel(expression)
    limit = inner, *ends
    parts = {
        part: rough for (part, plates), rough in _candidates(body, inner).items() if not (plates or is_iterative(part))
    }
    kinks = [System((part,)) for part, roughness in parts.items() if roughness == Roughness.KINK]
    kinks += [system for system in systems(body, inner) if not system.far]
    found = [
        System((part, derivative(part, inner, 1)), (limit,), is_pole=True)
        for part, roughness in parts.items()
        if roughness == Roughness.SINGULARITY and degree(part, inner) > 1 and variable in free(part)
    ]
    for kink in kinks:
        unknowns = [inner, *(hidden[0] for hidden in kink.hidden)]
        jacobian = sympy.Matrix([[derivative(f, x, 1) for x in unknowns] for f in kink.equations])
        turn = jacobian.det(method="laplace") if kink.hidden else jacobian[0]
        if inner in free(turn) or kink.hidden:
            found.append(System((*kink.equations, turn), (limit, *kink.hidden)))
        for end, side in zip(ends, (-1, 1), strict=True):
            at_end = tuple(replace(f, {inner: end}) for f in kink.equations) if not end.is_infinite else ()
            if not at_end or any(f.has(sympy.zoo, sympy.nan, sympy.oo, -sympy.oo) for f in at_end):
                near = side * FAR if end.is_infinite else end - side / FAR
                if kink.hidden or degree(kink.equations[0], variable) > 1:
                    found.append(System(tuple(replace(f, {inner: near}) for f in kink.equations), kink.hidden, True))
            elif kink.hidden:
                found.append(System(at_end, kink.hidden))
    for one, other in combinations(kinks, 2):
        if one.hidden or other.hidden or not any(derivative(x.equations[0], inner, 1).is_Number for x in (one, other)):
            names = {hidden[0]: sympy.Dummy(real=True) for hidden in other.hidden}
            equations = (*one.equations, *(replace(f, names) for f in other.equations))
            found.append(System(equations, (limit, *one.hidden, *((names[h[0]], *h[1:]) for h in other.hidden))))
    found += [system for system in systems(body, variable) if inner not in free(sympy.Tuple(*system.equations))]
    return [system for system in found if variable in free(sympy.Tuple(*system.equations))]


def inner_limits(expression: Basic, variable: Basic) -> list[Any]:
    """The limits of the integrals and series that depend on the variable, one for each of their own variables."""
    if variable not in free(expression) or isinstance(expression, (Requirement, Root)):
        return []
    if isinstance(expression, (Integral, Sum)) and iterates(expression):
        body, limit = peel(expression)
        found = [limit, *inner_limits(body, variable), *inner_limits(body, limit[0])]
    else:
        found = [limit for argument in expression.args for limit in inner_limits(argument, variable)]
    return list(dict.fromkeys(found))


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
