"""Asks one question of a random model in two equivalent ways. The answers must agree, or both be refused.

The models favour heavy tails, atoms, poles, branches and constants of 0. `python -m tests.metamorphic 0 5000` tries
seeds 0 to 4999, prints the smallest form of each disagreement as Python, and ends with a tally.
"""

import math
import random
import re
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass, replace

import symbayes as sb
from symbayes.budget import within

SECONDS = 1
TOLERANCE, NEGLIGIBLE = 1e-5, 1e-8
# Every value is exact as a float, so that generated code is asked the same question as the oracle.
CONSTANTS = {
    "c": [0, 0, 0, 1, -1, 0.5, 2],
    "rate": [0, 0, 1, 2.5],
    "w": [0, 1, 0.5, 0.25],
    "shape": [0.5, 1, 1, 2, 3],
}
FINITE_LAWS = ["Bernoulli(w)", "Bernoulli(1/2)", "Binomial(2, w)", "DiscreteUniform(-1, 1)", "Point(c)"]
LAWS = {
    "real": [
        "Normal(c, sd=1)",
        "Normal(0, sd=shape)",
        "Cauchy(c, 1)",
        "Cauchy(0, 1)",
        "StudentT(shape)",
        "Laplace(c, 1)",
        "Uniform(-1, shape)",
        "Mixture([w, 1 - w], [Point(0), Normal(c, sd=1)])",
        "Mixture([w, 1 - w], [Cauchy(0, 1), Uniform(0, 1)])",
    ],
    "positive": [
        "Gamma(shape, rate=1)",
        "Exponential(rate=shape)",
        "InverseGamma(shape, 1)",
        "Pareto(shape=shape, minimum=1)",
        "Lomax(shape, 1)",
        "Cauchy(0, 1, lower=0)",
        "Mixture([w, 1 - w], [Point(0), Exponential(rate=1)])",
    ],
    "unit": ["Uniform(0, 1)", "Beta(shape, 1)", "Beta(1/2, shape)", "Mixture([w, 1 - w], [Point(1), Beta(2, 2)])"],
    "count": ["Poisson(rate)", "Geometric(1/2)", "Binomial(3, w)", "Bernoulli(w)"],
}
IMPROPER = {"real": "Flat()", "positive": "Density(1 / t, lower=0)", "unit": "Density(1 / t, lower=0, upper=1)"}
# For each kind of t: the law of the data, and values that they may take.
DATA = {
    "real": [("Normal(t, sd=1)", [0, 0, 1]), ("Normal(c * t, sd=1)", [0, 1])],
    "positive": [("Poisson(t)", [0, 0, 2]), ("Poisson(rate * t)", [0, 0, 1]), ("Normal(0, var=t)", [0, 0, 1])],
    "unit": [("Bernoulli(t)", [0, 1]), ("Binomial(2, w * t)", [0, 0, 1])],
    "count": [("Binomial(t, 1/2)", [0, 0, 1]), ("Poisson(t)", [0, 0, 1])],
}
UNARY = [
    *("1 / {0}", "1 / ({0} - c)", "1 / ({0} + 1)", "c / {0}", "{0} / ({0} + c)"),
    *("log({0})", "log(abs({0}))", "sqrt({0})", "sqrt({0})^2", "exp(log({0}))", "exp(-{0})"),
    *("{0}^2", "{0}^3", "{0}^c", "{0}^(-1/2)", "c * {0}", "{0} - c", "-{0}"),
    *("abs({0})", "max({0}, 0)", "min({0}, c)", "1 / {0} if {0} > 0 else 0", "log({0}) if {0} > c else c"),
]
BINARY = ["{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} / {1}", "{0} / ({0} + {1})", "{0} if {1} > 0 else c"]
QUERIES = ["E({q})", "E({q})", "E({q})", "Var({q})", "P({q} <= {cut})", "P({q} > {cut})", "cdf({q}, {cut})"]
NEW_NAMES = {"t": "zeta", "u": "alpha", "y": "datum", "c": "omega", "w": "b"}
AGREEMENTS = {"agree", "both refused", "out of time", "no code"}


