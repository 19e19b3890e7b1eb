"""The Kullback–Leibler divergence between two laws, and between two posteriors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from sympy import Add, And, Basic, Dummy, Expr, Integral, Piecewise, S, Sum, exp, oo

from symbayes.algebra import Facts
from symbayes.algebra.matrices import normalised
from symbayes.calculus.existence import added, unguarded
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.matrices.conditional import new_conditionals
from symbayes.calculus.nodes import dimensions, indicator, relation
from symbayes.calculus.questions import moments
from symbayes.calculus.rules.scans.path import Path
from symbayes.calculus.scope import Scope
from symbayes.calculus.trace import Trace
from symbayes.errors import DomainError, ModelError, UnsupportedError
from symbayes.families import Distribution, Family, Mixture, Point, Truncated, expfam
from symbayes.families.arguments import undecided
from symbayes.families.formulas import digamma, log_of, root
from symbayes.families.multivariate_base import Multivariate
from symbayes.families.multivariate_elliptical import Elliptical, MvStudentT
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.inference.conditioning import Conditioned, conditioned
from symbayes.inference.posterior import Posterior
from symbayes.model.parents import owner
from symbayes.special import Generic, Plate, Requirement, Stack, Where, free, is_infinite, log, over, power, replace
from symbayes.special.matrices import chain, det, difference, inverse, is_matrix, quadratic, total
from symbayes.special.requirements import split

Laws = Sequence[tuple[Basic, Distribution]]
"""Variables, each with its law given those before it."""


def kl(p: Distribution, q: Distribution, is_dominated: bool = False) -> Expr:
    """E_p[log p/q], with the conditions of both laws. Where p `is_dominated`, it has no mass where q has none."""
    rules = [r for law in (p, q) for r in (law.carried() if isinstance(law, Multivariate) else law.conditions)]
    p, q = p.under(()), q.under(())
    if isinstance(p, Multivariate) or isinstance(q, Multivariate):
        return Where(_of_arrays(p, q), *undecided(rules))
    return Where(S.Zero if p == q else _of_scalars(p, q, is_dominated), *undecided(rules))


def _of_scalars(p: Distribution, q: Distribution, is_dominated: bool) -> Expr:
    if (p.discrete and q.continuous) or (p.continuous and q.discrete):
        return oo
    if not (p.continuous and q.continuous) and not (p.on_integers and q.on_integers):
        return _with_atoms(p, q)
    whole = _by_definition(p, q)
    value = _in_closed_form(p, q, whole)
    if value is None and p.discrete:
        return whole
    return Generic(whole if value is None else value, is_dominated or _lies_within(p, q), oo)


def _term(p: Expr, q: Expr) -> Expr:
    """log(p/q) as a weight under p: it counts for nothing where p is 0, and is ∞ where only q is."""
    return Generic(Generic(log_of(p) - log_of(q), relation(q, ">"), oo), relation(p, ">"), 0)


def _by_definition(p: Distribution, q: Distribution) -> Expr:
    def ratio(t: Expr) -> Expr:
        top, bottom = p._proper_density(t), q._pdf(t) if p.discrete else q._proper_density(t)
        return _term(top, bottom) if p.discrete or (top * bottom).has(Piecewise) else log_of(top) - log_of(bottom)

    return p._expect(ratio)


def _lies_within(p: Distribution, q: Distribution) -> Basic:
    """That p has no mass beyond the ends of q's range."""
    facts, ends = Facts([*p.requirements(), *q.requirements()]), q.support
    is_tight = isinstance(p, (Family, Truncated)) and p.normalised and not isinstance(p, Mixture)
    lower, upper = p._extremes() if is_tight else (p.support.lower, p.support.upper)
    sides = []
    for (small, large), tail, end in (
        ((ends.lower, lower), p.cdf, ends.lower),
        ((upper, ends.upper), p.sf, ends.upper),
    ):
        if small != -oo and large != oo and not facts.at_most(small, large):
            sides.append(relation(small, "<=", large) if is_tight else relation(tail(end), "<="))
    return And(*sides)


