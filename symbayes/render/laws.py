"""The notation of laws: 𝒩(μ, σ²), Gamma(a, b), mixtures, truncations and transforms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from sympy import Basic, S, Tuple

from symbayes.families import Distribution, Family, Finite, Mixture, Point
from symbayes.families.built import Kernel, Unnormalised
from symbayes.families.transformed import Transformed
from symbayes.families.truncated import Truncated, TruncatedByCase
from symbayes.render.arithmetic import subscript
from symbayes.render.boxes import Atom, Box, Fence, Rank, Row, call, connective, infix, listed, word
from symbayes.render.names import spelt
from symbayes.render.products import added, multiplied
from symbayes.special import free, power, replace

_TEXT = {r"\mathcal{N}": "𝒩", r"\chi^2": "χ²", "t": "t", "F": "F"}
_BY_FREEDOM = {"StudentT": 1, "MvStudentT": 1, "ChiSquared": 1, "F": 2}
"""How many leading parameters are degrees of freedom, which stand in a subscript."""
Show = Callable[[Any], Box]


def expressions_in(value: Any) -> Iterator[Basic]:
    """Every expression that printing a law, or an expression, will show."""
    if isinstance(value, Truncated):
        yield from expressions_in((value.base, value.lower, value.upper))
    elif isinstance(value, Distribution):
        yield from expressions_in(tuple(value.parameters.values()))
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from expressions_in(item)
    else:
        yield value


def _on(box: Box, words: str, lower: Basic, upper: Basic, show: Show) -> Box:
    if (lower, upper) == (S.NegativeInfinity, S.Infinity):
        return box
    return Row(box, connective(words), _range(lower, upper, show), rank=Rank.RELATION)


def _range(lower: Basic, upper: Basic, show: Show) -> Box:
    marks = ("(" if lower is S.NegativeInfinity else "[") + (")" if upper is S.Infinity else "]")
    return Fence(listed(map(show, (lower, upper))), marks)


def _weighted(weights: Tuple, laws: list[Box], show: Show) -> Box:
    return added(multiplied([show(weight), law]) for weight, law in zip(weights, laws, strict=True))


def _atom(value: Basic, show: Show) -> Box:
    return subscript(spelt("delta"), show(value))


def law_box(law: Distribution, show: Show) -> Box:
    values = law.parameters
    if isinstance(law, TruncatedByCase) and len(sides := law.sides) > 1:
        *others, last = (_range(side.lower, side.upper, show) for side, _ in sides)
        ranges = [Row(box, connective("if"), show(when)) for box, (_, when) in zip(others, sides, strict=False)]
        options = listed([*ranges, Row(word("else "), last)])
        return Row(show(law.base), connective("truncated to"), options, rank=Rank.RELATION)
    if isinstance(law, Truncated):
        return _on(show(law.base), "truncated to", law.lower, law.upper, show)
    if isinstance(law, Transformed):
        forward = law.forward
        while isinstance(law.base, Transformed):
            forward, law = replace(forward, {law.variable: law.base.forward}), law.base
        if isinstance(law.base, Family) and law.variable not in free(shift := forward - law.variable):
            return added([show(shift), show(law.base)])
        source = Row(show(law.variable), infix(r"\sim", "~", 3), show(law.base))
        return Row(word("the law of "), show(forward), connective("for"), source, rank=Rank.RELATION)
    if isinstance(law, Point):
        return _atom(values["value"], show)
    if isinstance(law, Mixture) and isinstance(values["weights"], Tuple):
        return _weighted(values["weights"], list(map(show, values["components"])), show)
    if isinstance(law, Finite) and all(isinstance(value, Tuple) for value in values.values()):
        return _weighted(values["probs"], [_atom(value, show) for value in values["values"]], show)
    if isinstance(law, Kernel) or "density" in values:
        lead = "mass" if law.discrete else "density"
        relation = infix(r"\propto", "∝", 9) if isinstance(law, Kernel) else word(" ")
        body = Row(word(lead), relation, show(values.get("kernel", values.get("density"))), rank=Rank.RELATION)
        return _on(body, "on", values["lower"], values["upper"], show)
    head = Atom(law.latex_name, _TEXT.get(law.latex_name, law.family))
    if isinstance(law, Unnormalised):
        return _on(head, "on", values["lower"], values["upper"], show)
    return _family(law, head, show)


def _family(law: Distribution, head: Box, show: Show) -> Box:
    values = dict(law.parameters)
    if law.family in ("StudentT", "MvStudentT"):
        head = Atom("t")
    if law.family == "StudentT":
        values["scale"] = power(values["scale"], 2)
    if law.family == "BetaPrime" and values["scale"] == 1:
        del values["scale"]
    arguments = list(values.values())
    if len(arguments) == 1 and isinstance(arguments[0], Tuple):
        arguments = list(arguments[0])
    shown = list(map(show, arguments))
    if "rate" in values and "scale" in (written := getattr(law, "written", None) or {}):
        shown[-1] = Row(Atom(r"\mathrm{scale}", "scale"), Atom(" = ", width=13.4), show(written["scale"]))
    freedom = _BY_FREEDOM.get(law.family, 0)
    if freedom:
        head, shown = subscript(head, listed(shown[:freedom])), shown[freedom:]
    return Row(call(head, *shown)) if shown else head
