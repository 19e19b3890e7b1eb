"""Every input ends in a result or a `SymbayesError`."""

import random
import re
import tomllib
from pathlib import Path

from symbayes.errors import SymbayesError
from symbayes.families import FAMILIES
from symbayes.model import check_values, read_data, read_model, read_query

CASES = [
    case
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*.toml"))
    for case in tomllib.loads(path.read_text(encoding="utf-8"))["case"]
]
TOKEN = re.compile(r"\w+|\.\.|[<>=!]=|\S|\n")
FRAGMENTS = [
    *[
        "(",
        ")",
        "[",
        "]",
        ",",
        ";",
        "~",
        "=",
        "+",
        "-",
        "*",
        "/",
        "^",
        "@",
        ".T",
        "..",
        "<",
        "==",
        "²",
        "√",
        "∞",
        "for",
        "in",
        "if",
        "else",
        "and",
        "not",
        "observe",
        "assume",
        "vector",
        "matrix",
    ],
    *[
        "0",
        "1",
        "-1",
        "2",
        "0.5",
        "1e300",
        "oo",
        "-oo",
        "pi",
        "i",
        "n",
        "p",
        "x",
        "theta",
        "mu",
        "x[i]",
        "x[1]",
        "[1,2]",
        "[[1,0],[0,1]]",
        "I(2)",
        "zeros(2)",
        "lower=0",
        "upper=1",
    ],
    *[
        "sum(x)",
        "max(x)",
        "log(x)",
        "sqrt(theta)",
        "abs(p)",
        "inv(A)",
        "diag(x)",
        "(x>0)",
        "E(x)",
        "min(p,1)",
        "gamma(n)",
        "(1-p)",
        "(0/0)",
        "sin(theta)",
    ],
    *FAMILIES,
]
CELLS = ["", "1", "-2.5", "1,5", "1.234", "NA", '"', "x", "X[1]", "s", "1e999999999", "1/0", "\0", "{", "∞", "٣", "\r"]


def mutated(text, draw):
    tokens = TOKEN.findall(re.sub(r"(\d)\.(\d)", r"\1\2", text))
    for _ in range(draw.randint(1, 3)):
        place = draw.randrange(len(tokens))
        if tokens[place].isalnum() and draw.random() < 0.7:
            tokens[place] = draw.choice(
                [token for token in (*tokens, *FRAGMENTS) if token[-1].isalnum() or len(token) > 2]
            )
        else:
            tokens[place : place + draw.randint(0, 1)] = [draw.choice(FRAGMENTS)]
    return " ".join(tokens).replace(". T", ".T")


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except SymbayesError as error:
        assert str(error)
        return None


def test_models_and_queries():
    draw, read = random.Random(1), 0
    for case in draw.choices(CASES, k=700):
        if graph := outcome(read_model, mutated(case["model"], draw)):
            read += 1
            outcome(check_values, graph, {k: v for k, v in case.get("values", {}).items() if k in graph.symbols})
            for _ in range(5):
                outcome(read_query, graph, mutated(draw.choice(case["checks"]).get("query", "evidence()"), draw))
    assert read > 20


def test_data_files(tmp_path):
    graph = read_model("matrix X[n, p]; x[i] ~ Normal(X[i, 1], sd=s) for i in 1..n; observe x")
    draw, path, read = random.Random(2), tmp_path / "data.csv", 0
    for _ in range(500):
        rows = [draw.choices(CELLS[:4] if draw.random() < 0.7 else CELLS, k=draw.randint(1, 2)) for _ in range(3)]
        path.write_text("\n".join(map(draw.choice(",;\t").join, [["x", draw.choice(CELLS)], *rows])), encoding="utf-8")
        if values := outcome(read_data, path, graph):
            read += 1
            outcome(check_values, graph, values)
    assert read > 20
