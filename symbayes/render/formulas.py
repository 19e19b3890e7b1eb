"""One expression or law as LaTeX or as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import sympy
from sympy import Basic, MatrixBase

from symbayes.errors import ModelError
from symbayes.families import Distribution
from symbayes.render.boxes import Style
from symbayes.render.document import Composer, Display
from symbayes.render.layout import Formula
from symbayes.render.printer import Printer
from symbayes.render.writers import aligned

NARROWEST_LINE = 150


def checked_width(width: float, least: float = NARROWEST_LINE) -> float:
    if not width >= least:
        raise ModelError(f"the width must be at least {least}, not {width}")
    return width


def _printable(thing: Any) -> Any:
    if isinstance(thing, (list, tuple)):
        return [_printable(item) for item in thing]
    if isinstance(thing, MatrixBase):
        return thing.as_immutable()
    if isinstance(thing, (Basic, Distribution)):
        return thing
    try:
        return sympy.sympify(thing, strict=True)  # Strict: numbers only, and never text.
    except sympy.SympifyError:
        raise ModelError(f"only an expression, a number or a law can be printed, not {type(thing).__name__}") from None


def latex(thing: Any, symbols: Mapping[Any, str] | None = None, *, width: float | None = None) -> str:
    """The LaTeX of an expression or a law, without `$` signs. It needs only amsmath and amssymb.

    `symbols` maps names to the LaTeX that stands for them. With a `width` in points (345 in a plain article), a long
    formula breaks into aligned lines, and parts that repeat or cannot break are named beneath it.
    """
    thing = _printable(thing)
    printer = Printer([thing], symbols)
    if width is None:
        return printer.show(thing).set(Style.DISPLAY).source
    blocks = Composer(printer, Style.DISPLAY, checked_width(width)).displayed([Formula(printer.show(thing))], [], "")
    rows = [aligned(block) if isinstance(block, Display) else rf"\text{{{block[0]}}}" for block in blocks]
    return rows[0] if len(rows) == 1 else "\\begin{gathered}\n{}" + " \\\\\n{}".join(rows) + "\n\\end{gathered}"


def text(thing: Any) -> str:
    """An expression or a law as one line of Unicode text."""
    thing = _printable(thing)
    return Printer([thing]).show(thing).set(Style.PLAIN).source
