"""NumPy, imported when it is first used. A derivation in symbols never needs it, and it is slow to load."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["np"]


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(import_module("numpy"), name)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _Deferred()
