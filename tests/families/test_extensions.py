"""Families that a user adds."""

import pytest
from scipy import stats
from sympy import exp, oo

import symbayes as sb
from symbayes.families.parameters import POSITIVE
from symbayes.special import beta


@pytest.fixture(autouse=True)
def forgotten():
    known = dict(sb.FAMILIES)
    yield
    sb.FAMILIES.clear()
    sb.FAMILIES.update(known)


def family(name, density, **members):
    declared = (sb.Parameter("a", POSITIVE),)
    members = {"declared": declared, "density": lambda self, x: density(*self.args, x), **members}
    return type(name, (sb.Family,), members)


def yule(a, k):
    return a * beta(k, a + 1)


@pytest.mark.parametrize("name", ["Gamma", "GAMMA"])
def test_a_built_in_name_is_refused(name):
    with pytest.raises(sb.ModelError, match="already a family Gamma"):
        family(name, yule)
    assert sb.Model("x ~ Gamma(3, rate=2)").query("2 * E(x)") == 3


def test_a_family_of_ones_own_may_be_defined_again():
    for scale in (1, 2):
        family("Decay", lambda a, x, scale=scale: a / scale * exp(-a * x / scale), support=sb.Support(0, oo))
        assert sb.Model("x ~ Decay(1)").query("E(x)") == scale


@pytest.mark.parametrize("members", [{"kind": "Counts"}, {"discrete": True}], ids=str)
def test_a_family_on_the_integers(members):
    law, reference = family("Yule", yule, support=sb.Support(1, oo), **members)(5), stats.yulesimon(5)
    answers = [law.cdf("2.5"), law.pdf("1.5"), law.mean(), law.quantile("0.99")]
    answers.append(sb.Model("k ~ Yule(5)").query("P(k == 2)"))
    expected = [reference.cdf(2), 0, reference.mean(), reference.ppf(0.99), reference.pmf(2)]
    assert [float(sb.evaluate(answer, digits=10)) for answer in answers] == pytest.approx(expected)


@pytest.mark.parametrize("members", [{}, {"kind": "Positive"}, {"kind": "Integers"}], ids=str)
def test_a_mass_that_does_not_say_so_is_refused(members):
    family("Yule", yule, support=sb.Support(1, oo), **members)
    with pytest.raises(sb.ModelError, match="it is a mass"):
        sb.Model("k ~ Yule(5)")


def test_an_open_end_on_the_integers_is_refused():
    with pytest.raises(sb.ModelError, match="least value"):
        family("Yule", yule, kind="Counts", support=sb.Support(0, oo, lower_open=True))(5)


def test_a_density_that_lacks_its_constant_is_refused():
    with pytest.raises(sb.ModelError, match="not 1"):
        family("Decay", lambda a, x: exp(-a * x), support=sb.Support(0, oo))(2)
