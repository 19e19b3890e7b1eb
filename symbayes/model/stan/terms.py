"""Expressions of the notation as a Stan program is run on them. SymPy does the arithmetic, and `Op` is all the rest."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sympy import Add, Basic, Dummy, Expr, Mul, S, Symbol, oo
from sympy.core.symbol import Str

from symbayes.errors import ModelError
from symbayes.model.tokens import Place
from symbayes.special import free, nodes, rewrite

LONGEST_WRITTEN_OUT = 12
TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
LOOPS = ("sum", "prod", "mean", "max", "min", "list")
_OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
_SYMMETRIC = {"Normal": 0, "Cauchy": 0, "Laplace": 0, "Logistic": 0, "StudentT": 1}
"""Where each symmetric family has its centre among its arguments."""


class Op(Expr):
    """Op(name, *operands). A name is that of a function or a family, a key of TESTS, or one of these:

    - `at`: a name and its indices;  `if`: a condition and two values;  `and`, `or`; a condition is 1 or 0.
    - `for sum` and the other LOOPS: a body, an index and its two ends.
    - `[]`: a list;  `=sd`: a named argument;  `^`, `@`, `.T`;  `matrix`: a name that needs its shape declared.
    - `unset`: an element that was never assigned;  `?`: what cannot be written, with the reason.
    """

    is_commutative = True
    is_number = False

    def __new__(cls, name: str | Str, *operands: Any) -> Expr:
        text, operands = str(getattr(name, "name", name)), tuple(map(S, operands))
        simpler = _RULES[text](*operands) if text in _RULES else None
        return Expr.__new__(cls, Str(text), *operands) if simpler is None else S(simpler)

    name = property(lambda self: self.args[0].name)
    operands = property(lambda self: self.args[1:])

    @property
    def bound_symbols(self) -> tuple[Basic, ...]:
        return self.args[2:3] if self.name.startswith("for ") else ()

    def _eval_is_integer(self) -> bool | None:
        if self.name in ("at", "for sum", "for max", "for min"):
            return self.args[1].is_integer or None
        if self.name in ("if", "max", "min"):
            return all(operand.is_integer for operand in self.operands) or None
        return is_condition(self) or self.name in ("floor", "ceiling") or None


class Range(NamedTuple):
    """An index and its ends."""

    variable: Dummy
    lower: Expr
    upper: Expr

    @property
    def size(self) -> Expr:
        return self.upper - self.lower + 1


class NeedsValues(Exception):
    """The program can be read only with numbers for these symbols; with none, only if the loop in hand is unrolled."""

    def __init__(self, symbols: Iterable[Basic], reason: str, place: Place | None = None) -> None:
        self.symbols, self.reason, self.place = frozenset(symbols), reason, place


def is_op(value: Basic, *names: str) -> bool:
    return isinstance(value, Op) and value.name in names


def is_condition(value: Basic) -> bool:
    return is_op(value, "and", "or", *TESTS)


def ops(value: Basic, *names: str) -> Iterator[Op]:
    return (node for node in nodes(value) if is_op(node, *names)) if holds_op(value, *names) else iter(())


@lru_cache(maxsize=1 << 14)
def holds_op(value: Basic, *names: str) -> bool:
    return is_op(value, *names) or any(holds_op(part, *names) for part in value.args)


def changed(value: Basic, change: Callable[[Any], Basic]) -> Any:
    """With the change made to each `Op`, the innermost first."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = node if parts == node.args else node.func(*parts)
        return change(node) if isinstance(node, Op) else node

    return rewrite(value, rule)


def index(name: str = "i") -> Dummy:
    return Dummy(name, integer=True)


def at(name: Basic, *indices: Any) -> Expr:
    return Op("at", name, *indices) if indices else name


def truth(value: Expr) -> Expr:
    return value if is_condition(value) else Op("!=", value, 0)


def negation(value: Expr) -> Expr:
    if is_op(value, *TESTS):
        return Op(_OPPOSITES[value.name], *value.operands)
    if is_op(value, "and", "or"):
        return Op("or" if value.name == "and" else "and", *map(negation, value.operands))
    return Op("==", value, 0)


def between(lower: Any, value: Any, upper: Any) -> Expr:
    return Op("and", Op(">=", value, lower), Op("<=", value, upper))


def conjuncts(condition: Expr) -> tuple[Expr, ...]:
    return condition.operands if is_op(condition, "and") else () if condition is S.One else (condition,)


