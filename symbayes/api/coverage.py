"""`Model`'s methods for credible sets, and for the frequentist coverage of any procedure."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import partial
from typing import Any

from sympy import Basic, Dummy, Expr, S, Tuple

from symbayes.api.derivation import Derivation
from symbayes.api.frequentist_claims import of_rates
from symbayes.api.reading import Reader, Text
from symbayes.budget import budgeted_methods, renew
from symbayes.errors import DomainError, ModelError, PrecisionError
from symbayes.explain import frequentist as working
from symbayes.explain.credible import normal_approximation_steps, smallest_set_steps
from symbayes.families import Distribution
from symbayes.inference import credible
from symbayes.inference.frequentist.coverage import Rates, Study
from symbayes.inference.frequentist.experiment import repeated_data
from symbayes.inference.frequentist.procedures import Verdict
from symbayes.model import check_values
from symbayes.model.expressions import is_condition
from symbayes.oracle import evaluate
from symbayes.special import free, replace

SHOWN_DIGITS, SHOWN_SECONDS = 6, 5


@budgeted_methods
class Coverage:
    """The probabilities, over repeated data, that the truth is in the set, below it and above it."""

    def __init__(self, study: Study, rates: Rates) -> None:
        self._study, self._rates = study, rates
        self.coverage: Expr = rates.values.covered
        self.below: Expr | None = rates.values.below if study.has_sides else None
        self.above: Expr | None = rates.values.above if study.has_sides else None
        self.method = rates.method
        """"enumeration", "integration" or "simulation"."""
        self.neglected: Expr = rates.neglected
        """A bound on each rate's error, where the enumeration of an unbounded count stops in its tail."""
        errors = rates.standard_errors or ()
        self.standard_errors: dict[str, float] = dict(zip(("coverage", "below", "above"), errors, strict=False))
        """Of simulated rates."""

    def derive(self) -> Derivation:
        """The worked steps of the exact rates.

        >>> coin = sb.Model("p ~ Beta(1, 1); x ~ Binomial(2, p); observe x")
        >>> coin.coverage("p", "x / 2", at={"p": "1/2"}).derive().title
        'Frequentist coverage'
        """
        claims = partial(of_rates, self._study, Verdict(self.coverage, self.below, self.above))
        return Derivation("Frequentist coverage", working.coverage_steps(self._study, self._rates), claims)

    def _shown(self, name: str) -> str:
        value = getattr(self, name)
        if name in self.standard_errors:
            return f"{float(value):.4f} ± {self.standard_errors[name]:.4f}"
        if free(value) or value.is_Integer:
            return str(value)
        try:
            return str(evaluate(value, digits=SHOWN_DIGITS, atol="1e-30", timeout=SHOWN_SECONDS))
        except PrecisionError:
            return "<slow to evaluate>"

    def __repr__(self) -> str:
        names = [name for name in ("coverage", "below", "above") if getattr(self, name) is not None]
        return f"Coverage({', '.join(f'{name}={self._shown(name)}' for name in names)}, by {self.method})"


@dataclass(frozen=True)
class NormalApproximation:
    law: Distribution
    """The normal law with the posterior's mean and variance."""
    interval: Tuple
    probability: Expr
    """What the posterior itself gives to that interval."""


