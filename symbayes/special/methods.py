"""An answer's own `diff` and `subs`, which know about sequences."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sympy import Basic, Dummy, Expr, KroneckerDelta, Mul, S, Tuple

from symbayes.errors import DomainError
from symbayes.special.held import rebuild
from symbayes.special.matrices import derivative
from symbayes.special.matrix_nodes import Member
from symbayes.special.requirements import Requirement, Where
from symbayes.special.sequences import Element, Length
from symbayes.special.traversal import free, nodes, replace, rewrite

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
    name = entry[1] if entry else text
    symbols = [symbol for symbol in free(whole) if symbol.name == name]
    if not symbols:
        raise DomainError(f"the answer has no {name}; it has {', '.join(sorted(map(str, free(whole)))) or 'no symbol'}")
    uses = [n for n in nodes(whole) if isinstance(n, (Element, Length, Member)) and n.args[0] in symbols]
    if symbols[0].is_Matrix or any(isinstance(use, Member) for use in uses):
        raise DomainError(f"{name} holds vectors or matrices, and a derivative is taken in a scalar")
    if bool(uses) != bool(entry):
        raise DomainError(f"{name} is a sequence: name one entry, as in {name}[1]" if uses else f"{name} is one number")
    if not entry:
        return derivative(replace(answer, dict.fromkeys(symbols[1:], symbols[0])), symbols[0])
    step, place = Dummy("h", real=True), list(map(int, entry[2].split(",")))
    value, rules = (answer.args[0], answer.args[1:]) if isinstance(answer, Where) else (answer, ())

    def nudged(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not (isinstance(node, Element) and node.base in symbols):
            return rebuild(node, parts)
        if len(place) != len(node.indices):
            raise DomainError(f"{name} takes {len(node.indices)} indices")
        return node + step * Mul(*map(KroneckerDelta, node.indices, place))

    inside = [
        Requirement(index, relation, end, f"{text} is out of range")
        for axis, index in enumerate(place, 1)
        for relation, end in ((">=", 1), ("<=", Length(symbols[0], axis)))
    ]
    return Where(replace(derivative(rewrite(value, nudged), step), {step: S.Zero}), *rules, *inside)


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
