"""The mean of a term under independent unknowns whose laws are not yet known, in named expectations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, NamedTuple, cast

from sympy import Add, Basic, Dummy, Eq, Expr, Inverse, MatrixExpr, MatrixSymbol, Mul, S, Sum, Symbol, log

from symbayes.algebra import Facts, collect, mentions
from symbayes.algebra.matrices import Mismatch, normalised, trace_form
from symbayes.calculus.expectations.terms import Term, is_binary, label_count, occurrences, spare_index, unknowns_of
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.matrices.moments import expected
from symbayes.calculus.nodes import indicator, ranges, relation, restricted
from symbayes.calculus.plates import Meeting, indices_of, members, renamed_apart
from symbayes.calculus.positions import require_distinct
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, scaled
from symbayes.calculus.totals import opened
from symbayes.errors import UnsupportedError
from symbayes.model.structure import Graph
from symbayes.special import (
    DefiniteMember,
    DefiniteSymbol,
    Det,
    Diagonal,
    Element,
    Mean,
    Member,
    Plate,
    Stack,
    cases,
    free,
    nodes,
    replace,
)
from symbayes.special.arrays import kron
from symbayes.special.matrices import is_matrix, is_symmetric, stack
from symbayes.special.traversal import swapped

Kind = Literal["E", "Var", "rows", "columns"]
"""A rectangular matrix is taken to have the covariance columns ⊗ rows."""


class Names:
    """New symbols, each spelt as an identifier that nothing else in the model has."""

    def __init__(self, graph: Graph) -> None:
        self.taken = {*graph.symbols, *(plate.variable.name for plate in graph.plates)}
        self.symbols: set[Basic] = set()
        self.shares: set[Basic] = set()
        """Those that stand for probabilities."""

    def new(self, *spellings: str, like: Basic = S.Zero, plates: Plates = (), **traits: bool) -> Basic:
        """Shaped as `like` and indexed by the plates. A matrix may be `definite`."""
        numbered = (f"{spellings[-1]}_{number}" for number in count(2))
        name = next(name for options in (spellings, numbered) for name in options if name not in self.taken)
        self.taken.add(name)
        indices, is_definite = [plate.variable for plate in plates], traits.pop("definite", False)
        if is_matrix(like) and not indices:
            self.symbols.add(matrix := (DefiniteSymbol if is_definite else MatrixSymbol)(name, *like.shape))
            return matrix
        self.symbols.add(symbol := Symbol(name, real=True, **{t: True for t in traits if traits[t]}))
        if is_matrix(like):
            return (DefiniteMember if is_definite else Member)(symbol, indices, *like.shape)
        return Element(symbol, *indices) if indices else symbol


class Statistic(NamedTuple):
    """`target` is the mean or variance of `function`, at every index of the plates."""

    target: Basic
    kind: Kind
    function: Basic
    """Of the unknown's general member."""
    plates: Plates
    symbol: Basic
    """The unknown."""


class Inseparable(UnsupportedError):
    """A function whose mean is no product of expectations of one unknown each."""

    def __init__(self, function: Basic, symbol: Basic) -> None:
        super().__init__(f"the mean of {function} over {symbol} does not reduce to expectations of {symbol} alone")
        self.function, self.symbol = function, symbol


@dataclass(frozen=True)
class _TwoMoments:
    """As much of a vector's law as the mean of a quadratic needs."""

    centre: MatrixExpr
    spread: MatrixExpr

    def under(self, _: Any) -> _TwoMoments:
        return self

    def mean(self) -> MatrixExpr:
        return self.centre

    def variance(self) -> MatrixExpr:
        return self.spread


def stand_in(node: Basic, name: str) -> Basic:
    """A symbol of the node's shape. No model can spell a name with a prime."""
    return MatrixSymbol(name, *node.shape) if is_matrix(node) else Symbol(name, real=True)


