"""The gamma function and its relatives."""

import sympy
from flint import acb, fmpq, fmpz

from symbayes.errors import DomainError
from symbayes.oracle.compiler import function
from symbayes.oracle.engines import EXACT_BITS_PER_BIT, Engine
from symbayes.oracle.functions.elementary import entire
from symbayes.oracle.numbers import NEGATIVE_OO, ONE, OO, ZERO, Indeterminate, Number, is_integer, show, sign, whole
from symbayes.special import NormalDensity, Phi

erf = entire(sympy.erf, "erf", ZERO, (-ONE, ONE))
erfc = entire(sympy.erfc, "erfc", ONE, (2 * ONE, ZERO))
function(Phi)(lambda engine, z: erfc(engine, -z / engine.ball(2).sqrt()) / 2)
function(NormalDensity)(lambda engine, z: engine.ball(-z * z / 2).exp() / (2 * engine.pi()).sqrt())
function(sympy.gamma)(lambda engine, x: engine.ball(x).gamma())
function(sympy.factorial)(lambda engine, x: engine.ball(x + 1).gamma())
function(sympy.loggamma)(lambda engine, x: engine.ball(x).lgamma())
