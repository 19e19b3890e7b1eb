"""The expectation of any function of one variable, under a kernel and its normaliser."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import replace as updated
from math import comb

import sympy
from sympy import Add, And, Basic, Derivative, Dummy, Expr, Integral, Max, Min, Mul, S, Subs, Sum, Tuple, exp, log, oo

from symbayes.algebra import coefficients, collect, linear, tidy, without
from symbayes.calculus.conditions import positive
from symbayes.calculus.existence import NO_EXPECTATION, added, has_guard, is_exception, unguarded
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.knots import knots_of
from symbayes.calculus.nodes import (
    Alternatives,
    Dirac,
    as_plain_sums,
    choices,
    dimensions,
    first_split,
    is_count,
    ranges,
    relation,
    restricted,
    surface,
)
from symbayes.calculus.parts import Part, parts
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade, Piece, Solver, within_range
from symbayes.special import Either, Generic, cases, free, nodes, over, replace

MOST_TERMS_SPLIT_TOGETHER = 2
MOST_VALUES_LISTED = 6


@dataclass(frozen=True)
class Measure:
    solver: Solver
    kernel: Kernel
    normaliser: Kernel
    scope: Scope
    """Holds wherever the kernel has mass, and says nothing of the variable."""
    numeric: bool = False
    """The normaliser is an integral, so that no search for closed forms is worth its time."""

    @property
    def variable(self) -> Basic:
        return self.solver.variable

    def average(self, weight: Expr) -> Expr:
        """E(weight). A term that may diverge comes as a `Generic` whose exception is ±∞."""
        if self.variable not in free(weight):
            return weight
        if (points := self._few_values(weight)) is not None:
            return added([self._over(point, weight) for point in points], self.scope)
        terms = []
        for condition, value in self._branches(self._with_zeros_apart(weight)):
            for divisor, rest in self._cancelled(value):
                if kernel := (self.kernel * divisor).where(condition, scope=self.scope):
                    terms += [self._over(part, rest) for part in parts(kernel, self.variable, self.scope)]
        return added(terms, self.scope)

    def _few_values(self, weight: Expr) -> list[Part] | None:
        """Each value of a short count, where solving a condition for it would put floor(1/t) in a range."""
        x = self.variable
        if not x.is_integer or any(isinstance(b, (Alternatives, Integral, Sum)) for b, _ in self.kernel.powers):
            return None
        tests = (node for node in surface(weight, frozenset((x,))) if node.is_Relational)
        if all(_is_shift(test.lhs - test.rhs, x, self.scope) for test in tests):
            return None
        found = parts(self.kernel, x, self.scope)
        widths = [part.upper - part.lower for part in found]
        if not all(width.is_Integer and width < MOST_VALUES_LISTED for width in widths):
            return None
        return [point for part in found for point in ([part] if part.is_point else self.solver.points(part))]

    def _with_zeros_apart(self, weight: Expr) -> Expr:
        """The binomial coefficient of counts is 0 where its gamma functions have a pole."""
        found = (node for node in surface(weight, frozenset((self.variable,))) if isinstance(node, sympy.binomial))
        counts = (node for node in found if node.args[0].is_nonnegative and all(n.is_integer for n in node.args))
        return replace(weight, {n: cases((n, relation(n.args[0], ">=", n.args[1])), (0, True)) for n in counts})

    def _cancelled(self, weight: Expr) -> list[tuple[Kernel, Expr]]:
        """The weight as a sum of kernel × rest, where each kernel cancels an earlier normaliser in this one.

        An atom that an earlier step left in the weight goes into the kernel too, where it pins the variable down.
        """
        sums = [
            base
            for base, plates in self.kernel.powers
            if isinstance(base, (Alternatives, Integral, Sum)) and not plates
        ]
        atoms = [node for node in surface(weight, frozenset((self.variable,))) if isinstance(node, Dirac)]
        marks = {Dummy("z", positive=True): base for base in (*sums, *atoms)}
        terms = collect(replace(weight, {base: mark for mark, base in marks.items()}), frozenset(marks))
        found = []
        for function, coefficient in terms.items():
            powers = {mark: order for mark, order in function.as_powers_dict().items() if mark in marks}
            rest = replace(function / Mul(*(mark**order for mark, order in powers.items())), marks)
            found.append((Kernel({(marks[mark], ()): order for mark, order in powers.items()}), rest * coefficient))
        return found

    def share(
        self, kernel: Kernel, factor: Expr = S.One, convergence: tuple[Expr, ...] = (), weight: Expr = S.One
    ) -> Expr:
        """factor × kernel / normaliser. Where the integral diverges it is infinite, unless its weight is 0."""
        value = factor * (kernel.unconstrained() / self.normaliser).expression(self.scope)
        finite = self.scope.facts.refine(And(*map(positive, convergence)))
        open_constraints = tuple(c for c in kernel.constraints if not self.scope.facts.holds(c[0]))
        plated = Kernel(constraints=tuple(c for c in open_constraints if c[1])).expression(self.scope)
        region = And(*(condition for condition, plates in open_constraints if not plates))
        return cases((plated * Generic(value, finite, kernel.sign * weight * oo), region), (0, True))

    def _branches(self, weight: Expr) -> Iterator[tuple[Basic, Expr]]:
        """The weight on each side of its kinks and jumps; sides on which it is 0 are left out."""
        variables = frozenset((self.variable,))
        branching = [term for term in Add.make_args(weight) if any(map(choices, surface(term, variables)))]
        if len(branching) > MOST_TERMS_SPLIT_TOGETHER:
            # Together, k terms would make 2ᵏ cases.
            yield from (branch for term in weight.args for branch in self._branches(term))
            return
        if (sides := first_split(weight, variables)) is None:
            yield from [(S.true, weight)] if weight != 0 else []
            return
        for when, value in sides:
            if self.scope.facts.holds(when) is not False:
                yield from ((And(when, inner), part) for inner, part in self._branches(value))

    def _over(self, part: Part, weight: Expr) -> Expr:
        x = self.variable
        if part.is_point:
            # The atom may lie in a branch that only some constants reach, and have no value there.
            value = replace(weight, {x: part.lower})
            return self.share(part.kernel, NO_EXPECTATION if value.has(S.ImaginaryUnit) else value)
        if x.is_integer and part.upper - part.lower in (0, 1):
            return Add(*(self._over(piece.part, weight) for piece in self.solver.closed(part) or ()))
        if not self.numeric and (value := self._between_knots(part, weight)) is not None:
            return value
        for end in (end for end in (part.lower, part.upper) if weight.has(log) and isinstance(end, (Max, Min))):
            if 0 in end.args and not self.scope.varies(end):
                # x·log(x) has a value at 0 only as a limit.
                sides = (within_range(part.kernel, part, x).where(c, scope=part.outer) for c, _ in choices(end) or ())
                halves = [half for side in sides if side for half in parts(side, x, part.outer)]
                if not any(end in (half.lower, half.upper) for half in halves):
                    return added([self._over(half, weight) for half in halves], self.scope)
        bases = {base for base, _ in part.kernel.powers}
        closed, left = [], []
        for function, coefficient in collect(self._prepared(weight, part, bases), frozenset((x,))).items():
            if not self.numeric and (value := self._closed(part, function)) is not None:
                closed.append(_scaled(coefficient, value))
            else:
                left.append((function, coefficient))
        if len(closed) + len(left) > 1 and any(map(has_guard, closed)) and (left or not coefficients(weight, x)):
            # Terms may diverge apart, as 1/x and exp(−x)/x do at 0, where their difference does not.
            formula, existence = unguarded(Add(*closed), self.scope)
            if left or not self.scope.facts.holds(existence.defined):
                apart = Add(formula, *self._standing(part, left))
                return Generic(apart, existence.finite, Add(*self._standing(part, [(weight, S.One)])))
        is_whole = not closed and not any(isinstance(f, Integral) for term, _ in left for f in Mul.make_args(term))
        return added([*closed, *self._standing(part, [(weight, S.One)] if is_whole else left)], self.scope)

    def _between_knots(self, part: Part, weight: Expr) -> Expr | None:
        x = self.variable
        if (knots := knots_of(part, x)) is None or free(weight) & self.scope.unknowns - {x}:
            return None
        inner = Add(*(self._over(stretch, weight) for stretch in knots.stretches))
        if dimensions(inner) or has_guard(inner):
            return None
        tails = [
            tail for kernel in knots.tails if kernel for tail in parts(within_range(kernel, part, x), x, part.outer)
        ]
        total = added([knots.total(inner), *(self._over(tail, weight) for tail in tails)], self.scope)
        if has_guard(total) or part.scope.facts.direction(weight):
            return total
        # Symmetric data cancel the terms exactly, which only the integral's symmetry can show.
        return Either(total, Add(*self._standing(part, [(weight, S.One)])))

    def _standing(self, part: Part, terms: list[tuple[Expr, Expr]]) -> Iterator[Expr]:
        """Integrals for terms, each a function with its coefficient. An inner integral joins the one round it."""
        groups = defaultdict(list)
        for function, coefficient in terms:
            joined = [f for f in Mul.make_args(function) if isinstance(f, Integral) and self.variable in free(f)]
            groups[Mul(*joined)].append(coefficient * without(function, *joined))
        for joined_factors, weights in groups.items():
            powers = [factor.as_base_exp() for factor in Mul.make_args(joined_factors) if factor != 1]
            kernel = Kernel.product([part.kernel, *(Kernel({(base, ()): order}) for base, order in powers)])
            outside, inside = Add(*weights).as_independent(self.variable, as_Add=False)
            value = self.share(self.solver.numeric(updated(part, kernel=kernel), inside).normaliser, outside)
            # The integral may diverge over a component of a mixture that has no weight, or beside a factor of 0.
            is_present = self.scope.varies(mixing := self._mixing_weight(part)) or mixing == 1
            has_pole = any(node.is_Pow and node.exp.is_negative for node in nodes(inside))
            if has_pole and not self.scope.varies(outside) and 0 in self.scope.facts.signs(outside):
                value = Generic(value, relation(outside, "!="), 0)
            yield value if is_present else Generic(value, relation(mixing, "!="), 0)

    def _prepared(self, weight: Expr, part: Part, bases: set[Expr]) -> Expr:
        """The weight with logarithms of products as sums, and without guards against cancellation."""
        if self.numeric:
            return weight
        variables, swaps = frozenset((self.variable,)), {}
        for node in surface(weight, variables):
            if isinstance(node, log):
                powers = Kernel.of(node.args[0], part.scope).powers
                if all(part.scope.facts.positive(base) and not plates for base, plates in powers):
                    swaps[node] = Add(*(e if base is EULER else e * log(base) for (base, _), e in powers.items()))
            elif isinstance(node, Either) and node not in bases:
                swaps[node] = as_plain_sums(node, variables)
        return replace(weight, swaps)

    def _closed(self, part: Part, function: Expr) -> Expr | None:
        """The part's share of E(function), where no integral is left in it."""
        x, facts = self.variable, part.scope.facts
        degree, sign, absorbed, signed = 0, 1, [], {}
        for factor in Mul.make_args(function):
            base, order = factor.as_base_exp()
            whole_power = order.is_Integer and order > 0
            if base == x and whole_power:
                degree = int(order)
            elif not isinstance(base, log) and (direction := facts.direction(factor)):
                sign *= direction
                absorbed.append(direction * factor)
            elif isinstance(factor, Sum) and not dimensions(factor) and x not in free(Tuple(*factor.limits)):
                return self._under_sum(part, function / factor, factor)
            elif whole_power:
                signed[base] = int(order)
            else:
                return None
        kernel = part.kernel * Kernel.of(Mul(*absorbed), part.scope) * Kernel(sign=sign)
        part, changed = updated(part, kernel=kernel), any(x in free(factor) for factor in absorbed)
        routes = (
            (self._absorbing, self._by_moments)
            if changed or signed
            else (self._by_moments, self._from_root, self._absorbing)
        )
        for route in (*routes, self._tilting, self._from_lower_end, self._on_each_side):
            if (value := route(part, degree, signed)) is not None:
                return value
        return None

    def _pieces(self, part: Part) -> list[Piece] | None:
        found = self.solver.closed(part)
        return None if found is None or any(piece.grade is Grade.NUMERIC for piece in found) else found

    def _by_moments(self, part: Part, degree: int, signed: dict[Expr, int]) -> Expr | None:
        if signed or (found := self._pieces(part)) is None:
            return None
        if not degree:
            return Add(*map(self._mass, found))
        laws = [piece.law for piece in found if piece.law is not None]
        if len(laws) < len(found) or not all(
            self.scope.facts.positive(g) for piece in found for g in piece.convergence
        ):
            return None
        moments = [
            tidy(piece.part.scope.facts.refine(law.moment(degree))) for law, piece in zip(laws, found, strict=True)
        ]
        if any(map(dimensions, moments)):
            return None
        return Add(*(self.share(piece.normaliser, moment) for piece, moment in zip(found, moments, strict=True)))

    def _mass(self, piece: Piece) -> Expr:
        """Where a coefficient is 0, as z in exp(−x − zx²), the rule's condition fails and the rest may yet converge."""
        part = piece.part
        value = self.share(piece.normaliser, S.One, piece.convergence, self._mixing_weight(part))
        if piece.shape is None or (piece.grade is Grade.NAMED and len(piece.shape.statistics) < 2):
            return value
        doubts = [gap for gap in piece.convergence if not self.scope.facts.positive(gap)]
        for statistic, coefficient in piece.shape.statistics.items():
            is_discrete = is_count(coefficient, self.scope.unknowns)
            if is_discrete and any(tidy(gap / coefficient).is_number for gap in doubts):
                kernel = part.kernel * Kernel({(EULER, ()): -coefficient * statistic})
                rest = self._over(updated(part, kernel=kernel), S.One)
                if not is_exception((restricted(rest) or (rest,))[0]):
                    value = Generic(value, relation(coefficient, "!="), rest)
        return value

    def _mixing_weight(self, part: Part) -> Expr:
        """The factors of a mixture's term that may be 0."""
        own = (key for key, order in part.kernel.powers.items() if order.is_positive and key not in self.kernel.powers)
        bases = [base for base, plates in own if not plates and base is not EULER and self.variable not in free(base)]
        return Mul(*(sympy.Abs(base, evaluate=False) for base in bases if not self.scope.facts.positive(base)))

    def _absorbing(self, part: Part, degree: int, signed: dict[Expr, int]) -> Expr | None:
        """A power of a variable of one sign is one more factor of the kernel."""
        if not degree or (direction := part.scope.facts.direction(self.variable)) is None:
            return None
        factor = Kernel({(direction * self.variable, ()): S(degree)}, sign=direction**degree)
        wider = updated(part, kernel=part.kernel * factor)
        return self._tilting(wider, 0, signed) if signed else self._by_moments(wider, 0, signed)

    def _on_each_side(self, part: Part, degree: int, signed: dict[Expr, int]) -> Expr | None:
        """A power of a variable that changes sign is absorbed on each side of 0."""
        x = self.variable
        if signed or not degree or x.is_integer or part.scope.facts.direction(x):
            return None
        sides = (within_range(part.kernel, part, x).where(relation(x, side), scope=part.outer) for side in "<>")
        halves = [self._absorbing(half, degree, {}) for side in sides for half in parts(side, x, part.outer)]
        return None if None in halves else added(halves, self.scope)

    def _from_root(self, part: Part, degree: int, signed: dict[Expr, int]) -> Expr | None:
        """Where the kernel has one linear factor, expands the power in that factor."""
        lines = [line for base, _ in part.kernel.powers if (line := linear(base, self.variable))]
        has_exponential = any(base is EULER for base, _ in part.kernel.split(self.variable)[0].powers)
        if has_exponential or len(lines) != 1 or lines[0][0] == 0 or part.scope.facts.signs(lines[0][1]) != {1}:
            return None
        return self._expanded(part, degree, signed, tidy(-lines[0][0] / lines[0][1]))

    def _from_lower_end(self, part: Part, degree: int, signed: dict[Expr, int]) -> Expr | None:
        return None if part.lower in (-oo, 0) else self._expanded(part, degree, signed, part.lower)

    def _expanded(self, part: Part, degree: int, signed: dict[Expr, int], origin: Expr) -> Expr | None:
        """Expands the power about a point below the range, from which the distance has one sign."""
        if signed or not degree:
            return None
        terms = []
        for order in range(degree + 1):
            distance = Kernel.of((self.variable - origin) ** order, part.scope)
            if (value := self._by_moments(updated(part, kernel=part.kernel * distance), 0, {})) is None:
                return None
            terms.append(comb(degree, order) * origin ** (degree - order) * value)
        return Add(*terms)

    def _tilting(self, part: Part, degree: int, signed: dict[Expr, int]) -> Expr | None:
        """E(sᵏ) is the k-th derivative in h, at 0, of the integral with the further factor exp(hs)."""
        orders = {**signed, **({self.variable: degree} if degree else {})}
        if not orders or (plain := self._pieces(part)) is None:
            return None
        tilts = {statistic: Dummy("h", real=True) for statistic in orders}
        level = dict.fromkeys(tilts.values(), S.Zero)
        tilt = Kernel.product(Kernel.of(exp(h * s, evaluate=False), part.scope) for s, h in tilts.items())
        if (found := self._pieces(updated(part, kernel=part.kernel * tilt))) is None:
            return None
        needed = [gap for piece in plain for gap in piece.convergence]
        if not all(map(self.scope.facts.positive, needed)):
            return None
        terms = []
        for piece in found:
            gaps = [tidy(replace(gap, level)) for gap in piece.convergence]
            if not all(gap in needed or piece.part.scope.facts.positive(gap) for gap in gaps):
                return None
            moving, still = piece.normaliser.split(*level)
            value = moving.expression(piece.part.scope)
            slope = _derivative(value, [(tilts[s], order) for s, order in orders.items()])
            if slope is None or moving.constraints:
                return None
            terms.append(self._share_at(still, replace(slope, level), moving.substitute(level, piece.part.scope)))
        total = Add(*terms)
        return None if total.has(S.NaN, S.ComplexInfinity) else total

    def _share_at(self, still: Kernel, slope: Expr, moving: Kernel) -> Expr:
        """The derivative relative to the value, so that the value can cancel against the normaliser."""
        relative = tidy(slope / moving.expression(self.scope))
        return self.share(still * moving, relative)

    def _under_sum(self, part: Part, rest: Expr, total: Expr) -> Expr | None:
        body = self._over(part.assuming(*ranges(total.limits)), rest * total.function)
        return None if dimensions(body) else over(Sum, body, *total.limits)


def _scaled(coefficient: Expr, share: Expr) -> Expr:
    """A coefficient such as log(c) may have a value only where the share is not 0."""
    if not any(isinstance(node, log) or (node.is_Pow and not node.exp.is_Integer) for node in nodes(coefficient)):
        return coefficient * share
    cuts = (restricted(term) or (term, S.true) for term in Add.make_args(share))
    return Add(*(cases((coefficient * value, condition), (0, True)) for value, condition in cuts))


def _is_shift(gap: Expr, count: Basic, scope: Scope) -> bool:
    """Whether the gap is a fixed multiple of the count, plus constants and other counts."""
    line = linear(gap, count)
    return bool(line and line[1].is_Number) and is_count(gap, scope.unknowns)


def _derivative(value: Expr, orders: list[tuple[Basic, int]]) -> Expr | None:
    """None where a parameter of a special function would have to be differentiated."""
    if any(isinstance(node, (Alternatives, Generic)) for node in surface(value, frozenset(h for h, _ in orders))):
        return None
    for tilt, order in orders:
        for _ in range(order):
            value = sympy.diff(value, tilt, simplify=False)
    return None if value.has(Derivative, Subs) else value
