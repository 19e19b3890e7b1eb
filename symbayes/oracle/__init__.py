"""Expression → digits.

An expression is compiled once into a Python function, which then runs on an `Engine` at rising precision.

**Values at run time.** A scalar is an exact `flint.fmpq`, a ball (`flint.arb`, or `Interval` on the mpmath engine),
or `OO` or `-OO`. The three mix under `+ - *`; `engine.ball(x)` makes a ball of a finite one. The two kinds of ball
have the same operators and methods: those of `Interval`. A comparison of balls is true only when it is certain;
`sign` and `compare` raise `Undecided` instead, and the program is run again with more bits. A condition is a `bool`,
a user's sequence or matrix is a `Data`, and a `Tuple` is a list. A result may be a scalar, nested lists, or anything
with `tolist()`.

**Plugging in a node.** A node that plainer ones express needs only a line in `lowering.definitions`. One whose
arguments are all evaluated first needs only its algorithm::

    @function(Phi)
    def normal_cdf(engine: Engine, z: Number) -> Number: ...

Any other registers a rule, which returns the source of the node's value. Rules are found along the node's MRO::

    @rule(ArgMax)
    def compile_argmax(compiler: Compiler, node: ArgMax) -> str:
        x, height, lower, upper = node.args
        return compiler.call(maximise, compiler.function(height, x), compiler.value(lower), compiler.value(upper))

    def maximise(engine: Engine, height: Callable[[Number], Number], lower: Number, upper: Number) -> Number: ...

`Compiler.function` gives a callable of the bound variables; whatever does not depend on them is computed once, when
first needed. A `Sum` with an infinite end reaches the rule for `Series`. `RELATIONS` holds the test of each kind of
`Requirement`. `rules` lists the modules that register any.
"""

from symbayes.oracle.compiled import Oracle
from symbayes.oracle.evaluation import evaluate, holds
from symbayes.oracle.inputs import exact
from symbayes.oracle.runs import MAX_DIGITS
from symbayes.oracle.substitution import substitute
from symbayes.oracle.value import Value

__all__ = ["MAX_DIGITS", "Oracle", "Value", "evaluate", "exact", "holds", "substitute"]
