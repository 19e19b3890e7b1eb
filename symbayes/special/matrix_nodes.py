"""The vector and matrix nodes that SymPy lacks or spoils. `symbayes.special.matrices` builds them."""

from collections.abc import Iterable
from typing import Any

import sympy
from sympy import Basic, Dummy, Expr, MatAdd, MatMul, MatrixExpr, MatrixSymbol, Product, S, Symbol, Tuple, pi
from sympy.printing.precedence import PRECEDENCE

from symbayes.special.arithmetic import power
from symbayes.special.base import Node, Special, Typeset
from symbayes.special.held import gamma, over
from symbayes.special.sequences import Element, Fold, Plate
from symbayes.special.traversal import free


class SymmetricSymbol(MatrixSymbol):
    """A matrix that a requirement of the model makes symmetric."""


class DefiniteSymbol(SymmetricSymbol):
    """A matrix that a requirement of the model makes symmetric and positive definite."""


class WholeMatrix:
    """Keeps from a matrix the methods that SymPy has written for scalars."""

    def as_content_primitive(self, radical: bool = False, clear: bool = True) -> tuple[Expr, Any]:
        return S.One, self

    def evalf(self: Any, n: int = 15, subs: Any = None, **options: Any) -> MatrixExpr:
        from symbayes.oracle import evaluate, substitute  # SymPy calls back here, against the direction of imports

        matrix = substitute(self, subs) if subs else self
        if matrix.free_symbols:
            return matrix
        return sympy.ImmutableMatrix(evaluate(matrix, digits=n + 3)).evalf(n)

    n = evalf


class Chain(WholeMatrix, MatMul):
    """A product of matrices. SymPy's own works out every sum and integral in it whenever it is negated or printed."""

    def __neg__(self) -> MatrixExpr:
        scale, *matrices = (S.One, *self.args) if self.args[0].is_Matrix else self.args
        parts = matrices if scale == -1 else [-scale, *matrices]
        return Chain(*parts) if len(parts) > 1 else parts[0]

    def _sympystr(self, printer: Any) -> str:
        scale = sympy.Mul(*(part for part in self.args if not part.is_Matrix))
        word = " @ ".join(_written(part, printer, PRECEDENCE["Mul"]) for part in self.args if part.is_Matrix)
        if scale.as_coeff_Mul()[0] < 0:
            return f"-{word}" if scale == -1 else f"-{printer.parenthesize(-scale, PRECEDENCE['Mul'], True)}*{word}"
        return word if scale == 1 else f"{printer.parenthesize(scale, PRECEDENCE['Mul'], True)}*{word}"


def _written(matrix: MatrixExpr, printer: Any, level: int) -> str:
    """In the model's notation, so that it can be read back."""
    if isinstance(matrix, (sympy.Identity, sympy.ZeroMatrix)):
        sizes = ", ".join(map(printer._print, matrix.shape[: 1 if matrix.is_Identity else 2]))
        return f"{'I' if matrix.is_Identity else 'zeros'}({sizes})"
    return str(printer.parenthesize(matrix, level)).replace("\n", "")


class Total(WholeMatrix, MatAdd):
    """A sum of matrices that prints its terms in the order given."""

    is_Add = False  # what walks an expression for sums means sums of scalars

    def _sympystr(self, printer: Any) -> str:
        text = ""
        for term in self.args:
            if term.is_MatMul and not term.args[0].is_Matrix and term.args[0].as_coeff_Mul()[0] < 0:
                text += " - " + _written(-term, printer, PRECEDENCE["Add"])
            else:
                text += " + " + _written(term, printer, 0)
        return text[3:] if text[1] == "+" else f"-{text[3:]}"


class MatrixNode(WholeMatrix, Typeset, MatrixExpr):
    """A vector or matrix whose entries are `Element`s of it."""

    def __new__(cls, *arguments: Any) -> MatrixExpr:
        return Basic.__new__(cls, *map(S, arguments))

    @property
    def free_symbols(self) -> set[Basic]:
        return set(free(self))

    def doit(self, **hints: Any) -> MatrixExpr:
        return self

    def _entry(self, row: Expr, column: Expr, **hints: Any) -> Expr:
        return Element(self, row + 1) if self.shape[1] == 1 else Element(self, row + 1, column + 1)


class Member(MatrixNode):
    """Member(x, (i, ...), rows, columns) is the vector or matrix x[i, ...] of a plate, or row i of a matrix x."""

    def __new__(cls, base: Basic, indices: Iterable[Expr], rows: Expr | int, columns: Expr | int = 1) -> MatrixExpr:
        return super().__new__(cls, base, Tuple(*indices), rows, columns)

    base = property(lambda self: self.args[0])
    indices = property(lambda self: self.args[1].args)
    shape = property(lambda self: self.args[2:])

    def _sympystr(self, printer: Any) -> str:
        return f"{printer._print(self.base)}[{', '.join(map(printer._print, self.indices))}]"


class DefiniteMember(Member):
    """A member that a requirement of the model makes symmetric and positive definite."""


class MatrixLoop(MatrixNode):
    """A vector or matrix made from a body over a plate: MatrixLoop(body, (i, lower, upper))."""

    def __new__(cls, body: Basic, plate: Iterable[Basic]) -> MatrixExpr:
        return super().__new__(cls, body, Tuple(*plate))

    body = property(lambda self: self.args[0])
    plate = property(lambda self: Plate(*self.args[1]))
    bound_symbols = property(lambda self: (self.args[1][0],))
    shape = property(lambda self: self.body.shape)

    def _eval_subs(self, old: Basic, new: Basic) -> Basic | None:
        return self if old in self.bound_symbols else None

    def _comprehension(self, printer: Any) -> str:
        return "{} for {} in {}..{}".format(*map(printer._print, (self.body, *self.plate)))


