"""The E step: the expected log density in named expectations, and their values under the missing data's posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from sympy import Add, Basic, Dummy, Eq, Expr, MatrixSymbol, Mul, Ne, S, Tuple

from symbayes.algebra import Facts, collect, mentions, tidy
from symbayes.algebra.matrices import Mismatch, normalised
from symbayes.calculus.coordinates import bilinear_matrix
from symbayes.calculus.expectations.means import Expectations, Inseparable
from symbayes.calculus.expectations.terms import Term, is_binary, label_count, occurrences
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import negation, ranges
from symbayes.calculus.rules.scans.finite import FinitePath
from symbayes.calculus.sums import Plates
from symbayes.errors import UnsupportedError
from symbayes.inference.em.smoothing import Smoother
from symbayes.inference.posterior import Posterior, covariance, mean, variance
from symbayes.inference.sweeps import Update
from symbayes.model import Ask
from symbayes.special import Element, Where, cases, free, nodes, rebuild, replace, rewrite
from symbayes.special.matrices import chain, is_matrix, trace, transpose

SCALE = Dummy("c", positive=True)
QUESTIONS: dict[str, Callable[..., Any]] = {"E": mean, "Var": variance, "Cov": covariance}


class Moment(NamedTuple):
    """`target` is the answer to an E, Var or Cov about the missing data, at every index of the plates."""

    target: Basic
    ask: Ask
    plates: Plates


class Expectation:
    def __init__(self, posterior: Posterior, means: Expectations, parameters: frozenset[Basic]) -> None:
        """The posterior is that of the missing data, given the parameters."""
        self.posterior, self.means, self.parameters = posterior, means, parameters
        self.missing = {symbol: unknown for symbol, unknown in means.unknowns.items() if symbol not in parameters}
        self._joint: dict[Ask, Moment] = {}

    def mean(self, term: Term) -> list[Term]:
        found = {member: u for u in self.missing.values() for member in occurrences(term.value, u)}
        is_whole = all(free(member) <= free(term.value) and not _is_listed(member, term.value) for member in found)
        if len(found) <= 1 and is_whole:
            with suppress(Inseparable):
                return self.means.mean(term, [unknown.symbol for unknown in found.values()])
        value = None
        if is_whole and not any(label_count(u) is not None or is_binary(u) for u in found.values()):
            with suppress(Mismatch):
                value = self._of_quadratic(term, found)
        if value is None:
            parts = collect(term.value, frozenset(self.missing)).items()
            value = Add(*(scale * (1 if f is S.One else self._named(Ask("E", f), term.plates)) for f, scale in parts))
        return [Term(part, term.plates) for part in Add.make_args(value)]

    def _of_quadratic(self, term: Term, found: dict) -> Expr:
        """Its value at the means, plus a multiple of each variance and covariance. A square stays whole."""
        names = {m: MatrixSymbol(f"{m}'", *m.shape) if is_matrix(m) else Dummy(real=True) for m in found}
        opened = frozenset(names.values())
        parts = [normalised(replace(term.value, {m: self.means.of("E", m, m, u) for m, u in found.items()}))]
        for function, scale in collect(normalised(replace(term.value, names), opened), opened).items():
            own = [member for member, name in names.items() if name in free(function)]
            sizes = {name: chain(SCALE, name) if is_matrix(name) else SCALE * name for name in opened}
            degree = collect(normalised(replace(function, sizes)), frozenset((SCALE,))).keys()
            if not (degree <= {S.One, SCALE} or (degree == {SCALE**2} and len({*map(is_matrix, own)}) == 1)):
                raise Mismatch
            if degree != {SCALE**2}:
                continue
            first, last = own[0], own[-1]
            if first == last:
                spread = self.means.of("Var", first, first, found[first])
            else:
                spread = self._named(Ask("Cov", first, last), term.plates)
            if is_matrix(first):
                spread = normalised(
                    trace(chain(transpose(bilinear_matrix(function, names[first], names[last])), spread))
                )
            parts.append(scale * spread)
        return Add(*parts)

    def _named(self, ask: Ask, plates: Plates) -> Basic:
        if ask not in self._joint:
            first, last = ask.arguments[0], ask.arguments[-1]
            own = tuple(plate for plate in reversed(plates) if plate.variable in free(ask))
            own = tuple(sorted(own, key=lambda plate: _rank(plate.variable, ask, self.missing)))
            is_event = all(factor.is_Piecewise for factor in Mul.make_args(first))
            stem = "_".join(sorted(symbol.name for symbol in free(ask) & self.missing.keys()))
            stem += "".join(map(str, first.indices)) if isinstance(first, Element) and not own else ""
            spellings = ("xi",) * is_event + (f"{ask.name}_{stem}", f"{ask.name}_joint_{stem}")[bool(own) :]
            like = MatrixSymbol("C", first.shape[0], last.shape[0]) if is_matrix(first) else S.Zero
            is_signed = ask.name == "Cov" or not (is_event or self.posterior.scope.facts.nonnegative(first))
            target = self.means.names.new(*spellings, like=like, plates=own, nonnegative=not is_signed)
            self.means.names.shares |= {target.base} if is_event and own else set()
            self._joint[ask] = Moment(target, ask, own)
        return self._joint[ask].target

    def moments(self, used: frozenset[Basic]) -> list[Moment]:
        """Those whose names are used."""
        single = (Moment(s.target, Ask(s.kind, s.function), s.plates) for s in self.means.named.values())
        found = [m for m in (*single, *self._joint.values()) if mentions(m.target, used & self.means.names.symbols)]
        for moment in (moment for moment in found if mentions(moment.ask, self.parameters)):
            raise UnsupportedError(
                f"Q needs {moment.ask.name}({moment.ask.arguments[0]}), in which the parameters cannot be taken apart "
                "from the missing data"
            )
        return found

    @cached_property
    def smoothers(self) -> dict[Basic, Smoother]:
        """For each finite chain on which no other missing variable bears."""
        draws = self.posterior.plan.graph.draws
        paths = (draw.law for draw in draws if isinstance(draw.law, FinitePath) and not draw.law.parameters["given"])
        return {
            path.markov.symbol: Smoother(
                path, self.missing[path.markov.symbol].plates[0], self.means.graph, self.means.names
            )
            for path in paths
        }

    def updates(self, moments: list[Moment]) -> Iterator[Update]:
        for target, ask, plates in moments:
            own = free(ask) & self.missing.keys()
            smoother = self.smoothers.get(next(iter(own))) if len(own) == 1 and ask.name == "E" else None
            value = smoother.mean(ask.arguments[0]) if smoother else None
            yield Update(target, self.answer(ask, plates) if value is None else value, plates)

    @cached_property
    def _listed(self) -> set[Basic]:
        """The indices of the labels that pick from a list which the model writes out."""
        tests = (
            node for draw in self.means.graph.draws for node in nodes(expressions_of(draw.law)) if isinstance(node, Eq)
        )
        picking = free(Tuple(*tests))
        labels = (u for symbol, u in self.missing.items() if symbol in picking and label_count(u) is not None)
        return {self.means.entries(unknown).variable for unknown in labels}

    def answer(self, ask: Ask, plates: Plates) -> Basic:
        """The engine's, with a line of its own for each case that the data tell apart."""
        posterior, facts = self.posterior, tuple(ranges(plates))
        if plates and (label := plates[-1]).size.is_Integer and label.variable in self._listed:
            own = (self.answer(replace(ask, {label.variable: S(k)}), plates[:-1]) for k in range(1, label.size + 1))
            picks = [*(Eq(label.variable, k) for k in range(1, label.size)), True]
            return cases(*zip(own, picks, strict=True))
        try:
            value = posterior.worked(QUESTIONS[ask.name], *ask.arguments, facts=facts).after
        except UnsupportedError as refusal:
            subject = ", ".join(map(str, ask.arguments))
            raise UnsupportedError(f"the E step needs {ask.name}({subject}), but {refusal}") from None
        bare = rewrite(value, lambda node, parts: parts[0] if isinstance(node, Where) else rebuild(node, parts))
        known = posterior.scope.facts.assuming(*facts, *posterior.requirements)
        value = posterior.simplified(known.refine(bare))
        tests = {Eq(*node.args) for node in nodes(value) if isinstance(node, (Eq, Ne)) and free(node) <= free(value)}
        if len(tests) != 1 or is_matrix(value):
            return value
        sides = (test := tests.pop(), negation(test))
        return cases(*zip((_where_possible(value, known.assuming(side)) for side in sides), (test, True), strict=True))


