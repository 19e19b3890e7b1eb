import pickle
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import sympy
from click.testing import CliRunner

import symbayes as sb
from symbayes import budget
from symbayes.cli import main
from symbayes.inference.queries import QUERIES

COIN = "p ~ Beta(a, b); x ~ Binomial(n, p); observe x"
# The probability of the last node is a polynomial with far too many terms.
DENSE = "x0 ~ Bernoulli(1/2)\n" + "\n".join(
    f"x{i} ~ Bernoulli(expit({' + '.join(f'w{i}_{j} * x{j}' for j in range(i))}))" for i in range(1, 24)
)


def spin(seconds=20):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
    return "finished"


def doubling(depth):
    """An expression that is small in memory, and has 2^depth parts when written out."""
    x = sympy.Symbol("x")
    for _ in range(depth):
        x = sympy.Function("f")(x, x, evaluate=False)
    return x


class Slow(sb.Distribution):
    family = "Slow"

    def _mean(self):
        return spin()


def stops(call, match="time ran out"):
    started = time.monotonic()
    with pytest.raises(sb.BudgetError, match=match):
        call()
    assert time.monotonic() - started < 5


@pytest.fixture(scope="module")
def dense():
    return sb.Model(DENSE)


@pytest.mark.parametrize(("method", "subject"), [("query", "E(x23)"), ("posterior", "x23"), ("derive", "x23")])
def test_a_derivation_stops_and_leaves_the_model_usable(dense, method, subject):
    stops(lambda: getattr(dense, method)(subject, timeout=0.1))
    assert sb.evaluate(dense.query("E(x0)")) == 0.5


def test_laws_and_printing_stop():
    stops(lambda: Slow().mean(timeout=0.1))
    law = Slow()
    law.parameters, law.timeout = {"size": doubling(24)}, 0.1
    stops(lambda: repr(law))


def test_a_timeout_on_the_model_passes_to_what_comes_from_it():
    model = sb.Model(COIN, timeout=7).given(a=1)
    made = [model, model.prior(), model.posterior("p"), model.derive(), pickle.loads(pickle.dumps(model))]
    assert [each.timeout for each in made] == [7] * 5
    assert sb.Model(COIN).posterior("p").timeout == 60


def test_a_constant_may_be_called_timeout():
    assert sb.Model("x ~ Exponential(rate=timeout)").given(timeout=4).query("E(x)") == sympy.Rational(1, 4)


@pytest.mark.parametrize("timeout", ["3", -1, float("nan")])
def test_a_bad_timeout_is_named(timeout):
    with pytest.raises(sb.DomainError, match="timeout must be"):
        sb.Model(COIN).query("E(p)", timeout=timeout)


def test_no_handler_and_no_inner_limit_lets_the_work_go_on():
    def stubborn():
        for _ in range(3):
            try:
                budget.within(None, lambda: spin(3))
            except Exception:
                continue

    stops(lambda: budget.within(0.1, stubborn))


def test_each_thread_has_its_own_limit():
    with ThreadPoolExecutor(2) as pool:
        short, long = pool.submit(budget.within, 0.1, spin), pool.submit(budget.within, None, lambda: spin(1))
        stops(short.result)
        assert long.result() == "finished"


def test_a_module_is_never_left_half_loaded(tmp_path, monkeypatch):
    (tmp_path / "slow_to_load.py").write_text("import time\nfor _ in range(70): time.sleep(0.01)")
    monkeypatch.syspath_prepend(tmp_path)
    stops(lambda: budget.within(0.01, lambda: (__import__("slow_to_load"), spin())))
    assert sys.modules.pop("slow_to_load")


def test_only_the_default_starts_again_with_each_part(monkeypatch):
    def parts():
        return [(spin(0.1), budget.renew()) for _ in range(10)]

    monkeypatch.setattr(budget, "DEFAULT", budget._Unset(0.4))
    assert len(budget.within(budget.DEFAULT, parts)) == 10
    stops(lambda: budget.within(0.4, parts))


def test_memory_is_limited(monkeypatch):
    def hoard():
        return [(b"x" * 2**20, time.sleep(0.005)) for _ in range(500)]

    monkeypatch.setattr(budget, "MOST_BYTES", 30 * 2**20)
    stops(lambda: budget.within(60, hoard), "too much memory")
    stops(lambda: budget.within(None, lambda: bytes(2**60)), "memory ran out")


def test_deep_nesting_is_named(request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(1000)  # importing PyMC raises it
    stops(lambda: sb.text(doubling(3000)), "nested too deeply")


def test_answers_are_unchanged_by_stops_at_any_point(monkeypatch):
    monkeypatch.setattr(budget, "TICK", 0.001)
    monkeypatch.setattr(budget, "SLACK", 0)
    dice, stopped = random.Random(0), 0
    for k in range(2, 12):
        model = sb.Model(f"t ~ Gamma({k}, rate=r{k}); y[i] ~ Poisson(t) for i in 1..2; observe y")
        for _ in range(4):
            try:
                model.derive("Var(t)", timeout=dice.uniform(0, 0.01))
            except sb.BudgetError:
                stopped += 1
        assert sb.evaluate(model.query("Var(t)"), {f"r{k}": 2, "y": [1, 2]}) == (k + 3) / 16
    assert stopped


SIZES = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import symbayes as sb
model = sb.Model("x ~ Gamma(3, rate=1)")
wide = "(" + " + ".join(f"a{i}" for i in range(18)) + ")^12"
print(sb.evaluate(model.query(f"E(x * {wide} + x^2)"), {f"a{i}": "1/18" for i in range(18)}, digits=3))
roots = " + ".join(f"c^(1/{k})" for k in (5, 7, 8, 9, 11))
print(sb.evaluate(model.query(f"E(x * ({roots} + c^12 + 1))"), {"c": 1}, digits=3))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_flint_is_never_given_a_huge_power_or_degree():
    done = subprocess.run([sys.executable, "-c", SIZES], capture_output=True, text=True, timeout=60)
    assert list(map(float, done.stdout.split())) == [15, 21], done.stderr


@pytest.mark.parametrize(
    "arguments",
    [["derive", "x23"], ["summary", "x23"], ["table", "E(x23)", "--sample", "1"], ["plot", "x23", "-o", "a.png"]],
)
def test_every_command_stops(arguments, monkeypatch):
    monkeypatch.setattr(budget, "GRACE", 0)
    result = CliRunner().invoke(main, [arguments[0], "-", *arguments[1:], "--timeout", "0.5"], input=DENSE)
    assert result.exit_code == 1
    assert "time ran out" in result.stderr


def test_a_quick_query_is_answered_after_a_slow_one(monkeypatch):
    sb.evaluate(sb.Model("x ~ Bernoulli(1/2)").query("E(x)"))  # loads what the command needs
    monkeypatch.setitem(QUERIES, "Var", lambda *_: spin())
    result = CliRunner().invoke(main, ["eval", "-", "Var(x)", "E(x)", "--timeout", "2"], input="x ~ Bernoulli(1/2)")
    assert "Var(x): time ran out" in result.stderr
    assert result.stdout.startswith("E(x) = 0.5")


def test_a_stop_that_lands_in_a_destructor_is_not_printed(monkeypatch):
    class Slow:
        def __del__(self):
            while True:
                time.sleep(0.01)

    lost = []
    monkeypatch.setattr(sys, "unraisablehook", lost.append)
    budget.within(0.01, lambda: Slow() and None)
    assert lost == []
