"""Statistics given in place of the data: mean(x), a sum of squares, max(x)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sympy import Add, Basic, Dummy, Eq, Expr, Ne, Product, S, Sum, Tuple

from symbayes.algebra import collect, linear, mentions
from symbayes.errors import DomainError, ModelError
from symbayes.families.arguments import as_scalar
from symbayes.model.queries import read_expression
from symbayes.model.structure import Graph
from symbayes.oracle import evaluate, substitute
from symbayes.special import Largest, Mean, Requirement, Smallest, Where, free, nodes, over, rebuild, replace, rewrite

_INDEX = Dummy("i", integer=True)
_MET = Requirement(0, "==", 0)


def is_statistic(key: Any) -> bool:
    return bool(key.args) and not key.is_Matrix if isinstance(key, Basic) else "(" in str(key)


def _is_loop(node: Basic) -> bool:
    return isinstance(node, (Sum, Mean, Product, Largest, Smallest)) and len(node.args) == 2


def _in_raw_sums(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """A rewriting rule: every mean and centred sum in terms of Σx, Σx², Σxy and the like."""
    if not _is_loop(node):
        return rebuild(node, parts)
    body, (index, lower, upper) = parts
    if not isinstance(node, (Sum, Mean)):
        return rebuild(node, (replace(body, {index: _INDEX}), parts[1].func(_INDEX, lower, upper)))
    size = upper - lower + 1
    terms = collect(replace(body, {index: _INDEX}), frozenset((_INDEX,)))
    total = Add(*(c * (size if f is S.One else over(Sum, f, (_INDEX, lower, upper))) for f, c in terms.items()))
    return total / size if isinstance(node, Mean) else total


@dataclass(frozen=True)
class Summaries:
    """What the given statistics say of sequences that have no values."""

    given: dict[Basic, Expr] = field(default_factory=dict)
    raw: dict[Basic, Expr] = field(default_factory=dict)
    sequences: frozenset[Basic] = frozenset()
    own_rules: frozenset[Basic] = frozenset()
    """The model's requirements on those sequences, which cannot be checked element by element."""

    def extended(self, graph: Graph, statistics: Mapping[Any, Any], values: Mapping[str, Any]) -> Summaries:
        given = dict(self.given)
        for key, value in statistics.items():
            given[key if isinstance(key, Basic) else read_expression(graph, key)] = as_scalar(value)
        sequences = frozenset(s for statistic in given for s in free(statistic) if s.name in graph.layouts)
        for statistic in given:
            if not any(map(_is_loop, nodes(statistic))) or mentions(statistic, graph.random - graph.observed):
                raise ModelError(f"{statistic} is not a statistic of the data, such as mean(x) or max(x)")
        if both := sorted(s.name for s in sequences if s.name in values):
            raise ModelError(f"give either {both[0]} or its statistics, not both")
        rules = frozenset(rule for rule in graph.assumptions if mentions(rule, sequences))
        summaries = Summaries(given, _solved(given, values), sequences, rules)
        if ready := [rule for rule in summaries.rules if all(symbol.name in values for symbol in free(rule))]:
            evaluate(Where(S.Zero, *ready), values, digits=5)
        return summaries

    def __call__(self, expression: Basic) -> Basic:
        """The expression with each statistic that is known put in. An answer takes on their conditions."""
        if not self.given:
            return expression
        if isinstance(expression, Tuple):
            return Tuple(*map(self, expression))
        swaps: dict[Basic, Basic] = dict.fromkeys(self.own_rules, _MET)
        for loop in filter(_is_loop, nodes(expression)):
            if mentions(loop, self.sequences) and not mentions(value := self._value(loop), self.sequences):
                swaps[loop] = value
        result = replace(expression, swaps)
        return Where(result, *self.rules) if isinstance(expression, Where) else result

    def _value(self, statistic: Basic) -> Basic:
        return replace(rewrite(statistic, _in_raw_sums), self.raw)

    @cached_property
    def rules(self) -> list[Requirement]:
        """What holds of every element holds of their sum and extremes; the mean lies between those; a spread is ≥ 0."""
        rules = []
        for rule in self.own_rules:
            if len(rule.plates) == 1 and rule.relation not in ("holds", "!="):
                gap = rule.left - rule.right
                totals = [over(Sum, gap, *rule.plates), Largest(gap, *rule.plates), Smallest(gap, *rule.plates)]
                rules += [Requirement(self._value(total), rule.relation, 0, rule.message) for total in totals]
        for total in self.raw:
            _, lower, upper = total.args[1]
            empty = Eq(self.raw[total], int(isinstance(total, Product))) if isinstance(total, (Sum, Product)) else False
            rules.append(Requirement((upper >= lower) | empty, "holds", 0, "no empty sample has these statistics"))
            if isinstance(total, Sum) and total.function.is_Pow and total.function.exp == 2:
                plate, column = total.limits[0], total.function.base
                spread = self._value(over(Sum, (column - Mean(column, plate)) ** 2, plate))
                message = "no data have these statistics: a sum of squares would be negative"
                rules += [Requirement(value, ">=", 0, message) for value in (spread, self.raw[total])]
                message = "no data have these statistics: one value has no spread"
                rules.append(Requirement(Ne(upper, lower) | Eq(spread, 0), "holds", 0, message))
            elif isinstance(total, (Largest, Smallest)):
                side = ">=" if isinstance(total, Largest) else "<="
                message = "no data have these statistics: the minimum, the mean and the maximum are out of order"
                others = (self._value(kind(*total.args)) for kind in (Smallest, Mean, Largest))
                rules += [Requirement(self.raw[total], side, other, message) for other in others]
        return [rule for rule in rules if not mentions(rule, self.sequences)]


def _solved(given: dict[Basic, Expr], values: Mapping[str, Any]) -> dict[Basic, Expr]:
    """The raw sums and extremes that the statistics fix, one after another."""
    raw: dict[Basic, Expr] = {}
    pending = {statistic: rewrite(statistic, _in_raw_sums) - value for statistic, value in given.items()}
    while pending:
        for statistic, gap in pending.items():
            gap, mark = replace(gap, raw), Dummy("s")
            loops = list(filter(_is_loop, nodes(gap)))
            if not loops and substitute(gap, values).is_nonzero:
                raise DomainError(f"{statistic} contradicts the other statistics")
            if len(loops) == 1 and (line := linear(replace(gap, {loops[0]: mark}), mark)):
                raw[loops[0]] = -line[0] / line[1]
            elif loops:
                continue
            del pending[statistic]
            break
        else:
            raise DomainError(f"{next(iter(pending))} cannot be used by itself; give the mean or the sum as well")
    return raw
