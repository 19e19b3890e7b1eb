"""The function's source in JAX or Stan, and a callable with which to measure it."""

import re
from collections.abc import Callable, Iterable
from functools import reduce
from types import SimpleNamespace
from typing import Any

import numpy as np
from sympy import Basic, Tuple

from symbayes.errors import DomainError, UnsupportedError
from symbayes.render.code.autodiff.expansion import expanded
from symbayes.render.code.autodiff.writers import JaxWriter, StanWriter
from symbayes.render.code.logs import LogTranslator
from symbayes.render.code.operations import TRUE, choose, op
from symbayes.render.code.source import Function, unquoted
from symbayes.render.code.translation import refusal, undefined
from symbayes.render.code.writers import grouped
from symbayes.special import free, replace
from symbayes.special.requirements import split

_JAX = """import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special


def {name}({listed}):
    if not jax.config.jax_enable_x64:
        raise ValueError('this needs float64: call jax.config.update("jax_enable_x64", True) first')
    arguments = (jnp.asarray(x, dtype=float) for x in [{listed}])
    return jnp.vectorize({name}_at_one_point, excluded={sequences})(*arguments)


"""


class AutodiffFunction(Function):
    def __init__(self, answer: Basic, arguments: Iterable[Any] | None, language: str, name: str) -> None:
        super().__init__(answer, arguments, language)
        if self.holds_matrices or isinstance(answer, Tuple):
            raise refusal(f"vectors, matrices and lists in {language}")
        lower, value = LogTranslator(self._never_negative), split(answer)[0]
        rules = (
            replace(rule, self._sizes)
            for rule in self._rules
            if not free(rule) <= self._sizes.keys() or rule.right != 0
        )
        self._checks = {expanded(lower.holds(r)): r.message or f"{r} must hold" for r in rules if r.left != r.right}
        self._value = expanded(lower(replace(value, self._sizes)))
        self.name, self._listed = str(name), ", ".join(each.identifier for each in self.parameters.values())
        words = set(re.findall(r"\w+", unquoted(self._source(language, "_"))))
        if not re.fullmatch(r"[A-Za-z](?:_?[A-Za-z0-9])*", self.name) or self.name in words:
            raise DomainError(f"{name!r} cannot be the name of the function")

    def source(self, header: list[str]) -> str:
        mark = "#" if self.language == "jax" else "//"
        return "".join(f"{mark} {line}\n" for line in header) + self._source(self.language, self.name)

    def _source(self, language: str, name: str) -> str:
        if language == "stan":
            return self._in_stan(name)
        sequences = [place for place, each in enumerate(self.parameters.values()) if each.rank]
        return _JAX.format(name=name, listed=self._listed, sequences=sequences) + self._at_one_point(name)

    def _at_one_point(self, name: str) -> str:
        legal = reduce(lambda x, y: op("And", x, y), self._checks) if self._checks else TRUE
        writer = JaxWriter([result := choose(legal, self._value, undefined(""))], self.names)
        writer.write(f"return {writer.value(result)}")
        return "\n".join([f"def {name}_at_one_point({self._listed}):", *writer.lines]) + "\n"

    def _in_stan(self, name: str) -> str:
        writer = StanWriter([*self._checks, self._value], self.names)
        for check, message in self._checks.items():
            with writer.block(f"if (!{grouped(writer.value(check))})"):
                writer.reject(message)
        writer.write(f"return {writer.value(self._value)};")
        typed = (
            f"array[{',' * (p.rank - 1)}] " * bool(p.rank) + f"real {p.identifier}" for p in self.parameters.values()
        )
        return "\n".join([f"real {name}({', '.join(typed)}) {{", *writer.lines, "}"]) + "\n"

    def runnable(self) -> Callable[..., Any]:
        """At one point. For Stan, which needs a compiler, it is the same operations on SciPy's functions."""
        if self.language == "stan":
            from scipy import special  # slow to load

            names = {
                "jnp": np,
                "special": special,
                "lax": SimpleNamespace(cond=lambda test, a, b: (a if test else b)()),
            }
            names["jax"] = SimpleNamespace(vmap=lambda term: lambda indices: [*map(term, indices)])
            exec(self._at_one_point("own"), names)
            return lambda *point: names["own_at_one_point"](*(np.asarray(x, float)[()] for x in point))  # type: ignore[operator]
        try:
            import jax
        except ImportError:
            raise UnsupportedError("code for JAX is measured in JAX, so it needs it: pip install jax") from None
        exec(self._source("jax", "own"), own := dict[str, Any]())
        compiled = jax.jit(own["own"])

        def in_float64(*point: Any) -> float:
            with jax.enable_x64(True):
                return float(compiled(*(np.asarray(x, float) for x in point)))

        return in_float64
