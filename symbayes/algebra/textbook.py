"""Writes a rational function the way a textbook would: the shortest of its factored and partly split forms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import compress
from math import gcd, isqrt, prod

import sympy
from flint import fmpq
from sympy import Add, Basic, Expr, Function, Integral, Mul, Piecewise, Rational, S

from symbayes.algebra.indices import unified
from symbayes.algebra.rational import (
    Factorisation,
    Intractable,
    Polynomial,
    Ring,
    factorised,
    lowest_terms,
    number,
    variables_read_once,
)
from symbayes.special import Either, Generic, Where, add, cases, holds_kind, mul, nodes, power, rebuild, size

SPLIT_DEPTH = 2
SPLITS_TRIED = 3
MOST_FORMS_TRIED = 80
MOST_TERMS_SPLIT = 40
MOST_TERMS_SPLIT_TWICE = 20
DEEPEST_FRACTION = 3
LARGEST_TIDIED = 700
_DIVISORS_AND_ROOTS = frozenset((S.NegativeOne, S.Half, -S.Half))

Form = tuple[float, Callable[[], Expr]]
"""A cost, and how to build the expression; only the cheapest form is ever built."""


@lru_cache(maxsize=1 << 16)
def cost(expression: Basic) -> float:
    """About the number of operations that a reader sees."""
    if expression.is_Rational:
        return 0.5 * (expression.q != 1)
    inner = sum(map(cost, expression.args))
    if expression.is_Add:
        return (
            inner
            + len(expression.args)
            - 1
            + sum(term.as_coeff_Mul()[1].as_base_exp()[1] is S.NegativeOne for term in expression.args)
            + all(map(is_negated, expression.args))
        )
    if expression.is_Mul:
        return inner + len(expression.args) - 1 - 0.9 * (expression.args[0] is S.NegativeOne)
    if expression.is_Pow and expression.base.is_Add and expression.exp in _DIVISORS_AND_ROOTS:
        # A fraction inside a denominator reads badly.
        return inner + (5 if expression.exp.p < 0 else 1) * any(
            _has_denominator(term) for term in Add.make_args(expression.base)
        )
    return inner + (bool(expression.args) and not (expression.is_Pow and expression.exp is S.NegativeOne))


def _has_denominator(term: Expr) -> bool:
    orders = (factor.exp for factor in Mul.make_args(term) if factor.is_Pow)
    return any(order.p < 0 if order.is_Rational else order.is_negative for order in orders)


class _Writer:
    def __init__(self, ring: Ring) -> None:
        self.ring = ring
        self.weights = [cost(generator) for generator in ring.generators] or [0.0]
        self.known: dict[tuple[str, str, int], Form] = {}
        self._factorisations: dict[str, Factorisation] = {}

    def best(self, top: Polynomial, bottom: Polynomial, depth: int) -> Form:
        depth = depth if len(self.known) < MOST_FORMS_TRIED else 0
        key = (str(top), str(bottom), depth)
        if key not in self.known:
            self.known[key] = self._best(top, bottom, depth)
        return self.known[key]

    def factored(self, top: Polynomial, bottom: Polynomial) -> Factorisation:
        """Multiplicities are negative in the denominator. An overall minus moves into a difference."""
        (above, upper), (below, lower) = self._factored(top), self._factored(bottom)
        constant, found = above / below, [*upper, *((f, -k) for f, k in lower)]
        differences = [i for i, (f, k) in enumerate(found) if k % 2 and min(f.coeffs()) < 0] if constant < 0 else []
        if differences:
            position = min(differences, key=lambda i: _leaning(found[i][0]))
            found[position], constant = (-found[position][0], found[position][1]), -constant
        return constant, found

    def _factored(self, polynomial: Polynomial) -> Factorisation:
        """Each factor has the sign that reads best. The parts of a split share their denominator, so it is kept."""
        if (key := str(polynomial)) not in self._factorisations:
            constant, found = factorised(polynomial)
            turned = [(f, k, len(f) > 1 and _leaning(f) < 0) for f, k in found]
            sign = (-1) ** sum(k for _, k, is_turned in turned if is_turned)
            self._factorisations[key] = sign * constant, [(-f if is_turned else f, k) for f, k, is_turned in turned]
        return self._factorisations[key]

    def _best(self, top: Polynomial, bottom: Polynomial, depth: int) -> Form:
        constant, factors = self.factored(top, bottom)
        forms = [self._product(constant, [(self.irreducible(f, depth), k) for f, k in factors])]
        sums = [f for f, k in factors if k == 1 and len(f) > 1]
        if depth and sums and not bottom.is_constant():
            widest = max(sums, key=len)
            rest = [(self.irreducible(f, depth), k) for f, k in factors if k > 0 and f is not widest]
            splits = self.splits(widest * constant, prod(f**-k for f, k in factors if k < 0), depth)
            forms.extend(self._product(fmpq(1), [*rest, (split, 1)]) for split in splits)
        elif depth and len(factors) == 1 == len(sums) and constant != 1:
            forms.extend([self.expanded(top / bottom), *self.splits(top, bottom, depth)])
        return min(forms, key=lambda form: form[0])

    def irreducible(self, polynomial: Polynomial, depth: int) -> Form:
        forms = [self.expanded(polynomial)]
        if depth and len(polynomial) > 2 and len(self.known) < MOST_FORMS_TRIED:
            forms.extend(self.splits(polynomial, polynomial.context().constant(1), depth))
            forms.extend(self.squares(polynomial, depth))
        return min(forms, key=lambda form: form[0])

    def expanded(self, polynomial: Polynomial) -> Form:
        total = -1.0
        for degrees, coefficient in zip(polynomial.monoms(), polynomial.coeffs(), strict=True):
            parts = [weight + (d > 1) for weight, d in compress(zip(self.weights, degrees, strict=True), degrees)]
            is_unit = coefficient.height_bits() == 1
            total += sum(parts) + max(1, len(parts) + (not is_unit)) + 0.5 * (not is_unit and coefficient.q != 1)
        return total, lambda: self.ring.expression(polynomial)

    def splits(self, top: Polynomial, bottom: Polynomial, depth: int) -> list[Form]:
        """The ratio as a sum of groups of terms, each group factored on its own."""
        if len(top) > MOST_TERMS_SPLIT:
            return []
        depth = min(depth, 1) if len(top) + len(bottom) > MOST_TERMS_SPLIT_TWICE else depth
        terms, context = list(top.terms()), top.context()
        groupings = []
        for position, degree in enumerate(top.degrees()):
            if degree > 0:
                groups: dict[int, dict] = defaultdict(dict)
                for degrees, coefficient in terms:
                    groups[degrees[position]][degrees] = coefficient
                parts = [lowest_terms(context.from_dict(group), bottom) for group in groups.values()]
                if len(parts) > 1:
                    groupings.append(parts)
        peeled = _peeled(top, bottom)
        groupings.sort(key=lambda parts: sum(_rough_size(*part) for part in parts))
        chosen = groupings[:SPLITS_TRIED] + ([peeled] if len(peeled) > 2 else [])
        sums = [self._sum([self.best(*part, depth - 1) for part in parts]) for parts in chosen]
        # At equal length, 1 + 1/n reads better than (n + 1)/n.
        return [(price - 0.01 * (len(bottom) == 1 and not bottom.is_constant()), build) for price, build in sums]

    def squares(self, polynomial: Polynomial, depth: int) -> list[Form]:
        """The polynomial as a(x + b)² + c, where a generator's square completes without a fraction."""
        forms: list[Form] = []
        one = polynomial.context().constant(1)
        for position, degree in enumerate(polynomial.degrees()):
            if degree == 2 and len(forms) < 2:
                slope = polynomial.derivative(position)
                square, remainder = divmod(slope**2, 2 * slope.derivative(position))
                if remainder.is_zero() and len(square) > 1 and len(polynomial - square) < len(polynomial) - 1:
                    forms.append(self._sum([self.best(p, one, depth - 1) for p in (square, polynomial - square)]))
        return forms

    @staticmethod
    def _sum(forms: list[Form]) -> Form:
        return sum(form[0] for form in forms) + len(forms) - 1, lambda: add(*(build() for _, build in forms))

    @staticmethod
    def _product(constant: fmpq, factors: list[tuple[Form, int]]) -> Form:
        parts = len(factors) + (abs(constant) != 1 or all(k < 0 for _, k in factors))
        total = sum(form[0] + (abs(k) > 1) for form, k in factors) + parts - 1
        total += 0.5 * (constant.q != 1) + 0.1 * (constant < 0)
        return total, lambda: mul(number(constant), *(power(build(), k) for (_, build), k in factors))


