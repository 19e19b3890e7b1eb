"""`Laplace`: a model's normal approximation."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from sympy import Basic, exp

from symbayes.api.core import Core
from symbayes.api.derivation import Derivation
from symbayes.budget import budgeted_methods
from symbayes.explain.laplace import expansion_steps
from symbayes.families import Distribution
from symbayes.inference.fits import checked_start
from symbayes.inference.laplace import Expansion
from symbayes.inference.posterior import Posterior
from symbayes.inference.queries import answer
from symbayes.model import Ask, read_query
from symbayes.special import Where, free, replace


@budgeted_methods
class Laplace:
    """The normal law N(θ̂, (−H)⁻¹), where θ̂ maximises the log kernel ℓ(θ) and H is the Hessian of ℓ there."""

    def __init__(self, model: Core, start: Mapping[Any, Any] | None = None) -> None:
        self._expansion, self.timeout = Expansion(model.inference), model.timeout
        self._start, values = checked_start(model.graph, model.values, start, self._expansion.laws, whole=False)
        self._model = model._with(model.inference, values)

    @property
    def log_kernel(self) -> Basic:
        """ℓ(θ): the log of prior times likelihood, with every constant."""
        return self._model.bound(self._expansion.height)

    @property
    def gradient(self) -> dict[str, Basic]:
        """∂ℓ/∂θ for each unknown θ. It is a vector for a vector or a plate."""
        return {block.symbol.name: self._model.bound(value) for block, value in self._expansion.gradient.items()}

    @property
    def hessian(self) -> dict[tuple[str, ...], Basic]:
        """∂²ℓ/∂θ∂φᵀ for each pair of unknowns, in the model's order."""
        blocks = self._expansion.hessian.items()
        return {tuple(block.symbol.name for block in pair): self._model.bound(value) for pair, value in blocks}

    def query(self, text: str) -> Basic:
        """The answer under the normal law. `log_evidence()` is ℓ(θ̂) + (d/2) log 2π − ½ log det(−H), in d dimensions.

        >>> round(float(sb.Model("t ~ Gamma(3, rate=2)").laplace().query("E(t)")), 6)  # the mode
        1.0
        """
        normal, evidence = self._normal, self._expansion.log_evidence
        query = read_query(normal.graph, text)
        query = replace(query, {Ask("log_evidence"): evidence, Ask("evidence"): exp(evidence)})
        return self._bound(answer(normal.inference, query))

    def posterior(self, quantity: str | Basic) -> Distribution:
        """The law of an unknown or an expression, under the normal law.

        >>> sb.Model("t ~ Gamma(3, rate=2)").laplace().posterior("t").family
        'Normal'
        """
        bare = self._normal._with(self._normal.inference, {})
        return bare.posterior(quantity).map(self._bound)

    def derive(self) -> Derivation:
        """The log kernel, its gradient and Hessian, and the approximation that they give.

        >>> sb.Model("t ~ Gamma(3, rate=2)").laplace().derive().title
        "Laplace's approximation"
        """
        return Derivation("Laplace's approximation", expansion_steps(self._expansion))

    @cached_property
    def _normal(self) -> Core:
        return self._model._with(Posterior(self._expansion.normal), self._model.values)

    @cached_property
    def _solved(self) -> dict[Basic, Basic]:
        return self._expansion.at_mode(self._start)

    def _bound(self, expression: Basic) -> Basic:
        if free(expression).isdisjoint(self._solved):
            return self._model.bound(expression)
        return self._model.bound(Where(replace(expression, self._solved), *self._expansion.requirements))

    def __repr__(self) -> str:
        return f"Laplace's approximation for {', '.join(block.symbol.name for block in self._expansion.blocks)}"
