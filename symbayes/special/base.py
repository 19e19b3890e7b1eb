"""What every node of this package shares."""

from functools import lru_cache
from typing import Any

from sympy import Basic, Expr, Float, Function, MatrixSymbol, S, Symbol, SympifyError, sympify
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.core.symbol import Str

from symbayes.errors import DomainError, SymbayesError

# SymPy asks for a function's value at many low precisions, and one answer serves them all.
FEWEST_DIGITS = 45


def not_text(thing: Any) -> Basic:
    """A SymPy object from one, or from a number. SymPy's own conversion would run a string as Python."""
    try:
        return sympify(thing, strict=True)
    except SympifyError:
        raise DomainError(f"expected a SymPy expression or a number, not {type(thing).__name__}") from None


@lru_cache(maxsize=1 << 10)
def as_text(text: str | Str) -> Str:
    """Text as an argument of a node. SymPy passes it back in this form when it rebuilds the node."""
    return text if isinstance(text, Str) else Str(text)


def is_infinite(value: Basic) -> bool:
    return value is S.Infinity or value is S.NegativeInfinity


@lru_cache(maxsize=1 << 16)
def free(expression: Basic) -> frozenset[Basic]:
    """The free symbols and matrix symbols."""
    if isinstance(expression, (Symbol, MatrixSymbol)):
        return frozenset((expression,))
    if not expression.args:
        return frozenset()
    if isinstance(expression, ExprWithLimits):
        inner = free(expression.function)
        for variable, *ends in expression.limits:
            inner = (inner - {variable}).union(*map(free, ends))
        return inner
    found = frozenset().union(*map(free, expression.args))
    return found.difference(getattr(expression, "bound_symbols", ()))


@lru_cache(maxsize=1 << 16)
def size(expression: Basic) -> int:
    """Nodes in the expression when written out."""
    return 1 + sum(map(size, expression.args))


@lru_cache(maxsize=1 << 12)
def _value(constant: Expr, digits: int) -> Any:
    from symbayes.oracle import evaluate  # SymPy calls back here, against the direction of imports

    return evaluate(constant, digits=digits)


@lru_cache(maxsize=1 << 12)
def proved_sign(constant: Expr) -> int | None:
    try:
        value = _value(constant, 2)
    except SymbayesError:
        return None
    return (value > 0) - (value < 0) if value.proved else None


class Numeric:
    """Lets `evalf` and `float` reach the oracle."""

    def _eval_evalf(self: Any, prec: int) -> Float | None:
        if self.free_symbols:
            return None
        digits = max(prec * 3 // 10 + 3, FEWEST_DIGITS if self.is_number else 1)
        return Float(_value(self, digits), precision=prec)


class Typeset:
    """Lets `sympy.latex`, and so Jupyter, reach this package's printer."""

    def _latex(self: Any, printer: Any, exp: str | None = None) -> str:
        from symbayes.render.formulas import for_sympy  # SymPy calls back here, against the direction of imports

        return for_sympy(self, printer, exp)


class Special(Numeric, Typeset, Function):
    """A real function that SymPy lacks or spoils."""

    is_extended_real = True

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        return super().__new__(cls, *map(not_text, arguments), **options)


class Node(Numeric, Typeset, Expr):
    """A real scalar whose arguments are not all scalars."""

    is_commutative = True
    is_extended_real = True

    @property
    def is_number(self) -> bool:
        # SymPy evaluates a "number" whenever it sorts or compares one, which may cost a quadrature.
        return False

    def __float__(self) -> float:
        return float(self.evalf(17))