def _rough_size(top: Polynomial, bottom: Polynomial) -> int:
    factored = sum(len(f) for f, _ in top.factor_squarefree()[1]) if 2 < len(top) <= 6 else len(top)
    return factored + isqrt(len(top)) + 2 * len(bottom)


def _peeled(top: Polynomial, bottom: Polynomial) -> list[tuple[Polynomial, Polynomial]]:
    """Takes out every term linear in a generator whose coefficient cancels the denominator's sums."""
    parts = []
    if len(bottom) > 1:
        for position, generator in enumerate(top.context().gens()):
            if top.degrees()[position] == 1 and bottom.degrees()[position] == 0:
                piece = top.derivative(position) * generator
                if len((part := lowest_terms(piece, bottom))[1]) == 1:
                    parts.append(part)
                    top -= piece
    return parts if top.is_zero() else [*parts, lowest_terms(top, bottom)]


def _leaning(polynomial: Polynomial) -> float:
    """Positive where the polynomial reads better than its negative: more plus signs, then 1 − p and a + b − x − 1."""
    signs = [1 if coefficient > 0 else -1 for coefficient in polynomial.coeffs()]
    return sum(signs) + 0.5 * signs[-1] * (1 if len(signs) == 2 else -1)


@lru_cache(maxsize=1 << 14)
def _tidy_inside(expression: Expr) -> Expr:
    """Tidies the arguments of every function and root."""
    if expression.is_Add or expression.is_Mul or (expression.is_Pow and expression.exp.is_Integer):
        return rebuild(expression, tuple(map(_tidy_inside, expression.args)))
    if isinstance(expression, Piecewise):
        return cases(*((tidy(value), condition) for value, condition in expression.args))
    if isinstance(expression, (Where, Generic)):
        return rebuild(expression, (tidy(expression.args[0]), *expression.args[1:]))
    if expression.is_Pow or isinstance(expression, (Function, Either)):
        return rebuild(expression, tuple(map(tidy, expression.args)))
    return expression


