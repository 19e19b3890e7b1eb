"""The law of an unknown, or of any expression in the unknowns."""

from __future__ import annotations

import copy
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Self

from sympy import And, Basic, Dummy, Expr, Or, S, Tuple, atan, erf, exp, log, oo

from symbayes.algebra import collect, linear
from symbayes.calculus.conditions import simplified
from symbayes.calculus.inversion import outermost
from symbayes.calculus.link import Link
from symbayes.calculus.network import Coincidence, position
from symbayes.calculus.nodes import choices, dimensions, indicator, relation
from symbayes.calculus.plates import members
from symbayes.calculus.solve import Grade
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import Bernoulli, Categorical, Distribution, Finite, Point, Support
from symbayes.families.support import Change
from symbayes.inference import matrices
from symbayes.inference.members import singled_out
from symbayes.inference.posterior import Posterior
from symbayes.special import Phi, Requirement, free, replace
from symbayes.special.matrices import is_matrix

SIMPLE_BOUNDS = (S.NegativeOne, S.Zero, S.One)


def law_of(posterior: Posterior, quantity: Expr) -> Distribution:
    """Bare: without the model's conditions."""
    posterior.require_anchored(quantity)
    quantity = posterior.stacked(quantity)
    if not posterior.scope.varies(quantity):
        return Point.of(value=quantity)
    if (law := matrices.named_law(posterior, quantity)) is not None:
        return law.map(posterior.simplified).specific()
    if is_matrix(quantity):
        raise UnsupportedError(f"the law of {quantity} is no named family; its moments and entries are available")
    if matrices.involves_matrix(posterior, quantity) and (found := matrices.scalarised(posterior, quantity)):
        return law_of(*found)
    with suppress(Coincidence):
        if found := singled_out(posterior, quantity):
            return law_of(*found)
    law = _from_own_link(posterior, quantity) or _by_change_of_variable(posterior, quantity)
    law = law.map(posterior.simplified).specific()
    moving = S.true if law.discrete else simplified(moves(quantity, posterior.scope.unknowns), posterior.scope.facts)
    rule = Requirement(moving, "holds", 0, f"{quantity} has this law only where {moving}")
    return law if moving is S.true else law.under((*law.conditions, rule))


def _is_count(expression: Basic, unknowns: frozenset[Basic]) -> bool:
    return all(symbol.is_integer for symbol in free(expression) & unknowns)


def moves(expression: Basic, unknowns: frozenset[Basic]) -> Basic:
    """False where constants that are 0 take every continuous unknown out of it, which leaves atoms."""
    if _is_count(expression, unknowns):
        return S.false
    if options := choices(expression):
        return And(*(moves(value, unknowns) for _, value in options if not _is_count(value, unknowns)))
    if expression.is_Add:
        terms = collect(expression, unknowns).items()
        return Or(*(relation(c, "!=") & (S.true if f.is_Add else moves(f, unknowns)) for f, c in terms))
    if not (expression.is_Mul or expression.is_Pow or isinstance(expression, (exp, log, Phi, atan, erf))):
        return S.true
    fixed = [part for part in expression.args if free(part).isdisjoint(unknowns) and not is_matrix(part)]
    return And(*(relation(part, "!=") for part in fixed), Or(*(moves(part, unknowns) for part in expression.args)))


def joint_law_of(posterior: Posterior, nodes: list[Basic]) -> dict[Basic, Distribution]:
    """The marginal law of one of the unknowns, then each other's law given those before it."""
    posterior.require_anchored(Tuple(*nodes))
    posterior, asked = singled_out(posterior, Tuple(*nodes)) or (posterior, Tuple(*nodes))
    network = posterior.network(asked)
    originals = dict(zip(network.expression.args, nodes, strict=True))
    if not originals.keys() <= network.scope.unknowns or len(originals) < len(nodes):
        raise ModelError("a joint law is of distinct unknowns, not of expressions or observed variables")
    chain = network.chain(network.mentioned(network.expression))
    written = partial(replace, replacements={**chain.abbreviations, **originals})
    links = chain.links[: -len(nodes) - 1 : -1]
    return {originals[link.variable]: link.law.map(written).map(posterior.simplified).specific() for link in links}


