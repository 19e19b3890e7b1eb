"""`Model`'s methods for what the likelihood alone says about priors."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from sympy import Basic, S

from symbayes.api.claims import answers
from symbayes.api.derivation import Derivation
from symbayes.api.frequentist_claims import of_information
from symbayes.api.joint import JointLaw
from symbayes.api.reading import Reader, Text
from symbayes.budget import budgeted_methods
from symbayes.check.claims import Claim
from symbayes.errors import ModelError, UnsupportedError
from symbayes.explain import objective as working
from symbayes.families import Density, Support
from symbayes.families.built import Objective
from symbayes.inference.objective.conjugate import Conjugate
from symbayes.inference.objective.information import Information
from symbayes.inference.objective.priors import KERNELS, on_allowed_values
from symbayes.inference.objective.propriety import proper_when
from symbayes.inference.objective.sampling import Likelihood, ancestors, data_of, roots
from symbayes.model import Ask
from symbayes.special import Requirement, Where, conjuncts


@budgeted_methods
class ObjectivePriors(Reader):
    """Each method ignores the priors that the model gives the parameters named. With none named, it takes them all."""

    def fisher_information(self, *parameters: Text) -> Basic:
        """I(θ) = −E[∂² log f(X | θ)/∂θ²] for all the data: an expression for one parameter, and a matrix for several.

        >>> sb.formula(sb.Model("r ~ Flat(lower=0); x ~ Poisson(r); observe x").fisher_information("r"))
        1/r
        """
        information = Information(self._likelihood(parameters))
        matrix = information.matrix
        rules = information.likelihood.requirements
        if information.block is not None:
            if information.scalars:
                raise UnsupportedError("ask for the vector's information and the scalars' apart; they are orthogonal")
            return self.bound(Where(information.block, *rules))
        guarded = matrix.applyfunc(lambda entry: self.bound(Where(entry, *rules)))
        return guarded[0, 0] if matrix.rows == 1 else guarded

    def jeffreys_prior(self, *parameters: Text) -> Density:
        """π(θ) ∝ √det I(θ) for the Fisher information I, on the values that the likelihood allows (Jeffreys, 1946).

        >>> sb.Model("r ~ Flat(lower=0); x ~ Poisson(r); observe x").jeffreys_prior("r").kernel
        1/sqrt(r)
        """
        return self._prior("jeffreys", parameters)

    def reference_prior(self, *parameters: Text) -> Density:
        """The reference prior of Berger and Bernardo (1992). Name the parameter of most interest first.

        With hⱼ the information on θⱼ given those before it, it is ∏ fⱼ(θⱼ), where each √hⱼ is fⱼ(θⱼ) times a function
        of the other parameters. It is refused where the information does not factorise so.

        >>> model = sb.Model("m ~ Flat(); s ~ Flat(lower=0); x ~ Normal(m, sd=s); observe x")
        >>> model.reference_prior("m", "s").kernel
        Piecewise((1/s, s > 0), (0, True))
        """
        return self._prior("reference", parameters)

    def right_haar_prior(self, *parameters: Text) -> Density:
        """π(μ, σ) ∝ 1/σ for the locations μ and the scale σ of the data, carried over to the model's own parameters.

        >>> sb.Model("t ~ Flat(lower=0); x ~ Uniform(0, t); observe x").right_haar_prior("t").kernel
        1/t
        """
        return self._prior("right_haar", parameters)

    def conjugate_prior(self, *parameters: Text) -> Any:
        """The natural conjugate family, with new symbols as its parameters: a named law, a joint law or a `Density`.

        It is the likelihood's kernel, with free constants for the statistics (Raiffa and Schlaifer, 1961).

        >>> sb.Model("r ~ Flat(lower=0); x ~ Poisson(r); observe x").conjugate_prior("r").family
        'Gamma'
        """
        laws = Conjugate(self._likelihood(parameters)).laws()
        laws = {node: law.map(self.bound) for node, law in laws.items()}
        return JointLaw(laws) if len(laws) > 1 else next(iter(laws.values()))

    def proper_when(self) -> Basic:
        """The condition on the constants and the data under which the posterior is proper: ∫ f(x | θ) π(θ) dθ < ∞.

        >>> sb.Model("r ~ Density(1 / r, lower=0); x ~ Poisson(r); observe x").proper_when()
        x > 0
        """
        return self.bound(proper_when(self.inference))

    def derive_information(self, *parameters: Text) -> Derivation:
        """The working of `fisher_information`.

        >>> sb.Model("r ~ Flat(lower=0); x ~ Poisson(r); observe x").derive_information("r").title
        'Fisher information'
        """
        steps = working.information_steps(Information(self._likelihood(parameters)))
        return Derivation("Fisher information", steps, partial(of_information, self, parameters))

    def derive_prior(self, kind: str, *parameters: Text) -> Derivation:
        """The working of the "jeffreys", "reference", "right_haar" or "conjugate" prior.

        >>> sb.Model("r ~ Flat(lower=0); x ~ Poisson(r); observe x").derive_prior("jeffreys", "r").title
        "Jeffreys' prior"
        """
        if kind not in working.PRIORS:
            raise ModelError(f"the kind of prior is one of {', '.join(working.PRIORS)}, not {kind!r}")
        title, steps = working.PRIORS[kind]

        def claims() -> Iterator[Claim | str]:
            yield from of_information(self, parameters) if kind in ("jeffreys", "reference") else ()
            yield "the prior itself, apart from the steps that lead to it"

        return Derivation(title, steps(self._likelihood(parameters)), claims)

    def derive_propriety(self) -> Derivation:
        """The working of `proper_when`.

        >>> sb.Model("r ~ Density(1 / r, lower=0); x ~ Poisson(r); observe x").derive_propriety().title
        'When the posterior is proper'
        """

        def mass(model: Any) -> Basic:
            tests = conjuncts(model.proper_when())
            return Where(S.One, *(Requirement(test, "holds", error="ImproperPosteriorError") for test in tests))

        steps = working.propriety_steps(self.inference)
        return Derivation("When the posterior is proper", steps, answers(self, (Ask("P", S.true), mass)))

    def _prior(self, kind: str, parameters: tuple[Text, ...]) -> Density:
        likelihood = self._likelihood(parameters)
        own = [
            d.law for d in likelihood.model.draws if d.nodes == likelihood.parameters and isinstance(d.law, Objective)
        ]
        kernel = KERNELS[kind](Information(likelihood))
        law = on_allowed_values(kernel, likelihood, own[0].support if own else Support())
        return Density.of(**law.parameters).map(self.bound)

    def _likelihood(self, parameters: tuple[Text, ...]) -> Likelihood:
        graph = self.graph
        unknown = ancestors(graph, data_of(graph)) - data_of(graph)
        draws = [draw for draw in graph.draws if unknown.intersection(draw.symbols)]
        first = [node for draw in draws if roots(graph).issuperset(draw.symbols) for node in draw.nodes]
        nodes = tuple(map(self.quantity, parameters)) or tuple(first)
        if not nodes or len(set(nodes)) < len(nodes) or not {*nodes} <= {n for draw in draws for n in draw.nodes}:
            listed = ", ".join(sorted(map(str, unknown))) or "none"
            raise ModelError(f"the parameters are distinct unknowns that the data depend on; the model has {listed}")
        return Likelihood(graph, nodes, self.values)
