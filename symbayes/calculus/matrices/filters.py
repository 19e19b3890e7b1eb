"""A Gaussian chain of vectors, s[t] ~ MvNormal(A s[t − 1] + u, Q), integrated out by Kalman's recursions.

The chain and what is observed of it become two statements: the density of the observations, and each state's law
given them all. Both are `Fold`s, so they take one pass over the data.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import replace as updated

from sympy import Basic, Dummy, Expr, Identity, MatrixExpr, MatrixSymbol, S, Tuple, ZeroMatrix, exp, log, pi

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Mismatch, affine, normalised
from symbayes.calculus.densities import expressions_of
from symbayes.families import Distribution, MvNormal, Normal
from symbayes.model.structure import Draw, Graph
from symbayes.special import DefiniteSymbol, Element, Member, Plate, free, replace
from symbayes.special.matrices import as_matrix, chain, det, difference, inverse, name_of, quadratic, total, transpose
from symbayes.special.matrix_nodes import DefiniteSized, MatrixFold, Sized


class State(MvNormal):
    """One state's marginal law. Unlike the members of a plate, two states are not independent."""


class Observations(Distribution):
    """Everything observed of a chain, with the states integrated out."""

    family = latex_name = "Filtered"

    def __init__(self, log_density: Expr) -> None:
        self.parameters = {"log_density": log_density}

    def density(self, x: Expr) -> Expr:
        return exp(self.parameters["log_density"], evaluate=False)


@dataclass(frozen=True)
class _Linear:
    """node ~ N(design·state + offset, noise), for each value of `time`."""

    node: MatrixExpr
    design: MatrixExpr
    offset: MatrixExpr
    noise: MatrixExpr
    time: Basic

    @staticmethod
    def of(draw: Draw, state: Member) -> _Linear:
        if not isinstance(draw.law, (Normal, MvNormal)):
            raise Mismatch
        mean, noise = map(as_matrix, draw.law.args)
        design, offset = affine(replace(mean, {state: name_of(state)}), name_of(state))
        if mentions(Tuple(design, offset, noise), {state.base, *draw.symbols}):
            raise Mismatch
        return _Linear(as_matrix(draw.nodes[0]), design, offset, noise, draw.plates[0].variable)

    def at(self, time: Expr) -> list[MatrixExpr]:
        return [replace(part, {self.time: time}) for part in (self.node, self.design, self.offset, self.noise)]


@dataclass(frozen=True)
class _Filter:
    start: MvNormal
    move: _Linear
    sensors: list[_Linear]
    length: Expr

    def _names(self, *letters: str) -> Iterator[MatrixExpr]:
        size = self.start.shape[0]
        for letter in letters:
            name = f"{letter}'"  # which no model can spell
            yield MatrixSymbol(name, size, 1) if letter.islower() else DefiniteSymbol(name, size, size)

    def _seen(self, mean: MatrixExpr, spread: MatrixExpr, log_density: Expr, time: Expr) -> tuple[Basic, ...]:
        for value, design, offset, noise in (sensor.at(time) for sensor in self.sensors):
            reach = chain(spread, transpose(design))
            surprise = difference(value, total(chain(design, mean), offset))
            expected = total(chain(design, reach), noise)
            gain = chain(reach, inverse(expected))
            mean, spread = total(mean, chain(gain, surprise)), difference(spread, chain(gain, transpose(reach)))
            log_density -= (
                value.shape[0] * log(2 * pi) + log(det(expected)) + quadratic(surprise, inverse(expected))
            ) / 2
        return mean, spread, log_density

    def forwards(self, last: Expr) -> list[Expr]:
        """The state's mean and covariance given the observations up to a time, and their log density."""
        time, (mean, spread) = Dummy("t", integer=True, positive=True), self._names("m", "P")
        state = (mean, spread, Dummy("l", real=True))
        _, design, offset, noise = self.move.at(time)
        predicted = total(chain(design, mean), offset), total(chain(design, spread, transpose(design)), noise)
        start, step = (
            self._seen(self.start.centre, self.start.spread, S.Zero, S.One),
            self._seen(*predicted, state[2], time),
        )
        return _finals(state, start, step, (time, 2, last))

    def backwards(self, first: Expr) -> list[Expr]:
        """The precision and the pull that the observations after a time put on the state then."""
        count, (pull, precision) = Dummy("r", integer=True, positive=True), self._names("h", "J")
        state, time, size = (precision, pull), self.length + 1 - count, self.start.shape[0]
        for value, design, offset, noise in (sensor.at(time) for sensor in self.sensors):
            weighed = chain(transpose(design), inverse(noise))
            precision, pull = (
                total(precision, chain(weighed, design)),
                total(pull, chain(weighed, difference(value, offset))),
            )
        _, design, offset, noise = self.move.at(time)
        back = chain(transpose(design), inverse(total(Identity(size), chain(precision, noise))))
        step = chain(back, precision, design), chain(back, difference(pull, chain(precision, offset)))
        start = ZeroMatrix(size, size), ZeroMatrix(size, 1)
        return _finals(state, start, step, (count, 1, self.length - first))

    def smoothed(self, time: Expr) -> State:
        size, (centre, covariance, _) = self.start.shape[0], self.forwards(time)
        mean, spread = Sized(centre, size, 1), DefiniteSized(covariance, size, size)
        if not self.sensors:
            return State.of(mean=mean, cov=spread)
        later_precision, later_pull = self.backwards(time)
        both = inverse(total(inverse(spread), Sized(later_precision, size, size)))
        mean = normalised(chain(both, total(chain(inverse(spread), mean), Sized(later_pull, size, 1))))
        return State.of(mean=mean, cov=DefiniteSized(both, size, size))


