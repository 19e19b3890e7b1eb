"""`Integral < oo`: whether a mean exists, which takes only a few digits to tell."""

from collections.abc import Callable

from sympy import Abs, Dummy, Integral, StrictLessThan, oo

from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.logic import RELATIONS
from symbayes.oracle.numbers import Number
from symbayes.special import free, nodes, over, replace

ROUGH_BITS = 20


@rule(StrictLessThan)
def compile_less(compiler: Compiler, node: StrictLessThan) -> str:
    integral = node.lhs.args[0] if isinstance(node.lhs, Abs) else node.lhs
    if node.rhs is oo and isinstance(integral, Integral):
        inner = (part for part in nodes(integral.function) if isinstance(part, Integral))
        if not any(free(part).isdisjoint(integral.variables) for part in inner):
            # In variables of its own, it shares no rough value with the rest of the program.
            fresh = {x: Dummy(x.name, **x.assumptions0) for x in integral.variables}
            own = over(Integral, *(replace(part, fresh) for part in integral.args))
            left = compiler.call(_roughly, compiler.lazy(node.lhs.xreplace({integral: own})))
            return compiler.call(RELATIONS["<"], left, compiler.value(oo))
    return compiler.call(RELATIONS["<"], *map(compiler.value, node.args))


def _roughly(engine: Engine, value: Callable[[], Number]) -> Number:
    goal = engine.goal
    engine.goal = goal if engine.careful else min(goal, ROUGH_BITS)
    try:
        return value()
    finally:
        engine.goal = goal
