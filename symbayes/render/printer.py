"""From expressions and laws to boxes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sympy
from sympy import Basic, Expr, S, Symbol, Tuple

from symbayes.algebra import without
from symbayes.calculus import steps
from symbayes.render.arithmetic import EMPTY, Factors, Fraction, subscript
from symbayes.render.boxes import (
    Atom,
    Box,
    Fence,
    Loop,
    Operand,
    Rank,
    Row,
    call,
    connective,
    infix,
    listed,
)
from symbayes.render.functions import FUNCTIONS, operator
from symbayes.render.matrices import COLON, MatrixPrinter
from symbayes.render.names import spelt
from symbayes.render.order import signed
from symbayes.render.products import ONE, minus, multiplied
from symbayes.render.scalars import CONSTANTS, IN, related, run_together
from symbayes.render.stacks import Limits
from symbayes.special import Element, Mean, Member, MultiGamma, free

_MID = Atom(r" \mid ", " | ", 8.4)


class Printer(MatrixPrinter):
    """Adds loops, implicit values and the display nodes of derivations."""

    # Loops

    def _loop(self, sign: tuple[str, str], body: Box, plate: Iterable[Basic]) -> Box:
        index, first, last = plate
        letter = self.show(index)
        limits = Limits(*sign, Row(letter, Atom("="), self.show(first)), self.show(last))
        return Loop(limits, Operand(body, Rank.LOOP), letter)

    def _Sum(self, node: Expr) -> Box:
        sign = (r"\prod", "Π") if isinstance(node, sympy.Product) else (r"\sum", "Σ")
        negative, body = signed(node.args[0]) if isinstance(node, sympy.Sum) else (False, node.args[0])
        box = self._factored(body) if body.is_Add and isinstance(node, sympy.Sum) else self.show(body)
        for plate in node.args[1:]:
            box = self._loop(sign, box, plate)
        return minus(box) if negative else box

    _Product = _MatrixSum = _Sum

    def _factored(self, total: Expr) -> Box:
        """A weight or an indicator that every term has stands once, before them: rᵢₖ(log wₖ − …)."""
        shared = set.intersection(*(set(sympy.Mul.make_args(term)) for term in total.args))
        weights = [factor for factor in shared if isinstance(factor, (Element, sympy.Piecewise))]
        if not weights:
            return self.show(total)
        rest = sympy.Add(*(without(term, *weights) for term in total.args))
        return multiplied([self.show(sympy.Mul(*weights)), self.show(rest)])

    def _Integral(self, node: Expr) -> Box:
        box = self.show(node.function)
        for depth, (variable, *ends) in enumerate(node.limits):
            letter = self.show(variable)
            sign = Limits(r"\int", "∫", *(map(self.show, ends) if len(ends) == 2 else (EMPTY, EMPTY)))
            body = box if depth else Operand(box, Rank.LOOP)
            box = Row(sign, body, Atom(r" \, d", " d", 7.5), letter, rank=Rank.LOOP, binds=[letter], nameable=True)
        return box

    def _Mean(self, node: Any) -> Box:
        body, (index, first, last) = node.body, node.plate
        if isinstance(body, Mean) and isinstance(member := body.body, Element) and member.base.is_symbol:
            plates = (node.plate, body.plate)
            is_whole = all(plate.lower == 1 and plate.upper.is_Atom and plate.upper != index for plate in plates)
            is_whole &= sorted(member.indices, key=str) == sorted((plate.variable for plate in plates), key=str)
            if is_whole and (bar := self.names.barred(member.base, bold=False)):
                self.bars[node] = member.base, (0, 1)
                return subscript(bar, Atom(r"{\cdot}{\cdot}", "··"))
        if isinstance(body, (Element, Member)) and body.base.is_symbol and body.indices.count(index) == 1:
            others = [k for k in body.indices if k != index]
            # x̄ stands for one range only.
            own = self._averaged.setdefault((body.base, body.indices.index(index)), node.args[1][1:])
            bar = self.names.barred(body.base, bold=isinstance(body, Member))
            if bar and first == 1 and last.is_Atom and own == node.args[1][1:] and index not in free(Tuple(*others)):
                self.bars[node] = body.base, body.indices.index(index)
                marks = [Atom(r"{\cdot}", "·") if k == index else self.show(k) for k in body.indices]
                return subscript(bar, run_together(marks)) if others else bar
        return self.mean_in_full(node)

    def mean_in_full(self, node: Any) -> Box:
        body, plates = node.body, [node.plate]
        if node in self.bars and isinstance(body, Mean):
            body, plates = body.body, [body.plate, node.plate]
        total = self.show(body)
        for plate in plates:
            total = self._loop((r"\sum", "Σ"), total, plate)
        return Factors(Fraction(ONE, self.show(sympy.Mul(*(plate.size for plate in plates)))), total)

    _MatrixMean = _Mean

    def _Largest(self, node: Any) -> Box:
        name = "max" if type(node).__name__ == "Largest" else "min"
        index, first, last = node.plate
        letter, at_most = self.names.letter(index), Atom(r" \le ", "≤")
        is_whole = first == 1 and last.is_Atom
        below = letter if is_whole else Row(self.show(first), at_most, letter, at_most, self.show(last))
        body = Operand(self.show(node.body), Rank.PRODUCT)
        return Loop(Limits(f"\\{name}", name, below), body, letter)

    _Smallest = _Largest

    def _Fold(self, node: Expr) -> Box:
        result, state, start, step, plate = node.args
        names, first, then = (self.show(x[0] if len(x) == 1 else x) for x in (state, start, step))
        gets = infix(r"\leftarrow", "←", 3)
        rule = [Row(names, gets, first), connective("and then"), Row(names, gets, then), connective("for")]
        body = Row(self.show(result), connective("after"), *rule, self.span(plate))
        return Row(Fence(body, "[]"), binds=map(self.names.letter, node.bound_symbols), nameable=True)

    def _SumProduct(self, node: Any) -> Box:
        def names(axes: Iterable[Tuple]) -> Box:
            return listed(spelt(name.name) for name, _ in axes)

        tables = (subscript(Fence(listed(map(self.show, entries)), "[]"), names(axes)) for axes, entries in node.args)
        every = sorted({axis for axes in node.layout for axis in axes}, key=lambda a: (len(a[0].name), a[0].name))
        # Each axis is named on its tables, so a long list of them would add nothing.
        below = (
            names(every) if len(every) <= 3 else Row(names(every[:1]), Atom(r", \dots, ", ", …, "), names(every[-1:]))
        )
        return Row(Limits(r"\sum", "Σ", below), multiplied(list(tables)), rank=Rank.LOOP, nameable=True)

    def _At(self, node: Expr) -> Box:
        body, symbols, values = node.args
        point = listed(related(self.show(x), "=", self.show(value)) for x, value in zip(symbols, values, strict=True))
        box = subscript(Fence(self.show(body), "[]"), point)
        return Row(box, rank=Rank.POWER, binds=map(self.show, symbols), nameable=True)

    # Values defined by an equation

    def _set(self, head: Box, variable: Symbol, lower: Expr, upper: Expr, condition: Box) -> Box:
        letter = self.names.letter(variable)
        members = Fence(Row(self._within(variable, lower, upper), COLON, condition), "{}")
        return Row(head, members, binds=[letter], nameable=True)

    def _within(self, variable: Symbol, lower: Expr, upper: Expr) -> Box:
        letter = self.names.letter(variable)
        head = Row(letter, IN, CONSTANTS[S.Integers]) if variable.is_integer else letter
        if upper is S.Infinity:
            return head if lower is S.NegativeInfinity else related(letter, ">=", self.show(lower))
        if lower is S.NegativeInfinity:
            return related(letter, "<=", self.show(upper))
        return Row(letter, IN, Fence(listed(map(self.show, (lower, upper))), "[]"))

    def _Fitted(self, node: Any) -> Box:
        return Row(call(operator("fitted"), spelt(node.name.rstrip("'"))))

    def _Root(self, node: Expr) -> Box:
        x, function, lower, upper = node.args
        return self._set(Atom(r"\inf", "inf", 14), x, lower, upper, related(self.show(function), ">=", Atom("0")))

    def _Least(self, node: Expr) -> Box:
        x, condition, lower, upper = node.args
        return self._set(Atom(r"\inf", "inf", 14), x, lower, upper, self.show(condition))

    def _Quantile(self, node: Expr) -> Box:
        x, cdf, _, _, lower, upper, p, *_ = node.args
        return self._set(Atom(r"\inf", "inf", 14), x, lower, upper, related(self.show(cdf), ">=", self._probability(p)))

    def _ArgMax(self, node: Expr) -> Box:
        x, function, lower, upper = node.args
        sign = Limits(r"\operatorname*{arg\,max}", "argmax", self._within(x, lower, upper))
        body = Operand(self.show(function), Rank.LOOP)
        return Row(sign, body, rank=Rank.LOOP, binds=[self.names.letter(x)], nameable=True)

    def _LevelSet(self, node: Expr) -> Box:
        x, height, _, _, lower, upper, level = node.args
        cut = subscript(self.names.spare("ckh"), self._probability(level))
        return self._set(EMPTY, x, lower, upper, related(self.show(height), ">=", cut))

    # The display nodes of derivations

    def _conditioned(self, subjects: Iterable[Basic], given: tuple[Basic, ...]) -> Box:
        head = listed(map(self.show, subjects))
        return Row(head, _MID, listed(map(self.show, given)), rank=Rank.RELATION) if given else head

    def _Pdf(self, node: steps.Pdf) -> Box:
        return Row(call(spelt(node.letter), self._conditioned(node.subjects, node.given)))

    def _log(self, node: Expr) -> Box:
        """log q(θ) and log Γ(a) need no second pair of brackets."""
        inner = self.show(node.args[0])
        if not isinstance(node.args[0], (steps.Pdf, sympy.gamma, MultiGamma)):
            return FUNCTIONS["log"](inner)
        return Row(operator("log"), Atom(" ", width=1), inner, rank=Rank.OPERATOR)

    def _Operator(self, node: steps.Operator) -> Box:
        return Row(call(operator(node.letter), self._conditioned(node.subjects, node.given)))

    def _Given(self, node: steps.Given) -> Box:
        return self._conditioned(node.args[:1], node.args[1:])
