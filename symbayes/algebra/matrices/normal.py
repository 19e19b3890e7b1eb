"""A normal form for matrices: Σ scalar × word, with every scalar factor pulled out.

A bracketed sum inside a product stays shut, so that (y − Xβ)ᵀ(y − Xβ) keeps its shape, except for the terms that hold
a symbol that the caller asks to have `opened`.
Under `EVERYTHING` all brackets outside inverses are multiplied out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise, product

from sympy import (
    Add,
    Basic,
    Eq,
    Expr,
    Identity,
    Inverse,
    MatAdd,
    MatMul,
    MatrixBase,
    MatrixExpr,
    Mul,
    S,
    Sum,
    Transpose,
    ZeroMatrix,
    exp,
)

from symbayes.algebra.matrices.content import content_of
from symbayes.algebra.matrices.products import merged
from symbayes.algebra.matrices.rows import all_rows_of
from symbayes.algebra.matrices.words import (
    Word,
    bare,
    cancelled,
    inverted,
    is_square,
    order,
    plainness,
    transposed,
    written,
)
from symbayes.algebra.polynomials import collect, mentions
from symbayes.algebra.rational import Intractable
from symbayes.algebra.textbook import factors, is_negated, tidy
from symbayes.errors import DomainError, UnsupportedError
from symbayes.special import Element, Fold, Plate, Requirement, cases, free, nodes, over, power, rebuild, replace
from symbayes.special.array_nodes import Block, Kron, Tabulated, Vec, Window
from symbayes.special.arrays import kron, vec
from symbayes.special.matrices import (
    ENTRY,
    chain,
    element,
    has_matrix,
    inverse,
    is_matrix,
    split,
    stack,
    total,
    transpose,
)
from symbayes.special.matrix_nodes import Det, Diagonal, MatrixMean, MatrixSum, Member, Scalar, Stack, Trace, Unit

Opened = frozenset[Basic]
NOTHING: Opened = frozenset()
EVERYTHING: Opened = frozenset((S.true,))
MOST_WORDS_MULTIPLIED_OUT = 150
LARGEST_WORKED_OUT = 2


@dataclass(frozen=True)
class Terms:
    """Σ coefficient × word. The empty word is the identity, and no word holds a 1×1 part."""

    shape: tuple[Expr, Expr]
    words: dict[Word, Expr]

    @classmethod
    def of(cls, shape: tuple[Expr, Expr], pairs: Iterable[tuple[Word, Expr]]) -> Terms:
        gathered = defaultdict(list)
        for word, coefficient in pairs:
            gathered[word].append(coefficient)
        sums = {word: parts[0] if len(parts) == 1 else tidy(Add(*parts)) for word, parts in gathered.items()}
        zero = {word for word in sums if any(isinstance(a, MatrixBase) and a.is_zero_matrix for a in word)}
        return cls(shape, {word: value for word, value in sums.items() if value != 0 and word not in zero})

    def __add__(self, other: Terms) -> Terms:
        return Terms.of(self.shape, [*self.words.items(), *other.words.items()])

    def scaled(self, scale: Expr) -> Terms:
        return Terms.of(self.shape, ((word, scale * value) for word, value in self.words.items()))

    def times(self, other: Terms, opened: Opened = NOTHING) -> Terms:
        if opened == EVERYTHING and len(self.words) * len(other.words) > MOST_WORDS_MULTIPLIED_OUT:
            raise Intractable
        _require_alike(self.shape[1], other.shape[0])
        products = (
            (word, scale * first * second)
            for left, first in self.words.items()
            for right, second in other.words.items()
            for word, scale in _product(cancelled(left + right), opened)
        )
        return Terms.of((self.shape[0], other.shape[1]), products)

    def transposed(self) -> Terms:
        return Terms(self.shape[::-1], {transposed(word): value for word, value in self.words.items()})

    def expression(self) -> MatrixExpr:
        parts = [(tidy(self.words[word]), word) for word in sorted(self.words, key=order)]
        parts.sort(key=lambda part: is_negated(part[0]))
        return total(ZeroMatrix(*self.shape), *(_term(value, word, self.shape[0]) for value, word in parts))

    @property
    def _transposes(self) -> int:
        return sum(plainness(word)[0] for word in self.words)

    def bracketed(self) -> tuple[Expr, Word]:
        """The whole as one scalar times one word. Proportional sums give the same word."""
        if len(self.words) <= 1:
            return next(((value, word) for word, value in self.words.items()), (S.Zero, (ZeroMatrix(*self.shape),)))
        if self.shape[1] != 1 and (self.shape[0] == 1 or self.transposed()._transposes < self._transposes):
            scale, word = self.transposed().bracketed()
            return scale, transposed(word)
        content = content_of([self.words[word] for word in sorted(self.words, key=order)], self.shape[1] == 1)
        return content, (self.scaled(1 / content).expression(),)


def _product(word: Word, opened: Opened) -> Iterable[tuple[Word, Expr]]:
    return [_without_scalars(word)] if (plain := merged(word)) is None else terms(plain, opened).words.items()


def _require_alike(*sizes: Expr) -> None:
    """A 1×1 part is taken for a scalar, so a dimension that is 1 in one matrix cannot keep its name in the next."""
    if 1 in sizes and (names := set(sizes) - {1}):
        raise UnsupportedError(f"{names.pop()} is 1 in only some of these matrices; write 1 for it in the model")


def _term(scale: Expr, word: Word, size: Expr) -> MatrixExpr:
    is_numeric = scale.is_Rational and len(word) == 1 and isinstance(word[0], MatrixBase) and not word[0].free_symbols
    return scale * word[0] if is_numeric else chain(scale, written(word, size))


def _single(matrix: MatrixExpr) -> Terms:
    word, scale = _without_scalars(cancelled((matrix,)))
    return Terms.of(matrix.shape, [(word, scale)])


def _without_scalars(word: Word) -> tuple[Word, Expr]:
    """The word without its 1×1 parts, and their product."""
    cuts = [k for k, atom in enumerate(word) if atom.shape[0] == 1]
    cuts += [len(word)] if word and word[-1].shape[1] == 1 else []
    if len(cuts) < 2:
        return word, S.One
    return word[: cuts[0]] + word[cuts[-1] :], Mul(*(_inner(word[start:end]) for start, end in pairwise(cuts)))


def _inner(word: Word) -> Expr:
    """A 1×1 word as a scalar."""
    first, last = bare(word[0]), word[-1]
    if len(word) == 1:
        if isinstance(first, Inverse):
            return 1 / normalised(Scalar(first.arg))
        if isinstance(first, Stack):
            return element(first, 1)
        return first[0, 0] if isinstance(first, MatrixBase) else S.One if isinstance(first, Unit) else Scalar(first)
    if isinstance(first, Unit) and isinstance(last, Unit):
        if last.position.is_Integer and first.position.is_Integer and last.position < first.position:
            word = transposed(word)
        return _entry(word[1:-1], bare(word[0]).position, word[-1].position)
    if isinstance(first, Unit) or isinstance(last, Unit):
        word = word if isinstance(first, Unit) else transposed(word)
        return _entry(word[1:], bare(word[0]).position)
    if len(word) == 2 and isinstance(first, Stack) and isinstance(last, Stack):
        return entry_sum(stack(first.body * last.body, first.plate))
    return Scalar(chain(*min(word, transposed(word), key=plainness)))


def _has_plain_entries(term: MatrixExpr) -> bool:
    """Whether an entry needs no matrix product: the term is one atom, or an outer product."""
    word = split(term)[1]
    return len(word) == 1 or (len(word) == 2 and word[0].shape[1] == 1) or _is_cut(word)


def _is_cut(word: Word) -> bool:
    """Whether an entry of the product reads best as one of slices: K₅,₁:ₘ A K₁:ₘ,₅."""
    return len(word) > 1 and any(isinstance(bare(atom), (Tabulated, Window)) for atom in word)


def _entry(word: Word, *position: Expr) -> Expr:
    if not word or (len(word) == len(position) - 1 and isinstance(word[0], Diagonal)):
        value = normalised(element(word[0].args[0], position[0])) if word else S.One
        return cases((value, Eq(*position)), (0, True))
    atom = word[0]
    if len(word) == 1 and isinstance(atom, MatAdd) and all(map(_has_plain_entries, atom.args)):
        return Add(*(normalised(element(term, *position)) for term in atom.args))
    if len(word) == 1 and isinstance(atom, Transpose) and len(position) == 2:
        return element(atom.arg, *position[::-1])
    if len(word) == 1 and isinstance(atom, MatrixSum):
        return over(Sum, normalised(element(atom.body, *position)), atom.plate)
    if _is_cut(word):
        return Scalar(as_product(Element(chain(*word), *position)))
    return element(chain(*word), *position)


def entry_sum(vector: MatrixExpr) -> Expr:
    """The sum of a vector's entries."""
    size, parts = S(vector.shape[0]), []
    for word, scale in terms(vector, EVERYTHING if isinstance(vector, MatAdd) else NOTHING).words.items():
        part = written(word, size)
        if isinstance(part, (MatrixBase, Identity)):
            parts.append(scale * Add(*part.as_explicit()))
        elif isinstance(part, Unit) or (isinstance(part, MatrixSum) and isinstance(part.body, Unit)):
            parts.append(scale * (part.plate.size if isinstance(part, MatrixSum) else 1))
        else:
            parts.append(scale * _scalar_sum(element(part, ENTRY), Plate(ENTRY, S.One, size)))
    return Add(*parts)


