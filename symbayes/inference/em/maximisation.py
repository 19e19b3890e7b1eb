"""The M step: the joint maximum of Q, in closed form as far as it has one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from sympy import Abs, Add, Basic, Dummy, Expr, Mul, S, Sum, Tuple, log
from sympy.core.relational import Relational

from symbayes.algebra import collect, factors, is_zero, linear, mentions, tidy, without
from symbayes.algebra.matrices import Mismatch, normalised
from symbayes.calculus.conditions import simplified
from symbayes.calculus.expectations.sums import Totals, regrouped
from symbayes.calculus.expectations.terms import Term, spare_index
from symbayes.calculus.matrices.maxima import best_matrix, by_diagonal_entries
from symbayes.calculus.modes import stationary_point
from symbayes.calculus.nodes import ranges, relation
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, scaled, summed
from symbayes.model.structure import Graph, Layout
from symbayes.special import Element, Length, Member, Plate, Requirement, free, nodes, over, rebuild, replace, rewrite
from symbayes.special.matrices import is_matrix, name_of
from symbayes.special.matrix_calculus import derivative
from symbayes.special.solutions import indices_of, whole_of
from symbayes.special.traversal import swapped

MOST_PROFILED = 4


@dataclass(frozen=True)
class Parameter:
    """A name to estimate, at the smallest part that Q takes whole: an entry, a member or all of it."""

    symbol: Basic
    node: Basic
    plates: Plates
    is_shares: bool
    """Whether its entries sum to 1 along the last axis."""

    @staticmethod
    def of(symbol: Basic, graph: Graph, written: Basic, is_shares: bool) -> Parameter:
        layout, found = graph.layouts.get(symbol.name, Layout()), parts_in(written, symbol)
        node = min(found, key=lambda part: len(indices_of(part)))
        plates: Plates = ()
        for size, index in zip(layout.sizes, indices_of(node), strict=False):
            # A list whose length the model leaves open is as long as its index runs.
            size = next((plate.upper for plate in graph.plates if plate.variable == index and size.has(Length)), size)
            plates += (spare_index(graph, size, (plate.variable for plate in plates)),)
        plates = tuple(sorted(plates, key=str)) if len({plate.upper for plate in plates}) == 1 else plates
        return Parameter(symbol, _at(node, [plate.variable for plate in plates]), plates, is_shares)

    def at(self, part: Basic, value: Basic) -> Basic:
        """A formula for the general part, written for another."""
        return replace(value, dict(zip(indices_of(self.node), indices_of(part), strict=True)))


def parts_in(expression: Basic, symbol: Basic) -> list[Basic]:
    """The entries or members of a symbol that the expression mentions; or the symbol, where it stands whole."""
    if symbol not in free(expression):
        return []
    if expression == symbol or (isinstance(expression, (Element, Member)) and whole_of(expression) == symbol):
        return [expression]
    return list(dict.fromkeys(part for argument in expression.args for part in parts_in(argument, symbol)))


def _at(part: Basic, indices: Sequence[Basic]) -> Basic:
    if not indices:
        return part
    base, own = _at(part.base, indices[: -len(part.indices)]), indices[-len(part.indices) :]
    return part.func(base, own, *part.shape) if isinstance(part, Member) else Element(base, *own)


def with_plain_entries(expression: Basic) -> Basic:
    """A[j][k] as A[j, k]."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if isinstance(node, Element) and isinstance(parts[0], Member) and is_matrix(parts[0].base):
            return Element(parts[0].base, *parts[0].indices, *parts[1:])
        return rebuild(node, parts)

    return rewrite(expression, rule)


def gathered(term: Term, parameter: Parameter) -> Term:
    """In the parameter's general part, if it has just one: Σᵢ f(θ[gᵢ]) is Σⱼ Σᵢ 1{gᵢ = j} f(θ[j])."""
    found = parts_in(term.value, parameter.symbol)
    if len(found) != 1 or len(indices_of(found[0])) != len(parameter.plates) or not free(found[0]) <= free(term.value):
        raise Mismatch
    return regrouped(term, found[0], indices_of(found[0]), parameter.node, parameter.plates)


def local_terms(terms: list[Term], parameter: Parameter) -> list[Term]:
    """Those of the parameter's general part, without its own plates."""
    own = [term for term in terms if parameter.symbol in free(term.value)]
    if not is_matrix(parameter.node):
        own = [Term(by_diagonal_entries(term.value, parameter.symbol), term.plates) for term in own]
    local = (gathered(part, parameter) for term in own for part in _opened(term, parameter.symbol))
    return [Term(term.value, term.plates[len(parameter.plates) :]) for term in local]


class Stage(NamedTuple):
    """A parameter's best value, whatever those of later stages are. It may mention those of earlier ones."""

    parameter: Parameter
    value: Basic
    profiled: tuple[Parameter, ...] = ()
    """Those that were first put at their best for each value of this one."""


