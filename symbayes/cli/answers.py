"""`symbayes eval` and `symbayes summary`."""

import json
import sys
from typing import Any

import click

from symbayes.budget import shares, within
from symbayes.cli.options import digits_option, emit, json_option, level_option, load, timeout_option, value_options


@click.command("eval")
@click.argument("source", metavar="MODEL")
@click.argument("queries", metavar="QUERY...", nargs=-1, required=True)
@value_options
@digits_option(None)
@click.option("--engine", type=click.Choice(["auto", "mpmath"]), default="auto", show_default=True)
@click.option("--atol", default="0", help="Accept this absolute error, for a zero that cannot be proved.")
@timeout_option
@json_option
def evaluate(
    source: str, queries: tuple[str, ...], settings: dict[str, Any], data: tuple[str, ...], as_json: bool, **how: Any
) -> None:
    """Answer queries, in digits or as closed forms.

    A query with values missing gives its closed form and conditions.

    \b
    symbayes eval iq.sb "E(theta)" "hpd(theta, 0.95)" --set mu=100 --data obs.csv
    """
    timeout = how.pop("timeout")
    model, outside = within(timeout, lambda: load(source, settings, data, queries))
    from symbayes.api.outcome import outcome

    results = []
    for query, allowance in zip(queries, shares(timeout), strict=False):
        result = outcome(model, query, outside, timeout=allowance, **how)
        results.append(result)
        if result.error:
            click.echo(f"Error: {query}: {result.error}", err=True)
        elif not as_json:
            lines = [f"{query} = {result}" + (f"  ({result.status})" if result.value is not None else "")]
            lines += [f"  {'and' if place else 'where':>5} {text}" for place, text in enumerate(result.conditions)]
            emit("\n".join(lines))
            if result.reason:
                click.echo(f"Note: {query}: {result.reason}", err=True)
    if as_json:
        emit(json.dumps([result.record() for result in results], indent=2, ensure_ascii=False))
    if any(result.error for result in results):
        raise SystemExit(1)


@click.command()
@click.argument("source", metavar="MODEL")
@click.argument("quantities", metavar="[QUANTITY]...", nargs=-1)
@value_options
@level_option
@digits_option(6)
@timeout_option
@json_option
def summary(
    source: str, quantities: tuple[str, ...], settings: dict[str, Any], data: tuple[str, ...], as_json: bool, **how: Any
) -> None:
    """Tabulate every unknown's family, moments and intervals.

    Name variables or expressions to tabulate those instead.
    """
    table = within(how["timeout"], lambda: load(source, settings, data))[0].summary(*quantities, **how)
    if as_json:
        emit(json.dumps(table.records(), indent=2, ensure_ascii=False))
    elif sys.stdout.isatty():
        import rich

        rich.print(table)
    else:
        emit(str(table))