@lru_cache(maxsize=1 << 14)
def tidy(expression: Basic) -> Basic:
    """An equal expression that reads as well or better. One too large to expand comes back as it is."""
    if not isinstance(expression, Expr) or not expression.args or expression.is_Matrix:
        return expression
    if size(expression) > LARGEST_TIDIED:
        return expression
    expression = _tidy_inside(unified(expression))
    if not (expression.is_Add or expression.is_Mul or expression.is_Pow) or _is_plain(expression):
        return expression
    try:
        ring = Ring(expression, keep_decay=True)
        top, bottom = ring.ratio(expression)
    except Intractable:
        return expression
    if top.is_zero():
        return S.Zero
    # Splitting cannot win back an expansion that has more terms than the expression has operations.
    depth = _search_depth(expression, top, bottom) if len(top) + len(bottom) <= cost(expression) + 2 else 0
    price, build = _Writer(ring).best(top, bottom, depth)
    if price > cost(expression) + 1:
        return expression
    # Where nothing is gained, E(x²) − E(x)² keeps its two integrals apart.
    return min((expression, build()) if holds_kind(expression, Integral) else (build(), expression), key=cost)


def _search_depth(expression: Expr, top: Polynomial, bottom: Polynomial) -> int:
    """A recursion leaves a continued fraction. If that does not collapse, no grouping of its terms reads well."""
    is_continued = _fraction_depth(expression) > DEEPEST_FRACTION and len(top) + len(bottom) > MOST_TERMS_SPLIT_TWICE
    return 0 if is_continued else SPLIT_DEPTH


@lru_cache(maxsize=1 << 14)
def _fraction_depth(node: Basic) -> int:
    is_divisor = node.is_Pow and node.base.is_Add and node.exp.is_Integer and node.exp.p < 0
    return max(map(_fraction_depth, node.args), default=0) + bool(is_divisor)


