"""Writes expressions as model text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import count

from sympy import Basic, Expr, Mul, Rational, S

from symbayes.model.stan.syntax import Unreadable
from symbayes.model.stan.terms import TESTS, Op, Range, is_op
from symbayes.model.tokens import Place

CHOICE, OR, AND, TEST, SUM, PRODUCT, POWER, ATOM = range(8)
RESERVED = frozenset(("for", "in", "if", "else", "and", "or", "not", "pi", "oo", "inf", "e"))
Text = tuple[str, int]
"""With how tightly it binds."""


class Writer:
    """Gives each index and each nameless sequence a name that the program does not use."""

    def __init__(self, taken: Iterable[str], names: dict[Basic, str]) -> None:
        self.taken, self.names = {*taken, *RESERVED}, dict(names)
        self.indices: dict[Basic, str] = {}
        self.shapes: dict[Basic, tuple[Expr, ...]] = {}
        """Of the names that have been written as whole matrices."""

    def _unused(self, stem: str, spares: Sequence[str] = ()) -> str:
        busy = self.taken.union(self.indices.values(), self.names.values())
        name = next((name for name in (stem, *spares) if name not in busy), None)
        return name or next(f"{stem}_{number}" for number in count(1) if f"{stem}_{number}" not in busy)

    @contextmanager
    def loops(self, spans: Iterable[Range]) -> Iterator[str]:
        outer, written = self.indices, []
        for variable, lower, upper in spans:
            ends = f"{self.text(lower, SUM)}..{self.text(upper, SUM)}"
            self.indices = {**self.indices, variable: self._unused(variable.name, "ijklm")}
            written.append(f"{self.indices[variable]} in {ends}")
        try:
            yield f" for {', '.join(written)}" if written else ""
        finally:
            self.indices = outer

    def name(self, symbol: Basic) -> str:
        if symbol.is_Dummy and symbol not in self.indices and symbol not in self.names:
            # Nor may it look like an index, which a statement further on could then shadow.
            self.names[symbol] = self._unused(symbol.name + "_" * (len(symbol.name) == 1))
        return self.indices.get(symbol) or self.names.get(symbol) or symbol.name

    def text(self, value: Basic, binding: int = CHOICE) -> str:
        text, own = self._written(value)
        return text if own >= binding else f"({text})"

    def _list(self, values: Iterable[Basic]) -> str:
        return ", ".join(map(self.text, values))

    def _written(self, value: Basic) -> Text:
        if isinstance(value, Op):
            return self._operation(value.name, value.operands)
        if value.is_Symbol:
            return self.name(value), ATOM
        if value.is_Add:
            terms = [(term.as_coeff_Mul()[0] < 0, term) for term in value.args]
            texts = sorted((bool(minus), t.is_Number, self.text(-t if minus else t, PRODUCT)) for minus, t in terms)
            joined = " ".join(f"{'-' if minus else '+'} {text}" for minus, _, text in texts)
            return joined[2:] if joined[0] == "+" else f"-{joined[2:]}", SUM
        if value.as_coeff_Mul()[0] < 0 or value is S.NegativeInfinity:
            return f"-{self.text(Mul(-1, value), PRODUCT)}", SUM
        if value.is_Mul or (value.is_Pow and value.exp < 0):
            return self._product(value)
        if value.is_Pow:
            return self._operation("^", value.args)
        if value.is_Rational:
            return _number(value)
        return {S.Infinity: "oo", S.Pi: "π"}[value], ATOM

    def _product(self, value: Expr) -> Text:
        times, rest = value.as_coeff_Mul()
        factors = Mul.make_args(rest)
        below = sorted(self.text(1 / f, POWER) for f in factors if f.is_Pow and f.exp < 0)
        above = sorted(self.text(f, POWER) for f in factors if not (f.is_Pow and f.exp < 0))
        if times.is_Rational and (times.p == 1 or _number(times)[1] != ATOM):
            below, times = [str(times.q)] * (times.q != 1) + below, S(times.p)
        above = [self.text(times)] * (times != 1 or not above) + above
        return " / ".join([" * ".join(above), *below]), PRODUCT

    def _operation(self, name: str, operands: tuple[Expr, ...]) -> Text:
        if name in TESTS:
            return f" {name} ".join(self.text(side, SUM) for side in operands), TEST
        if name.startswith("for "):
            with self.loops([Range(*operands[1:])]) as loop:
                body = self.text(operands[0]) + loop
            return f"[{body}]" if name == "for list" else f"{name[4:]}({body})", ATOM
        if name.startswith("="):
            return f"{name[1:]}={self.text(operands[0])}", CHOICE
        match name, operands:
            case "at", (base, *indices):
                return f"{self.text(base, ATOM)}[{self._list(indices)}]", ATOM
            case "if", (condition, chosen, other):
                return f"{self.text(chosen, SUM)} if {self.text(condition, OR)} else {self.text(other)}", CHOICE
            case "and" | "or", _:
                return f" {name} ".join(self.text(part, TEST) for part in operands), AND if name == "and" else OR
            case "^", (base, exponent):
                # The notation takes a bare e^x for a slip.
                written = "(+e)" if str(base) == "e" and base.is_Symbol else self.text(base, ATOM)
                return f"{written}^{self.text(exponent, ATOM)}", POWER
            case "@", _:
                return " @ ".join(self.text(part, PRODUCT if is_op(part, "@") else POWER) for part in operands), PRODUCT
            case ".T", (matrix,):
                return f"{self.text(matrix, ATOM)}.T", ATOM
            case "[]", _:
                return f"[{self._list(operands)}]", ATOM
            case "matrix", (symbol, *shape):
                self.shapes[symbol] = tuple(shape)
                return self.name(symbol), ATOM
            case "?", (reason, line, column, source):
                raise Place(int(line), int(column), source.name).error(reason.name, Unreadable)
        return f"{name}({self._list(operands)})", ATOM


def _number(value: Rational) -> Text:
    """A decimal where a short one is exact."""
    places = next((k for k in range(30) if 10**k % value.q == 0), None)
    if places is None or value.q == 2 == value.p + 1:
        return f"{value.p}/{value.q}", PRODUCT
    digits = Decimal(value.p * 10**places // value.q).as_tuple().digits
    return format(Decimal((0, digits, -places)), "f"), ATOM
