"""Sorts the terms of a program's log density into laws and factors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace

from sympy import Add, Basic, Dummy, Expr, Mul, S, Tuple, oo

from symbayes.model.stan.blocks import Blocks
from symbayes.model.stan.expressions import Effect
from symbayes.model.stan.laws import law, mass, support_of, truncated
from symbayes.model.stan.statements import Declaration
from symbayes.model.stan.terms import (
    LONGEST_WRITTEN_OUT,
    Op,
    Range,
    assigned,
    conjuncts,
    holds_op,
    is_op,
    negation,
    over,
    power,
    weight,
)
from symbayes.model.stan.variables import Sequenced, sequenced
from symbayes.model.tokens import Place
from symbayes.special import free

_VECTORS = (
    "MvNormal",
    "MvStudentT",
    "Dirichlet",
    "Multinomial",
    "DirichletMultinomial",
    "Wishart",
    "InverseWishart",
    "LKJ",
)
_OF_TYPES = {"simplex": ("Dirichlet",), "cov_matrix": ("Wishart", "InverseWishart"), "corr_matrix": ("LKJ",)}
_COUNTS = ("Bernoulli", "Binomial", "BetaBinomial", "Poisson", "NegativeBinomial", "Categorical")


@dataclass
class Draw:
    """`symbol[box] ~ law`. Each axis of the box is a range, or one place."""

    symbol: Basic
    box: tuple[Range | Expr, ...]
    law: Expr
    place: Place
    term: int | None = None
    """Which term of the density it is."""

    def ends(self, axis: int) -> tuple[Expr, Expr]:
        side = self.box[axis]
        return side[1:] if isinstance(side, Range) else (side, side)

    @property
    def indices(self) -> list[Expr]:
        return [side.variable if isinstance(side, Range) else side for side in self.box]

    @property
    def plates(self) -> tuple[Range, ...]:
        return tuple(side for side in self.box if isinstance(side, Range))


def terms_of(effect: Effect, program: Blocks) -> Iterator[Effect]:
    """With each sum over a range as a plate, and each choice between densities as a guard."""
    for term in Add.make_args(effect.value):
        cores = [factor for factor in Mul.make_args(term) if holds_op(factor, "logpdf", "log") or factor.has(-oo)]
        core = cores[0] if len(cores) == 1 else term
        times = Mul(*(factor for factor in Mul.make_args(term) if factor is not core)) if core is not term else S.One
        if core.is_Add:
            parts = [replace(effect, value=times * each) for each in core.args]
        elif is_op(core, "for sum"):
            body, span = times * core.operands[0], Range(*core.operands[1:])
            is_listed = span.size.is_Integer and span.size <= LONGEST_WRITTEN_OUT and holds_op(body, "if", "[]")
            listed = replace(effect, value=program.pruned(over("sum", body, span)))
            parts = [listed if is_listed else replace(effect, value=body, plates=(*effect.plates, span))]
        elif is_op(core, "if") and cores:
            test, *sides = core.operands
            guards = (Op("and", effect.guard, when) for when in (test, negation(test)))
            parts = [
                replace(effect, value=times * side, guard=guard) for side, guard in zip(sides, guards, strict=True)
            ]
        else:
            yield from [replace(effect, value=term)] if term != 0 else ()
            continue
        for part in parts:
            yield from terms_of(part, program)


def _mixture(value: Expr) -> Expr:
    """log Σ wₖ pdf(Lₖ, y) as the log density of a mixture, where the weights add up to 1."""
    if not (is_op(value, "log") and value.operands[0].is_Add):
        return value
    terms = value.operands[0].args
    densities = [[factor for factor in Mul.make_args(term) if is_op(factor, "pdf")] for term in terms]
    if any(len(each) != 1 or each[0].operands[0].name in _VECTORS for each in densities):
        return value
    weights = [term / each[0] for term, each in zip(terms, densities, strict=True)]
    laws, points = zip(*(each[0].operands for each in densities), strict=True)
    if len(set(points)) > 1 or Add(*weights) != 1 or len({each.name in _COUNTS for each in laws}) > 1:
        return value
    return Op("logpdf", law("Mixture", Op("[]", *weights), Op("[]", *laws)), points[0])


class Density:
    """A term becomes a `~` statement if that leaves each element one law, and no variable its own ancestor.

    Terms whose numbers are in `demoted` stay factors.
    """

    def __init__(self, program: Blocks, demoted: Container[int]) -> None:
        self.program = program
        self.sequences = {each.symbol: each for each in program.sequences}
        self.conditions: list[Effect] = []
        stated = [self.defined(effect) for effect in program.effects if effect.message]
        self.conditions += stated
        terms = [
            term for effect in program.effects if not effect.message for term in terms_of(self.defined(effect), program)
        ]
        self.terms = dict(enumerate(replace(term, value=_mixture(term.value)) for term in terms))
        self.parents: dict[Basic, set[Basic]] = defaultdict(set)
        for symbol, each in program.parameters.items():
            self.parents[symbol] |= self._parents(Tuple(*program.ends(each), *each.variable.form.shape))
        self.draws: list[Draw] = []
        self.observed: list[Basic] = []
        self.constants: list[Effect] = []
        """What normalising the laws of the parameters took out of the density."""
        offers = [self._offer(number, term) for number, term in self.terms.items() if number not in demoted]
        for symbol, each in program.parameters.items():
            self._parameter(symbol, each, [offer for offer in offers if offer and offer.symbol == symbol])
        self.draws.sort(key=lambda draw: len(self._ancestors({draw.symbol})))
        for number, term in list(self.terms.items()):
            if number not in demoted and term.guard is S.One and is_op(term.value, "logpdf"):
                self._datum(number, term)

    def defined(self, effect: Effect) -> Effect:
        """Stan stops at an element that was never assigned, so the data must never lead to one."""
        (value, rules), (guard, more) = assigned(effect.value), assigned(effect.guard)
        for rule, loops in (*((Op("or", negation(guard), rule), loops) for rule, loops in rules), *more):
            message = "this reads an element that was never assigned"
            if (rule := self.program.decided(rule)) is S.Zero or self.is_random(rule):
                raise effect.place.error(message)
            self.conditions += [Effect(rule, S.One, (*effect.plates, *loops), effect.place, message)] * (
                rule is not S.One
            )
        return replace(effect, value=value, guard=guard)

    def sources(self, value: Basic, is_entered: Callable[[Basic], bool] = lambda _: True) -> set[Basic]:
        """The names that it reads, however indirectly."""
        found, pending = set[Basic](), [value]
        while pending:
            new = free(pending.pop()) - found
            found |= new
            pending += [
                Tuple(each.value, *(axis.upper for axis in each.axes))
                for s in new
                if (each := self.sequences.get(s)) and is_entered(s)
            ]
        return found

    def is_random(self, value: Basic) -> bool:
        return any(
            s in self.program.parameters or (s in self.sequences and self.sequences[s].sign == "~")
            for s in self.sources(value)
        )

    def _ancestors(self, symbols: set[Basic]) -> set[Basic]:
        found = set(symbols)
        while more := set().union(*(self.parents.get(symbol, ()) for symbol in found)) - found:
            found |= more
        return found

    def _parents(self, value: Basic) -> set[Basic]:
        """What it reads in the model, where a computed datum depends on nothing."""
        return self.sources(value, self.is_random)

    def _may_depend(self, draw: Draw) -> bool:
        """Whether no circle would close. The notation checks that a chain reads only its own past."""
        return draw.symbol not in self._ancestors(self._parents(draw.law) - {draw.symbol})

    def _offer(self, number: int, term: Effect) -> Draw | None:
        """The term as a law of a box of one variable's elements."""
        if term.guard is not S.One or not is_op(term.value, "logpdf"):
            return None
        given, point = term.value.operands
        symbol, *indices = point.operands if is_op(point, "at") else (point,)
        symbol = symbol.operands[0] if is_op(symbol, "matrix") else symbol
        plates, box = {plate.variable: plate for plate in term.plates}, []
        if any(not free(Tuple(*plate[1:])).isdisjoint(plates) for plate in plates.values()):
            return None
        for index in indices:
            shift, variable = index.as_coeff_Add()
            if plate := plates.pop(variable, None):
                box.append(Range(variable, plate.lower + shift, plate.upper + shift))
                given = given.xreplace({variable: variable - shift})
            elif index.is_Integer:
                box.append(index)
            else:
                return None
        return Draw(symbol, tuple(box), given, term.place, number) if symbol.is_Symbol and not plates else None

    def _take(self, draw: Draw, given: Expr) -> None:
        self.parents[draw.symbol] |= self._parents(Tuple(given, *(Tuple(*plate[1:]) for plate in draw.plates))) - {
            draw.symbol
        }
        self.draws.append(replace(draw, law=given))
        if draw.term is not None:
            del self.terms[draw.term]

    def _parameter(self, symbol: Basic, each: Declaration, offers: list[Draw]) -> None:
        axes = each.variable.axes
        is_bounded = self.program.ends(each) != (-oo, oo)
        families = _OF_TYPES.get(each.type, () if is_bounded else ("MvNormal", "MvStudentT"))
        own = 2 if each.type.endswith("_matrix") else 1
        offers = [offer for offer in offers if self._may_depend(offer)]
        whole = [offer for offer in offers if offer.law.name in families and len(offer.box) == len(axes) - own]
        tiles = self._tiled(whole, axes[:-own], symbol)
        if each.type in _OF_TYPES or (tiles and all(tile.term is not None for tile in tiles)):
            for tile in tiles or [Draw(symbol, axes[:-own], S.Zero, each.place)]:
                self._take(tile, tile.law if tile.term is not None else self._flat_whole(tile, each))
            return
        single = [o for o in offers if o.law.name not in (*_VECTORS, "Mixture") and self._restricted(o, each)]
        for tile in self._tiled(single, axes, symbol) or [Draw(symbol, axes, S.Zero, each.place)]:
            tile = tile if tile.term is not None else replace(tile, place=each.place)
            found = self._restricted(tile, each)
            assert found is not None
            self._take(tile, found[0])
            self.constants.append(Effect(found[1], S.One, tile.plates, tile.place))

    def _flat_whole(self, tile: Draw, each: Declaration) -> Expr:
        size = each.variable.axes[-1].upper
        if each.type == "corr_matrix":
            # The flat density, whose total is the normaliser of LKJ(1).
            flat = law("LKJ", 1, size)
            self.constants.append(Effect(1 / Op("pdf", flat, Op("I", size)), S.One, tile.plates, each.place))
            return flat
        if each.type == "cov_matrix":
            if (
                Op("at", tile.symbol, *tile.indices) not in self.program.covariances
                and tile.symbol not in self.program.covariances
            ):
                raise each.place.error(
                    f"{tile.symbol} needs a Wishart prior, or to be the covariance of a distribution"
                )
            return Op("Flat", Op("matrix", tile.symbol, size, size))
        self.constants.append(Effect(1 / Op("gamma", size) if size != 2 else S.One, S.One, tile.plates, each.place))
        return law("Dirichlet", over("list", S.One, self.program.span(1, size)))

    def _tiled(self, offers: Sequence[Draw], axes: Sequence[Range], symbol: Basic) -> list[Draw] | None:
        """Offers that cover each element once, along one axis. The gaps among them have no term."""
        program = self.program
        for axis in range(len(axes)) if offers else ():
            full = [(S.One, span.upper) for span in axes]
            slabs = [o for o in offers if all(o.ends(k) == full[k] for k in range(len(axes)) if k != axis)]
            tiles, reached = [], S.Zero
            while ahead := [o for o in slabs if (gap := o.ends(axis)[0] - reached - 1).is_Integer and gap >= 0]:
                first = min(ahead, key=lambda offer: offer.ends(axis)[0] - reached)
                slabs.remove(first)
                tiles += [*self._gap(symbol, axes, axis, reached + 1, first.ends(axis)[0] - 1), first]
                reached = first.ends(axis)[1]
            left = axes[axis].upper - reached
            if tiles and left.is_Integer and left >= 0:
                return tiles + self._gap(symbol, axes, axis, reached + 1, axes[axis].upper)
            program.wanted |= free(left) & program.scalars if tiles else set()
        return list(offers[:1]) if not axes else None

    def _gap(self, symbol: Basic, axes: Sequence[Range], axis: int, lower: Expr, upper: Expr) -> list[Draw]:
        side = lower if lower == upper and lower.is_Integer else self.program.span(lower, upper)
        return [] if upper - lower == -1 else [Draw(symbol, (*axes[:axis], side, *axes[axis + 1 :]), S.Zero, Place())]

    def _restricted(self, draw: Draw, each: Declaration) -> tuple[Expr, Expr] | None:
        """The law on the declared range, and its mass there, if that is constant: bounds do not renormalise."""
        swaps = dict(zip(each.variable.indices, draw.indices, strict=True))
        lower, upper = (self.program.pruned(end.xreplace(swaps)) for end in self.program.ends(each))
        if draw.term is None:
            if lower is -oo or upper is oo:
                return truncated(Op("Flat"), lower, upper), S.One
            return law("Uniform", lower, upper), upper - lower
        first, last = support_of(draw.law)
        lower = -oo if lower == first or Op("<=", lower, first) is S.One else lower
        upper = oo if upper == last or Op(">=", upper, last) is S.One else upper
        if (lower, upper) == (-oo, oo):
            return draw.law, S.One
        share = mass(draw.law, lower, upper)
        if (
            self.is_random(share)
            or draw.law.name == "Uniform"
            or any(is_op(a, "=lower", "=upper") for a in draw.law.args)
        ):
            return None
        return truncated(draw.law, lower, upper), share

    def _datum(self, number: int, term: Effect) -> None:
        """A law of data. Unless it is of a whole variable, its values get a name of their own."""
        program, (given, point) = self.program, term.value.operands
        if self.is_random(point) or not free(point) or not self.is_random(given):
            return
        offer = self._offer(number, term)
        if offer and offer.symbol not in self.observed and (shape := program.shapes.get(offer.symbol)) is not None:
            is_whole = all(offer.ends(axis) == (1, shape[axis]) for axis in range(len(offer.box)))
            is_whole &= len(offer.plates) == len(offer.box) and (len(offer.box) == len(shape) or given.name in _VECTORS)
            is_size = any(offer.symbol in self.sources(Tuple(*sizes)) for sizes in program.shapes.values())
            if is_whole and not is_size and self._may_depend(offer):
                self._take(offer, offer.law)
                self.observed.append(offer.symbol)
                return
        indices = {plate.variable for plate in term.plates}
        if given.name in _VECTORS or not indices or any(free(Tuple(*plate[1:])) & indices for plate in term.plates):
            return
        symbol = Dummy(
            f"{point.operands[0].name}_seen" if is_op(point, "at") and point.operands[0].is_Symbol else "seen"
        )
        both = sequenced(program, symbol, term.plates, (), Tuple(given, point), term.place)
        self.sequences[symbol] = Sequenced(symbol, both.axes, both.value[1], term.place)
        self._take(Draw(symbol, both.axes, given, term.place, number), both.value[0])
        self.observed.append(symbol)

    def factors(self) -> list[Effect]:
        """Each with its weight or its condition as its value. The constants are gathered in the last."""
        groups: dict[tuple[Expr, tuple[Range, ...], Place], list[Expr]] = defaultdict(list)
        for term in self.terms.values():
            groups[term.guard, term.plates, term.place].append(term.value)
        found, constant = [], S.One
        weighted = [Effect(weight(Add(*values)), *key) for key, values in groups.items()]
        for each in (*weighted, *self.constants):
            indices = {plate.variable for plate in each.plates}
            value = self.program.pruned(each.value, conjuncts(each.guard))
            value = negation(each.guard) if value == 0 else Op("if", each.guard, value, 1)
            sizes = Mul(*(plate.size for plate in each.plates))
            if value == 1 or self.is_random(value) or free(Tuple(value, sizes)) & indices or each.guard is not S.One:
                found += [replace(each, value=value)] * (value != 1)
            else:
                constant *= power(value, sizes)
        if constant != 1:
            found.append(Effect(constant, S.One, (), (*weighted, *self.constants)[0].place))
        return found
