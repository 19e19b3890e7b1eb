"""Bayesian networks, against pgmpy's variable elimination: `python benchmarks/networks.py`. It needs pgmpy."""

import random
from itertools import product
from time import process_time

from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

import symbayes as sb

SIZES, REACH, ASKED = (10, 100, 1000), 4, 7


def network(count, seed):
    """For each node, two of the few before it as parents, and its chance in percent for each of their values."""
    rng = random.Random(seed)
    parents = {k: sorted(rng.sample(range(max(1, k - REACH), k), min(k - 1, 2))) for k in range(1, count + 1)}
    chances = {k: {at: rng.randint(5, 95) for at in product((0, 1), repeat=len(own))} for k, own in parents.items()}
    return parents, chances, {f"b{k}": rng.randint(0, 1) for k in range(10, count + 1, 10)}


def with_symbayes(parents, chances, seen):
    def chance(k, at=()):
        if len(at) == len(parents[k]):
            return str(chances[k][at] / 100)
        return f"({chance(k, (*at, 1))} if b{parents[k][len(at)]} == 1 else {chance(k, (*at, 0))})"

    text = "".join(f"b{k} ~ Bernoulli({chance(k)})\n" for k in parents) + f"observe {', '.join(seen)}"
    return float(sb.evaluate(sb.Model(text).given(seen).query(f"P(b{ASKED} == 1)"), digits=30))


def with_pgmpy(parents, chances, seen):
    model = DiscreteBayesianNetwork([(f"b{j}", f"b{k}") for k, own in parents.items() for j in own])
    for k, own in parents.items():
        ones = [percent / 100 for percent in chances[k].values()]
        rows = [[1 - one for one in ones], ones]
        model.add_cpds(TabularCPD(f"b{k}", 2, rows, [f"b{j}" for j in own], [2] * len(own)))
    solver = VariableElimination(model)
    return solver.query([f"b{ASKED}"], seen, show_progress=False).values[1]


def main():
    for solve in (with_symbayes, with_pgmpy):
        solve(*network(10, seed=0))
    for count in SIZES:
        for solve in (with_symbayes, with_pgmpy):
            start = process_time()
            value = solve(*network(count, seed=count))
            print(f"{count:5} nodes, {solve.__name__}: {value:.12f} in {process_time() - start:.3f} s", flush=True)


if __name__ == "__main__":
    main()
