"""One conditional of a trace, told: its kernel, how that is recognised or integrated, and its law."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sympy import Abs, Add, And, Basic, Expr, Function, Max, Min, Mul, S, Sum, oo

from symbayes.algebra import cost, tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.conditions import positive
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.laws import truncated_by_case
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.nodes import Alternatives, dimensions
from symbayes.calculus.products import polished
from symbayes.calculus.recognisers.continuous import is_gaussian
from symbayes.calculus.solve import Grade, Piece
from symbayes.calculus.steps import Equation, Factors, Maths, Pdf, Ratio
from symbayes.check.checks import UpToConstant
from symbayes.check.declared import density_of, indices_in, swapped, total, whole_of
from symbayes.explain.kernels import (
    Range,
    between,
    closed_form,
    domain_of,
    gathered,
    squares_kept,
    sum_of,
    termwise,
    uncancelled,
    written,
)
from symbayes.explain.page import Page, given_as, listed
from symbayes.explain.squares import Told, tell_matrix, tell_scalar, tell_vector
from symbayes.explain.wording import CONVENTIONS, INTEGRALS, family_phrase
from symbayes.families import Bernoulli, Distribution, Family, Finite, Mixture, StudentT, Transformed, Truncated
from symbayes.families.multivariate_elliptical import MvNormal, MvStudentT
from symbayes.families.multivariate_matrix import MatrixNormal
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special import Plate, cases
from symbayes.special.matrices import is_matrix

MOST_LISTED_PIECES, LONGEST_PARAMETER = 8, 8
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


def convergence_of(conditional: Conditional) -> list[Basic]:
    facts = conditional.outer.facts

    def decisive(factor: Expr) -> Expr:
        """A sum of positive terms is positive unless it has none."""
        if isinstance(factor, Sum) and len(factor.limits) == 1 and facts.positive(factor.function):
            factor = Plate(*factor.limits[0]).size
        return S.One if facts.positive(factor) else factor

    gaps = [Mul(*map(decisive, Mul.make_args(tidy(gap)))) for gap in conditional.convergence]
    matrices = [rule for rule in conditional.propriety() if rule.relation == "positive definite"]
    return [*(polished(positive(gap)) for gap in gaps if not conditional.outer.varies(gap)), *matrices]


def name_parameter(page: Page, value: Basic, role: str, prior: Distribution | None, **traits: Any) -> Basic:
    """Names an updated parameter after the prior's own, where that is a letter."""
    if value not in page.short_forms:
        before = prior.parameters.get(role) if prior else None
        is_letter = getattr(before, "is_symbol", False) and before not in page.graph.random
        stems = _MATRIX_STEMS if is_matrix(value) else _STEMS
        stem = str(before).rstrip("_0123456789") if is_letter else stems.get(role, role)
        traits |= {"definite": True} if is_matrix(value) and value.shape[1] != 1 and role != "mean" else {}
        page.short_forms[value] = page.name(
            termwise(polished(value)), f"{stem}_{page.subscript}", f"{stem}_2", **traits
        )
    return page.short_forms[value]


