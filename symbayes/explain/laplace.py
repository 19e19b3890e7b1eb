"""The steps to Laplace's approximation."""

from __future__ import annotations

from dataclasses import replace as updated

from sympy import Basic, MatrixSymbol, S, log, pi

from symbayes.calculus.steps import Equation, Factors, Given, Pdf, Step, Terms
from symbayes.check.declared import declared_joint
from symbayes.check.em import differences
from symbayes.check.points import Sampler
from symbayes.explain.opening import joint_density, tell_model
from symbayes.explain.page import Page, listed
from symbayes.families import Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.inference.laplace import Expansion
from symbayes.special import Element, Stack, free, nodes, replace
from symbayes.special.matrices import add, det, inverse, product

_COORDINATES = {
    "shares": " Its last entry is fixed by the others, and is left out.",
    "symmetric": " Its coordinates are its diagonal, and then the rows below that.",
}


def expansion_steps(expansion: Expansion) -> list[Step]:
    page, joint = Page(Sampler(expansion.graph, expansion.joint.requirements)), expansion.joint
    tell_model(page, joint)
    unknowns = [block.symbol for block in expansion.blocks]
    height = Pdf("ell", unknowns)
    density, whole = joint_density(page, unknowns), declared_joint(joint, expansion.factors)
    page.add(
        "Log kernel",
        ["Take the logarithm of the prior times the likelihood, keeping every constant:"],
        Equation.of(height, log(density), expansion.height),
        against={density: whole, height: log(whole)},
    )
    g, h = page.symbol("g", "G", "s"), page.symbol("H", "J")
    names: dict[Basic, Basic] = {}
    for block in expansion.blocks:
        page.heading("The derivatives in ", block.symbol)
        line = Equation.of(Element(g, block.symbol), _named(page, expansion.gradient[block], names))
        stacked = " Its members are stacked in one vector." * bool(block.plates) + _COORDINATES.get(block.kind, "")
        sentence = ["Let ", line.left, " be the gradient of ", height, " in ", block.symbol, f".{stacked} Then:"]
        page.add("Gradient", sentence, line, against={line.left: differences(expansion.height, block)})
        pairs = {Element(h, *(b.symbol for b in pair)): pair for pair in expansion.hessian if pair[0] == block}
        page.add(
            "Hessian",
            ["Differentiate again in ", *listed(pair[1].symbol for pair in pairs.values()), ", for the Hessian:"],
            *(Equation.of(name, _named(page, expansion.hessian[pair], names)) for name, pair in pairs.items()),
            against={name: differences(expansion.height, *pair) for name, pair in pairs.items()},
        )
    _tell_algorithm(page, expansion, g, h)
    return [*page.steps[:-1], updated(page.steps[-1], title="The approximation")]


def _named(page: Page, value: Basic, names: dict[Basic, Basic]) -> Basic:
    """With a letter for each vector that is given entry by entry."""
    for node in sorted((node for node in nodes(value) if isinstance(node, Stack)), key=str):
        if node not in names and node.sequence is None and node.body != 1 and free(node) <= free(value):
            names[node] = page.name(node, *"uwrsqcd")
    return replace(value, names)


def _tell_algorithm(page: Page, expansion: Expansion, g: Basic, h: Basic) -> None:
    size, (first, *others) = expansion.size, expansion.blocks
    whole = first.symbol
    if size != 1:
        g, h = MatrixSymbol(g.name, size, 1), MatrixSymbol(h.name, size, size)
    opening = ["At the mode, the gradient is 0 and "]
    if others or first.plates or first.kind != "free":
        whole = page.symbol("theta", "phi", "psi", "xi", like=MatrixSymbol("x", size, 1) if size != 1 else S.Zero)
        unknowns = listed(block.symbol for block in expansion.blocks)
        opening = ["Stack ", *unknowns, " in ", whole, ", and the blocks in ", g, " and ", h, ". ", *opening]
    else:
        opening = ["Write ", g, " for the gradient and ", h, " for the Hessian. ", *opening]
    mode = page.symbol(f"{whole}hat", like=whole)
    height, precision = Pdf("ell", [mode]), product(-1, h)
    spread = inverse(precision)
    law = MvNormal.of(mean=mode, cov=spread) if size != 1 else Normal.of(mean=mode, var=spread)
    evidence = Terms(height, Factors(size / 2, log(2 * pi, evaluate=False)), -log(det(precision)) / 2)
    step = Equation.of(whole, add(whole, product(-1, inverse(h), g)), relation="←")
    page.algorithm(
        [*opening, Pdf("ell", [whole]), " is quadratic to second order, so the posterior is nearly normal."],
        [
            (["Find the mode by repeating Newton's step, shortened where the kernel would fall:"], [step]),
            (["Call the limit ", mode, ", and evaluate ", h, " there. It must be negative definite."], []),
            (["Approximately:"], [Equation.of(Given(whole, *page.data), law, relation="~")]),
            (
                ["The normal law's integral gives the evidence:"],
                [Equation.of(log(joint_density(page, [])), evidence, relation="≈")],
            ),
        ],
    )
