"""The operation for each node that generated code computes whole. It is the same for every language."""

from collections.abc import Callable
from functools import reduce, singledispatchmethod

import sympy
from sympy import Basic, Dummy, Expr, S, Tuple
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanAtom

from symbayes import special
from symbayes.errors import UnsupportedError
from symbayes.lowering.definitions import definition, with_expm1
from symbayes.render.code.functions import FUNCTIONS
from symbayes.render.code.operations import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Op,
    add,
    choose,
    divide,
    multiply,
    negative,
    number,
    op,
    subtract,
)
from symbayes.special import Element, Requirement, Root, cases, matrix_nodes, unhold
from symbayes.special.array_nodes import Window
from symbayes.special.partials import AtKink
from symbayes.special.requirements import RELATIONS, MatrixGeneric
from symbayes.special.sequences import Loop
from symbayes.special.tables import SumProduct, contracted

LARGEST_EMBEDDED_DATA = 10**6
OF_MATRICES = {
    sympy.Transpose: "transpose",
    sympy.Inverse: "inverse",
    sympy.Determinant: "det",
    sympy.Trace: "trace",
    special.Det: "det",
    special.Trace: "trace",
    special.Diagonal: "diagonal",
    sympy.Identity: "identity",
    sympy.ZeroMatrix: "zeros",
    matrix_nodes.Unit: "unit",
    matrix_nodes.Selector: "selector",
    matrix_nodes.Sized: "sized",
    Window: "window",
}


def undefined(message: str) -> Op:
    return op("undefined", detail=message)


def refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"there is no standalone code for {what}; sb.Oracle evaluates it")


