"""`Model`: what a user holds, and its kind whose named constants are estimated from the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sympy import Basic, Tuple

from symbayes.api.claims import answers
from symbayes.api.coverage import Sets
from symbayes.api.decisions import Decisions
from symbayes.api.derivation import Derivation
from symbayes.api.em import EM
from symbayes.api.hypotheses import TestsOfHypotheses
from symbayes.api.laplace import Laplace
from symbayes.api.objective import ObjectivePriors
from symbayes.api.variational import Variational
from symbayes.budget import budgeted_methods
from symbayes.errors import ModelError
from symbayes.explain.empirical import estimation
from symbayes.families import Distribution
from symbayes.inference.em.estimates import Iterated
from symbayes.inference.empirical import Estimates
from symbayes.inference.plug_in import PlugIn, Question
from symbayes.inference.posterior import Posterior
from symbayes.inference.queries import answer
from symbayes.model import Ask, read_query
from symbayes.model.outline import suggestion
from symbayes.model.values import known_names
from symbayes.special import Where, free


@budgeted_methods
class Model(Decisions, TestsOfHypotheses, Sets, ObjectivePriors):
    """A Bayesian model, from text or from a mapping of variables to laws.

    With text, a law passed as `previous=law` is used as `theta ~ previous`. With a mapping, the keywords are
    `observe`, `assume` and `define`.
    """

    @classmethod
    def from_pymc(cls, model: Any) -> Self:
        """A PyMC model, with its data. Its variables keep their names and values, and indices count from 1.

        >>> import pymc as pm  # doctest: +SKIP
        >>> with pm.Model() as theirs:  # doctest: +SKIP
        ...     y = pm.Poisson("y", pm.Gamma("rate", alpha=2, beta=3), observed=4)
        >>> sb.Model.from_pymc(theirs).posterior("rate")  # doctest: +SKIP
        Gamma(shape=6, rate=4)
        """
        from symbayes.model.pymc.laws import translated  # loads PyMC

        text, values = translated(model)
        return (own := cls(text)).given({name: value for name, value in values.items() if name in own.symbols})

    def empirical_bayes(self, *names: str | Basic) -> EmpiricalBayes:
        """The model with the named constants set to the values that make the data most likely; see `.estimates`.

        They maximise the marginal density m(x) = ∫ f(x | θ) π(θ) dθ.

        >>> model = sb.Model("t ~ Normal(0, var=v); x ~ Normal(t, var=1); observe x").given(x=3)
        >>> model.empirical_bayes("v").estimates
        {'v': 8}
        """
        return EmpiricalBayes(self, names)

    def em(self, *names: str | Basic) -> EM:
        """The EM algorithm for the named constants, or the named unknowns' joint mode. The other unknowns are missing.

        The algorithm is that of Dempster, Laird and Rubin (1977).

        >>> model = Model("z[i] ~ Bernoulli(w) for i in 1..n; y[i] ~ Poisson(lam * z[i]) for i in 1..n; observe y")
        >>> fit = model.given(y=[0, 0, 0, 2, 3, 4]).em("w", "lam").fit(start={"w": "0.5", "lam": 1})
        >>> round(float(fit.estimates["lam"]), 4)
        2.8214
        """
        if isinstance(self, EmpiricalBayes):
            raise ModelError("this model already holds estimates; name all the parameters in one call of em")
        return EM(self, names, EMFit)

    def laplace(self, start: Mapping[Any, Any] | None = None) -> Laplace:
        """The normal law at the joint mode, in the unknowns as written. With a `start`, at the mode uphill from it.

        It is N(θ̂, (−H)⁻¹), for the Hessian H of the log posterior at its mode θ̂ (Tierney and Kadane, 1986).

        >>> model = Model("p ~ Beta(2, 2); k ~ Binomial(8, p); observe k").given(k=3)
        >>> round(float(model.laplace().query("Var(p)")), 6)
        0.024
        """
        return Laplace(self, start)

    def variational(self, *factors: str) -> Variational:
        """The law q = Π qⱼ closest to the posterior, by coordinate ascent: log qⱼ = E log p(data, unknowns) + constant.

        A string names the unknowns that share a factor. Every other unknown, or member of a plate, has its own.

        The method is that of Bishop (2006), Pattern Recognition and Machine Learning, section 10.1.

        >>> model = Model("t ~ Gamma(a, rate=b); m ~ Normal(0, prec=t); x ~ Normal(m, var=1); observe x")
        >>> model.variational().factors["m"]
        Normal(mean=x/(E_t + 1), var=1/(E_t + 1))
        """
        return Variational(self, factors)


@budgeted_methods
class EmpiricalBayes(Model):
    """The model with the estimates put in. They count as known, so no answer allows for their own error."""

    def __init__(self, model: Model, names: Sequence[Any]) -> None:
        if isinstance(model, EmpiricalBayes):
            raise ModelError("name all the constants to estimate in one call of empirical_bayes")
        if not names:
            raise ModelError('name the constants to estimate, as in empirical_bayes("tau")')
        vars(self).update(vars(model), source=None)
        self._fit = Estimates(self.inference, [self._constant(name) for name in dict.fromkeys(map(str, names))])

    def _constant(self, name: str) -> Basic:
        graph = self.graph
        constants = [each for each in known_names(graph) if graph.symbols[each] not in graph.random]
        if name not in graph.symbols:
            raise ModelError(f"the model has no {name}{suggestion(name, constants)}")
        if name not in constants:
            raise ModelError(f"{name} is not a constant; empirical Bayes estimates the names that have no definition")
        if name in self.values:
            raise ModelError(f"{name} is given a value, so it cannot be estimated")
        sizes = Tuple(*(size for layout in graph.layouts.values() for size in layout.sizes))
        if name in graph.layouts or graph.symbols[name] in free(sizes):
            raise ModelError(f"{name} is a sequence or a size; empirical Bayes estimates single numbers")
        return graph.symbols[name]

    @property
    def estimates(self) -> dict[str, Basic]:
        """The value of each named constant, as an expression in the data that carries its conditions."""
        return {s.name: self.bound(Where(value, *self._fit.requirements)) for s, value in self._fit.values.items()}

    def given(self, values: Any = None, /, **named: Any) -> Self:
        model = super().given(values, **named)
        if taken := [symbol for symbol in self._fit.symbols if symbol.name in model.values]:
            raise ModelError(f"{taken[0]} is estimated, so it takes no value")
        if (fitted := self._fit.posterior).plan is not fitted.planner.first:  # the old values are written into it
            model._fit = Estimates(model.inference, self._fit.symbols)
        return model

    def query(self, text: str) -> Basic:
        return self._asked(answer, read_query(self.graph, text))

    def _decided(self, question: Question, losses: Basic) -> Basic:
        return self._asked(lambda posterior, subject: posterior.finished(question(posterior, subject)), losses)

    def _asked(self, question: Question, subject: Basic) -> Basic:
        return super().bound(self._plug_in.answer(question, subject))

    def bound(self, expression: Basic) -> Basic:
        return super().bound(self._plug_in.put_in(expression))

    def derive(self, *subjects: str | Basic) -> Derivation:
        """The marginal density and its maximum, then the posterior mean of each subject at the estimates.

        >>> model = sb.Model("t ~ Normal(0, var=v); x ~ Normal(t, var=1); observe x")
        >>> model.empirical_bayes("v").derive("t").title
        'Empirical Bayes'
        """
        quantities = [self.quantity(each) for each in subjects]
        fit = Ask("estimates", *self._fit.values), lambda m: Tuple(*m.estimates.values())
        means = ((mean, lambda m, mean=mean: m._asked(answer, mean)) for mean in (Ask("E", q) for q in quantities))
        return Derivation("Empirical Bayes", estimation(self._fit, quantities), answers(self, fit, *means))

    def prior(self) -> Self:
        raise ModelError("the estimates come from the data, so this model has no prior apart from them")

    @property
    def _plug_in(self) -> PlugIn:
        return PlugIn(self._fit, self.values)

    def _asked_of(self, subject: Basic) -> tuple[Posterior, Basic]:
        return self._plug_in.asked_of(subject)

    def _law(self, law: Distribution) -> Distribution:
        return super()._law(law.under((*self._fit.requirements, *law.conditions)).map(self._plug_in.put_in))


@budgeted_methods
class EMFit(EmpiricalBayes):
    """The model at the parameters that EM reached."""

    def __init__(self, model: Model, estimates: Iterated) -> None:
        vars(self).update(vars(model), source=None, _fit=estimates)
        self._iterated = estimates

    def _asked(self, question: Question, subject: Basic) -> Basic:
        return super()._asked(question, self._iterated.with_likelihood(subject))

    def given(self, values: Any = None, /, **named: Any) -> Self:
        model = Model.given(self, values, **named)
        if taken := [symbol for symbol in self._fit.symbols if symbol.name in model.values]:
            raise ModelError(f"{taken[0]} is estimated, so it takes no value")
        return model

    def derive(self, *subjects: str | Basic) -> Derivation:
        raise ModelError("the steps belong to the algorithm, not to one fit: call derive() on what em() returns")
