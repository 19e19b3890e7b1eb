"""The law of some unknowns or members given the rest, with other unknowns integrated out.

For one member, the factors that do not mention it give the integrated unknowns a posterior that leaves it out. Its own
factors are then averaged over that posterior (Liu, 1994, "The collapsed Gibbs sampler in Bayesian computations").
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import partial
from itertools import combinations
from typing import cast

from sympy import And, Basic, Expr, S, Sum, Tuple, denom, expand

from symbayes.algebra import cost, mentions, tidy
from symbayes.algebra.matrices import normalised, terms
from symbayes.algebra.matrices.normal import EVERYTHING
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import kernel_of
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.inflation import gathered
from symbayes.calculus.factors.kernel import EULER, Kernel, Key
from symbayes.calculus.joint import Factor, Joint
from symbayes.calculus.neighbours import OTHER, apart, as_unknown, conditional_of, without_member
from symbayes.calculus.nodes import Alternatives, Dirac, indicator, ranges, relation
from symbayes.calculus.parts import parts
from symbayes.calculus.plan import eliminate
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.positions import require_distinct
from symbayes.calculus.products import polished
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Solver
from symbayes.calculus.steps import stem_of
from symbayes.calculus.sums import scaled
from symbayes.calculus.tallies import Tallies, base_of
from symbayes.errors import UnsupportedError
from symbayes.families import Categorical, Dirichlet, Distribution, Family
from symbayes.families.multivariate_base import Definite
from symbayes.families.parameters import POSITIVE
from symbayes.families.partitions import CRP
from symbayes.model.structure import Draw
from symbayes.special import Det, Element, Plate, Requirement, Stack, free, over, replace
from symbayes.special.definiteness import DEFINITE, declared
from symbayes.special.matrices import as_scalar, chain, index_over, inverse, is_matrix

LONGEST_UNNAMED = 6
_LETTERS = {"mean": "m", "loc": "m", "var": "v", "cov": "V", "shape": "a", "rate": "b", "scale": "b", "df": "nu"}


@dataclass(frozen=True)
class Collapsed:
    conditionals: tuple[Conditional, ...]
    """In the order of elimination. Those that were asked for are last."""
    nodes: dict[Basic, Basic]
    """The member that each variable stands for."""
    requirements: tuple[Requirement, ...] = ()
    positions: tuple[Basic, ...] = ()
    own: Kernel | None = None
    """For one member, the factors that mention it."""
    posteriors: tuple[tuple[Unknown, Distribution], ...] = ()
    """The integrated unknowns' laws without those factors, each given the later ones. Empty if one has no name."""


def bearing_on(joint: Joint, asked: frozenset[Basic]) -> list[Factor]:
    """Without the laws of unknowns that neither the asked symbols nor anything given depends on."""
    needed, found = set(asked), []
    for factor in reversed(joint.factors):
        drawn = factor.draw.symbols if factor.draw else ()
        is_loose = len(drawn) == 1 and drawn[0] in joint.base.unknowns and drawn[0] not in needed
        if not is_loose:
            found.append(factor)
            needed |= factor.whole.symbols.union(drawn)
    return found[::-1]


def _kernel(factors: Sequence[Factor], scope: Scope) -> Kernel:
    return gathered(Kernel.product(factor.whole for factor in factors), scope)


def _wholes(joint: Joint, factors: Sequence[Factor], symbols: Sequence[Basic]) -> list[Unknown]:
    drawn = {symbol for factor in factors if factor.draw for symbol in factor.draw.symbols}
    found = [unknown for unknown in joint.unknowns if unknown.symbol in symbols and unknown.symbol in drawn]
    for unknown in found:
        is_chain = sum(other.symbol == unknown.symbol for other in found) > 1
        if is_chain:
            raise UnsupportedError(f"no rule integrates the chain {unknown.symbol} out of this step, or draws it whole")
    return found


def _propriety(conditionals: Sequence[Conditional], is_proper: bool) -> list[Requirement]:
    return [] if is_proper else [rule for conditional in conditionals for rule in conditional.propriety()]


