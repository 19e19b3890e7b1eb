"""A Gaussian chain of any length, told by the one step that its filter repeats."""

from __future__ import annotations

from dataclasses import replace as updated

from sympy import Basic, MatrixSymbol, Symbol, Tuple

from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.joint import Joint
from symbayes.calculus.rules.scans.path import Path
from symbayes.calculus.steps import Step
from symbayes.check.points import Sampler
from symbayes.errors import UnsupportedError
from symbayes.explain.narrative import Narrative
from symbayes.explain.opening import tell_model
from symbayes.explain.page import Page, listed
from symbayes.explain.summaries import tell_moments
from symbayes.families import Distribution, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.inference.posterior import Posterior
from symbayes.model import Draw, Graph, Layout
from symbayes.special import DefiniteSymbol, free, replace
from symbayes.special.matrices import is_matrix


def filtered_chains(posterior: Posterior) -> list[Basic]:
    return [draw.symbols[0] for draw in posterior.joint.graph.draws if isinstance(draw.law, Path)]


def filter_steps(posterior: Posterior, subjects: list[Basic]) -> list[Step]:
    """The model, and then the prediction and the update that lead to the last state's law."""
    graph = posterior.resolved
    (symbol, *others), joint = filtered_chains(posterior), Joint(graph)
    move = next(draw for draw in graph.draws if draw.symbols == (symbol,) and draw.plates)
    seen = [draw for draw in graph.draws if draw.symbols[0] in graph.observed]
    (time, _, last), node = move.plates[0], move.nodes[0]
    start = next(draw for draw in graph.draws if draw.symbols == (symbol,) and draw is not move)
    is_plain = not others and joint.base.unknowns == {symbol} and seen and len(move.plates) == 1
    is_gaussian = all(isinstance(draw.law, (Normal, MvNormal)) for draw in (start, move, *seen))
    if not (is_plain and is_gaussian and all([p[1:] for p in draw.plates] == [(1, last)] for draw in seen)):
        raise _refusal(symbol)
    if any(subject != replace(node, {time: last}) for subject in subjects):
        raise _refusal(symbol)
    page = Page(Sampler(graph, joint.requirements))
    tell_model(page, joint)
    before, now, mean, spread, step = _one_step(page, move, seen)
    page.add(
        "One step of the filter",
        [
            "Write ",
            before,
            " for the state before ",
            now,
            ". Suppose that, given the data before time ",
            time,
            ", it is normal with mean ",
            mean,
            " and ",
            "covariance " if is_matrix(now) else "variance ",
            spread,
            ". What follows is conditional on those data. It gives the law of ",
            now,
            " once ",
            *listed(sorted(step.observed, key=str)),
            " is seen, and is repeated until ",
            time,
            " reaches ",
            last,
            ". The marginal densities multiply to that of all the data.",
        ],
    )
    story = Narrative(Posterior(step), [now])
    if found := story.marginal(now):
        tell_moments(story, now, found)
    return [*page.steps, updated(story.page.steps[0], title="Model of one step"), *story.page.steps[1:]]


def _one_step(page: Page, move: Draw, seen: list[Draw]) -> tuple[Basic, Basic, Basic, Basic, Graph]:
    """The earlier state, the present one, the earlier state's mean and spread, and the model that joins them."""
    graph, node, time = page.graph, move.nodes[0], move.plates[0].variable
    name = move.symbols[0].name
    before, now = (page.symbol(f"{name}_{mark}", like=node) for mark in ("s", time))
    mean = page.symbol("m_s", "mu_s", like=node)
    if is_matrix(node):
        spread = page.symbol("P_s", "V_s", like=DefiniteSymbol("P", node.shape[0], node.shape[0]), definite=True)
        prior: Distribution = MvNormal.of(mean=mean, cov=spread)
    else:
        spread = page.symbol("P_s", "V_s", positive=True)
        prior = Normal.of(mean=mean, var=spread)
    draws = [Draw((before,), (before,), prior)]
    for draw in (move, *seen):
        swaps = {replace(node, {time: time - 1}): before} if draw is move else {}
        swaps[replace(node, {time: draw.plates[0].variable})] = now
        own = now if draw is move else page.symbol(f"{draw.symbols[0]}_{time}", like=draw.nodes[0])
        draws.append(Draw((own,), (own,), draw.law.map(lambda part, swaps=swaps: replace(part, swaps))))  # type: ignore[misc]
    used = free(Tuple(*(Tuple(*draw.symbols, expressions_of(draw.law)) for draw in draws)))
    if not used.isdisjoint({*graph.random, *(plate.variable for plate in graph.plates)}):
        raise _refusal(move.symbols[0])
    matrices = [symbol for symbol in used if isinstance(symbol, MatrixSymbol)]
    used |= free(Tuple(*(size for symbol in matrices for size in symbol.shape)))
    layouts = {symbol.name: Layout((), symbol.shape, isinstance(symbol, DefiniteSymbol)) for symbol in matrices}
    step = Graph(
        {symbol.name: symbol for symbol in sorted(used, key=str)},
        tuple(draws),
        observed=frozenset(draw.symbols[0] for draw in draws[2:]),
        requirements=tuple(rule for rule in graph.requirements if free(rule) <= used),
        layouts=layouts | {name: layout for name, layout in graph.layouts.items() if graph.symbols[name] in used},
    )
    return before, now, mean, spread, step


def _refusal(symbol: Symbol) -> UnsupportedError:
    return UnsupportedError(
        f"of the chain {symbol}, only the last state has a derivation, and only where the chain is Gaussian, is the "
        "one unknown, is observed at every step and has laws that do not change with time; gibbs() takes any chain"
    )
