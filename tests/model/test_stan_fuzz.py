"""Damaged programs, and random loops against Python's own. `python -m tests.model.test_stan_fuzz N` runs N of each."""

import json
import random
import re
import sys
from fractions import Fraction
from pathlib import Path

import pytest

import symbayes as sb
from benchmarks.stan_density import log_density

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.stan"))
TOKEN = re.compile(r"//.*|\w+(?:\.\d+)?|[-+*/.<>=!]=|\.[*/^]|&&|\|\||%/%|\S")
STRAYS = [
    "0",
    "-1",
    "1e400",
    "9^9^9",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    ",",
    ":",
    "'",
    "|",
    ";",
    "break;",
    "return;",
    "é",
    '"',
]


def damaged(seed):
    """A few lines of a program's model, with a token dropped, doubled or swapped for another."""
    chance = random.Random(seed)
    path = chance.choice(PROGRAMS)
    head, opening, body = path.read_text().partition("\nmodel {\n")
    lines = [line for line in body.splitlines() if line.startswith("  ") and line[2] != " " and line.endswith(";")]
    kept = "\n".join(line for line in lines if "=" not in line.replace("+=", "") or chance.random() < 0.5)
    kept = "\n".join(chance.sample(kept.splitlines(), min(3, len(kept.splitlines()))))
    text = head + opening + body if seed % 4 == 0 else f"{head}{opening}{kept}\n}}"
    tokens = [token for token in TOKEN.findall(text) if not token.startswith("//")]
    for _ in range(chance.choice([1, 1, 2])):
        place = chance.randrange(len(tokens))
        alike = [
            t
            for t in tokens
            if (t[0].isalpha(), t[0].isdigit()) == (tokens[place][0].isalpha(), tokens[place][0].isdigit())
        ]
        others = [[], [tokens[place]] * 2, [chance.choice(STRAYS)], *([chance.choice(alike)] for _ in range(7))]
        tokens[place : place + 1] = chance.choice(others)
    return " ".join(tokens).replace(";", ";\n"), json.loads(path.with_suffix(".json").read_text())


@pytest.mark.parametrize("seed", range(1, 16))
def test_a_damaged_program_is_read_or_refused(seed):
    text, data = damaged(seed)
    try:
        assert str(sb.Model.from_stan(text).given(data))
    except sb.ModelError as error:
        assert error.line or "no parameters" in str(error)
    except sb.DomainError:
        pass  # the data no longer fit


class Elements(dict):
    """Indexed from 1, as in Stan."""

    def __init__(self, values):
        super().__init__(enumerate(values, start=1))


def random_loops(chance):
    """Statements that are both Stan and Python, but for their brackets."""

    def places(t, j):
        timed = ["a[t]", "a[t]", "b[t]", "c[g[t]]", "a[N - t + 1]", *(["a[t - 1]", "b[t - 1]"] * (t > 1))] if t else []
        return [
            "u",
            "v",
            "c[1]",
            "a[2]",
            *timed,
            *timed[:3],
            *(["c[j]", "c[j]"] * j),
            *(["m[t][j]", "m[t][1]"] * (j and t > 0)),
        ]

    def term(t, j):
        plain = ["p", "2", *(["y[t]", "t * p"] * (t > 0)), *(["j"] * j), *(["m[t - 1][j]"] * (j and t > 1))]
        return chance.choice(plain if chance.random() < 0.55 else places(t, j))

    def block(t, j, depth):
        lines = []
        for _ in range(chance.choice([1, 1, 2])):
            kind = chance.random()
            if not t and (kind < 0.7 or not depth):
                lower = chance.choice([1, 2, 2, 3])
                head = ("for", "t", lower, chance.choice(["N", "N - 1"]))
                lines.append((head, block(lower, j, depth + 1)))
            elif not j and kind < 0.2:
                lines.append((("for", "j", 1, "J"), block(t, True, depth + 1)))
            elif t and kind < 0.4 and depth < 3:
                lines.append(
                    (("if", chance.choice(["y[t] > 0", "t > 3", "g[t] == 2", "p > y[t]"])), block(t, j, depth + 1))
                )
            elif kind < 0.5:
                lines.append(f"target += {term(t, j)}")
            else:
                value = f"{term(t, j)} {chance.choice('+-*')} {term(t, j)}"
                lines.append(f"{chance.choice(places(t, j))} {chance.choice(['=', '=', '+=', '*='])} {value}")
        return lines

    return block(0, False, 0)


def written(lines, indent, is_stan):
    for line in lines:
        if isinstance(line, str):
            yield indent + line + ";"
            continue
        (word, *parts), body = line
        stan, python = (
            ("for ({} in {}:{}) {{", "for {} in range({}, {} + 1):") if word == "for" else ("if ({}) {{", "if {}:")
        )
        yield indent + (stan if is_stan else python).format(*parts)
        yield from written(body, indent + " ", is_stan)
        yield from ["}"] * is_stan


def compare_loops(seed):
    """Whether the program was read. If it was, its log density is the one that Python finds."""
    chance = random.Random(seed)
    lines, size, p = random_loops(chance), 9, Fraction(1, 3)
    data = {"N": size, "J": 2, "y": [Fraction(chance.randint(-4, 4), 4) for _ in range(size)]}
    data["g"] = [chance.randint(1, 2) for _ in range(size)]
    ending = [
        (("for", "t", 1, "N"), ["target += t * a[t] + b[t] / t + m[t][1] - 2 * m[t][2]"]),
        "target += u + 2 * v + c[1] - c[2]",
    ]
    names = {**data, "y": Elements(data["y"]), "g": Elements(data["g"]), "p": p, "u": p, "v": Fraction(1), "target": 0}
    names |= {"a": Elements(data["y"]), "b": Elements([p] * size), "c": Elements([Fraction(1)] * 2)}
    names["m"] = Elements([Elements([p] * 2) for _ in range(size)])
    exec("\n".join(written(lines + ending, "", False)), names)
    text = f"""data {{ int N; int J; vector[N] y; array[N] int<lower=1, upper=J> g; }} parameters {{ real p; }}
        model {{ real u = p; real v = 1; vector[N] a = y; vector[N] b = rep_vector(p, N); vector[J] c = ones_vector(J);
        matrix[N, J] m = rep_matrix(p, N, J);\n{chr(10).join(written(lines + ending, "", True))} }}"""
    try:
        model = sb.Model.from_stan(text).given(data)
    except sb.ModelError:
        return False
    ours = sb.evaluate(log_density(model.graph, ["p"]), {**model.values, "p": p}, digits=15, atol=1e-30)
    assert float(ours) == pytest.approx(float(names["target"]), rel=1e-12, abs=1e-20), text
    return True


def test_random_loops_give_what_running_them_gives():
    assert sum(map(compare_loops, range(16))) >= 13


if __name__ == "__main__":
    count = int(sys.argv[1])
    for each in range(count):
        test_a_damaged_program_is_read_or_refused(each)
    print(f"{sum(map(compare_loops, range(count)))} of {count} random loops were read, and all of those agree")
