"""Data sequences and loops over them. Indices start at 1.

A sequence is a plain `Symbol` whose assumptions describe its elements.
"""

from typing import Any, NamedTuple

from sympy import Basic, Dummy, Expr, Integer, KroneckerDelta, MatrixBase, Mul, NDimArray, S, Symbol, Tuple

from symbayes.special.base import Node
from symbayes.special.traversal import free


class Plate(NamedTuple):
    """An index and its inclusive range: also a SymPy limit. The range is empty when upper < lower."""

    variable: Symbol
    lower: Expr
    upper: Expr

    @property
    def size(self) -> Expr:
        return self.upper - self.lower + 1


class Binder(Node):
    """A node that binds the variables in `bound_symbols`."""

    bound_symbols: Any

    @property
    def free_symbols(self) -> set[Basic]:
        return set(free(self))

    def _eval_subs(self, old: Basic, new: Basic) -> Basic | None:
        return self if old in self.bound_symbols else None


class Element(Node):
    """Element(x, i, j, ...) is x[i, j, ...]."""

    _diff_wrt = True

    def __new__(cls, base: Basic, *indices: Expr | int) -> Expr:
        positions = tuple(map(S, indices))
        if isinstance(base, (Tuple, MatrixBase, NDimArray)) and all(index.is_Integer for index in positions):
            entry = (
                base.tolist()
                if isinstance(base, NDimArray) or len(positions) == 2 == len(getattr(base, "shape", ()))
                else base
            )
            for index in positions:
                if not 1 <= index <= len(entry):
                    return Expr.__new__(cls, base, *positions)
                entry = entry[int(index) - 1]
            return entry
        return Expr.__new__(cls, base, *positions)

    @property
    def base(self) -> Basic:
        return self.args[0]

    @property
    def indices(self) -> tuple[Expr, ...]:
        return self.args[1:]

    def _inherited(self, name: str) -> bool | None:
        return getattr(self.base, f"is_{name}") if isinstance(self.base, Symbol) else None

    def _eval_is_finite(self) -> bool:
        return True

    def _eval_is_extended_positive(self) -> bool | None:
        return self._inherited("positive")

    def _eval_is_extended_negative(self) -> bool | None:
        return self._inherited("negative")

    def _eval_is_integer(self) -> bool | None:
        return self._inherited("integer")

    def _eval_derivative(self, symbol: Basic) -> Expr:
        if symbol != self and self.base.is_Matrix and not self.base.is_symbol:
            from symbayes.special.matrix_calculus import derivative  # which builds elements

            return derivative(self, symbol)
        if isinstance(symbol, Element) and symbol.base == self.base and len(symbol.indices) == len(self.indices):
            return Mul(*map(KroneckerDelta, self.indices, symbol.indices))
        return S.Zero

    def _sympystr(self, printer: Any) -> str:
        return f"{printer.parenthesize(self.base, 60)}[{', '.join(map(printer._print, self.indices))}]"


class Length(Node):
    """Length(x, axis) is the extent of x along an axis, the first being 1."""

    is_integer = True
    is_nonnegative = True

    def __new__(cls, base: Basic, axis: int | Expr = 1) -> Expr:
        if isinstance(base, Tuple) and axis == 1:
            return Integer(len(base))
        return Expr.__new__(cls, base, Integer(axis))


class Loop(Binder):
    """A reduction of a body over a plate: Loop(body, (i, lower, upper))."""

    def __new__(cls, body: Expr, plate: tuple[Symbol, Expr, Expr]) -> Expr:
        return Expr.__new__(cls, body, Tuple(*plate))

    @property
    def body(self) -> Expr:
        return self.args[0]

    @property
    def plate(self) -> Plate:
        return Plate(*self.args[1])

    @property
    def bound_symbols(self) -> tuple[Symbol]:
        return (self.args[1][0],)


class Mean(Loop):
    """The sample mean; 0 over an empty plate, so that n·x̄ is always the sum."""

    def _eval_derivative(self, symbol: Basic) -> Expr:
        slope = self.body.diff(symbol)
        return S.Zero if slope == 0 else Mean(slope, self.plate)


class Series(Loop):
    """Series(body, (k, lower, upper)): a `Sum` with an infinite end."""


class Largest(Loop):
    """The sample maximum; −∞ over an empty plate."""


class Smallest(Loop):
    """The sample minimum; +∞ over an empty plate."""


class Fold(Binder):
    """Fold(result, state, start, step, (t, lower, upper)): a recurrence, evaluated in one pass.

    `state` is a tuple of symbols. They begin at `start`; for each t in turn they are all replaced by `step`, which is
    written in the state and t. The value is `result`, written in the final state.
    """

    def __new__(cls, result: Expr, state: Any, start: Any, step: Any, plate: Any) -> Expr:
        return Expr.__new__(cls, result, Tuple(*state), Tuple(*start), Tuple(*step), Tuple(*plate))

    @property
    def bound_symbols(self) -> tuple[Symbol, ...]:
        return (*self.args[1], self.args[4][0])

    def _eval_derivative(self, symbol: Basic) -> Expr | None:
        """Carries the slope of each scalar of the state along beside it."""
        result, state, start, step, plate = self.args
        if any(entry.is_Matrix for entry in state):
            return None
        slopes = {entry: Dummy(f"d{entry.name}", real=True) for entry in state}

        def slope(value: Expr) -> Expr:
            return value.diff(symbol) + sum(value.diff(entry) * change for entry, change in slopes.items())

        wider = (*state, *slopes.values()), (*start, *map(slope, start)), (*step, *map(slope, step))
        return Fold(slope(result), *wider, plate)


class NonnegativeFold(Fold):
    """One whose value is never negative, for a reason that its form does not show."""

    is_nonnegative = True


class PositiveFold(NonnegativeFold):
    """One whose value is always positive."""

    is_positive = True


class Recurrence(Fold):
    """One that a model states, in scalars."""
