"""SymPy's everyday operations on answers, with symbols matched by name."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sympy import And, Basic, Dummy, Eq, S, Tuple

from symbayes.errors import DomainError
from symbayes.oracle.evaluation import as_expression
from symbayes.special import Element, Length, Member, Requirement, Where, cases, free, nodes, rebuild, replace, rewrite
from symbayes.special.matrices import derivative

if TYPE_CHECKING:
    from symbayes.testing.equality import Comparison

_ENTRY = re.compile(r"(\w+)\[(\d+(?:,\d+)*)\]")
_MODULES = {"numpy": "numpy", "scipy": "numpy", "mpmath": "mpmath"}


def code(answer: Any, language: str = "numpy", *, arguments: Any = None, name: str = "answer") -> str:
    """The source of a standalone function, in "numpy", "mpmath" or "c".

    It takes `arguments` in order: by default every symbol, sorted by name, except the sizes that follow from the
    data. Outside the answer's conditions Python code raises `ValueError`, and C code gives NaN.
    """
    from symbayes.render.code import code as written

    return written(answer, language, arguments=arguments, name=name)


def lambdify(names: Any, answer: Any, modules: str = "numpy") -> Callable[..., Any]:
    """The answer as a function of these names, in plain "numpy" or "mpmath" arithmetic. Its digits are not proved."""
    from symbayes.render.code import names_of
    from symbayes.render.code_loading import load

    if not isinstance(modules, str) or modules not in _MODULES:
        raise DomainError(f"modules is one of {', '.join(_MODULES)}, not {modules!r}")
    return load(as_expression(answer), names_of(names), _MODULES[modules])


def diff(answer: Any, *names: Any) -> Basic:
    """The derivative in each name in turn. `"x[2]"` is one datum, and a whole number repeats the name before it."""
    whole = result = as_expression(answer)
    order: list[Any] = []
    for name in names:
        if isinstance(name, int) and order and name >= 0:
            order[-1:] = order[-1:] * name
        else:
            order.append(name)
    if not names:
        raise DomainError("name a symbol to differentiate in")
    for name in order:
        result = _slope(result, whole, str(getattr(name, "name", name)).replace(" ", ""))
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
        return node + step * cases((1, And(*map(Eq, node.indices, place))), (0, True))

    inside = [
        Requirement(index, relation, end, f"{text} is out of range")
        for axis, index in enumerate(place, 1)
        for relation, end in ((">=", 1), ("<=", Length(symbols[0], axis)))
    ]
    return Where(replace(derivative(rewrite(value, nudged), step), {step: S.Zero}), *rules, *inside)


def same(mine: Any, answer: Any, *, points: int = 30, seed: int = 0) -> "Comparison":
    """Whether a formula equals an answer at random legal values: a true result, or a false one with a counterexample.

    `mine` is a SymPy expression, text in the model's notation, or a function whose parameters are named as the
    symbols are. They are compared to 27 digits, or to 9 where `mine` works in floats.
    """
    from symbayes.testing.equality import compare

    return compare(mine, as_expression(answer), points, seed)
