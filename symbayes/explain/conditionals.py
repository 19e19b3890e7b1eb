"""One conditional of a trace, told: its kernel, how that is recognised or integrated, and its law."""

from __future__ import annotations

from dataclasses import replace as updated
from typing import Any

from sympy import Abs, Add, Basic, Expr

from symbayes.algebra import cost
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.laws import truncated_by_case
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.products import polished
from symbayes.calculus.recognisers.continuous import is_gaussian
from symbayes.calculus.solve import Piece
from symbayes.calculus.steps import Maths, Pdf
from symbayes.check.checks import UpToConstant
from symbayes.check.declared import density_of, swapped
from symbayes.explain.kernels import (
    between,
    gathered,
    termwise,
    uncancelled,
    written,
)
from symbayes.explain.local import KernelStory, divided
from symbayes.explain.page import given_as
from symbayes.explain.pieces import MOST_LISTED_PIECES, tell_pieces
from symbayes.explain.squares import Completed, tell_matrix, tell_scalar, tell_vector
from symbayes.explain.told import LONGEST_PARAMETER, ToldLaw, convergence_of, is_standing, name_parameter
from symbayes.explain.wording import CONVENTIONS, family_phrase
from symbayes.families import Dirichlet, Distribution, Family, StudentT, Transformed, Truncated
from symbayes.families.multivariate_elliptical import MvNormal, MvStudentT
from symbayes.families.multivariate_matrix import MatrixNormal
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special.matrices import is_matrix