def _in_closed_form(p: Distribution, q: Distribution, at_an_edge: Expr) -> Expr | None:
    """From the means of q's statistics under p. It is derived in plain symbols, and the parameters are put in last."""
    if not all(isinstance(law, (Family, Truncated)) and law.normalised for law in (p, q)):
        return None
    names: dict[Basic, Basic] = {}

    def named(part: Basic) -> Basic:
        if not isinstance(part, Expr) or is_matrix(part) or part.is_Atom:
            return part
        return names.setdefault(part, Dummy("c", real=True, **({"integer": True} if part.is_integer else {})))

    p, q = (law.map(named) if isinstance(law, Family) and not isinstance(law, Mixture) else law for law in (p, q))
    put = partial(replace, replacements={name: part for part, name in names.items()})
    with suppress(UnsupportedError):
        try:
            value, edges = split(expfam.kl(p, q))
        except DomainError:  # a number is at an edge, as in Poisson(0)
            return at_an_edge
        return Generic(put(value), put(And(*(rule.condition for rule in edges))), at_an_edge)
    if p.discrete or Mixture in (type(p), type(q)) or dimensions(entropy := p._entropy()):
        return None
    x = p._dummy()
    trace = _trace([(x, p)], q.requirements())
    inside = trace.supports.facts.assuming(*(relation(x, *end) for end in _ends(q)))
    with suppress(UnsupportedError):
        weight = -expfam.logarithm(q._proper_density(x), lambda factor: bool(inside.positive(factor)))
        cross, existence = unguarded(trace.simplified(moments.mean(trace, weight).after))
        return None if dimensions(cross) else put(Generic(cross - entropy, existence.finite, oo))
    return None


def _ends(law: Distribution) -> list[tuple[str, Expr]]:
    return [(side, end) for side, end in ((">", law.support.lower), ("<", law.support.upper)) if not is_infinite(end)]


def _trace(laws: Laws, rules: Sequence[Requirement] = ()) -> Trace:
    """In which each variable has its law."""
    new = new_conditionals(list(laws), Scope(Facts(rules), frozenset()))
    return Trace((), Kernel(), new[0].outer).extended(new)


def _parts(law: Distribution, weight: Expr = S.One) -> tuple[list[tuple[Expr, Expr]], list[tuple[Expr, Distribution]]]:
    """A law's atoms with their masses, and its continuous components with their weights."""
    if law.continuous:
        return [], [(weight, law)]
    if (atoms := law.atoms()) is not None:
        return [(value, weight * mass) for value, mass in atoms], []
    if not isinstance(law, Mixture):
        raise UnsupportedError(f"no rule lists the atoms of this {law.family} law, to compare them with the other's")
    found = [_parts(part, weight * own) for own, part in zip(law.weights, law.components, strict=True)]
    return [atom for atoms, _ in found for atom in atoms], [part for _, parts in found for part in parts]


def _with_atoms(p: Distribution, q: Distribution) -> Expr:
    """Atoms are compared with atoms, and densities with densities."""
    atoms, smooth = _parts(p)

    def mass(law: Distribution, at: Expr) -> Expr:
        if law.on_integers:
            return law._pdf(at)
        return Add(*(m * (1 if v == at else indicator(relation(v, "==", at))) for v, m in _parts(law)[0]))

    terms = [Generic(m * _term(mass(p, v), mass(q, v)), relation(m, ">"), 0) for v, m in atoms]
    if smooth:
        others = [] if q.discrete else _parts(q)[1]
        (share, first), (other, second) = _together(smooth), _together(others or smooth)
        within = _term(share, other) + _of_scalars(first, second, False) if others else oo
        terms.append(Generic(share * within, relation(share, ">"), 0))
    return Add(*terms)


