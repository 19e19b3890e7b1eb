"""Questions about vector and matrix unknowns. Those about scalar functions of them are put back as scalar questions."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from sympy import Basic, Expr, ImmutableMatrix, MatrixExpr, S, Tuple, ZeroMatrix

from symbayes.algebra import mentions, square_root
from symbayes.algebra.matrices import Mismatch, affine, normalised, simplified, terms
from symbayes.algebra.matrices.words import written
from symbayes.calculus.chains.stacked import Stacked
from symbayes.calculus.elimination import eliminate
from symbayes.calculus.link import Link
from symbayes.calculus.matrices.images import Scalars, as_scalars, image
from symbayes.calculus.matrices.links import MatrixLink, standing_links
from symbayes.calculus.matrices.moments import expected
from symbayes.calculus.network import distinct_members, position
from symbayes.errors import UnsupportedError
from symbayes.families import Categorical, Distribution, Family, Multivariate, MvNormal, MvStudentT, Normal
from symbayes.families.formulas import root
from symbayes.families.moments import generic_value, inside
from symbayes.inference.members import where_spread
from symbayes.special import Generic, MatrixSum, free, replace, undefined
from symbayes.special.matrices import (
    as_matrix,
    as_scalar,
    chain,
    element,
    has_matrix,
    index_over,
    is_matrix,
    name_of,
    stack,
    total,
    transpose,
)
from symbayes.special.matrix_nodes import Unit

if TYPE_CHECKING:
    from collections.abc import Callable

    from symbayes.inference.posterior import Posterior

LONGEST_WRITTEN_OUT = 6


def _used(posterior: Posterior, expression: Basic) -> list[Link]:
    return [link for link in posterior.chain.links if link.unknown.symbol in free(expression)]


def involves_matrix(posterior: Posterior, expression: Basic) -> bool:
    return has_matrix(expression) and any(is_matrix(link.unknown.node) for link in _used(posterior, expression))


def _members(posterior: Posterior, link: Link, expression: Basic) -> list[tuple[Basic, MatrixExpr, Multivariate]]:
    """For each of the link's vectors in the expression: itself, a name for it, and its law given the later links."""
    found = []
    for member in distinct_members(expression, link, posterior.scope) if link.unknown.plates else [link.variable]:
        at = position(link, member) if link.unknown.plates else {}
        law = link.law.map(lambda part, at=at: replace(part, at))  # type: ignore[misc]
        assert isinstance(law, Multivariate)
        found.append((member, name_of(member), law))
    return found


def _stays_conditional(link: Link) -> bool:
    return isinstance(link.unknown.prior, Stacked) and mentions(link.unknown.prior.centre, link.parents)


def _marginal(posterior: Posterior, expression: Basic) -> tuple[Basic, MatrixExpr, Multivariate] | None:
    """The expression in one vector or matrix, that name, and its marginal law, where there is one."""
    used = _used(posterior, expression)
    if len(used) != 1 or not is_matrix(used[0].unknown.node) or _stays_conditional(used[0]):
        return None
    with suppress(UnsupportedError):
        members = _members(posterior, used[0], expression)
        if len(members) == 1:
            ((member, name, law),) = members
            if used[0].parents:
                if member not in posterior.vector_laws:
                    posterior.vector_laws[member] = _integrated_law(posterior, used[0], member)
                law = cast(Multivariate, posterior.vector_laws[member])
            return replace(expression, {member: name}), name, law
    return None


def _integrated_law(posterior: Posterior, link: Link, member: Basic) -> Distribution:
    joint = posterior.joint
    solved = {other.unknown.symbol: other for other in posterior.chain.links if other.solved}
    if link.solved and all(isinstance(other.named, MvNormal) and not other.unknown.plates for other in solved.values()):
        # Forwards from the first unknown and backwards from the last: the filter and the smoother.
        order = [unknown for unknown in joint.unknowns if unknown.symbol in solved]
        place = order.index(link.unknown)
        stages = [[unknown] for unknown in (*order[:place], *order[:place:-1], link.unknown)]
        return eliminate(joint.kernel, stages, joint.base, proper=True).links[-1].law
    network = posterior.network(member)
    found = network.chain(network.mentioned(network.expression))
    return found.links[-1].law.map(found.written_out)