class MatrixSum(MatrixLoop):
    """The sum of a vector or matrix over a plate."""

    def _sympystr(self, printer: Any) -> str:
        return f"sum({self._comprehension(printer)})"


class MatrixMean(MatrixLoop):
    """The sample mean of a vector or matrix; 0 over an empty plate, so that n·x̄ is always the sum."""

    def _sympystr(self, printer: Any) -> str:
        return f"mean({self._comprehension(printer)})"


class Stack(MatrixLoop):
    """The vector whose entries are a scalar body, for each index in turn."""

    shape = property(lambda self: (self.plate.size, S.One))

    @property
    def sequence(self) -> Symbol | None:
        """The sequence, where the vector is nothing else."""
        plain = isinstance(self.body, Element) and self.body.indices == self.bound_symbols and self.plate.lower == 1
        return self.body.base if plain else None

    def _sympystr(self, printer: Any) -> str:
        if self.body == 1:
            return f"ones({printer._print(self.plate.size)})"
        return f"[{self._comprehension(printer)}]" if self.sequence is None else printer._print(self.sequence)


class Diagonal(MatrixNode):
    """The diagonal matrix of a vector."""

    shape = property(lambda self: (self.args[0].shape[0],) * 2)

    def _sympystr(self, printer: Any) -> str:
        return f"diag({printer._print(self.args[0])})"


class Unit(MatrixNode):
    """Unit(j, size) is the vector with 1 in place j and 0 elsewhere."""

    position = property(lambda self: self.args[0])
    shape = property(lambda self: (self.args[1], S.One))

    def _sympystr(self, printer: Any) -> str:
        return f"unit({printer._print(self.position)}, {printer._print(self.shape[0])})"


class Selector(MatrixNode):
    """Selector(k, count, size) is eₖ ⊗ I. Its transpose picks the k-th of several vectors that are stacked in one."""

    position = property(lambda self: self.args[0])
    shape = property(lambda self: (self.args[1] * self.args[2], self.args[2]))

    def _sympystr(self, printer: Any) -> str:
        unit = f"unit({printer._print(self.position)}, {printer._print(self.args[1])})"
        return unit if self.shape[1] == 1 else f"kron({unit}, I({printer._print(self.shape[1])}))"


class Sized(MatrixNode):
    """Sized(matrix, rows, columns): a matrix whose shape is checked against these once they have values."""

    def __new__(cls, matrix: Basic, rows: Expr | int, columns: Expr | int) -> MatrixExpr:
        is_settled = isinstance(matrix, MatrixExpr) and tuple(matrix.shape) == (rows, columns)
        return matrix if is_settled and cls is Sized else super().__new__(cls, matrix, rows, columns)

    shape = property(lambda self: self.args[1:])

    @property
    def precedence(self) -> int:
        return sympy.printing.precedence.precedence(self.args[0])

    def _sympystr(self, printer: Any) -> str:
        return printer._print(self.args[0])


class DefiniteSized(Sized):
    """One that is symmetric and positive definite for a reason that its structure does not show."""


class MatrixFold(Fold):
    """A recurrence with matrices in its state."""

    @property
    def canonical_variables(self) -> dict[Basic, Basic]:
        # SymPy would rename each bound variable to a scalar.
        return {}


class OfMatrix(Node):
    """A scalar function of one matrix."""

    def __new__(cls, matrix: MatrixExpr) -> Expr:
        return Expr.__new__(cls, matrix)

    matrix = property(lambda self: self.args[0])

    def doit(self, **hints: Any) -> Expr:
        return self

    def _eval_is_finite(self) -> bool:
        return True

    def _eval_is_extended_negative(self) -> bool | None:
        from symbayes.special.definiteness import definiteness  # which reads these nodes

        return False if definiteness(self.matrix) else None

    def _eval_is_extended_positive(self) -> bool | None:
        from symbayes.special.definiteness import DEFINITE, definiteness

        return definiteness(self.matrix) == DEFINITE or None

    def _eval_derivative(self, symbol: Basic) -> Expr:
        from symbayes.special.matrix_calculus import derivative

        return derivative(self, symbol)


class Scalar(OfMatrix):
    """The one entry of a 1×1 matrix, such as xᵀAx."""

    @property
    def precedence(self) -> int:
        # Just below a product's, so that the factors of a quadratic form are never read as separate scalars.
        return 49 if self.matrix.is_MatMul else sympy.printing.precedence.precedence(self.matrix)

    def _sympystr(self, printer: Any) -> str:
        return printer._print(self.matrix)


class Det(OfMatrix):
    """The determinant."""

    def _sympystr(self, printer: Any) -> str:
        return f"det({printer._print(self.matrix)})"


class Trace(OfMatrix):
    """The sum of the diagonal."""

    def _sympystr(self, printer: Any) -> str:
        return f"trace({printer._print(self.matrix)})"


class MultiGamma(Special):
    """Γ_p(a) = π^(p(p−1)/4) ∏ Γ(a + (1 − j)/2) over j in 1..p, for a > (p − 1)/2, as MultiGamma(p, a)."""

    nargs = 2
    is_positive = True

    @classmethod
    def eval(cls, size: Expr, a: Expr) -> Expr | None:
        return gamma(a) if size is S.One else None

    def as_product(self) -> Expr:
        size, a = self.args
        j = Dummy("j", integer=True, positive=True)
        return power(pi, size * (size - 1) / 4) * over(Product, gamma(a + (1 - j) / 2), (j, 1, size))
