"""Worked derivations of coverage and of error rates, each held to sums or integrals of the sampling density."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sympy import And, Basic, Dummy, Expr, Max, S, Symbol, Tuple

from symbayes.algebra import Facts
from symbayes.calculus.nodes import dimensions, indicator, relation
from symbayes.calculus.steps import Equation, Factors, Operator, Pdf, Ratio, Step, Terms
from symbayes.check.declared import declared_joint, density_of, total
from symbayes.check.points import Sampler
from symbayes.errors import UnsupportedError
from symbayes.explain.hypotheses import closed, page_for
from symbayes.explain.opening import tell_model
from symbayes.explain.page import Page, listed
from symbayes.inference.frequentist.coverage import Rates, Study
from symbayes.inference.frequentist.experiment import Experiment, sampling_graph
from symbayes.inference.frequentist.testing import Band, SimpleTest
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Graph
from symbayes.special import Where, formula, free, replace
from symbayes.special.held import extremum

_SLOPE_STEP = S(10) ** -12


def _chance(graph: Graph, weight: Expr) -> Expr:
    """The mean of the weight, as sums and integrals of the densities as they are declared."""
    for draw in reversed(graph.draws):
        (node,), law = draw.nodes, draw.law
        if node not in free(weight):
            continue
        if atoms := law.atoms():
            weight = sum(mass * replace(weight, {node: value}) for value, mass in atoms)
        else:
            x = Dummy(node.name, **{"integer" if law.on_integers else "real": True})
            body = replace(weight * density_of(law, node, True), {node: x})
            weight = total(body, x, law.support.lower, law.support.upper)
    return weight


def _reference(graph: Graph, event: Basic, values: Mapping[str, Any]) -> Expr:
    experiment = Experiment.of(sampling_graph(graph, free(event)), indicator(event), values)
    return _chance(experiment.graph, experiment.question)


def test_steps(test: SimpleTest) -> list[Step]:
    statistic, rules = test.statistic, [rule for graph in test.graphs for rule in graph.requirements]
    page = page_for(test.posterior, Where(test.strength, *rules), fixed=test.values)
    tell_model(page, test.posterior.joint)
    t = page.name(statistic, "t", "t_1")
    capital, chances = page.symbol("T"), [Pdf(f"p_{k}", page.data) for k in range(2)]
    fresh = Dummy("t", real=True)
    events = relation(statistic, ">=", fresh), relation(statistic, "<=", fresh)
    tails = [Pdf(f"P_{k}", [relation(capital, sign, t)]) for k, sign in enumerate((">=", "<="))]
    integrals = [replace(_reference(g, e, test.values), {fresh: t}) for g, e in zip(test.graphs, events, strict=True)]
    page.add(
        "Two p-values",
        [
            "The likelihood ratio rises with the statistic ",
            capital,
            ", seen to be ",
            t,
            ". Test each against the other:",
        ],
        *(Equation.of(p, tail, *closed(v)) for p, tail, v in zip(chances, tails, test.p_values(t), strict=True)),
        against=dict(zip([*chances, *tails], [*test.p_values(statistic), *integrals], strict=True)),
    )
    s = page.name(formula(extremum(Max, *test.p_values(t))), "s", "s_1")
    places = [page.name(formula(p), name) for p, name in zip(test.preimages(s), ("t_a", "t_r"), strict=True)]
    ends = [formula(test.p_values(place)[k]) for k, place in enumerate(places)]
    sentence = ["Reject where ", relation(chances[0], "<=", chances[1]), ". The larger p-value is ", s, " at two "]
    sentence += ["values of ", capital, ", one where the test accepts and one where it rejects:"]
    page.add("The conditioning statistic", sentence, *(Equation.of(end, s) for end in ends))
    sentence = ["Let ", Symbol("g_0"), " and ", Symbol("g_1"), " be the densities of ", capital, ". Each of the two "]
    sentence += ["values adds to the density of ", s, " its own, over the slope of the p-value that is larger there:"]
    errors = [Pdf(name, [s]) for name in ("alpha", "beta")]
    page.add(
        "Conditional errors",
        sentence,
        *(Equation.of(errors[k], _in_densities(page, test, k, places)) for k in range(2)),
        against={errors[k]: _in_a_band(test, k, s) for k in range(2)},
    )
    densities = [Pdf(f"f_{k}", page.data) for k in range(2)]
    for density, graph in zip(densities, test.graphs, strict=True):
        joint = Posterior(graph).joint
        page.settle(density, declared_joint(joint, joint.bearing))
    rejects = relation(formula(test.p_values(t)[0]), "<=", formula(test.p_values(t)[1]))
    for k, condition in enumerate((rejects, rejects.negated)):
        page.settle(errors[k], test.error(k, (places[0], places[1])))
        sentence = [f"Where the test {('rejects', 'accepts')[k]}, its error is the posterior probability of "]
        sentence += [Symbol(f"H_{k}"), " at even prior odds:"]
        line = Equation.of(errors[k], Ratio(densities[k], Terms(*densities)))
        page.add("The Bayesian reading", sentence, line, conditions=[condition])
    return page.steps


def _in_densities(page: Page, test: SimpleTest, truth: int, places: list[Basic]) -> Expr:
    place = places[1 - truth]
    own, other = (Pdf(f"g_{k}", [place]) for k in (truth, 1 - truth))
    page.settle(own, test.laws[truth].density(place))
    page.settle(other, test.laws[1 - truth].density(place))
    return Ratio(own, Terms(own, other))


def _in_a_band(test: SimpleTest, truth: int, s: Expr) -> Expr:
    """The same conditional probability, given that S is in a very narrow band: it needs no density."""
    near, far = test.preimages(s), test.preimages(s + (1 - s) * _SLOPE_STEP)
    law = test.laws[truth]
    accept, reject = law.cdf(near[0]) - law.cdf(far[0]), law.cdf(far[1]) - law.cdf(near[1])
    return (accept if truth else reject) / (accept + reject)


def _averaged(experiment: Experiment) -> Expr:
    """The chance at each value of the first variable, from the engine, integrated against that variable's prior."""
    graph = experiment.graph
    inner = Posterior(sampling_graph(graph, graph.random, graph.draws[0].symbols))
    return _chance(graph, inner.simplified(inner.expectation(experiment.question)))


