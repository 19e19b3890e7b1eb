"""Integrates a kernel over one variable: by a rule, by splitting it until rules apply, or by leaving an integral."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum

import sympy
from sympy import Add, Basic, Dummy, Expr, Integral, Max, Min, Mul, S, Sum, Tuple, exp

from symbayes.algebra import coefficients, collect, factors, linear, mentions, tidy
from symbayes.calculus.existence import has_guard
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.knots import knots_of
from symbayes.calculus.nodes import (
    Alternatives,
    Dirac,
    as_plain_sums,
    choices,
    dimensions,
    ranges,
    relation,
    restricted,
    surface,
)
from symbayes.calculus.parts import MOST_ALTERNATIVES, Part, Unsolvable, at_point, parts
from symbayes.calculus.recognisers import Match, recognise
from symbayes.calculus.recognisers.match import on_range
from symbayes.calculus.scope import Scope
from symbayes.calculus.shape import Shape
from symbayes.families import Distribution, Point
from symbayes.special import Fold, binomial, cases, free, is_infinite, nodes, over

MOST_SPLITS = 6
LARGEST_EXPANDED_POWER = 12


class Grade(IntEnum):
    """How good an integral is, best first."""

    NAMED = 0
    CLOSED = 1
    FINITE_SUM = 2
    NUMERIC = 3


@dataclass(frozen=True)
class Piece:
    """One part of a kernel, integrated."""

    part: Part
    normaliser: Kernel
    grade: Grade
    law: Distribution | None = None
    convergence: tuple[Expr, ...] = ()
    """What must be positive for the integral to be finite, and is not known to be."""
    shape: Shape | None = None
    match: Match | None = None

    @property
    def diverges(self) -> bool:
        return any(self.part.scope.facts.at_most(gap, S.Zero) for gap in self.convergence)


@dataclass(frozen=True)
class Known:
    """A law whose kernel needs no recognising: `powers` integrates to `normaliser` over its support."""

    law: Distribution
    powers: dict
    normaliser: Kernel


@dataclass(frozen=True)
class Solver:
    """Integrates over `variable`, which is discrete where it is an integer symbol."""

    variable: Basic
    known: Known | None = None

    def pieces(self, kernel: Kernel, scope: Scope) -> list[Piece]:
        return [
            piece for part in parts(kernel, self.variable, scope) for piece in self.closed(part) or [self.numeric(part)]
        ]

    def closed(self, part: Part, splits: int = MOST_SPLITS) -> list[Piece] | None:
        """The part's integral with no integral left in it; None where no rule gives that."""
        x = self.variable
        if part.is_point:
            return [Piece(part, part.kernel, Grade.NAMED, Point.of(value=part.lower))]
        width = part.upper - part.lower if x.is_integer else S.Infinity
        if width in (0, 1):
            return self._enumerated(part)
        if any(x in free(condition) for condition in part.kernel.conditions):
            return None
        shape = Shape.of(part.kernel, x, part.lower, part.upper, part.scope)
        if self.known and part.kernel.split(x)[0].powers == self.known.powers:
            match = on_range(Match("known", S.One, self.known.law), shape)
            assert match is not None
            total = part.kernel.split(x)[1] * self.known.normaliser * Kernel.of(match.normaliser, part.scope)
            grade = Grade.NUMERIC if dimensions(match.normaliser) else Grade.NAMED
            return [Piece(part, total, grade, match.law, (), shape, match)]
        if not x.is_integer and any(_recurs(base, x) for base, _ in self._varying(part)):
            return None
        if splits and (found := self._binomial_sum(part, splits - 1, between_unknowns=True)):
            return found
        if match := recognise(shape):
            return self._by_ends(part, match, splits) or [_matched(part, shape, match)]
        if width.is_Integer and width < MOST_ALTERNATIVES:
            return self._enumerated(part)
        for split in (
            self._term_by_term,
            self._between_knots,
            self._polynomial_moment,
            self._by_cases,
            self._multiplied_out,
            self._at_zero,
            self._by_outcome,
            self._binomial_sum,
        ):
            if splits and (found := split(part, splits - 1)) is not None:
                return found
        return None

    def numeric(self, part: Part, weight: Expr = S.One) -> Piece:
        """The integral or sum, left standing. `weight` may change sign, and so may the result."""
        x = self.variable
        local, constant = part.kernel.split(x)
        if x.is_integer and (loose := self._loose_powers(local, part)).powers:
            local, constant = local / loose, constant * loose
        body, limits = weight * local.expression(part.scope), [(x, part.lower, part.upper)]
        if any(isinstance(base, Dirac) for base, _ in local.powers):
            raise Unsolvable(f"a sum over {x} would have atoms in it")
        kind = Sum if x.is_integer else Integral
        if kind is Sum and (cut := restricted(local.expression(part.scope))):
            # The weight may have no meaning where the term is 0.
            body = cases((weight * cut[0], cut[1]), (0, True))
        inner = [factor for factor in sympy.Mul.make_args(body) if isinstance(factor, kind) and x in free(factor)]
        if kind is Integral and len(inner) == 1 and free(body).isdisjoint(inner[0].variables):
            body, limits = body / inner[0] * inner[0].function, [*inner[0].limits, *limits]
        total = over(kind, body, *limits)
        grade = Grade.NUMERIC if dimensions(over(kind, S.One, limits[-1])) else Grade.FINITE_SUM
        return Piece(part, constant * Kernel({(total, ()): S.One}), grade)

    def _loose_powers(self, local: Kernel, part: Part) -> Kernel:
        """The pᵏ of p^(j + k), which alone would tie a sum over j to the unknown k. Neither power may be a pole."""
        x, facts, found = self.variable, part.scope.facts, {}
        tied = free(Tuple(x, part.lower, part.upper, *(base for base, _ in local.powers)))
        for (base, plates), exponent in local.powers.items():
            line = linear(exponent, x) if mentions(exponent, part.scope.unknowns - tied) else None
            if line and line[1].is_Number and not plates and x not in free(base):
                end = part.lower if line[1] > 0 else part.upper
                sides = end.args if isinstance(end, (Max, Min)) else (end,)
                rests = (
                    line[0] + line[1] * side for side in sorted(sides, key=part.scope.varies) if not is_infinite(side)
                )
                if (rest := next((r for r in rests if facts.positive(base) or facts.nonnegative(r)), None)) is not None:
                    found[base, plates] = rest
        return Kernel(found)

    def _all_closed(self, kernels: list[Kernel], part: Part, splits: int) -> list[Piece] | None:
        """The pieces of kernels that replace the part's own."""
        found = []
        for kernel in filter(None, kernels):
            for inner in parts(within_range(kernel, part, self.variable), self.variable, part.outer):
                if (pieces := self.closed(inner, splits)) is None:
                    return None
                found += pieces
        # A case that is empty, but not provably, can leave a division by zero behind.
        broken = any(
            Tuple(base, e).has(S.NaN, S.ComplexInfinity) or base == 0
            for p in found
            for (base, _), e in p.normaliser.powers.items()
        )
        return None if broken or len(found) > MOST_ALTERNATIVES else found

    def points(self, part: Part) -> list[Part]:
        values = (part.lower + step for step in range(part.upper - part.lower + 1))
        return [point for value in values for point in at_point(part.kernel, self.variable, value, part.outer)]

    def _enumerated(self, part: Part) -> list[Piece] | None:
        return [piece for point in self.points(part) for piece in self.closed(point) or ()]

    def _varying(self, part: Part) -> list[tuple[Expr, Expr]]:
        """Bases that mention the variable and stand under no plate, with their exponents."""
        found = part.kernel.powers.items()
        return [(base, exponent) for (base, plates), exponent in found if not plates and self.variable in free(base)]

    def _by_cases(self, part: Part, splits: int) -> list[Piece] | None:
        """Splits at the kink of an absolute value, a maximum or a case distinction."""
        kernel = part.kernel.collapsed(part.scope)
        # The part's scope knows its constraints, so `substitute` would drop them as true.
        kept = Kernel(constraints=kernel.constraints)
        for (base, _), exponent in kernel.powers.items():
            for node in surface(Tuple(base, exponent), frozenset((self.variable,))):
                if options := choices(node):
                    sides = [
                        (kernel.unconstrained().substitute({node: value}, part.scope.assuming(when)) * kept).where(
                            when, scope=part.outer
                        )
                        for when, value in options
                        if part.scope.facts.holds(when) is not False
                    ]
                    return self._all_closed(sides, part, splits)
        return None

    def _by_ends(self, part: Part, match: Match, splits: int) -> list[Piece] | None:
        """Splits an end such as max(0, c), which is 0 for ordinary values, where a change of variable divides by it."""
        ends = Tuple(*(end for change in match.changes for end in (change.shape.lower, change.shape.upper)))
        for end in (end for end in (part.lower, part.upper) if isinstance(end, (Max, Min)) and splits):
            if not part.scope.varies(end) and any(
                ends.xreplace({end: side}).has(S.ComplexInfinity) for side in end.args
            ):
                sides = [part.kernel.where(when, scope=part.outer) for when, _ in choices(end) or ()]
                found = self._all_closed(sides, part, splits - 1)
                return None if any(piece.diverges for piece in found or ()) else found
        return None

    def _between_knots(self, part: Part, splits: int) -> list[Piece] | None:
        """A sample of Laplace draws, whose likelihood is exponential between one datum and the next."""
        if (knots := knots_of(part, self.variable)) is None:
            return None
        found, areas = self._all_closed(knots.tails, part, splits), []
        for stretch in knots.stretches:
            if found is None or (pieces := self.closed(stretch, splits)) is None or any(p.convergence for p in pieces):
                return None
            areas += [piece.normaliser.expression(stretch.outer) for piece in pieces]
        total, x = Kernel({(knots.total(Add(*areas)), ()): S.One}), self.variable
        middle = parts(within_range(part.kernel, part, x).where(*knots.middle, scope=part.outer), x, part.outer)
        rest = (Piece(m, total * Kernel(constraints=m.kernel.constraints), Grade.CLOSED) for m in middle)
        return [*(found or ()), *rest] if len(middle) < 2 else None

    def _at_zero(self, part: Part, splits: int) -> list[Piece] | None:
        """Splits the range at 0, on each side of which a power of the variable is monotone."""
        x, facts = self.variable, part.scope.facts
        exponent = Add(*(e for (base, _), e in part.kernel.powers.items() if base is EULER))
        odd_powers = any(
            node.is_Pow and node.base == x and node.exp != 2 for node in surface(exponent, frozenset((x,)))
        )
        if x.is_integer or facts.direction(x) or not odd_powers:
            return None
        return self._all_closed([part.kernel.where(relation(x, side), scope=part.outer) for side in "<>"], part, splits)

    def _polynomial_moment(self, part: Part, splits: int) -> list[Piece] | None:
        """A polynomial times a named family is a sum of that family's moments."""
        x, rest, polynomial = self.variable, part.kernel, S.One
        for base, exponent in self._varying(part):
            factor = base.args[0] ** exponent if isinstance(base, sympy.Abs) and exponent.is_even else base**exponent
            if exponent.is_Integer and coefficients(factor, x, LARGEST_EXPANDED_POWER):
                rest, polynomial = rest.without((base, ())), polynomial * factor
        weights = coefficients(polynomial, x, LARGEST_EXPANDED_POWER)
        if not weights or len(weights) == 1 or not (found := self.closed(replace(part, kernel=rest), 0)):
            return None
        if len(found) > 1 or (law := found[0].law) is None or found[0].convergence:
            return None
        mean = part.scope.facts.refine(Add(*(weight * law.moment(k) for k, weight in enumerate(weights))))
        if dimensions(mean) or has_guard(mean):
            return None
        return [Piece(part, found[0].normaliser * Kernel.of(mean, part.scope), Grade.CLOSED)]

    def _multiplied_out(self, part: Part, splits: int) -> list[Piece] | None:
        """Expands a small whole power of a sum. Terms that may cancel must each be sure to converge."""
        variables = frozenset((self.variable,))
        for base, exponent in self._varying(part):
            written = as_plain_sums(base, variables)
            if not (exponent.is_Integer and 0 < exponent <= LARGEST_EXPANDED_POWER):
                continue
            terms = [(c, f) for f, total in collect(written**exponent, variables).items() for c in Add.make_args(total)]
            kernels = [_signed_term(*term, part.scope) for term in terms]
            if len(terms) < 2 or None in kernels:
                continue
            rest = part.kernel.without((base, ()))
            found = self._all_closed([rest * kernel for kernel in kernels if kernel is not None], part, splits)
            may_cancel = not all(part.scope.facts.nonnegative(c * f) for c, f in terms)
            if found is not None and not (may_cancel and any(piece.convergence for piece in found)):
                return found
        return None

    def _by_outcome(self, part: Part, splits: int) -> list[Piece] | None:
        """A datum in an exponent that can only be 0 or 1 picks one of two simpler kernels."""
        data = frozenset().union(*(free(exponent) for _, exponent in self._varying(part))) - part.scope.unknowns
        for datum in sorted(data, key=str):
            if datum.is_integer and datum.is_nonnegative and part.scope.facts.at_most(datum, S.One):
                local, constant = part.kernel.split(self.variable)
                outcomes = [
                    constant
                    * local.substitute({datum: S(value)}, part.scope).where(
                        relation(datum, "==", value), scope=part.outer
                    )
                    for value in (0, 1)
                ]
                return self._all_closed(outcomes, part, splits)
        return None

    def _binomial_sum(self, part: Part, splits: int, between_unknowns: bool = False) -> list[Piece] | None:
        """(s + b)^n, for a whole n, is a finite sum in which s and b come apart."""
        others = part.scope.unknowns - {self.variable}
        for base, exponent in self._varying(part):
            is_pair = isinstance(base, (Add, Alternatives)) and len(base.args) == 2
            if not is_pair or (between_unknowns and not mentions(base, others)):
                continue
            is_whole = exponent.is_integer or (isinstance(exponent, Sum) and exponent.function.is_integer)
            if is_whole and all(map(part.scope.facts.nonnegative, (exponent, *base.args))):
                j = Dummy("j", integer=True, nonnegative=True)
                term = binomial(exponent, j) * base.args[0] ** j * base.args[1] ** (exponent - j)
                return self._under_sum(
                    part, part.kernel.without((base, ())), over(Sum, term, (j, S.Zero, exponent)), splits
                )
        return None

    def _term_by_term(self, part: Part, splits: int) -> list[Piece] | None:
        for base, exponent in self._varying(part):
            if (
                isinstance(base, Sum)
                and exponent == 1
                and not dimensions(base)
                and self.variable not in free(Tuple(*base.limits))
            ):
                return self._under_sum(part, part.kernel.without((base, ())), base, splits)
        return None

    def _under_sum(self, part: Part, rest: Kernel, total: Expr, splits: int) -> list[Piece] | None:
        inside = part.assuming(*ranges(total.limits))
        local, constant = rest.split(self.variable)
        found = self.closed(replace(inside, kernel=local * Kernel.of(total.function, inside.scope)), splits)
        gaps = tuple(dict.fromkeys(gap for piece in found or () for gap in piece.convergence))
        for index, *ends in total.limits:
            # A condition that is linear in the index holds throughout if it holds at both ends.
            if part.scope.facts.at_most(*ends) and all(linear(gap, index) for gap in gaps):
                gaps = tuple(dict.fromkeys(tidy(gap.xreplace({index: end})) for gap in gaps for end in ends))
        if not found or mentions(Tuple(*gaps), set(total.variables)):
            return None
        shared = Kernel(Kernel.factored([piece.normaliser.split(*total.variables)[1] for piece in found])[0].powers)
        body = Alternatives(*((piece.normaliser / shared).expression(inside.scope) for piece in found))
        constant *= shared
        return [Piece(part, constant * Kernel({(over(Sum, body, *total.limits), ()): S.One}), Grade.CLOSED, None, gaps)]


