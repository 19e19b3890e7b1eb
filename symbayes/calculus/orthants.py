"""Probabilities and moments of jointly normal scalars, where up to three centred linear functions have given signs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace as updated
from functools import cache, partial
from itertools import combinations, product

from sympy import Add, And, Basic, Dummy, Expr, Mul, S, Tuple, asin, pi, sqrt
from sympy.core.relational import Relational

from symbayes.algebra import collect, is_zero, mentions, tidy
from symbayes.algebra.matrices import normalised
from symbayes.calculus.factors.gaussian import Loadings, NormalLaw
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.nodes import is_loop, surface
from symbayes.calculus.plan import eliminate
from symbayes.calculus.positions import distinct_members, position
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.trace import Reduction, Trace
from symbayes.families import Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.special import free, nodes, replace
from symbayes.special.matrices import is_matrix

MOST_SIGNS, HIGHEST_DEGREE = 3, 4
Covariances = dict[tuple[int, int], Expr]


def mean(trace: Trace, weight: Expr) -> Reduction | NoMatch:
    """For a weight that is a polynomial once the signs are known. What is observed may be such signs, too."""
    seen, released = _released(trace)
    found = _joint_means(released, seen, [weight, S.One])
    if found is None or found[1] == 0:
        return NoMatch()
    return Reduction("orthant", weight, trace.written_out(found[0] / found[1]), trace)


def with_evidence(trace: Trace) -> Trace:
    """The same, with the integral over observed signs in closed form."""
    seen, released = _released(trace)
    if seen is S.true or (found := _joint_means(released, seen, [S.One])) is None:
        return trace
    return updated(trace, remainder=released.remainder * Kernel.of(found[0], trace.scope))


def _released(trace: Trace) -> tuple[Basic, Trace]:
    """The events that are observed of a normal model, and its trace without them."""
    factors, varies = trace.factors, trace.scope.varies
    if factors is None or not all(isinstance(u.prior, Normal) and not u.plates for u in factors.unknowns):
        return S.true, trace
    kernel = factors.kernel
    seen = [constraint for constraint in kernel.constraints if varies(constraint[0])]
    if not seen or any(plates for _, plates in seen) or any(varies(base) for base, _ in kernel.powers):
        return S.true, trace
    exponent = Add(*(e for (base, _), e in kernel.powers.items() if base is EULER))
    if not exponent.is_polynomial(*factors.scope.unknowns):
        return S.true, trace
    if "released" not in trace.memo:
        kept = tuple(constraint for constraint in kernel.constraints if constraint not in seen)
        trace.memo["released"] = eliminate(updated(factors, kernel=updated(kernel, constraints=kept)))
    released = trace.memo["released"]
    loose = [each for each in trace.conditionals if each.unknown not in factors.unknowns]
    return And(*(event for event, _ in seen)), updated(released, conditionals=(*loose, *released.conditionals))


def _normals(trace: Trace, whole: Tuple) -> tuple[Tuple, list[NormalLaw]] | None:
    """With a name for each member of a plate; and the laws of all that it depends on, if they are normal."""
    laws: list[NormalLaw] = []
    for conditional in trace.ancestry(whole):
        law, pending = conditional.named, Tuple(whole, *(each.mean for each in laws))
        if not isinstance(law, (Normal, MvNormal)) or any(map(is_loop, surface(pending, trace.scope.unknowns))):
            return None
        if not conditional.unknown.plates:
            laws.append(NormalLaw(conditional.variable, *law.args))
            continue
        if isinstance(law, MvNormal) or mentions(
            Tuple(*(each.variance for each in laws)), {conditional.unknown.symbol}
        ):
            return None
        for member in distinct_members(pending, conditional, trace.supports):
            swap, at = {member: Dummy(str(member), real=True)}, position(conditional, member)
            whole, laws = replace(whole, swap), [each._replace(mean=replace(each.mean, swap)) for each in laws]
            laws.append(NormalLaw(swap[member], *(replace(part, at) for part in law.args)))
    return whole, laws


def _joint_means(trace: Trace, seen: Basic, weights: Sequence[Expr]) -> list[Expr] | None:
    """E(weight; seen) for each weight."""
    whole = Tuple(seen, *weights)
    if sum(isinstance(node, Relational) for node in nodes(whole)) < 2 or (found := _normals(trace, whole)) is None:
        return None
    whole, laws = found
    (seen, *weights), tests = whole, [node for node in nodes(whole) if isinstance(node, Relational)]
    unknowns = frozenset(law.variable for law in laws)
    tests = [test for test in tests if free(test) & unknowns]
    if any(test.rel_op in ("==", "!=") for test in tests) or any(free(law.variance) & unknowns for law in laws):
        return None
    gaps = {test: tidy(test.gts - test.lts) for test in tests}
    sides = list(dict.fromkeys(-gap if gap.could_extract_minus_sign() else gap for gap in gaps.values()))
    if not 2 <= len(sides) <= MOST_SIGNS:
        return None
    line_of, totals = cache(partial(Loadings.of, laws=laws)), []
    signed = [line for line in map(line_of, sides) if line and is_zero(line.mean) and _has_spread(line, trace)]
    if len(signed) < len(sides):
        return None
    for weight in weights:
        terms = []
        for signs in product((1, -1), repeat=len(sides)):
            positive = {sign * side for sign, side in zip(signs, sides, strict=True)}
            truths = {test: S(gap in positive) for test, gap in gaps.items()}
            if (is_seen := replace(seen, truths)) is S.false:
                continue
            if is_seen is not S.true:
                return None
            for monomial, coefficient in collect(normalised(replace(weight, truths), unknowns), unknowns).items():
                powers = [] if monomial is S.One else [factor.as_base_exp() for factor in Mul.make_args(monomial)]
                if not all(line_of(x) and k.is_Integer and 0 < k <= HIGHEST_DEGREE for x, k in powers):
                    return None
                every = [*signed, *filter(None, (line_of(x) for x, k in powers for _ in range(k)))]
                scales = [*signs, *[1] * (len(every) - len(signs))]
                pairs = product(enumerate(zip(scales, every, strict=True)), repeat=2)
                spread = {(j, k): a * b * one.covariance(other) for (j, (a, one)), (k, (b, other)) in pairs}
                factors = [(k, every[k].mean) for k in range(len(signs), len(every))]
                terms.append(coefficient * _moment(spread, list(range(len(signs))), factors))
        totals.append(Add(*terms))
    return None if Tuple(*totals).has(S.NaN, S.ComplexInfinity) else totals


def _has_spread(line: Loadings, trace: Trace) -> bool:
    return any(not is_matrix(slope) and 0 not in trace.supports.facts.signs(slope) for slope in line.slopes)


def _moment(spread: Covariances, positive: list[int], factors: list[tuple[int, Expr]]) -> Expr:
    """E(∏ factors; each of `positive` > 0). Those have mean 0, and each factor comes with its own mean.

    With no factor it is Sheppard's (1899) formula. Stein's (1981) identity takes one factor off, and leaves a term
    for each face.
    """
    if not factors:
        angles = (asin(spread[j, k] / sqrt(spread[j, j] * spread[k, k])) for j, k in combinations(positive, 2))
        return (1 + 2 * Add(*angles) / pi) / 2 ** len(positive)
    (first, centre), *rest = factors
    terms = [centre * _moment(spread, positive, rest)]
    terms += [spread[first, k] * _moment(spread, positive, rest[:n] + rest[n + 1 :]) for n, (k, _) in enumerate(rest)]
    for face in positive:
        given = {
            (j, k): tidy(c - spread[j, face] * spread[face, k] / spread[face, face]) for (j, k), c in spread.items()
        }
        others = [k for k in positive if k != face]
        if any(given[k, k] == 0 for k in others):
            return S.NaN
        terms.append(spread[first, face] / sqrt(2 * pi * spread[face, face]) * _moment(given, others, rest))
    return Add(*terms)
