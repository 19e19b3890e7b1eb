"""The last clean-up of an answer: exponentials joined, gamma ratios cancelled, sums written as sums."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from itertools import combinations

import sympy
from sympy import Basic, Dummy, Expr, Integral, Mul, S, Sum, exp, log, pi, sqrt

from symbayes.algebra import cost, factors, is_zero, tidy, without
from symbayes.calculus.nodes import Alternatives, relation
from symbayes.calculus.scatter import with_squares_whole, without_scatter
from symbayes.special import (
    Generic,
    NormalDensity,
    Phi,
    add,
    free,
    gamma,
    holds_kind,
    minus,
    mul,
    nodes,
    power,
    rebuild,
    replace,
    rewrite,
    unhold,
)
from symbayes.special.tables import SumProduct

LONGEST_RISING_PRODUCT = 8
_OF_GAMMAS = (sympy.gamma, sympy.factorial, sympy.beta, sympy.binomial)
MOST_NORMAL_PARTS = 12


@lru_cache(maxsize=1 << 12)
def gamma_parts(node: Expr) -> list[tuple[Expr, int]] | None:
    """(argument, ±1) for each gamma function in a gamma, factorial, beta or binomial node."""
    arguments = [unhold(argument) for argument in node.args]
    if isinstance(node, (sympy.gamma, sympy.factorial)):
        return [(add(arguments[0], int(isinstance(node, sympy.factorial))), 1)]
    if isinstance(node, sympy.beta):
        return [(arguments[0], 1), (arguments[-1], 1), (add(arguments[0], arguments[-1]), -1)]
    if isinstance(node, sympy.binomial):
        return [(add(arguments[0], 1), 1), (add(arguments[1], 1), -1), (add(minus(*arguments), 1), -1)]
    return None


def _cancel_gammas(factors: list[tuple[Expr, int]]) -> Expr:
    """The product of Γ(argument)^order, with arguments an integer apart brought to one."""
    classes: dict[tuple[Expr, Expr], list[tuple[Expr, int]]] = defaultdict(list)
    for argument, order in factors:
        shift, rest = argument.as_coeff_Add()
        classes[rest, shift % 1 if shift.is_Rational else shift].append((shift, order))
    parts = []
    for (rest, _), members in classes.items():
        least = min(shift for shift, _ in members)
        if max(shift for shift, _ in members) - least > LONGEST_RISING_PRODUCT or sum(k for _, k in members):
            parts += [power(gamma(add(rest, shift)), order) for shift, order in members]
        else:
            parts += [power(add(rest, least, k), order) for shift, order in members for k in range(shift - least)]
    return mul(*parts)


def _has_gammas(expression: Expr) -> bool:
    return any(gamma_parts(factor.as_base_exp()[0]) for factor in Mul.make_args(expression))


def _over_a_total(product: Expr) -> Expr:
    """B(a + 1, b)/(B(a + 1, b) + B(a, b + 1)) is a/(a + b): each term of the total is a multiple of the top."""
    for factor in Mul.make_args(product):
        total, order = factor.as_base_exp()
        if total.is_Add and order == -1 and len(total.args) <= LONGEST_RISING_PRODUCT and _has_gammas(product):
            ratios = [_with_gammas_cancelled(term * factor / product) for term in total.args if _has_gammas(term)]
            if len(ratios) == len(total.args) and not any(map(_has_gammas, ratios)):
                return min(product, tidy(1 / sympy.together(add(*ratios))), key=cost)
    return product


def _with_gammas_cancelled(product: Expr) -> Expr:
    if not holds_kind(product, *_OF_GAMMAS):
        return product
    product = _over_a_total(product)
    special = [(factor, *factor.as_base_exp()) for factor in Mul.make_args(product)]
    special = [
        (factor, gamma_parts(base), order) for factor, base, order in special if order.is_Integer and gamma_parts(base)
    ]
    if len(special) < 2:
        return product
    # A binomial coefficient reads best as it is, so try with and without opening it.
    options = [product]
    plain = [entry for entry in special if not holds_kind(entry[0], sympy.binomial, sympy.factorial)]
    for opened in (plain, special) if plain != special else (special,):
        pieces = [(argument, sign * int(order)) for _, found, order in opened for argument, sign in found or ()]
        taken = {factor for factor, _, _ in opened}
        options.append(mul(*(f for f in Mul.make_args(product) if f not in taken), _cancel_gammas(pieces)))
    return min(
        options,
        key=lambda option: cost(option) + 3 * sum(bool(gamma_parts(f.as_base_exp()[0])) for f in Mul.make_args(option)),
    )


def _joined(product: Expr) -> Expr:
    exponents: dict[Expr, list[Expr]] = defaultdict(list)
    for factor in Mul.make_args(product):
        base, order = (factor, S.One) if factor.is_Rational else factor.as_base_exp()
        exponents[base].append(order)
    if all(len(orders) == 1 for orders in exponents.values()):
        return product
    totals = {base: tidy(add(*orders)) for base, orders in exponents.items()}
    return mul(*(exp(total) if base is S.Exp1 else power(base, total) for base, total in totals.items()))


def _with_roots_joined(product: Expr) -> Expr:
    """√a √(1 + b/a) is √(a + b). A root is cleared of its fractions where the other factors then cancel them."""
    roots = [f for f in Mul.make_args(product) if f.is_Pow and f.exp.is_Rational and f.exp.q == 2]
    for first, second in combinations(roots, 2):
        if first.exp == second.exp and first.base * second.base == 1:
            return _with_roots_joined(without(product, first, second))
    for root in (root for root in roots if root.base.is_Add):
        below = [(f, k) for f, k in factors(root.base)[1] if k < 0] if len(product.args) > 1 else []
        rest = without(product, root)
        present = {f.as_base_exp()[0] for f in Mul.make_args(rest)}
        if below and all(f in present and (f.is_positive or f in (r.base for r in roots)) for f, _ in below):
            above = tidy(root.base * mul(*(f**-k for f, k in below)))
            joined = mul(rest, power(above, root.exp), *(power(f, k * root.exp) for f, k in below))
            if cost(joined) < cost(product):
                return _with_roots_joined(joined)
    return product


def _with_totals(product: Expr) -> Expr:
    """A group's size times its mean is its total, even where the group is empty."""
    for mean in Mul.make_args(product):
        if isinstance(mean, Generic) and (group := group_mean(mean)) and group[1] in product.args:
            return without(product, mean, group[1]) * group[0]
    return product


