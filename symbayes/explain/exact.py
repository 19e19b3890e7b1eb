"""A normal vector of which a linear function, such as a slice, is observed with no error."""

from __future__ import annotations

from dataclasses import dataclass

from sympy import Expr, Identity, Mul, S, ZeroMatrix, oo

from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.nodes import Dirac
from symbayes.calculus.steps import Equation, Pdf
from symbayes.explain.page import Page, given_as
from symbayes.explain.told import ToldLaw
from symbayes.families import MvNormal
from symbayes.special import replace
from symbayes.special.matrices import chain, inverse, total, transpose

BLUR = S(10) ** -40


@dataclass(frozen=True)
class Blurred:
    """What the steps are checked against: the update in precision form, for errors of a tiny variance."""

    law: MvNormal
    integral: Expr

    @staticmethod
    def of(conditional: MatrixConditional) -> Blurred:
        found, x = conditional.found, conditional.variable
        assert found is not None and found.square is not None
        precision, information, errors = found.square.precision, found.square.information, []
        for design, offset in found.equations:
            precision = total(precision, chain(1 / BLUR, transpose(design), design))
            information = total(information, chain(-1 / BLUR, transpose(design), offset))
            errors.append(MvNormal.of(mean=ZeroMatrix(*offset.shape), cov=chain(BLUR, Identity(offset.shape[0]))))
        law = MvNormal.of(mean=chain(inverse(precision), information), cov=inverse(precision))
        smooth = Kernel({key: e for key, e in conditional.local.powers.items() if not isinstance(key[0], Dirac)})
        gaps = (total(chain(design, law.centre), offset) for design, offset in found.equations)
        height = replace(smooth.expression(conditional.scope), {x: law.centre}) * Mul(
            *map(MvNormal.density, errors, gaps)
        )
        return Blurred(law, height / law.density(law.centre))


def tell_exact(page: Page, conditional: MatrixConditional, pdf: Pdf) -> ToldLaw:
    x, law, left = conditional.variable, conditional.law, given_as(pdf)
    sentence = ["What is observed is a linear function of ", x, ", so the two are jointly normal. Add to the mean of "]
    sentence += [x, " its regression on that function, and take from its covariance what the regression explains:"]
    line = Equation.of(left, law, relation="~")
    page.add("Condition on the observed part", sentence, line, against={left: Blurred.of(conditional).law})
    return ToldLaw(pdf, (conditional.local / conditional.normaliser).expression(conditional.scope), (-oo, oo), law)
