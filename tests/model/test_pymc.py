"""The reader of PyMC models, against PyMC's own log density."""

import warnings

import numpy as np
import pytest

import symbayes as sb

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pm = pytest.importorskip("pymc")
    pt = pm.pytensorf.pt

X = np.array([[1, -1.5], [1, 0.2], [1, 0.7], [1, 2.1]])
Y = np.array([0.3, 1.1, 0.9, 2.6])
S = np.array([[2, 0.3], [0.3, 1]])
MODELS = {}


@pytest.fixture(autouse=True)
def without_a_compiler():
    with pm.pytensorf.pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        yield


def listed(build):
    return MODELS.setdefault(build.__name__, build)


@listed
def scalar_families():
    pm.HalfNormal("a", 2), pm.TruncatedNormal("b", 1, 2, lower=0), pm.Uniform("c", 1, 2), pm.Beta("d", 2, 3)
    pm.Exponential("f", 3), pm.Laplace("g", 1, 2), pm.LogNormal("h", 1, 2), pm.StudentT("m", nu=3, mu=1, sigma=2)
    pm.HalfStudentT("n", nu=3, sigma=2), pm.Pareto("o", 2, 3), pm.Cauchy("p", 1, 2), pm.HalfCauchy("q", 2)
    pm.Gamma("r", 2, 3), pm.InverseGamma("s", 2, 3), pm.ChiSquared("t", 3), pm.Weibull("u", 2, 3)
    pm.Wald("v", mu=2, lam=3), pm.Gumbel("w", 1, 2), pm.Logistic("x", 1, 2), pm.Gamma("y", mu=2, sigma=0.7)


@listed
def skewed_families():
    s = pm.Gamma("s", 4, 3)
    pm.Kumaraswamy("a", 2, s), pm.AsymmetricLaplace("b", b=s, kappa=s + 1, mu=1), pm.ExGaussian("c", 1, s, nu=3)
    pm.SkewStudentT("d", a=2, b=3, mu=1, sigma=s), pm.VonMises("f", 1, s), pm.SkewNormal("g", mu=1, sigma=s, alpha=-2)
    pm.Triangular("h", lower=-1, c=0.5, upper=3), pm.Rice("m", nu=2, sigma=s), pm.LogitNormal("n", 1, s)
    pm.Moyal("o", 1, s), pm.DiscreteWeibull("p", 0.8, s, observed=[0, 3])


@listed
def ordinal_regression():
    s, c = (
        pm.Gamma("s", 4, 3),
        pm.Normal("c", shape=3, transform=pm.distributions.transforms.ordered, initval=[0, 1, 2]),
    )
    pm.OrderedLogistic("a", s * Y - 1, c, observed=[0, 3, 1, 2], compute_p=False)
    pm.OrderedProbit("b", s * Y - 1, c, sigma=s, observed=[0, 3, 1, 2], compute_p=False)
    pm.OrderedLogistic("q", s, [0, 1], compute_p=False, observed=[0, 2, 1])
    pm.OrderedProbit("r", s, [0, 1], compute_p=False, observed=[0, 2, 1])


@listed
def counts():
    p = pm.Beta("p", 2, 3)
    pm.Bernoulli("a", p, observed=[0, 1]), pm.Binomial("b", [5, 7], p, observed=[2, 3])
    pm.Geometric("c", p, observed=[1, 4]), pm.BetaBinomial("d", n=5, alpha=2, beta=3 * p, observed=1)
    pm.NegativeBinomial("f", mu=2 * p, alpha=3, observed=4), pm.HyperGeometric("g", 9, 4, 3, observed=1)
    pm.DiscreteUniform("h", 1, 5, observed=2), pm.ZeroInflatedPoisson("m", psi=p, mu=2, observed=[0, 3])
    pm.Categorical("n", [p, 1 - p], observed=[0, 1, 1])


@listed
def regression_with_dimensions():
    pm.modelcontext(None).add_coords({"farm": ["north", "south"], "term": ["one", "x"]})
    farm, x = pm.Data("farm index", [0, 1, 1, -2]), pm.Data("X", X)
    tau, beta = pm.Gamma("tau", 2, 1), pm.Normal("beta", [0, 1], 3, dims="term")
    a = pm.Deterministic("in", pm.Normal("z", dims="farm") * pm.HalfNormal("k"), dims="farm")
    pm.Normal("y", a[farm] + x @ beta + beta[1] * (Y - Y.mean()) - a.mean(), tau=tau, observed=Y)


