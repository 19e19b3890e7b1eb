"""Every example in a docstring runs and shows what it says, and every public function and method has one."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import symbayes as sb
from symbayes import testing
from symbayes.api import coverage, em, hypotheses, joint, laplace, model, rivals, summary, variational

ROOT = Path(sb.__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "symbayes").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]

# Users get these from a model's methods, and never import them.
RESULTS = [
    coverage.Coverage,
    em.EM,
    hypotheses.ConditionalTest,
    hypotheses.LowerBound,
    joint.JointLaw,
    laplace.Laplace,
    model.EmpiricalBayes,
    rivals.Hypotheses,
    summary.Summary,
    variational.Variational,
    variational.VariationalFit,
]

# Users construct these, but only SymPy or the engine calls their methods.
DECLARATIONS = [sb.Domain, sb.Phi, sb.PhiInverse, sb.Root, sb.Support, testing.Range]

# What the engine asks of a law.
HOOKS = {
    *("about", "aggregate", "carried", "common_factor", "covariance", "density", "distance_law", "map"),
    *("never_negative", "normaliser", "of", "outcome_requirements", "powers", "relative_mass", "requirements"),
    *("scatter", "second_order", "trace_at", "under", "weight"),
}


@pytest.mark.parametrize("name", MODULES)
def test_examples_show_what_they_say(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_module(name), extraglobs={"sb": sb}, verbose=False)
    assert result.attempted and not result.failed


def public_calls():
    exported = [getattr(module, name) for module in (sb, testing) for name in module.__all__]
    yield from filter(inspect.isfunction, exported)
    for cls in [*filter(inspect.isclass, exported), *RESULTS]:
        if cls in DECLARATIONS:
            continue
        for name, method in inspect.getmembers(cls, lambda each: inspect.isfunction(each) or inspect.ismethod(each)):
            # A law of vectors refuses `cdf` and the like through one private method.
            is_private = name.startswith("_") or method.__name__.startswith("_")
            is_hook = issubclass(cls, sb.Distribution) and (name in HOOKS or method == sb.Transformed.linear)
            if "symbayes" in str(method.__module__) and not is_private and not is_hook:
                yield method


def test_every_public_function_and_method_has_an_example():
    calls = {call.__qualname__: inspect.getdoc(call) or "" for call in public_calls()}
    assert {"evaluate", "Core.query", "Distribution.cdf", "assert_accurate"} <= calls.keys()
    assert [name for name, docstring in calls.items() if ">>> " not in docstring] == []
