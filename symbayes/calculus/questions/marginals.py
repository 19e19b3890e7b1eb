"""The law of an unknown, or of any expression in the unknowns."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import replace as updated
from functools import cached_property, partial
from typing import Any, Protocol, Self

from sympy import Basic, Dummy, Expr, S, Tuple, oo

from symbayes.algebra import linear
from symbayes.calculus.conditions import simplified
from symbayes.calculus.flatness import flattened, moves
from symbayes.calculus.inversion import outermost
from symbayes.calculus.laws import LazyLaw
from symbayes.calculus.network import Network
from symbayes.calculus.nodes import dimensions, indicator, is_count, is_loop, relation
from symbayes.calculus.plates import members
from symbayes.calculus.positions import Coincidence, position
from symbayes.calculus.questions import moments, vectors
from symbayes.calculus.questions.members import singled_out
from symbayes.calculus.questions.networks import marginalised
from symbayes.calculus.questions.projections import involves_matrix, named_law, projected
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.errors import UnsupportedError
from symbayes.families import Bernoulli, Categorical, Distribution, Family, Finite, Mixture, Point, Support, Transformed
from symbayes.special import Requirement, free, nodes, replace
from symbayes.special.matrices import is_matrix

SIMPLE_BOUNDS = (S.NegativeOne, S.Zero, S.One)


def law_of(trace: Trace, quantity: Expr) -> Reduction:
    work, scope = Working(trace), trace.supports
    if not scope.varies(quantity):
        return work.gives("constant", quantity, Point.of(value=quantity))
    if isinstance(fewer := marginalised(trace, quantity), Reduction):
        return work.gives(fewer.rule, work(fewer), work(law_of(fewer.trace, quantity)))
    if isinstance(found := _label_from_shares(trace, quantity) or named_law(trace, quantity), Reduction):
        return updated(found, after=found.after.map(trace.simplified).specific())
    if is_matrix(quantity):
        raise UnsupportedError(f"{found.reason}; its moments and entries are available")
    with suppress(Coincidence):
        found = (involves_matrix(trace, quantity) and projected(trace, quantity)) or singled_out(trace, quantity)
    if isinstance(found, Reduction):
        law = work(law_of(found.trace, work(found)))
        return work.gives(found.rule, quantity, law.under((*law.conditions, *found.conditions)))
    found = _from_own_conditional(trace, quantity) or _by_change_of_variable(trace, quantity)
    assert isinstance(found, Reduction)
    law = found.after.map(trace.simplified).specific()
    moving = S.true if law.discrete else simplified(moves(quantity, scope.unknowns), scope.facts)
    rule = Requirement(moving, "holds", 0, f"{quantity} has this law only where {moving}")
    return updated(found, after=law if moving is S.true else law.under((*law.conditions, rule)))


def is_explicit(found: Reduction) -> bool:
    """False for a function of a whole plate with no density, which may have one once the plate is written out."""
    law = found.after
    return not (isinstance(law, ImplicitLaw) and law.source is None and any(map(is_loop, nodes(law.quantity))))


def _label_from_shares(trace: Trace, quantity: Basic) -> Reduction | NoMatch:
    used, work = trace.mentioned(quantity), Working(trace)
    if len(used) == 1 and quantity == used[0].unknown.node and not used[0].solved and used[0].parents:
        prior = used[0].unknown.prior
        if isinstance(prior, Categorical) and is_matrix(prior.args[0]):
            return work.gives("masses", quantity, Categorical.of(probs=work(vectors.mean(trace, prior.args[0]))))
    return NoMatch()


def joint_law_of(trace: Trace, *unknowns: Basic) -> Reduction:
    work, asked = Working(trace), Tuple(*unknowns)
    for rule in (marginalised, singled_out):
        if isinstance(found := rule(trace, asked), Reduction):
            trace, asked = found.trace, work(found)
    is_in_vector = involves_matrix(trace, asked) and not any(map(is_matrix, asked))
    if is_in_vector and isinstance(found := projected(trace, asked), Reduction):
        trace, asked = found.trace, work(found)
    network = Network.of(trace, asked)
    originals = dict(zip(network.expression.args, unknowns, strict=True))
    if not originals.keys() <= network.scope.unknowns:
        raise UnsupportedError(f"no rule gives the joint law of {', '.join(map(str, unknowns))}")
    other = network.trace(network.mentioned(network.expression))
    written = partial(replace, replacements={**other.abbreviations, **originals})
    last = other.conditionals[: -len(unknowns) - 1 : -1]
    laws = {originals[each.variable]: each.law.map(written).map(trace.simplified).specific() for each in last}
    return Reduction("marginalise", Tuple(*unknowns), laws, other, (*work.steps, *other.conditionals))


def _from_own_conditional(trace: Trace, quantity: Expr) -> Reduction | NoMatch:
    """For a quantity that mentions just one unknown, or one member of a plate."""
    (conditional, *others), work = trace.mentioned(quantity), Working(trace)
    unknown = conditional.unknown
    found = members(quantity, unknown.symbol) if unknown.plates else [unknown.symbol]
    if others or len(found) != 1 or is_matrix(conditional.variable) or not free(node := found[0]) <= free(quantity):
        return NoMatch()
    if not conditional.parents:
        at = position(conditional, node)
        own = conditional.law.map(partial(replace, replacements=at)) if at else conditional.law
        line = linear(replace(quantity, {node: conditional.variable}), conditional.variable)
        moved = own if quantity == node else _rescaled(own, *line, trace.supports) if line else None
        return NoMatch() if moved is None else Reduction("own law", quantity, moved, trace, (conditional,))
    prior = unknown.prior
    is_coin = prior is not None and prior.discrete and (prior.support.lower, prior.support.upper) == (0, 1)
    values = [S.Zero, S.One] if is_coin else [value for value, _ in (prior.atoms() if prior else None) or ()]
    if quantity != node or not values or not all(value.is_Number for value in values):
        return NoMatch()
    masses = [work(moments.mean(trace, indicator(relation(node, "==", value)))) for value in values]
    if is_coin and not isinstance(prior, Finite):
        return work.gives("masses", quantity, Bernoulli.of(p=masses[1]))
    law = Categorical.of(probs=masses) if isinstance(prior, Categorical) else Finite.of(values=values, probs=masses)
    return work.gives("masses", quantity, law)


def _rescaled(law: Distribution, shift: Expr, scale: Expr, scope: Scope) -> Distribution | None:
    """A multiple of a count has no mass on the integers for a change of variable to find."""
    named, signs = law.affine(scale, shift), scope.facts.signs(scale)
    leaves_integers = law.on_integers and not (scale in (1, -1) and shift.is_integer)
    if named is None and leaves_integers and signs in ({1}, {-1}):
        return Transformed.linear(law, scale, shift, signs == {1})
    return named


def _may_lose_density(trace: Trace, quantity: Expr) -> bool:
    """As z·x does where z has an atom at a constant that may be 0."""
    scope = trace.supports
    for unknown in (each.unknown for each in trace.mentioned(quantity) if not each.variable.is_integer):
        laws = unknown.prior.components if isinstance(unknown.prior, Mixture) else [unknown.prior]
        for value, _ in (atom for law in laws if law for atom in law.atoms() or ()):
            there = replace(quantity, dict.fromkeys(members(quantity, unknown.symbol) or [unknown.symbol], value))
            if not value.is_number and next(flattened(value, there, scope), None):
                return True
    return False


def _by_change_of_variable(trace: Trace, quantity: Expr) -> Reduction:
    if _may_lose_density(trace, quantity):
        return Reduction("implicit", quantity, ImplicitLaw(_OverTrace(trace), quantity, None), trace)
    try:
        network = Network.of(trace, quantity)
        other = network.trace_to(network.expression, str(quantity) if quantity.is_Symbol else "q")
    except UnsupportedError:
        return Reduction("implicit", quantity, ImplicitLaw(_OverTrace(trace), quantity, None), trace)
    *inner, last = other.conditionals
    law = last.law.map(other.written_out)
    explicit = Reduction("marginalise", quantity, law, other, other.conditionals)
    if not isinstance(law, (Family, Transformed)) or isinstance(law, (Mixture, Finite)):
        # A pole is at an end of each piece of the law, where its formulas divide by 0.
        divisors = (node.base for node in nodes(quantity) if node.is_Pow and node.exp.is_negative)
        if any(trace.scope.varies(d) and 0 in trace.supports.facts.signs(d) for d in divisors) and (
            len(trace.mentioned(quantity)) == 1 or not law.continuous
        ):
            implicit = ImplicitLaw(_OverTrace(trace), quantity, law if law.continuous else None)
            return Reduction("implicit", quantity, implicit, trace, (explicit,))
    # Integrating the density of several unknowns' function is a detour: its tails are averages over those unknowns.
    is_detour = last.grade is Grade.NUMERIC and len(free(quantity) & trace.scope.unknowns) > 1
    if (all(each.grade < Grade.NUMERIC for each in inner) and not is_detour) or not law.continuous:
        return explicit
    implicit, point = ImplicitLaw(_OverTrace(trace), quantity, law), Dummy("x", real=True)
    # With the quantity outermost, every step of a search for a quantile reuses the inner integrals.
    if quantity.is_Symbol and 1 < dimensions(law.cdf(point)) <= dimensions(implicit.cdf(point)):
        return explicit
    return Reduction("implicit", quantity, implicit, trace, (explicit,))


class Averages(Protocol):
    @property
    def scope(self) -> Scope: ...
    def expectation(self, weight: Basic, facts: tuple[Basic, ...] = ()) -> Basic: ...
    def variance(self, quantity: Basic) -> Basic: ...


class _OverTrace:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.scope = trace, trace.supports

    def expectation(self, weight: Basic, facts: tuple[Basic, ...] = ()) -> Basic:
        return moments.mean(self.trace.assuming(*facts), weight).after

    def variance(self, quantity: Basic) -> Basic:
        return moments.variance(self.trace, quantity).after


class ImplicitLaw(LazyLaw):
    """A law whose density is itself an integral, or is not known. Tails and moments come from the posterior."""

    family = "Density"
    latex_name = r"\pi"

    def __init__(self, posterior: Averages, quantity: Expr, source: Distribution | None) -> None:
        self.posterior, self.quantity, self.source = posterior, quantity, source
        self._point = self._dummy()
        self._tails: dict[str, Expr] = {}

    def asking(self, posterior: Averages) -> Self:
        law = copy.copy(self)
        law.posterior = posterior
        return law

    @property
    def parameters(self) -> dict[str, Any]:  # type: ignore[override]
        return {"of": self.quantity}

    @property
    def discrete(self) -> bool:
        return is_count(self.quantity, self.posterior.scope.unknowns)

    @property
    def continuous(self) -> bool:
        return self.source is not None

    @property
    def on_integers(self) -> bool:
        return self.discrete and bool(self.quantity.is_integer)

    @cached_property
    def _range(self) -> Support:
        scope = self.posterior.scope
        if layer := outermost(self.quantity, scope.unknowns, scope.facts):
            return Support(layer.low, layer.high)
        lowers = [end for end in SIMPLE_BOUNDS if scope.facts.at_most(end, self.quantity)]
        uppers = [end for end in SIMPLE_BOUNDS if scope.facts.at_most(self.quantity, end)]
        return Support(max(lowers, default=-oo), min(uppers, default=oo))

    @property
    def support(self) -> Support:
        return self._range.map(self._finished)

    def _spans(self) -> list[tuple[Support, Basic]]:
        found = self.source._spans() if self.source else super()._spans()
        return [(span.map(self._finished), self._finished(present)) for span, present in found]

    def _chance(self, side: str, x: Expr) -> Expr:
        if side not in self._tails:
            ends = (self._range.lower, self._range.upper)
            inside = tuple(map(relation, [self._point] * 2, (">", "<") if self.continuous else (">=", "<="), ends))
            self._tails[side] = self.posterior.expectation(
                indicator(relation(self.quantity, side, self._point)), inside
            )
        return replace(self._finished(self._tails[side]), {self._point: x})

    def density(self, x: Expr) -> Expr:
        if self.discrete:
            return self._chance("==", x)
        return replace(self._finished(self._source("density").density(self._point)), {self._point: x})

    def _source(self, purpose: str) -> Distribution:
        if self.source is None:
            raise UnsupportedError(
                f"no rule gives the {purpose} of {self.quantity}; its cdf, quantiles and moments are available"
            )
        return self.source

    def _scanned(self, purpose: str) -> Dummy:
        if not self.discrete:
            self._source(purpose)
        return super()._scanned(purpose)

    def _cdf(self, x: Expr) -> Expr:
        return self._chance("<=", x)

    def _sf(self, x: Expr) -> Expr:
        return self._chance(">", x)

    def _moment(self, order: int) -> Expr:
        return self._finished(self.posterior.expectation(self.quantity**order))

    def _variance(self) -> Expr:
        return self._finished(self.posterior.variance(self.quantity))
