"""Writes operations as C statements, in long double."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sympy import S

from symbayes.render.code.operations import (
    Op,
    number,
)
from symbayes.render.code.translation import refusal
from symbayes.render.code.writers import Writer, grouped
from symbayes.special.data import as_number


def _long_double(number: Any) -> str:
    if not number.is_Rational:
        return "INFINITY" if number > 0 else "-INFINITY"
    if number and not S(10) ** -4900 < abs(number) < S(10) ** 4900:
        raise refusal("a number out of the range of floats")
    digits, mark, exponent = str(number.evalf(22)).partition("e")
    return f"{digits.rstrip('0') if '.' in digits else digits + '.'}{mark}{exponent}L".replace(".L", ".0L")


class CWriter(Writer):
    language, infinity, hoists_all = "c", "INFINITY", False

    def assign(self, name: str, text: str) -> None:
        self.write(f"{name} = {text};")

    def constant(self, name: str, text: str) -> None:
        self.assign(f"const long double {name}", text)

    def declare(self) -> str:
        self.write(f"long double {(name := self.fresh())};")
        return name

    def accumulator(self, start: str) -> str:
        self.assign(f"long double {(name := self.fresh())}", start)
        return name

    @contextmanager
    def block(self, header: str, bound: dict[Op, str] | None = None) -> Iterator[None]:
        with super().block(header, bound):
            yield
        self.write("}")

    def opening(self, header: str) -> str:
        return f"{header} {{"

    def testing(self, test: str) -> str:
        return f"if ({test})"

    def counting(self, index: str, lower: str, upper: str) -> str:
        self.write(f"if (!({upper} - {grouped(lower)} < 1e9)) return SB_DOUBTFUL;")
        return f"for (long double {index} = {lower}; {index} <= {grouped(upper)}; {index}++)"

    def _undefined_text(self, node: Op) -> str:
        self.write("return SB_ILLEGAL;")
        return "NAN"

    def _if_text(self, node: Op) -> str:
        if any(branch.raises or (branch.loops and branch not in self._known) for branch in node.args[1:]):
            return super()._if_text(node)
        return "{} ? {} : {}".format(*(grouped(self.value(part)) for part in node.args))

    def _number_text(self, node: Op) -> str:
        return _long_double(node.detail)

    def _data_text(self, node: Op) -> str:
        numbers = ", ".join(
            _long_double(number(entry).detail if isinstance(entry, (int, float)) else as_number(entry))
            for entry in node.detail.array.ravel().tolist()
        )
        self.write(f"static const long double {(name := self.fresh())}[] = {{{numbers or 0}}};")
        return name

    def _extent(self, base: Op, axis: int) -> str:
        if base.kind == "data":
            return str(base.detail.array.shape[axis - 1])
        return f"{self.value(base)}size{axis}"

    def _length_text(self, node: Op) -> str:
        return f"(long double){self._extent(node.args[0], int(node.detail))}"

    def _entry_text(self, node: Op) -> str:
        base, *indices = node.args
        place = "0"
        for axis, index in enumerate(indices, 1):
            place = f"sb_place({place}, {self.value(index)}, {self._extent(base, axis)})"
        return f"sb_entry({self.value(base)}, {place})"
