"""Sums of products of arrays, two factors at a time, so that the whole product is never formed."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

from symbayes.render.code.sweeps.terms import PRODUCT, Array, Axes, Axis, Terms, aligned, common_axes, volume

_LONG_LETTERS, _SHORT_LETTERS = "ijtuvw", "kpqrsabcdefgh"


def contracted(terms: Terms, factors: list[Array], summed: Iterable[Axis]) -> Array:
    """Greedily, the cheapest pair first. A pair of constants is free, since it is computed once."""
    gone, factors = set(summed), list(factors)

    def kept(*places: int) -> set[Axis]:
        own = {axis for place in places for axis in factors[place].axes}
        others = {axis for place, factor in enumerate(factors) if place not in places for axis in factor.axes}
        return own - (gone - others)

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        first, second = (factors[place] for place in pair)
        size, is_constant = volume(kept(*pair)), not (first.term.depth or second.term.depth)
        is_outer = bool(first.axes and second.axes) and set(first.axes).isdisjoint(second.axes)
        is_free = is_constant and size <= max(volume(first.axes), volume(second.axes))
        return is_outer, 0 if is_free else volume({*first.axes, *second.axes}), size

    factors = [_totalled(terms, factor, kept(place)) for place, factor in enumerate(factors)]
    while len(factors) > 1:
        pair = min(combinations(range(len(factors)), 2), key=cost)
        product = _paired(terms, factors[pair[0]], factors[pair[1]], kept(*pair))
        factors = [product, *(factor for place, factor in enumerate(factors) if place not in pair)]
    return factors[0]


def _totalled(terms: Terms, array: Array, kept: set[Axis]) -> Array:
    places = tuple(place for place, axis in enumerate(array.axes) if axis not in kept)
    if not places:
        return array
    which = "" if not kept else f"axis={places[0] if len(places) == 1 else places}"
    return Array(terms(f"{{0:4}}.sum({which})", array.term), tuple(axis for axis in array.axes if axis in kept))


def _paired(terms: Terms, first: Array, second: Array, kept: set[Axis]) -> Array:
    shared = [axis for axis in first.axes if axis in second.axes]
    if kept.issuperset(shared):
        axes = common_axes([first, second])
        parts = (aligned(terms, each, axes) for each in (first, second))
        return Array(terms("{0:2} * {1:3}", *parts, binding=PRODUCT), axes)
    axes = tuple(sorted(kept))
    # One order for the pair, so that the same product is the same term wherever it arises.
    first, second = sorted((first, second), key=lambda each: [axis for axis in axes if axis not in each.axes][::-1])[
        ::-1
    ]
    left, right = (tuple(axis for axis in each.axes if axis not in shared) for each in (first, second))
    if len(shared) == 1 and len(left) <= 1 and len(right) <= 1:
        sides = (aligned(terms, first, (*left, *shared)), aligned(terms, second, (*shared, *right)))
        return Array(terms("{0:2} @ {1:3}", *sides, binding=PRODUCT), (*left, *right))
    short, long = iter(_SHORT_LETTERS), iter(_LONG_LETTERS)
    letters = {axis: next(long if axis.is_long else short) for axis in sorted({*first.axes, *second.axes})}

    def spelt(own: Axes) -> str:
        return "".join(letters[axis] for axis in own)

    through_blas = ", optimize=True" * bool(left and right)
    call = f'np.einsum("{spelt(first.axes)},{spelt(second.axes)}->{spelt(axes)}", {{0}}, {{1}}{through_blas})'
    return Array(terms(call, first.term, second.term), axes)
