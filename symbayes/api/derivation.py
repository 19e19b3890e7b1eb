"""`Derivation`: worked steps that print themselves and can be checked."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from symbayes.budget import budgeted_methods
from symbayes.calculus.steps import Step
from symbayes.check.claims import Claim
from symbayes.check.verification import Verification, verify
from symbayes.explain.shorthand import OwnNames
from symbayes.render import writers
from symbayes.render.boxes import Style
from symbayes.render.document import Composer, Section
from symbayes.render.editing import printer_for, shortened, with_names
from symbayes.render.formulas import checked_width
from symbayes.render.printer import Printer

ARTICLE_WIDTH = 345
"""The points in a line of a plain 10 pt article."""
TEXT_WIDTH, NARROWEST_TEXT = 100, 40
_MARGIN, _NUMBER, _TEXT_INDENT = 10, 22, 7
Symbols = Mapping[Any, str]


@budgeted_methods
class Derivation:
    """A title and its steps.

    Wherever they are options, `symbols` maps names to the LaTeX that stands for them, `brief` leaves out the
    intermediate steps, and `numbered` numbers the equations.
    """

    def __init__(self, title: str, steps: Iterable[Step], claims: Callable[[], Iterable[Claim | str]] = tuple) -> None:
        """`claims` gives the answers that the steps lead to, or text for one that it cannot. Only `verify` asks."""
        self.title, self.steps, self._claims = title, tuple(steps), claims
        self._names: OwnNames = {}

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, place: int) -> Step:
        return self.steps[place]

    def verify(self) -> Verification:
        """Check every step, and the answer itself, by routes of their own. A failure raises a `VerificationError`.

        >>> bool(sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").derive("p").verify())
        True
        """
        from symbayes.check.results import verify_result  # which needs SciPy, and so is slow to load

        return verify(self.steps, map(verify_result, self._claims()))

    def named(self, names: OwnNames) -> Self:
        """The same derivation, printed with these names for expressions, each given as text or as SymPy.

        >>> import symbayes as sb
        >>> steps = sb.Model("mu ~ Normal(m, var=t); x ~ Normal(mu, var=v); observe x").derive()
        >>> "w = t + v" in steps.named({"w": "v + t"}).text()
        True
        """
        other = copy.copy(self)
        other._names = {**self._names, **names}
        with_names(self.steps, other._names)  # so that a bad name is refused here
        return other

    def latex(
        self,
        symbols: Symbols | None = None,
        *,
        brief: bool = False,
        numbered: bool = False,
        label: str | None = None,
        standalone: bool = False,
        width: float = ARTICLE_WIDTH,
    ) -> str:
        """A fragment that needs only amsmath and amssymb or, if `standalone`, a whole document.

        With a `label`, the equations are numbered and labelled `label:1`, `label:2` and so on. `width` is the
        length of a line in points.

        >>> coin = sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x")
        >>> "documentclass" in coin.derive("p").latex(standalone=True)
        True
        """
        numbered = numbered or label is not None
        sections = self._sections(Style.DISPLAY, checked_width(width) - _MARGIN - _NUMBER * numbered, symbols, brief)
        fragment = writers.as_latex(self.title, sections, numbered, label)
        return writers.as_document(fragment) if standalone else fragment

    def markdown(
        self,
        symbols: Symbols | None = None,
        *,
        brief: bool = False,
        numbered: bool = False,
        width: float = ARTICLE_WIDTH,
    ) -> str:
        """Markdown whose maths, between `$` signs, renders under KaTeX and MathJax.

        >>> sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").derive("p").markdown().startswith("#")
        True
        """
        sections = self._sections(Style.DISPLAY, checked_width(width), symbols, brief)
        return writers.as_markdown(self.title, sections, numbered)

    def text(self, *, brief: bool = False, numbered: bool = False, width: int = TEXT_WIDTH) -> str:
        """Unicode text, in lines of `width` characters.

        >>> "Beta(x + 1, 2 − x)" in sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").derive("p").text()
        True
        """
        room = checked_width(width, NARROWEST_TEXT) - _TEXT_INDENT * (1 + numbered)
        return writers.as_text(self.title, self._sections(Style.PLAIN, room, None, brief), numbered, width)

    def to_json(self, symbols: Symbols | None = None, *, brief: bool = False) -> str:
        """The steps as JSON, with every formula whole, as LaTeX and as text.

        >>> import json
        >>> sorted(json.loads(sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").derive("p").to_json()))
        ['steps', 'title']
        """
        printer, steps = self._printed(symbols, brief)
        record = {"title": self.title, "steps": [writers.as_record(step, printer) for step in steps]}
        return json.dumps(record, ensure_ascii=False, indent=2)

    def pdf(self, path: str | PathLike[str], symbols: Symbols | None = None, **options: Any) -> Path:
        """Write a PDF with pdflatex, and return its path. The options are those of `latex`.

        >>> sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").derive("p").pdf("coin.pdf")  # doctest: +SKIP
        """
        writers.write_pdf(self.latex(symbols, standalone=True, **options), Path(path))
        return Path(path)

    def _sections(self, style: Style, width: float, symbols: Symbols | None, brief: bool) -> list[Section]:
        printer, steps = self._printed(symbols, brief)
        return list(map(Composer(printer, style, width).section, steps))

    def _printed(self, symbols: Symbols | None, brief: bool) -> tuple[Printer, tuple[Step, ...]]:
        steps = with_names(self.steps, self._names)
        return printer_for(steps, symbols), shortened(steps) if brief else steps

    def __repr__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        """It has no `_repr_latex_`: VS Code would prefer that, and show it as raw TeX."""
        return self.markdown()
