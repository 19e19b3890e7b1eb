"""A Gibbs sampler as one derivation: a part for each unknown, and the algorithm last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as updated
from typing import Any, cast

from sympy import Basic, Eq, Expr, Mul, S, Symbol, Tuple
from sympy.core.alphabets import greeks

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import expressions_of, kernel_of
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.joint import Joint
from symbayes.calculus.neighbours import conditional_of
from symbayes.calculus.nodes import Dirac, ranges, relation, restricted
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.products import polished
from symbayes.calculus.steps import Equation, Given, Name, Pdf, Step
from symbayes.calculus.sums import Plates
from symbayes.calculus.tallies import Tallies, leaving
from symbayes.check.checks import UpToConstant
from symbayes.check.declared import density_of, repeated, whole_of
from symbayes.check.points import Sampler
from symbayes.errors import UnsupportedError
from symbayes.explain.conditionals import ConditionalStory
from symbayes.explain.kernels import between, written
from symbayes.explain.opening import tell_joint, tell_model
from symbayes.explain.page import Page, given_as, listed
from symbayes.families import Categorical, Distribution
from symbayes.inference.conditionals import linked, member_step
from symbayes.inference.gibbs import Move, Scheme
from symbayes.special import Member, Plate, Stack, free, nodes, replace

Line = tuple[list[Any], list[Equation]]


class CountedPage(Page):
    """One on which each count and total of a group has a name."""

    needs_remainders = False

    def __init__(self, sampler: Sampler, tallies: Tallies) -> None:
        super().__init__(sampler)
        self.tallies, self._said = tallies, set[Basic]()
        self.varying = frozenset[Basic]()
        """A total that mentions one of these is written out."""
        self.is_repeating = False
        """Whether what is added has been shown before, names and all."""
        self._taken |= {symbol.name.partition("#")[0] for symbol in tallies.names} | set(map(str, tallies.plates))

    def shown(self, maths: Any, abridged: bool = True) -> Any:
        if self.is_repeating:
            return maths
        if isinstance(maths, Basic):
            maths = self.tallies.named(maths, None, self.varying) if abridged else maths
            for symbol in (each for each in self.tallies.used_in(maths) if each not in self._said):
                self._said.add(symbol)
                self._taken.add(symbol.name.partition("#")[0])
                self._unsaid.append(self.tallies.names[symbol])
        return super().shown(maths, abridged)

    def name_zeroed(self, node: Basic, formula: Basic) -> None:
        """β⁻ʲ for the vector β with 0 in the place of the member."""
        for vector in nodes(formula):
            cut = restricted(vector.body) if isinstance(vector, Stack) else None
            if cut and whole_of(cut[0]) == whole_of(node) and vector not in self.areas:
                self.areas[vector] = self._named(vector, [f"{leaving(whole_of(node).name, node)}#"], (), {})


def told_sampler(scheme: Scheme) -> list[Step]:
    return SamplerStory(scheme).told()


class SamplerStory:
    def __init__(self, scheme: Scheme) -> None:
        self.scheme, self.tallies, self.joint = scheme, scheme.tallies, Joint(scheme.graph)
        self.plates = tuple(self.tallies.plates.values())
        self.page = CountedPage(
            Sampler(updated(scheme.graph, plates=self.plates), self.joint.requirements), self.tallies
        )
        self.densities: dict[Basic, Expr] = {}
        """Verified, over the whole plate. The joint density over one of them is free of that unknown."""
        self.lines: dict[int, list[Line]] = {}

    def told(self) -> list[Step]:
        scheme, page = self.scheme, self.page
        tell_model(page, self.joint)
        for labels in scheme.shuffled:
            page.add("Labels", [_SHUFFLED[0], labels, _SHUFFLED[1], labels.shape[0], _SHUFFLED[2]])
        self.whole = page.meanings[tell_joint(page, self.joint, self.joint.factors)]
        for move in scheme.collapsed:
            page.heading("Integrating out ", move.node)
            self._tell(move)
        for move in (move for block in (*scheme.marginal, *scheme.given_collapsed) for move in block):
            page.heading("The step for ", move.node)
            if any(move is block[0] for block in scheme.given_collapsed):
                others = listed(linked(scheme.graph, [move.symbol], scheme.collapse))
                reason = [
                    " integrated out, it has no named law. So it is drawn given ",
                    *others,
                    ", which the sweep draws first.",
                ]
                page.add("Not collapsed", ["With ", *others, *reason])
            self._tell(move)
        moves, marginal = scheme.moves, sum(map(len, scheme.marginal))
        lines = self._without_repeats(moves[:marginal])
        lines += [(["Renumber the labels ", z, " in order of first appearance."], []) for z in scheme.shuffled]
        lines += self._without_repeats(moves[marginal:])
        page.is_repeating = True
        is_ordered = any(move.hidden for move in moves)
        page.algorithm([f"Start from any possible values, and repeat these draws{_IN_ORDER * is_ordered}:"], lines)
        return page.steps

    def _without_repeats(self, moves: Sequence[Move]) -> list[Line]:
        """The moves' lines. A name is worked out again only once a draw has changed its value."""
        lines, current = [], list[Equation]()
        for move in moves:
            for words, equations in self.lines[id(move)]:
                is_in_turn = bool(move.member and move.plates)
                lines.append((words, [each for each in equations if is_in_turn or each not in current]))
                current += (each for each in equations if whole_of(each.left).is_symbol and not is_in_turn)
                changed = {move.symbol}
                while stale := [each for each in current if _symbols(each) & changed]:
                    current = [each for each in current if each not in stale]
                    changed |= {whole_of(each.left) for each in stale}
        return lines

    def _tell(self, move: Move) -> None:
        page = self.page
        source = self.whole / Mul(*(self.densities.get(symbol, S.One) for symbol in move.hidden))
        lines, totals = [], dict[Basic, Name]()
        for part, plates, needs in self._positions(move):
            own, page.owner = [plate.variable for plate in plates], _mark(move, part)
            page.plates = (*plates, *(plate for plate in self.plates if plate.variable not in own))
            start, page.varying = len(page.steps), part.conditional.outer.unknowns
            if part.member and part.member.posteriors:
                self._tell_left_out(part, source)
            conditional = _at_position(part, [*ranges(plates), *needs])
            density, results = self._tell_law(part, conditional, plates, source)
            # Under proper priors, what an integral needs to converge follows from the model's own conditions.
            kept = page.steps[-1].conditions if self.joint.is_improper else ()
            page.steps[-1] = updated(page.steps[-1], conditions=(*kept, *needs))
            lines.append(self._line(part, results, page.steps[start:], totals))
            self.densities[move.symbol] = repeated(page.shown(density, abridged=False), plates)
        counting = [Equation.of(name.symbol, name.value, plates=name.plates) for name in totals.values()]
        self.lines[id(move)] = [(["Compute the totals:"], counting), *lines] if totals else lines
        page.plates = self.plates

    def _positions(self, move: Move) -> Iterator[tuple[Move, Plates, list[Basic]]]:
        """The members that stand for all: the inner ones of a chain together, and each end by itself."""
        statements = [unknown for unknown in self.joint.unknowns if unknown.symbol == move.symbol]
        if len(statements) < 2:
            yield move, move.plates, []
            return
        size = self.joint.graph.layouts[move.symbol.name].extents[0]
        needs = [] if size.is_Number else [relation(size, ">=", 2)]
        for unknown in statements:
            places = [(unknown.node, unknown.plates, needs)]
            if unknown.plates:
                (index, lower, upper), *inner = unknown.plates
                last = replace(unknown.node, {index: upper})
                places = [(unknown.node, (Plate(index, lower, upper - 1), *inner), []), (last, tuple(inner), needs)]
            for node, plates, conditions in places:
                found = member_step(self.scheme.posterior, node, move.hidden, self.tallies)
                yield Move(node, plates, found.conditionals[-1], move.hidden, found), plates, conditions

    def _given(self, node: Basic, formula: Basic, left_out: Iterable[Basic] = ()) -> list[Basic]:
        """The unknowns that the formula mentions: single neighbours by name, and the rest of a plate as z₋ᵢ."""
        graph, symbol = self.page.graph, whole_of(node)
        formula = self.tallies.spelt_out(formula)
        neighbours = sorted(set(members(formula, symbol)) - {node}, key=str) if node != symbol else []
        if not all(free(each) <= free(formula) for each in neighbours):
            neighbours = [_all_but(symbol, node)]
        drawn = dict.fromkeys(other for draw in graph.draws for other in draw.symbols)
        return [*neighbours, *(other for other in drawn if other in free(formula) - {symbol} - graph.observed)]

    def _tell_left_out(self, move: Move, source: Expr) -> None:
        page, found, node = self.page, move.member, move.node
        assert found is not None and found.own is not None
        page.stand_ins[move.conditional.variable] = node
        own = found.own.split(*move.hidden)[0].unconstrained().expression(move.conditional.outer)
        rest, lines, against = self.whole / page.shown(own, abridged=False), [], {}
        dropped = {
            symbol
            for draw in page.graph.draws
            for symbol in draw.symbols
            if symbol not in move.hidden and move.symbol in free(expressions_of(draw.law)).union(draw.symbols)
        }
        for unknown, law in found.posteriors:
            mentioned = free(self.tallies.spelt_out(expressions_of(law)))
            drawn = dict.fromkeys(s for draw in page.graph.draws for s in draw.symbols if s in mentioned)
            left = Given(unknown.node, *(_all_but(s, node) if s in dropped else s for s in drawn))
            lines.append(Equation.of(left, law, relation="~", plates=unknown.plates))
            against[left] = UpToConstant(rest)
            rest /= repeated(density_of(law, unknown.node), unknown.plates)
        sentence = ["Set aside the factors that tie ", node, " to ", *listed(move.hidden), ", which are ", own]
        sentence.append(". Without them, the same rules give:")
        page.add("Leave one out", sentence, *lines, against=against)

    def _tell_law(
        self, move: Move, conditional: Conditional, plates: Plates, source: Expr
    ) -> tuple[Expr, list[Equation]]:
        """Its density, and the equations that state it: one, or one for each case."""
        page, node, local = self.page, move.node, conditional.local
        if any(isinstance(base, Dirac) for base, _ in local.powers):
            raise UnsupportedError(f"the other variables fix {node} exactly, so a Gibbs sampler could never move it")
        page.stand_ins[conditional.variable] = node
        page.name_zeroed(node, Tuple(*local.parts))
        pdf = page.pdf([node], self._given(node, Tuple(*local.unconstrained().parts)))
        lead: list[Any] = []
        if move.member and move.member.posteriors:
            lead = ["Average those factors over these laws, and keep any others in ", node]
        elif move.hidden:
            they = "it" if len(move.hidden) == 1 else "them"
            lead = [
                "Integrate out ",
                *listed(move.hidden),
                f", by dividing the joint density by the law found for {they}",
            ]
        if not conditional.solved:
            line = Equation.of(given_as(pdf), conditional.law, relation="~", plates=plates)
            sentence = ["No other variable depends on ", node, ", so it is drawn from its own law:"]
            page.add("Own law", sentence, line, against={given_as(pdf): UpToConstant(source)})
            return density_of(conditional.law, node), [line]
        if isinstance(conditional.unknown.prior, Categorical) and isinstance(conditional.law, Categorical):
            line = self._tell_label(node, conditional, pdf, plates, source, lead)
            return density_of(conditional.law, node), [line]
        density = ConditionalStory(page, conditional, pdf, source, lead=lead).told().density
        page.standing.clear()
        stated = [line for line in page.steps[-1].equations if isinstance(line.left, (Given, Pdf))]
        return density, [line for line in stated if isinstance(line.left, Given)] or stated[-1:]

    def _tell_label(
        self, node: Basic, conditional: Conditional, pdf: Pdf, plates: Plates, source: Expr, lead: list[Any]
    ) -> Equation:
        size = conditional.law.support.upper
        weight = polished(written(_with_one_share(conditional), conditional.outer))
        # It may have the letter of the plate of categories, but is another symbol, since here it stands for the label.
        value = Symbol(self.tallies.index(size, "kcr", {*free(node), *nodes(weight)}).variable.name, integer=True)
        chance = Pdf("pi", [Eq(node, value, evaluate=False)], pdf.given)
        domain = between(value, (S.One, size))
        line = Equation.of(
            chance, replace(weight, {conditional.variable: value}), relation="∝", plates=plates, domain=domain
        )
        sentence = [
            *(lead or ["Keep only the factors in ", node]),
            ". The label ",
            node,
            " is categorical, with weights:",
        ]
        self.page.add("Categorical law", sentence, line, against={chance: source, value: node}, varied=[node])
        return self.page.steps[-1].equations[-1]

    def _line(self, move: Move, results: list[Equation], steps: Sequence[Step], totals: dict[Basic, Name]) -> Line:
        """The draw, after the names that it uses. The totals that it keeps up to date join those of its plate."""
        defined = [
            equation
            for step in self.page.steps[2:]
            for equation in (
                *(Equation.of(name.symbol, name.value, plates=name.plates) for name in step.where),
                *(updated(e, run=e.run[-1:]) for e in step.equations if step in steps and whole_of(e.left).is_Symbol),
            )
        ]
        needed, equations = {symbol for result in results for symbol in _symbols(result)}, list(results)
        while fresh := [e for e in defined if whole_of(e.left) in needed and e not in equations]:
            equations += fresh
            needed.update(symbol for equation in fresh for symbol in _symbols(equation))
        running = [e for e in defined if e in equations and whole_of(e.left) in self.tallies.running]
        shown = [*(e for e in defined if e in equations and e not in running), *results]
        is_in_turn = bool(move.member and move.plates)
        start = ["For each ", *listed(p.variable for p in move.plates), " in turn, "] if is_in_turn else []
        if not running:
            return [*start, "draw " if start else "Draw ", move.node, ":"], shown
        wholes = (self.tallies.names[self.tallies.running[whole_of(e.left)][0]] for e in running)
        totals |= {name.symbol: name for name in wholes}
        taken = ["take the terms in " if start else "Take the terms in ", move.node, " out of the totals"]
        return [*start, *taken, ", draw it, and put its new terms in:"], shown


