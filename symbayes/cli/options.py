"""What the commands share: the model, its values, and where output goes."""

from __future__ import annotations

import gc
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from symbayes.budget import DEFAULT, within

if TYPE_CHECKING:
    from symbayes.api.reports import Reports

_ENTRY = re.compile(r"[^\[\],\s][^\[\],]*")
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def assignments(context: click.Context, option: click.Parameter, texts: Iterable[str]) -> dict[str, str]:
    """Reads each NAME=TEXT of an option."""
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise click.BadParameter(f"write {option.metavar}, not {text!r}")
        if name in found:
            raise click.BadParameter(f"{name} is given twice")
        found[name] = value
    return found


def _settings(context: click.Context, option: click.Parameter, texts: Iterable[str]) -> dict[str, Any]:
    """Numbers stay text, so that decimals stay exact."""
    values = {}
    for name, text in assignments(context, option, texts).items():
        listed = f"[{text}]" if "," in text and not text.startswith("[") else text
        try:
            values[name] = json.loads(_ENTRY.sub(lambda entry: json.dumps(entry[0].strip()), listed))
        except (json.JSONDecodeError, RecursionError):
            raise click.BadParameter(f"{name} is {text!r:.60}; write a number, or a list such as [1,2,3]") from None
    return values


def value_options(command: Callable[..., None]) -> Callable[..., None]:
    set_help = "A value: 0.1, 1/3, [1,2,3] or [[2,0],[0,1]]. Decimals are exact. Overrides --data."
    command = click.option("--data", multiple=True, metavar="FILE", help="Values, as JSON, CSV or a workbook.")(command)
    return click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", callback=_settings, help=set_help)(
        command
    )


def digits_option(default: int | None) -> Callable[..., Any]:
    shown: str | bool = "30, or fewer for a costly integral" if default is None else True
    return click.option("--digits", type=click.IntRange(1), default=default, show_default=shown, help="Correct digits.")


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    callback=lambda context, option, timeout: DEFAULT if timeout is None else timeout,
    help="Seconds for the whole job, or inf. Without it, each part of the job has 60.",
)
level_option = click.option("--level", default="0.95", show_default=True, help="Probability of the credible sets.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def timed(command: click.Command) -> click.Command:
    """The command with a `--timeout` that ends it."""
    run: Any = command.callback
    command.callback = lambda timeout, **options: (
        run(**options) if timeout is DEFAULT else within(timeout, lambda: run(**options))
    )
    return timeout_option(command)


def load(
    source: str, settings: dict[str, Any], data: Iterable[str], queries: Iterable[str] = ()
) -> tuple[Reports, dict[str, Any]]:
    """The model with its values, and the values of the queries' own constants and of the unknowns after a bar."""
    # Nothing here multiplies large matrices, and starting a thread for each core slows NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing SymPy makes a great many objects and no garbage, and collecting as it goes is a fifth of the time.
    gc.disable()
    from symbayes.api.reports import Reports
    from symbayes.model import read_query, read_text
    from symbayes.model.structure import Bar
    from symbayes.model.values import known_names
    from symbayes.special import free

    gc.freeze()
    gc.enable()
    model = Reports(read_text("standard input", sys.stdin.buffer)) if source == "-" else Reports.read(source)
    values: dict[str, Any] = {}
    for path in data:
        found = model._offered(path)
        if twice := sorted(found.keys() & values.keys()):
            raise click.UsageError(f"{twice[0]} is in two data files")
        values |= found
    # A Stan program may need its sizes before it has names to ask about.
    own = values | {name: value for name, value in settings.items() if name in model.symbols}
    model, values = (model.given(own), {}) if model._program else (model, values)
    read = [read_query(model.graph, query) for query in queries]
    asked = {symbol.name for query in read for symbol in free(query)} - model.symbols.keys()
    bars = (bar.args[0] for query in read for bar in query.atoms(Bar))
    asked |= {symbol.name for given in bars for symbol in free(given)}.difference(known_names(model.graph))
    outside = {name: value for name, value in settings.items() if name in asked}
    values |= {name: value for name, value in settings.items() if name not in outside}
    model = model.given(values) if values else model
    for name, number in model.missing.items():
        click.echo(f"Missing values of {name}, taken as unknown: {number}.", err=True)
    return model, outside


def emit(text: str, output: Path | None = None) -> None:
    """Output is UTF-8 wherever it goes: the locale's encoding may have no θ."""
    content = (text.rstrip("\n") + "\n").encode(errors="replace")
    if output is None:
        click.echo(content, nl=False)
    else:
        output.write_bytes(content)