@listed
def links_and_slices():
    b = pm.Normal("b", shape=(2, 3))
    walk = pt.concatenate([[0], b[0].cumsum()])
    pm.Bernoulli("u", logit_p=walk + b.T[::-1, 1].sum(), observed=[0, 1, 1, 0])
    pm.Poisson("v", pt.exp(pt.stack([b[0, 0], b[1, 2]])), observed=[[1, 2], [0, 3]])
    pm.Categorical("w", pm.math.softmax(b, axis=-1), observed=[2, 0])
    pm.Normal("x", pt.switch(Y > 1, b.ravel()[1:5], -(b[1, 1] ** 2)), observed=Y)


@listed
def vectors():
    w, m = pm.Dirichlet("w", [1, 2, 3]), pm.MvNormal("m", mu=[0, 1], tau=S)
    pm.Multinomial("c", 4, w, observed=[[1, 1, 2], [0, 4, 0]])
    pm.MvNormal("x", mu=m, cov=pm.Exponential("v", 1) * S + np.eye(2), observed=X)
    pm.MvStudentT("t", nu=4, mu=2 * m, scale=S, observed=X[0])


@listed
def built_laws():
    w, m = (
        pm.Dirichlet("w", [1, 2]),
        pm.Normal("m", [0, 2], transform=pm.distributions.transforms.ordered, initval=[0, 2]),
    )
    pm.NormalMixture("a", w, m, sigma=[1, 2], observed=Y)
    pm.Mixture("b", w, [pm.Normal.dist(m[0]), pm.Laplace.dist(m[1], 1)], observed=0.5)
    pm.Censored("c", pm.Normal.dist(m[0]), lower=0.3, upper=2.6, observed=Y)
    pm.Truncated("d", pm.Gamma.dist(2, w[0]), lower=0.2, observed=Y)
    pm.Potential("push", -((m - 1) ** 4).sum())
    pm.Potential("more", pm.logp(pm.Normal.dist(m[1], 2), Y))


@listed
def missing_data():
    with pytest.warns(UserWarning):
        x = pm.Normal("x", pm.Normal("m"), observed=[1, np.nan, 2, np.nan])
    pm.Normal("y", 2 * x, observed=Y)


@pytest.mark.parametrize("name", MODELS)
def test_the_joint_density_is_pymcs(name):
    with pm.Model() as theirs:
        MODELS[name]()
    ours, rng = sb.Model.from_pymc(theirs), np.random.default_rng(0)
    point = {key: value + rng.normal(0, 0.3, np.shape(value)) for key, value in theirs.initial_point().items()}
    outputs = [theirs.logp(jacobian=False), *theirs.replace_rvs_by_values(theirs.free_RVs)]
    expected, *values = theirs.compile_fn(outputs, inputs=theirs.value_vars, mode="FAST_COMPILE")(point)
    names = [variable.name for variable in theirs.free_RVs]
    whole = sb.Model(f"{ours.source}observe {', '.join(names)}").given(
        ours.values | dict(zip(names, values, strict=True))
    )
    assert float(sb.evaluate(whole.query("log_evidence()"), digits=12)) == pytest.approx(expected, rel=1e-6)


def test_labels_keep_pymcs_values_and_indices_count_from_one():
    with pm.Model() as theirs:
        z, m = pm.Categorical("z", [0.25, 0.75]), pm.Normal("m", [0, 2])
        pm.Normal("y", m[z], observed=1.0)
    ours = sb.Model.from_pymc(theirs)
    assert [float(sb.evaluate(ours.query(query))) for query in ("P(z == 0)", "E(m[2])")] == [0.25, 2 - 0.75 / 2]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.AR("x", rho=[0.5], init_dist=pm.Normal.dist(), steps=3), "cannot read x .* no family"),
        (lambda: pm.Normal("x", pm.Normal.dist()), "no variable of the model"),
        (lambda: pm.Normal("x", pt.sort(pm.Normal("m", shape=2))), "no rule for Sort"),
        (lambda: pm.Normal("x", transform=pm.distributions.transforms.log), "its transform"),
    ],
)
def test_what_cannot_be_read_is_named(build, message):
    with pm.Model() as theirs:
        build()
    with pytest.raises(sb.UnsupportedError, match=message):
        sb.Model.from_pymc(theirs)


@pytest.mark.skipif(not pm.__version__.startswith("5."), reason="later versions draw a Cholesky factor")
def test_correlations_are_the_upper_triangle_by_rows():
    with pm.Model() as theirs:
        r = pm.LKJCorr("r", n=3, eta=2)
        pm.Potential("tilt", pt.log(1 + r[1]))
    ours = sb.Model.from_pymc(theirs)
    means = [float(sb.evaluate(ours.query(f"E({entry})"), digits=6)) for entry in ("r[2]", "r_matrix[1, 3]")]
    assert means == pytest.approx([1 / 6, 1 / 6], rel=1e-5)
