"""What every node of this package shares."""

from typing import Any

from sympy import Basic, Expr, Float, Function, SympifyError, sympify

from symbayes.errors import DomainError


def not_text(thing: Any) -> Basic:
    """A SymPy object from one, or from a number. SymPy's own conversion would run a string as Python."""
    try:
        return sympify(thing, strict=True)
    except SympifyError:
        raise DomainError(f"expected a SymPy expression or a number, not {type(thing).__name__}") from None


class Numeric:
    """Lets `evalf` and `float` reach the oracle."""

    def _eval_evalf(self: Any, prec: int) -> Float | None:
        if self.free_symbols:
            return None
        from symbayes.oracle import evaluate  # SymPy calls back here, against the direction of imports

        return Float(evaluate(self, digits=prec * 3 // 10 + 3), precision=prec)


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