def eliminated(joint: Joint, hidden: Sequence[Basic], asked: Sequence[Basic]) -> Collapsed:
    """Each is a symbol, whose members must then be independent at its turn, or one member, whose fellows are given."""
    nodes = [*hidden, *asked]
    factors = bearing_on(joint, frozenset(base_of(node) for node in nodes if node in asked or node != base_of(node)))
    unknowns = {each.symbol: each for each in _wholes(joint, factors, nodes)}
    singles = {node: as_unknown(joint.graph, node) for node in nodes if node != base_of(node)}
    unknowns |= {node: found[0] for node, found in singles.items()}
    scope = updated(joint.base, unknowns=frozenset(each.symbol for each in unknowns.values()))
    scope = scope.assuming(*(bound for _, inside, _ in singles.values() for bound in inside))
    touched = [factor for factor in factors if not factor.whole.symbols.isdisjoint(map(base_of, nodes))]
    kernel, positions = _kernel(touched, joint.base), list[Basic]()
    for member, (unknown, _, shared) in singles.items():
        require_distinct([other for other in singles if base_of(other) == base_of(member)], scope)
        found = apart(kernel, member, unknown.variable, scope, shared)
        kernel = found.own * _as_given(found.others, scope).map(partial(without_member, member=member))
        positions += found.positions
    is_proper = all(factor.proper is S.true for factor in factors)
    graph = FactorGraph(kernel.split(*scope.unknowns)[0], tuple(unknowns.values()), scope, is_proper)
    conditionals = eliminate(graph, [[unknowns[node] for node in asked]] if hidden else ()).conditionals
    variables = {unknown.variable: member for member, (unknown, _, _) in singles.items()}
    return Collapsed(conditionals, variables, tuple(_propriety(conditionals, is_proper)), tuple(positions))


def left_out(joint: Joint, member: Basic, tallies: Tallies) -> Collapsed:
    """The member's law given its fellows, with the joint's other unknowns integrated out."""
    symbol = base_of(member)
    hidden = joint.base.unknowns - {symbol}
    unknown, inside, shared = as_unknown(joint.graph, member)
    scope = updated(joint.base, unknowns=hidden | {unknown.variable}).assuming(*inside)
    factors = bearing_on(joint, frozenset((symbol,)))
    partitions = [f for f in factors if f.draw and f.draw.symbols == (symbol,) and isinstance(f.draw.law, CRP)]
    kernel = Kernel.product(factor.whole for factor in factors if factor not in partitions)
    found = apart(kernel, member, unknown.variable, scope, shared)
    own = found.own
    for factor in partitions:
        unknown, seats = _seated(cast(CRP, cast(Draw, factor.draw).law), member, unknown, tallies, scope)
        own *= seats
    posteriors, rules, kernel = list[tuple[Unknown, Distribution]](), list[Requirement](), own
    if wholes := _wholes(joint, factors, list(hidden)):
        others = _as_given(found.others.split(*hidden)[0], scope)
        is_proper = all(f.proper is S.true for f in factors if f.draw and not hidden.isdisjoint(f.draw.symbols))
        graph = _indexed_apart(FactorGraph(others, tuple(wholes), scope, is_proper), member, tallies)
        kernel, posteriors, rules = _averaged(own, graph, member, tallies)
        powers = {key: order if key[0] is EULER else tidy(expand(order)) for key, order in kernel.powers.items()}
        kernel = Kernel.product([Kernel(powers, kernel.constraints)])
    scope = updated(scope, unknowns=frozenset((unknown.variable,)))
    conditional = _conditional(unknown, kernel.split(unknown.variable)[0], scope)
    rules += _propriety([conditional], not joint.is_improper)
    return Collapsed((conditional,), {unknown.variable: member}, tuple(rules), found.positions, own, tuple(posteriors))


