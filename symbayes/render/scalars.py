"""From numbers, symbols, arithmetic and functions to boxes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sympy
from sympy import Basic, Expr, MatrixSymbol, S, Symbol

from symbayes.errors import UnsupportedError
from symbayes.families import Distribution
from symbayes.render.arithmetic import Factors, Fraction, subscript, superscript
from symbayes.render.boxes import (
    MEDIUM,
    Atom,
    Box,
    Fence,
    Operand,
    Rank,
    Row,
    Style,
    call,
    infix,
    listed,
    word,
)
from symbayes.render.functions import FUNCTIONS, operator
from symbayes.render.laws import expressions_in, law_box
from symbayes.render.names import Names, spelt, upright
from symbayes.render.order import Order, negated
from symbayes.render.products import ONE, Arithmetic, added, minus, multiplied, numeral, plainly_positive, without_sign
from symbayes.special import Data, Element, Member
from symbayes.special.data import LONGEST_PRINTED

LEVEL_DIGITS = 6
RELATIONS = {
    **{sign: infix(sign, sign) for sign in "=<>"},
    "==": infix("=", "="),
    "!=": infix(r"\ne", "≠"),
    "<=": infix(r"\le", "≤"),
    ">=": infix(r"\ge", "≥"),
    "∝": infix(r"\propto", "∝"),
    "~": infix(r"\sim", "~"),
    "≤": infix(r"\le", "≤"),
    "≈": infix(r"\approx", "≈"),
    "←": infix(r"\leftarrow", "←", 3),
}
CONSTANTS = {
    S.Pi: Atom(r"\pi", "π"),
    S.Exp1: Atom("e"),
    S.Infinity: Atom(r"\infty", "∞"),
    S.NegativeInfinity: minus(Atom(r"\infty", "∞")),
    S.ComplexInfinity: word("undefined"),
    S.NaN: word("undefined"),
    S.ImaginaryUnit: Atom(r"\mathrm{i}", "i"),
    S.EulerGamma: subscript(spelt("gamma"), upright("E")),
    S.true: word("true"),
    S.false: word("false"),
    S.Integers: Atom(r"\mathbb{Z}", "ℤ"),
    S.Reals: Atom(r"\mathbb{R}", "ℝ"),
}
IN = infix(r"\in", "∈")
_DOTS = Atom(r"\dots", "…", 13)


def related(left: Box, relation: str, right: Box) -> Box:
    return Row(left, RELATIONS[relation], right, rank=Rank.RELATION)


class ScalarPrinter:
    """Makes the box of any part of the things that it is built for. `_Name` prints the class of that name."""

    def __init__(
        self,
        things: Iterable[Any],
        symbols: Mapping[Any, str] | None = None,
        unknowns: Collection[str] = (),
        data: Collection[str] = (),
        indices: Collection[str] = (),
    ) -> None:
        expressions = list(expressions_in(list(things)))
        self.names = Names(expressions, symbols or {}, {*unknowns, *indices})
        self.order = Order(unknowns, data)
        self.arithmetic = Arithmetic(self.show, self.order, "e" in self.names.taken, plainly_positive(expressions))
        self._boxes: dict[Basic, Box] = {}
        self.bars: dict[Basic, Any] = {}
        """Each mean that has been printed with a bar, and the sequence and axes that it is over."""
        self._averaged: dict[tuple[Basic, int], Basic] = {}

    def show(self, thing: Any) -> Box:
        if isinstance(thing, Distribution):
            return law_box(thing, self.show)
        if isinstance(thing, (tuple, list)):
            return self._Tuple(thing)
        if thing not in self._boxes:
            self._boxes[thing] = CONSTANTS.get(thing) or self.names.unshadowed(self._dispatch(thing))
            if thing.is_Matrix:
                self._boxes[thing].matrix = True
        return self._boxes[thing]

    def _dispatch(self, node: Basic) -> Box:
        for kind in type(node).__mro__:
            if method := getattr(self, f"_{kind.__name__}", None):
                return method(node)  # type: ignore[no-any-return]
            if kind.__name__ in FUNCTIONS:
                return FUNCTIONS[kind.__name__](*map(self.show, node.args))
        raise UnsupportedError(f"there is no notation for {type(node).__name__}")

    def span(self, plate: Iterable[Basic]) -> Box:
        """i = 1, …, n."""
        index, first, last = plate
        few = (last - first).is_Integer and 0 <= last - first <= 2
        values = [self.show(first + k) for k in range(last - first + 1)] if few else None
        return related(self.show(index), "=", listed(values or [self.show(first), _DOTS, self.show(last)]))

    # Numbers and symbols

    def _Integer(self, number: Expr) -> Box:
        return minus(numeral(-number.p)) if number.p < 0 else numeral(number.p)

    def _Float(self, number: Expr) -> Box:
        digits, _, power = sympy.sstr(abs(number), full_prec=False).partition("e")
        box: Box = Atom(digits)
        if power:
            scale = superscript(Atom("10"), self._Integer(S(int(power))))
            box = Row(box, Atom(r" \times ", " × ", 12.4), scale, rank=Rank.QUOTIENT)
        return minus(box) if number < 0 else box

    def _Held(self, number: Expr) -> Box:
        return self.show(number.value)

    def _Symbol(self, symbol: Symbol) -> Box:
        return self.names.letter(symbol, bold=symbol in self.names.sequences)

    def _MatrixSymbol(self, symbol: MatrixSymbol) -> Box:
        return self.names.letter(symbol, bold=True)

    def _Str(self, text: Basic) -> Box:
        return upright(text.name)

    def _Data(self, data: Data) -> Box:
        if data.array.size > LONGEST_PRINTED:
            return Fence(word(f"{' by '.join(map(str, data.array.shape))} values"), "[]")
        return self._Tuple(data.as_tuple())

    def _Tuple(self, items: Iterable[Any]) -> Box:
        return Fence(listed(map(self.show, items)))

    def _indexed(self, base: Basic, indices: list[Box], bold: bool) -> Box:
        box = self.names.letter(base, bold) if base.is_symbol else self.show(base)
        return subscript(box, run_together(indices))

    def _Element(self, node: Element) -> Box:
        indices = list(map(self.show, node.indices))
        if isinstance(node.base, Member):
            return self._indexed(node.base.base, [*map(self.show, node.base.indices), *indices], bold=False)
        return self._indexed(node.base, indices, bold=False)

    def _Indexed(self, node: Expr) -> Box:
        return self._indexed(node.base.label, list(map(self.show, node.indices)), bold=False)

    def _Member(self, node: Member) -> Box:
        return self._indexed(node.base, list(map(self.show, node.indices)), bold=True)

    def _Length(self, node: Expr) -> Box:
        head = operator("dim") if node.args[1] == 1 else subscript(operator("dim"), self.show(node.args[1]))
        return call(head, self.show(node.args[0]))

    # Arithmetic

    def _Add(self, node: Expr) -> Box:
        return self.arithmetic.sum(node)

    def _Mul(self, node: Expr) -> Box:
        return self.arithmetic.product(node)

    _Pow = _exp = _Rational = _Mul

    def _Wrapper(self, node: Expr) -> Box:
        return self.show(node.args[0])

    _Convergent = _Sized = _UnevaluatedExpr = _Wrapper

    def _Undefined(self, node: Expr) -> Box:
        return word("undefined")

    def _Alternatives(self, node: Expr) -> Box:
        return added(map(self.show, node.args))

    _Terms = _Alternatives

    def _Factors(self, node: Expr) -> Box:
        negative, first = without_sign(self.show(node.args[0]))
        rest = list(map(self.show, node.args[1:]))
        groups = rest if node.args[0] == -1 else [first, *rest]
        box = multiplied(groups)
        if sum(isinstance(group, Factors) and len(group.parts) > 1 for group in groups) > 1:
            # Densities side by side, each itself a product.
            operands = [*(Operand(group, Rank.QUOTIENT) for group in groups[:-1]), Operand(groups[-1], Rank.LOOP)]
            box = Row(*listed(operands, infix(r"\times", "×", 0, MEDIUM)).parts, rank=Rank.LOOP)
        return minus(box) if negative else box

    def _Ratio(self, node: Expr) -> Box:
        negative, above = without_sign(self.show(node.args[0]))
        box = Fraction(above, self.show(node.args[1]))
        return minus(box) if negative else box

    # Functions

    def _Function(self, node: Expr) -> Box:
        name = type(node).__name__
        head = spelt(name) if isinstance(node, sympy.core.function.AppliedUndef) else operator(name)
        return call(head, *map(self.show, node.args))

    def _Estimate(self, node: Any) -> Box:
        return call(operator(node.question.kind.replace("_", " ")), *map(self.show, node.shown))

    def _Basic(self, node: Basic) -> Box:
        return call(operator(type(node).__name__), *map(self.show, node.args))

    def _Abs(self, node: Expr) -> Box:
        inner = node.args[0]
        return Fence(self.show(negated(inner) if inner.is_Add and self.order.faces_backwards(inner) else inner), "||")

    def _probability(self, p: Expr) -> Box:
        """0.975 rather than 39/40."""
        if p.is_Rational and p.q > 2 and 0 < p < 1 and 10**LEVEL_DIGITS % p.q == 0:
            return Atom(f"0.{p.p * 10**LEVEL_DIGITS // p.q:0{LEVEL_DIGITS}}".rstrip("0"))
        return self.show(p)

    def _PhiInverse(self, node: Expr) -> Box:
        return FUNCTIONS["PhiInverse"](self._probability(node.args[0]))

    def _Log1p(self, node: Expr) -> Box:
        return FUNCTIONS["log"](added([ONE, self.show(node.args[0])]))

    def _Expm1(self, node: Expr) -> Box:
        return added([self.show(sympy.exp(node.args[0], evaluate=False)), minus(ONE)])

    def _Derivative(self, node: Expr) -> Box:
        box, partial = self.show(node.expr), Atom(r"\partial", "∂")
        orders = Counter(node.variables)

        def raised(base: Box, order: int) -> Box:
            return base if order == 1 else superscript(base, Atom(str(order)))

        below = [part for x, order in orders.items() for part in (partial, raised(self.show(x), order))]
        return Row(Factors(Fraction(raised(partial, orders.total()), Factors(*below)), box), rank=Rank.LOOP)

    def _Partial(self, node: Any) -> Box:
        """∂₁ is the derivative in the function's first parameter."""
        signs = (
            subscript(Atom(r"\partial", "∂"), Atom(str(k))) for k, n in enumerate(node.orders, 1) for _ in range(n)
        )
        return Row(Factors(*signs, self.show(node.function(*node.arguments, evaluate=False))), rank=Rank.LOOP)


def run_together(indices: list[Box]) -> Box:
    """ij, but i,10 and t − 1,j."""
    single = all(len(index.set(Style.PLAIN).source) == 1 for index in indices)
    digits = all(index.set(Style.PLAIN).source.isdigit() for index in indices)
    return listed(indices, Atom(" ", "", 0) if single and not digits else Atom(","))
