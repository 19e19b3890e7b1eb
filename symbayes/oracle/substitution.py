"""Puts values into an expression, leaving it as plain as they allow."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy
from flint import fmpq
from sympy import Basic, Piecewise, Product, S, Sum, Tuple
from sympy.core.relational import Relational

from symbayes.budget import budgeted
from symbayes.errors import DomainError, PrecisionError, SymbayesError, UnsupportedError
from symbayes.oracle.inputs import NotRational, as_expression, as_table, by_name, exact, has_expressions, symbolic
from symbayes.oracle.lhopital import exact_limit
from symbayes.oracle.numbers import Indeterminate, Infinite
from symbayes.oracle.program import (
    assumptions_of,
    broken_assumption,
    infer_sizes,
    is_iterative,
    plate_sizes,
    program_of,
    symbols_by_name,
)
from symbayes.oracle.runs import run_once
from symbayes.special import (
    At,
    Data,
    Element,
    Fold,
    Generic,
    Held,
    Length,
    Opaque,
    Requirement,
    Undefined,
    Where,
    cases,
    free,
    nodes,
    over,
    rebuild,
)
from symbayes.special.matrix_nodes import Sized
from symbayes.special.opaque import reads_digits
from symbayes.special.sequences import Loop

MOST_ENTRIES_WRITTEN_IN = 100
# Seconds for one sum or condition; past them it stays in the expression.
PATIENCE = 10
_REDUCIBLE = (Sum, Product, Loop, Fold, Element, Length)
_ARITHMETIC = (sympy.Add, sympy.Mul, sympy.Pow, sympy.Function)
_RATIONAL_FUNCTIONS = (Piecewise, sympy.Abs, sympy.floor, sympy.ceiling, sympy.sign, sympy.KroneckerDelta, sympy.Mod)


class Singular(Exception):
    """The values make a part of the formula 0/0 or the like, which SymPy would turn into NaN or cancel away."""


@budgeted
def substitute(expression: Any, values: Mapping[Any, Any] | None) -> Basic:
    """The expression with some or all of its symbols replaced by exact values, matched by name.

    Sums over data become numbers, and a requirement that the values settle is dropped or raises its error.

    >>> sb.formula(sb.subs(sb.Model("y ~ Gamma(a, rate=b)").query("E(y)"), {"b": 2}))
    a/2
    """
    expression, named = as_expression(expression), by_name(values)
    # A Dummy belongs to a law or a loop, and only happens to share a name with a value.
    groups = {name: [s for s in symbols if not s.is_Dummy] for name, symbols in symbols_by_name(expression).items()}
    known = {name: as_table(named[name], name) for name in groups.keys() & named.keys()}
    if any(type(value) is Data for value in known.values()):
        infer_sizes({name: sources for name, sources in plate_sizes(expression).items() if name not in named}, known)
    values, replacements = {}, {}
    for name, value in known.items():
        is_exact = not has_expressions(value)
        for symbol in groups.get(name, ()):
            replacements[symbol] = _written(symbol, value, is_exact)
            values.update({symbol: value} if is_exact else {})
    for symbol in (s for group in groups.values() for s in group if s.is_Matrix and s not in replacements):
        # The algebra takes a 1×1 part for a scalar, so every matrix must show a dimension that is 1.
        shape = [1 if size.is_Symbol and _is_one(size.name, {**named, **known}) else size for size in symbol.shape]
        if shape != list(symbol.shape):
            replacements[symbol] = symbol.func(symbol.name, *shape)
    result = Substitution(replacements, values, certain=True).guarded(expression)
    for symbol, value in values.items():
        for word in assumptions_of(symbol):
            if error := broken_assumption(symbol.name, value, word):
                raise error
    return result


def _is_one(name: str, values: Mapping[str, Any]) -> bool:
    with suppress(NotRational):
        return name in values and type(value := exact(values[name], name)) is fmpq and value == 1
    return False


def _written(symbol: Basic, value: Any, is_exact: bool) -> Basic:
    if symbol.is_Matrix and not getattr(value, "is_Matrix", False):
        return _as_matrix(symbol, value, is_exact)
    return value.as_tuple() if type(value) is Data and not is_exact else symbolic(value)


def _as_matrix(symbol: Basic, value: Any, is_exact: bool) -> Basic:
    """Small values are written in; a large one stays a single atom."""
    found = (*(value.array.shape if type(value) is Data else ()), 1, 1)
    rows, columns = symbol.shape
    wrong = any(size.is_Integer and size != given for size, given in zip(symbol.shape, found, strict=False))
    if wrong or len(found) > 4 or (rows == columns and found[0] != found[1]):
        given = "×".join(map(str, found[:-2])) or "one number"
        raise DomainError(f"{symbol} ({given}) has the wrong shape: it must be {rows}×{columns}")
    if type(value) is not Data:
        return sympy.ImmutableMatrix([symbolic(value)])
    value.require_rectangular(symbol.name)
    if is_exact and value.array.size > MOST_ENTRIES_WRITTEN_IN:
        return Sized(value, *found[:2])
    return sympy.ImmutableMatrix(*found[:2], Data(value.array.ravel()).as_tuple())


def _may_be_rational(expression: Basic) -> bool:
    return not is_iterative(expression) and not any(
        (isinstance(node, sympy.Function) and not isinstance(node, _RATIONAL_FUNCTIONS))
        or (node.is_Pow and not node.exp.is_integer)
        for node in nodes(expression)
    )


class Substitution:
    """One pass. It is `certain` where evaluation is sure to arrive, and only there may a requirement raise."""

    def __init__(self, replacements: dict[Basic, Basic], values: dict[Basic, Any], certain: bool) -> None:
        self.replacements, self.values, self.certain = replacements, values, certain
        self.done: dict[Basic, Basic] = dict(replacements)
        self._variants: dict[frozenset[Basic], Substitution] = {} if certain else {frozenset(): self}

    def without(self, symbols: Any = ()) -> "Substitution":
        """The pass for a part that may never be reached, and that may bind some of the symbols."""
        hidden = frozenset(symbols).intersection(self.replacements)
        if hidden not in self._variants:
            replacements, values = (
                {symbol: value for symbol, value in table.items() if symbol not in hidden}
                for table in (self.replacements, self.values)
            )
            self._variants[hidden] = Substitution(replacements, values, certain=False)
        return self._variants[hidden]

    def guarded(self, node: Basic) -> Basic:
        """Where the values make the formula singular, its limit; failing that, they are kept beside it."""
        if isinstance(node, Tuple):
            return Tuple(*map(self.guarded, node))
        if isinstance(node, Where):
            return self._where(node, self.guarded)
        try:
            return self.visit(node)
        except Singular:
            with suppress(Singular):
                if isinstance(node, Piecewise):
                    return self._piecewise(node, self.guarded)
            scalars = [s for s in free(node) if s.is_Symbol and type(self.values.get(s)) in (fmpq, Infinite)]
            if not scalars or not isinstance(node, sympy.Expr) or node.is_Matrix:
                raise Indeterminate("the formula divides by zero at these values") from None
            scalars.sort(key=lambda symbol: symbol.name)
            with suppress(Singular):
                if (limit := exact_limit(node, scalars, self.visit)) is not None:
                    return limit
            try:
                # The limit is taken from the legal side alone.
                signs = [Requirement(s, ">=", 0, f"{s} must be at least 0") for s in scalars if s.is_nonnegative]
                return At(
                    Where(self.without(scalars).visit(node), *signs), scalars, map(self.replacements.get, scalars)
                )
            except Singular:
                raise Indeterminate("the formula divides by zero at these values") from None

    def visit(self, node: Basic) -> Basic:
        if node not in self.done:
            self.done[node] = node if free(node).isdisjoint(self.replacements) else self._changed(node)
        return self.done[node]

    def _changed(self, node: Basic) -> Basic:
        if isinstance(node, Where):
            return self._where(node, self.visit)
        if isinstance(node, Requirement) and isinstance(node.left, Length) and self._computed(node) is True:
            return Requirement(S.true, "holds")  # a sample with no members has every width
        if isinstance(node, Piecewise):
            return self._piecewise(node, self.visit)
        if isinstance(node, Generic):
            condition = self.visit(node.args[1])
            if condition in (S.true, S.false):
                return self.visit(node.args[0 if condition else 2])
            return Generic(self.without().guarded(node.args[0]), condition, self.without().guarded(node.args[2]))
        if isinstance(node, (Relational, sympy.And, sympy.Or)) and type(verdict := self._computed(node)) is bool:
            return S(verdict)
        if isinstance(node, _REDUCIBLE) and self._is_closed(node) and _may_be_rational(node):
            value = self._computed(node)
            if type(value) in (fmpq, Infinite, Data):
                return symbolic(value)
        bound = getattr(node, "bound_symbols", ())
        if isinstance(node, (Sum, Product, sympy.Integral)):
            return self._limited(node)
        return _rebuilt(node, tuple(map((self.without(bound) if bound else self).visit, node.args)))

    def _limited(self, node: Basic) -> Basic:
        """A variable is bound in the body and the inner limits, but not in its own ends."""
        current = self
        limits: list[Tuple] = []
        for variable, *ends in reversed(node.limits):
            limits.insert(0, Tuple(variable, *map(current.visit, ends)))
            current = current.without([variable])
        return rebuild(node, (current.visit(node.function), *limits))

    def _is_closed(self, node: Basic) -> bool:
        return free(node) <= self.values.keys()

    def _computed(self, node: Basic) -> Any:
        """The value of a part with no symbol left, where that is cheap and certain; else None."""
        if not self._is_closed(node) or is_iterative(node):
            return None
        try:
            program = program_of(node)
            return run_once(program, [self.values[symbols[0]] for symbols in program.symbols.values()], PATIENCE)
        except (PrecisionError, UnsupportedError, Indeterminate):
            return None  # evaluation meets it again, and reports it
        except SymbayesError:
            if self.certain:
                raise
            return None

    def _piecewise(self, node: Piecewise, change: Callable[[Basic], Basic]) -> Basic:
        pairs: list[tuple[Basic, Basic]] = []
        current = self
        for value, condition in (pair.args for pair in node.args):
            condition = current.visit(condition)
            if condition is S.true and not pairs:
                return change(value)
            if condition is not S.false:
                current = self.without()
                pairs.append((current.guarded(value), condition))
            if condition is S.true:
                break
        return cases(*pairs)

    def _requirement(self, rule: Requirement) -> Basic:
        try:
            return self.visit(rule)
        except Singular:
            left, relation, right, *rest = rule.args
            return Requirement(self.guarded(left), relation, self.guarded(right), *map(self.visit, rest))

    def _where(self, node: Where, change: Callable[[Basic], Basic]) -> Basic:
        left = [self._requirement(rule) for rule in node.args[1:] if self._computed(rule) is not True]
        broken = [requirement for requirement in left if requirement.decided() is False]
        if broken and self.certain:
            run_once(program_of(broken[0]), [], PATIENCE)
        return Where(S.Zero if broken and not node.is_Matrix else change(node.args[0]), *left)


@lru_cache(maxsize=1 << 12)
def _may_be_infinite(node: Basic, plates: tuple[Basic, ...] = ()) -> bool:
    """Whether a factor holds an infinity, a limit, or a term of a finite loop that divides by zero."""
    if not isinstance(node, sympy.Expr):
        return False
    if any(isinstance(inner, At) or inner in (S.Infinity, S.NegativeInfinity) for inner in (node, *node.args)):
        return True
    if isinstance(node, (Sum, Product, Loop)):
        return _may_be_infinite(node.args[0], (*node.args[1:], *plates))
    if node.is_Pow and not node.exp.is_nonnegative and not node.is_Matrix:
        if node.base is S.Zero:
            return True
        zeros = over(Sum, sympy.KroneckerDelta(node.base, 0), *plates) if plates else None
        if zeros is not None and not free(zeros) and not is_iterative(zeros):
            try:
                if run_once(program_of(zeros), [], PATIENCE):
                    return True
            except SymbayesError:
                return True
    return isinstance(node, _ARITHMETIC) and any(_may_be_infinite(part, plates) for part in node.args)


def _rebuilt(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    if isinstance(node, _ARITHMETIC) and not node.is_Matrix:
        for old, part in zip(node.args, parts, strict=True):
            if isinstance(part, Undefined):
                return part
            if type(part) is Data:
                raise DomainError(f"{old} is a sequence, but it is used as one number")
    if isinstance(node, Relational):
        return node.func(*parts, evaluate=False)
    if parts[0] is S.Zero and isinstance(node, sympy.log):
        return S.NegativeInfinity
    if node.is_Pow and parts[0] is S.Zero and not (parts[1].is_Number and parts[1] >= 0):
        if node.exp.is_integer or isinstance(parts[1], Held):
            raise Singular
        return S.Infinity if parts[1].is_Number else sympy.Pow(*parts, evaluate=False)
    if node.is_Mul and S.Zero in parts and not node.is_Matrix:
        # SymPy would drop the other factors, with the conditions and the poles in them.
        if any(map(_may_be_infinite, parts)):
            raise Singular
        return Where(S.Zero, *(held for part in parts if isinstance(part, Where) for held in part.args[1:]))
    result = rebuild(node, parts)
    if result is S.NaN or result is S.ComplexInfinity or isinstance(result, sympy.AccumBounds):
        raise Singular
    # SymPy would go on with a complex number, and may come back to a real one.
    return Opaque(result) if reads_digits(node) and not free(result) and result.is_extended_real is False else result
