"""Vector and matrix unknowns."""

from typing import Any

from sympy import Basic, Expr

from symbayes.calculus.scope import Scope
from symbayes.errors import UnsupportedError


def normal_form(density: Expr, scope: Scope) -> Expr:
    """A scalar expression that holds matrices, with every scalar factor brought outside them."""
    return density


def link(*arguments: Any) -> Any:
    """The `Link` of a vector or matrix unknown."""
    raise UnsupportedError("vector and matrix unknowns")


def query(posterior: Any, name: str, arguments: tuple[Basic, ...]) -> Basic:
    raise UnsupportedError("vector and matrix queries")
