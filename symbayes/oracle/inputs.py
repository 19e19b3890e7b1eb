"""A user's values as exact numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import sympy
from flint import fmpq, fmpz

from symbayes.deferred import np
from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle.numbers import OO, Infinite, dyadic, show
from symbayes.oracle.value import Value
from symbayes.special import Data, guarded, unhold
from symbayes.special.data import as_number

MAX_DECIMAL_EXPONENT = 100_000
MOST_DIMENSIONS = 10
MOST_PADDED_ENTRIES = 50_000_000
MOST_DIGITS_IN_ALL = 200_000_000
_BITS_IN_DIGIT = 3.33
_DECIMAL = re.compile(r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?)0*([0-9]+))?")
_INFINITIES = {
    f"{mark}{word}": -OO if mark == "-" else OO for mark in ("", "+", "-") for word in ("oo", "inf", "infinity", "∞")
}
_EXACT_IN_FLOAT = 1 << 53


class NotRational(DomainError):
    """A value such as π, or a `Value` with an error, which has to be put into the expression."""


def exact(value: Any, name: str = "a value") -> Any:
    """An `fmpq` or an infinity for a number, and a `Data` for a sequence.

    A float means its binary value; a string ("0.1", "1/3", "1e-300", "oo") or a `Decimal` means what it reads.
    """
    kind = type(value)
    if kind is int:
        return fmpq(value)
    if kind is float and value - value == 0:
        return fmpq(*value.as_integer_ratio())
    if kind in (fmpq, Data, Infinite):
        return value
    if isinstance(value, (str, Decimal)):
        return _read(str(value), name)
    if isinstance(value, (int, np.integer, np.bool_, fmpz)) and not isinstance(value, np.timedelta64):
        return fmpq(int(value))
    if isinstance(value, (float, np.floating)):
        binary: Any = value  # NumPy's hints give `as_integer_ratio` only to its concrete types
        return fmpq(*binary.as_integer_ratio()) if np.isfinite(value) else _read(str(value), name)
    if isinstance(value, (Sequence, sympy.Tuple)) and not isinstance(value, bytes):
        return _sequence(value, name)
    if isinstance(value, (sympy.MatrixBase, sympy.NDimArray)):
        return _sequence(value.tolist(), name)
    if isinstance(value, sympy.Basic) and not isinstance(value, sympy.Float):
        value = unhold(value)
        if value.is_Rational:
            return fmpq(value.p, value.q)
        if value.is_Number:
            return _read(str(value), name)
        raise NotRational(f"{name} is {value}, which is not a rational number")
    if kind is Value and not value.is_exact:
        raise NotRational(f"{name} is {value}, a computed value that is not exact")
    if hasattr(value, "_mpf_"):
        negative, mantissa, exponent, length = value._mpf_
        if length < 0:
            return _read(str(float(value)), name)
        if abs(exponent + length) > 4 * MAX_DECIMAL_EXPONENT:
            raise UnsupportedError(f"{name} has an exponent beyond ±{MAX_DECIMAL_EXPONENT}")
        return dyadic(-mantissa if negative else mantissa, int(exponent))
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return _array(value, name)
    if hasattr(value, "denominator") and not isinstance(value, np.generic):
        return fmpq(int(value.numerator), int(value.denominator))
    raise DomainError(f"{name} is {value!r:.60}, which is not a real number or a sequence of them")


def symbolic(value: Any) -> sympy.Basic:
    """The SymPy form of an exact value."""
    return value if type(value) is Data else as_number(value)


def as_expression(thing: Any, name: str = "the expression") -> sympy.Basic:
    """A SymPy object for an expression, a list of them or a value. Text is only ever read as a number."""
    if isinstance(thing, sympy.Basic):
        return thing
    if isinstance(thing, (list, tuple)):
        return sympy.Tuple(*(as_expression(entry, name) for entry in thing))
    if isinstance(thing, (bool, sympy.MatrixBase, sympy.NDimArray)):
        return sympy.sympify(thing, strict=True)
    try:
        return symbolic(exact(thing, name))
    except NotRational:
        return guarded(thing._sympy_()) if type(thing) is Value else as_expression(list(thing), name)


def as_table(value: Any, name: str) -> Any:
    """`exact`, but a number that is not rational stays an expression. A `Data` of those serves only for its shape."""
    try:
        return exact(value, name)
    except NotRational:
        expression = guarded(as_expression(value, name))
    if not isinstance(expression, (sympy.Tuple, sympy.MatrixBase, sympy.NDimArray)):
        return expression
    array = np.array(_nested(expression), dtype=object)
    if any(type(entry) is list for entry in array.flat):
        raise DomainError(f"{name} is ragged")
    return Data(array)


def _nested(table: sympy.Basic) -> Any:
    if isinstance(table, sympy.Tuple):
        return list(map(_nested, table))
    return table.tolist() if hasattr(table, "tolist") else table


def has_expressions(value: Any) -> bool:
    """Whether a result of `as_table` is not exact."""
    if type(value) is Data:
        return value.array.dtype == object and any(isinstance(entry, sympy.Basic) for entry in value.array.flat)
    return isinstance(value, sympy.Basic)


def as_dict(values: Any) -> dict[Any, Any]:
    """The values in a mapping, a DataFrame or a Series."""
    if values is None:
        return {}
    if not hasattr(values, "items"):
        raise DomainError(f"values must map names to numbers, not be a {type(values).__name__}")
    return dict(values.items())


def by_name(values: Mapping[Any, Any] | None) -> Mapping[str, Any]:
    """Values keyed by names or by symbols, keyed by names."""
    pairs: Mapping[Any, Any] = values if type(values) is dict else as_dict(values)
    return {getattr(key, "name", key): value for key, value in pairs.items()}


def _read(text: str, name: str) -> Any:
    above, slash, below = text.strip().replace("−", "-").partition("/")
    if slash:
        numerator, denominator = _decimal(above.strip(), text, name), _decimal(below.strip(), text, name)
        if not denominator:
            raise DomainError(f"{name} is {text!r:.60}, which divides by zero")
        return numerator / denominator
    return _INFINITIES.get(above.lower()) or _decimal(above, text, name)


def _decimal(part: str, text: str, name: str) -> fmpq:
    match = _DECIMAL.fullmatch(part)
    if match is None:
        raise DomainError(f"{name} is {text!r:.60}, which is not a number")
    mark, units, decimals, exponent_mark, exponent = match.groups("")
    if len(exponent) > 9 or int(exponent or 0) > MAX_DECIMAL_EXPONENT:
        raise UnsupportedError(f"{name} is {text!r:.60}: its exponent is beyond ±{MAX_DECIMAL_EXPONENT}")
    shift = int(exponent_mark + (exponent or "0")) - len(decimals)
    digits = fmpz(mark.strip("+") + units + decimals)
    return fmpq(digits * fmpz(10) ** shift) if shift >= 0 else fmpq(digits, fmpz(10) ** -shift)


def as_array(value: Any, name: str) -> np.ndarray:
    """A list becomes an array of objects, so that mixing "0.1" with 0.1 changes neither."""
    if np.ma.is_masked(value):
        raise DomainError(f"{name} has masked entries")
    return np.asarray(value, None if hasattr(value, "__array__") else object)


def _array(value: Any, name: str) -> Any:
    array = as_array(value, name)
    if array.ndim == 0:
        return exact(array[()], name)
    if np.can_cast(array.dtype, np.int64) and array.dtype.kind != "m":
        return Data(array.astype(np.int64))
    if array.dtype.kind == "f" and array.itemsize <= 8 and np.isfinite(array).all():
        return Data(array.astype(np.float64))
    return _sequence(list(array), name)


def _sequence(items: Any, name: str) -> Data:
    kinds = set(map(type, items))
    if kinds <= {int, float, np.float64}:
        # An integer that a float would round takes the slow way.
        numbers = np.array(items)
        finite = numbers.dtype != object and np.isfinite(numbers).all()
        if finite and (int not in kinds or numbers.dtype == np.int64 or np.abs(numbers).max() < _EXACT_IN_FLOAT):
            return Data(numbers)
    if name.count(",") >= MOST_DIMENSIONS - 1:
        raise UnsupportedError(f"{name.partition('[')[0]} is nested more than {MOST_DIMENSIONS} deep")
    stem = f"{name[:-1]}, " if name.endswith("]") else f"{name}["
    entries, bits = [], 0
    for place, item in enumerate(items, 1):
        entries.append(exact(item, f"{stem}{place}]"))
        if (bits := bits + _bits(entries[-1])) > MOST_DIGITS_IN_ALL * _BITS_IN_DIGIT:
            raise UnsupportedError(f"written out, {name} has more than {MOST_DIGITS_IN_ALL:,} digits in all")
    shapes = [entry.array.shape if type(entry) is Data else () for entry in entries]
    if all(shapes) and (len(set(shapes)) > 1 or any(entry.rows for entry in entries)):
        return _ragged(entries, name)
    for place, shape in enumerate(shapes, 1):
        if shape != shapes[0]:
            raise DomainError(f"{name} is ragged: entry {place} has shape {shape}, and entry 1 has shape {shapes[0]}")
    if not shapes[0]:
        return Data(np.fromiter(entries, dtype=object))
    if len({entry.array.dtype for entry in entries}) == 1:
        return Data(np.stack([entry.array for entry in entries]))
    return Data(np.array([entry.tolist() for entry in entries], dtype=object))


def _ragged(rows: list[Data], name: str) -> Data:
    arrays = [row.array for row in rows if row.array.size] or [np.zeros(0, np.int64)]
    if len({array.ndim for array in arrays}) > 1:
        raise DomainError(f"{name} is ragged: its entries are not all nested to one depth")
    shape = len(rows), *map(max, zip(*(array.shape for array in arrays), strict=True))
    if math.prod(shape) > MOST_PADDED_ENTRIES:
        raise UnsupportedError(f"as a table, {name} is past {MOST_PADDED_ENTRIES:,} entries; write one flat plate")
    is_mixed = len({array.dtype for array in arrays}) > 1
    tables = [np.array(Data(row.array).tolist(), dtype=object) if is_mixed else row.array for row in rows]
    filler = next((table.flat[:1] for table in tables if table.size), np.zeros(1, np.int64))
    padded: Any = np.full(shape, filler[0], filler.dtype)
    for place, table in enumerate(tables):
        if table.size:
            padded[(place, *map(slice, table.shape))] = table
    return Data(padded, tuple(rows))


def _bits(entry: Any) -> int:
    if type(entry) is Data:
        return sum(map(_bits, entry.array.flat)) if entry.array.dtype == object else 0
    return entry.height_bits() if type(entry) is fmpq else 0


def refuse_rounded_decimal(x: fmpq, y: fmpq) -> None:
    """Raise if two unequal numbers are a float and the decimal that it prints as."""
    if x.q == y.q or max(x.height_bits(), y.height_bits()) > 1000 or float(x) != float(y):
        return
    nearest = float(x)
    if {x, y} == {exact(nearest), exact(Fraction(repr(nearest)))}:
        raise DomainError(
            f"the float {nearest!r} is compared with the decimal {nearest!r}, but a float means its binary value, "
            f'{show(exact(nearest))}…; write "{nearest!r}" in quotes to mean the decimal'
        )
