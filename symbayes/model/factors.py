"""Bare factors of a joint density, and the densities and tails of laws inside expressions."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

import sympy
from sympy import Add, Basic, Dummy, Expr, Mul, Piecewise, Product, S, Sum, exp, oo

from symbayes.errors import ModelError
from symbayes.families import DiscreteUniform, Distribution, Family, Multivariate, Pareto, Uniform
from symbayes.families.built import Potential
from symbayes.model.reads import Part, branches, plates_of
from symbayes.model.scope import Need
from symbayes.model.structure import Draw, Event
from symbayes.model.tokens import Place
from symbayes.special import Element, Fold, Plate, Requirement, cases, conjuncts, formula, log, power
from symbayes.special.matrices import as_matrix, is_matrix, same_size

LAW_FUNCTIONS = ("pdf", "logpdf", "cdf", "sf")


def of_law(name: str, law: Distribution, at: Basic, is_known: bool) -> tuple[Expr, list[Requirement]]:
    """`name(law, at)` as a formula, and what it needs. A known `at` has to lie where the family can put mass."""
    if not law.normalised:
        raise ModelError(f"{law.family} is known only up to a constant, so it has no {name}; write its kernel")
    needs = [*law.conditions, *law.requirements()]
    if isinstance(law, Multivariate):
        at = as_matrix(at)
        if name in ("cdf", "sf") or not all(map(same_size, at.shape, law.shape)):
            raise ModelError("{} is a law of {}×{} values, with a density and no cdf".format(law.family, *law.shape))
        needs += law.outcome_requirements(at)
    elif is_matrix(at):
        raise ModelError(f"{law.family} is the law of one number; take a product or a sum over the entries")
    elif name in ("cdf", "sf"):
        return formula(getattr(law.under(()), name)(at)), needs
    elif not isinstance(law, Family) or (law.atoms() is not None and law.family != "Categorical"):
        value = formula(law.under(()).pdf(at))
        return log(value) if name == "logpdf" else value, needs
    inside = [] if isinstance(law, Multivariate) else _inside(law, at)
    if is_known and not isinstance(law, (Uniform, DiscreteUniform, Pareto)):
        needs, inside = needs + inside, []
    powers = law.powers(at) if type(law).density is Distribution.density else [(law.density(at), 1)]
    if name == "logpdf" and not law.discrete:
        value = Add(*(_logarithm(base) * exponent for base, exponent in powers))
    else:
        value = Mul(*(power(base, exponent) for base, exponent in powers))
        value = value if name == "pdf" else _logarithm(value)
    outside = S.Zero if name == "pdf" else -oo
    return cases(*((outside, ~rule.condition) for rule in inside), (value, True)), needs


def _inside(law: Distribution, at: Expr) -> list[Requirement]:
    message, ends = f"{at} must be a value of its {law.family} law", law.support
    rules = [Requirement(at, "integer", 0, message)] if law.on_integers else []
    rules += [Requirement(at, ">" if ends.lower_open else ">=", ends.lower, message)] * (ends.lower != -oo)
    rules += [Requirement(at, "<" if ends.upper_open else "<=", ends.upper, message)] * (ends.upper != oo)
    return [rule for rule in rules if not rule.decided()]


def _logarithm(value: Expr) -> Expr:
    """With its exponentials taken outside, where a float would lose them."""
    factors = Mul.make_args(value)
    rest = Mul(*(factor for factor in factors if not isinstance(factor, exp)))
    return Add(log(rest), *(factor.args[0] for factor in factors if isinstance(factor, exp)))


class Factor(NamedTuple):
    """A `factor` statement: the draw of a datum whose density is the weight, or the event that a condition holds."""

    item: Draw | Event
    signs: list[Need]
    """Enough for the weight not to be negative, or for the condition to hold."""


def factor_of(value: Basic, plates: tuple[Plate, ...], place: Place, bases: Container[Basic]) -> Factor:
    if not isinstance(value, Expr):
        tests = conjuncts(value)
        rules = [Requirement(t.lhs, t.rel_op, t.rhs) if t.is_Relational else Requirement(t, "holds") for t in tests]
        return Factor(Event(value, plates, place.line), [Need(rule, place, plates) for rule in rules])
    datum = Dummy("psi", real=True)
    node = Element(datum, *(plate.variable for plate in plates)) if plates else datum
    signs = [
        Need(Requirement(part, ">=", 0, "a factor must not be negative"), place, inner, guard)
        for part, inner, guard in doubtful_signs(Part(value, plates, S.true), bases)
    ]
    return Factor(Draw((datum,), (node,), Potential(value), plates, place.line), signs)


def bases_of(name: str, value: Expr) -> set[Basic]:
    """What a density is a product of powers of. The law's requirements keep each from being negative."""
    logarithms = (f for term in Add.make_args(value) for f in Mul.make_args(term) if isinstance(f, sympy.log))
    products = [each.args[0] for each in logarithms] if name == "logpdf" else [value]
    return {*products, *(factor.as_base_exp()[0] for product in products for factor in Mul.make_args(product))}


def doubtful_signs(part: Part, bases: Container[Basic]) -> Iterator[Part]:
    """Parts of a weight such that, if none of them is negative, neither is the weight."""
    node, plates, guard = part

    def is_plain(value: Basic) -> bool:
        return value in bases or isinstance(value, exp) or (value.is_Pow and value.base in bases)

    def holds_plain(value: Basic) -> bool:
        return is_plain(value) or isinstance(value, Fold) or any(map(holds_plain, value.args))

    if is_plain(node) or (node.is_Number and node >= 0):
        return
    if isinstance(node, Piecewise):
        inner = [Part(value, plates, guard & taken) for value, taken in branches(node)]
    elif isinstance(node, (Sum, Product)):
        inner = [Part(node.args[0], (*plates, *plates_of(node)), guard)]
    elif node.is_Mul and any(map(holds_plain, node.args)):
        rest = Mul(*(factor for factor in node.args if not holds_plain(factor)))
        inner = [Part(factor, plates, guard) for factor in (rest, *filter(holds_plain, node.args))]
    elif node.is_Add and any(map(holds_plain, node.args)) and not any(t.could_extract_minus_sign() for t in node.args):
        rest = Add(*(term for term in node.args if not holds_plain(term)))
        inner = [Part(term, plates, guard) for term in (rest, *filter(holds_plain, node.args))]
    else:
        yield part
        return
    for each in inner:
        yield from doubtful_signs(each, bases)
