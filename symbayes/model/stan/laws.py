"""Stan's distributions, as families of the notation."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

from sympy import Expr, S, oo

from symbayes.errors import ModelError
from symbayes.model.stan.matrices import Matrices
from symbayes.model.stan.scalars import exp, expit, log
from symbayes.model.stan.tensors import Tensor, number, scalar
from symbayes.model.stan.terms import Op, between, is_op

SUFFIX = re.compile(r"(.+)_(lu?pdf|lu?pmf|cdf|lcdf|lccdf|rng)")
_POSITIVE = (
    "Exponential",
    "Gamma",
    "InverseGamma",
    "ChiSquared",
    "LogNormal",
    "Weibull",
    "Rayleigh",
    "Lomax",
    "Frechet",
    "LogLogistic",
    "ScaledInverseChiSquared",
)


def law(family: str, *arguments: Any, **named: Any) -> Expr:
    return Op(family, *arguments, *(Op(f"={name}", value) for name, value in named.items()))


def _normal(mean: Any, sd: Any) -> Expr:
    return law("Normal", mean, sd=sd)


def _negative_binomial(mean: Expr, phi: Expr) -> Expr:
    return law("NegativeBinomial", phi, phi / (mean + phi))


SCALAR: dict[str, Callable[..., Expr]] = {
    "normal": _normal,
    "std_normal": lambda: _normal(0, 1),
    "student_t": lambda nu, mu, sigma: law("StudentT", nu, mu, sigma),
    "cauchy": lambda mu, sigma: law("Cauchy", mu, sigma),
    "double_exponential": lambda mu, sigma: law("Laplace", mu, sigma),
    "logistic": lambda mu, sigma: law("Logistic", mu, sigma),
    "gumbel": lambda mu, beta: law("Gumbel", mu, beta),
    "skew_normal": lambda xi, omega, alpha: law("SkewNormal", xi, omega, alpha),
    "exp_mod_normal": lambda mu, sigma, rate: law("ExpModNormal", mu, sd=sigma, rate=rate),
    "skew_double_exponential": lambda mu, sigma, tau: law("AsymmetricLaplace", mu, sigma / 2, p=tau),
    "frechet": lambda alpha, sigma: law("Frechet", alpha, sigma),
    "loglogistic": lambda alpha, beta: law("LogLogistic", shape=beta, scale=alpha),
    "lognormal": lambda mu, sigma: law("LogNormal", mu, sd=sigma),
    "chi_square": lambda nu: law("ChiSquared", nu),
    "inv_chi_square": lambda nu: law("InverseGamma", nu / 2, S.Half),
    "scaled_inv_chi_square": lambda nu, s: law("ScaledInverseChiSquared", nu, s**2),
    "exponential": lambda beta: law("Exponential", rate=beta),
    "gamma": lambda alpha, beta: law("Gamma", alpha, rate=beta),
    "inv_gamma": lambda alpha, beta: law("InverseGamma", alpha, beta),
    "weibull": lambda alpha, sigma: law("Weibull", alpha, sigma),
    "rayleigh": lambda sigma: law("Rayleigh", sigma),
    "pareto": lambda least, alpha: law("Pareto", shape=alpha, minimum=least),
    "beta": lambda a, b: law("Beta", a, b),
    "beta_proportion": lambda mu, kappa: law("Beta", mu * kappa, (1 - mu) * kappa),
    "uniform": lambda a, b: law("Uniform", a, b),
    "bernoulli": lambda p: law("Bernoulli", p),
    "bernoulli_logit": lambda a: law("Bernoulli", expit(a)),
    "binomial": lambda n, p: law("Binomial", n, p),
    "binomial_logit": lambda n, a: law("Binomial", n, expit(a)),
    "beta_binomial": lambda n, a, b: law("BetaBinomial", n, a, b),
    "hypergeometric": lambda n, a, b: law("Hypergeometric", a + b, a, n),
    "discrete_range": lambda a, b: law("DiscreteUniform", a, b),
    "poisson": lambda rate: law("Poisson", rate),
    "poisson_log": lambda a: law("Poisson", exp(a)),
    "neg_binomial": lambda a, b: law("NegativeBinomial", a, b / (1 + b)),
    "neg_binomial_2": _negative_binomial,
    "neg_binomial_2_log": lambda eta, phi: _negative_binomial(exp(eta), phi),
    "beta_neg_binomial": lambda r, a, b: law("BetaNegativeBinomial", r, a, b),
}
# Those with no family, by the family of an increasing function of the variable, that function, and a further factor.
TRANSFORMED: dict[str, Callable[..., tuple[Expr, Expr, Expr]]] = {
    "pareto_type_2": lambda y, mu, scale, alpha: (law("Lomax", alpha, scale), y - mu, S.One),
    "wiener": lambda y, alpha, tau, beta, delta: (
        law("Wiener", alpha, tau, beta, delta),
        y,
        Op(
            "if",
            Op("==", delta, 0),
            beta,
            Op("abs", Op("expm1", -2 * delta * alpha * beta) / Op("expm1", -2 * delta * alpha)),
        ),
    ),
    "von_mises": lambda y, mu, kappa: (
        law("VonMises", 0, kappa),
        Op("atan2", Op("sin", y - mu), Op("cos", y - mu)),
        S.One,
    ),
}
# How many axes the variable has, and then each parameter.
_AXES = {
    **dict.fromkeys(("multi_normal", "multi_normal_prec", "multi_normal_cholesky"), (1, 1, 2)),
    **dict.fromkeys(("multi_student_t", "multi_student_t_cholesky"), (1, 0, 1, 2)),
    **dict.fromkeys(("dirichlet", "multinomial", "multinomial_logit", "dirichlet_multinomial"), (1, 1)),
    **dict.fromkeys(("wishart", "inv_wishart"), (2, 0, 2)),
    "lkj_corr": (2, 0),
    **dict.fromkeys(("categorical", "categorical_logit", "poisson_binomial"), (0, 1)),
    **dict.fromkeys(("ordered_logistic", "ordered_probit"), (0, 0, 1)),
}
_LINEAR = {
    "normal_id_glm": "normal",
    "bernoulli_logit_glm": "bernoulli_logit",
    "binomial_logit_glm": "binomial_logit",
    "poisson_log_glm": "poisson_log",
    "neg_binomial_2_log_glm": "neg_binomial_2_log",
    "ordered_logistic_glm": "ordered_logistic",
    "categorical_logit_glm": "categorical_logit",
}
_COUNTS = (
    "bernoulli",
    "binomial",
    "beta_binomial",
    "hyper",
    "discrete",
    "poisson",
    "neg_",
    "beta_neg",
    "categ",
    "ordered",
)
DISTRIBUTIONS = frozenset((*SCALAR, *TRANSFORMED, *_AXES, *_LINEAR))


def is_count(name: str) -> bool:
    return name.startswith(_COUNTS) or "multinomial" in name


def support_of(given: Expr) -> tuple[Expr, Expr]:
    """Of a continuous law of one number."""
    named = {part.name: part.operands[0] for part in given.operands if is_op(part, "=lower", "=upper", "=minimum")}
    ends = {"Uniform": given.operands, "Beta": (S.Zero, S.One)}.get(given.name, (-oo, oo))
    ends = (given.operands[1], oo) if given.name == "Wiener" else ends
    lower = S.Zero if given.name in _POSITIVE else named.get("=minimum", ends[0])
    return named.get("=lower", lower), named.get("=upper", ends[1])


def truncated(given: Expr, lower: Expr, upper: Expr) -> Expr:
    if given.name in ("Uniform", "DiscreteUniform"):
        first, last = given.operands
        return Op(
            given.name,
            first if lower is -oo else Op("max", first, lower),
            last if upper is oo else Op("min", last, upper),
        )
    return law(
        given.name,
        *given.operands,
        **{n: end for n, end in (("lower", lower), ("upper", upper)) if end not in (oo, -oo)},
    )


def mass(given: Expr, lower: Expr, upper: Expr) -> Expr:
    """Of a continuous law, between two ends."""
    if upper is oo:
        return S.One if lower is -oo else Op("sf", given, lower)
    return Op("cdf", given, upper) - (0 if lower is -oo else Op("cdf", given, lower))


class Laws(Matrices):
    def __init__(self) -> None:
        super().__init__()
        self.covariances: set[Expr] = set()
        """The matrices that a law needs to be positive definite."""

    def density(self, name: str, form: str, arguments: Sequence[Tensor], ends: tuple[Expr, Expr] = (-oo, oo)) -> Expr:
        """The `logpdf`, or the logarithm of the `cdf` or `sf`, summed over the members of the arguments."""
        if not arguments:
            raise ModelError(f"{name} needs a variable")
        if is_count(name) and not arguments[0].is_int:
            raise ModelError(f"{name} is a distribution of ints, not of {arguments[0]}")
        name, arguments = self._with_predictor(name, arguments[:1], arguments[1:])
        if arguments[0].flattened and name in SCALAR and not any(each.shape for each in arguments[1:]):
            table = arguments[0].flattened
            members = self.mapped(lambda y: self._one(name, form, [scalar(y), *arguments[1:]], ends), table)
        else:
            members = self._members(name, arguments, 0, lambda each: self._one(name, form, each, ends))
        return self.reduced("sum", members, written_out=False)

    def laws(self, name: str, arguments: Sequence[Tensor]) -> tuple[Tensor, tuple[Expr, ...]]:
        """The law of each member of a draw, and the shape of one member."""
        name, arguments = self._with_predictor(name, [], arguments)
        if name in ("multinomial", "multinomial_logit", "dirichlet_multinomial") and len(arguments) == 2:
            return scalar(self._law(name, arguments[:1], number(arguments[1]))), arguments[0].shape
        if name == "lkj_corr" or (name not in SCALAR and name not in _AXES):
            return scalar(self.unreadable(f"draws from {name} are not read")), ()
        members = self._members(name, arguments, 1, lambda each: self._law(name, each))
        axes = _AXES.get(name, (0,))[0]
        return members, arguments[-1].shape[-1:] * axes

    def _members(
        self, name: str, arguments: Sequence[Tensor], skipped: int, each: Callable[[list[Tensor]], Expr]
    ) -> Tensor:
        """An argument with one axis more than the law needs has a value for each member."""
        if name in _AXES:
            axes = _AXES[name][skipped:]
        else:
            axes = (0,) * (len(signature({**SCALAR, **TRANSFORMED}[name]).parameters) + (name in SCALAR) - skipped)
        if len(arguments) != len(axes):
            raise ModelError(f"{name} takes {len(axes) - 1 + skipped} parameters, not {len(arguments) - 1 + skipped}")
        spare = [len(argument.shape) - count for argument, count in zip(arguments, axes, strict=True)]
        for argument, count in zip(arguments, spare, strict=True):
            if count not in (0, 1):
                raise ModelError(f"{name} does not take {argument} here")
        sizes = [argument.shape[0] for argument, count in zip(arguments, spare, strict=True) if count]
        self.same_sizes(sizes[:-1], sizes[1:])

        def entry(*place: Expr) -> Expr:
            own = [scalar(index, True) for index in place]
            return each([self.indexed(a, own) if count else a for a, count in zip(arguments, spare, strict=True)])

        return Tensor(entry, tuple(sizes[:1]))

    def _with_predictor(
        self, name: str, variable: Sequence[Tensor], given: Sequence[Tensor]
    ) -> tuple[str, list[Tensor]]:
        """A `_glm` as the distribution of its linear predictor."""
        if name not in _LINEAR:
            return name, [*variable, *given]
        before, rest = (given[:1], given[1:]) if name == "binomial_logit_glm" else ((), given)
        if len(rest) < 3 or not (rest[0].kind and rest[0].is_flat):
            raise ModelError(f"{name} takes a matrix of predictors, and at least two more parameters")
        if name == "ordered_logistic_glm":
            return _LINEAR[name], [*variable, self.operate("*", *rest[:2]), *rest[2:]]
        design, intercept, slopes, *after = rest
        product = self.operate("*", design, slopes)
        if name == "categorical_logit_glm":
            self.same_sizes(intercept.shape, product.shape[-1:])
            mean = Tensor(lambda *place: product.entry(*place) + intercept.entry(place[-1]), product.shape, "vector")
        else:
            mean = self.operate("+", intercept, product)
        return _LINEAR[name], [*variable, *before, mean, *after]

    def _one(self, name: str, form: str, arguments: list[Tensor], ends: tuple[Expr, Expr]) -> Expr:
        variable, *given = arguments
        if name in _AXES and name != "poisson_binomial" and (form != "logpdf" or ends != (-oo, oo)):
            raise ModelError(f"{name} has no cdf")
        point = self.as_whole(variable) if variable.shape else variable.entry()
        slope = S.One
        if name.startswith("ordered_"):
            return log(self._category(name, point, *given))
        if name == "categorical_logit":
            return self.stan_log_softmax(given[0]).entry(point)
        if name in TRANSFORMED:
            if name in ("wiener", "von_mises") and (form != "logpdf" or ends != (-oo, oo)):
                return self.unreadable(f"the cdf of {name} is not read")
            values = list(map(number, given))
            found, point, slope = TRANSFORMED[name](point, *values)
            ends = tuple(end if end in (oo, -oo) else TRANSFORMED[name](end, *values)[1] for end in ends)
        else:
            total = self.reduced("sum", variable) if "multinomial" in name else None
            found = self._law(name, given, variable.shape[0] if name == "lkj_corr" else total)
            for other in given if variable.shape else ():
                self.same_sizes(other.shape, variable.shape[:1] * len(other.shape))
        found = found if ends == (-oo, oo) else truncated(found, *ends)
        return Op("logpdf", found, point) + log(slope) if form == "logpdf" else log(Op(form, found, point))

    def _category(self, name: str, label: Expr, eta: Tensor, cuts: Tensor) -> Expr:
        """The probability of a label, between the cut points on either side of it."""
        link, (count,) = "expit" if name == "ordered_logistic" else "Phi", cuts.shape
        self.require(between(1, label, count + 1), f"a label of {name} is from 1 to {count + 1}")
        above, below = (Op(link, eta.entry() - cuts.entry(k)) for k in (label - 1, label))
        first, last = Op(link, cuts.entry(S.One) - eta.entry()), Op(link, eta.entry() - cuts.entry(count))
        # Between ordered cut points the difference is not negative, which abs lets the model see.
        middle = Op("abs", above - below) if self.is_ordered(cuts) else above - below
        return Op("if", Op("==", label, 1), first, Op("if", Op(">", label, count), last, middle))

    def is_ordered(self, vector: Tensor) -> bool:
        raise NotImplementedError

    def _law(self, name: str, given: Sequence[Tensor], total: Expr | None = None) -> Expr:
        if name in SCALAR:
            return SCALAR[name](*map(number, given))
        if name == "lkj_corr":
            return law("LKJ", number(given[0]), total)
        if name.startswith("ordered_"):
            chances = Tensor(lambda k: self._category(name, k, *given), (given[1].shape[0] + 1,), "vector")
            return law("Categorical", self.as_whole(chances))
        last = self.stan_softmax(given[-1]) if name.endswith("_logit") else given[-1]
        last = self.stan_tcrossprod(last) if name.endswith("_cholesky") else last
        *others, matrix = (self.as_whole(each) if each.shape else each.entry() for each in (*given[:-1], last))
        self.covariances.add(matrix)
        if name.startswith("multi_normal"):
            return law("MvNormal", *others, **{"prec" if name.endswith("prec") else "cov": matrix})
        stem = name.removesuffix("_cholesky").removesuffix("_logit")
        family = {"multi_student_t": "MvStudentT", "inv_wishart": "InverseWishart"}.get(
            stem, stem.title().replace("_", "")
        )
        return law(family, *([] if total is None else [total]), *others, matrix)