def group_mean(node: Basic) -> tuple[Expr, Expr] | None:
    """The total Σwᵢxᵢ and the size Σwᵢ, for their ratio, where the weights are not negative."""
    if isinstance(node, Generic) and node.args[2] == 0:
        total, size = node.args[0].as_numer_denom()
        if isinstance(total, Sum) and isinstance(size, Sum) and total.limits == size.limits:
            weights = Mul.make_args(size.function)
            is_weighted = set(weights) <= set(Mul.make_args(total.function)) and size.function.is_nonnegative
            return (total, size) if is_weighted and node.args[1] == relation(size, ">") else None
    return None


def _with_tail_inside(product: Expr) -> Expr:
    """Φ·(μ + σφ/Φ), a truncated mean times its probability, is μΦ + σφ."""
    for tail in (factor for factor in product.args if isinstance(factor, Phi)):
        for mean in (factor for factor in product.args if factor.is_Add):
            if any(1 / tail in term.args for term in mean.args):
                return without(product, tail, mean) * add(*(tail * term for term in mean.args))
    return product


def _with_tails_joined(total: Expr) -> Expr:
    """Φ(z) + Φ(−z) = 1, and 1 − Φ(z) = Φ(−z), which does not cancel."""
    tails = {}
    for term in total.args:
        for factor in Mul.make_args(term):
            if isinstance(factor, Phi):
                tails[without(term, factor), factor.args[0]] = term
    for (weight, z), term in tails.items():
        if (other := tails.get((weight, -z))) is not None:
            return add(weight, *(rest for rest in total.args if rest not in (term, other)))
        if len(total.args) == 2 and -weight in total.args:
            return -weight * Phi(-z)
    return total


