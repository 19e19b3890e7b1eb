"""The variables of a PyMC model as statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations
from string import Formatter
from typing import Any

import numpy as np
from pymc import Model
from pymc.distributions.transforms import _default_transform

from symbayes.errors import ModelError, UnsupportedError
from symbayes.model.pymc.ordinal import ordinal_of
from symbayes.model.pymc.tensors import Indices, Tensor, Tensors, indexed, kind_of

# In PyTensor's order of parameters. A `v` marks one that is a vector, an `m` a covariance matrix, and a `b` a bound.
_LAWS = {
    "NormalRV": "Normal({0}, sd={1})",
    "HalfNormalRV": "Normal({0}, sd={1}, lower={0})",
    "TruncatedNormalRV": "Normal({0}, sd={1}, lower={2:b}, upper={3:b})",
    "UniformRV": "Uniform({0:b}, {1:b})",
    "FlatRV": "Flat()",
    "HalfFlatRV": "Flat(lower=0)",
    "BetaRV": "Beta({0}, {1})",
    "ExponentialRV": "Exponential(scale={0})",
    "LaplaceRV": "Laplace({0}, {1})",
    "LogNormalRV": "LogNormal({0}, sd={1})",
    "StudentTRV": "StudentT({0}, {1}, {2})",
    "HalfStudentTRV": "StudentT({0}, 0, {1}, lower=0)",
    "ParetoRV": "Pareto(shape={0}, minimum={1:b})",
    "CauchyRV": "Cauchy({0}, {1})",
    "HalfCauchyRV": "Cauchy(0, {0}, lower=0)",
    "GammaRV": "Gamma({0}, scale={1})",
    "InvGammaRV": "InverseGamma({0}, {1})",
    "WeibullBetaRV": "Weibull({0}, {1})",
    "WaldRV": "InverseGaussian({0}, {1})",
    "GumbelRV": "Gumbel({0}, {1})",
    "LogisticRV": "Logistic({0}, {1})",
    "KumaraswamyRV": "Kumaraswamy({0}, {1})",
    "AsymmetricLaplaceRV": "AsymmetricLaplace({2}, ({1}) / (({0}) * (1 + ({1})^2)), p=({1})^2 / (1 + ({1})^2))",
    "SkewStudentTRV": "JonesFaddyT({0}, {1}, {2}, {3})",
    "ExGaussianRV": "ExpModNormal({0}, sd={1}, scale={2})",
    "VonMisesRV": "VonMises({0}, {1})",
    "SkewNormalRV": "SkewNormal({0}, {1}, {2})",
    "TriangularRV": "Triangular({0:b}, {1}, {2:b})",
    "RiceRV": "Rice(({0}) * ({1}), {1})",
    "LogitNormal": "LogitNormal({0}, sd={1})",
    "MoyalRV": "Moyal({0}, {1})",
    "PolyaGammaRV": "PolyaGamma({0}, {1})",
    "DiscreteWeibullRV": "DiscreteWeibull({0}, {1})",
    "BernoulliRV": "Bernoulli({0})",
    "BinomialRV": "Binomial({0}, {1})",
    "BetaBinomialRV": "BetaBinomial({0}, {1}, {2})",
    "PoissonRV": "Poisson({0})",
    "NegBinomialRV": "NegativeBinomial({0}, {1})",
    "GeometricRV": "Geometric({0})",
    "HyperGeometricRV": "Hypergeometric({0} + {1}, {0}, {2})",
    "DiscreteUniformRV": "DiscreteUniform({0}, {1})",
    "CategoricalRV": "Categorical({0:v})",
    "DiracDeltaRV": "Point({0:b})",
    "DirichletRV": "Dirichlet({0:v})",
    "MultinomialRV": "Multinomial({0}, {1:v})",
    "DirichletMultinomialRV": "DirichletMultinomial({0}, {1:v})",
    "MvNormalRV": "MvNormal({0:v}, cov={1:m})",
    "MvStudentTRV": "MvStudentT({0}, {1:v}, {2:m})",
}
# What is added to PyMC's value to give that of our family.
_SHIFTS = {"CategoricalRV": 1, "GeometricRV": -1}


def translated(model: Any) -> tuple[str, dict[str, Any]]:
    """The model's text, and the values of its data."""
    if not isinstance(model, Model):
        raise ModelError(f"expected a pymc.Model, not a {type(model).__name__}")
    reader, lines = Reader(model), list[str]()
    groups = (
        (model.basic_RVs, reader.variable),
        (model.deterministics, reader.definition),
        (model.potentials, reader.factor),
    )
    for tensors, statements in groups:
        for tensor in tensors:
            try:
                lines += statements(tensor)
            except UnsupportedError as error:
                raise UnsupportedError(f"cannot read {tensor.name} from PyMC: {error}") from None
    return "\n".join([*dict.fromkeys(reader.declarations), *lines]) + "\n", reader.values


