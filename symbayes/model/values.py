"""Checks the values that a user gives for a model's constants and data."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from flint import fmpq
from sympy import Add, Basic, Expr, S, Sum, Tuple

from symbayes.algebra import linear
from symbayes.deferred import np
from symbayes.errors import DomainError, ModelError
from symbayes.model.arrangements import Ragged
from symbayes.model.blanks import check_blanks, filled
from symbayes.model.computed import computed_values
from symbayes.model.outline import suggestion
from symbayes.model.parents import owner
from symbayes.model.structure import Graph, Layout
from symbayes.model.tokens import plain_name
from symbayes.oracle import evaluate, exact
from symbayes.oracle.inputs import as_table, by_name, has_expressions
from symbayes.oracle.numbers import Infinite
from symbayes.special import Data, Element, Largest, Length, Requirement, Where, free
from symbayes.special.data import as_number

_ARRAY_TESTS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "integer": lambda array, _: array == np.floor(array),
}


def known_names(graph: Graph) -> list[str]:
    """The names that take a value: the constants and what is observed."""
    closed = graph.random.union(definition.symbol for definition in graph.definitions) - graph.observed
    return [name for name, symbol in graph.symbols.items() if symbol not in closed]


def check_values(graph: Graph, values: Mapping[Any, Any]) -> dict[str, Any]:
    """The values as exact numbers, with the sizes that follow from them. Some or all of the values may be given."""
    given = {_name(graph, key): value for key, value in by_name(values).items()}
    checked = {
        name: _shaped(name, _exact(filled(graph, name, value), name), graph.layouts.get(name))
        for name, value in given.items()
    }
    for name, value in checked.items():
        if isinstance(value, Data) and not isinstance(graph.arrangements.get(name), Ragged):
            value.require_rectangular(name)
    for symbol in graph.observed:
        if not symbol.is_Dummy and _has_infinity(checked.get(symbol.name)):
            raise DomainError(f"{symbol.name} is observed, so it must be finite")
    _infer_sizes(graph, checked)
    if computed := computed_values(graph.statements, checked):
        checked |= {name: _shaped(name, value, graph.layouts.get(name)) for name, value in computed.items()}
        _infer_sizes(graph, checked)
    checked |= {name: x.as_tuple() for name, x in checked.items() if type(x) is Data and has_expressions(x)}
    check_blanks(graph, checked)
    ready = [rule for rule in graph.assumptions if all(symbol.name in checked for symbol in free(rule))]
    for rule in ready:
        _renormalise(rule, given, checked)
    if doubtful := [rule for rule in ready if not _whole_array_meets(rule, checked)]:
        evaluate(Where(S.Zero, *doubtful), checked, digits=5)
    return checked


def _whole_array_meets(rule: Requirement, checked: dict[str, Any]) -> bool:
    """Whether NumPy shows at once that every element meets a bound. The oracle takes the rest, one at a time."""
    if not (isinstance(rule.left, Element) and rule.relation in _ARRAY_TESTS and rule.right in (0, 1)):
        return False
    data = checked.get(getattr(rule.left.base, "name", ""))
    if not isinstance(data, Data) or data.array.dtype == object:
        return False
    return bool(_ARRAY_TESTS[rule.relation](data.array, int(rule.right)).all())


def _name(graph: Graph, key: Any) -> str:
    name = key if key in graph.symbols else plain_name(str(key))
    known = known_names(graph)
    if name in known:
        return name
    if name not in graph.symbols:
        hint = suggestion(name, known) or (f"; it takes {', '.join(known)}" if known else "")
        raise ModelError(f"the model has no {name}{hint}")
    raise ModelError(f"{name} is not observed, so it takes no value; add `observe {name}` to condition on it")


def _exact(value: Any, name: str) -> Any:
    table = as_table(value, name)
    if has_expressions(table):
        written = table.as_tuple() if type(table) is Data else table
        if free(written) or not isinstance(written, (Expr, Tuple)):
            raise DomainError(f"{name} is {written}, which is not a number")
    return table


def _has_infinity(value: Any) -> bool:
    if isinstance(value, Data):
        return value.array.dtype == object and Infinite in set(map(type, value.array.flat))
    return type(value) is Infinite


def _shaped(name: str, value: Any, layout: Layout | None) -> Any:
    """The value with one axis for each size of its layout. A column needs no second axis, and one entry no list."""
    if layout is None:
        if isinstance(value, Data):
            raise DomainError(f"{name} is one number, but is given {len(value.array)} values")
        return value
    sizes = layout.sizes
    if not isinstance(value, Data) and all(size == 1 for size in sizes):
        value = as_table([value], name)
    shape = value.array.shape if isinstance(value, Data) else ()
    if len(shape) == len(sizes):
        return value
    if shape[len(sizes) :] == (1,):
        return Data(value.array.reshape(shape[:-1]))
    if shape == (0,):
        return value
    if 0 < len(shape) < len(sizes) and all(size == 1 for size in sizes[len(shape) :]):
        return Data(value.array.reshape(*shape, *[1] * (len(sizes) - len(shape))))
    wanted = "a list" if len(sizes) == 1 else f"a {'×'.join(map(str, sizes))} table (a list of lists)"
    found = f"{'×'.join(map(str, shape))} values" if shape else "one number"
    raise DomainError(f"{name} must be {wanted}, but is given {found}")


def _infer_sizes(graph: Graph, checked: dict[str, Any]) -> None:
    """Solves each length for the one size in it that is not given, and refuses lengths that disagree."""
    sources: dict[str, str] = {}
    lengths = [
        (name, axis, size, length)
        for name, layout in graph.layouts.items()
        if name in checked
        for axis, (size, length) in enumerate(zip(layout.sizes, checked[name].array.shape, strict=False))
        if not size.has(Length, Largest)
    ]
    for name, axis, size, length in sorted(lengths, key=lambda entry: len(free(entry[2]))):
        known = {s: as_number(checked[s.name]) for s in free(size) if type(checked.get(s.name)) is fmpq}
        rest = S(size).xreplace(known)
        if rest.is_Number and rest != length:
            unit = "values" if checked[name].array.ndim == 1 else ("rows", "columns", "entries")[min(axis, 2)]
            origin = "".join(f" (from {sources[s.name]})" for s in known if s.name in sources)
            expected = f"{size} = {rest}{origin}" if known else size
            raise DomainError(f"{name} has {length} {unit}, but the model needs {expected}")
        for symbol in free(rest) if len(free(rest)) == 1 else ():
            if symbol.name not in {*checked, *graph.layouts} and (line := linear(rest, symbol)):
                checked[symbol.name], sources[symbol.name] = exact((length - line[0]) / line[1]), name


def _rounding(value: Any) -> float:
    """The relative spacing of a value's floats; 0 where it has none."""
    entries = np.asarray(value)
    if entries.dtype.kind == "f":
        return float(np.finfo(entries.dtype).eps)
    return float(np.finfo(float).eps) * any(isinstance(entry, float) for entry in np.asarray(value, dtype=object).flat)


