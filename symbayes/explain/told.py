"""A law that the page has derived, with its range, its conditions and the names of its parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sympy import Add, Basic, Expr, Max, Min, Mul, S, Sum, oo

from symbayes.algebra import cost, tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.conditions import positive
from symbayes.calculus.products import polished
from symbayes.calculus.solve import Grade
from symbayes.calculus.steps import Pdf, stem_of
from symbayes.explain.kernels import (
    Range,
    termwise,
)
from symbayes.explain.page import Page
from symbayes.families import Distribution
from symbayes.special import Plate
from symbayes.special.matrices import is_matrix

LONGEST_PARAMETER = 8
_STEMS = {"mean": "mu", "loc": "mu", "var": "v", "shape": "a", "rate": "b", "scale": "b", "df": "nu", "minimum": "b"}
_MATRIX_STEMS = {"mean": "mu", "loc": "mu", "cov": "V", "shape": "Psi", "scale": "S", "rows": "U", "columns": "S"}


@dataclass(frozen=True)
class ToldLaw:
    """A law that the page has derived."""

    pdf: Pdf
    density: Expr
    """Verified, and 0 outside the range."""
    ends: Range
    law: Distribution | None = None
    """In the page's own names."""
    other_means: tuple[Basic, ...] = ()
    variable: Basic | None = None
    """Needed only where `pdf` is a joint density."""
    peak: tuple[Basic, Expr] | None = None
    """Of a normal law from sums of squares: the name of its mean, and the kernel's exponent there."""

    @property
    def subject(self) -> Basic:
        return self.pdf.subjects[0] if self.variable is None else self.variable


def range_of(conditional: Conditional) -> Range:
    if is_matrix(conditional.variable):
        return -oo, oo
    if not conditional.solved and conditional.unknown.prior is not None:
        return conditional.unknown.prior.support.lower, conditional.unknown.prior.support.upper
    lowers, uppers = zip(*((piece.part.lower, piece.part.upper) for piece in conditional.pieces), strict=True)
    # A part leaves unsaid what the variable's own symbol says.
    is_cut = -oo in lowers and conditional.variable.is_nonnegative
    return S.Zero if is_cut else Min(*lowers), Max(*uppers)


def is_standing(conditional: Conditional) -> bool:
    """Whether all of its integral, atoms aside, is left to quadrature."""
    spread = [piece for piece in conditional.solved if not piece.part.is_point]
    return len(spread) == 1 and spread[0].grade is Grade.NUMERIC and spread[0].match is None


def convergence_of(conditional: Conditional, restated: Callable[[Expr], Basic] = S) -> list[Basic]:
    facts = conditional.outer.facts

    def decisive(factor: Expr) -> Expr:
        """A sum of positive terms is positive unless it has none."""
        if isinstance(factor, Sum) and len(factor.limits) == 1 and facts.positive(factor.function):
            factor = Plate(*factor.limits[0]).size
        return S.One if facts.positive(factor) else factor

    gaps = [Mul(*map(decisive, Mul.make_args(restated(tidy(gap))))) for gap in conditional.convergence]
    matrices = [rule for rule in conditional.propriety() if rule.relation == "positive definite"]
    return [*(polished(positive(gap)) for gap in gaps if not conditional.outer.varies(gap)), *matrices]


def _name_weight(page: Page, weight: Basic, **traits: Any) -> Basic:
    """κₙ for κ₀ + n, where a variance is divided by it."""
    if not cost(page.abridged(weight)):
        return page.shown(weight)
    stems = [stem_of(term) for term in Add.make_args(weight) if term.is_Symbol and not term.is_integer]
    return page.name(weight, *(f"{stem}_{page.subscript}" for stem in (*stems, "kappa", "c")), **traits)


def name_parameter(page: Page, value: Basic, role: str, prior: Distribution | None, **traits: Any) -> Basic:
    """Names an updated parameter after the prior's own, where that is a letter."""
    if value not in page.short_forms and value.is_Pow and value.exp == -1 and not is_matrix(value):
        page.short_forms[value] = 1 / _name_weight(page, value.base, **traits)
    elif value not in page.short_forms:
        before = prior.parameters.get(role) if prior else None
        is_letter = getattr(before, "is_symbol", False) and before not in page.graph.random
        stems = _MATRIX_STEMS if is_matrix(value) else _STEMS
        stem = stem_of(before) if is_letter else stems.get(role, role)
        traits |= {"definite": True} if is_matrix(value) and value.shape[1] != 1 and role != "mean" else {}
        page.short_forms[value] = page.name(
            termwise(polished(page.about_centres(value))), f"{stem}_{page.subscript}", f"{stem}_2", **traits
        )
    return page.short_forms[value]
