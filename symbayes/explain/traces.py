"""A trace, told conditional by conditional, with what each integral leaves behind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from sympy import Add, And, Basic, Dummy, Eq, Expr, Mul, S, Sum, oo

from symbayes.algebra import cost, factors, linear, tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.factors.table import outcomes
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.nodes import Dirac
from symbayes.calculus.rules.table import TableConditional
from symbayes.calculus.scope import Scope
from symbayes.calculus.steps import Equation, Pdf, Ratio
from symbayes.check.declared import delta, density_of, repeated, total
from symbayes.explain.conditionals import ConditionalStory
from symbayes.explain.exact import Blurred, tell_exact
from symbayes.explain.kernels import between, closed_form, constant_first, domain_of, product_of, squares_kept, written
from symbayes.explain.page import Page, listed
from symbayes.explain.told import LONGEST_PARAMETER, ToldLaw, is_standing, range_of
from symbayes.special import Requirement, cases, free, replace

WHOLE_LINE = (-oo, oo)
MOST_TOLD, MOST_CHECKED_TERMS = 5, 64


@dataclass
class TraceStory:
    page: Page
    kernel: Kernel
    """The density of the unknowns that are left."""
    scope: Scope
    unknowns: list[Basic]
    """Those that are left, in the order in which they are listed."""
    density: Callable[[list[Basic]], Pdf]
    """The node for the density of some unknowns."""
    tied: dict[Basic, Expr] = field(default_factory=dict)
    """Unknowns that are still functions of others. They have no density yet, so the reader is not shown their δ."""
    brief: bool = True
    peaks: list[tuple[Basic, Kernel]] = field(default_factory=list)
    """Names of centres, each with the factor, equal to 1, that restates what its square left as squares about it."""

    def _ties(self, kernel: Kernel) -> list[tuple[Expr, Kernel]]:
        """Each equation that the kernel holds, as a gap that vanishes, with its factor."""
        atoms = [(key[0].args[0], Kernel({key: e})) for key, e in kernel.powers.items() if isinstance(key[0], Dirac)]
        counts = [c for c in kernel.constraints if isinstance(c[0], Eq) and not c[1]]
        return [*atoms, *((c[0].lhs - c[0].rhs, Kernel(constraints=(c,))) for c in counts)]

    @property
    def visible(self) -> Kernel:
        kernel = self.kernel
        for gap, factor in self._ties(kernel):
            if not free(gap).isdisjoint(self.tied):
                kept = tuple(c for c in kernel.constraints if c not in factor.constraints)
                kernel = Kernel((kernel / factor).powers, kept, kernel.sign)
        return kernel

    @property
    def node(self) -> Pdf:
        return self.density([unknown for unknown in self.unknowns if unknown not in self.tied])

    @property
    def value(self) -> Expr:
        return self.visible.expression(self.scope)

    @property
    def domain(self) -> tuple[Basic, ...]:
        return domain_of(self.visible, self.page.scalars(u for u in self.unknowns if u not in self.tied))

    def pdf_of(self, conditional: Conditional) -> Pdf:
        self.page.stand_ins.setdefault(conditional.variable, conditional.unknown.node)
        return self.page.pdf(
            [conditional.variable], [unknown for unknown in self.unknowns if unknown in conditional.parents]
        )

    def conditional(self, conditional: Conditional) -> ToldLaw:
        if isinstance(conditional, MatrixConditional) and self._ties(conditional.local):
            return tell_exact(self.page, conditional, self.pdf_of(conditional))
        return ConditionalStory(self.page, conditional, self.pdf_of(conditional), self.value, self.brief).told()

    def is_pinned(self, conditional: Conditional) -> bool:
        return bool(self._ties(conditional.local)) and all(piece.part.is_point for piece in conditional.solved)

    def _remove(self, conditional: Conditional) -> None:
        self.kernel = self.kernel.split(conditional.unknown.symbol)[1] * conditional.message
        self.unknowns.remove(conditional.unknown.symbol)
        self.peaks = [peak for peak in self.peaks if conditional.unknown.symbol not in peak[1].symbols]

    def _keep_peak(self, centre: Basic, factor: Kernel) -> None:
        """The factor's exponent is 0. Solved for a Σwy², that also restates the laws of the later unknowns."""
        self.peaks.append((centre, factor))
        value, gap, unknown = self.page.spelt_out(centre), factor.powers.get((EULER, ()), S.Zero), Dummy()
        sums = (f for term in Add.make_args(gap) for f in Mul.make_args(term) if isinstance(f, Sum))
        for squares in (each for each in sums if centre not in free(each) and not self.scope.varies(each)):
            if not self.scope.varies(value) and (line := linear(replace(gap, {squares: unknown}), unknown)):
                self.page.centred[squares] = tidy(-line[0] / line[1])
                return

    def _about_centres(self, kernel: Kernel, unknowns: Sequence[Basic]) -> tuple[Kernel, list[Basic]]:
        """The kernel in the names of the centres; and the unknowns, with the names that vary with them."""
        varying = [name for name, factor in self.peaks if factor.symbols.intersection(unknowns)]
        return Kernel.product([kernel, *(factor for _, factor in self.peaks)]), [*unknowns, *varying]

    def _left(self, *first: Basic) -> Equation:
        kernel, varying = self._about_centres(self.visible, self.unknowns)
        if not self.unknowns:
            kernel, centres = self._in_parameters(kernel), [name for name, _ in self.peaks]
            value = constant_first(kernel, centres, self.scope) if centres else closed_form(kernel, self.scope)
            return Equation.of(self.node, *first, value, domain=domain_of(kernel))
        value = constant_first(squares_kept(kernel, self.unknowns, self.scope), varying, self.scope)
        return Equation.of(self.node, *first, value, domain=self.domain)

    def _in_parameters(self, kernel: Kernel) -> Kernel:
        """With the name of each long updated parameter, even where a base is only a multiple of it."""
        page = self.page
        long = (pair for pair in page.short_forms.items() if cost(page.abridged(pair[0])) > LONGEST_PARAMETER)
        names = {value: name for value, name in long if name.is_symbol}
        for (base, plates), exponent in kernel.powers.items():
            for value in (value for value in names if value != base and free(value) == free(base) and not plates):
                if names[value].is_positive and cost(ratio := tidy(base / value)) <= LONGEST_PARAMETER / 2:
                    number, parts = factors(ratio)
                    powers = [(number, 1), (names[value], 1), *parts]
                    named = Kernel.of_powers([(part, k * exponent) for part, k in powers], self.scope)
                    kernel = kernel.without((base, ())) * named
                    break
        return kernel.map(lambda part: replace(part, names))

    def integrate_all(
        self, conditionals: Sequence[Conditional], conditions: Sequence[Requirement] = ()
    ) -> Iterator[tuple[Conditional, ToldLaw]]:
        """Each with its law. Of many, only the first and the last are worked. The last is always in a brief."""
        if places := [k for k, each in enumerate(conditionals) if isinstance(each, TableConditional)]:
            yield from self.integrate_all(conditionals[: places[0]])
            self._sum_network([each for each in conditionals if isinstance(each, TableConditional)])
            conditionals = conditionals[places[-1] + 1 :]
        if len(conditionals) > MOST_TOLD and not self.tied:
            yield conditionals[0], self.conditional(conditionals[0])
            self._summarise(conditionals[:-1])
            conditionals = conditionals[-1:]
        for conditional in conditionals:
            self.brief |= conditional is conditionals[-1]
            yield conditional, self.integrate_out(conditional, conditions)
        self.brief = True

    def _sum_network(self, network: Sequence[TableConditional]) -> None:
        """All at once. A small sum is checked term by term."""
        tables, meaning = network[0].tables, self.value
        symbols = [each.unknown.symbol for each in network if each.unknown.symbol in self.unknowns]
        self.kernel = self.kernel.split(*symbols)[1] * Kernel.of(tables.total, self.scope)
        self.unknowns = [unknown for unknown in self.unknowns if unknown not in symbols]
        if outcomes(symbols, tables.states) <= MOST_CHECKED_TERMS:
            cells = product(*(tables.states[symbol] for symbol in symbols))
            meaning = Add(*(replace(meaning, dict(zip(symbols, cell, strict=True))) for cell in cells))
        else:
            meaning = self.value
        names = listed(symbols) if 0 < len(symbols) <= MOST_TOLD else [f"{len(symbols)} unknowns"]
        sentence = ["Each factor in ", *names, " is a finite table. To sum over one of them, multiply only the tables "]
        sentence += ["that mention it, and add up its values. Doing so for each in turn leaves:"]
        if symbols:
            self.page.add("Sum over the network", sentence, self._left(), against={self.node: meaning})

    def _summarise(self, conditionals: Sequence[Conditional]) -> None:
        """The check is Bayes' rule at a point: the joint density over the conditional ones is what is left."""
        meaning, is_named = self.value, all(each.is_plain and not each.unknown.plates for each in conditionals)
        for each in conditionals:
            self._remove(each)
            meaning /= density_of(each.law, each.variable) if is_named else 1
        nodes = [each.unknown.node for each in conditionals]
        sentence = ["Integrate out ", nodes[0], f", and in the same way the next {len(nodes) - 1} unknowns, from "]
        sentence += [nodes[1], " to ", nodes[-1], ". That leaves:"]
        self.page.add("What is left", sentence, self._left(), against={self.node: meaning if is_named else self.value})

    def integrate_out(self, conditional: Conditional, conditions: Sequence[Requirement] = ()) -> ToldLaw:
        """The conditional's law, and then the density of the unknowns that it leaves."""
        if self.is_pinned(conditional):
            return self._substitute(conditional)
        if isinstance(conditional, MatrixConditional) and self._ties(conditional.local):
            return self._condition(conditional, conditions)
        found, before, value = self.conditional(conditional), self.node, self.value
        others = self.visible.split(conditional.unknown.symbol)[1]
        self._remove(conditional)
        plates, x = conditional.unknown.plates, conditional.variable
        if found.peak and not plates:
            old = Kernel({key: e for key, e in conditional.normaliser.powers.items() if key[0] is EULER})
            self._keep_peak(found.peak[0], (Kernel({(EULER, ()): found.peak[1]}) / old).collapsed(self.scope))
        # Where the data may rule out a value of a member, the ratio is 0/0; the sum over its values is not.
        is_listed = plates and all(piece.part.is_point and x.is_integer for piece in conditional.solved)
        is_listed = is_listed and any(piece.normaliser.constraints for piece in conditional.solved)
        ratio = [Ratio(before, repeated(found.pdf, plates))] if found.law is not None and not is_listed else []
        if ratio and self.unknowns:
            sentence = ["Dividing by this conditional density integrates ", x, " out:"]
        elif ratio:
            sentence = ["Divide the joint density by the posterior, and ", x, " cancels:"]
        else:
            sentence = ["That integrates ", x, " out. Put back the factors that were dropped:"]
        against = {self.node: value / repeated(found.density, plates), before: value, found.pdf: found.density}
        if is_listed:
            terms = (conditional.local.renamed({x: at}) for at in {piece.part.lower for piece in conditional.solved})
            summed = Add(*(term.expression(self.scope) for term in terms))
            against[self.node] = others.expression(self.scope) * repeated(summed, plates)
        title = "What is left" if self.unknowns else "Marginal density"
        needs = () if self.unknowns else conditions
        self.page.add(title, sentence, self._left(*ratio), against=against, conditions=needs, brief=self.brief)
        return found

    def _condition(self, conditional: MatrixConditional, conditions: Sequence[Requirement]) -> ToldLaw:
        """The vector then has no density to divide by."""
        found, others = self.conditional(conditional), self.visible.split(conditional.unknown.symbol)[1]
        self._remove(conditional)
        sentence = [
            "The observed function of ",
            conditional.variable,
            " is normal, so the integral leaves its density:",
        ]
        self.page.add(
            "What is left" if self.unknowns else "Marginal density",
            sentence,
            self._left(),
            against={self.node: others.expression(self.scope) * Blurred.of(conditional).integral},
            conditions=() if self.unknowns else conditions,
        )
        return found

    def _substitute(self, conditional: Conditional) -> ToldLaw:
        """An equation fixes the unknown, so its integral is a substitution."""
        pdf, x, value = self.pdf_of(conditional), conditional.variable, self.value
        hidden = [gap for gap, _ in self._ties(conditional.local) if not free(gap).isdisjoint(self.tied)]
        ends = (
            (conditional.unknown.prior.support.lower, conditional.unknown.prior.support.upper)
            if conditional.unknown.prior
            else WHOLE_LINE
        )
        freed = [symbol for symbol in self.tied if symbol != x and any(symbol in free(gap) for gap in hidden)][:1]
        for symbol in freed:
            del self.tied[symbol]
        self._remove(conditional)
        plates = conditional.unknown.plates
        if plates:
            meaning = value * repeated(
                total(conditional.local.expression(conditional.scope), x, *ends)
                / conditional.local.expression(conditional.scope),
                plates,
            )
        else:
            meaning = total(Mul(value, *map(delta, hidden[:1])), x, *ends)
        roots = listed(dict.fromkeys(piece.part.lower for piece in conditional.solved), "or")
        jacobian = ":" if x.is_integer else ", and multiply by the Jacobian:"
        opening = (
            ["Change the variable from ", x, " to ", *freed, ". Put "] if freed else ["An equation fixes ", x, ". Put "]
        )
        sentence = [*opening, *roots, " in place of ", x, jacobian]
        self.page.add("Change of variable", sentence, self._left(), against={self.node: meaning}, brief=self.brief)
        return ToldLaw(pdf, (conditional.local / conditional.normaliser).expression(conditional.scope), ends)

    def leave_standing(self, conditionals: Sequence[Conditional], conditions: Sequence[Requirement] = ()) -> Expr:
        """The last conditionals have no closed form: their joint kernel, and the integral that remains."""
        page, unknowns = self.page, [conditional.variable for conditional in reversed(conditionals)]
        centred, names = self._about_centres(self.kernel, unknowns)
        varying, constant = squares_kept(centred, unknowns, self.scope).collapsed(self.scope).split(*names)
        limits = [
            bound
            for conditional in conditionals[::-1]
            for bound in between(conditional.variable, range_of(conditional))
        ]
        others = [c for c in domain_of(varying) if not any(unknown in c.args for unknown in unknowns)]
        formula, domain = written(Kernel(varying.powers), self.scope), (*limits, *others)
        kernel, posterior = Pdf("k", unknowns), page.pdf(unknowns)
        restricted = cases((written(varying, self.scope), And(*domain)), (0, True))
        restricted = page.spelt_out(restricted) if self.peaks else restricted
        page.standing.update(conditional.variable for conditional in conditionals)
        area, whole = kernel, self.value
        for conditional in conditionals:
            area, whole = (total(body, conditional.variable, *range_of(conditional)) for body in (area, whole))
        count = "this integral is" if len(conditionals) == 1 else "these integrals are"
        page.add(
            "The integral that remains",
            ["No closed form is found that removes ", *listed(unknowns), f", so {count} left to quadrature:"],
            Equation(posterior, (("∝", kernel), ("=", formula)), domain=domain),
            Equation.of(self.density([]), product_of([closed_form(constant, self.scope), area])),
            against={posterior: self.value, kernel: restricted, self.density([]): whole},
            conditions=conditions,
        )
        return restricted


def standing_tail(conditionals: Sequence[Conditional]) -> list[Conditional]:
    """The last conditionals, as far back as each is one plain integral that quadrature must do."""
    tail: list[Conditional] = []
    for conditional in reversed(conditionals):
        if (
            isinstance(conditional, TableConditional)
            or not is_standing(conditional)
            or conditional.unknown.plates
            or len(conditional.solved) > 1
        ):
            break
        tail.insert(0, conditional)
    return tail
