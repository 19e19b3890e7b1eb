"""The declared joint density at one setting of the constants and data, over unconstrained coordinates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special
from sympy import Add, And, Basic, Dummy, Eq, Expr, Integer, Or, S, Sum, Tuple

from symbayes.budget import renew
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import branches, dimensions, plateaus
from symbayes.check.arrays import Array, Values, floats, log_of, members, size_of, stretched, value_of
from symbayes.check.declared import indices_in, roots, swapped, total, whole_of
from symbayes.check.planes import on_plane
from symbayes.check.points import ILLEGAL, Point
from symbayes.errors import UnsupportedError
from symbayes.families import LKJ, Distribution, Mixture
from symbayes.families.multivariate_elliptical import Elliptical
from symbayes.families.multivariate_simplex import Counts, Dirichlet
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.inference.ranges import between
from symbayes.model import Draw, Graph
from symbayes.oracle import evaluate
from symbayes.special import Element, Mean, cases, free, nodes, rebuild, rewrite
from symbayes.special.matrices import difference, is_matrix

MOST_LISTED = 200
"""A longer range of integers is integrated over, as a step function."""


@dataclass
class Coordinates:
    """Hands out the coordinates of a batch of points. Given none, it hands out zeros and records what is asked for."""

    reals: Array = None
    choices: Array = None
    centre: Array = None
    scale: Array = None
    is_line: list[bool] = field(default_factory=list)
    """For each real coordinate, whether it is the variable itself, and not a logarithm or logit."""
    counts: list[int] = field(default_factory=list)

    def real(self, is_line: bool) -> Array:
        self.is_line.append(is_line)
        return np.zeros(2) if self.reals is None else self.reals[:, len(self.is_line) - 1]

    def choice(self, count: int) -> Array:
        self.counts.append(count)
        return np.zeros(2, int) if self.choices is None else self.choices[:, len(self.counts) - 1]

    def idle(self) -> Array:
        """A log density for the last real coordinate, where an atom leaves it unused."""
        if self.reals is None:
            return np.zeros(2)
        axis = len(self.is_line) - 1
        z = (self.reals[:, axis] - self.centre[axis]) / self.scale[axis]
        return -z * z / 2 - np.log(self.scale[axis] * np.sqrt(2 * np.pi))

    def within(self, lower: Array, upper: Array, is_integer: bool = False) -> tuple[Array, Array]:
        """A value in a range, and the logarithm of its Jacobian."""
        if is_integer and len(lower) == len(upper) == 1 and upper[0] - lower[0] < MOST_LISTED:
            return lower + self.choice(int(upper[0] - lower[0]) + 1), np.zeros(1)
        x, slope = stretched(
            self.real(bool(np.isinf(lower).all() and np.isinf(upper).all())), lower, upper + is_integer
        )
        return np.floor(x) if is_integer else x, slope


@dataclass(eq=False)
class Site:
    """One variable, or one member of a plate."""

    draw: Draw
    node: Basic
    indices: Values
    position: tuple[int, ...]
    is_unknown: bool
    tie: tuple[Expr, Basic, list[Expr]] | None = None
    """Where an observed equation fixes it: the gap, the variable that stands for the site in it, and the roots."""
    equations: list[Basic] = field(default_factory=list)
    """For a vector: functions of it that are observed to be 0."""


class Density:
    """Of the subject and of all that bears on the data. A call gives its logarithm, and the values."""

    def __init__(
        self,
        graph: Graph,
        point: Point,
        subject: Basic,
        *,
        only: Basic | None = None,
        collapse: frozenset[Basic] = frozenset(),
        equations: Iterable[Expr] = (),
        is_prior: bool = False,
    ) -> None:
        """With `only`, all else but `collapse` is known. Each of the `equations` is a gap that is observed to be 0."""
        self.graph, self.point, self.only, self.collapse = graph, point, only, collapse
        self.known = floats(point)
        self._densities: dict[tuple[Distribution, Basic], Expr] = {}
        seen = [] if is_prior else [each for each in graph.definitions if each.symbol in graph.observed]
        events = [] if is_prior else [(event.condition, event.plates) for event in graph.events]
        needed = {*free(Tuple(subject, *equations, *(each.value for each in seen), *(event for event, _ in events)))}
        needed |= graph.random if only is not None else set() if is_prior else graph.observed
        for draw in [*reversed(graph.draws)] * 2:
            if needed.intersection(draw.symbols):
                needed |= free(expressions_of(draw.law)).union(draw.symbols)
        draws = [draw for draw in graph.draws if needed.intersection(draw.symbols)]
        # A prior probability is the same whatever value an improper parent has.
        held = {s for d in draws if is_prior and not self.is_proper(d.law, d.nodes) for s in d.symbols} - free(subject)
        self.unknowns = graph.random - held - (set() if is_prior else graph.observed)
        self.sites = list(self._sites(draws))
        self.events = [(event, at) for event, plates in events for at in self._members(plates)]
        for each in seen:
            for at in self._members(each.plates):
                self._observe(each.value, each.node, at)
        for gap in equations:
            self._observe(gap, S.Zero, {})
        self.axes = Coordinates()
        self(self.axes)

    @property
    def cost(self) -> int:
        """Roughly the work at one point, in scalar densities."""
        return 1 + len(self.sites) + 100 * sum(map(dimensions, self._densities.values()))

    def __call__(self, coordinates: Coordinates) -> tuple[Array, Values]:
        renew()
        count = 2 if coordinates.reals is None else len(coordinates.reals)
        values = dict(self.known)
        for name in {whole_of(site.node).name for site in self.sites if site.is_unknown}:
            values[name] = np.repeat(values[name], count, axis=0)
        height = np.zeros(count)
        for site in self.sites:
            at, law, own = {**values, **site.indices}, site.draw.law, site.draw.nodes
            mass = None
            if site.is_unknown:
                value, slope, mass = self._drawn(site, at, coordinates)
                whole = values[whole_of(site.node).name]
                whole[(slice(None), *site.position)] = value.reshape(-1, *whole.shape[1 + len(site.position) :])
                height += slope
            if site.node == own[-1]:
                term = self._log_density(law, own, at) if mass is None else mass(at)
                # A factor that is the same at every point is no part of a conditional, even if it is 0.
                height += term if len(term) > 1 or self.only is None else 0
        for event, indices in self.events:
            if len(holds := value_of(event, {**values, **indices})) > 1 or self.only is None:
                height += np.log(1.0 * holds)
        return np.where(np.isfinite(height), height, -np.inf), values

    def is_proper(self, law: Distribution, own: tuple[Basic, ...]) -> bool:
        return law.normalised or isinstance(law, Mixture) or (len(own) == 1 and self._area(law, own) is not None)

    def _members(self, plates: Iterable[Any]) -> list[Values]:
        return [{key: v for key, v in at.items() if isinstance(key, Basic)} for at in members(plates, self.known)]

    def _position(self, node: Basic, at: Values) -> tuple[int, ...]:
        return tuple(size_of(index, {**self.known, **at}) - 1 for index in indices_in(node))

    def _sites(self, draws: list[Draw]) -> Iterator[Site]:
        only = self.only is not None and (whole_of(self.only), self._position(self.only, {}))
        for draw in draws:
            for at in self._members(draw.plates):
                for symbol, node in zip(draw.symbols, draw.nodes, strict=True):
                    position = self._position(node, at)
                    is_unknown = symbol in (self.collapse if only else self.unknowns) or only == (symbol, position)
                    yield Site(draw, node, at, position, is_unknown)

    def _observe(self, value: Expr, datum: Expr, at: Values) -> None:
        """An equation among counts, or one that lands on an atom, is an event. Any other fixes its last unknown."""
        fixed = {index: Integer(int(place[0])) for index, place in at.items()}
        gap = self._written_out(swapped(difference(value, datum) if is_matrix(value) else value - datum, fixed))
        own = {(whole_of(n), self._position(n, {})): n for n in nodes(gap) if _is_variable(n, self.graph)}
        sites = [s for s in self.sites if s.is_unknown and not s.tie and (whole_of(s.node), s.position) in own]
        levels = [Eq(datum, level, evaluate=False) for _, level in plateaus(value, frozenset(self.unknowns))]
        is_atom = any(value_of(level, {**self.known, **at})[0] for level in levels)
        if is_atom or all(s.draw.law.discrete for s in self.sites if s.is_unknown and whole_of(s.node) in free(gap)):
            self.events.append((Eq(value, datum, evaluate=False), at))
            return
        scalars = [s for s in sites if not s.draw.law.discrete and not is_matrix(s.node)]
        if scalars and (site := scalars[-1]).draw.law.continuous:
            variable = Dummy("t", real=True)
            gap = swapped(gap, {own[whole_of(site.node), site.position]: variable})
            # A branch that other unknowns alone can meet, as max(x, y) has, would be left out.
            formulas = (formula for _, formula in branches(gap, frozenset((variable, *self.unknowns))))
            is_whole = all(variable in free(formula) or free(formula).isdisjoint(self.unknowns) for formula in formulas)
            later = self.sites[self.sites.index(site) + 1 :]
            needed = [s for s in later if s in sites]
            # The others must have their values first, so they move ahead of it if they do not depend on it.
            if is_whole and all(free(expressions_of(s.draw.law)).isdisjoint(self.unknowns) for s in needed):
                self.sites = [*needed, *(s for s in self.sites if s not in needed)]
                site.tie = gap, variable, roots(gap, variable)
                return
        vectors = [s for s in self.sites if s.is_unknown and whole_of(s.node) in free(gap)][-1:]
        if (
            vectors
            and is_matrix(vectors[0].node)
            and vectors[0].node.is_symbol
            and isinstance(vectors[0].draw.law, Elliptical)
        ):
            vectors[0].equations.append(gap)
            return
        raise UnsupportedError(f"it cannot solve {value} = {datum} for an unknown")

    def _written_out(self, expression: Basic) -> Basic:
        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if not isinstance(node, (Sum, Mean)):
                return rebuild(node, parts)
            settings = self._members(parts[:0:-1])
            terms = (swapped(parts[0], {i: Integer(int(k[0])) for i, k in at.items()}) for at in settings)
            return Add(*terms) / (len(settings) if isinstance(node, Mean) else 1)

        return rewrite(expression, rule)

    def _drawn(self, site: Site, at: Values, coordinates: Coordinates) -> tuple[Array, Array, Any]:
        """The site's value, the log Jacobian and, where the law has atoms, what replaces its log density."""
        law, node = site.draw.law, site.node
        if site.equations:
            return *on_plane(node, site.equations, at, coordinates), None
        if is_matrix(node):
            return *self._matrix(law, node, at, coordinates), None
        if site.tie:
            gap, variable, found = site.tie
            x = value_of(Element(Tuple(*found), variable), {**at, variable: coordinates.choice(len(found)) + 1.0})
            step = 1e-6 * (abs(x) + 1e-3)
            below, here, above = (value_of(gap, {**at, variable: x + k * step}) for k in (-1, 0, 1))
            is_root = abs(here) < 1e-3 * abs(above - below)
            return x, np.where(is_root, -np.log(abs(above - below) / (2 * step)), -np.inf), None
        if law.continuous or (law.on_integers and not isinstance(law, Mixture)) or node.is_integer:
            return *coordinates.within(*_ends(law, at), law.discrete), None
        atoms, rest = _atoms(law)
        picked = coordinates.choice(len(atoms) + len(rest))
        options: list[tuple[Array, Array]] = [(value_of(value, at), np.zeros(1)) for value, _ in atoms]
        for place, (_, part) in enumerate(rest, len(atoms)):
            before = len(coordinates.is_line)
            x, slope = coordinates.within(*_ends(part, at), part.discrete)
            idle: Array = coordinates.idle() if len(coordinates.is_line) > before else -np.log(coordinates.counts[-1])
            options.append((x, np.where(picked == place, slope, idle)))

        def mass(now: Values) -> Array:
            logs = [log_of(weight, now) for _, weight in atoms]
            logs += [log_of(weight, now) + self._log_density(part, (node,), now) for weight, part in rest]
            return np.select([picked == place for place in range(len(logs))], logs)

        value = np.select([picked == place for place in range(len(options))], [x for x, _ in options])
        return value, sum(slope for _, slope in options), mass

    def _matrix(self, law: Distribution, node: Basic, at: Values, coordinates: Coordinates) -> tuple[Array, Array]:
        rows, columns = (size_of(S(size), at) for size in node.shape)
        law = law.components[0] if isinstance(law, Mixture) else law
        if isinstance(law, Dirichlet):
            logits = [coordinates.real(False) for _ in range(rows - 1)]
            shares = special.log_softmax(np.stack(np.broadcast_arrays(*logits, np.zeros(1)), axis=1), axis=1)
            return np.exp(shares), shares.sum(axis=1)
        if isinstance(law, Counts):
            trials = value_of(law.args[0], at)
            counts, slopes = zip(*(coordinates.within(np.zeros(1), trials, True) for _ in range(rows - 1)), strict=True)
            whole = np.stack(np.broadcast_arrays(*counts, trials - sum(counts)), axis=1)
            return whole, sum(slopes) + np.log(1.0 * (whole[:, -1] >= 0))
        if isinstance(law, LKJ):
            # Row j of a root is (u, 1)/|(u, 1)|, for j free numbers u. Its Jacobian is a power of its last entry.
            lines = [[coordinates.real(True) for _ in range(j)] + [1.0] + [0.0] * (rows - 1 - j) for j in range(rows)]
            root = np.stack(np.broadcast_arrays(*(x for line in lines for x in line)), axis=1).reshape(-1, rows, rows)
            lengths = np.linalg.norm(root, axis=2, keepdims=True)
            return (root / lengths) @ (root / lengths).swapaxes(1, 2), -(rows + 1) * np.log(lengths).sum(axis=(1, 2))
        if isinstance(law, OfDefinite) or self.graph.layouts[whole_of(node).name].definite:
            # W = SLLᵀS, for S diagonal and L unit lower triangular, has the Jacobian det(S)^(p + 1) in log S² and L.
            logs = np.stack([coordinates.real(False) for _ in range(rows)], axis=1)
            root = np.tile(np.eye(rows), (len(logs), 1, 1))
            for row, column in zip(*np.tril_indices(rows, -1), strict=True):
                root[:, row, column] = coordinates.real(True)
            root *= np.exp(logs / 2)[:, :, None]
            return root @ root.swapaxes(1, 2), logs.sum(axis=1) * (rows + 1) / 2
        return np.stack([coordinates.real(True) for _ in range(rows * columns)], axis=1), np.zeros(1)

    def _log_density(self, law: Distribution, own: tuple[Basic, ...], at: Values) -> Array:
        if (law, key := Tuple(*own)) not in self._densities:
            self._densities[law, key] = self._formula(law, own)
        return log_of(self._densities[law, key], at)

    def _formula(self, law: Distribution, own: tuple[Basic, ...]) -> Expr:
        """An improper law is its kernel as written."""
        if isinstance(law, Mixture):
            terms = [(w * self._formula(part, own), part) for w, part in zip(law.weights, law.components, strict=True)]
            landed = Or(*(Eq(own[0], value) for value, _ in _atoms(law)[0]))
            masses = Add(*(term for term, part in terms if part.discrete))
            return cases((masses, landed), (Add(*(term for term, _ in terms)), True))
        density = law.density(own if len(own) > 1 else own[0])
        if not law.normalised and (area := self._area(law, own)) is not None:
            density /= area
        if is_matrix(own[0]):
            return density
        inside = (bound for node in own for bound in between(node, law.support.lower, law.support.upper, closed=True))
        return cases((density, And(*inside)), (0, True))

    def _area(self, law: Distribution, own: tuple[Basic, ...]) -> Expr | None:
        """The integral of a kernel, where it is finite."""
        if len(own) > 1 or is_matrix(own[0]):
            return None
        variable = Dummy("t", integer=True) if law.discrete else Dummy("t", real=True)
        area = total(law.density(variable), variable, law.support.lower, law.support.upper)
        with suppress(*ILLEGAL):
            if np.isfinite(value := float(evaluate(area, self.point, digits=10))):
                return area if free(area) & {*self.graph.random, *(p.variable for p in self.graph.plates)} else S(value)
        return None


def _is_variable(node: Basic, graph: Graph) -> bool:
    is_whole = node.is_Symbol and node.name not in graph.layouts
    is_entry = isinstance(node, Element) and free(Tuple(*node.indices)).isdisjoint(graph.random)
    return whole_of(node) in graph.random and (is_whole or is_entry)


def _ends(law: Distribution, at: Values) -> tuple[Array, Array]:
    return value_of(law.support.lower, at), value_of(law.support.upper, at)


def _atoms(law: Distribution) -> tuple[list[tuple[Expr, Expr]], list[tuple[Expr, Distribution]]]:
    """Each listed value with its mass, and each other part with its weight."""
    if isinstance(law, Mixture):
        parts = [(weight, *_atoms(part)) for weight, part in zip(law.weights, law.components, strict=True)]
        atoms = [(value, weight * mass) for weight, own, _ in parts for value, mass in own]
        return atoms, [(weight * share, part) for weight, _, rest in parts for share, part in rest]
    if (listed := law.atoms()) is None and not (law.continuous or law.on_integers):
        raise UnsupportedError(f"it cannot list the atoms of {law}")
    return (listed, []) if listed else ([], [(S.One, law)])
