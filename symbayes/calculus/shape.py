"""A kernel seen as a function of one variable: its statistics, their coefficients, and its range."""

from __future__ import annotations

from dataclasses import dataclass

from sympy import Add, Basic, Expr, S, log

from symbayes.algebra import Facts, collect, is_zero, linear, tidy
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.scope import Scope
from symbayes.special import add, free, is_infinite, mul


@dataclass(frozen=True)
class LinearFactor:
    """(intercept + slope·variable)^exponent, with a base that is not negative on the range."""

    intercept: Expr
    slope: Expr
    exponent: Expr

    @property
    def root(self) -> Expr:
        return tidy(-self.intercept / self.slope)

    def at(self, point: Expr) -> Expr:
        return tidy(add(self.intercept, mul(self.slope, point)))

    def vanishes_at(self, point: Expr) -> bool:
        return not is_infinite(point) and is_zero(add(self.intercept, mul(self.slope, point)))


@dataclass(frozen=True)
class Shape:
    """constant × exp(offset + Σ coefficient·statistic) × Π linear factors × Π curves, between `lower` and `upper`."""

    variable: Basic
    lower: Expr
    upper: Expr
    scope: Scope
    kernel: Kernel
    """All that mentions the variable, with no plates."""
    constant: Kernel
    offset: Expr
    statistics: dict[Expr, Expr]
    lines: tuple[LinearFactor, ...]
    curves: dict[Expr, Expr]
    """Base → exponent, for bases that are not linear."""

    @staticmethod
    def of(kernel: Kernel, variable: Basic, lower: Expr, upper: Expr, scope: Scope) -> Shape:
        local, constant = kernel.split(variable)
        pieces = []
        for (base, plates), exponent in local.powers.items():
            if base is not EULER and variable in free(exponent):
                terms = collect(exponent, frozenset((variable,)))
                pieces.append(Kernel({(base, plates): terms.pop(S.One, S.Zero)}))
                pieces.append(Kernel({(EULER, plates): add(*(c * f * log(base) for f, c in terms.items()))}))
            else:
                pieces.append(Kernel({(base, plates): exponent}))
        local, freed = Kernel.product(pieces).collapsed(scope).split(variable)
        found = collect(local.powers.get((EULER, ()), S.Zero), frozenset((variable,)))
        offset = found.pop(S.One, S.Zero)
        statistics = {statistic: coefficient for statistic, coefficient in found.items() if not is_zero(coefficient)}
        lines, curves = [], {}
        for (base, _), exponent in local.powers.items():
            if base is EULER or (exponent := tidy(exponent)) == 0:
                continue
            if line := linear(base, variable):
                lines.append(LinearFactor(*line, exponent))
            else:
                curves[base] = exponent
        return Shape(variable, lower, upper, scope, local, constant * freed, offset, statistics, tuple(lines), curves)

    @property
    def facts(self) -> Facts:
        return self.scope.facts

    @property
    def terms(self) -> tuple[Expr, ...]:
        """The exponent's terms, as written."""
        return Add.make_args(self.kernel.powers.get((EULER, ()), S.Zero))

    @property
    def bounded_below(self) -> bool:
        return self.lower is not S.NegativeInfinity

    @property
    def bounded_above(self) -> bool:
        return self.upper is not S.Infinity

    @property
    def is_flat(self) -> bool:
        return not (self.statistics or self.lines or self.curves)

    def has_only(self, *statistics: Expr) -> bool:
        return self.statistics.keys() <= set(statistics)

    def coefficient(self, statistic: Expr) -> Expr:
        return tidy(self.statistics.get(statistic, S.Zero))

    def rate(self, statistic: Expr) -> Expr:
        """b, for a factor exp(−b·statistic)."""
        return tidy(mul(-1, self.statistics.get(statistic, S.Zero)))

    def rising(self, line: LinearFactor) -> bool | None:
        """Whether the factor's slope is positive; None where that is not known. A slope of 0 is left to a limit."""
        if line.vanishes_at(self.lower) or line.vanishes_at(self.upper):
            return line.vanishes_at(self.lower)
        direction = self.facts.direction(line.slope)
        return None if direction is None else direction > 0

    def at_ends(self) -> tuple[LinearFactor, LinearFactor, list[LinearFactor]]:
        """The linear factors that vanish at each end, made up with exponent 0 if absent, and the rest."""
        first = next(
            (line for line in self.lines if line.vanishes_at(self.lower)),
            LinearFactor(-self.lower, S.One, S.Zero),
        )
        last = next(
            (line for line in self.lines if line.vanishes_at(self.upper)),
            LinearFactor(self.upper, -S.One, S.Zero),
        )
        return first, last, [line for line in self.lines if line is not first and line is not last]
