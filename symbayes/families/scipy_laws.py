"""Frozen SciPy distributions for the wrappers, built on those of their parts. Importing this loads SciPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scipy import stats

from symbayes.deferred import np

Function = Callable[[Any], Any]


class _Given:
    """A SciPy distribution with these three functions. SciPy works out the rest from them."""

    functions: tuple[Function, Function, Function]

    def _pdf(self, x: Any) -> Any:
        return self.functions[0](x)

    _pmf = _pdf

    def _step(self, x: Any) -> Any:
        return np.floor(x) if isinstance(self, stats.rv_discrete) else x

    def _cdf(self, x: Any) -> Any:
        return self.functions[1](self._step(x))

    def _sf(self, x: Any) -> Any:
        return self.functions[2](self._step(x))


def frozen(discrete: bool, lower: float, upper: float, *functions: Function) -> Any:
    """The law with this density or mass, cdf and sf."""
    kind = stats.rv_discrete if discrete else stats.rv_continuous
    # Freezing makes a new instance from the class alone, so the class holds the functions.
    return type("Law", (_Given, kind), {"functions": functions})(a=lower, b=upper, name="law")()


def height(law: Any) -> Function:
    return law.pmf if isinstance(law.dist, stats.rv_discrete) else law.pdf


def restricted(law: Any, lower: float, upper: float) -> Any:
    """A frozen law given lower ≤ X ≤ upper."""
    discrete = isinstance(law.dist, stats.rv_discrete)
    before = lower - 1 if discrete else lower

    def mass(start: Any, end: Any) -> Any:
        return np.where(law.cdf(start) < 0.5, law.cdf(end) - law.cdf(start), law.sf(start) - law.sf(end))

    total = mass(before, upper)
    functions = (lambda x: height(law)(x) / total, lambda x: mass(before, x) / total, lambda x: mass(x, upper) / total)
    return frozen(discrete, lower, upper, *functions)


def mixed(weights: list[float], laws: list[Any], lower: float, upper: float) -> Any:
    def average(parts: list[Function]) -> Function:
        return lambda x: sum(weight * part(x) for weight, part in zip(weights, parts, strict=True))

    functions = [height(law) for law in laws], [law.cdf for law in laws], [law.sf for law in laws]
    return frozen(isinstance(laws[0].dist, stats.rv_discrete), lower, upper, *map(average, functions))
