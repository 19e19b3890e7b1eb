"""A posterior whose answers are left to quadrature on a grid."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from importlib import import_module

from sympy import Add, Basic, Eq, Expr, ImmutableMatrix, Mul, Piecewise, S, Sum, Tuple, exp, log, sqrt

from symbayes.algebra import Facts
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.integrand import Written
from symbayes.calculus.laws import LazyLaw
from symbayes.calculus.matrices.conditional import prior_conditional
from symbayes.calculus.nodes import restricted
from symbayes.calculus.plan import local_scope
from symbayes.calculus.questions import moments
from symbayes.calculus.scope import Scope
from symbayes.calculus.strategies import Plan, Planner
from symbayes.calculus.trace import Trace
from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.families import Distribution, Support
from symbayes.inference import requirements
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Graph
from symbayes.oracle import substitute
from symbayes.special import Length, Requirement, Where, free, over, replace
from symbayes.special.estimates import MOST_DIMENSIONS, Estimate, Question
from symbayes.special.matrices import element, is_matrix

MOST_ENTRIES = 10_000


class Gridded(Posterior):
    """Each answer is an `Estimate` under the joint density. Unknowns that no data bear on are averaged first."""

    def __init__(self, posterior: Posterior, plan: Plan) -> None:
        super().__init__(posterior.graph, posterior.values)
        self.exact, self.restated, self.written = posterior, plan, Written(plan.graph)
        self.plates: list[tuple[int, int]] = []
        self.dimension, self.is_smooth = 0, False

    def _resolve(self) -> Graph:
        return self.exact.resolved

    @cached_property
    def planner(self) -> Planner:
        return self.exact.planner

    def check(self) -> None:
        """Refuses what no grid can serve. `plates` then has each inner plate's size, and how many scalars it ties."""
        integrand = self.written.integrand
        if missing := sorted(symbol.name for symbol in integrand.constants if symbol.name not in self.values):
            sizes = [Mul(*block.sizes) for block in integrand.blocks]
            if not all(size.is_Integer for size in sizes) or sum(sizes) > MOST_DIMENSIONS:
                raise UnsupportedError(f"quadrature on a grid may serve once {', '.join(missing)} have values")
        else:
            cubature = import_module("symbayes.oracle.cubature.estimates")  # it needs NumPy, which is slow to load
            density = cubature.density_of(integrand, self.values)
            self.plates, self.dimension, self.is_smooth = density.plates, density.dimension, not density.has_kinks

    @cached_property
    def scope(self) -> Scope:
        return Scope(Facts(), self.graph.random - self.graph.observed)

    def requirements_for(self, subject: Basic) -> list[Requirement]:
        """Those of the model that the values have not settled, without those that only unused future data need."""
        used = free(subject) | self.written.integrand.constants
        rules = [*self.resolved.assumptions, *(self.joint.sign_checks if "joint" in vars(self.written) else ())]
        is_open = [
            r for r in rules if r not in self.graph.assumptions or any(s.name not in self.values for s in free(r))
        ]
        return [rule for rule in is_open if free(rule) <= used or (free(rule) & used and not rule.left.has(Length))]

    def simplified(self, value: Basic) -> Basic:
        return value

    def _estimate(self, kind: str, *quantities: Basic) -> Expr:
        if others := free(Tuple(*quantities)) & self.scope.unknowns - {b.symbol for b in self.written.integrand.blocks}:
            raise UnsupportedError(f"on a grid, {', '.join(sorted(map(str, others)))} has no such summary")
        return Estimate(Question(kind, self.written.integrand, quantities))

    @cached_property
    def _priors(self) -> Trace:
        """The laws of the loose unknowns, given the others."""
        joint, loose = self.restated.joint, {draw.symbols[0] for draw in self.written.loose}
        scope, priors = joint.supports, []
        for unknown in (unknown for unknown in joint.unknowns if unknown.symbol in loose):
            priors.append(prior_conditional(unknown, local_scope(unknown, Kernel(), scope)))
        return Trace(tuple(reversed(priors)), Kernel(), scope)

    def _is_loose(self, quantity: Basic) -> bool:
        return any(draw.symbols[0] in free(quantity) for draw in self.written.loose)

    def _averaged(self, weight: Expr) -> Expr:
        """Over the loose unknowns."""
        if not self._is_loose(weight):
            return weight
        if improper := {each.unknown.symbol for each in self._priors.ancestry(weight)} & {
            *self.restated.joint.unanchored
        }:
            names = ", ".join(sorted(map(str, improper)))
            raise ImproperPosteriorError(
                f"the prior of {names} is improper and nothing observed depends on it: its integral diverges"
            )
        return moments.mean(self._priors, weight).after

    def _entries(self, quantity: Basic) -> list[list[Expr]]:
        shape = substitute(Tuple(*quantity.shape), self.values)
        if not all(size.is_Integer for size in shape) or shape[0] * shape[1] > MOST_ENTRIES:
            raise UnsupportedError(f"on a grid, the size of {quantity} must be given, and be at most {MOST_ENTRIES}")
        return [[element(quantity, j + 1, k + 1) for k in range(shape[1])] for j in range(shape[0])]

    def _each(self, answer: Callable[[Expr], Basic], quantity: Basic) -> Basic:
        return ImmutableMatrix([list(map(answer, row)) for row in self._entries(quantity)])

    def expectation(self, weight: Basic, facts: tuple[Basic, ...] = ()) -> Basic:
        if is_matrix(weight):
            return self._each(self.expectation, weight)
        weight = self._averaged(self.restated.translate(weight))
        if not self.scope.varies(weight):
            return weight
        value, event = restricted(weight) or (weight, S.true)
        return self._estimate("P", event) if value == 1 else self._estimate("E", weight)

    def covariance(self, first: Basic, second: Basic) -> Basic:
        if is_matrix(first) or is_matrix(second):
            rows, columns = (
                [x for row in self._entries(q) for x in row] if is_matrix(q) else [q] for q in (first, second)
            )
            return ImmutableMatrix([[self.covariance(a, b) for b in columns] for a in rows])
        if self._is_loose(pair := self.restated.translate(Tuple(first, second))) or pair.has(Piecewise):
            return self.expectation(first * second) - self.expectation(first) * self.expectation(second)
        return self._estimate("Cov", *pair) if all(map(self.scope.varies, pair)) else S.Zero

    def variance(self, quantity: Basic) -> Basic:
        return self.covariance(quantity, quantity)

    def deviation(self, quantity: Basic) -> Basic:
        return self._each(self.deviation, quantity) if is_matrix(quantity) else sqrt(self.variance(quantity))

    def law(self, quantity: Basic) -> Distribution:
        if is_matrix(quantity):
            raise UnsupportedError(f"the law of {quantity} has no closed form; its moments and entries are available")
        return GridLaw(self, quantity)

    def log_evidence(self) -> Expr:
        if improper := [
            d for d in self.written.loose if not d.law.normalised and d.symbols[0] in self.restated.joint.unanchored
        ]:
            self._averaged(improper[0].nodes[0])
        terms = (
            over(Sum, e * log(b), *reversed(plates)) if plates else e * log(b)
            for b, e, plates in self.written.constants
        )
        scale = requirements.fixed_scale(self.joint) if self.resolved is not self.graph else ()
        return Where(self._estimate("log_evidence") + Add(*terms), *scale)

    def evidence(self) -> Expr:
        return exp(self.log_evidence())


