"""Less work for code in floats: no sign that a case has settled, no tail computed twice, no inverse for a product."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from symbayes.render.code.operations import LOOPS, ONE, Op, add, choose, divide, multiply, negative, op, subtract
from symbayes.render.code.signs import Signs

Facts = tuple[Op, ...]
"""Operations that are never negative."""
MOST_FACTS = 6
_SIGNS = ("sign of gamma", "sign of power")
_LOG_TAILS = {"log Phi", "log BetaI", "log GammaP", "log GammaQ"}
_TAILS = {*_LOG_TAILS, "BetaI", "GammaP", "GammaQ"}
_BINDERS = (*LOOPS, "fold", "root")


def pruned(root: Op, never_negative: Iterable[Op]) -> Op:
    signs = Signs(given := tuple(never_negative))

    def is_nonnegative(x: Op, facts: Facts) -> bool:
        rests = (_linear(subtract(x, fact)).items() for fact in (*given, *facts))
        return signs.of(x) > 0 or any(all(not n or n * signs.of(part) > 0 for part, n in rest) for rest in rests)

    @cache
    def has_sign(node: Op) -> bool:
        return node.kind in _SIGNS or any(map(has_sign, node.args))

    @cache
    def visit(node: Op, facts: Facts) -> Op:
        if facts and not has_sign(node):
            return visit(node, ())
        if node.kind in _SIGNS and is_nonnegative(node.args[0], facts):
            return ONE
        if node.kind == "either" and (logs := [k for k, form in enumerate(node.args[-2:]) if form.kind in _LOG_TAILS]):
            return visit(node.args[logs[0]], facts)  # a tail's own logarithm keeps its digits at both ends
        if node.kind == "if":
            test, *cases = node.args
            known = ((*facts, *_implied(test, holds))[:MOST_FACTS] for holds in (True, False))
            return _one_tail(visit(test, facts), *map(visit, cases, known))
        if node.kind in _BINDERS:
            facts = tuple(fact for fact in facts if all(fact.variables.isdisjoint(x.variables) for x in _bound(node)))
        return _rebuilt(node, [visit(part, facts) for part in node.args])

    return visit(root, ())


def _bound(node: Op) -> tuple[Op, ...]:
    return node.args[0], *node.args[4 : 4 + (len(node.args) - 4) // 3]


def _implied(test: Op, holds: bool) -> Facts:
    if test.kind == ("And" if holds else "Or"):
        return tuple(fact for part in test.args for fact in _implied(part, holds))
    if test.kind in ("<", "<=", ">", ">="):
        return (subtract(*test.args[:: 1 if (">" in test.kind) == holds else -1]),)
    return ()


def _linear(node: Op) -> Counter[Op]:
    """The weight of each term. That of `ONE` is the constant."""
    weights: Any = Counter()
    if node.kind in ("add", "negative"):
        for part in node.args:
            (weights.update if node.kind == "add" else weights.subtract)(_linear(part))
    elif node.kind == "number" and node.detail.is_finite:
        weights[ONE] = node.detail
    else:
        weights[node] = 1
    return weights


def _rebuilt(node: Op, parts: list[Op]) -> Op:
    if node.kind == "matrix product":
        return _product(*parts)
    if parts == list(node.args):
        return node
    makers: dict[str, Callable[..., Op]] = {"add": add, "multiply": multiply, "divide": divide, "negative": negative}
    return makers[node.kind](*parts) if node.kind in makers else op(node.kind, *parts, detail=node.detail)


def _product(x: Op, y: Op) -> Op:
    """All the factors after an inverse go into its right-hand side, which keeps the bound on the error small."""
    if x.kind == "solve":
        return op("solve", x.args[0], _product(x.args[1], y))
    if x.kind == "matrix product" and x.args[1].kind == "solve":
        return _product(x.args[0], _product(x.args[1], y))
    if x.kind == "inverse":
        return op("solve", *x.args, y)
    if x.kind == "solve from the right":
        return _product(x.args[1], op("solve", x.args[0], y))
    return op("solve from the right", *y.args, x) if y.kind == "inverse" else op("matrix product", x, y)


def _one_tail(test: Op, x: Op, y: Op) -> Op:
    """An array pays for both cases, so where each takes a tail of one kind, the test chooses its arguments."""
    if not (test.raises or x.raises or y.raises or x.loops or y.loops):
        one, other = _tails(x), _tails(y)
        if len(one) == len(other) == 1 and (first := one.pop()).kind == (second := other.pop()).kind:
            tail = op(first.kind, *(choose(test, *pair) for pair in zip(first.args, second.args, strict=True)))
            x, y = _replaced(x, first, tail), _replaced(y, second, tail)
    return choose(test, x, y)


def _tails(root: Op) -> set[Op]:
    seen, pending = set(), [root]
    while pending:
        if (node := pending.pop()) not in seen and node.kind != "root":
            seen.add(node)
            pending += node.args
    return {node for node in seen if node.kind in _TAILS}


def _replaced(root: Op, old: Op, new: Op) -> Op:
    @cache
    def visit(node: Op) -> Op:
        is_kept = node.kind == "root"
        return new if node is old else node if is_kept else op(node.kind, *map(visit, node.args), detail=node.detail)

    return visit(root)
