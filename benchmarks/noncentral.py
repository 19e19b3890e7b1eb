"""Both tails at every row of Boost's noncentral tables, which SciPy ships with its tests.

Run it with `python benchmarks/noncentral.py`.
"""

from pathlib import Path
from time import process_time

import numpy as np
import scipy.special
import sympy

import symbayes as sb

TABLES = np.load(Path(scipy.special.__file__).parent / "tests" / "data" / "boost.npz")
a, b, c, x = sympy.symbols("a b c x")

if __name__ == "__main__":
    print("| Table | Values | Proved and equal | Median, ms | Slowest, ms |\n|---|---|---|---|---|")
    for table in ("nccs", "nccs_big", "ncbeta", "ncbeta_big"):
        law, names = (sb.NoncentralBeta(a, b, c), "abcx") if "beta" in table else (sb.NoncentralChiSquared(a, c), "acx")
        equal, times = 0, []
        for column, tail in ((-2, law.cdf(x)), (-1, law.sf(x))):
            sb.evaluate(tail, dict.fromkeys(names, 0.5))  # compiles it
            for row in TABLES[f"{table}_ipp-{table}"].tolist():
                start = process_time()
                value = sb.evaluate(tail, dict(zip(names, row, strict=False)), digits=30, timeout=None)
                times.append(1000 * (process_time() - start))
                equal += value.proved and float(value) == row[column]
        print(f"| `{table}` | {len(times)} | {equal} | {np.median(times):.1f} | {max(times):.0f} |")
