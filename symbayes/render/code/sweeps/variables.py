"""The names of a generated module, their present values, and what the model says about them."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import sympy
from sympy import Basic, Expr, S

from symbayes import special
from symbayes.families import Dirichlet
from symbayes.model import Graph
from symbayes.render.code.source import spelt
from symbayes.render.code.sweeps.terms import Term
from symbayes.special import Element, Member, free
from symbayes.special.matrices import is_matrix, is_symmetric, split, transpose
from symbayes.special.requirements import Wrapper
from symbayes.special.sequences import Loop

_RESERVED = {*keyword.kwlist, *vars(builtins), "np", "sc", "stats", "rng", "data", "state", "begin", "sweep", "scipy"}
_NEVER_NEGATIVE = (sympy.exp, sympy.gamma, special.MultiGamma, special.Phi, special.NormalDensity, special.Det)


def whole_of(member: Basic) -> Basic:
    return whole_of(member.args[0]) if isinstance(member, (Element, Member)) else member


def places_of(member: Basic) -> tuple[Expr, ...]:
    return (*places_of(member.base), *member.indices) if isinstance(member, (Element, Member)) else ()


class Variables:
    def __init__(self, graph: Graph, load: Callable[[Basic], Term]) -> None:
        """`load` gives the term of a name that is read before anything has set it."""
        self._load = load
        self.values: dict[Any, Term] = {}
        self.shapes: dict[Any, tuple[Expr, ...]] = {name: layout.sizes for name, layout in graph.layouts.items()}
        self.whole_numbers = {name for name, symbol in graph.symbols.items() if symbol.is_integer}
        self.symmetric = {name for name, layout in graph.layouts.items() if layout.definite}
        self.nonnegative = {key(draw.symbols[0]) for draw in graph.draws if isinstance(draw.law, Dirichlet)}
        self._ends: dict[tuple[Any, str], Expr] = {}
        for rule in (*graph.requirements, *(rule for rules in graph.data_requirements.values() for rule in rules)):
            flipped = rule.relation.translate(str.maketrans("<>", "><"))
            for member, relation, end in ((rule.left, rule.relation, rule.right), (rule.right, flipped, rule.left)):
                if isinstance(member, Element) and set(member.indices) <= set(rule.bound_symbols):
                    self._ends[key(member), relation] = end
                    if relation in (">", ">=") and end.is_nonnegative:
                        self.nonnegative.add(key(member))
        data = [graph.layouts[symbol.name].sizes for symbol in graph.observed if symbol.name in graph.layouts]
        self._long = {sizes[0] for sizes in data if sizes}
        self._identifiers: dict[Any, str] = {}
        self._taken = set(_RESERVED)
        for name in graph.symbols:
            self.identifier(name)

    def identifier(self, name: Any) -> str:
        if name not in self._identifiers:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", spelt(getattr(name, "name", name))).strip("_")[:40]
            stem = stem if stem[:1].isalpha() else f"x{stem}"
            choices = (stem + "_" * k for k in count())
            self._identifiers[name] = next(each for each in choices if each not in self._taken)
            self._taken.add(self._identifiers[name])
        return self._identifiers[name]

    def fresh(self, stem: str) -> str:
        return self.identifier(next(name for k in count(1) if (name := f"{stem}{k}") not in self._taken))

    def read(self, symbol: Basic) -> Term:
        if key(symbol) not in self.values:
            self.values[key(symbol)] = self._load(symbol)
        return self.values[key(symbol)]

    def written(self, symbol: Basic, depth: int) -> Term:
        """Its new value, which no earlier term stands for."""
        term = self.values[key(symbol)] = Term(self.identifier(key(symbol)), depth=depth)
        return term

    def extents(self, symbol: Basic) -> tuple[Expr, ...]:
        own = tuple(map(S, symbol.shape[: 1 if symbol.shape[1] == 1 else 2])) if is_matrix(symbol) else ()
        return self.shapes.get(key(symbol), own)

    def is_long(self, size: Expr) -> bool:
        return size in self._long

    def range_of(self, label: Expr) -> tuple[Expr | None, Expr | None] | None:
        if not isinstance(label, Element) or key(label) not in self.whole_numbers:
            return None
        return self._ends.get((key(label), ">=")), self._ends.get((key(label), "<="))

    def is_whole(self, node: Expr, indices: Mapping[Basic, Any]) -> bool:
        """Whether its array has an integer type."""
        if node.is_Add or node.is_Mul:
            return all(self.is_whole(part, indices) for part in node.args)
        return bool(node.is_Integer or node in indices or key(node) in self.whole_numbers)

    def is_symmetric(self, matrix: Basic) -> bool:
        if isinstance(matrix, sympy.MatAdd):
            return is_symmetric(matrix) or all(map(self.is_symmetric, matrix.args))
        if isinstance(matrix, sympy.MatMul):
            parts = split(matrix)[1]
            middle = parts[len(parts) // 2 : (len(parts) + 1) // 2]
            mirrored = (transpose(parts[k]) == parts[-1 - k] for k in range(len(parts) // 2))
            return all(mirrored) and all(map(self.is_symmetric, middle))
        if isinstance(matrix, (sympy.MatPow, special.MatrixSum, special.MatrixMean, Wrapper)):
            return self.is_symmetric(matrix.args[0])
        return key(matrix) in self.symmetric or is_symmetric(matrix)

    def is_nonnegative(self, node: Basic) -> bool:
        if node.is_Mul or node.is_Add:
            return all(map(self.is_nonnegative, node.args))
        if isinstance(node, sympy.Piecewise):
            return all(self.is_nonnegative(value) for value, _ in node.args)
        if node.is_Pow:
            # A real power with any other exponent is of a base that is not negative.
            return not node.exp.is_odd or self.is_nonnegative(node.base)
        if isinstance(node, (sympy.Sum, sympy.Product, Wrapper, Loop, special.Stack)):
            return self.is_nonnegative(node.args[0])
        return bool(isinstance(node, _NEVER_NEGATIVE) or node.is_nonnegative or key(node) in self.nonnegative)


def key(member: Basic) -> Any:
    """What tells variables apart. One name may have several symbols, which differ in what they assume."""
    symbol = whole_of(member)
    return symbol.name if symbol.is_symbol and not isinstance(symbol, sympy.Dummy) else symbol


def keys(node: Basic) -> set[Any]:
    return set(map(key, free(node)))
