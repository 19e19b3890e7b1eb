"""EM for some named parameters of a model, whose missing data are all its other unknowns."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace as updated
from functools import cached_property, reduce
from itertools import islice
from typing import Any

from sympy import Basic, Dummy, S, Sum, Symbol, Tuple

from symbayes.algebra import Facts, linear, mentions
from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.coordinates import Coordinates
from symbayes.calculus.expectations.means import Expectations, Names
from symbayes.calculus.expectations.sums import Totals
from symbayes.calculus.expectations.terms import LogDensity, Term, label_count, unknowns_of
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.matrices.maxima import by_diagonal_entries
from symbayes.calculus.nodes import Dirac, dimensions, indicator, relation
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import LKJ, Categorical, Mixture
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.inference.em.expectation import Expectation
from symbayes.inference.em.maximisation import Maximisation, Parameter, Stage, gathered, parts_in, with_plain_entries
from symbayes.inference.peaks import Surface
from symbayes.inference.posterior import Posterior
from symbayes.inference.sweeps import Sweep, Update
from symbayes.model.structure import Draw, Graph, Layout
from symbayes.special import Element, Generic, Plate, Requirement, SymmetricSymbol, formula, free, nodes, replace
from symbayes.special.solutions import indices_of, whole_of
from symbayes.special.traversal import swapped


class Scheme:
    def __init__(self, graph: Graph, symbols: Sequence[Basic], values: Mapping[str, Any]) -> None:
        """The values are used only by an E step that needs the sizes."""
        graph = _with_indices(_with_labels(graph, frozenset(symbols)))
        self.graph, self.symbols, named = graph, tuple(symbols), frozenset(symbols)
        self.given = updated(graph, observed=graph.observed | (named & graph.random))
        """The model in which the parameters are known."""
        self.density = density = LogDensity(graph)
        self.rules = [rule for rule in self.given.assumptions if mentions(rule, named)]
        self._require_fixed_support()
        self.expectation = Expectation(Posterior(self.given, values), Expectations(graph), named)
        self.complete = [Term(with_plain_entries(t.value), t.plates) for t in density.terms if mentions(t.value, named)]
        """The terms of the log density in which a parameter stands."""
        written = Tuple(*(term.value for term in self.complete))
        for symbol in (symbol for symbol in symbols if symbol not in free(written)):
            raise ModelError(f"the density does not depend on {symbol}, so it has no estimate")
        self.expected = [part for term in self.complete for part in self.expectation.mean(term)]
        """Q, up to a constant."""
        self.expected = [term for term in self.expected if mentions(term.value, named)]
        self.moments = self.expectation.moments(free(Tuple(*(term.value for term in self.expected))))
        self.parameters = [self._parameter(symbol, written) for symbol in symbols]
        self.totals = Totals(self.expectation.means.names, named, Facts(self.given.assumptions))
        self.summary = [part for term in self.expected for part in self._summarised(term)]
        """Q again, in counts, means and scatters."""
        self.stages, self.open = self._maximised()

    def _require_fixed_support(self) -> None:
        named, random = frozenset(self.symbols), self.graph.random
        for condition in (
            *(c for c, _ in self.density.constraints),
            *(t.value for t in self.density.terms if t.value.has(Dirac)),
        ):
            if mentions(condition, named) and mentions(condition, random - named):
                names = ", ".join(sorted(map(str, free(condition) & named)))
                raise UnsupportedError(f"the support of the data moves with {names}, so Q has no stationary point")

    def _parameter(self, symbol: Basic, written: Basic) -> Parameter:
        if any(isinstance(d.law, LKJ) for d in self.graph.draws if symbol in d.symbols):
            raise UnsupportedError(f"{symbol} is a correlation matrix; make each correlation a parameter of its own")
        is_drawn = any(isinstance(d.law, Dirichlet) for d in self.graph.draws if symbol in d.symbols)
        sums = (r.left for r in self.rules if r.relation == "==" and r.right == 1 and isinstance(r.left, Sum))
        is_shares = is_drawn or any(whole_of(s.function) == symbol for s in sums if isinstance(s.function, Element))
        return Parameter.of(symbol, self.graph, by_diagonal_entries(written, symbol), is_shares)

    def _summarised(self, term: Term) -> Iterator[Term]:
        for parameter in self.parameters:
            indices = [index for part in parts_in(term.value, parameter.symbol) for index in indices_of(part)]
            if any(isinstance(index, Element) for index in indices):
                with suppress(Mismatch):
                    term = gathered(term, parameter)
        used = free(Tuple(*(part for symbol in self.symbols for part in parts_in(term.value, symbol))))
        found = self.totals.summed(term, tuple(plate for plate in term.plates if plate.variable in used))
        return (part for part in found if mentions(part.value, set(self.symbols)))

    def _maximised(self) -> tuple[list[Stage], list[Parameter]]:
        """An equation among single parameters, such as p + q + r = 1, fixes the last of them."""
        terms, left, fixed = self.summary, list(self.parameters), list[Stage]()
        for rule in (rule for rule in self.rules if rule.relation == "==" and not rule.plates):
            gap = replace(rule.left - rule.right, {stage.parameter.symbol: stage.value for stage in fixed})
            lines = ((p, linear(gap, p.symbol)) for p in reversed(left) if p.symbol.name not in self.graph.layouts)
            if found := next(((p, -line[0] / line[1]) for p, line in lines if line), None):
                fixed.insert(0, Stage(*found))
                left.remove(found[0])
                terms = [Term(replace(term.value, {found[0].symbol: found[1]}), term.plates) for term in terms]
        self.reduced = terms
        priors = (Requirement(c.lhs, c.rel_op, c.rhs).within(p) for c, p in self.density.constraints if c.is_Relational)
        done = Maximisation(terms, left, self.totals, [*self.rules, *priors])
        self.fixed = fixed
        return done.stages, done.open

    @cached_property
    def e_step(self) -> list[Update]:
        own = list(self.expectation.updates(self.moments))
        return [*(update for each in self.expectation.smoothers.values() for update in each.updates), *own]

    def coordinates(self, parameter: Parameter) -> Coordinates:
        layout = self.graph.layouts.get(parameter.symbol.name, Layout())
        is_symmetric = layout.definite or isinstance(parameter.symbol, SymmetricSymbol)
        return Coordinates(
            parameter.symbol, layout, "shares" if parameter.is_shares else "symmetric" if is_symmetric else "free"
        )

    @cached_property
    def _search(self) -> list[Update]:
        """For the parameters with no closed form: Newton's method, from their present values."""
        if not self.open:
            return []
        symbols = {each.symbol for each in self.open}
        inside = [rule for rule in self.rules if mentions(rule, symbols) and rule.relation != "=="]
        inside = [r for r in inside if free(r).intersection(self.symbols) <= symbols]
        terms = [term for term in self.reduced if mentions(term.value, symbols)]
        surface = Surface([self.coordinates(each) for each in self.open], terms, inside)
        peak = self.expectation.means.names.new("peak", like=surface.names["mode"])
        solved = surface.solved([block.flattened() for block in surface.blocks], is_global=False)
        steps = [Update(peak, solved[surface.names["mode"]])]
        for block, part in surface.parts(peak).items():
            steps.append(Update(block.node, block.member(part, [p.variable for p in block.plates]), block.plates))
        return steps

    @cached_property
    def m_step(self) -> list[Update]:
        """Each named sum comes just before its first use."""
        closed = [
            [Update(s.parameter.node, s.value, s.parameter.plates) for s in part] for part in (self.stages, self.fixed)
        ]
        sums = {whole_of(total.target): Update(*total[:3]) for total in self.totals.named}
        found: list[Update] = []

        def add(update: Update) -> None:
            for symbol in [symbol for symbol in sums if symbol in free(update.value)]:
                if symbol in sums:
                    add(sums.pop(symbol))
            found.append(update)

        for update in (*closed[0], *self._search, *closed[1]):
            add(update)
        return found

    def written_out(
        self, value: Basic, values: Mapping[Basic, Basic] | None = None, kept: Container[Basic] = ()
    ) -> Basic:
        """With each named sum in full, unless it is kept. `values` may overrule what a name stands for."""
        for target, total, _, _ in reversed(self.totals.named):
            if (symbol := whole_of(target)) in free(value) and symbol not in kept:
                total, own = (values or {}).get(target, total), indices_of(target)
                # A mean of no vectors is the scalar 0, which cannot stand in a sum of vectors.
                total = total.args[0] if isinstance(total, Generic) and total.is_Matrix else total
                uses = [n for n in nodes(value) if whole_of(n) == symbol and len(indices_of(n)) == len(own)]
                value = swapped(value, {use: _at(total, own, indices_of(use)) for use in uses})
        return value

    def runnable(self, update: Update) -> Update:
        return reduce(lambda so_far, each: each.runnable(so_far), self.expectation.smoothers.values(), update)

    @cached_property
    def sweep(self) -> Sweep:
        return Sweep(self.graph, (*map(self.runnable, self.e_step), *self.m_step), self._objective())

    def _objective(self) -> Basic | None:
        """The log density of the data and any parameters that have priors."""
        posterior, smoothers = self.expectation.posterior, list(self.expectation.smoothers.values())
        if smoothers:
            is_alone = len(posterior.plan.graph.draws) == 2
            return smoothers[0].logarithms[smoothers[0].total] if is_alone else None
        value = formula(posterior.simplified(posterior.log_evidence()))
        return None if dimensions(value) else value


