"""Models that are read from a Stan program."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from sympy import Basic

from symbayes.api.core import Core
from symbayes.budget import DEFAULT, budgeted_methods, within
from symbayes.errors import ModelError
from symbayes.inference.objective.priors import ObjectivePosterior
from symbayes.model import read_text
from symbayes.model.groups import numbered, sizes_of
from symbayes.model.structure import Graph
from symbayes.model.summaries import is_statistic
from symbayes.model.values import known_names
from symbayes.oracle.inputs import by_name

if TYPE_CHECKING:
    from symbayes.model.stan import Program


class Waiting:
    """Stands for the posterior of a program that cannot be read until some of its data are given."""

    def __init__(self, error: ModelError) -> None:
        self.error = error

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") or name == "error" else copy.copy(self.error)


@budgeted_methods
class Programs(Core):
    _program: Program | None = None
    _data: Mapping[str, Any] = {}
    """All that was given for the program's data block. The model itself may take less, or more."""

    @classmethod
    def read(cls, path: str | PathLike[str], *, timeout: float | None = DEFAULT) -> Self:
        """The model in a file: a Stan program if its name ends in `.stan`, and otherwise model text.

        >>> from pathlib import Path
        >>> _ = Path("coin.sb").write_text("p ~ Beta(1, 3)")
        >>> sb.Model.read("coin.sb").query("E(p)")
        1/4
        """
        text = read_text(path)
        return (cls.from_stan if Path(path).suffix.lower() == ".stan" else cls)(text, timeout=timeout)

    @classmethod
    def from_stan(cls, text: str, *, timeout: float | None = DEFAULT) -> Self:
        """The model whose density is exp(target) of a Stan program.

        >>> from symbayes import Model
        >>> text = "data { int y; } parameters { real<lower=0, upper=1> p; } model { y ~ bernoulli(p); }"
        >>> coin = Model.from_stan(text)
        >>> print(coin)
        p ~ Uniform(0, 1)
        y ~ Bernoulli(p)
        observe y
        >>> coin.given(y=1).query("E(p)")
        2/3
        """
        from symbayes.model.stan import Program  # most uses never need it

        if not isinstance(text, str):
            raise ModelError(f"a Stan program is text, not {type(text).__name__}")
        model = cls("nothing ~ Flat()", timeout=timeout)
        model._program = within(timeout, lambda: Program(text))
        return within(timeout, lambda: model._translated({}))

    def _translated(self, data: Mapping[str, Any]) -> Self:
        assert self._program is not None
        model, found = copy.copy(self), self._program.translation(data)
        model._data = data
        if isinstance(found, ModelError):
            model.inference, model.source = Waiting(found), None  # type: ignore[assignment]
        elif isinstance(self.inference, Waiting) or found.graph is not self.graph:
            model.inference, model.source, model.values = ObjectivePosterior(found.graph), found.text, {}
        return model

    @property
    def symbols(self) -> dict[str, Basic]:
        """The SymPy symbol of every name in the model, and in a Stan program's data block."""
        declared = self._program.inputs.symbols if self._program else {}
        return dict(declared) if isinstance(self.inference, Waiting) else declared | self.graph.symbols

    def given(self, values: Any = None, /, **named: Any) -> Self:
        """The same model with values for some or all of its constants and data, or for statistics such as "mean(x)".

        `values` is a mapping, a data frame or the path of a data file. Groups may be named by text, and are numbered as
        they first appear. A None or a NaN among observed values makes that datum unknown.
        As CmdStan does, a Stan program ignores the keys of `values` that its data block does not declare.

        >>> model = sb.Model("r ~ Gamma(a, rate=1); x[i] ~ Poisson(r) for i in 1..n; observe x")
        >>> model.given(a=2, x=[3, 0, 4]).posterior("r")
        Gamma(shape=9, rate=4)
        """
        if self._program is None:
            return super().given(values, **named)
        offered = by_name(self._offered(values))
        new = {key: value for key, value in offered.items() if key in self._program.data or is_statistic(key)} | named
        statistics = {key: new.pop(key) for key in list(new) if is_statistic(key)}
        new, groups = numbered(self._inputs, new, self.groups)
        new = {**self._data, **new}
        model = self._translated(self._program.checked(new | sizes_of(groups, new)))
        model.groups = groups
        if isinstance(model.inference, Waiting) and not statistics:
            return model
        taken = known_names(model.graph)
        return Core.given(model, {name: value for name, value in model._data.items() if name in taken} | statistics)

    def prior(self) -> Self:
        """The same model with nothing observed.

        >>> sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").given(x=1).prior().query("E(p)")
        1/2
        """
        model = super().prior()
        model._program = None
        return model

    @property
    def _inputs(self) -> Graph:
        return self._program.inputs if self._program else self.graph

    def __str__(self) -> str:
        """The model's text, where it has one. That of a Stan program is its translation."""
        if isinstance(self.inference, Waiting):
            return f"# A Stan program that needs values. {self.inference.error.message}"
        return self.source.strip("\n") if self.source else repr(self)
