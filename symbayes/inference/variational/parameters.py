"""Gives names to a factor's parameters, which then stay as they are while the other factors move."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from sympy import Add, Basic, Dummy, Expr, MatrixExpr, Mul, S, Tuple, ZeroMatrix, oo

from symbayes.algebra import collect, factors, mentions, tidy
from symbayes.algebra.matrices import Mismatch, linear_form, normalised, terms
from symbayes.algebra.matrices.words import written
from symbayes.calculus.expectations.means import Expectations, Inseparable, Kind
from symbayes.calculus.expectations.sums import Total, Totals
from symbayes.calculus.expectations.terms import LogDensity, label_count
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.matrices.conditional import new_conditionals
from symbayes.calculus.matrices.moments import expected
from symbayes.calculus.nodes import indicator, ranges, relation
from symbayes.calculus.products import polished
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates
from symbayes.errors import UnsupportedError
from symbayes.families import (
    Bernoulli,
    Categorical,
    Distribution,
    Family,
    Mixture,
    Normal,
    Point,
    Transformed,
    Truncated,
)
from symbayes.families.multivariate_base import DEFINITE, Multivariate
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.families.multivariate_matrix import MatrixNormal
from symbayes.families.parameters import POSITIVE
from symbayes.inference.sweeps import Update
from symbayes.inference.variational.laws import Optimum, by_case, shares
from symbayes.model.structure import Draw
from symbayes.special import Stack, free, replace
from symbayes.special.matrices import chain, is_matrix, is_symmetric, name_of, product, split, total, transpose, zeros
from symbayes.special.solutions import whole_of


class Parameters(Expectations):
    """In a structured factor, a normal unknown's moments are those given the later unknowns of that factor."""

    def __init__(self, density: LogDensity, chains: Iterable[Basic]) -> None:
        super().__init__(density.graph, chains)
        self.unknowns = density.unknowns
        self.totals = Totals(self.names, frozenset(self.unknowns), density.scope.facts)
        self.laws: dict[Basic, Distribution] = {}
        """Each unknown's law under q, in the names of its parameters."""
        self.draws: dict[Basic, list[Draw]] = {}
        """The same, as statements. A chain has two."""
        self.chains: dict[Basic, Callable[[Expr], Expr]] = {}
        """For each chain, what names the mean of a function of two states."""
        self.recursions: dict[Basic, list[Update]] = {}
        """For each chain, the updates of all its expectations."""
        self.updates: dict[Basic, list[Update]] = defaultdict(list)
        """For each unknown, those that assign its parameters."""
        self.roles: dict[Basic, str] = {}
        """What each parameter's symbol is to its family."""
        self.at_a_point: dict[Basic, Basic] = {}
        """The values that make a conditional normal law a point mass at its unknown."""
        self._reciprocals: dict[Basic, Basic] = {}
        self._coefficients: dict[tuple[Basic, str, Basic], Basic] = {}

    def moment(self, kind: Kind, function: Basic, unknown: Unknown, plates: Plates) -> Basic:
        law = self.laws.get(unknown.symbol)
        if law is None or not mentions(expressions_of(law), self.unknowns.keys() - {unknown.symbol}):
            return super().moment(kind, function, unknown, plates)
        if function != unknown.node:
            raise Inseparable(function, unknown.symbol)
        return replace(list(law.parameters.values())[{"E": 0, "columns": 2}.get(kind, 1)], self._reciprocals)

    def of_several(self, function: Expr, unknown: Unknown, plates: Plates) -> Basic:
        return self.chains[unknown.symbol](function)

    def value_of(
        self, kind: str, function: Basic, unknown: Unknown, scope: Scope, law: Distribution | None = None
    ) -> Basic:
        """A moment in the law's parameters."""
        law = self.laws[unknown.symbol] if law is None else law
        if isinstance(law, Mixture):
            return by_case(law, partial(self.value_of, kind, function, unknown, scope))
        if isinstance(law, Point):
            return S.Zero if kind == "Var" else replace(function, {unknown.node: law.args[0]})
        if function == unknown.node:
            return law.variance() if kind == "Var" else law.mean()
        x = name_of(unknown.node) if is_matrix(unknown.node) else Dummy("x", **unknown.symbol.assumptions0)
        weight = replace(function, {unknown.node: x})
        if isinstance(law, Multivariate):
            try:
                return expected(weight, x, law)
            except Mismatch:
                raise UnsupportedError(f"no rule gives the mean of {function} under a {law.family} law") from None
        (conditional,) = new_conditionals([(x, law)], scope.assuming(*ranges(unknown.plates)))
        return polished(conditional.average(weight))

    def freeze(self, unknown: Unknown, optimum: Optimum) -> None:
        """Names the parameters of its best law. A second call keeps the names, and replaces the updates."""
        self.updates[unknown.symbol] = []
        law, before = optimum.laws[unknown.symbol], self.laws.get(unknown.symbol)
        if label_count(unknown) is not None:
            self.laws[unknown.symbol] = self._of_label(unknown, optimum.log_kernel)
        elif is_matrix(node := unknown.node) and node.shape[1] != 1 and not is_symmetric(node):
            self.laws[unknown.symbol] = self._of_matrix(unknown, law)
        elif mentions(expressions_of(law), set(self.unknowns)) or type(law) in (Normal, MvNormal):
            self.laws[unknown.symbol] = self._of_normal(unknown, law)
        else:
            self.laws[unknown.symbol] = self._frozen(unknown, law)
        if before not in (None, self.laws[unknown.symbol]):
            raise UnsupportedError(f"the form of q({unknown}) changes with that of another shared factor")
        self.draws[unknown.symbol] = [
            Draw((unknown.symbol,), (unknown.node,), self.laws[unknown.symbol], unknown.plates)
        ]
        own = {whole_of(statistic.target) for statistic in self.named.values() if statistic.symbol == unknown.symbol}
        for place, update in enumerate(updates := self.updates[unknown.symbol]):
            # A member's update is the next one's input, so it has to be a single assignment.
            if read := free(update.value) & own - {whole_of(earlier.target) for earlier in updates[:place]}:
                # A label's log weight is written into the update of its shares, which comes next.
                update = updates[place := place + (label_count(unknown) is not None)]
                if read != {whole_of(update.target)}:
                    raise UnsupportedError(f"no rule updates the {law.family} members of {unknown.symbol} in turn")
                updates[place] = update._replace(in_turn=True)

    def _assign(self, unknown: Unknown, target: Basic, value: Basic, role: str, plates: Plates = ()) -> Basic:
        if (update := Update(target, value, plates or unknown.plates)) not in self.updates[unknown.symbol]:
            self.updates[unknown.symbol].append(update)
        self.roles[whole_of(target)] = role
        return target

    def _new(self, unknown: Unknown, role: str, value: Basic, key: Basic = S.One, **traits: bool) -> Basic:
        if (place := (unknown.symbol, role, key)) not in self._coefficients:
            name = f"{role}_{unknown.symbol.name}"
            self._coefficients[place] = self.names.new(name, like=value, plates=unknown.plates, **traits)
        return self._assign(unknown, self._coefficients[place], value, role)

    def _frozen(self, unknown: Unknown, law: Distribution) -> Distribution:
        if isinstance(law, (Truncated, Transformed)):
            base = self._frozen(unknown, law.base)
            if isinstance(law, Truncated):
                return type(law).of(base, law.lower, law.upper)
            (law := copy.copy(law)).base = base
            return law
        if isinstance(law, Mixture):
            parts = [part if isinstance(part, Point) else self._frozen(unknown, part) for part in law.components]
            return Mixture.of(weights=law.weights, components=parts)
        assert isinstance(law, Family)
        if isinstance(law, Bernoulli):
            chance = super().moment("E", unknown.node, unknown, unknown.plates)
            return Bernoulli.of(p=self._assign(unknown, chance, law.args[0], "p"))
        found = dict(law.parameters)
        for each in (each for each in law.declared if not found[each.name].is_Number):
            if not (law.discrete and each.name == "n"):
                traits = {"positive": each.domain is POSITIVE, "definite": each.domain is DEFINITE}
                found[each.name] = self._new(unknown, each.name, found[each.name], **traits)
        return law.of(**found)

    def _of_label(self, unknown: Unknown, log_weight: Expr) -> Distribution:
        plate = self.entries(unknown)
        plates = (*unknown.plates, plate)
        share = super().moment("E", indicator(relation(unknown.node, "==", plate.variable)), unknown, plates)
        name = self.names.new("log_rho", f"log_rho_{unknown.symbol.name}", plates=plates)
        self._assign(unknown, name, log_weight, "log_rho", plates)
        self._assign(unknown, share, shares(name, plate), "r", plates)
        return Categorical.of(probs=Stack(share, plate))

    def _of_normal(self, unknown: Unknown, law: Distribution) -> Distribution:
        if not isinstance(law, (Normal, MvNormal)):
            raise UnsupportedError(f"{unknown} can share a factor only if it is normal given the rest of that factor")
        centre, spread = law.args
        siblings = frozenset(self.unknowns) & free(Tuple(centre, spread))
        try:
            if mentions(Tuple(centre, spread), siblings):
                variance = self._by_parts(unknown, "var", spread, siblings)
            else:
                variance = self._assign(unknown, self._own("Var", unknown), spread, "var")
            if is_matrix(spread) and len(word := split(spread)[1]) == 1 and not mentions(word[0], siblings):
                # One inverse serves both.
                centre = replace(centre, {word[0]: chain(1 / split(spread)[0], variance)})
                centre = normalised(centre, siblings)
            if mentions(centre, siblings):
                mean = self._by_parts(unknown, "mean", centre, siblings)
            else:
                mean = self._assign(unknown, self._own("E", unknown), centre, "mean")
        except Mismatch:
            raise UnsupportedError(f"no rule names the parameters of the law of {unknown} given its factor") from None
        return law.of(**dict(zip(law.parameters, (mean, variance), strict=True)))

    def _of_matrix(self, unknown: Unknown, law: Distribution) -> Distribution:
        kinds: list[Kind] = ["E", "rows", "columns"]
        siblings, found = frozenset(self.unknowns), {}
        if not isinstance(law, MatrixNormal) or mentions(law.args[0], siblings):
            raise UnsupportedError(
                f"no rule writes q({unknown}) as a MatrixNormal law; make its rows a plate of vectors"
            )
        for kind, (role, value) in zip(kinds, law.parameters.items(), strict=True):
            if value in siblings:
                found[role] = value
            elif mentions(value, siblings):
                raise UnsupportedError(f"no rule names the parameters of the law of {unknown} given its factor")
            else:
                found[role] = self._assign(unknown, self._own(kind, unknown), value, role)
        return law.of(**found)

    def _own(self, kind: Kind, unknown: Unknown) -> Basic:
        return super().moment(kind, unknown.node, unknown, unknown.plates)

    def _by_parts(self, unknown: Unknown, role: str, value: Basic, siblings: frozenset[Basic]) -> Basic:
        """A sum of named coefficients, each times a function of the factor's other unknowns."""
        found, is_spread = [], role == "var"
        for function, coefficient in self._parts(value, siblings):
            if mentions(function, self.names.symbols):
                raise Mismatch
            is_weight = is_spread and not is_matrix(coefficient) and function is not S.One
            own = "kappa" if is_weight else role if is_spread or function is S.One else "slope"
            traits = {"definite": is_spread} if is_matrix(coefficient) else {"positive": is_spread}
            name = self._new(unknown, own, tidy(1 / coefficient) if is_weight else coefficient, function, **traits)
            if is_weight and name not in self._reciprocals:
                # A point mass has κ = ∞, so the other factors read 1/κ, which no algebra then turns into ∞/∞.
                inverse = self.names.new(f"inv_{whole_of(name)}", plates=unknown.plates, positive=True)
                self.totals.named.append(Total(inverse, 1 / name, unknown.plates, False))
                self._reciprocals[name] = 1 / inverse
            empty = zeros(*name.shape) if is_matrix(name) else S.Zero
            self.at_a_point[name] = oo if is_weight else unknown.node if own == "mean" else empty
            is_inner = is_matrix(name) and is_matrix(function) and not is_matrix(value)
            found.append(product(transpose(name) if is_inner else 1 / name if is_weight else name, function))
        return total(*found) if is_matrix(value) else Add(*found)

    def _parts(self, value: Basic, siblings: frozenset[Basic]) -> Iterator[tuple[Basic, Basic]]:
        if is_matrix(value):
            yield from _matrix_parts(value, siblings)
            return
        for vector in (each for each in siblings if is_matrix(each) and each.shape[1] == 1):
            row, value = linear_form(value, vector)
            if not isinstance(row, ZeroMatrix):
                yield vector, normalised(transpose(row))
        constant, found = factors(value)
        parts = collect(
            Mul(constant, *(f**k for f, k in found)) if 1 not in collect(value, siblings) else value, siblings
        )
        yield from ((function, tidy(coefficient)) for function, coefficient in parts.items() if coefficient != 0)


def _matrix_parts(value: MatrixExpr, siblings: frozenset[Basic]) -> Iterator[tuple[Basic, Basic]]:
    found, parts = terms(value, siblings), defaultdict(list)
    for word, scale in found.words.items():
        places = [k for k, atom in enumerate(word) if mentions(atom, siblings)]
        for function, coefficient in collect(scale, siblings).items():
            if not places:
                parts[function].append(chain(coefficient, written(word, found.shape[0])))
            elif places != [len(word) - 1] or function is not S.One:
                raise Mismatch
            elif word[-1].shape[1] == 1:
                parts[word[-1]].append(chain(coefficient, written(word[:-1], found.shape[0])))
            elif len(word) == 1:
                parts[word[0]].append(coefficient)
            else:
                raise Mismatch
    for function, own in parts.items():
        yield function, normalised(total(*own)) if is_matrix(own[0]) else Add(*own)