def over(kind: str, body: Expr, span: Range, *, written_out: bool = True) -> Expr:
    """A reduction over a range. One of a few terms is written out."""
    variable, size = span.variable, span.size
    if written_out and size.is_Integer and size <= (LONGEST_WRITTEN_OUT if kind in ("sum", "prod", "list") else 0):
        terms = [body.xreplace({variable: span.lower + k}) for k in range(size)]
        if kind == "mean":
            raise ModelError("there is nothing to take the mean of")
        return {"sum": Add, "prod": Mul, "max": lambda: -oo, "min": lambda: oo}.get(kind, _listed)(*terms)
    if kind == "sum" and variable not in free(body) and not holds_op(body, "logpdf"):
        return body * size
    return Op(f"for {kind}", body, *span)


def _listed(*terms: Expr) -> Expr:
    return Op("[]", *terms)


def power(base: Expr, exponent: Expr) -> Expr:
    """SymPy is given only small whole exponents: it would compute any other power, or change where it is defined."""
    bits = max(abs(base.p), base.q).bit_length() if base.is_Rational else 0
    is_plain = exponent.is_Integer and abs(exponent) <= 64 and abs(exponent) * bits < 4096
    return base**exponent if is_plain else Op("^", base, exponent)


def weight(logarithm: Expr) -> Expr:
    """exp(logarithm), with each log density and logarithm in it undone."""
    factors, rest = [], []
    for term in Add.make_args(logarithm):
        times, core = term.as_coeff_Mul()
        if term is -oo:
            return S.Zero
        if is_op(core, "log", "logpdf") and times.is_Integer:
            factors.append(power(core.operands[0] if core.name == "log" else Op("pdf", *core.operands), times))
        elif is_op(term, "if"):
            factors.append(Op("if", term.operands[0], *map(weight, term.operands[1:])))
        elif is_op(term, "for sum") and holds_op(term, "log", "logpdf"):
            factors.append(Op("for prod", weight(term.operands[0]), *term.operands[1:]))
        else:
            rest.append(term)
    return Mul(*factors, Op("exp", Add(*rest)))


def _test(name: str) -> Callable[[Expr, Expr], Any]:
    def rule(left: Expr, right: Expr) -> Any:
        if left.is_Number and right.is_Number:
            return int(bool(TESTS[name](left, right)))
        if is_condition(left) and right == 0 and name in ("==", "!="):
            return left if name == "!=" else negation(left)
        if oo in (abs(left) if left.is_Number else left, abs(right) if right.is_Number else right):
            return int(bool(TESTS[name](*(side if side.is_Number else 0 for side in (left, right)))))
        gap = left - right
        return int(bool(TESTS[name](gap, 0))) if gap.is_Rational else None

    return rule


def _joined(name: str, idle: int) -> Callable[..., Any]:
    def rule(*operands: Expr) -> Any:
        flat = [part for each in map(truth, operands) for part in (each.operands if is_op(each, name) else (each,))]
        kept = tuple(dict.fromkeys(part for part in flat if part != idle))
        if any(part.is_Number or (is_op(part, *TESTS) and negation(part) in kept) for part in kept):
            return 1 - idle
        return idle if not kept else kept[0] if len(kept) == 1 else None if kept == operands else Op(name, *kept)

    return rule


def _choice(condition: Expr, chosen: Expr, other: Expr) -> Any:
    if condition.is_Number or chosen == other:
        return other if condition == 0 else chosen
    return None if is_condition(condition) else Op("if", truth(condition), chosen, other)


def _entry(name: Basic, *indices: Expr) -> Any:
    if not (is_op(name, "[]") and indices[0].is_Integer and 0 < indices[0] <= len(name.operands)):
        return None
    return at(name.operands[int(indices[0]) - 1], *indices[1:])


def _half(law: Expr, point: Expr) -> Any:
    is_plain = (
        isinstance(law, Op) and law.name in _SYMMETRIC and not any(is_op(a, "=lower", "=upper") for a in law.args)
    )
    return S.Half if is_plain and law.operands[_SYMMETRIC[law.name]] == point else None


def _of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*operands) if all(each.is_Rational for each in operands) else None


