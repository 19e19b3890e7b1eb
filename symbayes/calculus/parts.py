"""Cuts a kernel into parts on each of which one variable is a point, or runs over one plain range."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import replace as updated
from math import prod

import sympy
from sympy import And, Basic, Eq, Expr, Or, S, oo
from sympy.core.relational import Relational

from symbayes.algebra import tidy
from symbayes.calculus.conditions import MIRRORED, simplified
from symbayes.calculus.factors.kernel import Constraint, Kernel
from symbayes.calculus.inversion import is_bound, isolated, levelling, roots
from symbayes.calculus.nodes import Alternatives, Dirac, choices, first_split, is_count, negation, relation, surface
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import extreme
from symbayes.errors import UnsupportedError
from symbayes.special import cases, free, is_infinite, replace

MOST_ALTERNATIVES = 64
MOST_PARTS = 512
MOST_LISTED = 12


class Unsolvable(UnsupportedError):
    """This variable cannot be eliminated now, not even by quadrature."""


@dataclass(frozen=True)
class Part:
    """`kernel` with the variable between `lower` and `upper`, both included.

    Its constraints are on other symbols, except for any that could not be solved for the variable.
    """

    kernel: Kernel
    lower: Expr
    upper: Expr
    scope: Scope
    """Knows the range and the constraints."""
    outer: Scope
    """Knows neither."""
    is_point: bool = False
    """The variable equals `lower`, and is gone from the kernel."""

    def assuming(self, *conditions: Basic) -> Part:
        return updated(self, scope=self.scope.assuming(*conditions), outer=self.outer.assuming(*conditions))


def implied(variable: Basic) -> list[Basic]:
    """The bounds that a symbol's own assumptions state, which SymPy drops from conditions."""
    if variable.is_nonnegative:
        return [relation(variable, ">" if variable.is_positive else ">=")]
    return [relation(variable, "<" if variable.is_negative else "<=")] if variable.is_nonpositive else []


def parts(kernel: Kernel, variable: Basic, scope: Scope) -> list[Part]:
    """A variable is discrete exactly where its symbol is an integer."""
    found = []
    for term in _terms(kernel, variable, scope):
        pinned = _pinned(term, variable, scope)
        found += _ranges(term, variable, scope) if pinned is None else pinned
        if len(found) > MOST_PARTS:
            raise Unsolvable(f"the law of {variable} has more than {MOST_PARTS} mixture terms")
    return found


def _terms(kernel: Kernel, variable: Basic, scope: Scope) -> Iterator[Kernel]:
    """Multiplies out sums of densities. Past MOST_ALTERNATIVES terms, those without atoms stay sums."""
    for base, plates in kernel.powers:
        if (
            isinstance(base, Dirac)
            and not plates
            and (sides := first_split(base, frozenset((variable,)), _has_branches))
        ):
            for when, atom in sides:
                if side := (kernel.without((base, ())) * Kernel({(atom, ()): S.One})).where(when, scope=scope):
                    yield from _terms(side, variable, scope)
            return
    sums = [
        key
        for key, exponent in kernel.powers.items()
        if isinstance(key[0], Alternatives)
        and not key[1]
        and variable in free(key[0])
        and exponent.is_Integer
        and exponent > 0
    ]
    if prod(len(key[0].args) ** int(kernel.powers[key]) for key in sums) > MOST_ALTERNATIVES:
        sums = [key for key in sums if key[0].has(Dirac, Eq)]
    if not sums:
        yield kernel
        return
    rest, inner = kernel / Kernel({sums[0]: S.One}), scope.assuming(*kernel.conditions)
    for term in sums[0][0].args:
        if product := rest * Kernel.signed(term, inner):
            yield from _terms(product, variable, scope)


def _has_branches(node: Basic) -> bool:
    return isinstance(node, (sympy.Piecewise, sympy.Max, sympy.Min))


def at_point(kernel: Kernel, variable: Basic, value: Expr, scope: Scope) -> list[Part]:
    """The kernel with the variable set to the value, unless it is 0 there."""
    if value.is_number and _is_ruled_out(kernel, variable, value, scope):
        return []
    rules = [replace(bound, {variable: value}) for bound in implied(variable)]
    if variable.is_integer and not value.is_integer:
        rules.append(relation(value, "==", sympy.floor(value)))
    kernel = kernel.substitute({variable: value}, scope).where(*rules, scope=scope)
    return [Part(kernel, value, value, scope.assuming(*kernel.conditions), scope, is_point=True)] if kernel else []