def _scalar_sum(body: Expr, plate: Plate) -> Expr:
    return over(Sum, body, plate) if mentions(body, {plate.variable}) else plate.size * body


@lru_cache(maxsize=1 << 14)
def _exposes(node: Basic, opened: Opened) -> bool:
    """Whether multiplying out would bring one of the symbols to the surface."""
    if node in opened:
        return True
    return mentions(node, opened) and not isinstance(node, Inverse) and any(_exposes(a, opened) for a in node.args)


@lru_cache(maxsize=1 << 14)
def terms(matrix: MatrixExpr, opened: Opened = NOTHING) -> Terms:
    """The normal form. It raises `Intractable` only under `EVERYTHING`."""
    if isinstance(matrix, (ZeroMatrix, Identity)):
        return Terms(matrix.shape, {(): S.One} if isinstance(matrix, Identity) else {})
    if isinstance(matrix, MatAdd):
        for sizes in zip(*(term.shape for term in matrix.args), strict=True):
            _require_alike(*sizes)
        pairs = (pair for term in matrix.args for pair in terms(term, opened).words.items())
        return _with_numbers_added(Terms.of(matrix.shape, pairs))
    if isinstance(matrix, MatMul):
        coefficient, parts = split(matrix)
        found = [terms(part, opened) if len(parts) == 1 else _factor(part, opened) for part in parts]
        return reduce(lambda left, right: left.times(right, opened), found).scaled(normalised(coefficient, opened))
    if isinstance(matrix, Transpose):
        return terms(matrix.arg, opened).transposed()
    if isinstance(matrix, Inverse):
        return _inverse(matrix.arg)
    if isinstance(matrix, (MatrixSum, MatrixMean)):
        return _summed(matrix, opened)
    if isinstance(matrix, Stack):
        return _stacked(matrix, opened)
    if isinstance(matrix, Diagonal):
        scale, word = terms(matrix.args[0]).bracketed()
        plain = not word or (len(word) == 1 and isinstance(word[0], Stack) and word[0].body == 1)
        return Terms.of(matrix.shape, [(() if plain else (Diagonal(chain(*word)),), scale)])
    if isinstance(matrix, (Kron, Vec)):
        return _multilinear(matrix, opened)
    if isinstance(matrix, Block):
        return _single(Block(matrix.args[0], *map(normalised, matrix.args[1:])))
    if isinstance(matrix, MatrixBase):
        return _explicit(matrix, opened)
    if isinstance(matrix, Member) and is_matrix(matrix.base) and not matrix.base.is_symbol:
        return terms(chain(transpose(matrix.base), Unit(*matrix.indices, matrix.base.shape[0])), opened)
    return _single(matrix)