def _finals(state: tuple[Basic, ...], *recurrence: tuple) -> list[Expr]:
    """Each part of the final state, all from one pass."""
    whole = MatrixFold(Tuple(*state), state, *recurrence)
    return [Element(whole, place) for place in range(1, len(state) + 1)]


def with_chains_filtered(graph: Graph) -> Graph:
    """The same posterior and evidence, without the chains of vectors that are linear and Gaussian."""
    for step in graph.draws:
        if isinstance(step.nodes[0], Member) and step.symbols[0] not in graph.observed and len(step.plates) == 1:
            own = [draw for draw in graph.draws if draw.symbols == step.symbols]
            if len(own) == 2:
                try:
                    return with_chains_filtered(_filtered(graph, next(d for d in own if d is not step), step))
                except Mismatch:
                    continue
    return graph


def _filtered(graph: Graph, first: Draw, step: Draw) -> Graph:
    (node,), (symbol,), (time, lower, length) = step.nodes, step.symbols, step.plates[0]

    def state(index: Expr) -> Member:
        return Member(symbol, (index,), *node.shape)

    is_chain = first.nodes == (state(S.One),) and node == state(time) and lower == 2
    children = [draw for draw in graph.draws if draw not in (first, step) and symbol in _parents(draw)]
    seen = [draw for draw in children if draw.symbols[0] in graph.observed]
    hidden = {draw.symbols[0] for draw in children} - graph.observed
    for draw in graph.draws:
        hidden |= set(draw.symbols) if _parents(draw) & hidden else set()
    bearing = [event.condition for event in graph.events] + [
        d.value for d in graph.definitions if d.symbol in graph.observed
    ]
    if not is_chain or hidden & graph.observed or mentions(Tuple(*bearing), {symbol, *hidden}):
        raise Mismatch
    if any([plate[1:] for plate in draw.plates] != [(1, length)] for draw in seen):
        raise Mismatch
    if not isinstance(first.law, MvNormal):
        raise Mismatch
    sensors = [_Linear.of(draw, state(draw.plates[0].variable)) for draw in seen]
    kalman = _Filter(first.law, _Linear.of(step, state(time - 1)), sensors, length)
    plate = seen[0].plates[0] if seen else Plate(time, S.One, length)
    new = [updated(step, nodes=(state(plate.variable),), law=kalman.smoothed(plate.variable), plates=(plate,))]
    if seen:
        new.insert(0, Draw(seen[0].symbols, seen[0].symbols, Observations(kalman.forwards(length)[2])))
    others = [draw for draw in graph.draws if draw not in (first, step, *seen)]
    after = [draw for draw in others if draw.symbols[0] in hidden]
    return updated(graph, draws=(*(draw for draw in others if draw not in after), *new, *after))


def _parents(draw: Draw) -> frozenset[Basic]:
    return free(expressions_of(draw.law))
