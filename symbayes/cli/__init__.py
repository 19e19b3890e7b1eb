"""The `symbayes` command. Each command imports what it needs when it runs, so that `--help` is instant."""

from typing import Any

import click

from symbayes import __version__
from symbayes.cli.answers import evaluate, summary
from symbayes.cli.check import check
from symbayes.cli.derive import derive
from symbayes.cli.options import timed
from symbayes.cli.plot import plot
from symbayes.cli.progress import showing_progress
from symbayes.cli.table import table
from symbayes.errors import SymbayesError

INTERRUPTED = 130


class Commands(click.Group):
    """Ends a user's mistake, and Ctrl-C, with a message and an exit status."""

    def main(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        # On Windows, Click would take the query a*b for a pattern of file names.
        return super().main(*arguments, **options, windows_expand_args=False)

    def invoke(self, context: click.Context) -> Any:
        try:
            with showing_progress():
                return super().invoke(context)
        except SymbayesError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            raise click.ClickException(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            context.exit(INTERRUPTED)


@click.group(
    cls=Commands,
    commands=[timed(derive), evaluate, summary, timed(table), timed(plot), timed(check)],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="symbayes")
def main() -> None:
    """Closed forms, worked derivations and trustworthy digits for Bayesian models.

    MODEL is a file of model text, or - for standard input.
    """
