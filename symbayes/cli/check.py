"""`symbayes check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from symbayes.cli.options import OUTPUT, emit, json_option, load, value_options


@click.command()
@click.argument("source", metavar="MODEL")
@click.argument("draws", metavar="DRAWS...", nargs=-1, required=True)
@value_options
@click.option("--only", "names", multiple=True, metavar="NAME", help="Check just this variable. May be repeated.")
@click.option("--plot", type=OUTPUT, help="Draw the report in a .png, .svg or .pdf file.")
@json_option
def check(
    source: str,
    draws: tuple[str, ...],
    settings: dict[str, Any],
    data: tuple[str, ...],
    names: tuple[str, ...],
    plot: Path | None,
    as_json: bool,
) -> None:
    """Compare a sampler's draws with the true posterior.

    Each of DRAWS is one chain, as CmdStan's CSV. The exit status is 1 if they differ.
    """
    model = load(source, settings, data)[0]
    from symbayes.testing import check_draws

    report = check_draws(draws, model, names=names or None)
    emit(json.dumps(asdict(report) | {"passed": report.passed}, indent=2) if as_json else str(report))
    if plot:
        report.plot(plot)
    if not report.passed:
        raise SystemExit(1)