def _is_ruled_out(kernel: Kernel, variable: Basic, value: Expr, scope: Scope) -> bool:
    """Where one constraint fails, a factor or another constraint may have no meaning, as x < 1/y has none at y = 0."""
    own = tuple((c, plates) for c, plates in kernel.constraints if not plates and variable in free(c))
    there = scope.facts.assuming(relation(variable, "==", value))
    return any(there.holds(c) is False for c, _ in own) or not Kernel({}, own).substitute({variable: value}, scope)


def _listed(kernel: Kernel, variable: Basic, scope: Scope) -> list[Part] | None:
    """A count with few values, one by one, where solving for it would round a continuous unknown."""
    own = [condition for condition, plates in kernel.constraints if not plates and variable in free(condition)]
    if is_count(Basic(*own), scope.unknowns):
        return None
    bounds = [c for c in (*own, *implied(variable)) if is_bound(c, variable) and c.rhs.is_Integer]
    lower = max((c.rhs for c in bounds if ">" in c.rel_op), default=-oo)
    upper = min((c.rhs for c in bounds if "<" in c.rel_op), default=oo)
    if upper - lower > MOST_LISTED:
        return None
    return [part for value in range(lower, upper + 1) for part in at_point(kernel, variable, S(value), scope)]


def _pinned(kernel: Kernel, variable: Basic, scope: Scope) -> list[Part] | None:
    """The parts where an atom or an equation fixes the variable; None where there is neither."""
    atoms = [key for key in kernel.powers if isinstance(key[0], Dirac) and variable in free(key[0])]
    if any(base.has(S.NaN, S.ComplexInfinity) for base, _ in atoms):
        return []  # The quantity divides by 0 here, which a sound question gives no probability.
    if any(plates for _, plates in atoms):
        raise Unsolvable(f"{variable} is fixed by several observed quantities at once")
    facts = scope.facts.assuming(*kernel.conditions)
    if variable.is_integer:
        for constraint in kernel.constraints:
            condition, plates = constraint
            if isinstance(condition, Eq) and not plates and variable in free(condition):
                rest = Kernel(kernel.powers, tuple(c for c in kernel.constraints if c != constraint), kernel.sign)
                gap = condition.lhs - condition.rhs
                found = None if levelling(gap, variable, scope.facts) else roots(gap, variable, scope.facts)
                if found is not None:
                    return [p for x, c in found for p in at_point(rest.where(c, scope=scope), variable, x, scope)]
        return _listed(kernel, variable, scope)
    for key in sorted(atoms, key=lambda key: len(free(key[0]) & scope.unknowns)):
        gap = key[0].args[0]
        if (found := roots(gap, variable, facts)) is None:
            continue
        points = []
        for value, condition in found:
            for part in at_point(kernel.without(key).where(condition, scope=scope), variable, value, scope):
                slope = tidy(part.scope.facts.refine(replace(gap.diff(variable), {variable: value})))
                stretched = part.kernel / Kernel.of(sympy.Abs(slope, evaluate=slope.is_Number), part.scope)
                points.append(Part(stretched, value, value, part.scope, scope, is_point=True))
        return points
    if atoms:
        raise Unsolvable(f"no rule solves {atoms[0][0].args[0]} = 0 for {variable}")
    return None


@dataclass(frozen=True)
class _Region:
    scope: Scope
    lowers: tuple[Expr, ...] = (-oo,)
    uppers: tuple[Expr, ...] = (oo,)
    others: tuple[Constraint, ...] = ()


