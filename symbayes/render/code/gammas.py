"""Sums of logs of gamma functions, regrouped into functions that do not cancel at large arguments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations, permutations

import sympy
from sympy import Basic, Expr, S

from symbayes.render.code.operations import ZERO, Op, add, choose, multiply, negative, number, op
from symbayes.render.code.translation import Translator


@dataclass
class Terms:
    """Σ weight × log Γ(argument) + Σ exponent × log |base| + Σ weight × other."""

    gammas: dict[Expr, Expr] = field(default_factory=dict)
    powers: dict[Expr, Expr] = field(default_factory=dict)
    others: list[tuple[Expr, Op]] = field(default_factory=list)


class GammaTranslator(Translator):
    """Remembers what the logs that it makes are logs of, so that `regrouped` can match them within a sum."""

    def __init__(self, is_nonnegative: Callable[[Expr], bool]) -> None:
        super().__init__()
        self.is_nonnegative = is_nonnegative
        self._gammas: dict[Op, Expr] = {}
        self._powers: dict[Op, tuple[Expr, Expr]] = {}
        self._originals: dict[Op, Op] = {}

    def log_gamma(self, argument: Expr) -> Op:
        self._gammas[made := op("loggamma", self(argument))] = argument
        return made

    def log_power(self, base: Expr, exponent: Expr) -> Op:
        """exponent × log |base|, which is 0 for an exponent of 0 whatever the base."""
        if base.is_Add and base.as_coeff_Add()[0] == 1:
            logged = op("Log1p", self(base - 1))
            if not self.is_nonnegative(base):
                logged = choose(op(">=", self(base), ZERO), logged, op("log", negative(self(base))))
        else:
            logged = op("log", self._magnitude(base))
        made = multiply(self(exponent), logged)
        if not (exponent.is_nonzero or base.is_positive):
            made = choose(op("==", self(exponent), ZERO), ZERO, made)
        self._powers[made] = base, exponent
        return made

    def _magnitude(self, node: Expr) -> Op:
        return self(node) if self.is_nonnegative(node) else op("Abs", self(node))

    def regrouped(self, total: Op) -> Op:
        self._gather(total, S.One, terms := Terms())
        if not terms.gammas:
            return total
        parts = [*self._trials(terms), *self._densities(terms), *self._ratios(terms)]
        if not parts:
            return total
        parts += [multiply(number(weight), self.log_gamma(x)) for x, weight in terms.gammas.items() if weight]
        parts += [self.log_power(base, exponent) for base, exponent in terms.powers.items() if exponent != 0]
        self._originals[made := add(*parts, *(multiply(number(weight), x) for weight, x in terms.others))] = total
        return made

    def _gather(self, node: Op, weight: Expr, terms: Terms) -> None:
        node = self._originals.get(node, node)
        if node in self._gammas:
            terms.gammas[self._gammas[node]] = terms.gammas.get(self._gammas[node], 0) + weight
        elif node in self._powers:
            base, exponent = self._powers[node]
            terms.powers[base] = terms.powers.get(base, 0) + weight * exponent
        elif node.kind in ("add", "negative"):
            for part in node.args:
                self._gather(part, weight if node.kind == "add" else -weight, terms)
        elif (
            node.kind == "multiply"
            and len(node.args) == 2
            and node.args[0].kind == "number"
            and node.args[1].kind in ("add", "loggamma")
        ):
            self._gather(node.args[1], weight * node.args[0].detail, terms)
        else:
            terms.others.append((weight, node))

    def _base_for(self, shape: Expr, terms: Terms) -> tuple[Expr, dict[Expr, Expr]]:
        """The product of the bases raised to about ±shape, and the exponents left after its power shape − 1."""
        found = {
            base: (sign, rest)
            for base, exponent in terms.powers.items()
            for sign in (1, -1)
            if not shape.is_number and (rest := sympy.expand_mul(exponent - sign * (shape - 1))).is_Rational
        }
        return sympy.Mul(*(base**sign for base, (sign, _) in found.items())), {
            base: rest for base, (_, rest) in found.items()
        }

    def _trials(self, terms: Terms) -> list[Op]:
        """Binomial and negative binomial masses, and beta densities."""
        for a, b in combinations([x for x, weight in terms.gammas.items() if weight == -1], 2):
            for extra in (0, 1):
                total = next((x for x in terms.gammas if sympy.expand_mul(a + b - 1 + extra - x) == 0), None)
                if total is None or terms.gammas[total] != 1:
                    continue
                (x, left), (y, right) = self._base_for(a, terms), self._base_for(b, terms)
                if left and right and sympy.cancel(x + y) == 1:
                    terms.gammas |= {a: S.Zero, b: S.Zero, total: S.Zero}
                    terms.powers |= left | right
                    return [op("log trials", self(a), self(b), self(x), self(y), number(extra))]
        return []

    def _densities(self, terms: Terms) -> list[Op]:
        """Poisson masses and gamma densities."""
        found = []
        for shape in [x for x, weight in terms.gammas.items() if weight == -1]:
            x, left = self._base_for(shape, terms)
            if left and (term := next((t for t in terms.others if t == (-1, self(x))), None)):
                terms.others.remove(term)
                terms.gammas[shape] = S.Zero
                terms.powers |= left
                found.append(op("log gamma density", self(shape), self(x)))
        return found

    def _ratios(self, terms: Terms) -> list[Op]:
        """Γ(x + h)/Γ(x), the pairs with the simplest h first."""
        steps = [(sympy.expand_mul(high - low), high, low) for high, low in permutations(terms.gammas, 2)]
        found = []
        for step, high, low in sorted(
            steps, key=lambda entry: (_length(entry[0]), entry[0].could_extract_minus_sign())
        ):
            weight = terms.gammas[high]
            if weight and weight == -terms.gammas[low] and _length(step) < _length(high) and not low.is_number:
                terms.gammas |= {high: S.Zero, low: S.Zero}
                found.append(multiply(number(weight), op("log rising", self(low), self(step))))
        return found


def _length(node: Basic) -> int:
    """The number of terms that are not constants."""
    return sum(not term.is_number for term in sympy.Add.make_args(sympy.expand_mul(node)))