def _as_given(others: Kernel, scope: Scope) -> Kernel:
    """A given member is at an atom or it is not, so (1 − w)δ(x) + w f(x) is (1 − w)^[x = 0] (w f(x))^[x ≠ 0]."""
    for (base, plates), order in others.powers.items():
        if not (isinstance(base, Alternatives) and OTHER in free(order) and scope.varies(base)):
            continue
        options = [Kernel.signed(term, scope) for term in base.args]
        atoms = [[atom for atom, _ in option.powers if isinstance(atom, Dirac)] for option in options]
        missed = [relation(atom.args[0], "!=") for own in atoms for atom in own]
        tests = [
            And(*option.conditions, *([relation(atom.args[0], "==") for atom in own] or missed))
            for option, own in zip(options, atoms, strict=True)
        ]
        are_apart = all(scope.facts.assuming(one).holds(other) is False for one, other in combinations(tests, 2))
        if are_apart and not scope.varies(Tuple(*tests)):
            masses = (Kernel({k: e for k, e in each.powers.items() if not isinstance(k[0], Dirac)}) for each in options)
            whole = Kernel.product(mass.when(test) for mass, test in zip(masses, tests, strict=True))
            weighted = Kernel({key: scaled(order, exponent) for key, exponent in whole.powers.items()})
            others = others.without((base, plates)) * weighted.within(plates)
        elif base.has(Dirac):
            raise UnsupportedError(
                "no rule integrates over the weights of a mixture that has atoms and several densities"
            )
    return others


def _conditional(unknown: Unknown, kernel: Kernel, scope: Scope) -> Conditional:
    """A label's weights are left as one formula, however many values it has."""
    if isinstance(unknown.prior, Categorical):
        found = parts(kernel, unknown.variable, scope)
        if len(found) == 1 and (found[0].lower, found[0].upper) == (1, unknown.prior.size) and not found[0].is_point:
            return Conditional(unknown, kernel, scope, (Solver(unknown.variable).numeric(found[0]),))
    return conditional_of(unknown, kernel, scope)


def _seated(law: CRP, member: Basic, unknown: Unknown, tallies: Tallies, scope: Scope) -> tuple[Unknown, Kernel]:
    """A partition's law has no factor for each label, but it states one label's weight given the others."""
    size, label = law.shape[0], unknown.variable
    group, other = tallies.index(size, "klr", free(member)), index_over(size)
    term = Element(OTHER, other.variable) * indicator(
        relation(Element(member.base, other.variable), "==", group.variable)
    )
    counts = tallies.named(over(Sum, term, other), member)
    weight = law.weight(label, member, lambda k: replace(counts, {group.variable: k}))
    seats = Kernel({(weight, ()): S.One}).where(*ranges([(label, 1, size)]), scope=scope)
    return updated(unknown, prior=Categorical.of(probs=Stack(1 / size, other))), seats


def _indexed_apart(factors: FactorGraph, member: Basic, tallies: Tallies) -> FactorGraph:
    """No plate of an integrated unknown has an index that the member is written with."""
    clashes = {plate for unknown in factors.unknowns for plate in unknown.plates if plate.variable in free(member)}
    swaps = {plate.variable: tallies.renamed(plate).variable for plate in sorted(clashes, key=str)}

    def moved(plates: Sequence[Plate]) -> tuple[Plate, ...]:
        return tuple(Plate(*(replace(part, swaps) for part in plate)) for plate in plates)

    unknowns = (Unknown(u.symbol, replace(u.node, swaps), moved(u.plates), u.prior) for u in factors.unknowns)
    return updated(factors, unknowns=tuple(unknowns)) if swaps else factors


