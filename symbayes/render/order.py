"""The order in which a person writes terms and factors. Both notations share it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import sympy
from gmpy2 import mpq
from sympy import Add, Basic, Expr, Integral, Mul, Piecewise, Product, S, Sum, Symbol

from symbayes.render.glyphs import GREEK
from symbayes.special import Element, Held, Largest, Mean, Member, PhiInverse, Root, Smallest, free, unhold
from symbayes.special.matrix_nodes import MatrixMean

LOOPS = (Sum, Product, Integral, Largest, Smallest)
_LOOKS_LIKE_DATA = re.compile(r"[xyz](new|obs|[0-9]*)")
_LOOKS_LIKE_A_SCALE = re.compile(r"(sigma|σ|tau|τ|s)[0-9]*")
_LOOKS_UNKNOWN = re.compile(r"(theta|θ|lam|lambda|λ)")
_OPEN_FUNCTIONS = (sympy.log, sympy.sin, sympy.cos, sympy.tan)
CONSTANT, UNKNOWN, DATUM = 1, 2, 3


def signed(term: Expr) -> tuple[bool, Expr]:
    """Whether a term is written with a minus sign, and what follows the sign."""
    if isinstance(term, Held):
        return bool(term.value < 0), abs(term.value)
    if term.is_Number:
        return (True, -term) if term.is_extended_negative else (False, term)
    if term.is_Mul and not term.is_Matrix and term.args[0].is_Number and term.args[0].is_extended_negative:
        return True, Mul._from_args([-term.args[0], *term.args[1:]][term.args[0] == -1 :])
    return False, term


def negated(total: Expr) -> Expr:
    """The negative of a sum, term by term and with nothing else touched."""
    parts = map(signed, Add.make_args(total))
    return Add._from_args([term if negative else _minus(term) for negative, term in parts])


def _minus(term: Expr) -> Expr:
    coefficient, rest = term.as_coeff_Mul()
    return -term if term.is_Number else Mul._from_args([-coefficient, *Mul.make_args(rest)])


def all_negative(total: Expr) -> bool:
    return all(signed(term)[0] for term in Add.make_args(total))


@lru_cache(maxsize=1 << 14)
def _has_loop(expression: Basic) -> bool:
    return isinstance(expression, LOOPS) or (not isinstance(expression, Mean) and any(map(_has_loop, expression.args)))


@lru_cache(maxsize=1 << 14)
def _spelling(expression: Basic) -> str:
    """Breaks ties. It is cut short, since a formula with shared parts can be far longer than its tree."""
    if (number := unhold(expression)).is_Rational:
        return str(mpq(number.p, number.q))  # Python's own refuses thousands of digits
    if not expression.args:
        return str(expression)
    return f"{type(expression).__name__}({','.join(map(_spelling, expression.args))})"[:200]


def _alphabetical(symbol: Basic) -> tuple[Any, ...]:
    """Latin before Greek, each in its own alphabet's order, and x2 before x10."""
    stem = symbol.name.rstrip("0123456789")
    return GREEK.get(stem, stem).lower(), len(symbol.name), symbol.name


