"""Infinite sums: the bulk term by term, and a wide bulk or a slow tail by an integral with Gregory's corrections."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from math import inf, log
from typing import Any

from flint import fmpq
from sympy import Abs, Basic, Mul, Piecewise, Pow

from symbayes.errors import PrecisionError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import HALF, OO, ZERO, Infinite, Number, Undecided
from symbayes.oracle.numerical.brackets import certain_sign
from symbayes.oracle.numerical.cache import CACHE, identity
from symbayes.oracle.numerical.features import Search
from symbayes.oracle.numerical.formulas import product, separate
from symbayes.oracle.numerical.integers import MAX_SAMPLES, WINDOW, IntegerScan
from symbayes.oracle.numerical.integrals import integrate
from symbayes.oracle.numerical.integrand import Integrand, compile_integrand, working_bits
from symbayes.oracle.numerical.proofs.attempts import proved_sum
from symbayes.oracle.numerical.segments import size
from symbayes.oracle.numerical.symmetry import has_parity
from symbayes.oracle.numerical.tails import WHERE, NoSign, infinite_total
from symbayes.special import rebuild, rewrite
from symbayes.special.sequences import Series

# A run of terms is added one by one up to the first length, and up to the second where it has no smooth extension.
SHORT_RUN, MAX_TERMS = 3000, 2_000_000
SPARE_BITS = 16


@rule(Series)
def compile_series(compiler: Compiler, node: Series) -> str:
    index, lower, upper = node.plate
    fixed, moving = separate(rewrite(node.body, _unsigned), index)
    term = compile_integrand(compiler, product(moving), index)
    return compiler.call(_scaled, term, *map(compiler.value, (product(fixed), lower, upper)))


def _unsigned(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
    """|(−2)ᵏ| as |−2|ᵏ, which has values between the integers too."""
    if not isinstance(node, Abs):
        return rebuild(node, arguments)
    factors = Mul.make_args(arguments[0])
    powers = [factor for factor in factors if factor.is_Pow and not factor.exp.is_Number]
    rest = product([factor for factor in factors if factor not in powers])
    return product(
        [Abs(rest, evaluate=False), *(Pow(Abs(x.base, evaluate=False), x.exp, evaluate=False) for x in powers)]
    )


def _scaled(engine: Engine, term: Integrand, factor: Number, lower: Number, upper: Number) -> Number:
    if factor == 0 or lower is OO or upper is -OO:
        return ZERO
    if (value := proved_sum(term, lower, upper)) is None:
        key = "series", term.key(term.plan.whole), identity(lower), identity(upper), engine.goal
        value, where = CACHE.get(key, lambda: (add_up(engine, term, lower, upper), WHERE.get(engine, "")))
        if type(value) is Infinite:
            WHERE[engine] = where
    is_vague = not isinstance(value, (fmpq, Infinite)) and value.contains(0)
    return ZERO if is_vague and (lower, upper) == (-OO, OO) and has_parity(term, ZERO, -1) else factor * value


def add_up(engine: Engine, term: Integrand, lower: Number, upper: Number) -> Number:
    goal = engine.goal + SPARE_BITS
    # Differences of high order cancel, so the terms carry half as many bits again.
    with engine.precision(2 * working_bits(engine), goal * 3 // 2):
        scan = IntegerScan(term, lower, upper)
        while True:
            top = max(map(scan.height, scan.places))
            if top == inf and (terms := [v for v in map(scan.value, scan.places) if type(v) is Infinite]):
                return sum(terms, ZERO)
            unspent = [side for side in (-1, 1) if not scan.spent[side]]
            if divergent := [part for side in unspent if (part := _divergence(scan, side, goal))]:
                return infinite_total(engine, divergent)
            runs = _runs(scan, top - goal) if top > -inf else []
            if not (missed := _missed(scan, runs, top - goal)):
                break
            scan.include(missed)
        if top == -inf:
            return ZERO
        total = sum((_run(scan, first, last, top - goal, goal) for first, last in runs), ZERO)
        if type(total) is Infinite:
            return total
        return engine.around(total, engine.dyadic(len(scan.places), int(top) - goal))


def _missed(scan: IntegerScan, runs: list[tuple[Any, Any]], floor: Any) -> list[int]:
    """Terms outside the runs that may matter. Bounds show that there are no others."""
    if len(scan.places) > MAX_SAMPLES:
        raise PrecisionError("cannot tell which terms of the series matter")
    term, ends = scan.integrand, [scan.lower - 1, *(end for run in runs for end in run), scan.upper + 1]
    search = Search(term, term.plan.whole.expression, float(floor + 4) * log(2), by_mass=False)
    missed = search.missed_integers(
        list(zip(map(float, ends[::2]), map(float, ends[1::2]), strict=True)), set(scan.places)
    )
    if search.is_partial and not runs:
        term.is_sampled |= term.plan.whole.expression.has(Piecewise)
        if not term.is_surely_zero():
            raise Undecided("a region cannot be told from an empty one")
    return missed


def _divergence(scan: IntegerScan, side: int, goal: int) -> tuple[Infinite, str] | None:
    """The infinite sum of a tail that does not die away, with its place; None if the sum is finite."""
    engine, last = scan.engine, scan.places[-1 if side > 0 else 0]
    where = f"as {scan.integrand.plan.variable.name} → {'∞' if side > 0 else '-∞'}"
    signs = {certain_sign(scan.value(last + step)) for step in range(4)}
    _require_extension(scan)
    if signs == {-1, 1}:
        if scan.height(last) - scan.height(last >> 64) < -1:
            return None
        WHERE[engine] = where
        raise NoSign(f"the series has no sum: its terms do not tend to zero {where}")
    with engine.precision(engine.bits, 16):
        mass = integrate(engine, scan.integrand, *((fmpq(last), OO) if side > 0 else (-OO, fmpq(last))))
    return (mass, where) if type(mass) is Infinite else None


def _runs(scan: IntegerScan, floor: Any) -> list[tuple[Any, Any]]:
    """The ranges of the terms that matter."""
    live: list[tuple[Any, Any]] = [(k, k) for k in scan.places if scan.height(k) > floor]
    for a, b in pairwise(scan.places):
        least = floor - (b - a).bit_length()
        if min(scan.height(a), scan.height(b)) > least:
            live.append((a, b))
        elif max(scan.height(a), scan.height(b)) > least:
            start, outer = (a, b) if scan.height(a) > least else (b, a)
            inner = start
            while abs(outer - inner) > 8 + abs(inner - start) // 8:
                middle = (inner + outer) // 2
                inner, outer = (
                    (middle, outer) if max(map(scan.height, (middle, middle + 1))) > least else (inner, middle)
                )
            live.append((min(start, outer), max(start, outer)))
    live += [] if scan.spent[-1] else [(-inf, scan.places[0])]
    live += [] if scan.spent[1] else [(scan.places[-1], inf)]
    live += [] if scan.smooth else [(k, min(k + WINDOW, scan.upper)) for _, k in live if k < inf]
    runs: list[tuple[Any, Any]] = []
    for first, last in sorted(live):
        if runs and (first <= runs[-1][1] + 1 or not scan.smooth):
            runs[-1] = runs[-1][0], max(last, runs[-1][1])
        else:
            runs.append((first, last))
    return runs


def _one_by_one(scan: IntegerScan, first: int, last: int) -> Number:
    whole, engine = scan.integrand.plan.whole, scan.engine
    total = ZERO
    for k in range(first, last + 1):
        engine.check()
        total = engine.tame(total + scan.integrand.evaluate(whole, fmpq(k), scan.goal))
    return total


def _require_extension(scan: IntegerScan) -> None:
    if not scan.smooth:
        raise PrecisionError("the series converges slowly or not at all, and its terms are not smooth")


def _run(scan: IntegerScan, first: Any, last: Any, floor: Any, goal: int) -> Number:
    if last - first < (SHORT_RUN if scan.smooth else MAX_TERMS):
        return _one_by_one(scan, first, last)
    _require_extension(scan)
    # A sum is an integral only where no feature is as narrow as a few terms.
    scan.uncover(first, last, floor, goal // 8)
    anchors = sorted(k for k in {*scan.anchors, *scan.turns(1)} if first < k < last and k in scan.places[1:-1])
    total, start = ZERO, first
    for anchor in anchors or ([0] if first == -last == -inf else []):
        # An anchor and the integer after it enclose a kink or a top, so they are in no smooth stretch.
        total += _stretch(scan, start, anchor - 1, floor, goal)
        total += _one_by_one(scan, max(start, anchor), anchor + 1)
        start = anchor + 2
    return total + _stretch(scan, start, last, floor, goal)


def _stretch(scan: IntegerScan, first: Any, last: Any, floor: Any, goal: int) -> Number:
    """The sum of terms that are smooth, or smooth but for alternating signs, away from the two ends."""
    margin = 0
    while last - first > 2 * margin + SHORT_RUN // 4:
        if margin > MAX_TERMS:
            raise PrecisionError("the terms of the series are too irregular for its sum to be certain")
        ends = [(end + side * margin, side) for end, side in ((first, 1), (last, -1)) if abs(end) < inf]
        alternating = all(scan.value(k) * scan.value(k + side) < 0 for k, side in ends)
        corrections: list[Number] = [_end_series(scan, k, side, alternating, floor, goal) for k, side in ends]
        if all(correction is not None for correction in corrections):
            total = sum(corrections, ZERO)
            for k, side in ends:
                total += _one_by_one(scan, *((first, k - 1) if side > 0 else (k + 1, last)))
            if alternating:
                return total
            low, high = (fmpq(k) if abs(k) < inf else OO if k > 0 else -OO for k in (first + margin, last - margin))
            with scan.engine.precision(scan.engine.bits // 2, goal):
                return total + integrate(scan.engine, scan.integrand, low, high)
        margin = 4 * margin or 64
    return _one_by_one(scan, first, last)


def _end_series(scan: IntegerScan, k: int, side: int, alternating: bool, floor: Any, goal: int) -> Number | None:
    """Gregory's correction at an end, or Euler's transform of alternating terms; None unless it converges."""
    weight: Callable[[int], fmpq] = (lambda order: HALF ** (order + 1)) if alternating else _gregory
    diagonal: list[Number] = []
    total, quiet = ZERO, 0
    for order in range(goal // 2):
        entry = scan.engine.ball(scan.value(k + side * order))
        for index, previous in enumerate(diagonal):
            diagonal[index], entry = entry, entry + previous if alternating else entry - previous
        diagonal.append(entry)
        term = entry * weight(order)
        total += term
        quiet = quiet + 1 if size(term) < floor else 0
        if quiet == 3:
            return scan.engine.around(total, scan.engine.dyadic(1, int(floor) + 2))
    return None


@lru_cache(maxsize=4096)
def _gregory(order: int) -> fmpq:
    """The coefficient of Δ^order in 1/log(1 + Δ) − 1/Δ."""
    earlier = (_gregory(order - k) * fmpq((-1) ** (k + 1), k + 1) for k in range(1, order + 1))
    return sum(earlier, fmpq((-1) ** order, order + 2))
