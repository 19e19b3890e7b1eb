"""`kl`: how far one law is from another."""

from __future__ import annotations

from sympy import Expr

from symbayes.api.joint import JointLaw
from symbayes.budget import budgeted
from symbayes.errors import DomainError
from symbayes.families import Distribution
from symbayes.inference import divergence


@budgeted
def kl(p: Distribution | JointLaw, q: Distribution | JointLaw) -> Expr:
    """The Kullback–Leibler divergence E_p[log p/q], in nats. It is ∞ where p has mass and q has none.

    It is a closed form where the means under p of the statistics of q are known, and otherwise an integral or a sum.

    >>> import symbayes as sb
    >>> sb.kl(sb.Normal(0, sd=1), sb.Normal(1, sd=1))
    1/2
    """
    if isinstance(p, JointLaw) and isinstance(q, JointLaw):
        return divergence.joint_kl(p.factors, q.factors)
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise DomainError(f"kl takes two laws, or two joint laws, not {type(p).__name__} and {type(q).__name__}")
    return divergence.kl(p, q)
