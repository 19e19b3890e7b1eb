"""SymPy nodes that SymPy lacks or spoils: the vocabulary shared by derivation and evaluation."""

from symbayes.special import methods, pickling, printing  # they add hooks to the nodes
from symbayes.special.arithmetic import Held, add, minus, mul, power, quotient, unhold
from symbayes.special.base import free, is_infinite, size
from symbayes.special.data import Data
from symbayes.special.functions import (
    AppellF1,
    BesselI,
    BesselK,
    BetaExceeds,
    BetaI,
    Expm1,
    FaddeevaIm,
    FaddeevaRe,
    GammaP,
    GammaQ,
    HurwitzZeta,
    Hyp1F1,
    Hyp2F1,
    IncompleteBesselI,
    IncompleteBesselK,
    Log1p,
    NormalDensity,
    ParabolicD,
    Phi,
    PhiInverse,
    ScaledE1Im,
    ScaledE1Re,
    TricomiU,
    UpperGamma,
)
from symbayes.special.held import (
    beta,
    binomial,
    cases,
    ceiling,
    factorial,
    floor,
    gamma,
    guarded,
    kind_of,
    log,
    over,
    polygamma,
    rebuild,
)
from symbayes.special.implicit import (
    ArgMax,
    Convergent,
    IntegerArgMax,
    IntegerLevelSet,
    IntegerQuantile,
    LevelSet,
    Quantile,
    Root,
)
from symbayes.special.inexact import Inexact
from symbayes.special.logic import all_of, any_of, compared, conjuncts, disjuncts
from symbayes.special.matrix_nodes import (
    DefiniteMember,
    DefiniteSymbol,
    Det,
    Diagonal,
    MatrixMean,
    MatrixSum,
    Member,
    MultiGamma,
    Scalar,
    Stack,
    SymmetricSymbol,
    Trace,
)
from symbayes.special.noncentral import (
    NoncentralBetaP,
    NoncentralBetaQ,
    NoncentralGammaP,
    NoncentralGammaQ,
    NoncentralTP,
)
from symbayes.special.opaque import Opaque
from symbayes.special.points import At
from symbayes.special.requirements import Either, Generic, Requirement, Undefined, Where, conditions, formula, undefined
from symbayes.special.sequences import Element, Fold, Largest, Length, Mean, Plate, Smallest
from symbayes.special.shortcuts import Shortcut
from symbayes.special.traversal import holds_kind, nodes, replace, rewrite
