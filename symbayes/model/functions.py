"""The functions of the notation, and what people write in their place."""

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Basic, Expr, S

from symbayes.errors import ModelError
from symbayes.families import FAMILIES
from symbayes.model.limits import moderate
from symbayes.model.outline import suggestion
from symbayes.special import (
    Phi,
    PhiInverse,
    arrays,
    beta,
    binomial,
    ceiling,
    factorial,
    floor,
    gamma,
    matrices,
    polygamma,
    power,
    rebuild,
)
from symbayes.special import functions as special_functions
from symbayes.special.arithmetic import exp
from symbayes.special.base import Special
from symbayes.special.held import extremum
from symbayes.special.matrix_nodes import MultiGamma, Unit

MOST_COMPARED = 10


def extreme_of(kind: type[Expr], *values: Expr) -> Expr:
    if sum(len(value.args) if isinstance(value, kind) else 1 for value in values) > MOST_COMPARED:
        raise ModelError(f"max and min take at most {MOST_COMPARED} values; for more, use a sequence: max(x)")
    return extremum(kind, *values)


def _of_moderate(function: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *arguments: function(*map(moderate, arguments))


# Each function with the numbers of arguments that it takes.
SCALAR_FUNCTIONS: dict[str, tuple[Callable[..., Basic], tuple[int, ...]]] = {
    "exp": (_of_moderate(exp), (1,)),
    "log": (sympy.log, (1,)),
    "sqrt": (lambda x: power(x, S.Half), (1,)),
    "abs": (sympy.Abs, (1,)),
    "sin": (_of_moderate(sympy.sin), (1,)),
    "cos": (_of_moderate(sympy.cos), (1,)),
    "atan": (sympy.atan, (1,)),
    "gamma": (_of_moderate(gamma), (1,)),
    "factorial": (_of_moderate(factorial), (1,)),
    "binomial": (_of_moderate(binomial), (2,)),
    "erf": (_of_moderate(sympy.erf), (1,)),
    "Phi": (_of_moderate(Phi), (1,)),
    "logit": (lambda p: sympy.log(p / (1 - p)), (1,)),
    "expit": (lambda z: 1 / (1 + exp(moderate(-z))), (1,)),
    "log1p": (lambda x: sympy.log(1 + x), (1,)),
    "expm1": (_of_moderate(lambda x: exp(x) - 1), (1,)),
    "lgamma": (_of_moderate(lambda x: rebuild(sympy.loggamma(S.Half, evaluate=False), (x,))), (1,)),
    "digamma": (_of_moderate(lambda x: polygamma(0, x)), (1,)),
    "trigamma": (_of_moderate(lambda x: polygamma(1, x)), (1,)),
    "beta": (_of_moderate(beta), (2,)),
    "erfc": (_of_moderate(lambda x: 2 * Phi(-sympy.sqrt(2) * x)), (1,)),
    "probit": (PhiInverse, (1,)),
    "floor": (floor, (1,)),
    "ceiling": (ceiling, (1,)),
    "atan2": (lambda y, x: sympy.atan2(y, x, evaluate=bool(y.is_Number and x.is_Number)), (2,)),
    **{name: (_of_moderate(getattr(sympy, name)), (1,)) for name in ("tan", "sinh", "cosh", "tanh")},
    **{name: (getattr(sympy, name), (1,)) for name in ("asin", "acos", "asinh", "acosh", "atanh", "sign")},
    "I": (matrices.identity, (1,)),
    "ones": (matrices.filled, (1, 2)),
    "zeros": (matrices.zeros, (1, 2)),
}
# Those that answers are printed with, so that the text of an answer can be read back.
SCALAR_FUNCTIONS |= {
    kind.__name__: (_of_moderate(kind), tuple(map(int, kind.nargs)))
    for kind in (*vars(special_functions).values(), MultiGamma)
    if isinstance(kind, type) and issubclass(kind, Special) and kind.nargs.is_FiniteSet
} | {
    "loggamma": SCALAR_FUNCTIONS["lgamma"],
    "polygamma": (_of_moderate(polygamma), (2,)),
    "unit": (Unit, (2,)),
}
MATRIX_FUNCTIONS: dict[str, Callable[..., Basic]] = {
    "inv": matrices.inverse,
    "det": matrices.det,
    "trace": matrices.trace,
    "diag": matrices.diag,
    "kron": arrays.kron,
    "vec": arrays.vec,
}
REDUCTIONS = ("sum", "prod", "mean", "max", "min")

_OTHER_FUNCTIONS = {
    "log(x)": "ln Log",
    "log(x) / log(10)": "log10",
    "log(x) / log(2)": "log2",
    "lgamma(x)": "gammaln loggam",
    "gamma(x)": "Γ tgamma",
    "ceiling(x)": "ceil",
    "probit(p)": "inv_Phi qnorm",
    "atan(x)": "arctan",
    "Phi(x)": "Φ phi pnorm",
    "expit(x)": "inv_logit ilogit invlogit sigmoid logistic plogis",
    "x^y": "pow power",
    "x^2": "square",
    "binomial(n, k)": "choose comb",
    "a if condition else b": "ifelse where step",
    "inv(A)": "inverse solve",
    "trace(A)": "tr",
    "I(n)": "eye identity",
    "kron(A, B)": "kronecker",
    "X.T": "t transpose",
    "a.T @ b": "dot inprod dot_product",
}
OTHER_QUERIES = {
    "E(q)": "expectation Mean",
    "Var(q)": "variance V",
    "SD(q)": "std stdev",
    "P(event)": "Pr prob Prob",
    "pdf(q, at)": "pmf density",
    "quantile(q, p)": "ppf",
    "hpd(q, level)": "hdi",
    "mode(q)": "MAP",
}
_OTHER_FAMILIES = {
    "Normal": "n norm gaussian gauss",
    "StudentT": "t student",
    "Laplace": "doubleexponential dexp de",
    "Logistic": "logis",
    "Gumbel": "gumbelr",
    "Exponential": "exp expon",
    "Gamma": "g ga γ",
    "InverseGamma": "invgamma ig igamma",
    "ChiSquared": "chisq chisqr chi2 chisquare χ",
    "LogNormal": "lnorm lognorm",
    "Pareto": "par pa",
    "Weibull": "weib weibullmin",
    "InverseGaussian": "invgauss wald",
    "GIG": "geninvgauss",
    "NoncentralT": "nct",
    "NoncentralChiSquared": "ncx2",
    "NoncentralF": "ncf",
    "ScaledInverseChiSquared": "scaledinvchisquare",
    "SkewNormal": "skewnorm",
    "ExpModNormal": "exgaussian exponnorm emg exponentiallymodifiednormal",
    "AsymmetricLaplace": "skewdoubleexponential laplaceasymmetric",
    "JonesFaddyT": "skewstudentt jfskewt",
    "GeneralizedExtremeValue": "gev genextreme",
    "GeneralizedPareto": "gpd genpareto",
    "Frechet": "fréchet invweibull",
    "LogLogistic": "fisk",
    "Triangular": "triang",
    "LKJ": "lkjcorr",
    "Uniform": "u unif",
    "Beta": "be",
    "Bernoulli": "bern ber",
    "Binomial": "b bin binom",
    "Poisson": "pois poi po p",
    "Geometric": "geom geo ge",
    "NegativeBinomial": "negbin negbinomial nbinom nb",
    "BetaBinomial": "betabinom betabin",
    "Hypergeometric": "hyper hypergeom",
    "DiscreteUniform": "randint discreterange",
    "Categorical": "cat",
    "Point": "dirac delta δ",
    "MvNormal": "mnorm mvn multinormal multivariatenormal",
    "MvStudentT": "mt multistudentt multivariatet",
    "MatrixNormal": "mn matnormal matrixnorm",
    "MatrixT": "matrixstudentt",
    "Dirichlet": "dir dirch dirich",
    "Multinomial": "multi multinom",
    "Wishart": "wish w",
    "InverseWishart": "invwishart iw",
}
_WRITTEN_OTHERWISE = {
    "invchisquare": "ScaledInverseChiSquared(df, 1/df)",
    "inversechisquared": "ScaledInverseChiSquared(df, 1/df)",
    "paretotype2": "GeneralizedPareto(loc, scale/shape, 1/shape)",
    "betaproportion": "Beta(mean * count, (1 - mean) * count)",
    "halfnormal": "Normal(0, sd=s, lower=0)",
    "halfcauchy": "Cauchy(0, scale, lower=0)",
    "truncnorm": "Normal(mean, sd=s, lower=a, upper=b)",
}


def family_named(name: str) -> Any:
    """A family, in any letter case."""
    for known, family in FAMILIES.items():
        if known.casefold() == name.casefold():
            return family
    raise unknown_family(name)


def unknown_family(name: str) -> ModelError:
    key = name.casefold().replace("_", "").replace("-", "")
    others = {
        spelling: family
        for known, family in FAMILIES.items()
        for spelling in (known.casefold(), *_OTHER_FAMILIES.get(known, "").split())
    }
    # BUGS and R put a d before the name, which makes dexp the exponential and ddexp Laplace's law.
    family = others.get(key.removeprefix("d")) or others.get(key)
    if usage := _WRITTEN_OTHERWISE.get(key) or (family and family.usage()):
        return ModelError(f"there is no family {name}; write {usage}")
    if name in SCALAR_FUNCTIONS or name in MATRIX_FUNCTIONS or name in REDUCTIONS:
        return ModelError(f"{name} is a function, not a family; a derived quantity is written with `=`")
    hint = suggestion(name, FAMILIES) or f"; choose from {', '.join(FAMILIES)}"
    return ModelError(f"there is no family {name}{hint}")


def unknown_function(name: str, others: tuple[str, ...] = ()) -> ModelError:
    if name in FAMILIES:
        return ModelError(f"{name} is a family: it stands after `~`, as in `x ~ {FAMILIES[name].usage()}`")
    right = next((right for right, spelt in _OTHER_FUNCTIONS.items() if name in spelt.split()), None)
    hint = (
        f"; write {right}" if right else suggestion(name, [*SCALAR_FUNCTIONS, *MATRIX_FUNCTIONS, *REDUCTIONS, *others])
    )
    return ModelError(f"there is no function {name}{hint or f'; a product is written {name} * (...)'}")
