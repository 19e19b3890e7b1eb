"""Characters: their widths, their raised and lowered forms, and how text is kept as text."""

import re
import unicodedata

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))
COMMANDS = {letter: f"\\{name}" for name, letter in GREEK.items()} | {
    "ε": r"\varepsilon",
    "−": "-",
    "×": r"\times",
    "·": r"\cdot",
    "±": r"\pm",
    "∞": r"\infty",
    "∝": r"\propto",
    "≈": r"\approx",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "→": r"\to",
    "√": r"\surd",
    "∈": r"\in",
    "ℓ": r"\ell",
}

# Computer Modern at 10 pt, rounded up. Any other character counts as 5.6.
_WIDTHS = {
    2.8: ",.;|·′!",
    3.4: " il",
    3.9: "()[]tι",
    4.9: "ceorsθεζξ",
    5.0: "0123456789/{}gjzb",
    6.2: "fnudσμπβκλφχΓ",
    6.8: "αψωSIJ",
    7.8: "+−=<>≤≥≠×∝~∈≈wABCEFLPTZΦΣΠΩΨΘΛ",
    8.8: "mDGHKOQRUVYΔ",
    10.0: "NX∞𝒩…",
    11.0: "MW",
}
_WIDTH = {character: width for width, characters in _WIDTHS.items() for character in characters}

_LOWERED = dict(zip("0123456789+−=aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₌ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True))
_RAISED = dict(zip("0123456789−⊤", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ", strict=True))
_RAISED_LETTERS = _RAISED | dict(zip("ijkmnptJKMNT", "ⁱʲᵏᵐⁿᵖᵗᴶᴷᴹᴺᵀ", strict=True))
_IN_MATHS = {**{c: f"\\{c}" for c in "_%#&${} "}, "\\": r"\backslash ", "^": r"\hat{}", "~": r"{\sim}", "'": "{'}"}
_IN_PROSE = {
    **{c: f"\\{c}" for c in "_%#&${}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "–": "--",
    "—": "---",
    "’": "'",
    "‘": "`",
    "“": "``",
    "”": "''",
    "…": r"\ldots{}",
    "²": "$^2$",
    **{character: f"${command}$" for character, command in COMMANDS.items()},
}


def width_of(text: str) -> float:
    return sum(_WIDTH.get(character, 5.6) for character in text if not unicodedata.combining(character))


def _script(text: str, table: dict[str, str], mark: str) -> str:
    if all(character in table for character in text):
        return "".join(table[character] for character in text)
    return mark + (text if len(text) == 1 else f"({text})")


def lowered(text: str) -> str:
    closed = re.sub(r" ?([+−,]) ?", r"\1", text)
    if all(character in _LOWERED or character in ",·" for character in closed):
        return "".join(_LOWERED.get(character, character) for character in closed)
    return f"_{text}" if text.isascii() and text.isalpha() else _script(text, {}, "_")


def raised(text: str, letters: bool = False) -> str:
    return _script(text, _RAISED_LETTERS if letters else _RAISED, "^")


def _is_latin(character: str) -> bool:
    """Whether it is an accented letter that pdflatex sets with no package."""
    base = unicodedata.normalize("NFD", character)[0]
    return character == "ß" or (character < "Ā" and base.isascii() and base != character)


def _code(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def in_maths(text: str) -> str:
    """Any text, for use inside a formula, where it is never read as TeX."""

    def escaped(character: str) -> str:
        if character in COMMANDS:
            return f"{{{COMMANDS[character]}}}"
        if character.isascii() and character.isprintable():
            return _IN_MATHS.get(character, character)
        return rf"\text{{{character if _is_latin(character) else _code(character)}}}"

    return "".join(map(escaped, text))


def in_prose(text: str) -> str:
    """Any text, for use in a LaTeX paragraph."""
    plain = (c if c in _IN_PROSE or _is_latin(c) or (c.isascii() and c.isprintable()) else _code(c) for c in text)
    return "".join(_IN_PROSE.get(character, character) for character in plain)


def in_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>$#|~&])", r"\\\1", text)
