"""One narrator for each rule that restates a model, and a general one for a rule with no wording of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Basic, Eq, Mul, Product, S, oo

from symbayes.calculus.rewrite import Restatement
from symbayes.calculus.rules.scans.gaussian import GaussianPath
from symbayes.calculus.rules.scans.path import Path, Recurrence
from symbayes.calculus.steps import Equation, Given, Pdf
from symbayes.check.checks import UpToConstant
from symbayes.check.declared import density_of, total
from symbayes.explain.opening import own_density
from symbayes.explain.page import Page, listed
from symbayes.model import Draw
from symbayes.special import Element, Plate, replace

MOST_LISTED_DRAWS = 6


def tell_restatement(page: Page, step: Restatement) -> None:
    foreign = []
    for draw in step.after.draws:
        for symbol in set(draw.symbols) - step.before.random:
            if (old := step.restore(symbol)) != symbol:
                page.stand_ins[symbol] = old
            else:
                foreign.append(draw)
    page.widen(foreign, step.after.layouts)
    _NARRATORS.get(step.rule, _in_general)(page, step)


def _new_draws(step: Restatement) -> list[Draw]:
    return [draw for draw in step.after.draws if not any(draw is old or draw == old for old in step.before.draws)]


def _translations(step: Restatement) -> list[Any]:
    nodes = {
        draw.symbols[0]: draw.nodes[0] for draw in step.before.draws if draw.symbols[0] not in step.before.observed
    }
    changed = [Eq(old, new, evaluate=False) for old in nodes.values() if (new := step.translate(old)) != old]
    return [", in which ", *listed(changed)] if 0 < len(changed) <= MOST_LISTED_DRAWS else []


def _state_laws(page: Page, title: str, sentence: list[Any], laws: dict[Basic, Draw], step: Restatement) -> None:
    laws = laws if len(laws) <= MOST_LISTED_DRAWS else {}
    lines = [Equation.of(left, draw.law, relation="~", plates=draw.plates) for left, draw in laws.items()]
    against = {left: draw.law for left, draw in laws.items()}
    page.add(title, [*sentence, ":" if lines else "."], *lines, against=against, conditions=step.conditions)


def _in_general(page: Page, step: Restatement) -> None:
    laws = {Given(d.nodes[0], *own_density(d, step.after).given): d for d in _new_draws(step) if d.law.normalised}
    sentence = [f"The rule “{step.rule}” gives a model with the same posterior and marginal density"]
    _state_laws(page, "The model restated", [*sentence, *_translations(step)], laws, step)


def _unrolled(page: Page, step: Restatement) -> None:
    plates = [s for s in dict.fromkeys(d.symbols[0] for d in step.before.draws) if s not in step.after.random]
    sentence = ["No rule takes ", *listed(plates), " whole here, so put in the given values and take each member"]
    page.add("Write out the plates", [*sentence, " as an unknown of its own."])


def _scanned(page: Page, step: Restatement) -> None:
    new = _new_draws(step)
    draw = next(draw for draw in new if isinstance(draw.law, Path))
    symbol, path = draw.symbols[0], draw.law
    assert isinstance(path, Path)
    page.recursions.length = path.length
    if isinstance(path, GaussianPath):
        _filter(page, path)
    elif isinstance(path, Recurrence):
        sentence = ["Each state of ", symbol, " takes finitely many values, so sum over one state after another."]
        page.add("The chain", [*sentence, " To hold a state at a value, drop its other values from that sum."])
    else:
        _stacked(page, step, "The chain", ["Stack the states of ", symbol], "banded")


def _stacked(page: Page, step: Restatement, title: str, opening: list[Any], pattern: str) -> None:
    whole = next(d for d in _new_draws(step) if d.nodes[0].is_Matrix and d.symbols[0] not in page.graph.random)
    left = Given(whole.nodes[0], *page.unknowns(own_density(whole, step.after).given), *page.data)
    sentence = [*opening, " into one vector", *_translations(step), ". Every density that mentions it is normal, so"]
    _state_laws(page, title, [*sentence, f" their precisions add up to a {pattern} matrix"], {left: whole}, step)


def _stacked_plates(page: Page, step: Restatement) -> None:
    symbols = [draw.symbols[0] for draw in _new_draws(step) if isinstance(draw.law, Path)]
    _stacked(page, step, "One normal vector", ["Stack ", *listed(symbols)], "sparse")


def _filter(page: Page, path: GaussianPath) -> None:
    """By induction: the check takes the law at one time through the model's own densities to the next."""
    markov, t = path.markov, page.index("t")
    seen = [Pdf("D", [t])] if markov.readings else []
    others = [page.shown(other) for other in path.parameters["given"]]
    lines, against = [], {}
    for time, plates in ((S.One, ()), (t, (Plate(t, S(2), path.length),))):
        state, old = Element(markov.symbol, time), markov.state
        if path.start.noise == 0 and not plates:
            continue
        if not plates:
            prior = density_of(markov.start, state)
        elif path.start.noise == 0:
            plates = (Plate(t, S(3), path.length),)
        if plates:
            prior = total(density_of(path.filtered(t - 1), old) * density_of(markov.move, state), old, -oo, oo)
        readings = (each.meeting.total(Product, each.law.under(()).pdf(each.node)) for each in markov.readings)
        reference = replace(prior * replace(Mul(*readings), {old: state}), {markov.time: time})
        left = Given(state, *others, *(replace(each, {t: time}) for each in seen))
        lines.append(Equation.of(left, path.filtered(time), relation="~", plates=plates))
        against[left] = UpToConstant(reference)
    sentence = ["Given ", *seen, ", the data up to time ", t, ", each"] if seen else ["Each"]
    sentence += [" state is normal. Averaging over the state before it predicts it, and its own data"] if seen else []
    sentence += [" add their precision to that of the prediction:" if seen else " state is normal:"]
    page.add("The Kalman filter", sentence, *lines, against=against)


_NARRATORS: dict[str, Callable[[Page, Restatement], None]] = {
    "scan": _scanned,
    "stack": _stacked_plates,
    "unroll": _unrolled,
}
