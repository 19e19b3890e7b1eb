"""Checks the steps of EM by running them. What a step displays takes the place of the scheme's own update."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from sympy import Add, Basic, Expr, Max, Min, Mul, S, ZeroMatrix, log

from symbayes.calculus.coordinates import Coordinates, by_entries
from symbayes.calculus.expectations.terms import Term
from symbayes.calculus.joint import Joint
from symbayes.calculus.matrices.maxima import by_diagonal_entries
from symbayes.calculus.steps import Equation, Name, Step
from symbayes.check.checks import Checker, Reading
from symbayes.check.declared import declared, repeated
from symbayes.families import Dirichlet
from symbayes.inference.em.maximisation import Parameter, parts_in
from symbayes.inference.em.scheme import Scheme
from symbayes.inference.fits import fitted
from symbayes.inference.sweeps import Sweep, Update
from symbayes.special import Element, Stack, free, replace
from symbayes.special.matrices import index_over, is_matrix
from symbayes.special.requirements import split
from symbayes.special.solutions import indices_of
from symbayes.special.traversal import swapped

STEP = S(10) ** -20
Relations = Iterator[tuple[str, Equation]]


def differences(value: Basic, *blocks: Coordinates) -> Basic:
    """The gradient, or a block of the Hessian, by central differences, which owe nothing to differentiation."""
    directions = [block.vector(name) for block, name in zip(blocks, "de", strict=False)]
    for block, direction in zip(blocks, directions, strict=True):
        value = (block.moved(value, direction, STEP) - block.moved(value, direction, -STEP)) / (2 * STEP)
    sides = [None if block.is_scalar else direction for block, direction in zip(blocks, directions, strict=True)]
    return value if all(block.is_scalar for block in blocks) else by_entries(value, *sides)


class Trial:
    """One step of a scheme, with some updates replaced, from parameters that are left as symbols."""

    def __init__(self, scheme: Scheme, shown: Mapping[Basic, Basic]) -> None:
        self.scheme, self.shown = scheme, shown
        self.q = Add(*(term.whole for term in scheme.expected))

    def _after(self, updates: Iterable[Update], value: Basic) -> Basic:
        own = [u._replace(value=self.shown.get(u.target, u.value)) for u in updates]
        own = [
            u._replace(value=_unclamped(u.value)) if u in self.scheme.m_step or u.target in self.shown else u
            for u in own
        ]
        sweep = Sweep(self.scheme.graph, tuple(map(self.scheme.runnable, own)))
        value = reduce(
            lambda so_far, each: each.on_log_scale(so_far), self.scheme.expectation.smoothers.values(), value
        )
        return replace(value, fitted(sweep, {symbol: symbol for symbol in self.scheme.symbols}, 1)) if own else value

    def before(self, value: Basic) -> Basic:
        """With the expectations and sums put in, and the parameters as they were."""
        return self._after(self.scheme.e_step, self.scheme.written_out(value, self.shown))

    def after(self, value: Basic) -> Basic:
        return self._after((*self.scheme.e_step, *self.scheme.m_step), self.scheme.written_out(value, self.shown))

    def _change(self, value: Basic) -> Basic:
        return self.after(value) - self.before(value)

    def _free(self, value: Basic) -> Basic:
        """Without the parameters that an equation fixes."""
        return replace(value, {stage.parameter.symbol: stage.value for stage in self.scheme.fixed})

    def complete(self, sides: Sequence[Basic]) -> Relations:
        joint = Joint(self.scheme.graph)
        drawn = {}
        for factor, draw in ((factor, factor.draw) for factor in joint.factors if factor.draw):
            # No ball can show that shares sum to 1, which their `pdf` asks.
            density = draw.law.density(draw.nodes[0]) if isinstance(draw.law, Dirichlet) else declared(factor, joint)
            drawn[id(draw)] = repeated(density, draw.plates)
        yield "changes as the declared log density does", _same(*map(self._change, (log(Mul(*drawn.values())), *sides)))

    def recursion(self, _: Sequence[Basic]) -> Relations:
        for each in self.scheme.expectation.smoothers.values():
            paths = each.updates[2].target, replace(each.updates[2].target, {each.forward: each.backward})
            for value in (each.total, Term(Mul(*paths), (each.new,)).whole):
                line = Equation.of(each.path.log_evidence(), log(self.before(value)), plates=(each.times,))
                yield "gives the chain's likelihood", line

    def expectations(self, _: Sequence[Basic]) -> Relations:
        for target, ask, plates in self.scheme.moments:
            answer = self.scheme.expectation.answer(ask, plates)
            yield "is the posterior's", Equation.of(answer, self.before(target), plates=plates)

    def q_function(self, sides: Sequence[Basic]) -> Relations:
        evidence = split(self.scheme.expectation.posterior.log_evidence())[0]
        for side in sides:
            yield "changes as Q does", _same(self._change(self.q), self._change(side))
        fixed = [stage.parameter for stage in self.scheme.fixed]
        for parameter in (each for each in self.scheme.parameters if each not in fixed):
            block = self.scheme.coordinates(parameter)
            entry = index_over(block.size)
            way = Stack(1 / (1 + entry.variable), entry)
            own = (self._free(value) for value in (evidence, self.q))
            slope, other = ((block.moved(v, way, STEP) - block.moved(v, way, -STEP)) / (2 * STEP) for v in own)
            slopes = slope, self.before(other)
            yield "has the log evidence's gradient (Fisher's identity)", _same(*slopes)

    def slope(self, sides: Sequence[Basic], parameter: Parameter) -> Relations:
        q = by_diagonal_entries(Add(*(term.whole for term in self.scheme.reduced)), parameter.symbol)
        numerical = _along(q, parameter, lambda part, step: part + step * _way(part))
        shown = Term(_way(parameter.node) * sides[0], parameter.plates).whole
        yield "by differences", _same(self.before(numerical), self.before(shown))

    def maximum(self, _: Sequence[Basic], parameter: Parameter) -> Relations:
        if parameter.is_shares and not is_matrix(parameter.node):
            slope = self.after(_along(self.q, parameter, partial(_tilted, size=parameter.plates[-1].upper)))
            whole = Term(Term(parameter.node, parameter.plates[-1:]).whole - 1, parameter.plates[:-1]).whole
            yield "sums to 1", _same(self.after(whole), S.Zero)
        else:
            slope = self.after(differences(self._free(self.q), self.scheme.coordinates(parameter)))
        yield "makes Q stationary", _same(slope, ZeroMatrix(*slope.shape) if is_matrix(slope) else S.Zero)
        yield "does not lower Q", Equation.of(-self._change(self.q), S.Zero, relation="≤")


def _way(part: Basic) -> Expr:
    """One direction in which every entry moves, each by its own amount."""
    return 1 / Add(S.One, *((2 + k) * index for k, index in enumerate(indices_of(part))))


def _along(value: Basic, parameter: Parameter, moved: Callable[[Basic, Expr], Expr]) -> Expr:
    found = parts_in(value, parameter.symbol)
    ahead, behind = (swapped(value, {part: moved(part, step) for part in found}) for step in (STEP, -STEP))
    return (ahead - behind) / (2 * STEP)


def _tilted(share: Element, step: Expr, size: Expr) -> Expr:
    """Shares that still sum to 1, and of which one that is 0 stays so."""
    plate = index_over(size)
    other = Element(share.base, *share.indices[:-1], plate.variable)
    return share * (1 + step * _way(share)) / Term(other * (1 + step * _way(other)), (plate,)).whole


@dataclass(frozen=True)
class Running:
    """A `Check`: the relations that must hold of a step's displayed formulas."""

    scheme: Scheme
    checker: Checker
    relations: Callable[[Trial, Sequence[Basic]], Relations]
    own_names: Mapping[Basic, Basic]
    """The scheme's symbol for each that the page shows."""

    def __call__(self, step: Step, names: Mapping[Basic, Name]) -> Iterator[str]:
        reading = Reading(self.checker, step, names)
        sides = [replace(reading.plain(line.run[-1][1]), self.own_names) for line in step.equations]
        lefts = (replace(line.left, self.own_names) for line in step.equations)
        for words, line in self.relations(Trial(self.scheme, dict(zip(lefts, sides, strict=True))), sides):
            yield from (f"{words}: {found}" for found in self.checker(Step("", (), (line,)), {}))


def _same(left: Basic, right: Basic) -> Equation:
    return Equation(left, (("=", right),))


def _unclamped(value: Basic) -> Basic:
    """At a bound, Q is not stationary; the formula that the bound cuts off must still make it so."""
    return _unclamped(max(value.args, key=lambda part: len(free(part)))) if isinstance(value, (Max, Min)) else value
