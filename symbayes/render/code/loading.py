"""Generated code as a callable: what `sb.lambdify` and the hooks for `sympy.lambdify` return."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import mpmath
import numpy as np
from sympy import Basic

from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.oracle import Oracle
from symbayes.render.code.source import code


def load(answer: Basic, names: Sequence[str], language: str) -> Callable[..., Any]:
    """The oracle takes what the code cannot: an integral, a series, the wording of a broken condition."""
    oracle = cache(lambda: Oracle(answer, names))

    def by_oracle(*values: Any) -> Any:
        return oracle()(*values) if language == "numpy" else oracle().evaluate(*values, digits=mpmath.mp.dps)

    namespace: dict[str, Any] = {}
    try:
        exec(compile(code(answer, language, arguments=names), "<symbayes code>", "exec"), namespace)
    except UnsupportedError:
        oracle()
        namespace["answer"] = by_oracle

    # The oracle is quicker than mpmath at the points that floats leave unsettled, above all with long data.
    def unsettled(_: Any, point: list[Any]) -> Any:
        if "sb_refined_matrices" in namespace:
            raise ArithmeticError  # there is one point, and `function` gives it to the oracle
        try:
            return np.ravel(oracle()(*(x if x.ndim else float(x) for x in point)))
        except (DomainError, ImproperPosteriorError) as error:
            raise ValueError from error  # as the code itself would, so that an element of an array is NaN

    namespace["sb_precise"] = unsettled

    def function(*values: Any) -> Any:
        if len(values) != len(names):
            raise DomainError(f"{len(values)} values are given for the {len(names)} names {list(names)}")
        # `sympy.lambdify` passes the symbol itself where it was left out of the arguments.
        if missing := [str(value) for value in values if isinstance(value, Basic) and value.free_symbols]:
            raise DomainError(f"no value is given for {', '.join(missing)}")
        try:
            return namespace["answer"](*values)
        except (ValueError, TypeError, IndexError, ArithmeticError, mpmath.libmp.NoConvergence):
            pass  # the oracle answers, or names what is wrong with the values
        return by_oracle(*values)

    return function
