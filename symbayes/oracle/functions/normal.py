"""The error function, the normal distribution and their inverses."""

from typing import Any

import sympy

from symbayes.errors import DomainError
from symbayes.oracle.compiler import function
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.elementary import entire, exp
from symbayes.oracle.numbers import HALF, ONE, OO, ZERO, Number, is_zero, show, sign
from symbayes.special import NormalDensity, Phi, PhiInverse

erf = entire(sympy.erf, "erf", ZERO, (-ONE, ONE))
_erfc = entire(sympy.erfc, "erfc", ONE, (2 * ONE, ZERO))
FAR_TAIL = 1 << 10


@function(sympy.erfc)
def erfc(engine: Engine, z: Number) -> Number:
    if engine.name == "arb" and z > FAR_TAIL and z is not OO:
        # Arb's own gives only a bound out here, at some precisions.
        square = engine.ball(z * z)
        return (-square).exp() * square.hypgeom_u(0.5, 0.5) / engine.pi().sqrt()
    return _erfc(engine, z)


function(Phi)(lambda engine, z: HALF if is_zero(z) else erfc(engine, z / -engine.ball(2).sqrt()) / 2)
function(NormalDensity)(lambda engine, z: exp(engine, z * z * -HALF) / (2 * engine.pi()).sqrt())


def _inverse_erfc(mp: Any, q: Any) -> Any:
    """Newton's method on log erfc, which is concave, so that it converges from the right."""
    target = mp.log(q)
    z = mp.sqrt(-target)
    with mp.extraprec(mp.mag(target) + 10):
        for _ in range(100):
            tail = mp.erfc(z)
            step = (mp.log(tail) - target) * tail * mp.exp(z * z) * mp.sqrt(mp.pi) / 2
            z += step
            if abs(step) < mp.ldexp(z, -mp.prec // 2 - 5):
                return z
    raise ValueError("the inverse error function did not converge")


@function(sympy.erfcinv)
def inverse_erfc(engine: Engine, q: Number) -> Number:
    if q > 3 * HALF:
        return -inverse_erfc(engine, 2 - q)
    if q > HALF:
        x = ONE - q
        if is_zero(x):
            return ZERO
        return engine.ball(x).erfinv() if engine.name == "arb" else engine.estimate(lambda mp, x: mp.erfinv(x), x)
    if sign(q) < 0:
        raise DomainError(f"a probability must lie between 0 and 1, but one tail is {show(q * HALF)}")
    if is_zero(q):
        return OO
    return engine.ball(q).erfcinv() if engine.name == "arb" else engine.estimate(_inverse_erfc, q)


function(sympy.erfinv)(lambda engine, x: inverse_erfc(engine, ONE - x))


@function(PhiInverse)
def inverse_phi(engine: Engine, p: Number) -> Number:
    z = inverse_erfc(engine, 2 * p)
    return ZERO if is_zero(z) else z * -engine.ball(2).sqrt()
