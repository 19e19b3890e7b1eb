"""What an expression asks of its parts: indices in range, and arguments inside their functions' domains."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sympy
from sympy import Basic, Expr, Piecewise, Product, S, Sum, Tuple

from symbayes.algebra import linear
from symbayes.families import Distribution
from symbayes.model.arrangements import Arrangement, Ragged
from symbayes.model.structure import Layout
from symbayes.special import Element, Generic, PhiInverse, Plate, Requirement, all_of, free, replace
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_nodes import MatrixLoop, Member
from symbayes.special.sequences import Loop, Recurrence


class Part(NamedTuple):
    """A subexpression, with the plates round it and the condition under which it is reached."""

    node: Basic
    plates: tuple[Plate, ...]
    guard: Basic


def expressions_of(law: Distribution) -> list[Basic]:
    """The law's parameters, as they were written."""
    if hasattr(law, "base"):
        return [*expressions_of(law.base), *(getattr(law, end) for end in ("lower", "upper") if hasattr(law, end))]
    found: list[Basic] = []
    for value in (getattr(law, "written", None) or law.parameters).values():
        for each in value if isinstance(value, tuple) else (value,):
            found += expressions_of(each) if isinstance(each, Distribution) else [each] * isinstance(each, Basic)
    return found


def branches(choice: Piecewise) -> Iterator[tuple[Expr, Basic]]:
    """Each value, with the whole condition under which it is taken."""
    passed: list[Basic] = []
    for value, condition in choice.args:
        yield value, all_of(condition, *passed)
        passed.append(sympy.Not(condition))


def plates_of(node: Basic) -> tuple[Plate, ...]:
    """The plates that a sum, product or other loop binds, outermost first."""
    if isinstance(node, (Sum, Product, Loop, MatrixLoop)):
        return tuple(Plate(*limit) for limit in reversed(node.args[1:]))
    return ()


def parts(expressions: Iterable[Basic], plates: tuple[Plate, ...] = ()) -> Iterator[Part]:
    pending = [Part(expression, plates, S.true) for expression in expressions]
    seen = set()
    while pending:
        part = node, plates, guard = pending.pop()
        if part in seen or not node.args:
            continue
        seen.add(part)
        yield part
        if isinstance(node, Piecewise):
            pending += [Part(value, plates, all_of(guard, taken)) for value, taken in branches(node)]
            pending += [Part(pair.args[1], plates, guard) for pair in node.args]
        elif isinstance(node, Generic):
            value, condition, otherwise = node.args
            pending += [Part(value, plates, guard & condition), Part(otherwise, plates, guard & ~condition)]
        elif isinstance(node, (sympy.And, sympy.Or)):
            # In `t > 1 and y[t - 1] > 0` the element is read only where the test of the index leaves the matter open.
            plain = [
                each
                for each in node.args
                if plates and not each.has(Element) and free(each) & {p.variable for p in plates}
            ]
            open_ = sympy.And(*(plain if isinstance(node, sympy.And) else map(sympy.Not, plain)))
            pending += [Part(each, plates, guard if each in plain else guard & open_) for each in node.args]
        elif inner := plates_of(node):
            outer = [plate for plate in plates if plate not in inner]
            pending.append(Part(node.args[0], (*outer, *inner), guard))
            pending += [Part(limit, plates, guard) for limit in node.args[1:]]
        elif isinstance(node, Recurrence):
            _, states, start, step, clock = node.args
            steps = parts([step], (*plates, Plate(*clock)))
            yield from (
                Part(*each[:2], each.guard & guard) for each in steps if free(Tuple(*each[::2])).isdisjoint(states)
            )
            pending += [Part(each, plates, guard) for each in (start, clock)]
        elif not hasattr(node, "bound_symbols"):
            pending += [Part(argument, plates, guard) for argument in node.args]


def extreme(index: Expr, plates: Iterable[Plate], *, top: bool) -> Expr:
    """The greatest or least value of an index over the plates that it is linear in."""
    for plate in reversed(list(plates)):
        if index == plate.variable:
            index = plate.upper if top else plate.lower
        elif plate.variable in free(index) and (line := linear(index, plate.variable)) and line[1].is_Rational:
            index = replace(index, {plate.variable: plate.upper if (line[1].p > 0) == top else plate.lower})
    return index