def _in_normal_densities(expression: Basic) -> Basic:
    """Beside Φ(z) or φ(z), both φ(−z) and exp(−z²/2)/√(2π) are written φ(z)."""
    found = [node for node in nodes(expression) if isinstance(node, (Phi, NormalDensity, exp))]
    scores = [node.args[0] for kind in (Phi, NormalDensity) for node in found if isinstance(node, kind)]
    swaps = {}
    for node in (node for node in found if not isinstance(node, Phi) and len(found) <= MOST_NORMAL_PARTS):
        height, scale = (node.args[0], sqrt(2 * pi)) if isinstance(node, exp) else (-(node.args[0] ** 2) / 2, 1)
        alike = (z for z in scores if free(z) == free(node) and is_zero(height + z**2 / 2))
        swaps[node] = next((scale * NormalDensity(z) for z in alike), node)
    joined = rewrite(replace(expression, swaps), _by_normal_parts) if swaps else expression
    return expression if joined == expression else min(tidy(joined), expression, key=cost)


def _by_normal_parts(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """A sum with one term for each product of φ's and Φ's."""
    groups: dict[Expr, list[Expr]] = defaultdict(list)
    for term in parts if node.is_Add and not node.is_Matrix else ():
        normal = [f for f in Mul.make_args(term) if isinstance(f.as_base_exp()[0], (Phi, NormalDensity))]
        groups[mul(*normal)].append(without(term, *normal))
    if all(len(weights) == 1 for normal, weights in groups.items() if normal != 1):
        return rebuild(node, parts)
    return add(*(normal * tidy(add(*weights)) for normal, weights in groups.items()))


def _is_stacked(node: Basic) -> bool:
    """Whether it divides by a sum of fractions."""
    parts = (
        (f for term in node.base.args for f in Mul.make_args(term)) if _is_divisor(node) and node.base.is_Add else ()
    )
    return any(map(_is_divisor, parts))


def _is_divisor(node: Basic) -> bool:
    return bool(node.is_Pow and node.exp == -1)


def _over_one_bar(expression: Basic) -> Basic:
    """Beside √a and √b, 1 − ab has the factor 1 − √a√b, and so seems too long for a common denominator."""
    roots = {node: Dummy() for node in nodes(expression) if node.is_Pow and node.exp == S.Half}
    if not roots or not any(map(_is_stacked, nodes(expression))):
        return expression
    cleared = replace(tidy(replace(expression, roots)), {name: root for root, name in roots.items()})
    return min(expression, cleared, key=cost)


def with_two_pi(value: Basic) -> Basic:
    """c log 2 + c log π as c log 2π."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not node.is_Add or node.is_Matrix:
            return rebuild(node, parts)
        found = list(parts)
        for scale in (term / log(pi) for term in parts if log(pi) in Mul.make_args(term)):
            found += [scale * log(2 * pi), -scale * log(2), -scale * log(pi)] if scale * log(2) in parts else []
        return add(*found) if found[len(parts) :] else rebuild(node, parts)

    return rewrite(value, rule)


@lru_cache(maxsize=1 << 12)
def polished(expression: Basic) -> Basic:
    sums: list[Basic] = []
    stacked: list[Basic] = []

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not parts:
            return node
        node = add(*parts) if isinstance(node, Alternatives) else rebuild(node, parts)
        node = node.written_out() if isinstance(node, SumProduct) else node
        sums.extend([node] if isinstance(node, Sum) else ())
        stacked.extend([node] if _is_stacked(node) else ())
        if node.is_Add:
            return _with_tails_joined(node) if holds_kind(node, Phi) else node
        if node.is_Mul and node.is_commutative:
            return _with_gammas_cancelled(_with_roots_joined(_with_totals(_joined(_with_tail_inside(node)))))
        return node

    result = tidy(rewrite(expression, rule))
    if holds_kind(result, Integral):  # An integrand stays in the form that quadrature bounds best.
        return result
    result = with_squares_whole(result) if len(sums) > 2 else result
    result = without_scatter(result) if len(sums) > 1 and holds_kind(result, exp) else result
    result = _over_one_bar(result) if stacked and not sums else result
    return _in_normal_densities(result) if holds_kind(result, Phi, NormalDensity) else result
