"""Holds the Stan reader to CmdStan: `python benchmarks/stan_density.py FOLDER CMDSTAN BUILD [--record]`.

For each program, at random points, differences of the translated model's log density must equal those of CmdStan's
`log_prob`, and each transformed parameter and deterministic generated quantity must have CmdStan's value.

FOLDER holds NAME.stan with NAME.json, or posteriordb's `posteriors.toml`, `models/` and `data/`. CMDSTAN is CmdStan's
directory, and BUILD one for the executables. `--record` saves CmdStan's figures as NAME.points.json, for the tests.
"""

import argparse
import csv
import gzip
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
from sympy import Add, Piecewise, Sum, log, oo

import symbayes as sb
from symbayes.families import Dirichlet, Flat
from symbayes.families.built import Potential
from symbayes.model import read_expression
from symbayes.special import formula, free, over

POINTS, TOLERANCE = 4, 1e-9


def programs(folder):
    """Each posterior's name, program and data."""
    if not (folder / "posteriors.toml").exists():
        for path in sorted(folder.glob("*.stan")):
            yield path.stem, path, json.loads(path.with_suffix(".json").read_text())
        return
    for entry in tomllib.loads((folder / "posteriors.toml").read_text())["posterior"]:
        data = json.loads(gzip.decompress((folder / "data" / f"{entry['data']}.json.gz").read_bytes()))
        yield entry["name"], folder / "models" / f"{entry['model']}.stan", data


def compiled(path, cmdstan, build, level):
    source, target = build / path.name, build / path.stem
    if not target.exists() or source.read_text() != path.read_text():
        shutil.copyfile(path, source)
        options = [f"O={level}", "PRECOMPILED_HEADERS=true"]
        subprocess.run(["make", *options, target], cwd=cmdstan, check=True, capture_output=True)
    return target


def rows_of(path):
    return list(csv.DictReader(line for line in path.read_text().splitlines() if not line.startswith("#")))


def arrays_of(row):
    """CmdStan's columns `x.1.2` as nested lists."""
    cells = {}
    for column, text in row.items():
        name, *place = column.split(".")
        cells.setdefault(name, {})[tuple(int(k) - 1 for k in place)] = float(text)
    arrays = {name: np.zeros([k + 1 for k in max(own)]) for name, own in cells.items() if not name.endswith("__")}
    for name, array in arrays.items():
        for place, value in cells[name].items():
            array[place] = value
    return {name: array.tolist() for name, array in arrays.items()}


def stan_points(executable, data):
    """Random legal points, each with all that CmdStan computes there, and its log density without a Jacobian."""
    inputs, point, output = (executable.with_suffix(end) for end in (".data.json", ".point.json", ".csv"))
    inputs.write_text(json.dumps(data))

    def run(*arguments):
        files = ["data", f"file={inputs}", "output", f"file={output}", "sig_figs=17"]
        subprocess.run([executable, *arguments, *files], check=True, capture_output=True)
        return rows_of(output)[0]

    for seed in range(1, POINTS + 1):
        values = arrays_of(
            run("sample", "num_samples=1", "algorithm=fixed_param", "init=0.7", "random", f"seed={seed}")
        )
        point.write_text(json.dumps(values))
        yield {"lp": float(run("log_prob", f"constrained_params={point}", "jacobian=0")["lp__"]), "values": values}


def log_density(graph, parameters):
    """Of the statements as they stand in the model, other than the draws of generated quantities."""
    terms = [(Piecewise((0, event.condition), (-oo, True)), event.plates) for event in graph.events]
    for draw in graph.draws:
        if isinstance(draw.law, Potential):
            terms.append((log(draw.law.weight), draw.plates))
        elif not isinstance(draw.law, Flat) and (
            draw.symbols[0] in graph.observed or str(draw.symbols[0]) in parameters
        ):
            # A simplex in floats does not add up to exactly 1.
            law, (node,) = draw.law, draw.nodes
            terms.append(
                (log(law.density(node)) if isinstance(law, Dirichlet) else formula(law.logpdf(node)), draw.plates)
            )
    return Add(*(over(Sum, term, *reversed(plates)) if plates else term for term, plates in terms))


def worst_error(model, points):
    """The largest relative error, in a difference of log densities or in the last element of a derived quantity."""
    graph, parameters = model.graph, model._program.translation(model._data).parameters
    density, pairs = log_density(graph, parameters), []

    def value(expression, point):
        values = {**model.values, **{name: point["values"][name] for name in parameters}}
        return float(sb.evaluate(expression, values, digits=14, atol=1e-20, timeout=None))

    heights = [value(density, point) for point in points]
    errors = [
        abs(ours - heights[0] - (point["lp"] - points[0]["lp"])) / (1 + abs(point["lp"]) + abs(points[0]["lp"]))
        for ours, point in zip(heights, points, strict=True)
    ]
    drawn = {symbol for symbol in graph.random - graph.observed if str(symbol) not in parameters}
    for name in {str(each.symbol) for each in graph.definitions if not free(each.value) & drawn} & points[0][
        "values"
    ].keys():
        shape = list(np.shape(points[0]["values"][name]))
        last = read_expression(graph, f"{name}{shape or ''}")
        pairs += [(value(last, point), np.ravel(point["values"][name])[-1]) for point in points[:2]]
    return max(errors + [abs(ours - theirs) / (1 + abs(theirs)) for ours, theirs in pairs])


def options_of(description, switch):
    parser = argparse.ArgumentParser(description=description)
    for name in ("folder", "cmdstan", "build"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--name", action="append")
    parser.add_argument(switch, action="store_true")
    return parser.parse_args()


def main():
    options, errors, seen = options_of(__doc__, "--record"), {}, set()
    for name, path, data in programs(options.folder):
        if path in seen or name not in (options.name or [name]):
            continue
        seen.add(path)
        try:
            model = sb.Model.read(path).given(data)
        except sb.UnsupportedError as refusal:
            print(f"{name}: refused, {str(refusal).splitlines()[0]}", flush=True)
            continue
        points = list(stan_points(compiled(path, options.cmdstan, options.build, 0), data))
        if options.record:
            path.with_suffix(".points.json").write_text(json.dumps(points[:3]) + "\n")
        errors[name] = worst_error(model, points)
        print(f"{name}: {errors[name]:.0e}", flush=True)
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE]
    print(f"{len(errors) - len(wrong)} of {len(errors)} agree; the largest error is {max(errors.values()):.0e}")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
