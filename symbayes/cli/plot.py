"""`symbayes plot`."""

from pathlib import Path
from typing import Any

import click

from symbayes.cli.options import OUTPUT, level_option, load, value_options


@click.command()
@click.argument("source", metavar="MODEL")
@click.argument("quantity", required=False)
@value_options
@level_option
@click.option("--curve", is_flag=True, help="Draw P(QUANTITY > t) against t instead.")
@click.option("--range", "limits", metavar="LOW:HIGH", help="The horizontal range.")
@click.option("-o", "--output", type=OUTPUT, required=True, help="A .png, .svg or .pdf file.")
def plot(
    source: str,
    quantity: str | None,
    settings: dict[str, Any],
    data: tuple[str, ...],
    limits: str | None,
    output: Path,
    **how: Any,
) -> None:
    """Draw prior, likelihood, posterior and credible set.

    QUANTITY is an unknown or an expression, and may be left out where the model has one unknown.
    """
    if limits is not None and limits.count(":") != 1:
        raise click.BadParameter(f"write LOW:HIGH, not {limits}", param_hint="--range")
    load(source, settings, data)[0].plot(quantity, path=output, limits=limits.split(":") if limits else None, **how)