class GridLaw(LazyLaw):
    """The law of one scalar under a `Gridded` posterior."""

    family = "Density"
    latex_name = r"\pi"

    def __init__(self, posterior: Gridded, quantity: Expr) -> None:
        self.posterior, self.quantity = posterior, quantity

    parameters = property(lambda self: {"of": self.quantity})  # type: ignore[assignment]
    discrete = property(lambda self: bool(self.quantity.is_integer))  # type: ignore[assignment]

    @property
    def support(self) -> Support:
        draws = (draw for draw in self.posterior.resolved.draws if draw.nodes == (self.quantity,))
        ends = next((d.law.support for d in draws if not self.posterior.scope.varies(expressions_of(d.law))), Support())
        return ends.map(self._finished)

    def _at(self, answer: Callable[[Expr], Basic], x: Expr) -> Expr:
        point = self._dummy()
        return replace(self._finished(answer(point)), {point: x})

    def _summary(self, kind: str, x: Expr) -> Expr:
        return self._at(
            lambda point: self.posterior._estimate(kind, self.posterior.restated.translate(self.quantity), point), x
        )

    def density(self, x: Expr) -> Expr:
        if self.discrete:
            return self._at(lambda point: self.posterior.probability(Eq(self.quantity, point)), x)
        return self._summary("pdf", x)

    def _cdf(self, x: Expr) -> Expr:
        return self._at(lambda point: self.posterior.probability(self.quantity <= point), x)

    def _sf(self, x: Expr) -> Expr:
        return self._at(lambda point: self.posterior.probability(self.quantity > point), x)

    def _inverse(self, p: Expr, q: Expr) -> Expr:
        return self._summary("quantile", p)

    def _moment(self, order: int) -> Expr:
        return self._finished(self.posterior.expectation(self.quantity**order))

    def _mean(self) -> Expr:
        return self._moment(1)

    def _variance(self) -> Expr:
        return self._finished(self.posterior.variance(self.quantity))

    def _mode(self) -> Expr:
        return self._summary("mode", S.Zero)

    def _hpd(self, level: Expr) -> Basic:
        return Tuple(Tuple(self._summary("hpd_lower", level), self._summary("hpd_upper", level)))

    def _entropy(self) -> Expr:
        raise UnsupportedError(f"a grid does not give the entropy of {self.quantity}")
