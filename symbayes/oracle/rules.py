"""Importing this registers the rule of every node. The compiler does so when it is first used."""

from symbayes.oracle import (  # noqa: F401
    derivatives,
    folds,
    functions,
    inexact,
    iterations,
    least,
    logic,
    loops,
    matrices,
    numerical,
    peaks,
    roots,
    tables,
)
