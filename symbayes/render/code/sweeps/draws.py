"""A draw from a law, as a formula in draws that NumPy makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import sympy
from sympy import Add, Basic, Eq, Expr, Mul, S, Tuple, sqrt

from symbayes import families
from symbayes.families import Distribution
from symbayes.families.transformed import Transformed
from symbayes.families.truncated import Truncated
from symbayes.lowering.entries import summed
from symbayes.render.code.sweeps.entries import Call, entries_of, log_size
from symbayes.render.code.sweeps.variables import Variables
from symbayes.special import Diagonal, Element, Root, Stack, cases, formula, free, replace
from symbayes.special.matrices import as_matrix, index_over, is_matrix, split


class Noise(Protocol):
    def __call__(self, call: str, *parameters: Basic, shape: Sequence[Expr] = (), at: Sequence[Expr] = ()) -> Expr:
        """One entry of a new draw. In `call`, `{size}` is the shape of the plates, or with `{full}` of the whole."""


class NoRule(Exception):
    """The law has no direct sampler."""


_CALLS = {
    "Gamma": "rng.gamma({0}, 1 / {1:3}, {size})",
    "InverseGamma": "({1:2} / rng.standard_gamma({0}, {size}))",
    "ChiSquared": "rng.chisquare({0}, {size})",
    "Beta": "rng.beta({0}, {1}, {size})",
    "BetaPrime": "({2:2} * rng.standard_gamma({0}, {size}) / rng.standard_gamma({1}, {size}))",
    "F": "rng.f({0}, {1}, {size})",
    "StudentT": "({1} + {2:2} * rng.standard_t({0}, {size}))",
    "LogNormal": "rng.lognormal({0}, np.sqrt({1}), {size})",
    "InverseGaussian": "rng.wald({0}, {1}, {size})",
    "GIG": "_gig(rng, {0}, {1}, {2}, {size})",
    "VonMises": "({0} + rng.vonmises(0, {1}, {size}))",
    "PolyaGamma": "_polya_gamma(rng, {0}, {1}, {size})",
    "Bernoulli": "rng.binomial(1, {0}, {size})",
    "Binomial": "rng.binomial(np.int_({0}), {1}, {size})",
    "BetaBinomial": "rng.binomial(np.int_({0}), rng.beta({1}, {2}, {size}))",
    "Poisson": "rng.poisson({0}, {size})",
    "NegativeBinomial": "rng.negative_binomial({0}, {1}, {size})",
    "Dirichlet": "_dirichlet(rng, {0}, {full})",
    "Multinomial": "rng.multinomial(np.int_({0}), {1}, {size})",
    "MatrixNormal": "_matrix_normal(rng, {0}, {1}, {2}, {full})",
    "VecNormal": "_vec_normal(rng, {0}, {1}, {full})",
    "Wishart": "_wishart(rng, {0}, {1}, {full})",
    "InverseWishart": "_inverse_wishart(rng, {0}, {1}, {full})",
}
_IN_SCIPY = {
    "Gamma": "stats.gamma({0}, scale=1 / {1:3})",
    "InverseGamma": "stats.invgamma({0}, scale={1})",
    "Beta": "stats.beta({0}, {1})",
    "StudentT": "stats.t({0}, {1}, {2})",
    "Poisson": "stats.poisson({0})",
    "Binomial": "stats.binom({0}, {1})",
    "NegativeBinomial": "stats.nbinom({0}, {1})",
}


def drawn(law: Distribution, places: Sequence[Expr], noise: Noise, known: Variables) -> Expr:
    """A scalar draw, or the entry at these places of a vector or matrix."""
    parameters: list[Any] = list(law.parameters.values())
    if isinstance(law, families.Normal):
        return parameters[0] + sqrt(parameters[1], evaluate=False) * noise("rng.standard_normal({size})")
    if isinstance(law, families.Point):
        return parameters[0]
    if isinstance(law, (families.MvNormal, families.MvStudentT)):
        spread = _correlated(law.spread, places[0], noise, known)
        if isinstance(law, families.MvStudentT):
            spread *= sqrt(parameters[0] / noise("rng.chisquare({0}, {size})", parameters[0]))
        return entries_of(known)(law.centre, places[0]) + spread
    if isinstance(law, (families.Categorical, families.Finite)):
        label = _label(law.parameters["probs"], noise, known)
        return label if isinstance(law, families.Categorical) else Element(parameters[0], label)
    if isinstance(law, families.Mixture):
        label = _label(Tuple(*law.weights), noise, known)
        options = [(drawn(part, places, noise, known), Eq(label, k)) for k, part in enumerate(law.components, 1)]
        return cases(*options[:-1], (options[-1][0], True))
    if isinstance(law, Transformed):
        return replace(law.forward, {law.variable: drawn(law.base, places, noise, known)})
    if isinstance(law, Truncated) and isinstance(law.base, families.Normal):
        mean, sd = parameters[0], sqrt(parameters[1], evaluate=False)
        ends = (_each_case(end, mean, sd) for end in (law.lower, law.upper))
        return mean + sd * noise("_truncated_normal(rng, {0}, {1}, {size})", *ends)
    if isinstance(law, Truncated) and law.base.family in _IN_SCIPY:
        ends_at = len(parameters) - 2
        call = f"_truncated(rng, {_IN_SCIPY[law.base.family]}, {{{ends_at}}}, {{{ends_at + 1}}}, {{size}})"
        return noise(call, *parameters)
    if law.family in _CALLS:
        shape = tuple(law.shape)[: len(places)] if places else ()  # type: ignore[attr-defined]
        return noise(_CALLS[law.family], *parameters, shape=shape, at=places)
    if not places and law.on_integers and not (law.support.upper - law.support.lower).is_infinite:
        plate = index_over(law.support.upper - law.support.lower + 1, "k")
        return (
            _label(Stack(law.density(plate.variable + law.support.lower - 1), plate), noise, known)
            + law.support.lower
            - 1
        )
    if places or not law.normalised:
        raise NoRule
    level = sympy.Dummy(positive=True)
    quantile = formula(law.quantile(level))
    if quantile.has(Root, sympy.Integral):
        raise NoRule
    return replace(quantile, {level: noise("rng.random({size})")})


def _each_case(end: Expr, mean: Expr, sd: Expr) -> Expr:
    """The end in standard units. SymPy makes NaN of some sums with an infinite term."""
    if isinstance(end, sympy.Piecewise):
        return cases(*((_each_case(value, mean, sd), condition) for value, condition in end.args))
    return end if end.is_infinite else (end - mean) / sd


def _correlated(covariance: Basic, row: Expr, noise: Noise, known: Variables) -> Expr:
    """Normal noise with this covariance. A precision is factored, and never inverted."""
    scale, parts = split(covariance)
    if len(parts) > 1:
        scale, parts = S.One, (covariance,)
    (matrix,), plate = parts, index_over(covariance.shape[0], "s")
    is_inverse = isinstance(matrix, sympy.MatPow) and matrix.exp == -1
    if isinstance(matrix.base if is_inverse else matrix, (Diagonal, sympy.Identity)):
        standard = noise("rng.standard_normal({full})", shape=[plate.upper], at=[row])
        return sqrt(entries_of(known)(covariance, row, row), evaluate=False) * standard
    if is_inverse:
        root = Element(Call("_whitener({0})", matrix.shape, matrix.base), plate.variable, row)
    else:
        root = Element(Call("np.linalg.cholesky({0})", matrix.shape, matrix), row, plate.variable)
    standard = noise("rng.standard_normal({full})", shape=[plate.upper], at=[plate.variable])
    return sqrt(scale) * summed(root * standard, plate)


def _label(probabilities: Basic, noise: Noise, known: Variables) -> Expr:
    """Drawn from the logarithms of the probabilities, without what they all share."""
    if isinstance(probabilities, (Tuple, sympy.MatrixBase)):
        shared = set.intersection(*(set(Mul.make_args(each)) for each in probabilities))
        own = (Mul(*(part for part in Mul.make_args(each) if part not in shared)) for each in probabilities)
        logs = as_matrix([log_size(each, known) for each in own])
    else:
        size = probabilities.shape[0] if is_matrix(probabilities) else known.extents(probabilities)[0]
        index = (plate := index_over(size, "k")).variable
        weight = entries_of(known)(probabilities, index) if is_matrix(probabilities) else Element(probabilities, index)
        logs = Stack(Add(*(term for term in Add.make_args(log_size(weight, known)) if index in free(term))), plate)
    return noise("_categorical(rng, {0}, {size})", logs)