def _multilinear(matrix: Kron | Vec, opened: Opened) -> Terms:
    """With the scalars of each part outside it."""
    found = Terms(matrix.shape, {})
    for choice in product(*(_factor(part, opened).words.items() for part in matrix.args)):
        parts = (written(word, part.shape[0]) for (word, _), part in zip(choice, matrix.args, strict=True))
        whole = (kron if isinstance(matrix, Kron) else vec)(*parts)
        found += (_single if isinstance(whole, (Kron, Vec)) else terms)(whole).scaled(Mul(*(c for _, c in choice)))
    return found


def _factors_of(word: Word) -> tuple[MatrixExpr, ...]:
    """Those of a Kronecker product of square matrices."""
    return word[0].args if len(word) == 1 and isinstance(word[0], Kron) and is_square(word[0].args[0]) else ()


def _with_numbers_added(found: Terms) -> Terms:
    """Written-out matrices of numbers become one, together with any numeric multiple of the identity."""
    numeric = {
        word: scale
        for word, scale in found.words.items()
        if scale.is_Rational and len(word) <= 1 and all(isinstance(a, MatrixBase) and not a.free_symbols for a in word)
    }
    if len(numeric) < 2:
        return found
    first, *others = (
        scale * (word[0] if word else Identity(found.shape[0]).as_explicit()) for word, scale in numeric.items()
    )
    return Terms(found.shape, {w: c for w, c in found.words.items() if w not in numeric}) + _single(sum(others, first))


