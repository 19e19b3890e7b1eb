"""Pictures, with Matplotlib. It draws the numbers that it is given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from symbayes.errors import DomainError, UnsupportedError

# Told apart by line style too, and by readers who are colour-blind.
STYLES = {"prior": ("#E69F00", "--", "s"), "likelihood": ("#009E73", ":", "^"), "posterior": ("#0072B2", "-", "o")}
MOST_MARKERS = 80


@dataclass(frozen=True)
class Curve:
    role: str
    label: str
    heights: np.ndarray
    """At each of the picture's points: a density, or a mass where the picture is discrete."""
    atoms: dict[float, float] = field(default_factory=dict)
    """The atoms of a law that also has a density."""


@dataclass(frozen=True)
class Picture:
    quantity: str
    points: np.ndarray
    curves: list[Curve]
    """The posterior is last."""
    discrete: bool
    credible: list[list[float]]
    credible_label: str
    notes: list[str]


def _figure(**options: Any) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise UnsupportedError("plots need Matplotlib: pip install 'symbayes[plot]'") from None

    class Plot(Figure):
        """Shows itself in Jupyter without pyplot, and so without a window or any global state."""

        def _repr_png_(self) -> bytes:
            self.savefig(image := BytesIO(), format="png")
            return image.getvalue()

    return Plot(layout="constrained", dpi=120, **options)


def _axes(given: Any) -> Any:
    axes = _figure(figsize=(7, 4.2)).subplots() if given is None else given
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def saved(figure: Any, path: str | PathLike[str] | None) -> Any:
    if path is not None:
        kinds = figure.canvas.get_supported_filetypes()
        if Path(str(path)).suffix[1:].lower() not in kinds:
            raise DomainError(f"the picture's name must end in .png, .svg, .pdf or another of {', '.join(kinds)}")
        try:
            figure.savefig(path)
        except RuntimeError as error:  # the format needs a program that is missing, as .pgf needs TeX
            raise UnsupportedError(f"cannot write {path}: {error}") from None
    return figure


def law_figure(picture: Picture, axes: Any = None) -> Any:
    axes, x = _axes(axes), picture.points
    inside = np.any([(lower <= x) & (x <= upper) for lower, upper in picture.credible] or [x != x], axis=0)
    for curve in picture.curves:
        colour, line, marker = STYLES[curve.role]
        if not picture.discrete:
            axes.plot(x, curve.heights, line, color=colour, label=curve.label, linewidth=2)
        elif curve.role == "posterior":
            width = 0.7 * (np.diff(x).min() if len(x) > 1 else 1)
            axes.bar(x, curve.heights, width, facecolor="none", edgecolor=colour, label=curve.label)
        else:
            mark = marker if len(x) <= MOST_MARKERS else ""
            axes.plot(x, curve.heights, mark + line, color=colour, label=curve.label, linewidth=1, markersize=4)
    colour, heights = STYLES["posterior"][0], picture.curves[-1].heights
    shade = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": picture.credible_label}
    if picture.credible and picture.discrete:
        axes.bar(x[inside], heights[inside], width, **shade)
    elif picture.credible:
        axes.fill_between(x, heights, where=inside, **shade)
    axes.set_ylim(0, 1.08 * _ceiling(picture))
    axes.set_ylabel("probability" if picture.discrete else "density")
    axes.set_xlabel(picture.quantity, parse_math=False)
    if picture.discrete and np.all(x == np.round(x)):
        axes.xaxis.get_major_locator().set_params(integer=True)
    handles = axes.get_legend_handles_labels()[0] + _atoms(axes, picture.curves)
    axes.legend(handles=handles, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)
    axes.set_title("\n".join(picture.notes), loc="left", fontsize=8, parse_math=False, wrap=True)
    return axes.figure


def visible_peak(x: np.ndarray, heights: np.ndarray, discrete: bool) -> float:
    """A curve's greatest height, except that a pole is left to run off the top."""
    finite = np.isfinite(heights)
    highest = heights[finite].max(initial=0)
    if discrete or not np.isinf(heights).any():
        return highest
    clear = np.abs(x[:, None] - x[np.isinf(heights)]).min(axis=1) > 0.015 * np.ptp(x)
    return heights[finite & clear].max(initial=0) or highest


def _ceiling(picture: Picture) -> float:
    """The posterior sets the scale: a prior far taller than it is cut off."""
    tops = [visible_peak(picture.points, curve.heights, picture.discrete) for curve in picture.curves]
    return min(max(tops), 2 * tops[-1]) or 1.0


