"""Sums and extremes over plates, as reductions of whole arrays."""

from __future__ import annotations

import sympy
from sympy import And, Basic, Eq, Expr, Mul, S, Sum

from symbayes import special
from symbayes.calculus.nodes import ranges, restricted
from symbayes.lowering.entries import delta
from symbayes.lowering.nodes import LogTotal
from symbayes.render.code.sweeps.arrays import Indices, Vectoriser
from symbayes.render.code.sweeps.contraction import contracted
from symbayes.render.code.sweeps.terms import (
    Array,
    Axis,
    aligned,
    common_axes,
)
from symbayes.render.code.translation import refusal
from symbayes.special import Plate, cases, conjuncts, free

_REDUCTIONS = {special.Largest: "np.max", special.Smallest: "np.min", LogTotal: "_log_sum_exp"}


class Summing(Vectoriser):
    def __call__(self, node: Basic, at: Indices) -> Array:
        if isinstance(node, Sum):
            return self._sum(node, at)
        return self._reduction(node, at) if type(node) in _REDUCTIONS else super().__call__(node, at)

    def _reduction(self, node: Basic, at: Indices) -> Array:
        term = self.scale.log_of_factor(node.args[0]) + node.args[1] if type(node) is LogTotal else node.args[0]
        neutral = S.Infinity if type(node) is special.Smallest else -S.Infinity
        term, plate = _rectangular(term, Plate(*node.args[-1]), at, neutral)
        inner, (axis,) = self.within([plate], at)
        body = self(term, inner)
        axes = body.axes if axis in body.axes else (axis, *body.axes)
        name = _REDUCTIONS[type(node)]
        extra = {"np.max": ", initial=-np.inf", "np.min": ", initial=np.inf"}.get(name, "")
        scale = "1.0 * " * bool(extra)  # so that whole numbers can have an infinite start
        call = self.terms(f"{name}({scale}{{0:3}}, axis={axes.index(axis)}{extra})", self.filled(body, axes, inner))
        return Array(call, tuple(other for other in axes if other != axis))

    def _sum(self, node: Expr, at: Indices) -> Array:
        plates = [Plate(*limit) for limit in reversed(node.limits)]
        if any(end.is_infinite for plate in plates for end in plate[1:]):
            raise refusal("an infinite series")
        body = node.function
        if body.is_Add and any(
            len(term.as_coeff_Mul()[1].as_ordered_factors()) > 1 or restricted(term) for term in body.args
        ):
            terms = (term.as_coeff_Mul() for term in body.args)
            return self(sympy.Add(*(scale * special.over(Sum, rest, *node.limits) for scale, rest in terms)), at)
        if body.is_Mul and body.args[0].is_Number:
            return self(body.args[0] * special.over(Sum, body.as_coeff_Mul()[1], *node.limits), at)
        summed: dict[Basic, Axis] = {}
        for plate in plates:
            body, whole = _rectangular(body, plate, at, S.Zero)
            at, (summed[plate.variable],) = self.within([whole], at)
        return self._total(*separated(body), summed, at)

    def _total(self, factors: list[Expr], equalities: list[Eq], summed: dict[Basic, Axis], at: Indices) -> Array:
        """An indicator that an index equals a label picks entries, or sorts them into groups. It is never formed."""
        at, groups = dict(at), list[tuple[Axis, Array]]()
        outside = [factor for factor in factors if free(factor).isdisjoint(summed)]
        factors, outer = [factor for factor in factors if factor not in outside], dict(at)
        own = set(summed)
        for equality in equalities:
            pairs = [pair for pair in (equality.args, equality.args[::-1]) if self.is_label_for(pair[0], pair[1], at)]
            if picks := [(index, label) for index, label in pairs if index in summed]:
                index, label = picks[0]
                del summed[index]
                at[index] = at[label] if label in at else self(label, at)
            elif pairs and any(axis in summed.values() for axis in self(pairs[0][1], at).axes):
                index, label = pairs[0]
                groups.append((at[index], self.position(label, None, at)))  # type: ignore[arg-type]
                at[index] = self(label, at)
            else:
                (outside if free(equality).isdisjoint(own) else factors).append(delta(*equality.args))
        arrays = [self(factor, at) for factor in factors]
        used = {axis for array in (*arrays, *(label for _, label in groups)) for axis in array.axes}
        outside += [axis.size for axis in summed.values() if axis not in used]
        gone = [axis for axis in summed.values() if axis in used]
        if groups:
            return self.product([self._grouped(arrays, groups, gone, at)], outside, outer)
        return self.product([contracted(self.terms, arrays, gone)] if arrays else [], outside, outer)

    def is_label_for(self, index: Basic, label: Expr, at: Indices) -> bool:
        if not isinstance(axis := at.get(index), Axis) or index in free(label):
            return False
        other = at.get(label)
        ends = (other.lower, other.upper) if isinstance(other, Axis) else self.variables.range_of(label)
        return ends == (axis.lower, axis.upper) and axis.lower == 1

    def _grouped(self, arrays: list[Array], groups: list[tuple[Axis, Array]], gone: list[Axis], at: Indices) -> Array:
        along = common_axes([label for _, label in groups])
        for axis in along:
            if axis not in gone:
                groups.append((axis, Array(self.terms("np.arange({0})", self.shape((axis,), at)), (axis,))))
        weights = contracted(self.terms, arrays, set(gone) - set(along)) if arrays else None
        rest = tuple(axis for axis in weights.axes if axis not in along) if weights else ()
        labels = [aligned(self.terms, label, along) for _, label in groups]
        own = tuple(axis for axis, _ in groups)
        values = [self.filled(weights, (*rest, *along), at)] if weights else []
        if len(groups) == len(along) == 1 and not rest:
            template = "np.bincount({0}, {2}, minlength={1})" if values else "np.bincount({0}, minlength={1})"
            return Array(self.terms(template, labels[0], self.shape(own, at), *values), own)
        sizes = self.listed([self.shape((axis,), at) for axis in own])
        call = "_totals({0}, {1}, {2})" if values else "_totals({0}, {1})"
        return Array(self.terms(call, self.listed(labels), sizes, *values), (*rest, *own))


