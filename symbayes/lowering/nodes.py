"""The nodes that lowering makes. SymPy knows nothing of them, so it never rewrites them."""

from sympy import Basic, Expr, S

from symbayes.special.base import Node
from symbayes.special.sequences import Binder, Loop


class Log(Node):
    """log x."""


class LogPower(Node):
    """LogPower(x, y) is y log |x|, and 0 where y is 0, whatever x is."""


class LogGamma(Node):
    """log |Γ(x)|."""


class LogPhi(Node):
    """log Φ(z)."""


class LogTail(Node):
    """The logarithm of an incomplete gamma or beta function, which is its argument."""


class LogDet(Node):
    """log |det A|."""


class ScaledBesselI(Node):
    """I_ν(x) exp(−x)."""


class ScaledBesselK(Node):
    """K_ν(x) exp(x)."""


class Sign(Node):
    """A node whose value is 1 or −1."""

    def _eval_power(self, exponent: Expr) -> Expr | None:
        return (self if exponent % 2 else S.One) if exponent.is_Integer else None


class PowerSign(Sign):
    """PowerSign(x, y) is the sign of xʸ."""


class GammaSign(Sign):
    """The sign of Γ(x)."""


class SignOfProduct(Loop):
    """The product of a sign over a plate."""


class DetSign(Node):
    """The sign of det A."""


class LogSum(Node):
    """LogSum(c₁, x₁, c₂, x₂, …) is log(c₁ exp(x₁) + c₂ exp(x₂) + …)."""

    @property
    def terms(self) -> list[tuple[Expr, Expr]]:
        return list(zip(self.args[::2], self.args[1::2], strict=True))


class LogTotal(Binder):
    """LogTotal(c, x, plate) is the logarithm of the sum of c exp(x) over the plate."""

    @property
    def bound_symbols(self) -> tuple[Basic]:
        return (self.args[2][0],)


class Top(Node):
    """Of a `LogSum` or a `LogTotal`: the logarithm of the size of its largest term."""


class Share(Node):
    """Of a `LogSum` or a `LogTotal`: its sum divided by exp(`Top`). It may be negative."""


class Better(Node):
    """Better(a, b, x, y) is a or b, which are equal: a if x is computed more accurately than y."""