class Order:
    """Sorts by what each symbol is in the model. With no model, it goes by the customary letters."""

    def __init__(self, unknowns: Collection[str] = (), data: Collection[str] = ()) -> None:
        self.unknowns, self.data = unknowns, data

    def role(self, expression: Basic) -> int:
        return max(map(self._role, free(expression)), default=0)

    def _role(self, symbol: Basic) -> int:
        name = symbol.name.partition("[")[0]
        name = name if name in self.unknowns or name in self.data else name.removesuffix("bar")
        if self.unknowns or self.data:
            return UNKNOWN if name in self.unknowns else DATUM if name in self.data else CONSTANT
        return DATUM if _LOOKS_LIKE_DATA.fullmatch(name) else UNKNOWN if _LOOKS_UNKNOWN.fullmatch(name) else CONSTANT

    def varies(self, expression: Basic) -> bool:
        return any(self._role(symbol) == UNKNOWN for symbol in free(expression))

    def _degree(self, term: Expr) -> int:
        powers = (factor.as_base_exp() for factor in Mul.make_args(term))
        return sum(int(k) for x, k in powers if isinstance(x, (Symbol, Element)) and k.is_Integer and self.varies(x))

    def terms(self, terms: Iterable[Expr]) -> list[Expr]:
        terms = sorted(terms, key=self._term_key)
        degrees = {term: self._degree(term) for term in terms}
        if {1, 2} <= set(degrees.values()) and not signed(max(terms, key=degrees.__getitem__))[0]:
            return sorted(terms, key=lambda term: -degrees[term])
        numbers = [term for term in terms if unhold(term).is_Number]
        rest = [term for term in terms if term not in numbers]
        if len(numbers) == 1 and rest and not signed(numbers[0])[0]:
            # 1 − p and 1 + x²/ν, but n + 1 and n − x + 1.
            light = any(self._is_light(term) for term in rest if not signed(term)[0])
            light = light and not (len(rest) == 1 and self.varies(rest[0]) and not rest[0].is_integer)
            if signed(rest[0])[0] or (numbers[0] == 1 and not light):
                return numbers + rest
        return rest + numbers

    def _is_light(self, term: Expr) -> bool:
        factors = [factor.as_base_exp() for factor in Mul.make_args(term)]
        return all((x.is_Atom or isinstance(x, (Element, Sum, Mean))) and k == 1 for x, k in factors)

    def _term_key(self, term: Expr) -> tuple[Any, ...]:
        negative, size = signed(term)
        factors = [factor for factor in Mul.make_args(size) if not factor.is_Number]
        names = sorted(map(_alphabetical, free(size)))
        fraction = size.as_coeff_Mul()[0].is_Rational and size.as_coeff_Mul()[0].q > 1
        margin = any(isinstance(factor, (PhiInverse, Root)) for factor in factors)  # follows the centre of an interval
        return (
            negative,
            margin,
            self.role(size),
            _has_loop(size),
            len(factors),
            len(names),
            fraction,
            names,
            _spelling(size),
        )

    def faces_backwards(self, total: Expr) -> bool:
        """Whether a difference whose sign does not matter reads better the other way round: (x − θ)², (θ − μ)²."""
        terms = [signed(term) for term in Add.make_args(total)]
        if all(negative for negative, _ in terms):
            return True
        if any(unhold(term).is_Number for _, term in terms):
            return False
        lead = [max((self.claim(term) for negative, term in terms if negative == side), default=0) for side in (0, 1)]
        return lead[1] > lead[0]

    def claim(self, term: Expr) -> float:
        """How strongly a term belongs at the front of a difference."""
        averaged, indexed = isinstance(term, (Mean, MatrixMean)), isinstance(term, (Element, Member))
        if not (averaged or indexed or term.is_symbol):
            return 0
        subject = term.base if indexed else term
        averaged = averaged or str(subject).endswith("bar")
        # A member before its mean; with no model to say, either of them before a lone symbol.
        place = {(True, False): 0.3, (True, True): 0.2, (False, True): 0.1}.get((indexed, averaged), 0)
        return self.role(subject) + place + (place > 0 and not self.unknowns)

    def factors(self, powers: Iterable[tuple[Expr, Expr]]) -> list[tuple[Expr, Expr]]:
        """In the order of `factor_key`, but for a slope and its covariate: βxᵢ."""
        found = sorted(powers, key=lambda power: self.factor_key(*power))
        if [k for _, k in found] != [1, 1]:
            return found
        (first, _), (second, _) = found
        name = str(getattr(first, "base", first))
        is_covariate = (isinstance(first, Element) and name[0] not in "nN") or name.endswith("bar")
        is_slope = second.is_Symbol and self.varies(second) and not second.is_positive
        return found[::-1] if is_covariate and is_slope and not self.varies(first) else found

    def factor_key(self, base: Expr, exponent: Expr) -> tuple[Any, ...]:
        """Coefficients, then powers, functions and exponentials; last, whatever reaches over its right."""
        closing = 0
        if exponent == 1:
            closing = 2 if isinstance(base, _OPEN_FUNCTIONS) else 3 * isinstance(base, LOOPS)
            closing = 1 if isinstance(base, Piecewise) else closing
        plain = isinstance(base, (Symbol, Element, Mean))
        kind: float
        if base is S.Exp1:
            kind = 7
        elif not free(base) and not base.is_Function:
            kind = 0
        elif isinstance(base, sympy.binomial):
            kind = 1
        elif not exponent.is_Rational:
            kind = 6.5 if _has_loop(base) else 5
        elif plain:
            kind = 3 if self.role(base) > CONSTANT or isinstance(base, Mean) else 2
            kind = 4.5 if self.varies(base) or exponent == S.Half else kind
        elif base.is_Add and self.varies(base) and (1 - base).is_Symbol:
            kind = 4.6  # θ(1 − θ)
        elif base.is_Add and self.varies(base) and exponent == 2:
            kind = 4.7  # τ(x − μ)²
        else:
            kind = 4 if base.is_Add else 6
        varies = self.varies(base) or self.varies(exponent)
        late = 2 if kind == 7 else int(varies)
        count = not (isinstance(base, Symbol) and (base.is_integer or base.name == "n"))
        names = sorted(map(_alphabetical, free(base)))
        squared = not (exponent == 2 and isinstance(base, Symbol) and _LOOKS_LIKE_A_SCALE.fullmatch(base.name))
        return closing, late, kind, not plain, count, squared, self.role(base), len(names), names, _spelling(base)
