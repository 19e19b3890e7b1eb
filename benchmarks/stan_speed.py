"""Six digits against CmdStan's default run: `python benchmarks/stan_speed.py FOLDER CMDSTAN BUILD --name NAME ...`.

symbayes reads the program and gives every parameter's mean and sd, in a process that has only imported it. CmdStan,
compiled with its default optimisation, runs four chains of 1,000 warm-up and 1,000 kept draws. Both are timed in CPU
time. The arguments are those of `stan_density.py`; BUILD keeps each executable with the time that compiling it took.
"""

import json
import multiprocessing
import os
import subprocess
from statistics import geometric_mean
from time import process_time

import numpy as np
from stan_density import arrays_of, compiled, options_of, programs, rows_of

import symbayes as sb

CHAINS = 4


def children_seconds(work):
    before = os.times()
    work()
    return sum(os.times()[2:4]) - sum(before[2:4])


def built(path, cmdstan, build):
    """The executable, and the seconds that it took to compile."""
    record = build / f"{path.stem}.seconds"
    if not record.exists():
        record.write_text(str(children_seconds(lambda: compiled(path, cmdstan, build, 3))))
    return build / path.stem, float(record.read_text())


def with_stan(executable, data):
    inputs, output = executable.with_suffix(".data.json"), executable.with_suffix(".csv")
    inputs.write_text(json.dumps(data))
    command = [executable, "sample", f"num_chains={CHAINS}", "random", "seed=1", "data", f"file={inputs}"]
    seconds = children_seconds(
        lambda: subprocess.run([*command, "output", f"file={output}"], check=True, capture_output=True)
    )
    chains = (output.with_stem(f"{output.stem}_{chain + 1}") for chain in range(CHAINS))
    return seconds, [arrays_of(row) for chain in chains for row in rows_of(chain)]


def with_symbayes(path, data):
    start = process_time()
    model, found = sb.Model.read(path).given(data), {}
    for name in model._program.translation(model._data).parameters:
        moments = (
            sb.evaluate(model.query(f"{kind}({name})", timeout=None), digits=6, timeout=None) for kind in ("E", "SD")
        )
        found[name] = [np.array(each, dtype=float).ravel() for each in moments]
    return process_time() - start, found


def main():
    options, ratios = options_of(__doc__, "--compile-only"), []
    assert sb.Model  # loads the package, so that no timing includes its import
    for name, path, data in programs(options.folder):
        if name not in (options.name or [name]):
            continue
        executable, compiling = built(path, options.cmdstan, options.build)
        if options.compile_only:
            continue
        with multiprocessing.get_context("fork").Pool(1) as pool:
            ours, found = pool.apply(with_symbayes, (path, data))
        theirs, draws = with_stan(executable, data)
        gaps = [
            abs(np.mean([np.ravel(d[key]) for d in draws], axis=0) - mean) / sd for key, (mean, sd) in found.items()
        ]
        ratios.append((theirs / ours, (theirs + compiling) / ours))
        print(
            f"{name}: {ours:.2f} s; CmdStan {theirs:.2f} s and {compiling:.0f} s to compile; {ratios[-1][0]:.2g}× and "
            f"{ratios[-1][1]:.3g}×; CmdStan's means are within {max(map(np.max, gaps)):.2f} sd",
            flush=True,
        )
    if ratios:
        sampling, whole = map(geometric_mean, zip(*ratios, strict=True))
        print(f"Geometric means: {sampling:.2g}× without compilation, {whole:.3g}× with it")


if __name__ == "__main__":
    main()
