"""The notation of functions."""

from __future__ import annotations

from collections.abc import Callable

from symbayes.render.arithmetic import Factors, Scripts, Terms, subscript, superscript
from symbayes.render.boxes import (
    COMMA,
    Atom,
    Box,
    Call,
    Fence,
    Joint,
    Letter,
    Operand,
    Rank,
    Row,
    Style,
    Variant,
    call,
    infix,
    listed,
)
from symbayes.render.glyphs import in_maths, width_of
from symbayes.render.names import spelt
from symbayes.render.products import added, multiplied, without_sign
from symbayes.render.stacks import Grid

_SEMICOLON = Joint(Atom("; ", width=4.5), 1, closing=Atom(";"))
_BUILT_IN = ("log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan", "arcsin", "arccos", "max", "min", "det")
GAMMA, PHI, PSI = spelt("Gamma"), spelt("Phi"), spelt("psi")


def operator(name: str) -> Atom:
    latex = f"\\{name}" if name in _BUILT_IN else rf"\operatorname{{{in_maths(name)}}}"
    return Atom(latex, name, width_of(name) + 2)


def _open(name: str) -> Callable[[Box], Box]:
    """log x, but log(1 + x)."""

    def applied(argument: Box) -> Box:
        bracketed = call(operator(name), argument)
        plain = isinstance(argument, (Letter, Atom)) or (
            isinstance(argument, Scripts) and argument.rank(Style.DISPLAY) is Rank.ATOM
        )
        if plain or (isinstance(argument, Fence) and argument.marks == "||"):
            return Variant(Row(operator(name), Atom(" ", width=1), argument, rank=Rank.OPERATOR), bracketed)
        return Row(bracketed, rank=Rank.POWER)

    return applied


def _plain(head: Box) -> Callable[..., Box]:
    return lambda *arguments: call(head, *arguments)


def _indexed(head: Box) -> Callable[..., Box]:
    return lambda order, *arguments: call(subscript(head, order), *arguments)


def _grouped(head: Atom, *sizes: int) -> Callable[..., Box]:
    """A hypergeometric function, whose arguments stand in groups."""

    def applied(*arguments: Box) -> Box:
        remaining = iter(arguments)
        return call(head, listed((listed((next(remaining) for _ in range(k)), COMMA) for k in sizes), _SEMICOLON))

    return applied


def _complex(real: Box, imaginary: Box) -> Box:
    negative, size = without_sign(imaginary)
    unit = Atom(r"\mathrm{i}", "i")
    text = size.set(Style.PLAIN).source
    term = Terms([(negative, unit if text == "1" else multiplied([size, unit] if text.isdigit() else [unit, size]))])
    return term if real.set(Style.PLAIN).source == "0" else added([real, term])


def _part(name: str, body: Box) -> Box:
    return Row(operator(name), Atom(" ", width=1), body, rank=Rank.OPERATOR, nameable=True)


def _scaled_e1(name: str) -> Callable[[Box, Box], Box]:
    def applied(real: Box, imaginary: Box) -> Box:
        z = _complex(real, imaginary)
        body = Factors(call(Atom(r"\exp", "exp", 17), z), call(subscript(Atom("E"), Atom("1")), z))
        return Call(operator(name), Fence(body, "[]"))

    return applied


def _polygamma(order: Box, argument: Box) -> Box:
    primes = {"0": PSI, "1": Atom(r"\psi'", "ψ′"), "2": Atom(r"\psi''", "ψ″")}
    return call(primes.get(order.set(Style.PLAIN).source, superscript(PSI, Fence(order))), argument)


def _exceeds(a: Box, b: Box, c: Box, d: Box) -> Box:
    beta = Atom(r"\mathrm{Beta}", "Beta")
    return call(Atom("P"), Row(call(beta, a, b), infix(">", ">"), call(beta, c, d), rank=Rank.RELATION))


