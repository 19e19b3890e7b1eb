"""From expressions and laws to boxes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sympy
from sympy import Basic, Expr, S, Symbol, Tuple

from symbayes.algebra import without
from symbayes.algebra.matrices import normalised
from symbayes.calculus import steps
from symbayes.render.arithmetic import EMPTY, Factors, Fraction, Scripts, Terms, subscript, superscript
from symbayes.render.boxes import (
    Atom,
    Box,
    Fence,
    Loop,
    Operand,
    Rank,
    Row,
    Style,
    Variant,
    call,
    connective,
    infix,
    listed,
)
from symbayes.render.functions import FUNCTIONS, operator
from symbayes.render.names import spelt
from symbayes.render.order import DATUM, signed
from symbayes.render.products import ONE, added, minus, multiplied, without_sign
from symbayes.render.scalars import CONSTANTS, IN, ScalarPrinter, related, run_together
from symbayes.render.stacks import Grid, Limits
from symbayes.special import Element, Mean, Member, MultiGamma, free
from symbayes.special.array_nodes import Window
from symbayes.special.arrays import slices_in
from symbayes.special.matrices import chain, split, transpose

_MID, _COLON, _TOP = Atom(r" \mid ", " | ", 8.4), Atom(" : ", width=8.4), Atom(r"\top", "⊤", 7.8)


class Printer(ScalarPrinter):
    """Adds loops, implicit values, matrices and the display nodes of derivations."""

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
        members = Fence(Row(self._within(variable, lower, upper), _COLON, condition), "{}")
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

    # Vectors and matrices

    def _indexed(self, base: Basic, indices: list[Box], bold: bool) -> Box:
        """[K⁻¹]ᵢᵢ keeps its brackets, or it would read as the reciprocal of Kᵢᵢ."""
        if not isinstance(base, (sympy.MatPow, sympy.Transpose, sympy.MatMul)):
            return super()._indexed(base, indices, bold)
        return subscript(Fence(self.show(base), "[]"), run_together(indices))

    def _MatAdd(self, node: Expr) -> Box:
        # K + σ²I, but I + XVXᵀ and αI + βXᵀX.
        has_plain = any(split(term)[0] == 1 for term in node.args)

        def is_late(term: Expr) -> bool:
            is_ridge = has_plain and term.is_MatMul and isinstance(split(term)[1][0], sympy.Identity)
            return is_ridge or (term.is_symbol and self.order.role(term) == DATUM)

        ordered = sorted(node.args, key=is_late)
        terms = [without_sign(self.show(term)) for term in ordered]
        return added(Terms([term]) if term[0] else term[1] for term in sorted(terms, key=lambda term: term[0]))

    def _MatMul(self, node: Expr) -> Box:
        negative, scale = without_sign(self.show(sympy.Mul(*(x for x in node.args if not x.is_Matrix))))
        factors = self._sliced([x for x in node.args if x.is_Matrix])
        box = multiplied(factors if scale.set(Style.PLAIN).source == "1" else [scale, *factors])
        return minus(box) if negative else box

    def _sliced(self, factors: list[Expr]) -> list[Box]:
        """The factors, with each window written as the range of rows or columns that it cuts out: K₁:ₘ,₁:ₘ."""
        boxes = []
        for rows, matrix, columns in slices_in(factors):
            marks = [self._range(cut) for cut in (rows, columns) if cut is not None or 1 not in matrix.shape]
            if rows is None and columns is None:
                boxes.append(self.show(matrix))
            elif matrix.shape[0] == 1:
                boxes.append(superscript(self._indexed(transpose(matrix), marks, True), _TOP))
            else:
                boxes.append(self._indexed(matrix, [listed(marks, Atom(","))], bold=True))
        return boxes

    def _range(self, cut: Any) -> Box:
        if not isinstance(cut, Window):
            return Atom("{:}", ":") if cut is None else self.show(cut.position)
        ends = [self.show(end) for end in (cut.first, cut.last)]
        first, last = (Fence(box) if end.is_Add else box for box, end in zip(ends, (cut.first, cut.last), strict=True))
        return Row(first, Atom("{:}", ":"), last)

    def _Window(self, node: Window) -> Box:
        return subscript(Atom(r"\mathbf{I}", "I"), listed((self._range(node), self._range(None)), Atom(",")))

    def _Tabulated(self, node: Any) -> Box:
        letters = [self.names.letter(index) for index in node.bound_symbols]
        firsts, lasts = (
            listed(map(self.show, dict.fromkeys(p[end] for p in node.plates)), Atom(",")) for end in (1, 2)
        )
        below = Row(listed(letters, Atom(",")), Atom("="), firsts)
        box = Scripts(Fence(self.show(node.body), "[]"), below, lasts)
        return Row(box, rank=Rank.POWER, binds=letters, nameable=True)

    def _Block(self, node: Any) -> Box:
        return Grid("pmatrix", [list(map(self.show, row)) for row in node.grid])

    def _Kron(self, node: Expr) -> Box:
        left, right = (Operand(self.show(part), Rank.PRODUCT) for part in node.args)
        return Fence(Row(left, infix(r"\otimes", "⊗"), right))

    def _Vec(self, node: Expr) -> Box:
        return call(operator("vec"), self.show(node.args[0]))

    def _facing_forwards(self, form: Expr) -> Box | None:
        """(β − m)ᵀA(β − m), where the quadratic form was given in m − β."""
        if not (form.is_MatMul and form.args[0] == sympy.Transpose(form.args[-1]) and form.args[-1].is_MatAdd):
            return None
        first, second, *others = form.args[-1].args
        if others or not (second.is_MatMul and len(second.args) == 2 and second.args[0] == -1):
            return None
        if without_sign(self.show(first))[0] or self.order.claim(second.args[1]) <= self.order.claim(first):
            return None
        gap = Terms([(False, self.show(second.args[1])), (True, self.show(first))])
        return multiplied([superscript(gap, _TOP), *map(self.show, form.args[1:-1]), gap])

    def _data_last(self, form: Expr) -> Expr:
        """kᵀK⁻¹y for yᵀK⁻¹k."""
        if not (form.is_MatMul and form.has(sympy.Inverse) and isinstance(form.args[0], sympy.Transpose)):
            return form
        first, last = form.args[0].arg, form.args[-1]
        is_backwards = first.is_symbol and self.order.role(first) == DATUM > self.order.role(last)
        return chain(*(normalised(transpose(x)) for x in reversed(form.args))) if is_backwards else form

    def _Scalar(self, node: Expr) -> Box:
        inner = self._facing_forwards(node.args[0]) or self.show(self._data_last(node.args[0]))
        box = inner.with_parts(inner.parts) if inner.parts else inner
        box.matrix, box.nameable = False, bool(inner.parts)
        return box

    def _MatPow(self, node: Expr) -> Box:
        return superscript(self.show(node.args[0]), self.show(node.exp))

    def _Transpose(self, node: Expr) -> Box:
        return superscript(self.show(node.args[0]), _TOP)

    def _Identity(self, node: Expr) -> Box:
        return subscript(Atom(r"\mathbf{I}", "I"), self.show(node.rows))

    def _ZeroMatrix(self, node: Expr) -> Box:
        return Atom(r"\mathbf{0}", "0")

    def _Unit(self, node: Any) -> Box:
        return subscript(Atom(r"\mathbf{e}", "e"), self.show(node.position))

    def _Selector(self, node: Any) -> Box:
        if node.shape[1] == 1:
            return self._Unit(node)
        return Fence(Row(self._Unit(node), infix(r"\otimes", "⊗"), self.show(sympy.Identity(node.shape[1]))))

    def _MatrixElement(self, node: Any) -> Box:
        return self._indexed(node.parent, [self.show(node.i + 1), self.show(node.j + 1)], bold=False)

    def _Stack(self, node: Any) -> Box:
        if getattr(node.sequence, "name", "").startswith("n#"):
            # Plain text has no bold to tell the vector of counts from the sample size.
            return Variant(self.names.letter(node.sequence, bold=True), Atom("𝐧"))
        if node.sequence is not None:
            return self.names.letter(node.sequence, bold=True) if node.sequence.is_symbol else self.show(node.sequence)
        if node.body == 1:
            return Atom(r"\mathbf{1}", "𝟏", 5.8)
        index, first, last = node.plate
        is_mean = isinstance(node.body, steps.Operator) and node.body.letter == "E" and not node.body.given
        if is_mean and (row := self._row(node.body.subjects[0], node.plate)):
            return Row(call(operator("E"), row))
        if row := self._row(node.body, node.plate):
            return row
        letter = self.names.letter(index)
        box = Scripts(Fence(self.show(node.body)), Row(letter, Atom("="), self.show(first)), self.show(last))
        return Row(box, rank=Rank.POWER, binds=[letter], nameable=True)

    def _row(self, entry: Basic, plate: Any) -> Box | None:
        """Bold xᵢ for the vector of the xᵢⱼ."""
        if not (isinstance(entry, Element) and entry.base.is_Symbol and plate.lower == 1):
            return None
        *others, last = entry.indices
        if last != plate.variable or last in free(Tuple(*others)):
            return None
        bold = self.names.letter(entry.base, bold=True)
        return subscript(bold, run_together(list(map(self.show, others)))) if others else bold

    def _MatrixBase(self, node: Any) -> Box:
        return Grid("pmatrix", [list(map(self.show, row)) for row in node.tolist()])

    _ImmutableDenseMatrix = _MatrixBase

    def _Ellipsoid(self, node: Any) -> Box:
        x = self.names.spare("xzuw", bold=True)
        gap = Terms([(False, x), (True, self.show(node.centre))])
        form = multiplied([superscript(gap, _TOP), self.show(node.matrix), gap])
        return Fence(Row(x, _COLON, related(form, "<=", self.show(node.bound))), "{}")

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
