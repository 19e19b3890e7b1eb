"""A formula at general indices as operations on whole arrays."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce, singledispatchmethod
from itertools import count

import sympy
from sympy import And, Basic, Eq, Expr, Mul, S, Tuple
from sympy.core.relational import Relational

from symbayes import special
from symbayes.lowering import nodes
from symbayes.lowering.definitions import definition
from symbayes.lowering.entries import OF_ENTRIES
from symbayes.render.code.functions import FUNCTIONS
from symbayes.render.code.sweeps.entries import Call, Grouped, LogSizes, entries_of
from symbayes.render.code.sweeps.terms import (
    ATOM,
    LOOSE,
    POWER,
    PRODUCT,
    SUM,
    Array,
    Axes,
    Axis,
    Term,
    Terms,
    aligned,
    common_axes,
    volume,
)
from symbayes.render.code.sweeps.variables import Variables
from symbayes.render.code.translation import refusal
from symbayes.special import Element, Plate, cases, free
from symbayes.special.matrices import is_matrix

Indices = Mapping[Basic, Axis | Array]
"""What each index stands for: an axis, or the values that it takes, counted from 1."""

_PLAIN = {
    **{name: each.numpy for name, each in FUNCTIONS.items() if each.numpy and not re.search(r"sb_|real\(", each.numpy)},
    **dict.fromkeys(("loggamma", "LogGamma"), "sc.gammaln({0})"),
    "LogPhi": "sc.log_ndtr({0})",
    "ScaledBesselI": "sc.ive({0}, {1})",
    "ScaledBesselK": "sc.kve({0}, {1})",
    "GammaP": "sc.gammainc({0}, {1})",
    "GammaQ": "sc.gammaincc({0}, {1})",
    "BetaI": "sc.betainc({0}, {1}, {2})",
    "Pi": "np.pi",
    "Exp1": "np.e",
    "EulerGamma": "np.euler_gamma",
    "BooleanTrue": "True",
    "BooleanFalse": "False",
    "Infinity": "np.inf",
    "NegativeInfinity": "-np.inf",
    **dict.fromkeys(("NaN", "ComplexInfinity"), "np.nan"),
}


class Vectoriser:
    def __init__(self, variables: Variables) -> None:
        self.variables, self.terms = variables, Terms()
        self.entry, self.scale = entries_of(variables), LogSizes(variables.is_nonnegative)
        self._ranks: dict[tuple[Expr, Expr], int] = {}

    def __call__(self, node: Basic, at: Indices) -> Array:
        return self._translate(node, at)

    def log(self, node: Expr, at: Indices) -> Array:
        return self(self.scale.logarithm(node), at)

    def within(self, plates: Iterable[Plate], at: Indices) -> tuple[Indices, Axes]:
        """With an axis for the index of each plate."""
        at, axes = dict(at), []
        for index, lower, upper in plates:
            if any(isinstance(at.get(symbol), Axis) for symbol in free(Tuple(lower, upper))):
                raise refusal("a scheme over a ragged plate")
            taken = {axis for own in at.values() for axis in ([own] if isinstance(own, Axis) else own.axes)}
            rank = self._ranks.setdefault((lower, upper), len(self._ranks))
            choices = (Axis(self.variables.is_long(upper), rank, copy, S(lower), S(upper)) for copy in count())
            axes.append(next(axis for axis in choices if axis not in taken))
            if index in at:  # an inner loop reuses the name, but the outer axis is still in use
                at[sympy.Dummy()] = at[index]
            at[index] = axes[-1]
        return at, tuple(axes)

    def shape(self, axes: Axes, at: Indices) -> Term:
        sizes = [self(axis.size, at).term for axis in axes]
        return sizes[0] if len(sizes) == 1 else self.listed(sizes)

    def listed(self, parts: Sequence[Term]) -> Term:
        slots = ", ".join(f"{{{place}}}" for place in range(len(parts)))
        return self.terms(f"({slots}{',' * (len(parts) == 1)})", *parts, stem="")

    def filled(self, array: Array, axes: Axes, at: Indices) -> Term:
        """The array with exactly these axes."""
        term = aligned(self.terms, array, axes)
        return term if len(array.axes) == len(axes) else self.terms("np.full({0}, {1})", self.shape(axes, at), term)

    def whole(self, node: Basic, at: Indices) -> tuple[Array, Axes]:
        """A scalar, vector or matrix, with its own axes last; and those axes."""
        body, plates = self.entry.general(node)
        at, own = self.within(plates, at)
        array = self(body, at)
        axes = (*(axis for axis in array.axes if axis not in own), *own)
        return Array(self.filled(array, axes, at), axes), own

    def applied(self, template: str, *arrays: Array, binding: int = ATOM) -> Array:
        axes = common_axes(arrays)
        return Array(self.terms(template, *(aligned(self.terms, each, axes) for each in arrays), binding=binding), axes)

    @singledispatchmethod
    def _translate(self, node: Basic, at: Indices) -> Array:
        if isinstance(node, OF_ENTRIES):
            return self(self.entry.scalar(node), at)
        if (template := _PLAIN.get(type(node).__name__)) is None:
            if (plainer := definition(node)) is not None:
                return self(plainer, at)
            raise refusal("an integral" if isinstance(node, sympy.Integral) else f"a scheme with {type(node).__name__}")
        arrays = [self(part, at) for part in node.args]
        if isinstance(node, (sympy.Max, sympy.Min, And, sympy.Or)):
            return reduce(lambda x, y: self.applied(template, x, y, binding=LOOSE), arrays)
        return self.applied(
            template, *arrays, binding=ATOM if re.fullmatch(r"[\w.]+(\([^()]*\))?", template) else LOOSE
        )

    @_translate.register(sympy.Rational)
    @_translate.register(special.Held)
    def _number(self, node: Expr, at: Indices) -> Array:
        value = special.unhold(node)
        text = str(value.p) if value.q == 1 and abs(value.p) < 2**53 else repr(float(value))
        return Array(self.terms(text, binding=ATOM if value >= 0 else PRODUCT))

    @_translate.register(sympy.Symbol)
    def _symbol(self, node: Basic, at: Indices) -> Array:
        if isinstance(bound := at.get(node), Axis):
            ends = (self(end, at).term for end in (bound.lower, bound.upper + 1))
            return Array(self.terms("np.arange({0}, {1})", *ends, stem="index"), (bound,))
        return bound or Array(self.variables.read(node))

    @_translate.register(special.Where)
    @_translate.register(Grouped)
    def _wrapped(self, node: Basic, at: Indices) -> Array:
        return self(node.args[0], at)

    @_translate.register(special.Undefined)
    def _undefined(self, node: Basic, at: Indices) -> Array:
        return self(S.NaN, at)

    @_translate.register(Relational)
    def _relation(self, node: Relational, at: Indices) -> Array:
        return self.applied(f"{{0:1}} {node.rel_op} {{1:1}}", *(self(side, at) for side in node.args), binding=LOOSE)

    @_translate.register(sympy.Piecewise)
    def _cases(self, node: Basic, at: Indices) -> Array:
        result = self(S.NaN, at)
        for value, condition in reversed(node.args):
            own = self(value, at)
            result = (
                own
                if condition is S.true
                else self.applied("np.where({0}, {1}, {2})", self(condition, at), own, result)
            )
        return result

    @_translate.register(sympy.log)
    def _log(self, node: Basic, at: Indices) -> Array:
        if node.args[0].is_number:
            return self.applied("np.log({0})", self(node.args[0], at))
        return self.log(node.args[0], at)

    @_translate.register(nodes.Log)
    def _log_size(self, node: Basic, at: Indices) -> Array:
        x = node.args[0]
        return self.applied("np.log({0})" if x.is_positive and x.is_Symbol else "_log({0})", self(x, at))

    @_translate.register(nodes.LogSum)
    def _log_sum(self, node: nodes.LogSum, at: Indices) -> Array:
        terms = (self(self.scale.log_of_factor(factor) + exponent, at) for factor, exponent in node.terms)
        return reduce(lambda x, y: self.applied("np.logaddexp({0}, {1})", x, y), terms)

    @_translate.register(sympy.polygamma)
    def _polygamma(self, node: Basic, at: Indices) -> Array:
        template = "sc.digamma({1})" if node.args[0] == 0 else "sc.polygamma({0}, {1})"
        return self.applied(template, *(self(part, at) for part in node.args))

    @_translate.register(sympy.Add)
    def _add(self, node: Expr, at: Indices) -> Array:
        signs = [bool(term.as_coeff_Mul()[0] < 0) for term in node.args]
        parts = [(self(-term if minus else term, at), minus) for term, minus in zip(node.args, signs, strict=True)]
        parts = [_unsigned(*part) for part in parts]
        (total, is_negative), *others = sorted(parts, key=lambda part: (*_cost(part[0]), part[1]))
        for part, minus in others:
            if is_negative and not minus:
                total, is_negative = self.applied("{0:1} - {1:2}", part, total, binding=SUM), False
            else:
                total = self.applied(
                    "{0:1} + {1:1}" if minus == is_negative else "{0:1} - {1:2}", total, part, binding=SUM
                )
        return self.applied("-{0:2}", total, binding=PRODUCT) if is_negative else total

    @_translate.register(sympy.Mul)
    def _multiply(self, node: Expr, at: Indices) -> Array:
        extreme = [
            factor for factor in node.args if self.scale.is_extreme(factor) and self.variables.is_nonnegative(factor)
        ]
        if len(extreme) > 1:
            # What stands beside an extreme factor in a sum also stands beside it here, so both share one logarithm.
            rest, positive = sympy.sift(node.args, lambda each: not self.variables.is_nonnegative(each), binary=True)
            return self.product([self.applied("np.exp({0})", self.log(Mul(*positive), at))], rest, at)
        return self.product([], node.args, at)

    def product(self, arrays: list[Array], factors: Iterable[Expr], at: Indices) -> Array:
        """The smallest factors are multiplied first."""
        parts, is_negative = [(array, False) for array in arrays], False
        for factor in factors:
            if factor.is_Rational:
                is_negative ^= factor.p < 0
                parts += [(self(S(n), at), below) for n, below in ((abs(factor.p), False), (factor.q, True)) if n != 1]
            else:
                below = bool(factor.is_Pow and factor.exp.is_Rational and factor.exp < 0)
                parts.append((self(special.power(factor.base, -factor.exp) if below else factor, at), below))
        (total, is_below), *others = sorted(parts, key=lambda part: (*_cost(part[0]), part[1])) or [
            (self(S.One, at), False)
        ]
        for part, below in others:
            if is_below and not below:
                total, is_below = self.applied("{0:2} / {1:3}", part, total, binding=PRODUCT), False
            else:
                total = self.applied(
                    "{0:2} * {1:3}" if below == is_below else "{0:2} / {1:3}", total, part, binding=PRODUCT
                )
        total = self.applied("1 / {0:3}", total, binding=PRODUCT) if is_below else total
        return self.applied("-{0:2}", total, binding=PRODUCT) if is_negative else total

    @_translate.register(sympy.Pow)
    def _power(self, node: Expr, at: Indices) -> Array:
        if node.exp.is_Rational and node.exp < 0:
            return self.product([], [node], at)
        if node.exp == S.Half:
            return self.applied("np.sqrt({0})", self(node.base, at))
        if node.exp == 2:
            return self.applied("{0:4} ** 2", self(node.base, at), binding=POWER)
        return self.applied("np.float_power({0}, {1})", self(node.base, at), self(node.exp, at))

    @_translate.register(special.Det)
    @_translate.register(nodes.LogDet)
    def _det(self, node: Basic, at: Indices) -> Array:
        template = "np.linalg.slogdet({0}).logabsdet" if isinstance(node, nodes.LogDet) else "np.linalg.det({0})"
        return self(Call(template, (), node.args[0]), at)

    @_translate.register(special.Length)
    def _length(self, node: special.Length, at: Indices) -> Array:
        return Array(self.terms(f"{{0:4}}.shape[{int(node.args[1]) - 1}]", self.variables.read(node.args[0]), stem=""))

    @_translate.register(Call)
    def _call(self, node: Call, at: Indices) -> Array:
        """The result's own axes come last, and are not among those that the array lists."""
        wholes = [self.whole(operand, at) for operand in node.args[2:]]
        batch = common_axes([Array(array.term, array.axes[: len(array.axes) - len(own)]) for array, own in wholes])
        operands = (aligned(self.terms, array, (*batch, *own)) for array, own in wholes)
        return Array(self.terms(node.args[0].name, *operands, stem="W" if node.args[1] else "t"), batch)

    @_translate.register(Element)
    def _element(self, node: Element, at: Indices) -> Array:
        base, places = node.base, node.indices
        if isinstance(base, Element):
            return self(Element(base.base, *base.indices, *places), at)
        if isinstance(base, Tuple) and free(base):
            members = (Element(member, *places[1:]) if places[1:] else member for member in base)
            options = [(member, Eq(places[0], k, evaluate=False)) for k, member in enumerate(members, 1)]
            return self(cases(*options[:-1], (options[-1][0], True)), at)
        if is_matrix(base) and not base.is_symbol:
            return self(self.entry(base, *places), at)
        if isinstance(base, (Tuple, special.Data)):
            table = (
                base.array.astype(float)
                if isinstance(base, special.Data)
                else sympy.Array(base).applyfunc(lambda x: x.evalf(17))
            )
            literal = self.terms("np.array({0})", self.terms(str(table.tolist())), stem="table")
            return self.indexed(Array(literal), tuple(map(S, table.shape)), places, at)
        if isinstance(base, Call):
            return self.indexed(self(base, at), base.args[1].args, places, at)
        return self.indexed(Array(self.variables.read(base)), self.variables.extents(base), places, at)

    def indexed(self, base: Array, extents: Sequence[Expr | None], places: Sequence[Expr], at: Indices) -> Array:
        """By slices where the places are axes, and by arrays of positions otherwise."""
        sizes = [*extents, *[None] * len(places)][: len(places)]
        slices = [self._slice(place, size, at) for place, size in zip(places, sizes, strict=True)]
        slots = [Array(self.terms(":"), (axis,)) for axis in base.axes]
        slots += [cut or self.position(place, size, at) for cut, place, size in zip(slices, places, sizes, strict=True)]
        axes = tuple(axis for slot in slots for axis in slot.axes)
        picked = [slot for slot, cut in zip(slots[len(base.axes) :], slices, strict=True) if not cut]
        if len(set(axes)) < len(axes) or (len(picked) > 1 and any(slot.axes for slot in picked)):
            slots = [Array(self.terms("np.arange({0})", self.shape((axis,), at)), (axis,)) for axis in base.axes]
            slots += [self.position(place, size, at) for place, size in zip(places, sizes, strict=True)]
            axes = common_axes(slots)
            slots = [Array(aligned(self.terms, slot, axes)) for slot in slots]
        parts = [slot.term for slot in slots]
        while parts and parts[-1].template == ":":
            parts.pop()
        inside = ", ".join(f"{{{place + 1}}}" for place in range(len(parts)))
        stem = "t" if any(slot.axes for slot in picked) else ""
        return Array(self.terms(f"{{0:4}}[{inside}]", base.term, *parts, stem=stem) if parts else base.term, axes)

    def _slice(self, place: Expr, extent: Expr | None, at: Indices) -> Array | None:
        shift, index = place.as_coeff_Add()
        if not isinstance(axis := at.get(index), Axis):
            return None
        first, last = axis.lower + shift, axis.upper + shift
        if (first, last) == (1, extent):
            return Array(self.terms(":"), (axis,))
        if shift and not ((first - 1).is_nonnegative and extent is not None and (extent - last).is_nonnegative):
            return None
        return Array(self.terms("{0}:{1}", self(first - 1, at).term, self(last, at).term, stem=""), (axis,))

    def position(self, place: Expr, extent: Expr | None, at: Indices) -> Array:
        """Counted from 0. A place that is computed can be out of range in a branch that is not taken."""
        array = self(place - 1, at)
        term = array.term
        if not self.variables.is_whole(place, at):
            term = self.terms("np.int_({0})", term)
        if extent is not None and not (place.is_Atom or isinstance(place, Element)):
            term = self.terms("np.clip({0}, 0, {1})", term, self(extent - 1, at).term)
        return Array(term, array.axes)

    @_translate.register(sympy.Product)
    def _product(self, node: Expr, at: Indices) -> Array:
        return self.applied("np.exp({0})", self.log(node, at))


def _unsigned(array: Array, is_negative: bool) -> tuple[Array, bool]:
    if array.term.template == "-{0:2}":
        return Array(array.term.args[0], array.axes), not is_negative
    return array, is_negative


def _cost(array: Array) -> tuple[int, int]:
    return volume(array.axes), array.term.depth
