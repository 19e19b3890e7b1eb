"""Special functions. Each class's docstring is its definition; the oracle holds the algorithms."""

from math import comb

from sympy import Expr, S, exp, pi, sqrt
from sympy.core.function import ArgumentIndexError

from symbayes.special.arithmetic import power
from symbayes.special.base import Special
from symbayes.special.held import beta, gamma

MOST_TRIALS = 8
"""Up to so many, a binomial tail at a short fraction is itself a short fraction."""


class Parametric(Special):
    """A function of its last argument. The others are parameters, in which it has no closed derivative."""

    def slope(self) -> Expr:
        raise NotImplementedError

    def fdiff(self, argindex: int = 1) -> Expr:
        if argindex != len(self.args):
            raise ArgumentIndexError(self, argindex)
        return self.slope()


class NormalDensity(Special):
    """φ(z), the standard normal density."""

    nargs = 1
    is_nonnegative = True

    @classmethod
    def eval(cls, z: Expr) -> Expr | None:
        if z in (S.Infinity, S.NegativeInfinity):
            return S.Zero
        if z is S.Zero:
            return 1 / sqrt(2 * pi)
        return cls(-z) if z.is_Rational and z.p < 0 else None

    def fdiff(self, argindex: int = 1) -> Expr:
        return -self.args[0] * self


class Phi(Special):
    """Φ(z), the standard normal cdf."""

    nargs = 1
    is_nonnegative = True

    @classmethod
    def eval(cls, z: Expr) -> Expr | None:
        return {S.Infinity: S.One, S.NegativeInfinity: S.Zero, S.Zero: S.Half}.get(z)

    def fdiff(self, argindex: int = 1) -> Expr:
        return NormalDensity(self.args[0])


class PhiInverse(Special):
    """The z with Φ(z) = p."""

    nargs = 1

    @classmethod
    def eval(cls, p: Expr) -> Expr | None:
        if p.is_Rational and 0 < p < S.Half:
            return -cls(1 - p)
        return {S.One: S.Infinity, S.Zero: S.NegativeInfinity, S.Half: S.Zero}.get(p)

    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 / NormalDensity(self)


class GammaP(Parametric):
    """P(a, x) = γ(a, x)/Γ(a), for a > 0 and x ≥ 0."""

    nargs = 2
    is_nonnegative = True

    @classmethod
    def eval(cls, a: Expr, x: Expr) -> Expr | None:
        return {S.Zero: S.Zero, S.Infinity: S.One}.get(x)

    def slope(self) -> Expr:
        a, x = self.args
        return power(x, a - 1) * exp(-x) / gamma(a)


class GammaQ(Parametric):
    """Q(a, x) = 1 − P(a, x)."""

    nargs = 2
    is_nonnegative = True

    @classmethod
    def eval(cls, a: Expr, x: Expr) -> Expr | None:
        return exp(-x) if a is S.One else {S.Zero: S.One, S.Infinity: S.Zero}.get(x)

    def slope(self) -> Expr:
        return -GammaP(*self.args, evaluate=False).slope()


class UpperGamma(Parametric):
    """Γ(a, x) = ∫ t^(a−1) e^(−t) dt over (x, ∞), for x > 0 and any real a."""

    nargs = 2
    is_nonnegative = True

    @classmethod
    def eval(cls, a: Expr, x: Expr) -> Expr | None:
        return S.Zero if x is S.Infinity else exp(-x) if a is S.One else None

    def slope(self) -> Expr:
        a, x = self.args
        return -power(x, a - 1) * exp(-x)


class BetaI(Special):
    """I_x(a, b), as BetaI(a, b, x, y) with y = 1 − x passed on its own. The upper tail is BetaI(b, a, y, x)."""

    nargs = 4
    is_nonnegative = True

    @classmethod
    def eval(cls, a: Expr, b: Expr, x: Expr, y: Expr) -> Expr | None:
        if x is S.Zero or y is S.Zero:
            return S.Zero if x is S.Zero else S.One
        if b is S.One:
            return power(x, a)
        is_short = x.is_Rational and x.q <= 1000 and 0 < x < 1 and x + y == 1
        if is_short and a.is_Integer and b.is_Integer and min(a, b) > 0 and (n := a + b - 1) <= MOST_TRIALS:
            return sum(comb(n, k) * x**k * y ** (n - k) for k in range(a, n + 1))
        return S.Half if a == b and x == y else None

    def _eval_derivative(self, symbol: Expr) -> Expr | None:
        a, b, x, y = self.args
        if a.has(symbol) or b.has(symbol):
            return None
        return power(x, a - 1) * power(y, b - 1) / beta(a, b) * x.diff(symbol)


