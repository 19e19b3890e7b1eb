"""The page that a derivation is written on: its steps, its names, and what each display node means so far."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace as updated
from itertools import count
from typing import Any

from sympy import Add, Basic, Dummy, MatrixSymbol, Or, S, Sum, Symbol, Tuple, expand

from symbayes.algebra import Facts, cost, tidy
from symbayes.algebra.indices import index_free
from symbayes.calculus.nodes import Alternatives, Dirac
from symbayes.calculus.plates import members
from symbayes.calculus.steps import Equation, Given, Maths, Name, Operator, Pdf, Sentence, Step, Written
from symbayes.calculus.trace import Trace
from symbayes.check.checks import Checker
from symbayes.check.declared import delta, swapped, whole_of
from symbayes.check.points import Sampler
from symbayes.explain.recursions import Recursions
from symbayes.explain.runs import Runs
from symbayes.explain.statistics import mean_names, scatter_names
from symbayes.families import Distribution
from symbayes.families.built import Potential
from symbayes.model import Draw, Graph
from symbayes.special import (
    DefiniteSymbol,
    Element,
    Fold,
    MatrixMean,
    MatrixSum,
    Mean,
    Member,
    Plate,
    Requirement,
    conjuncts,
    free,
    nodes,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.array_nodes import SymmetricTabulated, Tabulated
from symbayes.special.matrices import is_matrix


class Page:
    needs_remainders = True
    """Whether later steps use what a completed square leaves over."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.graph = sampler, sampler.graph
        self.plates = self.graph.plates
        self.steps: list[Step] = []
        self.meanings: dict[Basic, Maths] = {}
        """Only what an earlier step has verified."""
        self.stand_ins: dict[Basic, Basic] = {}
        """What a reader sees in place of each of the engine's own symbols."""
        self.short_forms: dict[Basic, Basic] = {}
        self.areas: dict[Basic, Basic] = {}
        """The name Z of each long normaliser, which stands for it in later steps."""
        self.matrix_names = Runs()
        """The names that a completed square gave to constant matrices. Later laws are shown in them."""
        self.centred: dict[Basic, Basic] = {}
        """Each Σwy² that a completed square left behind, in terms of the squares about that centre."""
        self.owner: str | None = None
        """In a document with a part for each unknown, the letter of the one in hand. It marks that part's names."""
        self.standing: set[Basic] = set()
        self.defined: dict[Basic, Basic] = {}
        self._taken = {_spelling(symbol.name) for symbol in (*self.graph.symbols.values(), *sampler.constants)}
        self._taken |= {plate.variable.name for plate in self.graph.plates}
        self._statistics: dict[Any, Basic] = {}
        self._names: dict[Basic, Basic] = {}
        self._unsaid: list[Name] = []
        self._points: dict[str, Basic] = {}
        self._heading: Sentence = ()
        self.recursions = Recursions(self.symbol, self.index)
        self.recursions.length = next((plate.upper for plate in self.plates if plate.lower == 2), None)

    def widen(self, fixed: Mapping[str, Any] | None = None, **changes: Any) -> None:
        """Later steps are checked with these values, at points drawn from the model with these changes."""
        old, rules = self.sampler, [*self.sampler.on_constants, *self.sampler.on_draws]
        self.sampler = Sampler(updated(old.graph, **changes), rules, {**old.fixed, **(fixed or {})}, old.constants)

    def share_names(self, other: Page) -> None:
        """For two pages of one document, so that no name has two meanings in it."""
        other._taken |= self._taken
        self._taken, self._statistics, self._names = other._taken, other._statistics, other._names

    def point(self, name: str, **traits: Any) -> Basic:
        """A free constant, at several values of which the steps are checked."""
        if (key := f"{name} {traits}") not in self._points:
            self._points[key] = self.symbol(name, *("stuv" if "real" in traits else "klrs"), **traits)
            self.sampler.constants.append(self._points[key])
        return self._points[key]

    def index(self, name: str) -> Basic:
        own = (
            plate.variable
            for plate in self.graph.plates
            if plate.variable.name == name == "t" and plate.lower in (1, 2)
        )
        return next(own, None) or self.point(name, integer=True, positive=True)

    def adopt_indices(self, expression: Basic, facts: Iterable[Basic]) -> bool:
        """Names the engine's own indices in the expression. False where the facts do not give their ranges."""
        own = sorted((symbol for symbol in free(self.shown(expression, abridged=False)) if symbol.is_Dummy), key=str)
        if not set(own) <= free(Tuple(*facts)):
            return False
        for symbol in own:
            self.stand_ins[symbol] = self.symbol("k", "l", "r", integer=True, positive=True)
            self.sampler.constants.append(self.stand_ins[symbol])
        return True

    def unknowns(self, variables: Iterable[Basic]) -> list[Basic]:
        return [variable for variable in variables if whole_of(variable) not in self.data]

    def is_variable(self, expression: Basic) -> bool:
        """Whether it is a random variable with a name already, or a member of a plate of them."""
        shown = self.shown(expression, abridged=False)
        whole = whole_of(shown)
        return shown in self.defined or (
            whole in self.sampler.graph.random and (shown == whole or not is_matrix(whole))
        )

    @property
    def data(self) -> list[Basic]:
        graph = self.graph
        # One letter stands for all the bare factors.
        weights = [draw for draw in graph.draws if isinstance(draw.law, Potential) and not is_constant(draw, graph)]
        draws = [draw for draw in graph.draws if not isinstance(draw.law, Potential)] + weights[:1]
        named = [symbol for draw in draws for symbol in draw.symbols] + [d.symbol for d in graph.definitions]
        return [*dict.fromkeys(s for s in named if s in graph.observed), *(event.condition for event in graph.events)]

    @property
    def subscript(self) -> str:
        """Marks an updated parameter: the sample size where there is just one."""
        sizes = {p.size for draw in self.graph.draws if draw.symbols[0] in self.graph.observed for p in draw.plates}
        return self.owner or (str(*sizes) if len(sizes) == 1 and all(size.is_Symbol for size in sizes) else "1")

    @property
    def loss_letter(self) -> str:
        """The letter for an expected loss: ρ, unless that stands for something else."""
        return "ell" if "rho" in self._taken else "rho"

    def scalars(self, symbols: Iterable[Basic]) -> list[Basic]:
        return [symbol for symbol in symbols if symbol.name not in self.graph.layouts]

    def pdf(self, subjects: Iterable[Basic], given: Iterable[Basic] = ()) -> Pdf:
        """A posterior density."""
        return Pdf("pi", subjects, [*given, *self.data])

    def operator(self, letter: str, *subjects: Basic) -> Operator:
        return Operator(letter, subjects, self.data)

    def symbol(self, *names: str, like: Basic = S.Zero, plates: Iterable[Plate] = (), **traits: Any) -> Basic:
        """A symbol with the first of the names that is still free, shaped as `like`, and indexed by the plates."""

        plated = {name for name, layout in self.graph.layouts.items() if layout.extents}

        def candidates() -> Iterator[str]:
            # Beside a plate μₖ, μ₁ would be its first member.
            yield from (name for name in names if "_" not in name or name.partition("_")[0] not in plated)
            yield from (f"{names[0].partition('_')[0]}_{number}" for number in count(2))

        indices = [plate.variable for plate in plates]
        name = next(name for name in candidates() if _spelling(name) not in self._taken)
        self._taken.add(_spelling(name))
        if is_matrix(like):
            kind = DefiniteSymbol if traits.get("definite") else MatrixSymbol
            return Member(Symbol(name), indices, *like.shape) if indices else kind(name, *like.shape)
        symbol = Symbol(name, **{"real": True, **traits})
        return Element(symbol, *indices) if indices else symbol

    def name(self, value: Basic, *names: str, **traits: Any) -> Basic:
        """A new name for the value. The next step says what it is."""
        return self._named(self.in_names(value), names, self.plates_of(value), traits)

    def _named(self, value: Basic, names: Iterable[str], plates: tuple[Plate, ...], traits: Mapping[str, Any]) -> Basic:
        symbol = self.symbol(*names, like=value, plates=plates, **traits)
        self._unsaid.append(Name(symbol, value, plates))
        self._names[symbol] = value
        return symbol

    def variable(self, value: Basic, name: str | None, stem: str, traits: Mapping[str, Any]) -> Basic:
        """A random variable that equals the value: the model's own derived quantity of that name, or a new one."""
        if name is None:
            symbol = self.symbol(stem, f"{stem}_1", like=value, **traits)
        else:
            symbol = MatrixSymbol(name, *value.shape) if is_matrix(value) else Symbol(name, **traits)
        self.defined[symbol] = self.shown(value, abridged=False)
        return symbol

    def spelt_out(self, expression: Basic) -> Basic:
        """With none of the page's own names."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if node in self._names or node in self.meanings:
                return self.spelt_out(self._names.get(node, self.meanings.get(node)))
            return node.worked_out(*parts) if isinstance(node, Written) else rebuild(node, parts)

        return rewrite(self.shown(expression, abridged=False), rule)

    def abridged(self, expression: Basic) -> Basic:
        """About as long as it will be on the page, with no name brought in."""
        loops = (node for node in nodes(expression) if isinstance(node, (Mean, Sum, Fold)))
        return swapped(
            expression, {node: Dummy() for node in loops if not isinstance(node, Sum) or scatter_names(node.function)}
        )

    def plates_of(self, expression: Basic) -> tuple[Plate, ...]:
        indices = free(self.shown(expression, abridged=False))
        return tuple(plate for plate in self.plates if plate.variable in indices)

    def shown(self, maths: Any, abridged: bool = True) -> Any:
        """As a reader sees it: in the model's own variables and, if abridged, with names for sample statistics."""
        if isinstance(maths, Distribution):
            return maths.map(lambda part: self.shown(part, abridged))

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if node in self.stand_ins:
                return self.stand_ins[node]
            if abridged and node in self.areas:
                return self.areas[node]
            if abridged and isinstance(node, Fold):
                return self.recursions.short(self.shown(node, abridged=False))
            if abridged and isinstance(node, Tabulated) and not getattr(node.body, "base", S.One).is_MatMul:
                return self._table(rebuild(node, parts))
            if node.is_Relational and parts != node.args:
                return node.func(*parts, evaluate=False)  # θⱼ > 0 is worth saying even where θ is declared positive
            if isinstance(node, (Alternatives, Dirac)):
                return Add(*parts) if isinstance(node, Alternatives) else delta(parts[0])
            return self._statistic(node, rebuild(node, parts)) if abridged else rebuild(node, parts)

        return rewrite(maths, rule)

    def in_names(self, maths: Any) -> Any:
        """As it is shown, and with the names of matrices too."""
        shown = self.shown(maths)
        return shown.map(self.matrix_names) if isinstance(shown, Distribution) else self.matrix_names(shown)

    def about_centres(self, value: Basic) -> Basic:
        """With sums of squares about the centres that have names, where that is shorter."""
        if self.centred.keys().isdisjoint(nodes(value)):
            return value
        return min(value, tidy(replace(value, self.centred)), key=cost)

    def name_matrix(self, value: Basic, name: Basic) -> None:
        """Later steps show the name for this matrix, unless that would hide an unknown."""
        if free(self.spelt_out(value)).isdisjoint(self.graph.random - self.graph.observed):
            self.matrix_names.add(self.shown(value), name)

    def _table(self, table: Tabulated) -> Basic:
        """A matrix that is given by a formula goes by a name: the model's own, if it has one."""
        if (key := Tuple(*table.args)) not in self._statistics:
            is_symmetric = isinstance(table, SymmetricTabulated)
            defining = [d for d in self.graph.definitions if d.value in (table, table.body) and len(d.plates) in (0, 2)]
            if own := [each.symbol.name for each in defining if each.symbol.name not in map(str, self._names)]:
                self._taken.remove(_spelling(own[0]))
            names = (*own, *("KRC" if is_symmetric else "XYZ"))
            self._statistics[key] = self._named(table, names, self.plates_of(table), {"definite": is_symmetric})
        return self._statistics[key]

    def _statistic(self, original: Basic, node: Basic) -> Basic:
        """x̄ for a sample mean, and S for a sum of squares or products about the means."""
        if not isinstance(node, (Mean, MatrixMean, Sum, MatrixSum)):
            return node
        body, limits = original.args[0], Tuple(*node.args[1:])
        known = {*self.graph.symbols.values(), *(plate.variable for plate in self.graph.plates)}
        if not free(original) <= known or not free(limits).isdisjoint(self.graph.random):
            return node
        names = mean_names(body) if isinstance(node, (Mean, MatrixMean)) else scatter_names(body)
        key = index_free(node if is_matrix(node) else rebuild(node, (expand(node.args[0]), *limits)))
        if names and key not in self._statistics:
            traits = {"nonnegative": True} if isinstance(node, Sum) and body.is_Pow else {}
            self._statistics[key] = self._named(node, names, self.plates_of(original), traits)
        return self._statistics[key] if names else node

    def add(
        self,
        title: str,
        sentence: Iterable[Any],
        *equations: Equation,
        against: Mapping[Basic, Maths] | None = None,
        varied: Iterable[Basic] = (),
        conditions: Iterable[Requirement | Basic] = (),
        standing: Iterable[Basic] = (),
        brief: bool = True,
        is_numerical: bool = False,
    ) -> None:
        """`against` holds the independent meanings of the nodes that this step works out.

        In a step that `is_numerical`, each integral needs its value, and not just its integrand.
        """
        shown, words = tuple(map(self._shown_equation, equations)), self._words(sentence)
        needs = tuple(map(self.shown, strongest(conditions)))
        own = self._entries(against or {})
        self._tell_recursions()
        meanings = {**self.meanings, **own}
        variables = tuple(map(self.shown, varied))
        check = Checker(
            self.sampler,
            meanings,
            variables,
            frozenset((*(() if is_numerical else self.standing), *map(self.shown, standing))),
            dict(self.defined),
        )
        self._append(Step(title, words, shown, (), needs, brief, check))

    def heading(self, *words: Any) -> None:
        """The next step opens a part of the document with this heading, of text and maths."""
        self._heading = self._words(words)

    def algorithm(self, sentence: Iterable[Any], lines: Iterable[tuple[Iterable[Any], Iterable[Equation]]]) -> None:
        """Ends the document with a box of numbered lines, each a sentence and equations that it has derived."""
        self.matrix_names.clear()  # or a line that defines one would read Λ = Λ
        steps = tuple(Step("", self._words(words), tuple(map(self._shown_equation, own))) for words, own in lines)
        self.heading("The algorithm")
        self._append(Step("One sweep", self._words(sentence), algorithm=steps))

    def _append(self, step: Step) -> None:
        self.steps.append(updated(step, where=tuple(self._unsaid), heading=self._heading))
        self._unsaid, self._heading = [], ()

    def _words(self, sentence: Iterable[Any]) -> Sentence:
        return tuple(part if isinstance(part, str) else self.shown(part) for part in sentence)

    def _shown_equation(self, equation: Equation) -> Equation:
        # A mean or a probability ends in the model's own terms.
        last = equation.run[-1][1] if isinstance(equation.left, Operator) else None
        run = tuple((sign, self.shown(side) if side is last else self.in_names(side)) for sign, side in equation.run)
        return Equation(self.shown(equation.left), run, equation.plates, tuple(map(self.shown, equation.domain)))

    def _tell_recursions(self) -> None:
        """Defines the sequences that the coming step is the first to use."""
        found = self.recursions
        self.meanings |= found.meanings
        if found.unsaid:
            roles = [piece for node, role in found.roles for piece in ("; ", node, f" for {role}")][1:]
            sentence = ("Write ", *roles, ". Then:") if roles else ("Work these out step by step:",)
            check = Checker(self.sampler, dict(self.meanings))
            self.steps.append(Step("Recursion", sentence, tuple(found.unsaid), check=check))
            found.unsaid, found.roles = [], []

    def settle(self, node: Basic, meaning: Basic) -> None:
        """Later steps may take the node to be this expression."""
        self.meanings |= self._entries({node: meaning})

    def _entries(self, meanings: Mapping[Basic, Maths]) -> dict[Basic, Maths]:
        return {self.shown(node): self.shown(meaning, abridged=False) for node, meaning in meanings.items()}


