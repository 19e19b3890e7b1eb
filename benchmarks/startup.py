"""The command's start-up, as a ratio to importing SymPy: `python benchmarks/startup.py`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = str(Path(__file__).parents[1] / "derivations" / "models" / "iq.sb")
RUNS = 9
COMMANDS = {
    "import sympy": ["-c", "import sympy"],
    "symbayes --help": ["-m", "symbayes", "--help"],
    "symbayes derive": ["-m", "symbayes", "derive", MODEL],
    "symbayes eval": ["-m", "symbayes", "eval", MODEL, "E(theta)"],
}


def processor_seconds(arguments: list[str], cache: str) -> float:
    # An installed package has its bytecode; the first round writes it for a checkout.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        rounds = [[processor_seconds(arguments, cache) for arguments in COMMANDS.values()] for _ in range(RUNS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(COMMANDS, best, strict=True):
        print(f"{name:18} {seconds:6.3f} s  {seconds / best[0]:5.2f}×")


if __name__ == "__main__":
    main()