def _own_link(posterior: Posterior, quantity: Expr) -> tuple[Link, Basic] | None:
    """The link and the node, where the quantity mentions just one unknown or one member of a plate."""
    links = [link for link in posterior.chain.links if link.unknown.symbol in free(quantity)]
    if len(links) != 1 or is_matrix(links[0].variable):
        return None
    found = members(quantity, links[0].unknown.symbol) if links[0].unknown.plates else [links[0].unknown.symbol]
    return (links[0], found[0]) if len(found) == 1 and free(found[0]) <= free(quantity) else None


def _from_own_link(posterior: Posterior, quantity: Expr) -> Distribution | None:
    if (own := _own_link(posterior, quantity)) is None:
        return None
    link, node = own
    at = position(link, node) if link.unknown.plates else {}
    if not link.parents:
        law = link.law.map(partial(replace, replacements=at)) if at else link.law
        line = linear(replace(quantity, {node: link.variable}), link.variable)
        return law if quantity == node else law.affine(line[1], line[0]) if line else None
    prior = link.unknown.prior
    is_coin = prior is not None and prior.discrete and (prior.support.lower, prior.support.upper) == (0, 1)
    values = [S.Zero, S.One] if is_coin else [value for value, _ in (prior.atoms() if prior else None) or ()]
    if quantity != node or not values or not all(value.is_Number for value in values):
        return None
    masses = [posterior.probability(relation(node, "==", value)) for value in values]
    if is_coin and not isinstance(prior, Finite):
        return Bernoulli.of(p=masses[1])
    return Categorical.of(probs=masses) if isinstance(prior, Categorical) else Finite.of(values=values, probs=masses)


def _by_change_of_variable(posterior: Posterior, quantity: Expr) -> Distribution:
    try:
        network = posterior.network(quantity)
        chain = network.chain_to(network.expression, str(quantity) if quantity.is_Symbol else "q")
    except UnsupportedError:
        return ImplicitLaw(posterior, quantity, None)
    law = chain.links[-1].law.map(partial(replace, replacements=chain.abbreviations))
    has_closed_density = all(link.grade < Grade.NUMERIC for link in chain.links[:-1])
    # Integrating the density of several unknowns' function is a detour: its tails are averages over those unknowns.
    is_detour = chain.links[-1].grade is Grade.NUMERIC and len(free(quantity) & posterior.scope.unknowns) > 1
    if (has_closed_density and not is_detour) or not law.continuous:
        return law
    implicit, point = ImplicitLaw(posterior, quantity, law), Dummy("x", real=True)
    # With the quantity outermost, every step of a search for a quantile reuses the inner integrals.
    if quantity.is_Symbol and 1 < dimensions(law.cdf(point)) <= dimensions(implicit.cdf(point)):
        return law
    return implicit


class ImplicitLaw(Distribution):
    """A law whose density is itself an integral, or is not known. Tails and moments come from the posterior."""

    family = "Density"
    latex_name = r"\pi"

    def __init__(self, posterior: Posterior, quantity: Expr, source: Distribution | None) -> None:
        self.posterior, self.quantity, self.source = posterior, quantity, source
        self.changes: tuple[Change, ...] = ()
        self._point = self._dummy()
        self._tails: dict[str, Expr] = {}

    @property
    def parameters(self) -> dict[str, Any]:  # type: ignore[override]
        return {"of": self.quantity}

    @property
    def discrete(self) -> bool:
        return _is_count(self.quantity, self.posterior.scope.unknowns)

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

    def map(self, change: Change) -> Self:
        law = copy.copy(self)
        law.changes, law.conditions = (*self.changes, change), tuple(map(change, self.conditions))
        return law

    def _finished(self, value: Basic) -> Basic:
        for change in self.changes:
            value = change(value)
        return value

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
