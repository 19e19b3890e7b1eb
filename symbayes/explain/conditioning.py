"""The steps for a query with a bar: each call from the inside out, on a page of the posterior that it is put to."""

from __future__ import annotations

from sympy import Basic, Tuple, log
from sympy.core.relational import Relational

from symbayes.calculus.steps import Equation, Factors, Operator, Pdf, Ratio, Terms
from symbayes.check.declared import density_of, total
from symbayes.explain.averages import bare
from symbayes.explain.laws import tell_law
from symbayes.explain.narrative import Narrative
from symbayes.explain.page import listed
from symbayes.explain.queries import tell_query
from symbayes.explain.values import Result, Results
from symbayes.inference.conditioning import Conditioned
from symbayes.inference.divergence import Comparison, comparisons, kl, retyped
from symbayes.inference.nesting import Nested, Stage
from symbayes.inference.posterior import Posterior
from symbayes.inference.queries import answer
from symbayes.model import Ask
from symbayes.special import formula, rebuild, replace, rewrite
from symbayes.special.matrices import is_matrix
from symbayes.special.requirements import split


def tell_nested(story: Narrative, query: Basic) -> Results:
    return _Teller(story, query).tell()


class _Teller:
    def __init__(self, story: Narrative, query: Basic) -> None:
        self.page, self.query, self.nested = story.page, query, Nested(story.posterior, answer)
        self.value = self.nested.answer(query)
        self.stories = {self.nested.posterior: story}
        self.last: Posterior | None = None

    def tell(self) -> Results:
        page, stages = self.page, self.nested.stages
        for stage in stages.values():
            if stage.call.name == "KL":
                self._tell_divergence(stage)
            elif stage.call.name == "solve":
                self._tell_search(stage)
            else:
                tell_query(self._story(stage.posterior), stage.query)
                self._gather()
            page.settle(self._written(stage.call), bare(stage.restored)[0])
        whole, (value, needs) = split(self.query)[0], bare(self.value)
        written, steps = self._written(whole), [self._written(self.nested.restated(whole))]
        if isinstance(whole, Ask) and whole.name == "solve":
            return {written: Result(value, value)}
        sentence = "Put these together:"
        if steps[0] != written:
            sentence = "The expected gain in information is the expected fall in entropy:"
        against = {node: value for node in (written, *steps) if isinstance(value, Tuple) or isinstance(node, Operator)}
        if len(self.stories) > 1:
            page.heading("The answer")
        # A statistic after the bar gets a short name, which hides the variables that it is made of.
        is_named = whole in stages and getattr(stages[whole].posterior, "stand_ins", None)
        line = Equation.of(Terms(written), value) if is_named else Equation.of(written, *steps, value)
        page.add("Result", [sentence], line, against=against, conditions=needs, is_numerical=True)
        return {written: Result(value, value, tuple(needs))}

    def _story(self, posterior: Posterior) -> Narrative:
        """The pages share their names, and the model is stated once."""
        if posterior not in self.stories:
            own = (split(s.query)[0] for s in self.nested.stages.values() if s.posterior is posterior)
            story = self.stories[posterior] = Narrative(posterior, own)
            story.page.steps.clear()
            story.page.share_names(self.page)
        page = self.stories[posterior].page
        if posterior is not self.last and isinstance(posterior, Conditioned):
            page.heading("Given ", *listed(posterior.given), *[" too"] * bool(self.page.data))
        elif posterior is not self.last:
            page.heading("Given the data" if page.data else "Before anything is observed")
        self.last = posterior
        return self.stories[posterior]

    def _gather(self) -> None:
        for story in self.stories.values():
            if story.page is not self.page:
                self.page.steps += story.page.steps
                story.page.steps.clear()

    def _written(self, expression: Basic) -> Basic:
        """As the query has it, with all that each call is given."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if not isinstance(node, Ask):
                return rebuild(node, parts)
            ask = Ask(*parts)
            if ask.name == "solve":
                return Operator("least", [ask.arguments[1]])
            return Operator(
                ask.name, ask.arguments, dict.fromkeys([*(ask.bar.given if ask.bar else ()), *self.page.data])
            )

        return rewrite(expression, rule)

    def _tell_divergence(self, stage: Stage) -> None:
        ask, terms = split(stage.query)[0], []
        for each in comparisons(stage.posterior, ask.arguments):
            tell_law(self._story(each.old), retyped(each.new, each.old)(each.quantity))
            self._gather()
            tell_law(story := self._story(each.new), each.quantity)
            terms.append(self._tell_term(story, each))
            self._gather()
        if len(terms) > 1 or terms[0] != bare(stage.answer)[0]:
            page, (value, needs) = self._story(stage.posterior).page, bare(stage.answer)
            node = page.operator("KL", *ask.arguments)
            sentence = "By the chain rule, add these up, each averaged over what it is given:"
            page.add("Chain rule", [sentence], Equation.of(node, value), against={node: value}, conditions=needs)
            self._gather()

    def _tell_term(self, story: Narrative, each: Comparison) -> Basic:
        page, x = story.page, story.labelled(each.quantity)
        value, needs = bare(each.new.simplified(each.new.scope.facts.refine(kl(*each.laws, is_dominated=True))))
        node, sides, against = page.operator("KL", x), [], dict[Basic, Basic]()
        law, old = (law.under(()) for law in each.laws)
        if not is_matrix(x) and page.is_variable(x) and (law.continuous or law.on_integers):
            new, earlier = page.pdf([x]), Pdf("pi", [x], self.stories[each.old].page.data)
            ends = (law.support.lower, law.support.upper)
            sides = [total(Factors(new, log(Ratio(new, earlier), evaluate=False)), x, *ends)]
            against = {new: density_of(law, x), earlier: density_of(old, x)}
        sentence = ["Average the logarithm of the ratio of the two densities of ", x, " over the new one:"]
        line = Equation.of(node, *sides, value, plates=each.plates)
        against[node] = sides[0] if sides else value
        page.add("Divergence", sentence, line, against=against, conditions=needs, is_numerical=True)
        return value

    def _tell_search(self, stage: Stage) -> None:
        page, (condition, n), value = self.page, stage.call.arguments, bare(stage.answer)[0]
        node, solved = self._written(stage.call), stage.query
        lines = [Equation.of(node, value)]
        if isinstance(solved, Relational):
            sides = (
                replace(formula(side), {n: node})
                for side in (solved.args[::-1] if ">" in solved.rel_op else solved.args)
            )
            lines.append(Equation.of(*sides, relation="=" if solved.rel_op == "==" else "≤"))
        page.widen(fixed=self.nested.posterior.values)
        page.heading("Solving for ", n)
        kind = "whole " * bool(n.is_integer)
        sentence = [f"Find the least {kind}", n, " at which ", self._written(condition), ":"]
        page.add("The least value", sentence, *lines, against={node: value}, is_numerical=True)