def _factor(matrix: MatrixExpr, opened: Opened) -> Terms:
    found = terms(matrix, opened)
    if opened == EVERYTHING or all(len(word) == 1 and isinstance(bare(word[0]), Unit) for word in found.words):
        return found
    exposed = {
        word: value for word, value in found.words.items() if any(_exposes(part, opened) for part in (value, *word))
    }
    scale, word = Terms(found.shape, {w: value for w, value in found.words.items() if w not in exposed}).bracketed()
    return Terms.of(found.shape, [*exposed.items(), (word, scale)])


def _inverse(matrix: MatrixExpr) -> Terms:
    scale, word = terms(matrix).bracketed()
    if scale == 0:
        raise DomainError(f"{matrix} is zero, so it has no inverse")
    if (explicit := _small_explicit(word)) is not None and (volume := tidy(explicit.det(method="berkowitz"))) != 0:
        return terms(explicit.adjugate().applyfunc(tidy)).scaled(1 / (scale * volume))
    if parts := _factors_of(word):
        return terms(Kron(*map(inverse, parts))).scaled(1 / scale)
    return Terms(matrix.shape, {inverted(word): 1 / scale})


def _small_explicit(word: Word) -> MatrixBase | None:
    """A small matrix that the user wrote out is worked out entry by entry."""
    is_small = len(word) == 1 and isinstance(word[0], MatrixBase) and word[0].rows <= LARGEST_WORKED_OUT
    return word[0] if is_small and not any(map(has_matrix, word[0])) else None


def _explicit(matrix: MatrixBase, opened: Opened) -> Terms:
    matrix = matrix.applyfunc(lambda entry: normalised(entry, opened))
    if matrix.shape == (1, 1) or opened == EVERYTHING or not mentions(matrix, opened):
        return _single(matrix)
    found = [collect(entry, opened) for entry in matrix]
    parts = (
        _single(matrix.func(*matrix.shape, [entry.get(function, 0) for entry in found])).scaled(function)
        for function in dict.fromkeys(function for entry in found for function in entry)
    )
    return reduce(Terms.__add__, parts)


def _stacked(vector: Stack, opened: Opened) -> Terms:
    index, lower, _ = vector.plate
    binders = (node for node in nodes(vector.body) if ENTRY in getattr(node, "bound_symbols", ()))
    if ENTRY in free(vector) or any(index in free(node) for node in binders):
        # One vector inside another: they cannot both be indexed by ENTRY.
        return _single(vector)
    body = normalised(replace(vector.body, {index: ENTRY + lower - 1}), opened)
    plate = Plate(ENTRY, S.One, vector.plate.size)
    # Taken apart, the entries exp(−(xⱼ − z)²) would overflow.
    scale, core = body.as_independent(ENTRY, as_Add=False)
    is_whole = isinstance(core, exp) and not mentions(core, opened)
    found = {core: scale} if is_whole else collect(body, frozenset((ENTRY,)))
    parts = [_stack_of(part, plate).scaled(scale) for part, scale in found.items()]
    return reduce(Terms.__add__, parts, Terms(vector.shape, {}))


def _stack_of(body: Expr, plate: Plate) -> Terms:
    """Stacking xᵢᵀb over the rows of X gives Xb."""
    if isinstance(body, Scalar):
        for first, *rest in (word := split(body.matrix)[1], transposed(word)):
            rows = all_rows_of(bare(first), plate)
            if rest and rows is not None and not any(mentions(atom, {ENTRY}) for atom in rest):
                return terms(chain(rows, *rest))
    vector = stack(body, plate)
    return _single(vector) if isinstance(vector, Stack) else terms(vector)


