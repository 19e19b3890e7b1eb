"""A Gibbs sampler's draws, in an order that leaves the posterior invariant.

The draws with some unknowns integrated out come first. Those unknowns are then drawn from their exact joint law, and
only after that does any step read them (van Dyk and Park, 2008, "Partially collapsed Gibbs samplers").
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import cached_property

from sympy import Basic, MatrixSymbol, S, Sum, Symbol, Tuple

from symbayes.calculus.collapse import Collapsed, eliminated
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.laws import KernelLaw
from symbayes.calculus.nodes import indicator, relation
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.sums import Plates
from symbayes.calculus.tallies import Tallies, base_of, plates_of
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import Distribution, Mixture
from symbayes.families.partitions import CRP, ShuffledCRP
from symbayes.inference.conditionals import (
    has_neighbours,
    in_each_position,
    is_partition,
    is_tied,
    law_in,
    linked,
    member_step,
    require_apart,
    row_of,
)
from symbayes.inference.posterior import Posterior
from symbayes.inference.sweeps import Sweep, Update
from symbayes.model.structure import Draw, Graph
from symbayes.special import Element, Plate, Smallest, cases, free, nodes, over, replace
from symbayes.special.matrices import index_over


@dataclass(frozen=True)
class Move:
    """One draw of a sweep."""

    node: Basic
    plates: Plates
    conditional: Conditional
    hidden: tuple[Basic, ...] = ()
    """What is integrated out."""
    member: Collapsed | None = None
    """Where the members are drawn in turn, how one of them was taken out."""

    @property
    def symbol(self) -> Basic:
        return base_of(self.node)

    @cached_property
    def law(self) -> Distribution:
        law = law_in(self.conditional)
        return in_each_position(law, self.member) if self.member else law

    @property
    def is_named(self) -> bool:
        parts = self.law.components if isinstance(self.law, Mixture) else (self.law,)
        return not any(isinstance(part, KernelLaw) for part in parts)


class Scheme:
    def __init__(self, posterior: Posterior, collapse: Sequence[Basic], blocks: Sequence[Sequence[Basic]]) -> None:
        require_apart([symbol for block in blocks for symbol in block], collapse)
        self.written, self.collapse = posterior.resolved, list(collapse)
        self.shuffled = [draw.symbols[0] for draw in self.written.draws if _may_shuffle(draw, self.written, collapse)]
        """Partitions whose clusters are relabelled after each pass over the items."""
        draws = (
            updated(draw, law=ShuffledCRP.of(**draw.law.parameters)) if draw.symbols[0] in self.shuffled else draw
            for draw in self.written.draws
        )
        self.graph = updated(self.written, draws=tuple(draws))
        self.posterior = Posterior(self.graph) if self.shuffled else posterior
        self.tallies = Tallies(self.graph)
        drawn = dict.fromkeys(symbol for draw in self.graph.draws for symbol in draw.symbols)
        if not (left := [symbol for symbol in drawn if symbol not in self.graph.observed and symbol not in collapse]):
            raise ModelError(f"the model has no unknown {'left ' * bool(collapse)}to sample")
        self.collapsed = self._together(collapse, []) if collapse else []
        """The integrated unknowns, in the order of elimination."""
        self.marginal: list[list[Move]] = []
        self.given_collapsed: list[list[Move]] = []
        """These and the marginal draws come in blocks, each in the order of elimination."""
        self._place(list(dict.fromkeys(next((tuple(b) for b in blocks if s in b), (s,)) for s in left)), blocks)

    @property
    def redrawn(self) -> list[Move]:
        """An integrated unknown with no named law is left out of the sweep, and nothing reads it."""
        return self.collapsed if all(move.is_named for move in self.collapsed) else []

    @property
    def moves(self) -> list[Move]:
        """In the order of a sweep."""
        return [move for block in (*self.marginal, self.redrawn, *self.given_collapsed) for move in reversed(block)]

    def _place(self, units: Sequence[Sequence[Basic]], blocks: Sequence[Sequence[Basic]]) -> None:
        """Each unit with what is linked to it integrated out, unless another is and it has no named law that way."""

        def moves(unit: Sequence[Basic], hidden: Sequence[Basic]) -> list[Move]:
            is_block = list(unit) in map(list, blocks)
            return self._together(unit, hidden) if len(unit) > 1 else [self._alone(unit[0], hidden, is_block)]

        found: dict[Sequence[Basic], list[Move]] = {}
        hidden, refusals = {unit: linked(self.graph, unit, self.collapse) for unit in units}, []
        for unit in units:
            try:
                found[unit] = moves(unit, hidden[unit])
            except UnsupportedError as refusal:
                if not (hidden[unit] and self.redrawn) or any(symbol in self.shuffled for symbol in unit):
                    raise
                refusals.append(refusal)
        if refusals and not any(hidden[unit] for unit in found):
            raise refusals[0]
        unnamed = [unit for unit in found if hidden[unit] and not all(move.is_named for move in found[unit])]
        if self.redrawn and any(hidden[unit] and unit not in unnamed for unit in found):
            for unit in unnamed:
                with suppress(UnsupportedError):
                    if all(move.is_named for move in moves(unit, [])):
                        del found[unit]
        self.marginal = list(found.values())
        self.given_collapsed = [moves(unit, []) for unit in units if unit not in found]

    def _together(self, block: Sequence[Basic], hidden: Sequence[Basic]) -> list[Move]:
        joint = self.posterior.given_all_but(*block, *hidden).joint
        try:
            conditionals = eliminated(joint, hidden, block).conditionals
        except UnsupportedError as refusal:
            reason, names = str(refusal).partition("; `conditional`")[0], ", ".join(map(str, block))
            raise UnsupportedError(f"the joint law of {names} is out of reach: {reason}") from None
        symbols = [each.unknown.symbol for each in conditionals]
        return [
            Move(each.unknown.node, each.unknown.plates, each, tuple(linked(self.graph, [symbols[k]], symbols[:k])))
            for k, each in enumerate(conditionals)
            if each.unknown.symbol in block
        ]

    def _alone(self, symbol: Basic, hidden: Sequence[Basic], is_block: bool) -> Move:
        step = self.posterior.given_all_but(symbol, *hidden)
        draw = next(draw for draw in reversed(self.graph.draws) if symbol in draw.symbols)
        node, plates = draw.nodes[draw.symbols.index(symbol)], draw.plates
        if is_partition(self.graph, symbol) and not is_block:
            plates = (self.tallies.index(symbol.shape[0], "ij", self.tallies.plates),)
            node = Element(symbol, plates[0].variable)
        elif node == symbol and hidden:
            return self._together([symbol], hidden)[0]
        elif not hidden and not has_neighbours(step, symbol):
            return Move(node, plates, step.trace.conditionals[0])
        elif is_tied(step.joint, symbol) or (is_block and not hidden):
            row = row_of(step.joint, symbol, hidden)
            return Move(row.unknown.node, row.unknown.plates, row)
        elif is_block:
            return self._together([symbol], hidden)[0]
        elif any(plate.lower != 1 for plate in plates):
            pairs = zip(indices_of(node), self.graph.layouts[symbol.name].extents, strict=True)
            plates = tuple(Plate(index, S.One, size) for index, size in pairs)
        found = member_step(self.posterior, node, hidden, self.tallies)
        return Move(node, plates, found.conditionals[-1], tuple(hidden), found if found.nodes else None)

    @cached_property
    def sweep(self) -> Sweep:
        marginal = sum(map(len, self.marginal))
        updates = [update for move in self.moves[:marginal] for update in self._updates(move)]
        updates += [update for symbol in self.shuffled for update in _relabelled(symbol)]
        updates += [update for move in self.moves[marginal:] for update in self._updates(move)]
        return Sweep(self.written, tuple(_in_identifiers(updates, self.written)))

    def _updates(self, move: Move) -> Iterator[Update]:
        """The totals that the draw reads, then the draw."""
        tallies, law = self.tallies, move.law.under(())
        if not move.is_named:
            yield Update(move.node, law.map(tallies.spelt_out), move.plates, move.member is not None)
            return
        law = law if move.member else law.map(tallies.named)
        own = free(move.node) if move.member else frozenset()
        # What changes as the members move is either kept up to date or written out in the law.
        used = tallies.used_in(expressions_of(law))
        kept = [
            s for s in used if s in tallies.running or own.isdisjoint(free(tallies.spelt_out(tallies.names[s].value)))
        ]
        law = law.map(lambda part: tallies.spelt_out(part, kept))
        wholes = {s: tallies.running[s][0] for s in tallies.used_in(expressions_of(law)) if s in tallies.running}
        law = law.map(lambda part: replace(part, wholes))
        for symbol in tallies.used_in(expressions_of(law)):
            yield Update(tallies.names[symbol].symbol, tallies.names[symbol].value, plates_of(tallies.names[symbol]))
        parts = (
            Update(replace(tallies.names[s].symbol, wholes), tallies.running[s][1], plates_of(tallies.names[s]))
            for s in wholes
        )
        yield Update(move.node, law, move.plates, move.member is not None, tuple(parts))


def _may_shuffle(draw: Draw, graph: Graph, collapse: Sequence[Basic]) -> bool:
    """Whether the labels only pick among integrated unknowns that are alike, so that their numbering is immaterial."""
    labels = draw.symbols[0]
    if not isinstance(draw.law, CRP) or labels in graph.observed or labels in collapse:
        return False
    axes: dict[Basic, set[int]] = defaultdict(set)  # which indices of each plate run over the clusters
    statements = [
        *((each.value, None) for each in graph.definitions if each.symbol in graph.observed),
        *((event.condition, None) for event in graph.events),
        *((Tuple(expressions_of(d.law), *d.nodes), d) for d in reversed(graph.draws) if d is not draw),
    ]
    for written, other in statements:
        own = [indices_of(other.nodes[0])[k] for k in axes.get(other.symbols[0], ())] if other else []
        if other and not {(index, 1, labels.shape[0]) for index in own} <= set(other.plates):
            return False
        reads = [node for node in nodes(written) if node != base_of(node) and node.args[0].is_Symbol]
        picks = {n: {k for k, at in enumerate(indices_of(n)) if at in own or base_of(at) == labels} for n in reads}
        for node, places in picks.items():
            axes[base_of(node)] |= places
        alike = {node: _at_first(node, places) for node, places in picks.items() if places}
        if not free(replace(written, alike)).isdisjoint((labels, *own)):
            return False
    # Nothing may single out a cluster by its number, or read them all together.
    for written, other in statements:
        own = [indices_of(other.nodes[0])[k] for k in axes.get(other.symbols[0], ())] if other else []
        for symbol in (symbol for symbol, places in axes.items() if places):
            indices = (indices_of(node)[k] for node in members(written, symbol) for k in axes[symbol])
            if symbol not in collapse or not all(at in own or base_of(at) == labels for at in indices):
                return False
    return True


def _at_first(node: Basic, places: set[int]) -> Basic:
    return replace(node, {indices_of(node)[k]: S.One for k in places})


def _relabelled(labels: Basic) -> Iterator[Update]:
    """Numbers the clusters in order of first appearance."""
    size = labels.shape[0]
    item, group, other = (index_over(size, letter) for letter in "ikl")
    first, rank = (Symbol(f"{name}#{labels}", integer=True, positive=True) for name in ("first", "rank"))
    label, start = Element(labels, item.variable), Element(first, group.variable)
    place = cases((item.variable, relation(label, "==", group.variable)), (size + 1, True))
    yield Update(start, Smallest(place, item), (group,))
    earlier = indicator(relation(Element(first, other.variable), "<=", start))
    yield Update(Element(rank, group.variable), over(Sum, earlier, other), (group,))
    yield Update(label, Element(rank, label), (item,))


def _in_identifiers(updates: list[Update], graph: Graph) -> Iterator[Update]:
    """With names such as n_dk, which code can use."""
    taken, swaps = set(graph.symbols), {}
    for symbol in dict.fromkeys(base_of(update.target) for update in updates):
        if symbol not in graph.symbols.values() and "#" in symbol.name:
            name = re.sub(r"\W+", "_", symbol.name).rstrip("_")
            while name in taken:
                name += "_"
            taken.add(name)
            swaps[symbol] = (
                type(symbol)(name, *symbol.shape)
                if isinstance(symbol, MatrixSymbol)
                else Symbol(name, **symbol.assumptions0)
            )

    def moved(update: Update) -> Update:
        value = update.value
        value = (
            value.map(lambda part: replace(part, swaps)) if isinstance(value, Distribution) else replace(value, swaps)
        )
        own = tuple(map(moved, update.own_terms))
        return update._replace(target=replace(update.target, swaps), value=value, own_terms=own)

    return map(moved, updates)
