"""What the groups of `Model`'s methods share: reading an argument in the model's names, and finishing an answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from sympy import Basic, Expr

from symbayes.api.reports import Reports
from symbayes.errors import ModelError
from symbayes.families.arguments import as_scalar
from symbayes.model import read_quantity, requirements_of
from symbayes.model.summaries import Summaries
from symbayes.special import free, replace
from symbayes.special.matrices import is_matrix

Text: TypeAlias = str | Basic
"""An expression in the model's notation, or a SymPy one whose symbols are matched by name."""


class Reader(Reports):
    def _answer(self, value: Basic) -> Basic:
        return self.bound(self.inference.finished(value))

    def _without_data(self) -> Self:
        """The model with the values of its constants, and of their statistics, alone.

        Questions about data in general go to this one, since a plan may write the given values into its answers.
        """
        graph = self.graph
        data = {str(symbol) for symbol in graph.observed}
        bare = self._with(self.inference, {name: v for name, v in self.values.items() if name not in data})
        known = {key: value for key, value in self.summaries.given.items() if free(key).isdisjoint(graph.observed)}
        bare.summaries = Summaries().extended(graph, known, bare.values)
        return bare

    def _read(self, text: Any, actions: Mapping[str, Basic] | None = None) -> Basic:
        graph = self.graph
        names = {**graph.symbols, **(actions or {})}
        if isinstance(text, str):
            value, rules = read_quantity(graph, text, actions)
            self._require(rules)
            return value
        value = text if isinstance(text, Basic) else as_scalar(text)
        known = {str(each.symbol): each.value for each in graph.definitions if not each.plates}
        names |= {
            name: v for name, v in known.items() if names[name] not in graph.observed and name not in (actions or ())
        }
        value = replace(value, {symbol: names[symbol.name] for symbol in free(value) if symbol.name in names})
        self._require(rule for rule in requirements_of(value) if free(rule).isdisjoint((actions or {}).values()))
        return value

    def _scalar(self, text: Any, actions: Mapping[str, Basic] | None = None) -> Expr:
        value = self._read(text, actions)
        if not isinstance(value, Expr) or is_matrix(value):
            raise ModelError(f"expected one number, not {text}; a condition c becomes one as `1 if c else 0`")
        return value
