"""A law's exponential-family form, read off the density that its family declares.

    log p(x) = Σ ⟨η, T(x)⟩ + log h(x) − A

The means of the statistics T, the entropy and the Kullback–Leibler divergence follow from it. A parameter that is
whole, moves the support or lies inside a function of x, as a Weibull law's shape does, is part of the form itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import sympy
from sympy import (
    Add,
    Basic,
    Derivative,
    Dummy,
    Expr,
    Matrix,
    MatrixSymbol,
    Mul,
    Piecewise,
    Product,
    S,
    Sum,
    Tuple,
    exp,
    oo,
    sift,
)

from symbayes.algebra import Facts, collect, mentions, tidy
from symbayes.algebra.matrices import normalised
from symbayes.algebra.matrices.normal import EVERYTHING
from symbayes.errors import UnsupportedError
from symbayes.families.arguments import undecided
from symbayes.families.distribution import Distribution
from symbayes.special import (
    DefiniteSymbol,
    Element,
    Plate,
    Requirement,
    Scalar,
    Trace,
    Where,
    free,
    log,
    nodes,
    over,
    replace,
)
from symbayes.special.matrices import chain, identity, is_matrix, split, stack, total, trace, transpose

SIZE = Dummy("p", integer=True, positive=True)
EDGE = "the exponential-family form does not hold at the edge of a parameter's range"


@dataclass(frozen=True)
class Form:
    natural: dict[Basic, Basic]
    """The natural parameter η of each statistic T. The two have one shape."""
    means: dict[Basic, Basic]
    """The mean of each statistic."""
    log_base: Expr
    """log h(x)."""
    log_partition: Expr
    """A."""
    requirements: tuple[Requirement, ...] = ()
    """What keeps the natural parameters finite."""

    def expected_log_kernel(self, means: dict[Basic, Basic]) -> Expr:
        """E(log p(X) − log h(X)), for an X whose statistics have these means."""
        return Add(*(_inner(eta, means[statistic]) for statistic, eta in self.natural.items())) - self.log_partition


def form_of(law: Any, x: Basic) -> Form | None:
    """The form written in x, which has the law's shape. None where the law is of no exponential family."""
    law = law._general()
    if (generic := _generic(law.__class__)) is None:
        return None
    form, put = generic.form, partial(replace, replacements=generic.values(law) | {generic.x: x})
    return Form(
        _gathered((put(statistic), put(eta)) for statistic, eta in form.natural.items()),
        {put(statistic): put(mean) for statistic, mean in form.means.items()},
        put(form.log_base),
        put(form.log_partition),
        tuple(map(put, form.requirements)),
    )


def entropy(law: Any) -> Expr | None:
    """A − Σ ⟨η, E(T)⟩. None where h is not 1, or where the form fails at some parameters."""
    law = law._general()
    if (generic := _generic(law.__class__)) is None or generic.form.log_base != 0 or generic.form.requirements:
        return None
    value = -generic.form.expected_log_kernel(generic.form.means)
    return replace(value if is_matrix(generic.x) else _summed(value), generic.values(law))


def kl(first: Distribution, second: Distribution) -> Expr:
    """The mean of log(first/second) under the first, for laws with one support, one h and the same statistics."""
    x, other = variable_of(first), variable_of(second)
    ranges = [(law.support.lower, law.support.upper, law.discrete) for law in (first, second)]
    is_alike = ranges[0] == ranges[1] and getattr(x, "shape", ()) == getattr(other, "shape", ())
    q, p = (form_of(law, x) if is_alike else None for law in (first, second))
    if not (q and p and q.natural.keys() == p.natural.keys() and tidy(q.log_base - p.log_base) == 0):
        raise UnsupportedError(f"{first} and {second} are not of one exponential family")
    rules = undecided([*first.conditions, *second.conditions, *q.requirements, *p.requirements])
    return Where(tidy(q.expected_log_kernel(q.means) - p.expected_log_kernel(q.means)), *rules)


def variable_of(law: Any) -> Basic:
    if not hasattr(law, "shape"):
        return law._dummy()
    return (MatrixSymbol if law.axes == 1 else DefiniteSymbol)("the variable", *law.shape)


def _summed(value: Expr) -> Expr:
    """With the terms in each logarithm or digamma function gathered."""
    functions = {node: Dummy() for node in nodes(value) if node.is_Function and free(node)}
    terms = collect(replace(value, functions), frozenset(functions.values()))
    return replace(Add(*(tidy(c) * f for f, c in terms.items())), {name: node for node, name in functions.items()})


def _inner(first: Basic, second: Basic) -> Expr:
    return normalised(trace(chain(transpose(first), second)), EVERYTHING) if is_matrix(first) else first * second


def _gathered(terms: Iterable[tuple[Basic, Basic]]) -> dict[Basic, Basic]:
    found: dict[Basic, Basic] = {}
    for statistic, eta in terms:
        if statistic in found:
            eta = normalised(total(found[statistic], eta)) if is_matrix(eta) else found[statistic] + eta
        found[statistic] = eta
    return found


def logarithm(value: Expr, is_positive: Callable[[Expr], bool]) -> Expr:
    """Of a positive value, factor by factor as far as the factors are known to be positive."""
    if isinstance(value, exp):
        return value.args[0]
    if value.is_Pow and is_positive(value.base):
        return value.exp * logarithm(value.base, is_positive)
    if isinstance(value, Product) and is_positive(value.function):
        return over(Sum, logarithm(value.function, is_positive), *value.limits)
    known, others = sift(value.args, is_positive, binary=True) if value.is_Mul else ((), (value,))
    return Add(*(logarithm(factor, is_positive) for factor in known), log(Mul(*others)))