class Translator:
    """`lower(node)` is the node's operation."""

    def __init__(self) -> None:
        self._done: dict[Basic, Op] = {}

    def __call__(self, node: Basic) -> Op:
        if node not in self._done:
            self._done[node] = self.lowered(with_expm1(node))
        return self._done[node]

    @singledispatchmethod
    def translate(self, node: Basic) -> Op:
        kind = next((name for cls, name in OF_MATRICES.items() if isinstance(node, cls)), type(node).__name__)
        if kind in FUNCTIONS and not isinstance(node, sympy.core.function.AppliedUndef):
            return op(kind, *map(self, node.args))
        if (plainer := definition(node)) is None:
            raise refusal("an integral" if isinstance(node, sympy.Integral) else f"an answer that holds {kind}")
        return self(plainer)

    def lowered(self, node: Basic) -> Op:
        return self.translate(node)

    def loop(self, kind: str, body: Op, limit: Tuple) -> Op:
        if len(limit) != 3 or any(end in (S.Infinity, S.NegativeInfinity) for end in limit[1:]):
            raise refusal("an infinite series")
        return op(kind, *map(self, limit), body)

    def holds(self, rule: Requirement) -> Op:
        plates = (Tuple(*plate) for plate in reversed(rule.plates))
        return reduce(lambda body, plate: self.loop("every", body, plate), plates, self.test(rule))

    def test(self, rule: Requirement) -> Op:
        """A requirement at one index of its plates. An equation, such as a sum of chances, allows for rounding."""
        if rule.relation == "holds":
            return self(rule.left)
        if rule.relation not in RELATIONS:
            return op(rule.relation, self(rule.left))
        rounds = rule.relation == "==" and not (rule.left.is_integer and rule.right.is_integer)
        return op("close" if rounds else rule.relation, self(rule.left), self(rule.right))

    def branches(self, node: sympy.Piecewise, value: Callable[[Basic], Op]) -> Op:
        result = undefined("no case of a piecewise formula applies")
        for branch, condition in reversed(node.args):
            result = value(branch) if condition is S.true else choose(self(condition), value(branch), result)
        return result

    @translate.register(sympy.Piecewise)
    def _cases(self, node: sympy.Piecewise) -> Op:
        return self.branches(node, self)

    @translate.register(special.Where)
    def _where(self, node: Basic) -> Op:
        result = self(node.args[0])
        for rule in reversed(node.args[1:]):
            result = choose(self.holds(rule), result, undefined(rule.message or f"{rule} must hold"))
        return result

    @translate.register(special.Either)
    def _either(self, node: Basic) -> Op:
        return self(node.args[0]) if isinstance(node, special.Shortcut) else op("either", *map(self, node.args))

    @translate.register(MatrixGeneric)
    def _generic_matrix(self, node: Basic) -> Op:
        value, condition, otherwise = map(self, node.args)
        filled = otherwise if node.args[2].is_Matrix else op("filled", otherwise, *map(self, node.shape))
        return choose(condition, value, filled)

    @translate.register(special.Undefined)
    def _undefined(self, node: Basic) -> Op:
        return undefined(node.args[0].name)

    @translate.register(AtKink)
    def _at_kink(self, node: Basic) -> Op:
        return undefined("the formula changes here, so its derivative needs the oracle")

    @translate.register(sympy.Symbol)
    @translate.register(sympy.MatrixSymbol)
    def _symbol(self, node: Basic) -> Op:
        return op("name", detail=node)

    @translate.register(sympy.Number)
    @translate.register(type(S.ComplexInfinity))
    @translate.register(special.Held)
    def _number(self, node: Expr) -> Op:
        if node in (S.NaN, S.ComplexInfinity):
            return undefined("the expression is undefined")
        return number(sympy.Rational(node) if node.is_Float else unhold(node))

    @translate.register(special.Data)
    def _data(self, node: special.Data) -> Op:
        if node.array.size > LARGEST_EMBEDDED_DATA:
            raise refusal(f"more than {LARGEST_EMBEDDED_DATA:,} built-in data values")
        return op("data", detail=node)

    @translate.register(BooleanAtom)
    def _truth(self, node: Basic) -> Op:
        return TRUE if node else FALSE

    @translate.register(Relational)
    def _relation(self, node: Relational) -> Op:
        return op(node.rel_op, *map(self, node.args))

    @translate.register(sympy.And)
    @translate.register(sympy.Or)
    def _connective(self, node: Basic) -> Op:
        """A condition with a root or a logarithm is reached last, and only if the others leave the matter open."""
        first, *others = sorted(node.args, key=_may_be_undefined)
        result, is_and = self(first), isinstance(node, sympy.And)
        for other in others:
            if _may_be_undefined(other):
                result = choose(result, self(other), FALSE) if is_and else choose(result, TRUE, self(other))
            else:
                result = op(type(node).__name__, result, self(other))
        return result

    @translate.register(sympy.Max)
    @translate.register(sympy.Min)
    def _associative(self, node: Basic) -> Op:
        return reduce(lambda x, y: op(type(node).__name__, x, y), map(self, node.args))

    @translate.register(sympy.Contains)
    def _membership(self, node: Basic) -> Op:
        if node.args[1] is not S.Integers:
            raise refusal(f"membership of {node.args[1]}")
        return op("integer", self(node.args[0]))

    @translate.register(sympy.log)
    def _log(self, node: Expr) -> Op:
        if node.args[1:]:
            return self(definition(node))
        x = with_expm1(node.args[0])
        plain = op("log", self(x))
        if x.is_Add and x.as_coeff_Add()[0] == 1:
            return op("Log1p", self(x - 1))
        if isinstance(-x, special.Expm1):
            forms = plain, op("Log1p", negative(op("exp", self((-x).args[0]))))
            return op("either", *forms, *forms)
        return plain

    @translate.register(sympy.polygamma)
    def _polygamma(self, node: Expr) -> Op:
        return op("digamma", self(node.args[1])) if node.args[0] == 0 else op("polygamma", *map(self, node.args))

    @translate.register(sympy.Add)
    def _add(self, node: Expr) -> Op:
        terms = sorted(self._centred(node.args), key=lambda term: term.kind == "negative")
        return reduce(lambda x, y: op("matrix sum", x, y), terms) if node.is_Matrix else add(*terms)

    def _centred(self, terms: tuple[Expr, ...]) -> list[Op]:
        """x[i] − x̄ is taken about the first entry: equal data then give exactly 0, and large ones lose no digits."""
        for term in terms:
            if isinstance(mean := -term, special.Mean):
                index, first, _ = mean.plate
                entries = {
                    special.replace(mean.body, {index: i})
                    for other in terms
                    for i in special.free(other)
                    if i.is_integer
                }
                if entry := next((other for other in terms if other in entries), None):
                    pivot = op("pivot", self(special.replace(mean.body, {index: first})))
                    # The pivot comes back whole only from a plate that has an entry.
                    shift = choose(op(">", self(mean.plate.size), ZERO), pivot, ZERO)
                    total = self.loop("sum", subtract(self(mean.body), shift), mean.args[1])
                    centred = subtract(
                        subtract(self(entry), shift), divide(total, op("Max", self(mean.plate.size), ONE))
                    )
                    return [centred, *(self(other) for other in terms if other not in (term, entry))]
        return list(map(self, terms))

    @translate.register(sympy.Mul)
    def _multiply(self, node: Expr) -> Op:
        above: list[Op] = []
        below: list[Op] = []
        for factor in (part for part in node.args if not part.is_Matrix):
            if factor.is_Rational and max(abs(factor.p), factor.q) < 1 << 53:
                above.insert(0, number(abs(factor.p)))
                above += [number(-1)] * (factor.p < 0)
                below.append(number(factor.q))
            elif factor.is_Pow and factor.exp.is_Rational and factor.exp < 0:
                below.append(self.power(self(factor.base), -factor.exp))
            else:
                above.append(self(factor))
        top = multiply(*above)
        is_negative = top.kind == "negative"
        scale = divide(negative(top) if is_negative else top, multiply(*below))
        scale = negative(scale) if is_negative else scale
        matrices = [self(part) for part in node.args if part.is_Matrix]
        return multiply(scale, reduce(lambda x, y: op("matrix product", x, y), matrices)) if matrices else scale

    def power(self, base: Op, exponent: Expr) -> Op:
        if base is ONE or exponent == 1:
            return base
        if exponent in (2, S.Half):
            return op("square" if exponent == 2 else "sqrt", base)
        return divide(ONE, base) if exponent == -1 else op("Pow", base, self(exponent))

    @translate.register(sympy.Pow)
    def _power(self, node: Expr) -> Op:
        return self.power(self(node.base), node.exp)

    @translate.register(sympy.MatPow)
    def _matrix_power(self, node: Expr) -> Op:
        base = op("inverse", self(node.base)) if node.exp.is_negative else self(node.base)
        return (
            base if node.exp == -1 else op("matrix power", base, self(-node.exp if node.exp.is_negative else node.exp))
        )

    @translate.register(sympy.Sum)
    @translate.register(sympy.Product)
    def _series(self, node: Expr) -> Op:
        kind = "sum" if isinstance(node, sympy.Sum) else "product"
        return reduce(lambda body, limit: self.loop(kind, body, limit), node.limits, self(node.function))

    @translate.register(special.Largest)
    @translate.register(special.Smallest)
    def _extreme(self, node: Loop) -> Op:
        return self.loop(type(node).__name__.lower(), self(node.body), node.args[1])

    @translate.register(SumProduct)
    def _sum_product(self, node: SumProduct) -> Op:
        return contracted(node.layout, ([*map(self, entries)] for entries in node.tables), add, multiply)

    @translate.register(special.Fold)
    def _fold(self, node: special.Fold) -> Op:
        result, state, start, step, plate = node.args
        return op("fold", *map(self, (*plate, result, *state, *start, *step)))

    @translate.register(special.MatrixSum)
    @translate.register(special.MatrixMean)
    @translate.register(special.Stack)
    def _matrix_loop(self, node: matrix_nodes.MatrixLoop) -> Op:
        total = op("name", detail=Dummy())
        index, lower, upper = map(self, node.plate)
        term = self(node.body)
        if isinstance(node, special.Stack):
            step = op("placed", total, add(subtract(index, lower), ONE), term)
        else:
            step = op("matrix sum", total, term)
        result = divide(total, op("Max", self(node.plate.size), ONE)) if isinstance(node, special.MatrixMean) else total
        return op("fold", index, lower, upper, result, total, op("zeros", *map(self, node.shape)), step)

    @translate.register(sympy.MatrixBase)
    @translate.register(sympy.ImmutableMatrix)
    def _matrix(self, node: sympy.MatrixBase) -> Op:
        return op("matrix", op("list", *(op("list", *map(self, row)) for row in node.tolist())))

    @translate.register(special.Member)
    def _member(self, node: special.Member) -> Op:
        if node.base.is_Matrix:
            return op("row", self(node.base), self(node.indices[0]))
        if isinstance(node.base, Tuple):
            return self(Element(node.base, *node.indices))
        return op("matrix", op("member", self(node.base), op("list", *map(self, node.indices))))

    @translate.register(special.Scalar)
    def _scalar(self, node: special.Scalar) -> Op:
        return op("cell", self(node.matrix), ONE, ONE)

    @translate.register(Element)
    def _element(self, node: Element) -> Op:
        base, (first, *rest) = node.base, node.indices
        if base.is_Matrix:
            return op("cell", self(base), self(first), self(rest[0]) if rest else ONE)
        if isinstance(base, Tuple):
            entries = (Element(entry, *rest) if rest else entry for entry in base)
            return self(cases(*((entry, sympy.Eq(first, place)) for place, entry in enumerate(entries, 1))))
        return op("entry", *map(self, node.args))

    @translate.register(special.Length)
    def _length(self, node: special.Length) -> Op:
        base, axis = node.args
        if isinstance(base, Element):
            raise refusal("a ragged plate, whose values are no array")
        if isinstance(base, Tuple):
            return self(special.Length(base[0], axis - 1))
        return (
            op(("rows", "columns")[int(axis) > 1], self(base))
            if base.is_Matrix
            else op("length", self(base), detail=axis)
        )

    @translate.register(Root)
    def _root(self, node: Root) -> Op:
        """A discrete quantile is refused: floats cannot tell a tie from a near miss."""
        if type(node) is Root:
            x, function, lower, upper = node.args
            rise = self(function)
        elif type(node) is special.Quantile and node.args[3] != 0:
            x, cdf, sf, _, lower, upper, p, q, _ = node.args
            rise = choose(op("<", self(p), self(q)), subtract(self(cdf), self(p)), subtract(self(q), self(sf)))
        else:
            raise refusal(f"an answer that holds {type(node).__name__}")
        return op("root", self(x), rise, self(lower), self(upper))


def _may_be_undefined(condition: Basic) -> bool:
    return any(isinstance(n, sympy.log) or (n.is_Pow and not n.exp.is_integer) for n in special.nodes(condition))
