import sys

import numpy as np
import pytest
from scipy import stats

import symbayes as sb

NORMAL = "x ~ Normal(m, sd=1)\nobserve x\nm ~ "


def drawn(figure):
    return {line.get_label().split()[0]: line.get_data() for axes in figure.axes for line in axes.lines}


def shaded(figure):
    return [
        (path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in figure.axes[0].collections[0].get_paths()
    ]


def test_prior_likelihood_posterior_and_the_shaded_set(tmp_path):
    figure = sb.Model(NORMAL + "Normal(0, sd=1)").given(x=2).plot("m", level=0.9, path=tmp_path / "m.svg")
    posterior, curves = stats.norm(1, 0.5**0.5), drawn(figure)
    x = curves["prior"][0]
    assert curves["prior"][1] == pytest.approx(stats.norm.pdf(x), rel=1e-4)
    assert curves["posterior"][1] == pytest.approx(posterior.pdf(x), rel=1e-4)
    assert np.ptp(np.log(curves["likelihood"][1]) - stats.norm.logpdf(2, x)) < 1e-4
    assert shaded(figure) == [pytest.approx(posterior.interval(0.9))]
    assert "<svg" in (tmp_path / "m.svg").read_text()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_set_in_two_pieces():
    pieces = shaded(sb.Model("m ~ Mixture([1/2, 1/2], [Normal(-9, sd=1), Normal(9, sd=1)])").plot())
    assert pieces == [pytest.approx(stats.norm.interval(0.95, centre)) for centre in (-9, 9)]


def test_a_discrete_law_is_bars():
    outlines, filled = sb.Model("k ~ Binomial(4, 0.5)").plot(level=0.8).axes[0].containers
    assert outlines.datavalues == pytest.approx(stats.binom.pmf(range(5), 4, 0.5))
    assert filled.datavalues * 16 == pytest.approx([4, 6, 4])


def test_an_atom_has_its_own_scale():
    figure = sb.Model(NORMAL + "Mixture([1/2, 1/2], [Point(0), Normal(0, sd=1)])").given(x=2).plot()
    spike, slab = stats.norm.pdf(2), stats.norm.pdf(2, 0, 2**0.5)
    assert figure.axes[1].lines[-1].get_ydata() == pytest.approx([spike / (spike + slab)])


def test_an_improper_prior_is_drawn_as_its_kernel():
    x, heights = drawn(sb.Model("r ~ Density(1/r, lower=0)\nk ~ Poisson(r)\nobserve k").given(k=4).plot())["prior"]
    assert np.ptp((x * heights)[1:]) < 1e-5


def test_a_difference_that_has_no_closed_form():
    model = sb.Model("a ~ Beta(2, 1)\nb ~ Uniform(0, 1)")
    x, chances = model.plot("a - b", curve=True).axes[0].lines[0].get_data()
    assert chances[x >= 0] == pytest.approx((2 / 3 - x + x**3 / 3)[x >= 0], abs=1e-3)


def test_the_probability_curve_of_a_normal_difference():
    x, chances = (
        sb.Model("a ~ Normal(1, sd=3)\nb ~ Normal(0, sd=4)")
        .plot("a - b", curve=True, limits=(-5, 5))
        .axes[0]
        .lines[0]
        .get_data()
    )
    assert (x[0], x[-1], chances) == (-5, 5, pytest.approx(stats.norm.sf(x, 1, 5), rel=1e-4))


def test_refusals(monkeypatch, tmp_path):
    model = sb.Model(NORMAL + "Normal(0, sd=1)")
    with pytest.raises(sb.DomainError, match="give values to x"):
        model.plot()
    with pytest.raises(sb.DomainError, match="png"):
        model.given(x=1).plot(path=tmp_path / "m.doc")
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(sb.UnsupportedError, match=r"symbayes\[plot\]"):
        model.given(x=1).plot()
