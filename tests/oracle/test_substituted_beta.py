import mpmath
import pytest
import sympy

import symbayes as sb


@pytest.mark.parametrize("engine", ["auto", "mpmath"])
def test_a_beta_function_that_sympy_rewrote_on_substitution_is_evaluated(engine):
    a = sympy.Symbol("a", positive=True)
    rewritten = sympy.beta(a, a + 1).subs(a, sympy.Rational(17, 10))
    with mpmath.workdps(40):
        expected = mpmath.beta(mpmath.mpf("1.7"), mpmath.mpf("2.7"))
        assert abs(sb.evaluate(rewritten, digits=30, engine=engine) / expected - 1) < 1e-29
