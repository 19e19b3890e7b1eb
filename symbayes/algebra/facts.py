"""Signs of expressions under known conditions. Every verdict is a proof; None means that none was found."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache, reduce
from itertools import product

import sympy
from sympy import Add, Basic, Expr, Ge, Integral, Le, Max, Min, Mul, Piecewise, Product, S, Sum, oo
from sympy.core.relational import Relational
from sympy.logic.boolalg import And, Not, Or

from symbayes.algebra.indices import over_labels
from symbayes.algebra.polynomials import linear, without
from symbayes.algebra.textbook import factors, tidy
from symbayes.special import (
    Det,
    Either,
    Generic,
    Held,
    Largest,
    Mean,
    Requirement,
    Smallest,
    Undefined,
    Where,
    add,
    free,
    guarded,
    holds_kind,
    is_infinite,
    minus,
    mul,
    nodes,
    power,
    rebuild,
    rewrite,
    size,
)
from symbayes.special.definiteness import DEFINITE, definiteness

Signs = frozenset[int]
NEGATIVE, ZERO, POSITIVE = (frozenset((sign,)) for sign in (-1, 0, 1))
NONNEGATIVE, NONPOSITIVE, NONZERO, ANY = ZERO | POSITIVE, ZERO | NEGATIVE, NEGATIVE | POSITIVE, frozenset((-1, 0, 1))
ALLOWED = {">": POSITIVE, ">=": NONNEGATIVE, "<": NEGATIVE, "<=": NONPOSITIVE, "==": ZERO, "!=": NONZERO}
SEARCH_DEPTH = 3
LARGEST_SEARCHED = 200
LONGEST_FOLLOWED = 3

_INCREASING_THROUGH_ZERO = (sympy.atan, sympy.erf, sympy.tanh, sympy.sinh, sympy.sign)


@cache
def _negated(signs: Signs) -> Signs:
    return frozenset(-sign for sign in signs)


@cache
def _times(first: Signs, second: Signs) -> Signs:
    return frozenset(a * b for a, b in product(first, second))


@cache
def _plus(first: Signs, second: Signs) -> Signs:
    return frozenset().union(*(ANY if a * b < 0 else {a or b} for a, b in product(first, second)))


def _is_elementary(node: Basic) -> bool:
    """SymPy finds the sign of a number made of these with a tracked error."""
    return node.is_Atom or isinstance(node, (Add, Mul, sympy.Pow, sympy.exp))


@lru_cache(maxsize=1 << 12)
def _printed(symbol: Basic) -> str:
    return str(symbol)


def _is_primitive(total: Expr) -> bool:
    """Whether a sum plainly has no number as a factor. SymPy's `primitive` would build it anew to find that."""
    scales = [first for term in total.args if (first := term.args[0] if term.is_Mul else term).is_Number]
    return len(scales) < len(total.args) and all(scale.is_Integer for scale in scales)


def _settled(signs: Signs) -> bool:
    return len(signs) == 1


def _others(total: Expr, term: Expr) -> list[Expr]:
    return [other for other in Add.make_args(total) if other is not term]


@lru_cache(maxsize=1 << 12)
def _consequences(left: Expr, right: Expr, signs: Signs) -> tuple[list, list]:
    """What follows from the signs of left − right: signs of expressions, and a bound on each term."""
    if not all(isinstance(side, Expr) and not side.is_Matrix and not is_infinite(side) for side in (left, right)):
        return [], []
    if left.is_Symbol and right is S.Zero:  # most conditions are of this kind
        known = [(left, signs), (mul(S.NegativeOne, left), _negated(signs))]
        return known, [] if signs == NONZERO else [(left, (right, signs))]
    gap = minus(left, right).primitive()[1]
    bounds = []
    for term in Add.make_args(gap) if signs != NONZERO else ():
        scale, atom = term.as_coeff_Mul()
        if atom is not S.One:
            bounds.append((atom, (mul(-1 / scale, add(*_others(gap, term))), signs if scale > 0 else _negated(signs))))
    return [(gap, signs), (mul(S.NegativeOne, gap), _negated(signs))], bounds