def by_moments(value: Expr, node: Basic, centre: Basic, spread: Basic) -> Expr:
    """E f(x) = f(E x) + tr(f″ Var x)/2 for a quadratic f, which keeps a square whole. `Mismatch` for any other f."""
    if is_matrix(node):
        vector = MatrixSymbol(str(Dummy("x")) + "'", *node.shape)
        return expected(replace(value, {node: vector}), vector, cast(Any, _TwoMoments(centre, spread)))
    x = Dummy("x", real=True)
    found = collect(replace(value, {node: x}), frozenset((x,)))
    if not found.keys() <= {S.One, x, x**2}:
        raise Mismatch
    return replace(value, {node: centre}) + found.get(x**2, S.Zero) * spread


def monomials(value: Expr, symbol: Basic) -> Iterator[tuple[Expr, list[tuple[Basic, Plates]], Plates]]:
    """Of a polynomial in a sequence: the coefficient, each member with the sums opened for it, and all of them."""
    for function, coefficient in collect(value, frozenset((symbol,))).items():
        powers = [factor.as_base_exp() for factor in Mul.make_args(function) if factor is not S.One]
        if not all(order.is_Integer and 0 < order <= 2 for _, order in powers):
            raise Mismatch
        found: list[tuple[Expr, list[tuple[Basic, Plates]], Plates]] = [(coefficient, [], ())]
        for base in (base for base, order in powers for _ in range(order)):
            own = list(_factor_monomials(base, symbol))
            found = [(a * b, [*m, *n], (*p, *q)) for a, m, p in found for b, n, q in own]
        yield from found


def _factor_monomials(base: Expr, symbol: Basic) -> Iterator[tuple[Expr, list[tuple[Basic, Plates]], Plates]]:
    if isinstance(base, Element) and base.base == symbol:
        yield S.One, [(base, ())], ()
    elif isinstance(base, (Sum, Mean)):
        scale, body, plates = opened(base)
        fresh, plates = renamed_apart(plates)
        for coefficient, found, inner in monomials(replace(body, fresh), symbol):
            yield scale * coefficient, [(member, (*plates, *own)) for member, own in found], (*plates, *inner)
    else:
        raise Mismatch


