"""Symbolic Bayesian derivations, with worked LaTeX and proved digits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symbayes.api.public import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Public names load on first use, so that `symbayes --help` does not import SymPy.
    api = import_module("symbayes.api.public") if name == "__all__" or not name.startswith("_") else None
    if api is None or name not in ("__all__", *api.__all__):
        raise AttributeError(f"module 'symbayes' has no attribute {name!r}")
    value = globals()[name] = getattr(api, name)
    return value


def __dir__() -> list[str]:
    return sorted(import_module("symbayes.api.public").__all__)