def _rectangular(body: Expr, plate: Plate, at: Indices, neutral: Expr) -> tuple[Expr, Plate]:
    """A range whose ends move with an outer index is taken at its widest, with a neutral term outside it."""
    ends = []
    for end, side in ((plate.lower, -1), (plate.upper, 1)):
        for index in free(end):
            if isinstance(axis := at.get(index), Axis) and (slope := end.diff(index)).is_Integer and slope:
                end = special.replace(end, {index: axis.upper if slope * side > 0 else axis.lower})
        ends.append(end)
    if ends == [*plate[1:]]:
        return body, plate
    return cases((body, And(*ranges([plate]))), (neutral, True)), Plate(plate.variable, *ends)


def separated(product: Expr) -> tuple[list[Expr], list[Eq]]:
    """Its factors, and apart from them the equalities that it is 0 without."""
    factors, equalities = [], []
    for factor in Mul.make_args(product):
        value, condition = restricted(factor) or (factor, S.true)
        if isinstance(factor, sympy.KroneckerDelta):
            equalities.append(Eq(*factor.args[:2], evaluate=False))
        elif all(isinstance(part, Eq) for part in conjuncts(condition)) and _is_finite(value):
            inner, more = separated(value)
            factors += inner
            equalities += [*more, *sorted(conjuncts(condition), key=str)]
        elif factor != 1:
            factors.append(factor)
    return factors, equalities


def _is_finite(value: Expr) -> bool:
    """Whether it may be multiplied by 0 where its case does not apply."""
    return not any(node.is_Pow and not node.exp.is_positive for node in special.nodes(value))
