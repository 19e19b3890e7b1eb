"""Empirical Bayes: the constants that maximise the marginal density of the data.

It is the ML-II prior of Berger (1985), "Statistical Decision Theory and Bayesian Analysis", section 3.5.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import cached_property

from sympy import Basic, Dummy, Expr, Max, Min, S, Sum, Tuple, sqrt

from symbayes.algebra import Facts, mentions
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.modes import stationary_mode
from symbayes.calculus.nodes import dimensions
from symbayes.calculus.parts import Part, parts
from symbayes.calculus.scope import Scope
from symbayes.calculus.shape import Shape
from symbayes.errors import ModelError, UnsupportedError
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import between
from symbayes.inference.requirements import IMPOSSIBLE
from symbayes.model.structure import Draw, Graph
from symbayes.special import (
    ArgMax,
    Generic,
    IntegerArgMax,
    Requirement,
    conjuncts,
    free,
    nodes,
    replace,
)

MOST_SEARCHED = 2


@dataclass(frozen=True)
class Stage:
    """One constant's best value for each value of those in later stages."""

    symbol: Basic
    value: Expr
    lower: Expr
    upper: Expr
    needs: tuple[Requirement, ...] = ()
    """What makes a stationary point the one peak."""

    @property
    def is_closed(self) -> bool:
        return not isinstance(self.value, ArgMax)


class Estimates:
    """Constants go one at a time, those with a closed form first, and each leaves the profile of the others."""

    def __init__(self, posterior: Posterior, symbols: Sequence[Basic]) -> None:
        self.posterior, self.symbols = posterior, tuple(symbols)
        self.log_marginal = posterior.simplified(posterior.log_evidence())
        for symbol in symbols:
            if symbol not in free(self.log_marginal) | posterior.trace.remainder.symbols:
                raise ModelError(f"the marginal density of the data does not depend on {symbol}, so it has no estimate")
        sizes = {
            plate.size for draw in posterior.graph.draws for plate in draw.plates if _is_data(draw, posterior.graph)
        }
        self.requirements = [rule for rule in posterior.requirements if not mentions(rule, set(symbols))]
        self.requirements += [
            Requirement(size, *least, "an estimate needs data")
            for size in sorted(sizes, key=str)
            for least in ((">", 0), (">=", 1))
            if free(size) <= set(posterior.graph.symbols.values())
        ]
        self.stages = list(self._stages())

    def _stages(self) -> Iterator[Stage]:
        left, height = list(self.symbols), self.log_marginal
        bounds = [
            (rule.condition, rule.plates)
            for rule in self.posterior.requirements
            if mentions(rule, set(left)) and _is_bound(rule, set(left))
        ]
        kernel = self.posterior.trace.remainder.unconstrained() * Kernel(constraints=tuple(bounds))
        searched = 0
        while left:
            scope = Scope(Facts(self.requirements), frozenset(left))
            ranges = {symbol: _range(kernel, symbol, scope) for symbol in left}
            closed = [] if searched else [found for s in left if (found := self._closed(s, ranges[s], left))]
            if closed:
                # An estimate with a kink in the other constants would spoil their closed forms.
                stage, kernel = min(
                    closed, key=lambda found: (_is_kinked(found[0].value), scope.varies(found[0].value))
                )
            elif (searched := searched + 1) + len(left) - 1 > MOST_SEARCHED:
                raise UnsupportedError(
                    f"no closed form gives {', '.join(map(str, left))}, and the search covers at most {MOST_SEARCHED} "
                    "constants; give values to some of them"
                )
            else:
                part = ranges[left[-1]]
                stage = Stage(left[-1], search(height, left[-1], part.lower, part.upper), part.lower, part.upper)
                kernel = Kernel(constraints=part.kernel.constraints)
            left.remove(stage.symbol)
            self.requirements += stage.needs
            height = replace(height, {stage.symbol: stage.value})
            yield stage

    def _closed(self, symbol: Basic, part: Part, left: list[Basic]) -> tuple[Stage, Kernel] | None:
        """The stage, and the kernel at its value."""
        failed, others = Dummy(), frozenset(left) - {symbol}
        for variable, written, back in _spellings(symbol, part):
            scope = written.scope.including(variable)
            shape = Shape.of(written.kernel, variable, written.lower, written.upper, scope)
            peak = None if shape.is_flat else stationary_mode(shape, failed)
            if peak is None or peak == failed:
                continue
            peak, needed = peak.args[:2] if isinstance(peak, Generic) else (peak, S.true)
            if mentions(needed, others):
                continue
            message = f"the marginal density has no single peak in {symbol} unless {needed}"
            needs = tuple(Requirement(c, "holds", 0, message) for c in conjuncts(needed) if c is not S.true)
            whole = shape.kernel * shape.constant
            rest = whole.substitute({variable: peak}, scope.assuming(needed)) if others else Kernel()
            return Stage(symbol, back(peak), part.lower, part.upper, needs), rest
        return None

    @cached_property
    def values(self) -> dict[Basic, Expr]:
        """Bare, in the order in which the constants were named."""
        found: dict[Basic, Expr] = {}
        for stage in reversed(self.stages):
            found[stage.symbol] = self.posterior.simplified(replace(stage.value, found))
        return {symbol: found[symbol] for symbol in self.symbols}


