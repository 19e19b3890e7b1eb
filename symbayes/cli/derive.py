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
    steps = load(source, settings, data)[0].derive(*subjects)
    if verify:
        click.echo(str(steps.verify()), err=True)
    if kind == "pdf" and output is not None:
        steps.pdf(output, brief=brief)
    elif kind == "latex":
        emit(steps.latex(brief=brief, standalone=standalone), output)
    else:
        writers: dict[str, Any] = {"text": steps.text, "markdown": steps.markdown, "json": steps.to_json}
        emit(writers[kind](brief=brief), output)