def written(tree):
    """A tree is a name, or a template followed by the trees that fill it."""
    return tree if isinstance(tree, str) else f"({tree[0].format(*map(written, tree[1:]))})"


def smaller_trees(tree):
    if not isinstance(tree, str):
        yield from tree[1:]
        for place in range(1, len(tree)):
            yield from ((*tree[:place], part, *tree[place + 1 :]) for part in smaller_trees(tree[place]))


def words(text):
    """The names in it, without keywords such as `rate=`."""
    return set(re.findall(r"\b[a-z]\w*\b(?!=)", text))


def renamed(text, names):
    return re.sub(r"\b\w+\b", lambda word: names.get(word[0], word[0]), text)


@dataclass(frozen=True)
class Question:
    lines: tuple
    query: str
    values: dict
    route: str = "values last"

    def source(self):
        """The Python that asks it. This same text is run, so what is printed is what was tried."""
        text = "; ".join(self.lines)
        own = {name: value for name, value in self.values.items() if name in words(text)}
        outside = {name: value for name, value in self.values.items() if name in words(self.query) - own.keys()}
        model, values = f"sb.Model({text!r})", own | outside
        if self.route == "values first":
            model, values = f"{model}.given({own})", outside
        answer, names, arguments = f"{model}.query({self.query!r})", list(values), list(values.values())
        if self.route == "lambdify":
            return f"sb.lambdify({names}, {answer})(*{arguments})"
        if self.route == "code":
            return f"exec(sb.code({answer}, arguments={names}), made := {{}}) or made['answer'](*{arguments})"
        return f"sb.evaluate({answer}, {values}, digits=6, atol=1e-9)"

    def answer(self, seconds):
        """A float, or what was raised."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return within(seconds, lambda: float(eval(self.source(), {"sb": sb})))
        except Exception as error:
            return error

    def is_refusal(self, answer):
        return isinstance(answer, sb.SymbayesError) or (
            self.route in ("lambdify", "code") and isinstance(answer, ValueError)
        )


@dataclass(frozen=True)
class Example:
    relation: str
    laws: dict
    data: tuple | None
    quantity: str | tuple
    query: str
    cut: str
    values: dict

    @classmethod
    def drawn(cls, seed):
        """One model and quantity, under two relations."""
        dice = random.Random(seed)
        kind = dice.choice(["real", "real", "positive", "positive", "unit", "count", "count"])
        laws, data = {"t": dice.choice(LAWS[kind])}, None
        values = {name: dice.choice(options) for name, options in CONSTANTS.items()}
        if dice.random() < 0.35:
            law, options = dice.choice(DATA[kind])
            data = law, dice.choices(options, k=2)
            if kind in IMPROPER and dice.random() < 0.3:
                laws["t"] = IMPROPER[kind]
        # Two continuous unknowns mostly need a double integral, which is slow.
        laws["u"] = laws["t"] if dice.random() < 0.15 and not data else dice.choice(FINITE_LAWS)

        def grown(name):
            tree = name
            for _ in range(dice.choice([0, 1, 1, 1, 2])):
                tree = dice.choice(UNARY), tree
            return tree

        quantity = grown("t")
        if dice.random() < 0.35:
            quantity = dice.choice(BINARY), *dice.sample([quantity, dice.choice(["t", "u", "u", grown("u")])], 2)
        cut = dice.choice(["0", "0", "1", "c", "1/2", "-1"])
        relations = dict.fromkeys(dice.sample(RELATIONS, 2))
        return [cls(relation, laws, data, quantity, dice.choice(QUERIES), cut, values) for relation in relations]

    def questions(self):
        """Two that must have the same answer."""
        q, cut, values = written(self.quantity), self.cut, self.values
        lines = tuple(f"{name} ~ {law}" for name, law in self.laws.items() if name in words(q) | {"t"})
        seen = ()
        if self.data:
            seen = (f"y[i] ~ {self.data[0]} for i in 1..2", "observe y")
            values = values | {"y": self.data[1]}
        plain = Question((*lines, *seen), self.query.format(q=q, cut=cut), values)
        match self.relation:
            case "cdf and P":
                return replace(plain, query=f"cdf({q}, {cut})"), replace(plain, query=f"P({q} <= {cut})")
            case "complement":
                return replace(plain, query=f"1 - P({q} > {cut})"), replace(plain, query=f"P({q} <= {cut})")
            case "linearity":
                return replace(plain, query=f"E(1 - {q})"), replace(plain, query=f"1 - E({q})")
            case "plate" if self.data:
                scalars = (*lines, f"y1 ~ {self.data[0]}", f"y2 ~ {self.data[0]}", "observe y1, y2")
                apart = self.values | dict(zip(("y1", "y2"), self.data[1], strict=True))
                return plain, replace(plain, lines=scalars, values=apart)
            case "plate":
                member, first, second = (renamed(q, {"t": name}) for name in ("t[i]", "t1", "t2"))
                if "t" in words(q) and self.query.startswith("E"):
                    queries = f"E(sum({member} for i in 1..2))", f"E({first} + {second})"
                else:
                    queries = renamed(plain.query, {"t": "t[2]"}), renamed(plain.query, {"t": "t2"})
                law = self.laws["t"]
                return (
                    Question((f"t[i] ~ {law} for i in 1..2", *lines[1:]), queries[0], values),
                    Question((f"t1 ~ {law}", f"t2 ~ {law}", *lines[1:]), queries[1], values),
                )
            case "renamed and reordered":
                lines = tuple(renamed(line, NEW_NAMES) for line in reversed(plain.lines))
                values = {NEW_NAMES.get(name, name): value for name, value in values.items()}
                return plain, Question(lines, renamed(plain.query, NEW_NAMES), values)
        return plain, replace(plain, route=self.relation)

    def smaller(self):
        if self.data:
            yield replace(self, data=None)
        yield from (replace(self, quantity=tree) for tree in smaller_trees(self.quantity))

    def verdict(self, seconds):
        """The kind of outcome, and the answers that were reached."""
        questions, answers = self.questions(), []
        for question in questions:
            answers.append(answer := question.answer(seconds))
            if isinstance(answer, sb.BudgetError):
                return "out of time", answers
            if isinstance(answer, Exception) and not question.is_refusal(answer):
                return f"crash with {type(answer).__name__}", answers
        refusals = [answer for answer in answers if isinstance(answer, Exception)]
        if len(refusals) == 2:
            return "both refused", answers
        if not refusals:
            is_close = math.isclose(*answers, rel_tol=TOLERANCE, abs_tol=NEGLIGIBLE)
            return "agree" if is_close else "different numbers", answers
        if self.relation == "code" and isinstance(answers[1], sb.UnsupportedError):
            return "no code", answers
        return f"a number and a {type(refusals[0]).__name__}", answers


RELATIONS = [
    *("cdf and P", "cdf and P", "complement", "linearity", "linearity", "plate", "plate"),
    *("renamed and reordered", "values first", "values first", "lambdify", "code"),
]


def compare(example, seconds=SECONDS):
    """The kind of outcome and, for a disagreement, the smallest program found that shows it."""
    kind, answers = example.verdict(seconds)
    if kind in AGREEMENTS:
        return kind, ""
    pending = list(example.smaller())
    while pending:
        verdict, found = (candidate := pending.pop(0)).verdict(seconds)
        if verdict == kind:
            example, answers, pending = candidate, found, list(candidate.smaller())
    kind = f"{example.relation}: {kind}"
    asked = zip(example.questions(), answers, strict=False)
    return kind, "\n".join([f"# {kind}", *(f"{q.source()}  # {answer!r:.200}" for q, answer in asked)])


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tally = Counter()
    print("import symbayes as sb\n")
    for seed in range(first, first + count):
        for kind, program in map(compare, Example.drawn(seed)):
            tally[kind] += 1
            if program:
                print(f"# seed {seed}\n{program}\n", flush=True)
    print(*(f"# {number:5} {kind}" for kind, number in tally.most_common()), sep="\n")
    print(f"# {time.process_time() / count:.2f} s of CPU a model")
