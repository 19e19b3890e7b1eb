"""Jeffreys' rule, reference and right-Haar priors, as kernels on the values that the likelihood allows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace as updated
from itertools import permutations
from typing import Any, Self

from sympy import And, Basic, Dummy, Expr, ImmutableMatrix, Mul, Or, S, Tuple

from symbayes.algebra import collect, mentions, tidy
from symbayes.algebra.matrices import normalised
from symbayes.calculus.conditions import simplified
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import restricted
from symbayes.calculus.parts import Part
from symbayes.errors import DomainError, SymbayesError, UnsupportedError
from symbayes.families import Density, Reference, Support
from symbayes.families.built import Derived, Objective
from symbayes.inference.objective.information import Information
from symbayes.inference.objective.location_scale import standardised
from symbayes.inference.objective.sampling import Likelihood
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import between, ranges_where
from symbayes.model.parents import owner
from symbayes.model.structure import Graph
from symbayes.special import cases, conjuncts, free, replace
from symbayes.special.matrices import det, is_matrix

MOST_PARAMETERS = 8


def determinant(matrix: ImmutableMatrix) -> Expr:
    """The entries stand behind symbols, so that nothing is multiplied out but the determinant itself."""
    if matrix.rows > MOST_PARAMETERS:
        raise UnsupportedError(f"a joint objective prior has at most {MOST_PARAMETERS} parameters")
    names = {entry: Dummy() for entry in matrix if entry != 0}
    general = matrix.applyfunc(lambda entry: names.get(entry, S.Zero)).det("laplace") if matrix.rows else S.One
    return tidy(replace(general, {name: entry for entry, name in names.items()}))


def _varying(value: Expr, likelihood: Likelihood, order: Expr) -> Kernel:
    """value^order, without the factors that are free of the parameters."""
    if value == 0:
        raise DomainError(f"the data cannot identify {likelihood.names}: the Fisher information is singular")
    kernel = Kernel.of(value, likelihood.scope).split(*likelihood.symbols)[0]
    return Kernel({key: order * exponent for key, exponent in kernel.powers.items()}, kernel.constraints)


def jeffreys_kernel(information: Information) -> Expr:
    likelihood = information.likelihood
    volume = S.One if information.block is None else normalised(det(information.block))
    return _varying(volume * determinant(information.matrix), likelihood, S.Half).expression(likelihood.scope)


def conditional_informations(information: Information) -> list[Expr]:
    """For each parameter, its information when those before it are known and those after it are not."""
    matrix = information.matrix
    minors = [determinant(matrix[k:, k:]) for k in range(matrix.rows + 1)]
    return [tidy(minors[k] / minors[k + 1]) if minors[0] != 0 else S.Zero for k in range(matrix.rows)]


def reference_factors(information: Information) -> list[Expr]:
    """Where each root of a conditional information is f(its own parameter) × g(the others), the f."""
    likelihood, found = information.likelihood, []
    refusal = f"no reference prior is derived for {likelihood.names}"
    advice = "use Jeffreys(), another parametrisation, or a Density"
    conditions = [condition for condition, _ in likelihood.allowed]
    facts = likelihood.outer_scope.facts.assuming(*(c for c in conditions if len(free(c) & likelihood.symbols) == 1))
    for condition in conditions:
        if len(free(simplified(condition, facts)) & likelihood.symbols) > 1:
            raise UnsupportedError(f"{refusal}, whose ranges depend on one another ({condition}); {advice}")
    for node, value in zip(information.scalars, conditional_informations(information), strict=True):
        own = _varying(value, likelihood, S.Half).split(owner(node))[0]
        if len(own.symbols & likelihood.symbols) > 1:
            raise UnsupportedError(f"{refusal}: the information on {node}, {value}, does not factorise; {advice}")
        found.append(own.expression(likelihood.scope))
    return found


def reference_kernel(information: Information) -> Expr:
    # The information on a vector of coefficients is free of them, so their factor is 1; asking for it refuses others.
    _ = information.block
    return Mul(*reference_factors(information))


def group_coordinates(likelihood: Likelihood) -> tuple[list[Expr], Expr]:
    """The functions of the parameters that shifts of the data add to, and the one that rescaling multiplies."""
    symbols, scope = likelihood.symbols, likelihood.scope
    shifts: dict[Expr, None] = {}
    scales = set()
    for draw in likelihood.draws:
        form = None if likelihood.latent else standardised(draw.law, scope, symbols | likelihood.data)
        if form is None or mentions(Tuple(form.location, form.scale), likelihood.data):
            raise UnsupportedError(f"{draw.nodes[0]} is not a location plus a scale times a variable of known law")
        scale = _varying(form.scale, likelihood, S.One).expression(scope)
        # A multiple of the scale in the location belongs to the standard variable, as in Uniform(m − s, m + s).
        shifts |= dict.fromkeys(f for f in collect(form.location, symbols) if f not in (S.One, scale))
        scales.add(scale)
    indices = {plate.variable for draw in likelihood.draws for plate in draw.plates if plate not in likelihood.plates}
    count = len(shifts) + (scales != {S.One})
    if len(scales) > 1 or count != len(likelihood.parameters) or mentions(Tuple(*shifts, *scales), indices):
        raise UnsupportedError(f"{likelihood.names} do not match one to one the locations and one scale of the data")
    return list(shifts), scales.pop()


def right_haar_kernel(information: Information) -> Expr:
    """d(locations) d(scale)/scale, carried over to the model's own parameters."""
    likelihood = information.likelihood
    shifts, scale = group_coordinates(likelihood)
    coordinates = shifts if scale == 1 else [*shifts, scale]
    jacobian = ImmutableMatrix([[information.slope(c, node) for node in likelihood.parameters] for c in coordinates])
    return _varying(tidy(determinant(jacobian) ** 2 / scale**2), likelihood, S.Half).expression(likelihood.scope)


