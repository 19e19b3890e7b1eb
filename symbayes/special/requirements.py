"""Conditions that travel with an answer."""

from collections.abc import Iterable
from typing import Any

import sympy
from sympy import Basic, Expr, S, Tuple
from sympy.core.symbol import Str

import symbayes.errors as errors
from symbayes.budget import budgeted
from symbayes.special.base import Node, Typeset, as_text, not_text
from symbayes.special.definiteness import is_plainly_definite
from symbayes.special.held import rebuild
from symbayes.special.logic import compared
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_calculus import derivative
from symbayes.special.matrix_nodes import MatrixNode
from symbayes.special.sequences import Plate
from symbayes.special.traversal import free, nodes, replace, rewrite

RELATIONS = {">": sympy.Gt, ">=": sympy.Ge, "<": sympy.Lt, "<=": sympy.Le, "==": sympy.Eq, "!=": sympy.Ne}
_EULER = sympy.Symbol("exp(1)", positive=True)
_NO_PLATES = Tuple()


class Requirement(Typeset, Basic):
    """`left relation right`, for every index of its plates; else the error named, with the message.

    The relation is a key of RELATIONS, or one that ignores `right`: "integer", "symmetric", "positive definite"
    (which includes symmetric), or "holds" for a Boolean `left`. The sides are kept apart because SymPy folds
    `sigma > 0` to True for a positive symbol.
    """

    def __new__(
        cls,
        left: Basic,
        relation: str | Str,
        right: Expr | int = 0,
        message: str | Str = "",
        plates: Iterable[Any] = (),
        error: str | Str = "DomainError",
    ) -> "Requirement":
        plates = Tuple(*(Tuple(*plate) for plate in plates)) if plates else _NO_PLATES
        return Basic.__new__(cls, S(left), as_text(relation), S(right), as_text(message), plates, as_text(error))

    left = property(lambda self: self.args[0])
    relation = property(lambda self: self.args[1].name)
    right = property(lambda self: self.args[2])
    message = property(lambda self: self.args[3].name)
    plates = property(lambda self: tuple(Plate(*plate) for plate in self.args[4]), doc="Outermost first.")
    error = property(lambda self: getattr(errors, self.args[5].name))

    @property
    def bound_symbols(self) -> tuple[Basic, ...]:
        return tuple(plate[0] for plate in self.args[4])

    @property
    def free_symbols(self) -> set[Basic]:
        return set(free(self))

    @property
    def condition(self) -> Basic:
        """The condition as an unevaluated SymPy Boolean, without its plates."""
        if self.relation in RELATIONS:
            return RELATIONS[self.relation](self.left, self.right, evaluate=False)
        if self.relation == "integer":
            return Basic.__new__(sympy.Contains, self.left, S.Integers)
        if self.relation == "symmetric":
            return sympy.Q.symmetric(self.left)
        return self.left if self.relation == "holds" else sympy.Q.positive_definite(self.left)

    def decided(self) -> bool | None:
        """Whether it holds, where it is about plain numbers and so needs no oracle."""
        if self.relation == "holds":
            verdict = {sympy.true: True, sympy.false: False}.get(self.left)
        elif self.relation not in (*RELATIONS, "integer"):
            if (verdict := _of_plain_matrix(self.left, self.relation)) is None:
                return None
        elif not (self.left.is_Number and self.right.is_Number) or self.left is S.NaN or self.right is S.NaN:
            return None
        elif self.relation == "integer":
            verdict = bool(self.left.is_Integer)
        else:
            verdict = bool(compared(RELATIONS[self.relation], self.left, self.right))
        # Over an empty plate anything holds.
        return verdict if verdict or all(plate.size.is_positive for plate in self.plates) else None

    def within(self, plates: Iterable[Plate]) -> "Requirement":
        """The same requirement for every index of further, outer plates."""
        if not (outer := list(plates)):
            return self
        used = free(self).union(*(free(Tuple(*plate[1:])) for plate in outer))
        kept = [plate for plate in outer if plate.variable in used]
        return Requirement(self.left, self.relation, self.right, self.message, [*kept, *self.plates], self.args[5])

    def _sympystr(self, printer: Any) -> str:
        if self.relation in RELATIONS:
            text = f"{printer._print(self.left)} {self.relation} {printer._print(self.right)}"
        else:
            suffix = {"holds": "", "integer": " is an integer"}.get(self.relation, f" is {self.relation}")
            text = printer._print(self.left) + suffix
        ranges = ", ".join("{} in {}..{}".format(*map(printer._print, plate)) for plate in self.plates)
        return f"{text} for {ranges}" if ranges else text


def _of_plain_matrix(matrix: Basic, relation: str) -> bool | None:
    if not isinstance(matrix, sympy.MatrixBase):
        return isinstance(matrix, sympy.Identity) or None
    return (matrix == matrix.T or None) if relation == "symmetric" else is_plainly_definite(matrix)