def _together(parts: list[tuple[Expr, Distribution]]) -> tuple[Expr, Distribution]:
    share, laws = Add(*(weight for weight, _ in parts)), [law for _, law in parts]
    return share, laws[0] if len(laws) == 1 else Mixture.of(weights=[w / share for w, _ in parts], components=laws)


def _of_arrays(p: Distribution, q: Distribution) -> Expr:
    if isinstance(p, Point) and is_matrix(p.args[0]) and q.continuous:
        return oo
    if not (isinstance(p, Multivariate) and isinstance(q, Multivariate)) or p.axes != q.axes:
        raise DomainError(f"a {p.family} law and a {q.family} law are not of values of one shape")
    if any(S(a - b).is_Number and a != b for a, b in zip(p.shape, q.shape, strict=True)):
        raise DomainError("the laws are of {}×{} and of {}×{} values".format(*p.shape, *q.shape))
    if p == q:
        return S.Zero
    if p.shape != q.shape:
        raise UnsupportedError(f"the laws' sizes are {p.shape[0]} and {q.shape[0]}; write both with one name")
    with suppress(UnsupportedError):
        return expfam.kl(p, q)
    if not any(isinstance(p, kind) and isinstance(q, kind) for kind in (Elliptical, OfDefinite)):
        raise UnsupportedError(f"no rule gives the divergence of a {q.family} law from a {p.family} law")
    if isinstance(q, MvStudentT):
        return _cross_entropy_of_student(p, q) - p._entropy()
    x = expfam.variable_of(p)
    trace = _trace([(x, p)], q.requirements())
    weight = normalised(-expfam.logarithm(q.density(x), lambda _: True), frozenset((x,)))
    cross, existence = unguarded(moments.mean(trace, weight).after)
    return Generic(cross - p._entropy(), existence.finite, oo)


def _cross_entropy_of_student(p: Any, q: MvStudentT) -> Expr:
    """One integral for any dimension, by Frullani's log Y = ∫ (e⁻ᵗ − e^(−tY))/t dt.

    A draw from p is its centre plus z/√w, for a normal z and a gamma w that is 1 where p is normal. With Q for q's
    quadratic form, Y = w (df + Q) has a Laplace transform in closed form.
    """
    t, df = Dummy("t", positive=True), q.args[0]
    wider = total(q.spread, chain(2 * t, p.spread))
    rate = t * (df + quadratic(difference(p.centre, q.centre), inverse(wider)))
    half = p.args[0] / 2 if isinstance(p, MvStudentT) else None
    transform, mean_log = (
        (exp(-rate), 0) if half is None else (power(1 + rate / half, -half), digamma(half) - log(half))
    )
    integral = over(Integral, (exp(-t) - root(det(q.spread) / det(wider)) * transform) / t, (t, S.Zero, oo))
    return (df + q.shape[0]) / 2 * (integral - mean_log - log(df)) - log(q._height())


def joint_kl(p: Mapping[Basic, Distribution], q: Mapping[Basic, Distribution]) -> Expr:
    """By the chain rule. Each law is that of its variable, given those before it."""
    if list(map(str, p)) != list(map(str, q)):
        names = (", ".join(map(str, laws)) for laws in (p, q))
        raise UnsupportedError("the joint laws are of {} and of {}, which must agree in name and order".format(*names))
    renamed, earlier, terms = dict(zip(q, p, strict=True)), list[tuple[Basic, Distribution]](), []
    for (node, first), second in zip(p.items(), q.values(), strict=True):
        value, rules = split(kl(first, second.map(partial(replace, replacements=renamed))))
        fixed = [rule for rule in rules if free(rule).isdisjoint(p)]
        if earlier:
            trace = _trace(earlier, fixed)
            value = trace.simplified(moments.mean(trace, trace.supports.facts.refine(value)).after)
        terms.append((value, fixed))
        earlier.append((node, first.under(())))
    return Where(Add(*(value for value, _ in terms)), *(rule for _, rules in terms for rule in rules))


