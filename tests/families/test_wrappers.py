import pickle

import mpmath
import numpy as np
import pytest
import sympy
from scipy import optimize, stats
from sympy import Rational, oo

from symbayes import families as f
from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.oracle import evaluate
from symbayes.special import Phi, formula

x, w, v = sympy.symbols("x w v")
sigma = sympy.Symbol("sigma", positive=True)


def number(answer, **values):
    return np.array(evaluate(answer, values, digits=17), dtype=float)


def assert_matches(law, reference, points):
    height = reference.pmf if law.discrete else reference.pdf
    frozen = law.to_scipy() if law.normalised else reference
    for at in points:
        assert number(law.pdf(x), x=at) == pytest.approx(height(at))
        assert (frozen.pmf if law.discrete else frozen.pdf)(at) == pytest.approx(height(at))
        assert [number(law.cdf(x), x=at), frozen.cdf(at)] == pytest.approx([reference.cdf(at)] * 2)
        assert [number(law.sf(x), x=at), frozen.sf(at)] == pytest.approx([reference.sf(at)] * 2)
    assert number(law.quantile(0.3)) == pytest.approx(reference.ppf(0.3))
    assert number(law.mean()) == pytest.approx(reference.mean())
    assert number(law.variance()) == pytest.approx(reference.var())
    assert number(law.entropy()) == pytest.approx(reference.entropy())
    assert pickle.loads(pickle.dumps(law)) == law


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        (f.Normal(1, sd=2, lower=0, upper=4), stats.truncnorm(-0.5, 1.5, 1, 2)),
        (f.Exponential(rate=2, upper=3), stats.truncexpon(6, scale=0.5)),
        (f.Pareto(shape=2, minimum=0.5, upper=4), stats.truncpareto(2, 8, scale=0.5)),
        (f.Geometric(0.25, lower=1), stats.geom(0.25)),
        (f.Transformed(f.Normal(0, sd=0.5), x, sympy.exp(x), sympy.log(x), True, f.Support(0, oo)), stats.lognorm(0.5)),
        (f.Transformed(f.Gamma(4, rate=1), x, 1 / x, 1 / x, False, f.Support(0, oo)), stats.invgamma(4)),
        (f.Transformed(f.Gamma(4, rate=1), x, 2 * x - 1, (x + 1) / 2, True, f.Support(-1, oo)), stats.gamma(4, -1, 2)),
        (f.Transformed(f.Beta(2, 3), x, 3 - 4 * x, (3 - x) / 4, False, f.Support(-1, 3)), stats.beta(3, 2, -1, 4)),
        (f.Transformed(f.Binomial(5, 0.25), x, 5 - x, 5 - x, False, f.Support(0, 5)), stats.binom(5, 0.75)),
        (f.Finite([2, 0, 1, 2], [0.125, 0.25, 0.5, 0.125]), stats.binom(2, 0.5)),
        (f.Categorical([0.25, 0.5, 0.25]), stats.binom(2, 0.5, loc=1)),
        (f.Finite([0, 1, 2, 7], [0.125, 0.25, 0.125, 0.5], upper=2), stats.binom(2, 0.5)),
        (f.Mixture([0.5, 0.5], [f.Beta(1, 2), f.Beta(2, 1)]), stats.uniform()),
        (f.Mixture([0.375, 0.625], [f.Uniform(0, 1.5), f.Uniform(1.5, 4)]), stats.uniform(0, 4)),
        (f.Mixture([0.25, 0.75], [f.Point(0), f.Geometric(0.25, lower=1)]), stats.geom(0.25, loc=-1)),
        (f.Density(x**2 * sympy.exp(-x), lower=0), stats.gamma(3)),
        (f.Mass(3**x / sympy.factorial(x)), stats.poisson(3)),
        (f.Flat(lower=0, upper=4), stats.uniform(0, 4)),
    ],
    ids=lambda value: getattr(value, "family", ""),
)
def test_a_built_law_matches_its_named_twin(law, reference):
    assert_matches(law, reference, [-0.5, 0.75, 1, 2, 5])


def test_a_truncated_normal_reads_as_in_a_textbook():
    law = f.Truncated.of(f.Normal.of(mean=x, var=sigma**2), lower=0)
    assert law.normaliser == Phi(x / sigma)
    assert sympy.count_ops(formula(law.mean())) <= 23
    assert sympy.count_ops(formula(law.variance())) <= 47