_RULES: dict[str, Callable[..., Any]] = {
    **{name: _test(name) for name in TESTS},
    "and": _joined("and", 1),
    "or": _joined("or", 0),
    "if": _choice,
    "at": _entry,
    "cdf": _half,
    "sf": _half,
    "exp": {S.Zero: 1, -oo: 0}.get,
    "log": {S.One: 0, S.Zero: -oo}.get,
    "floor": _of_numbers(lambda x: x.p // x.q),
    "ceiling": _of_numbers(lambda x: -(-x.p // x.q)),
    "abs": _of_numbers(abs),
    "max": _of_numbers(max),
    "min": _of_numbers(min),
}
UNSET = Op("unset")


class Known:
    """Decides conditions from the range of each index, and from other conditions that are taken to hold."""

    def __init__(self) -> None:
        self.ranges: dict[Basic, tuple[Expr, Expr]] = {}

    def span(self, lower: Any, upper: Any, name: str = "i") -> Range:
        """A new index."""
        found = Range(index(name), S(lower), S(upper))
        self.ranges[found.variable] = found[1:]
        return found

    def nonnegative(self, value: Expr, facts: Iterable[Expr] = ()) -> bool:
        """Whether a whole number is shown to be at least 0."""
        if value.is_Number:
            return bool(value >= 0)
        if any((rest := value - gap).is_Rational and rest >= 0 for fact in facts for gap in _gaps(fact)):
            return True
        linear = {rest: times for times, rest in (term.as_coeff_Mul() for term in Add.make_args(value))}
        # The ends of a range are written in older indices, and in sizes.
        ranged = sorted(linear.keys() & self.ranges.keys(), key=lambda s: (getattr(s, "dummy_index", 0), str(s)))
        if not ranged or abs(end := self.ranges[ranged[-1]][int(bool(linear[ranged[-1]] < 0))]) is oo:
            return False
        return self.nonnegative(value + linear[ranged[-1]] * (end - ranged[-1]), facts)

    def decided(self, condition: Expr, facts: tuple[Expr, ...] = ()) -> Expr:
        """The condition, without the parts that are shown to be true or false."""
        if condition.is_Number or condition in facts or negation(condition) in facts:
            return condition if condition.is_Number else S(int(condition in facts))
        if is_op(condition, "and", "or"):
            return Op(condition.name, *(self.decided(part, facts) for part in condition.operands))
        condition = Op(condition.name, *(self.pruned(side, facts) for side in condition.operands))
        for verdict, test in ((1, condition), (0, negation(condition))) if is_op(condition, *TESTS) else ():
            if test.name == "!=":
                holds = any(self._shown(Op(name, *test.operands), facts) for name in "<>")
            else:
                holds = self._shown(test, facts)
            if holds:
                return S(verdict)
        return condition

    def _shown(self, test: Expr, facts: tuple[Expr, ...]) -> bool:
        return bool(gaps := _gaps(test)) and all(self.nonnegative(gap, facts) for gap in gaps)

    def _with(self, facts: tuple[Expr, ...], condition: Expr) -> tuple[Expr, ...]:
        """A whole number that misses an end of its range lies inside it."""
        for test in conjuncts(condition):
            names = [name for name in "<>" if is_op(test, "!=") and self._shown(Op(f"{name}=", *test.operands), facts)]
            facts = (*facts, test, *(Op(name, *test.operands) for name in names))
        return facts

    def pruned(self, value: Expr, facts: tuple[Expr, ...] = ()) -> Expr:
        """Without the branches that are shown never to be taken."""
        if not holds_op(value, "if"):
            return value
        if is_op(value, "if"):
            condition, chosen, other = value.operands
            if (condition := self.decided(condition, facts)).is_Number:
                return self.pruned(chosen if condition else other, facts)
            sides = ((chosen, condition), (other, negation(condition)))
            return Op("if", condition, *(self.pruned(side, self._with(facts, when)) for side, when in sides))
        return value.func(*(self.pruned(part, facts) for part in value.args))


@lru_cache(maxsize=1 << 12)
def _gaps(test: Expr) -> tuple[Expr, ...]:
    """What is at least 0 exactly where a comparison of whole numbers holds."""
    if not is_op(test, "<", "<=", ">", ">=", "==") or not (gap := test.operands[0] - test.operands[1]).is_integer:
        return ()
    return {"<": (-gap - 1,), "<=": (-gap,), ">": (gap - 1,), ">=": (gap,), "==": (gap, -gap)}[test.name]


def assigned(value: Expr) -> tuple[Expr, list[tuple[Expr, tuple[Range, ...]]]]:
    """The value without its unset branches, and the conditions, under their loops, for it never to take one."""
    if not holds_op(value, "unset") or value == UNSET:
        return value, [(S.Zero, ())] * (value == UNSET)
    if is_op(value, "if"):
        (condition, rules), *sides = map(assigned, value.operands)
        for (_, needs), spared in zip(sides, (negation(condition), condition), strict=True):
            rules += [(Op("or", spared, need), loops) for need, loops in needs]
        kept = [side for side, _ in sides if side != UNSET]
        return Op("if", condition, *kept) if len(kept) == 2 else kept[0] if kept else UNSET, rules
    parts = [assigned(part) for part in value.args]
    own = (Range(*(part for part, _ in parts[2:])),) if getattr(value, "bound_symbols", ()) else ()
    rules = [(need, (*own, *loops)) for _, needs in parts for need, loops in needs]
    return UNSET if any(part == UNSET for part, _ in parts) else value.func(*(part for part, _ in parts)), rules


def symbol(name: str, is_int: bool) -> Symbol:
    return Symbol(name, integer=True) if is_int else Symbol(name)
