"""Fisher information, from the likelihood's own log density."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import cached_property

from sympy import (
    Abs,
    Add,
    Basic,
    Derivative,
    Dummy,
    Expr,
    Heaviside,
    ImmutableMatrix,
    MatrixBase,
    Max,
    Min,
    Piecewise,
    S,
    Sum,
    Tuple,
    cos,
    log,
    sign,
    sin,
)

from symbayes.algebra import cost, mentions, tidy
from symbayes.algebra.matrices import Mismatch, Quadratic, normalised
from symbayes.calculus.existence import unguarded
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.nodes import as_plain_sums, dimensions, indicator, relation
from symbayes.calculus.plates import members
from symbayes.calculus.products import polished
from symbayes.calculus.standard import without_parameters
from symbayes.calculus.sums import Plates, summed
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families import Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.inference.objective.location_scale import standardised
from symbayes.inference.objective.sampling import Likelihood, is_chained, parents_of
from symbayes.inference.posterior import Posterior
from symbayes.model.parents import owner
from symbayes.model.structure import Draw
from symbayes.special import Trace, free, nodes, over, rebuild, replace, rewrite
from symbayes.special.matrices import is_matrix, total
from symbayes.special.matrix_calculus import derivative


@dataclass(frozen=True)
class Term:
    """One term of the log likelihood, which is summed over its plates."""

    value: Expr
    plates: Plates
    draw: Draw | None = None
    """The statement that it is the log density of, where there is one."""


def log_terms(kernel: Kernel, likelihood: Likelihood) -> dict[Plates, Expr]:
    """The logarithm of the factors that mention the parameters, for each set of plates."""
    found: dict[Plates, list[Expr]] = defaultdict(list)
    for (base, plates), exponent in kernel.split(*likelihood.symbols)[0].powers.items():
        found[plates].append(exponent if base is EULER else exponent * log(base, evaluate=False))
    return {plates: Add(*terms) for plates, terms in found.items()}


def _worked_out(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """Without the leftovers of differentiation. What happens at a single point does not matter."""
    if isinstance(node, Trace) and isinstance(parts[0], MatrixBase):
        return parts[0].trace()
    if isinstance(node, Heaviside):
        return indicator(relation(parts[0], ">"))
    return S.One if node.is_Pow and isinstance(parts[0], sign) and node.exp == 2 else rebuild(node, parts)


@dataclass(frozen=True)
class Information:
    likelihood: Likelihood

    @cached_property
    def terms(self) -> list[Term]:
        likelihood = self.likelihood
        factors = likelihood.observed.joint.factors
        if any(factor.proper is S.false for factor in factors):
            raise DomainError(f"the likelihood of {likelihood.names} is not a density, so it has no information")
        if likelihood.latent:
            whole = likelihood.kernel
            if any(dimensions(base) and mentions(base, likelihood.symbols) for base, _ in whole.powers):
                latent = ", ".join(sorted(map(str, likelihood.latent)))
                raise UnsupportedError(f"no closed form removes {latent} from the likelihood of {likelihood.names}")
            kernels: list[tuple[Kernel, Draw | None]] = [(whole, None)]
        else:
            kernels = [(factor.whole, factor.draw) for factor in factors]
        found = []
        for kernel, draw in kernels:
            logs = log_terms(kernel, likelihood)
            self._check_regular(kernel, Tuple(*logs.values()))
            found += [Term(self._written(v), self._own(plates, v), draw) for plates, v in logs.items()]
        return found

    def _written(self, value: Expr) -> Expr:
        return as_plain_sums(polished(value), self.likelihood.symbols)

    def _check_regular(self, kernel: Kernel, logs: Basic) -> None:
        symbols, names = self.likelihood.symbols, self.likelihood.names
        if moving := [condition for condition in kernel.conditions if mentions(condition, symbols)]:
            raise UnsupportedError(
                f"the support of the data depends on {names} ({moving[0]}), so Fisher information is not defined; "
                "write the prior as a Density, or see `right_haar_prior`"
            )
        tests = [c for node in nodes(logs) if isinstance(node, Piecewise) for _, c in node.args]
        if mentions(Tuple(*tests), symbols):
            raise UnsupportedError(f"the likelihood may jump in {names}, so Fisher information is not defined")

    def _own(self, plates: Plates, value: Expr) -> Plates:
        """Without the parameters' own plates, each of whose members has a likelihood to itself."""
        shared = self.likelihood.plates
        found = {member for symbol in self.likelihood.symbols for member in members(value, symbol)}
        if shared and not (found <= set(self.likelihood.parameters) and set(shared) <= set(plates)):
            raise UnsupportedError(f"the members of {self.likelihood.names} do not each have data of their own")
        return tuple(plate for plate in plates if plate not in shared)

    def slope(self, value: Expr, node: Basic) -> Expr:
        stand_in = Dummy("t", **owner(node).assumptions0)
        # log|u| has the slope of log u, and |u|² that of u², with no case to tell apart.
        smooth = {
            part: part.func(part.args[0].args[0], *part.args[1:], evaluate=False)
            for part in nodes(value)
            if (isinstance(part, log) or (part.is_Pow and part.exp.is_even)) and isinstance(part.args[0], Abs)
        }
        found = derivative(replace(replace(value, smooth), {node: stand_in}), stand_in)
        if found.has(Derivative):
            raise UnsupportedError(f"no rule differentiates the likelihood in {node}")
        return rewrite(replace(found, {stand_in: node}), _worked_out)

    def has_kink(self, term: Term) -> bool:
        inside_logs = {part.args[0] for part in nodes(term.value) if isinstance(part, log)}
        kinks = {part for part in nodes(term.value) if isinstance(part, (Abs, Max, Min))} - inside_logs
        return mentions(Tuple(*kinks), self.likelihood.symbols)

    def weight(self, term: Term, first: Basic, second: Basic) -> Expr:
        """What the term's information is the expectation of: minus its curvature or, at a kink, its squared score."""
        if not self.has_kink(term):
            return tidy(-self.slope(self.slope(term.value, first), second))
        if term.draw is None or sum(other.draw is term.draw for other in self.terms) > 1:
            raise UnsupportedError(f"no rule gives the information in a likelihood with a kink in {first}")
        return self.slope(term.value, first) * self.slope(term.value, second)

    def _expected(self, term: Term, weight: Expr) -> Expr:
        sampling = self.likelihood.sampling
        if not sampling.scope.varies(weight):
            return weight
        draw, graph = term.draw, sampling.graph
        parents = frozenset().union(*map(parents_of, graph.draws))
        is_signed_leaf = draw and not ((x := draw.symbols[0]) in parents or is_chained(graph, x) or x.is_nonnegative)
        if draw and is_signed_leaf and (form := standardised(draw.law, sampling.scope, self.likelihood.symbols)):
            # In the standard variable, an integral that has no closed form is at least a constant.
            draws = tuple(updated(draw, law=form.standard) if other is draw else other for other in graph.draws)
            moved = replace(weight, {draw.nodes[0]: form.location + form.scale * draw.nodes[0]})
            sampling, weight = Posterior(updated(graph, draws=draws)), tidy(sampling.scope.facts.refine(tidy(moved)))
        value, existence = unguarded(sampling.simplified(sampling.expectation(weight)), sampling.scope)
        if not self.likelihood.scope.facts.holds(existence.finite):
            proviso = "" if existence.finite is S.false else f" unless {existence.finite}"
            raise DomainError(f"the Fisher information of {self.likelihood.names} is infinite{proviso}")
        return without_parameters(value, self.likelihood.symbols, self.likelihood.scope)

    def entry(self, first: Basic, second: Basic) -> Expr:
        scope = self.likelihood.scope
        parts = [summed(self._expected(t, self.weight(t, first, second)), t.plates, scope) for t in self.terms]
        value = polished(scope.facts.refine(self._written(rewrite(Add(*parts), _worked_out))))
        circular = {node**2: 1 - sin(node.args[0]) ** 2 for node in nodes(value) if isinstance(node, cos)}
        return min(value, polished(scope.facts.refine(replace(value, circular))), key=cost)

    @property
    def scalars(self) -> list[Basic]:
        return [node for node in self.likelihood.parameters if not is_matrix(node)]

    @cached_property
    def block(self) -> Basic | None:
        """The information on a vector of coefficients in normal means, which is orthogonal to that on the scalars."""
        likelihood = self.likelihood
        if not (vectors := [node for node in likelihood.parameters if is_matrix(node)]):
            return None
        vector, others = vectors[0], likelihood.symbols - {vectors[0]}
        refusal = UnsupportedError(
            f"information on {vectors[-1]} is derived only for one vector of coefficients that alone make up the "
            "means of normal data; write it entry by entry, or give it a Density"
        )
        laws = [draw.law for draw in likelihood.draws if vector in parents_of(draw)]
        if vectors[1:] or vector.shape[1] != 1 or likelihood.latent or likelihood.plates:
            raise refusal
        parts = []
        for law in laws:
            if not isinstance(law, (Normal, MvNormal)) or mentions(law.args[0], others | likelihood.data):
                raise refusal
            if mentions(law.args[1], {vector, *likelihood.data}):
                raise refusal
        for term in self.terms:
            quadratic = Add(*(part for part in Add.make_args(term.value) if vector in free(part)))
            looped = over(Sum, quadratic, *reversed(term.plates)) if term.plates else quadratic
            try:
                parts += [square.precision for square in Quadratic.of(-2 * looped, vector).squares]
            except Mismatch:
                raise refusal from None
        return normalised(total(*parts))

    @cached_property
    def matrix(self) -> ImmutableMatrix:
        """Of the scalar parameters."""
        own = self.scalars
        upper = {(j, k): self.entry(own[j], own[k]) for k in range(len(own)) for j in range(k + 1)}
        return ImmutableMatrix(len(own), len(own), lambda j, k: upper[min(j, k), max(j, k)])
