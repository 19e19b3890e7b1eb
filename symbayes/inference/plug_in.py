"""A model with estimates in place of constants, also where an estimated variance is 0."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import partial
from typing import Any

from sympy import Basic, Expr, S, Tuple, ZeroMatrix

from symbayes.algebra import Facts
from symbayes.algebra.matrices import normalised
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import relation
from symbayes.calculus.plates import indices_of, members
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families import Distribution, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.inference.empirical import Estimates
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Draw
from symbayes.oracle import holds, substitute
from symbayes.special import (
    Generic,
    Undefined,
    Where,
    free,
    rebuild,
    replace,
    rewrite,
    undefined,
)

Question = Callable[[Posterior, Basic], Basic]


@dataclass(frozen=True)
class Boundary:
    """The model where a constant is 0, and a normal unknown whose variance vanishes with it equals its mean."""

    posterior: Posterior
    symbol: Basic
    settled: tuple[Draw, ...]

    @staticmethod
    def of(posterior: Posterior, symbol: Basic) -> Boundary | None:
        """None where 0 is no value that the constant can take."""
        graph, draws = posterior.resolved, []
        settled: list[Draw] = []
        for draw in graph.draws:
            law = draw.law.map(partial(_settled, symbol=symbol, settled=tuple(settled)))
            if expressions_of(law).has(S.ComplexInfinity, S.NaN):
                return None
            if _has_no_spread(law) and draw.symbols[0] not in graph.observed:
                is_chain = sum(draw.symbols == other.symbols for other in graph.draws) > 1
                if not is_chain:
                    settled.append(updated(draw, law=law))
                    continue
                if not draw.plates:
                    return None
            elif any(rule.decided() is False for rule in law.requirements()):
                return None
            draws.append(updated(draw, law=law))
        change = partial(_settled, symbol=symbol, settled=tuple(settled))
        rules = [rule for rule in graph.requirements if replace(rule, {symbol: S.Zero}).decided() is not False]
        graph = updated(
            graph,
            draws=tuple(draws),
            events=tuple(updated(event, condition=change(event.condition)) for event in graph.events),
            definitions=tuple(updated(each, value=change(each.value)) for each in graph.definitions),
            requirements=tuple(replace(rule, {symbol: S.Zero}) for rule in rules),
        )
        return Boundary(Posterior(graph), symbol, tuple(settled))

    def expression(self, expression: Basic) -> Basic:
        return _settled(expression, self.symbol, self.settled)


def _has_no_spread(law: Distribution) -> bool:
    spread = normalised(law.args[1]) if isinstance(law, (Normal, MvNormal)) else S.One
    return spread == 0 or isinstance(spread, ZeroMatrix)


def _settled(expression: Basic, symbol: Basic, settled: tuple[Draw, ...]) -> Basic:
    swaps = {symbol: S.Zero}
    for draw in settled:
        (node,), mean = draw.nodes, draw.law.parameters["mean"]
        for member in members(expression, draw.symbols[0]) if draw.plates else [node]:
            at = dict(zip(indices_of(node), indices_of(member), strict=True)) if draw.plates else {}
            swaps[member] = replace(mean, at)
    # A member under a loop is swapped too.
    return rewrite(expression, lambda node, inner: swaps[node] if node in swaps else rebuild(node, inner))


class PlugIn:
    """Questions to the model with the estimates in place of the constants."""

    def __init__(self, estimates: Estimates, values: Mapping[str, Any]) -> None:
        self.estimates, self.values = estimates, values

    def put_in(self, expression: Basic) -> Basic:
        return replace(expression, self.estimates.values)

    def _vanishing(self) -> list[Basic]:
        """The constants whose estimates may be 0, although the model takes them to be positive."""
        facts = Facts(self.estimates.requirements)
        return [
            stage.symbol
            for stage in self.estimates.stages
            if stage.lower == 0
            and self.estimates.posterior.scope.facts.positive(stage.symbol)
            and not facts.positive(self.estimates.values[stage.symbol])
        ]

    def answer(self, question: Question, subject: Basic) -> Basic:
        value = self._answer(question, self.estimates.posterior, subject, self._vanishing())
        return Where(value, *self.estimates.requirements)

    def _answer(self, question: Question, posterior: Posterior, subject: Basic, vanishing: list[Basic]) -> Basic:
        if not vanishing:
            return self.put_in(question(posterior.with_values(self.values), subject))
        symbol, *others = vanishing
        inside = self._answer(question, posterior, subject, others)
        if (boundary := Boundary.of(posterior, symbol)) is None:
            return inside
        try:
            at_zero = self._answer(question, boundary.posterior, boundary.expression(subject), others)
        except (DomainError, UnsupportedError) as error:
            at_zero = undefined(f"the estimate of {symbol} is 0, and there {error}")
        return _unless_zero(inside, self.estimates.values[symbol], at_zero)

    def asked_of(self, subject: Basic) -> tuple[Posterior, Basic]:
        """Where to ask for a law: on the boundary, if the given values put an estimate there."""
        posterior = self.estimates.posterior
        for symbol in self._vanishing():
            value = substitute(self.estimates.values[symbol], self.values)
            if not free(value) and holds(relation(value, "<=")) and (boundary := Boundary.of(posterior, symbol)):
                posterior, subject = boundary.posterior, boundary.expression(subject)
        return posterior.with_values(self.values), subject


def _unless_zero(inside: Basic, estimate: Expr, at_zero: Basic) -> Basic:
    if not isinstance(inside, Tuple):
        return Generic(inside, relation(estimate, ">"), at_zero)
    is_alike = isinstance(at_zero, Tuple) and len(at_zero) == len(inside)
    fill = at_zero if isinstance(at_zero, Undefined) else undefined("the estimate is 0, and this list changes length")
    return Tuple(*(_unless_zero(part, estimate, at_zero[k] if is_alike else fill) for k, part in enumerate(inside)))