class BetaExceeds(Special):
    """∫ I_t(c, d) t^(a−1) (1−t)^(b−1) dt / B(a, b) over (0, 1): the chance that a Beta(a, b) exceeds a Beta(c, d).

    It equals B(a+c, b+d) ₃F₂(1, c+d, a+c; c+1, a+b+c+d; 1) / (c B(a, b) B(c, d)), and is a finite sum when any
    argument is an integer.
    """

    nargs = 4
    is_nonnegative = True

    @classmethod
    def eval(cls, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr | None:
        return S.Half if (a, b) == (c, d) or (a == b and c == d) else None


class Log1p(Special):
    """log(1 + x)."""

    nargs = 1

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        return {S.Zero: S.Zero, S.NegativeOne: S.NegativeInfinity, S.Infinity: S.Infinity}.get(x)

    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 / (1 + self.args[0])


class Expm1(Special):
    """exp(x) − 1."""

    nargs = 1

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        return {S.Zero: S.Zero, S.NegativeInfinity: S.NegativeOne, S.Infinity: S.Infinity}.get(x)

    def fdiff(self, argindex: int = 1) -> Expr:
        return exp(self.args[0])


class Hyp1F1(Parametric):
    """Kummer's ₁F₁(a; b; z), as Hyp1F1(a, b, z)."""

    nargs = 3

    @classmethod
    def eval(cls, a: Expr, b: Expr, z: Expr) -> Expr | None:
        return S.One if S.Zero in (a, z) else exp(z) if a == b else None

    def slope(self) -> Expr:
        a, b, z = self.args
        return a / b * Hyp1F1(a + 1, b + 1, z)


class Hyp2F1(Parametric):
    """Gauss's ₂F₁(a, b; c; z) for z ≤ 1, as Hyp2F1(a, b, c, z)."""

    nargs = 4

    @classmethod
    def eval(cls, a: Expr, b: Expr, c: Expr, z: Expr) -> Expr | None:
        if S.Zero in (a, b, z):
            return S.One
        return power(1 - z, -b) if a == c else power(1 - z, -a) if b == c else None

    def slope(self) -> Expr:
        a, b, c, z = self.args
        return a * b / c * Hyp2F1(a + 1, b + 1, c + 1, z)


class AppellF1(Special):
    """Appell's F₁(a; b₁, b₂; c; x, y) for c > a > 0 and x, y < 1, as AppellF1(a, b1, b2, c, x, y)."""

    nargs = 6


class TricomiU(Parametric):
    """U(a, b, z) = ∫ e^(−zt) t^(a−1) (1+t)^(b−a−1) dt / Γ(a) over (0, ∞), for a, z > 0."""

    nargs = 3

    def slope(self) -> Expr:
        a, b, z = self.args
        return -a * TricomiU(a + 1, b + 1, z)


class ParabolicD(Parametric):
    """The parabolic cylinder function D_ν(z) for ν < 0: e^(−z²/4) ∫ t^(−ν−1) e^(−t²/2 − zt) dt / Γ(−ν) over (0, ∞)."""

    nargs = 2

    def slope(self) -> Expr:
        order, z = self.args
        return -z / 2 * self + order * ParabolicD(order - 1, z)


class FaddeevaRe(Special):
    """Re w(x + iy) for y > 0, where w(z) = exp(−z²) erfc(−iz)."""

    nargs = 2

    def fdiff(self, argindex: int = 1) -> Expr:
        x, y = self.args
        if argindex == 1:
            return 2 * (y * FaddeevaIm(x, y) - x * self)
        return 2 * (x * FaddeevaIm(x, y) + y * self) - 2 / sqrt(pi)


class FaddeevaIm(Special):
    """Im w(x + iy) for y > 0."""

    nargs = 2

    @classmethod
    def eval(cls, x: Expr, y: Expr) -> Expr | None:
        return S.Zero if x is S.Zero else None

    def fdiff(self, argindex: int = 1) -> Expr:
        real = FaddeevaRe(*self.args)
        return -real.fdiff(2) if argindex == 1 else real.fdiff(1)


class ScaledE1Re(Special):
    """Re e^z E₁(z) at z = x + iy, y ≠ 0; e^z E₁(z) is ∫ e^(−t)/(t + z) dt over (0, ∞)."""

    nargs = 2

    def fdiff(self, argindex: int = 1) -> Expr:
        x, y = self.args
        return self - x / (x**2 + y**2) if argindex == 1 else -ScaledE1Im(x, y) - y / (x**2 + y**2)


class ScaledE1Im(Special):
    """Im e^z E₁(z) at z = x + iy, y ≠ 0."""

    nargs = 2

    def fdiff(self, argindex: int = 1) -> Expr:
        real = ScaledE1Re(*self.args)
        return -real.fdiff(2) if argindex == 1 else real.fdiff(1)


class HurwitzZeta(Parametric):
    """ζ(s, a) = Σ (k + a)^(−s) over k ≥ 0, for s > 1 and a > 0."""

    nargs = 2

    def slope(self) -> Expr:
        s, a = self.args
        return -s * HurwitzZeta(s + 1, a)


class BesselK(Parametric):
    """K_ν(z), as BesselK(ν, z), for z > 0."""

    nargs = 2
    is_positive = True

    def slope(self) -> Expr:
        order, z = self.args
        return -(BesselK(order - 1, z) + BesselK(order + 1, z)) / 2


class BesselI(Parametric):
    """I_ν(z), as BesselI(ν, z), for z ≥ 0."""

    nargs = 2

    @classmethod
    def eval(cls, order: Expr, z: Expr) -> Expr | None:
        return S(int(order == 0)) if z is S.Zero and order.is_Integer else None

    def slope(self) -> Expr:
        order, z = self.args
        return (BesselI(order - 1, z) + BesselI(order + 1, z)) / 2


class IncompleteBesselK(Special):
    """½ ∫ exp(νt − z cosh t) dt over (u, ∞), as IncompleteBesselK(ν, z, u), for z > 0. At u = −∞ it is K_ν(z)."""

    nargs = 3
    is_nonnegative = True


class IncompleteBesselI(Special):
    """∫ exp(z cos t) dt / 2π over (u, v), as IncompleteBesselI(z, u, v), for z ≥ 0 and a range of at most one turn."""

    nargs = 3
    is_nonnegative = True
