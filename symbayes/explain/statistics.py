"""The statistics through which the data bear on the unknowns, and their customary names."""

from __future__ import annotations

from collections.abc import Iterator

from sympy import Basic, Mul, Product, Sum, Tuple

from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.joint import Factor, Joint
from symbayes.calculus.parts import parts
from symbayes.check.declared import whole_of
from symbayes.special import (
    Element,
    Largest,
    MatrixMean,
    MatrixSum,
    Mean,
    Member,
    Smallest,
    free,
    nodes,
)
from symbayes.special.matrices import is_matrix

LOOPS = (Sum, Product, Mean, Largest, Smallest, MatrixSum, MatrixMean)


def sufficient_statistics(joint: Joint) -> list[Basic]:
    """The functions of the data through which alone they bear on the unknowns."""
    return summaries(joint, joint.bearing)


def summaries(joint: Joint, factors: list[Factor]) -> list[Basic]:
    scope, observed = joint.base, joint.graph.observed
    varying = Kernel.product(factor.whole for factor in factors).collapsed(scope).split(*scope.unknowns)[0]
    pieces = [piece for (base, _), exponent in varying.powers.items() for piece in (base, exponent)]
    pieces += [_tightest(c, plates, joint) if plates else c for c, plates in varying.constraints]

    def walk(node: Basic) -> Iterator[Basic]:
        if free(node).isdisjoint(observed):
            return
        if node in observed or (not scope.varies(node) and (isinstance(node, LOOPS) or whole_of(node) != node)):
            yield node
        elif isinstance(node, LOOPS):
            yield from sorted(free(node) & observed, key=str)
        else:
            for argument in node.args:
                yield from walk(argument)

    found = list(dict.fromkeys(each for piece in pieces for each in walk(piece)))
    kept = [each for each in found if each in observed or not free(each) & observed <= set(found)]
    return sorted(kept, key=lambda each: (not isinstance(each, Mean), str(each)))


def _tightest(condition: Basic, plates: tuple, joint: Joint) -> Basic:
    """The bounds that a condition over a plate puts on its one unknown; failing that, the data that it mentions."""
    unknowns = free(condition) & joint.base.unknowns
    if len(unknowns) == 1 and (variable := next(iter(unknowns))).name not in joint.graph.layouts:
        found = parts(Kernel(constraints=((condition, plates),)), variable, joint.base)
        if not any(variable in part.kernel.symbols for part in found):
            return Tuple(*(end for part in found for end in (part.lower, part.upper)))
    return Tuple(*sorted(free(condition), key=str))


def mean_names(body: Basic) -> list[str]:
    """x̄, or ū for the mean of a function such as log x. In a table, the printer's dots say which mean it is."""
    if isinstance(body, (Element, Member)):
        return [] if body.indices[1:] else [f"{whole_of(body)}bar"]
    return ["ubar", "vbar", "wbar"] if body.is_Function else []


def scatter_names(body: Basic) -> list[str]:
    if is_matrix(body):
        return ["S", "S_x"] if any(isinstance(node, MatrixMean) for node in nodes(body)) else []
    factors = [body.base] * 2 if body.is_Pow and body.exp == 2 else Mul.make_args(body)
    means = [[node for node in nodes(factor) if isinstance(node, Mean)] for factor in factors if factor.is_Add]
    if len(factors) != 2 or [len(found) for found in means] != [1, 1]:
        return []
    stems = sorted(str(whole_of(found[0].body)) for found in means)
    return [f"S_{''.join(stems)}"] if all(len(stem) == 1 for stem in stems) else ["S"]
