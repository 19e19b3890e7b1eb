"""One unknown, integrated out: its law given the unknowns that are left, and what it leaves behind."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from sympy import Add, Basic, Expr, S, Sum

from symbayes.algebra import coefficients, tidy
from symbayes.calculus.conditions import positive
from symbayes.calculus.existence import added, unguarded
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.factors.inflation import gathered
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.laws import law_of_pieces
from symbayes.calculus.measure import Measure
from symbayes.calculus.nodes import Alternatives, dimensions
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade, Known, Piece, Solver
from symbayes.calculus.sums import opened
from symbayes.families import Distribution, Family, Mixture
from symbayes.special import Mean, Requirement, free, is_infinite, mul, nodes


@dataclass(frozen=True)
class Conditional:
    """The `Rewrite` of an unknown's factors to their integral. Their ratio is its law, given the unknowns left."""

    unknown: Unknown
    local: Kernel
    """Every factor that mentions the unknown, written in its `variable`, without its own plates."""
    outer: Scope
    """What was known before the integral."""
    solved: tuple[Piece, ...] = ()
    """Empty where nothing observed depends on the unknown, so that its prior stands."""
    known_normaliser: Kernel | None = None

    substeps = ()

    @property
    def rule(self) -> str:
        matches = (
            piece.match.rule if piece.match else "point" if piece.part.is_point else "integral" for piece in self.solved
        )
        return " + ".join(dict.fromkeys(matches)) or "prior"

    @property
    def before(self) -> Kernel:
        return self.local

    @property
    def after(self) -> Kernel:
        return self.normaliser

    @property
    def conditions(self) -> list[Basic]:
        return list(map(positive, self.convergence))

    @property
    def variable(self) -> Basic:
        return self.unknown.variable

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return self.solved or tuple(Solver(self.variable).pieces(self.local, self.outer))

    @property
    def grade(self) -> Grade:
        worst = max((piece.grade for piece in self.solved), default=Grade.NAMED)
        is_split = len(self.solved) > 1 and not all(piece.part.is_point for piece in self.solved)
        return max(worst, Grade.CLOSED) if is_split else worst

    @cached_property
    def normaliser(self) -> Kernel:
        """The integral of `local`."""
        if self.known_normaliser is not None:
            return self.known_normaliser
        kernels = [piece.normaliser for piece in self.solved]
        if len(kernels) == 1:
            return kernels[0]
        shared, rests = Kernel.factored(kernels)
        total = Alternatives(*(rest.expression(self.outer) for rest in rests))
        return shared * Kernel.of(total, self.outer)

    @property
    def message(self) -> Kernel:
        """What integrating out every member leaves to the other unknowns."""
        return gathered(self.normaliser.within(self.unknown.plates), self.outer)

    @cached_property
    def convergence(self) -> dict[Expr, Piece]:
        """What must be positive for the integral to be finite, with the piece that needs it."""
        return {gap: piece for piece in self.solved for gap in piece.convergence}

    @cached_property
    def scope(self) -> Scope:
        return self.outer.assuming(*self.conditions, *self.normaliser.conditions)

    @cached_property
    def named(self) -> Distribution | None:
        """The law, where it is one family, perhaps truncated or transformed."""
        if self.solved:
            return self.solved[0].law if len(self.solved) == 1 else None
        prior = self.unknown.prior
        return prior if prior is not None and prior.normalised and not isinstance(prior, Mixture) else None

    @property
    def is_plain(self) -> bool:
        """Whether the law is a family as declared, whose moments are simple functions of its parameters."""
        return isinstance(self.named, Family) and self.named.atoms() is None

    @cached_property
    def measure(self) -> Measure:
        law = self.named
        usable = law is not None and law.atoms() is None and (law.continuous or law.on_integers)
        known = Known(law, self.local.powers, self.normaliser.unconstrained()) if law is not None and usable else None
        numeric = all(piece.grade is Grade.NUMERIC and piece.law is None for piece in self.solved) and bool(self.solved)
        return Measure(Solver(self.variable, known), self.local, self.normaliser, self.scope, numeric)

    @cached_property
    def law(self) -> Distribution:
        prior = self.unknown.prior
        if not self.solved and prior is not None and prior.normalised:
            return prior
        return self.named or law_of_pieces(self.measure, list(self.pieces), prior)

    @cached_property
    def parents(self) -> frozenset[Basic]:
        """The unknowns that the law depends on."""
        return (self.local.symbols | self.normaliser.symbols) & self.outer.unknowns - {
            self.variable,
            self.unknown.symbol,
        }

    def _polynomial(self, weight: Expr) -> list[Expr] | None:
        """Its coefficients. One sum of squares is left shut: term by term, it keeps the form that it was written in."""
        x = self.variable
        if self.unknown.plates or not any(isinstance(node, (Sum, Mean)) and x in free(node) for node in nodes(weight)):
            return coefficients(weight, x)
        found = coefficients(opened(weight, x, self.scope.including(x)), x)
        return None if found and found[2:] and isinstance(weight, Sum) else found

    def average(self, weight: Expr) -> Expr:
        """E(weight), for a weight written in `variable`."""
        if self.named is not None and (found := self._polynomial(weight)):
            moments = [
                S.Zero if c == 0 else self.named.mean() if k == 1 else self.named.moment(k) for k, c in enumerate(found)
            ]
            if not any(map(dimensions, moments)):
                *lower, top = (mul(c, tidy(self.scope.facts.refine(m))) for c, m in zip(found, moments, strict=True))
                if 0 not in self.scope.facts.signs(found[-1]):
                    # The highest power diverges first, and outgrows the others.
                    lower = [unguarded(term, self.scope)[0] for term in lower]
                return added([*lower, top], self.scope)
        others = Add(*(term for term in Add.make_args(weight) if self.variable not in free(term)))
        if self.unknown.plates and self.grade is Grade.NUMERIC and free(others) and weight.is_Add:
            # Inside this member's integral, those of the other members would nest.
            return added([others, self.measure.average(weight - others)], self.scope)
        return self.measure.average(weight)

    def propriety(self) -> list[Requirement]:
        """The conditions on constants and data under which the integral is finite."""
        found = []
        for gap, piece in self.convergence.items():
            if not self.outer.varies(gap):
                rule = positive(gap)
                message = f"the posterior is improper unless {rule}: {divergence(self.unknown, piece, gap)}"
                sides = (gap, S.Zero) if rule in (S.true, S.false) else rule.args
                found.append(
                    Requirement(sides[0], ">", sides[1], message, error="ImproperPosteriorError").within(
                        self.unknown.plates
                    )
                )
        return found


def divergence(unknown: Unknown, piece: Piece, gap: Expr) -> str:
    """Where the piece's integral diverges when the gap is not positive."""
    part, ends = piece.part, []
    if piece.shape is not None:
        first, last, _ = piece.shape.at_ends()
        ends = [
            end
            for line, end in ((first, part.lower), (last, part.upper))
            if line.exponent != 0 and tidy(line.exponent + 1 - gap) == 0
        ]
    ends = ends or [end for end in (part.lower, part.upper) if is_infinite(end)] or [part.lower, part.upper]
    return f"its integral over {unknown} diverges towards {' or '.join(map(str, ends))}"
