"""The tails of the noncentral laws. A family writes each as a series or an integral, with one of these to compute it.

Below, wₖ = e^(−λ) λᵏ/k! for λ ≥ 0, and the sums are over k ≥ 0.
"""

from sympy import Expr, Mul, S

from symbayes.special.base import Special


class PoissonMixture(Special):
    """A central tail with k added to its first shape, averaged over a Poisson k. Its arguments are shapes, λ and x."""

    is_nonnegative = True
    shapes = 1

    def slope(self, place: int) -> Expr:
        """In λ or x. Both follow from the fall of the tail as its first shape grows by 1."""
        a, rate, ends = self.args[0], self.args[self.shapes], self.args[self.shapes + 1 :]
        first, second, third = (self.func(a + k, *self.args[1:]) for k in range(3))
        if place == self.shapes:
            return second - first
        # A beta's y only repeats x.
        return (a * (first - second) + rate * (second - third)) / Mul(*ends) if place == self.shapes + 1 else S.Zero


class NoncentralGammaP(PoissonMixture):
    """Σ wₖ P(a + k, x), as NoncentralGammaP(a, λ, x)."""

    nargs = 3


class NoncentralGammaQ(PoissonMixture):
    """Σ wₖ Q(a + k, x), which is Marcum's Q_a(√(2λ), √(2x))."""

    nargs = 3


class NoncentralBetaP(PoissonMixture):
    """Σ wₖ I_x(a + k, b), as NoncentralBetaP(a, b, λ, x, y) with y = 1 − x."""

    nargs = 5
    shapes = 2


class NoncentralBetaQ(PoissonMixture):
    """Σ wₖ I_y(b, a + k), with the same arguments."""

    nargs = 5
    shapes = 2


class NoncentralTP(Special):
    """P(Z + c ≤ t √(V/ν)) for a standard normal Z and a chi-squared V, as NoncentralTP(ν, c, t)."""

    nargs = 3
    is_nonnegative = True