def _averaged(
    own: Kernel, others: FactorGraph, member: Basic, tallies: Tallies
) -> tuple[Kernel, list[tuple[Unknown, Distribution]], list[Requirement]]:
    """The integral of the member's factors against the others; the posteriors; and what makes those proper."""
    spelt, scope = partial(without_member, member=member), others.scope
    hidden = frozenset(unknown.symbol for unknown in others.unknowns)
    conditionals = eliminate(others).conditionals
    if not all(isinstance(each.named, Family) for each in conditionals):
        trace = eliminate(updated(others, kernel=own * others.kernel.map(spelt)))
        return trace.remainder, [], _propriety(trace.conditionals, others.proper)
    posteriors = [(each.unknown, _in_names(each, member, tallies, hidden)) for each in conditionals]
    kernel, unknowns = own, []
    for unknown, law in posteriors:
        reads = _members_read(kernel, unknown)
        if unknown.plates and len(reads) == 1 and None not in reads:
            # The plate's other members integrate to 1.
            (node,) = reads
            law = law.map(
                partial(replace, replacements=dict(zip(indices_of(unknown.node), indices_of(node), strict=True)))
            )
            variable = Unknown(unknown.symbol, node).variable
            kernel, unknown = kernel.renamed({node: variable}), Unknown(variable, variable)
        scope = scope.including(unknown.symbol).assuming(*law.requirements())
        kernel *= kernel_of(law, unknown.node, scope).within(unknown.plates)
        unknowns.append(Unknown(unknown.symbol, unknown.node, unknown.plates, law))
    rest = eliminate(FactorGraph(kernel, tuple(reversed(unknowns)), scope)).remainder
    rest = Kernel.product([_factor_opened(key, order, scope) for key, order in rest.powers.items()]) * Kernel(
        constraints=rest.constraints
    )
    message = f"without {member}, the posterior of {', '.join(sorted(map(str, hidden)))} is improper"
    rules = [
        spelt(Requirement(rule.left, rule.relation, rule.right, message, rule.plates, "ImproperPosteriorError"))
        for rule in _propriety(conditionals, others.proper)
    ]
    return rest.map(lambda part: tallies.named(part, member)), posteriors, rules


def _factor_opened(key: Key, order: Expr, scope: Scope) -> Kernel:
    """det(cA + uuᵀ) is det(cA)(1 + uᵀA⁻¹u/c), which shows the predictive law to be Student's."""
    base, plates = key
    words = terms(base.matrix).words if isinstance(base, Det) and not plates else {}
    if [len(word) for word in sorted(words, key=len)] == [1, 2]:
        (square,), (column, row) = first, second = sorted(words, key=len)
        if column.shape[1] == 1 and declared(square) == DEFINITE and scope.facts.positive(words[first]):
            spread = 1 + tidy(words[second] / words[first]) * as_scalar(chain(row, inverse(square), column))
            scale = Kernel.of_powers([(words[first], order * square.shape[0])], scope.including(*free(words[first])))
            return scale * Kernel({(Det(square), ()): order, (spread, ()): order})
    return Kernel({key: order})


def _members_read(kernel: Kernel, unknown: Unknown) -> set[Basic | None]:
    """None stands for members that a plate or a sum runs over."""
    looped = [*((Tuple(base, e), plates) for (base, plates), e in kernel.powers.items()), *kernel.constraints]
    return {
        each if free(each) <= free(written) - {plate.variable for plate in plates} else None
        for written, plates in looped
        for each in members(written, unknown.symbol)
    }


def _in_names(conditional: Conditional, member: Basic, tallies: Tallies, hidden: frozenset[Basic]) -> Distribution:
    """The law in named totals, and with a name for each long parameter."""
    law, unknown = conditional.law, conditional.unknown
    assert isinstance(law, Family)
    values = {}
    for parameter, value in zip(law.declared, law.args, strict=True):
        value = without_member(tallies.named(value, member, hidden), member)
        value = polished(value)
        if is_matrix(value) and mentions(value, hidden):
            # In Σ(κΣ⁻¹m + Σ⁻¹s), the unknown cancels once the bracket is opened.
            value = min(value, normalised(value, EVERYTHING), key=lambda each: mentions(each, hidden))
        is_long = cost(value) > LONGEST_UNNAMED or (value.is_Mul and not value.is_Matrix and denom(value).is_Add)
        if is_long and not mentions(value, hidden) and not isinstance(law, Dirichlet):
            before = getattr(unknown.prior, "parameters", {}).get(parameter.name)
            is_letter = getattr(before, "is_symbol", False) and before not in tallies.graph.random
            letter = stem_of(before) if is_letter else _LETTERS.get(parameter.name, parameter.name)
            traits = {"definite": isinstance(parameter.domain, Definite), "positive": parameter.domain == POSITIVE}
            value = tallies.parameter(value, letter, member, unknown.plates, **{k: v for k, v in traits.items() if v})
        values[parameter.name] = value
    return law.of(**values)
