"""A derivation in progress: the plan that it follows, and the law of each conditional that it has told."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace as updated
from typing import Any

from sympy import Basic, Eq, Expr, Max, Min, Mul, Piecewise, S, Tuple

from symbayes.algebra import cost
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.joint import Joint
from symbayes.calculus.nodes import dimensions
from symbayes.calculus.plates import members
from symbayes.calculus.positions import position
from symbayes.calculus.rules.scans.path import Path
from symbayes.calculus.rules.scans.stacked import Stacked
from symbayes.calculus.rules.table import TableConditional
from symbayes.calculus.solve import Grade
from symbayes.calculus.steps import Equation, Given, Pdf
from symbayes.calculus.strategies import Plan
from symbayes.calculus.trace import Reduction, Trace
from symbayes.check.checks import UpToConstant
from symbayes.check.declared import declared, density_of, total
from symbayes.check.points import Sampler
from symbayes.errors import UnsupportedError
from symbayes.explain.kernels import constant_first, product_of
from symbayes.explain.linear import NORMALS, tell_linear
from symbayes.explain.opening import joint_density, own_density, tell_joint, tell_model, tell_restated_joint
from symbayes.explain.page import Page, given_as, listed
from symbayes.explain.restatements import tell_restatement
from symbayes.explain.told import LONGEST_PARAMETER, ToldLaw, name_parameter, range_of
from symbayes.explain.traces import TraceStory, standing_tail
from symbayes.explain.wording import family_phrase
from symbayes.families import Family
from symbayes.inference.posterior import Posterior
from symbayes.model import Layout, index_requirements
from symbayes.special import Requirement, free, nodes, replace
from symbayes.special.matrices import is_matrix

MOST_LISTED_LAWS = 6


class Narrative:
    def __init__(self, posterior: Posterior, subjects: Iterable[Basic] = (), rules: Iterable[Basic] = ()) -> None:
        """The subjects may bring constants and indices of their own. The steps are checked where the rules hold."""
        self.posterior, graph, own = posterior, posterior.resolved, Tuple(*subjects)
        indices = {plate.variable for plate in graph.plates}
        needs = [*posterior.requirements, *(r for r in index_requirements(graph, own) if free(r).isdisjoint(indices))]
        needs += [rule if isinstance(rule, Requirement) else Requirement(rule, "holds") for rule in rules]
        needs += _possible_data(posterior)
        vectors = {symbol.name: Layout((), symbol.shape) for symbol in free(own) if is_matrix(symbol)}
        self.page = Page(Sampler(updated(graph, layouts=vectors | graph.layouts), needs, extra=free(own)))
        self.written = Joint(graph) if posterior.planner.first.restatements else posterior.joint
        self.plan: Plan | None = None
        self.quadrature: dict[int, ToldLaw] = {}
        """The laws of the unknowns that only quadrature removes. The first carries their joint density."""
        self.told: dict[Any, Any] = {}
        """What came of each subject, and of each reordering, that has had its steps."""
        self._laws: dict[int, ToldLaw] = {}
        self._labels = {each.value: each.node for each in graph.definitions if not each.value.is_Atom}
        self._kept: list[Conditional] = []
        tell_model(self.page, self.written)

    @classmethod
    def of_posterior(
        cls, posterior: Posterior, subjects: Iterable[Basic] = (), rules: Iterable[Basic] = ()
    ) -> Narrative:
        story = cls(posterior, subjects, rules)
        story.follow(posterior.plan)
        return story

    def asked(self, question: Callable[..., Reduction], *subjects: Basic, **options: Any) -> Reduction:
        """The rewrites that answer the question, once the plan that they rest on has been told."""
        *restatements, found = self.posterior.worked(question, *subjects, **options).substeps
        plans = (plan for plan in self.posterior.planner.plans() if isinstance(plan, Plan))
        self.follow(next(p for p in plans if list(map(id, p.restatements)) == list(map(id, restatements))))
        assert isinstance(found, Reduction) and self.plan is not None
        self._labels |= {
            self.page.shown(self.plan.translate(s), abridged=False): s for s in subjects if self.page.is_variable(s)
        }
        return found

    def follow(self, plan: Plan) -> None:
        """Tells how the plan restates the model, and how it integrates the unknowns out."""
        if plan is self.plan:
            return
        self.plan, page, joint = plan, self.page, plan.joint
        if plan is not self.posterior.planner.first:
            page.widen(fixed=self.posterior.values)
        for step in plan.restatements:
            tell_restatement(page, step)
        for factor in joint.factors:
            own = (c for c in plan.trace.conditionals if factor.draw and c.unknown.symbol in factor.draw.symbols)
            if factor.draw and (conditional := next(own, None)) and not conditional.solved and has_law(conditional):
                pdf, law = own_density(factor.draw, plan.graph), factor.draw.law
                if isinstance(law, Stacked):  # which has the data in it already
                    pdf = page.pdf(pdf.subjects, page.unknowns(pdf.given))
                named = law if law.normalised else None
                self.keep(conditional, ToldLaw(pdf, declared(factor, joint), range_of(conditional), named))
        if joint.bearing:
            self._tell_elimination(plan)

    def _tell_elimination(self, plan: Plan) -> None:
        page, joint = self.page, plan.joint
        solved = [
            conditional
            for conditional in plan.trace.conditionals
            if conditional.solved or isinstance(conditional, TableConditional)
        ]
        whole = tell_restated_joint(page, joint, self.written) if plan.restatements else tell_joint(page, joint)
        unknowns = [subject for subject in whole.subjects if subject in joint.base.unknowns]
        story = TraceStory(page, joint.kernel, plan.trace.scope, unknowns, lambda rest: joint_density(page, rest))
        tail = standing_tail(solved)
        needs = [r for r in self.posterior.requirements if r.relation == "holds" and r not in joint.requirements]
        for conditional, law in story.integrate_all(solved[: len(solved) - len(tail)], needs):
            self.keep(conditional, law)
        if tail:
            area = kernel = story.leave_standing(tail, needs)
            for conditional in tail:
                area = total(area, conditional.variable, *range_of(conditional))
            joint_law = page.pdf([conditional.variable for conditional in reversed(tail)]), kernel / area
            for conditional in tail:
                pdf, density = joint_law if conditional is tail[0] else (S.One, S.One)
                law = ToldLaw(pdf, density, range_of(conditional), variable=conditional.variable)
                self.quadrature[id(conditional.local)] = law
        elif solved and not (joint.is_improper or plan.restatements):
            self._name_marginal(plan, story.value)

    def _name_marginal(self, plan: Plan, density: Expr) -> None:
        graph, (datum, *others) = self.page.graph, self.page.data or [S.true]
        is_single = not others and any(draw.nodes == (datum,) for draw in graph.draws)
        if not is_single or any(each.grade is not Grade.NAMED for each in plan.trace.conditionals):
            return
        with suppress(UnsupportedError):
            drawn = tuple(factor.draw for factor in plan.joint.bearing if factor.draw)
            law = Posterior(updated(graph, draws=drawn, observed=frozenset())).law(datum)
            is_alike = isinstance(law, Family) and law.univariate != is_matrix(datum)
            if is_alike and law.atoms() is None and not dimensions(law.density(datum)):
                sentence = ["As a function of ", datum, f", this is the density of {family_phrase(law)}:"]
                left = Given(datum)
                self.page.add("Marginal law", sentence, Equation.of(left, law, relation="~"), against={left: density})

    def keep(self, conditional: Conditional, law: ToldLaw) -> ToldLaw:
        # A trace that assumes more has copies of the conditionals, which share their factors.
        self._kept.append(conditional)
        self._laws[id(conditional.local)] = law
        return law

    def state(self, conditionals: Sequence[Conditional], title: str, sentence: Sequence[Any]) -> None:
        """Gives the law of each conditional that no step has derived, without its working."""
        page, lines, against = self.page, [], dict[Basic, Any]()
        for each in conditionals:
            if id(each.local) in self._laws or id(each.local) in self.quadrature:
                continue
            page.stand_ins.setdefault(each.variable, each.unknown.node)
            x, law, plates = each.variable, each.law, each.unknown.plates
            pdf, is_named = page.pdf([x], sorted(each.parents, key=str)), law.family != "Density"
            density = density_of(law, x)
            self.keep(each, ToldLaw(pdf, density, range_of(each), law if is_named else None))
            if self.told.get(page.shown(pdf)) == page.shown(density, abridged=False):
                continue
            self.told[page.shown(pdf)] = page.shown(density, abridged=False)
            left, kernel = given_as(pdf) if is_named else pdf, each.local.expression(each.scope)
            lines.append(
                Equation.of(left, law if is_named else density, relation="~" if is_named else "=", plates=plates)
            )
            is_checkable = each.solved and law.continuous
            against[left] = density if not is_named else UpToConstant(kernel) if is_checkable else law
        if lines:
            rest = f" The other {len(lines) - MOST_LISTED_LAWS} are alike." if lines[MOST_LISTED_LAWS:] else ""
            words = [*sentence, f".{rest} The first are:" if rest else ":"]
            page.add(title, words, *lines[:MOST_LISTED_LAWS], against=against)

    def laws(self, pairs: Sequence[tuple[Conditional, Basic]]) -> list[ToldLaw]:
        """The law of each conditional at a member. Those left to quadrature come last, and all together."""
        self.state([each for each, _ in pairs], "Conditional laws", ["The elimination leaves these laws"])
        closed = [self._at(each, member) for each, member in pairs if id(each.local) not in self.quadrature]
        return [*closed, *(self.quadrature.values() if len(closed) < len(pairs) else ())]

    def _at(self, conditional: Conditional, member: Basic) -> ToldLaw:
        law, indices = self._laws[id(conditional.local)], position(conditional, member)
        if not indices:
            return law

        def move(part: Basic) -> Basic:
            return replace(self.page.shown(part, abridged=False), indices)

        if all(index == value for index, value in indices.items()):
            return updated(law, pdf=move(law.pdf), density=move(law.density))
        # The page's names are for the general member.
        named = law.law and law.law.map(lambda part: move(self.page.spelt_out(part)))
        return ToldLaw(
            move(law.pdf), move(self.page.spelt_out(law.density)), (move(law.ends[0]), move(law.ends[1])), named
        )

    def ancestry(self, expression: Basic, trace: Trace) -> list[ToldLaw]:
        """The laws that the expression is averaged over, children first. Empty unless each is of one scalar."""
        pairs: list[tuple[Conditional, Basic]] = [source[:2] for source in trace.sources]
        if not pairs and not all(map(has_law, trace.ancestry(expression))):
            return []
        for each in () if pairs else trace.ancestry(expression):
            so_far = Tuple(expression, *(replace(Tuple(*c.local.parts), position(c, m)) for c, m in pairs))
            used = members(so_far, each.unknown.symbol) if each.unknown.plates else [each.unknown.symbol]
            if not used or not free(Tuple(*used)) <= free(so_far):
                return []
            pairs += [(each, member) for member in used]
        is_plain = not any(is_matrix(member) for _, member in pairs)
        return self.laws(pairs) if is_plain and len(pairs) <= MOST_LISTED_LAWS else []

    def labelled(self, expression: Basic) -> Basic:
        """With the model's own names for its derived quantities."""
        return replace(self.page.shown(expression, abridged=False), self._labels)

    def introduce(self, symbol: Basic, value: Basic, stem: str) -> None:
        """Shows a new unknown of the engine's as the variable that it equals, or else by a name."""
        page, name = self.page, self.labelled(value)
        if earlier := [own for own, meaning in page.defined.items() if meaning == page.shown(value, abridged=False)]:
            page.stand_ins[symbol] = earlier[0]
        elif name != page.shown(value, abridged=False) and name.is_symbol:
            page.stand_ins[symbol] = page.variable(value, name.name, stem, symbol.assumptions0)
        elif page.is_variable(value):
            page.stand_ins[symbol] = page.shown(value)
        else:
            page.stand_ins[symbol] = page.variable(value, None, stem, symbol.assumptions0)

    def reordered(self, trace: Trace) -> bool:
        """Tells a second elimination, which ends in another unknown. False where its steps would not be readable."""
        page, (*inner, last) = self.page, trace.conditionals
        page.stand_ins |= {symbol: page.shown(member, abridged=False) for _, member, symbol in trace.sources}
        # A maximum is one thing here and another there, so no one change of variable leads to it.
        switches = (n for _, value in trace.definitions for n in nodes(value) if isinstance(n, (Max, Min, Piecewise)))
        if any(not symbol.is_integer for node in switches for symbol in free(node) & trace.scope.unknowns):
            return False
        is_open = any(each.grade >= Grade.FINITE_SUM for each in inner)
        if is_open or any(source.grade is Grade.NUMERIC for source, _, _ in trace.sources):
            return False
        laws = self.laws([source[:2] for source in trace.sources])
        values = dict(trace.definitions)
        is_linear = laws and not values and all(isinstance(each.named, NORMALS) for each in trace.conditionals)
        own = {symbol: law for (_, _, symbol), law in zip(trace.sources, laws, strict=False)}
        is_apart = not values and set(own) == {each.variable for each in trace.conditionals}
        is_apart = is_apart and not any(page.unknowns(law.pdf.given) for law in laws)
        for symbol, value in trace.abbreviations.items():
            is_idle = is_linear or is_apart or not inner or is_matrix(value)
            is_short = cost(page.abridged(value)) <= (LONGEST_PARAMETER if is_idle else 0)
            page.stand_ins[symbol] = page.short_forms.get(value) or (
                page.shown(value) if is_short else self._abbreviation(symbol, value, trace)
            )
        key = self.plan, *(page.shown(values.get(c.variable, c.variable), abridged=False) for c in trace.conditionals)
        if earlier := self.told.get(key):
            for new, old in zip(trace.conditionals, earlier.conditionals, strict=True):
                page.stand_ins[new.variable] = page.shown(old.variable)
                if id(old.local) in self._laws:
                    self.keep(new, self._laws[id(old.local)])
        elif not inner and laws:
            self.keep(last, laws[0])
        elif is_apart:  # Independent unknowns have the same laws in any order.
            for each in trace.conditionals:
                self.keep(each, own[each.variable])
        elif is_linear:
            self.keep(last, tell_linear(page, trace, laws))
        else:
            for symbol, value in trace.definitions:
                self.introduce(symbol, value, "q" if symbol == last.variable else "y")
            self._tell_second_elimination(trace, laws)
        self.told.setdefault(key, trace)
        return True

    def _tell_second_elimination(self, trace: Trace, laws: list[ToldLaw]) -> None:
        page, (*inner, last), tied = self.page, trace.conditionals, dict(trace.definitions)
        assert trace.factors is not None
        unknowns = [conditional.variable for conditional in trace.conditionals]
        density: Callable[[list[Basic]], Pdf] = page.pdf if laws else lambda rest: joint_density(page, rest)
        story = TraceStory(page, trace.factors.kernel, trace.scope, unknowns, density, tied, brief=False)
        equalities = [Eq(symbol, value, evaluate=False) for symbol, value in trace.definitions]
        sentence = ["The law of ", equalities.pop() if tied else last.variable, " follows from the "]
        subjects = [law.subject for law in reversed(laws)] or unknowns
        sentence += ["joint " * (len(subjects) > 1) + "density of ", *listed(subjects)]
        sentence += [", by way of ", *listed(equalities), ":"] if equalities else [":"]
        letters = [product_of(law.pdf for law in reversed(laws))] if len(laws) > 1 else []
        formula = constant_first(story.visible, unknowns, trace.scope)
        source = Mul(*(law.density for law in laws)) if laws else story.value
        page.add(
            "Predictive density" if laws and laws[0].pdf.letter == "f" and not tied else "Towards a marginal law",
            sentence,
            Equation.of(story.node, *letters, formula, domain=story.domain),
            against={law.pdf: law.density for law in laws} | {story.node: source},
        )
        for conditional, law in story.integrate_all(inner):
            self.keep(conditional, law)
        if last.named is None and not isinstance(last.law, Family):
            self.keep(last, ToldLaw(story.pdf_of(last), story.value, range_of(last)))
        else:
            self.keep(last, story.conditional(last))

    def _abbreviation(self, symbol: Basic, value: Basic, trace: Trace) -> Basic:
        """A name for a constant in an updated law, after the parameter that it is."""
        named = ((each.named, each.unknown.prior) for each, _, _ in trace.sources if each.is_plain and each.named)
        roles = ((role, prior) for law, prior in named for role, own in law.parameters.items() if own == value)
        return name_parameter(self.page, value, *next(roles, ("c", None)), **getattr(symbol, "assumptions0", {}))


def _possible_data(posterior: Posterior) -> list[Requirement]:
    """One observed count may rule out values of another, as a flag does, and the checks must avoid those."""
    joint = posterior.joint
    counts = {symbol for symbol in joint.graph.observed if symbol.is_integer}
    tied = [f for f in joint.bearing if f.draw and f.plates and len(f.kernel.symbols & counts) > 1]
    return [
        Requirement(factor.whole.expression(joint.base), ">", 0)
        for factor in tied
        if not posterior.planner.first.restatements
    ]


def has_law(conditional: Conditional) -> bool:
    """The states of a chain, and the unknowns of a network, have a law only all together."""
    return not (isinstance(conditional, TableConditional) or isinstance(conditional.unknown.prior, Path))
