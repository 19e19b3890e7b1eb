"""Generated code as a callable: what `sb.lambdify` and the hooks for `sympy.lambdify` return."""

from collections.abc import Callable, Sequence
from typing import Any

import mpmath
from sympy import Basic

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle import Oracle
from symbayes.render.code import code


def load(answer: Basic, names: Sequence[str], language: str) -> Callable[..., Any]:
    """An answer that has no standalone code, such as an integral, goes to the oracle."""
    try:
        source = code(answer, language, arguments=names)
    except UnsupportedError:
        oracle = Oracle(answer, names)
        return oracle if language == "numpy" else lambda *values: oracle.evaluate(*values, digits=mpmath.mp.dps)
    namespace: dict[str, Any] = {}
    exec(compile(source, "<symbayes code>", "exec"), namespace)

    def function(*values: Any) -> Any:
        if len(values) != len(names):
            raise DomainError(f"{len(values)} values are given for the {len(names)} names {list(names)}")
        # `sympy.lambdify` passes the symbol itself where it was left out of the arguments.
        if missing := [str(value) for value in values if isinstance(value, Basic) and value.free_symbols]:
            raise DomainError(f"no value is given for {', '.join(missing)}")
        try:
            return namespace["answer"](*values)
        except (ValueError, ZeroDivisionError) as error:
            raise DomainError(str(error) or "the answer divides by zero at these values") from error

    return function
