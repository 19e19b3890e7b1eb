import tomllib
from pathlib import Path

import pytest
from mpmath import mp, mpf

import symbayes as sb


@pytest.fixture(scope="session")
def tables():
    """The published figures, corrected, by id."""
    rows = tomllib.loads((Path(__file__).parents[1] / "tables.toml").read_text(encoding="utf-8"))["value"]
    return {row["id"]: row["correct"] for row in rows}


@pytest.fixture
def agrees():
    """Asserts that an answer has the digits of a number, or of each of a list of them."""

    def check(answer, expected, values=None, digits=25):
        found = sb.evaluate(answer, values, digits=digits + 2)
        pairs = zip(found, expected, strict=True) if isinstance(found, list) else [(found, expected)]
        for value, reference in pairs:
            assert abs(mpf(str(value)) - mpf(reference)) <= abs(mpf(reference)) * mpf(10) ** -digits, (value, reference)

    with mp.workdps(40):
        yield check
