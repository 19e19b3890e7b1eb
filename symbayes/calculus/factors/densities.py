"""The kernel of a law: its density, its support, its atoms and its case distinctions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sympy import And, Basic, Expr, Or, Piecewise, S, Tuple, floor

from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import Alternatives, Dirac, choices, indicator, is_count, negation, relation, surface
from symbayes.calculus.scope import Scope
from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.families import LKJ, Categorical, Distribution, Mixture, Truncated
from symbayes.families.built import Potential
from symbayes.families.formulas import Powers
from symbayes.special import Element, free, is_infinite, nodes, replace
from symbayes.special.matrices import is_matrix, trace

Normaliser = Callable[[Kernel, tuple[Basic, ...], Scope], tuple[Kernel, Basic]]


def expressions_of(law: Distribution) -> Tuple:
    """Every expression in the law's parameters."""
    found: list[Basic] = []

    def keep(expression: Basic) -> Basic:
        found.append(expression)
        return expression

    law.map(keep)
    return Tuple(*found)


def support_of(law: Distribution, node: Basic, strict: bool) -> list[Basic]:
    if is_matrix(node):
        # Without this, the kernel of a correlation matrix would pass for a Wishart one, whose diagonal is free.
        return [relation(trace(node), "==", law.shape[0])] if strict and isinstance(law, LKJ) else []
    ends = ((">", law.support.lower), ("<", law.support.upper))
    return [relation(node, side if strict else side + "=", end) for side, end in ends if not is_infinite(end)]


def has_plain_density(law: Distribution) -> bool:
    """Whether its own `density` holds on the whole of its support."""
    if isinstance(law, Truncated):
        return has_plain_density(law.base)
    if isinstance(law, Mixture):
        return law.normalised and (law.continuous or all(map(_is_count, law.components)))
    return law.normalised and (law.continuous or _is_count(law) or isinstance(law, Potential))


def _is_count(law: Distribution) -> bool:
    return law.discrete and (isinstance(law, Categorical) or law.family == "Bernoulli" or law.atoms() is None)


def kernel_of(law: Distribution, node: Basic, scope: Scope, normalised: Normaliser | None = None) -> Kernel:
    """The law's density at the node: a mass where that is an integer symbol, and with `Dirac` atoms where not.

    `normalised` is needed only for a mixture with a component that is known up to a constant.
    """
    for part in surface(expressions_of(law), scope.unknowns):
        if isinstance(part, Piecewise) and free(part).isdisjoint(free(node) & scope.unknowns):
            if isinstance(law, Potential) and not scope.varies(part.args[0].cond) and _has_computed_index(part):
                break  # to the power 0, a case would still be evaluated, and its index may then be out of range
            return _by_cases(law, part, node, scope, normalised)
    if isinstance(law, Mixture):
        return _mixture(law, node, scope, normalised)
    if isinstance(law, Truncated):
        total = Kernel.of(scope.facts.refine(law.normaliser), scope)
        bounds = [relation(node, ">=", law.lower), relation(node, "<=", law.upper)]
        return (kernel_of(law.base, node, scope, normalised) / total).where(*bounds, scope=scope)
    is_drawn_from_shares = isinstance(law, Categorical) and is_matrix(law.args[0]) and scope.varies(law.args[0])
    if (atoms := law.atoms()) is not None and not is_drawn_from_shares:
        return _atoms(atoms, node, scope)
    if law.discrete and scope.varies(node) and not is_matrix(node) and not node.is_integer:
        raise UnsupportedError(f"{node} mixes a law on the integers with other values")
    bounds = support_of(law, node, strict=law.continuous and scope.varies(node))
    inside = scope.assuming(*bounds, *law.requirements())
    return Kernel.of_powers(_powers(law, node), inside).where(*bounds, scope=scope)


def _has_computed_index(value: Basic) -> bool:
    return any(isinstance(node, Element) and any(index.args for index in node.indices) for node in nodes(value))


