"""Python values as exact SymPy expressions. Text is read as a number and nothing else."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Basic, Expr, Float, MatrixBase, MatrixExpr, Rational, S, Symbol, Tuple

from symbayes.deferred import np
from symbayes.errors import DomainError, ModelError
from symbayes.oracle import inputs
from symbayes.special import Data, Inexact, Requirement, free, guarded, nodes, replace
from symbayes.special.requirements import RELATIONS

NOT_NUMBERS = (S.NaN, S.ComplexInfinity, S.ImaginaryUnit)


def as_expression(value: Any) -> Expr:
    """A float means its binary value, and a string or a `Decimal` its exact decimal."""
    if isinstance(value, Basic):
        return guarded(_without_floats(value))
    if isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0:
        raise ModelError("expected one number, not a list")
    return inputs.as_expression(value, "the value")


def _without_floats(expression: Basic) -> Basic:
    found = list(nodes(expression))
    if any(node is other for node in found for other in NOT_NUMBERS):
        raise DomainError(f"{expression} is not a real number")
    floats = {node: Rational(node) for node in found if isinstance(node, Float)}
    floats |= {node: node for node in found if isinstance(node, Inexact)}
    return replace(expression, floats) if floats else expression


def as_scalar(value: Any) -> Expr:
    """One real number, or an expression for one."""
    expression = as_expression(value)
    if not isinstance(expression, Expr) or expression.is_Matrix:
        raise ModelError(f"expected one number, not {expression}")
    return expression


def _entries(value: Any) -> list[Any]:
    if isinstance(value, MatrixBase) and 1 not in value.shape:
        raise ModelError(f"expected a list of numbers, not a {value.rows}×{value.cols} matrix")
    if not np.iterable(value) or isinstance(value, (str, bytes, dict, set, frozenset)):
        raise ModelError(f"expected a list of numbers, not {value!r}")
    if not (entries := list(value)):
        raise ModelError("the list is empty")
    return entries


def _is_sequence_name(value: Any) -> bool:
    return isinstance(value, (Symbol, MatrixExpr, Data)) and not isinstance(value, MatrixBase)


def as_sequence(value: Any) -> Basic:
    """A `Tuple` of scalars, or the sequence symbol or vector expression that stands for one."""
    return value if _is_sequence_name(value) else Tuple(*map(as_scalar, _entries(value)))


def as_probabilities(value: Any) -> Basic:
    """A sequence. Floats that sum to 1 up to rounding are renormalised."""
    if _is_sequence_name(value):
        return value
    entries = _entries(value)
    probabilities = as_sequence(entries)
    spacings = [
        float(np.finfo(type(entry) if isinstance(entry, np.floating) else float).eps)
        for entry in entries
        if isinstance(entry, (float, np.floating, Float))
    ]
    total = sympy.Add(*probabilities)
    if spacings and total.is_Rational and abs(total - 1) <= len(entries) * max(spacings):
        return Tuple(*(entry / total for entry in probabilities))
    return probabilities


def undecided(requirements: list[Requirement] | tuple[Requirement, ...]) -> tuple[Requirement, ...]:
    """The requirements that plain numbers do not settle. One that they break raises its error."""
    verdicts = {requirement: decided(requirement) for requirement in requirements}
    for requirement, verdict in verdicts.items():
        if verdict is False:
            raise requirement.error(f"{requirement.message}, but {requirement} is false")
    return tuple(requirement for requirement, verdict in verdicts.items() if not verdict)


def decided(requirement: Requirement) -> bool | None:
    """Whether it holds, where it is about numbers alone, π and its kind included."""
    left, right = requirement.left, requirement.right
    if requirement.relation in RELATIONS and not requirement.plates and left.is_number and right.is_number:
        return {S.true: True, S.false: False}.get(RELATIONS[requirement.relation](left, right))
    return requirement.decided()


def require_numbers(symbols: frozenset[Basic]) -> None:
    if symbols:
        raise DomainError(f"SciPy needs numbers: give values to {', '.join(sorted(map(str, symbols)))}")


def as_float(value: Expr) -> float:
    require_numbers(free(value))
    return float(value)


def as_probability(value: Any, name: str, above_zero: bool = False) -> tuple[Expr, tuple[Requirement, ...]]:
    p = as_scalar(value)
    message = f"{name} must be in {'(' if above_zero else '['}0, 1]"
    return p, undecided([Requirement(p, ">" if above_zero else ">=", 0, message), Requirement(p, "<=", 1, message)])