class _Generic(NamedTuple):
    """A family's form, derived once in plain symbols: in those, terms cancel and no coefficient happens to be 0."""

    form: Form
    x: Basic
    parameters: tuple[Basic, ...]

    def values(self, law: Any) -> dict[Basic, Basic]:
        size = {SIZE: law.shape[0]} if is_matrix(self.x) else {}
        return dict(zip(self.parameters, law.args, strict=True)) | size


@cache
def _generic(family: Any) -> _Generic | None:
    symbols = {each.name: each.domain.symbol(f"the {each.name}", SIZE) for each in getattr(family, "declared", ())}
    if not symbols or None in symbols.values() or not (law := family.of(**symbols)).normalised:
        return None
    form = (_matrix_form if is_matrix(x := variable_of(law)) else _scalar_form)(law, x)
    return _Generic(form, x, law.args) if form else None


def _scalar_form(law: Any, x: Basic) -> Form | None:
    ends, domains = law.support, zip(law.args, (each.domain for each in law.declared), strict=True)
    inside = {symbol: _inside(symbol, own.lower, own.upper) for symbol, own in domains if not symbol.is_integer}
    declared = Facts(law.requirements())
    facts = declared.assuming(
        *_inside(x, ends.lower, ends.upper, law.discrete), *(r for own in inside.values() for r in own)
    )
    if (density := law.density(x)).has(Piecewise):
        return None
    terms = collect(logarithm(density, facts.positive), frozenset((x,)))
    partition, fixed = -terms.pop(S.One, S.Zero), free(Tuple(*terms, ends.lower, ends.upper))
    moving = [symbol for symbol in inside if symbol not in fixed and not partition.diff(symbol).has(Derivative)]
    natural = {statistic: eta for statistic, eta in terms.items() if mentions(eta, set(moving))}
    if len(natural) != len(moving) or (terms and not natural):
        return None
    means = {}
    if natural:
        # The score has mean 0, so Σ (∂η/∂θ) E(T) = ∂A/∂θ for each parameter θ.
        slopes = Matrix([[eta.diff(symbol) for eta in natural.values()] for symbol in moving])
        if (volume := tidy(slopes.det("berkowitz"))) == 0:
            return None
        solved = slopes.adjugate("berkowitz") * Matrix([partition.diff(symbol) for symbol in moving])
        means = {statistic: _summed(mean / volume) for statistic, mean in zip(natural, solved, strict=True)}
    base = Add(*(c * f for f, c in terms.items() if f not in natural))
    edges = tuple(rule for symbol in moving for rule in inside[symbol] if not declared.holds(rule))
    return Form(natural, means, base, partition, edges)


def _inside(x: Expr, lower: Expr, upper: Expr, closed: bool = False) -> list[Requirement]:
    ends = ((">", S(lower)), ("<", S(upper)))
    return [Requirement(x, side + "=" * closed, end, EDGE) for side, end in ends if abs(end) is not oo]


def _matrix_form(law: Any, x: Basic) -> Form | None:
    # Inside the support, every factor of these densities is positive.
    whole = normalised(logarithm(law.density(x), lambda _: True), frozenset((x,)))
    natural, means, rest, edges = [], {}, [], []
    for function, coefficient, plate in _terms(whole, x):
        statistic, eta = _as_inner_product(function, coefficient, x)
        if plate is None:
            known = law._statistic_means(x)
        else:
            marginal = form_of(law._element(plate.variable), Element(x, plate.variable))
            known = marginal.means if marginal else {}
        if (mean := known.get(statistic)) is None:
            rest.append(over(Sum, coefficient * function, plate) if plate else coefficient * function)
            continue
        if plate:
            edges += [Requirement(eta.args[0], ">", 0, EDGE, [plate])] if isinstance(eta, sympy.log) else []
            statistic, eta, mean = (stack(part, plate) for part in (statistic, eta, mean))
        natural.append((statistic, eta))
        means[statistic] = mean
    base, constant = sift(rest, lambda term: x in free(term), binary=True)
    return Form(_gathered(natural), means, Add(*base), -Add(*constant), tuple(edges)) if natural else None


def _terms(value: Expr, x: Basic) -> Iterator[tuple[Expr, Expr, Plate | None]]:
    """Each function of x with its coefficient, and the range of entries that it is summed over, if any."""
    for function, coefficient in collect(value, frozenset((x,))).items():
        if isinstance(function, Sum) and len(function.limits) == 1:
            yield from ((f, coefficient * c, Plate(*function.limits[0])) for f, c, _ in _terms(function.function, x))
        else:
            yield function, coefficient, None


def _as_inner_product(function: Expr, coefficient: Expr, x: Basic) -> tuple[Basic, Basic]:
    """(T, η) with c·f(x) = ⟨η, T⟩. In a trace, or in a form such as xᵀAx, the factors in x are turned to the end."""
    word = split(function.matrix)[1] if isinstance(function, (Scalar, Trace)) else ()
    for turn in range(len(word)):
        turned = word[turn:] + word[:turn]
        own, others = sift(turned, lambda atom: x in free(atom), binary=True)
        if list(turned) == [*others, *own] and own[0] != transpose(x):
            weight = chain(coefficient, *others or [identity(x.shape[0])])
            return chain(*own), normalised(transpose(weight))
        if list(turned) == [*others, transpose(x)]:
            return x, normalised(chain(coefficient, *others))
    return function, coefficient
