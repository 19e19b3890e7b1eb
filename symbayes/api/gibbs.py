"""`GibbsSampler`: the derivation of a sampler's steps, which also holds them as updates to run."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

from symbayes.api import claims
from symbayes.api.derivation import Derivation
from symbayes.explain.gibbs import full_conditionals
from symbayes.inference.gibbs import sweep_of
from symbayes.inference.sweeps import Sweep


class GibbsSampler(Derivation):
    """The worked steps of a Gibbs sampler."""

    def __init__(self, model: Any) -> None:
        self._posterior = model.inference
        super().__init__(
            "Full conditional laws", full_conditionals(self._posterior), partial(claims.of_conditionals, model)
        )

    @cached_property
    def sweep(self) -> Sweep:
        """One pass of the sampler, in symbols."""
        return sweep_of(self._posterior)
