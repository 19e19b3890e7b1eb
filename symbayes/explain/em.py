"""The steps of EM, with a part for the missing data and one for each parameter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace as updated
from functools import partial
from typing import Any

from sympy import Add, Basic, Derivative, Dummy, Mul, Piecewise, S, Sum, Symbol, Tuple, factor_terms

from symbayes.algebra import is_zero
from symbayes.calculus.expectations.terms import Term
from symbayes.calculus.joint import Joint
from symbayes.calculus.nodes import restricted
from symbayes.calculus.products import polished
from symbayes.calculus.steps import Equation, Operator, Pdf, Ratio
from symbayes.calculus.sums import Plates
from symbayes.check.checks import Checker
from symbayes.check.claims import Claim
from symbayes.check.em import Running, Trial
from symbayes.check.points import Sampler
from symbayes.explain.opening import tell_model
from symbayes.explain.page import Page, listed
from symbayes.inference.em.expectation import Moment
from symbayes.inference.em.maximisation import Stage, local_terms
from symbayes.inference.em.scheme import Scheme
from symbayes.inference.sweeps import Update
from symbayes.model import Ask
from symbayes.special import DefiniteMember, Element, Plate, SymmetricSymbol, cases, free, nodes, over, replace
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_calculus import derivative
from symbayes.special.solutions import whole_of

_LETTERS = {"E": "m", "Var": "V", "Cov": "C", "E_log": "L", "E_inv": "R", "E_joint": "F"}


class EMStory:
    def __init__(self, scheme: Scheme) -> None:
        self.scheme, joint = scheme, Joint(scheme.graph)
        self.page = page = Page(Sampler(scheme.graph, joint.requirements))
        self.sums = {whole_of(each.target): Update(*each[:3]) for each in scheme.totals.named if each.is_customary}
        """The counts, means and scatters that have yet to be defined."""
        named = dict.fromkeys((*(whole_of(update.target) for update in scheme.e_step), *self.sums))
        self.letters = {symbol: self._letter(symbol) for symbol in named}
        self.q = Pdf("Q", scheme.symbols)
        self.boxed: list[Equation] = []
        tell_model(page, joint)
        self._tell_complete()
        self._tell_expectations()
        for stage in scheme.stages:
            self._tell_stage(stage)
        self._tell_rest()

    def _letter(self, symbol: Basic) -> Basic:
        """A letter with a subscript, in place of an identifier."""
        head, _, tail = symbol.name.rpartition("_")
        tail = re.sub(r"^[A-Za-z]+(?=\d+$)", "", tail) if head else tail
        name = f"{_LETTERS.get(head, head[0])}_{tail}" if head else tail
        if symbol in self.sums:
            # The counts, means and scatters of a component that has a number take that number: N₁ and x̄₁.
            shares = (
                x
                for x in nodes(self.sums[symbol].value)
                if isinstance(x, Element) and x.base in self.scheme.totals.names.shares
            )
            labels = [x.indices[-1] for x in shares if x.indices[-1].is_Integer]
            stem = symbol.name.partition("_")[0]
            name = f"{stem}_{labels[0]}" if labels else name if stem in ("N", "S") else stem
        name = self.page.symbol(name).name
        return symbol.func(name, *symbol.shape) if is_matrix(symbol) else Symbol(name, **symbol.assumptions0)

    def _line(self, left: Basic, *rights: Basic, plates: Any = ()) -> Equation:
        plain = (self.scheme.written_out(right, kept=self.letters) for right in rights)
        return Equation.of(*(replace(side, self.letters) for side in (left, *plain)), plates=plates)

    def _defined(self, value: Basic) -> Iterator[Equation]:
        """The named sums that the value is the first to use."""
        value = self.scheme.written_out(value, kept=self.letters)
        for symbol in [symbol for symbol in self.sums if symbol in free(value)]:
            if update := self.sums.pop(symbol, None):
                yield from self._defined(update.value)
                yield self._line(update.target, update.value, plates=update.plates)

    def _add(self, title: str, sentence: Iterable[Any], lines: Iterable[Equation], relations: Callable) -> None:
        page = self.page
        page.add(title, sentence, *lines)
        check = Running(
            self.scheme,
            Checker(page.sampler, dict(page.meanings)),
            relations,
            {new: old for old, new in self.letters.items()},
        )
        page.steps[-1] = updated(page.steps[-1], check=check)

    def _tell_complete(self) -> None:
        scheme, missing = self.scheme, list(self.scheme.expectation.missing)
        opening = (
            ["Treat ", *listed(missing), " as missing data. Were they known"] if missing else ["No data are missing"]
        )
        prior = ", with the prior," * any(symbol in scheme.graph.random for symbol in scheme.symbols)
        words = [
            f", the log density{prior} would be this, up to terms free of " if missing else ". Up to terms free of "
        ]
        line = self._line(Pdf("ell", scheme.symbols), _sum(scheme.complete))
        self._add("Complete data", [*opening, *words, *listed(scheme.symbols), ":"], [line], Trial.complete)

    def _tell_expectations(self) -> None:
        scheme, page = self.scheme, self.page
        page.heading("The E step", *([" for ", *listed(missing)] if (missing := scheme.expectation.missing) else []))
        for each in scheme.expectation.smoothers.values():
            lines = [self._line(u.target, u.value, plates=u.plates) for u in each.updates]
            e, alpha, beta = (
                replace(each.updates[2].target, {each.forward: self.letters[s]}) for s in list(each.logarithms)[:3]
            )
            sentence = [
                "Let ",
                e,
                " be the density of the data at time ",
                each.times.variable,
                " in state ",
                each.new.variable,
            ]
            sentence += [". Let ", alpha, " be that of the data so far jointly with this state, and ", beta]
            sentence += [
                " that of the later data given it. The first recursion runs forwards, and the second backwards:"
            ]
            self._add("Forward and backward", sentence, lines, Trial.recursion)
            self.boxed += lines
        values = {update.target: update.value for update in scheme.e_step}
        lines = [
            self._line(m.target, self._operator(m), self._as_share(values[m.target], m.plates), plates=m.plates)
            for m in scheme.moments
        ]
        if lines:
            sentence = ["The log density is linear in a few functions of the missing data. Take their posterior"]
            self._add("Expectations", [*sentence, " moments, at the present parameters:"], lines, Trial.expectations)
            self.boxed += [updated(line, run=line.run[-1:]) for line in lines]
        self.e_lines, self.boxed = self.boxed, []
        sentence = ["The mean of the log density is then a function of new parameters, with those moments held fixed:"]
        self._add("The function Q", sentence, [self._line(self.q, _sum(scheme.expected))], Trial.q_function)
        if sums := list(self._defined(summary := _sum(scheme.summary))):
            lines = [*sums, self._line(self.q, summary)]
            self._add(
                "Sufficient statistics", ["Carry the sums inwards:"], lines, lambda t, sides: t.q_function(sides[-1:])
            )
            self.boxed += sums

    def _as_share(self, value: Basic, plates: Plates) -> Basic:
        """A label's probability as ρᵢₖ/Σₗ ρᵢₗ, with a name for the weight that stands above and below."""
        for plate in plates:
            if (weight := _weight(value, plate)) is not None:
                self.page.plates = tuple(dict.fromkeys((*plates, *self.page.plates)))
                rho, other = self.page.name(weight, "rho", "omega"), Dummy("l", integer=True, positive=True)
                self.boxed.append(Equation.of(rho, weight, plates=self.page.plates_of(weight)))
                return Ratio(rho, over(Sum, replace(rho, {plate.variable: other}), (other, *plate[1:])))
        return value

    def _operator(self, moment: Moment) -> Operator:
        events = [restricted(factor) for factor in Mul.make_args(moment.ask.arguments[0])]
        if moment.ask.name == "E" and all(event and event[0] == 1 for event in events):
            return self.page.operator("P", *sorted((event[1] for event in events if event), key=str))
        return self.page.operator(moment.ask.name, *moment.ask.arguments)

    def _tell_stage(self, stage: Stage) -> None:
        scheme, (parameter, value, profiled) = self.scheme, stage
        node, plates = parameter.node, parameter.plates
        self.page.heading("The M step for ", node)
        if not is_matrix(node):
            x = Dummy(real=True)
            local = local_terms(scheme.reduced, parameter)
            slope = _sum(
                Term(replace(factor_terms(derivative(replace(t.value, {node: x}), x)), {x: node}), t.plates)
                for t in local
            )
            line = self._line(Derivative(self.q, node, evaluate=False), slope, plates=plates)
            self._add("Slope", ["Differentiate in ", node, ":"], [line], partial(Trial.slope, parameter=parameter))
        sentence: list[Any] = ["Set the slope to 0"]
        if parameter.is_shares:
            sentence = ["The shares sum to 1, so by Lagrange's method the slope is the same for all of them. Solve"]
        elif isinstance(node, (SymmetricSymbol, DefiniteMember)):
            sentence = ["In ", node, ", ", self.q, " is a log determinant and a trace. Set its gradient to 0"]
        elif is_matrix(node):
            sentence = ["In ", node, ", ", self.q, " is a concave quadratic. Set its gradient to 0"]
        if profiled:
            sentence += [", with ", *listed(each.node for each in profiled), " at the best for each value of ", node]
        earlier = [each.parameter.symbol for each in scheme.stages[: scheme.stages.index(stage)]]
        if earlier := [symbol for symbol in earlier if symbol in free(scheme.written_out(value))]:
            sentence += [", with the new ", *listed(earlier)]
        lines = [*self._defined(value), self._line(node, value, plates=plates)]
        self._add("Maximum", [*sentence, ":"], lines, partial(Trial.maximum, parameter=parameter))
        self.boxed += lines

    def _tell_rest(self) -> None:
        scheme, page = self.scheme, self.page
        lines = [(["E step. At the present parameters, compute:"], self.e_lines)] * bool(self.e_lines)
        lines += [(["M step. Compute in turn:"], self.boxed)] * bool(self.boxed)
        if scheme.open:
            names = listed(each.symbol for each in scheme.open)
            page.heading("The M step for ", *names)
            sentence = [
                "No closed form is derived for ",
                *names,
                ", so Newton's method finds the maximum of ",
                self.q,
                ".",
            ]
            self._add("Maximum", sentence, [], lambda t, _: (r for each in scheme.open for r in t.maximum((), each)))
            lines.append((["Maximise ", self.q, " over ", *names, " by Newton's method."], []))
        for parameter, value, _ in scheme.fixed:
            page.heading("The M step for ", parameter.node)
            line = self._line(parameter.node, value)
            page.add("Constraint", ["The others fix it:"], line, against={parameter.node: value})
            lines.append((["Meet the constraint:"], [line]))
        height = "posterior density" if any(s in scheme.graph.random for s in scheme.symbols) else "likelihood"
        page.algorithm(["From a start for ", *listed(scheme.symbols), f", repeat. No step lowers the {height}."], lines)


