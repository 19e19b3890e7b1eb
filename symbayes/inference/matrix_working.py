"""The algebra between a vector's or matrix's kernel and its law, told as steps."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import count

from sympy import Add, Basic, Expr, Identity, MatrixExpr, MatrixSymbol, S

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Completed, Square, normalised, terms
from symbayes.calculus.matrices.links import MatrixLink
from symbayes.calculus.nodes import relation
from symbayes.calculus.steps import Check, Equation, Name, Step, Terms
from symbayes.families import Dirichlet, Distribution, MvNormal, MvStudentT
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special import DefiniteSymbol, MatrixSum, replace
from symbayes.special.matrices import as_scalar, chain, det, difference, inverse, quadratic, total, trace, transpose


def matrix_steps(
    link: MatrixLink, observed: frozenset[Basic], taken: Collection[str], check: Check
) -> tuple[list[Step], Distribution]:
    """Steps whose equations are all plain identities, and the link's law in the short names that they bring in."""
    return _Telling(link, observed, taken, check).told()


@dataclass(frozen=True)
class _Telling:
    link: MatrixLink
    observed: frozenset[Basic]
    taken: Collection[str]
    check: Check

    @property
    def node(self) -> MatrixExpr:
        return self.link.unknown.node

    def told(self) -> tuple[list[Step], Distribution]:
        found, law = self.link.found, self.link.law
        if found is None or (found.read is None and not isinstance(law, Dirichlet)):
            return [], law
        if isinstance(law, Dirichlet):
            return self._counted(law)
        read = replace(found.read, {self.link.variable: self.node})
        if isinstance(law, OfDefinite):
            return self._traced(read, law)
        return self._outer(read, law) if found.square is None else self._completed(read, found.square, law)

    def name(self, letter: str, value: MatrixExpr) -> Name:
        stem = f"{letter}_{self.link.unknown.symbol.name}"
        text = next(text for k in count() if (text := stem + str(k or "")) not in self.taken)
        kind = MatrixSymbol if value.shape[1] == 1 else DefiniteSymbol
        return Name(kind(text, *value.shape), value, self.link.unknown.plates)

    def step(self, title: str, sentence: tuple, *runs: tuple, **rest: tuple) -> Step:
        equations = tuple(Equation.of(*run, plates=self.link.unknown.plates) for run in runs)
        return Step(title, sentence, equations, brief=True, check=self.check if equations else None, **rest)

    def _completed(self, read: Expr, done: Completed, law: Distribution) -> tuple[list[Step], Distribution]:
        node, form = self.node, done.form
        assert form is not None
        centre, spread = self.name("m", done.centre), self.name("V", done.covariance)
        squares = [quadratic(square.gap(node), square.weight) for square in form.squares]
        free_part = Add(*(normalised(quadratic(s.target, s.weight)) for s in form.squares), form.constant)
        powers = [quadratic(node, done.precision), -2 * as_scalar(chain(transpose(node), done.pull)), free_part]
        square = quadratic(difference(node, centre.symbol), inverse(spread.symbol))
        # Sums over a plate split at the sample mean, or stack into one matrix, before anything is multiplied out.
        is_gathered = not form.pulls and normalised(Add(*squares, form.constant)) != normalised(read)
        gathered = [_terms(*squares, form.constant)] if is_gathered else []
        sentence = ("Gather the terms in ", node, " into one quadratic form:")
        run = (read, *gathered, _terms(*powers), _terms(square, done.rest))
        steps = [self.step("Complete the square", sentence, run, where=(spread, centre))]
        if len(form.squares) == 2 and not form.pulls and done.doubtful is None:
            steps += self._other_form(form.squares, centre, spread)
        if isinstance(law, MvStudentT):
            shape = chain(done.rest / law.args[0], spread.symbol)
            return steps, MvStudentT.of(df=law.args[0], loc=centre.symbol, shape=shape)
        is_tied = law != MvNormal.of(mean=done.centre, cov=done.covariance)
        return steps, law if is_tied else MvNormal.of(mean=centre.symbol, cov=spread.symbol)

    def _other_form(self, squares: list[Square], centre: Name, spread: Name) -> list[Step]:
        """The same mean and covariance, with the sum of covariances inverted in place of the sum of precisions."""
        prior, data = sorted(
            squares, key=lambda s: (not isinstance(s.design, Identity), mentions(s.target, self.observed))
        )
        scale, word = terms(data.weight).bracketed()
        may_be_singular = len(word) > 1 or any(isinstance(atom, MatrixSum) for atom in word)
        if not isinstance(prior.design, Identity) or may_be_singular or len(terms(spread.value).words) > 1:
            return []
        before, noise = (normalised(inverse(square.weight)) for square in (prior, data))
        design, surprise = data.design, data.gap(prior.target)
        gap = inverse(total(chain(design, before, transpose(design)), noise))
        precisions = inverse(total(prior.weight, data.precision))
        if isinstance(design, Identity):
            sentence = "One inverse is enough, and the mean is the datum shrunk towards the prior mean:"
            spreads = [chain(before, gap, noise), difference(noise, chain(noise, gap, noise))]
            weighted = total(chain(noise, gap, prior.target), chain(before, gap, data.target))
            centres = [weighted, difference(data.target, chain(noise, gap, surprise))]
        else:
            sentence = "By Woodbury's identity, the prior mean moves by a gain times the surprise in the data:"
            gain = chain(before, transpose(design), gap)
            spreads = [difference(before, chain(gain, design, before))]
            centres = [total(prior.target, chain(gain, surprise))]
        runs = (
            (spread.symbol, precisions, *spreads),
            (centre.symbol, chain(spread.symbol, total(prior.pull, data.pull)), *centres),
        )
        needs = () if self.link.scope.facts.positive(scale) else (relation(scale, ">"),)
        return [self.step("The other form", (sentence,), *runs, conditions=needs)]

    def _outer(self, read: Expr, law: Distribution) -> tuple[list[Step], Distribution]:
        df, location, shape = law.args
        centre, spread = self.name("m", location), self.name("V", shape)
        distance = quadratic(difference(self.node, centre.symbol), inverse(spread.symbol))
        sentence = ("Complete the square inside the determinant, and take out the term of rank one:",)
        run = read, det(replace(read.matrix, {self.node: centre.symbol})) * (1 + distance / df)
        step = self.step("Complete the square", sentence, run, where=(spread, centre))
        return [step], MvStudentT.of(df=df, loc=centre.symbol, shape=spread.symbol)

    def _traced(self, read: Expr, law: OfDefinite) -> tuple[list[Step], Distribution]:
        is_direct = law.direction == 1
        scatter = self.name("S", normalised(inverse(law.scale)) if is_direct else law.scale)
        whole = trace(chain(scatter.symbol, self.node if is_direct else inverse(self.node)))
        sentence = ("A quadratic form is a trace, so the terms in ", self.node, " gather into one:")
        step = self.step("Write the exponent as a trace", sentence, (read, whole), where=(scatter,))
        return [step], law.of(df=law.df, scale=inverse(scatter.symbol) if is_direct else scatter.symbol)

    def _counted(self, law: Dirichlet) -> tuple[list[Step], Distribution]:
        weights = self.name("alpha", law.weights)
        sentence = (
            "The power of each entry of ",
            self.node,
            " is one less than the matching entry of ",
            weights.symbol,
            ".",
        )
        return [self.step("Add up the powers", sentence, where=(weights,))], Dirichlet.of(alpha=weights.symbol)


def _terms(*parts: Expr) -> Expr:
    kept = [part for part in parts if part is not S.Zero]
    return Terms(*kept) if len(kept) > 1 else Add(*kept)
