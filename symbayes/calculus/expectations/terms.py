"""A model's log density as a sum of terms, in which no label is an index and no two members may coincide."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace as updated
from functools import cache, reduce
from itertools import combinations
from typing import NamedTuple

from sympy import Add, And, Basic, Expr, MatrixBase, Or, S, Sum, Tuple, log, loggamma

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Mismatch, linear_form, normalised
from symbayes.calculus.factors.densities import expressions_of, support_of
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.factors.kernel import EULER, Constraint, Kernel, Key, logarithm
from symbayes.calculus.joint import Factor, Joint
from symbayes.calculus.nodes import Alternatives, Dirac, indicator, negation, ranges, relation, restricted
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.products import gamma_parts
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.rows import as_rows
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, scaled
from symbayes.errors import UnsupportedError
from symbayes.families import Bernoulli, Categorical, DiscreteUniform, Normal
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.model.structure import Graph
from symbayes.special import Element, Member, Plate, Stack, free, nodes, over, rebuild, replace, rewrite
from symbayes.special.matrices import as_scalar, chain, index_over, is_matrix, name_of


class Term(NamedTuple):
    """A value, summed over plates that are listed outermost first."""

    value: Expr
    plates: Plates = ()

    @property
    def whole(self) -> Expr:
        return over(Sum, self.value, *reversed(self.plates)) if self.plates else self.value


def unknowns_of(graph: Graph) -> dict[Basic, Unknown]:
    """Each unknown at its general member, over all that its statements define, with the last statement's law."""
    found: dict[Basic, Unknown] = {}
    for draw in graph.draws:
        for symbol, node in zip(draw.symbols, draw.nodes, strict=True):
            plates = draw.plates
            if node != symbol and (symbol in found or indices_of(node) != tuple(p.variable for p in plates)):
                pairs = zip(indices_of(node), graph.layouts[symbol.name].extents, strict=True)
                plates = tuple(Plate(k, S.One, size) if k.is_Symbol else index_over(size) for k, size in pairs)
                node = at_indices(node, [plate.variable for plate in plates])
            found[symbol] = Unknown(symbol, node, plates, draw.law)
    return {symbol: unknown for symbol, unknown in found.items() if symbol not in graph.observed}


def at_indices(member: Basic, indices: Iterable[Basic]) -> Basic:
    is_array = isinstance(member, Member)
    return member.func(member.base, indices, *member.shape) if is_array else Element(member.base, *indices)


def occurrences(expression: Basic, unknown: Unknown) -> list[Basic]:
    """The unknown itself, or those of its members that the expression mentions."""
    if unknown.plates:
        return members(expression, unknown.symbol)
    return [unknown.symbol] if unknown.symbol in free(expression) else []


def label_count(unknown: Unknown) -> Expr | None:
    """K, for an unknown whose values are the labels 1 to K."""
    law = unknown.prior
    return S(law.support.upper) if isinstance(law, (Categorical, DiscreteUniform)) and law.support.lower == 1 else None


def is_binary(unknown: Unknown) -> bool:
    return isinstance(unknown.prior, Bernoulli)


def spare_index(graph: Graph, size: Expr, taken: Iterable[Basic]) -> Plate:
    """An index from 1 to the size: the model's own, where it has one that is not taken."""
    busy = set(taken)
    own = (plate for plate in graph.plates if plate[1:] == (1, size) and plate.variable not in busy)
    names = {*graph.symbols, *(plate.variable.name for plate in graph.plates), *(index.name for index in busy)}
    letter = next((letter for letter in "klvuh" if letter not in names), None)
    return next(own, None) or (Plate(_index(letter, size), S.One, size) if letter else index_over(size, "k"))


def alike(value: Expr) -> Expr:
    """With the new indices of its sums named by their depth, so that equal sums are the same expression."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = rebuild(node, parts)
        if not (isinstance(node, Sum) and len(node.limits) == 1 and (index := node.limits[0][0]).is_Dummy):
            return node
        own = _index(index.name, (sum(isinstance(inner, Sum) for inner in nodes(node)),))
        return node if node.has(own) else over(Sum, replace(node.function, {index: own}), (own, *node.limits[0][1:]))

    return rewrite(value, rule)


@cache
def _index(name: str, key: Hashable) -> Basic:
    return index_over(S.One, name).variable


def with_logs_opened(value: Expr, scope: Scope) -> Expr:
    """With the logarithm of each product as a sum."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, log):
            return rebuild(node, parts)
        powers = Kernel.of(parts[0], scope).powers.items()
        return Add(*(Term(exponent * logarithm(base), plates).whole for (base, plates), exponent in powers))

    return rewrite(value, rule)


