"""What certainly holds of each name, put into its symbol."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from sympy import Basic, MatrixSymbol, Mul, S, Symbol

from symbayes.algebra import Facts
from symbayes.model.conditions import Conditions, is_simple, support_rule
from symbayes.model.parents import Span, owner
from symbayes.model.scope import Need
from symbayes.model.structure import Definition, Layout
from symbayes.special import Element, Length, Requirement, free, rebuild
from symbayes.special.array_nodes import DefiniteTabulated, SymmetricTabulated
from symbayes.special.definiteness import marked
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_nodes import DefiniteMember, DefiniteSymbol, Member, SymmetricSymbol

Traits = dict[str, set[str]]
_RULES = {"positive": ">", "nonnegative": ">=", "integer": "integer"}


def _traits_in(rule: Requirement) -> set[str]:
    if rule.relation == "integer":
        return {"integer"}
    if rule.relation not in (">", ">=") or rule.right < 0:
        return set()
    return {"positive" if rule.relation == ">" or rule.right > 0 else "nonnegative"}


def _covers(rule: Requirement, exact: dict[tuple[Basic, int], Basic]) -> bool:
    """Whether a requirement on an element is about the whole sequence."""
    node = rule.left
    if not isinstance(node, Element):
        return True
    ranges = {plate.variable: plate[1:] for plate in rule.plates}
    return len(set(node.indices)) == len(node.indices) and all(
        ranges.get(index) in ((1, exact.get((node.base, axis))), (1, Length(node.base, axis)))
        for axis, index in enumerate(node.indices, start=1)
    )


def find_traits(conditions: Conditions, needs: Iterable[Need], definitions: Iterable[Definition]) -> Traits:
    """Each name's traits. Those of a random variable join the requirements on its value."""
    traits: Traits = defaultdict(set)
    rules = list(conditions.on[None].values())
    exact = {rule.left.args: rule.right for rule in rules if isinstance(rule.left, Length) and rule.relation == "=="}
    exact = {(base, int(axis)): size for (base, axis), size in exact.items()}
    for rule in rules:
        if is_simple(rule) and owner(rule.left).is_Symbol and _covers(rule, exact):
            traits[owner(rule.left).name] |= _traits_in(rule)
    allowed: Traits = defaultdict(set)
    for need in needs:
        rule = need.rule
        if need.guard is not S.true:
            continue
        if rule.relation == "positive definite":
            _mark(rule.left, traits, conditions)
        elif rule.left.is_Symbol and is_simple(rule):
            allowed[rule.left.name] |= _traits_in(rule) - {"integer"}
        elif rule.left.is_Mul and rule.right == 0 and not rule.left.could_extract_minus_sign():
            # The other factors keep their natural sign.
            loose = [f for f in Mul.make_args(rule.left) if any(map(conditions.parents.is_free, free(f)))]
            base, exponent = loose[0].as_base_exp() if len(loose) == 1 else (S.One, S.One)
            if base.is_Symbol and exponent.is_odd:
                allowed[base.name] |= _traits_in(rule) - {"integer"}
    constants = cache(lambda: Facts(rules))
    for symbol, draws in conditions.parents.draws.items():
        nodes = [draw.nodes[draw.symbols.index(symbol)] for draw in draws]
        if is_matrix(nodes[0]):
            if conditions.parents.is_definite(nodes[0]):
                traits[symbol.name].add("definite")
            continue
        spans = [span for node in nodes for span in conditions.parents.spans(node)]
        ends = [span.lower for span in spans if not span.lower.is_Number]
        known = constants().assuming(*conditions.parents.facts(ends)) if ends else Facts()
        attained = symbol in conditions.observed and not all(draw.law.support.lower_open for draw in draws)
        found = set.intersection(*(_of_span(span, known, traits, attained) for span in spans))
        if conditions.parents.is_free(symbol) and allowed[symbol.name]:
            found.add("positive")
        elif symbol in conditions.observed:
            found |= allowed[symbol.name]
        traits[symbol.name] = found = found - {"nonnegative"} if "positive" in found else found
        for trait in sorted(found):
            for draw, node in zip(draws, nodes, strict=True):
                conditions.add(support_rule(node, _RULES[trait], S.Zero, draw), symbol)
    for definition in definitions:
        if definition.symbol in conditions.observed and Retyper(traits)(definition.value).is_integer:
            traits[definition.symbol.name].add("integer")
            rule = Requirement(definition.node, "integer", 0, f"{definition.node} counts, so it must be an integer")
            conditions.add(rule.within(definition.plates), definition.symbol)
    return traits


def _of_span(span: Span, facts: Facts, traits: Traits, attained: bool) -> set[str]:
    found = set()
    if facts.nonnegative(span.lower):
        found.add("nonnegative")
        if facts.positive(span.lower) or (span.open and not attained):
            found.add("positive")
    if span.integer or (span.lower == span.upper and Retyper(traits)(span.lower).is_integer):
        found.add("integer")
    return found


def _mark(covariance: Basic, traits: Traits, conditions: Conditions) -> None:
    for old, new in marked(covariance).items():
        symbol = owner(old)
        if isinstance(new, DefiniteTabulated):
            traits[str(old)].add("definite")
        elif symbol in conditions.unknowns or symbol is old:
            firm = isinstance(new, (DefiniteSymbol, DefiniteMember)) or symbol in conditions.unknowns
            traits[symbol.name].add("definite" if firm else "symmetric")
            if not firm:
                conditions.add(
                    Requirement(old, "symmetric", 0, f"{old} is part of a covariance, so it must be symmetric")
                )


class Retyper:
    """Swaps each plain symbol for the one that carries its traits."""

    def __init__(self, traits: Traits) -> None:
        self.traits = traits
        self.done: dict[Basic, Basic] = {}

    def __call__(self, expression: Basic) -> Basic:
        if expression not in self.done:
            self.done[expression] = self._rule(expression, tuple(map(self, expression.args)))
        return self.done[expression]

    def _rule(self, node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if (
            node.is_Symbol
            and node == Symbol(node.name, real=True)
            and (found := self.traits.get(node.name, set()) & _RULES.keys())
        ):
            found = found - {"nonnegative"} if "positive" in found else found
            return Symbol(node.name, real=True, **dict.fromkeys(found, True))
        if isinstance(node, MatrixSymbol) and (marks := self.traits.get(node.name)):
            return (DefiniteSymbol if "definite" in marks else SymmetricSymbol)(*parts)
        if isinstance(node, Member) and node.base.is_Symbol and "definite" in self.traits.get(node.base.name, ()):
            return DefiniteMember(*parts)
        if isinstance(node, SymmetricTabulated) and str(node) in self.traits:
            return DefiniteTabulated(*parts)
        return rebuild(node, parts)

    def layout(self, name: str, layout: Layout) -> Layout:
        definite = "definite" in self.traits.get(name, ())
        return Layout(tuple(map(self, layout.extents)), tuple(map(self, layout.shape)), definite)
