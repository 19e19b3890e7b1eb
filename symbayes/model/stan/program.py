"""A Stan program, with the model that it states for the data given so far."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from flint import fmpq
from sympy import Basic, Dummy, Expr, Symbol

from symbayes.deferred import np
from symbayes.errors import DomainError, ModelError
from symbayes.model.outline import suggestion
from symbayes.model.stan.blocks import TOLERANCE, Blocks
from symbayes.model.stan.statements import Declaration
from symbayes.model.stan.syntax import Unreadable, parse
from symbayes.model.stan.terms import NeedsValues
from symbayes.model.stan.translation import Translation, translated
from symbayes.model.structure import Graph, Layout
from symbayes.oracle import exact
from symbayes.oracle.numbers import OO, Infinite
from symbayes.special import Data, Element, Length, Requirement
from symbayes.special.data import as_number


class Program:
    """Most programs are one model for all data. Others need some sizes or switches before they can be read."""

    def __init__(self, text: str) -> None:
        self.text, self.blocks = text, parse(text)
        self._inputs = Blocks({})
        self._inputs.read({name: self.blocks[name] for name in ("functions", "data")})
        self.data = {symbol.name: each for symbol, each in self._inputs.data.items()}
        self._read: dict[frozenset[tuple[str, Expr]], tuple[Translation | ModelError, set[str]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.text,)

    def translation(self, values: Mapping[str, Any]) -> Translation | ModelError:
        """The model; or, while it needs more values, the error that asks for them."""
        known: dict[str, Expr] = {}
        while True:
            if (key := frozenset(known.items())) not in self._read:
                self._read[key] = self._attempt(known)
            found, wanted = self._read[key]
            if not (more := {name: as_number(values[name]) for name in wanted if type(values.get(name)) is fmpq}):
                return found
            known |= more

    def _attempt(self, known: Mapping[str, Expr]) -> tuple[Translation | ModelError, set[str]]:
        program = Blocks(known)
        try:
            program.read(self.blocks)
            found = translated(program)
        except NeedsValues as need:
            place = need.place or program.place
            if not need.symbols or not need.symbols <= program.scalars:
                raise place.error(need.reason, Unreadable) from None
            names = {symbol.name for symbol in need.symbols}
            return place.error(f"give {', '.join(sorted(names))} before anything is asked: {need.reason}"), names
        return found, {symbol.name for symbol in program.wanted}

    @cached_property
    def inputs(self) -> Graph:
        """A model of the data block alone, by which a data file is read."""
        symbols = {
            name: Symbol(name, real=True, integer=each.variable.form.is_int or None) for name, each in self.data.items()
        }
        ranks = {name: len(each.variable.axes) for name, each in self.data.items() if each.variable.axes}
        layouts = {n: Layout(tuple(Length(symbols[n], k + 1) for k in range(rank))) for n, rank in ranks.items()}
        bounds = [
            Requirement(Element(symbols[name], Dummy("i", integer=True)), relation, end)
            for name in ranks
            for relation, end in zip((">=", "<="), self._inputs.ends(self.data[name]), strict=True)
            if ranks[name] == 1 and end.is_finite
        ]
        return Graph(symbols, (), layouts=layouts, requirements=tuple(bounds))

    def checked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values as exact numbers, if they meet their declarations. Sizes that are left out follow from them."""
        for name in values.keys() - self.data.keys():
            raise ModelError(f"the data block has no {name}{suggestion(str(name), self.data)}")
        found = {name: exact(value, name) for name, value in values.items()}
        for name, value in list(found.items()):
            sizes = self.data[name].variable.form.shape
            for size, length in zip(sizes, value.array.shape if isinstance(value, Data) else (), strict=False):
                if size.is_Symbol:
                    found.setdefault(size.name, fmpq(length))
        numbers = {s: as_number(found[s.name]) for s in self._inputs.scalars if type(found.get(s.name)) is fmpq}
        for name, value in found.items():
            self._check(name, self.data[name], value, numbers)
        return found

    def _check(self, name: str, each: Declaration, value: Any, numbers: dict[Basic, Expr]) -> None:
        def refuse(wanted: str) -> None:
            raise DomainError(f"{name} must be {wanted}, as line {each.place.line} of the program declares")

        array = _floats(value)
        sizes = [size.xreplace(numbers) for size in each.variable.form.shape]
        is_empty = not array.size and 0 in sizes
        if not is_empty and (
            array.ndim != len(sizes) or any(s.is_Integer and s != n for s, n in zip(sizes, array.shape, strict=True))
        ):
            refuse(f"{'×'.join(map(str, sizes))} values" if sizes else "one number")
        if each.variable.form.is_int and (array != np.floor(array)).any() | np.isinf(array).any():
            refuse("whole numbers" if sizes else "a whole number")
        lower, upper = (end.xreplace(numbers) for end in self._inputs.ends(each))
        if lower.is_Number and (array < float(lower)).any():
            refuse(f"at least {lower}")
        if upper.is_Number and (array > float(upper)).any():
            refuse(f"at most {upper}")
        if array.size and not _meets(each.type, array):
            refuse(f"a {each.type}" if each.type[0] != "o" else "ordered")


def _floats(value: Any) -> np.ndarray:
    if isinstance(value, Data) and value.array.dtype != object:
        return value.array.astype(float)
    entries = value.array if isinstance(value, Data) else np.array(value, dtype=object)
    return np.vectorize(_float, otypes=[float])(entries)


def _float(entry: Any) -> float:
    if type(entry) is Infinite:
        return np.inf if entry is OO else -np.inf
    return float(entry) if entry.height_bits() < 1000 else float(as_number(entry))


def _meets(constraint: str, array: np.ndarray) -> bool:
    slack = float(TOLERANCE)
    if constraint in ("cov_matrix", "corr_matrix"):
        is_unit = constraint == "cov_matrix" or np.allclose(np.diagonal(array, 0, -2, -1), 1, 0, slack)
        return bool(
            is_unit and np.allclose(array, array.swapaxes(-1, -2), 0, slack) and (np.linalg.eigvalsh(array) > 0).all()
        )
    if constraint.startswith("cholesky"):
        is_unit = constraint.endswith("cov") or np.allclose((array**2).sum(-1), 1, 0, slack)
        return bool(is_unit and not np.triu(array, 1).any() and (np.diagonal(array, 0, -2, -1) > 0).all())
    if constraint.endswith("ordered"):
        return bool((np.diff(array) > 0).all())
    totals = {"simplex": (1, 1), "unit_vector": (2, 1), "sum_to_zero_vector": (1, 0)}
    if constraint in totals:
        power, total = totals[constraint]
        return bool(
            np.allclose((array**power).sum(-1), total, 0, slack) and (constraint != "simplex" or (array >= 0).all())
        )
    return True