def claims(scheme: Scheme) -> Iterator[Claim]:
    """Each expectation of the E step, at the first member that has it."""
    posterior = scheme.expectation.posterior
    for _, ask, plates in scheme.moments:
        first = {plate.variable: plate.lower for plate in plates}
        value, (quantity, *_) = scheme.expectation.answer(ask, plates), ask.arguments
        if ask.name == "Var" and not is_matrix(quantity):
            # The data may fix a member, and no quadrature confirms a variance of 0.
            ask, value = Ask("E", quantity**2), value + scheme.expectation.answer(Ask("E", quantity), plates) ** 2
        yield Claim(scheme.given, own := replace(ask, first), posterior.finished(replace(value, first), own))


def _weight(share: Basic, plate: Plate) -> Basic | None:
    """ρₖ, if the share is ρₖ/Σₗ ρₗ over this plate of labels."""
    k, lower, upper = plate
    is_listed = isinstance(share, Piecewise) and free(Tuple(*(test for _, test in share.args))) == {k}
    first = share.args[0].expr if is_listed and upper.is_Integer else share
    for total in (f.base for f in Mul.make_args(first) if f.is_Pow and f.exp == -1):
        if first is not share:
            weight = cases(*((value * total, test) for value, test in share.args))
            if is_zero(total - Add(*(replace(weight, {k: S(label)}) for label in range(lower, upper + 1)))):
                return weight
        elif isinstance(total, Sum) and [limit[1:] for limit in total.limits] == [(lower, upper)]:
            weight = replace(total.function, {total.variables[0]: k})
            if polished(weight / (share * total)) == 1:
                return weight
    return None


def _sum(terms: Iterable[Term]) -> Basic:
    """Terms under the same plates share one sum."""
    groups: dict[frozenset, list[Term]] = {}
    for term in terms:
        groups.setdefault(frozenset(term.plates), []).append(term)
    whole = (Term(Add(*(term.value for term in group)), group[0].plates) for group in groups.values())
    return Add(*(_counted(term).whole for term in whole))


def _counted(term: Term) -> Term:
    """n log σ² for Σᵢ log σ²."""
    used = free(Tuple(term.value, *(end for plate in term.plates for end in plate[1:])))
    size = Mul(*(plate.size for plate in term.plates if plate.variable not in used))
    return Term(size * term.value, tuple(plate for plate in term.plates if plate.variable in used))
