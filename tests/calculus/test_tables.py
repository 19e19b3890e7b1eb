"""Networks of unknowns with finitely many values, against enumeration in exact fractions."""

import pickle
import random
from fractions import Fraction
from itertools import pairwise, product
from math import prod

import mpmath
import pytest
import sympy

import symbayes as sb


class Net:
    """Random tables over labels from 1, each node with up to two of the `reach` nodes before it as parents."""

    def __init__(self, count, seed, states=(2, 3), reach=4):
        rng = random.Random(seed)
        self.sizes = [rng.choice(states) for _ in range(count)]
        self.parents = [sorted(rng.sample(range(max(0, k - reach), k), min(k, 2))) for k in range(count)]
        self.tables = [{at: self._row(rng, size) for at in self._rows(k)} for k, size in enumerate(self.sizes)]

    def _rows(self, k):
        return product(*(range(1, self.sizes[j] + 1) for j in self.parents[k]))

    @staticmethod
    def _row(rng, size):
        cuts = [0, *sorted(rng.sample(range(1, 20), size - 1)), 20]
        return [Fraction(b - a, 20) for a, b in pairwise(cuts)]

    def _listed(self, k, at=()):
        if len(at) == len(self.parents[k]):
            return f"[{', '.join(map(str, self.tables[k][at]))}]"
        return f"[{', '.join(self._listed(k, (*at, v + 1)) for v in range(self.sizes[self.parents[k][len(at)]]))}]"

    def text(self):
        picks = ["".join(f"[x{j}]" for j in own) for own in self.parents]
        return "".join(f"x{k} ~ Categorical({self._listed(k)}{pick})\n" for k, pick in enumerate(picks))

    def total(self, weight):
        every = product(*(range(1, size + 1) for size in self.sizes))
        return sum(
            w
            * prod(
                table[tuple(x[j] for j in own)][v - 1]
                for table, own, v in zip(self.tables, self.parents, x, strict=True)
            )
            for x in every
            if (w := weight(x))
        )

    def mean(self, weight, likelihood):
        return self.total(lambda x: (own := likelihood(x)) and own * weight(x)) / self.total(likelihood)


def close(answer, expected, values=None):
    with mpmath.workdps(40):
        expected = mpmath.mpf(expected.numerator) / expected.denominator if isinstance(expected, Fraction) else expected
        return abs(sb.evaluate(answer, values, digits=25) - expected) <= abs(expected) * mpmath.mpf(10) ** -20


def chain(count, first="1/2"):
    steps = (f"b{k} ~ Bernoulli(9/10 if b{k - 1} == 1 else 1/5)" for k in range(2, count + 1))
    return "\n".join([f"b1 ~ Bernoulli({first})", *steps, ""])


def stays(steps, start):
    """P(1 after so many steps of `chain`), from the eigenvalue 7/10 and the stationary chance 2/3."""
    return Fraction(2, 3) + (start - Fraction(2, 3)) * Fraction(7, 10) ** steps


QUESTIONS = {
    "P(x1 == 2)": lambda x: x[1] == 2,
    "P(x7 == 1)": lambda x: x[7] == 1,
    "P(x0 == 1 and x4 != 2 and x7 == 2 and x2 == 1 and x5 < 2)": lambda x: (
        x[0] == x[2] == x[5] == 1 and x[4] != 2 == x[7]
    ),
    "P(x0 == 1 or x1 == 1 or x2 > x4 or x7 == 2 or x5 == 1)": lambda x: (
        1 in (x[0], x[1], x[5]) or x[2] > x[4] or x[7] == 2
    ),
    "E((x0 - x1 + x2 - x4 + x7)^2)": lambda x: (x[0] - x[1] + x[2] - x[4] + x[7]) ** 2,
    "pdf(x2 + x7, 3)": lambda x: x[2] + x[7] == 3,
}


@pytest.mark.parametrize("seed", range(2))
def test_a_network_agrees_with_enumeration_whether_values_come_first_or_last(seed):
    net, values = Net(8, seed), {"x3": 2, "x6": 1}
    model = sb.Model(net.text() + "observe x3, x6")

    def seen(x):
        return (x[3], x[6]) == (2, 1)

    for query, weight in QUESTIONS.items():
        expected = net.mean(weight, seen)
        assert close(model.query(query), expected, values), query
        assert close(model.given(values).query(query), expected), query
    assert close(model.query("evidence()"), net.total(seen), values)
    law = model.given(values).posterior("x4")
    assert law.family == "Categorical" and close(law.pdf(2), net.mean(lambda x: x[4] == 2, seen))
    after, before = net.mean(QUESTIONS["P(x1 == 2)"], seen), net.total(QUESTIONS["P(x1 == 2)"])
    assert close(model.query("bayes_factor(x1 == 2)"), after / (1 - after) * (1 - before) / before, values)


def test_conjugate_unknowns_attached_to_a_network_keep_their_closed_forms():
    net = Net(6, 5)
    extra = "t ~ Beta(2, 3)\nk ~ Binomial(4, t if x2 == 1 else 1/2)\nr ~ Gamma(x5, rate=1)\ny ~ Poisson(r)\n"
    model, values = sb.Model(net.text() + extra + "observe k, y, x4 == 1"), {"k": 3, "y": 2}

    def seen(x):
        binomial = Fraction(4 * 12 * 24 * 6, 40320) if x[2] == 1 else Fraction(1, 4)
        return (x[4] == 1) * binomial * Fraction(x[5] * (x[5] + 1), 2) / 2 ** (x[5] + 2)

    for query, weight in {
        "E(t)": lambda x: Fraction(5, 9) if x[2] == 1 else Fraction(2, 5),
        "E(r)": lambda x: Fraction(x[5] + 2, 2),
        "P(x0 == 1)": lambda x: x[0] == 1,
        "pdf(t, 1/2)": lambda x: Fraction(280, 128) if x[2] == 1 else Fraction(12, 8),
    }.items():
        answer = model.query(query)
        assert not answer.has(sympy.Integral) and close(answer, net.mean(weight, seen), values), query