class Maximisation:
    """A parameter goes first if its best value is free of the others. Failing any, some others are profiled out."""

    def __init__(
        self, terms: list[Term], parameters: list[Parameter], totals: Totals, rules: Sequence[Requirement]
    ) -> None:
        self.totals, self.rules = totals, rules
        self.stages: list[Stage] = []
        self.open = list(parameters)
        """Those that are left with no closed form."""
        while self.open and (stage := self._next(terms, self.open)) is not None:
            self.stages.append(stage._replace(value=self._shortest(stage.value)))
            self.open.remove(stage.parameter)
            if isinstance(stage.value, (Element, Member)) or stage.value.is_symbol:
                terms = _with(terms, stage)

    def _shortest(self, value: Basic) -> Basic:
        """With earlier formulas put in, or a count as the total less its complement, where that cancels."""
        sums = [total for total in self.totals.named if isinstance(total.value, Sum) and not is_matrix(value)]
        for first, second in permutations(sums, 2):
            if (limits := first.value.limits) == second.value.limits and second.target in nodes(value):
                wholes = {each.value.function: each.target for each in sums if each.value.limits == limits}
                wholes[S.One] = Mul(*(Plate(*limit).size for limit in limits))
                if (whole := wholes.get(tidy(first.value.function + second.value.function))) is not None:
                    value = min(value, tidy(replace(value, {second.target: whole - first.target})), key=_length)
        for stage in reversed(self.stages):
            if stage.profiled and not is_matrix(value):
                value = min(value, tidy(_with([Term(value)], stage)[0].whole), key=_length)
        return value

    def _next(self, terms: list[Term], left: list[Parameter], depth: int = 0) -> Stage | None:
        symbols, closed = frozenset(each.symbol for each in left), []
        for parameter in left:
            if (value := self._best(terms, parameter, frozenset((parameter.symbol,)))) is not None:
                if not mentions(value, symbols):
                    return Stage(parameter, self._named(value, parameter, symbols))
                closed.append((len(free(value) & symbols), parameter))
        for _, parameter in sorted(closed, key=lambda pair: pair[0])[: 2 if depth == 0 else depth < MOST_PROFILED]:
            if (value := self._best(terms, parameter, symbols)) is not None:
                profile = _with(terms, Stage(parameter, self._named(value, parameter, symbols)))
                if stage := self._next(profile, [each for each in left if each is not parameter], depth + 1):
                    return stage._replace(profiled=(parameter, *stage.profiled))
        return None

    def _named(self, value: Basic, parameter: Parameter, unsolved: frozenset[Basic]) -> Basic:
        self.totals.unknowns = unsolved
        return self.totals.within(value, parameter.plates)

    def _best(self, terms: list[Term], parameter: Parameter, varying: frozenset[Basic]) -> Basic | None:
        """With the others held fixed. Sums are pushed inside whatever is `varying`."""
        with suppress(Mismatch):
            local = local_terms(terms, parameter)
            if parameter.is_shares:
                return self._best_shares(local, parameter)
            if not is_matrix(parameter.node):
                return self._best_scalar(local, parameter, varying)
            name = name_of(parameter.node)
            return best_matrix(Add(*(swapped(term.whole, {parameter.node: name}) for term in local)), name)
        return None

    def _best_scalar(self, local: list[Term], parameter: Parameter, varying: frozenset[Basic]) -> Expr:
        x = Dummy(parameter.symbol.name, real=True)
        local = [Term(replace(term.value, {parameter.node: x}), term.plates) for term in local]
        written = Tuple(*(term.value for term in local))
        walls = [n.args[0] for n in nodes(written) if x in free(n) and (isinstance(n, log) or _is_divisor(n))]
        bounds = list(self._bounds(parameter, x))
        strict = [relation(bound.lhs, bound.rel_op[0], bound.rhs) for bound in bounds]
        positive = [relation(n.args[0], ">") for n in nodes(written) if isinstance(n, log)]
        facts = self.totals.facts.assuming(*strict, *positive, *ranges(parameter.plates))
        scope = Scope(facts, varying | {x})
        slope = Add(*(summed(derivative(term.value, x), term.plates, scope) for term in local))
        # Multiplied out, a square of a difference would lose its digits in floats.
        squares = {n: Dummy(nonnegative=True) for n in nodes(slope) if _is_square(n) and not scope.varies(n)}
        lower = next((bound.rhs for bound in bounds if ">" in bound.rel_op), S.NegativeInfinity)
        rising = simplified(relation(replace(slope, squares), ">"), facts)
        if isinstance(rising, Relational) and (found := stationary_point(rising, x, lower, facts)):
            peak = replace(found[0], {name: square for square, name in squares.items()})
        elif (peak := _of_logarithms(local, x)) is None:
            raise Mismatch
        for bound in (b for b in bounds if not any(is_zero(replace(wall, {x: b.rhs})) for wall in walls)):
            peak = (facts.largest if ">" in bound.rel_op else facts.smallest)(peak, bound.rhs)
        return peak

    def _bounds(self, parameter: Parameter, x: Basic) -> Iterator[Relational]:
        """x > a and the like, for each requirement that bounds every part of the parameter by a constant."""
        for rule in (rule for rule in self.rules if rule.relation in ("<", "<=", ">", ">=")):
            written = with_plain_entries(rule.condition)
            for bound in (written, written.reversed):
                if parts_in(bound.lhs, parameter.symbol) == [bound.lhs] and not is_matrix(bound.lhs):
                    is_general = set(indices_of(bound.lhs)) == set(rule.bound_symbols)
                    if is_general and not mentions(bound.rhs, {*rule.bound_symbols, *(p.symbol for p in self.open)}):
                        yield relation(x, bound.rel_op, bound.rhs)

    def _best_shares(self, local: list[Term], parameter: Parameter) -> Expr:
        """Σ cₖ log wₖ is greatest, where Σ wₖ = 1, at wₖ = cₖ/Σc."""
        counts = []
        for term in local:
            found = collect(term.value, frozenset((parameter.symbol,)))
            if is_matrix(parameter.node) or found.keys() != {log(parameter.node)}:
                raise Mismatch
            counts.append(Term(found[log(parameter.node)], term.plates).whole)
        last, count = parameter.plates[-1], Add(*counts)
        other = last._replace(variable=Dummy("l", integer=True, positive=True))
        known = {part: whole for part in Add.make_args(count) if (whole := self._certain(part, last)) is not None}
        rest = replace(count - Add(*known), {last.variable: other.variable})
        return count / (Add(*known.values()) + (over(Sum, rest, other) if rest != 0 else 0))

    def _certain(self, count: Expr, labels: Plate) -> Expr | None:
        """Summed over the labels, a sum of their probabilities is the number of its terms."""
        for target, value, _, _ in (total for total in self.totals.named if whole_of(total.target) == whole_of(count)):
            if not (isinstance(value, Sum) and whole_of(value.function) in self.totals.names.shares):
                continue
            own = (*value.variables, *indices_of(target))
            if len(own) == 2 and indices_of(value.function) == own and indices_of(count) == (labels.variable,):
                return Plate(*value.limits[0]).size
        return None


