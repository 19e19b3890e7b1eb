"""Operations as JAX or Stan statements, for one point. A case that is not taken is never computed."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from symbayes.errors import UnsupportedError
from symbayes.render.code.bounds import COMPARISONS
from symbayes.render.code.c_writer import CWriter
from symbayes.render.code.operations import Op
from symbayes.render.code.translation import refusal
from symbayes.render.code.writers import Writer, grouped

_ALIKE = ("exp", "log", "sqrt", "floor", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")
_FUNCTIONS: dict[str, tuple[str, str | None]] = {
    **{sign: (f"{{g0}} {sign} {{g1}}",) * 2 for sign in COMPARISONS},
    **{name: (f"jnp.{name}({{0}})", f"{name}({{0}})") for name in (*_ALIKE, "asinh", "acosh", "atanh")},
    **{name: (f"jnp.{name.lower()}({{0}})", f"{name.lower()}({{0}})") for name in ("Abs", "Log1p", "Expm1")},
    **{name: (f"special.{name}({{0}})", f"{name}({{0}})") for name in ("erf", "erfc", "digamma")},
    "negative": ("-{g0}", "-{g0}"),
    "divide": ("jnp.divide({0}, {1})", "{g0} / {g1}"),
    "square": ("{g0} ** 2", "square({0})"),
    "Pow": ("jnp.power({0}, {1})", "pow({0}, {1})"),
    "true": ("True", "1"),
    "false": ("False", "0"),
    "And": ("{g0} & {g1}", "{g0} && {g1}"),
    "Or": ("{g0} | {g1}", "{g0} || {g1}"),
    "Not": ("jnp.logical_not({0})", "!{g0}"),
    "ceiling": ("jnp.ceil({0})", "ceil({0})"),
    "nearest": ("jnp.rint({0})", "round({0})"),
    "atan2": ("jnp.atan2({0}, {1})", "atan2({0}, {1})"),
    "Max": ("jnp.maximum({0}, {1})", "fmax({0}, {1})"),
    "Min": ("jnp.minimum({0}, {1})", "fmin({0}, {1})"),
    "gamma": ("special.gamma({0})", "tgamma({0})"),
    "loggamma": ("special.gammaln({0})", "lgamma({0})"),
    "polygamma": ("special.polygamma(int({0}), {1})", None),
    "trigamma": ("special.polygamma(1, {0})", "trigamma({0})"),
    "GammaP": ("special.gammainc({0}, {1})", "gamma_p({0}, {1})"),
    "GammaQ": ("special.gammaincc({0}, {1})", "gamma_q({0}, {1})"),
    "betainc": ("special.betainc({0}, {1}, {2})", "inc_beta({0}, {1}, {2})"),
    "PhiInverse": ("special.ndtri({0})", "inv_Phi({0})"),
}
_TESTS = (*COMPARISONS, "And", "Or", "Not", "true", "false", "every")


def _is_test(node: Op) -> bool:
    return _is_test(node.args[1]) if node.kind == "if" else node.kind in _TESTS


class AutodiffWriter(Writer):
    """Sizes and indices are whole numbers that are known before the values are."""

    hoists_all = False
    column: int

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._counters: dict[Op, str] = {}

    def call(self, kind: str, texts: list[str]) -> str:
        if (template := _FUNCTIONS.get(kind, (None, None))[self.column]) is None:
            raise refusal(f"{kind.removeprefix('scaled ')} in {self.language}")
        return template.format(*texts, **{f"g{place}": grouped(text) for place, text in enumerate(texts)})

    def _polygamma_text(self, node: Op) -> str:
        texts = list(map(self.value, node.args))
        return self.call("trigamma", texts[1:]) if node.args[0].detail == 1 else self.call("polygamma", texts)

    def _fold_text(self, node: Op) -> str:
        """A search by bisection would also have a gradient of 0."""
        raise refusal(f"a root or a recursion in {self.language}")

    _root_text = _fold_text

    def _data_text(self, node: Op) -> str:
        raise UnsupportedError(f"data are arguments in {self.language}; take the answer from the model without values")

    def whole(self, node: Op) -> str:
        if node in self._counters:
            return self._counters[node]
        if node.kind == "number" and node.detail.is_Integer:
            return str(node.detail)
        if node.kind == "length":
            return self.extent(self.value(node.args[0]), int(node.detail))
        if node.kind in ("add", "multiply", "negative"):
            parts = (grouped(self.whole(part)) for part in node.args)
            return "-" * (node.kind == "negative") + (" * " if node.kind == "multiply" else " + ").join(parts)
        raise refusal(f"an index or a number of terms that is not a length, in {self.language}")

    def extent(self, array: str, axis: int) -> str:
        raise NotImplementedError


class JaxWriter(AutodiffWriter):
    language, column, infinity = "jax", 0, "jnp.inf"

    def extent(self, array: str, axis: int) -> str:
        return f"{array}.shape[{axis - 1}]"

    def _length_text(self, node: Op) -> str:
        return f"float({self.whole(node)})"

    def _entry_text(self, node: Op) -> str:
        return f"{self.value(node.args[0])}[{', '.join(f'{self.whole(index)} - 1' for index in node.args[1:])}]"

    def _undefined_text(self, node: Op) -> str:
        return "jnp.nan"

    def _function(self, body: Op, argument: str = "", bound: dict[Op, str] | None = None) -> str:
        if not argument and (body in self._known or body.kind == "number"):
            return f"lambda: {self.value(body)}"
        with self.block(f"def {(name := self.fresh('term' if argument else 'case'))}({argument})", bound):
            self.write(f"return {self.value(body)}")
        return name

    def _if_text(self, node: Op) -> str:
        # What the test computes stays out of the cases, since a gradient of 0 times an infinite slope is NaN.
        with self.scope():
            test = self.value(node.args[0])
        return self.define(f"lax.cond({test}, {', '.join(map(self._function, node.args[1:]))})")

    def loop(self, node: Op) -> str:
        index, lower, upper, body = node.args
        if not self._counters.keys().isdisjoint((lower, upper)):
            raise refusal("a ragged sum in jax")
        self.hoist([body], [index])
        span = f"jnp.arange({self.whole(lower)}, {self.whole(upper)} + 1)"
        counter = self._counters[index] = self.fresh("i")
        term = self._function(body, counter, {index: f"(1.0 * {counter})"})
        del self._counters[index]
        name = {"product": "prod", "largest": "max", "smallest": "min", "every": "all"}.get(node.kind, "sum")
        start = {"max": ", initial=-jnp.inf", "min": ", initial=jnp.inf"}.get(name, "")
        return self.define(f"jnp.{name}(jax.vmap({term})({span}){start})")


class StanWriter(AutodiffWriter):
    language, column, infinity = "stan", 1, "positive_infinity()"
    opening, testing = CWriter.opening, CWriter.testing  # type: ignore[assignment]

    def assign(self, name: str, text: str) -> None:
        self.write(f"{name} = {text};")

    def value(self, node: Op, named: bool = False) -> str:
        outer, self._type = getattr(self, "_type", ""), "int" if _is_test(node) else "real"
        text = super().value(node, named)
        self._type = outer
        return text

    def constant(self, name: str, text: str) -> None:
        self.assign(f"{self._type} {name}", text)

    def declare(self) -> str:
        self.write(f"{self._type} {(name := self.fresh())};")
        return name

    @contextmanager
    def block(self, header: str, bound: dict[Op, str] | None = None) -> Iterator[None]:
        with super().block(header, bound):
            yield
        self.write("}")

    def extent(self, array: str, axis: int) -> str:
        return f"size({array})" if axis == 1 else f"dims({array})[{axis}]"

    def _length_text(self, node: Op) -> str:
        return f"(1.0 * {self.whole(node)})"

    def _entry_text(self, node: Op) -> str:
        return f"{self.value(node.args[0])}[{', '.join(map(self.whole, node.args[1:]))}]"

    def _undefined_text(self, node: Op) -> str:
        self.reject(node.detail)
        return "0" if self._type == "int" else "not_a_number()"

    def reject(self, message: str) -> None:
        """A string in Stan has no escapes."""
        self.write(f'''reject("{re.sub(r"[^ !#-~]|[?%]", "'", message).replace(chr(92), "/")}");''')

    def loop(self, node: Op) -> str:
        index, lower, upper, body = node.args
        self.hoist([body], [index])
        start, step = {
            "product": (1.0, "{0} * {g1}"),
            "largest": (-math.inf, "fmax({0}, {1})"),
            "smallest": (math.inf, "fmin({0}, {1})"),
            "every": (1, "{0} && {g1}"),
        }.get(node.kind, (0.0, "{0} + {g1}"))
        total, span = (
            self.define(str(start).replace("inf", self.infinity)),
            f"({self.whole(lower)}):({self.whole(upper)})",
        )
        counter = self._counters[index] = self.fresh("i")
        with self.block(f"for ({counter} in {span})", {index: f"(1.0 * {counter})"}):
            self.assign(total, step.format(total, term := self.value(body), g1=grouped(term)))
        del self._counters[index]
        return total