def _is_plain(expression: Expr) -> bool:
    """Whether there is plainly nothing to gain, as in (a + x)/(a + b + n): no sum in it can factor, cancel or split."""
    if expression.is_Add:
        return _is_lone_sum(expression)
    powers = [factor.args for factor in Mul.make_args(expression) if factor.is_Pow and factor.exp.is_Rational]
    powers += [(factor, S.One) for factor in Mul.make_args(expression) if factor.is_Add]
    sums = [(base, order) for base, order in powers if base.is_Add and order.is_Integer]
    if not sums:
        return True
    # The minus would move into a difference, unless that is squared.
    if is_negated(expression) and any(order.p % 2 and _subtracted(base) for base, order in sums):
        return False
    below = {part for base, order in powers if order.p < 0 and (base, order) not in sums for part in nodes(base)}
    return all(_is_factor(base) and (order.p < 0 or below.isdisjoint(nodes(base))) for base, order in sums)


def is_negated(term: Expr) -> bool:
    """Whether it is written with a leading minus."""
    first = term.args[0] if term.is_Mul else term
    return first.p < 0 if first.is_Rational else bool(first.is_Number and first.is_extended_negative)


def _subtracted(total: Expr) -> int:
    return sum(map(is_negated, total.args))


def _is_lone_sum(total: Expr) -> bool:
    """Whether its terms are plain and share no variable, and it is linear in one of them or a sum of squares."""
    if not (variables_read_once(total) and all(map(_is_plain, total.args))):
        return False
    parts = [part for term in total.args for part in Mul.make_args(term) if not part.is_Rational]
    divisors = [part.base for part in parts if part.is_Pow and part.exp.p < 0]
    if divisors and (_subtracted(total) or any(divisor.is_Add for divisor in divisors)):
        return False  # 1 − 1/(b + 1) is b/(b + 1)
    orders = {abs(part.exp.p) if part.is_Pow else 1 for part in parts if not part.is_Add}
    return 1 in orders or (orders == {2} and not _subtracted(total) and not any(part.is_Add for part in parts))


@lru_cache(maxsize=1 << 14)
def _is_factor(total: Expr) -> bool:
    """Whether factoring would give the sum back as it is, with the same sign and nothing taken out."""
    numbers = [term.as_coeff_Mul()[0] for term in total.args]
    if not all(n.is_Integer for n in numbers) or gcd(*(n.p for n in numbers)) != 1:
        return False
    if any(map(_has_denominator, total.args)):
        return False
    if _subtracted(total) == 1 and len(numbers) == 2:
        # As in `_leaning`, the later name comes first, and a number before either: x − m and 1 − p.
        added, taken = sorted(total.args, key=is_negated)
        taken = taken.as_coeff_Mul()[1]
        return taken.is_Symbol and (added.is_Integer or (added.is_Symbol and added.name > taken.name))
    inner = (part.as_base_exp()[0] for term in total.args for part in Mul.make_args(term))
    is_oriented = not _subtracted(total) or (2 * _subtracted(total) < len(numbers) and not any(p.is_Add for p in inner))
    return is_oriented and _is_lone_sum(total)


@lru_cache(maxsize=1 << 14)
def factors(expression: Expr) -> tuple[Rational, tuple[tuple[Expr, int], ...]]:
    """A rational constant and the irreducible factors, each tidily written, with their signed multiplicities."""
    if expression.is_Add and _is_factor(expression):
        return S.One, ((expression, 1),)
    try:
        ring = Ring(expression)
        top, bottom = ring.ratio(expression)
    except Intractable:
        return S.One, ((expression, 1),)
    writer = _Writer(ring)
    constant, found = writer.factored(top, bottom)
    depth = _search_depth(expression, top, bottom)
    return number(constant), tuple((writer.irreducible(f, depth)[1](), k) for f, k in found)


def square_root(expression: Expr) -> Expr:
    """√expression with squared factors taken out; the expression is not negative."""
    constant, found = factors(expression)
    outside = mul(*(f ** (k // 2) if f.is_nonnegative else abs(f) ** (k // 2) for f, k in found if k % 2 == 0))
    return outside * sympy.sqrt(tidy(mul(constant, *(f**k for f, k in found if k % 2))))
