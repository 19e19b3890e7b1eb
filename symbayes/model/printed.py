"""Reads the text that SymPy prints for an answer, so that it can stand in a model or a query."""

from collections.abc import Callable
from dataclasses import replace as changed
from functools import partial
from itertools import count

import sympy
from sympy import Basic, Dummy, Integral, Sum, Tuple

from symbayes import special
from symbayes.model import syntax
from symbayes.model.syntax import Statement, Term
from symbayes.model.tokens import Word
from symbayes.special import Convergent, Root, implicit, over

_RENAMED = {"Abs": "abs", "Max": "max", "Min": "min"}
_LOOPS = {"Sum": "sum", "Product": "prod", "Mean": "mean", "Largest": "max", "Smallest": "min"}
_ROOTS = {
    kind.__name__: (kind, size)
    for size, kinds in {
        4: (Root, implicit.Least, special.ArgMax, special.IntegerArgMax),
        7: (special.LevelSet, special.IntegerLevelSet),
        9: (special.Quantile, special.IntegerQuantile),
    }.items()
    for kind in kinds
}
_serial = count()


def parse_model(text: str) -> tuple[Statement, ...]:
    return tuple(
        changed(each, subjects=tuple(map(_plain, each.subjects)), value=each.value and _plain(each.value))
        for each in syntax.parse_model(text)
    )


def parse_expression(text: str) -> Term:
    return _plain(syntax.parse_expression(text))


def _plain(term: Term) -> Term:
    """In the notation's own forms."""
    parts = tuple(map(_plain, term.parts))
    term = term if all(new is old for new, old in zip(parts, term.parts, strict=True)) else changed(term, parts=parts)
    if term.kind == "index" and parts[0].kind == "bundle":  # an end of an interval
        return changed(term, parts=(_as_list(parts[0]), *parts[1:]))
    if term.kind != "call" or not parts:
        return term
    name, (first, *rest) = term.value, parts
    if (
        name == "mean" and not rest and _is_plain_mean(first)
    ):  # a scatter matrix prints one inside a sum with the same index
        return _as_loop("Mean", first.parts[0], first.parts[0].parts[1], *first.parts[1].parts)
    if name in _RENAMED:
        return changed(term, value=_RENAMED[name])
    if name in ("Eq", "Ne") and len(parts) == 2:
        return Term("comparison", (Word("COMPARE", "==" if name == "Eq" else "!=", term.place),), parts, term.place)
    if name in ("Piecewise", "UnboundedCases") and all(_is_bundle(part, 2) for part in parts):
        return _as_choice(parts)
    if name in (*_LOOPS, "Integral") and rest and all(_is_bundle(part, 3) for part in rest):
        for limit in rest:
            first = _as_loop(name, first, *limit.parts)
        return first
    if name in _ROOTS and len(parts) == _ROOTS[name][1]:
        return _binding(_ROOTS[name][0], first, tuple(map(_as_condition, rest)), name.startswith("Integer"))
    if name == "Convergent" and not rest:
        return Term("object", Convergent, parts, term.place)
    return first if name == "Matrix" and not rest else term


def _is_plain_mean(term: Term) -> bool:
    body, loop = term.parts if term.kind == "generator" else (term, term)
    return (
        body.kind == "index"
        and [part.value for part in body.parts[1:]] == [loop.value]
        and body.parts[1].kind == "name"
    )


def _is_bundle(term: Term, size: int) -> bool:
    return term.kind == "bundle" and len(term.parts) == size


def _as_list(term: Term) -> Term:
    return Term("list", None, tuple(map(_as_list, term.parts)), term.place) if term.kind == "bundle" else term


def _as_condition(term: Term) -> Term:
    """Only here does `|` mean "or". Anywhere else it would be mistaken for the bar of a query."""
    if term.kind not in ("bits", "bit"):
        return term
    return Term("or" if term.kind == "bits" else "and", None, tuple(map(_as_condition, term.parts)), term.place)


def _as_choice(pairs: tuple[Term, ...]) -> Term:
    *others, (value, last) = (pair.parts for pair in pairs)
    if (last.kind, last.value) != ("name", "True"):
        raise last.place.error("the last condition of a Piecewise is True")
    for chosen, condition in reversed(others):
        value = Term("choice", None, (chosen, _as_condition(condition), value), chosen.place)
    return value


def _as_loop(name: str, body: Term, variable: Term, lower: Term, upper: Term) -> Term:
    if name == "Integral" or (name == "Sum" and any(_is_open(end) for end in (lower, upper))):
        kind = Integral if name == "Integral" else Sum
        return _binding(
            lambda x, f, *ends: over(kind, f, Tuple(x, *ends)), variable, (body, lower, upper), kind is Sum, 1
        )
    # A prime makes a name that no text can hold, so the index shadows nothing.
    index = Term("name", f"{variable.value}'{next(_serial)}", (), variable.place)
    loop = Term("loop", index.value, (lower, upper), variable.place)
    generator = Term("generator", None, (_swapped(body, variable, index), loop), body.place)
    return Term("call", _LOOPS[name], (generator,), body.place)


def _is_open(end: Term) -> bool:
    """Whether it is ∞ or holds a bound variable, so that the range cannot be a plate's."""
    is_name = end.kind == "name" and (end.value == "oo" or end.value.startswith("_"))
    return is_name or any(map(_is_open, end.parts))


def _binding(
    build: Callable[..., Basic], variable: Term, parts: tuple[Term, ...], is_whole: bool, inside: int = 3
) -> Term:
    """The variable is bound in the first parts. As a `Dummy`, no name of the model can capture it."""
    dummy = Dummy(str(variable.value).lstrip("_"), real=True, **({"integer": True} if is_whole else {}))
    own = Term("object", partial(sympy.S, dummy), (), variable.place)
    bound = (_swapped(part, variable, own) for part in parts[:inside])
    return Term("object", build, (own, *bound, *parts[inside:]), variable.place)


def _swapped(term: Term, old: Term, new: Term) -> Term:
    if old.kind != "name":
        raise old.place.error("expected the name of a variable here")
    if (term.kind, term.value) == ("name", old.value):
        return new
    return changed(term, parts=tuple(_swapped(part, old, new) for part in term.parts))