class Expectations:
    """Takes means over unknowns that are independent of one another, as are the members of each plate.

    The members of a `dependent` plate are not, so a function of several of them gets one name.
    """

    def __init__(self, graph: Graph, dependent: Iterable[Basic] = ()) -> None:
        self.graph, self.unknowns, self.dependent = graph, unknowns_of(graph), frozenset(dependent)
        self.names = Names(graph)
        self.named: dict[tuple[str, Basic], Statistic] = {}
        self._constants = graph.symbols.keys() - {s.name for s in (*self.unknowns, *(p.variable for p in graph.plates))}
        self._entries: dict[Basic, Plate] = {}

    def mean(self, term: Term, symbols: Iterable[Basic]) -> list[Term]:
        """Over these unknowns in turn. Any other is held fixed."""
        value = term.value
        for symbol in symbols:
            value = self._over(value, self.unknowns[symbol], term.plates)
        return [Term(part, term.plates) for part in Add.make_args(value) if part != 0]

    def moment(self, kind: Kind, function: Basic, unknown: Unknown, plates: Plates) -> Basic:
        """What stands for the mean or variance of a function of the unknown's general member."""
        if (kind, function) not in self.named:
            is_scatter = is_matrix(function) and (kind != "E" or is_symmetric(function))
            like = MatrixSymbol("C", *[function.shape[kind == "columns"]] * 2) if is_scatter else function
            sign = {"positive": kind == "E" and bool(function.is_positive)}
            sign["nonnegative"] = kind == "Var" or bool(function.is_nonnegative) or _is_event(function)
            traits = {"definite": is_scatter} if is_matrix(function) else sign
            target = self.names.new(*_spellings(kind, function, unknown), like=like, plates=plates, **traits)
            if kind == "E" and (_is_event(function) or (function == unknown.node and is_binary(unknown))):
                self.names.shares |= free(target) & self.names.symbols
            self.named[kind, function] = Statistic(target, kind, function, plates, unknown.symbol)
        return self.named[kind, function].target

    def entries(self, unknown: Unknown) -> Plate:
        """The index of a vector's entries, or of a label's values."""
        if unknown.symbol not in self._entries:
            size = unknown.node.shape[0] if is_matrix(unknown.node) else label_count(unknown)
            self._entries[unknown.symbol] = spare_index(self.graph, size, (p.variable for p in unknown.plates))
        return self._entries[unknown.symbol]

    def of(self, kind: Kind, function: Basic, member: Basic, unknown: Unknown) -> Basic:
        """The mean or variance of a function of one member, of one entry of it, or of its having one label."""
        at = dict(zip(indices_of(unknown.node), indices_of(member), strict=True)) if unknown.plates else {}
        plates, general = unknown.plates, {member: unknown.node}
        entries = [node for node in nodes(function) if isinstance(node, Element) and node.base == member]
        if (label := label_value(function, member)) is not None:
            plates += (plate := self.entries(unknown),)
            at[plate.variable], general = label, {function: indicator(relation(unknown.node, "==", plate.variable))}
        elif len(entries) == 1 and member.shape[1] == 1:
            plates += (plate := self.entries(unknown),)
            at[plate.variable], general = entries[0].indices[0], {entries[0]: Element(unknown.node, plate.variable)}
        rest = free(replace(function, {old: stand_in(old, "held'") for old in general}))
        own = {plate.variable for plate in unknown.plates if member == unknown.node}
        if not all(s in own or s.name == "held'" or (not s.is_Dummy and s.name in self._constants) for s in rest):
            raise Inseparable(function, unknown.symbol)
        return replace(self.moment(kind, replace(function, general), unknown, plates), at)

    def of_several(self, function: Expr, unknown: Unknown, plates: Plates) -> Basic:
        """The mean of a function of several members of a dependent plate."""
        return self.moment("E", function, unknown, tuple(p for p in plates if p.variable in free(function)))

    def _over(self, value: Expr, unknown: Unknown, plates: Plates, is_summed: bool = False) -> Expr:
        own = frozenset((unknown.symbol,))
        if not mentions(value, own):
            return value
        if value.is_Add:
            return Add(*(self._over(part, unknown, plates, is_summed) for part in value.args))
        inside = [factor for factor in Mul.make_args(value) if mentions(factor, own)]
        outside, core = Mul(*(f for f in Mul.make_args(value) if f not in inside)), Mul(*inside)
        if core.is_Add:
            found = self._over(core, unknown, plates, is_summed)
            # 1 − z is one weight.
            return outside * found if len(core.args) == 2 and 1 in core.args else scaled(outside, found)
        if isinstance(core, (Sum, Mean)):
            scale, body, inner = opened(core)
            found = self._over(body, unknown, (*plates, *inner), is_summed=True)
            return outside * scale * Term(found, inner).whole
        if core.is_Piecewise and not any(mentions(test, own) for _, test in core.args):
            return outside * cases(*((self._over(part, unknown, plates, is_summed), test) for part, test in core.args))
        try:
            return scaled(outside, self._of_product(core, unknown, plates, is_summed))
        except Mismatch:
            raise Inseparable(core, unknown.symbol) from None

    def _of_product(self, core: Expr, unknown: Unknown, plates: Plates, is_summed: bool) -> Expr:
        found = occurrences(core, unknown)
        is_bound = any(not free(member) <= free(core) for member in found)
        if unknown.symbol in self.dependent and (is_bound or len(found) > 1):
            return self.of_several(core, unknown, plates)
        if is_bound:
            return self._of_sequence(core, unknown, plates)
        if len(found) == 1:
            return self._of_member(core, found[0], unknown)
        if is_summed:
            require_distinct(found, Scope(Facts(ranges(plates)), frozenset()))
        # The other members are set aside as constants, and then take their turn.
        aside = {member: stand_in(member, f"{member}'") for member in found[1:]}
        if label_count(unknown) is not None:
            aside = {factor: Dummy(real=True) for factor in Mul.make_args(core) if not factor.has(found[0])}
        first = self._over(replace(core, aside), unknown, plates)
        return self._over(replace(first, {new: old for old, new in aside.items()}), unknown, plates)

    def _of_member(self, core: Expr, member: Basic, unknown: Unknown) -> Expr:
        def mean(function: Basic) -> Basic:
            return self.of("E", function, member, unknown)

        if is_matrix(member) and is_symmetric(member):
            if core == log(Det(member)):
                return mean(core)
            name = DefiniteSymbol("W'", *member.shape)
            trace_form(replace(core, {member: name}), name)
            sides = [side for side in (Inverse(member), member) if side in nodes(core)]
            return normalised(replace(core, {side: mean(side) for side in sides}))
        try:
            if label_count(unknown) is not None:
                raise Mismatch
            if is_matrix(member) and member.shape[1] != 1:
                spread = kron(self.of("columns", member, member, unknown), self.of("rows", member, member, unknown))
            else:
                spread = self.of("Var", member, member, unknown)
            return by_moments(core, member, mean(member), spread)
        except Mismatch:
            if is_matrix(member) and sum(isinstance(n, Element) and n.base == member for n in nodes(core)) != 1:
                raise
        parts = collect(core, frozenset((unknown.symbol,))).items()
        return Add(*(scale * (function if function is S.One else mean(function)) for function, scale in parts))

    def _of_sequence(self, core: Expr, unknown: Unknown, plates: Plates) -> Expr:
        """A quadratic in a whole plate is its value at the means, plus a multiple of each member's variance."""
        symbol = unknown.symbol

        def moment(kind: Kind, member: Basic) -> Basic:
            return self.of(kind, member, member, unknown)

        if (vector := as_vector(core, symbol)) is not None:
            centre, spread = (stack(moment(kind, vector.body), vector.plate) for kind in ("E", "Var"))
            return by_moments(core, vector, centre, Diagonal(spread))
        parts, facts = [], Facts(ranges(plates))
        for coefficient, found, inner in monomials(core, symbol):
            if len(found) > 2:
                raise Mismatch
            if len(found) == 2:
                (first, around), (second, own) = sorted(found, key=lambda pair: len(pair[1]))
                own = tuple(plate for plate in own if plate not in around)
                meeting = Meeting.of(indices_of(second), own, indices_of(first), facts.assuming(*ranges(around)))
                if facts.holds(meeting.condition) is not False:
                    spread = meeting.total(Sum, coefficient * moment("Var", first))
                    parts.append(Term(spread, tuple(plate for plate in inner if plate not in own)).whole)
        return Add(swapped(core, {member: moment("E", member) for member in members(core, symbol)}), *parts)


