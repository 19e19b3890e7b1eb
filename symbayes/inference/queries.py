"""Answers the calls in a query."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Abs, Basic, Expr, Mul, Tuple, oo

from symbayes.calculus.existence import has_guard
from symbayes.calculus.nodes import dimensions, negation
from symbayes.errors import ModelError
from symbayes.families import Distribution, Transformed
from symbayes.inference.decisions.actions import bayes_action
from symbayes.inference.posed import almost_surely
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Ask
from symbayes.special import Requirement, Where, free, nodes, rebuild, rewrite
from symbayes.special.matrices import is_matrix
from symbayes.special.requirements import split

Answerer = Callable[..., Basic]


def answer(posterior: Posterior, query: Basic) -> Basic:
    """The query with each call answered, once it is known to be defined."""
    bare, rules = split(query)
    parts: dict[Basic, Basic] = {}

    def rule(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Ask):
            return rebuild(node, arguments)
        value = QUERIES[node.name](posterior, *arguments[1:])
        value = value if isinstance(value, Tuple) else posterior.simplified(value)
        if node != bare and isinstance(value, Expr) and not is_matrix(value):
            parts[node] = value
            if has_guard(value) and value not in (oo, -oo) and node in outermost:
                # SymPy must not cancel it against another that may diverge.
                return Where(value, _is_defined(node, value))
        return value

    asks = [node for node in nodes(bare) if isinstance(node, Ask)]
    outermost = set(asks).difference(*(nodes(Tuple(*ask.arguments)) for ask in asks))
    needs = almost_surely(posterior, (rewrite(each, rule) for each in rules))
    for ask in asks:
        if ask.name == "bayes_factor":
            about = (each for each in rules if free(each) & posterior.scope.unknowns & free(ask))
            needs += almost_surely(posterior.prior, about)
    value = rewrite(bare, rule)
    # An undefined part leaves the whole undefined, even if it is multiplied by 0 or divided by ∞.
    kept = set(nodes(value)) if parts else set()
    for node, part in parts.items():
        if node in asks and part not in (oo, -oo) and (has_guard(part) or dimensions(part)):
            if node not in outermost:
                needs.append(_is_defined(node, part))
            elif not kept.issuperset(Mul.make_args(part.as_coeff_Mul()[1])):
                needs.append(Requirement(Abs(part), "<", oo, f"a {node.name}(...) that cancels must be finite"))
    return posterior.finished(Where(value, *needs), query)


def finished_law(posterior: Posterior, quantity: Basic) -> Distribution:
    """The law of a quantity, with its conditions."""
    law = posterior.law(quantity)
    law = law.under((*posterior.requirements_for(quantity), *law.conditions))
    if isinstance(law, Transformed) and law.slope is None:
        moments = {"mean": posterior.expectation(quantity), "variance": posterior.variance(quantity)}
        law.derived = {name: posterior.simplified(moment) for name, moment in moments.items()}
    return law


def _is_defined(ask: Ask, value: Expr) -> Requirement:
    return Requirement(value, "<=", oo, f"{ask.name}({', '.join(map(str, ask.arguments))}) must be defined")


def _of_law(method: str) -> Answerer:
    def summary(posterior: Posterior, quantity: Expr, *arguments: Basic) -> Basic:
        if posterior.scope.varies(Tuple(*arguments)):
            raise ModelError(f"the second argument of {method} must not be random")
        return getattr(posterior.law(quantity), method)(*arguments)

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
        for conditional in posterior.prior.trace.ancestry(posterior.prior.plan.translate(event))
        for r in conditional.propriety()
    ]
    return Where(after[0] / after[1] * before[1] / before[0], *proper, *open_rules)


QUERIES: dict[str, Answerer] = {
    "E": Posterior.expectation,
    "Var": Posterior.variance,
    "SD": Posterior.deviation,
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
