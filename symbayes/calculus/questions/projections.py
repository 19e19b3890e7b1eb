"""Puts questions about scalar functions of vectors and matrices back as questions about scalars."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from sympy import Basic, MatrixExpr, Tuple

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Mismatch, affine, normalised, simplified, terms
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.matrices.conditional import new_conditionals
from symbayes.calculus.matrices.functions import Scalars, as_scalars, law_of_function
from symbayes.calculus.matrices.rectangular import fresh, in_vector
from symbayes.calculus.network import Network
from symbayes.calculus.plan import eliminate
from symbayes.calculus.positions import distinct_members, position
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.rules.scans.stacked import Stacked
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.errors import UnsupportedError
from symbayes.families import Flat
from symbayes.families.moments import generic_value, inside
from symbayes.families.multivariate_base import Multivariate
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.families.multivariate_matrix import OfRectangular, VecNormal
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special import free, replace
from symbayes.special.matrices import chain, has_matrix, is_matrix, name_of, total, transpose


def involves_matrix(trace: Trace, expression: Basic) -> bool:
    return has_matrix(expression) and any(is_matrix(each.unknown.node) for each in trace.mentioned(expression))


def vectors_in(
    trace: Trace, conditional: Conditional, expression: Basic
) -> list[tuple[Basic, MatrixExpr, Multivariate]]:
    """Each of the conditional's vectors in the expression, a name for it, and its law given the later unknowns."""
    found = []
    for member in distinct_members(expression, conditional, trace.supports):
        law = conditional.law.map(partial(replace, replacements=position(conditional, member)))
        assert isinstance(law, Multivariate)
        found.append((member, name_of(member), law))
    return found


def _stays_conditional(trace: Trace, conditional: Conditional) -> bool:
    """Whether its law is plainer given the later unknowns, as that of random effects is given flat fixed effects."""
    prior = conditional.unknown.prior
    parents = [each for each in trace.conditionals if each.unknown.symbol in conditional.parents]
    is_normal = all(isinstance(each.named, MvNormal) and not each.unknown.plates for each in (conditional, *parents))
    if is_normal and any(isinstance(each.unknown.prior, Flat) for each in parents):
        return True
    return isinstance(prior, Stacked) and mentions(prior.centre, conditional.parents)


def marginal_vector(trace: Trace, expression: Basic, work: Working) -> tuple[Basic, MatrixExpr, Multivariate] | None:
    """The expression in one vector or matrix, that name, and its marginal law, where there is one."""
    used = trace.mentioned(expression)
    if len(used) != 1 or not is_matrix(used[0].unknown.node) or _stays_conditional(trace, used[0]):
        return None
    with suppress(UnsupportedError):
        if len(found := vectors_in(trace, used[0], expression)) == 1:
            ((member, name, law),) = found
            if used[0].parents:
                if ("law", member) not in trace.memo:
                    trace.memo["law", member] = _marginalised(trace, used[0], member)
                law = work(trace.memo["law", member])
            return replace(expression, {member: name}), name, law
    return None


def _marginalised(trace: Trace, conditional: Conditional, member: Basic) -> Reduction:
    solved = [other for other in trace.conditionals if other.solved]
    is_gaussian = all(isinstance(other.named, MvNormal) and not other.unknown.plates for other in solved)
    if conditional.solved and is_gaussian and trace.factors:
        # Forwards from the first unknown and backwards from the last: the filter and the smoother.
        order = trace.factors.unknowns
        place = order.index(conditional.unknown)
        other = eliminate(trace.factors, [[u] for u in (*order[:place], *order[:place:-1], conditional.unknown)])
    else:
        network = Network.of(trace, member)
        other = network.trace(network.mentioned(network.expression))
    return Reduction(
        "marginalise", member, other.conditionals[-1].law.map(other.written_out), other, other.conditionals
    )