class ConditionalStory(KernelStory):
    """Recognises the kernel, after any change of variable and completing any square."""

    def told(self) -> ToldLaw:
        conditional = self.conditional
        if isinstance(conditional, MatrixConditional):
            return self._named(conditional.law, self._matrix_square(conditional))
        if (law := truncated_by_case(conditional.solved)) is not None:
            return self._restricted(law)
        piece, *others = conditional.solved
        told = Completed() if others else self._rearranged(piece)
        if not others and piece.law is not None:
            return self._named(piece.law, told)
        # Where the unknown can take only a few values, their weights say all that the kernel would.
        if not (others and len(others) < MOST_LISTED_PIECES and all(each.part.is_point for each in conditional.solved)):
            self.tell_kernel()
        if is_standing(conditional):
            self.page.standing.add(self.page.shown(self.x))
        return tell_pieces(self) if others else self.integrated(piece)

    def _rearranged(self, piece: Piece) -> Completed:
        """Any changes of variable, and then the square."""
        shape, page = piece.shape, self.page
        if shape is None or piece.match is None:
            return Completed()
        definition = self.x
        for change in piece.match.changes:
            definition = swapped(change.definition, {shape.variable: definition})
            shape = change.shape
        # One substitution stands for a run of them, and a reflection that names no law is not worth a step.
        if piece.match.changes and (definition != -self.x or piece.law is not None or is_gaussian(shape)):
            self.tell_kernel()
            u = page.stand_ins[shape.variable] = page.name(definition, "u", "w", "t")
            kernel, _ = gathered(shape.kernel, shape.variable, shape.scope)
            density = Pdf("pi", [u], self.pdf.given)
            domain = between(u, (shape.lower, shape.upper))
            self.add(
                "Change of variable",
                ["The kernel is simpler in ", u, ". Substitute, and multiply by the Jacobian:"],
                self.equation(density, written(kernel, shape.scope), relation="∝", domain=domain),
                against={density: self.restricted / Abs(definition.diff(self.x))},
                varied=[self.x],
            )
        if (square := piece.match.square) is None:
            return Completed()
        if len(uncancelled(shape.terms)) == 1:
            return Completed()
        self.tell_kernel()
        terms = shape.terms
        if self.squares is not None and self.is_gaussian and set(self.squares.powers) == {(EULER, ())}:
            terms = Add.make_args(self.squares.powers[EULER, ()])
        return tell_scalar(page, terms, shape.variable, (square.precision, square.centre, square.log_height))

    def _matrix_square(self, conditional: MatrixConditional) -> Completed:
        if (
            conditional.found is not None
            and conditional.found.read is not None
            and isinstance(conditional.law, OfDefinite)
        ):
            self.tell_kernel()
            sentence = ["A quadratic form is a trace, so the terms of the exponent gather into one:"]
            self.add("Trace form", sentence, self.equation(conditional.found.read, conditional.law.trace_at(self.x)))
        if conditional.found is not None and conditional.found.square and isinstance(conditional.law, MatrixNormal):
            self.tell_kernel()
            return tell_matrix(self.page, self.x, conditional.found, conditional.law)
        if conditional.found is None or conditional.found.square is None or not isinstance(conditional.law, MvNormal):
            return Completed()
        self.tell_kernel()
        exponent = Add(*(-term / 2 for term in Add.make_args(conditional.found.read)))
        return tell_vector(self.page, exponent, self.x, conditional.found.square)

    def _named(self, law: Distribution, told: Completed) -> ToldLaw:
        x, lines = self.x, []
        sentence: list[Any] = ["This is the kernel of "]
        against: dict[Basic, Maths] = {}
        if isinstance(law, Truncated):
            self.tell_kernel()
        elif not self.is_kernel_told:
            opening, kernel = self.opening()
            if isinstance(law, Dirichlet):  # Πᵢ θ[zᵢ] must be gathered by category to be recognised.
                powers = written(
                    Kernel.of(self.page.shown(law).density(x), self.scope).split(x)[0].unconstrained(), self.scope
                )
                kernel = updated(kernel, run=(*kernel.run, ("∝", powers)))
            sentence, lines, against = [*opening, ". That leaves the kernel of "], [kernel], {self.pdf: self.source}
        self.page.short_forms |= told.short_forms
        full = law.map(self._tidied).specific()
        short = law.map(lambda part: told.short_forms.get(part, part)) if told.short_forms else self._shortened(law)
        left, shown = given_as(self.pdf), short
        # A family's density in too many dimensions to integrate need only be proportional to the kernel.
        reference = UpToConstant(self.source) if is_matrix(x) else self.normalised()
        if isinstance(short, Transformed) and not short.discrete:
            subject = swapped(short.inverse, {short.variable: x})
            left, shown, reference = given_as(self.pdf, subject), short.base, reference / Abs(subject.diff(x))
            sentence += [family_phrase(shown), " for ", subject]
        else:
            sentence.append(family_phrase(shown))
        sentence += [CONVENTIONS[shown.family]] if shown.family in CONVENTIONS else []
        lines.append(self.equation(left, shown, relation="~"))
        if isinstance(short, Truncated):
            sentence.append(", whose density is divided by the probability of the range that is kept")
            formula = divided(short.base.density(x), self._tidied(short.normaliser))
            lines.append(self.equation(self.pdf, formula, domain=self.domain))
            against[self.pdf] = reference
        against[left] = reference
        # A sum of squares about a centre is plainly not negative, which the rules could not see.
        needs = convergence_of(self.conditional, self.page.about_centres)
        self.add("Recognise the family", [*sentence, ":"], *lines, against=against, conditions=needs)
        told = told if short.family == "Normal" else Completed()
        return ToldLaw(self.pdf, density_of(full, x), self.ends, short, told.other_centres, peak=told.peak)

    def _restricted(self, law: Truncated) -> ToldLaw:
        """A law whose range is picked by what is given."""
        left, law = given_as(self.pdf), law.map(self._tidied)
        opening, kernel = self.opening()
        sentence = [*opening, ". What is given only sets its range, so this is ", family_phrase(law), ":"]
        against = {self.pdf: self.source, left: self.normalised()}
        self.add("Recognise the family", sentence, kernel, self.equation(left, law, relation="~"), against=against)
        return ToldLaw(self.pdf, density_of(law, self.x), self.ends, law)

    def _tidied(self, expression: Basic) -> Basic:
        return termwise(polished(self.page.about_centres(self.scope.facts.refine(expression))))

    def _shortened(self, law: Distribution) -> Distribution:
        """With names such as aₙ and bₙ for a family's constant parameters, where one of them is long."""
        page, values = self.page, law.parameters.values()
        constants = [v for v in values if isinstance(v, Expr) and not v.is_Atom and not self.scope.varies(v)]
        is_long = any(cost(page.abridged(value)) > LONGEST_PARAMETER for value in constants)
        # A Student scale is a root, which is best shown squared.
        is_member = self.plates and not (page.owner and isinstance(law, OfDefinite))
        if not (isinstance(law, Family) and is_long) or is_member or isinstance(law, (StudentT, MvStudentT)):
            return law.map(self._tidied).specific()
        for role, value in law.parameters.items():
            if value in constants and not getattr(value, "is_symbol", False):
                sign = {"positive": True} if not is_matrix(value) and self.scope.facts.positive(value) else {}
                name_parameter(page, value, role, self.conditional.unknown.prior, **sign)
        return law.map(lambda part: page.short_forms.get(part) or self._tidied(part))
