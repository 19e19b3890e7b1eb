"""An answer's own `diff` and `subs`, which know about sequences."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from sympy import Basic, Dummy, Eq, Expr, KroneckerDelta, Mul, S, Tuple

from symbayes.errors import DomainError
from symbayes.special.derivatives import Differentiator
from symbayes.special.held import rebuild
from symbayes.special.matrices import chain, is_symmetric, total, transpose
from symbayes.special.matrix_nodes import Member, Unit
from symbayes.special.partials import AtKink
from symbayes.special.requirements import Generic, Requirement, Where, split
from symbayes.special.sequences import Element, Length
from symbayes.special.traversal import free, nodes, replace

_ENTRY = re.compile(r"(\w+)\[(\d+(?:,\d+)*)\]")


def differentiate(answer: Basic, names: Sequence[Any]) -> Basic:
    """The derivative in each name in turn. A whole number repeats the name before it."""
    result = answer
    order: list[Any] = []
    for name in names:
        if isinstance(name, int) and order and name >= 0:
            order[-1:] = order[-1:] * name
        else:
            order.append(name)
    if not names:
        raise DomainError("name a symbol to differentiate in")
    for name in order:
        result = _slope(result, answer, str(getattr(name, "name", name)).replace(" ", ""))
    return result


def _slope(answer: Basic, whole: Basic, text: str) -> Basic:
    if isinstance(answer, Tuple):
        return Tuple(*(_slope(entry, whole, text) for entry in answer))
    entry = _ENTRY.fullmatch(text)
    name, place = (entry[1], tuple(map(int, entry[2].split(",")))) if entry else (text, ())
    symbols = [symbol for symbol in free(whole) if symbol.name == name]
    if not symbols:
        raise DomainError(f"the answer has no {name}; it has {', '.join(sorted(map(str, free(whole)))) or 'no symbol'}")
    is_array = any(isinstance(n, (Element, Length, Member)) and n.args[0] in symbols for n in nodes(whole))
    if (is_array or symbols[0].is_Matrix) != bool(entry):
        raise DomainError(
            f"{name} is one number" if entry else f"{name} is a sequence: name one entry, as in {name}[1]"
        )
    (value, rules), step = split(answer), Dummy(name, real=True)
    if entry:
        moved = partial(_nudged, symbols=symbols, place=place, step=step)
        rules += tuple(
            Requirement(index, relation, end, f"{text} is out of range")
            for axis, index in enumerate(place, 1)
            for relation, end in (
                (">=", 1),
                ("<=", symbols[0].shape[axis - 1] if symbols[0].is_Matrix else Length(symbols[0], axis)),
            )
        )
        along, value, back = Differentiator(step), moved(value), {step: S.Zero}
    else:
        moved = partial(replace, replacements={symbol: symbol + step for symbol in symbols})
        along, value, back = Differentiator(symbols[0]), replace(value, dict.fromkeys(symbols[1:], symbols[0])), {}
    slope, kinks = (replace(part(value), back) for part in (along.slope, along.kinks))
    if kinks != 0:
        slope = Generic(slope, Eq(kinks, 0, evaluate=bool(kinks.is_Number)), AtKink(step, moved(answer), moved(slope)))
    return Where(slope, *rules)


def _nudged(answer: Basic, symbols: list[Basic], place: tuple[int, ...], step: Basic) -> Basic:
    """With the step added to one entry. In a symmetric matrix, its mirror image moves too."""

    def change(node: Basic, outer: Sequence[Expr], own: tuple[int, ...]) -> Basic:
        if len(own) != (0 if not node.is_Matrix else 1 if node.shape[1] == 1 else 2):
            raise DomainError(f"{symbols[0].name} does not take {len(place)} indices")
        size = step * Mul(*map(KroneckerDelta, outer, place))
        if not own:
            return node + size
        pairs = dict.fromkeys([own, own[::-1]] if is_symmetric(node) else [own])
        units = ([Unit(p[0], node.shape[0]), *(transpose(Unit(k, node.shape[1])) for k in p[1:])] for p in pairs)
        return total(node, *(chain(size, *unit) for unit in units))

    @cache
    def visit(node: Basic) -> Basic:
        if free(node).isdisjoint(symbols) or isinstance(node, Length):
            return node
        if isinstance(node, (Element, Member)) and node.base in symbols and not node.base.is_Matrix:
            if len(node.indices) > len(place):
                raise DomainError(f"{node.base.name} takes {len(node.indices)} indices")
            return change(node, node.indices, place[len(node.indices) :])
        return change(node, (), place) if node in symbols else rebuild(node, tuple(map(visit, node.args)))

    return visit(answer)


def _diff(answer: Where, *symbols: Any, **options: Any) -> Basic:
    """SymPy does not see that a sum over x[i] depends on x[2], or on x."""
    sequences = {
        node.args[0] for node in nodes(answer) if isinstance(node, (Element, Member)) and node.args[0].is_Symbol
    }
    if any(
        isinstance(symbol, Basic) and (symbol in sequences or getattr(symbol, "base", None) in sequences)
        for symbol in symbols
    ):
        return differentiate(answer, symbols)
    return Expr.diff(answer, *symbols, **options)


def _subs(answer: Where, *arguments: Any, **options: Any) -> Basic:
    """Numbers go in all at once, by the route that sums data and holds back the likes of gamma(10**9)."""
    from symbayes.oracle import Value, exact, substitute

    given = [arguments] if len(arguments) == 2 else arguments[0]
    given = given if isinstance(given, (Mapping, set)) else list(given)
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    symbols = {symbol for symbol in free(answer) if not symbol.is_Dummy}
    if all(getattr(old, "is_symbol", False) for old, _ in pairs):
        try:
            values = {
                old.name: new if isinstance(new, Value) else exact(new, old.name)
                for old, new in reversed(pairs)
                if old in symbols
            }
        except DomainError:
            values = {}  # an expression, which is SymPy's to put in
        if values and not any(old.is_Dummy for old, _ in pairs):
            return substitute(answer, values)
    return Basic.subs(answer, given, **options)


Where.subs = _subs  # type: ignore[attr-defined]
Where.diff = _diff  # type: ignore[attr-defined]
