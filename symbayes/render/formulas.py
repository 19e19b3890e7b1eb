"""One expression or law as LaTeX or as text."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import Any

import sympy
from sympy import Basic, MatrixBase
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE, precedence

from symbayes.budget import budgeted
from symbayes.calculus.steps import Given
from symbayes.errors import ModelError
from symbayes.families import Distribution
from symbayes.render.boxes import Rank, Style
from symbayes.render.document import Composer, Display
from symbayes.render.layout import Formula
from symbayes.render.printer import Printer
from symbayes.render.writers import aligned, plain_lines
from symbayes.special import free
from symbayes.special.requirements import Wrapper

NARROWEST_LINE = 150


def checked_width(width: float, least: float = NARROWEST_LINE) -> float:
    if not (isinstance(width, (int, float)) and width >= least):
        raise ModelError(f"the width must be at least {least}, not {width!r}")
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


def _formulas(thing: Any, symbols: Mapping[Any, str] | None) -> tuple[Printer, list[Formula]]:
    """A joint law is one formula for each of its factors."""
    if getattr(thing, "family", None) != "Joint":
        thing = _printable(thing)
        printer = Printer([thing], symbols)
        return printer, [Formula(printer.show(thing))]
    nodes, laws = list(thing.factors), list(thing.factors.values())
    printer = Printer([nodes, laws], symbols)
    heads = [Given(node, *nodes[:place]) for place, node in enumerate(nodes)]
    return printer, [Formula(printer.show(x), (("~", printer.show(law)),)) for x, law in zip(heads, laws, strict=True)]


@budgeted
def latex(thing: Any, symbols: Mapping[Any, str] | None = None, *, width: float | None = None) -> str:
    """The LaTeX of an expression or a law, without `$` signs. It needs only amsmath and amssymb.

    `symbols` maps names to the LaTeX that stands for them. With a `width` in points (345 in a plain article), a long
    formula breaks into aligned lines, and parts that repeat or cannot break are named beneath it.
    """
    printer, formulas = _formulas(thing, symbols)
    if width is None and len(formulas) == 1 and not formulas[0].run:
        return formulas[0].left.set(Style.DISPLAY).source
    blocks = Composer(printer, Style.DISPLAY, checked_width(inf if width is None else width)).displayed(
        formulas, [], ""
    )
    rows = [aligned(block) if isinstance(block, Display) else rf"\text{{{block[0]}}}" for block in blocks]
    return rows[0] if len(rows) == 1 else "\\begin{gathered}\n{}" + " \\\\\n{}".join(rows) + "\n\\end{gathered}"


@budgeted
def text(thing: Any) -> str:
    """An expression or a law as Unicode text."""
    printer, formulas = _formulas(thing, None)
    blocks = Composer(printer, Style.PLAIN, inf).displayed(formulas, [], "")
    return "\n".join(row for block in blocks if isinstance(block, Display) for row in plain_lines(block))


@budgeted
def for_sympy(node: Basic, printer: LatexPrinter, exponent: str | None = None) -> str:
    """A node of this package inside `sympy.latex`, bracketed wherever SymPy would misjudge how tightly it binds."""
    chosen = dict(printer._settings["symbol_names"])
    nested = printer._print_level > 1
    if nested and not isinstance(node, Wrapper):
        # The rest of the formula is SymPy's, and a symbol must look the same throughout.
        chosen = {symbol: printer._print(symbol) for symbol in free(node) if symbol.is_Symbol}
    box = Printer([node], chosen).show(node)
    binding = precedence(node)
    assumed = Rank.SUM if binding <= PRECEDENCE["Add"] else Rank.PRODUCT if binding <= PRECEDENCE["Mul"] else Rank.ATOM
    source = (box.at_least(assumed, Style.DISPLAY) if nested else box).set(Style.DISPLAY).source
    return source if exponent is None else f"{source}^{{{exponent}}}"
