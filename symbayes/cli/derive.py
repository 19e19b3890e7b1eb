"""`symbayes derive`."""

from pathlib import Path
from typing import Any

import click

from symbayes.cli.options import OUTPUT, emit, load, value_options

SUFFIXES = {".txt": "text", ".tex": "latex", ".md": "markdown", ".json": "json", ".pdf": "pdf"}


@click.command()
@click.argument("source", metavar="MODEL")
@click.argument("subjects", metavar="[SUBJECT]...", nargs=-1)
@value_options
@click.option(
    "--format", "kind", type=click.Choice(list(SUFFIXES.values())), help="By default, the output's suffix or text."
)
@click.option("-o", "--output", type=OUTPUT, help="Write to this file. A PDF needs one, and pdflatex.")
@click.option("--standalone", is_flag=True, help="A whole LaTeX document, not a fragment.")
@click.option("--brief", is_flag=True, help="Leave out the intermediate steps.")
@click.option("--name", "names", multiple=True, metavar="NAME=EXPRESSION", help="Print a name for an expression.")
@click.option("--symbol", "symbols", multiple=True, metavar="NAME=LATEX", help="Print a symbol as this LaTeX.")
@click.option("--verify", is_flag=True, help="Check every step numerically first; exit 1 if one fails.")
def derive(
    source: str,
    subjects: tuple[str, ...],
    settings: dict[str, Any],
    data: tuple[str, ...],
    kind: str | None,
    output: Path | None,
    standalone: bool,
    brief: bool,
    names: tuple[str, ...],
    symbols: tuple[str, ...],
    verify: bool,
) -> None:
    """Print the worked derivation.

    A SUBJECT is an unknown, an expression or a query such as "P(theta > 0)". With none, every unknown is derived.
    """
    kind = kind or SUFFIXES.get(output.suffix.lower() if output else "") or ("latex" if standalone else "text")
    if standalone and kind not in ("latex", "pdf"):
        raise click.UsageError(f"--standalone is for LaTeX, not {kind}")
    if kind == "pdf" and output is None:
        raise click.UsageError("a PDF needs -o FILE")
    if symbols and kind == "text":
        raise click.UsageError("--symbol gives LaTeX, which plain text cannot show")
    options: dict[str, Any] = {"brief": brief} | ({"symbols": _pairs(symbols)} if symbols else {})
    steps = load(source, settings, data)[0].derive(*subjects).named(_pairs(names))
    if verify:
        click.echo(str(steps.verify()), err=True)
    if kind == "pdf" and output is not None:
        steps.pdf(output, **options)
    elif kind == "latex":
        emit(steps.latex(standalone=standalone, **options), output)
    else:
        writers: dict[str, Any] = {"text": steps.text, "markdown": steps.markdown, "json": steps.to_json}
        emit(writers[kind](**options), output)


def _pairs(items: tuple[str, ...]) -> dict[str, str]:
    for item in (item for item in items if "=" not in item):
        raise click.UsageError(f"{item} needs the form NAME=VALUE")
    return {name.strip(): value for name, value in (item.split("=", 1) for item in items)}