def _is_data(draw: Draw, graph: Graph) -> bool:
    return draw.symbols[0] in graph.observed and all(plate.lower == 1 for plate in draw.plates)


def _is_bound(rule: Requirement, symbols: set[Basic]) -> bool:
    """Whether it narrows the search. The other requirements are checked at the estimates."""
    is_plain = not dimensions(rule) and not any(isinstance(n, Sum) and mentions(n, symbols) for n in nodes(rule))
    # That the marginal density is positive holds at its maximum anyway.
    return is_plain and rule.message != IMPOSSIBLE and rule.relation in (">", ">=", "<", "<=", "holds")


def _is_kinked(value: Expr) -> bool:
    return any(isinstance(node, (Max, Min)) for node in nodes(value))


def _range(kernel: Kernel, symbol: Basic, scope: Scope) -> Part:
    """The kernel on the one interval of values that the constant may take."""
    found = parts(Kernel(constraints=kernel.constraints), symbol, scope)
    if len(found) != 1 or found[0].is_point or symbol in found[0].kernel.symbols:
        raise UnsupportedError(f"the values that {symbol} may take are not one known interval; `assume` its range")
    known = found[0].scope.assuming(*(condition for condition, plates in kernel.constraints if not plates))
    return updated(found[0], kernel=found[0].kernel * kernel.unconstrained(), scope=known)


def _spellings(symbol: Basic, part: Part) -> Iterator[tuple[Basic, Part, Callable[[Expr], Expr]]]:
    """A scale is first tried through its square: the variable, the part in it, and the way back."""
    written = Tuple(*part.kernel.powers.values(), *(base for base, _ in part.kernel.powers))
    if part.scope.facts.nonnegative(part.lower) and any(
        node.is_Pow and node.args == (symbol, 2) for node in nodes(written)
    ):
        square = Dummy(f"{symbol}2", positive=True)
        ends = part.lower**2, part.upper**2
        scope = part.outer.assuming(*part.kernel.conditions, *between(square, *ends))
        yield square, Part(part.kernel.renamed({symbol: sqrt(square)}), *ends, scope, part.outer), sqrt
    yield symbol, part, lambda value: value


def search(height: Expr, symbol: Basic, lower: Expr, upper: Expr) -> Expr:
    """The value of the symbol at which the height is greatest."""
    x = Dummy(symbol.name, **{trait: True for trait in ("real", "integer") if getattr(symbol, f"is_{trait}")})
    return (IntegerArgMax if symbol.is_integer else ArgMax)(x, replace(height, {symbol: x}), lower, upper)
