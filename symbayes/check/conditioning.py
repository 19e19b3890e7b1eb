"""Whether a law, density or moment lists what it is conditional on.

A law that equals the conditional given more variables, and mentions only those that it lists, is the conditional
given exactly those. So it is enough to look at what it mentions, once its value has been checked.
"""

from __future__ import annotations

from sympy import Basic, Tuple

from symbayes.calculus.steps import Applied, Given, Pdf
from symbayes.check.declared import whole_of
from symbayes.errors import VerificationError
from symbayes.special import Element, Length, Member, free, nodes


def subjects_and_given(left: Applied | Given) -> tuple[tuple[Basic, ...], tuple[Basic, ...]]:
    return (left.subjects, left.given) if isinstance(left, Applied) else (left.args[:1], left.args[1:])


def require_apart(left: Applied | Given) -> None:
    """No subject is given: not itself, not the whole that it is a member of, and not one of its own members."""
    subjects, given = subjects_and_given(left)
    for subject in subjects:
        for other in given:
            if other in (subject, whole_of(subject)) or whole_of(other) == subject:
                raise VerificationError(f"{left} conditions {subject} on {other}, which is the same variable")


def require_listed(left: Applied | Given, side: Basic, variables: frozenset[Basic]) -> None:
    """The side mentions no variable, and no member of one, that the left does not list."""
    subjects, given = subjects_and_given(left)
    # A law or a moment is no function of its subject, as a density is.
    is_density = isinstance(left, Pdf)
    listed = Tuple(*given, *subjects) if is_density else Tuple(*given)
    if strays := sorted(
        str(part) for part in _parts(side, variables) if not _is_among(part, _parts(listed, variables))
    ):
        raise VerificationError(f"{left} depends on {', '.join(strays)}, which it is not said to be conditional on")


def _is_among(part: Basic, listed: set[Basic]) -> bool:
    return part in listed or whole_of(part) in listed or (whole_of(part) != part and _is_among(whole_of(part), listed))


def _parts(expression: Basic, variables: frozenset[Basic]) -> set[Basic]:
    """The variables in it, as members wherever they are indexed. All but one member, z₋ᵢ, counts as the whole."""
    if free(expression).isdisjoint(variables) or isinstance(expression, Length):
        return set()
    if expression in variables:
        return {expression}
    if isinstance(expression, (Element, Member)) and not any(isinstance(n, Tuple) for n in nodes(expression.args[0])):
        base = expression.args[0]
        if base in variables and all(index.could_extract_minus_sign() for index in expression.indices):
            return {base}
        if base in variables or isinstance(base, Member):
            return {expression} | _parts(Tuple(*expression.indices), variables)
    found = set().union(*(_parts(part, variables) for part in expression.args))
    return {part for part in found if free(part) & free(expression) & variables}
