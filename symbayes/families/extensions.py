"""Checks on a family that a user adds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice, permutations
from typing import Any

from sympy import Dummy, Expr, Integral, Rational, S, Sum, oo

from symbayes.errors import ModelError, SymbayesError
from symbayes.families.arguments import undecided
from symbayes.families.parameters import Range
from symbayes.oracle import evaluate
from symbayes.special import over

PATIENCE, MOST_EXAMPLES = 5, 24


def is_built_in(family: type) -> bool:
    return family.__module__.startswith("symbayes.")


def check_name(family: type, families: Mapping[str, type]) -> None:
    """Model text reads a name in any letter case. Only a user's own family may be defined again."""
    for name, known in families.items():
        if name.casefold() == family.__name__.casefold() and (is_built_in(known) or name != family.__name__):
            raise ModelError(f"there is already a family {name}; give the class {family.__name__} another name")


@cache
def check_measure(family: Any) -> None:
    """Refuses a density whose total is not 1 at any parameters tried, such as a mass that does not say it is one."""
    wrong = []
    for law in _examples(family):
        ends = law.support
        if law.discrete and ((ends.lower_open and ends.lower != -oo) or (ends.upper_open and ends.upper != oo)):
            raise ModelError(f"{law.family} is discrete, so its support runs from its least value to its greatest")
        if _is_one(total := _total(law, Sum if law.discrete else Integral)):
            return
        if law.continuous and _is_one(_total(law, Sum)):
            raise ModelError(
                f"{law.family}'s density sums to 1 over the integers, so it is a mass: "
                'give the class `kind = "Counts"` or `discrete = True`'
            )
        if total is None:
            return
        wrong.append(f"the density of {law} has the total {total} over its support, not 1")
    if wrong:
        raise ModelError(f"{wrong[0]}; for a kernel, use Density or Mass")


def _examples(family: Any) -> Iterator[Any]:
    """Laws of the family at legal parameters, with the parameters' sizes in each order."""
    if not (
        family.univariate
        and family.normalised
        and all(isinstance(parameter.domain, Range) for parameter in family.declared)
    ):
        return
    for order in islice(permutations(family.declared), MOST_EXAMPLES):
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


def _is_one(total: Any) -> bool:
    return total is not None and abs(float(total) - 1) < 1e-7


def _total(law: Any, kind: type) -> Any:
    x, ends = Dummy("x", real=True), law.support
    lower, upper = ends.lower, ends.upper
    if kind is Sum:
        lower, upper = lower + int(ends.lower_open), upper - int(ends.upper_open)
    try:
        return evaluate(over(kind, law.density(x), (x, lower, upper)), digits=8, timeout=PATIENCE)
    except SymbayesError:
        return None