def is_constant(draw: Draw, graph: Graph) -> bool:
    """A bare factor with no variable in it, such as the 1/2 by which Stan's half-normal falls short of a density."""
    return isinstance(draw.law, Potential) and not draw.plates and free(draw.law.weight).isdisjoint(graph.random)


def variables_in(expression: Basic, trace: Trace) -> list[Basic]:
    """The unknowns, and the members of plates of them, that the expression mentions."""
    used = [each.unknown for each in trace.mentioned(expression)]
    return [node for u in used for node in (members(expression, u.symbol) if u.plates else [u.symbol])]


def given_as(density: Pdf, subject: Basic | None = None) -> Given:
    """θ | x, from π(θ | x)."""
    return Given(density.subjects[0] if subject is None else subject, *density.given)


def listed(items: Iterable[Any], word: str = "and") -> list[Any]:
    """The pieces of "a, b and c"."""
    *most, last = items
    pieces = [piece for item in most for piece in (item, ", ")]
    return [*pieces[:-1], f" {word} ", last] if most else [last]


def strongest(conditions: Iterable[Basic]) -> list[Basic]:
    """Without those that follow from the others: a > 1 beside a > 2."""
    rules = list(conditions)
    plain = Facts([rule for rule in rules if rule.is_Relational])
    rules = [part for rule in rules for part in (conjuncts(plain.refine(rule)) if isinstance(rule, Or) else [rule])]
    kept = list(dict.fromkeys(rule for rule in rules if rule is not S.true))
    for rule in [rule for rule in kept if rule.is_Relational]:
        if Facts([other for other in kept if other is not rule]).holds(rule):
            kept.remove(rule)
    return kept


def _spelling(name: str) -> str:
    """mu1 and mu_1 look the same in print, and mu and m_u do not."""
    return re.sub(r"_(?![A-Za-z]{1,2}$)", "", name)
