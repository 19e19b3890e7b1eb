"""Holds a variational page to the declared densities: means by sampling from q, and updates by the ELBO's slope."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import starmap
from typing import Any

import numpy as np
from scipy import special
from sympy import Basic, Float, ImmutableMatrix, S

from symbayes.calculus.expectations.terms import label_count
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.joint import Factor as Statement
from symbayes.calculus.steps import Equation, Name, Step
from symbayes.check.arrays import Array, Values, floats, log_of, members, size_of, value_of
from symbayes.check.declared import declared, declared_joint, indices_in, is_delta, repeated, swapped
from symbayes.check.points import Sampler
from symbayes.errors import DomainError, SymbayesError, VerificationError
from symbayes.families import Bernoulli, Categorical, Distribution, Mixture, Normal, Transformed, Truncated
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.families.multivariate_matrix import MatrixNormal
from symbayes.inference.sweeps import Update
from symbayes.inference.variational.laws import by_case
from symbayes.inference.variational.scheme import Factor, Scheme, at_member
from symbayes.special import Plate, free, nodes
from symbayes.special.matrices import is_matrix
from symbayes.special.solutions import whole_of

DRAWS, POINTS, MOST_POINTS, DIRECTIONS = 8000, 2, 30, 4
STANDARD_ERRORS, RARE, ROUNDING, STEP, FLAT = 5, 2e-3, 1e-9, 1e-4, 1e-6
State = dict[Any, Array]


def assigned(values: Values, update: Update, only: Values | None = None) -> State:
    """The values after the update; with `only`, after that of the one member at those indices."""
    found, name = dict(values), whole_of(update.target).name
    if not update.plates:
        return found | {name: value_of(update.value, values)}
    cells: dict[tuple[int, ...], Array] = {}
    for at in members(update.plates, {**values, **(only or {})}):
        if any(at[index] != place for index, place in (only or {}).items()):
            continue
        cells[_place(update.target, at)] = value_of(update.value, {**at, **found})
        if update.in_turn:
            found[name] = _table(cells, values[name])
    return found | {name: _table(cells, values[name] if only or update.in_turn else None)}


def _place(member: Basic, at: Values) -> tuple[int, ...]:
    return tuple(size_of(index, at) - 1 for index in indices_in(member))


def _table(cells: Mapping[tuple[int, ...], Array], before: Array | None = None) -> Array:
    """With the cells written over what was there before. An entry that neither has is 0."""
    if not cells:
        raise DomainError("a plate is empty")
    old = [] if before is None else [before]
    axes = len(next(iter(cells)))
    extents = np.max([*(np.add(place, 1) for place in cells), *(table.shape[1 : 1 + axes] for table in old)], axis=0)
    inner = old[0].shape[1 + axes :] if old else next(iter(cells.values())).shape[1:]
    table: Array = np.zeros((max(map(len, (*cells.values(), *old))), *extents, *inner))
    for earlier in old:
        table[:, *map(slice, earlier.shape[1:])] = earlier
    for place, cell in cells.items():
        table[(slice(None), *place)] = cell.reshape(len(cell), *table.shape[1 + len(place) :])
    return table


class Bench:
    """A model's constants and data at random legal values, and a q that one sweep has led to."""

    def __init__(self, scheme: Scheme, point: Mapping[str, Any]) -> None:
        self.scheme, self.random = scheme, np.random.default_rng(0)
        self.sweep = scheme.sweep(list(scheme.usual_start))
        self.swept = self.after(floats(point), (*self.sweep.start, *self.sweep.updates))
        self.state = self.completed(self.swept)

    @staticmethod
    def after(values: Values, updates: Iterable[Update]) -> State:
        found = dict(values)
        for update in updates:
            found = assigned(found, update)
        return found

    def completed(self, values: Values) -> State:
        """With every expectation and sum worked out afresh from the parameters."""
        scheme, roles = self.scheme, self.scheme.parameters.roles
        moments = (u for own in scheme.updates.values() for u in own if whole_of(u.target) not in roles)
        found = self.after(values, moments)
        for total in scheme.totals.named:
            with suppress(KeyError):  # it adds up an expectation that cancels from every formula
                found = assigned(found, Update(*total[:3]))
        return found

    def elbo(self, values: Values) -> Array:
        return value_of(self.scheme.elbo, self.completed(values))

    @cached_property
    def drawn(self) -> State:
        """The state, with draws from q for the unknowns."""
        found = dict(self.state)
        for draw in self.scheme.approximation.draws:
            name = draw.symbols[0].name
            if draw.nodes[0] == draw.symbols[0]:
                found[name] = self._draws(draw.law, found)
                continue
            if draw is self.scheme.parameters.draws[draw.symbols[0]][0]:
                del found[name]
            for at in members(draw.plates, self.state):
                cell = {_place(draw.nodes[0], at): self._draws(draw.law, {**at, **found})}
                found[name] = _table(cell, found.get(name))
        return found

    def _draws(self, law: Distribution, at: Values) -> Array:
        if type(law) is Normal:
            centre, spread = (value_of(part, at) for part in law.args)
            return centre + np.sqrt(spread) * self.random.normal(size=DRAWS)
        if type(law) is MvNormal:
            centre, spread = (value_of(part, at) for part in law.args)
            return centre + np.linalg.cholesky(spread) @ self.random.normal(size=(DRAWS, centre.shape[1], 1))
        if isinstance(law, MatrixNormal):
            centre, rows, columns = (value_of(part, at) for part in law.args)
            noise = self.random.normal(size=(DRAWS, *centre.shape[1:]))
            return centre + np.linalg.cholesky(rows) @ noise @ np.linalg.cholesky(columns).swapaxes(1, 2)
        if isinstance(law, Categorical):
            bounds = value_of(law.args[0], at)[:, :-1, 0].cumsum(axis=1)
            return 1.0 + (self.random.uniform(size=(DRAWS, 1)) > bounds).sum(axis=1)
        if isinstance(law, Mixture):
            part = next(part for w, part in zip(law.weights, law.components, strict=True) if value_of(w, at)[0])
            return value_of(part.mean(), at).repeat(DRAWS) if part.discrete else self._draws(part, at)
        if isinstance(law, Truncated):
            base = law.base.map(partial(_as_numbers, at=at)).to_scipy()
            ends = base.cdf(value_of(law.lower, at) - law.discrete), base.cdf(value_of(law.upper, at))
            return base.ppf(self.random.uniform(*ends, DRAWS))
        if isinstance(law, Transformed):
            return value_of(law.forward, {**at, law.variable: self._draws(law.base, at)})
        found = law.map(partial(_as_numbers, at=at)).to_scipy().rvs(size=DRAWS, random_state=self.random)
        return np.asarray(found, dtype=float)

    def log_density(self, statement: Statement | None, values: Values) -> Array:
        """Of one statement as it was declared, or of them all."""
        joint = self.scheme.density.joint
        if statement:
            return log_of(repeated(declared(statement, joint), statement.plates), values)
        whole = declared_joint(joint, joint.factors)
        # A δ sets an unknown to its datum, as every draw from q does.
        return log_of(swapped(whole, dict.fromkeys(filter(is_delta, nodes(whole)), S.One)), values)

    def log_q(self, unknown: Unknown) -> Array:
        draws = self.scheme.parameters.draws[unknown.symbol]
        return sum(log_of(repeated(_density(d.law, d.nodes[0]), d.plates), self.drawn) for d in draws)

    def moved(self, values: Values, target: Basic, law: Distribution, only: tuple[int, ...]) -> Array:
        """A parameter a small step either way along some random directions, within its domain."""
        x, role = values[whole_of(target).name], self.scheme.parameters.roles[whole_of(target)]
        ways: Array = self.random.normal(size=(DIRECTIONS, *x.shape[1:]))
        if only:
            ways = _table({only: ways[:, *only]}, np.zeros_like(ways))
        ways = STEP * np.concatenate([ways, -ways])
        if role in ("r", "probs", "first", "move"):
            weights = x * np.exp(ways)
            return np.nan_to_num(weights / weights.sum(axis=-2 if is_matrix(target) else -1, keepdims=True))
        if isinstance(law, Bernoulli):
            return special.expit(special.logit(x) + ways)
        if is_matrix(target) and role in ("var", "scale", "rows", "columns"):
            turn = np.eye(x.shape[-1]) + ways
            return turn @ x @ turn.swapaxes(-1, -2)
        return x + ways * (1 if role in ("mean", "slope") else abs(x))


