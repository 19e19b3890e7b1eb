"""Finds a built-in function of Stan by its name, and holds those that reduce a container to a number."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sympy import Mul

from symbayes.model.stan.containers import CONTAINERS, Containers, matrix_of, vector_of
from symbayes.model.stan.scalars import CONSTANTS, SCALAR, WHOLE, log, sqrt
from symbayes.model.stan.tensors import Tensor, number, scalar
from symbayes.model.stan.terms import Op, weight

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "elt_multiply": ".*", "elt_divide": "./"}
_OPERATORS |= dict.fromkeys(("mdivide_left", "mdivide_left_spd"), "\\")
_OPERATORS |= dict.fromkeys(("mdivide_right", "mdivide_right_spd"), "/")


class Functions(Containers):
    def built_in(self, name: str, count: int) -> Callable[..., Tensor] | None:
        key = name, count
        if not count and name in CONSTANTS:
            return lambda: scalar(CONSTANTS[name])
        if key in WHOLE:
            return lambda *values: self.mapped(WHOLE[key], *values, is_int=all(value.is_int for value in values))
        if key in SCALAR:
            return partial(self.mapped, SCALAR[key])
        if name in _OPERATORS:
            return partial(self.operate, _OPERATORS[name])
        if name in ("sum", "prod", "max", "min", "mean"):
            return lambda value: scalar(self.reduced(name, value), value.is_int and name != "mean")
        stem, _, container = name.partition("_")
        if stem in ("zeros", "ones", "linspaced") and container in CONTAINERS:
            return partial(self._filled, stem, CONTAINERS[container], container == "int_array")
        return getattr(self, f"stan_{name}", None)

    def stan_int_step(self, x: Tensor) -> Tensor:
        return scalar(Op(">", number(x), 0), True)

    def stan_trunc(self, x: Tensor) -> Tensor:
        return self.mapped(self.truncated, x)

    def stan_to_int(self, x: Tensor) -> Tensor:
        return self.mapped(self.truncated, x, is_int=True)

    def stan_fmod(self, x: Tensor, y: Tensor) -> Tensor:
        return self.mapped(lambda a, b: a - b * self.truncated(a / b), x, y)

    # Reductions

    def stan_variance(self, x: Tensor) -> Tensor:
        mean = self.reduced("mean", x)
        return scalar(self.reduced("sum", self.mapped(lambda e: (e - mean) ** 2, x)) / (Mul(*x.shape) - 1))

    def stan_sd(self, x: Tensor) -> Tensor:
        return self.mapped(sqrt, self.stan_variance(x))

    def stan_log_sum_exp(self, x: Tensor) -> Tensor:
        return scalar(log(self.reduced("sum", self.mapped(weight, x))))

    def stan_log_mix(self, shares: Tensor, logs: Tensor) -> Tensor:
        if len(logs.shape) == 2:
            rows = Tensor(
                lambda i: self.stan_log_mix(shares, self.indexed(logs, [scalar(i, True)])).entry(), logs.shape[:1]
            )
            return scalar(self.reduced("sum", rows, written_out=False))
        return self.stan_log_sum_exp(self.mapped(lambda p, x: log(p) + x, vector_of(shares), vector_of(logs)))

    def stan_log_softmax(self, x: Tensor) -> Tensor:
        return self.operate("-", vector_of(x), self.stan_log_sum_exp(x))

    def stan_softmax(self, x: Tensor) -> Tensor:
        return self.operate("/", self.mapped(weight, vector_of(x)), self.mapped(weight, self.stan_log_sum_exp(x)))

    def stan_cumulative_sum(self, x: Tensor) -> Tensor:
        return Tensor(lambda i: self.summed(i, x.entry), vector_of(x).shape, x.kind, x.is_int)

    def stan_dot_product(self, x: Tensor, y: Tensor) -> Tensor:
        return self.product(self.transposed(vector_of(x)), vector_of(y))

    def stan_dot_self(self, x: Tensor) -> Tensor:
        return self.stan_dot_product(x, x)

    def stan_norm1(self, x: Tensor) -> Tensor:
        return scalar(self.reduced("sum", self.mapped(partial(Op, "abs"), x)))

    def stan_norm2(self, x: Tensor) -> Tensor:
        return self.mapped(sqrt, self.stan_dot_self(x))

    def stan_squared_distance(self, x: Tensor, y: Tensor) -> Tensor:
        return scalar(
            self.reduced(
                "sum", self.mapped(lambda a, b: (a - b) ** 2, *(vector_of(v) if v.shape else v for v in (x, y)))
            )
        )

    def stan_distance(self, x: Tensor, y: Tensor) -> Tensor:
        return self.mapped(sqrt, self.stan_squared_distance(x, y))

    def stan_rows_dot_product(self, x: Tensor, y: Tensor) -> Tensor:
        both = matrix_of(self.operate(".*", x, y))
        return Tensor(lambda i: self.summed(both.shape[1], partial(both.entry, i)), both.shape[:1], "vector")

    def stan_columns_dot_product(self, x: Tensor, y: Tensor) -> Tensor:
        return self.transposed(self.stan_rows_dot_product(self.transposed(x), self.transposed(y)))

    def stan_rows_dot_self(self, x: Tensor) -> Tensor:
        return self.stan_rows_dot_product(x, x)

    def stan_columns_dot_self(self, x: Tensor) -> Tensor:
        return self.stan_columns_dot_product(x, x)
