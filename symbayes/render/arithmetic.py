"""The boxes of sums, products, fractions, scripts and roots."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from symbayes.render.boxes import MINUS, PLUS, THIN, Atom, Box, Call, Fence, Joint, Letter, Print, Rank, Row, Style
from symbayes.render.glyphs import lowered, raised

WIDEST_SLASHED = 24
WIDEST_SLASHED_INLINE = 90
_SPACED_BY_TEX = re.compile(r"\\(exp|log|max|min|sum|prod|int|left|operatorname)")
_ENDS_IN_RIGHT = re.compile(r"\\right\\?.$")
_TIMES = Atom(r"\times ", "× ", 13)


class Terms(Box):
    nameable = True

    def __init__(self, terms: Iterable[tuple[bool, Box]]) -> None:
        """Each term comes with whether it is subtracted."""
        self.negative, parts = zip(*terms, strict=True)
        super().__init__(*parts)

    def rank(self, style: Style) -> Rank:
        return Rank.SUM

    def pieces(self, style: Style) -> list[Box]:
        pieces: list[Box] = []
        small = self._small_fractions() if style is Style.DISPLAY else {}
        for negative, term in zip(self.negative, self.parts, strict=True):
            if pieces or negative:
                sign = MINUS if negative else PLUS
                pieces.append(Atom("-", "−") if not pieces else _tight(sign, style))
            pieces.append(small.get(term) or term.at_least(Rank.LOOP, style))
        return pieces

    def _small_fractions(self) -> dict[Box, Box]:
        """The ½ of x + ½, which would be the only tall thing in the sum."""
        tall = [term for term in self.parts if term.set(Style.DISPLAY).height]
        if len(tall) != 1 or len(self.parts) == 1:
            return {}
        shown = tall[0].set(Style.DISPLAY)
        if not re.fullmatch(r"\\frac\{\d\}\{\d\}", shown.source):
            return {}
        return {tall[0]: Atom(shown.source.replace("frac", "tfrac"), width=shown.width, height=1)}


def _tight(sign: Joint, style: Style) -> Atom:
    return Atom(sign.latex.strip(), width=7.8) if style is Style.SCRIPT else sign


class Factors(Box):
    def rank(self, style: Style) -> Rank:
        last = self._factors(style)[-1].rank(style)
        return last if last in (Rank.LOOP, Rank.QUOTIENT) else Rank.PRODUCT

    def _factors(self, style: Style) -> list[Box]:
        if style is Style.PLAIN:
            return [Atom("½") if x.set(style).source == "1/2" else x for x in self.parts]
        return [Stacked(*x.parts) if isinstance(x, Fraction) else x for x in self.parts]

    def pieces(self, style: Style) -> list[Box]:
        pieces: list[Box] = []
        for place, factor in enumerate(self._factors(style), 1):
            rank, last = factor.rank(style), place == len(self.parts)
            reaches = rank in (Rank.LOOP, Rank.QUOTIENT) and not last
            if rank is Rank.OPERATOR and not last:
                reaches = self.parts[place].rank(style) not in (Rank.LOOP, Rank.OPERATOR)
            shown = Fence(factor, grouping=True) if reaches or rank < Rank.LOOP else factor
            if pieces:
                pieces.append(Joint(_gap(pieces[-1], shown, style), 2, _TIMES))
            pieces.append(shown)
        return pieces


def _gap(left: Box, right: Box, style: Style) -> Atom:
    before, after = left.set(style).source, right.set(style).source
    if after[0].isdecimal() or (before.isdigit() and after.startswith(r"\frac")):
        return Atom(r" \cdot ", "·", 7.3)
    if style is Style.PLAIN:
        close = all(_is_compact(box) for box in (left, right)) and not (before[-1] == ")" and after[0] != "(")
        return Atom("" if close else " ")
    # TeX puts its own space round operators and \left ... \right.
    if _SPACED_BY_TEX.match(after) or _ENDS_IN_RIGHT.search(before):
        return Atom(" ", width=THIN)
    wide = any(isinstance(x, (Radical, Call, Row, Fraction)) for x in (left, right))
    is_word = after.startswith(("{}", r"\mathrm")) or before.startswith(r"\mathrm")
    if is_word or (wide and style is not Style.SCRIPT and not before.isdecimal()):
        return Atom(r"\, ", width=THIN)
    return Atom(" ", width=0)


def _is_compact(box: Box) -> bool:
    """Whether text can touch its neighbour: a number, one letter or a bracket, with no caret or word in sight."""
    text = box.set(Style.PLAIN).source
    core = box
    while isinstance(core, Scripts):
        core = core.parts[0]
    if isinstance(core, Fence) or text[0] == "(":
        return "^" not in text.rpartition(")")[2] and ")^" not in text
    return text.isdecimal() or text == "½" or (isinstance(core, (Letter, Atom)) and sum(map(_is_full_size, text)) == 1)


def _is_full_size(character: str) -> bool:
    return unicodedata.category(character) not in ("Mn", "Lm", "No") and character not in "⁻₊₋"


class Fraction(Box):
    nameable = True

    def _slashed(self, style: Style) -> bool:
        if style in (Style.NESTED, Style.INLINE):
            widest = WIDEST_SLASHED if style is Style.NESTED else WIDEST_SLASHED_INLINE
            return all(part.set(style).width <= widest for part in self.parts)
        return style is not Style.DISPLAY

    def rank(self, style: Style) -> Rank:
        return Rank.QUOTIENT if self._slashed(style) else Rank.POWER

    def pieces(self, style: Style) -> list[Box] | None:
        if not self._slashed(style):
            return None
        above, below = self.parts
        slash = Joint(Atom("/"), 2, Atom("/ ")) if style is Style.PLAIN else Atom("/")
        return [above.at_least(Rank.PRODUCT, style), slash, below.at_least(Rank.POWER, style)]

    def _set(self, style: Style) -> Print:
        if self._slashed(style):
            return super()._set(style)
        above, below = (part.set(style.nested) for part in self.parts)
        height = 2 if style is Style.DISPLAY else 1
        height *= style is not Style.SCRIPT or above.width + below.width > 12
        return Print(rf"\frac{{{above.source}}}{{{below.source}}}", max(above.width, below.width) + 2.4, height)


class Stacked(Fraction):
    """A fraction among other factors, where a slash would need brackets."""

    def _slashed(self, style: Style) -> bool:
        return False


EMPTY = Atom("")


class Scripts(Box):
    """Scripts(base, subscript, superscript); either script may be EMPTY."""

    def rank(self, style: Style) -> Rank:
        return Rank.ATOM if self.parts[2] is EMPTY else Rank.POWER

    def pieces(self, style: Style) -> list[Box]:
        base, below, above = self.parts
        inner = base.form if isinstance(base, Letter) else base
        while isinstance(inner, Scripts) and inner.parts[2] is EMPTY:
            base, own = inner.parts[:2]
            below = own if below is EMPTY else Row(own, Atom(","), below)
            inner = base.form if isinstance(base, Letter) else base
        if isinstance(inner, Scripts) and inner.parts[1] is EMPTY:
            inside, outer = (part.set(Style.PLAIN).source for part in (inner.parts[2], above))
            if above is EMPTY:
                base, above = inner.parts[0], inner.parts[2]
            elif inside == "2" and outer.isdecimal() and isinstance(base, Letter):
                base, above = inner.parts[0], Atom(str(2 * int(outer)))  # (σ²)² is σ⁴
            elif below is not EMPTY:
                base, below = Scripts(inner.parts[0], below, inner.parts[2]), EMPTY  # (σₖ²)ᵃ
        low, high = below.set(style.script), above.set(style.script)
        if style is Style.PLAIN:
            marks = Atom(lowered(low.source) + raised(high.source))
        else:
            source = "".join(f"{mark}{{{x.source}}}" for mark, x in (("_", low), ("^", high)) if x.source)
            marks = Atom(source, width=max(low.width, high.width) + 0.6)
        marks.parts = (below, above)
        return [base.at_least(Rank.ATOM, style), marks]


def subscript(base: Box, below: Box) -> Scripts:
    return Scripts(base, below, EMPTY)


def superscript(base: Box, above: Box) -> Scripts:
    return Scripts(base, EMPTY, above)


def root(body: Box) -> Box:
    """σ for the root of a name that is printed as σ²."""
    letter, below = (body.parts[:2]) if isinstance(body, Scripts) and body.parts[2] is EMPTY else (body, EMPTY)
    form = letter.form if isinstance(letter, Letter) else None
    if not (isinstance(form, Scripts) and form.parts[2].set(Style.PLAIN).source == "2"):
        return Radical(body)
    plain = Letter(form.parts[0], letter.vary)  # type: ignore[attr-defined]
    plain.letters = letter.letters
    return plain if below is EMPTY else subscript(plain, below)


class Radical(Box):
    def rank(self, style: Style) -> Rank:
        return Rank.POWER

    def pieces(self, style: Style) -> list[Box] | None:
        return [Atom("√"), self.parts[0].at_least(Rank.ATOM, style)] if style is Style.PLAIN else None

    def _set(self, style: Style) -> Print:
        if style is Style.PLAIN:
            return super()._set(style)
        body = self.parts[0].set(style)
        return Print(rf"\sqrt{{{body.source}}}", body.width + 10, body.height)
