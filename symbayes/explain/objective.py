"""Worked derivations of information and of priors, each held to the densities as the families declare them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace as updated
from itertools import combinations_with_replacement

from sympy import Add, Basic, Derivative, Expr, ImmutableMatrix, Mul, S, Sum, log, sqrt

from symbayes.calculus.steps import Equation, Factors, Given, Operator, Pdf, Ratio, Step
from symbayes.check.declared import density_of, difference, repeated, swapped, total
from symbayes.check.points import Sampler
from symbayes.errors import UnsupportedError
from symbayes.explain.narrative import Narrative
from symbayes.explain.opening import own_density
from symbayes.explain.page import Page, listed
from symbayes.explain.wording import family_phrase
from symbayes.families import Distribution, Support
from symbayes.families.built import Objective
from symbayes.inference.objective import priors
from symbayes.inference.objective.conjugate import Conjugate
from symbayes.inference.objective.information import Information
from symbayes.inference.objective.location_scale import standardised
from symbayes.inference.objective.propriety import proper_when, propriety_rules
from symbayes.inference.objective.sampling import Likelihood, is_chained, parents_of
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Draw
from symbayes.special import Plate, Requirement, conjuncts, free, over
from symbayes.special.matrices import is_matrix


def _sum(body: Expr, plates: Sequence[Plate]) -> Expr:
    return over(Sum, body, *reversed(plates)) if plates and body != 0 else body


def _declared(likelihood: Likelihood, draws: Sequence[Draw], depth: int) -> Expr:
    """The product of the draws' densities, with each latent variable integrated out inside its own plates."""
    here = [draw for draw in draws if len(draw.plates) <= depth]
    body = Mul(*(density_of(d.law, d.nodes[0], d.symbols[0] in likelihood.data) for d in here))
    for plate in dict.fromkeys(draw.plates[depth] for draw in draws if draw not in here):
        inner = [draw for draw in draws if draw.plates[depth : depth + 1] == (plate,)]
        body *= repeated(_declared(likelihood, inner, depth + 1), [plate])
    for draw in (draw for draw in reversed(here) if draw.symbols[0] in likelihood.latent):
        body = total(body, draw.nodes[0], draw.law.support.lower, draw.law.support.upper)
    return body


def _opened(likelihood: Likelihood, extra: Sequence[Basic] = ()) -> Page:
    """A page that begins with the laws of the data."""
    model = likelihood.model
    if any(map(is_matrix, likelihood.parameters)):
        raise UnsupportedError("a prior's derivation is written out for scalar parameters only")

    def ranged(draw: Draw) -> Draw:
        if not isinstance(draw.law, Objective):
            return draw
        return updated(draw, law=priors.on_allowed_values(S.One, Likelihood(model, draw.nodes), draw.law.support))

    graph = updated(model, draws=tuple(map(ranged, model.draws)), observed=likelihood.data | model.observed)
    rules = [Requirement(condition, "holds", plates=plates) for condition, plates in likelihood.allowed]
    page = Page(Sampler(graph, [rule for rule in rules if not likelihood.plates], extra=extra))
    laws = {Given(d.nodes[0], *own_density(d, graph).given): d for d in likelihood.draws if d.law.normalised}
    lines = [Equation.of(left, draw.law, relation="~", plates=draw.plates) for left, draw in laws.items()]
    sentence = ["Only the law of the data given ", *listed(likelihood.parameters), " matters" + (":" if lines else ".")]
    page.add("Sampling model", sentence, *lines, against={left: draw.law for left, draw in laws.items()})
    return page


def _tell_likelihood(page: Page, likelihood: Likelihood, kernel: Expr) -> Pdf:
    node, own = Pdf("L", likelihood.parameters), likelihood.parameters
    latent = [", with ", *listed(sorted(likelihood.latent, key=str)), " integrated out,"] if likelihood.latent else []
    page.add(
        "Likelihood",
        ["Multiply the densities", *latent, " and keep the factors that mention ", *listed(own), ":"],
        Equation.of(node, kernel, relation="∝", plates=likelihood.plates),
        against={node: _declared(likelihood, likelihood.draws, len(likelihood.plates))},
        varied=own,
    )
    page.settle(node, kernel)
    return node


def _kernel(likelihood: Likelihood) -> Expr:
    """Of one member, where the parameters are under a plate."""
    kernel = likelihood.observed.trace.remainder.split(*likelihood.symbols)[0]
    kernel = kernel.replated(lambda plates: tuple(plate for plate in plates if plate not in likelihood.plates))
    return kernel.collapsed(likelihood.scope).split(*likelihood.symbols)[0].expression(likelihood.scope)