def test_an_unknown_in_every_table_is_integrated_after_the_network():
    steps = "".join(f"b{k} ~ Bernoulli(t if b{k - 1} == 1 else 1/2)\n" for k in range(2, 13))
    model = sb.Model(f"t ~ Uniform(0, 1)\nb1 ~ Bernoulli(1/2)\n{steps}observe b12").given(b12=1)
    t, chance = sympy.Symbol("t"), sympy.S.Half
    for _ in range(11):
        chance = sympy.expand(chance * t + (1 - chance) / 2)
    evidence, moment = (sympy.integrate(chance * t**k, (t, 0, 1)) for k in (0, 1))
    assert close(model.query("E(t)"), Fraction(moment.p, moment.q) / Fraction(evidence.p, evidence.q))


def test_a_long_chain_with_a_symbolic_probability_is_one_short_formula():
    answer = sb.Model(chain(150, "p") + "observe b150").query("P(b1 == 1)")
    top = stays(149, 1) / 4
    expected, values = top / (top + stays(149, 0) * 3 / 4), {"p": "1/4", "b150": 1}
    assert close(pickle.loads(pickle.dumps(answer)), expected, values)
    assert len(str(answer)) < 20_000 and r"\sum" in sb.latex(answer)


def test_impossible_data_and_undefined_questions_are_errors():
    model = sb.Model(chain(8) + "c ~ Bernoulli(b8 * (1 - b7))\nobserve c, b7")
    with pytest.raises(sb.DomainError, match="impossible"):
        sb.evaluate(model.query("P(b1 == 1)"), {"c": 1, "b7": 1})
    with pytest.raises(sb.DomainError, match="positive probability"):
        sb.evaluate(model.query("E(1 / b8)"), {"c": 0, "b7": 0})
    assert sb.evaluate(model.query("E(1 / b8)"), {"c": 1, "b7": 0}) == 1


def test_a_large_treewidth_is_refused_by_name():
    pairs = [(j, k) for j in range(20) for k in range(j)]
    text = "".join(f"b{k} ~ Bernoulli(1/3)\n" for k in range(20))
    text += "".join(f"c{j}_{k} ~ Bernoulli((1 + b{j} * b{k}) / 3)\nobserve c{j}_{k}\n" for j, k in pairs)
    with pytest.raises(sb.UnsupportedError, match="treewidth"):
        sb.Model(text).query("P(b0 == 1)")


@pytest.mark.parametrize(
    "law",
    [
        "Poisson([r, s][c + 1])",
        "Poisson(s if c == 1 else r)",
        "Poisson([[r, 1], [s, 2]][c + 1, 1])",
        "Poisson(rates[c + 1])",
    ],
)
def test_a_label_picks_a_rate_however_it_is_spelt(law):
    text = f"c ~ Bernoulli(1/2)\nr ~ Gamma(2, rate=3)\ns ~ Gamma(1, rate=1)\nrates = [r, s]\ny ~ {law}\nobserve y"
    first, second = Fraction(3 * 9, 4**4), Fraction(1, 8)
    assert close(sb.Model(text).query("E(s)"), (first + second * 3 / 2) / (first + second), {"y": 2})


def test_a_label_past_the_end_of_its_list_is_an_error():
    with pytest.raises(sb.ModelError, match="from 1 to 2"):
        sb.Model("c ~ Categorical([1/2, 1/4, 1/4])\ny ~ Normal([a, b][c], sd=1)")


@pytest.mark.parametrize("subject", ["b3", "P(b3 == 1)", "E(mu)"])
def test_a_network_has_a_derivation_that_verifies(subject):
    model = sb.Model(chain(7) + "mu ~ Normal(b7, sd=1)\ny ~ Normal(mu, sd=1)\nobserve y")
    derivation = model.derive(subject)
    assert "Sum over the network" in str(derivation) and "Verified" in str(derivation.verify())


def test_generated_code_sums_the_tables():
    code = sb.lambdify(["p"], sb.Model(chain(40, "p")).query("P(b40 == 1)"))
    assert code(0.25) == pytest.approx(float(stays(39, Fraction(1, 4))), rel=1e-13)


def test_a_long_plate_of_switches_that_no_scan_covers_is_a_network():
    text = (
        "z[1] ~ Bernoulli(1/2); z[2] ~ Bernoulli(1/4); z[t] ~ Bernoulli(9/10 if z[t - 2] == 1 else 1/5) for t in 3..T"
    )
    assert close(sb.Model(text).given(T=80).query("P(z[80] == 1)"), stays(39, Fraction(1, 4)))


@pytest.mark.parametrize("row", ["[1/2, 1/3]", "[3/2, -1/2]"])
def test_a_row_of_a_table_that_is_no_law_is_an_error(row):
    with pytest.raises(sb.SymbayesError, match="probs"):
        sb.evaluate(sb.Model(f"a ~ Categorical([1/2, 1/2]); b ~ Categorical([[1/4, 3/4], {row}][a])").query("E(b)"))
