"""A kernel that the rules took in pieces: atoms, terms of a mixture, or ranges between kinks."""

from __future__ import annotations

from itertools import combinations
from typing import Any

from sympy import Add, And, Basic, Expr

from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import Alternatives, dimensions
from symbayes.calculus.products import polished
from symbayes.calculus.solve import Piece
from symbayes.calculus.steps import Ratio
from symbayes.check.declared import total
from symbayes.explain.kernels import (
    domain_of,
    sum_of,
    written,
)
from symbayes.explain.local import KernelStory, divided
from symbayes.explain.page import given_as, listed, strongest
from symbayes.explain.told import ToldLaw, convergence_of
from symbayes.families import Bernoulli, Distribution, Finite, Mixture
from symbayes.special import cases

MOST_LISTED_PIECES = 8


def tell_pieces(story: KernelStory) -> ToldLaw:
    conditional, page, x = story.conditional, story.page, story.x
    groups: dict[Any, list[Piece]] = {}
    for piece in conditional.solved:
        part = piece.part
        # The same term may arise twice, as it does from the two roots of a square.
        form = frozenset(part.kernel.powers.items()), part.kernel.constraints, part.kernel.sign, part.upper
        groups.setdefault((part.lower, part.is_point or form), []).append(piece)
    if not 1 < len(groups) <= MOST_LISTED_PIECES:
        story.tell_kernel()
        return story.integrated(None)
    if by_case := _by_case(story):
        return by_case
    lines, against, masses = [], {}, {}
    is_from_zero = list(groups) == [(value, True) for value in range(len(groups))]
    for number, (first, *others) in enumerate(groups.values(), 0 if is_from_zero else 1):
        mass = page.symbol(f"c_{number}", f"d_{number}", f"C_{number}", plates=story.plates)
        masses[mass] = value = Add(*(_mass(story, piece) for piece in (first, *others)))
        part = first.part
        if part.is_point:
            # A point that may be another, or lie in a range of counts, has only a share of the kernel there.
            is_apart = all((part.lower - at).is_Number if kind is True else not x.is_integer for at, kind in groups)
            against[mass] = total(story.restricted, x, part.lower, part.lower) if is_apart else value
            lines.append(story.equation(mass, value))
        else:
            own = part.kernel.collapsed(part.scope) / story.constant
            body = cases(
                ((1 + len(others)) * written(own, part.scope), And(*_open(story, first.part.kernel))), (0, True)
            )
            against[mass] = total(body, x, part.lower, part.upper)
            lines.append(story.equation(mass, against[mass], *([] if dimensions(value) else [value])))
            if first.normaliser.constraints and _open(story, first.normaliser):
                lines[-1], against[mass] = (
                    story.equation(mass, value),
                    cases((against[mass], part.lower <= part.upper), (0, True)),
                )
    firsts = [pieces[0] for pieces in groups.values()]
    story.add(
        "Split the kernel" if story.is_kernel_told else "Possible values",
        _how_split(story, firsts, list(masses)),
        *lines,
        against=against,
        conditions=convergence_of(conditional),
    )
    for mass, value in masses.items():
        page.settle(mass, value)
    return _recombined(story, firsts, list(masses))


def _by_case(story: KernelStory) -> ToldLaw | None:
    """Where what is given leaves just one piece, as it does of a censored value, no weights are needed."""
    pieces, facts, left = story.conditional.solved, story.scope.facts, given_as(story.pdf)
    tests = [_open(story, piece.normaliser) for piece in pieces]
    is_apart = all(facts.assuming(*one).holds(And(*other)) is False for one, other in combinations(tests, 2))
    if not (all(tests) and is_apart and all(piece.law is not None for piece in pieces)):
        return None
    lines = []
    for piece, test in zip(pieces, tests, strict=True):
        assert piece.law is not None
        law = piece.law.map(lambda part, test=test: polished(facts.assuming(*test).refine(part)))  # type: ignore[misc]
        lines.append(story.equation(left, law.specific(), relation="~", domain=tuple(strongest(test))))
    sentence = ["What is given leaves only one piece of the kernel, so the law is one of these:"]
    story.add("Recognise the family", sentence, *lines, against={left: story.normalised()})
    return ToldLaw(story.pdf, story.restricted / Add(*(_mass(story, piece) for piece in pieces)), story.ends)


def _open(story: KernelStory, kernel: Kernel) -> list[Basic]:
    return [c for c in domain_of(kernel) if not story.scope.facts.holds(c)]


def _mass(story: KernelStory, piece: Piece) -> Expr:
    plated = Kernel(
        constraints=tuple(c for c in piece.normaliser.constraints if c[1] and c not in story.constant.constraints)
    )
    return plated.expression(story.scope) * cases(
        (story.share(piece.normaliser), And(*_open(story, piece.normaliser))), (0, True)
    )


def _how_split(story: KernelStory, pieces: list[Piece], masses: list[Basic]) -> list[Any]:
    x, points = story.x, [piece.part.lower for piece in pieces if piece.part.is_point]
    weights = [mass for mass, piece in zip(masses, pieces, strict=True) if piece.part.is_point]
    if len(points) == len(pieces):
        return [x, " can only be ", *listed(points, "or"), ". Up to a common factor, their weights are:"]
    if points:
        atoms = [*listed(points), " the weight" + "s" * (len(points) > 1) + " ", *listed(weights)]
        return ["The kernel gives ", *atoms, ". Integrate the rest of it:"]
    if any(isinstance(base, Alternatives) for base, _ in story.kernel.powers):
        return ["The kernel is a sum of ", str(len(pieces)), " terms. Integrate each one:"]
    if len({(piece.part.lower, piece.part.upper) for piece in pieces}) > 1:
        return ["Cut the range of ", x, " where the kernel changes its form, and integrate each piece:"]
    return ["Multiply the kernel out, and integrate each term:"]


def _recombined(story: KernelStory, pieces: list[Piece], masses: list[Basic]) -> ToldLaw:
    page, whole, reference = story.page, sum_of(masses), story.normalised()
    density = story.restricted / Add(*masses)
    if not all(p.law is not None and p.normaliser.sign > 0 and not _open(story, p.normaliser) for p in pieces):
        line = story.equation(story.pdf, divided(story.formula, whole), domain=story.domain)
        story.add("Normalise", ["Divide by the total:"], line, against={story.pdf: reference})
        return ToldLaw(story.pdf, density, story.ends)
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
    left = given_as(story.pdf)
    story.add("Updated weights", sentence, story.equation(left, law, relation="~"), against={left: reference})
    return ToldLaw(story.pdf, density, story.ends, law)