class LogDensity:
    """The sum of the `terms` where the `constraints` hold, with every constant.

    A label z that picks a parameter is written out: f(z) is Σₖ 1{z = k} f(k), or z f(1) + (1 − z) f(0).
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.unknowns = graph, unknowns_of(graph)
        self.labels = {s: u for s, u in self.unknowns.items() if label_count(u) is not None or is_binary(u)}
        laws = Tuple(*(expressions_of(draw.law) for draw in graph.draws))
        stacked = {node.sequence for node in nodes(laws) if isinstance(node, Stack)}
        vectors = (s for s, u in self.unknowns.items() if s in stacked and isinstance(u.prior, Normal))
        # Taken as known, a label or a plate of coefficients leaves each square as its statement wrote it.
        self.joint = Joint(updated(graph, observed=graph.observed.union(self.labels, vectors)))
        self.scope = self.joint.supports
        self.terms: list[Term] = []
        self.statements: list[tuple[Factor, list[Term]]] = []
        self.constraints: list[Constraint] = []
        self.ties: list[Key] = []
        """The factors that set an unknown equal to a datum, in some cases or in all."""
        self._translations: list[Callable[[Basic], Basic]] = []
        for factor in self.joint.factors:
            self.constraints += [each for each in factor.whole.constraints if not self._is_range(each[0])]
            before = len(self.terms)
            for (base, plates), exponent in factor.whole.powers.items():
                if (event := _as_event(base, exponent)) is not None:
                    self.constraints.append((event, plates))
                    continue
                if base.has(Dirac) and exponent == 1:
                    self.ties.append((base, plates))
                    continue
                for part in Add.make_args(exponent) if base is EULER else [exponent]:
                    self._add(base, part, S.One, plates, frozenset())
            self.statements.append((factor, self.terms[before:]))

    def _is_range(self, condition: Basic) -> bool:
        """Whether it only lists the values that a label has."""
        found = [(member, label_count(u)) for u in self.labels.values() for member in occurrences(condition, u)]
        if len(found) != 1 or not getattr(found[0][1], "is_Integer", False):
            return False
        return all(replace(condition, {found[0][0]: S(k + 1)}) is S.true for k in range(int(found[0][1] or 0)))

    def as_rows(self, symbol: Basic) -> Basic:
        """Restates a plate of scalars as vectors along its last index, and gives their symbol."""
        if symbol in self.labels or isinstance(found := as_rows(self.unknowns[symbol]), NoMatch):
            raise UnsupportedError(
                f"no rule gives one joint law to the members of {symbol}, which depend on one another"
            )
        row, in_rows = found
        self._translations.append(in_rows)
        self.unknowns = dict((row.symbol, row) if s == symbol else (s, u) for s, u in self.unknowns.items())
        self.constraints = [(in_rows(condition), plates) for condition, plates in self.constraints]
        self.statements = [
            (f, [Term(self._with_inner_products(normalised(in_rows(t.value))), t.plates) for t in own])
            for f, own in self.statements
        ]
        self.terms = [term for _, own in self.statements for term in own]
        self.scope = updated(self.scope, unknowns=self.scope.unknowns - {symbol} | {row.symbol})
        return row.symbol

    def translated(self, expression: Basic) -> Basic:
        """An expression in the model's unknowns, written in these."""
        return reduce(lambda value, change: normalised(change(value)), self._translations, expression)

    def _add(self, base: Expr, exponent: Expr, weight: Expr, plates: Plates, apart: frozenset[Basic]) -> None:
        """`apart` holds the pairs of members that the weight keeps distinct."""
        written = Tuple(base, exponent)
        scope = self.scope.assuming(*ranges(plates))
        found = {s: [m for m in occurrences(written, u) if free(m) <= free(written)] for s, u in self.unknowns.items()}
        for first, second in (pair for own in found.values() for pair in combinations(own, 2)):
            pairs = [(a, b) for a, b in zip(indices_of(first), indices_of(second), strict=True) if a != b]
            is_settled = frozenset((first, second)) in apart or mentions(Tuple(*pairs), set(self.labels))
            if not is_settled and all(0 in scope.facts.signs(a - b) for a, b in pairs):
                same = And(*(relation(a, "==", b) for a, b in pairs))
                self._add_tie(first, second, written, weight, plates, apart)
                apart |= {frozenset((first, second))}
                weight *= indicator(negation(same))
        picked = [(m, u) for s, u in self.labels.items() for m in found[s] if m == s or not self._is_picked(m)]
        if not picked:
            value = scaled(weight, Add(*(part * exponent for part in self._logs(base, found, scope))))
            self.terms += [Term(self._with_inner_products(part), plates) for part in Add.make_args(value)]
            return
        member, unknown = picked[0]
        for value, share, own in self._values(member, unknown, written, plates):
            self._put({member: value}, written, weight * share, (*own, *plates), apart, relation(member, "==", value))

    def _add_tie(
        self, first: Basic, second: Basic, written: Tuple, weight: Expr, plates: Plates, apart: frozenset
    ) -> None:
        """The repeats in which the two are one member. Of two indices over one range, only one is left."""
        pairs = [(a, b) for a, b in zip(indices_of(first), indices_of(second), strict=True) if a != b]
        spans = {plate.variable: Tuple(*plate[1:]) for plate in plates}
        merged = {b: a for a, b in pairs if {a, b} <= spans.keys() and spans[a] == spans[b]}
        merged = {} if mentions(Tuple(*spans.values()), set(merged)) else merged
        same = And(*(relation(a, "==", b) for a, b in pairs if b not in merged))
        written, weight = (replace(replace(part, {second: first}), merged) for part in (written, weight))
        kept = tuple(plate for plate in plates if plate.variable not in merged)
        self._add(written[0], written[1], weight * indicator(same), kept, apart)

    def _is_picked(self, member: Basic) -> bool:
        return mentions(Tuple(*indices_of(member)), set(self.labels))

    def _logs(self, base: Expr, found: Mapping[Basic, list[Basic]], scope: Scope) -> list[Expr]:
        """The terms of its logarithm. A kernel leaves a product whole where it does not know the factors' signs."""
        if not mentions(base, set(self.unknowns)):
            return [logarithm(base)]
        if gammas := gamma_parts(base):
            return [order * loggamma(argument, evaluate=False) for argument, order in gammas]
        signs = []
        for law, member in ((self.unknowns[s].prior, member) for s, own in found.items() for member in own):
            entries = (node for node in nodes(base) if isinstance(node, Element) and node.base == member)
            signs += [relation(entry, ">") for entry in entries if isinstance(law, Dirichlet)]
            bounds = support_of(law, member, True) if law and law.continuous else []
            signs += [bound for bound in bounds if bound.rhs.is_number]
        powers = Kernel.of(base, scope.assuming(*signs)).powers.items()
        return [Term(order * logarithm(part), plates).whole for (part, plates), order in powers]

    def _with_inner_products(self, value: Expr) -> Expr:
        """Σⱼ xⱼβⱼ as xᵀβ, for a vector β."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            node = rebuild(node, parts)
            found = (m for u in self.unknowns.values() if isinstance(node, Sum) for m in occurrences(node, u))
            for vector in (m for m in found if is_matrix(m) and m.shape[1] == 1 and free(m) <= free(node)):
                with suppress(Mismatch):
                    row, rest = linear_form(replace(node, {vector: (name := name_of(vector))}), name)
                    return normalised(as_scalar(chain(row, vector))) + rest
            return node

        return rewrite(value, rule)

    def _values(
        self, member: Basic, unknown: Unknown, written: Basic, plates: Plates
    ) -> Iterator[tuple[Expr, Expr, Plates]]:
        """Each value of a label, its indicator, and the plate that it runs over."""
        if (size := label_count(unknown)) is None:
            yield from ((S.One, member, ()), (S.Zero, 1 - member, ()))
        elif size.is_Integer and any(_is_listed(node) and node.has(member) for node in nodes(written)):
            yield from ((S(k), indicator(relation(member, "==", k)), ()) for k in range(1, size + 1))
        else:
            bound = (index for node in nodes(written) for index in getattr(node, "bound_symbols", ()))
            plate = spare_index(self.graph, size, [*bound, *(p.variable for p in plates)])
            yield plate.variable, indicator(relation(member, "==", plate.variable)), (plate,)

    def _put(
        self, swap: Mapping[Basic, Basic], written: Tuple, weight: Expr, plates: Plates, apart: frozenset, when: Basic
    ) -> None:
        kernel = Kernel({(written[0], ()): written[1]}).substitute(swap, self.scope)
        self.constraints += [(Or(negation(when), c), plates) for c in (kernel.conditions if kernel else [S.false])]
        for (base, inner), exponent in kernel.powers.items():
            self._add(base, exponent, weight, (*plates, *inner), apart)


def _is_listed(node: Basic) -> bool:
    return node.is_Piecewise or (isinstance(node, (Element, Member)) and isinstance(node.base, (Tuple, MatrixBase)))


def _as_event(base: Expr, exponent: Expr) -> Basic | None:
    """A sum of the indicators of disjoint events is the indicator of their union."""
    parts = [restricted(part) for part in base.args] if isinstance(base, Alternatives) and exponent == 1 else [None]
    return Or(*(part[1] for part in parts if part)) if all(part and part[0] == 1 for part in parts) else None