@pytest.mark.parametrize(("lower", "upper"), [(-3, 4), (-0.5, 4), (-4, 0.5), (1, 3), (-3, -1), (-1, 1)])
def test_a_truncated_normals_hpd_is_its_shortest_interval(lower, upper):
    reference = stats.truncnorm(lower, upper)
    starts = np.linspace(0, 0.1, 2001)
    ends = np.array([reference.ppf(starts), reference.ppf(np.minimum(starts + 0.9, 1))])
    found = number(f.Normal(0, sd=1, lower=w, upper=v).hpd("0.9"), w=lower, v=upper)
    assert found[0] == pytest.approx(ends[:, np.argmin(ends[1] - ends[0])], abs=1e-3)


@pytest.mark.parametrize("shape", [0.5, 1, 2])
def test_a_bounded_heavy_tail_has_moments(shape):
    for law, reference in [
        (f.InverseGamma(w, 1, upper=3), stats.invgamma(shape)),
        (f.Pareto(shape=w, minimum=1, upper=3), stats.pareto(shape)),
        (f.Lomax(w, 1, upper=3), stats.lomax(shape)),
    ]:
        assert number(law.moment(2), w=shape) == pytest.approx(reference.expect(np.square, ub=3, conditional=True))


SPIKE_AND_SLAB = f.Mixture([0.5, 0.5], [f.Point(0), f.Normal(1, sd=1)])


def test_a_mixtures_quantile_crosses_a_jump():
    found = [number(SPIKE_AND_SLAB.quantile(p)) for p in (0.05, 0.3, 0.9)]
    assert found == pytest.approx([stats.norm.ppf(0.1, 1), 0, stats.norm.ppf(0.8, 1)])
    assert number(SPIKE_AND_SLAB.between(0, 0)) == 0.5
    assert [SPIKE_AND_SLAB.mean(), SPIKE_AND_SLAB.variance()] == [Rational(1, 2), Rational(3, 4)]


@pytest.mark.parametrize("query", [("pdf", 0), ("logpdf", 1), ("mode",), ("hpd", 0.5), ("entropy",)])
def test_atoms_with_a_density_have_no_heights(query):
    with pytest.raises(DomainError, match="mixes atoms"):
        getattr(SPIKE_AND_SLAB, query[0])(*query[1:])


def test_truncation_keeps_an_atom_on_its_bound():
    law, kept = f.Truncated(SPIKE_AND_SLAB, lower=0), 0.5 + 0.5 * stats.norm.sf(0, 1)
    assert number(law.cdf(0)) == pytest.approx(0.5 / kept)
    assert number(law.mean()) == pytest.approx(0.5 * stats.norm(1).expect(lb=0) / kept)


def test_a_mixtures_mode_is_its_higher_peak():
    law = f.Mixture([0.25, 0.75], [f.Normal(0, sd=1), f.Normal(3, sd=1)])
    peak = optimize.minimize_scalar(lambda t: -stats.norm.pdf(t) - 3 * stats.norm.pdf(t, 3), bounds=(2, 4)).x
    assert number(law.mode()) == pytest.approx(peak, abs=1e-4)


def test_densities_that_meet_do_not_add_there():
    law = f.Mixture([0.5, 0.5], [f.Uniform(0, 1), f.Uniform(1, 3)])
    assert [law.pdf(at) for at in (0, 1, 3)] == [Rational(1, 2), Rational(1, 4), Rational(1, 4)]


def test_signed_weights_give_a_sum_of_exponentials():
    law = f.Mixture.of(weights=[2, -1], components=[f.Exponential(rate=1), f.Exponential(rate=2)])
    assert [law.mean(), law.variance()] == [1 + Rational(1, 2), 1 + Rational(1, 4)]


def test_a_component_of_no_weight_brings_no_infinity():
    law = f.Mixture([w, 1 - w], [f.InverseGamma(v, 1), f.Exponential(rate=1)])
    assert [number(law.variance(), w=weight, v=1) for weight in (0, 0.5)] == [1, np.inf]