def named_law(posterior: Posterior, quantity: Basic) -> Distribution | None:
    """The law of a quantity that holds vectors or matrices, where the rules for them name it."""
    if not has_matrix(quantity) and not quantity.is_integer:
        return None
    used = _used(posterior, quantity)
    if len(used) == 1 and quantity == used[0].unknown.node and not used[0].solved:
        prior = used[0].unknown.prior
        if isinstance(prior, Categorical) and is_matrix(prior.args[0]) and used[0].parents:
            return Categorical.of(probs=mean(posterior, prior.args[0]))
    with suppress(Mismatch, UnsupportedError):
        if marginal := _marginal(posterior, quantity):
            return image(*marginal)
        if (
            is_matrix(quantity)
            and used
            and (len(used) > 1 or _stays_conditional(used[0]))
            and is_matrix(used[0].unknown.node)
        ):
            return _of_several(posterior, quantity)
    return None


def _of_several(posterior: Posterior, vector: MatrixExpr) -> Distribution | None:
    """A linear function of several vectors: normal if they jointly are, and else named by integrating them out."""
    link = _used(posterior, vector)[0]
    member, name, law = _members(posterior, link, vector)[0]
    given = image(replace(vector, {member: name}), name, law)
    if isinstance(given, MvNormal) and not posterior.scope.varies(given.spread):
        rest = named_law(posterior, given.centre)
        if not isinstance(rest, MvNormal):
            return None
        return MvNormal.of(mean=rest.centre, cov=simplified(total(given.spread, rest.spread)))
    if set(terms(affine(replace(vector, {member: name}), name)[0]).words) != {()}:
        return None
    return named_law(posterior.extended(standing_links([(name_of(vector), given)], posterior.scope)), name_of(vector))


def scalarised(posterior: Posterior, expression: Basic) -> tuple[Posterior, Basic] | None:
    """A posterior with scalar unknowns in place of vectors and matrices, and the expression in them."""
    scalars: Scalars = []
    with suppress(Mismatch):
        if marginal := _marginal(posterior, expression):
            value, scalars = as_scalars(*marginal)
            return posterior.extended(standing_links(scalars, posterior.scope)), value
    needed: set[Basic] = set()
    for link in posterior.chain.links:
        symbol = link.unknown.symbol
        is_used = symbol in free(expression)
        # A vector that an earlier law depends on cannot be drawn afresh.
        if is_used and is_matrix(link.unknown.node) and symbol not in needed:
            for member, name, law in _members(posterior, link, expression):
                with suppress(Mismatch):
                    expression, own = as_scalars(replace(expression, {member: name}), name, law)
                    scalars += own
        needed |= link.parents if is_used or symbol in needed else set()
    return (posterior.extended(standing_links(scalars, posterior.scope)), expression) if scalars else None


def scalar_mean(posterior: Posterior, weight: Expr) -> Expr | None:
    """E(weight); None where it is best taken link by link."""
    marginal = _marginal(posterior, weight)
    with suppress(Mismatch):
        # Where a mean may be infinite, the scalar rules tell ∞ from undefined.
        if marginal and not (isinstance(marginal[2], MvStudentT) and posterior.scope.facts.direction(weight)):
            return expected(*marginal)
        link = next(link for link in _used(posterior, weight) if is_matrix(link.unknown.node))
        for member, name, law in _members(posterior, link, weight)[:1]:
            expected(replace(weight, {member: name}), name, law)
        return None
    found = scalarised(posterior, weight)
    return where_spread(found[0].expectation(found[1]), weight, found[0], posterior) if found else None


def scalar_covariance(posterior: Posterior, first: Expr, second: Expr) -> Expr | None:
    """For scalars that are linear in a vector; None for others."""
    pair = Tuple(first, second)
    used = _used(posterior, pair) if any(is_matrix(link.unknown.node) for link in posterior.chain.links) else []
    if first == second and used and isinstance(law := named_law(posterior, first), Family):
        return (law.under(()) if isinstance(law, Normal) else law).variance()
    if not used or not is_matrix(used[0].unknown.node) or used[0].variable.shape[1] != 1:
        return None
    with suppress(Mismatch):
        within, one, other = _peeled(posterior, used[0], as_matrix(first), as_matrix(second))
        spread = inside(within, lambda matrix: posterior.expectation(normalised(as_scalar(matrix))))
        one, other = (normalised(as_scalar(side)) for side in (one, other))
        return spread + (posterior.covariance(one, other) if all(map(posterior.scope.varies, (one, other))) else 0)
    return None


def _peeled(posterior: Posterior, link: Link, first: MatrixExpr, second: MatrixExpr) -> tuple[Basic, ...]:
    """The covariance of two linear maps of a vector given the later links, and their means."""
    member, name, law = _members(posterior, link, Tuple(first, second))[0]
    if law.shape[1] != 1 or not is_matrix(centre := generic_value(law.mean())):
        raise Mismatch
    left, right = (affine(replace(side, {member: name}), name)[0] for side in (first, second))
    if mentions(Tuple(left, right), {link.unknown.symbol}):
        raise Mismatch
    within = inside(law.variance(), lambda spread: normalised(chain(left, spread, transpose(right))))
    return within, *(normalised(replace(side, {member: centre})) for side in (first, second))