def _atoms(axes: Any, curves: Sequence[Curve]) -> list[Any]:
    """Stems, against a scale of their own: a mass is not a density."""
    if not any(curve.atoms for curve in curves):
        return []
    twin = axes.twinx()
    twin.set(ylim=(0, 1.05), ylabel="probability of an atom")
    twin.spines["top"].set_visible(False)
    for curve in (curve for curve in curves if curve.atoms):
        colour, line, marker = STYLES[curve.role]
        twin.vlines(list(curve.atoms), 0, list(curve.atoms.values()), colour, line, linewidth=1.5)
        twin.plot(list(curve.atoms), list(curve.atoms.values()), marker, color=colour, label=f"{curve.role} atom")
    return twin.get_legend_handles_labels()[0]


def probability_figure(quantity: str, points: np.ndarray, chances: np.ndarray, steps: bool, axes: Any = None) -> Any:
    """P(quantity > t) against t, with its value at 0 marked."""
    axes, colour = _axes(axes), STYLES["posterior"][0]
    axes.plot(points, chances, color=colour, linewidth=2, drawstyle="steps-post" if steps else "default")
    for chance in chances[1:-1][points[1:-1] == 0]:
        axes.plot(0, chance, "o", color=colour)
        axes.annotate(f"{chance:.4g} at t = 0", (0, chance), (8, 4), textcoords="offset points")
    axes.set(xlabel="t", ylim=(0, 1.05))
    axes.set_ylabel(f"P({quantity} > t | data)", parse_math=False)
    axes.grid(alpha=0.3)
    return axes.figure


def error_figure(inputs: Sequence[dict[str, Any]], ulps: Sequence[float]) -> Any:
    """One panel for each input that varies. A sequence is placed at its mean."""
    columns = {name: np.array([np.mean(np.asarray(row[name], float)) for row in inputs]) for name in inputs[0]}
    columns = {name: column for name, column in columns.items() if column.min() < column.max()}
    columns = columns or {"point": np.arange(len(ulps), dtype=float)}
    across = min(len(columns), 3)
    down = math.ceil(len(columns) / across)
    figure = _figure(figsize=(1.5 + 3.6 * across, 3.6 * down))
    errors = np.array(ulps)
    finite = np.isfinite(errors)
    top = 30 * max(errors[finite].max(initial=1), 1)
    shown = np.where(finite, np.maximum(errors, 0.01), min(top, 1e300))
    for place, (name, column) in enumerate(columns.items(), 1):
        axes = _axes(figure.add_subplot(down, across, place, yscale="log"))
        sizes = np.abs(column[(column != 0) & np.isfinite(column)])
        if sizes.size and sizes.max() > 100 * sizes.min():
            if column.min() > 0:
                axes.set_xscale("log")
            else:
                threshold = 10 ** np.floor(np.log10(sizes.min()))
                axes.set_xscale("symlog", linthresh=threshold, linscale=np.log10(sizes.max() / threshold) / 6)
                axes.set_xlim(3 * column.min(), 3 * column.max())
            axes.xaxis.get_major_locator().set_params(numticks=7)
        axes.plot(column[finite], shown[finite], ".", color=STYLES["posterior"][0], markersize=3, alpha=0.5)
        if not finite.all():
            axes.plot(column[~finite], shown[~finite], "x", color="#D55E00", markersize=4, label="NaN, ∞ or an error")
        axes.axhline(0.5, color="grey", linestyle="--", linewidth=1, label="correctly rounded")
        axes.set_xlabel(name, parse_math=False)
        axes.set_ylabel("error in ulps" if (place - 1) % across == 0 else "")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def scores_figure(scores: dict[str, dict[str, float]], limit: float) -> Any:
    """For each quantity, how far each summary of its draws is from the truth, in standard errors."""
    figure = _figure(figsize=(7, 1.6 + 0.25 * len(scores)))
    axes = _axes(figure.subplots())
    axes.axvspan(-limit, limit, color="0.92", label="right draws stay here")
    kinds = dict.fromkeys(kind for row in scores.values() for kind in row)
    for kind, marker, colour in zip(kinds, "os<>", ("#0072B2", "#E69F00", "#009E73", "#CC79A7"), strict=False):
        own = [
            (np.clip(row[kind], -5 * limit, 5 * limit), place)
            for place, row in enumerate(scores.values())
            if kind in row
        ]
        axes.plot(*zip(*own, strict=True), marker, color=colour, markersize=5, label=kind)
    axes.set_yticks(range(len(scores)), list(scores), parse_math=False)
    axes.set_ylim(len(scores) - 0.5, -0.5)
    axes.set_xlabel("draws minus truth, in Monte Carlo standard errors")
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure
