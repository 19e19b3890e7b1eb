"""What names stand for: symbols, sequences, derived quantities and the indices of plates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any, NamedTuple

import sympy
from sympy import Basic, Expr, Mul, S, Symbol, Tuple

from symbayes.algebra import Facts, without
from symbayes.algebra.matrices.kernels import Kernels
from symbayes.errors import DomainError, ModelError
from symbayes.model.arrangements import Arrangement, Partial, Ragged, Scattered
from symbayes.model.limits import substituted
from symbayes.model.reads import Part, branches, extreme, is_partial
from symbayes.model.structure import Definition, Layout
from symbayes.model.tokens import IllegalValue, Place
from symbayes.oracle import holds
from symbayes.special import Element, Length, Plate, Requirement, all_of, cases, free, nodes, rebuild, replace, rewrite
from symbayes.special.array_nodes import SymmetricTabulated, Tabulated
from symbayes.special.arrays import tabulated
from symbayes.special.matrices import chain, element, is_matrix, sequence_vector, stack, total
from symbayes.special.matrix_nodes import DefiniteMember, Member

Known = Callable[[Basic], bool]
NUMBERS = {"pi": sympy.pi, "π": sympy.pi, "oo": S.Infinity, "inf": S.Infinity}


class Need(NamedTuple):
    """A requirement as a statement gives it: it may mention random variables, and applies where `guard` holds."""

    rule: Requirement
    place: Place
    plates: tuple[Plate, ...] = ()
    guard: Basic = S.true


@contextmanager
def at(place: Place) -> Iterator[None]:
    """Gives a place to an error that has none."""
    try:
        yield
    except (ModelError, DomainError) as error:
        if getattr(error, "line", None):
            raise
        raise place.error(str(error), IllegalValue if isinstance(error, DomainError) else ModelError) from None
    except RecursionError:
        raise place.error("this expression is nested too deeply") from None


@dataclass
class Scope:
    """A name that it has not met is a new real constant."""

    symbols: dict[str, Basic] = field(default_factory=dict)
    layouts: dict[str, Layout] = field(default_factory=dict)
    definitions: dict[str, Definition] = field(default_factory=dict)
    """Those that are written out where they are used."""
    indices: dict[Symbol, Plate] = field(default_factory=dict)
    reserved: set[str] = field(default_factory=set)
    """Names that an index symbol must not take."""
    needs: list[Need] = field(default_factory=list)
    bound: dict[str, Basic] = field(default_factory=dict)
    plates: tuple[Plate, ...] = ()
    guards: tuple[Basic, ...] = ()
    restricted: dict[Part, Place] = field(default_factory=dict)
    """Each logarithm, power and divisor as it is read. SymPy may cancel it later, as in exp(log(t))."""
    restricted_in: dict[str, list[Part]] = field(default_factory=dict)
    """Those of each definition, which count only where it is used."""
    arrangements: dict[str, Arrangement] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)

    def need(self, rule: Requirement, place: Place) -> None:
        if not rule.decided() and not (rule.left in self.indices and Facts().holds(rule)):
            self.needs.append(Need(rule, place, self.plates, all_of(*self.guards)))

    def note(self, value: Basic, place: Place, guard: Basic = S.true, inner: tuple[Plate, ...] = ()) -> None:
        for factor in value.args if value.is_Mul else (value,):
            if isinstance(factor, sympy.Piecewise) and not _is_table(factor):
                # SymPy moves a root or a reciprocal into each branch.
                for branch, taken in branches(factor):
                    self.note(branch, place, all_of(guard, taken), inner)
            # A Dummy is a kernel's own variable, which has yet to get its name, or an action.
            if is_partial(factor) and not any(symbol.is_Dummy for symbol in free(factor)):
                part = Part(factor, (*self.plates, *inner), all_of(guard, *self.guards))
                self.restricted.setdefault(part, place)

    def plate(self, name: str, lower: Expr, upper: Expr, avoid: frozenset[Basic] = frozenset()) -> Plate:
        """The plate over this range, on an index that no enclosing plate uses."""
        busy = avoid.union(plate.variable for plate in self.plates)
        for plate in self.indices.values():
            if plate[1:] == (lower, upper) and plate.variable not in busy:
                return plate
        taken = self.reserved.union(self.symbols, (index.name for index in self.indices))
        spare = next((letter for letter in (name, *"ijkl") if letter not in taken), None)
        spare = spare or next(f"{name}{number}" for number in count(1) if f"{name}{number}" not in taken)
        index = Symbol(spare, integer=True, positive=True) if lower.is_positive else Symbol(spare, integer=True)
        self.indices[index] = Plate(index, lower, upper)
        return self.indices[index]

    @contextmanager
    def inside(self, name: str, plate: Plate) -> Iterator[None]:
        outer = self.bound, self.plates
        self.bound, self.plates = {**self.bound, name: plate.variable}, (*self.plates, plate)
        yield
        self.bound, self.plates = outer

    @contextmanager
    def binding(self, name: str, value: Expr) -> Iterator[None]:
        outer, self.bound = self.bound, {**self.bound, name: value}
        yield
        self.bound = outer

    @contextmanager
    def where(self, condition: Basic) -> Iterator[None]:
        outer, self.guards = self.guards, (*self.guards, condition)
        yield
        self.guards = outer

    def symbol(self, name: str) -> Basic:
        if name not in self.symbols:
            self.symbols[name] = Symbol(name, real=True)
        return self.symbols[name]

    def is_new(self, name: str) -> bool:
        return name not in self.symbols and name not in self.bound and name not in NUMBERS

    def declare_sequence(self, name: str, rank: int, shape: tuple[Expr, ...] = ()) -> None:
        symbol = self.symbol(name)
        self.layouts[name] = Layout(tuple(Length(symbol, axis + 1) for axis in range(rank)), shape)

    def ends(self, name: str, indices: Sequence[Expr]) -> tuple[Expr, Expr]:
        """The first and last index along the axis that follows these."""
        found = self.arrangements.get(name)
        if isinstance(found, Ragged) and len(indices) < len(found.axes):
            return found.ends(indices)
        if isinstance(found, Partial) and found.axis == len(indices):
            return S.One, found.stretches[-1].upper
        return S.One, self.layouts[name].sizes[len(indices)]

    def rank(self, name: str) -> int:
        return len(self.layouts[name].extents) if name in self.layouts and name not in self.bound else 0

    def value(self, name: str, indices: Sequence[Expr], place: Place, is_known: Known = lambda _: True) -> Basic:
        """`name[indices]`. A sequence of scalars with its last index left out is a vector, or with two a matrix."""
        if name in self.bound or (name in NUMBERS and name not in self.symbols):
            return indexed(self.bound.get(name, NUMBERS.get(name)), indices)
        if isinstance(part := self.arrangements.get(name), (Partial, Scattered)) and part.whole:
            if len(indices) == 1 and self._settled(part.includes(indices)) is S.true:
                return Element(self.symbols[name], *indices)
            name = part.whole
        if indices and self.is_new(name):
            self.declare_sequence(name, len(indices))
        symbol, rank = self.symbol(name), self.rank(name)
        if len(indices) >= rank:
            return self.picked(self._member(name, indices[:rank], place), indices[rank:], place)
        layout = self.layouts[name]
        if len(indices) == rank - 2 and name in self.definitions and not layout.shape:
            rows = self.plate("i", S.One, layout.extents[-2], frozenset().union(*map(free, indices)))
            with self.inside("", rows):
                columns = self.plate("j", S.One, layout.extents[-1], frozenset().union(*map(free, indices)))
                with self.inside("", columns):
                    entry = self._member(name, [*indices, rows.variable, columns.variable], place)
            if not free(Tuple(*layout.extents)).isdisjoint(self.indices):
                raise ModelError(f"the rows of {name} differ in length, so it is no matrix")
            return table(entry, rows, columns, is_known)
        if len(indices) < rank - 1 or layout.shape:
            declare = f", or declare it with `matrix {name}[n, p]`" if layout.extents[1:] and not layout.shape else ""
            raise ModelError(f"{name} is a sequence: write {name}[{', '.join('ijklmnop'[:rank])}]{declare}")
        extent = layout.extents[-1]
        if name not in self.definitions and name not in self.arrangements and rank == 1:
            if extent != Length(symbol):
                self.need(Requirement(Length(symbol), "==", extent, f"{name} must have {extent} values"), place)
            return sequence_vector(symbol, extent)
        plate = self.plate("i", *self.ends(name, indices), frozenset().union(*map(free, indices)))
        with self.inside("", plate):
            return stack(self._member(name, [*indices, plate.variable], place), plate)

    def picked(self, value: Basic, indices: Sequence[Expr], place: Place) -> Basic:
        """A label picks among the formulas of a written list as `if` does, so both spellings are one model."""
        if (
            len(indices) > 1
            and isinstance(value, Tuple)
            and isinstance(value[0], Tuple)
            and isinstance(value[0][0], Tuple)
        ):
            # A table with more than two axes is read as one with its first two joined.
            if any(not isinstance(part, Tuple) or len(part) != len(value[0]) for part in value):
                raise ModelError("the rows of a table must have the same length")
            self._need_labels(indices, (len(value), len(value[0])), place)
            rows = Tuple(*(row for part in value for row in part))
            return self.picked(rows, [(indices[0] - 1) * len(value[0]) + indices[1], *indices[2:]], place)
        entry = indexed(value, indices)
        is_listed = isinstance(entry, Element) and isinstance(entry.base, sympy.MatrixBase) and free(entry.base)
        if not is_listed or any(index in self.indices for index in entry.indices):
            return entry
        sizes = entry.base.shape[: len(entry.indices)]
        self._need_labels(entry.indices, sizes, place)
        places = product(*(range(1, size + 1) for size in sizes))
        tests = [sympy.And(*(_is_label(*pair) for pair in zip(entry.indices, at, strict=True))) for at in places]
        return cases(*zip(entry.base, [*tests[:-1], True], strict=True))

    def _need_labels(self, indices: Sequence[Expr], sizes: Sequence[int], place: Place) -> None:
        for index, size in zip(indices, sizes, strict=False):
            for relation, end in (("integer", 0), (">=", 1), ("<=", size)):
                message = f"the index {index} must be a whole number from 1 to {size}"
                self.need(Requirement(index, relation, end, message), place)

    def _member(self, name: str, indices: Sequence[Expr], place: Place) -> Basic:
        found = self.arrangements.get(name)
        if isinstance(found, Partial):
            return self._in_stretches(found, indices, place)
        if isinstance(found, Scattered):
            is_listed = all(indices[axis] == index for axis, index in found.indices)
            test = S.true if is_listed else self._settled(found.includes(indices))
            return chosen((self._kept(name, indices, place), test), (self._kept(found.other, indices, place), S.true))
        return self._kept(name, found.kept(indices) if found else indices, place)

    def _settled(self, test: Basic) -> Basic:
        return S(holds(test, self.values)) if all(symbol.name in self.values for symbol in free(test)) else test

    def _in_stretches(self, part: Partial, indices: Sequence[Expr], place: Place) -> Basic:
        """The member, from whichever stretch holds it."""
        index, before, after = indices[part.axis], indices[: part.axis], indices[part.axis + 1 :]
        least, most = (extreme(index, self.plates, top=top) for top in (False, True))
        # No stretch ends before the one before it, so one that is passed for certain takes those with it.
        passed = [k for k, each in enumerate(part.stretches[:-1], 1) if _exceeds(least, each.upper)]
        options, earlier = [], S.true
        for each in part.stretches[max(passed, default=0) :]:
            is_last = each is part.stretches[-1] or _exceeds(each.upper + 1, most)
            if (test := S.true if is_last else self._settled(sympy.Le(index, each.upper, evaluate=False))) is S.false:
                continue
            with self.where(earlier & test):
                options.append((self._kept(each.name, [*before, index - each.offset, *after], place), test))
            if test is S.true:
                break
            earlier &= ~test
        return chosen(*options)

    def _kept(self, name: str, indices: Sequence[Expr], place: Place) -> Basic:
        if name in self.definitions:
            return self._written_out(self.definitions[name], indices, place)
        symbol = self.symbols[name]
        if not indices:
            return symbol
        layout = self.layouts[name]
        if layout.shape:
            return (DefiniteMember if layout.definite else Member)(symbol, indices, *layout.shape)
        return Element(symbol, *indices)

    def _written_out(self, definition: Definition, indices: Sequence[Expr], place: Place) -> Basic:
        value, own = definition.value, node_indices(definition.node)
        # A sum inside the value must not capture an index that is in use here.
        inner = {part for part in nodes(value) if part in self.indices} - free(value) if self.plates else set()
        busy = frozenset((*inner, *own))
        for index in sorted(inner.intersection(plate.variable for plate in self.plates), key=str):
            fresh = self.plate(index.name, *self.indices[index][1:], busy).variable
            value, busy = _renamed(value, index, fresh), busy | {fresh}
        swaps = dict(zip(own, indices, strict=True))
        for plate in definition.plates:
            if swaps[plate.variable] != plate.variable:
                message = f"{definition.symbol} is defined only for {plate.variable} in {plate.lower}..{plate.upper}"
                for relation, end in (("integer", S.Zero), (">=", plate.lower), ("<=", plate.upper)):
                    self.need(Requirement(swaps[plate.variable], relation, replace(end, swaps), message), place)
        swaps = {old: new for old, new in swaps.items() if old != new}
        for node, plates, guard in self.restricted_in.get(definition.symbol.name, ()):
            loops = tuple(Plate(*(replace(end, swaps) for end in plate)) for plate in plates[len(definition.plates) :])
            if set(loops).isdisjoint(self.plates):
                self.note(substituted(node, swaps), place, substituted(guard, swaps), loops)
        return substituted(value, swaps)


def table(body: Expr, rows: Plate, columns: Plate, is_known: Known) -> Basic:
    """The matrix of a formula. An unknown factor of every entry stands outside, where it can be conjugate."""
    indices = {rows.variable, columns.variable}
    if rows.variable in free(columns.size):
        raise ModelError("the rows of this table differ in length, so it is no matrix")
    outside = [
        part for part in Mul.make_args(body) if free(part) and free(part).isdisjoint(indices) and not is_known(part)
    ]
    body = without(body, *outside)
    kind = SymmetricTabulated if Kernels(rows, columns).is_symmetric(body) else Tabulated
    return chain(*outside, tabulated(body, rows, columns, kind))


def chosen(*options: tuple[Basic, Basic]) -> Basic:
    """The first scalar or matrix whose condition holds."""
    (value, test), *others = options
    if test in (S.true, S.false):
        return value if test else chosen(*others)
    if not is_matrix(value):
        return cases(*options)
    return total(chain(cases((1, test), (0, True)), value), chain(cases((0, test), (1, True)), chosen(*others)))


def _exceeds(index: Expr, end: Expr) -> bool:
    """Whether it plainly does."""
    return bool((index - end).is_Integer and index - end > 0)


def _is_label(index: Expr, label: int) -> Basic:
    shift, rest = index.as_coeff_Add()
    return sympy.Eq(rest, label - shift)


def _renamed(value: Basic, old: Symbol, new: Symbol) -> Basic:
    return rewrite(value, lambda node, parts: new if node == old else rebuild(node, parts))


def node_indices(node: Basic) -> tuple[Expr, ...]:
    """The indices of a left side."""
    return node.indices if isinstance(node, (Element, Member)) else ()


def indexed(value: Basic, indices: Sequence[Expr]) -> Basic:
    """An entry or a row of a vector, a matrix or a list."""
    if not indices:
        return value
    if not is_matrix(value) and not isinstance(value, sympy.Tuple):
        raise ModelError(f"{value} is one number, so it takes no {'further ' * isinstance(value, Element)}index")
    if is_matrix(value) and value.shape[1] == 1 and indices[1:] and indices[1] != 1:
        raise ModelError(f"{value} is a vector, so it takes one index")
    return element(value, *indices)


def _is_table(value: Basic) -> bool:
    """Whether every branch is a number or a name, so that the conditions for reaching them need not be built."""
    return all(_is_table(pair.args[0]) for pair in value.args) if value.is_Piecewise else not value.args
