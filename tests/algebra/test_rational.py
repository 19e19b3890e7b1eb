"""The short cuts round FLINT's factoring give what it gives."""

import random
from math import prod

from flint import fmpq, fmpq_mpoly_ctx

from symbayes.algebra.rational import factorised


def test_factors_are_flints():
    draw, context = random.Random(0), fmpq_mpoly_ctx.get(("x", 3), "lex")

    def polynomial():
        degrees = {tuple(draw.choices((0, 0, 1, 2), k=3)) for _ in range(draw.randint(1, 3))}
        return context.from_dict({each: fmpq(draw.choice((-6, -1, 1, 4)), draw.randint(1, 3)) for each in degrees})

    for _ in range(500):
        whole = prod(polynomial() for _ in range(draw.randint(1, 2)))
        (constant, found), (expected_constant, expected) = factorised(whole), whole.factor()
        assert constant == expected_constant
        assert {(str(f), k) for f, k in found} == {(str(f), int(k)) for f, k in expected}
