"""The worked derivation of variational updates: a part for each factor, then the bound and the algorithm."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace as updated
from functools import cached_property
from typing import Any

from sympy import Add, Basic, Expr, Inverse, Mul, S, Symbol, Tuple, exp, log

from symbayes.calculus.expectations.sums import Total
from symbayes.calculus.expectations.terms import Term, at_indices, label_count, occurrences
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import relation
from symbayes.calculus.plates import indices_of
from symbayes.calculus.products import with_two_pi
from symbayes.calculus.steps import Equation, Factors, Name, Operator, Pdf, Step, Terms, Written
from symbayes.calculus.sums import Plates
from symbayes.check.declared import repeated
from symbayes.check.points import Sampler
from symbayes.explain.opening import own_density, tell_model
from symbayes.explain.page import Page, listed
from symbayes.explain.wording import family_phrase
from symbayes.families import Distribution, Mixture
from symbayes.inference.sweeps import Update
from symbayes.inference.variational.laws import gathered_terms
from symbayes.inference.variational.scheme import Factor, Scheme, at_member
from symbayes.special import Element, Member, Stack, free, nodes, rebuild, rewrite
from symbayes.special.matrices import is_matrix
from symbayes.special.solutions import whole_of

CONSTANT = Symbol("const")
_LETTERS = {"mean": "m", "var": "v", "slope": "c", "shape": "a", "rate": "b", "scale": "b", "df": "nu", "probs": "phi"}
_OF_LABELS = {"r": "r", "xi": "xi", "log_rho": "rho", "log_beta": "beta", "first": "u", "move": "P"}
_MATRIX_LETTERS = {"var": "V", "scale": "W", "rows": "U", "columns": "V"}


def variational_updates(scheme: Scheme) -> list[Step]:
    return _Story(scheme).told()


class _Story:
    def __init__(self, scheme: Scheme) -> None:
        self.scheme, self.joint = scheme, scheme.density.joint
        filled = [relation(u.plates[0].size, ">") for u in scheme.unknowns.values() if u.plates]
        self.page = Page(Sampler(scheme.graph, [*scheme.assumptions, *filled]))
        self.letters: dict[Basic, Basic] = {}
        """The general member that is shown for each of the scheme's symbols that is no operator."""
        self.meanings: dict[Basic, Basic] = {CONSTANT: S.Zero}
        self.statistics = {whole_of(each.target): each for each in scheme.parameters.named.values()}
        self.totals = {whole_of(total.target): total for total in scheme.totals.named}
        self.names: list[Name] = []
        """Those that the coming step is the first to use."""
        self.order = scheme.order_from(scheme.usual_start)

    @cached_property
    def checks(self) -> Any:
        from symbayes.check.variational import Checks  # which needs SciPy, and so is slow to load

        return Checks(self.scheme, self.page.sampler, self.plain)

    def told(self) -> list[Step]:
        tell_model(self.page, self.joint)
        self._choose_letters()
        self._tell_family()
        for factor in self.order:
            self._tell_factor(factor)
        self._tell_bound()
        self._tell_algorithm()
        return self.page.steps

    # Notation

    def _choose_letters(self) -> None:
        """For parameters, and for the expectations of vectors and matrices. A scalar's is written E(·)."""
        for update in (update for factor in self.order for update in self.scheme.updates[factor]):
            if (symbol := whole_of(update.target)) not in self.letters and (names := self._spellings(update)):
                plates = self.statistics[symbol].plates if symbol in self.statistics else update.plates
                self.letters[symbol] = self._letter(names, update.target, plates)

    def _spellings(self, update: Update) -> list[str]:
        parameters, symbol, is_array = self.scheme.parameters, whole_of(update.target), is_matrix(update.target)
        statistic = self.statistics.get(symbol)
        owner = statistic.symbol if statistic else next(s for s, own in parameters.updates.items() if update in own)
        if (role := parameters.roles.get(symbol) or symbol.name.partition("_")[0]) in _OF_LABELS:
            return [_OF_LABELS[role], f"{_OF_LABELS[role]}_{owner}"]
        if statistic is None or symbol in parameters.roles:
            stem = (
                "r" if statistic and role == "p" else (_LETTERS | _MATRIX_LETTERS if is_array else _LETTERS).get(role)
            )
            return [f"{stem or role}_{owner}"]
        if isinstance(statistic.function, Inverse):
            return [f"P_{owner}"]
        return [f"{owner}bar" if statistic.kind == "E" else f"V_{owner}"] * is_array

    def _letter(self, names: list[str], like: Basic, plates: Any) -> Basic:
        letter = self.page.symbol(*names, like=like, plates=plates)
        return like.func(*letter.args) if is_matrix(like) else letter

    def shown(self, maths: Any) -> Any:
        """In the reader's notation. A count, mean or scatter gets its name where it is first shown."""
        if isinstance(maths, Distribution):
            return maths.map(self.shown)

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            is_member = isinstance(node, (Element, Member)) and node.base.is_Symbol
            symbol = node.base if is_member else node
            if isinstance(node, Stack) and (row := _as_row(stack := rebuild(node, parts))):
                self.meanings[row] = self.plain(stack)
                return row
            if symbol not in self.scheme.parameters.names.symbols or (symbol in plated and not is_member):
                return rebuild(node, parts)
            if symbol in self.totals:
                return self._total(self.totals[symbol], node)
            if symbol not in self.letters:
                statistic = self.statistics[symbol]
                found = Operator(statistic.kind, [at_member(statistic.function, statistic.plates, node)])
            else:
                found = at_indices(self.letters[symbol], node.indices) if is_member else self.letters[symbol]
                if self.scheme.parameters.roles.get(symbol, "").startswith("log_"):
                    self.meanings[found], found = exp(node), log(found)
            self.meanings[found] = node
            return found

        whole = self.scheme.written_out(maths, keep_customary=True)
        plated = {node.base for node in nodes(whole) if isinstance(node, (Element, Member)) and node.base.is_Symbol}
        return with_two_pi(rewrite(whole, rule))

    def _total(self, total: Total, node: Basic) -> Basic:
        if (symbol := whole_of(total.target)) not in self.letters:
            value, stem = self.shown(total.value), symbol.name.partition("_")[0]
            owners = [self.statistics[s].symbol for s in sorted(free(total.value), key=str) if s in self.statistics]
            names = [stem, *["M", "L"] * (stem == "N"), *(f"{stem}_{owner}" for owner in owners)]
            self.letters[symbol] = self._letter(names, total.target, total.plates)
            self.names.append(Name(self.letters[symbol], self.page.shown(value), total.plates))
        return at_indices(self.letters[symbol], indices_of(node)) if total.plates else self.letters[symbol]

    def plain(self, expression: Basic) -> Basic:
        """What is shown, in the scheme's own symbols."""
        if expression in self.meanings:
            return self.meanings[expression]
        parts = tuple(map(self.plain, expression.args))
        return expression.worked_out(*parts) if isinstance(expression, Written) else rebuild(expression, parts)

    def _add(self, title: str, sentence: Iterable[Any], equations: Iterable[Equation], *check: Any) -> None:
        self.page.add(title, sentence, *equations)
        step = self.page.steps[-1]
        self.page.steps[-1], self.names = updated(step, where=(*step.where, *self.names)), []
        if check:
            self._check_last(*check)

    def _check_last(self, method: str, *arguments: Any) -> None:
        def check(step: Step, names: Any) -> Iterable[str]:
            return self.checks.run(method, step, names, *arguments)

        self.page.steps[-1] = updated(self.page.steps[-1], check=check)

    def _equation(self, update: Update, understood: Plates) -> Equation:
        plates = tuple(plate for plate in update.plates if plate not in understood)
        return Equation.of(self.shown(update.target), self.shown(update.value), plates=plates)

    # The parts

    @cached_property
    def _density(self) -> Pdf:
        return Pdf("h", [*self.page.data, *self.scheme.unknowns])

    def _q(self, factor: Factor, whole: bool = False) -> Pdf:
        """Of the general member. A plate that only some of its unknowns have is in the factor whole."""
        shared = factor.plates
        own = reversed(factor.unknowns)
        return Pdf("q", [u.node if set(u.plates) == set(shared) and not whole else u.symbol for u in own])

    def _tell_family(self) -> None:
        scheme = self.scheme
        has_labels = any(term.value.has(S.true) for term in scheme.density.terms) and scheme.density.labels
        sentence = ["Take the logarithm of the joint density"]
        sentence += [", with an indicator for each value of a label:" if has_labels else ":"]
        parts = [with_two_pi(gathered_terms(terms)) for _, terms in scheme.density.statements if terms]
        self._add("Log density", sentence, [Equation.of(log(self._density), Terms(*parts))], "log_density")
        product = Factors(*(repeated(self._q(factor), factor.plates) for factor in scheme.factors))
        whole = Pdf("q", scheme.unknowns)
        words = [
            "Approximate the posterior by ",
            relation(whole, "==", product),
            ". With the other factors held fixed, the evidence lower bound is greatest where the logarithm of a "
            "factor is the mean of ",
            log(self._density),
            " under the others, up to a constant. Below, every expectation is under ",
            Symbol("q"),
            ".",
        ]
        told = [each for s, each in self.statistics.items() if s in self.letters and each.kind in ("E", "Var")]
        for part in (" Write ", *listed(told), ".") if told else ():
            words += [part] if isinstance(part, str) else [self.shown(part.target), " for ", self._meaning(part)]
        self._add("The family", words, ())

    @staticmethod
    def _meaning(statistic: Any) -> Basic:
        function = statistic.function
        if all(factor.is_Piecewise for factor in Mul.make_args(function)):
            return Pdf("q", sorted((factor.args[0].cond for factor in Mul.make_args(function)), key=str))
        return Operator("Cov" if statistic.kind == "Var" and is_matrix(function) else statistic.kind, [function])

    def _tell_factor(self, factor: Factor) -> None:
        scheme, q, plates = self.scheme, self._q(factor), factor.plates
        first = factor.unknowns[0]
        self.page.heading("The factor for ", *listed(q.subjects))
        updates = [u for symbol in reversed(factor.symbols) for u in scheme.parameters.updates[symbol]]
        weights = [
            u for u in updates if not factor.is_chain and scheme.parameters.roles[whole_of(u.target)] == "log_rho"
        ]
        if label_count(first) is not None and not factor.is_chain:
            plates += (label := scheme.parameters.entries(first),)
            q = Pdf("q", [relation(first.node, "==", label.variable)])
        sentence = ["Keep the terms in ", *listed(self._q(factor).subjects), ", and average them over "]
        sentence += ["the other factors and members:" if self._is_in_turn(factor) else "the other factors:"]
        terms = Add.make_args(scheme.written_out(factor.optimum.log_kernel, keep_customary=True))
        # Centring a sum of squares leaves a term that belongs to the constant.
        own = [term for term in terms if label_count(first) is not None or free(term).intersection(factor.symbols)]
        kernel = Terms(self.shown(Add(*own or terms)), CONSTANT)
        self._add("Expected log density", sentence, [Equation.of(log(q), kernel, plates=plates)], "kernel", factor)

        lines: list[Equation] = []
        words: list[Any] = []
        draws = [draw for symbol in reversed(factor.symbols) for draw in scheme.parameters.draws[symbol]]
        for draw in draws:
            given = [m for unknown in factor.unknowns for m in occurrences(expressions_of(draw.law), unknown)]
            inner = tuple(plate for plate in draw.plates if plate not in factor.plates)
            lines.append(Equation(Pdf("q", draw.nodes, given), (("=", self.shown(draw.law)),), inner))
            of = [" for ", *draw.nodes, *([" given ", *listed(given)] if given else [])] if draws[1:] else []
            words += [", times " * bool(words), _phrase(draw.law), *of]
        lines += (self._equation(update, factor.plates) for update in updates if update not in weights)
        named = (
            [". Call that expression ", self.shown(weights[0].target), ", less its constant, and normalise"]
            if weights
            else []
        )
        named += [". A backward pass sums out the later states"] * factor.is_chain
        self._add("Recognise the family", ["This is the log kernel of ", *words, *named, ":"], lines, "update", factor)

        moments = [update for update in scheme.updates[factor] if update not in updates]
        if moments:
            told = [(self.statistics[whole_of(update.target)], update.plates) for update in moments]
            sentence = [
                "The other factors and the bound need ",
                "these expectations:" if moments[1:] else "one expectation:",
            ]
            self._add("Expectations", sentence, [self._equation(u, factor.plates) for u in moments], "moments", told)

    def _tell_bound(self) -> None:
        scheme, bound = self.scheme, Symbol("ELBO")
        self.page.heading("The evidence lower bound")
        statements = [(statement, terms) for statement, terms in scheme.expected_logs if statement.draw]
        logs = [log(own_density(statement.draw, scheme.graph)) for statement, _ in statements if statement.draw]
        lefts = [
            Term(Operator("E", [each]), statement.plates).whole
            for each, (statement, _) in zip(logs, statements, strict=True)
        ]
        lines = [Equation.of(left, self._piece(terms)) for left, (_, terms) in zip(lefts, statements, strict=True)]
        sentence = [
            "The bound is ",
            Terms(Operator("E", [log(self._density)]), -Operator("E", [log(Pdf("q", scheme.unknowns))])),
        ]
        sentence += [". The first mean has a part for each statement of the model:"]
        self._add("Expected log density", sentence, lines, "expected_logs", [statement for statement, _ in statements])
        entropies = [
            Equation.of(
                Operator("H", [self._q(factor, whole=True)]),
                self._piece(term for symbol in factor.symbols for term in scheme.entropies[symbol]),
            )
            for factor in self.order
        ]
        self._add("Entropies", ["The rest is the sum of the factors' entropies:"], entropies, "entropies", self.order)
        self.meanings |= {line.left: self.plain(line.run[0][1]) for line in (*lines, *entropies)}
        line = Equation.of(bound, Terms(*(each.left for each in (*lines, *entropies))))
        self._add("The bound", ["Add them up:"], [line], "bound")

    def _piece(self, terms: Iterable[Term]) -> Expr:
        return self.shown(gathered_terms(map(self.scheme.by_own_index, terms)))

    def _tell_algorithm(self) -> None:
        lines: list[Any] = []
        started = [self.scheme.unknowns[symbol].symbol for symbol in self.scheme.usual_start]
        for factor in self.order:
            own = self.scheme.updates[factor]
            read = self.scheme.reads(Tuple(*(update.value for update in own)))
            sums = [t for s, t in self.totals.items() if s in read and s in self.letters and self._changes(t)]
            sums = [total for total in sums if not self._is_fresh(total, factor, lines)]
            equations = [
                self._equation(update, factor.plates) for update in (*(Update(*total[:3]) for total in sums), *own)
            ]
            each = [" for each ", *listed(plate.variable for plate in factor.plates)] if factor.plates else []
            turn = ", one member at a time" * self._is_in_turn(factor)
            lines.append((["Update ", self._q(factor), *each, f"{turn}:"], equations, sums, factor))
        opening = (
            ["Start from any possible value of ", *listed(started), ", taken as known in the first sweep. Repeat"]
            if started
            else ["Run"]
        )
        closing = " these updates until the bound stops rising:" if started else " these updates once:"
        self.page.algorithm([*opening, closing], [line[:2] for line in lines])
        self._check_last("ascent")

    def _is_in_turn(self, factor: Factor) -> bool:
        return not factor.is_chain and any(update.in_turn for update in self.scheme.updates[factor])

    def _changes(self, total: Total) -> bool:
        return bool(self.scheme.reads(total.value) - self.totals.keys())

    def _is_fresh(self, total: Total, factor: Factor, lines: list[Any]) -> bool:
        """Whether an earlier line has worked the sum out since its terms last changed."""
        sources = self.scheme.reads(total.value)
        for _, _, sums, other in reversed(lines):
            if sources & {whole_of(update.target) for update in self.scheme.updates[other]}:
                return False
            if total in sums:
                return True
        return False


def _as_row(stack: Basic) -> Basic | None:
    """rᵢ for the vector of the rᵢₖ."""
    if not (isinstance(stack, Stack) and isinstance(entry := stack.body, Element) and entry.base.is_Symbol):
        return None
    (*others, last), plate = entry.indices, stack.plate
    return Member(entry.base, others, plate.size) if others and last == plate.variable and plate.lower == 1 else None


def _phrase(law: Distribution) -> str:
    if not isinstance(law, Mixture):
        return family_phrase(law)
    return f"{family_phrase(next(part for part in law.components if not part.discrete))}, unless the datum fixes it"