def _density(law: Distribution, node: Basic) -> Basic:
    if isinstance(law, Mixture):
        return by_case(law, lambda part: S.One if part.discrete else part.density(node))
    return law.density(node)


def _as_numbers(expression: Basic, at: Values) -> Basic:
    if not free(expression):
        return expression
    value = value_of(expression, at)[0]
    return ImmutableMatrix(value) if is_matrix(expression) else S(int(value)) if value % 1 == 0 else Float(value)


class Checks:
    """A method for each kind of step, which `run` calls at every bench."""

    def __init__(self, scheme: Scheme, sampler: Sampler, plain: Callable[[Basic], Basic]) -> None:
        """`plain` writes what is displayed in the scheme's own names."""
        self.scheme, self.sampler, self.plain = scheme, sampler, plain

    @cached_property
    def benches(self) -> list[Bench]:
        found: list[Bench] = []
        for point in self.sampler.points(MOST_POINTS):
            with suppress(SymbayesError, ValueError, np.linalg.LinAlgError):
                # A tiny parameter, such as a Dirichlet weight, gives draws that round to the edge of their range.
                bench = Bench(self.scheme, point)
                if np.isfinite(bench.elbo(bench.state) + bench.log_density(None, bench.drawn)).all():
                    found.append(bench)
            if len(found) == POINTS:
                break
        if not found:
            raise VerificationError("no values were found at which every factor is a law")
        return found

    def run(self, method: str, step: Step, names: Mapping[Basic, Name], *arguments: Any) -> list[str]:
        defined = [
            Update(name.symbol, self.plain(name.value), tuple(starmap(Plate, name.plates))) for name in names.values()
        ]
        with np.errstate(all="ignore"):
            for bench in self.benches:
                line = getattr(self, method)(bench, bench.after(bench.drawn, defined), step.equations, *arguments)
        return [line] * max(len(step.equations), 1)

    def log_density(self, bench: Bench, values: State, equations: tuple[Equation, ...]) -> str:
        few = {name: array[:20] for name, array in values.items()}
        _require_equal(equations[0], bench.log_density(None, few), self._right(equations[0], few))
        return "= by evaluation"

    def kernel(self, bench: Bench, values: State, equations: tuple[Equation, ...], factor: Factor) -> str:
        """Between two values of one member, it changes as the mean log density does over draws of all the rest."""
        (equation,), first = equations, factor.unknowns[0]
        is_label = label_count(first) is not None and not factor.is_chain
        plates = equation.plates[:-1] if is_label else equation.plates
        places = list(members(plates, values))
        for at in (places[0], places[-1]):
            indices = {plate[0]: at[plate[0]] for plate in plates}
            sides = []
            for draw in (0, 1):
                held = {**values, **indices}
                for unknown in factor.unknowns:
                    held[unknown.symbol.name] = self._held(unknown, values, indices, draw)
                label = {equation.plates[-1][0]: np.full(1, draw + 1.0)} if is_label else {}
                one = {name: array[:1] for name, array in held.items()}
                sides.append((bench.log_density(None, held), self._right(equation, one | label)))
            if all(np.isfinite(height).all() for height, _ in sides):
                _require_mean(equation, sides[1][0] - sides[0][0], sides[1][1] - sides[0][1])
        return "= by sampling"

    def _held(self, unknown: Unknown, values: State, indices: Values, draw: int) -> Array:
        """Its draws, with the members at the indices kept at one value."""
        found = values[unknown.symbol.name].copy()
        place = tuple(
            size_of(p.variable, indices) - 1 if p.variable in indices else slice(None) for p in unknown.plates
        )
        is_finite = unknown.symbol in self.scheme.density.labels
        value = draw + (label_count(unknown) is not None) if is_finite else found[(draw, *place)]
        found[(slice(None), *place)] = value
        return found

    def update(self, bench: Bench, values: State, equations: tuple[Equation, ...], factor: Factor) -> str:
        """With the parameters as they are displayed, the ELBO has slope 0 in each, and is at a maximum."""
        scheme, laws = self.scheme, self.scheme.parameters.laws
        own = {whole_of(u.target): (u, laws[s]) for s in factor.symbols for u in scheme.parameters.updates[s]}
        # Of members that are updated in turn, only the latest is at its best.
        in_turn = any(update.in_turn for update, _ in own.values())
        only = {plate.variable: value_of(plate.upper, values) for plate in factor.plates if in_turn}
        for update, _ in (pair for symbol, pair in own.items() if scheme.parameters.roles[symbol] == "log_rho"):
            values = assigned(values, update)
        stated = (draw.law for symbol in reversed(factor.symbols) for draw in scheme.parameters.draws[symbol])
        for equation in equations:
            if isinstance(side := equation.run[-1][1], Distribution):
                if side.map(self.plain) != next(stated):
                    raise VerificationError(f"{equation.left} is not {side}")
            else:
                plates = (*factor.plates, *starmap(Plate, equation.plates))
                update = Update(self.plain(equation.left), self.plain(side), plates)
                values = assigned(values, update._replace(in_turn=whole_of(update.target) in free(update.value)), only)
        values = {name: array for name, array in values.items() if len(array) == 1}
        top, place = bench.elbo(values), _place(factor.unknowns[0].node, only) if only else ()
        for update, law in (
            pair for symbol, pair in own.items() if not scheme.parameters.roles[symbol].startswith("log_")
        ):
            near = bench.elbo(values | {whole_of(update.target).name: bench.moved(values, update.target, law, place)})
            slope = abs(near[:DIRECTIONS] - near[DIRECTIONS:]).max() / (2 * STEP)
            if not (slope < FLAT * (10 + abs(top)) and (near <= top + ROUNDING * (1 + abs(top))).all()):
                raise VerificationError(f"the update of {update.target} does not make the ELBO stationary")
        return "the ELBO is stationary there"

    def moments(self, bench: Bench, values: State, equations: tuple[Equation, ...], statistics: list[Any]) -> str:
        for equation, (statistic, plates) in zip(equations, statistics, strict=True):
            for at in members(plates, values):
                draws = value_of(at_member(statistic.function, statistic.plates, self.plain(equation.left)), at)
                if statistic.kind == "Var":
                    gap = draws - draws.mean(axis=0)
                    draws = gap @ gap.swapaxes(1, 2) if gap.ndim == 3 else gap**2
                _require_mean(equation, draws, self._right(equation, at))
        return "= by sampling"

    def expected_logs(self, bench: Bench, values: State, equations: tuple[Equation, ...], own: list[Statement]) -> str:
        for equation, statement in zip(equations, own, strict=True):
            _require_mean(equation, bench.log_density(statement, values), self._right(equation, values))
        return "= by sampling"

    def entropies(self, bench: Bench, values: State, equations: tuple[Equation, ...], own: list[Factor]) -> str:
        for equation, factor in zip(equations, own, strict=True):
            _require_mean(equation, -sum(map(bench.log_q, factor.unknowns)), self._right(equation, values))
        return "= by sampling"

    def bound(self, bench: Bench, values: State, equations: tuple[Equation, ...]) -> str:
        log_q = sum(map(bench.log_q, self.scheme.unknowns.values()))
        whole = self._right(equations[0], values)
        _require_mean(equations[0], bench.log_density(None, values) - log_q, whole)
        _require_equal(equations[0], bench.elbo(bench.state), whole)
        return "= by sampling, and by evaluation"

    def ascent(self, bench: Bench, *_: Any) -> str:
        """The sweep keeps every sum up to date, and never lowers the ELBO."""
        values, heights = bench.swept, []
        for _sweep in range(3):
            heights.append(value_of(bench.sweep.objective, values))
            if not np.allclose(heights[-1], bench.elbo(values), rtol=ROUNDING):
                raise VerificationError("a sweep leaves a sum out of date")
            values = bench.after(values, bench.sweep.updates)
        if not (np.diff(np.ravel(heights)) > -ROUNDING * (1 + abs(heights[0]))).all():
            raise VerificationError("a sweep lowers the ELBO")
        return "no sweep lowers the ELBO"

    def _right(self, equation: Equation, values: Values) -> Array:
        """An expectation that cancels from the ELBO has no update, and is taken from the draws."""
        side = self.plain(equation.run[-1][1])
        for statistic in self.scheme.parameters.named.values():
            if (symbol := whole_of(statistic.target)) in free(side) and symbol.name not in values:
                draws = assigned(values, Update(statistic.target, statistic.function, statistic.plates))[symbol.name]
                values = {**values, symbol.name: draws.mean(axis=0, keepdims=True)}
        return value_of(side, values)


def _require_equal(equation: Equation, left: Array, right: Array) -> None:
    for one, other in np.broadcast(left, right):
        if not np.isclose(one, other, rtol=ROUNDING, atol=ROUNDING):
            raise VerificationError(f"{equation.left} is {one:.12g}, and not {other:.12g}")


def _require_mean(equation: Equation, draws: Array, value: Array) -> None:
    draws = np.reshape(draws, (len(draws), -1))
    # A matrix drawn too near to singular has no inverse in floats.
    is_lost = np.isnan(draws).any(axis=1)
    draws = draws[~is_lost] if is_lost.mean() < RARE else draws
    mean, error, value = draws.mean(axis=0), draws.std(axis=0) / np.sqrt(len(draws)), np.ravel(value[0])
    # An outcome too rare to be drawn moves the mean, and is missing from the standard error.
    if not (abs(mean - value) <= STANDARD_ERRORS * error + RARE * (1 + abs(value) / 10)).all():
        raise VerificationError(f"sampling gives {mean[0]:.5g} for {equation.left}, and its formula {value[0]:.5g}")
