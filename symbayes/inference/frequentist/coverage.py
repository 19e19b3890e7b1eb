"""How often a procedure's set holds the truth, and on which side it misses, over data at fixed parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as updated
from functools import cached_property
from typing import Any, cast

import mpmath
from sympy import Add, And, Basic, Dummy, Eq, Expr, Float, S, Symbol, Tuple

from symbayes.algebra import Facts, mentions, tidy
from symbayes.calculus.conditions import simplified
from symbayes.calculus.nodes import dimensions, indicator, relation
from symbayes.errors import DomainError, ModelError, UnsupportedError
from symbayes.families.arguments import undecided
from symbayes.families.expfam import form_of
from symbayes.inference.frequentist.bulk import cdf_bounds
from symbayes.inference.frequentist.experiment import Experiment, held_fixed, repeated_data, sampling_graph
from symbayes.inference.frequentist.outcomes import by_index, enumerated, is_discrete, simulated
from symbayes.inference.frequentist.procedures import (
    ByConditions,
    ByFunction,
    BySet,
    ByTails,
    Outcome,
    Verdict,
    conditions_of,
)
from symbayes.inference.hypotheses.points import pinned
from symbayes.inference.objective.sampling import parents_of, unfolded
from symbayes.inference.posterior import Posterior
from symbayes.inference.queries import answer
from symbayes.inference.ranges import may_be_flat
from symbayes.model.expressions import is_condition
from symbayes.model.structure import Ask, Definition, Graph
from symbayes.oracle import evaluate, holds, substitute
from symbayes.special import (
    Held,
    Quantile,
    Requirement,
    Root,
    Shortcut,
    Where,
    free,
    nodes,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.inexact import error_within

MOST_DIMENSIONS = 2
NEGLECTED = S(10) ** -40
"""The most probability that is left in the tail of a count with no greatest value."""
KEPT_DIGITS = 32
"""The tail is cut further where it would leave a rate fewer digits than these."""
Judge = Callable[[Outcome], Verdict]
Spread = Callable[[Judge, Sequence[Outcome]], list[Verdict]]
"""Runs a judge over outcomes, perhaps in parallel."""


@dataclass(frozen=True)
class Rates:
    values: Verdict
    method: str
    neglected: Expr = S.Zero
    standard_errors: Verdict | None = None


@dataclass(frozen=True)
class Study:
    posterior: Posterior
    target: Expr
    procedure: Basic | Callable[..., Any]
    """A query that is not yet answered, or a function."""
    condition: Basic = S.true
    values: Mapping[str, Any] = field(default_factory=dict)
    """Of constants and parameters."""

    @cached_property
    def data(self) -> frozenset[Basic]:
        return repeated_data(self.posterior.graph)

    @cached_property
    def fixed(self) -> frozenset[Basic]:
        given = {symbol for symbol in self.posterior.graph.random - self.data if symbol.name in self.values}
        return held_fixed(self.posterior.graph, self.target) | given

    @cached_property
    def graph(self) -> Graph:
        """Of the repeated data, with the scalar values written in."""
        graph = sampling_graph(
            self.posterior.resolved, self.data | free(Tuple(self.target, self.condition)), self.fixed
        )
        scalars = [s for name, s in graph.symbols.items() if name in self.values and name not in graph.layouts]
        return pinned(graph, {symbol: substitute(symbol, self.values) for symbol in scalars})

    @cached_property
    def requirements(self) -> list[Requirement]:
        """What is still open of the conditions on constants and parameters. One that the values break is an error."""
        own = (rule.within(draw.plates) for draw in self.posterior.resolved.draws for rule in draw.law.requirements())
        moving = self.posterior.graph.random - self.fixed
        rules = [*self.posterior.graph.requirements, *(rule for rule in own if mentions(rule, self.fixed))]
        plates = (plate for draw in self.posterior.graph.draws if draw.symbols[0] in self.data for plate in draw.plates)
        rules += [Requirement(plate.size, ">", 0, "coverage needs at least one observation") for plate in plates]
        checked = substitute(Where(0, *(rule for rule in rules if not mentions(rule, moving))), self.values)
        return [rule for rule in checked.args[1:] if not rule.has(*moving)]

    @cached_property
    def truth(self) -> Expr:
        return substitute(self.target, self.values)

    def _bound(self, value: Basic) -> Basic:
        """With the values in, and without the conditions that any data from the model meet."""
        bare = _without(value, set(self.posterior.graph.assumptions).__contains__)
        return substitute(unfolded(bare, self.values), self.values)

    @cached_property
    def reported(self) -> Basic:
        """A list of intervals, or the event that the procedure succeeds."""
        assert isinstance(self.procedure, Basic)
        if is_condition(self.procedure):
            return self._bound(rewrite(self.procedure, self._answered))
        found = rewrite(self.procedure, self._answered)
        if peeked := free(found) & self.posterior.graph.random - self.data:
            raise ModelError(f"a procedure is a function of the data alone, but this one uses {min(map(str, peeked))}")
        if isinstance(self.procedure, Ask) and self.procedure.name == "hpd":
            return self._bound(found)
        found = found if isinstance(found, Tuple) else Tuple(found, found)
        found = found if isinstance(found[0], Tuple) else Tuple(found)
        if not all(isinstance(p, Tuple) and len(p) == 2 and all(_is_number(end) for end in p) for p in found):
            raise ModelError("a procedure is a number, a pair of ends, a list of such pairs, or an event")
        return self._bound(found)

    def _answered(self, node: Basic, parts: tuple[Basic, ...]) -> Basic:
        return answer(self.posterior, node) if isinstance(node, Ask) else rebuild(node, parts)

    @property
    def has_sides(self) -> bool:
        return not (isinstance(self.procedure, Basic) and is_condition(self.procedure))

    @cached_property
    def conditions(self) -> Verdict:
        if not self.has_sides:
            return Verdict(self.reported, S.false, S.false)
        if not isinstance(self.reported, Tuple):
            raise UnsupportedError("the set has no formula for its ends")
        is_searched = any(isinstance(node, Root) and mentions(node, self.data) for node in nodes(self.reported))
        if is_searched and self.tail is not None:
            return ByTails(self._cdf, self.tail).conditions
        found = conditions_of(self.reported, self.truth)
        if not (is_searched and self._is_equal_tailed):
            return found
        # An interval stays within its law's range. No search could show that of the ends at all data.
        below, above = (self._chance_of_target(side) != 0 for side in "><")
        return Verdict(found.covered, And(below, found.below), And(above, found.above))

    @property
    def _is_equal_tailed(self) -> bool:
        ask = self.procedure
        return isinstance(ask, Ask) and ask.name == "interval" and ask.arguments[0] == self.target

    def _chance_of_target(self, operator: str) -> Expr:
        """The posterior probability that the target stands in this relation to the truth."""
        return self.posterior.probability(relation(substitute(self.target, self._constants), operator, self.truth))

    @cached_property
    def _cdf(self) -> Expr:
        """Of the posterior, at the truth."""
        return self._bound(self.posterior.finished(self._chance_of_target("<=")))

    @cached_property
    def tail(self) -> Expr | None:
        """α/2, for an equal-tailed interval for a continuous target whose true value is a number."""
        if not self._is_equal_tailed:
            return None
        level, graph = substitute(cast(Ask, self.procedure).arguments[1], self.values), self.posterior.resolved
        is_smooth = all(d.law.continuous for d in graph.draws if free(self.target).intersection(d.symbols))
        if free(Tuple(self.truth, level)) or not is_smooth or may_be_flat(self.target, graph.random):
            return None
        return (1 - level) / 2 if holds(And(level > 0, level < 1)) else None

    def _judged(self) -> tuple[type, Basic]:
        """The kind of judge for one outcome at a time, and its formulas."""
        if callable(self.procedure) and not isinstance(self.procedure, Basic):
            return ByFunction, Tuple(self.truth)
        if self.tail is not None:
            return ByTails, Tuple(self._cdf, self.tail)
        if self.has_sides and not isinstance(self.reported, Tuple):
            return BySet, Tuple(self.reported, self.truth)
        return ByConditions, Tuple(Tuple(*self.conditions))

    @property
    def events(self) -> Verdict | None:
        """Each verdict as a condition on the data, where it has one."""
        kind, formulas = self._judged()
        return ByTails(*formulas).conditions if kind is ByTails else self.conditions if kind is ByConditions else None

    @property
    def _constants(self) -> dict[str, Any]:
        random = {symbol.name for symbol in self.posterior.graph.random}
        return {name: value for name, value in self.values.items() if name not in random}

    def _judge(self, kind: type, formulas: Basic, members: Mapping[Basic, Mapping[Basic, Basic]]) -> Judge:
        if kind is not ByFunction:
            return kind(*formulas)
        sources = {
            s.name: by_index({m: v.name for m, v in members[s].items()}) if s in members else s.name for s in self.data
        }
        counts = frozenset(d.symbols[0].name for d in self.graph.draws if d.law.on_integers)
        return ByFunction(self.procedure, sources, counts, *formulas)

    @cached_property
    def given(self) -> Basic:
        return self._bound(self.condition)

    def exact(self, spread: Spread) -> Rates:
        needs = self.requirements
        try:
            rates = self._enumerated(spread) if is_discrete(self.graph) else self._integrated()
        except UnsupportedError as refusal:
            raise UnsupportedError(f"{refusal}; for an estimate, pass simulate=10_000 or so") from refusal
        values = Tuple(*(substitute(value, self.values) for value in rates.values))
        return updated(rates, values=Verdict(*Where(values, *(rule for rule in needs if free(rule) <= free(values)))))

    def _enumerated(self, spread: Spread) -> Rates:
        """What the tails leave out stays in each rate as its error, so that no digit is claimed below it."""
        rates = self._summed(spread, NEGLECTED)
        if rates.neglected == 0:
            return rates
        least = min((evaluate(rate, digits=2) for rate in rates.values if rate != 0 and not free(rate)), default=1)
        if (tail := min(NEGLECTED, S(10) ** (int(mpmath.log10(least)) - KEPT_DIGITS - 1))) < NEGLECTED:
            rates = self._summed(spread, tail)

        def with_error(rate: Expr) -> Expr:
            # A plain number as the written form would stand for the whole.
            return Shortcut(
                Held(rate) if rate.is_Rational else rate, rate + rates.neglected / tail * error_within(tail)
            )

        known = zip(rates.values, self._misses_tails(rates.values), strict=True)
        return updated(rates, values=Verdict(*(rate if is_whole else with_error(rate) for rate, is_whole in known)))

    def _misses_tails(self, rates: Verdict) -> Verdict:
        """Whether each verdict is known never to occur among the outcomes that are not listed."""
        kind, formulas = self._judged()
        if kind is ByConditions:
            return Verdict(*(simplified(condition, self._facts) is S.false for condition in formulas[0]))
        # Where the interval moves one way with the data, the least data come nearest to missing on that side.
        trend = self._trend() if kind is ByTails and self.condition is S.true else 0
        return Verdict(False, trend < 0 and rates.below == 0, trend > 0 and rates.above == 0)

    def _trend(self) -> int:
        """1 where the posterior rises with every datum, by a monotone likelihood ratio; −1 where it falls; else 0."""
        graph, theta, signs = self.posterior.resolved, self.target, set()
        if graph.random - self.data != {theta}:
            return 0
        for draw in (draw for draw in graph.draws if theta not in draw.symbols):
            law, form = draw.law, form_of(draw.law, x := Dummy("k", integer=True))
            if form is None or form.natural.keys() != {x} or parents_of(draw) & self.data:
                return 0
            if theta in free(Tuple(form.log_base, law.support.lower, law.support.upper)):
                return 0
            facts = self.posterior.scope.facts.assuming(*form.requirements)
            signs.add(facts.direction(tidy(form.natural[x].diff(theta))) or 0)
        return signs.pop() if len(signs) == 1 else 0

    def _summed(self, spread: Spread, tail: Expr) -> Rates:
        kind, formulas = self._judged()
        whole = self.data if kind is ByFunction else ()
        experiment = Experiment.of(self.graph, Tuple(formulas, self.given), self.values, whole)
        (formulas, condition), (weighted, neglected) = (
            experiment.question,
            enumerated(experiment.graph, self.values, tail),
        )
        unset = free(Tuple(experiment.question, *(v for outcome, _ in weighted for v in outcome.values())))
        if unset := unset - experiment.graph.random:
            if kind is not ByConditions:
                raise DomainError(f"this procedure is judged in numbers: give a value to {min(map(str, unset))}")
            kept = [(o, mass * self._as_number(condition, o)) for o, mass in weighted]
            verdicts = [Verdict(*(self._as_number(c, outcome) for c in formulas[0])) for outcome, _ in kept]
        else:
            kept = [(o, mass) for o, mass in weighted if condition is S.true or holds(condition, _named(o))]
            judge = self._judge(kind, formulas, experiment.members)
            verdicts = self._verdicts(judge, [_named(outcome) for outcome, _ in kept], spread)
        masses = [mass for _, mass in kept]
        if (total := S.One if condition is S.true else Add(*masses)) == 0:
            if neglected:
                raise DomainError(f"the condition {self.condition} has probability 0, or less than {float(neglected)}")
            raise DomainError(f"the condition {self.condition} has probability 0")
        sums = (
            Add(*(m * (int(v) if isinstance(v, bool) else v) for m, v in zip(masses, side, strict=True)))
            for side in zip(*verdicts, strict=True)
        )
        return Rates(Verdict(*(part / total for part in sums)), "enumeration", neglected / total)

    @cached_property
    def _facts(self) -> Facts:
        return Facts(self.graph.requirements)

    def _as_number(self, condition: Basic, outcome: Mapping[Basic, Expr]) -> Expr:
        """The indicator of a condition that may still depend on the parameters."""
        condition = replace(condition, outcome)
        if not free(condition):
            return S(int(holds(condition)))
        return indicator(simplified(condition, self._facts))

    def _verdicts(self, judge: Judge, outcomes: Sequence[Outcome], spread: Spread) -> list[Verdict]:
        """Bounds on the posterior cdf settle most outcomes at once. The oracle takes those too close to call."""
        settled: dict[int, Verdict] = {}
        if isinstance(judge, ByTails) and dimensions(judge.cdf) and not any(d.plates for d in self.graph.draws):
            target, tail = substitute(self.target, self._constants), float(judge.tail)
            points = [{**self._constants, **outcome} for outcome in outcomes]
            bounds = cdf_bounds(self.posterior, target, float(evaluate(self.truth)), points)
            for place, (low, high) in enumerate(zip(*bounds, strict=True) if bounds else ()):
                verdict = Verdict(bool(tail < low and high < 1 - tail), bool(high < tail), bool(low > 1 - tail))
                settled |= {place: verdict} if any(verdict) else {}
        doubtful = [place for place in range(len(outcomes)) if place not in settled]
        settled |= zip(doubtful, spread(judge, [outcomes[place] for place in doubtful]), strict=True)
        return [settled[place] for place in range(len(outcomes))]

    @cached_property
    def experiment(self) -> Experiment:
        """Its question is the three conditions, and then the one that is given."""
        if not isinstance(self.procedure, Basic):
            raise UnsupportedError("a Python function of continuous data cannot be integrated")
        return Experiment.of(self.graph, Tuple(*self.conditions, self.given), self.values)

    def _integrated(self) -> Rates:
        graph, question = self.experiment.graph, self.experiment.question
        facts = Posterior(graph).scope.facts
        question = facts.refine(_without(question, facts.holds))
        # A quantile that is free of the data is only a constant, but the engine would not know its sign.
        roots = [node for node in nodes(question) if type(node) is Quantile and not mentions(node, graph.random)]
        names = {root: Dummy("c", real=True, positive=root.args[4].is_nonnegative or None) for root in roots}
        *events, condition = replace(question, names)
        if isinstance(condition, Eq) and not is_discrete(sampling_graph(graph, free(condition))):
            # A value of a continuous statistic has probability 0, so the statistic is observed instead.
            s = Symbol("the given statistic", real=True)
            level, statistic = (condition.lhs - condition.rhs).as_independent(*graph.random, as_Add=True)
            graph = updated(graph, definitions=(Definition(s, s, statistic),), observed=frozenset({s}))
            observed, condition = {s: -level}, S.true
        else:
            observed = {}
        sampling = Posterior(graph)

        def chance(event: Basic) -> Expr:
            value = sampling.simplified(sampling.probability(And(event, condition)))
            if dimensions(value) > MOST_DIMENSIONS:
                raise UnsupportedError(f"the probability is an integral in more than {MOST_DIMENSIONS} dimensions")
            return value

        total = chance(S.true)
        if total == 0:
            raise DomainError(f"the condition {self.condition} has probability 0")
        below, above = (chance(event) for event in events[1:])
        is_interval = self.has_sides and len(self.reported) == 1 and isinstance(self.procedure, Ask)
        covered = total - below - above if is_interval else chance(events[0])
        rules = [rule for rule in sampling.requirements if mentions(rule, set(observed))]
        back = observed | {name: root for root, name in names.items()}
        values = (replace(Where(tidy(value / total), *rules), back) for value in (covered, below, above))
        return Rates(Verdict(*values), "integration")

    def simulate(self, size: int, seed: int, spread: Spread) -> Rates:
        undecided(self.requirements)
        kind, formulas = self._judged()
        needed = free(Tuple(formulas, self.given)) - self.graph.random
        needed |= {s for draw in self.graph.draws for s in parents_of(draw) & self.fixed}
        if unset := sorted(symbol.name for symbol in needed if symbol.name not in self.values):
            raise DomainError(f"a simulation needs a value for {unset[0]}")
        outcomes = simulated(self.graph, self.values, size, seed)
        outcomes = [o for o in outcomes if self.given is S.true or holds(self.given, o)]
        if not outcomes:
            raise DomainError(f"none of the {size} simulated outcomes meets the condition {self.condition}")
        verdicts, count = self._verdicts(self._judge(kind, formulas, {}), outcomes, spread), len(outcomes)
        hits = [sum(side) for side in zip(*verdicts, strict=True)]
        # A count of none or of all would otherwise claim to have no error.
        rates = ((hit + 0.5) / (count + 1) for hit in hits)
        errors = Verdict(*(math.sqrt(rate * (1 - rate) / count) for rate in rates))
        return Rates(Verdict(*(Float(hit / count) for hit in hits)), "simulation", standard_errors=errors)


def _without(value: Basic, is_met: Callable[[Requirement], bool | None]) -> Basic:
    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Where):
            return rebuild(node, parts)
        return Where(parts[0], *(own for own in node.args[1:] if not is_met(own)))

    return rewrite(value, rule)


def _is_number(end: Basic) -> bool:
    return isinstance(end, Expr) and not end.is_Matrix


def _named(outcome: Mapping[Basic, Expr]) -> dict[str, Expr]:
    return {symbol.name: value for symbol, value in outcome.items()}
