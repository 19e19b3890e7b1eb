"""Walks that visit a shared subexpression once. SymPy's own walk it once for every path that reaches it."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any

from sympy import Basic

from symbayes.special.base import free
from symbayes.special.held import rebuild

_NEW, _UNCHANGED = object(), object()


def nodes(expression: Basic) -> Iterator[Basic]:
    """Every distinct subexpression, the whole included."""
    seen, pending = {expression}, [expression]
    while pending:
        node = pending.pop()
        yield node
        for argument in node.args:
            if argument not in seen:
                seen.add(argument)
                pending.append(argument)


@lru_cache(maxsize=1 << 16)
def _kinds(expression: Basic) -> frozenset[type]:
    return frozenset((type(expression),)).union(*map(_kinds, expression.args))


def holds_kind(expression: Basic, *kinds: type) -> bool:
    """Whether some node is of one of these classes. Unlike `has`, it remembers what it has seen."""
    return any(map(issubclass, _kinds(expression), repeat(kinds)))


def rewrite(expression: Basic, rule: Callable[[Basic, tuple[Basic, ...]], Basic]) -> Basic:
    """Rebuild from the leaves up; `rule` takes a node and its rewritten arguments."""
    done: dict[Basic, Any] = {}
    stack = [(expression, reversed(expression.args), list[Basic]())]
    while True:
        node, pending, parts = stack[-1]
        for argument in pending:
            if (found := done.get(argument, _NEW)) is _NEW:
                stack.append((argument, reversed(argument.args), []))
                break
            # An equal node in the argument's place would make `rebuild` construct its parent again.
            parts.append(argument if found is _UNCHANGED else found)
        else:
            found = rule(node, tuple(parts[::-1]))
            done[node] = _UNCHANGED if found is node else found
            stack.pop()
            if not stack:
                return found
            stack[-1][2].append(found)


def replace(expression: Basic, replacements: Mapping[Basic, Basic]) -> Basic:
    """Swap whole subexpressions, all at once. Bound variables stay, and no huge number is ever computed."""
    keys = [free(key) for key in replacements]
    done: dict[Basic, Basic] = dict(replacements)

    def visit(node: Basic) -> Basic:
        if node in done:
            return done[node]
        names = free(node)
        if not node.args or not any(key <= names for key in keys):
            return node
        bound = set(getattr(node, "bound_symbols", ()))
        if any(key & bound for key in keys):
            inner = {key: value for key, value in replacements.items() if not free(key) & bound}
            arguments = tuple(replace(argument, inner) for argument in node.args)
        else:
            arguments = tuple(map(visit, node.args))
        done[node] = rebuild(node, arguments)
        return done[node]

    return visit(expression)


def swapped(expression: Basic, replacements: Mapping[Basic, Basic]) -> Basic:
    """Unlike `replace`, it reaches bound variables too: a name for a member of a plate holds under its product."""
    return rewrite(expression, lambda node, parts: replacements[node] if node in replacements else rebuild(node, parts))
