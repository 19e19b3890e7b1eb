"""What a rule returns: a rewrite, or the reason that it has none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sympy import Basic, S

from symbayes.model.structure import Graph


@dataclass(frozen=True)
class NoMatch:
    """A rule does not apply. The reason is for the user, who sees it if no other rule applies either."""

    reason: str = ""

    def __bool__(self) -> bool:
        return False


class Rewrite(Protocol):
    """By the rule of this name, `before` may be replaced by `after` wherever the conditions hold.

    There are three kinds. A `Restatement` rewrites a model, a `Conditional` the factors of one unknown, and a
    `Reduction` a question.
    """

    @property
    def rule(self) -> str: ...
    @property
    def before(self) -> Any: ...
    @property
    def after(self) -> Any: ...
    @property
    def conditions(self) -> Sequence[Basic]: ...
    @property
    def substeps(self) -> Sequence[Rewrite]: ...


@dataclass(frozen=True)
class Restatement:
    """Another model with the same posterior and evidence, in unknowns that the rules can integrate one at a time."""

    rule: str
    before: Graph
    after: Graph
    translate: Callable[[Basic], Basic] = S
    """Writes an expression in the new unknowns."""
    restore: Callable[[Basic], Basic] = S
    """Writes one in the old unknowns again, as far as each new one stands for a single old one."""
    remark: str = ""
    """What the rule left as it was, and why."""
    conditions: tuple[Basic, ...] = ()
    substeps: tuple[Rewrite, ...] = ()