def _variance_of_score(information: Information, first: Basic, second: Basic) -> Expr:
    """The other definition of information: by quadrature where the data are independent scalars."""
    likelihood, parts = information.likelihood, []
    moving = likelihood.data | likelihood.latent
    if any(is_chained(likelihood.model, symbol) for symbol in moving):
        return information.matrix[likelihood.parameters.index(first), likelihood.parameters.index(second)]
    if any(parents_of(draw) & moving or is_matrix(draw.nodes[0]) for draw in likelihood.draws):
        scores = (
            Add(*(_sum(information.slope(t.value, n), t.plates) for t in information.terms)) for n in (first, second)
        )
        return likelihood.sampling.simplified(likelihood.sampling.expectation(Mul(*scores)))
    for draw in likelihood.draws:
        law, x = draw.law, draw.nodes[0]
        density = density_of(law, x, True)
        logged = log(law.density(x) if law.normalised and law.atoms() is None else density)
        scores = (information.slope(logged, node) for node in (first, second))
        member = total(Mul(*scores) * density, x, law.support.lower, law.support.upper)
        parts.append(_sum(member, [plate for plate in draw.plates if plate not in likelihood.plates]))
    return Add(*parts)


def _tell_information(information: Information) -> Page:
    likelihood, matrix = information.likelihood, information.matrix
    own, page = likelihood.parameters, _opened(likelihood)
    logged = log(_tell_likelihood(page, likelihood, kernel := _kernel(likelihood)), evaluate=False)
    has_kink = any(map(information.has_kink, information.terms))
    slopes, means, differences, variances = [], [], {}, {}
    for j, k in combinations_with_replacement(range(len(own)), 2):
        bend = Derivative(logged, own[j], own[k], evaluate=False)
        pair = Mul(*(Derivative(logged, node, evaluate=False) for node in (own[j], own[k])))
        average = Operator("E", [pair if has_kink else -bend], own)
        if not has_kink:
            weights = (_sum(information.weight(t, own[j], own[k]), t.plates) for t in information.terms)
            slopes.append(Equation.of(-bend, Add(*weights), plates=likelihood.plates))
            differences[bend] = difference(difference(log(kernel), own[j]), own[k])
        entry = Pdf("I" if len(own) == 1 else f"I_{j + 1}{k + 1}", own)
        # The checker takes a left side of 0 for a density outside its support, and would pass over it.
        names = (entry, average) if matrix[j, k] != 0 else (average, entry)
        means.append(Equation.of(*names, matrix[j, k], plates=likelihood.plates))
        variances[entry] = variances[average] = _variance_of_score(information, own[j], own[k])
    if slopes:
        page.add("Curvature", ["Differentiate the log likelihood twice:"], *slopes, against=differences, brief=False)
    sentence = "The log likelihood has a kink, so average the products of its slopes" if has_kink else "Average"
    page.add("Information", [f"{sentence} over the data, at fixed ", *listed(own), ":"], *means, against=variances)
    return page


def information_steps(information: Information) -> list[Step]:
    return _tell_information(information).steps


def _tell_prior(page: Page, likelihood: Likelihood, title: str, sentence: list, meaning: Expr, *sides: Basic) -> None:
    own = likelihood.parameters
    law = priors.on_allowed_values(S.One, likelihood, Support())
    domain = priors.domain_of(law, own)
    line = Equation.of(Pdf("pi", own), *sides, relation="∝", plates=likelihood.plates)
    page.add(title, sentence, line, against={line.left: meaning}, varied=own, conditions=domain)


def jeffreys_steps(likelihood: Likelihood) -> list[Step]:
    information = Information(likelihood)
    page, node = _tell_information(information), Pdf("I", likelihood.parameters)
    is_one = len(likelihood.parameters) == 1
    volume = node if is_one else Operator("det", [node])
    page.settle(volume, information.matrix.det("berkowitz"))
    sentence = [f"Take the square root of {'the information' if is_one else 'its determinant'}, and drop constants:"]
    _tell_prior(
        page, likelihood, "Jeffreys' rule", sentence, sqrt(volume), sqrt(volume), priors.jeffreys_kernel(information)
    )
    return page.steps


