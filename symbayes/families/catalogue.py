"""The reference page of the families, written from their declarations.

Refresh it with `python -m symbayes.families.catalogue > docs/families.md`.
"""

import inspect

from sympy import Symbol, oo

from symbayes.families import FAMILIES, Family
from symbayes.families.parameters import Range

KINDS = (
    "Real line",
    "Positive",
    "Bounded",
    "Counts",
    "Finite",
    "Vectors, matrices",
    "Built",
    "Derived from the likelihood",
)
INTRODUCTION = """\
# Families

Each family has the same name and parameters in model text and in Python. Where a signature shows `name=`, books
disagree on the parameter, so you must name it. `|` separates the choices, and `law.parameters` holds the first.

Every univariate family also takes `lower=` and `upper=`, which truncate it. Both bounds are inclusive.

```python
import symbayes as sb

law = sb.Gamma(3, scale=2)
assert str(law) == "Gamma(shape=3, rate=1/2)"
assert law.mean() == 6
assert sb.Normal(0, sd=1, lower=0).family == "TruncatedNormal"
```

Every univariate law has `pdf`, `logpdf`, `cdf`, `sf`, `logcdf`, `logsf`, `quantile`, `isf`, `median`, `interval`,
`hpd`, `moment`, `mean`, `variance`, `sd`, `mode` and `entropy`. They return SymPy expressions.

A moment that diverges is `oo`.
An undefined moment, or a mode or HPD set that is not unique, raises `DomainError` when evaluated.

`to_scipy()` gives the frozen SciPy distribution of a law whose parameters are numbers. For a mixture, a truncation or
a transform, the density and tails are floats from SciPy's laws of the parts, and the moments and entropy are the law's
own. An undefined moment is `nan` there, as in SciPy. A law with no such parts, such as a `Density` or a `Mass`, is an
`UnsupportedError`.

## Families under other names

| Elsewhere | Here |
|---|---|
| Half normal, half Cauchy, half t | The whole law, with `lower=0` |
| Inverse chi-squared | `ScaledInverseChiSquared(df, 1/df)` |
| Pareto type 2 | `GeneralizedPareto(loc, scale/shape, 1/shape)` |
| Beta-proportion | `Beta(mean * count, (1 - mean) * count)` |
| Stan's `skew_double_exponential(mu, sigma, tau)` | `AsymmetricLaplace(mu, sigma/2, p=tau)` |
| PyMC's `ExGaussian(mu, sigma, nu)` | `ExpModNormal(mu, sd=sigma, scale=nu)` |
| PyMC's `SkewStudentT` | `JonesFaddyT` |
| SciPy's `genextreme(c)` | `GeneralizedExtremeValue(0, 1, -c)` |

## Limits

- The tails of the noncentral laws, `Rice`, `Skellam` and `SkewNormal` print as series or integrals, so `sb.code` writes
  only their densities. Their digits are proved. A series takes time in proportion to the square root of its
  noncentrality, and one above about 10¹¹ is a `PrecisionError`. At extreme arguments `NoncentralT` and `SkewNormal` use
  quadrature, which may only estimate.
- Unknown cuts of `OrderedLogistic` and `OrderedProbit` must be in order: write them as `[a, a + gap]` with a positive
  `gap`, or add `factor c[k] < c[k + 1] for k in 1..K - 2`.
- An unknown `LKJ` matrix is integrated on a [grid](quadrature.md). It has no Gibbs, variational or EM step, and no
  Laplace approximation.
"""


def page() -> str:
    """The whole of docs/families.md."""
    sections = [INTRODUCTION]
    for kind in KINDS:
        members = [family for _, family in sorted(FAMILIES.items()) if family.kind == kind]
        sections += [f"## {kind}\n", *map(_entry, members)]
    return "\n".join(sections)


def _entry(family: type[Family]) -> str:
    rules = [f"- `{'`, `'.join(each.spellings)}`: {each.domain.text}" for each in family.declared]
    if family.univariate and all(isinstance(each.domain, Range) for each in family.declared):
        law = family.of(**{each.name: Symbol(each.name) for each in family.declared})
        support = law.support
        left = "(" if support.lower_open or support.lower == -oo else "["
        right = ")" if support.upper_open or support.upper == oo else "]"
        if law.atoms() is None:
            where = f"`{left}{support.lower}, {support.upper}{right}`"
            heading = f"Mass on the integers in {where}" if law.discrete else f"Density on {where}"
            rules.append(f"- {heading}: `{str(law.density(Symbol('x'))).replace('**', '^')}`")
    summary = inspect.cleandoc(family.__doc__ or "").split("\n\n")[0]
    return "\n".join([f"### {family.family}\n", f"`{family.usage()}`\n", f"{summary}\n", *rules, ""])


if __name__ == "__main__":
    print(page(), end="")