def _with_labels(graph: Graph, named: frozenset[Basic]) -> Graph:
    """The component that each draw of a `Mixture` came from is missing data too."""
    draws, names = list[Draw](), Names(graph)
    symbols, layouts = dict(graph.symbols), dict(graph.layouts)
    for draw in graph.draws:
        if isinstance(law := draw.law, Mixture) and law.normalised and mentions(expressions_of(law), named):
            label = names.new("z", "component", plates=draw.plates, integer=True, positive=True)
            symbol, picks = whole_of(label), range(1, len(law.components) + 1)
            symbols[symbol.name] = symbol
            layouts |= {symbol.name: Layout(tuple(plate.upper for plate in draw.plates))} if draw.plates else {}
            draws.append(Draw((symbol,), (label,), Categorical.of(probs=law.args[0]), draw.plates))
            weights = [indicator(relation(label, "==", pick)) for pick in picks]
            draw = updated(draw, law=Mixture.of(weights=weights, components=law.components))
        draws.append(draw)
    return updated(graph, draws=tuple(draws), symbols=symbols, layouts=layouts)


def _with_indices(graph: Graph) -> Graph:
    """With letters for the values of labels and the entries of vectors, so that formulas need no nameless ones."""
    labels = [size for unknown in unknowns_of(graph).values() if (size := label_count(unknown)) is not None]
    is_chain = len({draw.symbols for draw in graph.draws}) < len(graph.draws)
    sizes = [*(labels or [S(2)] * is_chain) * (1 + is_chain)]
    sizes += [S(size) for layout in graph.layouts.values() for size in layout.shape if size != 1]
    plates, taken = list(graph.plates), {*graph.symbols, *(plate.variable.name for plate in graph.plates)}
    letters = (letter for letter in "kjdhqu" if letter not in taken)
    for size in dict.fromkeys(sizes):
        wanted = 1 + (is_chain and size == sizes[0]) - sum(plate[1:] == (1, size) for plate in plates)
        plates += [Plate(Symbol(x, integer=True, positive=True), S.One, size) for x in islice(letters, max(wanted, 0))]
    return updated(graph, plates=tuple(plates))


def _at(value: Basic, own: Sequence[Basic], indices: Sequence[Basic]) -> Basic:
    """A sum at other indices, none of which its own may capture."""
    bound = {index for node in nodes(value) for index in getattr(node, "bound_symbols", ())} & free(Tuple(*indices))
    value = swapped(value, {index: Dummy(index.name, **index.assumptions0) for index in bound})
    return replace(value, dict(zip(own, indices, strict=True)))
