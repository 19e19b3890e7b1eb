"""Integrates the unknowns out one at a time, the easiest first. What results is a chain of conditional laws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

from sympy import Basic, Expr, Integral, Max, Min, Piecewise, S, Sum, log

from symbayes.calculus.inversion import levelling
from symbayes.calculus.kernel import Kernel
from symbayes.calculus.link import Link, Unknown, divergence
from symbayes.calculus.matrices.links import matrix_link
from symbayes.calculus.nodes import Dirac, dimensions, ranges, relation
from symbayes.calculus.parts import MOST_PARTS, Unsolvable
from symbayes.calculus.plates import localised, spans_plate_of
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade, Known, Piece, Solver
from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.families import Mixture
from symbayes.special import free, nodes, replace
from symbayes.special.matrices import is_matrix

MOST_DIMENSIONS = 3


@dataclass(frozen=True)
class Chain:
    """A joint law as a product of links. Each link's law depends only on the unknowns of later ones."""

    links: tuple[Link, ...]
    remainder: Kernel
    """The integral over all the unknowns."""
    scope: Scope
    abbreviations: dict[Basic, Expr] = field(default_factory=dict)
    """Constants of an earlier chain that this one knows only by a symbol."""
    kernel: Kernel | None = None
    """What was integrated, where that is a network's density and not the model's."""
    definitions: tuple[tuple[Basic, Expr], ...] = ()
    """The unknowns that a network added, each with its value."""

    def written_out(self, expression: Basic) -> Basic:
        return replace(expression, self.abbreviations)


def eliminate(kernel: Kernel, stages: Sequence[Sequence[Unknown]], scope: Scope, *, proper: bool) -> Chain:
    """Each stage is finished before the next begins; within one, earlier unknowns win ties.

    Where the whole integral is known to be finite, so is each inner one, and no condition needs to be proved.
    """
    links: list[Link] = []
    tried: dict[Basic, Link] = {}
    remaining = [unknown for stage in stages for unknown in stage]
    for stage in stages:
        pending = list(stage)
        while pending:
            link = _easiest(kernel, pending, remaining, scope, tried, proper)
            pending.remove(link.unknown)
            remaining.remove(link.unknown)
            links.append(link)
            kernel = kernel.split(link.unknown.symbol)[1] * link.normaliser.within(link.unknown.plates)
            scope = scope.assuming(*(relation(gap, ">") for gap in link.convergence))
            _check_dimensions(link, links, remaining)
            _check_terms(link, remaining)
    return Chain(tuple(links), kernel, scope)


def _easiest(
    kernel: Kernel,
    pending: list[Unknown],
    remaining: list[Unknown],
    scope: Scope,
    tried: dict[Basic, Link],
    proper: bool,
) -> Link:
    best, refusals = None, []
    for unknown in pending:
        try:
            local, rest = localised(kernel, unknown)
            if spans_plate_of(local, [other for other in remaining if other is not unknown]):
                continue
            _check_solvable(unknown, local, kernel, scope)
            if unknown.symbol not in tried or tried[unknown.symbol].local != local:
                tried[unknown.symbol] = integrated(unknown, local, local_scope(unknown, rest, scope), proper)
        except Unsolvable as refusal:
            refusals.append(str(refusal))
            continue
        # Where only quadrature is left, later unknowns go inside: a child is sharper than its parent.
        if best is None or tried[unknown.symbol].grade < best.grade or best.grade is Grade.NUMERIC:
            best = tried[unknown.symbol]
        if best.grade is Grade.NAMED:
            break
    if best is None:
        reason = refusals[0] if refusals else f"the plates of {', '.join(map(str, pending))} cross"
        raise Unsolvable(f"{reason}; `conditional` still gives each unknown's law given the others")
    return best


def _check_solvable(unknown: Unknown, local: Kernel, whole: Kernel, scope: Scope) -> None:
    """y = z·x cannot be solved for x where z is 0 with some probability."""
    if unknown.variable.is_integer or is_matrix(unknown.node) or not (gaps := _atom_gaps(local)):
        return
    pinned = (free(gap) & scope.unknowns for gap in _atom_gaps(whole))
    with_atoms = frozenset().union(*(symbols for symbols in pinned if len(symbols) == 1))
    facts = scope.facts.assuming(*whole.conditions)
    for factor in (factor for gap in gaps for factor in levelling(gap, unknown.variable, facts)):
        own = free(factor) & scope.unknowns
        if own and (factor.has(Piecewise, Max, Min) or all(symbol.is_integer for symbol in own - with_atoms)):
            raise Unsolvable(f"no rule solves for {unknown} where {factor} may be 0")