def _renormalise(rule: Requirement, given: dict[str, Any], checked: dict[str, Any]) -> None:
    """Scales float probabilities whose sum misses 1, or passes it, only by rounding."""
    if rule.relation not in ("==", "<=") or rule.right != 1 or not isinstance(rule.left, (Add, Sum)):
        return
    terms: tuple[Basic, ...] = rule.left.args if rule.left.is_Add else (rule.left.function,)
    names = list(dict.fromkeys(getattr(owner(term), "name", "") for term in terms))
    if not all(name in given and type(checked[name]) in (fmpq, Data) for name in names):
        return
    tables = [np.array(v.tolist() if isinstance(v, Data) else v, dtype=object) for v in map(checked.get, names)]
    spacing = max(0 if isinstance(given[name], Basic) else _rounding(given[name]) for name in names)
    if not spacing or (len(tables) > 1 and any(table.ndim for table in tables)):
        return
    rows = np.atleast_2d(np.stack(tables) if len(tables) > 1 else tables[0])
    for row in rows.reshape(-1, rows.shape[-1]) if rows.size else ():
        total = sum(row)
        if type(total) is fmpq and abs(total - 1) <= exact(len(row) * spacing) and (rule.relation == "==" or total > 1):
            row[:] = [entry / total for entry in row]
    scaled = rows[0].tolist() if len(tables) > 1 else [rows.reshape(tables[0].shape).tolist()]
    checked.update(zip(names, map(exact, scaled), strict=True))
