"""Asks a question of whole plates and, where no rule covers them, of their members one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace as updated
from functools import cached_property
from typing import Any, TypeVar

from sympy import Basic, Tuple

from symbayes.algebra import mentions
from symbayes.calculus.densities import expressions_of
from symbayes.calculus.unrolling import Unrolling
from symbayes.errors import UnsupportedError
from symbayes.families import Distribution, Transformed
from symbayes.inference.members import nonempty
from symbayes.inference.posed import almost_surely
from symbayes.inference.posterior import Posterior
from symbayes.inference.pushforward import ImplicitLaw, joint_law_of, law_of
from symbayes.inference.queries import answer
from symbayes.special import Requirement, Where, nodes

Result = TypeVar("Result")


class Unrolled(Posterior):
    """A posterior whose small plates of unknowns are scalars."""

    def __init__(self, unrolling: Unrolling) -> None:
        super().__init__(unrolling.graph())
        self.unrolling = unrolling

    @cached_property
    def prior(self) -> Posterior:
        source, observed = self.unrolling.source, self.graph.observed
        if any(mentions(expressions_of(d.law), observed) for d in source.draws if d.symbols[0] not in observed):
            raise UnsupportedError("no rule gives the prior of an unknown that is drawn from data taken one by one")
        draws = tuple(draw for draw in self.graph.draws if draw.symbols[0] not in observed)
        return Posterior(updated(self.graph, draws=draws, definitions=(), events=()))


class Asker:
    """Answers carry their conditions, but the given values may still be missing from them."""

    def __init__(self, posterior: Posterior, values: Mapping[str, Any]) -> None:
        self.posterior, self.values = posterior, values

    @cached_property
    def _unrolling(self) -> Unrolling:
        return Unrolling(self.posterior.resolved, self.values)

    @cached_property
    def _unrolled(self) -> Unrolled:
        return Unrolled(self._unrolling)

    def _asked(self, question: Callable[[Posterior, Basic], Result], subject: Basic) -> Result:
        try:
            return question(self.posterior, subject)
        except UnsupportedError as refusal:
            reasons = [str(refusal)]
        if self._unrolling.scalars:
            try:
                return question(self._unrolled, self._unrolling.expression(subject))
            except UnsupportedError as refusal:
                reasons = [*reasons * bool(self._unrolling.obstacles), str(refusal)]
        raise UnsupportedError("; ".join(dict.fromkeys([*reasons, *self._unrolling.obstacles[:1]])))

    def answer(self, query: Basic) -> Basic:
        return self._asked(lambda posterior, q: Where(answer(posterior, q), *nonempty(posterior, q)), query)

    def conditions(self, rules: Iterable[Requirement]) -> list[Requirement]:
        """On constants and data, for requirements that may mention unknowns."""
        return self._asked(almost_surely, Tuple(*rules))

    def law(self, quantity: Basic) -> Distribution:
        def question(posterior: Posterior, subject: Basic) -> Distribution:
            law = law_of(posterior, subject)
            # A law with no density refuses only when it is used, so the better route is chosen here.
            if isinstance(law, ImplicitLaw) and law.source is None and posterior is self.posterior:
                loops = (node for node in nodes(law.quantity) if getattr(node, "bound_symbols", ()))
                if any(mentions(loop, set(self._unrolling.scalars)) for loop in loops):
                    raise UnsupportedError(f"no rule gives the law of {subject}")
            law = law.under((*posterior.requirements_for(subject), *law.conditions, *nonempty(posterior, subject)))
            if isinstance(law, Transformed) and law.slope is None:
                moments = {"mean": posterior.expectation(subject), "variance": posterior.variance(subject)}
                law.derived = {name: posterior.simplified(moment) for name, moment in moments.items()}
            return law

        return self._asked(question, quantity)

    def joint_law(self, unknowns: list[Basic]) -> dict[Basic, Distribution]:
        def question(posterior: Posterior, subjects: Basic) -> dict[Basic, Distribution]:
            restored = self._unrolling.restored if posterior is not self.posterior else lambda part: part
            laws = joint_law_of(posterior, list(subjects))
            return {
                restored(node): law.map(restored).under(posterior.requirements_for(subjects))
                for node, law in laws.items()
            }

        return self._asked(question, Tuple(*unknowns))
