"""Reads a bar that stands outside every call, as in `posterior("mu | tau")`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from symbayes.model.printed import parse_expression
from symbayes.model.queries import QueryReader
from symbayes.model.structure import Bar, Graph
from symbayes.model.tokens import words


def read_bar(graph: Graph, subjects: Sequence[Any]) -> tuple[tuple[Any, ...], Bar]:
    """The subjects of ("mu", "v | tau") or of ("mu, v | tau",), and the bar. With none, the bar is empty."""
    if not subjects or not isinstance(text := subjects[-1], str):
        return tuple(subjects), Bar()
    starts, cuts, depth = [0, *accumulate(map(len, text.splitlines(keepends=True)))], [-1], 0
    for word in words(text, statements=False):
        depth += (word.kind in ("_OPEN", "BRACKET")) - (word.kind in ("_CLOSE", "_UNBRACKET"))
        if not depth and word.kind in ("_COMMA", "_BAR"):
            cuts.append(starts[(word.place.line or 1) - 1] + (word.place.column or 1) - 1)
        if not depth and word.kind == "_BAR":
            term = parse_expression(" " * (cuts[-2] + 1) + text[cuts[-2] + 1 :]).parts[1]
            bar = (reader := QueryReader(graph, term)).bar(term)
            bar = reader.with_rules(Bar(bar.given, (), reader.requirements(bar.args[0], term)))
            return (*subjects[:-1], *(text[start + 1 : end].strip() for start, end in pairwise(cuts))), bar
    return tuple(subjects), Bar()
