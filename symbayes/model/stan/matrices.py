"""Stan's matrix algebra and covariance functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sympy import Add, Expr, S

from symbayes.errors import ModelError
from symbayes.model.stan.containers import matrix_of, vector_of
from symbayes.model.stan.functions import Functions
from symbayes.model.stan.scalars import exp, log, sqrt
from symbayes.model.stan.tensors import Tensor, number, scalar
from symbayes.model.stan.terms import Op
from symbayes.special import free

LARGEST_WRITTEN_FACTOR = 4


class Matrices(Functions):
    def stan_transpose(self, x: Tensor) -> Tensor:
        return self.transposed(x)

    def stan_inverse(self, x: Tensor) -> Tensor:
        return self.inverse(x)

    stan_inverse_spd = stan_inverse

    def stan_diagonal(self, x: Tensor) -> Tensor:
        rows, columns = matrix_of(x).shape
        return Tensor(lambda i: x.entry(i, i), (rows if rows == columns else Op("min", rows, columns),), "vector")

    def stan_trace(self, x: Tensor) -> Tensor:
        return scalar(self.reduced("sum", self.stan_diagonal(x)))

    def stan_determinant(self, x: Tensor) -> Tensor:
        return scalar(Op("det", self.as_whole(matrix_of(x))))

    def stan_log_determinant(self, x: Tensor) -> Tensor:
        return scalar(log(Op("abs", self.stan_determinant(x).entry())))

    def stan_log_determinant_spd(self, x: Tensor) -> Tensor:
        return scalar(log(self.stan_determinant(x).entry()))

    def stan_diag_matrix(self, x: Tensor) -> Tensor:
        (size,) = vector_of(x).shape

        def whole() -> Expr:
            place = self.span(1, size).variable
            return Op("diag", self.as_whole(x)) if place in free(entry := x.entry(place)) else entry * Op("I", size)

        return Tensor(lambda i, j: Op("if", Op("==", i, j), x.entry(i), 0), (size, size), "matrix", whole=whole)

    def stan_identity_matrix(self, size: Tensor) -> Tensor:
        return self.stan_diag_matrix(self.stan_rep_vector(scalar(1), size))

    def stan_add_diag(self, x: Tensor, d: Tensor) -> Tensor:
        return self.operate("+", x, self.stan_diag_matrix(d if d.shape else self.stan_rep_vector(d, self.stan_rows(x))))

    def stan_diag_pre_multiply(self, d: Tensor, x: Tensor) -> Tensor:
        found = self.product(self.stan_diag_matrix(d), matrix_of(x))
        gram = x.gram and self.stan_quad_form_diag(x.gram, d)
        return replace(found, entry=lambda i, j: d.entry(i) * x.entry(i, j), gram=gram)

    def stan_diag_post_multiply(self, x: Tensor, d: Tensor) -> Tensor:
        return replace(
            self.product(matrix_of(x), self.stan_diag_matrix(d)), entry=lambda i, j: x.entry(i, j) * d.entry(j)
        )

    def stan_quad_form_diag(self, x: Tensor, d: Tensor) -> Tensor:
        return self.stan_diag_pre_multiply(d, self.stan_diag_post_multiply(x, d))

    def stan_quad_form(self, x: Tensor, y: Tensor) -> Tensor:
        return self.product(self.transposed(y), self.product(matrix_of(x), y))

    stan_quad_form_sym = stan_quad_form

    def stan_tcrossprod(self, x: Tensor) -> Tensor:
        return x.gram or self.product(x, self.transposed(x))

    def stan_crossprod(self, x: Tensor) -> Tensor:
        return self.product(self.transposed(x), x)

    def stan_multiply_lower_tri_self_transpose(self, x: Tensor) -> Tensor:
        lower = Tensor(lambda i, j: Op("if", Op(">=", i, j), x.entry(i, j), 0), matrix_of(x).shape, "matrix")
        return x.gram or self.stan_tcrossprod(lower)

    def stan_cholesky_decompose(self, x: Tensor) -> Tensor:
        """Its entries are written only for a small matrix. A normal law needs none of them."""
        size = matrix_of(x).shape[0]
        self.same_sizes(x.shape[:1], x.shape[1:])
        if not (size.is_Integer and size <= LARGEST_WRITTEN_FACTOR):
            refused = self.unreadable(
                f"a Cholesky factor of more than {LARGEST_WRITTEN_FACTOR} rows, or of a size that is data, is read "
                "only as the factor of a `_cholesky` distribution"
            )
            return Tensor(lambda *_: refused, x.shape, "matrix", gram=x)
        rows = [[S.Zero] * int(size) for _ in range(size)]
        for i, row in enumerate(rows):
            for j in range(i + 1):
                rest = x.entry(S(i + 1), S(j + 1)) - Add(*(row[k] * rows[j][k] for k in range(j)))
                row[j] = sqrt(rest) if i == j else rest / rows[j][j]
        return replace(
            self.listed([self.listed(list(map(scalar, row)), "row_vector") for row in rows], "matrix"), gram=x
        )

    def _kernel(self, shape: Callable[[Expr], Expr], *arguments: Tensor) -> Tensor:
        """A stationary covariance, whose `shape` is a function of the squared distance in length scales."""
        *points, scale, length = arguments
        if len(points) not in (1, 2) or any(each.arrays != 1 for each in points):
            raise ModelError("a covariance function takes one or two arrays of points, a magnitude and a length scale")

        def entry(i: Expr, j: Expr) -> Expr:
            first, second = (self.indexed(x, [scalar(k, True)]) for x, k in ((points[0], i), (points[-1], j)))
            squares = self.mapped(lambda a, b, unit: (a - b) ** 2 / unit**2, first, second, length)
            return number(scale) ** 2 * shape(self.reduced("sum", squares))

        return Tensor(entry, (points[0].shape[0], points[-1].shape[0]), "matrix")

    def stan_gp_exp_quad_cov(self, *arguments: Tensor) -> Tensor:
        return self._kernel(lambda d: exp(-d / 2), *arguments)

    stan_cov_exp_quad = stan_gp_exp_quad_cov

    def stan_gp_exponential_cov(self, *arguments: Tensor) -> Tensor:
        return self._kernel(lambda d: exp(-sqrt(d)), *arguments)

    def stan_gp_matern32_cov(self, *arguments: Tensor) -> Tensor:
        return self._kernel(lambda d: (1 + sqrt(3 * d)) * exp(-sqrt(3 * d)), *arguments)

    def stan_gp_matern52_cov(self, *arguments: Tensor) -> Tensor:
        return self._kernel(lambda d: (1 + sqrt(5 * d) + 5 * d / 3) * exp(-sqrt(5 * d)), *arguments)