def _tell_critical_values(page: Page, band: Band) -> list[Basic]:
    """Names the ends of the band, by the equations that they solve where they have no closed form."""
    if not band.law.continuous or all(map(closed, band.ends)):
        return [page.name(formula(end), name) for end, name in zip(band.ends, ("c_1", "c_2"), strict=True)]
    ends, lines, against = [page.symbol("c_1"), page.symbol("c_2")], [], {}
    for name, end, level in zip(ends, band.ends, (band.highest, band.lowest), strict=True):
        page.settle(name, end)
        event = relation(band.statistic, ">", name)
        against[tail := Pdf("P_0", [event])] = _reference(band.null_graph, event, band.values)
        lines.append(Equation.of(tail, level))
    page.add("Critical values", ["Under the null, ", *listed(ends), " cut off these tails:"], *lines, against=against)
    return ends


def band_steps(band: Band) -> list[Step]:
    posterior, statistic = band.null.posterior, band.statistic
    page = page_for(posterior, band.share, fixed=band.values)
    tell_model(page, posterior.joint)
    ends = _tell_critical_values(page, band)
    event = And(relation(statistic, ">", ends[0]), relation(statistic, "<=", ends[1]))
    chances, values = [Pdf(f"P_{k}", [event]) for k in range(2)], [band.under_null, band.under_alternative]
    low, high = Dummy("low", real=True), Dummy("high", real=True)
    otherwise = band.otherwise(low, high)
    references = [
        _reference(band.null_graph, event, band.values),
        replace(_averaged(otherwise), {low: ends[0], high: ends[1]}) / (1 - band.null.before),
    ]
    chance = formula(band.otherwise_between(*ends))
    if band.law.continuous:
        chance = Facts([relation(ends[0], "<", ends[1])]).refine(chance)
    written = [replace(formula(values[0]), dict(zip(map(formula, band.ends), ends, strict=True))), chance]
    page.add(
        "The band",
        ["The p-value is in the band where ", event, ". Under the null, and averaged over the alternative:"],
        *map(Equation.of, chances, written),
        against=dict(zip(chances, references, strict=True)),
    )
    for chance, value in zip(chances, values, strict=True):
        page.settle(chance, value)
    share = Operator("P", [Symbol("H_0")], [event])
    terms = Factors(band.prior, chances[0]), Factors(1 - band.prior, chances[1])
    line = Equation.of(share, Ratio(terms[0], Terms(*terms)))
    page.add("The share", ["Weigh each by how often its hypothesis is true:"], line, against={share: band.share})
    return page.steps


def coverage_steps(study: Study, rates: Rates) -> list[Step]:
    if rates.method == "simulation" or not isinstance(study.procedure, Basic):
        raise UnsupportedError("a simulation, or a Python function, has no formula to derive")
    graph, (*events, condition) = study.experiment.graph, study.experiment.question
    if dimensions(Tuple(*events)) or (condition.is_Equality and not any(d.law.discrete for d in graph.draws)):
        raise UnsupportedError("no derivation is written where the ends are integrals, or given a continuous statistic")
    page = Page(Sampler(study.posterior.resolved, study.requirements, study.values, free(Tuple(*rates.values))))
    tell_model(page, study.posterior.joint)
    fixed = sorted(study.fixed, key=str)
    subjects = [study.experiment.statistics.get(draw.nodes[0], draw.nodes[0]) for draw in graph.draws]
    laws = [part for s, draw in zip(subjects, graph.draws, strict=True) for part in (", ", s, " is ", draw.law)][1:]
    page.add(
        "Repeated data", ["With ", *listed(fixed), " held fixed, all that matters of the data is that ", *laws, "."]
    )
    given = [] if condition is S.true else [formula(condition)]
    titles = ("Coverage", "Misses with the truth below the set", "Misses with the truth above the set")
    verb = "Add up" if rates.method == "enumeration" else "Integrate"
    for title, event, value in list(zip(titles, events, rates.values, strict=True))[: 3 if study.has_sides else 1]:
        name = page.symbol({titles[0]: "C", titles[1]: "L", titles[2]: "U"}[title])
        node = Operator("P", [name], given)
        reference = _chance(graph, indicator(And(event, condition))) / _chance(graph, indicator(condition))
        sentence = [f"{verb} the law of the data over the event ", name, " that ", formula(event), ":"]
        page.add(title, sentence, Equation.of(node, formula(value)), against={node: reference})
    return page.steps