def _atom_gaps(kernel: Kernel) -> list[Expr]:
    return [node.args[0] for base, _ in kernel.powers for node in nodes(base) if isinstance(node, Dirac)]


def local_scope(unknown: Unknown, rest: Kernel, scope: Scope) -> Scope:
    return scope.including(unknown.variable).assuming(*rest.conditions, *ranges(unknown.plates))


def integrated(unknown: Unknown, local: Kernel, scope: Scope, proper: bool) -> Link:
    if is_matrix(unknown.node):
        return matrix_link(unknown, local, scope)
    solver = Solver(unknown.variable, _known_prior(unknown))
    pieces = solver.pieces(local, scope)
    if not pieces:
        raise DomainError(f"what is observed is impossible, whatever {unknown} is")
    for piece in pieces:
        if piece.diverges:
            gap = next(gap for gap in piece.convergence if piece.part.scope.facts.at_most(gap, S.Zero))
            raise ImproperPosteriorError(f"the posterior is improper: {divergence(unknown, piece, gap)}")
    pieces = [piece if proper or _is_safe(piece, scope) else solver.numeric(piece.part) for piece in pieces]
    return Link(unknown, local, scope, tuple(pieces))


def _known_prior(unknown: Unknown) -> Known | None:
    """An unknown that only events bear on keeps its prior, truncated."""
    prior = unknown.prior
    if (
        prior is None
        or unknown.density is None
        or not prior.normalised
        or prior.atoms()
        or not (prior.continuous or prior.on_integers)
    ):
        return None
    local, normaliser = unknown.standing()
    return Known(prior, local.powers, normaliser)


def _is_safe(piece: Piece, scope: Scope) -> bool:
    """Whether the formula holds for almost every value of the unknowns that are left."""

    def is_sum_of_squares(gap: Expr) -> bool:
        # A rate that comes from an exponent bounded above cannot be negative, however it has been rearranged.
        return scope.bounded_exponent and not gap.has(log) and piece.match is not None and gap not in _orders(piece)

    open_gaps = [gap for gap in piece.convergence if scope.varies(gap) and not piece.part.scope.facts.nonnegative(gap)]
    return all(map(is_sum_of_squares, open_gaps))


def _orders(piece: Piece) -> set[Expr]:
    """The conditions that come from a power, not from the exponent."""
    shape = piece.shape
    if shape is None:
        return set(piece.convergence)
    exponents = Basic(*(line.exponent for line in shape.lines), *shape.curves.values())
    return set(piece.convergence) if shape.scope.varies(exponents) else set()


def _check_dimensions(link: Link, links: list[Link], remaining: list[Unknown]) -> None:
    if link.grade is not Grade.NUMERIC:
        return
    total = Basic(*(base for base, _ in link.normaliser.powers))
    # Each continuous unknown inside the integral will need one too, bar one that an equation may yet remove.
    inside = sum(not parent.is_integer for parent in link.parents & free(total))
    if dimensions(total) + max(inside - 1, bool(link.parents)) > MOST_DIMENSIONS:
        bound = {variable for node in nodes(total) if isinstance(node, (Integral, Sum)) for variable in node.variables}
        names = [str(other.unknown) for other in links if other.variable in bound] + list(map(str, remaining))
        raise UnsupportedError(
            f"no closed form removes {', '.join(sorted(names))}, and quadrature goes up to "
            f"{MOST_DIMENSIONS} dimensions; "
            "`conditional` gives each unknown's law given the others"
        )


def _check_terms(link: Link, remaining: list[Unknown]) -> None:
    """Mixtures that are tied together multiply out. Counting first makes the refusal quick."""
    scalars = (other for other in remaining if not other.plates and other.symbol in link.parents)
    tied = {str(other): len(other.prior.components) for other in scalars if isinstance(other.prior, Mixture)}
    if len(link.solved) > 1 and len(link.solved) * prod(tied.values()) > MOST_PARTS:
        names = ", ".join((str(link.unknown), *tied))
        raise UnsupportedError(
            f"the joint law of {names} has more than {MOST_PARTS} mixture terms; "
            "`conditional` gives each one's law given the others"
        )