def _signed_term(coefficient: Expr, function: Expr, scope: Scope) -> Kernel | None:
    """A constant of unknown sign is carried along as a whole factor, which no rule takes apart."""
    if direction := scope.facts.direction(coefficient * function):
        return Kernel.of(direction * coefficient * function, scope) * Kernel(sign=direction)
    if scope.varies(coefficient) or not (direction := scope.facts.direction(function)):
        return None
    return Kernel.of(direction * function, scope) * Kernel({(coefficient, ()): S.One}, sign=direction)


def within_range(kernel: Kernel, part: Part, variable: Basic) -> Kernel:
    """The kernel, with the part's range as constraints again."""
    ends = [
        relation(variable, side, end) for side, end in ((">=", part.lower), ("<=", part.upper)) if not is_infinite(end)
    ]
    return kernel * Kernel(constraints=tuple((end, ()) for end in ends))


def _grade_of(match: Match) -> Grade:
    if dimensions(match.normaliser):
        return Grade.NUMERIC
    return Grade.CLOSED if match.law is None or "Truncated" in match.law.family else Grade.NAMED


def _essential(gap: Expr, scope: Scope) -> Expr:
    """The gap without its positive factors, if that frees it of the unknowns."""
    if not scope.varies(gap):
        return gap
    constant, found = factors(gap)
    kept = Mul(
        constant, *(factor**k for factor, k in found if not (scope.varies(factor) and scope.facts.positive(factor)))
    )
    return gap if scope.varies(kept) else tidy(kept)


def _matched(part: Part, shape: Shape, match: Match) -> Piece:
    convergence = tuple(
        dict.fromkeys(_essential(gap, part.scope) for gap in match.convergence if not part.scope.facts.positive(gap))
    )
    if any(part.scope.facts.at_most(gap, S.Zero) for gap in convergence):
        return Piece(part, shape.constant, Grade.NAMED, None, convergence, shape, match)
    scope = part.scope.assuming(*(relation(gap, ">") for gap in convergence))
    exponent = shape.offset if match.remainder is None else match.remainder
    total = shape.constant * Kernel.of(match.normaliser, scope) * Kernel.of(exp(exponent, evaluate=False), scope)
    return Piece(part, total, _grade_of(match), match.law, convergence, shape, match)


def _recurs(base: Basic, x: Basic) -> bool:
    """Whether x enters the step of a recurrence. No rule integrates that, and splitting its long form is slow."""
    return any(isinstance(node, Fold) and x in free(node.args[3]) for node in nodes(base))
