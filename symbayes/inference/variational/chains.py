"""One factor for a whole chain of labels. The best is a Markov chain, found by a backward and a forward pass.

This is structured mean field (Saul and Jordan, 1996, "Exploiting tractable substructures in intractable networks").
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace as updated

from sympy import Add, Basic, Expr, Mul, S, Sum, exp, log

from symbayes.calculus.expectations.means import Inseparable, label_value
from symbayes.calculus.expectations.terms import Term, occurrences, spare_index
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.nodes import indicator, relation
from symbayes.families import Categorical
from symbayes.inference.sweeps import Update
from symbayes.inference.variational.laws import Optimum, gathered_terms, shares
from symbayes.inference.variational.members import OneMember, is_coupled
from symbayes.inference.variational.parameters import Parameters
from symbayes.model.structure import Draw
from symbayes.special import Element, Generic, Plate, Stack, over, replace
from symbayes.special.solutions import whole_of


class Chain:
    """log q(z) = Σₜ log ρ[t, zₜ] + Σₜ ψ(t, zₜ₋₁, zₜ) + constant, and log β[t, j] sums the later states out."""

    def __init__(self, unknown: Unknown, parameters: Parameters) -> None:
        self.unknown, self.parameters = unknown, parameters
        (self.times,), self.new = unknown.plates, parameters.entries(unknown)
        self.later = self.times._replace(lower=S(2))
        self.old = spare_index(parameters.graph, self.new.upper, (self.times.variable, self.new.variable))
        self.steps = (self.later, self.old, self.new)
        t, j, k = (plate.variable for plate in self.steps)
        before, now = (indicator(relation(self._state(time), "==", value)) for time, value in ((t - 1, j), (t, k)))
        self.share = parameters.moment("E", now, unknown, (self.times, self.new))
        self.pair = parameters.moment("E", before * now, unknown, self.steps)
        parameters.chains[unknown.symbol] = self.pair_of
        self.first, self.move = self._name("first", (self.new,)), self._name("move", self.steps)

    def _state(self, time: Expr) -> Expr:
        return Element(self.unknown.symbol, time)

    def _name(self, role: str, plates: tuple[Plate, ...]) -> Basic:
        name = self.parameters.names.new(role, f"{role}_{self.unknown.symbol.name}", plates=plates)
        self.parameters.roles[whole_of(name)] = role
        return name

    def pair_of(self, function: Expr) -> Expr:
        """The mean of 1{zₜ₋₁ = j} 1{zₜ = k}."""
        states = sorted(occurrences(function, self.unknown), key=lambda state: state.indices[0].as_coeff_Add()[0])
        values = [v for state in states for f in Mul.make_args(function) if (v := label_value(f, state)) is not None]
        times = [state.indices[0] for state in states]
        if not len(Mul.make_args(function)) == len(values) == len(times) == 2 or times[1] - times[0] != 1:
            raise Inseparable(function, self.unknown.symbol)
        return Element(self.pair.base, times[1], *values)

    def optimum(self, terms: list[Term]) -> Optimum:
        """Of terms in which no other unknown is left. It states the chain's parameters and expectations too."""
        (t, j, k), last, symbol = (plate.variable for plate in self.steps), self.times.upper, self.unknown.symbol
        single = [term for term in terms if not is_coupled(term, self.unknown)]
        weight, ties = OneMember(self.unknown, self.parameters).log_weight(single, self.new), self._ties(terms)
        rho, beta = (self._name(role, (self.times, self.new)) for role in ("log_rho", "log_beta"))
        onward, ahead = ties + rho + beta, last - t + 2
        message = log(over(Sum, exp(replace(onward, {t: ahead}), evaluate=False), self.new))
        move = exp(onward - Element(beta.base, t - 1, j), evaluate=False)
        arriving = over(Sum, Element(self.share.base, t - 1, j) * self.move, self.old)
        self.parameters.updates[symbol] = [
            Update(rho, weight, (self.times, self.new)),
            Update(Element(beta.base, last, k), S.Zero, (self.new,)),
            Update(Element(beta.base, ahead - 1, j), message, (self.later, self.old), in_turn=True),
            Update(self.first, shares(replace(rho + beta, {t: S.One}), self.new), (self.new,)),
            Update(self.move, move, self.steps),
        ]
        self.parameters.recursions[symbol] = [
            Update(Element(self.share.base, 1, k), self.first, (self.new,)),
            Update(self.share, arriving, (self.later, self.new), in_turn=True),
            Update(self.pair, Element(self.share.base, t - 1, j) * self.move, self.steps),
        ]
        first, step = (
            Categorical.of(probs=Stack(replace(share, {j: self._state(t - 1)}), self.new))
            for share in (self.first, self.move)
        )
        self.parameters.laws[symbol] = step
        self.parameters.draws[symbol] = [
            Draw((symbol,), (self._state(S.One),), first),
            Draw((symbol,), (self._state(t),), step, (self.later,)),
        ]
        return Optimum({symbol: step}, gathered_terms(terms))

    def _ties(self, terms: Iterable[Term]) -> Expr:
        reader, parts = OneMember(updated(self.unknown, plates=(self.later,)), self.parameters), []
        for term in (term for term in terms if is_coupled(term, self.unknown)):
            rest, function = term.value.as_independent(self.unknown.symbol, as_Add=False)
            parts.append(reader.total(rest, self.pair_of(function).indices, term.plates, (self.old, self.new)))
        return Add(*parts)

    @property
    def entropy(self) -> list[Term]:
        parts = ((self.first, self.first, (self.new,)), (self.pair, self.move, self.steps))
        return [Term(Generic(-mass * log(share), relation(mass, ">"), 0), plates) for mass, share, plates in parts]
