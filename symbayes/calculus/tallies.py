"""Names for the counts and totals of groups that a law is written in: nₖ, x̄ₖ, and the same with one member left out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count

from sympy import Add, Basic, Dummy, Eq, Expr, MatrixSymbol, Mul, Piecewise, S, Sum, Symbol, Tuple

from symbayes.algebra import Facts, mentions, without
from symbayes.calculus.neighbours import OTHER, meeting_of, without_member
from symbayes.calculus.nodes import indicator, ranges, relation, restricted
from symbayes.calculus.plates import indices_of, members, renamed_apart
from symbayes.calculus.steps import Name
from symbayes.calculus.sums import Plates
from symbayes.model.structure import Graph
from symbayes.special import (
    DefiniteSymbol,
    Element,
    Generic,
    MatrixSum,
    Member,
    Plate,
    Stack,
    cases,
    conjuncts,
    free,
    nodes,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import ENTRY, chain, is_matrix, split, sum_over, total
from symbayes.special.matrix_nodes import DefiniteMember, Unit

_PLACES = [Dummy(integer=True, positive=True) for _ in range(16)]
"""Stand for the indices of a total, so that two spellings of it are one key."""


def base_of(node: Basic) -> Basic:
    return node.args[0] if isinstance(node, (Element, Member)) else node


def plates_of(name: Name) -> Plates:
    return tuple(Plate(*plate) for plate in name.plates)


def instance(name: Name, node: Basic) -> Basic:
    """What the name stands for at the node's indices."""
    if node == base_of(node):
        return name.value
    return replace(name.value, dict(zip(indices_of(name.symbol), indices_of(node), strict=True)))