def _where_possible(value: Expr, facts: Facts) -> Expr:
    """A case that divides by zero is one in which the data are impossible."""
    value = facts.refine(value)
    impossible = (
        n for n in nodes(value) if n.is_Piecewise and len(n.args) == 2 and n.args[1].expr is S.ComplexInfinity
    )
    return tidy(facts.assuming(*(node.args[0].cond for node in impossible)).refine(value))


def _is_listed(member: Basic, value: Expr) -> bool:
    """Whether it is a vector of which the value names single entries, as with the cells of a multinomial count."""
    entries = {
        n: S.Zero for n in nodes(value) if isinstance(n, Element) and n.base == member and n.indices[0].is_Integer
    }
    return (
        is_matrix(member)
        and bool(entries)
        and not replace(value, {n: n.indices[0] * SCALE for n in entries}).has(member)
    )


def _rank(index: Basic, ask: Ask, missing: dict) -> tuple[bool, str]:
    """A member's own indices come first, and then labels in the order of their members: ξ[t, j, k]."""
    members = [member for unknown in missing.values() for member in occurrences(ask, unknown)]
    if any(index in free(member) for member in members):
        return False, ""
    tests = (node for node in nodes(ask) if isinstance(node, Eq) and index in node.args)
    return True, str(next(tests, ""))