class Wrapper(Node):
    """A node that stands for its first argument wherever nothing special happens, and prints as it."""

    def _eval_derivative(self, symbol: Basic) -> Expr:
        return self.func(derivative(self.args[0], symbol), *self.args[1:])

    @property
    def precedence(self) -> int:
        return sympy.printing.precedence.precedence(self.args[0])

    @budgeted
    def _sympystr(self, printer: Any) -> str:
        # In the notation, E would be read back as a constant of that name.
        return printer._print(replace(self.args[0], {S.Exp1: _EULER}) if S.Exp1 in nodes(self) else self.args[0])


class Where(Wrapper):
    """Where(value, *requirements): the value where all hold, and the first broken one's error elsewhere.

    Requirements that plain numbers meet are dropped; with none left, the node is just the value.
    """

    def __new__(cls, value: Basic, *requirements: Requirement) -> Basic:
        value = S(value)
        if isinstance(value, Where):
            value, requirements = value.args[0], (*requirements, *value.args[1:])
        open_ones = [requirement for requirement in dict.fromkeys(requirements) if not requirement.decided()]
        if not open_ones:
            return value
        if isinstance(value, Tuple):
            return Tuple(*(cls(entry, *open_ones) for entry in value))
        return Expr.__new__(MatrixWhere if is_matrix(value) else Where, value, *open_ones)


class Generic(Wrapper):
    """Generic(value, condition, otherwise): the value where the condition holds.

    It differs from a `Piecewise` in that `otherwise` is the exception (a moment that is ∞, a limit), which the
    printed formula leaves out.
    """

    def __new__(cls, value: Expr, condition: Basic | bool, otherwise: Expr) -> Expr:
        value, condition, otherwise = S(value), S(condition), S(otherwise)
        if condition in (sympy.true, sympy.false):
            return value if condition else otherwise
        return Expr.__new__(MatrixGeneric if is_matrix(value) else Generic, value, condition, otherwise)

    def _eval_derivative(self, symbol: Basic) -> Expr:
        slope = derivative(self.args[0], symbol)
        return Generic(slope, self.args[1], undefined("the formula has no derivative there"))


class MatrixWrapper(Wrapper, MatrixNode):
    """A wrapper whose value is a vector or matrix."""

    is_commutative = False
    is_extended_real = False
    shape = property(lambda self: self.args[0].shape)


class MatrixWhere(MatrixWrapper, Where):
    """What `Where` makes of a matrix."""


class MatrixGeneric(MatrixWrapper, Generic):
    """What `Generic` makes of a matrix. A scalar `otherwise` fills every entry."""


class Either(Wrapper):
    """Either(first, second): two forms of one value. The oracle takes the second where the first cancels."""

    def __new__(cls, first: Expr, second: Expr) -> Expr:
        first, second = S(first), S(second)
        if first == second or first.is_Number:
            return first
        return second if second.is_Number else Expr.__new__(cls, first, second)

    def _eval_derivative(self, symbol: Basic) -> Expr:
        return Either(*(form.diff(symbol) for form in self.args))


class Undefined(Node):
    """Undefined(message): a `DomainError` when evaluation reaches it."""

    def _sympystr(self, printer: Any) -> str:
        return "undefined"

    def _eval_derivative(self, symbol: Basic) -> Expr:
        return self


def undefined(message: str) -> Expr:
    return Undefined(Str(message))


def split(value: Basic) -> tuple[Basic, tuple[Requirement, ...]]:
    """A value apart from its outermost conditions, so that arithmetic can cancel."""
    return (value.args[0], value.args[1:]) if isinstance(value, Where) else (value, ())


def formula(answer: Basic) -> Basic:
    """The bare generic expression of an answer, without its conditions.

    >>> sb.formula(sb.Model("y ~ InverseGamma(a, b)").query("E(y)"))
    b/(a - 1)
    """
    return rewrite(
        not_text(answer), lambda node, parts: parts[0] if isinstance(node, Wrapper) else rebuild(node, parts)
    )


def conditions(answer: Basic) -> list[Requirement]:
    """What must hold for an answer to equal its formula.

    >>> sb.conditions(sb.Model("y ~ InverseGamma(a, b)").query("E(y)"))
    [a > 0, b > 0, a > 1]
    """
    found: list[Requirement] = []
    for node in nodes(rewrite(not_text(answer), _without_exceptions)):
        if isinstance(node, Where):
            found.extend(node.args[1:])
        elif isinstance(node, Generic):
            found.append(Requirement(node.args[1], "holds", message=f"otherwise the value is {node.args[2]}"))
    return list(dict.fromkeys(found))


def _without_exceptions(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """What an exceptional case needs is no condition of the formula."""
    return node.func(*parts[:2], formula(parts[2])) if isinstance(node, Generic) else rebuild(node, parts)
