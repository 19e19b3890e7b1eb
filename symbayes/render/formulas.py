"""One expression or law as LaTeX or as text."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import Any

import sympy
from sympy import Basic, MatrixBase, Tuple
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE, precedence

from symbayes.budget import budgeted
from symbayes.calculus.steps import Given, Name
from symbayes.errors import ModelError
from symbayes.explain.shorthand import OwnNames, Shorthand
from symbayes.families import Distribution
from symbayes.render.boxes import Rank, Style
from symbayes.render.document import Composer, Display
from symbayes.render.laws import expressions_in
from symbayes.render.layout import Formula
from symbayes.render.printer import Printer
from symbayes.render.writers import aligned, plain_lines
from symbayes.special import formula, free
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


def _formulas(
    thing: Any, symbols: Mapping[Any, str] | None, own: OwnNames | None
) -> tuple[Printer, list[Formula], list[Name]]:
    """A joint law is one formula for each of its factors."""
    is_joint = getattr(thing, "family", None) == "Joint"
    nodes, things = (list(thing.factors), list(thing.factors.values())) if is_joint else ([], [_printable(thing)])
    things, names = _with_names(things, own)
    printer = Printer([nodes, things, [[name.symbol, name.value] for name in names]], symbols)
    shown = list(map(printer.show, things))
    heads = [printer.show(Given(node, *nodes[:place])) for place, node in enumerate(nodes)]
    laws = [Formula(head, (("~", law),)) for head, law in zip(heads, shown, strict=False)]
    return printer, laws or [Formula(shown[0])], names


def _with_names(things: list[Any], own: OwnNames | None) -> tuple[list[Any], list[Name]]:
    """Unless names are asked for, only a law gets the customary ones, and only if one of them repeats."""
    if own is None and not isinstance(things[0], Distribution):
        return things, []
    things = [formula(thing) if isinstance(thing, Wrapper) else thing for thing in things]
    short = Shorthand(expressions_in(things), own or {})
    short.name_covariances()
    written = short(things) if short.names else things
    parts = Tuple(*expressions_in(written))
    names = short.needed(parts)
    short.require_own_among(names)
    repeats = (parts.count(getattr(name.symbol, "base", name.symbol)) for name in names)
    return (written, names) if own is not None or max(repeats, default=0) > 1 else (things, [])


@budgeted
def latex(
    thing: Any, symbols: Mapping[Any, str] | None = None, *, width: float | None = None, names: OwnNames | None = None
) -> str:
    r"""The LaTeX of an expression or a law, without `$` signs. It needs only amsmath and amssymb.

    `symbols` maps names to the LaTeX that stands for them. With a `width` in points (345 in a plain article), a long
    formula breaks into aligned lines, and parts that repeat or cannot break are named beneath it. `names` maps
    new names to expressions, as text or SymPy; with it, even if it is empty, nₖ, x̄ₖ, β̂ and R² are named too.

    >>> print(sb.latex(sb.Model("y ~ Gamma(alpha, rate=beta)").query("E(y)")))
    \frac{\alpha}{\beta}
    """
    printer, formulas, defined = _formulas(thing, symbols, names)
    if width is None and len(formulas) == 1 and not (formulas[0].run or defined):
        return formulas[0].left.set(Style.DISPLAY).source
    composer = Composer(printer, Style.DISPLAY, checked_width(inf if width is None else width))
    blocks = composer.displayed(formulas, list(map(composer.definition, defined)), "")
    rows = [aligned(block) if isinstance(block, Display) else rf"\text{{{block[0]}}}" for block in blocks]
    return rows[0] if len(rows) == 1 else "\\begin{gathered}\n{}" + " \\\\\n{}".join(rows) + "\n\\end{gathered}"


@budgeted
def text(thing: Any, *, names: OwnNames | None = None) -> str:
    """An expression or a law as Unicode text. `names` are as for `latex`.

    >>> sb.text(sb.Model("y ~ Gamma(alpha, rate=beta)").query("Var(y)"))
    'α/β²'
    """
    printer, formulas, defined = _formulas(thing, None, names)
    composer = Composer(printer, Style.PLAIN, inf)
    blocks = composer.displayed(formulas, list(map(composer.definition, defined)), "")
    return "\n".join(
        row for block in blocks for row in (plain_lines(block) if isinstance(block, Display) else map(str, block))
    )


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
