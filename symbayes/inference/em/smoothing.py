"""The forward and backward recursions, which give every state of a finite chain its posterior in one pass.

See Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech recognition".
"""

from __future__ import annotations

from functools import partial

from sympy import Add, Basic, Expr, Mul, S, Sum, exp, log

from symbayes.calculus.expectations.means import Names, label_value
from symbayes.calculus.expectations.terms import spare_index
from symbayes.calculus.plates import members
from symbayes.calculus.rules.scans.finite import FinitePath
from symbayes.inference.sweeps import Update
from symbayes.model.structure import Graph
from symbayes.special import Element, Member, Plate, Stack, free, over, rebuild, replace, rewrite
from symbayes.special.solutions import whole_of


class Smoother:
    """α[t, k] = p(y₁…yₜ, zₜ = k) and β[t, k] = p(yₜ₊₁… | zₜ = k), as in Baum and Welch's algorithm."""

    def __init__(self, path: FinitePath, times: Plate, graph: Graph, names: Names) -> None:
        self.path, self.times, self.graph = path, times, graph
        self.new = spare_index(graph, path.size, [times.variable])
        self.old = spare_index(graph, path.size, [times.variable, self.new.variable])
        spellings = ("e", "f"), ("alpha", "a"), ("beta", "b"), ("L", "likelihood")
        own = [names.new(*spelling, nonnegative=True) for spelling in spellings]
        self.emitted, self.forward, self.backward, self.total = own
        self.logarithms = {symbol: names.new(f"log_{symbol}") for symbol in own}

    def _move(self, time: Expr, old: Expr, new: Expr) -> Expr:
        """The probability of the step into this time. States count from 1."""
        path, shift = self.path, self.path.lowest - 1
        mass = path.mass(path.markov.move, new + shift)
        return replace(mass, {path.markov.state: old + shift, path.markov.time: time})

    @property
    def updates(self) -> list[Update]:
        """As they are written. The backward one runs from the last time to the first."""
        path, (t, _, last), old, new = self.path, self.times, self.old, self.new
        e, alpha, beta = (partial(Element, symbol) for symbol in (self.emitted, self.forward, self.backward))
        j, k, later = old.variable, new.variable, Plate(t, S(2), last)
        state, move = k + path.lowest - 1, self._move(t, j, k)
        start = replace(path.mass(path.markov.start, state), {path.markov.time: S.One})
        return [
            Update(e(t, k), replace(path.seen(state), {path.markov.time: t}), (self.times, new)),
            Update(alpha(1, k), start * e(1, k), (new,)),
            Update(alpha(t, k), e(t, k) * over(Sum, alpha(t - 1, j) * move, old), (later, new), True),
            Update(beta(last, k), S.One, (new,)),
            Update(beta(t - 1, j), over(Sum, move * e(t, k) * beta(t, k), new), (later, old), True),
            Update(self.total, over(Sum, alpha(last, k), new)),
        ]

    def mean(self, function: Expr) -> Expr | None:
        """Of a function of one state, or of two in a row; None for any other."""
        found = members(function, self.path.markov.symbol)
        states = sorted(found, key=lambda state: state.indices[0].as_coeff_Add()[0])
        times = [state.indices[0] for state in states]
        if times[1:] not in ([], [times[0] + 1]):
            return None
        places, plates = [], list[Plate]()
        for state in states:
            picks = (f for f in Mul.make_args(function) if label_value(f, state) is not None)
            if (pick := next(picks, None)) is not None:
                places.append(label_value(pick, state) - self.path.lowest + 1)
                function = replace(function, {pick: S.One})
            else:
                plates.append(spare_index(self.graph, self.path.size, [*free(function), *places]))
                places.append(plates[-1].variable)
            function = replace(function, {state: places[-1] + self.path.lowest - 1})
        mass = Element(self.forward, times[0], places[0]) * Element(self.backward, times[-1], places[-1]) / self.total
        mass *= self._move(times[1], *places) * Element(self.emitted, times[1], places[1]) if times[1:] else 1
        return over(Sum, function * mass, *plates) if plates else function * mass

    def in_order(self, update: Update) -> Update:
        """With the backward recursion's time reversed, since a plate runs upwards."""
        t, _, last = self.times
        back = {t: last - t + 2} if whole_of(update.target) == self.backward else {}
        return update._replace(target=replace(update.target, back), value=replace(update.value, back))

    def runnable(self, update: Update) -> Update:
        """In logarithms, since in a long chain the recursions fall below any float; and a whole time at once."""
        update = self.in_order(update)
        symbol, value = whole_of(update.target), self.on_log_scale(update.value)
        if symbol not in self.logarithms:
            return update._replace(value=value)
        exponents = [factor.args[0] for factor in Mul.make_args(value) if isinstance(factor, exp)]
        value = Add(*exponents) + log(Mul(*(factor for factor in Mul.make_args(value) if not isinstance(factor, exp))))
        if symbol in (self.emitted, self.total):
            return update._replace(target=self._logarithm(update.target), value=value)
        target, value = self._logarithm(update.target).base, Stack(value, update.plates[-1])
        return Update(target, value, update.plates[:-1], update.in_turn)

    def on_log_scale(self, value: Basic) -> Basic:
        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if node == self.total or (isinstance(node, Element) and node.base in self.logarithms):
                return exp(self._logarithm(node))
            if node.is_Mul and (powers := [part.args[0] for part in parts if isinstance(part, exp)]):
                return Mul(*(part for part in parts if not isinstance(part, exp))) * exp(Add(*powers))
            return rebuild(node, parts)

        return rewrite(value, rule)

    def _logarithm(self, node: Basic) -> Basic:
        name = self.logarithms[whole_of(node)]
        if node == self.total or node.base == self.emitted:
            return replace(node, {whole_of(node): name})
        return Element(Member(name, node.indices[:1], self.path.size), node.indices[1])