def _summed(loop: MatrixSum | MatrixMean, opened: Opened) -> Terms:
    """Takes outside whatever the index does not reach."""
    plate, index = loop.plate, frozenset((loop.plate.variable,))
    if isinstance(loop, MatrixMean):
        return _single(MatrixMean(terms(loop.body).expression(), plate))
    result = Terms(loop.shape, {})
    for word, coefficient in terms(loop.body, opened).words.items():
        places = [k for k, atom in enumerate(word) if mentions(atom, index)]
        for weight, scale in collect(coefficient, index).items():
            if not places:
                result += Terms(loop.shape, {word: scale * _scalar_sum(weight, plate)})
                continue
            start, end = places[0], places[-1] + 1
            core = _core_sum(weight, word[start:end], plate)
            before = Terms((loop.shape[0], core.shape[0]), {word[:start]: scale})
            result += before.times(core).times(Terms((core.shape[1], loop.shape[1]), {word[end:]: S.One}))
    return result


def _core_sum(weight: Expr, word: Word, plate: Plate) -> Terms:
    first, rows = word[0], all_rows_of(word[0], plate)
    if len(word) == 1 and isinstance(first, Transpose):
        return _core_sum(weight, (first.arg,), plate).transposed()
    if len(word) == 1 and isinstance(first, MatAdd):
        return terms(MatrixSum(chain(weight, first), plate))
    if rows is not None and word[1:] == ():
        return terms(chain(transpose(rows), stack(weight, plate)))
    if rows is not None and word[1:] == (transpose(first),):
        return terms(chain(transpose(rows), Diagonal(stack(weight, plate)), rows))
    if weight == 1 and len(word) == 1 and isinstance(first, Member) and first.shape[1] == 1:
        return _single(MatrixMean(first, plate)).scaled(plate.size)
    return _single(MatrixSum(chain(weight, *word), plate))


@lru_cache(maxsize=1 << 14)
def normalised(expression: Basic, opened: Opened = NOTHING) -> Basic:
    """A scalar or matrix with every matrix in it in normal form: det(vA) is vᵖ det(A), and xᵀ(vA)⁻¹x is xᵀA⁻¹x/v."""
    if not has_matrix(expression) or isinstance(expression, (Requirement, Fold)):
        return expression
    if is_matrix(expression):
        return terms(expression, opened).expression()
    if isinstance(expression, Scalar):
        return terms(expression.matrix, opened).words.get((), S.Zero)
    if isinstance(expression, Element) and is_matrix(expression.base):
        if isinstance(expression.base, MatrixBase) and not mentions(expression.base, opened):
            return expression
        return normalised(Scalar(as_product(expression)), opened)
    if isinstance(expression, Det):
        return _determinant(expression.matrix)
    if isinstance(expression, Trace):
        found = terms(expression.matrix, opened)
        return Add(*(scale * _trace(word, found.shape[0]) for word, scale in found.words.items()))
    return rebuild(expression, tuple(normalised(argument, opened) for argument in expression.args))


def as_product(entry: Element) -> MatrixExpr:
    """A[j, k] as eⱼᵀAeₖ."""
    left, *right = (Unit(index, size) for index, size in zip(entry.indices, entry.base.shape, strict=False))
    return chain(transpose(left), entry.base, *right)


def _determinant(matrix: MatrixExpr) -> Expr:
    scale, word = terms(matrix).bracketed()
    if (explicit := _small_explicit(word)) is not None:
        return scale**explicit.rows * tidy(explicit.det(method="berkowitz"))
    parts = [bare(atom) for atom in word] if all(map(is_square, word)) else [chain(*word)]
    values = (1 / _determinant(part.arg) if isinstance(part, Inverse) else Det(part) for part in parts)
    if sides := _factors_of(word):
        values = (power(_determinant(side), other.shape[0]) for side, other in (sides, sides[::-1]))
    constant, found = factors(scale)
    return Mul(*(power(base, k * matrix.shape[0]) for base, k in ((constant, 1), *found)), *values)


def _trace(word: Word, size: Expr) -> Expr:
    if not word:
        return size
    if sides := _factors_of(word):
        return Mul(*(normalised(Trace(side)) for side in sides))
    turns = [word[k:] + word[:k] for k in range(len(word))]
    for turn in turns:
        if turn[0].shape[0] == 1 or cancelled(turn) != turn:
            rest, scale = _without_scalars(cancelled(turn))
            return scale * _trace(rest, turn[0].shape[0])
    return Trace(chain(*min([*turns, *map(transposed, turns)], key=plainness)))
