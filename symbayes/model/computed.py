"""The values of `data` statements, worked out from the other values as soon as those are given."""

from __future__ import annotations

from dataclasses import replace as updated
from functools import lru_cache
from typing import Any

from flint import fmpq
from sympy import Basic, Tuple

from symbayes.deferred import np
from symbayes.errors import DomainError
from symbayes.model.outline import Outline
from symbayes.model.statements import ModelReader
from symbayes.model.structure import Definition
from symbayes.model.syntax import Statement
from symbayes.special import Data, free


@lru_cache(maxsize=64)
def data_reader(statements: tuple[Statement, ...]) -> ModelReader | None:
    """The `data` statements among these, read as a model of their own."""
    own = tuple(updated(statement, kind="=") for statement in statements if statement.kind == "data")
    return ModelReader(Outline(own, is_random=False)) if own else None


def inputs_of(definition: Definition) -> set[str]:
    whole = Tuple(definition.value, *(Tuple(*plate[1:]) for plate in definition.plates))
    return {symbol.name for symbol in free(whole) - {plate.variable for plate in definition.plates}}


def computed_values(statements: tuple[Statement, ...], values: dict[str, Any]) -> dict[str, fmpq | Data]:
    """Those whose inputs are all there."""
    if (reader := data_reader(statements)) is None:
        return {}
    from symbayes.oracle.listing import listed  # loads NumPy

    found = {}
    for each in reader.definitions:
        if inputs_of(each) <= values.keys():
            order: tuple[Basic, ...] = getattr(each.node, "indices", ())
            try:
                table = listed(each.value, sorted(each.plates, key=lambda plate: order.index(plate.variable)), values)
            except DomainError as error:
                raise DomainError(f"{each.symbol} cannot be computed from these values: {error}") from None
            found[each.symbol.name] = _packed(table) if each.plates else table
    return found


def _packed(table: list[Any]) -> Data:
    """In machine numbers where they hold every entry exactly, since those are summed fastest."""
    array = np.array(table, dtype=object)
    if all(entry.q == 1 and entry.height_bits() < 53 for entry in array.flat):
        return Data(array.astype(np.int64))
    if all(entry.height_bits() < 1000 and fmpq(*float(entry).as_integer_ratio()) == entry for entry in array.flat):
        return Data(array.astype(np.float64))
    return Data(array)
