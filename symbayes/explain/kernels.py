"""Kernels, written out as an author would."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sympy import Add, Basic, Expr, Mul, S, exp, oo

from symbayes.algebra import collect, is_zero, tidy, without
from symbayes.algebra.matrices.forms import over_plates
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.nodes import relation
from symbayes.calculus.products import polished
from symbayes.calculus.scope import Scope
from symbayes.calculus.steps import Factors, Terms
from symbayes.calculus.sums import summed
from symbayes.special import free, replace
from symbayes.special.matrices import has_matrix

Range = tuple[Expr, Expr]


def product_of(factors: Iterable[Basic]) -> Basic:
    kept = [factor for factor in factors if factor != 1]
    return Factors(*kept) if len(kept) > 1 else kept[0] if kept else S.One


def sum_of(terms: Iterable[Basic]) -> Basic:
    kept = [term for term in terms if term != 0]
    return Terms(*kept) if len(kept) > 1 else kept[0] if kept else S.Zero


def written(kernel: Kernel, scope: Scope) -> Expr:
    """The product, with sums in its exponents. Only the constraints that hold over a plate stay in it."""

    def by_terms(exponent: Expr) -> Expr:
        return Add(*(termwise(tidy(term), only_brackets=True) for term in uncancelled(Add.make_args(exponent))))

    powers = {key: (by_terms if key[0] is EULER else tidy)(e) for key, e in kernel.collapsed(scope).powers.items()}
    return Kernel(powers, tuple(c for c in kernel.constraints if c[1]), kernel.sign).expression(scope)


def uncancelled(terms: Sequence[Expr]) -> list[Expr]:
    """Without pairs such as (a − x)² and −(x − a)²."""
    kept: list[Expr] = []
    for term in terms:
        twins = (other for other in kept if free(other) == free(term) and not has_matrix(term))
        if (twin := next((other for other in twins if is_zero(term + other)), None)) is None:
            kept.append(term)
        else:
            kept.remove(twin)
    return kept


def domain_of(kernel: Kernel, unknowns: Iterable[Basic] = ()) -> tuple[Basic, ...]:
    """The constraints under no plate, with the bounds that the unknowns' symbols leave unsaid."""
    stated = [condition for condition, plates in kernel.constraints if not plates]
    for unknown in unknowns:
        if unknown.is_nonnegative and not any(
            c.is_Relational and c.rel_op[0] in "<>" and c.gts == unknown for c in stated
        ):
            tops = [c for c in stated if c.is_Relational and c.rel_op[0] in "<>" and c.lts == unknown]
            lowest = S.One if unknown.is_integer and unknown.is_positive else S.Zero
            bound = between(unknown, (lowest, tops[0].gts if tops else oo), not unknown.is_positive)[0]
            stated.insert(stated.index(tops[0]) if tops else len(stated), bound)
    return tuple(stated)


def closed_form(kernel: Kernel, scope: Scope) -> Expr:
    value = polished(scope.facts.refine(kernel.unconstrained().expression(scope)))
    return replace(value, {f: exp(termwise(f.args[0])) for f in Mul.make_args(value) if isinstance(f, exp)})


def constant_first(kernel: Kernel, symbols: Iterable[Basic], scope: Scope) -> Basic:
    varying, constant = kernel.collapsed(scope).split(*symbols)
    plated = Kernel(constraints=tuple(c for c in constant.constraints if c[1]))
    return product_of([closed_form(constant, scope), written(varying * plated, scope)])


def squares_kept(kernel: Kernel, symbols: Iterable[Basic], scope: Scope) -> Kernel:
    """Σⱼ wⱼ(yⱼ − μ)² stays a sum of squares, wherever carrying the sum inwards would multiply the square out."""
    parts = [kernel]
    for (base, plates), exponent in kernel.powers.items():
        for term in Add.make_args(exponent) if base is EULER and plates else ():
            squared = [x for x in symbols if is_square(term, x)]
            opened = Add.make_args(summed(term, plates, scope)) if squared else ()
            if any(x in free(part) and not is_square(part, x) for part in opened for x in squared):
                parts.append(Kernel({(EULER, plates): -term, (EULER, ()): over_plates(term, plates)}))
    return Kernel.product(parts)


def termwise(value: Basic, only_brackets: bool = False) -> Basic:
    """(A + τ²B)/τ² as A/τ² + B: a quotient is taken apart where a term then cancels a factor below it."""
    totals = [factor for factor in value.args if factor.is_Add] if value.is_Mul and not value.is_Matrix else []
    if len(totals) != 1:
        return value
    rest = without(value, *totals)
    below = {1 / f for f in Mul.make_args(rest) if f.is_Pow and f.exp.is_negative}
    below = {f for f in below if f.is_Add or not only_brackets}
    is_cancelled = any(below.intersection(Mul.make_args(term)) for term in totals[0].args)
    return Add(*(term * rest for term in totals[0].args)) if is_cancelled else value


def gathered(kernel: Kernel, variable: Basic, scope: Scope) -> tuple[Kernel, Kernel]:
    """The factors in the variable, with each of its statistics standing once in the exponent; and the other factors."""
    varying, constant = kernel.collapsed(scope).split(variable)
    exponent = varying.powers.get((EULER, ()), S.Zero)
    if has_matrix(exponent) or any(is_square(term, variable) for term in Add.make_args(exponent)):
        return varying, constant
    found = collect(exponent, frozenset((variable,)))
    offset = found.pop(S.One, S.Zero)
    terms = Add(*(tidy(coefficient) * statistic for statistic, coefficient in found.items()))
    return varying.without((EULER, ())) * Kernel({(EULER, ()): terms}), constant * Kernel({(EULER, ()): offset})


def is_square(term: Expr, variable: Basic) -> bool:
    """Whether the variable stands inside a squared bracket."""
    return any(f.is_Pow and f.exp == 2 and f.base.is_Add and variable in free(f) for f in Mul.make_args(term))


def between(variable: Basic, ends: Range, closed: bool = False) -> tuple[Basic, ...]:
    sign = "<=" if closed or variable.is_integer else "<"
    lower, upper = ends
    below = [relation(lower, sign, variable) if upper is not oo else relation(variable, sign.replace("<", ">"), lower)]
    return (*(below if lower is not -oo else ()), *([relation(variable, sign, upper)] if upper is not oo else ()))