def index_rules(part: Part, layouts: dict[str, Layout], arrangements: dict[str, Arrangement]) -> Iterator[Requirement]:
    """That each index of an element is a whole number within its extent."""
    node = part.node
    if not isinstance(node, (Element, Member)):
        return
    if is_matrix(node.base):
        extents = node.base.shape
    elif getattr(node.base, "name", None) in layouts:
        extents = layouts[node.base.name].extents
        if isinstance(ragged := arrangements.get(node.base.name), Ragged):
            extents = [ragged.length(node.indices[:axis]) for axis in range(len(extents))]
    else:
        return
    # Under a guard, some indices of the plate are never reached.
    plates = part.plates if part.guard is S.true else ()
    for index, extent in zip(node.indices, extents, strict=False):
        message = f"the index of {node} must be a whole number from 1 to {extent}"
        if not index.is_integer:
            yield Requirement(index, "integer", 0, message)
        if not (extreme(index, part.plates, top=False) - 1).is_nonnegative:
            yield Requirement(extreme(index, plates, top=False), ">=", 1, message)
        if not free(S(extent)).isdisjoint(plate.variable for plate in part.plates):
            if not extreme(extent - index, part.plates, top=False).is_nonnegative:
                yield Requirement(extent, ">=", index, message)
        elif not (extent - extreme(index, part.plates, top=True)).is_nonnegative:
            yield Requirement(extent, ">=", extreme(index, plates, top=True), message)


def divisor_rules(node: Basic) -> Iterator[Requirement]:
    """That nothing is divided by 0. An answer may cancel the divisor, and would then have a value there."""
    if node.is_Pow and node.exp.is_Integer and node.exp < 0:
        yield Requirement(node.base, "!=", 0, f"the model divides by {node.base}")


def domain_rules(node: Basic) -> Iterator[Requirement]:
    """That a logarithm or a root is real."""
    if isinstance(node, sympy.log):
        yield Requirement(node.args[0], ">", 0, f"{node} needs a positive argument")
    elif isinstance(node, (sympy.asin, sympy.acos, sympy.atanh, PhiInverse)):
        x, closed = node.args[0], "=" * isinstance(node, (sympy.asin, sympy.acos))
        inside = x * (1 - x) if isinstance(node, PhiInverse) else 1 - x**2
        yield Requirement(inside, ">" + closed, 0, f"{node} must be real and finite")
    elif isinstance(node, (sympy.acosh, sympy.loggamma)):
        relation, end = (">=", 1) if isinstance(node, sympy.acosh) else (">", 0)
        yield Requirement(node.args[0], relation, end, f"{node} must be real and finite")
    elif node.is_Pow and node.exp.is_Rational and not node.exp.is_Integer:
        yield Requirement(node.base, ">" if node.exp < 0 else ">=", 0, f"{node} must be real")
    elif node.is_Pow and not node.exp.is_Rational and not node.base.is_Number:
        yield Requirement(node.base, ">=", 0, f"{node} must be real")


def is_partial(node: Basic) -> bool:
    """Whether it is an operation that some real arguments leave without a value."""
    if node.is_Pow:
        return not (node.exp.is_Integer and node.exp > 0)
    return isinstance(node, (sympy.gamma, sympy.factorial)) or next(domain_rules(node), None) is not None


def legality(node: Basic) -> Requirement:
    """That a partial operation has a finite real value."""
    x = node.args[0]
    if isinstance(node, (sympy.gamma, sympy.factorial)):
        x += int(isinstance(node, sympy.factorial))
        return Requirement((x > 0) | sympy.Ne(x, sympy.floor(x)), "holds", 0, f"{node} must not be at a pole")
    if node.is_Pow and node.exp.is_Integer:
        return Requirement(x, "!=", 0, f"the divisor {x} must not be 0")
    if not node.is_Pow or node.exp.is_Rational:
        return next(domain_rules(node))
    legal = ((x >= 0) | sympy.Eq(node.exp, sympy.floor(node.exp))) & (sympy.Ne(x, 0) | (node.exp >= 0))
    return Requirement(legal, "holds", 0, f"{node} must be real")
