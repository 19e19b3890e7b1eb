"""Bounds on a term all the way to an infinite or singular end, by its first few orders of growth.

Let s run from T to ∞, where s is the distance from the origin, or one over it. An `Expansion` maps (r, p, q) to a ball,
and means that the function is Σ c × exp(rs) sᵖ (log s)^q for some c in those balls, which may differ at each s.
"""

from contextlib import suppress
from functools import reduce
from math import factorial, prod
from typing import Any

from flint import arb, fmpq
from gmpy2 import mpq

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import HALF, ONE, OO, ZERO, Number, is_zero, rational
from symbayes.oracle.numerical.proofs import functions
from symbayes.oracle.numerical.proofs.boxes import NO_SIGN, Box
from symbayes.oracle.numerical.proofs.cells import End
from symbayes.oracle.numerical.proofs.functions import NIL, UNIT, Unbounded, finite_or_fail, monotone
from symbayes.oracle.numerical.proofs.terms import (
    VARIABLE,
    Term,
    gates,
    is_nothing,
    is_whole,
    pruned,
    term,
    written_out,
)

Order = tuple[Any, Any, Any]
Expansion = dict[Order, Number]
LEVEL, LINEAR, LOGARITHMIC = (0, 0, 0), (0, 1, 0), (0, 0, 1)
MOST_ORDERS, HIGHEST_MULTIPLIED = 3, 4
# An order of decay need be no steeper than this.
STEEPEST = arb(1 << 60)
FAR_OCTAVE = 1 << 10
NO_ORDER = "the order of its growth cannot be told"


def _exact(x: Any) -> fmpq:
    return fmpq(int(x.numerator), int(x.denominator))


def _key(x: fmpq) -> Any:
    return int(x.p) if x.q == 1 else mpq(int(x.p), int(x.q))


def _above(x: Number) -> tuple[Any, bool]:
    """A rational that is not below x, and whether it is x."""
    if type(x) is fmpq:
        return _key(x), True
    bound = rational(finite_or_fail(x).upper().max(-STEEPEST).upper())
    if bound is None:
        raise Unbounded(NO_ORDER)
    return _key(bound), False


def _up_to(x: Number) -> arb:
    return arb(x).union(NIL)