def reference_steps(likelihood: Likelihood) -> list[Step]:
    information, own = Information(likelihood), likelihood.parameters
    page = _tell_information(information)
    factors, letters = priors.reference_factors(information), []
    for k, value in enumerate(priors.conditional_informations(information)):
        node, letter = Pdf(f"h_{k + 1}", own), Pdf(f"f_{k + 1}", [own[k]])
        known = [" when ", *listed(own[:k]), " is known" if k == 1 else " are known"] if k else []
        unknown = [" and " if k else " when ", *listed(own[k + 1 :]), " must be estimated too"] if own[k + 1 :] else []
        block = information.matrix[k:, k:]
        page.add(
            f"Parameter {k + 1}",
            ["The root of the information on ", own[k], *known, *unknown, " has this factor in ", own[k], " alone:"],
            Equation.of(node, value, plates=likelihood.plates),
            Equation.of(letter, sqrt(node), factors[k], relation="∝", plates=likelihood.plates),
            against={node: block.det("berkowitz") / (block.cofactor(0, 0) if own[k + 1 :] else 1), letter: sqrt(node)},
            varied=[own[k]],
        )
        page.settle(letter, factors[k])
        letters.append(letter)
    sentence = ["Each information factorises and the ranges do not depend on one another, so multiply the factors:"]
    product = Factors(*letters) if own[1:] else letters[0]
    _tell_prior(page, likelihood, "Reference prior", sentence, product, product, Mul(*factors))
    return page.steps


def right_haar_steps(likelihood: Likelihood) -> list[Step]:
    (shifts, scale), own = priors.group_coordinates(likelihood), likelihood.parameters
    page = _opened(likelihood)
    lines, against = [], {}
    for draw in likelihood.draws:
        form = standardised(draw.law, likelihood.scope, likelihood.symbols)
        assert form is not None
        node, x = own_density(draw, page.graph), draw.nodes[0]
        standard = form.standard.pdf((x - form.location) / form.scale)
        lines.append(
            Equation.of(node, Ratio(standard, form.scale) if form.scale != 1 else standard, plates=draw.plates)
        )
        against[node] = density_of(draw.law, x, True)
    sentence = ["Each density is a known one, shifted and rescaled:"]
    page.add("Location and scale", sentence, *lines, against=against)
    coordinates = [*shifts, *([] if scale == 1 else [scale])]
    jacobian = ImmutableMatrix([[difference(c, node) for node in own] for c in coordinates])
    moved = ["flat in ", *listed(shifts)] if shifts else []
    scaled = [" and " if shifts else "", "flat in ", log(scale)] if scale != 1 else []
    sentence = ["The right-invariant measure of the group is ", *moved, *scaled, ". In the model's parameters:"]
    kernel = priors.right_haar_kernel(Information(likelihood))
    _tell_prior(page, likelihood, "Right-Haar prior", sentence, abs(jacobian.det("berkowitz")) / scale, kernel)
    return page.steps


def conjugate_steps(likelihood: Likelihood) -> list[Step]:
    conjugate, own = Conjugate(likelihood), likelihood.parameters
    laws, family = conjugate.laws(), conjugate.kernel.expression(conjugate.scope)
    page = _opened(likelihood, list(conjugate.updates))
    added = {c: value for c, value in conjugate.updates.items() if c in free(family)}
    data = _tell_likelihood(page, likelihood, _kernel(likelihood))
    prior, posterior = Pdf("pi", own), page.pdf(own)
    inside = conjugate.support
    updated_kernel = swapped(family, {c: c + value for c, value in added.items()})
    bounded = (
        [", on ", *listed(conjugate.bounds), ", a bound that the data can only tighten"] if conjugate.bounds else []
    )
    page.add(
        "Conjugate family",
        ["Put a free constant in place of each coefficient", *bounded, ". The data then only add to the constants:"],
        Equation.of(prior, family, relation="∝"),
        Equation.of(posterior, Factors(prior, data), updated_kernel * inside, relation="∝"),
        against={prior: family, posterior: family * _declared(likelihood, likelihood.draws, 0)},
        varied=own,
    )
    if all(node in own and law.normalised for node, law in laws.items()):
        page.add("Name", ["With other names for the constants, ", *_named(laws), "."])
    return page.steps


def _named(laws: dict[Basic, Distribution]) -> list:
    pieces: list = []
    for k, (node, law) in enumerate(laws.items()):
        pieces += ["; " * bool(k), Given(node, *list(laws)[:k]), f" has {family_phrase(law)}, ", law]
    return pieces


def propriety_steps(posterior: Posterior) -> list[Step]:
    rules, page = propriety_rules(posterior), Narrative.of_posterior(posterior).page
    if rules:
        conditions = listed(conjuncts(proper_when(posterior)))
        sentence = ["Each of these integrals is finite, and so the posterior is proper, just when ", *conditions, "."]
    else:
        sentence = ["Each of these integrals is finite for all data, so the posterior is always proper."]
    page.add("Propriety", sentence)
    return page.steps


PRIORS: dict[str, tuple[str, Callable[[Likelihood], list[Step]]]] = {
    "jeffreys": ("Jeffreys' prior", jeffreys_steps),
    "reference": ("The reference prior", reference_steps),
    "right_haar": ("The right-Haar prior", right_haar_steps),
    "conjugate": ("The natural conjugate prior", conjugate_steps),
}
