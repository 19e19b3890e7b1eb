"""How a symbol's name is printed, and how different symbols are kept apart."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from sympy import Basic, Dummy, MatrixSymbol, Symbol, pi

from symbayes.errors import ModelError
from symbayes.render.arithmetic import subscript, superscript
from symbayes.render.boxes import Atom, Box, Fence, Letter, Loop, Row, Style, listed
from symbayes.render.glyphs import COMMANDS, GREEK, in_maths, width_of
from symbayes.special import Element, Member, Stack, free, nodes

_STEMS = GREEK | {"lam": "λ", "eps": "ε", "sig": "σ", "ell": "ℓ"}
_ACCENTS = {"bar": "\u0304", "hat": "\u0302", "tilde": "\u0303"}
_SUFFIXES = ("new", "obs", "rep", "max", "min", "star")
_SCALES = "στλω"
"""The letters of scales, after which a 2 is a square."""
_INDICES = "kjlrh"
_STEM = "|".join([*sorted(_STEMS, key=len, reverse=True), "[A-Za-z]", *_STEMS.values()])
_NAME = re.compile(
    rf"(?P<stem>{_STEM})(?:_?(?P<accent>{'|'.join(_ACCENTS)}))?"
    rf"(?:(?P<digits>[0-9]+)|_?(?P<suffix>{'|'.join(_SUFFIXES)}))?(?:_(?P<index>[0-9]+|{_STEM}|(?<=[Ss]_)[A-Za-z]{{2}}))?"
)
_LATE_ACCENT = re.compile(rf"([0-9]+)({'|'.join(_ACCENTS)})$")
"""`tau2hat` is read as `tauhat2`."""
_OWN = re.compile(r"(\w+)(?:\^-([^#]+))?#\w*")
"""A name that a derivation gives: `n^-i#dk` is n with the superscript −i, told from another n by its indices."""
_MEMBER = re.compile(r"(\w+)\[([\w, ]+)\]")


def _letter(character: str, bold: bool, accents: list[str]) -> Atom:
    latex = COMMANDS.get(character, character)
    if bold:
        latex = rf"\mathbf{{{latex}}}" if character.isascii() else rf"\boldsymbol{{{latex}}}"
    for accent in accents:
        latex, character = rf"\{accent}{{{latex}}}", character + _ACCENTS[accent]
    return Atom(latex, character, width_of(character) * (1.2 if bold else 1))


def upright(text: str, bold: bool = False) -> Atom:
    latex = rf"\{'mathbf' if bold else 'mathrm'}{{{in_maths(text)}}}"
    return Atom(latex, text, sum(width_of(c) if c.isascii() or c in COMMANDS else 45 for c in text) * (1 + bold / 6))


def spelt(name: str, bold: bool = False, accent: str | None = None, others: Collection[str] = ()) -> Box:
    """A name as a person writes it. `others` are the names beside it: `sigma2` is σ² unless there is a `sigma1`."""
    if own := _OWN.fullmatch(name):
        letter = spelt(own[1], bold, accent)
        mark = Row(Atom("-", "−"), *map(spelt, (own[2] or "i").split(",")))
        # A bare −1 would read as an inverse.
        return superscript(letter, Fence(mark) if own[2].isdigit() else mark) if own[2] else letter
    if member := _MEMBER.fullmatch(name):
        indices = listed((spelt(index.strip() or "?") for index in member[2].split(",")), Atom(","))
        return subscript(spelt(member[1], bold, accent, others), indices)
    if name.isascii() and name.isdigit():
        return Atom(name)
    parts = _NAME.fullmatch(name) or _NAME.fullmatch(_LATE_ACCENT.sub(r"\2\1", name))
    if parts is None:
        plain = upright(name, bold)
        return Atom(rf"\overline{{{plain.latex}}}", f"mean({name})", plain.width) if accent else plain
    stem, digits, suffix = parts["stem"], parts["digits"], parts["suffix"]
    box: Box = _letter(_STEMS.get(stem, stem), bold, [mark for mark in (parts["accent"], accent) if mark])
    squared = digits == "2" and _STEMS.get(stem, stem) in _SCALES and not {f"{stem}1", f"{stem}3", stem} & set(others)
    marks: list[Box] = [Atom(digits)] if digits and not squared else []
    marks += [Atom(upright(suffix).latex, suffix)] if suffix and suffix != "star" else []
    if index := parts["index"]:
        marks.append(Atom(index) if index.isascii() and index not in _STEMS else spelt(index))
    if marks:
        box = subscript(box, listed(marks, Atom(",")))
    return superscript(box, Atom("2" if squared else "*")) if squared or suffix == "star" else box


def key_of(symbol: Basic) -> Any:
    """Symbols of one name are one symbol, as they are to `sb.evaluate`; a Dummy is only itself."""
    return symbol if isinstance(symbol, Dummy) else symbol.name


def _bound(node: Basic) -> tuple[Basic, ...]:
    variables = node.variables if hasattr(node, "limits") else getattr(node, "bound_symbols", ())
    return tuple(x for x in variables if isinstance(x, (Symbol, MatrixSymbol)))


def _reindexed(box: Box, old: Box, new: Box, inside: bool = False) -> Box:
    """The box with another letter in each loop over the old one."""
    if box is old:
        return new if inside else old
    if old not in box.summed and not (inside and old in box.letters):
        return box
    binds = isinstance(box, Loop) and old in box.binds
    changed = box.with_parts(_reindexed(part, old, new, inside or binds) for part in box.parts)
    if binds:
        changed.binds, changed.summed = frozenset([new]), changed.summed - {old} | {new}
    return changed


class Names:
    """The letter of every symbol in some expressions. Two that can be seen together never share one."""

    def __init__(self, expressions: Iterable[Basic], chosen: Mapping[Any, str], varying: Collection[str] = ()) -> None:
        if strays := [name for name, latex in chosen.items() if not (isinstance(latex, str) and latex.strip())]:
            raise ModelError(f"the LaTeX for the symbol {strays[0]} must be a string that is not empty")
        self.chosen = {str(name): latex for name, latex in chosen.items()}
        symbols: dict[Any, Basic] = {}
        unbound: set[Any] = set()
        bound: set[Any] = set()
        rivals: dict[Any, set[Any]] = defaultdict(set)
        reserved: set[str] = set()
        self.sequences: set[Basic] = set()
        for expression in expressions:
            unbound.update(map(key_of, free(expression)))
            for node in nodes(expression):
                if isinstance(node, (Element, Member)):
                    self.sequences.add(node.base)
                if node is pi:
                    reserved.add("π")
                if isinstance(node, (Symbol, MatrixSymbol)):
                    symbols.setdefault(key_of(node), node)
                # A sum inside the entries of a vector does not take the letter that runs over them.
                binders = nodes(node) if isinstance(node, Stack) else [node]
                near = [x for binder in binders for x in _bound(binder)]
                for variable in map(key_of, _bound(node)):
                    bound.add(variable)
                    for other in {key_of(x) for part in node.args for x in (*free(part), *near)} - {variable}:
                        rivals[variable].add(other)
                        rivals[other].add(variable)
        self.written = {symbol.name for symbol in symbols.values()}
        self.letters: dict[tuple[Any, bool], Letter] = {}
        self._indices: dict[str, Letter] = {}
        self.traits = {
            key: (key in bound or symbol.name in varying, bool(getattr(symbol, "is_integer", False)))
            for key, symbol in symbols.items()
        }
        self._assign(symbols, rivals, {key for key in symbols if key in unbound or isinstance(key, str)}, reserved)

    def _assign(
        self, symbols: dict[Any, Basic], rivals: dict[Any, set[Any]], everywhere: set[Any], shared: set[str]
    ) -> None:
        def priority(key: Any) -> tuple[Any, ...]:
            name = symbols[key].name
            return (
                name not in self.chosen,
                key not in everywhere,
                getattr(key, "dummy_index", 0),
                name not in GREEK,
                name,
            )

        self.forms: dict[Any, tuple[str, int]] = {}
        shown: dict[Any, set[str]] = {}
        for key in sorted(symbols, key=priority):
            taken = shared.union(*(shown.get(other, ()) for other in rivals[key]))
            for form in self._options(symbols[key], key in everywhere):
                box = self._form(*form, own=not isinstance(key, Dummy))
                looks = {box.set(style).source for style in (Style.DISPLAY, Style.PLAIN)}
                looks = set() if "#" in form[0] else looks
                if not looks & taken or (key in self.chosen):
                    self.forms[key], shown[key] = form, looks
                    shared |= looks if key in everywhere else set()
                    break
        self.taken = set().union(*shown.values())

    @staticmethod
    def _options(symbol: Basic, everywhere: bool) -> Iterator[tuple[str, int]]:
        """Spellings in order of preference, each with its number of primes."""
        # A sum over the values of a label zᵢ runs over a plain index.
        if everywhere or not (symbol.is_integer and _MEMBER.fullmatch(symbol.name)):
            yield symbol.name, 0
        if not everywhere:
            yield from ((letter, 0) for letter in (_INDICES if symbol.is_integer else "tuvswz"))
        yield from ((symbol.name, primes) for primes in count(1))

    def _form(self, name: str, primes: int, own: bool, bold: bool = False, accent: str | None = None) -> Box:
        box = spelt(name, bold, accent, self.written)
        if own and name in self.chosen:
            latex = self.chosen[name]
            glyphs = re.sub(r"\\(math|text|bold|operator)[a-z]*|[{}^_ ]", "", latex)
            latex = rf"\bar{{{latex}}}" if accent else f"{{{latex}}}" if re.search(r"[_^']", latex) else latex
            return Atom(latex, box.set(Style.PLAIN).source, 7.5 * len(re.sub(r"\\[a-zA-Z]+", "x", glyphs)))
        if primes:
            inner = box.set(Style.DISPLAY)
            text = box.set(Style.PLAIN).source + "′" * primes
            return Atom("{" + inner.source + "'" * primes + "}", text, inner.width + 3 * primes)
        return box

    def share(self, symbol: Basic, other: Basic) -> None:
        """The other symbol is printed as this one is."""
        if key_of(other) not in self.chosen:
            self.forms[key_of(other)] = self.forms[key_of(symbol)]

    def letter(self, symbol: Basic, bold: bool = False) -> Letter:
        key = key_of(symbol)
        if (key, bold) not in self.letters:
            self.letters[key, bold] = Letter(
                self._form(*self.forms[key], isinstance(key, str), bold), *self.traits[key]
            )
        return self.letters[key, bold]

    def unshadowed(self, box: Box) -> Box:
        """σⱼ Σₖ yₖ, where the expression uses j both as a member's index and as the sum's."""
        for index in (letter for letter in box.letters if letter in box.summed) if box.summed else ():
            names = (f"{letter}{k or ''}" for k in count() for letter in _INDICES)
            spare = (self._index(name) for name in names if spelt(name).set(Style.PLAIN).source not in self.taken)
            box = _reindexed(box, index, next(letter for letter in spare if letter not in box.summed))
        return box

    def _index(self, name: str) -> Letter:
        return self._indices.setdefault(name, Letter(spelt(name), vary=True, index=True))

    def barred(self, symbol: Basic, bold: bool) -> Box | None:
        """x̄, unless that is another symbol's look."""
        key = key_of(symbol)
        box = self._form(*self.forms[key], isinstance(key, str), bold, "bar")
        return None if box.set(Style.PLAIN).source in self.taken else box

    def spare(self, preferred: str, bold: bool = False, keep: bool = False) -> Box:
        """The first of these letters that nothing else uses. With `keep`, it is then in use."""
        options = (spelt(f"{letter}{k or ''}", bold) for k in count() for letter in preferred)
        box = next(box for box in options if box.set(Style.PLAIN).source not in self.taken)
        if keep:
            self.taken.add(box.set(Style.PLAIN).source)
        return box
