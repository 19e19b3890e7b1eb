"""Gathers the members of a sample that may have come from an atom, such as the zeros of a zero-inflated one."""

from __future__ import annotations

from sympy import And, Basic, Eq, S, Sum, Tuple
from sympy.utilities.iterables import sift

from symbayes.algebra import mentions
from symbayes.calculus.factors.kernel import Constraint, Kernel
from symbayes.calculus.nodes import Alternatives, indicator, negation, relation
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, scaled
from symbayes.special import Element, over, rebuild, rewrite


def gathered(kernel: Kernel, scope: Scope) -> Kernel:
    """Πᵢ(A·[xᵢ = c] + B(xᵢ)) is (A + B(c))^m Π B(xᵢ), for the m members at c and the product over the others.

    The binomial theorem then leaves a finite sum, in each term of which the priors are conjugate.
    """
    for (base, plates), exponent in kernel.powers.items():
        if plates and exponent == 1 and isinstance(base, Alternatives) and scope.varies(base):
            terms = [Kernel.signed(term, scope) for term in base.args]
            if (found := _split_at_atom(terms, plates, scope)) is not None:
                kernel = kernel.without((base, plates)) * found
    return kernel


def _is_pinned(term: Kernel, scope: Scope) -> bool:
    """Whether it is 0 unless some data have given values."""
    tests = term.conditions
    are_plain = all(isinstance(c, Eq) and isinstance(c.lhs, Element) and c.rhs.is_Number for c in tests)
    return bool(tests) and are_plain and not scope.varies(Tuple(*tests))


def _split_at_atom(terms: list[Kernel], plates: Plates, scope: Scope) -> Kernel | None:
    atoms, others = sift(terms, lambda term: _is_pinned(term, scope), binary=True)
    if len(others) != 1 or len({atom.constraints for atom in atoms}) != 1 or any(term.sign != 1 for term in terms):
        return None
    values = {test.lhs: test.rhs for test in atoms[0].conditions}

    def there(expression: Basic) -> Basic:
        return rewrite(expression, lambda n, parts: S.Zero if _is_empty(n, parts) else values.get(n, rebuild(n, parts)))

    indices = {plate.variable for plate in plates}
    sides = [there(each.expression(scope)) for each in (*(atom.unconstrained() for atom in atoms), *others)]
    if mentions(Tuple(*sides), indices):
        return None
    landed = And(*map(_everywhere, atoms[0].constraints))
    count = over(Sum, indicator(landed), *reversed(plates))
    # A base that all members share has its whole exponent, less that of the m: p^(n − m).
    kept = tuple(each for each in others[0].constraints if each != (negation(landed), ()))
    rest = Kernel(others[0].powers, kept).collapsed(scope)
    shared = Kernel({key: e for key, e in rest.powers.items() if not mentions(key[0], indices)})
    surplus = Kernel({key: scaled(-count, there(e)) for key, e in shared.powers.items()})
    own = (rest / shared).when(negation(landed)).within(plates)
    return (
        Kernel({(Alternatives(*(Kernel.of(side, scope).expression(scope) for side in sides if side != 0)), ()): count})
        * shared.within(plates).collapsed(scope)
        * surplus
        * own
    )


def _is_empty(node: Basic, parts: tuple[Basic, ...]) -> bool:
    return isinstance(node, Sum) and parts[0] == 0


def _everywhere(constraint: Constraint) -> Basic:
    test, plates = constraint
    return relation(over(Sum, (test.lhs - test.rhs) ** 2, *reversed(plates)), "==") if plates else test
