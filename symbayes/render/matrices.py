"""From vectors and matrices to boxes."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Basic, Expr, Tuple

from symbayes.algebra.matrices import normalised
from symbayes.calculus import steps
from symbayes.render.arithmetic import Scripts, Terms, subscript, superscript
from symbayes.render.boxes import (
    Atom,
    Box,
    Fence,
    Operand,
    Rank,
    Row,
    Style,
    Variant,
    call,
    infix,
    listed,
)
from symbayes.render.conditions import ConditionPrinter
from symbayes.render.functions import operator
from symbayes.render.order import DATUM
from symbayes.render.products import added, minus, multiplied, without_sign
from symbayes.render.scalars import related, run_together
from symbayes.render.stacks import Grid
from symbayes.special import Element, free
from symbayes.special.array_nodes import Window
from symbayes.special.arrays import slices_in
from symbayes.special.matrices import chain, split, transpose

COLON, _TOP = Atom(" : ", width=8.4), Atom(r"\top", "⊤", 7.8)


class MatrixPrinter(ConditionPrinter):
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
        return Fence(Row(x, COLON, related(form, "<=", self.show(node.bound))), "{}")
