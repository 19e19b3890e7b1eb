import signal
import subprocess
import sys

SCRIPT = """
import signal
from concurrent.futures import ThreadPoolExecutor

import flint
import sympy

from symbayes.oracle import evaluate
from symbayes.oracle.compiler import function


class Announce(sympy.Function):
    pass


@function(Announce)
def announce(engine, k):
    if k == 100:
        print("running", flush=True)
    return k


signal.signal(signal.SIGINT, signal.default_int_handler)
k, before = sympy.Symbol("k"), flint.ctx.prec
try:
    evaluate(sympy.Sum(sympy.sin(Announce(k)), (k, 1, 10**8 - 1)), digits=500, timeout=None)
except KeyboardInterrupt:
    print(flint.ctx.prec == before, ThreadPoolExecutor().submit(evaluate, sympy.pi, digits=6).result())
"""


def test_ctrl_c_stops_a_long_evaluation_and_leaves_the_oracle_usable():
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "True 3.14159\n"
        finally:
            child.kill()
