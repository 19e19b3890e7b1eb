"""Laws of ordered labels, which cut the line on which a latent variable falls."""

from __future__ import annotations

from itertools import pairwise

from sympy import Dummy, Eq, Expr, S, Tuple, exp

from symbayes.families.finite import Listed
from symbayes.families.formulas import larger, smaller
from symbayes.families.parameters import SEQUENCE, Parameter, length
from symbayes.families.support import Support
from symbayes.special import Either, Element, Phi, Requirement, cases

_CUT = Dummy("k", integer=True, positive=True)
_DECLARED = (Parameter("eta"), Parameter("cuts", SEQUENCE))


class Ordinal(Listed):
    """The label k where eta + ε lies between cuts[k − 1] and cuts[k]. A subclass states the cdf of a symmetric ε."""

    @staticmethod
    def _link(z: Expr) -> Expr:
        raise NotImplementedError

    @property
    def size(self) -> Expr:
        return length(self.args[1]) + 1

    @property
    def support(self) -> Support:
        return Support(S.One, self.size)

    def _joint_requirements(self) -> list[Requirement]:
        cuts, message = self.args[1], f"{self.family}'s cuts must be in rising order"
        if isinstance(cuts, Tuple):
            return [Requirement(low, "<=", high, message) for low, high in pairwise(cuts)]
        k = _CUT
        return [Requirement(Element(cuts, k), "<=", Element(cuts, k + 1), message, [(k, S.One, self.size - 2)])]

    def density(self, x: Expr) -> Expr:
        (eta, cuts), last = self.args, self.size - 1
        # Both indices stay in range even in the case that does not use them.
        low, high = (Element(cuts, k) - eta for k in (larger(x - 1, S.One), smaller(x, last)))
        middle = Either(self._link(high) - self._link(low), self._link(-low) - self._link(-high))
        return cases((self._link(high), Eq(x, 1)), (self._link(-low), x > last), (middle, True))

    def _atom(self, index: Expr) -> tuple[Expr, Expr]:
        return index, self.density(index)


class OrderedLogistic(Ordinal):
    """A label from 1 to K, for K − 1 rising cuts, with P(X ≤ k) = expit(cuts[k] − eta).

    >>> import symbayes as sb
    >>> sb.OrderedLogistic(0, [0, 2]).pdf(1)
    1/2
    """

    declared = _DECLARED

    @staticmethod
    def _link(z: Expr) -> Expr:
        return 1 / (1 + exp(-z))


class OrderedProbit(Ordinal):
    """A label from 1 to K, for K − 1 rising cuts, with P(X ≤ k) = Φ(cuts[k] − eta)."""

    declared = _DECLARED

    @staticmethod
    def _link(z: Expr) -> Expr:
        return Phi(z)
