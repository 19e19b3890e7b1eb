"""The signs of operations, where they are plain to see. Terms of one sign do not cancel."""

import math
from collections.abc import Iterable

from symbayes.render.code.operations import Op

_NEVER_NEGATIVE = {
    "exp",
    "square",
    "sqrt",
    "Abs",
    "length",
    "rows",
    "columns",
    "Pi",
    "Phi",
    "GammaP",
    "GammaQ",
    "BetaI",
}
_KEEP_THE_SIGN = {"entry", "Log1p", "Expm1", "floor", "ceiling", "pivot", "float64"}


class Signs:
    def __init__(self, never_negative: Iterable[Op]) -> None:
        self._known = dict.fromkeys(never_negative, 1)

    def of(self, node: Op) -> int:
        """1 if it is never negative, −1 if it is never positive, and otherwise 0."""
        if node not in self._known:
            self._known[node] = self._found(node)
        return self._known[node]

    def _found(self, node: Op) -> int:
        kind = node.kind
        if kind == "number":
            return -1 if node.detail < 0 else 1
        if kind == "name":
            return int(bool(getattr(node.detail, "is_nonnegative", False)))
        if kind == "data":
            return int((node.detail.array >= 0).all())
        if kind in _NEVER_NEGATIVE:
            return 1
        if kind in _KEEP_THE_SIGN or kind == "negative":
            return self.of(node.args[0]) * (-1 if kind == "negative" else 1)
        if kind in ("sum", "largest", "smallest"):
            return self.of(node.args[-1]) if kind == "sum" else 0
        if kind in ("multiply", "divide", "share", "divide by positive"):
            return math.prod(map(self.of, node.args))
        if kind in ("add", "Min", "Max", "if", "Pow"):
            signs = set(map(self.of, node.args[:1] if kind == "Pow" else node.args[kind == "if" :]))
            if kind in ("Max", "Pow"):
                return int(1 in signs)
            return signs.pop() if len(signs) == 1 else 0
        return 0