def _entrywise(shape: tuple[Expr, Expr], entry: Callable[..., Expr]) -> MatrixExpr:
    if all(S(size).is_Integer and size <= LONGEST_WRITTEN_OUT for size in shape):
        return ImmutableMatrix(*shape, lambda row, column: entry(S(row + 1), S(column + 1)))
    rows, columns = index_over(S(shape[0])), index_over(S(shape[1]), "k")
    if columns.size == 1:
        return stack(entry(rows.variable, S.One), rows)
    column = stack(entry(rows.variable, columns.variable), rows)
    return MatrixSum(chain(column, transpose(Unit(columns.variable, columns.size))), columns)


def mean(posterior: Posterior, quantity: MatrixExpr) -> Basic:
    if not (used := _used(posterior, quantity := posterior.stacked(quantity))):
        return quantity
    with suppress(Mismatch):
        if marginal := _marginal(posterior, quantity):
            return expected(*marginal)
        if isinstance(link := used[0], MatrixLink):
            member, name, law = _members(posterior, link, quantity)[0]
            value = inside(expected(replace(quantity, {member: name}), name, law), lambda rest: mean(posterior, rest))
            size = S.One if link.random_scale is None else posterior.expectation(link.random_scale)
            finite = size.args[1] if isinstance(size, Generic) else size is not S.Infinity
            return Generic(value, finite, undefined(f"the mean of {quantity} is undefined: its tails are too heavy"))
    found, parts = terms(quantity, posterior.scope.unknowns), [ZeroMatrix(*quantity.shape)]
    for word, coefficient in found.words.items():
        if posterior.scope.varies(Tuple(*word)):
            return _entrywise(quantity.shape, lambda *at: posterior.expectation(normalised(element(quantity, *at))))
        parts.append(chain(posterior.expectation(coefficient), written(word, found.shape[0])))
    return total(*parts)


def covariance(posterior: Posterior, first: MatrixExpr, second: MatrixExpr) -> Basic:
    """By the law of total covariance, for as long as both vectors are linear in the next unknown."""
    with suppress(Mismatch):
        if first == second and (marginal := _marginal(posterior, first)):
            # A map without full row rank leaves no density, but it does leave a covariance.
            return image(*marginal).under(()).variance()
    if first.shape[1] != 1 or second.shape[1] != 1:
        raise UnsupportedError("ask for the covariances of single entries of this random matrix")
    if not (posterior.scope.varies(first) and posterior.scope.varies(second)):
        return ZeroMatrix(first.shape[0], second.shape[0])
    link = _used(posterior, Tuple(first, second))[0]
    with suppress(Mismatch):
        if is_matrix(link.unknown.node):
            within, one, other = _peeled(posterior, link, first, second)
            parts = inside(within, lambda spread: mean(posterior, spread)), covariance(posterior, one, other)
            return next((part for part in parts if not is_matrix(part)), None) or simplified(total(*parts))

    def between(row: Expr, column: Expr) -> Expr:
        return posterior.covariance(normalised(element(first, row)), normalised(element(second, column)))

    return _entrywise((first.shape[0], second.shape[0]), between)


def deviation(posterior: Posterior, scalar: Expr) -> Expr:
    return inside(posterior.simplified(posterior.variance(scalar)), square_root)


def deviations(posterior: Posterior, vector: MatrixExpr) -> Basic:
    """The standard deviation of each entry."""
    if vector.shape[1] != 1:
        raise UnsupportedError("ask for the standard deviation of one entry of a random matrix")

    if not involves_matrix(posterior, vector):
        return _entrywise(vector.shape, lambda row, _: deviation(posterior, normalised(element(vector, row))))

    def roots(spread: MatrixExpr) -> MatrixExpr:
        return _entrywise(vector.shape, lambda row, _: root(normalised(element(spread, row, row))))

    return inside(covariance(posterior, vector, vector), roots)


MOMENTS: dict[str, Callable[..., Basic]] = {
    "E": mean,
    "Var": lambda posterior, quantity: covariance(posterior, quantity, quantity),
    "Cov": covariance,
    "SD": deviations,
}


def moment(name: str) -> Callable[..., Basic]:
    """The answer to a query for a moment, one of whose arguments is a vector or matrix."""

    def answer(posterior: Posterior, *quantities: Basic) -> Basic:
        posterior.require_anchored(Tuple(*quantities))
        return MOMENTS[name](posterior, *map(as_matrix, posterior.stacked(Tuple(*quantities))))

    return answer
