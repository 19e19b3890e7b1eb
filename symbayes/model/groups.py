"""Groups that the data name by text, numbered in order of first appearance."""

from collections.abc import Container, Mapping
from itertools import zip_longest
from typing import Any
from unicodedata import normalize

from sympy import Basic

from symbayes.deferred import np
from symbayes.errors import DomainError
from symbayes.model.cells import is_missing, is_text
from symbayes.model.structure import Graph
from symbayes.special import Element

Groups = dict[str, tuple[str, ...]]
"""For the size of a plate, the names of its members."""
# What a word processor makes of quotes and dashes.
_TYPED = str.maketrans("‘’“”‐‑–—", "''\"\"----")


def label_ranges(graph: Graph) -> dict[str, Basic]:
    """Each sequence of whole numbers that lie from 1 to some size, with that size."""
    ends: dict[tuple[str, str], Basic] = {}
    for rule in graph.assumptions:
        flipped = {"<=": ">=", ">=": "<="}.get(rule.relation, "")
        for member, relation, end in ((rule.left, rule.relation, rule.right), (rule.right, flipped, rule.left)):
            if isinstance(member, Element) and member.base.is_Symbol and member.is_integer:
                ends.setdefault((member.base.name, relation), end)
    return {name: end for (name, relation), end in ends.items() if relation == "<=" and ends.get((name, ">=")) == 1}


def numbered(graph: Graph, values: Mapping[Any, Any], earlier: Groups) -> tuple[dict[Any, Any], Groups]:
    """The values with each group's name replaced by its number. Columns that index one plate share their numbers."""
    ranges, groups, changed = label_ranges(graph), dict(earlier), dict(values)
    columns: dict[str, dict[Any, list[str | None]]] = {}
    for key, value in values.items():
        if str(key) in ranges and (entries := _names(str(key), value)):
            if None in entries and graph.symbols[str(key)] not in graph.observed:
                place = entries.index(None) + 1
                raise DomainError(f"{key}[{place}] is empty or reads as missing, as NA does; give its group a name")
            columns.setdefault(str(ranges[str(key)]), {})[key] = entries
    for size, own in columns.items():
        in_order = (name for row in zip_longest(*own.values()) for name in row if name is not None)
        groups[size] = tuple(dict.fromkeys([*earlier.get(size, ()), *in_order]))
        numbers = {name: number for number, name in enumerate(groups[size], 1)}
        changed |= {key: [numbers.get(name) for name in entries] for key, entries in own.items()}  # type: ignore[arg-type]
    return changed, groups


def sizes_of(groups: Groups, known: Container[str]) -> dict[str, int]:
    """The number of groups, for each size that is a name with no value yet."""
    return {size: len(names) for size, names in groups.items() if size.isidentifier() and size not in known}


def _names(name: str, value: Any) -> list[str | None]:
    """The entries as text, if they are text."""
    if isinstance(value, (str, Basic)) or getattr(getattr(value, "dtype", None), "kind", "O") in "biuf":
        return []
    entries = np.asarray(value, dtype=object)
    if entries.ndim != 1 or not any(is_text(entry) for entry in {e for e in entries if isinstance(e, str)}):
        return []
    written = ["" if entry is None else str(entry) for entry in entries]
    tidied = {text: " ".join(normalize("NFC", text).split()) for text in set(written)}
    absent = set(filter(is_missing, tidied.values()))
    texts = [None if text in absent else text for text in map(tidied.__getitem__, written)]
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(filter(None, texts)):
        if not text.isprintable():
            raise DomainError(f"{name} holds {text!r:.60}, which has a character that does not show; remove it")
        if not is_text(text):
            raise DomainError(f"{name} holds both names and numbers, such as {text}; write all its groups one way")
        if (other := spellings.setdefault(text.casefold().translate(_TYPED), text)) != text:
            raise DomainError(f"{name} holds both {other!r} and {text!r}; spell one group one way, and two apart")
    return texts
