"""Checks on a family that a user adds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from sympy import Dummy, Expr, Integral, Rational, S, Sum, oo

from symbayes.errors import ModelError, SymbayesError
from symbayes.families.arguments import undecided
from symbayes.families.parameters import Range
from symbayes.oracle import evaluate
from symbayes.special import over

PATIENCE = 5


def is_built_in(family: type) -> bool:
    return family.__module__.startswith("symbayes.")


def check_name(family: type, families: Mapping[str, type]) -> None:
    """Model text reads a name in any letter case. Only a user's own family may be defined again."""
    for name, known in families.items():
        if name.casefold() == family.__name__.casefold() and (is_built_in(known) or name != family.__name__):
            raise ModelError(f"there is already a family {name}; give the class {family.__name__} another name")


@cache
def check_measure(family: Any) -> None:
    """Refuses a mass on the integers that does not say that it is one."""
    for law in _examples(family):
        ends = law.support
        if law.discrete and ((ends.lower_open and ends.lower != -oo) or (ends.upper_open and ends.upper != oo)):
            raise ModelError(f"{law.family} is discrete, so its support runs from its least value to its greatest")
        if law.continuous and not _totals_one(law, Integral) and _totals_one(law, Sum):
            raise ModelError(
                f"{law.family}'s density sums to 1 over the integers, so it is a mass: "
                'give the class `kind = "Counts"` or `discrete = True`'
            )
        return


def _examples(family: Any) -> Iterator[Any]:
    """Laws of the family at legal parameters, which rise or fall along the signature."""
    if not (family.univariate and all(isinstance(parameter.domain, Range) for parameter in family.declared)):
        return
    for order in (family.declared, family.declared[::-1]):
        law = family.of(**{each.name: _inside(each.domain, place) for place, each in enumerate(order, 1)})
        with suppress(SymbayesError):
            undecided(law.requirements())
            yield law


def _inside(domain: Range, place: int) -> Expr:
    lower, upper = S(domain.lower), S(domain.upper)
    step = place + 1 if domain.integer else place + Rational(3, 7)
    if upper == oo:
        return step + (0 if lower == -oo else lower)
    return upper - step if lower == -oo or domain.integer else lower + (upper - lower) * step / (step + 2)


def _totals_one(law: Any, kind: type) -> bool:
    x, ends = Dummy("x", real=True), law.support
    lower, upper = ends.lower, ends.upper
    if kind is Sum:
        lower, upper = lower + int(ends.lower_open), upper - int(ends.upper_open)
    try:
        return bool(abs(evaluate(over(kind, law.density(x), (x, lower, upper)), digits=8, timeout=PATIENCE) - 1) < 1e-7)
    except SymbayesError:
        return False
