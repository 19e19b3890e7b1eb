import pytest
import sympy

import symbayes as sb
from derivations.markup import Printed, inline, prose, tex


@pytest.mark.parametrize(
    ("maths", "source"),
    [
        ("σ₁²", r"\sigma_{1}^{2}"),
        ("E(θ | x̄)", r"\operatorname{E}(\theta\mid\bar{x})"),
        ("√(π/2) ≤ √n", r"\sqrt{\pi/2}\le\sqrt{n}"),
        ("|x| × 10⁻⁵", r"|x|\times10^{-5}"),
    ],
)
def test_unicode_maths_becomes_latex(maths, source):
    assert tex(maths).replace(" ", "") == source


def test_prose_is_escaped_only_for_latex():
    assert prose("*All*\n   95% of $x$") == ("All 95% of x", "*All* 95% of $x$", r"\emph{All} 95\% of $x$")


@pytest.mark.parametrize(
    ("figure", "shown"), [("110.38", "110.385"), ("110", "110.385"), ("110.39", "110.385 [110.39]")]
)
def test_a_printed_figure_is_shown_only_where_it_is_not_the_value_rounded(figure, shown):
    assert inline(Printed(sb.evaluate(sympy.Rational(1435, 13)), figure), ".3f").text == shown
