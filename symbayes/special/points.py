"""A formula at a point that cannot be written into it."""

from typing import Any

from sympy import Basic, Expr, Tuple

from symbayes.special.sequences import Binder


class At(Binder):
    """At(formula, symbols, values): the formula at those values, or its limit there where it is 0/0."""

    def __new__(cls, formula: Expr, symbols: Any, values: Any) -> Expr:
        return Expr.__new__(cls, formula, Tuple(*symbols), Tuple(*values))

    @property
    def bound_symbols(self) -> tuple[Basic, ...]:
        return tuple(self.args[1])

    def _eval_derivative(self, symbol: Basic) -> Expr:
        return At(self.args[0].diff(symbol), *self.args[1:])

    def _point(self, printer: Any) -> str:
        pairs = zip(*self.args[1:], strict=True)
        return ", ".join(f"{printer._print(symbol)} = {printer._print(value)}" for symbol, value in pairs)

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.args[0])} at {self._point(printer)})"