class Tallies:
    """One set of names for all the steps of a sampler. A name's part after `#` tells it apart, and is not printed."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.plates = {plate.variable: plate for plate in graph.plates}
        self.names: dict[Basic, Name] = {}
        """By symbol. Each may use those before it."""
        self.running: dict[Basic, tuple[Basic, Basic]] = {}
        """For a total that leaves a member out: the symbol of the whole total, and the member's own part of it."""
        self._by_key: dict[Basic, Basic] = {}
        self._terms: dict[Basic, tuple[Basic, Plates, Basic | None]] = {}
        self._letters = {name for name in graph.symbols if name != "n" or "n" in graph.layouts}
        self._letters |= {index.name for index in self.plates}

    def index(self, size: Expr, letters: str, avoided: Iterable[Basic] = ()) -> Plate:
        """A plate from 1 to the size: the model's own unless that is avoided, and then one with a new letter."""
        for plate in self.plates.values():
            if plate[1:] == (1, size) and plate.variable not in avoided:
                return plate
        return self.renamed(Plate(ENTRY, S.One, size), letters)

    def renamed(self, plate: Plate, letters: str = "jlrh") -> Plate:
        plate = plate._replace(variable=Symbol(self._letter(letters), integer=True, positive=True))
        self.plates[plate.variable] = plate
        return plate

    def _letter(self, letters: Iterable[str]) -> str:
        options = (f"{letter}{number or ''}" for number in count() for letter in letters)
        self._letters.add(letter := next(option for option in options if option not in self._letters))
        return letter

    def named(self, node: Basic, member: Basic | None = None, varying: frozenset[Basic] = frozenset()) -> Basic:
        """With a name for each total over a group, or over all but the member, that has nothing `varying` in it."""
        if not any(isinstance(inner, (Sum, MatrixSum)) for inner in nodes(node)):
            return node
        found = self._margin(node) if isinstance(node, Sum) else None
        if found is None and not mentions(node, varying) and isinstance(node, (Sum, MatrixSum)):
            found = self._total(node, member)
        elif isinstance(node, Generic) and member is None:
            found = self._mean(node)
        return rebuild(node, tuple(self.named(part, member, varying) for part in node.args)) if found is None else found

    def parameter(self, value: Basic, letter: str, member: Basic, axes: Plates, **traits: bool) -> Basic:
        """A name for an updated parameter of a law that leaves the member out."""
        axes = tuple(plate for plate in axes if plate.variable in free(value))
        taken = {symbol.name.partition("#")[0] for symbol in self.names}
        stems = (leaving(f"{letter}{number or ''}", member) for number in count())
        return self._new(next(stem for stem in stems if stem not in taken), value, axes, traits)

    def spelt_out(self, expression: Basic, kept: Iterable[Basic] = ()) -> Basic:
        """With no name left in it but the kept ones."""
        opened = self.names.keys() - set(kept)

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            name = self.names.get(base_of(node))
            if base_of(node) not in opened or name is None or type(name.symbol) is not type(node):
                return rebuild(node, parts)
            return self.spelt_out(instance(name, rebuild(node, parts)), kept)

        return rewrite(expression, rule) if mentions(expression, opened) else expression

    def used_in(self, expression: Basic) -> list[Basic]:
        """The symbols of the names that it needs, in order."""
        needed = set(free(expression))
        for symbol, name in reversed(self.names.items()):
            needed |= free(name.value) if symbol in needed else set()
        return [symbol for symbol in self.names if symbol in needed]

    def _new(self, stem: str, value: Basic, axes: Plates, traits: dict[str, bool]) -> Basic:
        taken = {symbol.name for symbol in self.names}
        indices = [plate.variable for plate in axes]
        marks = "".join(index.name for index in indices)
        name = next(name for number in count() if (name := f"{stem}#{marks}{number or ''}") not in taken)
        if is_matrix(value):
            kinds = (DefiniteMember, DefiniteSymbol) if traits.get("definite") else (Member, MatrixSymbol)
            node = kinds[0](Symbol(name), indices, *value.shape) if axes else kinds[1](name, *value.shape)
        else:
            symbol = Symbol(name, real=True, **traits)
            node = Element(symbol, *indices) if axes else symbol
        self.names[base_of(node)] = Name(node, value, axes)
        return node

    def _axes(self, expression: Basic) -> Plates:
        return tuple(plate for index, plate in self.plates.items() if index in free(expression))

    def _mean(self, node: Generic) -> Basic | None:
        """A group's total over its count, which is 0 where it is empty."""
        above, below = node.args[0].as_numer_denom()
        if not (isinstance(above, Sum) and isinstance(below, Sum) and node.args[2] == 0):
            return None
        datum = Mul(*(f for f in Mul.make_args(above.function) if f not in Mul.make_args(below.function)))
        stem = getattr(base_of(datum), "name", "")
        if (value := rebuild(node, tuple(map(self.named, node.args)))) not in self._by_key:
            letter = self._letter([f"{stem}bar" if len(stem) == 1 else "ubar"])
            self._by_key[value] = self._new(letter, value, self._axes(value), {})
        return self._by_key[value]

    def _total(self, node: Basic, member: Basic | None) -> Basic | None:
        body, loops = _opened(node)
        fresh, loops = renamed_apart(loops)
        scale, word = split(replace(body, fresh)) if is_matrix(body) else (replace(body, fresh), ())
        own = {plate.variable for plate in loops}
        factors = [part for factor in Mul.make_args(scale) for part in _conjuncts(factor)]
        outside, inside = (Mul(*(f for f in factors if mentions(f, own) is side)) for side in (False, True))
        if any(s.is_Dummy and s not in (OTHER, *own, *self.plates) for s in free(Tuple(inside, *word, *loops))):
            return None
        if len(word) == 1 and isinstance(unit := word[0], Unit):
            axis = self.index(unit.shape[0], "vkuc", free(Tuple(node, member or ())))
            term = inside * indicator(relation(unit.position, "==", axis.variable))
            tally = self._tally(term, loops, member, (*self._axes(Tuple(inside, unit, *loops)), axis))
            return chain(outside, Stack(replace(tally, {axis.variable: ENTRY}), (ENTRY, 1, axis.upper)))
        term = chain(inside, *word) if word else inside
        if OTHER in free(term) and any(isinstance(n, (Sum, MatrixSum)) and OTHER in free(n) for n in nodes(term)):
            return None
        if OTHER not in free(term):
            term = self.named(term)
            data = Tuple(*word, *(f for f in Mul.make_args(split(term)[0] if word else term) if not self._is_group(f)))
            # A sum of squares about an unknown is best read as it stands.
            about = replace(data, {n: S.Zero for n in nodes(data) if isinstance(n, Element) and n.base in self.names})
            is_about = any(plate.variable not in free(member or S.One) for plate in self._axes(about))
            if is_about or not any(self._is_group(f) for f in factors if mentions(f, own)):
                return None
        found = self._tally(term, loops, member, self._axes(Tuple(term, *loops)))
        return chain(outside, found) if word else outside * found

    def _is_group(self, factor: Expr) -> bool:
        value, test = restricted(factor) or (None, None)
        return value == 1 and isinstance(test, Eq) and any(side in self.plates for side in test.args)

    def _margin(self, node: Sum) -> Basic | None:
        """Σᵥ nₖᵥ is nₖ, since each member falls in just one category."""
        body, loops = node.function, list(map(tuple, node.limits))
        if not (isinstance(body, Element) and body.base in self._terms and len(loops) == 1) or is_matrix(body.base):
            return None
        name, (term, inner, member) = self.names[body.base], self._terms[body.base]
        *axes, last = plates_of(name)
        picks = [f for f in Mul.make_args(term) if last.variable in free(f)]
        if (body.indices[-1], *last[1:]) != loops[0] or len(picks) != 1 or not self._is_group(picks[0]):
            return None
        rest = Mul(*(f for f in Mul.make_args(term) if f is not picks[0]))
        tally = self._tally(rest, inner, member, tuple(axes), body.base.name.partition("#")[0].partition("^")[0])
        return replace(tally, {plate.variable: index for plate, index in zip(axes, body.indices, strict=False)})

    def _tally(self, term: Basic, loops: Plates, member: Basic | None, axes: Plates, letter: str = "") -> Basic:
        weights = members(term, OTHER)
        whole = replace(term, dict.fromkeys(weights, S.One))
        if whole == 1 and len(weights) < 2 and len(loops) == 1:
            own = _own_part(term, loops, member, self.graph) if weights and member is not None else S.Zero
            return loops[0].size - own
        indices = [plate.variable for plate in axes]
        places = dict(zip((*indices, *(plate.variable for plate in loops)), _PLACES, strict=False))
        key = replace(Tuple(term, *loops, member if weights else ()), places)
        if key not in self._by_key:
            is_count = all(restricted(f) or f in weights for f in Mul.make_args(term)) and not is_matrix(term)
            traits = {"nonnegative": True} if not is_matrix(term) and Facts().nonnegative(term) else {}
            if weights and member is not None:
                parent = base_of(self._tally(whole, loops, None, axes, letter))
                stem = leaving(parent.name.partition("#")[0], member)
                node = self._new(stem, without_member(_summed(term, loops), member), axes, traits)
                self.running[base_of(node)] = parent, _own_part(term, loops, member, self.graph)
            else:
                letter = letter or self._letter("nmcN" if is_count else "QRT" if _is_quadratic(term) else "stuS")
                node = self._new(letter, _summed(term, loops), axes, traits)
            self._by_key[key], self._terms[base_of(node)] = node, (term, loops, member)
        node = self._by_key[key]
        return replace(node, dict(zip(indices_of(node), indices, strict=True))) if axes else node


