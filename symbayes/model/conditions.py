"""Sorts what a model's statements need into requirements on the constants and requirements on the data."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

import sympy
from sympy import Basic, Expr, Max, Min, Mul, S, oo

from symbayes.algebra import Facts, is_zero
from symbayes.errors import DomainError
from symbayes.families import Multivariate
from symbayes.families.arguments import decided
from symbayes.model.covariances import definite
from symbayes.model.domains import Budget, Eliminator, guarded
from symbayes.model.parents import Parents
from symbayes.model.scope import Need, at
from symbayes.model.shares import plain_sums
from symbayes.model.signs import Leaves, Rules, sign_rule
from symbayes.model.structure import Draw, Event
from symbayes.model.tokens import Place
from symbayes.special import Element, Length, Member, Requirement, free, nodes, rebuild, rewrite
from symbayes.special.array_nodes import Kron, SymmetricTabulated, Tabulated
from symbayes.special.matrices import element, is_matrix
from symbayes.special.matrix_nodes import Stack

MOST_LISTED_ATOMS = 200
_SIGNED = {">": (1, ">"), ">=": (1, ">="), "<": (-1, ">"), "<=": (-1, ">="), "==": (1, "=="), "!=": (1, "!=")}
_WORDS = {">": "above {}", ">=": "at least {}", "<": "below {}", "<=": "at most {}", "integer": "a whole number"}


def is_simple(rule: Requirement) -> bool:
    """Whether it is about one name or element alone."""
    return (rule.left.is_Symbol or isinstance(rule.left, Element)) and rule.right.is_Number


def _entrywise(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """An entry of a vector that is given by a formula is that formula."""
    return element(*parts) if isinstance(node, Element) and isinstance(parts[0], Stack) else rebuild(node, parts)


def _holds_in_each_case(rule: Requirement) -> bool:
    """Whether it is about a choice among plain numbers that all meet it, such as a table of probabilities."""
    values = _choices(rule.left)
    if not values:
        return rule.decided() is True
    return all(_holds_in_each_case(Requirement(value, *rule.args[1:])) for value in dict.fromkeys(values))


def _choices(value: Basic) -> list[Basic]:
    """What a case distinction, an entry of a written table or the sum of one of its rows may be."""
    if isinstance(value, sympy.Piecewise):
        return [option for option, _ in value.args]
    entry = value.function if isinstance(value, sympy.Sum) else value
    table = entry.base.base if isinstance(entry, Element) and isinstance(entry.base, Member) else None
    if isinstance(table, sympy.MatrixBase) and entry is not value:
        is_whole = value.limits == ((entry.indices[0], 1, table.cols),) and entry.indices[0] not in free(entry.base)
        return [sympy.Add(*row) for row in table.tolist()] if is_whole else []
    table = entry.base if isinstance(value, Element) and table is None else table
    return table.flat() if isinstance(table, sympy.MatrixBase) else []


def _key(rule: Requirement) -> tuple[Basic, ...]:
    """What a requirement says, without its message."""
    return rule.left, rule.relation, rule.right, rule.plates


def support_rule(node: Basic, relation: str, end: Expr, draw: Draw) -> Requirement:
    message = f"{node} must be {_WORDS[relation].format(end)} under its {draw.law.family} law"
    return Requirement(node, relation, end, message, draw.plates)


class Conditions:
    """The requirements of a model: `on[None]` for the constants, and `on[x]` for the value of a variable."""

    def __init__(self, draws: Iterable[Draw], observed: frozenset[Basic]) -> None:
        self.parents = Parents(draws)
        self.observed = observed
        self.unknowns = frozenset(self.parents.draws) - observed
        self.variables = dict.fromkeys([*self.parents.draws, *sorted(observed, key=str)])
        self.on: dict[Basic | None, dict[tuple[Basic, ...], Requirement]] = defaultdict(dict)
        self.restricting: Container[Place] = ()
        """Where a need that cannot be shown restricts the unknowns, and is no error."""
        self.restrictions: list[Event] = []
        self._facts = Facts()
        self._unlearnt: Rules = []

    @property
    def facts(self) -> Facts:
        """What the requirements so far say."""
        self._facts, self._unlearnt = self._facts.assuming(*self._unlearnt), []
        return self._facts

    def add(self, rule: Requirement, about: Basic | None = None) -> None:
        verdict = decided(rule)
        if verdict is False:
            raise DomainError(f"{rule.message}, but {rule} is false")
        if verdict is None:
            about = min(free(rule) & self.observed, key=str, default=None) if about is None else about
            if self.on[about].setdefault(_key(rule), rule) is rule:
                self._unlearnt.append(rule)

    def settle(self, needs: Iterable[Need], lenient: Iterable[Need]) -> None:
        """Takes the plain needs first, since they help to decide the others. A lenient one fails only if it must."""
        needs = list(dict.fromkeys(needs))
        fixed = []
        for need in filter(self._is_fixed, needs):
            if is_simple(need.rule) and need.guard is S.true:
                self._take(need, [need.rule])
            else:
                fixed.append(need)
        # One with few names may settle the sign of a factor in the next.
        for need in sorted(fixed, key=lambda need: len(free(need.rule))):
            self._take(need, self._tidied(need))
        for need in needs:
            if not self._is_fixed(need):
                self._eliminate(need)
        for need in lenient:
            self._eliminate(need, lenient=True)

    def add_unless_known(self, need: Need) -> None:
        """Takes a need about constants and data, where it does not follow from the requirements so far."""
        if self._is_fixed(need) and not self.facts.assuming(need.guard).holds(need.rule):
            self._take(need, [need.rule])

    def _is_fixed(self, need: Need) -> bool:
        # The form of these shows what makes them definite.
        return free(need.rule).isdisjoint(self.unknowns) and not isinstance(need.rule.left, (SymmetricTabulated, Kron))

    def _take(self, need: Need, rules: Rules) -> None:
        for rule in rules:
            message = need.rule.message if rule.args[:3] == need.rule.args[:3] else f"{need.rule.message}, so {rule}"
            told = Requirement(rule.left, rule.relation, rule.right, message, rule.plates, need.rule.args[5])
            plates = [plate for plate in (*need.plates, *need.rule.plates) if plate not in rule.plates]
            with at(need.place):
                self.add(guarded(told, need.guard, self.unknowns).within(dict.fromkeys(plates)))

    def _tidied(self, need: Need) -> Rules:
        """A product's requirement, without the factors whose sign is known."""
        rule = need.rule
        if rule.relation == "integer" and (shifted := rule.left.as_coeff_Add())[0].is_Integer:
            return [Requirement(shifted[1], "integer")]
        positive = rule.relation == ">" and rule.right == 0
        if positive and rule.left.is_Pow and _key(Requirement(rule.left.base, ">")) in self.on[None]:
            return []
        # No number of digits would show that irrational shares, such as a softmax's, sum to exactly 1.
        if rule.relation == "==" and rule.left.has(sympy.exp) and is_zero(plain_sums(rule.left - rule.right)):
            return []
        sign, relation = _SIGNED.get(rule.relation, (1, ""))
        if relation not in (">", ">=") or not free(rule) or rule.has(oo, -oo, Length):
            return [rule]
        if (value := sign * (rule.left - rule.right)).is_Add:
            return [sign_rule(value, relation == ">")]
        try:
            return Eliminator(self.parents, frozenset(), self.facts, Budget()).meet(value, relation)
        except Leaves:
            with at(need.place):
                return self._refuse(need)

    def _refuse(self, need: Need) -> Rules:
        if need.guard is S.true or not free(need.guard).isdisjoint(self.unknowns):
            raise DomainError(f"{need.rule.message}, but {need.rule} is false")
        return [need.rule]

    def shown(self, needs: Iterable[Need], *, at_once: bool) -> bool:
        """Whether they hold for all values of the unknowns: `at_once`, or under requirements, which are then taken."""
        found = []
        for need in needs:
            try:
                found.append((need, self._tidied(need) if self._is_fixed(need) else self._proof(need)))
            except Leaves:
                return False
        if at_once and any(not self.facts.holds(rule) for _, rules in found for rule in rules):
            return False
        for need, rules in found:
            self._take(need, rules)
        return True

    def _eliminate(self, need: Need, *, lenient: bool = False) -> None:
        rule = need.rule
        try:
            return self._take(need, self._proof(need))
        except Leaves as failure:
            certain = failure.certain
        if need.place in self.restricting and rule.relation in _SIGNED:
            rule = rule.within(plate for plate in need.plates if plate not in rule.plates)
            plates = dict.fromkeys((*need.plates, *need.rule.plates)) if need.guard is not S.true else rule.plates
            self.restrictions.append(Event(~need.guard | rule.condition, tuple(plates), need.place.line))
        elif certain or not lenient:
            names = " and ".join(sorted(map(str, free(rule) & self.unknowns)))
            verdict = f"fails for some values of {names}" if certain else f"cannot be shown for every value of {names}"
            fix = "choose a law with the right range, truncate it with lower= or upper=, or transform it, as with exp"
            if rule.left.has(Tabulated):
                fix = "write it as a sum or product of standard kernels, with a noise term, and in one piece"
                raise need.place.error(f"{rule.message.partition(', but')[0]}, which {verdict}; {fix}")
            raise need.place.error(f"{rule.message}, but `{rule}` {verdict}; {fix}")
        return None

    def _instances(self, value: Basic) -> Iterator[Requirement]:
        """The bounds on whole sequences, for those of their elements that are in a value."""
        rules = [rule for found in self.on.values() for rule in found.values()]
        lengths = {
            (*rule.left.args, rule.right) for rule in rules if isinstance(rule.left, Length) and rule.relation == "=="
        }
        for rule in (rule for rule in rules if isinstance(rule.left, Element) and is_simple(rule)):
            base, ends = rule.left.base, {plate.variable: plate.upper for plate in rule.plates if plate.lower == 1}
            if all((base, axis, ends.pop(index, None)) in lengths for axis, index in enumerate(rule.left.indices, 1)):
                own = (node for node in nodes(value) if isinstance(node, Element) and node.base == base)
                yield from (Requirement(node, rule.relation, rule.right) for node in own)

    def _proof(self, need: Need) -> Rules:
        """Requirements under which a need holds for every value of the unknowns."""
        rule = need.rule
        if (is_simple(rule) and self.parents.implies(rule)) or _holds_in_each_case(rule):
            return []
        restrictions = sympy.And(need.guard, *self.parents.restrictions(free(rule)))
        ranges = [
            Requirement(plate.variable, relation, end)
            for plate in need.plates
            if plate.variable in free(rule)
            for relation, end in ((">=", plate.lower), ("<=", plate.upper))
        ]
        known = self.facts.assuming(
            *ranges,
            *(self._instances(rule) if need.place in self.restricting else ()),
            *self.parents.facts([rule.left, rule.right]),
            *self.parents.matrix_facts(rule),
        )
        # A datum whose range depends on an unknown moves with it, as x does with N in N - x.
        tied = {
            symbol
            for symbol in free(rule) & self.observed
            for law in self.parents.laws(symbol)
            if not isinstance(law, Multivariate)
            and (free(S(law.support.lower)) | free(S(law.support.upper))) & self.unknowns
        }
        for unknowns in dict.fromkeys((self.unknowns | tied, self.unknowns)):
            eliminator = Eliminator(self.parents, unknowns, known, Budget())
            try:
                with at(need.place):
                    return self._met(rule, eliminator.assuming(restrictions))
            except Leaves as failure:
                certain = failure.certain
        raise Leaves(certain=certain)

    def _met(self, rule: Requirement, eliminator: Eliminator) -> Rules:
        left_free = {symbol for symbol in free(rule) if self.parents.is_free(symbol)}
        if rule.relation in ("positive definite", "symmetric"):
            return [] if left_free else definite(rule.left, eliminator)
        if rule.relation == "integer":
            return eliminator.meet(rule.left, "integer")
        if rule.relation == "holds" or is_matrix(rule.left):
            if eliminator.facts.holds(rule):
                return []
            raise Leaves(certain=False)
        sign, relation = _SIGNED[rule.relation]
        if oo in (sign * rule.left, -sign * rule.right):
            return []
        value = rewrite(sign * (rule.left - rule.right), _entrywise)
        if left_free and relation in (">", ">="):
            factors = [factor for factor in Mul.make_args(value) if free(factor).isdisjoint(left_free)]
            value = Mul(*(factor for factor in factors if not factor.is_Number))
        return eliminator.meet(value, relation)

    def add_support(self, draw: Draw) -> None:
        for symbol, node in zip(draw.symbols, draw.nodes, strict=True):
            for rule in self._support(draw, node):
                if (free(rule) - {symbol}).isdisjoint(self.unknowns):
                    self.add(rule.within(plate for plate in draw.plates if plate not in rule.plates), symbol)

    def _support(self, draw: Draw, node: Basic) -> Iterator[Requirement]:
        law = draw.law
        if is_matrix(node):
            yield from law.outcome_requirements(node) if isinstance(law, Multivariate) else ()
            return
        if law.on_integers:
            yield support_rule(node, "integer", S.Zero, draw)
        if (atoms := law.atoms()) is not None and law.family != "Categorical":
            if len(atoms) <= MOST_LISTED_ATOMS:  # Past that, a value that is not listed shows as data of probability 0.
                listed = sympy.Or(*(sympy.Eq(node, value, evaluate=False) for value, _ in atoms))
                yield Requirement(listed, "holds", 0, f"{node} must be one of the values of its {law.family} law")
            return
        support = law.support
        for end, kind, relation in ((support.lower, Max, ">"), (support.upper, Min, "<")):
            closed = not (support.lower_open if kind is Max else support.upper_open)
            for part in end.args if isinstance(end, kind) else (end,):
                if part not in (oo, -oo):
                    yield support_rule(node, relation + "=" * closed, part, draw)