def _opened(term: Term, symbol: Basic) -> Iterator[Term]:
    """Its terms that mention the symbol, with a sum over the symbol's parts as one more plate."""
    for part in (part for part in Add.make_args(term.value) if symbol in free(part)):
        inside = [factor for factor in Mul.make_args(part) if symbol in free(factor)]
        scale = without(part, *inside)
        if len(inside) == 1 and inside[0].is_Add:
            yield from _opened(Term(scaled(scale, inside[0]), term.plates), symbol)
        elif len(inside) == 1 and isinstance(inside[0], Sum) and not mentions(part, set(inside[0].variables)):
            plates = (*term.plates, *(Plate(*limit) for limit in reversed(inside[0].limits)))
            yield from _opened(Term(scaled(scale, inside[0].function), plates), symbol)
        else:
            yield Term(part, term.plates)


def _with(terms: list[Term], stage: Stage) -> list[Term]:
    """With a parameter at its formula, and the logarithm of each product as a sum."""
    parameter, found = stage.parameter, []
    for term in terms:
        swaps = {part: parameter.at(part, stage.value) for part in parts_in(term.value, parameter.symbol)}
        found.append(Term(normalised(swapped(term.value, swaps)), term.plates) if swaps else term)
    return found


def _of_logarithms(local: list[Term], x: Basic) -> Expr | None:
    """For counts times the logarithms of linear factors, which is concave between the factors' roots."""
    lines = defaultdict(list)
    for term in local:
        for function, count in collect(term.value, frozenset((x,))).items():
            if function is not S.One and (term.plates or not isinstance(function, log)):
                return None
            found = factors(function.args[0].replace(Abs, lambda inner: inner))[1] if function is not S.One else ()
            for factor, order in (pair for pair in found if x in free(pair[0])):
                if (line := linear(factor, x)) is None:
                    return None
                lines[tidy(-line[0] / line[1])].append(order * count)
    if len(lines) != 2:
        return None
    (first, second), (a, b) = lines, (Add(*own) for own in lines.values())
    return tidy((a * second + b * first) / (a + b))


def _is_divisor(node: Basic) -> bool:
    return bool(node.is_Pow and node.exp.is_negative)


def _is_square(node: Basic) -> bool:
    return bool(node.is_Pow and node.exp == 2 and node.base.is_Add)


def _length(value: Basic) -> int:
    return sum(1 for _ in nodes(value))
