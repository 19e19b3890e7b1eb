"""A table of the unknowns' families, moments and intervals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from io import StringIO
from itertools import islice, product
from typing import Any

from sympy import Rational, Tuple

from symbayes.api.core import Core
from symbayes.api.outcome import Outcome, outcome
from symbayes.budget import budgeted_methods, shares, within
from symbayes.errors import DomainError, ModelError, SymbayesError, UnsupportedError
from symbayes.families.arguments import as_scalar
from symbayes.inference.members import GeneralMembers, name_and_indices
from symbayes.inference.routing import censored_on_grid
from symbayes.model.arrangements import Scattered
from symbayes.model.blanks import observed_places
from symbayes.model.limits import MOST_DIGITS
from symbayes.oracle import evaluate
from symbayes.special import free

MOST_MEMBERS, MOST_MISSING = 200, 10
COLUMNS = {
    "mean": "E({})",
    "sd": "SD({})",
    "median": "median({})",
    "mode": "mode({})",
    "interval": "interval({}, level)",
    "hpd": "hpd({}, level)",
}


@budgeted_methods
@dataclass(frozen=True, repr=False)
class Summary:
    """`summary["theta"]["mean"].value` is a number. A cell that has none holds its `error`."""

    cells: dict[str, dict[str, Outcome]]
    families: dict[str, str | None]
    level: float
    remarks: tuple[str, ...] = ()
    titles: dict[str, str] = field(default_factory=dict)
    """Members by the names of their groups, where the data name them: `theta[north]` for `theta[1]`."""

    def __getitem__(self, quantity: str) -> dict[str, Outcome]:
        return self.cells[next((name for name, title in self.titles.items() if title == quantity), quantity)]

    def records(self) -> list[dict[str, Any]]:
        """The table as plain lists and dictionaries, for JSON. Numbers are text, so that no reader rounds them.

        >>> sb.Model("t ~ Normal(3, sd=2)").summary(digits=3).records()[0]["family"]
        'Normal'
        """
        return [
            {"quantity": self.titles.get(name, name), "family": self.families[name]}
            | {column: cell.record() for column, cell in row.items()}
            for name, row in self.cells.items()
        ]

    def _layout(self) -> tuple[list[list[str]], list[str]]:
        """The headings and rows as text, and the notes under them."""
        share = f"{100 * self.level:.10g}%"
        rows = [["", "family", "mean", "sd", "median", "mode", f"{share} interval", f"{share} HPD"]]
        reasons: dict[str, int] = {}
        for name, row in self.cells.items():
            rows.append([self.titles.get(name, name), self.families[name] or "-"])
            for cell in row.values():
                mark = f" ({reasons.setdefault(str(cell.error), len(reasons) + 1)})" if cell.error else ""
                rows[-1].append(("~" if cell.status == "estimated" else "") + str(cell) + mark)
        cells = [cell for row in self.cells.values() for cell in row.values()]
        statuses = {cell.status for cell in cells}
        notes = [f"({number}) {reason}" for reason, number in reasons.items()]
        if "estimated" in statuses:
            notes.append("Digits after ~ are estimated" + ("; the others are proved." if "proved" in statuses else "."))
        elif "proved" in statuses:
            notes.append("All digits are proved.")
        if missing := sorted(
            {symbol.name for cell in cells if cell.answer is not None for symbol in free(cell.answer)}
        ):
            notes.append(f"For numbers, give values to {', '.join(missing)}.")
        return rows, [*notes, *self.remarks]

    def __rich__(self) -> Any:
        from rich import box, console, table, text  # slow to load

        (headings, *rows), notes = self._layout()
        columns = (table.Column(heading, overflow="fold") for heading in headings)
        grid = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            grid.add_row(*map(text.Text, row))
        return console.Group(grid, "", *map(text.Text, notes))

    def __repr__(self) -> str:
        from rich.console import Console

        page = StringIO()
        Console(file=page, width=1 << 20, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in page.getvalue().splitlines())

    def _repr_html_(self) -> str:
        rows, notes = self._layout()
        tags = ["th"] + ["td"] * len(self.cells)
        lines = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in zip(tags, rows, strict=True))
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table><p>{'<br>'.join(map(escape, notes))}</p>"


def credible_level(level: Any) -> Rational:
    """A float here is a label as much as a number, so 0.95 means the decimal."""
    share = as_scalar(repr(float(level)) if isinstance(level, float) else level)
    if not share.is_Rational or not 0 < share < 1:
        raise DomainError(f"the level must be between 0 and 1, such as 0.95, not {level}")
    if share.q >= 10**MOST_DIGITS:
        raise UnsupportedError(f"the level has at most {MOST_DIGITS} digits")
    return share


def summarise(model: Core, quantities: Sequence[Any], level: Any, digits: int, timeout: float | None) -> Summary:
    graph, share = model.graph, credible_level(level)
    unknowns = (symbol.name for draw in graph.draws for symbol in draw.symbols if symbol not in graph.observed)
    names: dict[str, str] = {}
    censored = set() if quantities else censored_on_grid(model.inference)
    remarks = [f"Missing values of {name}, taken as unknown: {number}." for name, number in model.missing.items()]
    gaps = {part.other: name for name in model.missing if isinstance(part := graph.arrangements[name], Scattered)}
    for whole in dict.fromkeys(map(str, quantities) if quantities else unknowns):
        if whole in censored:
            remarks.append(f"{whole} is left out, since the data stand for it; name it to see it.")
            continue
        # Missing data are seldom of interest, and each may cost as much as a parameter.
        most = MOST_MISSING if whole in gaps else MOST_MEMBERS
        members = list(islice(_members(model, whole), most + 1))
        names |= members[:most]
        if len(members) > most:
            kind = f"missing values of {gaps[whole]}" if whole in gaps else f"members of {whole}"
            remarks.append(f"Only the first {most} {kind} are shown; name others to see them.")
    if not names:
        raise ModelError("the model has no unknown to summarise")
    allowances, general = shares(timeout), GeneralMembers(model)

    def cell(query: str, name: str) -> Outcome:
        if (value := general.value(query, names[name], next(allowances), digits=digits)) is not None:
            return Outcome(query.format(name), value)
        return outcome(model, query.format(name), digits=digits, timeout=next(allowances))

    cells, families = {}, {}
    for name in names:
        cells[name] = {column: cell(query.replace("level", str(share)), name) for column, query in COLUMNS.items()}
        families[name] = general.family(names[name], next(allowances)) or _family(model, name, next(allowances))
    errors = [cell.error for row in cells.values() for cell in row.values()]
    if errors[0] is not None and all(errors):
        raise errors[0]
    return Summary(cells, families, float(share), tuple(remarks), {name: _title(model, name) for name in names})


def _members(model: Core, name: str) -> Iterator[tuple[str, str]]:
    """The scalars that a name stands for, each as shown and as a member of that name's own plate.

    A plate of unknown size is shown by its first member.
    """
    layout = model.graph.layouts.get(name)
    if layout is None:
        model.quantity(name)
        yield name, name
        return
    sizes = model.bound(Tuple(*layout.sizes))
    shown, axes, seen = name, list[int](), set[Any]()
    for owner, part in model.graph.arrangements.items():
        # The unknown that stands for the missing data has a member in the place of each datum too.
        if isinstance(part, Scattered) and part.other == name:
            axes, places = observed_places(shown := owner, part, model.values)
            seen.update(places or ())
    most = MOST_MEMBERS + len(seen) + 1
    for indices in product(*(range(1, min(1 if free(size) else int(evaluate(size)), most) + 1) for size in sizes)):
        if tuple(indices[axis] for axis in axes) not in seen:
            place = f"[{', '.join(map(str, indices))}]"
            yield shown + place, name + place


def _title(model: Core, member: str) -> str:
    name, indices = name_and_indices(member)
    if not indices or not model.groups or name not in model.graph.layouts:
        return member
    places = zip(indices, model.graph.layouts[name].sizes, strict=False)
    shown = (dict(enumerate(model.groups.get(str(size), ()), 1)).get(place, str(place)) for place, size in places)
    return f"{name}[{', '.join(shown)}]"


def _family(model: Core, name: str, timeout: float) -> str | None:
    try:
        return within(timeout, lambda: model.posterior(name).family) if timeout else None
    except SymbayesError:
        return None  # the cells that need the law give the reason
