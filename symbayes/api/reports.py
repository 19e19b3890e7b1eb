"""`Model`'s methods that tabulate and draw. The command needs no others, and loads no more."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

from sympy import Basic

from symbayes.api.programs import Programs
from symbayes.budget import DEFAULT, budgeted_methods

if TYPE_CHECKING:
    from symbayes.api.summary import Summary


@budgeted_methods
class Reports(Programs):
    """What they need is slow to load, so they import it when called."""

    def summary(
        self, *quantities: Any, level: Any = "0.95", digits: int = 6, timeout: float | None = DEFAULT
    ) -> Summary:
        """The family, moments and intervals of every unknown, or of the quantities named.

        >>> sb.Model("t ~ Normal(3, sd=2)").summary(digits=3)["t"]["median"].value == 3
        True
        """
        from symbayes.api.summary import summarise

        return summarise(self, quantities, level, digits, self.timeout if timeout is DEFAULT else timeout)

    def plot(
        self,
        quantity: str | Basic | None = None,
        level: Any = "0.95",
        *,
        curve: bool = False,
        limits: Any = None,
        path: str | PathLike[str] | None = None,
        axes: Any = None,
    ) -> Any:
        """A Matplotlib figure of prior, likelihood and posterior, with the HPD set shaded; saved if a path is given.

        With `curve`, it is P(quantity > t) against t. `limits` is the horizontal range.

        >>> figure = sb.Model("t ~ Normal(0, sd=1)").plot("t", level=0.9)
        """
        from symbayes.api.plotting import Plotter
        from symbayes.render.plots import saved

        plotter = Plotter(self, quantity, limits)
        return saved(plotter.probability_curve(axes) if curve else plotter.laws(level, axes), path)
