"""Checks the options that users pass in Python."""

from numbers import Integral
from random import Random
from typing import Any

from symbayes.errors import DomainError


def positive_count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise DomainError(f"{name} must be a positive integer, not {value!r}")
    return int(value)


def seeded(seed: Any) -> Random:
    require_kind(seed, Integral | None, "seed must be an integer")
    return Random(None if seed is None else int(seed))


def names_of(arguments: Any) -> list[str]:
    """The names of a function's arguments, from a name, a symbol or a list of them."""
    listed = [arguments] if isinstance(arguments, str) or hasattr(arguments, "name") else arguments
    if not hasattr(listed, "__iter__") or isinstance(listed, (set, frozenset)):
        raise DomainError(f"the arguments must be a list of names, in order, not {arguments!r}")
    names = [str(getattr(argument, "name", argument)) for argument in listed]
    if len(set(names)) < len(names):
        raise DomainError(f"a name is repeated in {names}")
    return names


def require_kind(value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise DomainError(f"{wanted}, not {value!r:.60}")