@budgeted_methods
class Sets(Reader):
    def smallest_set(self, quantity: Text, level: Any = "0.95", *, size: Text = "1") -> Basic:
        """The credible set with the least integral of `size`, a function of the quantity, as closed intervals.

        With s for the size, the set is {θ: π(θ | x) ≥ k s(θ)}, where k gives it the probability `level`.

        >>> sb.evaluate(sb.Model("t ~ Gamma(3, rate=2)").smallest_set("t", "0.9", size="1/t"), digits=4)
        [[0.4686, 3.473]]
        """
        law, weight = self.posterior(quantity), self._size(quantity, size)
        return credible.smallest_set(law, self.bound(self._scalar(level)), lambda x: self.bound(weight(x)))

    def derive_smallest_set(self, quantity: Text, level: Any = "0.95", *, size: Text = "1") -> Derivation:
        """The working of `smallest_set`.

        >>> sb.Model("t ~ Gamma(3, rate=2)").derive_smallest_set("t", "0.9", size="1/t").title
        'The smallest credible set'
        """
        subject = self.inference, self.quantity(quantity), self._scalar(level)
        return Derivation("The smallest credible set", smallest_set_steps(*subject, self._size(quantity, size)))

    def _size(self, quantity: Text, size: Text) -> Callable[[Expr], Expr]:
        node, weight = self.quantity(quantity), self._scalar(size)
        if self.inference.scope.varies(replace(weight, {node: Dummy()})):
            raise ModelError(f"a measure of size is a function of {quantity} and of no other unknown")
        return lambda x: replace(weight, {node: x})

    def normal_approximation(self, quantity: Text, level: Any = "0.95") -> NormalApproximation:
        """The normal law N(E θ, Var θ), with its interval and that interval's true posterior probability.

        >>> sb.Model("t ~ Gamma(4, rate=2)").normal_approximation("t", "0.95").law
        Normal(mean=2, var=1)
        """
        law = self.posterior(quantity)
        normal = credible.normal_approximation(law)
        interval = normal.interval(self._scalar(level))
        return NormalApproximation(normal, interval, law.between(*interval))

    def derive_normal_approximation(self, quantity: Text, level: Any = "0.95") -> Derivation:
        """The working of `normal_approximation`.

        >>> sb.Model("t ~ Gamma(4, rate=2)").derive_normal_approximation("t", "0.95").title
        'The normal approximation'
        """
        subject = self.inference, self.quantity(quantity), self._scalar(level)
        return Derivation("The normal approximation", normal_approximation_steps(*subject))

    def coverage(
        self,
        target: Text,
        procedure: Any = None,
        at: Mapping[Any, Any] | None = None,
        *,
        given: Text | None = None,
        simulate: int | None = None,
        seed: int = 0,
        executor: Executor | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Coverage:
        """How often a procedure's set C(X) holds the target θ: P(θ ∈ C(X)), for data drawn at the parameters in `at`.

        The procedure is a query or an expression in the data, or a Python function of them; by default it is the
        95% equal-tailed interval. `given` is an event in the data to condition on. The rates are exact unless
        `simulate` gives a number of draws. `progress(done, total)` takes the place of the bar on a terminal.

        >>> coin = sb.Model("p ~ Beta(1, 1); x ~ Binomial(2, p); observe x")
        >>> coin.coverage("p", "[x/2 - 0.3, x/2 + 0.3]", at={"p": "1/4"}).coverage
        15/16
        """
        from symbayes.testing.parallel import Workers, progress_bar, reporter  # slow to load, and only needed here

        if simulate is not None and (not isinstance(simulate, int) or isinstance(simulate, bool) or simulate < 1):
            raise DomainError(f"simulate is a number of draws, not {simulate!r}")
        if not isinstance(seed, int) or seed < 0:
            raise DomainError(f"a seed is a whole number, not {seed!r}")
        study = self._study(target, f"interval({target}, 0.95)" if procedure is None else procedure, at, given)
        with ExitStack() as stack:
            if executor is None and not isinstance(study.procedure, Basic):
                # A lambda cannot be sent to another process.
                executor = stack.enter_context(ThreadPoolExecutor(1))
            report = reporter(progress or stack.enter_context(progress_bar("Outcomes")))

            def advance(done: int, total: int) -> None:
                renew()
                report(done, total)

            workers = stack.enter_context(Workers(executor, advance))
            rates = study.exact(workers.map) if simulate is None else study.simulate(simulate, seed, workers.map)
        return Coverage(study, rates)

    def _study(self, target: Text, procedure: Any, at: Mapping[Any, Any] | None, given: Text | None) -> Study:
        model, graph = self._without_data(), self.graph
        data, subject = repeated_data(graph), self._scalar(target)
        if free(subject).isdisjoint(graph.random - data):
            raise ModelError(f"the target is an unknown or an expression in the unknowns, not {target}")
        if at is not None and not isinstance(at, Mapping):
            raise ModelError('at= maps parameters to their true values, as in {"theta": 0}')
        if fixed := {str(name) for name in at or ()} & set(map(str, data)):
            raise ModelError(f"{min(fixed)} is drawn afresh each time, so at= cannot fix it")
        # Unknowns may have values here, as if they were observed.
        named = {symbol for symbol in graph.random if symbol.name in map(str, at or ())}
        values = check_values(updated(graph, observed=graph.observed | named), {**model.values, **(at or {})})
        condition = S.true if given is None else self._read(given)
        if not is_condition(condition):
            raise ModelError(f"given= is an event in the data, such as x[1] == x[2], not {given}")
        return Study(model.inference, subject, self._procedure(procedure, data), condition, values)

    def _procedure(self, procedure: Any, data: frozenset[Basic]) -> Any:
        if isinstance(procedure, (list, tuple)):
            return Tuple(*(self._procedure(part, data) for part in procedure))
        if isinstance(procedure, Basic) or not callable(procedure):
            return self._read(procedure)
        names = sorted(symbol.name for symbol in data)
        try:
            inspect.signature(procedure).bind(**dict.fromkeys(names))
        except TypeError as mismatch:
            raise ModelError(f"the function must take the data by name ({', '.join(names)}): {mismatch}") from None
        return procedure
