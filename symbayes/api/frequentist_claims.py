"""Claims about averages over repeated data, at fixed parameters."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from sympy import Add, And, Basic, S, Sum, Tuple, log

from symbayes.check.claims import Claim
from symbayes.inference.frequentist.coverage import Study
from symbayes.inference.frequentist.procedures import Verdict
from symbayes.inference.objective.information import Information
from symbayes.model.structure import Ask
from symbayes.special import over
from symbayes.special.matrices import is_matrix


def of_risk(model: Any, problem: tuple[Any, ...]) -> Iterator[Claim]:
    """The rule's loss, averaged over the data and then, under a proper prior, over the parameters too."""
    model = model._without_data()
    risk = model._risk(*problem)
    claimed = partial(Claim, subject=Ask("E", risk.incurred), values=model.values, is_optional=True)
    yield claimed(risk.sampling.graph, result=model.risk(*problem), title="the risk")
    if all(factor.proper is S.true for factor in risk.posterior.joint.factors):
        yield claimed(risk.posterior.prior.resolved, result=model.bayes_risk(*problem), title="the Bayes risk")


def of_rates(study: Study, rates: Verdict) -> Iterator[Claim | str]:
    """The chance of each verdict on the data. It is the steps that hold the verdicts to the posterior."""
    if (events := study.events) is None:
        yield "the rates, apart from their steps, as no formula in the data gives the verdict"
        return
    given = study.given
    for title, event, rate in zip(("coverage", "chance below", "chance above"), events, rates, strict=True):
        if rate is not None:
            subject = Ask("P", event) if given is S.true else Ask("P", And(event, given)) / Ask("P", given)
            yield Claim(study.graph, subject, rate, study.values, title=f"the {title}", is_optional=True)


def of_information(model: Any, parameters: tuple[Any, ...]) -> Iterator[Claim | str]:
    """The mean product of the scores, where the rules take the mean of the curvature."""
    model = model._with(model.inference, {})
    likelihood = model._likelihood(parameters)
    if likelihood.latent or likelihood.plates or not all(draw.law.normalised for draw in likelihood.draws):
        yield "the information, apart from its steps, as the likelihood is no plain product of the data's densities"
        return
    information = Information(likelihood)

    def score(node: Basic) -> Basic:
        slopes = ((information.slope(log(d.law.density(d.nodes[0])), node), d.plates) for d in likelihood.draws)
        return Add(*(over(Sum, slope, *reversed(plates)) if plates else slope for slope, plates in slopes))

    scores, stated = list(map(score, likelihood.parameters)), model.fisher_information(*parameters)
    subject = Tuple(*(Ask("E", first * second) for first in scores for second in scores))
    result = Tuple(*stated) if is_matrix(stated) else Tuple(stated)
    yield Claim(likelihood.graph, subject, result, title="the information", is_optional=True)
