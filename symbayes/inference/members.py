"""Puts one question to many members of a plate by deriving its answer once, with a symbol for the index."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from sympy import Basic, Tuple

from symbayes.budget import within
from symbayes.errors import SymbayesError
from symbayes.oracle import evaluate
from symbayes.special import free

FEWEST_MEMBERS, MOST_SECONDS = 4, 10
_MEMBER = re.compile(r"(\w+)\[([0-9, ]+)\]")


def name_and_indices(quantity: str) -> tuple[str, tuple[int, ...]]:
    """Of `theta[2, 1]`. Any other text has no indices."""
    found = _MEMBER.fullmatch(quantity)
    return (found[1], tuple(map(int, found[2].split(",")))) if found else (quantity, ())


class GeneralMembers:
    """Each method gives None where the general member does not serve, and the member must be asked about by itself."""

    def __init__(self, model: Any) -> None:
        self._model, self._answers = model, dict[tuple[str, str], Any]()

    def value(self, query: str, quantity: str, timeout: Any, values: Mapping[str, Any] = {}, **how: Any) -> Any:
        """The query has `{}` for the quantity. `values` are for its own constants, and `how` is for `evaluate`."""

        def number(answer: Basic, indices: dict[str, int]) -> Any:
            return evaluate(answer, {**indices, **values}, timeout=timeout, **how)

        return self._asked(query, lambda member: self._model.query(query.format(member)), number, quantity, timeout)

    def family(self, quantity: str, timeout: Any) -> str | None:
        """The general law may be a mixture of cases, of which each member has just one."""
        found = self._asked("", self._model.posterior, lambda law, _: law.family, quantity, timeout)
        return None if found == "Mixture" else found

    def _asked(self, key: str, ask: Callable[[str], Any], at: Callable[..., Any], quantity: str, timeout: Any) -> Any:
        name, places = name_and_indices(quantity)
        if not (places and timeout and self._is_long(name)):
            return None
        indices = {f"index_{axis}_": place for axis, place in enumerate(places)}
        # It stays None after a failure, so that none is met twice.
        is_new, answer = (key, name) not in self._answers, self._answers.get((key, name))
        self._answers[key, name] = None
        with suppress(SymbayesError):
            if is_new:
                answer = within(min(timeout, MOST_SECONDS), lambda: ask(f"{name}[{', '.join(indices)}]"))
            if answer is not None:
                found, self._answers[key, name] = at(answer, indices), answer
                return found
        return None

    def _is_long(self, name: str) -> bool:
        graph = self._model.graph
        if name not in graph.layouts or name in graph.arrangements:
            return False
        sizes = self._model.bound(Tuple(*graph.layouts[name].sizes))
        return not free(sizes) and max(map(evaluate, sizes)) >= FEWEST_MEMBERS