_SHUFFLED = (
    "Only the partition that ",
    " makes matters, since its clusters are alike. Give them distinct labels from 1 to ",
    " at random, so that one item can move while the others keep their labels. A factor of the joint density counts "
    "the ways to do that.",
)
_IN_ORDER = " in order, so that no step reads an unknown between its being integrated out and drawn again"


def _mark(move: Move, part: Move) -> str | None:
    """The subscript of the names in a step: its unknown's letter or, at an end of a chain, the time."""
    if part is not move:
        time = indices_of(part.node)[0]
        return str(time) if time.is_Atom and not part.plates else None
    stem = move.symbol.name.rstrip("_0123456789")
    return stem if len(stem) == 1 or stem in (*greeks, *map(str.title, greeks), "lam") else None


def _with_one_share(conditional: Conditional) -> Kernel:
    """A label's factors, with wₖ for w₁[k = 1] + w₂[k = 2] + …, as the engine writes a list of known length."""
    label, prior = conditional.variable, cast(Categorical, conditional.unknown.prior)
    local, listing = conditional.local.split(label)[0], kernel_of(prior, label, conditional.outer).unconstrained()
    if not listing.powers.items() <= local.powers.items():
        return local
    return local / listing * Kernel({(prior.density(label), ()): S.One})


def _symbols(equation: Equation) -> frozenset[Basic]:
    side = equation.run[-1][1]
    return free(expressions_of(side) if isinstance(side, Distribution) else side)


def _all_but(symbol: Basic, node: Basic) -> Basic:
    """z₋ᵢ."""
    return Member(symbol, [-index for index in indices_of(node)], S.One)


def _at_position(move: Move, position: list[Basic]) -> Conditional:
    """The member's conditional, with only the factors that take part at this position."""
    conditional = move.conditional
    if not (move.member and move.member.positions):
        return conditional
    scope = conditional.outer.assuming(*position)
    verdicts = {condition: scope.facts.holds(condition) for condition in move.member.positions}
    if None in verdicts.values():
        raise UnsupportedError(f"the law of {move.node} changes along its plate; `conditional` gives each case")
    local = conditional.local.map(
        lambda part: scope.facts.refine(replace(part, {c: S(v) for c, v in verdicts.items()}))
    )
    return conditional_of(conditional.unknown, local, scope)