def named_law(trace: Trace, quantity: Basic) -> Reduction | NoMatch:
    """The law of a quantity that holds vectors or matrices, where the rules for them name it."""
    work, used = Working(trace), trace.mentioned(quantity)
    with suppress(Mismatch, UnsupportedError):
        if has_matrix(quantity) and (marginal := marginal_vector(trace, quantity, work)):
            return work.gives("function of a vector", quantity, law_of_function(*marginal))
        if (
            is_matrix(quantity)
            and used
            and is_matrix(used[0].unknown.node)
            and (used[1:] or _stays_conditional(trace, used[0]))
        ):
            return _of_several(trace, quantity)
    return NoMatch(f"the law of {quantity} is no named family")


def _of_several(trace: Trace, vector: MatrixExpr) -> Reduction | NoMatch:
    """A linear function of several vectors: normal if they jointly are, and else named by integrating them out."""
    member, name, law = vectors_in(trace, trace.mentioned(vector)[0], vector)[0]
    given, work = law_of_function(replace(vector, {member: name}), name, law), Working(trace)
    work(Reduction("function of a vector", vector, given, trace))
    if isinstance(given, MvNormal) and not trace.scope.varies(given.spread):
        if isinstance(found := named_law(trace, given.centre), Reduction) and isinstance(rest := work(found), MvNormal):
            return work.gives(
                "sum of normals",
                vector,
                MvNormal.of(mean=rest.centre, cov=simplified(total(given.spread, rest.spread))),
            )
    elif set(terms(affine(replace(vector, {member: name}), name)[0]).words) == {()}:
        wider = trace.extended(new_conditionals([(name_of(vector), given)], trace.supports))
        if isinstance(found := named_law(wider, name_of(vector)), Reduction):
            return work.gives("function of a vector", vector, work(found))
    return NoMatch(f"the law of {vector} is no named family")


def projected(trace: Trace, expression: Basic) -> Reduction | NoMatch:
    """The expression in scalar unknowns, which take the place of the vectors and matrices in it."""
    work, value = Working(trace), expression
    scalars: Scalars = []
    with suppress(Mismatch):
        if marginal := marginal_vector(trace, expression, work):
            value, scalars = as_scalars(*marginal)
    needed: set[Basic] = set()
    for conditional in trace.conditionals if value is expression else ():
        symbol = conditional.unknown.symbol
        is_used = symbol in free(value)
        # A vector that an earlier law depends on cannot be drawn afresh.
        if is_used and is_matrix(conditional.unknown.node) and symbol not in needed:
            for member, name, law in vectors_in(trace, conditional, value):
                with suppress(Mismatch):
                    value, own = as_scalars(replace(value, {member: name}), name, law)
                    scalars += own
        needed |= conditional.parents if is_used or symbol in needed else set()
    if value == expression:
        return NoMatch(f"no rule writes {expression} in scalars with named laws")
    new = new_conditionals(scalars, trace.supports)
    return Reduction("project", expression, value, trace.extended(new), (*work.steps, *new))


def peeled_covariance(
    trace: Trace, conditional: Conditional, first: MatrixExpr, second: MatrixExpr
) -> tuple[Basic, ...]:
    """The covariance of two linear maps of a vector given the later unknowns, and their means."""
    member, name, law = vectors_in(trace, conditional, Tuple(first, second))[0]
    if isinstance(law, OfDefinite) or not is_matrix(centre := generic_value(law.mean())):
        raise Mismatch
    sides, variance = [replace(side, {member: name}) for side in (first, second)], law.variance
    if isinstance(law, (OfRectangular, VecNormal)):
        column = fresh("column", law.shape[0] * law.shape[1])
        sides, name, variance = [in_vector(side, name, column) for side in sides], column, law.vec_covariance
    left, right = (affine(side, name)[0] for side in sides)
    if mentions(Tuple(left, right), {conditional.unknown.symbol}):
        raise Mismatch
    within = inside(variance(), lambda spread: normalised(chain(left, spread, transpose(right))))
    return within, *(normalised(replace(side, {member: centre})) for side in (first, second))
