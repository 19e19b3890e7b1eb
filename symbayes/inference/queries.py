"""Answers the calls in a query."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Basic, Expr, Tuple

from symbayes.calculus.network import ancestry
from symbayes.calculus.nodes import added, negation
from symbayes.errors import ModelError
from symbayes.inference import matrices
from symbayes.inference.decisions.actions import bayes_action
from symbayes.inference.posterior import Posterior
from symbayes.inference.pushforward import law_of
from symbayes.model.structure import Ask
from symbayes.special import Requirement, Where, rebuild, rewrite
from symbayes.special.matrices import is_matrix

Answerer = Callable[..., Basic]


def answer(posterior: Posterior, query: Basic) -> Basic:
    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Ask):
            return added(parts) if node.is_Add and not any(map(is_matrix, parts)) else rebuild(node, parts)
        of_matrix = node.name in matrices.MOMENTS and any(map(is_matrix, parts[1:]))
        value = (matrices.moment(node.name) if of_matrix else QUERIES[node.name])(posterior, *parts[1:])
        return value if isinstance(value, Tuple) else posterior.simplified(value)

    return posterior.finished(rewrite(query, rule), query)


def _of_law(method: str) -> Answerer:
    def summary(posterior: Posterior, quantity: Expr, *arguments: Basic) -> Basic:
        if posterior.scope.varies(Tuple(*arguments)):
            raise ModelError(f"the second argument of {method} must not be random")
        return getattr(law_of(posterior, quantity), method)(*arguments)

    return summary


def bayes_factor(posterior: Posterior, event: Basic) -> Expr:
    """Posterior odds over prior odds."""
    chances = (posterior.probability, posterior.prior_probability)
    after, before = ([chance(side) for side in (event, negation(event))] for chance in chances)
    message = f"a Bayes factor needs both {event} and its complement to have prior probability"
    rules = [Requirement(posterior.prior.simplified(chance), ">", 0, message) for chance in before]
    if any(rule.decided() is False for rule in rules):
        raise rules[0].error(message)
    open_rules = [rule for rule in rules if not posterior.scope.facts.holds(rule)]
    proper = [
        Requirement(r.left, ">", r.right, "a Bayes factor needs a proper prior", r.plates, "ImproperPosteriorError")
        for link in ancestry(posterior.prior.chain, event)
        for r in link.propriety()
    ]
    return Where(after[0] / after[1] * before[1] / before[0], *proper, *open_rules)


QUERIES: dict[str, Answerer] = {
    "E": Posterior.expectation,
    "Var": Posterior.variance,
    "SD": matrices.deviation,
    "Cov": Posterior.covariance,
    "P": Posterior.probability,
    "evidence": Posterior.evidence,
    "log_evidence": Posterior.log_evidence,
    "bayes_factor": bayes_factor,
    "bayes_action": bayes_action,
    **{
        name: _of_law(name)
        for name in (
            "pdf",
            "logpdf",
            "cdf",
            "sf",
            "logcdf",
            "logsf",
            "quantile",
            "isf",
            "median",
            "mode",
            "entropy",
            "interval",
            "hpd",
        )
    },
}
