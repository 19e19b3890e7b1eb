"""How families and special functions are spoken of in a sentence."""

from symbayes.families import Distribution, Transformed, Truncated

INTEGRALS = {
    "exponential": "elementary",
    "power": "elementary",
    "Kummer": "Kummer's confluent hypergeometric function",
    "Gauss": "Gauss's hypergeometric function",
    "Appell": "Appell's hypergeometric function",
    "Tricomi": "Tricomi's confluent hypergeometric function",
    "parabolic cylinder": "a parabolic cylinder function",
    "Faddeeva": "given by the Faddeeva function",
    "exponential integral": "an exponential integral",
    "Hurwitz zeta": "given by the Hurwitz zeta function",
}
"""Each completes "its integral is ...", for the rule of that name."""

CONVENTIONS = {"Gamma": ", given by its shape and rate", "Exponential": ", given by its rate"}
"""Where books differ on what a parameter means."""

_COMMON_NOUNS = {
    "Normal": "normal",
    "Gamma": "gamma",
    "InverseGamma": "inverse gamma",
    "Beta": "beta",
    "BetaPrime": "beta prime",
    "StudentT": "Student t",
    "Exponential": "exponential",
    "ChiSquared": "chi-squared",
    "LogNormal": "log-normal",
    "InverseGaussian": "inverse Gaussian",
    "GIG": "generalised inverse Gaussian",
    "Uniform": "uniform",
    "VonMises": "von Mises",
    "Logistic": "logistic",
    "Categorical": "categorical",
    "Binomial": "binomial",
    "Geometric": "geometric",
    "NegativeBinomial": "negative binomial",
    "BetaBinomial": "beta-binomial",
    "BetaNegativeBinomial": "beta negative binomial",
    "Hypergeometric": "hypergeometric",
    "DiscreteUniform": "discrete uniform",
    "PolyaGamma": "Pólya-Gamma",
    "Point": "one-point",
    "Mixture": "mixture",
    "MatrixNormal": "matrix normal",
    "VecNormal": "stacked normal",
    "MatrixT": "matrix t",
    "MvNormal": "multivariate normal",
    "MvStudentT": "multivariate t",
    "Multinomial": "multinomial",
    "DirichletMultinomial": "Dirichlet-multinomial",
    "InverseWishart": "inverse Wishart",
}


def family_phrase(law: Distribution) -> str:
    """Such as "a truncated normal law"."""
    words = _adjectives(law)
    return f"{'an' if words[0] in 'aeioAEIOF' and not words.startswith('one') else 'a'} {words} law"


def _adjectives(law: Distribution) -> str:
    if isinstance(law, Truncated):
        return f"truncated {_adjectives(law.base)}"
    if isinstance(law, Transformed):
        return f"{'shifted' if law.slope == 1 else 'transformed'} {_adjectives(law.base)}"
    return _COMMON_NOUNS.get(law.family, law.family)
