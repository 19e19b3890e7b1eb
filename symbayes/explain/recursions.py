"""The recurrences in an answer about a chain, written with one named sequence for each of their entries."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Basic, S, Tuple

from symbayes.calculus.steps import Equation
from symbayes.check.declared import swapped
from symbayes.special import Element, Fold, Plate, free, nodes, replace
from symbayes.special.sequences import Recurrence

_ROLES = {
    "P": "the variance of a state given the data so far",
    "m": "the mean of a state given the data so far",
    "L": "the logarithms of the factors by which the data shrink that variance",
    "Q": "the squared errors of prediction, each over its variance",
    "J": "the precision that the later data put on a state, counting back from the end",
    "h": "that precision times the value that they point to",
    "e": "the mean of the weighted sum of the states so far",
    "C": "the covariance of that sum with the latest state",
    "V": "the covariance of the weighted sums so far",
    "alpha": "the density of the data so far, jointly with each value of the state",
}
_OTHER_LETTERS = {
    "m": ("mu", "a", "b", "c"),
    "P": ("V", "v"),
    "h": ("g", "eta"),
    "Q": ("R", "U", "W"),
    "J": ("K",),
    "alpha": ("beta", "gamma", "kappa"),
}


class Recursions:
    """`symbol(name, **traits)` gives an unused symbol, and `index(name)` one at which equations are checked."""

    def __init__(self, symbol: Callable[..., Basic], index: Callable[[str], Basic]) -> None:
        self.symbol, self.index = symbol, index
        self.meanings: dict[Basic, Basic] = {}
        self.unsaid: list[Equation] = []
        self.roles: list[tuple[Basic, str]] = []
        """What each sequence among the unsaid equations is."""
        self.length: Basic | None = None
        """Of the chain in hand."""
        self._roles = dict(_ROLES)
        self._letters: dict[Basic, Basic] = {}

    def taken_over(self) -> dict[Basic, Basic]:
        """The meanings so far. The caller gives the equations of the sequences that are still unsaid."""
        self.unsaid, self.roles = [], []
        return self.meanings

    def short(self, fold: Fold) -> Basic:
        """Its result, in the last members of the sequences."""
        result, state, start, step, (clock, first, last) = fold.args
        starts, steps = (dict(zip(state, values, strict=True)) for values in (start, step))
        letters, new = {}, []
        for entry in state:
            key = Tuple(entry, *(Tuple(starts[e], steps[e]) for e in state if e in _needed(entry, steps)))
            if key not in self._letters:
                self._letters[key] = self.symbol(_stem(entry), *_OTHER_LETTERS.get(_stem(entry), ()))
                new.append(entry)
            letters[entry] = self._letters[key]

        def member(entry: Basic, time: Basic, *place: Basic) -> Basic:
            node, value = Element(letters[entry], time, *place), Element(entry, *place) if place else entry
            self.meanings[node] = Fold(value, state, start, step, (clock, first, time))
            return node

        def at(value: Basic, time: Basic) -> Basic:
            places = {n: member(n.base, time, *n.indices) for n in nodes(value) if _is_entry(n, letters)}
            return swapped(value, places | {e: member(e, time) for e in letters if not e.is_Matrix})

        for entry in new:
            t, before, after = self.index(clock.name), starts[entry], steps[entry]
            plates: tuple[Plate, ...] = ()
            if entry.is_Matrix:
                plates = (Plate(self.index("k"), *after.plate[1:]),)
                before, after = (replace(v.body, {v.plate.variable: plates[0].variable}) for v in (before, after))
            place = [plate.variable for plate in plates]
            then = at(replace(after, {clock: t}), t - 1)
            self.unsaid.append(Equation.of(member(entry, first - 1, *place), before, plates=plates))
            span = Plate(t, first, last if self.length is None else self.length + first - 2)
            self.unsaid.append(Equation.of(member(entry, t, *place), then, plates=(span, *plates)))
            role = None if isinstance(fold, Recurrence) else self._roles.pop(_stem(entry), None)
            self.roles += [(member(entry, t, *place), role)] if role else []
        return at(result, S(last))


def _stem(entry: Basic) -> str:
    return entry.name.partition("_")[0].rstrip("'")


def _is_entry(node: Basic, entries: dict[Basic, Basic]) -> bool:
    return isinstance(node, Element) and node.base in entries


def _needed(entry: Basic, steps: dict[Basic, Basic]) -> set[Basic]:
    """The entries that this one is computed from, itself included."""
    found = {entry}
    while more := free(Tuple(*(steps[each] for each in found))) & steps.keys() - found:
        found |= more
    return found
