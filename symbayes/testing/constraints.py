"""What an answer says of its inputs: which are whole numbers, and the linear bounds that they meet."""

from collections.abc import Iterator
from itertools import product, takewhile
from typing import NamedTuple

import sympy
from sympy import Basic, Expr, Tuple

from symbayes.special import Data, Element, Member, Requirement, Where, conjuncts, free, nodes

_STEPS = (sympy.floor, sympy.ceiling)


class Line(NamedTuple):
    """constant + Σ slope × input. The name of a sequence stands for each of its entries."""

    constant: Expr
    slopes: dict[str, Expr]


def line_of(expression: Expr) -> Line | None:
    constant, slopes = sympy.S.Zero, {}
    for term, slope in sympy.expand_mul(expression).as_coefficients_dict().items():
        if isinstance(term, Element) and not any(index.is_Number for index in term.indices):
            term = term.base
        if not slope.is_Rational or not (term == 1 or _is_input(term)):
            return None
        if term == 1:
            constant = slope
        else:
            slopes[term.name] = slope
    return Line(constant, slopes) if slopes else None


def _is_input(node: Basic) -> bool:
    return isinstance(node, (sympy.Symbol, sympy.MatrixSymbol)) and not node.is_Dummy


def bound_of(rule: Requirement) -> Line | None:
    """The line that is not negative where an inequality holds."""
    if rule.relation not in ("<", "<=", ">", ">=") or rule.left.is_Matrix:
        return None
    return line_of(rule.left - rule.right if ">" in rule.relation else rule.right - rule.left)


def requirements_of(expression: Basic) -> list[Requirement]:
    """Those that hold wherever the answer has a value, rather than in one of its cases."""
    if isinstance(expression, Where):
        return list(expression.args[1:])
    return [rule for entry in expression for rule in requirements_of(entry)] if isinstance(expression, Tuple) else []


def steps_of(expression: Basic) -> list[Line]:
    """The answer jumps where one of these is a whole number."""
    lines = (line_of(node.args[0]) for node in nodes(expression) if isinstance(node, _STEPS))
    smooth = _unrounded(expression)
    tested = (line_of(node.lhs - node.rhs) for node in nodes(expression) if node.is_Relational and node.rhs.is_finite)
    return [*filter(None, lines), *(line for line in tested if line and smooth.isdisjoint(line.slopes))]


def counts_of(expression: Basic) -> set[str]:
    """The inputs that index something, and the arguments of a mass or a tail of whole numbers."""
    found = {symbol.name for symbol, _ in _indices(expression)}
    rounded = [node for node in nodes(expression) if isinstance(node, _STEPS)]
    tests = [node for node in nodes(expression) if isinstance(node, (sympy.Eq, sympy.Ne))]
    smooth = _unrounded(expression)
    atoms = [(test.lhs - test.rhs, False) for test in tests if test.lhs.is_Integer or test.rhs.is_Integer]
    for place, is_mass in (*atoms, *((step.args[0], any(step in test.args for test in tests)) for step in rounded)):
        line = line_of(place)
        if line is None or len(line.slopes) > 1:
            continue
        ((name, slope),) = line.slopes.items()
        if (is_mass or name not in smooth) and (1 / slope).is_Integer and (line.constant / slope).is_Integer:
            found.add(name)
    return found & {symbol.name for symbol in free(expression)}


def _unrounded(expression: Basic) -> set[str]:
    """The names that occur outside every rounding and every test."""
    seen, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if node not in seen and not node.is_Relational and not isinstance(node, (*_STEPS, Requirement)):
            seen.add(node)
            pending += node.args
    return {node.name for node in seen if _is_input(node)}


def _indices(expression: Basic) -> Iterator[tuple[Basic, int | None]]:
    """Each input that is an index, with the length of what it indexes where that is known."""
    inputs = free(expression)
    for node in nodes(expression):
        for axis, index in enumerate(node.indices if isinstance(node, (Element, Member)) else ()):
            if index in inputs:
                base = node.base
                is_listed = isinstance(base, Tuple) and not axis
                yield index, base.array.shape[axis] if isinstance(base, Data) else len(base) if is_listed else None


def support_of(expression: Basic) -> Iterator[Requirement]:
    """The bounds on counts beyond which the answer is a constant or an index is out of range, such as k ≤ n."""
    for index, length in _indices(expression):
        yield Requirement(index, ">=", 1)
        if length is not None:
            yield Requirement(index, "<=", length)
    counts = counts_of(expression)
    answer = expression.args[0] if isinstance(expression, Where) else expression
    branches = list(answer.args) if isinstance(answer, sympy.Piecewise) else []
    inside = [sympy.Not(outside) for _, outside in takewhile(lambda branch: branch[0].is_Number, branches)]
    if len(branches) == 2 and branches[1][0].is_Number:
        inside = [branches[0][1]]
    for test in (test for condition in inside for test in conjuncts(sympy.to_nnf(condition, simplify=False))):
        if getattr(test, "rel_op", "==")[0] in "<>" and any(symbol.name in counts for symbol in free(test)):
            low, high = (
                side.replace(lambda node: isinstance(node, _STEPS), lambda node: node.args[0])
                for side in (test.lts, test.gts)
            )
            for pair in product(
                low.args if type(low) is sympy.Max else [low], high.args if type(high) is sympy.Min else [high]
            ):
                yield Requirement(pair[0], "<=", pair[1])
