"""Reference values that a test suite in any language can read."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, product, repeat, zip_longest
from os import PathLike
from typing import Any, NamedTuple

import mpmath
import numpy as np
from mpmath.libmp import mpf_add, mpf_sub, to_float
from sympy import Basic, S

from symbayes.errors import DomainError, ModelError, PrecisionError, UnsupportedError
from symbayes.inference.objective.priors import ObjectivePosterior
from symbayes.inference.queries import answer
from symbayes.model import check_values, read_model, read_query
from symbayes.oracle import MAX_DIGITS, Oracle, Value, exact, substitute
from symbayes.oracle.inputs import as_array, by_name
from symbayes.oracle.options import positive_count, seeded
from symbayes.special import Data, Where, free
from symbayes.testing import table_files
from symbayes.testing.accuracy import UNDEFINED, truth
from symbayes.testing.constraints import requirements_of
from symbayes.testing.domains import Space
from symbayes.testing.parallel import Progress, Workers

MOST_ROWS = 10**7
DRAWS_FOR_A_LEGAL_POINT = 1000
STATUSES = ("proved", "estimated", "undefined", "refused")


class Row(NamedTuple):
    inputs: tuple[float, ...]
    value: str
    """The true value at exactly these floats, as decimal text; "nan" where there is none."""
    float64: float
    """The same, correctly rounded."""
    status: str

    def __eq__(self, other: object) -> bool:
        """The NaN of a row that has no value equals itself."""
        return isinstance(other, tuple) and all(a == b or (a != a and b != b) for a, b in zip_longest(self, other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.inputs, self.value, self.status))


@dataclass(frozen=True)
class Table:
    model: str
    query: str
    values: dict[str, Any]
    """What is the same in every row, as exact text."""
    names: tuple[str, ...]
    digits: int
    rows: tuple[Row, ...] = ()

    @cached_property
    def oracle(self) -> Oracle:
        """The query as a function of the inputs."""
        return Oracle(_expression(self.model, self.query, self.values), self.names)

    def text(self, format: str = "json") -> str:
        """The file's content, as "json" or "csv".

        >>> make_table("y ~ Exponential(rate=r)", "E(y)", grid={"r": [2, 4]}, digits=20).text("csv").splitlines()[-1]
        '4.0,0.25,0.25,proved,0x1.0000000000000p+2'
        """
        header = {"model": self.model, "query": self.query, "values": self.values, "digits": self.digits}
        return table_files.render(header | {"inputs": list(self.names)}, self.rows, format)

    def write(self, path: str | PathLike[str], format: str | None = None) -> None:
        """Replace the file in one step. The format follows the suffix.

        >>> make_table("y ~ Exponential(rate=r)", "E(y)", grid={"r": [2, 4]}, digits=20).write("means.json")
        """
        table_files.write_atomically(path, self.text(format or table_files.format_of(path)))

    def check(self, *, executor: Executor | None = None, progress: Progress | None = None) -> list[str]:
        """Work every row out again, and describe each one that differs.

        >>> make_table("y ~ Exponential(rate=r)", "E(y)", grid={"r": [2, 4]}, digits=20).check()
        []
        """
        with Workers(executor, progress) as workers:
            fresh = workers.map(partial(reference, self.oracle, self.digits), [row.inputs for row in self.rows])
        return [
            f"row {number}, {dict(zip(self.names, old.inputs, strict=True))}: the table has {old.value}, rounded to "
            f"{old.float64!r} ({old.status}), but the value is {new.value}, rounded to {new.float64!r} ({new.status})"
            for number, (old, new) in enumerate(zip(self.rows, fresh, strict=True), 1)
            if not _agree(old, new, self.digits)
        ]


def make_table(
    model: Any,
    query: str,
    *,
    grid: Mapping[str, Any] | None = None,
    sample: int | None = None,
    domain: Mapping[str, Any] | None = None,
    values: Mapping[str, Any] | None = None,
    digits: int = 30,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Table:
    """A query's values over every combination in a `grid`, or at `sample` legal points of a `domain`.

    `model` is text, or a `Model` made from text. Inputs are float64 numbers; `values` are exact, and fixed.

    >>> [row.float64 for row in make_table("y ~ Exponential(rate=r)", "E(y)", grid={"r": [2, 4]}, digits=20).rows]
    [0.5, 0.25]
    """
    source = model if isinstance(model, str) else getattr(model, "source", None)
    if source is None:
        raise DomainError("a table carries its model's text, so it needs a model that is made from text alone")
    grid = None if grid is None else by_name(grid)
    if (grid is None) == (sample is None) or (grid is not None and domain):
        raise DomainError("give either a grid, or a sample size with its domain")
    if (digits := positive_count(digits, "digits")) > MAX_DIGITS:
        raise DomainError(f"digits must be from 1 to {MAX_DIGITS}, not {digits}")
    given = {**getattr(model, "values", {}), **by_name(values)}
    fixed = _fixed_values(source, given)
    expression = _expression(source, query, fixed)
    needed = sorted(symbol.name for symbol in free(expression))
    names = tuple(dict.fromkeys([*(grid or domain or ()), *(needed if grid is None else ())]))
    known = {*needed, *read_model(source).symbols}.difference(fixed)
    if strays := [name for name in names if name not in known]:
        raise DomainError(f"{strays[0]} cannot be an input: what needs a value is {', '.join(needed) or 'nothing'}")
    oracle = Oracle(expression, names)
    if oracle.sequences:
        raise DomainError(f"inputs are single numbers, so give fixed values to {', '.join(sorted(oracle.sequences))}")
    points = _grid_points(grid) if grid is not None else _sample_points(oracle, domain, sample, seed)
    with Workers(executor, progress) as workers:
        rows = workers.map(partial(reference, oracle, digits), points)
    return Table(source, query, fixed, names, digits, tuple(rows))


def read_table(path: str | PathLike[str]) -> Table:
    """A table from its JSON or CSV file.

    >>> table = make_table("y ~ Exponential(rate=r)", "E(y)", grid={"r": [2, 4]}, digits=20)
    >>> table.write("means.csv")
    >>> read_table("means.csv") == table
    True
    """
    header, rows = table_files.read(path)
    if not 1 <= header["digits"] <= MAX_DIGITS or any(row[3] not in STATUSES for row in rows):
        raise DomainError(f"{path} is not a sound table: its digits, or a row's status, is wrong")
    names, made = tuple(header["inputs"]), tuple(Row(*row) for row in rows)
    return Table(header["model"], header["query"], header["values"], names, header["digits"], made)


def reference(oracle: Oracle, digits: int, point: tuple[float, ...]) -> Row:
    try:
        value = oracle.evaluate(*point, digits=digits)
        if not isinstance(value, mpmath.mpf):
            raise ModelError("a table holds one number a row; make a table for each entry of this query")
        # A second run is needed only where the first leaves the rounding in doubt.
        low, high = (to_float(shift(value._mpf_, value.error._mpf_, 53, "n")) for shift in (mpf_sub, mpf_add))
        rounded = low if low == high and abs(low) > 1e-300 else float(oracle(*point))
    except UNDEFINED:
        return Row(point, "nan", math.nan, "undefined")
    except (PrecisionError, UnsupportedError):
        return Row(point, "nan", math.nan, "refused")
    return Row(point, str(value).lstrip("+"), rounded, "proved" if value.proved else "estimated")


def _fixed_values(source: str, given: Mapping[str, Any]) -> dict[str, Any]:
    graph = read_model(source)
    checked = check_values(graph, {name: value for name, value in given.items() if name in graph.symbols})
    return {name: _exact_text(exact(value, name)) for name, value in {**given, **checked}.items()}


def _exact_text(value: Any) -> Any:
    if isinstance(value, Data):
        return [_exact_text(entry) for entry in value.entries]
    return str(value)


def _expression(source: str, query: str, values: Mapping[str, Any]) -> Basic:
    graph = read_model(source)
    asked = read_query(graph, query)
    own = {symbol.name for symbol in free(asked)}.difference(graph.symbols)
    checked = check_values(graph, {name: value for name, value in values.items() if name not in own})
    return substitute(answer(ObjectivePosterior(graph, checked), asked), {**values, **checked})


def _require_size(rows: int) -> None:
    if rows < 1:
        raise DomainError("a table needs at least one row")
    if rows > MOST_ROWS:
        raise UnsupportedError(f"a table of {rows:,} rows is past the limit of {MOST_ROWS:,}")


def _grid_points(grid: Mapping[str, Any]) -> list[tuple[float, ...]]:
    axes = [np.ravel(as_array(axis, name)) for name, axis in grid.items()]
    _require_size(math.prod(map(len, axes)))
    return list(product(*([as_float64(x, name) for x in axis] for name, axis in zip(grid, axes, strict=True))))


def as_float64(value: Any, name: str) -> float:
    """The float64 nearest to a number, or to what its text means."""
    number = exact(float(value) if isinstance(value, Value) else value, name)
    try:
        return int(number.p) / int(number.q) if hasattr(number, "q") else float(number)
    except OverflowError:
        raise DomainError(f"{name} is {value!s:.60}, which is too large for a float64") from None


def _sample_points(oracle: Oracle, domain: Any, count: Any, seed: int) -> list[tuple[float, ...]]:
    _require_size(positive_count(count, "sample"))
    space, random = Space(oracle, domain), seeded(seed)
    legal = Oracle(Where(S.Zero, *requirements_of(oracle.expression)), oracle.names)
    points: dict[tuple[float, ...], None] = {}
    draws = (tuple(map(as_float64, space.draw(random), oracle.names)) for _ in repeat(None))
    while len(points) < count:
        fresh = (point for point in islice(draws, DRAWS_FOR_A_LEGAL_POINT) if point not in points)
        point = next((point for point in fresh if not isinstance(truth(legal, point), UNDEFINED)), None)
        if point is None:
            raise DomainError(f"only {len(points)} different legal points turn up in the domain, not {count}")
        points[point] = None
    return list(points)


def _agree(old: Row, new: Row, digits: int) -> bool:
    """A row that was refused claims nothing. The last digit may round either way."""
    if old.status == "refused":
        return old.value == "nan" and math.isnan(old.float64)
    if repr(old.float64 + 0.0) != repr(new.float64 + 0.0) or old.status not in (new.status, "estimated"):
        return False
    if old.value == new.value:
        return old.value != "nan" or old.status == new.status
    with mpmath.workdps(digits + 10):
        stored, fresh = mpmath.mpf(old.value), mpmath.mpf(new.value)
        last_place = mpmath.floor(mpmath.log10(abs(fresh))) + 1 - digits
        return bool(mpmath.isnormal(fresh)) and abs(stored - fresh) <= 1.5 * mpmath.mpf(10) ** last_place