def _by_cases(law: Distribution, choice: Basic, node: Basic, scope: Scope, normalised: Normaliser | None) -> Kernel:
    """Each case's density to the power of its indicator, so that the cases gather like any other likelihood."""
    # A choice among vectors is written with the same tests in every entry.
    tests = [test for _, test in choice.args]
    alike = [p for p in nodes(expressions_of(law)) if p.is_Piecewise and [t for _, t in p.args] == tests]
    picks = ((when, {p: p.args[k][0] for p in alike}) for k, (when, _) in enumerate(choices(choice) or ()))
    options = [(when, at) for when, at in picks if scope.facts.holds(when) is not False]
    laws = [(law.map(partial(replace, replacements=at)), when) for when, at in options]
    shared, rests = Kernel.factored([kernel_of(each, node, scope.assuming(when), normalised) for each, when in laws])
    pairs = [(rest, when) for rest, (when, _) in zip(rests, options, strict=True)]
    if scope.varies(node) and any(isinstance(base, (Alternatives, Dirac)) for rest in rests for base, _ in rest.powers):
        # Under an exponent, a sum of atoms or of supports could not be taken apart again.
        terms = (rest.where(when, scope=scope).expression(scope) for rest, when in pairs)
        return shared * Kernel.of(Alternatives(*terms), scope)
    return Kernel.product([shared, *(rest.when(when) for rest, when in pairs)])


def _atoms(atoms: list[tuple[Expr, Expr]], node: Basic, scope: Scope) -> Kernel:
    values = [value for value, _ in atoms]
    if not scope.varies(node) and all(value.is_Number for value in values):
        # As a product of powers, probabilities that depend on unknowns gather like any other likelihood.
        masses = [Kernel.of(mass, scope).when(relation(node, "==", value)) for value, mass in atoms]
        return Kernel.product(masses).where(Or(*(relation(node, "==", value) for value in values)), scope=scope)
    if scope.varies(node) and not node.is_integer:
        return Kernel.of(Alternatives(*(mass * Dirac(node - value) for value, mass in atoms)), scope)
    if not is_count(Basic(*values), scope.unknowns):
        raise UnsupportedError(
            f"the atoms of {node} move with a continuous unknown; observe a derived quantity instead"
        )
    return Kernel.of(Alternatives(*(mass * indicator(relation(node, "==", value)) for value, mass in atoms)), scope)


def _mixture(law: Mixture, node: Basic, scope: Scope, normalised: Normaliser | None) -> Kernel:
    # An observed value that lands on an atom came from it: a density puts no mass there.
    landed = [value for part in law.components for value, _ in part.atoms() or ()] if not scope.varies(node) else []
    counts = [part for part in law.components if part.discrete and part.atoms() is None]
    whole = [relation(node, "==", floor(node))] if counts and not (is_matrix(node) or node.is_integer) else []
    terms = []
    for weight, component in zip(law.weights, law.components, strict=True):
        kernel = kernel_of(component, node, scope, normalised)
        if not component.normalised:
            assert normalised is not None
            kernel, proper = normalised(kernel, (node,), scope)
            if proper is not S.true:
                raise ImproperPosteriorError(
                    f"a mixture component of {node} is not known to be proper, so its weight means nothing"
                )
        if component.continuous:
            kernel = kernel.where(*(relation(node, "!=", value) for value in landed), scope=scope)
            missed = (negation(And(*whole, *support_of(part, node, strict=False))) for part in counts)
            kernel = kernel.where(*missed, scope=scope)
        elif component in counts:
            kernel = kernel.where(*whole, scope=scope)
        terms.append((kernel * Kernel.of(weight, scope)).expression(scope))
    return Kernel.of(Alternatives(*terms), scope)


def _powers(law: Distribution, node: Expr) -> Powers:
    # A subclass's own density overrules the powers that it inherits.
    return law.powers(node) if type(law).density is Distribution.density else [(law.density(node), 1)]