def _may_be_infinite(value: Expr) -> bool:
    """Whether comparing it with ∞ is a real question, which only evaluating it can answer."""
    return any(
        isinstance(node, (Integral, Undefined)) or (isinstance(node, (Sum, Generic)) and node.has(oo, -oo))
        for node in nodes(value)
    )


class Facts:
    """Conditions taken to hold. One about x[i] is taken to hold for every index at which it is asked."""

    def __init__(self, conditions: Iterable[Basic] = ()) -> None:
        self._known: dict[Expr, Signs] = {}
        self._bounds: dict[Expr, tuple[tuple[Expr, Signs], ...]] = {}
        """For an atom: expressions b, with the signs that atom − b can take."""
        self._found: dict[tuple[Expr, int], Signs] = {}
        for condition in conditions:
            self._learn(condition)

    def assuming(self, *conditions: Basic) -> Facts:
        if not conditions:
            return self
        wider = Facts()
        wider._known, wider._bounds = dict(self._known), dict(self._bounds)
        wider._found = {key: signs for key, signs in self._found.items() if _settled(signs)}
        for condition in conditions:
            wider._learn(condition)
        return wider

    def _learn(self, condition: Basic) -> None:
        if isinstance(condition, Requirement):
            if condition.relation in ALLOWED:
                self._record(condition.left, condition.right, ALLOWED[condition.relation])
            elif condition.relation == "holds":
                self._learn(condition.left)
        elif isinstance(condition, And):
            for part in condition.args:
                self._learn(part)
        elif isinstance(condition, Relational):
            self._record(condition.lhs, condition.rhs, ALLOWED[condition.rel_op])

    def _record(self, left: Expr, right: Expr, signs: Signs) -> None:
        known, bounds = _consequences(left, right, signs)
        for expression, allowed in known:
            self._known[expression] = self._known.get(expression, ANY) & allowed
        for atom, bound in bounds:
            if bound not in self._bounds.get(atom, ()):
                self._bounds[atom] = (*self._bounds.get(atom, ()), bound)

    def positive(self, expression: Expr) -> bool:
        return self.signs(expression) <= POSITIVE

    def nonnegative(self, expression: Expr) -> bool:
        # A full search would go on, to show that it is not 0 either.
        return self.signs(expression, 0) <= NONNEGATIVE or self.signs(expression) <= NONNEGATIVE

    def direction(self, expression: Expr) -> int | None:
        """1 where the expression is never negative, −1 where it is never positive."""
        return 1 if self.nonnegative(expression) else -1 if self.signs(expression) <= NONPOSITIVE else None

    def at_most(self, small: Expr, large: Expr) -> bool:
        return self._gap(large, small) <= NONNEGATIVE

    def _gap(self, left: Expr, right: Expr) -> Signs:
        if left == right:
            return ZERO
        if is_infinite(left) or is_infinite(right):
            sign = POSITIVE if left is oo or right is S.NegativeInfinity else NEGATIVE
            return ANY if _may_be_infinite(left) or _may_be_infinite(right) else sign
        return self.signs(left if right is S.Zero else minus(left, right))

    def holds(self, condition: Basic | bool) -> bool | None:
        if isinstance(condition, bool) or condition is S.true or condition is S.false:
            return bool(condition)
        if isinstance(condition, Requirement):
            if condition.relation == "integer":
                return condition.left.is_integer
            return self.holds(condition.condition)
        if isinstance(condition, Relational) and not condition.lhs.is_Matrix:
            signs, allowed = self._gap(condition.lhs, condition.rhs), ALLOWED[condition.rel_op]
            return True if signs <= allowed else False if signs.isdisjoint(allowed) else None
        if isinstance(condition, Not):
            return {True: False, False: True, None: None}[self.holds(condition.args[0])]
        if isinstance(condition, (And, Or)):
            decisive, verdicts = isinstance(condition, Or), {self.holds(part) for part in condition.args}
            return decisive if decisive in verdicts else None if None in verdicts else not decisive
        return None

    def signs(self, expression: Expr, depth: int = SEARCH_DEPTH) -> Signs:
        """The signs that the expression may take."""
        if expression.is_Rational:
            return POSITIVE if expression.p > 0 else NEGATIVE if expression.p else ZERO
        if expression.is_Number:
            return ZERO if expression.is_zero else self._declared(expression)
        key = (expression, depth)
        if (signs := self._found.get(key)) is None:
            signs = self._known.get(expression, ANY)
            if not _settled(signs):
                signs &= self._structural(expression, depth)
            # A product's or power's sign is that of its parts, unless something is known of it as a whole.
            is_compound = (expression.is_Mul or expression.is_Pow) and expression.as_coeff_Mul()[1] not in self._bounds
            if not (_settled(signs) or is_compound) and depth and size(expression) <= LARGEST_SEARCHED:
                signs &= self._searched(expression, depth - 1, signs)
            self._found[key] = signs
        return signs

    def _structural(self, node: Expr, depth: int) -> Signs:
        def of(part: Expr) -> Signs:
            return self.signs(part, depth)

        if node.is_Symbol:
            return self._declared(node)
        if isinstance(node, Held):
            return of(node.value)
        if node.is_Add and not free(node) and node.is_number and all(map(_is_elementary, nodes(node))):
            return self._declared(guarded(node))
        if node.is_Add:
            if _settled(signs := reduce(_plus, map(of, node.args))):
                return signs
            return signs if _is_primitive(node) else signs & self._known.get(node.primitive()[1], ANY)
        if node.is_Mul:
            # Factors of unknown sign may be known as a product, or as its reciprocal.
            loose = [factor for factor in node.args if of(factor) >= NONZERO]
            signs = reduce(_times, (of(factor) for factor in node.args if factor not in loose), POSITIVE)
            if len(loose) < 2:
                return _times(signs, of(loose[0])) if loose else signs
            return _times(signs, self._known.get(mul(*loose), ANY) & self._known.get(power(mul(*loose), -1), ANY))
        if node.is_Pow:
            base = of(node.base)
            if node.exp.is_Rational and node.exp.p < 0:
                base -= ZERO
            if node.exp.is_odd:
                return base
            if node.exp.is_Rational:
                return frozenset(map(abs, base))
            return POSITIVE if base <= POSITIVE else NONNEGATIVE if base <= NONNEGATIVE else ANY
        if isinstance(node, sympy.exp):
            return POSITIVE
        if isinstance(node, sympy.log):
            return of(node.args[0] - 1)
        if isinstance(node, sympy.Abs):
            return frozenset(map(abs, of(node.args[0])))
        if isinstance(node, (*_INCREASING_THROUGH_ZERO, Where, Either)):
            return of(node.args[0])
        if isinstance(node, Generic):
            return of(node.args[0]) | of(node.args[2])
        if isinstance(node, (sympy.gamma, sympy.beta)):
            return POSITIVE if all(of(argument) <= NONNEGATIVE for argument in node.args) else ANY
        if isinstance(node, sympy.binomial) and of(node.args[1]) | of(node.args[0] - node.args[1]) <= NONNEGATIVE:
            return POSITIVE
        if isinstance(node, Det) and definiteness(node.matrix) == DEFINITE:
            return POSITIVE
        if isinstance(node, sympy.factorial):
            return POSITIVE if node.args[0].is_integer or of(node.args[0] + 1) <= NONNEGATIVE else ANY
        if isinstance(node, (Max, Min)):
            return frozenset(map(max if isinstance(node, Max) else min, product(*map(of, node.args))))
        if isinstance(node, Piecewise):
            return frozenset().union(*(self.assuming(condition).signs(value, depth) for value, condition in node.args))
        if isinstance(node, (Sum, Mean, Product, Integral, Largest, Smallest)):
            body = of(node.args[0])
            if body >= NONZERO:
                ranges = [
                    side(v, end, evaluate=False)
                    for v, *ends in node.args[1:]
                    for side, end in zip((Ge, Le), ends, strict=True)
                ]
                body = self.assuming(*ranges).signs(node.args[0], depth)
            return self._of_loop(node, body, depth)
        if not node.args:
            return self._declared(node)
        node = guarded(node)
        return POSITIVE if node.is_positive else NONNEGATIVE if node.is_nonnegative else self._declared(node)

    @staticmethod
    def _declared(node: Expr) -> Signs:
        # An element has the assumptions of its sequence.
        owner = getattr(node, "base", node)
        owner = owner if owner.is_Symbol else node
        if owner.is_extended_nonnegative:
            return POSITIVE if owner.is_extended_positive else NONNEGATIVE
        if owner.is_extended_nonpositive:
            return NEGATIVE if owner.is_extended_negative else NONPOSITIVE
        return ANY

    def _of_loop(self, node: Expr, body: Signs, depth: int) -> Signs:
        if body >= NONZERO:
            return ANY
        if isinstance(node, Product):
            return body | POSITIVE if body <= NONNEGATIVE else ANY
        filled = not isinstance(node, Integral) and all(
            self.signs(top - low, depth) <= NONNEGATIVE for _, low, top in node.args[1:]
        )
        if isinstance(node, (Largest, Smallest)):
            return body if filled else body | (NEGATIVE if isinstance(node, Largest) else POSITIVE)
        return body if filled else body | ZERO

    def _searched(self, expression: Expr, depth: int, signs: Signs) -> Signs:
        """Narrows the signs by putting known bounds in for single terms, then by factoring."""
        terms = Add.make_args(expression)
        for term in terms:
            for atom, scale in self._linear_parts(term):
                slope = self.signs(scale, depth) if (bounds := self._bounds_of(atom)) else ANY
                for bound, side in bounds if not slope >= NONZERO else ():
                    if bound is S.Zero and len(terms) > LONGEST_FOLLOWED:
                        continue  # the term's sign is counted in any case, and a long sum has many subsets to drop
                    move = _times(slope, side)
                    doubts = signs - ZERO if bound is S.Zero else signs
                    if not (move <= NONNEGATIVE and doubts - POSITIVE) and not (
                        move <= NONPOSITIVE and doubts - NEGATIVE
                    ):
                        continue
                    rest = add(*_others(expression, term), bound if bound is S.Zero else mul(scale, bound))
                    # From a long sum that has got no shorter, the search would branch widely and find nothing.
                    is_long = len(Add.make_args(rest)) > max(len(terms) - 1, LONGEST_FOLLOWED)
                    signs &= _plus(move, self.signs(rest, 0 if is_long else depth))
                    if _settled(signs):
                        return signs
        if expression.is_Add and signs >= NONZERO:
            signs &= self._between_ends(expression, depth)
        if expression.is_Add and signs >= NONZERO and depth == SEARCH_DEPTH - 1:
            signs &= self._merged_sums(terms, depth)
            if all(term.as_coeff_Mul()[1].is_Symbol or term.is_Rational for term in terms):
                return signs  # a linear form has no factors
            constant, found = factors(expression)
            if len(found) != 1 or found[0][1] != 1:
                signs &= reduce(_times, (self.signs(power(f, k), depth) for f, k in found), self.signs(constant))
            if signs >= NONZERO:
                signs &= self.signs(tidy(expression), depth)
        return signs

    def _between_ends(self, expression: Expr, depth: int) -> Signs:
        """An expression that is linear in a variable lies between its values at the variable's two bounds."""
        for symbol in sorted(free(expression) & self._bounds.keys(), key=_printed):
            below = [(bound, side) for bound, side in self._bounds[symbol] if side <= NONNEGATIVE]
            above = [(bound, side) for bound, side in self._bounds[symbol] if side <= NONPOSITIVE]
            if symbol.is_nonnegative:
                below.append((S.Zero, POSITIVE if symbol.is_positive else NONNEGATIVE))
            if below and above and (line := linear(expression, symbol)):
                (low, low_side), (high, high_side) = below[0], above[0]
                # Each end is weighted by the distance to the other, which is positive where that bound is strict.
                first = _times(self.signs(add(line[0], mul(line[1], low)), depth), _negated(high_side))
                last = _times(self.signs(add(line[0], mul(line[1], high)), depth), low_side)
                return (
                    _plus(first, last)
                    if 0 not in low_side & high_side or self.signs(high - low, depth) == POSITIVE
                    else ANY
                )
        return ANY

    @staticmethod
    @lru_cache(maxsize=1 << 12)
    def _linear_parts(term: Expr) -> list[tuple[Expr, Expr]]:
        """Ways to read a term as (atom, scale)."""
        scale, rest = term.as_coeff_Mul()
        if rest is S.One:
            return []
        return [(rest, scale), *((factor, without(term, factor)) for factor in (rest.args if rest.is_Mul else ()))]

    def _bounds_of(self, atom: Expr) -> list[tuple[Expr, Signs]]:
        bounds = list(self._bounds.get(atom, ()))
        if isinstance(atom, (Max, Min)):
            bounds += [(part, NONNEGATIVE if isinstance(atom, Max) else NONPOSITIVE) for part in atom.args]
        elif isinstance(atom, (sympy.cos, sympy.sin)):
            bounds += [(S.One, NONPOSITIVE), (S.NegativeOne, NONNEGATIVE)]
        elif atom.is_Symbol and atom.is_integer and atom.is_positive:
            bounds.append((S.One, NONNEGATIVE))
        return bounds

    def _merged_sums(self, terms: tuple[Expr, ...], depth: int) -> Signs:
        """n − Σx as Σ(1 − x): sums over one plate, and multiples of its size, go under one sign."""
        loops = [rest for _, rest in (term.as_coeff_Mul() for term in terms) if isinstance(rest, Sum)]
        if not loops or len(loops[0].limits) != 1:
            return ANY
        _, lower, upper = limit = loops[0].limits[0]
        body, outside = [], []
        for term in terms:
            scale, rest = term.as_coeff_Mul()
            if isinstance(rest, Sum) and rest.limits == (limit,):
                body.append(scale * rest.function)
            elif upper - lower + 1 in Mul.make_args(term):
                body.append(term / (upper - lower + 1))
            else:
                outside.append(term)
        return _plus(self.signs(add(*body), depth) | ZERO, self.signs(add(*outside), depth))

    def largest(self, *candidates: Expr) -> Expr:
        """The maximum, without the candidates that are known to lose."""
        return self._extreme(Max, candidates)

    def smallest(self, *candidates: Expr) -> Expr:
        return self._extreme(Min, candidates)

    def _extreme(self, kind: type[Expr], candidates: Iterable[Expr]) -> Expr:
        def loses(one: Expr, other: Expr) -> bool:
            return self.at_most(one, other) if kind is Max else self.at_most(other, one)

        kept: list[Expr] = []
        for candidate in (
            part for whole in candidates for part in (whole.args if isinstance(whole, kind) else [whole])
        ):
            if not any(loses(candidate, other) for other in kept):
                kept = [*(other for other in kept if not loses(other, candidate)), candidate]
        return kept[0] if len(kept) == 1 else kind(*kept, evaluate=False)

    def refine(self, expression: Basic) -> Basic:
        """The expression without the branches and absolute values that the facts decide."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if isinstance(node, Requirement):
                return node
            if isinstance(node, Relational):
                verdict = self.holds(rebuilt := rebuild(node, parts))
                return rebuilt if verdict is None else S(verdict)
            if isinstance(node, sympy.Abs) and (direction := self.direction(parts[0])):
                return direction * parts[0]
            if isinstance(node, (Max, Min)):
                return self._extreme(type(node), parts)
            return over_labels(rebuild(node, parts), self.at_most)

        return rewrite(expression, rule) if holds_kind(expression, Relational, sympy.Abs, Max, Min) else expression
