"""The factors of one unknown, shown as a kernel and divided by their integral."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from sympy import And, Basic, Expr, Function, Max, Min, Piecewise

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import Dirac
from symbayes.calculus.solve import Grade, Piece
from symbayes.calculus.steps import Equation, Factors, Pdf, Ratio
from symbayes.check.declared import indices_in, total, whole_of
from symbayes.explain.kernels import (
    between,
    closed_form,
    domain_of,
    gathered,
    squares_kept,
    written,
)
from symbayes.explain.page import Page, listed
from symbayes.explain.told import ToldLaw, convergence_of, range_of
from symbayes.explain.wording import INTEGRALS
from symbayes.families import Categorical
from symbayes.special import cases
from symbayes.special.matrices import is_matrix


class KernelStory:
    """`source` is the verified density of this unknown and of those that are left."""

    def __init__(
        self, page: Page, conditional: Conditional, pdf: Pdf, source: Expr, brief: bool = True, lead: Sequence[Any] = ()
    ) -> None:
        """`lead` says how the kernel arises, where that is not by dropping factors."""
        self.lead = list(lead)
        self.page, self.conditional, self.pdf, self.source, self.brief = page, conditional, pdf, source, brief
        self.x, self.scope, self.ends = conditional.variable, conditional.scope, range_of(conditional)
        self.plates = (
            page.plates_of(pdf.subjects[0]) if indices_in(pdf.subjects[0]) or conditional.unknown.plates else ()
        )
        if len(conditional.solved) == 1 and not conditional.solved[0].part.is_point:
            part = conditional.solved[0].part
            self.kernel, self.constant = gathered(part.kernel, self.x, part.scope)
        else:
            self.kernel, self.constant = conditional.local.collapsed(self.scope).split(self.x)
        if self.is_label and self.squares is not None:
            self.kernel = Kernel(self.squares.powers, self.kernel.constraints)
        self.formula = written(self.kernel.map(page.about_centres) if page.centred else self.kernel, self.scope)
        has_atoms = any(piece.part.is_point for piece in conditional.solved)
        limits = between(self.x, self.ends, has_atoms) if not is_matrix(self.x) else ()
        others = [
            c for c in domain_of(self.kernel) if not (limits and _is_bound(c, self.x) and len(conditional.solved) > 1)
        ]
        # The extreme of an atom and of a range says nothing that the kernel's own cases do not.
        limits = tuple(end for end in limits if not (self.formula.has(Dirac) and end.has(Max, Min)))
        self.domain = (*limits, *others)
        if self.formula.has(Piecewise) and not self.x.is_integer:
            self.formula = self.scope.facts.assuming(*limits).refine(self.formula)
        self.is_kernel_told = False
        self.restricted = cases((self.formula, And(*self.domain)), (0, True))

    def add(self, title: str, sentence: Sequence[Any], *equations: Equation, **options: Any) -> None:
        self.page.add(title, sentence, *equations, **{"brief": self.brief, **options})

    def equation(self, left: Basic, *sides: Any, **options: Any) -> Equation:
        return Equation.of(left, *sides, plates=self.plates, **options)

    def opening(self) -> tuple[list[Any], Equation]:
        x, self.is_kernel_told = self.x, True
        held = [given for given in self.pdf.given if given not in self.page.data]
        if self.lead:
            sentence = self.lead
        elif self.plates and whole_of(self.pdf.subjects[0]) not in map(whole_of, held):
            sentence = ["Each ", x, " has factors of its own, so one step serves for all of them"]
        elif held:
            sentence = ["Hold ", *listed(held), " fixed, and keep only the factors in ", x]
        else:
            sentence = ["Drop every factor that is free of ", x]
        sides = [self.formula] if self.squares is None else [written(self.squares, self.scope), self.formula]
        sides = sides[:1] if self.is_gaussian or self.is_label else sides
        return sentence, self.equation(self.pdf, *sides, relation="∝", domain=self.domain)

    @cached_property
    def squares(self) -> Kernel | None:
        """The kernel with its sums of squares left whole, where it has any that `formula` multiplies out."""
        local = self.conditional.local
        if len(self.conditional.solved) != 1 or (kept := squares_kept(local, [self.x], self.scope)) == local:
            return None
        return kept.collapsed(self.scope).split(self.x)[0].unconstrained()

    @property
    def is_label(self) -> bool:
        """Whether it is categorical, with a sum over its values that stays as it is."""
        solved = self.conditional.solved
        return isinstance(self.conditional.unknown.prior, Categorical) and len(solved) == 1 and not solved[0].match

    @property
    def is_gaussian(self) -> bool:
        match = self.conditional.solved[0].match
        return is_matrix(self.x) or bool(match and match.square and not match.changes)

    def tell_kernel(self) -> None:
        if not self.is_kernel_told:
            sentence, equation = self.opening()
            self.add("Kernel", [*sentence, ":"], equation, against={self.pdf: self.source})

    def normalised(self) -> Expr:
        """The density by numerical integration of the kernel."""
        return self.restricted / total(self.restricted, self.x, *self.ends)

    def share(self, normaliser: Kernel) -> Expr:
        """An integral of the conditional's factors, less those that the displayed kernel leaves out."""
        return closed_form(normaliser.collapsed(self.scope) / self.constant, self.scope)

    def integrated(self, piece: Piece | None) -> ToldLaw:
        x, page, conditional = self.x, self.page, self.conditional
        is_plain = len(self.domain) < 3 and not self.kernel.constraints
        integral = total(self.formula if is_plain else self.restricted, x, *self.ends)
        noun = "sum" if x.is_integer else "integral"
        if piece is not None and piece.grade >= Grade.FINITE_SUM and piece.match is None:
            sentence = [f"No named family has this kernel, and its {noun} over ", x, " stays as it is:"]
            if self.is_label:
                sentence = ["The label ", x, " is categorical. Divide its weights by their sum:"]
            value = integral
        else:
            value = self.share(conditional.normaliser)
            means = INTEGRALS.get(piece.match.rule if piece and piece.match else "", "found term by term")
            sentence = [f"No named family has this kernel, but its {noun} over ", x, f" is {means}:"]
        area = page.symbol("Z", "Z_1", plates=self.plates, positive=True)
        lines = (
            self.equation(area, integral, value),
            self.equation(self.pdf, divided(self.formula, area), domain=self.domain),
        )
        against = {area: integral, self.pdf: self.normalised()}
        self.add("Normalise", sentence, *lines, against=against, conditions=convergence_of(conditional))
        page.settle(area, value)
        if value.is_Add and not (self.plates or self.scope.varies(value)) and value.atoms(Function):
            page.areas[value] = area
        return ToldLaw(self.pdf, self.restricted / value, self.ends)


def divided(kernel: Basic, area: Basic) -> Basic:
    """(1/Z) k, which stacks no fraction on another."""
    return Ratio(kernel, area) if kernel.is_Atom else Factors(Ratio(1, area), kernel)


def _is_bound(condition: Basic, variable: Basic) -> bool:
    return condition.is_Relational and condition.rel_op[0] in "<>" and variable in condition.args
