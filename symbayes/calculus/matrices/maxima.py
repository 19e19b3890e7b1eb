"""The vector or matrix at which a quadratic, or a log determinant less a trace, is greatest."""

from __future__ import annotations

from sympy import Add, Basic, Expr, Inverse, MatrixExpr, S, Sum, Transpose, ZeroMatrix, log

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Mismatch, Quadratic, normalised, simplified, terms, trace_form
from symbayes.algebra.matrices.forms import over_plates, summands, word_of
from symbayes.algebra.matrices.words import written
from symbayes.special import Det, Diagonal, Scalar, SymmetricSymbol, Trace, over, rebuild, rewrite
from symbayes.special.matrices import chain, element, index_over, inverse, total, transpose


def best_matrix(value: Expr, variable: MatrixExpr) -> MatrixExpr:
    """The one stationary point, where the value is concave; `Mismatch` for a value of another form."""
    if isinstance(variable, SymmetricSymbol):
        return _best_covariance(value, variable)
    if variable.shape[1] != 1:
        return _best_coefficients(value, variable)
    form = Quadratic.of(Add(*(-2 * term for term in Add.make_args(value))), variable)
    if not form.squares:
        raise Mismatch
    return simplified(chain(inverse(form.precision), form.information))


def _best_covariance(value: Expr, variable: MatrixExpr) -> MatrixExpr:
    """c log det V + tr(BV⁻¹) is stationary at B/c, and c log det V + tr(AV) at −cA⁻¹."""
    order, rest = S.Zero, S.Zero
    for plates, scale, part in summands(value, variable):
        if part == log(Det(variable)):
            order += over_plates(scale, plates)
        else:
            rest += over(Sum, scale * part, *reversed(plates)) if plates else scale * part
    direct, inverted, _ = trace_form(rest, variable)
    if order == 0 or isinstance(direct, ZeroMatrix) == isinstance(inverted, ZeroMatrix):
        raise Mismatch
    best = chain(1 / order, inverted) if isinstance(direct, ZeroMatrix) else chain(-order, inverse(direct))
    scale, word = terms(best).bracketed()
    return chain(scale, *word)


def _best_coefficients(value: Expr, variable: MatrixExpr) -> MatrixExpr:
    """The gradient is Σ AWB + C. It is solved for W where every term has the same A, or the same B."""
    opened, slopes = frozenset((variable,)), [ZeroMatrix(*variable.shape)]
    for plates, scale, part in summands(normalised(value, opened), variable):
        word = word_of(part) if mentions(part, opened) else ()
        for place, atom in enumerate(word):
            if mentions(atom, opened):
                if atom not in (variable, Transpose(variable)):
                    raise Mismatch
                rest = written(word[place + 1 :] + word[:place], variable.shape[0])
                slopes.append(over_plates(chain(scale, transpose(rest) if atom == variable else rest), plates))
    rows, columns = variable.shape
    constant, sides = [ZeroMatrix(rows, columns)], []
    for word, scale in terms(total(*slopes), opened).words.items():
        places = [place for place, atom in enumerate(word) if mentions(atom, opened)]
        if mentions(scale, opened) or [word[place] for place in places] not in ([], [variable]):
            raise Mismatch
        if places:
            sides.append((scale, written(word[: places[0]], rows), written(word[places[0] + 1 :], columns)))
        else:
            constant.append(chain(-scale, written(word, rows)))
    if len({left for _, left, _ in sides}) == 1:
        left, right = sides[0][1], total(*(chain(scale, right) for scale, _, right in sides))
    elif len({right for _, _, right in sides}) == 1:
        left, right = total(*(chain(scale, left) for scale, left, _ in sides)), sides[0][2]
    else:
        raise Mismatch
    # Multiplied out first, so that the inverse cancels in every term.
    divided = normalised(total(*(normalised(chain(inverse(left), term)) for term in constant)))
    return normalised(chain(divided, inverse(right)))


def by_diagonal_entries(value: Basic, symbol: Basic) -> Basic:
    """With log det D and tr(AD⁻¹) as sums over the entries, for a diagonal matrix D that the symbol is in."""

    def diagonal(atom: Basic) -> Basic | None:
        core = atom.arg if isinstance(atom, Inverse) else atom
        return core.args[0] if isinstance(core, Diagonal) and mentions(core, {symbol}) else None

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if isinstance(node, log) and isinstance(node.args[0], Det) and (vector := diagonal(node.args[0].matrix)):
            plate = index_over(vector.shape[0])
            return over(Sum, log(element(vector, plate.variable)), plate)
        word = word_of(node) if isinstance(node, (Scalar, Trace)) else ()
        places = [place for place, atom in enumerate(word) if mentions(atom, {symbol})]
        if len(places) != 1 or (vector := diagonal(word[places[0]])) is None:
            return rebuild(node, parts)
        (place,), plate = places, index_over(vector.shape[0])
        rest, j = written(word[place + 1 :] + word[:place], vector.shape[0]), plate.variable
        weight = element(vector, j) ** (-1 if isinstance(word[place], Inverse) else 1)
        return over(Sum, weight * normalised(element(rest, j, j)), plate)

    return rewrite(value, rule)