def leaving(letter: str, member: Basic) -> str:
    return f"{letter}^-{','.join(map(str, indices_of(member)))}"


def _opened(node: Basic) -> tuple[Basic, Plates]:
    """A sum's term and plates. Σᵢ aᵢ Σⱼ bᵢⱼ is one sum over both, where the inner one has groups or weights."""
    body, loops = node.args[0], tuple(Plate(*limit) for limit in reversed(node.args[1:]))
    factors = [body] if is_matrix(body) else Mul.make_args(body)
    inner = [f for f in factors if isinstance(f, (Sum, MatrixSum)) and (f is body or f.has(OTHER, Piecewise))]
    if len(inner) != 1:
        return body, loops
    term, further = _opened(inner[0])
    return term if inner[0] is body else without(body, *inner) * term, (*loops, *further)


def _conjuncts(factor: Expr) -> Iterator[Expr]:
    value, test = restricted(factor) or (None, None)
    yield from map(indicator, conjuncts(test)) if value == 1 else [factor]


def _is_quadratic(term: Basic) -> bool:
    return len(split(term)[1]) > 1 if is_matrix(term) else any(f.is_Pow and f.exp == 2 for f in Mul.make_args(term))


def _summed(term: Basic, loops: Plates) -> Basic:
    for plate in reversed(loops):
        term = sum_over(term, plate)
    return term


def _own_part(term: Basic, loops: Plates, member: Basic, graph: Graph) -> Basic:
    """The terms that a weight leaves out. One that two weights would both leave out counts once."""
    weights, parts = sorted(members(term, OTHER), key=str), []
    sizes = graph.layouts[member.args[0].name].sizes
    facts = Facts(ranges((index, 1, size) for index, size in zip(indices_of(member), sizes, strict=False)))
    for place, weight in enumerate(weights):
        meeting = meeting_of(weight.indices, loops, member, facts)
        body = without_member(replace(replace(term, dict.fromkeys(weights[place:], S.One)), meeting.swaps), member)
        tests = conjuncts(meeting.condition)
        if is_matrix(body) or all(isinstance(test, Eq) or test is S.true for test in tests):
            body = (chain if is_matrix(body) else Mul)(*map(indicator, tests), body)
        else:
            body = cases((body, meeting.condition), (0, True))
        parts.append(_summed(facts.refine(body), meeting.plates))
    return total(*parts) if is_matrix(term) else Add(*parts)
