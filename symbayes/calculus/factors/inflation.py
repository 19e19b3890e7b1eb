"""Gathers the members of a sample that may have come from an atom, as zero-inflated and censored ones may."""

from __future__ import annotations

from sympy import Add, And, Basic, Eq, Expr, Max, Min, S, Sum, Tuple
from sympy.utilities.iterables import sift

from symbayes.algebra import mentions
from symbayes.calculus.factors.kernel import Constraint, Kernel
from symbayes.calculus.nodes import Alternatives, Dirac, indicator, negation, relation
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, scaled
from symbayes.special import Element, Generic, free, nodes, over, rebuild, rewrite


def gathered(kernel: Kernel, scope: Scope) -> Kernel:
    """Πᵢ(A·[xᵢ = c] + B(xᵢ)) is (A + B(c))^m Π B(xᵢ), for the m members at c and the product over the others.

    The binomial theorem then leaves a finite sum, in each term of which the priors are conjugate.
    """
    for (base, plates), exponent in kernel.powers.items():
        if plates and exponent == 1 and isinstance(base, Alternatives) and scope.varies(base):
            terms = [Kernel.signed(term, scope) for term in base.args]
            if (found := _censored(terms, plates, scope) or _split_at_atom(terms, plates, scope)) is not None:
                kernel = kernel.without((base, plates)) * found
    return kernel


def _censored(terms: list[Kernel], plates: Plates, scope: Scope) -> Kernel | None:
    """Πᵢ(S·[yᵢ = cᵢ] + f·[yᵢ ≠ cᵢ]) is Πᵢ S^[yᵢ = cᵢ] f^[yᵢ ≠ cᵢ], whose factors gather like any other likelihood."""
    if len(terms) != 2 or not all(_is_integrated(term, scope) for term in terms):
        return None
    indices = {plate.variable for plate in plates}
    for atom, rest in (terms, terms[::-1]):
        here, elsewhere = scope.assuming(*atom.conditions), scope.assuming(*rest.conditions)
        for test in sorted((c for c in atom.conditions if isinstance(c, Eq)), key=lambda c: c.rhs.is_Number):
            if negation(test) not in rest.conditions and elsewhere.facts.holds(test) is not False:
                continue
            # With both written in the datum, the times at risk add up to one total, even where a limit is infinite.
            there = Kernel(atom.powers).substitute({test.rhs: test.lhs}, here) if free(test.rhs) else atom
            there = Kernel.product(_unguarded(base, e, here) for (base, _), e in there.powers.items())
            # A factor of its own for each member leaves nothing to gather, and may have no value for the other members.
            bases = (base for base, _ in (*there.powers, *rest.powers) if scope.varies(base))
            if any(mentions(base, indices) and not isinstance(base, Element) for base in bases):
                return None
            clipped = (node for node in nodes(Tuple(*there.parts)) if isinstance(node, (Max, Min)))
            datum = next((node for node in clipped if elsewhere.facts.refine(node) == test.lhs), test.lhs)
            other = Kernel(rest.powers).renamed({test.lhs: datum})
            shared = Kernel({key: _common(e, other.powers.get(key, S.Zero)) for key, e in there.powers.items()})
            kernel = shared.where(*(c for c in rest.conditions if here.facts.holds(c)), scope=scope)
            for own, term, on in ((there, atom, test), (other, rest, negation(test))):
                needs = (c for c in term.conditions if c not in kernel.conditions)
                kernel *= (Kernel(own.powers) / shared).where(*needs, scope=scope.assuming(on)).when(on)
            return kernel.within(plates)
    return None


def _unguarded(base: Expr, exponent: Expr, scope: Scope) -> Kernel:
    """A tail whose formula has an exception that the data decide, as a power for each case."""
    if not isinstance(base, Generic) or scope.varies(test := base.args[1]):
        return Kernel({(base, ()): exponent})
    usual, other = (Kernel.of_powers([(side, exponent)], scope) for side in base.args[::2])
    return usual.when(test) * other.when(negation(test))


def _is_integrated(term: Kernel, scope: Scope) -> bool:
    """Whether the data alone decide where it is 0. Until the censored value is integrated out, they do not."""
    is_plain = term.sign == 1 and not any(plates or base.has(Dirac) for base, plates in term.powers)
    return is_plain and not any(plates or scope.varies(test) for test, plates in term.constraints)


def _common(first: Expr, second: Expr) -> Expr:
    return Add(*set(Add.make_args(first)).intersection(Add.make_args(second)))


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