class Reader(Tensors):
    def __init__(self, model: Model) -> None:
        super().__init__([*model.basic_RVs, *model.deterministics])
        self.model = model

    def _loops(self, shape: Sequence[int]) -> tuple[list[str], str]:
        self.in_use.clear()
        indices = self.indices(len(shape))
        ranges = ", ".join(f"{index} in 1..{size}" for index, size in zip(indices, shape, strict=True))
        return indices, f" for {ranges}" * bool(shape)

    def definition(self, tensor: Tensor) -> Iterator[str]:
        at, loops = self._loops(self.shape(tensor))
        yield f"{indexed(self.names[tensor], at)} = {self.formula(tensor, at)}{loops}"

    def factor(self, tensor: Tensor) -> Iterator[str]:
        at, loops = self._loops(self.shape(tensor))
        yield f"factor exp({self.at(tensor, at)}){loops}"

    def variable(self, tensor: Tensor) -> Iterator[str]:
        name, kind, shape = self.names[tensor], kind_of(tensor), self.shape(tensor)
        at, loops = self._loops(shape[: len(shape) - tensor.owner.op.ndim_supp])
        is_observed = tensor in self.model.observed_RVs
        if is_observed:
            self.values[name] = np.asarray(self.example(self.model.rvs_to_values[tensor]))
        if kind == "CensoredRV":
            base, lower, upper = tensor.owner.inputs[:3]
            whole = indexed(self.fresh(f"{name}_uncensored"), at)
            yield f"{whole} ~ {self.law(base, at)}{loops}"
            for word, end in (("max", lower), ("min", upper)):
                whole = (
                    whole
                    if "inf" in (text := self._bound(end, at)).strip("(-)").split()
                    else f"{word}({whole}, {text})"
                )
            yield f"{indexed(name, at)} = {whole}{loops}"
        elif kind == "LKJCorrRV" and len(shape) == 1 and not is_observed:
            size, eta = tensor.owner.op.dist_params(tensor.owner)
            matrix, rows = self.fresh(f"{name}_matrix"), int(self.example(size))
            yield f"{matrix} ~ LKJ({self.at(eta, [])}, {rows})"
            yield f"{name} = [{', '.join(f'{matrix}[{i}, {j}]' for i, j in combinations(range(1, rows + 1), 2))}]"
        elif shift := _SHIFTS.get(kind):
            own = self.fresh(f"{name}_label" if shift > 0 else f"{name}_failures")
            yield f"{indexed(own, at)} ~ {self._family(tensor, at)}{loops}"
            yield f"{indexed(name, at)} = {indexed(own, at)} {'-' if shift > 0 else '+'} 1{loops}"
            if is_observed:
                self.values[own], name = self.values.pop(name) + shift, own
        else:
            yield f"{indexed(name, at)} ~ {self.law(tensor, at)}{loops}"
        yield from [f"observe {name}"] if is_observed else self._order(tensor)

    def _order(self, tensor: Tensor) -> Iterator[str]:
        """A transform that is not the law's own also restricts the variable."""
        transform = self.model.rvs_to_transforms.get(tensor)
        for part in getattr(transform, "transform_list", [transform]):
            if type(part).__name__ == "Ordered":
                *outer, size = self.shape(tensor)
                (at, loops), name = self._loops([*outer, size - 1]), self.names[tensor]
                sign = "<" if getattr(part, "ascending", True) else ">"
                yield f"factor {indexed(name, at)} {sign} {indexed(name, [*at[:-1], at[-1] + ' + 1'])}{loops}"
                if getattr(part, "positive", False):
                    at, loops = self._loops(self.shape(tensor))
                    yield f"factor {indexed(name, at)} > 0{loops}"
            elif part is not None and not _is_default(part, tensor):
                raise UnsupportedError(f"there is no rule for its transform, {type(part).__name__}")

    def law(self, tensor: Tensor, at: Indices) -> str:
        kind, node = kind_of(tensor), tensor.owner
        if kind == "TruncatedRV":
            *inputs, lower, upper = node.inputs
            base = self.law(node.op.base_rv_op.make_node(*inputs).default_output(), at)
            if "lower=" in base:
                raise UnsupportedError("it truncates a law that is truncated already")
            return f"{base[:-1]}, lower={self._bound(lower, at)}, upper={self._bound(upper, at)})"
        if kind in ("MixtureRV", "MarginalMixtureRV", "_HurdleRV"):
            _, weights, *parts = node.inputs
            numbers = [str(k + 1) for k in range(self.shape(weights)[-1])]
            laws = (
                [self.law(part, at) for part in parts] if parts[1:] else [self.law(parts[0], [*at, k]) for k in numbers]
            )
            return f"Mixture([{', '.join(self.at(weights, [*at, k]) for k in numbers)}], [{', '.join(laws)}])"
        if kind in _SHIFTS:
            raise UnsupportedError(f"there is no rule for {kind.removesuffix('RV')} inside another law")
        return self._family(tensor, at)

    def _family(self, tensor: Tensor, at: Indices) -> str:
        if (template := _LAWS.get(kind_of(tensor))) is None:
            raise UnsupportedError(f"there is no family for {kind_of(tensor).removesuffix('RV')}")
        parameters = tensor.owner.op.dist_params(tensor.owner)
        if kind_of(tensor) == "WaldRV" and self.at(parameters[2], at) != "0":
            raise UnsupportedError("there is no family for a shifted Wald")
        if kind_of(tensor) == "CategoricalRV" and (ordinal := ordinal_of(_unpadded(parameters[0]))):
            family, eta, cuts, scale = ordinal
            per = "" if scale is None or (text := self.at(scale, at)) == "1" else f" / {text}"
            entries = (self.at(cuts, [*at, str(k + 1)]) + per for k in range(self.shape(cuts)[-1]))
            return f"{family}({self.at(eta, at)}{per}, [{', '.join(entries)}])"
        writers: dict[Any, Any] = {"": self.at, "b": self._bound, "v": self._vector, "m": self._covariance}
        return "".join(
            text + (writers[form](parameters[int(place)], at) if place else "")
            for text, place, form, _ in Formatter().parse(template)
        )

    def _bound(self, tensor: Tensor, at: Indices) -> str:
        """Data are floats, and may equal it. So it stays a float, where that differs from its decimal."""
        text, values = self.at(tensor, at), np.unique(self.example(tensor))
        if self.is_random(tensor) or values.size > 1 or Decimal(values.item()) == Decimal(repr(values.item())):
            return text
        return self.data(values.reshape(()), "bound")

    def _vector(self, tensor: Tensor, at: Indices) -> str:
        source, size = _unpadded(tensor), self.shape(tensor)[-1]
        if source in self.model.basic_RVs and source.ndim == source.owner.op.ndim_supp == 1:
            return self.names[source]
        if size <= 10:
            return f"[{', '.join(self.at(tensor, [*at, str(k + 1)]) for k in range(size))}]"
        (k,) = self.indices(1)
        return f"[{self.at(tensor, [*at, k])} for {k} in 1..{size}]"

    def _covariance(self, tensor: Tensor, at: Indices) -> str:
        """Sums and multiples stay as they are, so that they are seen to be positive definite."""
        tensor = _unpadded(tensor)
        size = self.shape(tensor)[-1]
        if not self.is_random(tensor) and tensor.ndim == 2:
            matrix = np.asarray(self.example(tensor), float)
            if (matrix == np.eye(size)).all():
                return f"I({size})"
            # An inverse in floats is symmetric only up to rounding.
            name = self.data(
                (matrix + matrix.T) / 2 if np.allclose(matrix, matrix.T, 1e-12, 0) else matrix, tensor.name or "S"
            )
            self.declarations.append(f"matrix {name}[{size}, {size}]")
            return name
        operation = type(getattr(tensor.owner.op, "scalar_op", None)).__name__
        parts = tensor.owner.inputs
        scalars = [part for part in parts if self.shape(part)[-2:] == (1, 1)] if operation in ("Add", "Mul") else []
        if (operation, len(scalars)) in (("Add", 0), ("Mul", len(parts) - 1)):
            texts = (
                self.at(part, [*at, "1", "1"]) if part in scalars else self._covariance(part, at) for part in parts
            )
            return f"({(' + ' if operation == 'Add' else ' * ').join(texts)})"
        j, k = self.indices(2)
        return f"[[{self.at(tensor, [*at, j, k])} for {k} in 1..{size}] for {j} in 1..{size}]"


def _is_default(transform: Any, tensor: Tensor) -> bool:
    """Two interval transforms are told apart by where their bounds come from."""
    default = _default_transform(tensor.owner.op, tensor)
    sources = (getattr(getattr(each, "args_fn", None), "__code__", None) for each in (transform, default))
    return type(transform) is type(default) and next(sources) == next(sources)


def _unpadded(tensor: Tensor) -> Tensor:
    """Without the axes that PyTensor puts in front for broadcasting."""
    while kind_of(tensor) == "DimShuffle" and tensor.owner.op.is_left_expand_dims:
        tensor = tensor.owner.inputs[0]
    return tensor
