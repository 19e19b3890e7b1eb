"""Names that are put into finished steps and laws for printing: the user's own, and nₖ, x̄ₖ, S_xy, α₀, β̂ and R²."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace as updated
from typing import Any

import sympy
from sympy import Basic, Dummy, Eq, Expr, Inverse, MatAdd, MatMul, MatrixSymbol, Mul, Sum, Symbol, Tuple

from symbayes.algebra import cost, is_zero, linear, tidy, without
from symbayes.algebra.matrices import normalised
from symbayes.calculus.nodes import indicator, restricted
from symbayes.calculus.products import group_mean
from symbayes.calculus.steps import Applied, Equation, Given, Name, Ratio, Step
from symbayes.errors import ModelError
from symbayes.explain.quadratics import graph_of
from symbayes.explain.runs import Runs
from symbayes.explain.statistics import scatter_names
from symbayes.families import Distribution
from symbayes.model.queries import read_expression
from symbayes.special import (
    Element,
    MatrixSum,
    Plate,
    Stack,
    formula,
    free,
    nodes,
    over,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import ENTRY, chain, difference, is_matrix, split, transpose
from symbayes.special.matrix_nodes import Unit

OwnNames = Mapping[str, str | Basic]
R = Symbol("R", positive=True)
FEWEST_REPEATS = 3


class Shorthand:
    """The names for some expressions. Called on one of them, it writes that in the names."""

    def __init__(self, expressions: Iterable[Basic], own: OwnNames) -> None:
        self.whole = Tuple(*expressions)
        found = sorted((node for node in nodes(self.whole) if isinstance(node, (Sum, MatrixSum, MatMul))), key=cost)
        self.symbols = {node.name: node for node in nodes(self.whole) if isinstance(node, (Symbol, MatrixSymbol))}
        elements = [node for node in nodes(self.whole) if isinstance(node, Element)]
        labels = [
            side for node in nodes(self.whole) if isinstance(node, Eq) and node.has(Element) for side in node.args
        ]
        places = [*labels, *(index for node in elements for index in node.indices)]
        self.indices = {place for place in places if place.is_Symbol and place.is_integer}
        # n the sample size and nₖ look different, and n₁ and nₖ do not.
        self.subscripted = {str(node.base) for node in elements} | set(self.symbols)
        self.subscripted = {re.split(r"[\W_\d]", name)[0] for name in self.subscripted if name != "n"}
        self.subscripted |= {str(node.base) for node in elements}
        self.in_gammas = {x.args[0] for x in nodes(self.whole) if isinstance(x, (sympy.gamma, sympy.loggamma))}
        self.names: dict[Basic, Name] = {}
        self.swaps: dict[Basic, Basic] = {}
        self.runs = Runs()
        self.scalars: list[tuple[Expr, Expr]] = []
        for name, value in own.items():
            self._own(name, value)
        self.own = list(self.names.values())
        for node in found:
            if isinstance(node, Sum):
                self._group(node)
                self._scatter(node)
                self._concentration(node)
            else:
                self._counts(node) if isinstance(node, MatrixSum) else self._regression(split(node)[1])

    def _define(self, symbol: Basic, value: Basic) -> bool:
        """False where the symbol has another meaning already."""
        base = symbol.base if isinstance(symbol, (Element, sympy.Pow)) else symbol
        return base.name not in self.symbols and self.names.setdefault(base, Name(symbol, value)).value == value

    def _own(self, name: str, given: str | Basic) -> None:
        if not (isinstance(name, str) and name.isidentifier() and isinstance(given, (str, Expr))):
            raise ModelError(f"names maps a name to an expression or its text, and not {name!r} to {given!r}")
        value = read_expression(graph_of(self.whole), given) if isinstance(given, str) else formula(given)
        if strays := sorted(x.name for x in free(value) if x.name not in self.symbols):
            raise ModelError(f"{name} cannot name {given}: nothing printed here mentions {strays[0]}")
        if not isinstance(value, Expr) or not free(value):
            raise ModelError(f"{name} cannot name {given}, which is no expression in the symbols that are printed")
        value = replace(formula(value), {x: self.symbols[x.name] for x in free(value)})
        indices = sorted(free(value) & self.indices, key=str)
        is_root = value.is_Pow and value.exp == sympy.S.Half
        symbol = Symbol(name, real=True, **({"positive": True} if is_root else {}))
        symbol = (
            MatrixSymbol(name, *value.shape) if is_matrix(value) else Element(symbol, *indices) if indices else symbol
        )
        if not self._define(symbol, value):
            raise ModelError(f"{name} cannot name {given}: that name is in use")
        self.swaps[value] = symbol
        if is_matrix(value):
            self.runs.add(normalised(value), symbol)
        else:
            self.scalars.append((value.base, symbol**2) if is_root else (value, symbol))

    def _group(self, node: Sum) -> None:
        """nₖ = Σᵢ 𝟙{zᵢ = k}, and nₖx̄ₖ for Σᵢ 𝟙{zᵢ = k} xᵢ."""
        plate = Plate(*node.limits[0])
        if len(node.limits) > 1 or "n" in self.subscripted or free(Tuple(*plate[1:])) & self.indices:
            return

        def is_column(part: Basic) -> bool:
            return isinstance(part, Element) and part.base.is_symbol and part.indices == (plate.variable,)

        for flag in Mul.make_args(node.function):
            value, test = restricted(flag) or (None, None)
            if value != 1 or not isinstance(test, Eq):
                continue
            label, at = test.args if is_column(test.lhs) else test.args[::-1]
            if not is_column(label) or plate.variable in free(at):
                continue
            letters = (Symbol(x, integer=True) for x in "kjlrh" if x != plate.variable.name)
            k = next((x for x in letters if x.name not in self.symbols or self.symbols[x.name] in self.indices), None)
            n, column = Symbol("n#group", nonnegative=True), without(node.function, flag)
            if k is None or not self._define(Element(n, k), over(Sum, member := indicator(Eq(label, k)), plate)):
                return
            if column == 1:
                self.swaps.setdefault(node, Element(n, at))
            elif is_column(column) and (stem := f"{column.base}bar") and len(stem) == 4:
                mean = Symbol(f"{stem}#group", real=True)
                if self._define(Element(mean, k), Ratio(over(Sum, member * column, plate), Element(n, k))):
                    self.swaps.setdefault(node, Element(n, at) * Element(mean, at))

    def _counts(self, node: MatrixSum) -> None:
        """Σᵢ e_zᵢ is the vector of the nₖ."""
        if isinstance(unit := node.body, Unit) and isinstance(unit.position, Element):
            self._group(count := over(Sum, indicator(Eq(unit.position, ENTRY)), node.plate))
            if count in self.swaps:
                self.swaps[node] = Stack(self.swaps[count], (ENTRY, 1, unit.shape[0]))

    def _scatter(self, node: Sum) -> None:
        """S_xy = Σᵢ (xᵢ − x̄)(yᵢ − ȳ), for whole samples x and y."""
        (name, *_), index = scatter_names(node.function) or ["S"], node.limits[0][0]
        is_plain = all(part.indices == (index,) for part in nodes(node.function) if isinstance(part, Element))
        if name != "S" and is_plain and self._define(symbol := Symbol(name, real=True), node):
            self.swaps.setdefault(node, symbol)

    def _concentration(self, node: Sum) -> None:
        """α₀ = Σⱼ αⱼ, for the parameter of a Dirichlet law."""
        entry, (index, *ends) = node.function, node.limits[0]
        if not (isinstance(entry, Element) and entry.indices == (index,) and str(entry.base).isalpha()):
            return
        # The mark of such a law is Γ(Σⱼ αⱼ) beside the Γ(αⱼ).
        totals = (x for x in self.in_gammas if isinstance(x, Sum) and [list(y[1:]) for y in x.limits] == [ends])
        own = (x for x in totals if x.function == Element(entry.base, *x.variables))
        has_entries = any(isinstance(x, Element) and x.base == entry.base for x in self.in_gammas)
        if has_entries and f"{entry.base}_0" not in self.symbols and (total := min(own, key=str, default=None)):
            name = Symbol(f"{entry.base}0", positive=True)
            self.swaps |= {node: name} if len(node.limits) == 1 and self._define(name, total) else {}

    def _regression(self, factors: tuple[Basic, ...]) -> None:
        """β̂ = (XᵀX)⁻¹Xᵀy, and R², the share of yᵀy that Xβ̂ explains."""
        for place, (gram, turned, y) in enumerate(zip(factors, factors[1:], factors[2:], strict=False)):
            if not (isinstance(gram, Inverse) and y.is_symbol and y.shape[1] == 1):
                continue
            X, fit, estimate = transpose(turned), chain(gram, turned, y), MatrixSymbol("betahat", gram.shape[0], 1)
            if split(gram.arg) != (1, (turned, X)) or "beta_hat" in self.symbols or not self._define(estimate, fit):
                continue
            share, whole = R**2, chain(transpose(y), y)
            explained = (transpose(y), X, gram, turned, y)
            if factors[max(place - 2, 0) :] == explained and self._define(share, Ratio(chain(*explained), whole)):
                residual = normalised(difference(y, chain(X, fit)))
                self.runs[explained] = chain(share, whole)
                self.runs[transpose(residual), residual] = chain(1 - share, whole)
            self.runs.add(fit, estimate)

    def name_covariances(self) -> None:
        """V for a sum of square matrices that keeps coming back, as ZGZᵀ + σ²I does; Λ for a sum of precisions."""
        rest = self.whole
        while any(isinstance(node, MatAdd) for node in nodes(rest)):
            counts = Counter(x for x in sympy.preorder_traversal(rest) if isinstance(x, MatAdd) and x.is_square)
            value = max(counts, key=lambda each: (counts[each], cost(each)), default=None)
            if value is None or counts[value] < FEWEST_REPEATS:
                return
            is_precision = any(isinstance(factor, Inverse) for term in value.args for factor in split(term)[1])
            names = (MatrixSymbol(x, *value.shape) for x in (("Lambda", "P", "D") if is_precision else "VCW"))
            fits = value in nodes(self.whole) and value not in self.swaps
            name = next((each for each in names if fits and self._define(each, value)), None)
            if name is None:
                return
            self.swaps[value], rest = name, replace(rest, {value: name})

    def __call__(self, thing: Any) -> Any:
        if isinstance(thing, Distribution):
            return thing.under(()).map(self)
        if isinstance(thing, (list, tuple)):
            return type(thing)(map(self, thing))
        return rewrite(thing, self._rule) if isinstance(thing, Basic) else thing

    def _rule(self, node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if node in self.swaps:
            return self.swaps[node]
        if group_mean(node):
            # An empty group has no mean, and the formula then has no use for one.
            return parts[0] if parts[0].is_Atom or isinstance(parts[0], Element) else rebuild(node, parts)
        if is_matrix(node):
            return self.runs.rule(node, parts)
        node = rebuild(node, parts)
        if node.is_Add and R in self.names and all(term.has(R) for term in node.args):
            node = min(node, tidy(node), key=cost)  # yᵀy stands once
        for value, name in self.scalars if node.is_Add or node.is_Mul or node.is_Pow else ():
            node = min((node, *_in_terms_of(node, value, name)), key=cost)
        return node

    def needed(self, expressions: Iterable[Basic]) -> list[Name]:
        """The definitions that the expressions need."""
        used = free(Tuple(*expressions))
        used |= free(Tuple(*(name.value for symbol, name in self.names.items() if symbol in used)))
        return [name for symbol, name in self.names.items() if symbol in used]

    def require_own_among(self, used: Collection[Name]) -> None:
        if idle := [name for name in self.own if name not in used]:
            raise ModelError(f"{idle[0].symbol} would stand for {idle[0].value}, which is no part of what is printed")

    def step(self, step: Step) -> Step:
        """Without the definitions."""
        where = [updated(name, value=self(name.value)) for name in step.where]
        # μ₁ = β̂ would be a second name for one thing.
        self.swaps |= {name.symbol: name.value for name in where if name.symbol.is_symbol and name.value in self.names}
        equations = (
            Equation(self(x.left), tuple((sign, self(side)) for sign, side in x.run), x.plates, self(x.domain))
            for x in step.equations
        )
        return updated(
            step,
            sentence=self(step.sentence),
            heading=self(step.heading),
            equations=tuple(equations),
            where=tuple(updated(name, value=self(name.value)) for name in step.where if name.symbol not in self.swaps),
            conditions=self(step.conditions),
            algorithm=tuple(map(self.step, step.algorithm)),
        )


def _in_terms_of(node: Expr, value: Expr, name: Expr) -> Iterator[Expr]:
    """Solves name = value for each symbol in turn, and puts that in: (vm + tx)/(v + t) becomes Bm + (1 − B)x."""
    if not free(value) <= free(node) or node.has(Applied, Given):
        return
    if node.is_Add and is_zero(node - value):
        yield name
    (top, bottom), unknown = value.as_numer_denom(), Dummy()
    for part in sorted((x for x in nodes(value) if x.is_Symbol or x.is_Pow or isinstance(x, Element)), key=str):
        if line := linear(replace(top - name * bottom, {part: unknown}), unknown):
            found = tidy(replace(node, {part: -line[0] / line[1]}))
            if value.is_Add or not any(x.is_Pow and x.exp.is_negative and x.has(name) for x in nodes(found)):
                yield found
