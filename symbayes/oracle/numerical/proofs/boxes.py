"""Bounds on a term over a cell, or over a rectangle of the complex plane round it.

On a rectangle, a bound is also a proof that the term is analytic there, once each condition is replaced by the
branch that it takes on the cell.
"""

from typing import Any

from flint import arb, fmpq

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Number, is_zero
from symbayes.oracle.numerical.proofs import functions
from symbayes.oracle.numerical.proofs.functions import (
    SERIES,
    Quantity,
    Unbounded,
    compose,
    finite,
    finite_or_fail,
    head,
    is_series,
    monotone,
    square,
)
from symbayes.oracle.numerical.proofs.terms import (
    LONGEST_MERGED,
    Term,
    is_whole,
    line,
    pruned,
    quick,
    written_out,
)

# (sign, p, rest) is sign × exp(p × u + rest). Powers of eᵘ are kept apart, since they cancel exactly in a ratio.
Logarithm = tuple[int, Any, Quantity]
HIGHEST_PLAIN_POWER, MOST_RIVALS = 8, 64
NEAR_LIMIT = 0.25
NO_SIGN = "a divisor, or the argument of a root or a logarithm, cannot be kept from 0"


class Box:
    """Enclosures where the cell's coordinate lies in x, which is a ball, or a series whose head is one.

    `region` is the cell's `Region`, which decides conditions; None for a term that has none.
    """

    def __init__(self, region: Any, x: Quantity, engine: Engine) -> None:
        self.region, self.x, self.engine = region, x, engine
        self.is_real = type(x) is arb
        self.is_wide = not is_series(x) and x.rel_accuracy_bits() < engine.bits // 2
        self.origin: Any = region and region.cell.origin
        self.side: int = region.cell.side if region else 1
        self.values: dict[Term, Quantity] = {}
        self.logarithms: dict[Term, Logarithm | None] = {}
        self.zero = x * 0

    def prune(self) -> None:
        self.values, self.logarithms = pruned(self.values), pruned(self.logarithms)

    def value(self, x: Term) -> Quantity:
        if (known := self.values.get(x)) is None:
            known = self.values[x] = VALUES[x.op](self, x)
        return known

    def logarithm(self, x: Term) -> Logarithm | None:
        """Real on the cell, and continuous on the box. None where the term may vanish."""
        if x in self.logarithms:
            return self.logarithms[x]
        try:
            found = LOGARITHMS.get(x.op, Box._log_of_value)(self, x)
        except Unbounded:
            found = None
        self.logarithms[x] = found
        return found

    def exponent(self, logarithm: Logarithm) -> Quantity:
        return logarithm[2] + logarithm[1] * self.x if logarithm[1] else logarithm[2]

    def _variable(self, x: Term) -> Quantity:
        return self.x if self.origin is None else self.x.exp() * self.side + self.origin

    def _sum(self, x: Term) -> Quantity:
        total, weights = x.data
        if x.is_linear and self.origin:
            return self.x.exp() * (weights[0] * self.side) + (total + weights[0] * self.origin)
        total, weights = quick(x)
        for weight, part in zip(weights, x.args, strict=True):
            total = (self.value(part) if weight is None else self.value(part) * weight) + total
        return total if weights else self.zero + total

    def _product(self, x: Term) -> Quantity:
        if self.origin is not None and self.logarithm(x):
            return self._from_logarithm(x)
        total = self.value(x.args[0])
        for factor in x.args[1:]:
            if not is_series(total) and total.is_zero() and self.size(factor).is_finite():
                continue
            total = total * self.value(factor)
        return total

    def _power(self, x: Term) -> Quantity:
        if not (is_whole(x.data) and 0 < x.data <= HIGHEST_PLAIN_POWER):
            return self._from_logarithm(x)
        base, order = self.value(x.args[0]), int(x.data)
        if order == 2:
            return square(base)
        return base**order if order % 2 else square(base ** (order // 2))

    def _from_logarithm(self, x: Term) -> Quantity:
        if found := self.logarithm(x):
            size = self.exponent(found).exp()
            return size if found[0] > 0 else -size
        if x.op == "power" and x.data > 0 and is_whole(x.data):
            return self.value(x.args[0]) ** int(x.data)
        self.value(x.args[0])  # it may have a better reason
        raise Unbounded(NO_SIGN)

    def _log(self, x: Term) -> Quantity:
        if not (found := self.logarithm(x.args[0])) or found[0] < 0:
            raise Unbounded(NO_SIGN)
        return self.exponent(found)

    def _after(self, x: Term) -> Quantity:
        for earlier in x.args[:-1]:
            self.value(earlier)
            if self.origin is not None:
                self.logarithm(earlier)
        return self.value(x.args[-1])

    def _unknown(self, x: Term) -> Quantity:
        raise Unbounded(x.data)

    def branches(self, x: Term) -> list[Term]:
        """Those that may be taken on the cell. Only a real range can hold several."""
        sign = self.region.sign(x.args[0])
        if sign is not None:
            return [x.args[2 + sign]]
        if not self.is_real:
            raise Unbounded("a condition cannot be located")
        return list(dict.fromkeys(x.args[1:]))

    def _cases(self, x: Term) -> Quantity:
        total, *others = map(self.value, self.branches(x))
        for other in others:
            total = total.union(other)
        return total

    def _distances(self, x: Term) -> Quantity:
        table, cell = x.data, self.region.cell
        inside = table.between(cell.low, cell.high)
        if not inside:
            return self.value(table.after(inside.start))
        self.region.kinks.append(table.knots[inside[len(inside) // 2]])
        if not self.is_real:
            raise Unbounded("a condition cannot be located")
        # A convex function is greatest at an end, and least there or at its lowest knot.
        lowest = min(max(table.lowest(), inside.start), inside.stop - 1)
        points = (inside.start, cell.low), (lowest, table.knots[lowest]), (inside.stop, cell.high)
        first, middle, last = (arb(exactly(table.after(count), t)) for count, t in points)
        return first.union(middle).union(last)

    def _floor(self, x: Term) -> Quantity:
        whole = self.region.floor(x.args[0])
        if not (self.is_real or whole.is_exact()):
            raise Unbounded("a step cannot be located")
        return self.zero + whole

    def _primitive(self, x: Term) -> Quantity:
        function, argument = x.data, self.value(x.args[0])
        z = head(argument)
        if self.is_real:
            return monotone(self.engine, function, z.lower(), z.upper())
        if not function.lower < z.real < function.upper:
            if (near := self.near_limit(x)) is not None:
                return near
            raise Unbounded("an incomplete gamma or beta function has no bounds at the end of its range")
        length = argument.prec - 1 if is_series(argument) else 1
        slope = Box(None, SERIES[type(z)]([z, 1], prec=length), self.engine).value(function.derivative)
        centre = z.real.mid()
        value = slope[0] * (z - centre) + function.value(self.engine, centre)
        return compose([value, *(slope[k] / (k + 1) for k in range(length))], argument)

    def _log_of_value(self, x: Term) -> Logarithm | None:
        return _signed(self.value(x), 1, 0, None)

    def _log_of_sum(self, x: Term) -> Logarithm | None:
        constant, weights = x.data or (ZERO, [])
        if x.is_linear and self.origin is not None:
            constant, slope = line(x)
            slope, constant = slope * self.side, constant + slope * self.origin
            if not (moving := _signed(arb(slope), 1, 1, self.zero)) or is_zero(constant):
                return moving
            if abs(arb(constant / slope)) < head(self.x).real.mid().exp():
                return _signed((-self.x).exp() * (constant / slope) + 1, *moving)
        if len(weights) == 1 and is_zero(constant) and not x.is_linear:
            return (found := self.logarithm(x.args[0])) and _signed(arb(weights[0]), *found)
        if x.is_linear or not weights:
            return self._log_of_value(x)
        if self.origin is not None:
            return self._by_leader(x) or self._log_of_value(x)
        value = self.value(x)
        if head(value).real.rel_accuracy_bits() >= -1 and (found := _signed(value, 1, 0, None)):
            return found
        return self._by_leader(x) or _signed(value, 1, 0, None)

    def _by_leader(self, x: Term) -> Logarithm | None:
        """The logarithm of the largest term, plus that of the sum over that term."""
        constant, weights = x.data
        parts = [(weight, part, self.logarithm(part)) for weight, part in zip(weights, x.args, strict=True)]
        rivals = [(weight, found) for weight, _, found in parts if found]
        rivals += [] if is_zero(constant) else [(constant, (1, 0, self.zero))]
        if not rivals:
            return None
        _, (_, p, rest) = max(rivals, key=lambda rival: self._height(*rival))
        share = self.zero
        for weight, (sign, q, other) in rivals:
            share += weight * sign * (1 if other is rest and p == q else self.exponent((1, q - p, other - rest)).exp())
        for weight, part, found in parts:
            if not found:
                share += self.value(part) * weight * (-self.exponent((1, p, rest))).exp()
        return _signed(share, 1, p, rest)

    def _height(self, weight: Number, logarithm: Logarithm) -> arb:
        return (head(self.exponent(logarithm)).real + abs(arb(weight)).log()).mid()

    def _log_of_product(self, x: Term) -> Logarithm | None:
        sign, p, rest = 1, 0, self.zero
        for factor in x.args:
            if not (found := self.logarithm(factor)):
                return None
            sign, p, rest = sign * found[0], p + found[1], rest + found[2]
        return sign, p, rest

    def _log_of_power(self, x: Term) -> Logarithm | None:
        if not (found := self.logarithm(x.args[0])):
            return None
        (sign, p, rest), order = found, x.data
        if sign < 0 and not is_whole(order):
            return None
        sign = -1 if sign < 0 and order.p % 2 else 1
        if type(order) is fmpq:
            return sign, p and p * order, -rest if order == -1 else rest * order
        return sign, 0, self.exponent(found) * order

    def _log_of_exp(self, x: Term) -> Logarithm:
        (exponent,) = x.args
        if self.origin is None or exponent.op != "sum":
            return 1, 0, self.value(exponent)
        p, rest = 0, self.zero + exponent.data[0]
        for weight, part in zip(exponent.data[1], exponent.args, strict=True):
            found = self.logarithm(part.args[0]) if part.op == "log" else part.op == "rise" and self.far_rise(part)
            if found and found[0] > 0 and type(weight) is fmpq:
                p, rest = p + found[1] * weight, rest + found[2] * weight
            else:
                rest += self.value(part) * weight
        return 1, p, rest

    def far_rise(self, x: Term) -> Logarithm | None:
        """Far out, a rise is a × log z, plus a for z log z, within a(a + 2)/|z|: ψ(z) is within 1/|z| of log z."""
        (op, a), found = x.data, self.is_wide and self.logarithm(x.args[0])
        if not found or found[0] < 0:
            return None
        log = self.exponent(found)
        small = (-log.real.lower()).exp()
        if not (abs(log.imag) < 2 and small * (a + 2) * (a + 2) * 2 < 1):
            return None
        return 1, found[1] * a, found[2] * a + functions.within(log, small * a * (a + 2)) + (op == "x_log_x") * a

    def near_limit(self, x: Term, as_logarithm: bool = False) -> Any:
        """A distribution function near an end of its range, where its mass is wᵃ/a times a mean of a smooth factor."""
        for place, limit, weight, a, smooth in x.data.limits if self.is_wide else ():
            if not (found := self.logarithm(x.args[place])) or found[0] < 0 or type(a) is not fmpq:
                continue
            if (w := self.exponent(found).real.upper().exp()) < NEAR_LIMIT:
                factor = Box(None, functions.within(self.x, w), self.engine).value(smooth) * weight / a
                if not as_logarithm:
                    return (self.exponent(found) * a).exp() * factor + limit
                return None if limit else _signed(factor, 1, found[1] * a, found[2] * a)
        return None

    def _log_of_cases(self, x: Term) -> Logarithm | None:
        branches = self.branches(x)
        return self.logarithm(branches[0]) if len(branches) == 1 else self._log_of_value(x)

    def size(self, x: Term) -> arb:
        """An upper bound on the absolute value."""
        if x.op == "exp":
            highest = self._highest(x.args[0])
            if self.origin is not None and (found := self.logarithm(x)):
                highest = min(highest, self.exponent(found).real.upper())
            return finite(highest.exp())
        if x.op == "product" and not (len(x.args) > LONGEST_MERGED and self.logarithm(x)):
            return product_of_sizes(self.size, x.args)
        if x.op == "cases":
            return max(map(self.size, self.branches(x)))
        if x.op == "abs":
            self.branches(written_out(x))
            return self.size(x.args[0])
        if x.op == "sum" and len(x.args) == 1 and is_zero(x.data[0]):
            return finite(self.size(x.args[0]) * x.data[1][0])
        if not x.is_linear and (found := self.logarithm(x)):
            return finite(self.exponent(found).real.upper().exp())
        if x.op == "power" and x.data > 0 and (is_whole(x.data) or self._is_never_negative(x.args[0])):
            size = self.size(x.args[0])
            return size if size.is_zero() else finite(size ** arb(x.data))
        if x.op == "sum" and not x.is_linear:
            return finite(
                sum((abs(w) * self.size(part) for w, part in zip(x.data[1], x.args, strict=True)), abs(arb(x.data[0])))
            )
        return finite(self.value(x))

    def _is_never_negative(self, x: Term) -> bool:
        return self.is_real and (x.op == "abs" or (self.region is not None and self.region.sign(x) == 1))

    def _highest(self, x: Term) -> arb:
        """An upper bound on the real part. A very wide ball has lost its smaller end, which its logarithm has not."""
        real = self.value(x).real
        if real.rad() < 16 or not self.is_real or x.op != "sum" or len(x.args) > MOST_RIVALS:
            return finite_or_fail(real.upper())
        total = arb(x.data[0])
        for weight, part in zip(x.data[1], x.args, strict=True):
            if (found := self.logarithm(part)) and found[0] * weight < 0:
                total -= abs(weight) * self.exponent(found).lower().min(arb(1 << 30)).exp()
            else:
                total += (self.value(part) * weight).upper()
        return finite_or_fail((real if real.upper() < total else total).upper())


def product_of_sizes(size: Any, factors: Any) -> arb:
    """Where one factor is exactly 0, as outside an indicator, the others need have no value."""
    total, failure = arb(1), None
    for factor in factors:
        try:
            total *= size(factor)
        except Unbounded as reason:
            failure = reason
    if failure and not total.is_zero():
        raise failure
    return finite(total)


def _signed(value: Quantity, sign: int, p: Any, rest: Quantity | None) -> Logarithm | None:
    """A logarithm times a value whose real part has one sign, so that the principal branch is the right one."""
    real = head(value).real
    if real > 0:
        return sign, p, value.log() if rest is None else rest + value.log()
    if real < 0:
        return -sign, p, (-value).log() if rest is None else rest + (-value).log()
    return None


def exactly(x: Term, t: fmpq) -> Number:
    """A linear or constant term at a point."""
    constant, slope = line(x) if x.is_linear else (x.data[0], ZERO)
    return constant + slope * t


VALUES = {
    "variable": Box._variable,
    "sum": Box._sum,
    "product": Box._product,
    "power": Box._power,
    "exp": lambda box, x: box.value(x.args[0]).exp(),
    "log": Box._log,
    "sin": lambda box, x: box.value(x.args[0]).sin(),
    "cos": lambda box, x: box.value(x.args[0]).cos(),
    "abs": lambda box, x: box.value(written_out(x)),
    "log_gamma": lambda box, x: functions.log_gamma(box.value(x.args[0])),
    "x_log_x": lambda box, x: box.value(written_out(x)),
    "rise": lambda box, x: box.exponent(far) if (far := box.far_rise(x)) else box.value(written_out(x)),
    "binet": lambda box, x: functions.binet(box.value(x.args[0]), x.data),
    "log_phi": lambda box, x: functions.log_phi(box.value(x.args[0])),
    "log_transform": lambda box, x: x.data.logarithm(box.engine, box.value(x.args[0])),
    "after": Box._after,
    "floor": Box._floor,
    "cases": Box._cases,
    "distances": Box._distances,
    "primitive": Box._primitive,
    "unknown": Box._unknown,
}
LOGARITHMS = {
    "variable": Box._log_of_sum,
    "sum": Box._log_of_sum,
    "product": Box._log_of_product,
    "power": Box._log_of_power,
    "exp": Box._log_of_exp,
    "primitive": lambda box, x: box.near_limit(x, True) or box._log_of_value(x),
    "abs": lambda box, x: box.logarithm(written_out(x)),
    "cases": Box._log_of_cases,
}
