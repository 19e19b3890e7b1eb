"""`verify` catches a side that is wrong by one part in a million."""

from dataclasses import replace

import pytest
import sympy

import symbayes as sb

SLIP = sympy.Rational(1, 10**6)


@pytest.mark.parametrize("sign", ["=", "∝"])
def test_a_slight_error_is_caught(sign):
    model = sb.Model("theta ~ Normal(mu, var=tau^2); x ~ Normal(theta, var=sigma^2); observe x")
    steps = list(model.derive())
    number, line = next((k, line) for k, step in enumerate(steps) for line in step.equations if line.run[0][0] == sign)

    def scaled(factor):
        step = replace(steps[number], equations=(replace(line, run=((sign, line.run[0][1] * factor),)),))
        return sb.Derivation("", [*steps[:number], step])

    assert scaled(1).verify()
    with pytest.raises(sb.SymbayesError, match=f"step {number + 1} .* fails"):
        scaled(1 + SLIP * (1 if sign == "=" else model.symbols["theta"])).verify()
