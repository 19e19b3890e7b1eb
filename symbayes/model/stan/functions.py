"""Stan's built-in functions, other than those of distributions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from sympy import Expr, Mul, Rational, S, oo, pi

from symbayes.errors import ModelError
from symbayes.model.stan.tensors import Algebra, Slice, Tensor, number, scalar, whole_number
from symbayes.model.stan.terms import Op, power, weight

exp, log, sqrt, expit = (partial(Op, name) for name in ("exp", "log", "sqrt", "expit"))


def _log_choose(n: Expr, k: Expr) -> Expr:
    return Op("lgamma", n + 1) - Op("lgamma", k + 1) - Op("lgamma", n - k + 1)


def _times_log(x: Expr, y: Expr) -> Expr:
    return Op("if", Op("==", x, 0), 0, x * log(y))


CONSTANTS: dict[str, Expr] = {
    "pi": pi,
    "e": exp(1),
    "sqrt2": sqrt(2),
    "log2": log(2),
    "log10": log(10),
    "positive_infinity": oo,
    "negative_infinity": -oo,
    "machine_precision": Rational(1, 2**52),
}
_SAME = "exp log sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc Phi logit expm1 lgamma"
_RENAMED = {"inv_logit": "expit", "tgamma": "gamma", "inv_Phi": "probit", "std_normal_qf": "probit", "ceil": "ceiling"}
# By their names and numbers of arguments. Each is taken entry by entry.
SCALAR: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): partial(Op, name) for name in f"{_SAME} digamma trigamma floor abs".split()},
    **{(name, 1): partial(Op, ours) for name, ours in _RENAMED.items()},
    ("fabs", 1): partial(Op, "abs"),
    ("square", 1): lambda x: x**2,
    ("cbrt", 1): lambda x: Op("sign", x) * power(Op("abs", x), Rational(1, 3)),
    ("inv", 1): lambda x: 1 / x,
    ("inv_sqrt", 1): lambda x: 1 / sqrt(x),
    ("inv_square", 1): lambda x: x**-2,
    ("exp2", 1): lambda x: power(S(2), x),
    ("log2", 1): lambda x: log(x) / log(2),
    ("log10", 1): lambda x: log(x) / log(10),
    ("log1p", 1): lambda x: log(1 + x),
    ("log1m", 1): lambda x: log(1 - x),
    ("log1p_exp", 1): lambda x: log(1 + weight(x)),
    ("log1m_exp", 1): lambda x: log(1 - weight(x)),
    ("log_inv_logit", 1): lambda x: log(expit(x)),
    ("log1m_inv_logit", 1): lambda x: log(expit(-x)),
    ("inv_cloglog", 1): lambda x: 1 - exp(-exp(x)),
    ("Phi_approx", 1): lambda x: expit(Rational("0.07056") * x**3 + Rational("1.5976") * x),
    ("step", 1): lambda x: Op(">=", x, 0),
    ("round", 1): lambda x: Op("if", Op(">=", x, 0), Op("floor", x + S.Half), Op("ceiling", x - S.Half)),
    ("pow", 2): power,
    ("fmin", 2): partial(Op, "min"),
    ("fmax", 2): partial(Op, "max"),
    ("fdim", 2): lambda x, y: Op("max", x - y, 0),
    ("hypot", 2): lambda x, y: sqrt(x**2 + y**2),
    ("atan2", 2): partial(Op, "atan2"),
    ("beta", 2): partial(Op, "beta"),
    ("lbeta", 2): lambda a, b: Op("lgamma", a) + Op("lgamma", b) - Op("lgamma", a + b),
    ("lchoose", 2): _log_choose,
    ("lmultiply", 2): _times_log,
    ("multiply_log", 2): _times_log,
    ("log_sum_exp", 2): lambda x, y: log(weight(x) + weight(y)),
    ("log_diff_exp", 2): lambda x, y: log(weight(x) - weight(y)),
    ("log_inv_logit_diff", 2): lambda x, y: log(expit(x) - expit(y)),
    ("log_rising_factorial", 2): lambda x, n: Op("lgamma", x + n) - Op("lgamma", x),
    ("log_falling_factorial", 2): lambda x, n: Op("lgamma", x + 1) - Op("lgamma", x - n + 1),
    ("binary_log_loss", 2): lambda y, p: -log(Op("if", y, p, 1 - p)),
    ("gamma_p", 2): lambda a, x: Op("cdf", Op("Gamma", a, Op("=rate", 1)), x),
    ("gamma_q", 2): lambda a, x: Op("sf", Op("Gamma", a, Op("=rate", 1)), x),
    ("inc_beta", 3): lambda a, b, x: Op("cdf", Op("Beta", a, b), x),
    ("fma", 3): lambda x, y, z: x * y + z,
    ("log_mix", 3): lambda share, x, y: log(share * weight(x) + (1 - share) * weight(y)),
}
# These give an int of ints.
_WHOLE: dict[tuple[str, int], Callable[..., Any]] = {
    ("abs", 1): partial(Op, "abs"),
    ("min", 2): partial(Op, "min"),
    ("max", 2): partial(Op, "max"),
    ("choose", 2): partial(Op, "binomial"),
}
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "elt_multiply": ".*", "elt_divide": "./"}
_OPERATORS |= dict.fromkeys(("mdivide_left", "mdivide_left_spd"), "\\")
_OPERATORS |= dict.fromkeys(("mdivide_right", "mdivide_right_spd"), "/")
_CONTAINERS = {"vector": "vector", "row_vector": "row_vector", "array": "", "int_array": ""}


def vector_of(value: Tensor) -> Tensor:
    if len(value.shape) != 1:
        raise ModelError(f"a vector or an array of numbers is needed here, not {value}")
    return replace(value, kind="vector", is_int=False)


def matrix_of(value: Tensor) -> Tensor:
    """A vector is its one column, and a row vector its one row."""
    if len(value.shape) == 2:
        return replace(value, kind="matrix", is_int=False)
    (size,) = vector_of(value).shape
    if value.kind == "row_vector":
        return Tensor(lambda _, j: value.entry(j), (S.One, size), "matrix")
    return Tensor(lambda i, _: value.entry(i), (size, S.One), "matrix")


class Functions(Algebra):
    """A method `stan_f` is Stan's function f."""

    def unreadable(self, reason: str) -> Expr:
        """A value that is refused if anything comes to need it."""
        raise NotImplementedError

    def built_in(self, name: str, count: int) -> Callable[..., Tensor] | None:
        key = name, count
        if not count and name in CONSTANTS:
            return lambda: scalar(CONSTANTS[name])
        if key in _WHOLE:
            return lambda *values: self.mapped(_WHOLE[key], *values, is_int=all(value.is_int for value in values))
        if key in SCALAR:
            return partial(self.mapped, SCALAR[key])
        if name in _OPERATORS:
            return partial(self.operate, _OPERATORS[name])
        if name in ("sum", "prod", "max", "min", "mean"):
            return lambda value: scalar(self.reduced(name, value), value.is_int and name != "mean")
        stem, _, container = name.partition("_")
        if stem in ("zeros", "ones", "linspaced") and container in _CONTAINERS:
            return partial(self._filled, stem, _CONTAINERS[container], container == "int_array")
        return getattr(self, f"stan_{name}", None)

    def _filled(self, stem: str, kind: str, is_int: bool, count: Tensor, *ends: Tensor) -> Tensor:
        size = whole_number(count)
        lower, upper = map(number, ends) if stem == "linspaced" else [S(int(stem == "ones"))] * 2
        if is_int and lower != upper and upper - lower + 1 != size:
            return Tensor(
                lambda _: self.unreadable("linspaced_int_array is read only with steps of 1"), (size,), "", True
            )
        step = (
            S.Zero
            if lower == upper or size == 1
            else S.One
            if upper - lower + 1 == size
            else (upper - lower) / (size - 1)
        )
        return Tensor(lambda i: upper - (size - i) * step, (size,), kind, is_int)

    def stan_int_step(self, x: Tensor) -> Tensor:
        return scalar(Op(">", number(x), 0), True)

    def stan_trunc(self, x: Tensor) -> Tensor:
        return self.mapped(self.truncated, x)

    def stan_to_int(self, x: Tensor) -> Tensor:
        return self.mapped(self.truncated, x, is_int=True)

    def stan_fmod(self, x: Tensor, y: Tensor) -> Tensor:
        return self.mapped(lambda a, b: a - b * self.truncated(a / b), x, y)

    # Sizes

    def stan_num_elements(self, x: Tensor) -> Tensor:
        return scalar(Mul(*x.shape), True)

    def stan_size(self, x: Tensor) -> Tensor:
        return scalar(x.shape[0], True) if x.arrays else self.stan_num_elements(x)

    def stan_rows(self, x: Tensor) -> Tensor:
        return scalar(matrix_of(x).shape[0], True)

    def stan_cols(self, x: Tensor) -> Tensor:
        return scalar(matrix_of(x).shape[1], True)

    def stan_dims(self, x: Tensor) -> Tensor:
        return self.listed([scalar(size, True) for size in x.shape], "")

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

    # Building and reshaping

    def stan_rep_vector(self, x: Tensor, size: Tensor) -> Tensor:
        return Tensor(lambda _: number(x), (whole_number(size),), "vector")

    def stan_rep_row_vector(self, x: Tensor, size: Tensor) -> Tensor:
        return self.transposed(self.stan_rep_vector(x, size))

    def stan_rep_array(self, x: Tensor, *sizes: Tensor) -> Tensor:
        return Tensor(
            lambda *place: x.entry(*place[len(sizes) :]), (*map(whole_number, sizes), *x.shape), x.kind, x.is_int
        )

    def stan_rep_matrix(self, x: Tensor, *sizes: Tensor) -> Tensor:
        rows = self.stan_rep_array(x, *sizes)
        if len(rows.shape) != 2:
            raise ModelError(f"rep_matrix of {x} takes {2 - len(x.shape)} sizes")
        return self.transposed(matrix_of(rows)) if x.kind == "vector" else matrix_of(rows)

    def _flattened(self, x: Tensor, kind: str) -> Tensor:
        """A matrix by columns, and an array by rows."""
        if len(x.shape) != 2:
            return replace(vector_of(x), kind=kind, is_int=x.is_int and not kind)
        rows = self.transposed(x) if x.kind == "matrix" else x
        width = rows.shape[1]

        def entry(k: Expr) -> Expr:
            row = Op("floor", (k - 1) / width)
            return rows.entry(row + 1, k - row * width)

        return Tensor(entry, (Mul(*x.shape),), kind, x.is_int and not kind, flattened=x)

    def stan_to_vector(self, x: Tensor) -> Tensor:
        return self._flattened(x, "vector")

    def stan_to_row_vector(self, x: Tensor) -> Tensor:
        return self._flattened(x, "row_vector")

    def stan_to_array_1d(self, x: Tensor) -> Tensor:
        return self._flattened(x, "")

    def stan_to_array_2d(self, x: Tensor) -> Tensor:
        return Tensor(x.entry, matrix_of(x).shape)

    def stan_to_matrix(self, x: Tensor, rows: Tensor | None = None, columns: Tensor | None = None) -> Tensor:
        if rows is None or columns is None:
            return matrix_of(x)
        flat, shape = self.stan_to_vector(x), (whole_number(rows), whole_number(columns))
        self.same_sizes(flat.shape, [Mul(*shape)])
        return Tensor(lambda i, j: flat.entry(i + (j - 1) * shape[0]), shape, "matrix")

    def stan_segment(self, x: Tensor, start: Tensor, count: Tensor) -> Tensor:
        return self.indexed(x, [Slice(whole_number(start), whole_number(start) + whole_number(count) - 1)])

    def stan_head(self, x: Tensor, count: Tensor) -> Tensor:
        return self.stan_segment(x, scalar(1, True), count)

    def stan_tail(self, x: Tensor, count: Tensor) -> Tensor:
        return self.stan_segment(x, scalar(self.stan_size(x).entry() - whole_number(count) + 1, True), count)

    def stan_reverse(self, x: Tensor) -> Tensor:
        size = self.stan_size(x).entry()
        return self.indexed(x, [Tensor(lambda i: size + 1 - i, (size,), is_int=True)])

    def stan_row(self, x: Tensor, i: Tensor) -> Tensor:
        return self.indexed(x, [i])

    def stan_col(self, x: Tensor, j: Tensor) -> Tensor:
        return self.indexed(x, [Slice(None, None), j])

    def stan_sub_col(self, x: Tensor, i: Tensor, j: Tensor, count: Tensor) -> Tensor:
        return self.stan_segment(self.stan_col(x, j), i, count)

    def stan_sub_row(self, x: Tensor, i: Tensor, j: Tensor, count: Tensor) -> Tensor:
        return self.stan_segment(self.stan_row(x, i), j, count)

    def stan_block(self, x: Tensor, i: Tensor, j: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        return self.transposed(self.stan_segment(self.transposed(self.stan_segment(x, i, rows)), j, columns))

    def stan_append_array(self, x: Tensor, y: Tensor) -> Tensor:
        if not x.shape or len(x.shape) != len(y.shape):
            raise ModelError(f"{x} and {y} cannot be joined")
        self.same_sizes(x.shape[1:], y.shape[1:])
        size = x.shape[0]

        def entry(i: Expr, *rest: Expr) -> Expr:
            if (is_first := self.decided(Op("<=", i, size))).is_Number:
                return x.entry(i, *rest) if is_first else y.entry(i - size, *rest)
            return Op("if", is_first, x.entry(i, *rest), y.entry(i - size, *rest))

        return Tensor(entry, (size + y.shape[0], *x.shape[1:]), x.kind, x.is_int and y.is_int)

    def stan_append_row(self, x: Tensor, y: Tensor) -> Tensor:
        if {x.kind, y.kind} <= {"", "vector"}:
            return self.stan_append_array(*(v if v.shape else self.stan_rep_vector(v, scalar(1, True)) for v in (x, y)))
        return self.stan_append_array(matrix_of(x), matrix_of(y))

    def stan_append_col(self, x: Tensor, y: Tensor) -> Tensor:
        return self.transposed(self.stan_append_row(*(self.transposed(v) if v.shape else v for v in (x, y))))