KERNELS = {"jeffreys": jeffreys_kernel, "reference": reference_kernel, "right_haar": right_haar_kernel}


def on_allowed_values(kernel: Expr, likelihood: Likelihood, bounds: Support) -> Density:
    """The kernel as a law, on the values within the bounds that the likelihood allows."""
    own, scope = likelihood.parameters, likelihood.outer_scope
    stand_ins = {
        node: node if node.is_Symbol else Dummy(str(node), **owner(node).assumptions0)
        for node in own
        if not is_matrix(node)
    }
    written = {new: old for old, new in stand_ins.items()}
    pending = [(replace(c, stand_ins), plates) for c, plates in likelihood.allowed]
    if len(written) < len(own) and bounds != Support():
        raise UnsupportedError("lower= and upper= do not bound a vector")
    regions, ends = [], Support()
    for variable in reversed(written):
        mine = [constraint for constraint in pending if variable in free(constraint[0])]
        pending = [constraint for constraint in pending if constraint not in mine]
        limits = between(variable, bounds.lower, bounds.upper)
        ranges = _joined(ranges_where([*limits, *mine], variable, scope.including(*written)))
        if not ranges:
            raise DomainError(f"the likelihood allows no value of {written[variable]} within the prior's bounds")
        if len(ranges) == 1 == len(own) and variable not in free(Tuple(*ranges[0].kernel.conditions)):
            ends = Support(ranges[0].lower, ranges[0].upper)
        else:
            regions.append(Or(*(And(*between(variable, r.lower, r.upper), _holds(r.kernel)) for r in ranges)))
    # The solved ranges settle signs that the laws' own conditions leave open.
    solved = replace(And(*regions, *between(own[0], ends.lower, ends.upper)), written)
    inside = likelihood.scope.assuming(solved)
    body = cases((Kernel.of(kernel, inside).expression(inside), replace(And(*regions), written)), (0, True))
    return Derived.of(kernel=body, variable=Tuple(*own) if own[1:] else own[0], lower=ends.lower, upper=ends.upper)


def _joined(ranges: list[Part]) -> list[Part]:
    """Ranges that only a point keeps apart are one."""
    for left, right in permutations(ranges, 2):
        if left.upper == right.lower and left.kernel == right.kernel:
            others = [part for part in ranges if part is not left and part is not right]
            return _joined([updated(left, upper=right.upper), *others])
    return ranges


def domain_of(law: Density, own: tuple[Basic, ...]) -> list[Basic]:
    """The conditions that `on_allowed_values` put on the parameters."""
    _, region = restricted(law.kernel) or (None, S.true)
    return [*between(own[0], law.support.lower, law.support.upper), *conjuncts(region)]


def _holds(kernel: Kernel) -> Basic:
    if any(plates for _, plates in kernel.constraints):
        raise UnsupportedError(f"no rule solves {kernel.conditions[0]} for every index")
    return And(*kernel.conditions)


def resolved(graph: Graph, values: Mapping[str, Any]) -> Graph:
    """The model with a kernel in place of each `Jeffreys()` and `Reference()`."""
    draws = []
    for draw in graph.draws:
        law = draw.law
        if isinstance(law, Objective):
            information = Information(Likelihood(graph, draw.nodes, values))
            kernel = (reference_kernel if isinstance(law, Reference) else jeffreys_kernel)(information)
            law = on_allowed_values(kernel, information.likelihood, law.support)
            if others := free(Tuple(law.kernel, law.support.lower, law.support.upper)) & graph.random - {*draw.symbols}:
                names, other, family = information.likelihood.names, min(map(str, others)), draw.law.family
                raise UnsupportedError(
                    f"the {family} prior of {names} depends on {other}, which is random; "
                    f"give them one prior, as in `{names}, {other} ~ {family}()`, or write a Density"
                )
        draws.append(updated(draw, law=law))
    return updated(graph, draws=tuple(draws))


class ObjectivePosterior(Posterior):
    """Of a model whose priors may be left for its likelihood to decide."""

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A prior that cannot be derived in symbols is derived afresh for each set of values."""
        if self.values and not self._symbolic:
            return type(self)(self.graph, values)
        try:
            _ = self.resolved
        except SymbayesError:
            return type(self)(self.graph, values)
        return super().with_values(values)

    def _resolve(self) -> Graph:
        is_open = any(isinstance(draw.law, Objective) for draw in self.graph.draws)
        return resolved(self.graph, self.values) if is_open else self.graph
