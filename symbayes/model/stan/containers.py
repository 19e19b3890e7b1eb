"""Stan's functions that measure, build and reshape vectors, matrices and arrays."""

from __future__ import annotations

from dataclasses import replace

from sympy import Expr, Mul, S

from symbayes.errors import ModelError
from symbayes.model.stan.tensors import Algebra, Slice, Tensor, number, scalar, whole_number
from symbayes.model.stan.terms import Op

CONTAINERS = {"vector": "vector", "row_vector": "row_vector", "array": "", "int_array": ""}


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


class Containers(Algebra):
    """A method `stan_f` is Stan's function f."""

    def unreadable(self, reason: str) -> Expr:
        """A value that is refused if anything comes to need it."""
        raise NotImplementedError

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