class Asymptotics:
    """The expansions of terms on one `End`."""

    def __init__(self, engine: Engine, cell: End) -> None:
        self.engine, self.cell = engine, cell
        self.outwards = 1 if cell.stride > 0 else -1
        if self.outwards * cell.octave < 1:
            raise Unbounded(NO_ORDER)
        self.start = arb((1, self.outwards * cell.octave))
        self.log_start = self.start.log()
        self._known: dict[Term, Expansion] = {}
        self._ranges: dict[Order, Number] = {LEVEL: ONE}

    @staticmethod
    def of_cell(engine: Engine, cell: End) -> "Asymptotics":
        if ("end", engine.bits) not in cell.stored:
            cell.stored["end", engine.bits] = Asymptotics(engine, cell)
        found = cell.stored["end", engine.bits]
        found.engine = engine
        return found

    def at_start(self, order: Order) -> arb:
        r, p, q = map(_exact, order)
        return (r * self.start + p * self.log_start + q * self.log_start.log()).exp()

    def decay(self, order: Order) -> arb:
        """A κ such that the order falls at least as fast as s to the power −κ."""
        r, p, q = map(_exact, order)
        if r > 0:
            raise Unbounded(NO_ORDER)
        return -(r * self.start + p + max(q, ZERO) / self.log_start)

    def span(self, order: Order) -> Number:
        """The range of an order that does not grow."""
        if order not in self._ranges:
            if not self.decay(order) >= 0:
                raise Unbounded(NO_ORDER)
            self._ranges[order] = _up_to(self.at_start(order))
        return self._ranges[order]

    def over(self, x: Expansion, order: Order) -> Number:
        """A ball for x divided by an order that is not below any of its own."""
        r, p, q = order
        return sum((c * self.span((a - r, b - p, d - q)) for (a, b, d), c in x.items()), ZERO)

    def leading(self, x: Expansion) -> tuple[Order, Number]:
        order = max(x, default=LEVEL)
        return order, self.over(x, order)

    def least(self, order: Order, size: Number) -> arb:
        """A lower bound on a positive size times an order that does not fall."""
        return arb(size).lower() / arb(self.span((-order[0], -order[1], -order[2]))).upper()

    def _trimmed(self, x: Expansion) -> Expansion:
        x = {order: c for order, c in x.items() if not is_zero(c)}
        if len(x) > MOST_ORDERS:
            kept = sorted(x, reverse=True)[:MOST_ORDERS]
            last = self.over({order: c for order, c in x.items() if order <= kept[-1]}, kept[-1])
            x = {order: x[order] for order in kept} | {kept[-1]: last}
        return x

    def plus(self, *pairs: tuple[Number, Expansion]) -> Expansion:
        total: Expansion = {}
        for weight, x in pairs:
            for order, c in x.items():
                total[order] = self.engine.tame(total.get(order, ZERO) + weight * c)
        return self._trimmed(total)

    def times(self, x: Expansion, y: Expansion) -> Expansion:
        total: Expansion = {}
        for (r, p, q), c in x.items():
            for (a, b, d), e in y.items():
                order = r + a, p + b, q + d
                total[order] = total.get(order, ZERO) + c * e
        return self._trimmed(total)

    def of(self, x: Term) -> Expansion:
        if (known := self._known.get(x)) is None:
            try:
                known = getattr(self, f"_{x.op}")(x)
            except Unbounded:
                if x.op not in ("product", "power"):
                    raise
                sign, logarithm = self._signed_logarithm(x)
                known = self.plus((fmpq(sign), self._exponential(logarithm)))
            self._known[x] = known
        return known

    def _signed_logarithm(self, x: Term) -> tuple[int, Expansion]:
        """The sign of a term and the logarithm of its size, which has an expansion even where exp(−s²) has none."""
        if x.op == "exp":
            return 1, self.of(x.args[0])
        if x.op == "cases" and (branch := self._branch(x)):
            return self._signed_logarithm(branch)
        if x.op == "product":
            signs, logarithms = zip(*map(self._signed_logarithm, x.args), strict=True)
            return prod(signs), self.plus(*((ONE, logarithm) for logarithm in logarithms))
        if x.op == "power":
            sign, logarithm = self._signed_logarithm(x.args[0])
            if sign < 0 and not is_whole(x.data):
                raise Unbounded(NO_SIGN)
            return -1 if sign < 0 and x.data.p % 2 else 1, self.plus((x.data, logarithm))
        try:
            return self._signed(self.of(x), {})
        except Unbounded:
            if x.op != "sum" or not x.args:
                raise
        parts = [(w * s, log) for w, (s, log) in zip(x.data[1], map(self._signed_logarithm, x.args), strict=True)]
        parts += [] if is_zero(x.data[0]) else [(x.data[0], {})]
        leader = parts[0][1]
        for _, logarithm in parts[1:]:
            order, size = self.leading(self.plus((ONE, logarithm), (-ONE, leader)))
            leader = logarithm if order > LEVEL and size > 0 else leader
        gaps = ((w, {} if log is leader else self.plus((ONE, log), (-ONE, leader))) for w, log in parts)
        return self._signed(self.plus(*((weight, self._exponential(gap)) for weight, gap in gaps)), leader)

    def _signed(self, x: Expansion, logarithm: Expansion) -> tuple[int, Expansion]:
        sign = 1 if self.leading(x)[1] > 0 else -1
        return sign, self.plus((ONE, logarithm), (ONE, self._logarithm(self.plus((fmpq(sign), x)))))

    def _variable(self, x: Term) -> Expansion:
        return self._trimmed({LEVEL: self.cell.origin, (0, self.outwards, 0): fmpq(self.cell.side)})

    def _sum(self, x: Term) -> Expansion:
        return self.plus((x.data[0], {LEVEL: ONE}), *zip(x.data[1], map(self.of, x.args), strict=True))

    def _product(self, x: Term) -> Expansion:
        if any((branch := self._branch(gate)) and is_nothing(branch) for gate in gates(x)):
            return {}
        if len(x.args) <= HIGHEST_MULTIPLIED:
            return reduce(self.times, map(self.of, x.args))
        # Of a long product only the first order is kept, and its size by its logarithm, since balls would spread.
        orders, sizes = zip(*(self.leading(self.of(factor)) for factor in x.args), strict=True)
        r, p, q = map(sum, zip(*orders, strict=True))
        signs = [1 if size > 0 else -1 if size < 0 else 0 for size in sizes]
        if all(signs):
            return {(r, p, q): sum((abs(arb(size)).log() for size in sizes), NIL).exp() * (-1) ** signs.count(-1)}
        return {(r, p, q): reduce(arb.__mul__, (arb(size).abs_upper() for size in sizes)) * UNIT}

    def _relative(self, x: Expansion) -> tuple[Order, Number, Expansion, arb]:
        """x as c × order × (1 + δ), with a positive ball that holds both 1 and 1 + δ."""
        order = r, p, q = max(x, default=LEVEL)
        c = x.get(order, ZERO)
        if not (c > 0 or c < 0):
            raise Unbounded(NO_SIGN)
        rest = {(a - r, b - p, d - q): e / c for (a, b, d), e in x.items() if (a, b, d) != order}
        if not (reach := 1 + _up_to(self.over(rest, LEVEL))) > 0:
            raise Unbounded(NO_SIGN)
        return order, c, rest, reach

    def _power(self, x: Term) -> Expansion:
        base, exponent = self.of(x.args[0]), x.data
        if is_whole(exponent) and 0 < exponent <= HIGHEST_MULTIPLIED:
            return reduce(self.times, [base] * int(exponent))
        order, size = self.leading(base)
        if exponent > 0 and not (size > 0 or size < 0):
            # A base that is negative under a fractional power has no value, and is refused where it is evaluated.
            return self._raised(order, exponent, UNIT * arb(size).abs_upper() ** arb(exponent)) if base else {}
        order, c, rest, reach = self._relative(base)
        if c < 0 and not is_whole(exponent):
            raise Unbounded(NO_SIGN)
        if type(c) is fmpq and is_whole(exponent) and (abs(c) == 1 or abs(exponent) < 64):
            scale = c ** int(exponent) if abs(c) != 1 else c ** int(exponent.p % 2)
        else:
            scale = (abs(arb(c)).log() * exponent).exp() * (-1 if c < 0 and exponent.p % 2 else 1)
        growth = reach.log() * exponent
        if growth.rad() < HALF:
            factor = self.plus((ONE, {LEVEL: ONE}), (exponent * growth.exp() / reach, rest))
        else:
            factor = {LEVEL: growth.exp()}
        return self.times(self._raised(order, exponent, scale), factor)

    def _raised(self, order: Order, exponent: Number, c: Number) -> Expansion:
        """c × order to a power. An irrational order is rounded up, which leaves only an upper bound."""
        parts = [_above(_exact(part) * exponent) if part else (0, True) for part in order]
        (r, _), (p, _), (q, is_exact) = parts
        if not is_exact and not self.log_start > 1:
            raise Unbounded(NO_ORDER)
        return {(r, p, q): c if all(exact for _, exact in parts) else _up_to(c)}

    def _log(self, x: Term) -> Expansion:
        sign, logarithm = self._signed_logarithm(x.args[0])
        if sign < 0:
            raise Unbounded(NO_SIGN)
        return logarithm

    def _logarithm(self, x: Expansion) -> Expansion:
        (r, p, q), c, rest, reach = self._relative(x)
        if c < 0:
            raise Unbounded(NO_SIGN)
        if q and not self.log_start > 1:
            raise Unbounded(NO_ORDER)
        # log log s lies between 0 and the root of log s.
        parts = {LINEAR: _exact(r), LOGARITHMIC: _exact(p), (0, 0, mpq(1, 2)): _up_to(_exact(q))}
        return self.plus((ONE, parts | {LEVEL: ZERO if c == ONE else arb(c).log()}), (1 / reach, rest))

    def _exp(self, x: Term) -> Expansion:
        (exponent,) = x.args
        try:
            return self._exponential(self.of(exponent))
        except Unbounded:
            if exponent.op != "sum":
                raise
        # An exponential that is taken away may have no lower bound of its own order, but eᶻ is at least z⁴/24.
        parts = [(exponent.data[0], {LEVEL: ONE})]
        for weight, part in zip(exponent.data[1], exponent.args, strict=True):
            if part.op != "exp" or not weight < 0:
                parts.append((weight, self.of(part)))
            elif self.leading(z := self.of(part.args[0]))[1] > 0:
                parts.append((weight / 24, reduce(self.times, [z] * 4)))
        return self.plus((_up_to(ONE), self._exponential(self.plus(*parts))))

    def _exponential(self, x: Expansion) -> Expansion:
        growing = {order: c for order, c in x.items() if order > LEVEL}
        small = {order: c for order, c in x.items() if order < LEVEL}
        level, reach = x.get(LEVEL, ZERO), _up_to(self.over(small, LEVEL))
        scale = ONE if is_zero(level) else arb(level).exp()
        if reach.rad() < HALF:
            factor = self.plus((scale, {LEVEL: ONE}), (scale * reach.exp(), small))
        else:
            factor = {LEVEL: scale * reach.exp()}
        if growing.keys() <= {LINEAR, LOGARITHMIC}:
            (r, one), (p, other) = (_above(growing.get(order, ZERO)) for order in (LINEAR, LOGARITHMIC))
            return self.times({(r, p, 0): ONE if one and other else _up_to(ONE)}, factor)
        # An exponent of another order that falls lies below a multiple of s, or else of log s.
        order, size = self.leading(growing)
        if not size < 0 or order < LOGARITHMIC:
            raise Unbounded(NO_ORDER)
        simple = LINEAR if order > LINEAR else LOGARITHMIC
        gap = self.span((-order[0], simple[1] - order[1], simple[2] - order[2]))
        rate, _ = _above(arb(size).upper() / arb(gap).upper())
        return self.times({(rate, 0, 0) if simple is LINEAR else (0, rate, 0): _up_to(ONE)}, factor)

    def _smooth(self, x: Term) -> Expansion:
        """A function of a bounded argument c + δ, as f(c) + δ × its slope somewhere between."""
        argument = self.of(x.args[0])
        level, small = argument.get(LEVEL, ZERO), {order: c for order, c in argument.items() if order != LEVEL}
        function = term(x.op, VARIABLE, data=x.data, key=(x.op, id(x.data)))
        reach = functions.SERIES[arb]([level + _up_to(self.over(small, LEVEL)), 1], prec=2)
        value, slope = (
            Box(None, arb(level), self.engine).value(function),
            Box(None, reach, self.engine).value(function)[1],
        )
        return self.plus((finite_or_fail(value), {LEVEL: ONE}), (finite_or_fail(slope), small))

    def _sin(self, x: Term) -> Expansion:
        return {LEVEL: UNIT} if max(self.of(x.args[0]), default=LEVEL) > LEVEL else self._smooth(x)

    _cos = _sin

    def _far(self, x: Term) -> tuple[int, Expansion]:
        """The sign of an argument that grows without bound and its reciprocal; 0 for a bounded one."""
        if max(self.of(x.args[0]), default=LEVEL) <= LEVEL:
            return 0, {}
        order, size = self.leading(self.of(x.args[0]))
        if not (size > 0 or size < 0):
            raise Unbounded(NO_ORDER)
        return 1 if size > 0 else -1, self._raised(order, -ONE, 1 / abs(size))

    def _binet(self, x: Term) -> Expansion:
        sign, small = self._far(x)
        if sign < 0:
            raise Unbounded(NO_SIGN)
        if not sign:
            return self._smooth(x)
        return self.plus((UNIT * factorial(x.data + 2) / 720, reduce(self.times, [small] * (x.data + 3))))

    def _log_phi(self, x: Term) -> Expansion:
        """Φ(−z) is φ(z)/z times a factor between exp(−1/z²) and 1."""
        sign, small = self._far(x)
        if not sign:
            return self._smooth(x)
        z = self.plus((fmpq(sign), self.of(x.args[0])))
        constant = {LEVEL: (2 * arb.pi()).log()}
        parts = (-HALF, self.times(z, z)), (-ONE, self._logarithm(z)), (-HALF, constant)
        tail = self.plus(*parts, (_up_to(-ONE), self.times(small, small)))
        # The other tail is below ½, so log(1 − tail) lies between −2 × tail and 0.
        return tail if sign < 0 else self.plus((_up_to(-2 * ONE), self._exponential(tail)))

    def _log_transform(self, x: Term) -> Expansion:
        """Towards ∞, or a singular 0, it is its value at the start and a change that its steepest slope bounds."""
        transform, argument = x.data, self.of(x.args[0])
        order, size = self.leading(argument)
        if order == LEVEL or (order < LEVEL and transform.lower < 0):
            return self._smooth(x)
        if size < 0 and transform.spread is not None:
            growth = self.plus((HALF, self.times(argument, argument)), (-transform.spread, argument))
            return self.plus((transform.size(self.engine, NIL).log(), {LEVEL: ONE}), (_up_to(ONE), growth))
        if not size > 0:
            raise Unbounded(NO_SIGN)
        start = arb(size * self.span(order)).upper() if order < LEVEL else self.least(order, size).lower()
        level = transform.size(self.engine, start).log() + _up_to(-transform.slack)
        rise = self.plus((ONE, self._logarithm(argument)), (-start.log(), {LEVEL: ONE}))
        return self.plus((level, {LEVEL: ONE}), (_up_to(-transform.steepest), rise))

    def _primitive(self, x: Term) -> Expansion:
        function, argument = x.data, self.of(x.args[0])
        sign, small = self._far(x)
        level = argument.get(LEVEL, ZERO)
        if sign:
            least = (1 / arb(self.over(small, LEVEL)).upper()).lower()
            reach = (least, OO) if sign > 0 else (-OO, -least)
        else:
            span = arb(self.over(argument, LEVEL))
            reach = span.lower(), span.upper()
        with suppress(Unbounded):
            is_at_end = sign or (type(level) is fmpq and level in (function.lower, function.upper))
            return self._from_limit(x) if is_at_end else self._smooth(x)
        return {LEVEL: monotone(self.engine, function, *reach)}

    def _from_limit(self, x: Term) -> Expansion:
        """A monotone function as its limit at an end of its domain, less the integral of its derivative."""
        function, argument, (sign, _) = x.data, self.of(x.args[0]), self._far(x)
        origin = ZERO if sign else argument.get(LEVEL, ZERO)
        side, outwards = sign or (1 if origin == function.lower else -1), 1 if sign else -1
        log_s = self.plus(
            (fmpq(outwards), self._logarithm(self.plus((fmpq(side), argument), (-side * origin, {LEVEL: ONE}))))
        )
        order, size = self.leading(log_s)
        if order < LEVEL or not size > 0:
            raise Unbounded(NO_ORDER)
        least = self.least(order, size)
        octave = min(int(float(least.lower().min(arb(FAR_OCTAVE))) * 1.44), FAR_OCTAVE)
        inner = Asymptotics(self.engine, End(origin, side, outwards * octave, outwards))
        (r, p, q), size = inner.leading(inner.of(function.derivative))
        rate = inner.decay((r, p + outwards, q))
        if q or not rate > 0:
            raise Unbounded(NO_ORDER)
        s = self._exponential(log_s) if r and not sign else self.plus((fmpq(side), argument))
        mass = self._exponential(self.plus((_exact(r), s), (_exact(p + outwards), log_s)))
        weight = (_up_to(size) if r else size) / rate * (-side * outwards)
        return self.plus((function.value(self.engine, sign * OO if sign else origin), {LEVEL: ONE}), (weight, mass))

    def _branch(self, x: Term) -> Term | None:
        """The case that holds all the way, if one does."""
        _, size = self.leading(self.of(x.args[0]))
        return x.args[2 + (size > 0) - (size < 0)] if size > 0 or size < 0 or is_zero(size) else None

    def _cases(self, x: Term) -> Expansion:
        if branch := self._branch(x):
            return self.of(branch)
        return self.plus(*((_up_to(ONE), self.of(branch)) for branch in dict.fromkeys(x.args[1:])))

    def _distances(self, x: Term) -> Expansion:
        if inside := x.data.between(self.cell.low, self.cell.high):
            raise Unbounded(NO_ORDER)
        return self.of(x.data.after(inside.start))

    def _floor(self, x: Term) -> Expansion:
        argument = self.of(x.args[0])
        if max(argument, default=LEVEL) <= LEVEL:
            return {LEVEL: arb(self.over(argument, LEVEL)).floor()}
        return self.plus((ONE, argument), (_up_to(-ONE), {LEVEL: ONE}))

    def _after(self, x: Term) -> Expansion:
        return list(map(self.of, x.args))[-1]

    def _abs(self, x: Term) -> Expansion:
        return self.of(written_out(x))

    _log_gamma = _x_log_x = _rise = _abs

    def _unknown(self, x: Term) -> Expansion:
        raise Unbounded(x.data)

    def integral(self, x: Term) -> arb | None:
        """The integral over the cell; None if it is shown to diverge."""
        (r, p, q), size = self.leading(self.of(x))
        self._known = pruned(self._known)
        if is_zero(size):
            return NIL
        # In log s, the integrand has one more factor of the distance.
        order = r, p + self.outwards, q
        if order >= (0, 0, -1) and (size > 0 or size < 0):
            return None
        if not (rate := self.decay(order)) > 0:
            raise Unbounded(NO_ORDER)
        mass = size * self.at_start(order) / rate
        return finite_or_fail(_up_to(mass) if r or q else mass)
