"""Answers the calls in a query."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Abs, Add, Basic, Dummy, Expr, Mul, S, Tuple, oo

from symbayes.algebra import tidy
from symbayes.calculus.existence import has_guard
from symbayes.calculus.flatness import flattened
from symbayes.calculus.nodes import dimensions, negation
from symbayes.errors import ModelError
from symbayes.families import Distribution, Transformed
from symbayes.inference.decisions.actions import bayes_action
from symbayes.inference.divergence import information_gain
from symbayes.inference.nesting import Nested
from symbayes.inference.posed import almost_surely, without_illegal_atoms
from symbayes.inference.posterior import Posterior
from symbayes.inference.routing import by_rules_or_grid, routed
from symbayes.model.structure import Ask, Bar
from symbayes.special import Generic, Requirement, Where, cases, free, is_infinite, nodes, rebuild, replace, rewrite
from symbayes.special.matrices import is_matrix, zeros
from symbayes.special.matrix_nodes import Sized
from symbayes.special.methods import differentiate
from symbayes.special.partials import Slope
from symbayes.special.requirements import split

Answerer = Callable[..., Basic]
_ALSO_OF_ATOMS = ("cdf", "sf", "logcdf", "logsf", "quantile", "isf", "median", "interval")
_AVERAGES = ("E", "Var", "SD", "Cov", "P")


def answer(posterior: Posterior, query: Basic) -> Basic:
    """The query with each call answered, once it is known to be defined."""
    if query.has(Slope):
        return _with_slopes(posterior, query)
    return (
        Nested(posterior, _answer).answer(query)
        if query.has(Bar)
        else routed(posterior, lambda chosen: _answer(chosen, query))
    )


def _with_slopes(posterior: Posterior, query: Basic) -> Basic:
    """Each derivative is taken in symbols, so the name that it is in must not be written into the model."""
    bare, rules = split(query)
    slopes: dict[Basic, Basic] = {}

    def put(node: Basic) -> Basic:
        if not isinstance(node, Slope):
            return rebuild(node, tuple(map(put, node.args))) if node.has(Slope) else node
        name = (text := node.args[1].name).partition("[")[0]
        values = {other: value for other, value in posterior.values.items() if other != name}
        inner = answer(posterior.with_values(values), Where(node.args[0], *rules))
        is_free_of_it = name not in {symbol.name for symbol in free(inner)}
        slope = differentiate(inner, [text]) if not is_free_of_it else _zero_like(inner)
        slopes[stand_in := Dummy(real=True)] = slope
        return stand_in

    rest = put(bare.args[0] if isinstance(bare, Sized) else bare)
    return replace(answer(posterior, Where(rest, *rules)) if rest.has(Ask) else rest, slopes)


def _zero_like(found: Basic) -> Basic:
    value, rules = split(found)
    if is_matrix(value):
        return Where(zeros(*value.shape), *rules)
    return Where(S.Zero, *rules, Requirement(Abs(value), "<", oo, "only a finite value has a derivative"))


def _answer(posterior: Posterior, query: Basic) -> Basic:
    """For a query with no bar."""
    bare, rules = split(query)
    asks = [node for node in nodes(bare) if isinstance(node, Ask)]
    inner = set().union(*(nodes(Tuple(*ask.arguments)) for ask in asks))
    answers: dict[Ask, Expr] = {}
    legal = S.true

    def answered(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Ask):
            return rebuild(node, arguments)
        random = 2 if node.name in _AVERAGES else int(node.name in _ALSO_OF_ATOMS)
        given = (_only_where(legal, part) if k < random else part for k, part in enumerate(arguments[1:]))
        value = QUERIES[node.name](posterior, *given)
        value = value if isinstance(value, Tuple) else posterior.simplified(value)
        if node == bare or not isinstance(value, Expr) or is_matrix(value) or is_infinite(value):
            return value
        answers[node] = value
        # Inside a `Where`, SymPy cannot cancel it against another that may diverge.
        return Where(value, _is_defined(node, value)) if has_guard(value) and node not in inner else value

    rules = tuple(rewrite(rule, answered) for rule in rules)
    needs = almost_surely(posterior, rules)
    for ask in (ask for ask in asks if ask.name == "bayes_factor"):
        needs += almost_surely(posterior.prior, (r for r in rules if free(r) & posterior.scope.unknowns & free(ask)))
    legal = without_illegal_atoms(posterior, rules)
    value = rewrite(bare, answered)
    # An undefined part leaves the whole undefined, even if it is multiplied by 0 or divided by ∞.
    for ask, part in answers.items():
        if ask in asks and (has_guard(part) or dimensions(part)):
            pieces = (factor for term in Add.make_args(part) for factor in Mul.make_args(term) if not factor.is_Number)
            is_lost = ask not in inner and not set(nodes(value)).issuperset(pieces)
            finite = Requirement(Abs(part), "<", oo, f"a {ask.name}(...) that cancels must be finite")
            needs += [finite] if is_lost else [_is_defined(ask, part)] if has_guard(part) else []
    return posterior.finished(Where(value, *needs), query)


def _only_where(legal: Basic, quantity: Basic) -> Basic:
    """An outcome of probability 0 is never evaluated."""
    if legal is S.true or is_matrix(quantity):
        return quantity
    return cases((quantity, legal), (0, True)) if isinstance(quantity, Expr) else legal & quantity


def finished_law(posterior: Posterior, quantity: Basic) -> Distribution:
    """The law of a quantity, with its conditions."""
    return by_rules_or_grid(posterior, lambda chosen: _finished_law(chosen, quantity))


def _finished_law(posterior: Posterior, quantity: Basic) -> Distribution:
    law = posterior.law(quantity)
    law = law.under((*posterior.requirements_for(quantity), *law.conditions))
    if isinstance(law, Transformed) and law.slope is None:
        moments = {"mean": posterior.expectation(quantity), "variance": posterior.variance(quantity)}
        law.derived = {name: posterior.simplified(moment) for name, moment in moments.items()}
    return law


def _is_defined(ask: Ask, value: Expr) -> Requirement:
    return Requirement(value, "<=", oo, f"{ask.name}({', '.join(map(str, ask.arguments))}) must be defined")


def _method(name: str) -> Answerer:
    return lambda posterior, *arguments: getattr(posterior, name)(*arguments)


def _of_law(method: str) -> Answerer:
    def summary(posterior: Posterior, quantity: Expr, *arguments: Basic) -> Basic:
        if posterior.scope.varies(Tuple(*arguments)):
            raise ModelError(f"the second argument of {method} must not be random")
        law = posterior.law(quantity)
        value = getattr(law, method)(*arguments)
        if law.conditions and method in _ALSO_OF_ATOMS and not is_matrix(quantity):
            for level, rest in flattened(quantity, quantity, posterior.scope):
                value = _except_where(level, value, summary(posterior, tidy(rest), *arguments))
        return value

    return summary


def _except_where(level: Basic, value: Basic, exception: Basic) -> Basic:
    if isinstance(value, Tuple):
        return Tuple(*(_except_where(level, *pair) for pair in zip(value, exception, strict=True)))
    return Generic(value, negation(level), exception)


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
    "E": _method("expectation"),
    "Var": _method("variance"),
    "SD": _method("deviation"),
    "Cov": _method("covariance"),
    "P": _method("probability"),
    "evidence": _method("evidence"),
    "log_evidence": _method("log_evidence"),
    "bayes_factor": bayes_factor,
    "bayes_action": bayes_action,
    "KL": information_gain,
    **{name: _of_law(name) for name in (*_ALSO_OF_ATOMS, "pdf", "logpdf", "mode", "entropy", "hpd")},
}
