"""Sums of squares in an answer, put back together and taken about their means."""

from __future__ import annotations

from collections import defaultdict

from sympy import Basic, Dummy, Expr, Mul, S, Sum, exp

from symbayes.algebra import cost, factors, linear, tidy, without
from symbayes.special import Mean, Plate, add, free, nodes, over, rebuild, replace, rewrite


def with_squares_whole(expression: Basic) -> Basic:
    return rewrite(rewrite(expression, _about_weighted_mean), _as_one_square)


def _about_weighted_mean(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """Σwy² − (Σwy)²/Σw is Σw(y − ȳ)², with ȳ = Σwy/Σw. That form does not cancel."""
    for term in parts if node.is_Add else ():
        sums = {f.exp: f.base for f in Mul.make_args(term) if f.is_Pow and isinstance(f.base, Sum)}
        total, size = sums.get(2), sums.get(-1)
        if total is None or size is None or total.limits != size.limits:
            continue
        y, scale = total.function / size.function, -term * size / total**2
        squares = scale * over(Sum, total.function * y, *total.limits)
        if squares in parts and y.as_numer_denom()[1] == 1:
            spread = over(Sum, size.function * (y - total / size) ** 2, *total.limits)
            return add(scale * spread, *(other for other in parts if other not in (term, squares)))
    return rebuild(node, parts)


def _as_one_square(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """Σx² − 2Σxm + Σm² is Σ(x − m)², where both x and m change with the index."""
    groups: dict[Basic, list[tuple[Expr, Expr]]] = defaultdict(list)
    for term in parts if node.is_Add and not node.is_Matrix else ():
        sums = [factor for factor in Mul.make_args(term) if isinstance(factor, Sum)]
        if len(sums) == 1 == len(sums[0].limits) and sums[0].variables[0] not in free(term):
            groups[sums[0].limits[0]].append((term, without(term, *sums) * sums[0].function))
    for plate, group in groups.items():
        if len(group) != 3:
            continue
        number, found = factors(add(*(body for _, body in group)))
        gaps = [(f, k) for f, k in found if f.is_Add and k > 0 and plate[0] in free(f)]
        if [k for _, k in gaps] == [2] and all(plate[0] in free(term) for term in gaps[0][0].args):
            outside, inside = (Mul(*(f**k for f, k in found if (plate[0] in free(f)) == side)) for side in (0, 1))
            rest = (term for term in parts if term not in dict(group))
            return add(number * outside * over(Sum, inside, plate), *rest)
    return rebuild(node, parts)


def without_scatter(expression: Basic) -> Basic:
    """Σ(x − c)² is S + n(x̄ − c)², and the scatter S then cancels from a ratio of likelihoods."""
    squares = [
        node
        for node in nodes(expression)
        if isinstance(node, Sum) and len(node.limits) == 1 and node.function.is_Pow and node.function.exp == 2
    ]
    for scatter in squares:
        for mean in (
            node for node in nodes(scatter) if isinstance(node, Mean) and node.plate[1:] == scatter.limits[0][1:]
        ):
            centres = {each: _centre(each, mean) for each in squares}
            others = {each: c for each, c in centres.items() if c is not None and c != mean}
            if centres[scatter] == mean and others:
                size, name = Plate(*scatter.limits[0]).size, Dummy(real=True)
                swaps = {each: name + size * (mean - c) ** 2 for each, c in others.items()} | {scatter: name}
                found = replace(_factored_out(replace(expression, swaps), name), {name: scatter})
                return min(expression, found, key=cost)
    return expression


def _centre(squares: Sum, mean: Mean) -> Expr | None:
    """c, if the sum is Σ(x − c)² over the sample that has this mean."""
    index, *ends = squares.limits[0]
    x, gap = replace(mean.body, {mean.plate.variable: index}), squares.function.base
    centres = (c for c in (x - gap, x + gap) if index not in free(c))
    return (
        next(centres, None)
        if tuple(ends) == mean.plate[1:] and (index == mean.plate.variable or index not in free(mean))
        else None
    )


def _factored_out(expression: Basic, part: Basic) -> Basic:
    """Tidied with each exp(a + b·part) taken as exp(a) times a factor that can cancel."""
    names: dict[Expr, Dummy] = defaultdict(Dummy)
    swaps = {}
    for node in (node for node in nodes(expression) if isinstance(node, exp) and part in free(node)):
        if line := linear(node.args[0], part):
            rate = tidy(line[1])
            swaps[node] = exp(tidy(line[0])) * (names[rate] if rate != 0 else S.One)
    return replace(tidy(replace(expression, swaps)), {name: exp(rate * part) for rate, name in names.items()})