class Comparison(NamedTuple):
    """One term of the chain rule: a quantity's new and old laws, given the quantities before it."""

    quantity: Basic
    """For a whole plate, its general member."""
    plates: tuple[Plate, ...]
    earlier: tuple[Basic, ...]
    new: Posterior
    old: Posterior
    laws: tuple[Distribution, Distribution]


def comparisons(posterior: Posterior, quantities: Sequence[Basic]) -> Iterator[Comparison]:
    """The old laws are those before the bar or, with no bar, before the data."""
    before = posterior.before if isinstance(posterior, Conditioned) else posterior.prior
    there, back, earlier = retyped(posterior, before), retyped(before, posterior), tuple[Basic, ...]()
    for quantity in _in_order(posterior, quantities):
        new = conditioned(posterior, earlier) if earlier else posterior
        old = conditioned(before, tuple(map(there, earlier))) if earlier else before
        sequence, plates = _plate_of(quantity, posterior), tuple[Plate, ...]()
        if sequence is not None:
            unknown, _ = _independent(new, sequence), _independent(old, there(sequence))
            quantity, plates = unknown.node, unknown.plates
        law = old.law(there(quantity))
        law = law.under((*old.requirements_for(there(quantity)), *law.conditions)).map(back)
        yield Comparison(quantity, plates, earlier, new, old, (new.law(quantity), law))
        earlier = (*earlier, sequence or quantity)


def information_gain(posterior: Posterior, *quantities: Basic) -> Expr:
    """The divergence of the quantities' joint law from their old one."""
    terms, needs = [], list[Requirement]()
    for each in comparisons(posterior, quantities):
        value, rules = split(kl(*each.laws, is_dominated=True))
        value = each.new.scope.facts.refine(value)
        value = over(Sum, value, *each.plates) if each.plates else value
        if each.earlier and isinstance(each.new, Conditioned):
            # Values that are drawn from the posterior meet the requirements on them.
            rules = tuple(rule for rule in rules if free(rule).isdisjoint(each.new.symbols))
            value = posterior.expectation(each.new.written_out(value))
        terms.append(value)
        needs += (rule.within(each.plates) for rule in rules)
    return Where(added(terms), *needs)


def retyped(source: Posterior, target: Posterior) -> Callable[[Basic], Basic]:
    """A symbol's traits depend on what is observed, so the prior has symbols of its own."""
    pairs = ((symbol, target.graph.symbols.get(name, symbol)) for name, symbol in source.graph.symbols.items())
    return partial(replace, replacements={old: new for old, new in pairs if old != new})


def _plate_of(quantity: Basic, posterior: Posterior) -> Basic | None:
    """The sequence, where the quantity is all of its members."""
    sequence = quantity.sequence if isinstance(quantity, Stack) else None
    is_whole = (
        sequence in posterior.graph.random and posterior.graph.layouts[str(sequence)].extents == quantity.shape[:1]
    )
    return sequence if is_whole else None


def _in_order(posterior: Posterior, quantities: Sequence[Basic]) -> list[Basic]:
    """Those that the elimination leaves to the last come first, and their laws are the plainest."""
    if len(set(quantities)) < len(quantities):
        raise ModelError("KL is of distinct quantities")
    places = {each.unknown.symbol: -k for k, each in enumerate(posterior.trace.conditionals)} if quantities[1:] else {}
    return sorted(quantities, key=lambda q: (bool(_plate_of(q, posterior)), places.get(owner(q), 1)))


def _independent(posterior: Posterior, sequence: Basic) -> Unknown:
    own = posterior.trace.mentioned(sequence)
    if len(own) != 1 or own[0].parents or isinstance(own[0].unknown.prior, Path) or not own[0].unknown.plates:
        raise UnsupportedError(
            f"the members of {sequence} depend on one another; ask of one, or name their parents too"
        )
    return own[0].unknown
