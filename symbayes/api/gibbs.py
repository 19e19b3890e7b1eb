"""Gibbs steps: one conditional law, or a whole sampler with its derivation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any, TypeAlias

from sympy import Basic

from symbayes.api.claims import claim
from symbayes.api.derivation import Derivation
from symbayes.api.joint import JointLaw
from symbayes.calculus.tallies import base_of
from symbayes.check.claims import Claim
from symbayes.errors import ModelError
from symbayes.explain.gibbs import told_sampler
from symbayes.inference.conditionals import block_law, conditional_law
from symbayes.inference.gibbs import Scheme
from symbayes.inference.sweeps import Sweep
from symbayes.model.outline import suggestion
from symbayes.special import Member

Names: TypeAlias = Iterable[str | Basic] | str | Basic


class GibbsSampler(Derivation):
    """The worked steps of a Gibbs sampler, which `sb.code` can write as a program."""

    def __init__(self, model: Any, collapse: Names = (), blocks: Iterable[Names] | str = ()) -> None:
        groups = _several(blocks)
        self._scheme = scheme = Scheme(model.inference, _wholes(model, collapse), [_wholes(model, b) for b in groups])
        title = "A collapsed Gibbs sampler" if scheme.collapse else "Full conditional laws"
        super().__init__(title, told_sampler(scheme), partial(_claims, model, scheme))

    @property
    def sweep(self) -> Sweep:
        """One pass of the sampler, in symbols."""
        return self._scheme.sweep


def conditional(model: Any, names: tuple[str | Basic, ...], collapse: Names) -> Any:
    hidden = [_unknown(model, name) for name in _listed(collapse)]
    if observed := [node for node in hidden if base_of(node) in model.graph.observed]:
        raise ModelError(f"{observed[0]} is observed, so it cannot be integrated out")
    if len(asked := _listed(names)) == 1:
        return model._law(conditional_law(model.inference, _row(model, asked[0]) or model.quantity(asked[0]), hidden))
    if not asked:
        raise ModelError('name an unknown, as in conditional("mu")')
    laws = block_law(model.inference, [_unknown(model, name) for name in asked], hidden)
    return JointLaw({node: model._law(law) for node, law in laws.items()})


def _several(names: Any) -> Iterable[Any]:
    return names if isinstance(names, Iterable) and not isinstance(names, (str, Basic)) else [names]


def _listed(names: Names) -> list[str]:
    """A string may hold several, with commas between them."""
    found = []
    for text in map(str, _several(names)):
        depth, start = 0, 0
        for place, mark in enumerate(f"{text},"):
            depth += (mark in "([") - (mark in ")]")
            if place == len(text) or (mark == "," and not depth):
                found.append(text[start:place].strip())
                start = place + 1
    return found


def _unknown(model: Any, text: str) -> Basic:
    """A whole variable by its bare name, or one member of it."""
    drawn = {symbol.name: symbol for draw in model.graph.draws for symbol in draw.symbols}
    if (name := text.partition("[")[0].strip()) not in drawn:
        raise ModelError(f"{text} is not a variable that the model draws with `~`{suggestion(name, drawn)}")
    node = drawn[name] if name == text else model.quantity(text)
    if base_of(node) != drawn[name]:
        raise ModelError(f"{text} is neither a variable nor one member of a plate")
    return node


def _wholes(model: Any, names: Names) -> list[Basic]:
    symbols = [_unknown(model, name) for name in _listed(names)]
    for symbol in symbols:
        if symbol != base_of(symbol):
            raise ModelError(f"a sampler collapses and blocks whole variables; write {base_of(symbol)} for {symbol}")
        if symbol in model.graph.observed:
            raise ModelError(f"{symbol} is observed, so a sampler neither draws it nor integrates it out")
    return symbols


def _row(model: Any, text: str) -> Basic | None:
    """s[1, 2] of a plate of scalars with three indices."""
    found = re.fullmatch(r"(\w+)\s*\[([^][]+)\]", text)
    layout = model.graph.layouts.get(found[1]) if found else None
    if not found or not layout or layout.shape or len(_listed(found[2])) != len(layout.extents) - 1:
        return None
    general = model.quantity(found[1])
    is_general = _listed(found[2]) == list(map(str, general.args[1:-1]))
    first = general if is_general else model.quantity(f"{found[1]}[{found[2]}, 1]")
    return Member(first.args[0], first.args[1:-1], layout.extents[-1])


def _claims(model: Any, scheme: Scheme) -> Iterator[Claim | str]:
    """Each step that draws one variable as the model writes it, given all that is not integrated out."""
    # The page is in symbols, and the unknowns that it conditions on have to be drawn together with the data.
    model = model._with(model.inference, {})
    for move in scheme.moves:
        draws = (zip(draw.symbols, draw.nodes, strict=True) for draw in model.graph.draws)
        nodes = [node for pairs in draws for s, node in pairs if s == move.symbol and type(node) is type(move.node)]
        if not nodes or move.symbol in scheme.shuffled:
            yield f"the draw of {move.node}, apart from its steps"
            continue
        hidden = frozenset(map(base_of, move.hidden))
        options = {"collapse": hidden, "is_optional": bool(hidden) or move.symbol in scheme.collapse}
        for node in nodes:
            ask = methodcaller("conditional", node, collapse=sorted(map(str, hidden)))
            yield claim(model, node, ask, is_full_conditional=True, **options)