def _ranges(kernel: Kernel, variable: Basic, scope: Scope) -> list[Part]:
    pending = [*kernel.constraints, *((bound, ()) for bound in implied(variable))]
    # Plain bounds go first: they decide the signs that the other conditions need.
    pending.sort(key=lambda constraint: variable in free(constraint[0]) and not is_bound(constraint[0], variable))
    found = []
    for region in _regions(pending, _Region(scope), variable):
        outer = scope.assuming(*(condition for condition, _ in region.others if variable not in free(condition)))
        lower, upper = outer.facts.largest(*region.lowers), outer.facts.smallest(*region.uppers)
        operator = "<=" if variable.is_integer else "<"
        lows, highs = (
            end.args if isinstance(end, kind) else (end,) for end, kind in ((lower, sympy.Max), (upper, sympy.Min))
        )
        filled = [relation(low, operator, high) for low in lows for high in highs]
        if body := Kernel(kernel.powers, region.others, kernel.sign).where(*filled, scope=outer):
            inside = [
                *(relation(low, operator, variable) for low in lows),
                *(relation(variable, operator, high) for high in highs),
            ]
            found.append(Part(body, lower, upper, scope.assuming(*body.conditions, *inside), scope))
    return found


def _regions(pending: list[Constraint], region: _Region, variable: Basic) -> Iterator[_Region]:
    """Disjoint regions whose union is where all the pending constraints hold."""
    if not pending:
        yield region
        return
    (condition, plates), rest = pending[0], pending[1:]
    scope = region.scope
    if not is_bound(condition, variable):
        condition = simplified(condition, scope.facts)
    if (
        isinstance(condition, Relational)
        and variable in free(condition)
        and condition.rel_op in ("==", "!=")
        and not variable.is_integer
        and not any(
            choices(node) or isinstance(node, (sympy.floor, sympy.ceiling))
            for node in surface(condition, frozenset((variable,)))
        )
        and not levelling(condition.lhs - condition.rhs, variable, scope.facts)
    ):
        condition = S(condition.rel_op == "!=")
    if condition is S.true or isinstance(condition, And):
        yield from _regions([*((part, plates) for part in condition.args), *rest], region, variable)
    elif condition is S.false and not plates:
        return
    elif bounded := _with_bound(condition, plates, region, variable):
        yield from _regions(rest, bounded, variable)
    elif isinstance(condition, Or) and not plates and variable in free(condition):
        options = sorted(condition.args, key=lambda option: variable in free(option))
        for k, option in enumerate(options):
            disjoint = [(part, ()) for part in (*map(negation, options[:k]), option)]
            yield from _regions([*disjoint, *rest], region, variable)
    elif (
        variable in free(condition)
        and isinstance(condition, Relational)
        and _usable(step := isolated(condition, variable, scope.facts), plates)
    ):
        yield from _regions([(step, plates), *rest], region, variable)
    else:
        kept = _Region(scope.assuming(condition), region.lowers, region.uppers, (*region.others, (condition, plates)))
        yield from _regions(rest, kept, variable)


def _usable(step: Basic | None, plates: tuple) -> bool:
    """A case distinction under a plate would multiply the regions without end."""
    return step is not None and not (plates and isinstance(step, Or))


def _with_bound(condition: Basic, plates: tuple, region: _Region, variable: Basic) -> _Region | None:
    """The region narrowed by a bound, or by one that applies only to some members of a plate."""
    excused: Basic = S.false
    if plates and isinstance(condition, Or):
        varying = [part for part in condition.args if variable in free(part)]
        if len(varying) != 1:
            return None
        excused, condition = Or(*(part for part in condition.args if part not in varying)), varying[0]
    if isinstance(condition, Relational) and condition.rhs == variable:
        condition = relation(variable, MIRRORED[condition.rel_op], condition.lhs)
    if not is_bound(condition, variable) or condition.rel_op in ("==", "!="):
        return None
    value, below, strict = condition.rhs, ">" in condition.rel_op, "=" not in condition.rel_op
    if variable.is_integer and not is_infinite(value):
        rounded = sympy.floor if below == strict else sympy.ceiling
        value = rounded(value) + strict * (1 if below else -1)
    kind = sympy.Max if below else sympy.Min
    ends = value.args if isinstance(value, kind) else (value,)
    ends = [extreme(cases((-oo if below else oo, excused), (end, True)), plates, below, region.scope) for end in ends]
    sharp = (">" if below else "<") + ("=" if variable.is_integer else "")
    scope = region.scope.assuming(*(relation(variable, sharp, end) for end in ends))
    lowers, uppers = ((*region.lowers, *ends), region.uppers) if below else (region.lowers, (*region.uppers, *ends))
    return _Region(scope, lowers, uppers, region.others)