def as_vector(value: Expr, symbol: Basic) -> Stack | None:
    """The vector of a plate of scalars, where the value mentions the plate in no other way."""
    for node in nodes(value):
        is_whole = isinstance(node, Stack) and isinstance(node.body, Element) and node.body.base == symbol
        if is_whole and symbol not in free(replace(value, {node: MatrixSymbol("x'", *node.shape)})):
            return node
    return None


def label_value(function: Basic, member: Basic) -> Expr | None:
    """k, where the function is 1{member = k}."""
    value, condition = restricted(function) or (S.Zero, S.false)
    is_test = value == 1 and isinstance(condition, Eq) and member in condition.args
    return condition.lhs + condition.rhs - member if is_test else None


def _is_event(function: Basic) -> bool:
    return all((restricted(factor) or (0,))[0] == 1 for factor in Mul.make_args(function))


def _spellings(kind: str, function: Basic, unknown: Unknown) -> tuple[str, ...]:
    name = unknown.symbol.name
    if kind != "E":
        return (f"{'Cov' if kind == 'Var' and is_matrix(function) else kind}_{name}",)
    if label_value(function, unknown.node) is not None:
        return "r", f"r_{name}"
    if function.is_Mul and _is_event(function):
        return "xi", f"xi_{name}"
    inner = next((n for n in nodes(function) if isinstance(n, Element) and n.base == unknown.node), unknown.node)
    if is_matrix(inner):
        known = {inner: "", Inverse(inner): "inv_", log(Det(inner)): "log_det_"} if is_symmetric(inner) else {inner: ""}
    else:
        known = {inner: "", 1 / inner: "inv_", inner**-2: "inv_sq_", log(inner): "log_", log(1 - inner): "log1m_"}
    return (f"E_{known.get(function, 'f_')}{name}",)
