"""SymPy's everyday operations on answers, with symbols matched by name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sympy import Basic

from symbayes.budget import budgeted
from symbayes.errors import DomainError
from symbayes.oracle import Oracle
from symbayes.oracle.inputs import as_expression
from symbayes.oracle.options import names_of
from symbayes.special.methods import differentiate

if TYPE_CHECKING:
    from symbayes.testing.equality import Comparison

_MODULES = {"numpy": "numpy", "scipy": "numpy", "mpmath": "mpmath"}


@budgeted
def code(answer: Any, language: str = "numpy", *, arguments: Any = None, name: str = "answer") -> str:
    """The source of a standalone function, in "numpy", "mpmath", "c", "jax" or "stan".

    It takes `arguments` in order: by default every symbol, sorted by name, except the sizes that follow from the
    data. Outside the answer's conditions Python code raises `ValueError`, and C code gives NaN. The code bounds its
    own rounding error; where that is too large, Python code raises the precision and C code gives NaN.
    Code for JAX and Stan has no such bound, and its header says where it was measured to be accurate.

    For `model.gibbs()`, `model.variational()` or `model.em()` it is a NumPy module that runs the scheme.

    >>> exec(sb.code(sb.Model("y ~ Exponential(rate=r)").query("E(y)")), module := {})
    >>> float(module["answer"](4))
    0.25
    """
    if hasattr(type(answer), "sweep"):
        from symbayes.render.code.sweeps.module import module

        return module(answer.sweep, language)
    if language in ("jax", "stan"):
        from symbayes.render.code.autodiff.source import AutodiffFunction
        from symbayes.testing.ranges import described

        function = AutodiffFunction(as_expression(answer), arguments, language, name)
        header = described(function.runnable(), Oracle(answer, list(function.parameters)))
        return function.source(header + ["SciPy's special functions stood in for Stan's."] * (language == "stan"))
    from symbayes.render.code.source import code as written

    return written(answer, language, arguments=arguments, name=name)


@budgeted
def lambdify(names: Any, answer: Any, modules: str = "numpy") -> Callable[..., Any]:
    """The answer as a function of these names, in "numpy" or "mpmath" arithmetic, as accurate as `code`'s.

    >>> mean = sb.lambdify(["a", "b"], sb.Model("p ~ Beta(a, b)").query("E(p)"))
    >>> float(mean(1, 3))
    0.25
    """
    from symbayes.render.code.loading import load

    if not isinstance(modules, str) or modules not in _MODULES:
        raise DomainError(f"modules is one of {', '.join(_MODULES)}, not {modules!r}")
    return load(as_expression(answer), names_of(names), _MODULES[modules])


@budgeted
def diff(answer: Any, *names: Any) -> Basic:
    """The derivative in each name in turn. `"x[2]"` is one datum, and a whole number repeats the name before it.

    >>> sb.formula(sb.diff(sb.Model("y ~ Gamma(a, rate=b)").query("E(y)"), "b"))
    -a/b**2
    """
    return differentiate(as_expression(answer), names)


@budgeted
def same(mine: Any, answer: Any, *, points: int = 30, seed: int = 0) -> "Comparison":
    """Whether a formula equals an answer at random legal values: a true result, or a false one with a counterexample.

    `mine` is a SymPy expression, text in the model's notation, or a function whose parameters are named as the
    symbols are. They are compared to 27 digits, or to 9 where `mine` works in floats.

    >>> mean = sb.Model("p ~ Beta(a, b)").query("E(p)")
    >>> bool(sb.same("1 - b / (a + b)", mean)), bool(sb.same("a / b", mean))
    (True, False)
    """
    from symbayes.testing.equality import compare

    return compare(mine, as_expression(answer), points, seed)
