"""A `Value` that is passed back in."""

from mpmath import mp

from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.inputs import exact
from symbayes.oracle.numbers import Number, Raw
from symbayes.special import Inexact


@rule(Inexact)
def _compile_inexact(compiler: Compiler, node: Inexact) -> str:
    return compiler.call(enclosed, *map(compiler.constant, node.args[1].content[:3]))


def enclosed(engine: Engine, midpoint: Raw, radius: Raw, proved: bool) -> Number:
    engine.estimated |= not proved
    centre, error = mp.make_mpf(midpoint), mp.make_mpf(radius)
    if not error:
        return exact(centre)
    ball = engine.around(engine.from_mpf(centre), engine.from_mpf(error))
    engine.given_bits = min(engine.given_bits, max(0, mp.mag(centre or 1) - mp.mag(error)))
    return ball