def test_a_reflection_turns_a_quantiles_tie_and_an_infinite_mean():
    count = f.Transformed(f.Binomial(3, 0.5), x, -x, -x, False, f.Support(-3, 0))
    assert number(count.median()) == -2
    heavy = f.Transformed(f.Lomax(w, 1), x, -x, -x, False, f.Support(-oo, 0))
    assert [number(heavy.mean(), w=1), number(heavy.mode(), w=1)] == [-np.inf, 0]
    assert number(heavy.hpd(0.5), w=1).tolist() == [[-1, 0]]


@pytest.mark.parametrize("probs", [w, sympy.MatrixSymbol("w", sympy.Symbol("K"), 1)])
def test_a_categorical_of_any_length(probs):
    law, values = f.Categorical(probs), {"w": ["0.1", "0.7", "0.2"], "K": 3}
    assert law.atoms() is None
    found = [law.pdf(2), law.cdf(2.5), law.mean(), law.quantile("0.8"), law.mode(), law.entropy()]
    expected = [0.7, 0.8, 2.1, 2, 2, stats.entropy([0.1, 0.7, 0.2])]
    assert [number(answer, **values) for answer in found] == pytest.approx(expected)
    with pytest.raises(DomainError, match="sum to 1"):
        number(law.mean(), w=[0.5, 0.25, 0.5], K=3)


def test_symbolic_values_may_coincide():
    law = f.Finite([v, 0.5, 3], ["0.3", "0.3", "0.4"])
    assert [number(law.mode(), v=at) for at in (0.5, 1)] == [0.5, 3]
    assert [number(law.median(), v=at) for at in (-1, 1, 4)] == [0.5, 1, 3]
    assert number(law.entropy(), v=0.5) == pytest.approx(stats.entropy([0.6, 0.4]))


def test_a_finite_hpd_is_runs_of_values():
    law = f.Categorical(["0.3", "0.25", "0.05", "0.35", "0.05"])
    assert number(law.hpd("0.9")).tolist() == [[1, 2], [4, 4]]
    with pytest.raises(DomainError, match="not unique"):
        number(law.hpd("0.95"))


def test_a_kernel_learns_its_variable():
    law = f.Density(sympy.exp(-w * x), lower=0)
    assert (law.variable, law.normalised) == (None, False)
    assert law.about(x).density(v) == law.about(x).about(v).kernel == sympy.exp(-w * v)
    assert f.Density(x / w).about((x, w)).density((w, v)) == w / v


def test_an_improper_law_has_no_summaries():
    with pytest.raises(ImproperPosteriorError):
        evaluate(f.Flat(lower=0).cdf(1))


def test_an_off_centre_angle_is_measured_from_minus_pi():
    law, density = f.VonMises(2, 1), lambda t: mpmath.exp(mpmath.cos(t - 2)) / (2 * mpmath.pi * mpmath.besseli(0, 1))
    expected = float(mpmath.quad(density, [-mpmath.pi, 1]))
    assert [number(law.cdf(1)), law.to_scipy().cdf(1)] == pytest.approx([expected] * 2)
    assert number(law.mean()) == pytest.approx(float(mpmath.quad(lambda t: t * density(t), [-mpmath.pi, mpmath.pi])))


def test_a_bound_in_a_gap_between_components_is_not_an_extreme():
    apart = f.Mixture(["0.5", "0.5"], [f.Uniform(0, 1), f.Uniform(2, 3)])
    assert number(f.Truncated(apart, upper="1.5").quantile(1)) == 1
    assert [number(f.Truncated(apart, lower=x).quantile(0), x=at) for at in (0.5, 1.5, 2.5)] == [0.5, 2, 2.5]


def test_a_shifted_law_with_two_peaks_keeps_them_when_truncated():
    shifted = f.Transformed(f.BetaBinomial(10, "0.5", "0.7"), x, x + 1, x - 1, True, f.Support(1, 11))
    highest = max(range(8, 12), key=stats.betabinom(10, 0.5, 0.7, loc=1).pmf)
    assert number(f.Truncated(shifted, lower=8).mode()) == highest


def test_a_mixture_of_vectors_refuses_scalar_formulas():
    law = f.Mixture(["0.5", "0.5"], [f.Dirichlet([1, 2]), f.Dirichlet([2, 1])])
    with pytest.raises(UnsupportedError):
        law.entropy()
