"""A whole derivation: the posterior's own trace, and a second chain for each quantity that needs one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as updated

from sympy import Basic, Eq, Expr, Max, Min, Mul, Piecewise, S, Tuple

from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.matrices.functions import law_of_function
from symbayes.calculus.network import Network, position
from symbayes.calculus.nodes import dimensions
from symbayes.calculus.plates import members
from symbayes.calculus.solve import Grade
from symbayes.calculus.steps import Equation, Given, Pdf
from symbayes.calculus.trace import Trace
from symbayes.check.declared import declared, total, whole_of
from symbayes.check.points import Sampler
from symbayes.errors import UnsupportedError
from symbayes.explain.conditionals import ToldLaw, name_parameter, range_of
from symbayes.explain.images import tell_image
from symbayes.explain.kernels import constant_first, product_of
from symbayes.explain.linear import tell_linear
from symbayes.explain.opening import joint_density, own_density, tell_joint, tell_model
from symbayes.explain.page import Page, listed
from symbayes.explain.traces import TraceStory, standing_tail
from symbayes.explain.wording import family_phrase
from symbayes.families import Family
from symbayes.families.multivariate_base import Multivariate
from symbayes.inference.posterior import Posterior
from symbayes.model import index_requirements
from symbayes.special import Element, free, nodes, replace
from symbayes.special.matrices import has_matrix, is_matrix, name_of


@dataclass(frozen=True)
class Standing:
    """The unknowns that only quadrature removes, with the kernel of their joint law."""

    conditionals: tuple[Conditional, ...] = ()
    kernel: Expr = S.One

    @property
    def unknowns(self) -> list[Basic]:
        return [conditional.variable for conditional in reversed(self.conditionals)]

    def as_laws(self, page: Page) -> list[ToldLaw]:
        """As a trace, in which the first law carries the whole joint density."""
        pdf, density = page.pdf(self.unknowns), self.kernel / self.total(self.kernel)
        ones = [(pdf, density), *((S.One, S.One) for _ in self.conditionals)]
        return [
            ToldLaw(*one, range_of(conditional), variable=conditional.variable)
            for conditional, one in zip(self.conditionals, ones, strict=False)
        ]

    def total(self, body: Expr) -> Expr:
        for conditional in self.conditionals:
            body = total(body, conditional.variable, *range_of(conditional))
        return body


class Narrative:
    def __init__(self, posterior: Posterior, subjects: Iterable[Basic] = ()) -> None:
        """The subjects are what will be asked about. They may bring constants and indices of their own."""
        self.posterior, graph = posterior, posterior.joint.graph
        own = Tuple(*subjects)
        indices = {plate.variable for plate in graph.plates}
        rules = [*posterior.requirements, *(r for r in index_requirements(graph, own) if free(r).isdisjoint(indices))]
        self.page = Page(Sampler(graph, rules, extra=free(own)))
        self.conditionals: dict[Basic, ToldLaw] = {}
        self.standing = Standing()
        self._marginals: dict[Basic, ToldLaw | None] = {}
        tell_model(self.page, posterior.joint)
        self._tell_posterior()

    def _tell_posterior(self) -> None:
        page, posterior = self.page, self.posterior
        joint, trace = posterior.joint, posterior.trace
        solved = [conditional for conditional in trace.conditionals if conditional.solved]
        for conditional in (conditional for conditional in trace.conditionals if not conditional.solved):
            factor = next(f for f in joint.factors if f.draw and conditional.unknown.symbol in f.draw.symbols)
            assert factor.draw is not None
            law = factor.draw.law if factor.draw.law.normalised else None
            pdf = own_density(factor.draw, page.graph)
            self.conditionals[conditional.unknown.symbol] = ToldLaw(
                pdf, declared(factor, joint), range_of(conditional), law
            )
        if not joint.bearing:
            return
        whole = tell_joint(page, joint, joint.bearing)
        unknowns = [subject for subject in whole.subjects if subject in joint.base.unknowns]
        story = TraceStory(page, joint.kernel, trace.scope, unknowns, lambda rest: joint_density(page, rest))
        tail = standing_tail(solved)
        needs = [rule for rule in posterior.requirements if rule.relation == "holds" and rule not in joint.requirements]
        for conditional in solved[: len(solved) - len(tail)]:
            self.conditionals[conditional.unknown.symbol] = story.integrate_out(conditional, needs)
        if tail:
            self.standing = Standing(tuple(tail), story.leave_standing(tail, needs))
        elif solved and not joint.is_improper:
            self._name_marginal(story.value)

    def _name_marginal(self, density: Expr) -> None:
        data, layouts = self.page.data, self.page.graph.layouts
        if (
            len(data) != 1
            or all(data[0] not in draw.symbols for draw in self.page.graph.draws)
            or (data[0].name in layouts and layouts[data[0].name].extents)
        ):
            return
        if any(conditional.grade is not Grade.NAMED for conditional in self.posterior.trace.conditionals):
            return
        with suppress(UnsupportedError):
            drawn = tuple(factor.draw for factor in self.posterior.joint.bearing if factor.draw)
            law = Posterior(updated(self.page.graph, draws=drawn, observed=frozenset())).law(data[0])
            is_alike = isinstance(law, Family) and law.univariate != is_matrix(data[0])
            if is_alike and law.atoms() is None and not dimensions(law.density(data[0])):
                sentence = ["As a function of ", data[0], f", this is the density of {family_phrase(law)}:"]
                left = Given(data[0])
                self.page.add("Marginal law", sentence, Equation.of(left, law, relation="~"), against={left: density})

    def ancestry(self, expression: Basic) -> list[ToldLaw]:
        """The conditional law of each unknown in the expression, and of each that those depend on, children first."""
        found: list[ToldLaw] = []
        for conditional in self.posterior.trace.conditionals:
            symbol = conditional.unknown.symbol
            so_far = Tuple(expression, *(each.density for each in found), *(Tuple(*e.pdf.given) for e in found))
            if symbol not in free(so_far) or symbol not in self.conditionals:
                continue
            own = self.conditionals[symbol]
            if not conditional.unknown.plates:
                found.append(own)
                continue
            used = members(self.page.shown(so_far, abridged=False), symbol)
            if not used or any(not free(member) <= free(so_far) for member in used):
                raise UnsupportedError(f"no derivation averages over the whole plate {symbol}")
            found += [self._moved(own, position(conditional, member)) for member in used]
        return found

    def _moved(self, law: ToldLaw, indices: dict[Basic, Basic]) -> ToldLaw:
        def move(part: Basic) -> Basic:
            return replace(self.page.shown(part, abridged=False), indices)

        is_general = all(index == value for index, value in indices.items())
        if is_general:
            return updated(law, pdf=move(law.pdf), density=move(law.density))
        # The page's names are for the general member.
        density = move(self.page.spelt_out(law.density))
        return ToldLaw(move(law.pdf), density, (move(law.ends[0]), move(law.ends[1])))

    def rests_on_quadrature(self, expression: Basic) -> bool:
        laws = self.ancestry(expression)
        involved = free(Tuple(expression, *(law.density for law in laws)))
        is_numeric = any(dimensions(self.page.spelt_out(law.density)) for law in laws)
        return is_numeric or any(conditional.variable in involved for conditional in self.standing.conditionals)

    def marginal(self, quantity: Basic) -> ToldLaw | None:
        """Tells the law of the quantity, unless that is told already. None where it is left as an integral."""
        if quantity not in self._marginals:
            self.posterior.require_anchored(quantity)
            self._marginals[quantity] = self._marginal(quantity)
        return self._marginals[quantity]

    def _marginal(self, quantity: Basic) -> ToldLaw | None:
        variables = self.variables_in(quantity)
        if len(variables) == 1 and is_matrix(variables[0]) and quantity != variables[0]:
            return self._image(quantity, variables[0])
        if [quantity] == self.standing.unknowns:
            return self.standing.as_laws(self.page)[0]
        try:
            laws = self.ancestry(quantity)
        except UnsupportedError:
            self._tell_average(quantity, [])
            return None
        if len(laws) == 1 and laws[0].subject == quantity and not self._parents(laws[0]):
            if laws[0].pdf.given != tuple(self.page.data):
                self.page.add("Prior", ["Nothing observed depends on ", quantity, ", so its prior stands."])
            return laws[0]
        is_closed, is_own = not self.rests_on_quadrature(quantity), bool(laws) and laws[0].subject == quantity
        if is_closed and is_own and (found := tell_linear(self.page, self.posterior.scope, laws)):
            return found
        if is_closed and (trace := self._closed_chain(quantity)):
            return self._tell_second_chain(quantity, trace, laws)
        self._tell_average(quantity, laws)
        return None

    def _image(self, quantity: Basic, variable: Basic) -> ToldLaw | None:
        source = self.marginal(variable)
        if source and isinstance(source.law, Multivariate) and not (is_matrix(quantity) and quantity.shape[1] != 1):
            with suppress(Mismatch):
                law = law_of_function(replace(quantity, {variable: name_of(variable)}), name_of(variable), source.law)
                own = self.labelled(quantity)
                name = self.page.variable(
                    quantity,
                    own.name if own.is_symbol else None,
                    "q",
                    {"integer": True} if not is_matrix(quantity) and law.on_integers else {"real": True},
                )
                return tell_image(self.page, source, quantity, name, law.map(self.posterior.simplified).specific())
        self._tell_average(quantity, [])
        return None

    def _parents(self, law: ToldLaw) -> list[Basic]:
        return [given for given in law.pdf.given if whole_of(given) in self.posterior.joint.base.unknowns]

    def _closed_chain(self, quantity: Basic) -> Trace | None:
        posterior = self.posterior
        if (has_matrix(quantity) and whole_of(quantity) not in self.conditionals) or (
            isinstance(quantity, Element) and has_matrix(quantity)
        ):
            return None
        # A maximum is one thing here and another there, so no one change of variable leads to it.
        switches = (node for node in nodes(quantity) if isinstance(node, (Max, Min, Piecewise)))
        if any(not variable.is_integer for node in switches for variable in self.variables_in(node)):
            return None
        with suppress(UnsupportedError):
            conditionals = tuple(map(self._in_short, posterior.trace.conditionals))
            network = Network.of(updated(posterior.trace, conditionals=conditionals), quantity)
            if is_matrix(quantity):
                return network.trace(network.mentioned(network.expression))
            trace = network.trace_to(network.expression, "q")
            return (
                trace if all(conditional.grade < Grade.FINITE_SUM for conditional in trace.conditionals[:-1]) else None
            )
        return None

    def _in_short(self, conditional: Conditional) -> Conditional:
        """A network abbreviates scalars by itself. This gives it the page's names for constant matrices."""
        told = self.conditionals.get(conditional.unknown.symbol)
        if (
            not (is_matrix(conditional.variable) and conditional.solved and told and told.law)
            or conditional.unknown.plates
        ):
            return conditional
        names = free(expressions_of(told.law)) - conditional.outer.unknowns
        if conditional.outer.varies(self.page.spelt_out(Tuple(*names))):
            return conditional
        return updated(conditional, solved=(updated(conditional.solved[0], law=told.law),))

    def labelled(self, expression: Basic) -> Basic:
        """With the model's own names for its derived quantities."""
        names = {each.value: each.node for each in self.page.graph.definitions if not each.value.is_Atom}
        return replace(expression, names)

    def variables_in(self, expression: Basic) -> list[Basic]:
        """The unknowns, and the members of plates of them, that the expression mentions."""
        unknowns = [u for u in self.posterior.joint.unknowns if u.symbol in free(expression)]
        return [node for u in unknowns for node in (members(expression, u.symbol) if u.plates else [u.symbol])]

    def _tell_average(self, quantity: Basic, laws: Sequence[ToldLaw]) -> None:
        """A law with no closed form, as an average over the other unknowns."""
        page, name, standing = self.page, self.labelled(quantity), self.standing
        if quantity in [conditional.variable for conditional in standing.conditionals]:
            rest = Standing(
                tuple(conditional for conditional in standing.conditionals if conditional.variable != quantity)
            )
            kernel, density = Pdf("k", standing.unknowns), page.pdf([quantity])
            if rest.conditionals:
                against = {density: rest.total(standing.kernel), kernel: standing.kernel}
                sentence = ["Integrate the kernel over the other unknowns to get the density of ", quantity, ":"]
                line = Equation.of(density, rest.total(kernel), relation="∝")
                page.add("Marginal posterior", sentence, line, against=against)
        elif laws and laws[0].subject == quantity:
            others = [*laws[1:], *(standing.as_laws(page) if self.rests_on_quadrature(quantity) else ())]
            mixed, meaning = product_of(law.pdf for law in (laws[0], *others)), laws[0].density
            for law in others:
                mixed, meaning = (total(body, law.subject, *law.ends) for body in (mixed, meaning * law.density))
            density = page.pdf([quantity])
            against = {law.pdf: law.density for law in (laws[0], *others) if law.pdf != 1} | {density: meaning}
            sentence = ["Average the conditional density of ", name, " over the unknowns that it depends on:"]
            line = Equation.of(density, mixed, plates=page.plates_of(quantity))
            page.add("Marginal posterior", sentence, line, against=against, standing=[law.subject for law in others])
        else:
            inner = sorted(free(quantity) & self.posterior.joint.base.unknowns, key=str)
            sentence = ["No closed form is derived for the law of ", name, ". Its summaries are averages over "]
            page.add("Marginal posterior", [*sentence, "the posterior of ", *listed(inner), "."])

    def _tell_second_chain(self, quantity: Basic, trace: Trace, laws: list[ToldLaw]) -> ToldLaw:
        page = self.page
        assert trace.factors is not None
        subjects = {str(law.subject): law.subject for law in laws}
        tied = dict(trace.definitions)
        for conditional in trace.conditionals:
            if conditional.variable not in tied:
                page.stand_ins.setdefault(
                    conditional.variable, subjects.get(conditional.variable.name, conditional.variable)
                )
        for symbol, value in trace.abbreviations.items():
            page.stand_ins[symbol] = self._abbreviation(symbol, value)
        for symbol, value in trace.definitions:
            name = self.labelled(quantity) if symbol == trace.conditionals[-1].variable else quantity
            stem = "q" if symbol == trace.conditionals[-1].variable else "y"
            is_named = name != quantity and name.is_Symbol
            page.stand_ins[symbol] = page.variable(value, name.name if is_named else None, stem, symbol.assumptions0)
        unknowns = [conditional.variable for conditional in trace.conditionals]
        story = TraceStory(page, trace.factors.kernel, trace.scope, unknowns, page.pdf, tied, brief=False)
        letters = product_of(law.pdf for law in reversed(laws))
        formula = constant_first(story.visible, unknowns, trace.scope)
        name = page.stand_ins[trace.conditionals[-1].variable]
        helpers = [Eq(symbol, value, evaluate=False) for symbol, value in trace.definitions[:-1]]
        summands = [", by way of ", *listed(helpers)] if helpers else []
        page.add(
            "Predictive density" if laws[0].pdf.letter == "f" and not tied else "Towards a marginal law",
            [
                "The law of ",
                Eq(name, quantity, evaluate=False) if tied else name,
                " follows from the " + "joint " * (len(laws) > 1) + "density of ",
                *listed([law.subject for law in reversed(laws)]),
                *summands,
                ":",
            ],
            Equation.of(story.node, *([letters] if len(laws) > 1 else []), formula, domain=story.domain),
            against={law.pdf: law.density for law in laws} | {story.node: Mul(*(law.density for law in laws))},
        )
        for conditional in trace.conditionals[:-1]:
            story.brief = conditional is trace.conditionals[-2]
            story.integrate_out(conditional)
        last, story.brief = trace.conditionals[-1], True
        if last.named is None and not isinstance(last.law, Family):
            return ToldLaw(story.pdf_of(last), story.value, range_of(last))
        return story.conditional(last)

    def _abbreviation(self, symbol: Basic, value: Basic) -> Basic:
        """A name for a constant in an updated law."""
        roles = (
            (role, conditional.unknown.prior)
            for conditional in self.posterior.trace.conditionals
            for role, parameter in (
                conditional.named.parameters.items() if conditional.is_plain and conditional.named else ()
            )
            if parameter == value
        )
        return name_parameter(self.page, value, *next(roles, ("c", None)), **getattr(symbol, "assumptions0", {}))
