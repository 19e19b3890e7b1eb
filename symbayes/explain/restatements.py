"""One narrator for each rule that restates a model, and a general one for a rule with no wording of its own."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace as updated
from typing import Any

from sympy import Basic, Eq

from symbayes.calculus.rewrite import Restatement
from symbayes.calculus.rules.scans.gaussian import GaussianPath
from symbayes.calculus.rules.scans.path import Observations, Path, Recurrence
from symbayes.calculus.rules.scans.stacked import Stacked
from symbayes.calculus.steps import Equation, Given
from symbayes.errors import UnsupportedError
from symbayes.explain.kalman import tell_filter
from symbayes.explain.opening import own_density
from symbayes.explain.page import Page, listed
from symbayes.model import Draw

MOST_LISTED_DRAWS = 6


def tell_restatement(page: Page, step: Restatement) -> None:
    foreign = []
    for draw in step.after.draws:
        for symbol in set(draw.symbols) - step.before.random:
            if (old := step.restore(symbol)) != symbol:
                page.stand_ins[symbol] = old
                continue
            if symbol.is_Dummy:
                page.stand_ins[symbol] = page.symbol("u_1", **symbol.assumptions0)
            foreign.append(draw)
    graph = page.sampler.graph
    if foreign and not any(isinstance(draw.law, (Path, Observations)) for draw in step.after.draws):
        # The data must be possible under the new unknowns, so they are drawn again after them.
        foreign = list(step.after.draws)
        page.widen(definitions=tuple(updated(d, value=page.shown(d.value, False)) for d in step.after.definitions))
    page.widen(draws=(*graph.draws, *(_shown(page, d) for d in foreign)), layouts=step.after.layouts | graph.layouts)
    is_stacked = any(isinstance(draw.law, Stacked) for draw in _new_draws(step))
    (_stacked if is_stacked else _NARRATORS.get(step.rule, _in_general))(page, step)


def _shown(page: Page, draw: Draw) -> Draw:
    symbols, nodes = (tuple(page.shown(each, abridged=False) for each in own) for own in (draw.symbols, draw.nodes))
    return updated(draw, symbols=symbols, nodes=nodes, law=page.shown(draw.law, abridged=False))


def _new_draws(step: Restatement) -> list[Draw]:
    return [draw for draw in step.after.draws if not any(draw is old or draw == old for old in step.before.draws)]


def _translations(step: Restatement) -> list[Any]:
    nodes = {
        draw.symbols[0]: draw.nodes[0] for draw in step.before.draws if draw.symbols[0] not in step.before.observed
    }
    changed = []
    for old in nodes.values():
        with suppress(UnsupportedError):  # as for a member of a plate of which only a sum is left
            changed += [Eq(old, new, evaluate=False)] if (new := step.translate(old)) != old else []
    return [", in which ", *listed(changed)] if 0 < len(changed) <= MOST_LISTED_DRAWS else []


def _state_laws(page: Page, title: str, sentence: list[Any], laws: dict[Basic, Draw], step: Restatement) -> None:
    laws = laws if len(laws) <= MOST_LISTED_DRAWS else {}
    lines = [Equation.of(left, draw.law, relation="~", plates=draw.plates) for left, draw in laws.items()]
    against = {left: draw.law for left, draw in laws.items()}
    page.add(title, [*sentence, ":" if lines else "."], *lines, against=against, conditions=step.conditions)


def _in_general(page: Page, step: Restatement) -> None:
    laws = {Given(d.nodes[0], *own_density(d, step.after).given): d for d in _new_draws(step) if d.law.normalised}
    sentence = [_WORDS.get(step.rule, f"By the rule “{step.rule}”, another model has the same posterior")]
    _state_laws(page, "The model restated", [*sentence, *_translations(step)], laws, step)


def _unrolled(page: Page, step: Restatement) -> None:
    plates = [s for s in dict.fromkeys(d.symbols[0] for d in step.before.draws) if s not in step.after.random]
    sentence = ["No rule takes ", *listed(plates), " whole here, so put in the given values and take each member"]
    page.add("Write out the plates", [*sentence, " as an unknown of its own."])


def _scanned(page: Page, step: Restatement) -> None:
    symbol, path = next((d.symbols[0], d.law) for d in _new_draws(step) if isinstance(d.law, Recurrence))
    page.recursions.length = path.length
    if isinstance(path, GaussianPath):
        tell_filter(page, path)
    else:
        sentence = ["Each state of ", symbol, " takes finitely many values, so sum over one state after another."]
        page.add("The chain", [*sentence, " To hold a state at a value, drop its other values from that sum."])


def _stacked(page: Page, step: Restatement) -> None:
    whole = next(draw for draw in _new_draws(step) if isinstance(draw.law, Stacked))
    left = Given(whole.nodes[0], *page.unknowns(own_density(whole, step.after).given), *page.data)
    sentence = ["Stack the normal unknowns into one vector", *_translations(step), ". Every density that mentions it"]
    sentence += [" is normal, so their precisions add up to one sparse matrix"]
    _state_laws(page, "One normal vector", sentence, {left: whole}, step)


_WORDS = {
    "split": "A short normal vector is its entries, each normal given those before it. That gives an equivalent model",
    "project": "The data see the vector only through linear functions of it. That gives an equivalent model",
    "thin": "A Poisson count that is thinned splits into independent Poisson counts. That gives an equivalent model",
    "pool": "Sums of multinomial cells are multinomial, and each splits binomially. That gives an equivalent model",
    "summarise": "The plate matters only through a statistic whose law is known. That gives an equivalent model",
}
_NARRATORS: dict[str, Callable[[Page, Restatement], None]] = {"scan": _scanned, "unroll": _unrolled}