FUNCTIONS: dict[str, Callable[..., Box]] = {
    **{name: _open(name) for name in ("log", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: _open(f"arc{name[1:]}") for name in ("atan", "asin", "acos")},
    "Abs": lambda x: Fence(x, "||"),
    "floor": lambda x: Fence(x, "⌊⌋"),
    "ceiling": lambda x: Fence(x, "⌈⌉"),
    "sign": _plain(operator("sgn")),
    "Max": _plain(operator("max")),
    "Min": _plain(operator("min")),
    "factorial": lambda x: Row(Operand(x, Rank.ATOM), Atom("!"), rank=Rank.POWER),
    "binomial": lambda n, k: Grid("binom", [[n], [k]]),
    "gamma": _plain(GAMMA),
    "loggamma": lambda x: Row(operator("log"), Atom(" ", width=1), call(GAMMA, x), rank=Rank.OPERATOR),
    "UpperGamma": _plain(GAMMA),
    "uppergamma": _plain(GAMMA),
    "lowergamma": _plain(spelt("gamma")),
    "MultiGamma": _indexed(GAMMA),
    "beta": _plain(Atom(r"\mathrm{B}", "B")),
    "polygamma": _polygamma,
    "digamma": _plain(PSI),
    "zeta": _plain(spelt("zeta")),
    "HurwitzZeta": _plain(spelt("zeta")),
    "Dirac": _plain(spelt("delta")),
    "DiracDelta": _plain(spelt("delta")),
    "KroneckerDelta": lambda i, j: subscript(spelt("delta"), listed((i, j), Atom(","))),
    "LambertW": lambda x, *branch: call(subscript(Atom("W"), branch[0]) if branch else Atom("W"), x),
    "NormalDensity": _plain(spelt("phi")),
    "Phi": _plain(PHI),
    "PhiInverse": _plain(superscript(PHI, Atom("-1", "−1"))),
    "GammaP": _plain(Atom("P")),
    "GammaQ": _plain(Atom("Q")),
    "BetaI": lambda a, b, x, _: call(subscript(Atom("I"), x), a, b),
    "NoncentralGammaP": _grouped(Atom("P"), 2, 1),
    "NoncentralGammaQ": _grouped(Atom("Q"), 2, 1),
    "NoncentralBetaP": lambda a, b, rate, x, _: call(subscript(Atom("I"), x), a, b, rate),
    "NoncentralBetaQ": lambda a, b, rate, x, _: call(subscript(Atom(r"\bar I", "Ī"), x), a, b, rate),
    "NoncentralTP": _grouped(Atom("F_{t'}", "F_t′"), 2, 1),
    "BetaExceeds": _exceeds,
    "Hyp1F1": _grouped(Atom("{}_1F_1", "₁F₁"), 1, 1, 1),
    "Hyp2F1": _grouped(Atom("{}_2F_1", "₂F₁"), 2, 1, 1),
    "AppellF1": _grouped(Atom("F_1", "F₁"), 1, 2, 1, 2),
    "IncompleteBesselI": _grouped(Atom("I_0", "I₀"), 1, 2),
    "IncompleteBesselK": _indexed(Atom("K")),
    "TricomiU": _plain(Atom("U")),
    "ParabolicD": _indexed(Atom("D")),
    **{name: _indexed(Atom(name[-1].upper())) for name in ("BesselK", "BesselI", "besselk", "besseli", "besselj")},
    "FaddeevaRe": lambda x, y: _part("Re", call(Atom("w"), _complex(x, y))),
    "FaddeevaIm": lambda x, y: _part("Im", call(Atom("w"), _complex(x, y))),
    "ScaledE1Re": _scaled_e1("Re"),
    "ScaledE1Im": _scaled_e1("Im"),
    "Trace": _plain(operator("tr")),
    **{name: lambda x: Fence(x, "||") for name in ("Det", "Determinant")},
    "Diagonal": _plain(operator("diag")),
}
