"""Prose, numbers and formulas in the handbook's three formats.

Prose holds its maths between `$` signs, in Unicode: "$σ² ≤ θ₀$" reads well in a script and in a terminal, and is
translated here for LaTeX and Markdown. Words between `*` signs are in italics.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import symbayes as sb

_COMMANDS = "le ge ne approx sim propto to pm times infty cup dots sum varepsilon lambda"
SIGNS = {sign: f"\\{name} " for sign, name in zip("≤≥≠≈∼∝→±×∞∪…∑ελ", _COMMANDS.split(), strict=True)}
SIGNS |= {"−": "-", "𝒩": r"\mathcal{N}", "½": r"{\frac{1}{2}}", "{": r"\{", "}": r"\}", "%": r"\%"}
_SCRIPTS = {"_": "₀₁₂₃₄₅₆₇₈₉ᵢⱼₙₚₜ₋", "^": "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"}
_ACCENTS = {"\u0304": "bar", "\u0302": "hat"}


class Forms(NamedTuple):
    """One thing, written three ways."""

    text: str
    markdown: str
    latex: str


@dataclass(frozen=True)
class Printed:
    """A computed value, and the figure that the source prints for it."""

    value: Any
    figure: Any

    @property
    def differs(self) -> bool:
        """Whether the value, rounded to the printed places, is not what is printed."""
        if isinstance(self.value, list):
            return any(Printed(*pair).differs for pair in zip(self.value, self.figure, strict=True))
        return Decimal(f"{self.value:.{len(self.figure.partition('.')[2])}f}") != Decimal(self.figure)


def _character(character: str) -> str:
    _, *greek = unicodedata.name(character).split("GREEK ")
    if character in SIGNS or not greek:
        return SIGNS.get(character, character)
    size, _, name = greek[0].split()
    return f"\\{name.capitalize() if size == 'CAPITAL' else name.lower()} "


def tex(maths: str) -> str:
    """Unicode maths as LaTeX."""
    source = "".join(map(_character, maths.replace(" | ", "∣"))).replace("∣", r" \mid ")
    for mark, small in _SCRIPTS.items():
        source = re.sub(
            f" ?([{small}]+)", lambda run, m=mark: f"{m}{{{unicodedata.normalize('NFKC', run[1])}}}", source
        )
    for accent, command in _ACCENTS.items():
        source = re.sub(rf"(\\[a-zA-Z]+ |\w){accent}", rf"\\{command}{{\1}}", source)
    source = re.sub(r"√\(([^()]*)\)|√(\w+)", r"\\sqrt{\1\2}", source)
    source = re.sub(r"\b(E|P|Var|SD|Cov|logit)(?=\()", r"\\operatorname{\1}", source)
    return re.sub(r"\b(log|exp|max|min)\b", r"\\\1 ", source).replace("−", "-").strip()


def prose(text: str) -> Forms:
    parts = re.sub(r"\s+", " ", text).split("$")

    def written(plain: Any, maths: Any) -> str:
        return "".join(maths(tex(part)) if place % 2 else plain(part) for place, part in enumerate(parts))

    def for_latex(words: str) -> str:
        escaped = re.sub(r"([%&#_])", r"\\\1", words).replace("–", "--").replace("“", "``").replace("”", "''")
        return re.sub(r"\*(.+?)\*", r"\\emph{\1}", escaped)

    return Forms("".join(parts).replace("*", ""), written(str, sb.markdown), written(for_latex, "${}$".format))


def numeral(value: Any, style: str) -> str:
    """A number, an interval or a union of intervals as Unicode maths. `style` is a format such as ".4f"."""
    if isinstance(value, list):
        parts = [numeral(part, style) for part in value]
        return " ∪ ".join(parts) if isinstance(value[0], list) else f"({', '.join(parts)})"
    if value == float("inf"):
        return "∞"
    if style.startswith("#") and isinstance(value, sb.Value) and float(f"{value:.3g}") == float(value):
        style = "g"  # 3/4 needs no padding.
    digits, _, power = (format(float(value), style) if isinstance(value, sb.Value) else str(value)).partition("e")
    raised = str(int(power or 0)).translate(str.maketrans("0123456789-", _SCRIPTS["^"]))
    return digits.replace("-", "−") + f" × 10{raised}" * bool(power)


def inline(item: Any, style: str = ".5g", size: str = "") -> Forms:
    """Prose, a number, a formula or a law. A printed figure that is wrong follows the true one, in square brackets."""
    if isinstance(item, str):
        return prose(item)
    if isinstance(item, Printed):
        wrong = f" [${numeral(item.figure, style='')}$]" if item.differs else ""
        return prose(f"${numeral(item.value, style)}${wrong}")
    if isinstance(item, (sb.Value, int, list)):
        return prose(f"${numeral(item, style)}$")
    source = size + sb.latex(item)
    return Forms(sb.text(item), sb.markdown(source), f"${source}$")


def line(items: Iterable[Any], style: str = ".5g", size: str = "") -> Forms:
    """Prose, numbers and formulas, one after another."""
    return Forms(*map("".join, zip(*(inline(item, style, size) for item in items), strict=True)))
