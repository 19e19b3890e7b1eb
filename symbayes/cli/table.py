"""`symbayes table`."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import click

from symbayes.cli.options import OUTPUT, assignments, digits_option, emit, load, value_options

FAULTS_SHOWN = 20


def _axis(name: str, text: str) -> Any:
    import numpy as np

    from symbayes.testing.tables import MOST_ROWS, as_float64

    if ":" not in text:
        return [as_float64(entry, name) for entry in text.strip("[]").split(",")]
    start, stop, count, *spacing = (*text.split(":"), "")[: max(3, text.count(":") + 1)]
    if spacing not in ([], ["log"]) or not count.isdecimal() or len(count) > 9 or int(count) > MOST_ROWS:
        raise click.BadParameter(f"write {name}=START:STOP:COUNT[:log], with a count up to {MOST_ROWS:,}")
    first, last = as_float64(start, name), as_float64(stop, name)
    if not math.isfinite(last - first) or (spacing and np.sign(first) * np.sign(last) <= 0):
        raise click.BadParameter(f"the ends of {name} must be finite, and on a log scale of one sign and not 0")
    spread: Any = np.geomspace if spacing else np.linspace
    return spread(first, last, int(count))


def _range(name: str, text: str) -> tuple[float, float]:
    from symbayes.testing.tables import as_float64

    lower, colon, upper = text.partition(":")
    if not colon:
        raise click.BadParameter(f"write {name}=LOW:HIGH, not {name}={text}")
    return as_float64(lower, name), as_float64(upper, name)


def _check(path: str) -> None:
    from symbayes.testing import read_table
    from symbayes.testing.parallel import progress_bar

    stored = read_table(path)
    with progress_bar("Checking") as progress:
        faults = stored.check(progress=progress)
    if faults:
        raise click.ClickException(
            "\n".join([f"{len(faults)} of {len(stored.rows)} rows differ", *faults[:FAULTS_SHOWN]])
        )
    emit(f"{path}: all {len(stored.rows)} rows agree ({_tally(stored.rows)})")


def _tally(rows: Any) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in rows).items())


@click.command()
@click.argument("source", metavar="MODEL", required=False)
@click.argument("query", required=False)
@click.option(
    "--grid", multiple=True, metavar="NAME=POINTS", callback=assignments, help="1,2,5 or START:STOP:COUNT[:log]."
)
@click.option("--sample", type=click.IntRange(1), help="Draw this many legal points instead.")
@click.option("--range", "ranges", multiple=True, metavar="NAME=LOW:HIGH", callback=assignments, help="For --sample.")
@click.option("--seed", default=0, show_default=True, help="For --sample.")
@value_options
@digits_option(30)
@click.option("--format", "kind", type=click.Choice(["json", "csv"]), help="By default, the output's suffix or json.")
@click.option("-o", "--output", type=OUTPUT, help="Replaced only once the table is complete.")
@click.option("--check", "stored", metavar="FILE", help="Work a table out again; exit 1 if any row differs.")
def table(
    source: str | None,
    query: str | None,
    grid: dict[str, str],
    ranges: dict[str, str],
    settings: dict[str, Any],
    data: tuple[str, ...],
    kind: str | None,
    output: Path | None,
    stored: str | None,
    **how: Any,
) -> None:
    """Write or check reference values for test suites.

    \b
    symbayes table gamma.sb "cdf(y, x)" --grid a=0.5,2,1e9 --grid x=1e-3:1e9:25:log -o cdf.json
    symbayes table gamma.sb "cdf(y, x)" --sample 1000 --range x=0:1e6 -o cdf.csv
    symbayes table --check cdf.json
    """
    if stored is not None:
        if source or grid or ranges or settings or data or output or how["sample"]:
            raise click.UsageError("--check takes only the table, which carries its model and inputs")
        _check(stored)
        return
    if source is None or query is None:
        raise click.UsageError("give a MODEL and a QUERY, or --check FILE")
    if bool(grid) == bool(how["sample"]) or (grid and ranges):
        raise click.UsageError("give either --grid, or --sample with any --range")
    if output is not None and not output.resolve().parent.is_dir():
        raise click.UsageError(f"there is no folder {output.parent}")
    model, outside = load(source, settings, data, [query])
    from symbayes.testing import make_table
    from symbayes.testing.parallel import progress_bar

    axes = {name: _axis(name, text) for name, text in grid.items()}
    domain = {name: _range(name, text) for name, text in ranges.items()}
    with progress_bar("Evaluating") as progress:
        made = make_table(model, query, grid=axes or None, domain=domain, values=outside, progress=progress, **how)
    if output is None:
        emit(made.text(kind or "json"))
    else:
        made.write(output, kind)
    click.echo(f"{len(made.rows)} rows: {_tally(made.rows)}", err=True)
