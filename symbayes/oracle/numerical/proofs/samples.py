"""The values of a term at all the nodes of a rule at once, so that Python's share of the work is paid once."""

from collections import defaultdict
from itertools import repeat
from operator import add, mul, sub, truediv
from typing import Any

from flint import arb

from symbayes.oracle.numbers import HALF, ONE, is_zero
from symbayes.oracle.numerical.cache import identity
from symbayes.oracle.numerical.proofs import functions
from symbayes.oracle.numerical.proofs.regions import Region
from symbayes.oracle.numerical.proofs.terms import MOST_KEPT, Term, gates, is_whole, written_out

Column = list[arb]
SMALLEST_SHARED = 12
LONGEST_RISING = 32


class Samples:
    """Values at points of a cell on which every condition has been decided."""

    def __init__(self, region: Region, points: Column) -> None:
        self.region, self.points = region, points
        self.known: dict[Term, Column] = {}

    def of(self, x: Term) -> Column:
        if (column := self.known.get(x)) is None:
            if x.op in ELEMENTWISE:
                column = list(map(ELEMENTWISE[x.op], self.of(x.args[0])))
            else:
                column = getattr(self, f"_{x.op}")(x)
            if x.size >= SMALLEST_SHARED or len(self.known) <= MOST_KEPT:
                self.region.engine.check()
                self.known[x] = column
        return column

    def _variable(self, x: Term) -> Column:
        return self.points

    def _sum(self, x: Term) -> Column:
        constant, weights = x.data
        total: Any = None if weights and is_zero(constant) else [arb(constant)] * len(self.points)
        for weight, part in zip(weights, x.args, strict=True):
            if total is not None and weight == -ONE:
                total = list(map(sub, total, self.of(part)))
                continue
            column = self.of(part) if weight == ONE else map(mul, self.of(part), repeat(arb(weight)))
            total = list(column if total is None else map(add, total, column))
        return total

    def _product(self, x: Term) -> Column:
        """Bases with one exponent are multiplied first. Outside an indicator, the other factors need have no value."""
        if any(all(map(arb.is_zero, self.of(gate))) for gate in gates(x)):
            return [functions.NIL] * len(self.points)
        groups: dict[Any, list[Term]] = defaultdict(list)
        for factor in x.args:
            groups[identity(factor.data) if factor.op == "power" and len(x.args) > 3 else None].append(factor)
        columns = []
        for key, factors in groups.items():
            parts = [factor.args[0] for factor in factors] if key else factors
            column = self.of(parts[0])
            for part in parts[1:]:
                column = list(map(mul, column, self.of(part)))
            columns.append(_raised(column, factors[0].data) if key else column)
        for column in columns[1:]:
            columns[0] = list(map(mul, columns[0], column))
        return columns[0]

    def _power(self, x: Term) -> Column:
        return _raised(self.of(x.args[0]), x.data)

    def _cases(self, x: Term) -> Column:
        sign = self.region.sign(x.args[0])
        return self._unknown(x) if sign is None else self.of(x.args[2 + sign])

    def _floor(self, x: Term) -> Column:
        return [self.region.floor(x.args[0])] * len(self.points)

    def _after(self, x: Term) -> Column:
        return list(map(self.of, x.args))[-1]

    def _abs(self, x: Term) -> Column:
        return self.of(written_out(x))

    _x_log_x = _abs

    def _rise(self, x: Term) -> Column:
        op, a = x.data
        if op == "x_log_x":
            return self.of(written_out(x))
        if is_whole(a) and a < LONGEST_RISING:
            return [z.rising(a.p).log() for z in self.of(x.args[0])]
        return [(z + a).lgamma() - z.lgamma() for z in self.of(x.args[0])]

    def _binet(self, x: Term) -> Column:
        return [functions.binet(z, x.data) for z in self.of(x.args[0])]

    def _distances(self, x: Term) -> Column:
        return self.of(x.data.after(x.data.between(self.region.cell.low, self.region.cell.high).start))

    def _primitive(self, x: Term) -> Column:
        return [arb(x.data.value(self.region.engine, z)) for z in self.of(x.args[0])]

    def _log_transform(self, x: Term) -> Column:
        return [x.data.size(self.region.engine, z).log() for z in self.of(x.args[0])]

    def _unknown(self, x: Term) -> Column:
        return [arb.nan()] * len(self.points)


def _raised(column: Column, exponent: Any) -> Column:
    if exponent == 2:
        return list(map(mul, column, column))
    if exponent == -ONE:
        return list(map(truediv, repeat(arb(1)), column))
    if exponent == HALF or exponent == -HALF:
        return list(map(arb.sqrt if exponent > 0 else arb.rsqrt, column))
    return list(map(pow, column, repeat(arb(exponent.p if is_whole(exponent) else exponent))))


ELEMENTWISE = {
    "exp": arb.exp,
    "log": arb.log,
    "sin": arb.sin,
    "cos": arb.cos,
    "log_gamma": arb.lgamma,
    "log_phi": functions.log_phi,
}