class ConditionalStory:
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
        self.formula = written(self.kernel, self.scope)
        has_atoms = any(piece.part.is_point for piece in conditional.solved)
        limits = between(self.x, self.ends, has_atoms) if not is_matrix(self.x) else ()
        others = [
            c for c in domain_of(self.kernel) if not (limits and _is_bound(c, self.x) and len(conditional.solved) > 1)
        ]
        self.domain = (*limits, *others)
        self.is_kernel_told = False
        self.restricted = cases((self.formula, And(*self.domain)), (0, True))

    def told(self) -> ToldLaw:
        conditional = self.conditional
        if isinstance(conditional, MatrixConditional):
            return self._named(conditional.law, self._matrix_square(conditional))
        if (law := truncated_by_case(conditional.solved)) is not None:
            return self._restricted(law)
        piece, *others = conditional.solved
        told = Told() if others else self._rearranged(piece)
        if not others and piece.law is not None:
            return self._named(piece.law, told)
        # Where the unknown can take only a few values, their weights say all that the kernel would.
        if not (others and len(others) < MOST_LISTED_PIECES and all(each.part.is_point for each in conditional.solved)):
            self._tell_kernel()
        if is_standing(conditional):
            self.page.standing.add(self.page.shown(self.x))
        return self._split() if others else self._integrated(piece)

    def _add(self, title: str, sentence: Sequence[Any], *equations: Equation, **options: Any) -> None:
        self.page.add(title, sentence, *equations, **{"brief": self.brief, **options})

    def _equation(self, left: Basic, *sides: Any, **options: Any) -> Equation:
        return Equation.of(left, *sides, plates=self.plates, **options)

    def _kernel(self) -> tuple[list[Any], Equation]:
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
        sides = sides[:1] if self._is_gaussian else sides
        return sentence, self._equation(self.pdf, *sides, relation="∝", domain=self.domain)

    @cached_property
    def squares(self) -> Kernel | None:
        """The kernel with its sums of squares left whole, where it has any that `formula` multiplies out."""
        local = self.conditional.local
        if len(self.conditional.solved) != 1 or (kept := squares_kept(local, [self.x], self.scope)) == local:
            return None
        return kept.collapsed(self.scope).split(self.x)[0].unconstrained()

    @property
    def _is_gaussian(self) -> bool:
        match = self.conditional.solved[0].match
        return is_matrix(self.x) or bool(match and match.square and not match.changes)

    def _tell_kernel(self) -> None:
        if not self.is_kernel_told:
            sentence, equation = self._kernel()
            self._add("Kernel", [*sentence, ":"], equation, against={self.pdf: self.source})

    def _normalised(self) -> Expr:
        """The density by numerical integration of the kernel."""
        return self.restricted / total(self.restricted, self.x, *self.ends)

    def _rearranged(self, piece: Piece) -> Told:
        """Any changes of variable, and then the square."""
        shape, page = piece.shape, self.page
        if shape is None or piece.match is None:
            return Told()
        definition = self.x
        for change in piece.match.changes:
            definition = swapped(change.definition, {shape.variable: definition})
            shape = change.shape
        # One substitution stands for a run of them, and a reflection that names no law is not worth a step.
        if piece.match.changes and (definition != -self.x or piece.law is not None or is_gaussian(shape)):
            self._tell_kernel()
            u = page.stand_ins[shape.variable] = page.name(definition, "u", "w", "t")
            kernel, _ = gathered(shape.kernel, shape.variable, shape.scope)
            density = Pdf("pi", [u], self.pdf.given)
            domain = between(u, (shape.lower, shape.upper))
            self._add(
                "Change of variable",
                ["The kernel is simpler in ", u, ". Substitute, and multiply by the Jacobian:"],
                self._equation(density, written(kernel, shape.scope), relation="∝", domain=domain),
                against={density: self.restricted / Abs(definition.diff(self.x))},
                varied=[self.x],
            )
        if (square := piece.match.square) is None:
            return Told()
        if len(uncancelled(shape.terms)) == 1:
            return Told()
        self._tell_kernel()
        terms = shape.terms
        if self.squares is not None and self._is_gaussian and set(self.squares.powers) == {(EULER, ())}:
            terms = Add.make_args(self.squares.powers[EULER, ()])
        return tell_scalar(page, terms, shape.variable, (square.precision, square.centre, square.log_height))

    def _matrix_square(self, conditional: MatrixConditional) -> Told:
        if (
            conditional.found is not None
            and conditional.found.read is not None
            and isinstance(conditional.law, OfDefinite)
        ):
            self._tell_kernel()
            sentence = ["A quadratic form is a trace, so the terms of the exponent gather into one:"]
            self._add("Trace form", sentence, self._equation(conditional.found.read, conditional.law.trace_at(self.x)))
        if conditional.found is not None and conditional.found.square and isinstance(conditional.law, MatrixNormal):
            self._tell_kernel()
            return tell_matrix(self.page, self.x, conditional.found, conditional.law)
        if conditional.found is None or conditional.found.square is None or not isinstance(conditional.law, MvNormal):
            return Told()
        self._tell_kernel()
        exponent = Add(*(-term / 2 for term in Add.make_args(conditional.found.read)))
        return tell_vector(self.page, exponent, self.x, conditional.found.square)

    def _named(self, law: Distribution, told: Told) -> ToldLaw:
        x, lines = self.x, []
        sentence: list[Any] = ["This is the kernel of "]
        against: dict[Basic, Maths] = {}
        if isinstance(law, Truncated):
            self._tell_kernel()
        elif not self.is_kernel_told:
            opening, kernel = self._kernel()
            sentence, lines, against = [*opening, ". That leaves the kernel of "], [kernel], {self.pdf: self.source}
        self.page.short_forms |= told.short_forms
        full = law.map(self._tidied).specific()
        short = law.map(lambda part: told.short_forms.get(part, part)) if told.short_forms else self._shortened(law)
        left, shown = given_as(self.pdf), short
        # A family's density in too many dimensions to integrate need only be proportional to the kernel.
        reference = UpToConstant(self.source) if is_matrix(x) else self._normalised()
        if isinstance(short, Transformed) and not short.discrete:
            subject = swapped(short.inverse, {short.variable: x})
            left, shown, reference = given_as(self.pdf, subject), short.base, reference / Abs(subject.diff(x))
            sentence += [family_phrase(shown), " for ", subject]
        else:
            sentence.append(family_phrase(shown))
        sentence += [CONVENTIONS[shown.family]] if shown.family in CONVENTIONS else []
        lines.append(self._equation(left, shown, relation="~"))
        if isinstance(short, Truncated):
            sentence.append(", whose density is divided by the probability of the range that is kept")
            formula = _divided(short.base.density(x), self._tidied(short.normaliser))
            lines.append(self._equation(self.pdf, formula, domain=self.domain))
            against[self.pdf] = reference
        against[left] = reference
        needs = convergence_of(self.conditional)
        self._add("Recognise the family", [*sentence, ":"], *lines, against=against, conditions=needs)
        told = told if short.family == "Normal" else Told()
        return ToldLaw(self.pdf, density_of(full, x), self.ends, short, told.other_centres, peak=told.peak)

    def _restricted(self, law: Truncated) -> ToldLaw:
        """A law whose range is picked by what is given."""
        left, law = given_as(self.pdf), law.map(self._tidied)
        opening, kernel = self._kernel()
        sentence = [*opening, ". What is given only sets its range, so this is ", family_phrase(law), ":"]
        against = {self.pdf: self.source, left: self._normalised()}
        self._add("Recognise the family", sentence, kernel, self._equation(left, law, relation="~"), against=against)
        return ToldLaw(self.pdf, density_of(law, self.x), self.ends, law)

    def _tidied(self, expression: Basic) -> Basic:
        return termwise(polished(self.scope.facts.refine(expression)))

    def _shortened(self, law: Distribution) -> Distribution:
        """With names such as aₙ and bₙ for a family's constant parameters, where one of them is long."""
        page, values = self.page, law.parameters.values()
        constants = [v for v in values if isinstance(v, Expr) and not v.is_Atom and not self.scope.varies(v)]
        is_long = any(cost(page.abridged(value)) > LONGEST_PARAMETER for value in constants)
        # A Student scale is a root, which is best shown squared.
        if not (isinstance(law, Family) and is_long) or self.plates or isinstance(law, (StudentT, MvStudentT)):
            return law.map(self._tidied).specific()
        for role, value in law.parameters.items():
            if value in constants and not getattr(value, "is_symbol", False):
                sign = {"positive": True} if not is_matrix(value) and self.scope.facts.positive(value) else {}
                name_parameter(page, value, role, self.conditional.unknown.prior, **sign)
        return law.map(lambda part: page.short_forms.get(part) or self._tidied(part))

    def _share(self, normaliser: Kernel) -> Expr:
        """An integral of the conditional's factors, less those that the displayed kernel leaves out."""
        return closed_form(normaliser.collapsed(self.scope) / self.constant, self.scope)

    def _integrated(self, piece: Piece | None) -> ToldLaw:
        x, page, conditional = self.x, self.page, self.conditional
        is_plain = len(self.domain) < 3 and not self.kernel.constraints
        integral = total(self.formula if is_plain else self.restricted, x, *self.ends)
        noun = "sum" if x.is_integer else "integral"
        if piece is not None and piece.grade >= Grade.FINITE_SUM and piece.match is None:
            sentence = [f"No named family has this kernel, and its {noun} over ", x, " stays as it is:"]
            value = integral
        else:
            value = self._share(conditional.normaliser)
            means = INTEGRALS.get(piece.match.rule if piece and piece.match else "", "found term by term")
            sentence = [f"No named family has this kernel, but its {noun} over ", x, f" is {means}:"]
        area = page.symbol("Z", "Z_1", plates=self.plates, positive=True)
        lines = (
            self._equation(area, integral, value),
            self._equation(self.pdf, _divided(self.formula, area), domain=self.domain),
        )
        against = {area: integral, self.pdf: self._normalised()}
        self._add("Normalise", sentence, *lines, against=against, conditions=convergence_of(conditional))
        page.settle(area, value)
        if value.is_Add and not (self.plates or self.scope.varies(value)) and value.atoms(Function):
            page.areas[value] = area
        return ToldLaw(self.pdf, self.restricted / value, self.ends)

    def _split(self) -> ToldLaw:
        conditional, page, x = self.conditional, self.page, self.x
        groups: dict[Any, list[Piece]] = {}
        for piece in conditional.solved:
            part = piece.part
            # The same term may arise twice, as it does from the two roots of a square.
            form = frozenset(part.kernel.powers.items()), part.kernel.constraints, part.kernel.sign, part.upper
            groups.setdefault((part.lower, part.is_point or form), []).append(piece)
        if not 1 < len(groups) <= MOST_LISTED_PIECES:
            self._tell_kernel()
            return self._integrated(None)
        lines, against, masses = [], {}, {}
        for number, (first, *others) in enumerate(groups.values(), 1):
            mass = page.symbol(f"c_{number}", f"d_{number}", f"C_{number}", plates=self.plates)
            masses[mass] = value = Add(*(self._mass(piece) for piece in (first, *others)))
            part = first.part
            if part.is_point:
                # A point that may be another, or lie in a range of counts, has only a share of the kernel there.
                is_apart = all((part.lower - at).is_Number if kind is True else not x.is_integer for at, kind in groups)
                against[mass] = total(self.restricted, x, part.lower, part.lower) if is_apart else value
                lines.append(self._equation(mass, value))
            else:
                own = part.kernel.collapsed(part.scope) / self.constant
                body = cases(
                    ((1 + len(others)) * written(own, part.scope), And(*self._open(first.part.kernel))), (0, True)
                )
                against[mass] = total(body, x, part.lower, part.upper)
                lines.append(self._equation(mass, against[mass], *([] if dimensions(value) else [value])))
                if first.normaliser.constraints and self._open(first.normaliser):
                    lines[-1], against[mass] = (
                        self._equation(mass, value),
                        cases((against[mass], part.lower <= part.upper), (0, True)),
                    )
        firsts = [pieces[0] for pieces in groups.values()]
        self._add(
            "Split the kernel" if self.is_kernel_told else "Possible values",
            self._how_split(firsts, list(masses)),
            *lines,
            against=against,
            conditions=convergence_of(conditional),
        )
        for mass, value in masses.items():
            page.settle(mass, value)
        return self._recombined(firsts, list(masses))

    def _open(self, kernel: Kernel) -> list[Basic]:
        return [c for c in domain_of(kernel) if not self.scope.facts.holds(c)]

    def _mass(self, piece: Piece) -> Expr:
        plated = Kernel(
            constraints=tuple(c for c in piece.normaliser.constraints if c[1] and c not in self.constant.constraints)
        )
        return plated.expression(self.scope) * cases(
            (self._share(piece.normaliser), And(*self._open(piece.normaliser))), (0, True)
        )

    def _how_split(self, pieces: list[Piece], masses: list[Basic]) -> list[Any]:
        x, points = self.x, [piece.part.lower for piece in pieces if piece.part.is_point]
        weights = [mass for mass, piece in zip(masses, pieces, strict=True) if piece.part.is_point]
        if len(points) == len(pieces):
            return [x, " can only be ", *listed(points, "or"), ". Up to a common factor, their weights are:"]
        if points:
            atoms = [*listed(points), " the weight" + "s" * (len(points) > 1) + " ", *listed(weights)]
            return ["The kernel gives ", *atoms, ". Integrate the rest of it:"]
        if any(isinstance(base, Alternatives) for base, _ in self.kernel.powers):
            return ["The kernel is a sum of ", str(len(pieces)), " terms. Integrate each one:"]
        if len({(piece.part.lower, piece.part.upper) for piece in pieces}) > 1:
            return ["Cut the range of ", x, " where the kernel changes its form, and integrate each piece:"]
        return ["Multiply the kernel out, and integrate each term:"]

    def _recombined(self, pieces: list[Piece], masses: list[Basic]) -> ToldLaw:
        page, whole, reference = self.page, sum_of(masses), self._normalised()
        density = self.restricted / Add(*masses)
        if not all(p.law is not None and p.normaliser.sign > 0 and not self._open(p.normaliser) for p in pieces):
            line = self._equation(self.pdf, _divided(self.formula, whole), domain=self.domain)
            self._add("Normalise", ["Divide by the total:"], line, against={self.pdf: reference})
            return ToldLaw(self.pdf, density, self.ends)
        values = [piece.part.lower for piece in pieces if piece.part.is_point]
        sentence = ["Each part's share of the total is its updated weight:"]
        law: Distribution
        if set(values) == {0, 1} and len(pieces) == 2:
            law = Bernoulli.of(p=masses[values.index(1)] / Add(*masses))
        else:
            stem = next((s for s in "wpq" if not {s, f"{s}1"} & page.graph.symbols.keys()), "omega")
            weights = [page.name(Ratio(mass, whole), f"{stem}_{k}", positive=True) for k, mass in enumerate(masses, 1)]
            laws = [piece.law.map(polished).specific() for piece in pieces if piece.law is not None]
            is_finite = len(values) == len(pieces)
            law = Finite.of(values=values, probs=weights) if is_finite else Mixture.of(weights=weights, components=laws)
        left = given_as(self.pdf)
        self._add("Updated weights", sentence, self._equation(left, law, relation="~"), against={left: reference})
        return ToldLaw(self.pdf, density, self.ends, law)


def _divided(kernel: Basic, area: Basic) -> Basic:
    """(1/Z) k, which stacks no fraction on another."""
    return Ratio(kernel, area) if kernel.is_Atom else Factors(Ratio(1, area), kernel)


def _is_bound(condition: Basic, variable: Basic) -> bool:
    return condition.is_Relational and condition.rel_op[0] in "<>" and variable in condition.args
